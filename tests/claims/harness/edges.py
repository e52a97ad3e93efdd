"""Storms at the edges of the guarantee: bypasses, CRDs that change, and replicas far and near.

A bypass stores duplicates, so the rules cannot hold in every state. What must hold is that a
replica which reports the guarantee gives right answers.
"""

import asyncio
from random import Random

from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness import clock
from tests.claims.harness.claims import PLAIN, ClaimOracle, ClaimWorkload
from tests.claims.harness.cluster import NAMESPACE, ROUTE_KINDS, key
from tests.claims.harness.network import Network
from tests.claims.harness.oracle import COMMIT_LIMIT, Oracle
from tests.claims.harness.routes import RouteOracle, RouteWorkload
from tests.claims.harness.simulation import Simulation
from tests.claims.harness.wire import ConfiguredCluster
from tests.claims.harness.wired import WiredReplica
from tests.claims.harness.workload import Workload

# What a write that nobody judged can break.
_VOID_AFTER_A_BYPASS = (
    "the rules hold",
    "admitted writes cannot clash",
    "a refusal is justified",
    "no other tenant is named",
)


FAMILIES = ("domains", "routes", "claims")


def simulate_edges(seed, family="domains", **parts):
    """Routes have exact names. With claims come wildcards and labels."""

    async def main():
        if family == "claims":
            return await _EdgesOfClaims(Random(seed), True, parts | {"routes": PLAIN}).run()
        return await _Edges(Random(seed), family == "routes", parts).run()

    return clock.run(main())


class _Far(Network):
    """The same faults, and calls that take this many times as long."""

    def __init__(self, network, factor):
        self._near, self._factor = network, factor
        self.random, self.struck = network.random, network.struck

    @property
    def chances(self):
        return self._near.chances

    def hop(self):
        return min(4, self._factor * super().hop())


class _DomainOracle(Oracle):
    def illegal(self, state, change):
        """Whether this write adds a duplicate, whatever others are stored."""
        kind, old, new = change
        tenants = {one.name: one.tenant for one in state[NAMESPACE].values()}
        domains = list(state[Kind.DOMAIN].values())
        if kind == NAMESPACE:
            tenants[new.name] = tenant = new.tenant
            own = [one for one in domains if one.namespace == new.name]
            if tenant is None:
                return bool(own)
        elif old and old.subject == new.subject:
            return False
        elif (tenant := tenants[new.namespace]) is None:
            return True
        else:
            own = [new]
        fellows = [one for one in domains if tenants[one.namespace] == tenant]
        return any(a.subject == b.subject and key(a) != key(b) for a in own for b in fellows)


