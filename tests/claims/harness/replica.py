"""One replica's real parts, fed by watches that lag, stall and list again."""

import asyncio
from random import Random

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.routes import RouteChange
from claimkeeper.cluster.watchers import new_views
from claimkeeper.ledger.contention import Turns
from claimkeeper.ledger.request import Request, Write
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.sweep import Sweeper
from claimkeeper.ledger.views import now
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.holding import Asked
from claimkeeper.rules.takoform.tenancy import Tenancy
from tests.claims.harness.cluster import LABELS, LEDGERS, NAMESPACE
from tests.claims.harness.network import Network
from tests.claims.harness.store import MemoryStore

LONGEST_STALL = 120


class Replica:
    def __init__(
        self,
        cluster,
        network=None,
        store=MemoryStore,
        admitter=Admitter,
        routes=None,
        policy=RoutePolicy,
        lag=0.002,
    ):
        """`routes` is a RouteRule. `lag` is the watches' steady delay, or a map of it by kind."""
        self.cluster, self.network = cluster, network or Network()
        self.tenancy = Tenancy(single=cluster.single_tenant)
        # Only the kinds that the cluster has, since every view costs each round some time.
        sources = [key for key in routes.sources if key in cluster.stored] if routes else ()
        self.views = views = new_views(takoform=True, routes=sources)
        self.store = store = store(cluster, self.network)
        turns, random = Turns(store, store), Random(self.network.random.getrandbits(64))
        self.policy = policy(routes or RouteRule(), store, views)
        self.admitter = admitter(turns, store, views, self.tenancy, self.policy, random)
        self.batchers, self.counts = self.admitter.batchers, self.admitter.batchers.counts
        self.sweeper = Sweeper(
            self.batchers,
            store,
            views.holders.keys(),
            self.admitter.scopes_in_use,
            self.policy.scope if routes else None,
        )
        fed = views.by_name() | ({LABELS: views.labels} if routes else {})
        kinds = [*fed, LEDGERS]
        self.lag = lag if isinstance(lag, dict) else dict.fromkeys(kinds, lag)
        # A test clears this to stall every view.
        self.watching = asyncio.Event()
        self.watching.set()
        self._tasks = []
        for kind, view in fed.items():
            self._feed(kind, view)
        self.spawn(self.batchers.follow(self._watch_ledgers))
        self.spawn(turns.run())

    def spawn(self, coroutine):
        """Runs a job for as long as the replica lives."""

        def surface(task):
            if not task.cancelled():
                task.result()

        self._tasks.append(task := asyncio.create_task(coroutine))
        task.add_done_callback(surface)
        return task

    def crash(self):
        self.store.closed = True
        for task in self._tasks:
            task.cancel()

    async def decide(self, change, *, dry_run=False, seconds=9):
        """As the validating webhook: returns to admit."""
        kind, old, new = change
        write = Write(new.namespace, new.name, new.uid, old.version if old else 0)
        request, admitter = Request(dry_run=dry_run, deadline=now() + seconds), self.admitter
        if kind == NAMESPACE and old is None:
            await admitter.moves.create(request, write, new.tenant)
        elif kind == NAMESPACE:
            await admitter.moves.move(request, write, old.tenant, new.tenant)
        elif kind in self.views.holders:
            held = Asked(old.subject, old.dead_letter) if old else None
            asked = Asked(new.subject, new.dead_letter)
            await admitter.domain_or_consumer(request, kind, write, held, asked)
        elif kind in self.views.routes:  # The API server does not ask about any other.
            await admitter.routes.decide(request, write, RouteChange.of(old, new, edited=True))
        if self.store.closed:
            raise StoreError("the replica died before it answered")

    async def write(self, change):
        began = len(self.cluster.history.versions)
        await self.decide(change)
        return self.cluster.commit(change, began=began)

    def _feed(self, kind, view):
        view.replace(*self._list(kind, view))
        self.spawn(self._watch(kind, view, len(self.cluster.events[kind])))

    def _list(self, kind, view):
        index = Index(self.cluster.stored[kind].values(), by_namespace=view.index.by_namespace)
        return index, self.cluster.revision_of(kind)

    async def _deliver(self, kind, event):
        network = self.network
        lag = network.up_to(5) if network.strikes("lag") else self.lag.get(kind, 0.002)
        if network.strikes("stall"):
            lag = network.random.uniform(0, LONGEST_STALL)
        await asyncio.sleep(event.at + lag - now())
        await self.watching.wait()

    async def _watch_ledgers(self):
        history = self.cluster.ledger_history
        position = len(history)
        while not self.network.strikes("relist"):
            if position == len(history):
                await self.cluster.changed[LEDGERS].wait()
            await self._deliver(LEDGERS, history[position])
            yield history[position].item
            position += 1

    async def _watch(self, kind, view, position):
        network, events = self.network, self.cluster.events[kind]
        while True:
            if position == len(events):
                # A bookmark.
                if network.random.random() < 0.2:
                    view.advance(self.cluster.revision_of(kind))
                await self.cluster.changed[kind].wait()
            event = events[position]
            await self._deliver(kind, event)
            if network.strikes("relist"):
                listed, position = self._list(kind, view), len(events)
                await asyncio.sleep(network.up_to(5))
                view.replace(*listed)
            else:
                (view.remove if event.deleted else view.put)(event.item)
                position += 1
