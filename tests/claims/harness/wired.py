"""A replica with the real parts at the edges: route watchers, discovery, polls and floors."""

from claimkeeper.cluster.configurations import Configurations
from claimkeeper.cluster.stores import ClusterRouteStore
from claimkeeper.cluster.watchers import RouteWatcher
from claimkeeper.ledger.floors import Floors
from claimkeeper.ledger.views import now
from tests.claims.harness.replica import Replica
from tests.claims.harness.wire import SETTINGS, WATCHED, Wire


class _Polls(Configurations):
    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        # When each began and ended, whether or not it was answered.
        self.polls = []

    async def read(self):
        began = now()
        try:
            await super().read()
        finally:
            self.polls.append((began, now()))


class WiredReplica(Replica):
    """For a ConfiguredCluster. Its floors are of routes if it has them, or else of the rest."""

    def __init__(self, cluster, *arguments, floors=Floors, **parts):
        super().__init__(cluster, *arguments, **parts)
        self.wire = wire = Wire(cluster, self.network, lambda kind: self.lag.get(kind, 0.002))
        sources = SETTINGS.route_rule.sources
        routes = ClusterRouteStore(wire, sources, self.views.routes)
        self.store.read_route, self.store.scan_routes = routes.read_route, routes.scan_routes
        self.store.revision = routes.revision
        self._watchers = {
            view: RouteWatcher(wire, sources[kind], view)
            for kind, view in self.views.routes.items()
        }
        for watcher in self._watchers.values():
            self.spawn(watcher.run())

        self._polls = polls = _Polls(wire, SETTINGS)
        if self.views.routes:
            subject = "routes", self.views.routes, routes.scan_routes
        else:
            subject = "takoform", self.views.holders, lambda kind: self.store.scan(kind, None)
        self.floors = floors(*subject, polls.enforcing, polls.gaps)
        self.spawn(polls.run())
        self.spawn(self.floors.run())

    @property
    def is_loading(self):
        """A real replica then judges nothing."""
        return not all(view.loaded or one.interrupted for view, one in self._watchers.items())

    @property
    def guarantees(self):
        """Whether it reports the guarantee, although it has had time to notice the last bypass."""
        polls, began = self._polls.polls[-2:], self.cluster.bypass_began
        return self.floors.active and any(a > began and b < now() - 1.1 for a, b in polls)

    def _feed(self, kind, view):
        if kind not in WATCHED:
            super()._feed(kind, view)