class _Edges(Simulation):
    CLUSTER = ConfiguredCluster

    def _populate(self, routes):
        cluster, random = self._cluster, self._random
        self._routes, self._wide = routes, False
        self._bypasses = not routes or random.random() < 0.6
        if self._bypasses and random.random() < 0.5:
            cluster.configure("warn")
        return self._users(cluster, random)

    def _users(self, cluster, random):
        if self._routes:
            return RouteWorkload(cluster, random, large=False), RouteOracle(cluster)
        return Workload(cluster, random, consumers=False), _DomainOracle(cluster)

    def _replica(self, **parts):
        factor = self._random.choice([1, 1, 15, 40])
        self._tally["far replica"] += factor > 1
        return WiredReplica(self._cluster, _Far(self._network, factor), **parts)

    async def run(self):
        outcome = await super().run()
        for check in _VOID_AFTER_A_BYPASS if self._bypasses else ():
            outcome.findings.pop(check, None)
        return outcome

    async def _storm(self):
        cluster = self._cluster
        meddlers = [self._cut_off()]
        meddlers += [self._bypass()] if self._bypasses else []
        meddlers += [self._change_crds()] if self._routes else []
        tasks = list(map(asyncio.create_task, meddlers))
        await super()._storm()
        for task in tasks:
            task.cancel()
        with_errors = await asyncio.gather(*tasks, return_exceptions=True)
        assert all(isinstance(one, asyncio.CancelledError) for one in with_errors), with_errors
        cluster.configure("enforce")
        for kind in [kind for kind, version in cluster.served.items() if not version]:
            cluster.serve(kind, "v1")

    async def _bypass(self):
        cluster, random = self._cluster, self._random
        while True:
            if cluster.mode != "enforce":
                await asyncio.sleep(random.choice([1, 5, 30]))
                self._tally[f"enforced after {cluster.mode}"] += 1
                cluster.configure("enforce")
            await asyncio.sleep(random.uniform(20, 250))
            # From enforce to enforce is a harmless edit, such as a new caBundle.
            cluster.configure(random.choice(["enforce", "warn", "ignore", "deleted"]))
            # However quiet the storm is just now, something gets past.
            for _ in range(8 * (cluster.mode != "enforce")):
                if change := self._workload.next_change():
                    self._store_unjudged(change)

    async def _change_crds(self):
        cluster, random = self._cluster, self._random
        while True:
            await asyncio.sleep(random.uniform(0, 60))
            kind, version = random.choice(ROUTE_KINDS[1:]), random.choice([None, "", "v1beta1"])
            cluster.serve(kind, version)
            self._tally[{None: "CRD deleted", "": "no version"}.get(version, "new version")] += 1
            await asyncio.sleep(random.choice([0.5, 3, 20]))
            cluster.serve(kind, "v1")

    async def _cut_off(self):
        while True:
            await asyncio.sleep(self._random.uniform(0, 200))
            self._random.choice(self._replicas).wire.cut_until = now() + self._random.uniform(5, 50)
            self._tally["cut off"] += 1

    async def _request(self, change):
        cluster = self._cluster
        if change.kind in ROUTE_KINDS and not cluster.served.get(change.kind):
            return
        if cluster.mode == "enforce":
            await super()._request(change)
        else:
            self._store_unjudged(change)

    def _store_unjudged(self, change):
        seconds = self._random.choice([0, 0, COMMIT_LIMIT - 0.001])
        asyncio.get_running_loop().call_later(seconds, self._cluster.commit, change)
        self._tally["bypassed"] += 1

    async def _decide(self, replica, request, seconds):
        cluster, oracle = self._cluster, self._oracle
        # Other writes go on, since the ledger has to keep them right even then.
        if request.dry_run and replica.is_loading:
            raise StoreError("this replica has not loaded its view yet")
        bypass, guaranteed = cluster.bypass_began, replica.guarantees
        if guaranteed:
            over = cluster.mode == "enforce" and now() >= cluster.bypass_ended + COMMIT_LIMIT
            oracle.require(over, "the guarantee waits for unjudged writes", request)
        missing = replica.store.missing_ledgers
        await super()._decide(replica, request, seconds)
        if request.dry_run and replica.store.missing_ledgers > missing:
            return  # A stated limit: it went by the views alone, and it stores nothing.
        if guaranteed and cluster.bypass_began == bypass:
            self._tally["guaranteed after a bypass"] += bypass >= 0
            states, change = oracle.states_during(request), request.change
            wrong = cluster.can_commit(change) and all(
                oracle.breaks_the_guarantee(state, change) for state in states
            )
            oracle.require(not wrong, "the guarantee covers unjudged writes", request)

    async def _calm(self):
        inactive = [one for one in self._replicas if not one.floors.active]
        self._oracle.require(not inactive, "the guarantee returns", inactive)
        await super()._calm()


class _EdgesOfClaims(_Edges):
    """Each write that was judged under the guarantee must also fit the cluster's history."""

    def _users(self, cluster, random):
        self._judged = {}
        return ClaimWorkload(cluster, random, ROUTE_KINDS[:3]), ClaimOracle(cluster)

    async def _decide(self, replica, request, seconds):
        if replica.guarantees:
            began = len(self._cluster.history.versions)
            self._judged[id(request)] = request, began, self._cluster.bypass_began
        await super()._decide(replica, request, seconds)

    def _commit(self, request):
        _, began, bypass = self._judged.get(id(request), (None, None, None))
        judged = bypass == self._cluster.bypass_began
        stored = self._cluster.commit(request.change, began=began if judged else None)
        self._tally["judged by the history"] += bool(stored and judged)
        return stored

    async def run(self):
        outcome = await super().run()
        for violation in self._cluster.history.violations():
            outcome.findings.setdefault(violation.fault, []).append(violation)
        return outcome
