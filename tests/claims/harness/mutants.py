"""Stores and keepers that each lack one thing, to show that the simulation notices."""

from contextlib import suppress

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.ledger.entries import Role, digest
from claimkeeper.ledger.floors import Floors
from claimkeeper.ledger.store import StoreError
from claimkeeper.rules.index import Index
from tests.claims.harness.cluster import ROUTE_KINDS
from tests.claims.harness.store import MemoryStore


def _without(role):
    class Store(MemoryStore):
        async def swap_ledger(self, ledger):
            kept = tuple(entry for entry in ledger.pending if entry.role is not role)
            return await super().swap_ledger(ledger._replace(pending=kept))

    return Store


NoPendingClaims = _without(Role.CLAIM)
NoFence = _without(Role.FENCE)
NoArrival = _without(Role.ARRIVAL)


class NoWatermark(MemoryStore):
    async def swap_ledger(self, ledger):
        return await super().swap_ledger(ledger._replace(watermark=0))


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
    def batcher(self, scope):
        batcher = super().batcher(scope)
        batcher.tidy = lambda: None
        return batcher


class IgnoresDryRun(Admitter):
    async def claim(self, *write, dry_run, deadline):
        await super().claim(*write, dry_run=False, deadline=deadline)


class Overruns(Admitter):
    async def claim(self, *write, dry_run, deadline):
        await super().claim(*write, dry_run=dry_run, deadline=deadline + 1)


class IgnoresNewNamespaces(Admitter):
    async def new_namespace(self, *_, **__):
        pass


class NoPendingRoutes(MemoryStore):
    async def swap_route_ledger(self, ledger):
        return await super().swap_route_ledger(ledger._replace(pending=()))


class NoEntryForOwnHostnames(MemoryStore):
    """Leaves out the hostnames that the writer's namespace has already."""

    async def swap_route_ledger(self, ledger):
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
        return await super().swap_route_ledger(ledger._replace(pending=pending))


class OneWatermarkForAllKinds(MemoryStore):
    async def swap_route_ledger(self, ledger):
        one = dict.fromkeys(ledger.watermarks, ledger.watermarks.get("Ingress", 0))
        return await super().swap_route_ledger(ledger._replace(watermarks=one))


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
    async def run(self, *, had_gap):
        await super().run(had_gap=False)


class NeverVouches(Floors):
    async def run(self, *, had_gap):
        pass


class NoFloors(Floors):
    def __init__(self, rule, views, *rest):
        super().__init__(rule, {}, *rest)
