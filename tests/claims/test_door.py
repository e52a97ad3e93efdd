"""Shares of a replica, in virtual time. A costly step moves that clock and the processor's."""

import asyncio
import gc
import itertools
import statistics
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest

from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.ledger import door
from claimkeeper.ledger.door import MAX_READ_BYTES, MAX_READS, Door, OverShare, current_ticket
from claimkeeper.ledger.request import Undecided
from claimkeeper.ledger.store import each
from claimkeeper.ledger.views import now
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import ingress


@pytest.fixture
def work(monkeypatch):
    """`work(namespace, seconds)` keeps the process busy. `work.done` has each one's total."""

    def busy(namespace, seconds):
        busy.done[namespace] += seconds
        asyncio.get_running_loop()._skipping.elapsed += seconds

    busy.done = Counter()
    monkeypatch.setattr(door, "thread_time", busy.done.total)
    monkeypatch.setattr(door, "perf_counter", busy.done.total)
    return busy


async def keep_sending(review, clients):
    async def client():
        while True:
            await review()
            await asyncio.sleep(0.001)

    await asyncio.gather(*(client() for _ in range(clients)))


async def beside(loads, seconds, bystander=None):
    """How long each of the bystander's reviews took, at 20 a second."""
    tasks, times, end = [asyncio.create_task(load) for load in loads], [], now() + seconds
    while (began := now()) < end:
        if bystander:
            await bystander()
            times.append(now() - began)
        await asyncio.sleep(0.05)
    for task in tasks:
        task.cancel()
    return times


def costing(entrance, work, namespace, seconds):
    async def steps():
        await current_ticket().turn()
        work(namespace, seconds)

    return lambda: entrance.ticket(namespace).run(steps)


@pytest.mark.parametrize("cost", [0.002, 0.2])
@in_virtual_time
async def test_an_idle_replica_gives_one_namespace_all_that_it_has(work, cost):
    await beside([keep_sending(costing(Door(), work, "alone", cost), 4)], 20)
    assert work.done["alone"] > 0.95 * now()


@pytest.mark.parametrize("namespaces", [1, 3, 30])
@in_virtual_time
async def test_costly_namespaces_share_an_eighth_alike_and_a_small_write_never_waits(
    work, namespaces
):
    entrance, names = Door(), [f"costly{n}" for n in range(namespaces)]
    loads = [
        keep_sending(costing(entrance, work, name, 0.1), 1 + n % 3 * 8)
        for n, name in enumerate(names)
    ]
    times = await beside(loads, 300, costing(entrance, work, "small", 0.002))
    assert max(times) == pytest.approx(0.002)
    shares = [work.done[name] / now() for name in names]
    assert 0.1 < sum(shares) < 0.16
    assert max(shares) < 1.2 * min(shares)


@in_virtual_time
async def test_many_namespaces_of_small_writes_keep_nearly_the_whole_replica(work):
    entrance = Door()
    await beside([keep_sending(costing(entrance, work, f"n{n}", 0.002), 4) for n in range(10)], 10)
    assert work.done.total() > 0.95 * now()


@in_virtual_time
async def test_namespaces_that_each_stay_within_an_eighth_do_not_take_more_together(work):
    entrance = Door()

    async def paced(namespace):
        await costing(entrance, work, namespace, 0.008)()
        await asyncio.sleep(0.1)

    await beside([keep_sending(partial(paced, f"n{n}"), 1) for n in range(10)], 60)
    assert work.done.total() < 0.16 * now()


@pytest.mark.parametrize(("cost", "waits"), [(0.001, False), (0.02, True)])
@in_virtual_time
async def test_a_namespace_pays_for_costly_events_of_a_watch(work, cost, waits):
    entrance = Door()
    entrance.saw("other")
    for _ in range(20):
        entrance.take_in("stored", partial(work, "stored", cost))
    own, other = entrance.ticket("stored"), entrance.ticket("other")
    await asyncio.gather(own.turn(), other.turn())
    assert (own.waited > 0, other.waited) == (waits, 0)


