"""The members of one zone race for each of some names, on replicas with seeded faults."""

import asyncio
from collections import Counter
from random import Random

from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.store import StoreError
from tests.claims.harness import clock
from tests.claims.harness.claims import PLAIN
from tests.claims.harness.cluster import LEDGERS, ROUTE_KINDS, Cluster
from tests.claims.harness.network import FAULTS, Network
from tests.claims.harness.replica import Replica

MEMBERS = [f"ns{n}" for n in range(6)]


def race_in_a_zone(seed, rounds=5):
    """How many rounds had each number of winners. Each member tries until it has a verdict."""

    async def main():
        random, cluster = Random(seed), Cluster()
        chances = {fault: most * random.choice([0, 0.2]) for fault, most in FAULTS.items()}
        network, owner = Network(random, chances), random.choice(["", "ns0"])
        zone = cluster.commit(cluster.claim(owner, "zone", "*.a.com", sharedWith=MEMBERS))
        named, replicas = (zone.reference,), []
        for _ in range(3):
            lag = {kind: random.choice([0.002, 0.002, 1]) for kind in [*cluster.stored, LEDGERS]}
            replicas.append(replica := Replica(cluster, network, routes=PLAIN, lag=lag))
            replica.spawn(replica.sweeper.run())

        async def wins(member, host):
            if random.random() < 0.15:
                change = cluster.claim(member, host, host, named=named)
            else:
                change = cluster.route(random.choice(ROUTE_KINDS), member, host, host, named=named)
            for _ in range(200):
                await asyncio.sleep(network.hop())
                try:
                    await random.choice(replicas).decide(change)
                except Refused:
                    return False
                except (Undecided, StoreError):
                    await asyncio.sleep(1)
                    continue
                if not network.strikes("aborted write"):
                    await asyncio.sleep(network.up_to(40 if network.strikes("late write") else 0.1))
                    return bool(cluster.commit(change))
            raise AssertionError(f"{member} got no verdict on {host}")

        async def winners(host):
            return sum(await asyncio.gather(*(wins(member, host) for member in MEMBERS)))

        return Counter([await winners(f"h{n}.a.com") for n in range(rounds)])

    return clock.run(main())
