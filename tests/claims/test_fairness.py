"""No replica and no namespace can starve another, and none can put off its own move."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from claimkeeper.cluster.leases import ANNOTATION, to_lease
from claimkeeper.ledger.entries import Role
from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.views import now
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.network import Steady
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import consumer, domain, ingress, settle, two_tenants
from tests.claims.harness.store import MemoryStore


@pytest.mark.parametrize("hop", [0.002, 0.03, 0.06])
@in_virtual_time
async def test_a_lone_write_gets_past_a_busy_replica(hop):
    cluster, names = two_tenants(), itertools.count()
    busy, quiet = (Replica(cluster, Steady(hop, seed)) for seed in (1, 2))
    waits = []

    async def crowd():
        while len(waits) < 10:
            await asyncio.sleep(busy.network.up_to(8 * hop))
            assert await busy.write(domain(cluster, "shop", f"n{next(names)}"))

    async def lone():
        for _ in range(10):
            began = now()
            assert await quiet.write(domain(cluster, "blog", f"n{next(names)}"))
            waits.append(now() - began)

    await asyncio.gather(lone(), *(crowd() for _ in range(16)))
    assert max(waits) < 3


@pytest.mark.parametrize("create", [domain, consumer, ingress])
@pytest.mark.parametrize("lag", [0.2, 1, None])
@pytest.mark.parametrize("every", [0.05, 0.01])
@in_virtual_time
async def test_a_replica_whose_view_is_late_or_stalled_admits_beside_a_busy_one(create, lag, every):
    cluster, names = two_tenants(), itertools.count()
    busy, late = Replica(cluster, routes=RULE), Replica(cluster, routes=RULE, lag=lag or 0)
    if lag is None:
        late.watching.clear()

    async def keep_writing():
        while True:
            busy.spawn(busy.write(create(cluster, "shop", f"n{next(names)}")))
            await asyncio.sleep(every)

    busy.spawn(keep_writing())
    await asyncio.sleep(2)
    for _ in range(10):
        began = now()
        assert await late.write(create(cluster, "shop", f"n{next(names)}"))
        # At worst it waits for the busy replica's next break, and then for its own view.
        assert now() - began < 1.2 + (lag or 0.5)
    assert late.counts.queries <= (0 if lag else 10)
    busy.crash()


@pytest.mark.parametrize("create", [domain, ingress])
@in_virtual_time
async def test_writes_are_answered_from_queries_when_every_view_is_stalled(create):
    cluster = two_tenants()
    replicas = [Replica(cluster, routes=RULE) for _ in range(2)]
    for replica in replicas:
        replica.watching.clear()
    for n in range(300):
        assert await replicas[n % 2].write(create(cluster, "shop", f"n{n}"))
    for replica in replicas:
        with pytest.raises(Refused):
            await replica.decide(create(cluster, "blog", "n299"))


@in_virtual_time
async def test_the_last_replica_in_service_seldom_lists_the_clusters_routes():
    cluster = two_tenants()
    replica = Replica(cluster, routes=RULE)
    replica.watching.clear()
    for n in range(700):
        assert await replica.write(ingress(cluster, "shop", f"n{n}"))
    assert replica.counts.queries < 15


@pytest.mark.parametrize(
    ("create", "single_tenant", "flood"),
    [(domain, False, 400), (domain, True, 400), (ingress, False, 1000)],
)
@in_virtual_time
async def test_one_namespaces_aborted_writes_defer_no_other(create, single_tenant, flood, caplog):
    cluster = Cluster(single_tenant)
    for name in ("shop", "blog"):
        cluster.add_namespace(name, "red")
    replica = Replica(cluster, routes=RULE)
    aborted = (replica.decide(create(cluster, "shop", f"n{n}")) for n in range(flood))
    deferred = [error for error in await asyncio.gather(*aborted, return_exceptions=True) if error]
    assert all('too many writes in namespace "shop"' in str(error) for error in deferred)
    assert deferred

    siblings = (replica.write(create(cluster, "blog", f"m{n}")) for n in range(40))
    assert all(await asyncio.gather(*siblings))
    assert {record.namespace for record in caplog.records} == {"shop"}


@pytest.mark.parametrize("create", [domain, ingress])
@pytest.mark.parametrize("largest_first", [True, False])
@in_virtual_time
async def test_a_small_write_finds_room_beside_a_hundred_namespaces_of_aborted_ones(
    create, largest_first
):
    cluster, floods = Cluster(), [f"flood{n}" for n in range(100)]
    for name in ("blog", *floods):
        cluster.add_namespace(name, "red")
    replica, names = Replica(cluster, routes=RULE), itertools.count()

    def aborted(namespace, size):
        name = f"n{next(names)}"
        if create is domain:
            return domain(cluster, namespace, name)
        return cluster.route("Ingress", namespace, name, *(f"{n}.{name}" for n in range(size)))

    for namespace in floods:
        for size in sorted([1, 16, 1024], reverse=largest_first):
            with suppress(Undecided):
                while True:
                    await replica.decide(aborted(namespace, size), seconds=0.05)
    assert {entry.namespace for entry in cluster.pending()} == set(floods)
    (ledger,) = cluster.ledgers.values()
    assert len(to_lease(ledger)["metadata"]["annotations"][ANNOTATION]) < 255 * 1024

    for n in range(10):
        assert await replica.write(create(cluster, "blog", f"m{n}"))
    # No entry has made way for them.
    assert set(ledger.pending) < set(cluster.pending())


@in_virtual_time
async def test_the_largest_route_finds_room_beside_a_flood_of_large_ones():
    cluster = two_tenants()
    replica = Replica(cluster, routes=RULE)

    def large(namespace, name):
        return cluster.route("Ingress", namespace, name, *(f"{n}.{name}" for n in range(1024)))

    with pytest.raises(Undecided, match="too many writes"):
        await asyncio.gather(*(replica.decide(large("shop", f"n{n}")) for n in range(10)))
    assert await replica.write(large("blog", "big"))


@pytest.mark.parametrize("target", ["blue", None])
@pytest.mark.parametrize(("every", "at_once"), [(45, 1), (1, 1), (10, 200)])
@in_virtual_time
async def test_a_namespace_that_keeps_aborting_writes_is_moved_by_kubectls_own_retries(
    target, every, at_once
):
    cluster, names = two_tenants(), itertools.count()
    replicas = [Replica(cluster), Replica(cluster)]
    for replica in replicas:
        replica.spawn(replica.sweeper.run())

    async def abort():
        with suppress(Undecided, Refused):
            await replicas[0].decide(domain(cluster, "shop", f"n{next(names)}"))

    async def keep_aborting():
        while True:
            for _ in range(at_once):
                replicas[0].spawn(abort())
            await asyncio.sleep(every)

    replicas[0].spawn(keep_aborting())
    await asyncio.sleep(0.5)
    began = now()
    for attempt in range(11):
        try:
            moved = await replicas[attempt % 2].write(cluster.move("shop", target))
            break
        except Undecided as holdup:
            await asyncio.sleep(holdup.retry_after)
    assert moved.tenant == target
    assert now() - began < 90
    replicas[0].crash()


@in_virtual_time
async def test_a_move_that_would_be_refused_does_not_hold_back_the_namespaces_writes():
    cluster = two_tenants()
    for namespace in ("shop", "wiki"):
        cluster.commit(domain(cluster, namespace, "www"))
    replica = Replica(cluster)
    await replica.decide(domain(cluster, "shop", "aborted"))
    with pytest.raises(Refused, match="shop/www"):
        await replica.decide(cluster.move("shop", "blue"))
    await settle()
    assert [entry.role for entry in cluster.pending()] == [Role.ASK]


class SlowLists(MemoryStore):
    async def scan(self, kind, namespace):
        await asyncio.sleep(20 if namespace == "shop" else 0)
        async for fact in super().scan(kind, namespace):
            yield fact


@in_virtual_time
async def test_a_namespace_that_is_too_large_to_list_in_time_is_still_moved():
    cluster = two_tenants()
    await Replica(cluster).write(domain(cluster, "shop", "www"))
    replica = Replica(cluster, store=SlowLists)
    assert await replica.write(cluster.move("shop", "blue"))
    with pytest.raises(Refused, match="shop/www"):
        await replica.decide(domain(cluster, "wiki", "www"))

    with pytest.raises(Refused, match="without a tenant"):
        await replica.decide(cluster.move("shop", None))
    cluster.commit(cluster.move("shop", None))  # As during a bypass.
    with pytest.raises(Undecided, match=r'"shop" were not listed in time.*timeoutSeconds'):
        await replica.decide(cluster.move("shop", "blue"))
