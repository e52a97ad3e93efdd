"""What the decision needs from the cluster. Every read is live: consistent as of the call.

Live reads, each in the form that costs the API server least.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from typing import Protocol, TypeVar

from claimkeeper.ledger.entries import Ledger, RouteLedger, Scope
from claimkeeper.ledger.views import Views
from claimkeeper.rules.facts import Fact, Namespace, NamespaceLabels, RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.takoform.holding import Named
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER

A = TypeVar("A")
R = TypeVar("R")

# How many reads one caller has in flight, and from how many a list is worth considering.
_AT_ONCE = 16
# About this many items of a list cost as much as one single read.
_ITEMS_PER_READ = 5


class StoreError(Exception):
    """A call failed. If it was a write, its outcome is unknown."""


class Conflict(StoreError):
    """A write was turned down, because its object has changed, appeared or gone."""


class UnreadableLedger(Exception):
    """A ledger is damaged or of a later format. Retrying does not help."""


class Store(Protocol):
    async def read(self, kind: Kind, namespace: str, name: str) -> Fact | None: ...

    def scan(self, kind: Kind, namespace: str | None) -> AsyncIterator[Fact]:
        """One consistent list of a namespace, or of the cluster."""

    async def generations(self, kind: Kind, namespace: str) -> dict[str, int]:
        """The generation of each object by its uid, from one consistent list of a namespace."""

    async def exists(self, kind: Kind, namespace: str, name: str) -> bool: ...

    async def read_namespace(self, name: str) -> Namespace | None: ...

    async def namespaces_of(self, tenant: str) -> list[str]: ...

    async def read_ledger(self, scope: Scope) -> Ledger | None: ...

    async def create_ledger(self, scope: Scope) -> Ledger:
        """An empty ledger with an unknown watermark. Raises Conflict if there is one."""

    async def swap_ledger(self, ledger: Ledger) -> Ledger:
        """Raises Conflict unless the stored one has this one's uid and version."""

    async def delete_ledger(self, ledger: Ledger) -> None:
        """Raises Conflict unless the stored one has this one's uid and version."""

    async def ledgers(self, *, with_pending: bool) -> list[Ledger]:
        """The readable ledgers that have pending entries, or those that have none."""


class RouteStore(Protocol):
    """A kind whose CRD is not installed has no objects. Any other failure raises StoreError."""

    async def read_route(self, kind: str, namespace: str, name: str) -> RouteFact | None:
        """`kind` is a source's key."""

    async def read_labels(self, namespace: str) -> NamespaceLabels | None: ...

    async def revision(self, kind: str) -> int:
        """The version that a consistent list of that kind would have now. 0 without its CRD."""

    def scan_routes(self, kind: str) -> AsyncIterator[RouteFact]:
        """One consistent list of the cluster."""

    async def read_route_ledger(self) -> RouteLedger | None: ...

    async def create_route_ledger(self) -> RouteLedger:
        """An empty ledger with no watermark. Raises Conflict if there is one."""

    async def swap_route_ledger(self, ledger: RouteLedger) -> RouteLedger:
        """Raises Conflict unless the stored one has this one's uid and version."""


async def each(read: Callable[[A], Awaitable[R]], arguments: Sequence[A]) -> list[R]:
    if len(arguments) == 1:
        return [await read(arguments[0])]
    results: list[R] = []
    for start in range(0, len(arguments), _AT_ONCE):
        results += await asyncio.gather(*map(read, arguments[start : start + _AT_ONCE]))
    return results


class Live:
    def __init__(self, store: Store, views: Views) -> None:
        self._store = store
        self._views = views

    async def objects(self, kind: Kind, wanted: Sequence[Named]) -> list[Fact | None]:
        """The stored state of each, in order."""
        if namespace := self._worth_listing(kind, wanted):
            stored = {fact.name: fact for fact in await self.listing(kind, namespace)}
            return [stored.get(item.name) for item in wanted]
        return await self._read_each(kind, wanted)

    async def outdated(self, kind: Kind, facts: Sequence[Fact]) -> list[Fact]:
        """Those facts that the store no longer confirms by uid and generation."""
        if namespace := self._worth_listing(kind, facts):
            stored = await self._store.generations(kind, namespace)
        else:
            stored = {one.uid: one.generation for one in await self._read_each(kind, facts) if one}
        return [fact for fact in facts if stored.get(fact.uid) != fact.generation]

    async def _read_each(self, kind: Kind, wanted: Sequence[Named]) -> list[Fact | None]:
        return await each(lambda item: self._store.read(kind, item.namespace, item.name), wanted)

    def _worth_listing(self, kind: Kind, wanted: Sequence[Named]) -> str | None:
        """The namespace that has them all, if listing it costs less than reading each."""
        namespaces = {item.namespace for item in wanted}
        if len(wanted) <= _AT_ONCE or len(namespaces) > 1:
            return None
        size = len(self._views.claims[kind].index.within(namespace := namespaces.pop()))
        return namespace if size < len(wanted) * _ITEMS_PER_READ else None

    async def listing(self, kind: Kind, namespace: str | None) -> list[Fact]:
        view = self._views.claims[kind]
        return [view.shared(fact) async for fact in self._store.scan(kind, namespace)]

    async def members(self, tenant: str, namespaces: Collection[str]) -> set[str]:
        """Those of the namespaces that belong to the tenant."""
        if tenant == WHOLE_CLUSTER:
            return set(namespaces)
        if len(namespaces) > _AT_ONCE:
            return set(await self._store.namespaces_of(tenant)).intersection(namespaces)
        stored = await each(self._store.read_namespace, sorted(namespaces))
        return {each_one.name for each_one in stored if each_one and each_one.tenant == tenant}

    async def query(self, scope: Scope, arrivals: Iterable[str]) -> Index[Fact]:
        """Everything in one scope, at a cost that does not depend on the other scopes."""
        namespaces: Sequence[str | None]
        if scope.kind is Kind.CONSUMER:
            namespaces = [scope.key]
        elif scope.key == WHOLE_CLUSTER:
            namespaces = [None]
        else:
            namespaces = sorted({*await self._store.namespaces_of(scope.key), *arrivals})
        listings = await each(lambda namespace: self.listing(scope.kind, namespace), namespaces)
        return Index(
            (fact for listing in listings for fact in listing),
            by_namespace=scope.kind is Kind.CONSUMER,
        )
