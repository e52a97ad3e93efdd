"""One seeded storm of nested names, claims and labels, on replicas whose settings may differ."""

import asyncio
import re
from collections import Counter, defaultdict
from random import Random

from claimkeeper.ledger.floors import SETTLING_SECONDS, Floors
from claimkeeper.ledger.request import AlreadyExists, Refused, Undecided
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import now
from tests.claims.harness import clock
from tests.claims.harness.claims import PLAIN, WIDER, ClaimWorkload, strangers_in
from tests.claims.harness.cluster import (
    EXTRA,
    LEDGERS,
    Cluster,
)
from tests.claims.harness.network import FAULTS, Network
from tests.claims.harness.oracle import COMMIT_LIMIT
from tests.claims.harness.replica import Replica
from tests.claims.harness.simulation import Outcome
from tests.support.ownership_history import allows
from tests.support.ownership_model import causes

_STORM_STEPS, _CALM_STEPS = 200, 15
# A ledger write may land a minute late, and its entries take another minute and some sweeps to go.
_DRAIN_SECONDS = 3 * COMMIT_LIMIT


def simulate_claims(seed, **parts):
    """`parts` replace those of a replica."""

    async def main():
        return await _Storm(Random(seed), parts).run()

    return clock.run(main())


class _Storm:
    def __init__(self, random, parts):
        self._random, self._parts = random, parts
        chances = {fault: most * random.choice([0, 0.2, 1]) for fault, most in FAULTS.items()}
        self._network, self._cluster = Network(random, chances), Cluster()
        self._rules = random.sample([PLAIN, WIDER], random.choice([1, 1, 1, 2]))
        # The settings in the webhooks' paths, and how often they have changed.
        self._rule, self._switches = self._rules[0], 0
        kinds = ["Ingress", "HTTPRoute", *[EXTRA] * (WIDER in self._rules)]
        self._workload = ClaimWorkload(self._cluster, random, kinds)
        self._tally, self._trace, self._findings = Counter(), [], defaultdict(list)
        self._started = []
        count = random.randint(1, 3) if len(self._rules) == 1 else 4
        self._replicas = [self._start(self._rules[n % len(self._rules)]) for n in range(count)]

    async def run(self):
        await self._storm()
        self._network.chances = {}
        for replica in self._started:
            replica.lag = {}
        await asyncio.sleep(_DRAIN_SECONDS)
        self._require(not self._cluster.pending(), "ledgers drain", self._cluster.pending())
        for _ in range(_CALM_STEPS):
            change = self._workload.next_change()
            await asyncio.sleep(0.1)
            if change:
                await self._request(change, calm=True)
        for violation in self._cluster.history.violations():
            self._require(False, violation.fault, violation)
        return Outcome(dict(self._findings), self._tally + self._network.struck, self._trace)

    def _require(self, holds, check, *evidence):
        if not holds:
            self._findings[check].append((round(now(), 3), *evidence))

    async def _storm(self):
        random = self._random
        pace = random.choice([0.02, 0.3, 3])
        async with asyncio.TaskGroup() as requests:
            for _ in range(_STORM_STEPS):
                roll = random.random()
                if roll < 0.01:
                    (old := self._replicas.pop(random.randrange(len(self._replicas)))).crash()
                    self._replicas.append(self._start(old.policy.route_rule))
                    self._tally["restart"] += 1
                elif roll < 0.025 and len(self._rules) > 1:
                    self._switch()
                elif roll < 0.06:
                    await asyncio.sleep(random.uniform(20, 80))
                elif change := self._workload.next_change():
                    requests.create_task(self._request(change))
                if random.random() < 0.5:
                    await asyncio.sleep(random.expovariate(1 / pace))

    def _start(self, rule):
        random, cluster = self._random, self._cluster
        lags = [0.002, 0.002, 0.002, 0.2, 1, 4]
        lag = {kind: random.choice(lags) for kind in [*cluster.stored, LEDGERS]}
        replica = Replica(cluster, self._network, routes=rule, lag=lag, **self._parts)
        replica.enforcing, replica.gaps = {"routes": self._in_path(replica)}, {"routes": 0}
        seen = replica.enforcing, replica.gaps
        replica.floors = Floors("routes", replica.views.routes, replica.store.scan_routes, *seen)
        if len(self._rules) > 1:
            replica.spawn(replica.floors.run())
        replica.spawn(replica.sweeper.run())
        self._started.append(replica)
        return replica

    def _in_path(self, replica):
        """Any other replica answers 429, and the client comes again."""
        return replica.policy.route_rule.fingerprint == self._rule.fingerprint

    def _switch(self):
        self._switches += 1
        self._rule, self._switched_at = self._rules[self._switches % 2], now()
        for replica in self._replicas:
            replica.enforcing["routes"] = self._in_path(replica)
            replica.gaps["routes"] += 1

    def _guarantees(self, replica):
        """A replica's gauge can be a poll behind, so the time since the switch counts too."""
        return not self._switches or (
            replica.floors.active and now() > self._switched_at + SETTLING_SECONDS
        )

    async def _request(self, change, calm=False):
        network, random, history = self._network, self._random, self._cluster.history
        start, began, switches = now(), len(history.versions), self._switches
        replica = random.choice([one for one in self._replicas if self._in_path(one)])
        guaranteed, ignores = self._guarantees(replica), (EXTRA,) * (self._rule is PLAIN)
        judged = guaranteed and change.kind not in ignores
        await asyncio.sleep(network.hop())
        error = None
        try:
            await replica.decide(change, seconds=random.choice([2, 9, 9, 28]))
        except (Refused, Undecided, StoreError) as raised:
            error = raised
        self._trace.append((now(), change.new.uid, repr(error)))
        self._tally[_answer(error)] += 1
        if judged and switches == self._switches:
            self._check_answer(change, error, history.states[began:], ignores, calm)
        if error or network.strikes("aborted write"):
            return
        left = start + COMMIT_LIMIT - now() - 0.001
        late = network.strikes("late write")
        await asyncio.sleep(random.choice([left, network.up_to(left)]) if late else network.hop())
        judged = judged and switches == self._switches
        if self._cluster.commit(change, began=began if judged else None, ignores=ignores):
            self._tally[f"{change.kind} {'updated' if change.old else 'created'}"] += 1
            self._tally["judged"] += judged
            stored = list(history.states[-2].values())
            self._tally.update(causes(stored, history.versions[-1]).values() if judged else ())
            self._tally["judged after a switch"] += judged and switches > 0

    def _check_answer(self, change, error, states, ignores, calm):
        named = strangers_in(error, change, self._cluster.history.states)
        self._require(not named, "no other namespace is named", str(error), change)
        if calm and not isinstance(error, AlreadyExists):
            new = self._cluster.described(change.kind, change.new, ignores=ignores)
            expected = type(None) if allows(states[0], new) else Refused
            self._require(type(error) is expected, "answers are exact again", repr(error), change)


def _answer(error):
    if isinstance(error, Refused):
        return f"refused: {cause[1] if (cause := re.search(r'cause: (.*).$', str(error))) else ''}"
    return {type(None): "admitted", Undecided: "waited"}.get(type(error), "failed")
