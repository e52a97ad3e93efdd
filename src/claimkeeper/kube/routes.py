"""Routes and HostnameClaims on a real API server, whose CRDs can come, change and go."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from claimkeeper.claims.admission.turns import Turns
from claimkeeper.claims.facts import NamespaceLabels, RouteFact
from claimkeeper.claims.index import Index
from claimkeeper.claims.ledger import RouteLedger
from claimkeeper.claims.store import StoreError
from claimkeeper.claims.view import View
from claimkeeper.kube.client import ApiError, Client
from claimkeeper.kube.discovery import installed_version
from claimkeeper.kube.leases import leases_path, route_lease_name, to_route_lease, to_route_ledger
from claimkeeper.kube.objects import to_labels, to_route_or_claim
from claimkeeper.kube.store import CALL_SECONDS, store_errors, swap_lease
from claimkeeper.kube.watch import Watcher
from claimkeeper.rules.ownership.claim import ClaimFact
from claimkeeper.rules.routing import RouteRule
from claimkeeper.rules.sources import ROUTES, Source

SOURCES = {source.kind: source for source in ROUTES}
_ABSENT_POLL_SECONDS = 5.0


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

    async def read_route(
        self, kind: str, namespace: str, name: str
    ) -> RouteFact | ClaimFact | None:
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

    async def scan_routes(self, kind: str) -> AsyncIterator[RouteFact | ClaimFact]:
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

    async def _discover(self, source: Source) -> str | None:
        self._versions[source.key] = version = await installed_version(self._client, source)
        return version


class RouteWatcher(Watcher[Any]):
    """Finds the served version before each list. Without a CRD, the view is empty."""

    _LIST_AGAIN_ON = (404, *Watcher._LIST_AGAIN_ON)

    def __init__(self, client: Client, source: Source, view: View[Any]) -> None:
        super().__init__(client, source.plural, partial(to_route_or_claim, source), view)
        self._source = source

    async def _list(self) -> None:
        view = self._view
        while (version := await installed_version(self._client, self._source)) is None:
            view.floor = 0
            view.replace(Index(None), view.version)
            view.stalled.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_ABSENT_POLL_SECONDS):
                    await view.stalled.wait()
        self._path = self._source.path(version)
        await super()._list()
