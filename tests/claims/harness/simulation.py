"""One seeded run: a storm of writes and faults, and then a calm in which all must come right."""

import asyncio
from collections import Counter
from random import Random
from typing import NamedTuple

from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.sweep import SWEEP_SECONDS
from claimkeeper.ledger.views import now
from tests.claims.harness import clock
from tests.claims.harness.cluster import LEDGERS, NAMESPACE, ROUTE_KINDS, Cluster
from tests.claims.harness.network import FAULTS, Network
from tests.claims.harness.oracle import COMMIT_LIMIT, Oracle
from tests.claims.harness.replica import LONGEST_STALL, Replica
from tests.claims.harness.routes import RULE, RouteOracle, RouteWorkload
from tests.claims.harness.store import LEDGER_WRITES
from tests.claims.harness.workload import Workload

_STORM_STEPS = 150
_CALM_STEPS = 15
# A ledger write may land a minute late, and its entries then take a sweep to be seen, a minute to
# expire and another sweep to go.
_DRAIN_SECONDS = max(LONGEST_STALL, 2 * COMMIT_LIMIT) + 3 * SWEEP_SECONDS


class Outcome(NamedTuple):
    findings: dict[str, list]
    tally: Counter
    # Every answer, with its time.
    trace: list


def simulate(seed, *, routes=False, **parts):
    """A storm of routes, or of Takoform's kinds. `parts` replace those of a replica."""

    async def main():
        return await Simulation(Random(seed), routes, parts).run()

    return clock.run(main())


