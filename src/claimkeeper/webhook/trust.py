"""Keeps the webhooks' caBundle, so that the API server trusts every replica at every moment.

A caBundle is one field. If the chart or cert-manager wrote it, it would change at another moment
than the pods do. So in every TLS mode the replicas write it, in three steps:

1. A replica adds its own CAs to those that are there.
2. It serves a certificate only once the stored caBundle has that certificate's CA.
3. It drops a CA that is not its own once no other replica can still be using it: the rollout has
   ended, and the others have had time to follow the same source.

No replica leads. Each runs the same steps, and compare-and-swap settles their races.
"""

import asyncio
import logging
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from cryptography import x509

from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.ledger.views import now
from claimkeeper.webhook.tls import ServingTls, pem_of

log = logging.getLogger(__name__)

POLL_SECONDS = 5.0
_HURRY_SECONDS = 0.5
# The annotation in which the chart passes on `tls.secret.caBundle`.
_GIVEN = "tls.claimkeeper.takoform.com/ca-bundle"


class StoredTrust(NamedTuple):
    """What the webhook configurations say."""

    # Each webhook's CAs.
    bundles: Sequence[Sequence[x509.Certificate]]
    # The PEM of the CAs in the chart's values, if it has any.
    given: str

    def has(self, authority: x509.Certificate) -> bool:
        return all(authority in bundle for bundle in self.bundles)


class CertificateSource(Protocol):
    poll_seconds: float
    # How long another replica of the same rollout may take to see what this one has seen.
    lag_seconds: float

    async def renew(self, stored: StoredTrust) -> list[x509.Certificate]:
        """Serves a certificate that is trusted, and returns the CAs that this replica needs."""


class CaBundles:
    def __init__(
        self,
        client: Client,
        settings: Settings,
        tls: ServingTls,
        source: CertificateSource,
        stopping: Callable[[], bool],
    ) -> None:
        self._client, self._tls, self._source, self._stopping = client, tls, source, stopping
        self._paths = [
            f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{settings.name}"
            for kind in ("mutating", "validating")
        ]
        self._deployment = (
            f"/apis/apps/v1/namespaces/{settings.namespace}/deployments/{settings.name}"
        )
        # Since when each CA that is not this replica's has been stored with no rollout under way.
        self._foreign_since: dict[x509.Certificate, float] = {}

    async def run(self) -> None:
        usual = self._source.poll_seconds
        while True:
            settled = False
            try:
                settled = await self.tend()
            except (ClusterError, OSError, ValueError) as error:
                if not (isinstance(error, ApiError) and error.code == 409):
                    self._tls.failed(error)
            await asyncio.sleep(usual if settled else min(usual, _HURRY_SECONDS))

    async def tend(self) -> bool:
        """One poll. Returns whether it found everything in place."""
        # Read before all else, so that a CA which another replica has just added is not undone.
        found = {path: await self._client.find(path) for path in self._paths}
        configurations = {path: body for path, body in found.items() if body}
        bundles = {path: _bundles(body) for path, body in configurations.items()}
        given = (
            one["metadata"].get("annotations", {}).get(_GIVEN) for one in found.values() if one
        )
        stored = StoredTrust(
            [bundle for some in bundles.values() for bundle in some], next(filter(None, given), "")
        )
        own = await self._source.renew(stored)

        foreign = [one for bundle in stored.bundles for one in bundle if one not in own]
        wanted = unexpired([*own, *await self._still_in_use(foreign)])
        stale = [path for path in bundles if any(set(b) != set(wanted) for b in bundles[path])]
        for path in stale:
            await self._publish(path, configurations[path], pem_of(*wanted))
        return not stale and len(configurations) == len(self._paths)

    async def _still_in_use(self, foreign: Sequence[x509.Certificate]) -> list[x509.Certificate]:
        # A replica that is stopping, or has nothing to serve, cannot tell what the others use.
        in_service = self._tls.loaded.is_set() and not self._stopping()
        if not foreign or not in_service or await self._rolling():
            self._foreign_since = {}
            return list(foreign)
        self._foreign_since = {one: self._foreign_since.get(one, now()) for one in foreign}
        cutoff = now() - self._source.lag_seconds
        return [one for one, since in self._foreign_since.items() if since > cutoff]

    async def _rolling(self) -> bool:
        if (deployment := await self._client.find(self._deployment)) is None:
            return False
        status = deployment["status"]
        noticed = status.get("observedGeneration") == deployment["metadata"]["generation"]
        return not noticed or status.get("replicas") != status.get("updatedReplicas")

    async def _publish(self, path: str, configuration: Json, bundle: bytes) -> None:
        patch = {
            "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
            "webhooks": [
                {"name": hook["name"], "clientConfig": {"caBundle": b64encode(bundle).decode()}}
                for hook in configuration["webhooks"]
            ],
        }
        merge_by_name = "application/strategic-merge-patch+json"
        await self._client.call("PATCH", path, patch, content_type=merge_by_name)
        log.info("caBundle updated", extra={"path": path})


def unexpired(authorities: Sequence[x509.Certificate]) -> list[x509.Certificate]:
    """Each once, in the same order."""
    moment = datetime.now(UTC)
    return [one for one in dict.fromkeys(authorities) if one.not_valid_after_utc > moment]


def _bundles(configuration: Json) -> list[list[x509.Certificate]]:
    return [_bundle(webhook) for webhook in configuration.get("webhooks", ())]


def _bundle(webhook: Json) -> list[x509.Certificate]:
    with suppress(ValueError):  # An empty or damaged bundle trusts nothing, and is replaced.
        return x509.load_pem_x509_certificates(
            b64decode(webhook["clientConfig"].get("caBundle", ""))
        )
    return []
