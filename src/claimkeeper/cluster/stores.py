"""The store protocol, spoken to a real API server.

Routes and HostnameClaims on a real API server, whose CRDs can come, change and go.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing

from claimkeeper.cluster.discovery import installed_version
from claimkeeper.cluster.leases import (
    CALL_SECONDS,
    LABEL,
    lease_name,
    route_lease_name,
    store_errors,
    swap_lease,
    to_lease,
    to_ledger,
    to_route_lease,
    to_route_ledger,
)
from claimkeeper.cluster.objects import to_fact, to_labels, to_namespace, to_route_or_claim
from claimkeeper.kube.client import METADATA_LIST, Client, Json, leases_path
from claimkeeper.kube.connection import ApiError
from claimkeeper.ledger.contention import Turns
from claimkeeper.ledger.entries import Ledger, RouteLedger, Scope
from claimkeeper.ledger.store import StoreError, UnreadableLedger
from claimkeeper.rules.facts import Fact, Namespace, NamespaceLabels, RouteFact
from claimkeeper.rules.routes.kinds.catalogue import STANDARD_KINDS
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

log = logging.getLogger(__name__)

SOURCES = {source.kind: source for source in STANDARD_KINDS}


class ClusterStore:
    def __init__(self, client: Client, own_namespace: str, tenancy: Tenancy) -> None:
        self._client, self._tenancy = client, tenancy
        self._leases = leases_path(own_namespace)

    async def read(self, kind: Kind, namespace: str, name: str) -> Fact | None:
        body = await self._find(kind.path(namespace, name))
        return to_fact(kind, self._tenancy, body) if body else None

    async def scan(self, kind: Kind, namespace: str | None) -> AsyncIterator[Fact]:
        with store_errors():
            async with aclosing(self._client.stream(kind.path(namespace))) as bodies:
                async for body in bodies:
                    yield to_fact(kind, self._tenancy, body)

    async def generations(self, kind: Kind, namespace: str) -> dict[str, int]:
        bodies = self._client.stream(kind.path(namespace), accept=METADATA_LIST)
        with store_errors():
            return {one["metadata"]["uid"]: one["metadata"]["generation"] async for one in bodies}

    async def exists(self, kind: Kind, namespace: str, name: str) -> bool:
        return await self._find(kind.path(namespace, name)) is not None

    async def read_namespace(self, name: str) -> Namespace | None:
        body = await self._find(f"/api/v1/namespaces/{name}")
        return to_namespace(self._tenancy, body) if body else None

    async def namespaces_of(self, tenant: str) -> list[str]:
        bodies = self._client.stream("/api/v1/namespaces", f"{self._tenancy.label}={tenant}")
        with store_errors():
            return [body["metadata"]["name"] async for body in bodies]

    async def read_ledger(self, scope: Scope) -> Ledger | None:
        lease = await self._find(f"{self._leases}/{lease_name(scope)}")
        return to_ledger(lease) if lease else None

    async def create_ledger(self, scope: Scope) -> Ledger:
        with store_errors(409):
            return to_ledger(await self._send("POST", self._leases, to_lease(Ledger(scope))))

    async def swap_ledger(self, ledger: Ledger) -> Ledger:
        version = await swap_lease(self._client, self._leases, to_lease(ledger))
        return ledger._replace(version=version)

    async def delete_ledger(self, ledger: Ledger) -> None:
        options = {"preconditions": {"uid": ledger.uid, "resourceVersion": ledger.version}}
        with store_errors(404, 409):
            await self._send("DELETE", f"{self._leases}/{lease_name(ledger.scope)}", options)

    async def ledgers(self, *, with_pending: bool) -> list[Ledger]:
        selector = f"{LABEL}={'pending' if with_pending else 'settled'}"
        readable = []
        with store_errors():
            async for lease in self._client.stream(self._leases, selector):
                try:
                    readable.append(to_ledger(lease))
                except UnreadableLedger as error:
                    log.error("ledger unreadable", extra={"cause": str(error)})
        return readable

    async def _find(self, path: str) -> Json | None:
        with store_errors():
            return await self._client.find(path, timeout=CALL_SECONDS)

    async def _send(self, method: str, path: str, body: Json) -> Json:
        return await self._client.call(method, path, body, timeout=CALL_SECONDS)


class ClusterRouteStore:
    def __init__(
        self,
        client: Client,
        own_namespace: str,
        turns: Turns | None = None,
        rule: RouteRule | None = None,
    ) -> None:
        rule = rule or RouteRule()
        self._sources, self._lease = rule.sources, route_lease_name(rule)
        self._client, self._leases = client, leases_path(own_namespace)
        self._turns = turns
        self._versions: dict[str, str | None] = {}

    async def read_route(self, kind: str, namespace: str, name: str) -> RouteFact | None:
        source = self._sources[kind]
        with store_errors():
            if (version := self._versions.get(kind) or await self._discover(source)) is None:
                return None
            try:
                path = source.path(version, namespace, name)
                body = await self._client.call("GET", path, timeout=CALL_SECONDS)
                return to_route_or_claim(source, body)
            except ApiError as error:
                if error.code != 404:
                    raise
                # A version that is no longer served gives a 404 too, but one that names no object.
                if f'"{name}" not found' in error.message or await self._discover(source) is None:
                    return None
                raise StoreError(f"{source.plural} are not served in {version}") from error

    async def read_labels(self, namespace: str) -> NamespaceLabels | None:
        with store_errors():
            body = await self._client.find(f"/api/v1/namespaces/{namespace}", timeout=CALL_SECONDS)
        return to_labels(body) if body else None

    async def revision(self, kind: str) -> int:
        source = self._sources[kind]
        with store_errors():
            if (version := await self._discover(source)) is None:
                return 0
            listed = await self._client.call("GET", source.path(version), params={"limit": "1"})
        return int(listed["metadata"]["resourceVersion"])

    async def scan_routes(self, kind: str) -> AsyncIterator[RouteFact]:
        source = self._sources[kind]
        with store_errors():
            if version := await self._discover(source):
                async with aclosing(self._client.stream(source.path(version))) as bodies:
                    async for body in bodies:
                        yield to_route_or_claim(source, body)

    async def read_route_ledger(self) -> RouteLedger | None:
        with store_errors():
            lease = await self._client.find(f"{self._leases}/{self._lease}", timeout=CALL_SECONDS)
        return to_route_ledger(lease) if lease else None

    async def create_route_ledger(self) -> RouteLedger:
        with store_errors(409):
            lease = to_route_lease(RouteLedger({}), self._lease)
            stored = await self._client.call("POST", self._leases, lease, timeout=CALL_SECONDS)
        return to_route_ledger(stored)

    async def swap_route_ledger(self, ledger: RouteLedger) -> RouteLedger:
        return await (self._turns.swap(self._swap, ledger) if self._turns else self._swap(ledger))

    async def _swap(self, ledger: RouteLedger) -> RouteLedger:
        version = await swap_lease(self._client, self._leases, to_route_lease(ledger, self._lease))
        return ledger._replace(version=version)

    async def _discover(self, source: RouteSource) -> str | None:
        self._versions[source.key] = version = await installed_version(self._client, source)
        return version


class TurnTakingStore(ClusterStore):
    def __init__(self, client: Client, own_namespace: str, tenancy: Tenancy, turns: Turns) -> None:
        super().__init__(client, own_namespace, tenancy)
        self._turns = turns

    async def swap_ledger(self, ledger: Ledger) -> Ledger:
        return await self._turns.swap(super().swap_ledger, ledger)