@pytest.mark.parametrize(("generation", "paid"), [(1, 0.2), (2, 0)])
@in_virtual_time
async def test_no_step_pays_for_a_full_collection_of_garbage(work, generation, paid):
    def slow(phase, _):
        work("collector", 0.2 * (phase == "start"))

    gc.callbacks.append(slow)
    try:
        _, seconds = Door().ticket("any").timed(partial(gc.collect, generation))
    finally:
        gc.callbacks.remove(slow)
    assert seconds == pytest.approx(paid, abs=1e-6)


@in_virtual_time
async def test_a_debt_is_forgiven_once_the_others_have_gone(work):
    entrance = Door()
    entrance.saw("other")
    ticket = entrance.ticket("costly")
    ticket.pay(10)
    await ticket.turn()
    assert ticket.waited == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize(("clock", "paid"), [(0.004, 0.004), (30, 0.008)])
@in_virtual_time
async def test_a_step_pays_for_a_throttled_processor_and_not_for_a_pause(monkeypatch, clock, paid):
    monkeypatch.setattr(door._PROCESSOR, "used", iter([0, 0.001]).__next__)
    monkeypatch.setattr(door, "perf_counter", iter([0, clock]).__next__)
    assert Door().ticket("any").timed(list) == ([], paid)


@pytest.mark.parametrize("shared", [True, False])
@in_virtual_time
async def test_a_burst_of_costly_verdicts_does_not_hold_up_the_round_of_a_small_write(work, shared):
    class Costly(RoutePolicy):
        def _ruling(self, case, snapshot):
            work(case.entry.namespace, 0.1 if case.entry.namespace == "ns0" else 0.001)
            return super()._ruling(case, snapshot)

    cluster, entrance, names, stored = Cluster(), Door(), itertools.count(), Counter()
    replica = Replica(cluster, routes=RULE, policy=Costly)
    await replica.sweeper.sweep()

    async def write(namespace):
        job = partial(replica.write, ingress(cluster, namespace, f"n{next(names)}"))
        with suppress(Undecided):
            await (entrance.ticket(namespace).run(job) if shared else job())
            stored[namespace] += 1

    load = keep_sending(partial(write, "ns0"), 60)
    times = await beside([load], 30, partial(write, "ns1"))
    assert (statistics.median(times) < 0.03 and max(times) < 0.5) == shared
    if shared:
        assert stored["ns1"] == len(times)
        assert stored["ns0"] > 30


@in_virtual_time
async def test_reads_in_flight_are_bounded_for_a_namespace_and_for_the_replica(work):
    entrance, flying, most = Door(), Counter(), Counter()

    async def read(namespace):
        flying.update([namespace, "all"])
        most.__ior__(flying)
        await asyncio.sleep(0.005)
        flying.subtract([namespace, "all"])

    names = [f"n{n}" for n in range(10)]
    await asyncio.gather(
        *(entrance.ticket(name).run(partial(each, read, [name] * 16)) for name in names * 3)
    )
    assert (most.pop("all"), max(most.values())) == (32, 8)


@in_virtual_time
async def test_in_a_burst_of_reviews_with_many_reads_the_first_do_not_wait_for_the_last(work):
    entrance = Door()

    async def review():
        await entrance.ticket("burst").run(partial(each, asyncio.sleep, [0.01] * 128))
        return now()

    ends = await asyncio.gather(*(review() for _ in range(64)))
    assert ends == pytest.approx([0.16 * n for n in range(1, 65)])


@pytest.mark.parametrize(("size", "most"), [(0, MAX_READS), (2**20, MAX_READ_BYTES // 2**20 + 1)])
@in_virtual_time
async def test_one_review_reads_only_so_many_objects_and_bytes(work, size, most):
    reads = []

    async def read(name):
        reads.append(name)
        current_ticket().pay_for_bytes(size)

    async def keep_reading():
        while True:
            await each(read, ["claim"])

    with pytest.raises(OverShare):
        await Door().ticket("costly").run(keep_reading)
    assert len(reads) == most
