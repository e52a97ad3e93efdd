"""A quiet namespace's status and Events, beside namespaces that keep the writers busy."""

import asyncio
from collections import Counter

import pytest

from claimkeeper.ledger.views import now
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.status.fairness import FairQueue
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.scenes import consumer, two_tenants
from tests.claims.harness.status import elect


@pytest.mark.parametrize(("busy", "write_seconds"), [(1, 0), (3, 0), (100, 0), (1, 20), (8, 20)])
@in_virtual_time
async def test_a_quiet_namespaces_status_is_right_within_five_seconds(busy, write_seconds):
    cluster = two_tenants()
    writer = elect(cluster).store
    report = writer.report

    async def slowly(kind, fact, *rest):
        await asyncio.sleep(write_seconds if fact.namespace != "shop" else 0)
        await report(kind, fact, *rest)

    async def flood():
        for n in range(10**6):
            cluster.commit(consumer(cluster, f"busy{n % busy}", f"n{n}"))
            await asyncio.sleep(0.02)

    writer.report = slowly
    flooding = asyncio.create_task(flood())
    await asyncio.sleep(60)
    for n in range(5):
        cluster.commit(consumer(cluster, "shop", f"n{n}"))
    await asyncio.sleep(5)
    flooding.cancel()
    judged = Counter(
        (f.namespace == "shop", bool(f.report)) for f in cluster.stored[Kind.CONSUMER].values()
    )
    assert judged[True, True] == 5
    assert judged[False, False] > 1000


@pytest.mark.parametrize("each", [1, 40])
@in_virtual_time
async def test_it_does_not_wait_for_slow_writes_of_fifty_namespaces_that_were_quiet_too(each):
    cluster = two_tenants()
    writer = elect(cluster).store
    report = writer.report

    async def slowly(kind, fact, *rest):
        await asyncio.sleep(20 if fact.namespace != "shop" else 0)
        await report(kind, fact, *rest)

    writer.report = slowly
    await asyncio.sleep(60)
    for n in range(50 * each):
        cluster.commit(consumer(cluster, f"slow{n // each}", f"n{n}"))
    for n in range(5):
        cluster.commit(consumer(cluster, "shop", f"n{n}"))
    await asyncio.sleep(5)
    judged = [fact.namespace for fact in cluster.stored[Kind.CONSUMER].values() if fact.report]
    assert judged == ["shop"] * 5


@pytest.mark.parametrize(("namespaces", "most"), [(1, 5), (10, 10), (1000, 64)])
@in_virtual_time
async def test_beyond_the_writers_each_namespace_gets_one_write_up_to_a_limit(namespaces, most):
    queue, begun = FairQueue(), []

    async def hang(namespace, _):
        begun.append(namespace)
        await asyncio.Event().wait()

    for n in range(5000):
        queue.add(f"ns{n % namespaces}", n)
    serving = asyncio.create_task(queue.serve(hang, 0.05, writers=4))
    await asyncio.sleep(60)
    serving.cancel()
    assert (len(begun), len(set(begun))) == (most, min(namespaces, most))


@in_virtual_time
async def test_busy_namespaces_share_the_writers_by_the_time_that_they_take():
    queue, served = FairQueue(), Counter()

    async def write(namespace, _):
        served[namespace] += 1
        await asyncio.sleep({"slow": 1, "quick": 0.05}[namespace])
        return False

    for n in range(5000):
        queue.add("slow", n)
        queue.add("quick", n)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout_at(now() + 100):
            await queue.serve(write, 0.1, writers=2)
    assert 8 < served["quick"] / served["slow"] < 14


def test_a_queue_forgets_the_namespaces_that_have_gone():
    queue = FairQueue()
    for n in range(10_000):
        queue.add("steady", n)
        queue.add(f"ns{n}", n)
        assert {queue.pop(), queue.pop()} == {("steady", n), (f"ns{n}", n)}
    assert max(len(queue._turns), len(queue._queues), len(queue._order)) < 100
