"""What decisions need from the cluster. Every read is live: consistent as of the call."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Protocol, TypeVar

from claimkeeper.ledger.door import current_ticket
from claimkeeper.ledger.entries import Ledger, Scope
from claimkeeper.ledger.views import Views
from claimkeeper.rules.facts import Fact, Named, Namespace, NamespaceLabels, RouteFact

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")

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


class LedgerStore(Protocol):
    async def read_ledger(self, scope: Scope) -> Ledger | None: ...

    async def create_ledger(self, scope: Scope) -> Ledger:
        """An empty ledger with no watermark. Raises Conflict if there is one."""

    async def swap_ledger(self, ledger: Ledger) -> Ledger:
        """Raises Conflict unless the stored one has this one's uid and version."""


class LedgerList(Protocol):
    async def ledgers(self, *, with_pending: bool) -> list[Ledger]:
        """The readable ledgers that have pending entries, or those that have none."""

    async def delete_ledger(self, ledger: Ledger) -> None:
        """Raises Conflict unless the stored one has this one's uid and version."""


class Store(Protocol):
    """The objects of `Views.holders`, what they refer to, and their tenants."""

    async def read(self, kind: str, namespace: str, name: str) -> Fact | None: ...

    def scan(self, kind: str, namespace: str | None) -> AsyncIterator[Fact]:
        """One consistent list of a namespace, or of the cluster."""

    async def generations(self, kind: str, namespace: str) -> dict[str, int]:
        """The generation of each object by its uid, from one consistent list of a namespace."""

    async def exists(self, kind: str, namespace: str, name: str) -> bool: ...

    async def read_namespace(self, name: str) -> Namespace | None: ...

    async def namespaces_of(self, tenant: str) -> list[str]: ...


class RouteStore(Protocol):
    """The objects of `Views.routes`. A kind without its CRD has none. Any other failure raises."""

    async def read_route(self, kind: str, namespace: str, name: str) -> RouteFact | None: ...

    def scan_routes(self, kind: str) -> AsyncIterator[RouteFact]:
        """One consistent list of the cluster."""

    async def revision(self, kind: str) -> int:
        """The version that such a list would have now. 0 without the CRD."""

    async def read_labels(self, namespace: str) -> NamespaceLabels | None: ...


async def each(
    read: Callable[[_Argument], Awaitable[_Result]], arguments: Sequence[_Argument]
) -> list[_Result]:
    """On the current ticket, so it may wait its turn, or raise OverShare."""
    if not arguments:
        return []
    ticket = current_ticket()

    async def seated(argument: _Argument) -> _Result:
        async with ticket.seat_for_read():
            return await ticket.run(partial(read, argument))

    results: list[_Result] = []
    async with ticket.reading(len(arguments)):
        if len(arguments) == 1:
            return [await seated(arguments[0])]
        for start in range(0, len(arguments), _AT_ONCE):
            results += await asyncio.gather(*map(seated, arguments[start : start + _AT_ONCE]))
    return results


async def outdated_routes(store: RouteStore, facts: Sequence[RouteFact]) -> list[RouteFact]:
    """Those facts that the store no longer confirms."""
    stored = await each(lambda one: store.read_route(one.kind, one.namespace, one.name), facts)
    return [
        fact
        for fact, live in zip(facts, stored, strict=True)
        if live is None or live.substance() != fact.substance()
    ]


class Live:
    """Reads of a `Store`, each in the form that costs the API server least."""

    def __init__(self, store: Store, views: Views) -> None:
        self.store, self._views = store, views

    async def objects(self, kind: str, wanted: Sequence[Named]) -> list[Fact | None]:
        """The stored state of each, in order."""
        if namespace := self._worth_listing(kind, wanted):
            async with current_ticket().reading(_AT_ONCE):
                stored = {fact.name: fact for fact in await self.listing(kind, namespace)}
            return [stored.get(item.name) for item in wanted]
        return await self._read_each(kind, wanted)

    async def outdated(self, kind: str, facts: Sequence[Fact]) -> list[Fact]:
        """Those facts that the store no longer confirms by uid and generation."""
        if namespace := self._worth_listing(kind, facts):
            async with current_ticket().reading(_AT_ONCE):
                stored = await self.store.generations(kind, namespace)
        else:
            stored = {one.uid: one.generation for one in await self._read_each(kind, facts) if one}
        return [fact for fact in facts if stored.get(fact.uid) != fact.generation]

    async def listing(self, kind: str, namespace: str | None) -> list[Fact]:
        view = self._views.holders[kind]
        return [view.shared(fact) async for fact in self.store.scan(kind, namespace)]

    async def members(self, tenant: str, namespaces: Collection[str]) -> set[str]:
        """Those of the namespaces that belong to the tenant."""
        if len(namespaces) > _AT_ONCE:
            return set(await self.store.namespaces_of(tenant)).intersection(namespaces)
        stored = await each(self.store.read_namespace, sorted(namespaces))
        return {one.name for one in stored if one and one.tenant == tenant}

    async def _read_each(self, kind: str, wanted: Sequence[Named]) -> list[Fact | None]:
        return await each(lambda item: self.store.read(kind, item.namespace, item.name), wanted)

    def _worth_listing(self, kind: str, wanted: Sequence[Named]) -> str | None:
        """The namespace that has them all, if listing it costs less than reading each."""
        namespaces = {item.namespace for item in wanted}
        if len(wanted) <= _AT_ONCE or len(namespaces) > 1:
            return None
        size = len(self._views.holders[kind].index.within(namespace := namespaces.pop()))
        return namespace if size < len(wanted) * _ITEMS_PER_READ else None
