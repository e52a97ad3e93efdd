"""Elects the replica that writes status. Admission never depends on it.

Two leaders for a moment do no harm, since every status write names the version it was judged on.

The Lease also tells a replica whose view has stalled whether it may turn unready: only while
another holds it. The holder never does, so one replica always stays in service. An unfit holder
offers the Lease to the others once a minute, and the fit ones get the first chance at it.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from time import monotonic
from typing import Any

from claimkeeper.kube.client import Client, Json, leases_path
from claimkeeper.kube.connection import ClusterError

log = logging.getLogger(__name__)

LEASE_NAME = "status-leader"
# The Kubernetes control plane's own figures.
_LEASE_SECONDS = 15
_RENEW_DEADLINE_SECONDS = 10
_RETRY_SECONDS = 2
# Time for a fit replica to take a free Lease, and for an unready one to pass its probe again.
_HANDICAP_SECONDS = 3 * _RETRY_SECONDS
# A holder that has missed two renewals may be gone.
_ALIVE_SECONDS = 2.5 * _RETRY_SECONDS
_OFFER_SECONDS = 60


class Election:
    def __init__(
        self,
        client: Client,
        namespace: str,
        identity: str,
        *,
        fit: Callable[[], bool],
    ) -> None:
        self.leading = False
        self._client, self._identity = client, identity
        self._leases = leases_path(namespace)
        # The last version seen, and when by this replica's clock: other clocks are not trusted.
        self._seen: tuple[str, float] = ("", 0.0)
        self._fit, self._taken, self._next_offer = fit, False, 0.0

    @property
    def other_leads(self) -> bool:
        return self._taken and monotonic() < self._seen[1] + _ALIVE_SECONDS

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `lead` during each term, until cancelled."""
        while True:
            while not await self._hold():
                await asyncio.sleep(_RETRY_SECONDS)
            self.leading = True
            log.info("elected to write status")
            try:
                async with asyncio.TaskGroup() as term:
                    work, renewed = term.create_task(lead()), monotonic()
                    while monotonic() < renewed + _RENEW_DEADLINE_SECONDS and not self._offer_due():
                        await asyncio.sleep(_RETRY_SECONDS)
                        if await self._hold():
                            renewed = monotonic()
                    work.cancel()
            finally:
                self.leading = False
                log.info("no longer writing status")
            if self._offer_due():
                self._next_offer = monotonic() + _OFFER_SECONDS
                await self.resign()

    def _offer_due(self) -> bool:
        return monotonic() >= self._next_offer and not self._fit()

    async def resign(self) -> None:
        """Lets another replica take over at once. Call it after `run` has been cancelled."""
        with suppress(ClusterError):
            lease = await self._read()
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                await self._write(lease["metadata"], "")

    async def _hold(self) -> bool:
        try:
            if (lease := await self._read()) is None:
                await self._write(None, self._identity)
                return True
            if (version := lease["metadata"]["resourceVersion"]) != self._seen[0]:
                self._seen = (version, monotonic())
            holder = lease["spec"].get("holderIdentity")
            self._taken = holder not in (None, "", self._identity)
            wait = _LEASE_SECONDS if self._taken else 0
            if holder != self._identity and not self._fit():
                wait += _HANDICAP_SECONDS
            if monotonic() < self._seen[1] + wait:
                return False
            await self._write(lease["metadata"], self._identity)
            self._taken = False
        except ClusterError as error:
            log.info("leader lease not held", extra={"cause": str(error)})
            return False
        return True

    async def _read(self) -> Json | None:
        return await self._client.find(f"{self._leases}/{LEASE_NAME}", timeout=_RETRY_SECONDS)

    async def _write(self, metadata: Json | None, holder: str) -> None:
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": _LEASE_SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        method, path = (
            ("PUT", f"{self._leases}/{LEASE_NAME}") if metadata else ("POST", self._leases)
        )
        # Left out, the field owners stay as they are stored.
        own = {key: value for key, value in (metadata or {}).items() if key != "managedFields"}
        lease = {"metadata": own or {"name": LEASE_NAME}, "spec": spec}
        await self._client.call(method, path, lease, timeout=_RETRY_SECONDS)
