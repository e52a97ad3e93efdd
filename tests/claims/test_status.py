"""The status controller: what it comes to say, how steadily, and at what cost."""

import asyncio
from collections import Counter
from itertools import groupby
from random import Random

import pytest

from claimkeeper.rules.facts import Reason
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.status.takoform import judge
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import NAMESPACE
from tests.claims.harness.network import FAULTS, Network
from tests.claims.harness.scenes import consumer, domain, two_tenants
from tests.claims.harness.status import Vandal, claimants, due, elect, quiet, said, stale

SEEDS = range(25)


def reasons_since(cluster, revision):
    """For each object, the reasons that it has shown since then, without repeats."""
    shown = {}
    for _, fact, _ in cluster.events[Kind.DOMAIN] + cluster.events[Kind.CONSUMER]:
        if fact.report:
            earlier = shown.get(fact.uid, []) if fact.version > revision else []
            shown[fact.uid] = [*earlier, fact.report.reason]
    return {uid: [reason for reason, _ in groupby(reasons)] for uid, reasons in shown.items()}


@pytest.mark.parametrize("seed", SEEDS)
@in_virtual_time
async def test_status_goes_straight_to_the_right_verdicts_after_install_and_each_change(seed):
    vandal = Vandal(random := Random(seed))
    cluster = vandal.cluster
    elect(cluster, Network(random, FAULTS))
    for _ in range(25):
        revision, before, expected = cluster.revision, said(cluster), due(cluster)
        await quiet()
        assert said(cluster) == expected
        assert not stale(cluster)
        for uid, shown in reasons_since(cluster, revision).items():
            if uid in expected:
                assert shown == list(dict.fromkeys(filter(None, [before[uid], expected[uid]])))
        vandal.strike()


@pytest.mark.parametrize("seed", SEEDS)
@in_virtual_time
async def test_status_converges_after_a_storm_and_a_restart_then_rewrites_nothing(seed):
    vandal = Vandal(random := Random(seed))
    cluster, network = vandal.cluster, Network(random, FAULTS)
    leader = elect(cluster, network)
    for _ in range(100):
        vandal.strike()
        await asyncio.sleep(network.up_to(3))
        if random.random() < 0.03:
            leader.crash()
            leader = elect(cluster, network)
    network.chances = {}
    await quiet()
    assert said(cluster) == due(cluster)
    assert not stale(cluster)

    leader.crash()
    successor = elect(cluster)
    await quiet()
    assert not successor.store.calls


@pytest.mark.parametrize("seed", range(8))
@in_virtual_time
async def test_two_leaders_at_once_come_to_the_same_verdicts_and_then_rest(seed):
    vandal = Vandal(random := Random(seed))
    # While their views differ they overwrite each other, and an election ends that within seconds.
    cluster, network = vandal.cluster, Network(random, FAULTS | {"stall": 0, "lag": 0.05})
    leaders = [elect(cluster, network) for _ in range(2)]
    for _ in range(100):
        vandal.strike()
        await asyncio.sleep(network.up_to(3))
    network.chances = {}
    await quiet()
    assert all(leader.store.calls["report"] for leader in leaders)
    assert said(cluster) == due(cluster)
    assert not stale(cluster)
    revision = cluster.revision
    await quiet()
    assert cluster.revision == revision


@pytest.mark.parametrize(("rate", "in_time"), [(20, True), (200, False)])
@in_virtual_time
async def test_status_keeps_up_with_steady_claims_and_gives_way_to_a_burst(rate, in_time):
    cluster = two_tenants()
    elect(cluster)
    for n in range(20 * rate if in_time else 4 * rate):
        cluster.commit(consumer(cluster, "shop", f"n{n}"))
        await asyncio.sleep(1 / rate)
    await quiet()
    created, judged = {}, {}
    for at, fact, _ in cluster.events[Kind.CONSUMER]:
        (judged if fact.report else created).setdefault(fact.uid, at)
    assert (max(judged[uid] - created[uid] for uid in created) < 3) == in_time


@in_virtual_time
async def test_the_random_states_call_for_every_reason():
    reasons = Counter()
    for seed in SEEDS:
        reasons.update(due(Vandal(Random(seed)).cluster).values())
    assert [reason for reason in Reason if reasons[reason] < 3] == []


@in_virtual_time
async def test_a_target_that_the_view_has_yet_to_show_raises_no_alarm():
    cluster = two_tenants()
    leader = elect(cluster)
    leader.watching.clear()
    cluster.add_target(Kind.WORKER, "shop", "app")
    stored = cluster.commit(domain(cluster, "shop", "www"))
    leader.views.holders[Kind.DOMAIN].put(stored)
    await quiet()
    leader.watching.set()
    await quiet()
    assert reasons_since(cluster, 0) == {stored.uid: ["Accepted"]}


def add_a_domain(cluster):
    cluster.commit(domain(cluster, "shop", "new"))


def add_a_duplicate(cluster):
    cluster.commit(domain(cluster, "blog", "n0"))


def add_a_consumer(cluster):
    cluster.commit(consumer(cluster, "shop", "new", "n0"))


def delete_a_queue(cluster):
    cluster.delete(Kind.QUEUE, cluster.get(Kind.QUEUE, "shop", "n0"))


def annotate_a_namespace(cluster):
    cluster.put(NAMESPACE, cluster.get(NAMESPACE, "", "shop"))


def move_a_namespace_of_one_domain(cluster):
    cluster.commit(cluster.move("wiki", "green"))


@pytest.mark.parametrize(
    ("change", "reports"),
    [
        (add_a_domain, 1),
        (add_a_duplicate, 1),
        (add_a_consumer, 1),
        (delete_a_queue, 1),
        (annotate_a_namespace, 0),
        (move_a_namespace_of_one_domain, 1),
    ],
)
@in_virtual_time
async def test_work_follows_what_changed_and_not_what_is_stored(change, reports, monkeypatch):
    cluster = two_tenants()
    cluster.add_target(Kind.WORKER, "shop", "app")
    cluster.commit(domain(cluster, "wiki", "www"))
    for n in range(100):
        cluster.add_target(Kind.QUEUE, "shop", f"n{n}")
        cluster.commit(domain(cluster, "shop", f"n{n}"))
        cluster.commit(consumer(cluster, "shop", f"n{n}"))
    calls = elect(cluster).store.calls
    await quiet()
    assert calls["report"] == len(claimants(cluster))

    judged, verdict = [], judge
    monkeypatch.setattr(
        "claimkeeper.status.takoform.judge", lambda *of: judged.append(of) or verdict(*of)
    )
    calls.clear()
    change(cluster)
    await quiet()
    assert calls["report"] == reports
    assert calls.total() <= 5 * reports
    assert len(judged) <= 6 * reports