class Simulation:
    CLUSTER = Cluster

    def __init__(self, random, routes, parts):
        self._random, self._parts = random, {"routes": RULE if routes else None} | parts
        chances = {fault: most * random.choice([0, 0.2, 1]) for fault, most in FAULTS.items()}
        self._network = Network(random, chances)
        self._cluster = self.CLUSTER(single_tenant=not routes and random.random() < 0.15)
        self._wide = not routes and random.random() < 0.1
        self._workload, self._oracle = self._populate(routes)
        self._tally, self._trace = Counter(), []
        self._started = []
        self._replicas = [self._start() for _ in range(random.randint(1, 3))]
        # It has no sweeper and gets only dry runs, so any write of its own is one too many.
        self._dry_replica = self._replica(**self._parts)

    def _populate(self, routes):
        cluster, random = self._cluster, self._random
        if routes:
            return RouteWorkload(cluster, random), RouteOracle(cluster)
        deletions = random.choice([0, 0, 0.3])
        return Workload(cluster, random, wide=self._wide, deletions=deletions), Oracle(cluster)

    def _replica(self, **parts):
        return Replica(self._cluster, self._network, **parts)

    async def run(self):
        await self._storm()
        self._network.chances = {}
        for replica in self._started:
            replica.lag = {}
        await asyncio.sleep(_DRAIN_SECONDS)
        self._oracle.require(not self._cluster.pending(), "ledgers drain", self._cluster.pending())
        await self._calm()
        writes = [call for call in LEDGER_WRITES if self._dry_replica.store.calls[call]]
        self._oracle.require(not writes, "a dry run writes nothing", writes)
        for replica in self._started:
            self._tally.update(vars(replica.counts))
            self._tally["ledger collected"] += replica.store.calls["delete_ledger"]
            self._tally["turn asked for"] += replica.store.calls["post"]
            listed = replica.store.calls["namespaces_of"] - replica.counts.queries
            self._tally["members listed"] += max(0, listed)
        self._tally["namespace deleted"] += len(self._cluster.deleted_namespaces)
        self._tally["single tenant"] += self._cluster.single_tenant
        return Outcome(dict(self._oracle.findings), self._tally + self._network.struck, self._trace)

    async def _storm(self):
        random = self._random
        pace = 0.0001 if self._wide else random.choice([0.02, 0.3, 3])
        async with asyncio.TaskGroup() as requests:
            for _ in range(_STORM_STEPS):
                roll = random.random()
                if roll < 0.015:
                    self._restart()
                elif roll < 0.04:
                    self._delete_a_ledger()
                elif roll < (0.045 if self._wide else 0.07):
                    await asyncio.sleep(random.uniform(20, 80))
                elif change := self._workload.next_change():
                    requests.create_task(self._request(change))
                if random.random() < 0.5:
                    await asyncio.sleep(random.expovariate(1 / pace))

    async def _calm(self):
        for _ in range(_CALM_STEPS):
            change = self._workload.next_change()
            await asyncio.sleep(0.1)
            if change and self._cluster.can_commit(change):
                request, error = await self._review(change, now(), 9)
                self._oracle.answered_exactly(request, error)
                if not error and not request.dry_run:
                    self._cluster.commit(change)
                    self._tally["admitted in the calm"] += 1

    async def _request(self, change):
        """The API server's part: other admission steps before and after ours, and then etcd."""
        network, random, began = self._network, self._random, now()
        await asyncio.sleep(network.hop())
        request, error = await self._review(change, began, random.choice([2, 9, 9, 28]))
        if error or request.dry_run or network.strikes("aborted write"):
            return
        left = began + COMMIT_LIMIT - now() - 0.001
        # Moves are few, so more of them are made to linger.
        late = network.strikes("late write") or (change.kind == NAMESPACE and random.random() < 0.5)
        await asyncio.sleep(random.choice([left, network.up_to(left)]) if late else network.hop())
        if self._commit(request):
            self._tally[_describe(change)] += 1

    def _commit(self, request):
        return self._cluster.commit(request.change)

    async def _review(self, change, began, seconds):
        dry_run = self._random.random() < 0.1
        replica = self._random.choice(self._replicas + [self._dry_replica] * dry_run)
        request, error = self._oracle.begin(change, dry_run, began, seconds), None
        try:
            await self._decide(replica, request, seconds)
        except (Refused, Undecided, StoreError) as raised:
            self._oracle.turned_away(request, error := raised)
        else:
            self._oracle.admitted(request)
        self._tally["dry run" if dry_run else _answer(error)] += 1
        self._trace.append((now(), change.new.uid, repr(error)))
        return request, error

    async def _decide(self, replica, request, seconds):
        await replica.decide(request.change, dry_run=request.dry_run, seconds=seconds)

    def _start(self):
        kinds, random = [*self._cluster.stored, LEDGERS], self._random
        lag = {kind: random.choice([0.002, 0.002, 0.002, 0.2, 1, 4]) for kind in kinds}
        replica = self._replica(lag=lag, **self._parts)
        self._started.append(replica)
        replica.spawn(replica.sweeper.run())
        return replica

    def _restart(self):
        self._replicas.pop(self._random.randrange(len(self._replicas))).crash()
        self._replicas.append(self._start())
        self._tally["restart"] += 1

    def _delete_a_ledger(self):
        if empty := [one for one in self._cluster.ledgers.values() if not one.pending]:
            self._cluster.delete_ledger(self._random.choice(empty))
            self._tally["ledger deleted from outside"] += 1


def _describe(change):
    kind, old, new = change
    if kind in ROUTE_KINDS and len(new.hostnames) > 1000:
        return "large route stored"
    if kind != NAMESPACE or old is None:
        return f"{kind} {'updated' if old else 'created'}"
    return "labelled" if old.tenant is None else "moved" if new.tenant else "unlabelled"


def _answer(error):
    match error:
        case None:
            return "admitted"
        case Refused():
            return f"refused: {error.rule}"
        case Undecided():
            waits = (
                "competing write",
                "moving",
                "bears on",
                "cannot move",
                "being deleted",
                "too many w",
            )
            return f"waited: {next((words for words in waits if words in str(error)), 'its turn')}"
    return "failed"
