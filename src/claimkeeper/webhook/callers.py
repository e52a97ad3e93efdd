"""Keeps Pods away from the webhook port, where the API server sends no credential.

A wrong refusal would stop every judged write, and a wrong pass gives away one verdict. So an
address is refused only while a recent look-up shows that it is not the API server's, and anything
unknown passes: a look-up that fails or is late, and a Pod that has not reported its address yet.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address

from claimkeeper.cluster.settings import Settings
from claimkeeper.cluster.stores import CALL_SECONDS
from claimkeeper.kube.client import METADATA_LIST, Client, Json
from claimkeeper.kube.connection import ClusterError
from claimkeeper.ledger.views import now

log = logging.getLogger(__name__)

# For this long after a Pod has ended, whoever gets its address may still be refused.
_REFUSAL_SECONDS = 5.0
# A new Pod reports its address late, so a pass lasts as long as the address has been passing.
_SHORTEST_PASS_SECONDS = 1.0
_LONGEST_PASS_SECONDS = 60.0
# Well within the shortest timeout that a webhook can have.
_WAIT_SECONDS = 0.5
# The API server goes through every Pod for a look-up. So they run one at a time, with a rest.
_REST_SECONDS = 0.1
_MAX_QUEUED = 64
_MAX_ADDRESSES = 4096

_API_SERVERS = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"


class AddressLookup:
    """What the cluster says of an address."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._trusted = client, settings.trusted_callers
        self._service = f"/api/v1/namespaces/{settings.namespace}/services/{settings.name}"

    async def refusal(self, peer: str) -> str | None:
        """Why this cannot be the API server, if that is known. Raises ClusterError."""
        address = ip_address(peer.partition("%")[0])
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        # A finished Pod goes on showing the address that it has given back.
        running = f"status.podIP={address},status.phase!=Succeeded,status.phase!=Failed"
        elsewhere = "".join(f",metadata.namespace!={name}" for name in sorted(self._trusted))
        if untrusted := await self._pods(f"{running},spec.hostNetwork=false{elsewhere}"):
            # A status can be out of date, or made up, so any other owner of the address wins.
            shared = len(await self._pods(running)) > len(untrusted)
            if shared or str(address) in await self._api_servers():
                return None
            namespace, name = (untrusted[0]["metadata"][key] for key in ("namespace", "name"))
            log.warning("a Pod called the webhook", extra={"namespace": namespace, "object": name})
            return (
                f"only the API server may call this port, and {address} is a Pod in namespace "
                f'"{namespace}"; if the API server connects through that Pod, add the namespace to '
                "the chart's trustedCallerNamespaces"
            )
        # Pods can be found only by their first address, so a second family would be a way round.
        # A sidecar may pass connections on from loopback, in either family.
        family = f"IPv{address.version}"
        if not address.is_loopback and family not in await self._families():
            return f"only the API server may call this port, and its Service has no {family}"
        return None

    async def _pods(self, selector: str) -> list[Json]:
        # Version 0 is served from the API server's cache. Any other could read every Pod from etcd.
        params = {"fieldSelector": selector, "resourceVersion": "0"}
        listed = await self._client.call(
            "GET", "/api/v1/pods", params=params, accept=METADATA_LIST, timeout=CALL_SECONDS
        )
        return listed["items"] or []

    async def _api_servers(self) -> set[str]:
        found = await self._client.find(_API_SERVERS, timeout=CALL_SECONDS) or {}
        return {address for one in found.get("endpoints") or () for address in one["addresses"]}

    async def _families(self) -> list[str]:
        service = await self._client.call("GET", self._service, timeout=CALL_SECONDS)
        return list(service["spec"].get("ipFamilies", ("IPv4", "IPv6")))


@dataclass
class _Caller:
    refusal: str | None = None
    passing_since: float | None = None
    expires: float = 0.0
    # Requests wait for the look-up that is under way until then.
    wait_until: float = 0.0


class Callers:
    """Remembers look-ups. An address that has passed never waits: it is looked up on the side."""

    def __init__(self, look_up: Callable[[str], Awaitable[str | None]]) -> None:
        self._look_up = look_up
        self._known = OrderedDict[str, _Caller]()
        self._queued: dict[str, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()

    async def refusal(self, address: str) -> str | None:
        moment, is_new = now(), address not in self._known
        if is_new:
            self._known[address] = _Caller()
            if len(self._known) > _MAX_ADDRESSES:
                self._known.popitem(last=False)
        self._known.move_to_end(address)
        caller = self._known[address]
        if moment < caller.expires:
            return caller.refusal
        if address not in self._queued and len(self._queued) < _MAX_QUEUED:
            if is_new or caller.refusal:
                caller.wait_until = moment + _WAIT_SECONDS
            self._queued[address] = asyncio.create_task(self._renew(address, caller))
        if address in self._queued and moment < caller.wait_until:
            await asyncio.wait([self._queued[address]], timeout=caller.wait_until - moment)
        return caller.refusal if now() < caller.expires else None

    async def _renew(self, address: str, caller: _Caller) -> None:
        await self._turn.acquire()
        try:
            caller.refusal = await self._look_up(address)
        except ClusterError as error:
            log.warning("caller not looked up", extra={"address": address, "cause": str(error)})
            caller.refusal = None
        finally:
            del self._queued[address]
            asyncio.get_running_loop().call_later(_REST_SECONDS, self._turn.release)
        moment = now()
        if caller.refusal:
            caller.passing_since, caller.expires = None, moment + _REFUSAL_SECONDS
        else:
            if caller.passing_since is None:
                caller.passing_since = moment
            lasts = max(moment - caller.passing_since, _SHORTEST_PASS_SECONDS)
            caller.expires = moment + min(lasts, _LONGEST_PASS_SECONDS)
