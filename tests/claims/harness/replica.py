"""One replica's real parts, fed by watches that lag, stall and list again."""

import asyncio
from functools import partial
from random import Random

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.ledger.contention import Turns
from claimkeeper.ledger.request import Write
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.sweep import Sweeper, follow_ledgers
from claimkeeper.ledger.views import View, Views, now
from claimkeeper.rules.index import Index
from claimkeeper.rules.takoform.holding import Asked
from claimkeeper.rules.takoform.tenancy import Tenancy
from tests.claims.harness.cluster import LEDGERS, NAMESPACE, ROUTE_KINDS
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
        self.views = Views(routes={kind: View() for kind in ROUTE_KINDS} if routes else {})
        self.store = store(cluster, self.network)
        turns = Turns(self.store)
        self.store.swap_ledger = partial(turns.swap, self.store.swap_ledger)
        random = Random(self.network.random.getrandbits(64))
        self.policy = routes and policy(routes, self.store, self.views.routes)
        self.admitter = admitter(self.store, self.views, self.tenancy, random, self.policy)
        self.sweeper = Sweeper(self.admitter, self.store, self.views, enforces_routes=True)
        kinds = [*self.views.by_name(), LEDGERS]
        self.lag = lag if isinstance(lag, dict) else dict.fromkeys(kinds, lag)
        # A test clears this to stall every view.
        self.watching = asyncio.Event()
        self.watching.set()
        self._tasks = []
        for kind, view in self.views.by_name().items():
            self._feed(kind, view)
        self.spawn(follow_ledgers(self.admitter, self._watch_ledgers))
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
        terms = {"dry_run": dry_run, "deadline": now() + seconds}
        if kind in ROUTE_KINDS:
            await self.admitter.route(
                kind, write, old.hostnames if old else (), new.hostnames, **terms
            )
        elif kind == NAMESPACE and old is None:
            await self.admitter.new_namespace(write, new.tenant, **terms)
        elif kind == NAMESPACE:
            await self.admitter.move(write, old.tenant, new.tenant, **terms)
        else:
            held = Asked(old.subject, old.dead_letter) if old else None
            await self.admitter.claim(
                kind, write, held, Asked(new.subject, new.dead_letter), **terms
            )
        if self.store.closed:
            raise StoreError("the replica died before it answered")

    async def write(self, change):
        await self.decide(change)
        return self.cluster.commit(change)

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
