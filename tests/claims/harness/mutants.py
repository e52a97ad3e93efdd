"""Parts of a replica that each lack one safeguard, to show that the tests notice."""

import asyncio
from contextlib import suppress

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.ledger.entries import Role, digest
from claimkeeper.ledger.floors import Floors
from claimkeeper.ledger.request import Request
from claimkeeper.ledger.store import StoreError
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.claims import ClaimFact
from tests.claims.harness.cluster import CLAIMS, CLUSTERS, ROUTE_KINDS
from tests.claims.harness.store import MemoryStore


def _without(role):
    class Store(MemoryStore):
        async def swap_ledger(self, ledger):
            kept = tuple(entry for entry in ledger.pending if entry.role is not role)
            return await super().swap_ledger(ledger._replace(pending=kept))

    return Store


NoPendingClaims = _without(Role.ASK)
NoFence = _without(Role.FENCE)
NoArrival = _without(Role.ARRIVAL)


class NoWatermark(MemoryStore):
    async def swap_ledger(self, ledger):
        return await super().swap_ledger(
            ledger._replace(watermarks=dict.fromkeys(ledger.watermarks, 0))
        )


class LastWriterWins(MemoryStore):
    async def swap_ledger(self, ledger):
        stored = self.cluster.ledgers.get(ledger.scope, ledger)
        return await super().swap_ledger(ledger._replace(uid=stored.uid, version=stored.version))


class RemembersTheDeleted(MemoryStore):
    """Its single reads confirm a holder that is gone."""

    async def read(self, kind, namespace, name):
        await super().read(kind, namespace, name)
        for _, item, _ in reversed(self.cluster.events[kind]):
            if (item.namespace, item.name) == (namespace, name):
                return item
        return None


class OneTenant(MemoryStore):
    async def read_namespace(self, name):
        namespace = await super().read_namespace(name)
        return namespace and namespace._replace(tenant="red")


class NeverTidies(Admitter):
    def __init__(self, *parts):
        super().__init__(*parts)
        of = self.batchers.of

        def without_tidying(scope):
            batcher = of(scope)
            batcher.tidy = lambda **_: None
            return batcher

        self.batchers.of = without_tidying


class IgnoresDryRun(Admitter):
    async def domain_or_consumer(self, request, *write):
        request.dry_run = False
        await super().domain_or_consumer(request, *write)


class Overruns(Admitter):
    async def domain_or_consumer(self, request, *write):
        late = Request(dry_run=request.dry_run, deadline=request._deadline + 1)
        await super().domain_or_consumer(late, *write)


class IgnoresNewNamespaces(Admitter):
    def __init__(self, *parts):
        super().__init__(*parts)
        self.moves.create = lambda *_: asyncio.sleep(0)


class NoPendingRoutes(MemoryStore):
    async def swap_ledger(self, ledger):
        return await super().swap_ledger(ledger._replace(pending=()))


class NoEntryForOwnHostnames(MemoryStore):
    """Leaves out the hostnames that the writer's namespace has already."""

    async def swap_ledger(self, ledger):
        def without_own(entry):
            own = {
                digest(hostname)
                for kind in ROUTE_KINDS
                for route in self.cluster.stored[kind].values()
                if route.namespace == entry.namespace and route.uid != entry.uid
                for hostname in route.hostnames[:2]
            }
            return entry._replace(digests=tuple(d for d in entry.digests if d not in own))

        pending = tuple(map(without_own, ledger.pending))
        return await super().swap_ledger(ledger._replace(pending=pending))


class OneWatermarkForAllKinds(MemoryStore):
    async def swap_ledger(self, ledger):
        one = dict.fromkeys(ledger.watermarks, ledger.watermarks.get("Ingress", 0))
        return await super().swap_ledger(ledger._replace(watermarks=one))


class FailureMeansAbsent(MemoryStore):
    """As if a 403, or a 404 for a version that is no longer served, meant that nothing is there."""

    async def read_route(self, kind, namespace, name):
        with suppress(StoreError):
            return await super().read_route(kind, namespace, name)

    async def scan_routes(self, kind):
        with suppress(StoreError):
            async for route in super().scan_routes(kind):
                yield route


class TrustsItsOwnHolder(RoutePolicy):
    """Takes the view's word that the writer's namespace still has a hostname."""

    async def unconfirmed(self, ask):
        return None


class IdentityWithoutKind(RoutePolicy):
    """Keeps one route for each namespace and name."""

    async def judge(self, asks, snapshot, *rest):
        merged = Index(route for index in snapshot.values() for route in index)
        return await super().judge(asks, {"any kind": merged}, *rest)


class AssumesNoGap(Floors):
    async def run(self):
        self._covered = True
        await super().run()


class NeverBegins(Floors):
    async def run(self):
        pass


class NoFloors(Floors):
    def __init__(self, rule, views, *rest):
        super().__init__(rule, {}, *rest)


class NoSuffixDigests(MemoryStore):
    SUFFIXES = frozenset(map(digest, (".com", ".a.com", ".x.a.com")))

    async def swap_ledger(self, ledger):
        pending = tuple(
            entry._replace(digests=tuple(d for d in entry.digests if d not in self.SUFFIXES))
            for entry in ledger.pending
        )
        return await super().swap_ledger(ledger._replace(pending=pending))


class NoEntriesForClaims(MemoryStore):
    async def swap_ledger(self, ledger):
        pending = tuple(one for one in ledger.pending if one.source not in (CLAIMS, CLUSTERS))
        return await super().swap_ledger(ledger._replace(pending=pending))


class IgnoresWildcardsAbove(RoutePolicy):
    async def judge(self, asks, *rest):
        for ask in asks:
            ask.watched = {
                name: short if name in ask.added or name.startswith(".") else "nothing"
                for name, short in ask.watched.items()
            }
        return await super().judge(asks, *rest)


def _trusting(is_trusted):
    class Policy(RoutePolicy):
        async def unconfirmed(self, ask):
            ask.rests_on = {fact: None for fact in ask.rests_on if not is_trusted(fact, ask)}
            return await super().unconfirmed(ask)

    return Policy


TrustsClaims = _trusting(lambda fact, _: isinstance(fact, ClaimFact))
TrustsItsShelter = _trusting(
    lambda fact, ask: not isinstance(fact, ClaimFact) and set(fact.hostnames).isdisjoint(ask.added)
)


class TrustsLabels(RoutePolicy):
    async def unconfirmed(self, ask):
        ask.labels_used = []
        return await super().unconfirmed(ask)


class OverlooksNewClaims(RoutePolicy):
    """Enters early, and lets that verdict stand, whatever the claims' watermarks say."""

    entitling = ()


class LowersWatermarks(MemoryStore):
    """Has each query replace the watermark with the highest version that it lists."""

    async def revision(self, kind):
        return 0


class ComparesLabelsAlone(RoutePolicy):
    """Does not notice a label that has gone and come back."""

    async def _rewritten(self, case):
        return [(a, b) for a, b in await super()._rewritten(case) if a.labels != b.labels]
