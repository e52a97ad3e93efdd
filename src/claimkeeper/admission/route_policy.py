"""Route hostnames in the cluster: each belongs to one namespace, whatever the kinds that use it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from claimkeeper.admission.route_ruling import RouteCase, RouteRuling, suffix
from claimkeeper.ledger.entries import MAX_ROUTE_BYTES, RouteEntry, RouteLedger
from claimkeeper.ledger.policy import (
    AnyLedger,
    Blocked,
    Holdup,
    Outdated,
    Policy,
    Ruling,
    Snapshot,
    within_share,
)
from claimkeeper.ledger.store import RouteStore, each
from claimkeeper.ledger.views import View
from claimkeeper.rules import waiting
from claimkeeper.rules.facts import NamespaceLabels, RouteFact, labels_in
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.claims import CLAIM_KEYS, ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.names import above
from claimkeeper.rules.routes.rule import RouteRule

_Stored = RouteFact
_Labels = NamespaceLabels | None


class RouteAsk(NamedTuple):
    """The short form of a `RouteCase`, for a rule that is not strict."""

    entry: RouteEntry
    # The hostnames that the write adds, in the order of the entry's digests.
    added: Sequence[str]


_Ask = RouteCase | RouteAsk


class RoutePolicy(Policy[_Ask, RouteEntry]):
    rule = "route"

    def __init__(
        self,
        route_rule: RouteRule,
        store: RouteStore,
        views: Mapping[str, View[Any]],
        labels: View[NamespaceLabels] | None = None,
    ) -> None:
        """`views` are of the rule's sources. Only a strict rule needs `labels`."""
        self.route_rule, self.views = route_rule, views
        self.labels = labels or View[NamespaceLabels]()
        self.entitling = CLAIM_KEYS & views.keys()
        self._store = store
        # By source: a query, its highest version, and the view's floor when it began.
        self._queries: dict[str, tuple[Index[RouteFact], int, int]] = {}

    def holdings(self) -> IndexedHoldings:
        """As the views have them."""
        return IndexedHoldings({key: v.index for key, v in self.views.items()}, self._seen_labels)

    def largest_namespace(self) -> int:
        """Of those that the limit of hostnames applies to."""
        sizes: Counter[str] = Counter()
        for view in self.views.values():
            sizes.update(view.index.sizes)
        unlimited = {"", *self.route_rule.exempt}
        return max((size for name, size in sizes.items() if name not in unlimited), default=0)

    async def live_labels(self, namespaces: Collection[str]) -> dict[str, NamespaceLabels | None]:
        names = list(namespaces)
        stored = await each(self._store.read_labels, names) if names else []
        return dict(zip(names, stored, strict=True))

    def blank(self) -> RouteLedger:
        return RouteLedger({})

    async def read(self) -> RouteLedger | None:
        return await self._store.read_route_ledger()

    async def create(self) -> RouteLedger:
        return await self._store.create_route_ledger()

    async def swap(self, ledger: RouteLedger) -> RouteLedger:
        return await self._store.swap_route_ledger(ledger)

    def lacks_room(self, entry: RouteEntry, pending: Sequence[RouteEntry]) -> Blocked | None:
        own = [other for other in pending if other.namespace == entry.namespace]
        own_bytes, used = (sum(map(RouteEntry.size, some)) for some in (own, pending))
        if within_share(entry.size(), own_bytes, used, MAX_ROUTE_BYTES):
            return None
        ahead = own or pending
        return Blocked([ahead[0], ahead[-1]], ledger_full=True)

    def source_of(self, item: RouteEntry | _Stored) -> str | None:
        """None for a kind that only a later release knows. Its entries just expire."""
        return item.kind if item.kind in self.views else None

    async def stored(self, entries: Sequence[RouteEntry | _Stored]) -> list[_Stored | None]:
        read = self._store.read_route
        return await each(lambda one: read(one.kind, one.namespace, one.name), entries)

    async def outdated(self, facts: Sequence[_Stored]) -> list[_Stored]:
        return [
            fact
            for fact, live in zip(facts, await self.stored(facts), strict=True)
            if live is None or _content(live) != _content(fact)
        ]

    async def query(
        self, source: str, ledger: AnyLedger[RouteEntry]
    ) -> tuple[Index[RouteFact], int]:
        view, watermark = self.views[source], ledger.watermarks.get(source, 0)
        floor, index = view.floor, Index[Any]()
        self._queries.pop(source, None)
        # An early entry relies on watermarks never falling back to a value that they have had.
        # One gives way only if the store itself is behind it: restored, or without that CRD.
        if watermark and await self._store.revision(source) < watermark:
            watermark = 0
        async for route in self._store.scan_routes(source):
            index.put(view.shared(route))
        if (watermark := max(watermark, index.highest_version())) > view.version:
            self._queries[source] = index, watermark, floor
        return index, watermark

    def last_query(self, source: str) -> tuple[Index[RouteFact], int] | None:
        """A query lists the whole cluster, so it serves a stalled view for as long as it can."""
        view = self.views[source]
        if kept := self._queries.get(source):
            index, version, floor = kept
            if version > view.version and floor == view.floor:
                return index, version
            del self._queries[source]
        return None

    async def judge(
        self,
        asks: Sequence[_Ask],
        snapshot: Snapshot,
        ledger: AnyLedger[RouteEntry],
        pending: Sequence[RouteEntry],
    ) -> Callable[[_Ask, Sequence[RouteEntry]], Ruling]:
        rulings = {id(ask): self._ruling(_case(ask), snapshot) for ask in asks}
        # The short form has no place for what `unconfirmed` reads, so that is read here.
        gone = {}
        for ask in asks:
            if isinstance(ask, RouteAsk):
                others = [one.entry for one in asks if one is not ask]
                self._ruling(case := _case(ask), snapshot).given([*pending, *others])
                gone[id(ask)] = await self.outdated(list(case.rests_on))
        return lambda ask, pending: (
            Outdated(gone[id(ask)]) if gone.get(id(ask)) else rulings[id(ask)].given(pending)
        )

    async def unconfirmed(self, ask: _Ask) -> Sequence[_Stored] | None:
        """A view can still show what is deleted, while another already shows its successor.

        Each read is of its own moment. Claims and labels are therefore read last, and must not
        have been changed at all, so that they also held when the routes were read.
        """
        if not isinstance(ask, RouteCase) or not (ask.rests_on or ask.labels_used):
            return None
        facts, ask.rests_on = list(ask.rests_on), {}
        if gone := await self.outdated([one for one in facts if not isinstance(one, ClaimFact)]):
            return gone
        claims = [one for one in facts if isinstance(one, ClaimFact)]
        gone, rewritten = await asyncio.gather(self.outdated(claims), self._rewritten(ask))
        return gone if gone or rewritten else None

    async def relabelled(self, case: RouteCase) -> bool:
        """Whether a verdict went by labels that are not the stored ones. The next goes by those."""
        return any(labels_in(used) != labels_in(live) for used, live in await self._rewritten(case))

    async def _rewritten(self, case: RouteCase) -> list[tuple[_Labels, _Labels]]:
        """Each Namespace that has had another version since a verdict used it: then, and now."""
        used, case.labels_used = case.labels_used, []
        case.labels |= await self.live_labels(dict(used))
        return [(then, case.labels[name]) for name, then in used if then != case.labels[name]]

    def may_enter_early(
        self, ask: _Ask, ledger: AnyLedger[RouteEntry], pending: Sequence[RouteEntry]
    ) -> bool:
        """A claim's members pass other entries, and may then delete the route that was in the way.

        The late verdict would find a gap that never was. So an entry goes in only if every settled
        claim is known, and those leave no member who could pass it and wrong it.
        """
        views = {key: self.views[key] for key in self.entitling}
        return not _case(ask).first_come_near_claims and all(
            view.version >= max(ledger.watermarks[key], view.floor) for key, view in views.items()
        )

    def claims_more(self, ask: _Ask, stored: RouteFact) -> bool:
        return not set(ask.added).issubset(stored.hostnames)

    def holdup(self, ask: _Ask, blocker: RouteEntry) -> Holdup:
        theirs, watched = set(blocker.digests), _case(ask).watched
        hostname = next(
            name
            for name in ask.added
            if any(watched.get(one) in theirs for one in (name, suffix(name), *above(name)))
        )
        return Holdup("route", waiting.for_route(hostname))

    def _ruling(self, case: RouteCase, snapshot: Snapshot) -> RouteRuling:
        used: dict[str, _Labels] = {}

        def labels_of(namespace: str) -> Mapping[str, str]:
            if namespace not in used:
                used[namespace] = case.labels.get(namespace, self.labels.index.get("", namespace))
                case.labels_used.append((namespace, used[namespace]))
            return labels_in(used[namespace])

        return RouteRuling(self.route_rule, IndexedHoldings(snapshot, labels_of), case)

    def _seen_labels(self, namespace: str) -> Mapping[str, str]:
        return labels_in(self.labels.index.get("", namespace))


def _case(ask: _Ask) -> RouteCase:
    if isinstance(ask, RouteCase):
        return ask
    return RouteCase(ask.entry, ask.added, dict(zip(ask.added, ask.entry.digests, strict=True)))


def _content(fact: _Stored) -> tuple[object, ...]:
    if isinstance(fact, ClaimFact):
        return fact.uid, fact.generation
    return fact.uid, fact.hostnames
