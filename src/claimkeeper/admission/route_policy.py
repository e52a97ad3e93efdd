"""The route rule at its ledger: one scope for the cluster, with a source for each kind."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from claimkeeper.admission.route_ruling import MAX_OTHERS_READ, RouteCase, RouteRuling
from claimkeeper.ledger.entries import Entry, Ledger, Scope
from claimkeeper.ledger.policy import Listing, NoRoom, Policy, Room, Ruling, Snapshot
from claimkeeper.ledger.store import RouteStore, each, outdated_routes
from claimkeeper.ledger.views import View, Views
from claimkeeper.rules.facts import NamespaceLabels, RouteFact, labels_in
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.asking import added
from claimkeeper.rules.routes.claims import CLAIM_KEYS
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import ROUTE_SCOPE, RouteRule

# In bytes. Every route write rewrites the whole ledger, so what is shared stays well below the
# 256 KiB that a Lease holds. It takes 144 namespaces to use up what is assured.
ROUTE_ROOM = Room(Entry.size, shared=96 * 2**10, assured=2**10, most=240 * 2**10)

_Labels = NamespaceLabels | None


class RouteReader:
    def __init__(self, store: RouteStore, views: Mapping[str, View[RouteFact]]) -> None:
        self.views, self._store = views, store

    async def stored(self, entries: Sequence[Entry]) -> list[RouteFact | None]:
        read = self._store.read_route
        return await each(lambda one: read(one.source, one.namespace, one.name), entries)

    async def outdated(self, facts: Sequence[RouteFact]) -> list[RouteFact]:
        return await outdated_routes(self._store, facts)

    async def query(self, source: str, ledger: Ledger) -> Listing[RouteFact]:
        watermark = ledger.watermarks.get(source, 0)
        # An early entry relies on watermarks never falling back to a value that they have had.
        # One gives way only if the store itself is behind it: restored, or without that CRD.
        if watermark and await self._store.revision(source) < watermark:
            watermark = 0
        view, index = self.views[source], Index[RouteFact]()
        async for route in self._store.scan_routes(source):
            index.put(view.shared(route))
        return Listing(index, max(watermark, index.highest_version()), reusable=True)

    async def ended(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """None can be told: they are of a kind that this replica lacks, and just expire."""
        return ()


class RoutePolicy(Policy[RouteCase, RouteFact]):
    rule = "route"
    refuses_by_absence = True
    # A claim's members pass the entries of other namespaces.
    entitling = CLAIM_KEYS

    def __init__(self, route_rule: RouteRule, store: RouteStore, views: Views) -> None:
        # Replicas that judge by different settings must not share a ledger.
        self.scope = Scope(ROUTE_SCOPE, route_rule.fingerprint)
        self.route_rule, self.reader = route_rule, RouteReader(store, views.routes)
        self._store, self._labels = store, views.labels

    async def judge(
        self, asks: Sequence[RouteCase], snapshot: Snapshot[RouteFact], ledger: Ledger
    ) -> Callable[[RouteCase, Sequence[Entry]], Ruling[RouteFact]]:
        return lambda case, pending: self._ruling(case, snapshot).given(pending)

    def lacks_room(self, entry: Entry, pending: Sequence[Entry]) -> NoRoom | None:
        return ROUTE_ROOM.lacking(entry, pending)

    def asks_for_more(self, ask: RouteCase, stored: RouteFact) -> bool:
        return not set(ask.added).isdisjoint(added(stored, ask.writer))

    def needs_reads(self, ask: RouteCase) -> bool:
        return bool(ask.rests_on or ask.labels_used)

    async def unconfirmed(self, ask: RouteCase) -> Sequence[RouteFact] | None:
        """A view can still show what is deleted, while another already shows its successor.

        Each read is of its own moment. Claims and labels are therefore read last, and must not
        have been changed at all, so that they also held when the routes were read.
        """
        facts, ask.rests_on = list(ask.rests_on), {}
        if gone := await self.reader.outdated([one for one in facts if one.kind not in CLAIM_KEYS]):
            return gone
        claims = [one for one in facts if one.kind in CLAIM_KEYS]
        if not claims and not ask.labels_used:
            return None
        gone, rewritten = await asyncio.gather(self.reader.outdated(claims), self._rewritten(ask))
        return gone if gone or rewritten else None

    async def relabelled(self, case: RouteCase) -> bool:
        """Whether a verdict went by labels that are not the stored ones. The next goes by those."""
        return any(labels_in(used) != labels_in(live) for used, live in await self._rewritten(case))

    async def _rewritten(self, case: RouteCase) -> list[tuple[_Labels, _Labels]]:
        """Each Namespace that has had another version since a verdict used it: then, and now."""
        used, case.labels_used = case.labels_used, []
        names = list(dict(used))[:MAX_OTHERS_READ]
        case.labels.update(zip(names, await each(self._store.read_labels, names), strict=True))
        live = ((then, case.labels.get(name, then)) for name, then in used)
        return [(then, now) for then, now in live if then != now]

    def _ruling(self, case: RouteCase, snapshot: Snapshot[RouteFact]) -> RouteRuling:
        used: dict[str, _Labels] = {}

        def labels_of(namespace: str) -> Mapping[str, str]:
            if namespace not in used:
                used[namespace] = case.labels.get(namespace, self._labels.index.get("", namespace))
                case.labels_used.append((namespace, used[namespace]))
            return labels_in(used[namespace])

        return RouteRuling(self.route_rule, IndexedHoldings(snapshot, labels_of), case)
