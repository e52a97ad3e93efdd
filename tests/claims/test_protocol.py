"""Steps of the commit protocol that a storm seldom tests, one scripted situation each."""

import asyncio

import pytest

from claimkeeper.admission.takoform import TakoformAsk
from claimkeeper.ledger.entries import EXPIRY_SECONDS, MOVES, Entry, Role, Scope
from claimkeeper.ledger.policy import Blocked, Broken, Granted, WrongScope
from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.round import Waiter
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import NAMESPACE
from tests.claims.harness.replica import Replica
from tests.claims.harness.scenes import consumer, domain, settle, stalled_after_a_write, two_tenants

RED = Scope(Kind.DOMAIN, "red")


def asking(namespace, label):
    entry = Entry(Kind.DOMAIN, f"uid-{label}", namespace, label, 0, subject=f"{label}.example")
    return Waiter(TakoformAsk(entry))


@in_virtual_time
async def test_a_domain_behind_an_arrival_is_judged_on_a_snapshot_with_the_arriving_domains():
    cluster = two_tenants()
    batcher = (await stalled_after_a_write(cluster)).batchers.of(RED)
    arriving = cluster.commit(domain(cluster, "wiki", "www"))
    wiki = cluster.get(NAMESPACE, "", "wiki")
    arrival = TakoformAsk(
        Entry(MOVES, wiki.uid, "wiki", "", wiki.version, Role.ARRIVAL), domains=[arriving]
    )
    rulings = await asyncio.gather(
        batcher.submit(Waiter(arrival)), batcher.submit(asking("shop", "www"))
    )
    assert list(map(type, rulings)) == [Granted, Blocked]


@pytest.mark.parametrize("writes_meanwhile", [0, 1])
@in_virtual_time
async def test_a_namespace_is_no_member_after_this_replicas_own_fence(
    writes_meanwhile,
):
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "first"))
    await settle()
    batcher = replica.batchers.of(RED)
    await replica.decide(move := cluster.move("shop", "blue"))
    for _ in range(writes_meanwhile):
        assert isinstance(await batcher.submit(asking("shop", "www")), Blocked)
    cluster.commit(move)
    assert await batcher.submit(asking("shop", "www")) == WrongScope()


@in_virtual_time
async def test_a_namespace_is_no_member_after_another_replicas_writes():
    cluster = two_tenants()
    ours, theirs = await stalled_after_a_write(cluster), Replica(cluster)
    await theirs.write(cluster.move("shop", "blue"))
    await theirs.write(domain(cluster, "blog", "other"))
    assert all(entry.role is Role.ASK for entry in cluster.ledgers[RED].pending)
    assert await ours.batchers.of(RED).submit(asking("shop", "www")) == WrongScope()


@in_virtual_time
async def test_a_deleted_namespace_is_no_member():
    cluster = two_tenants()
    replica = await stalled_after_a_write(cluster)
    cluster.delete_namespace("shop", force=False)
    assert await replica.batchers.of(RED).submit(asking("shop", "www")) == WrongScope()


@in_virtual_time
async def test_a_new_ledgers_watermark_covers_what_was_stored_before_it():
    cluster = two_tenants()
    stalled = Replica(cluster)
    stalled.watching.clear()
    cluster.commit(domain(cluster, "shop", "www"))
    await Replica(cluster).decide(domain(cluster, "shop", "other"))
    with pytest.raises(Refused, match="shop/www"):
        await stalled.decide(domain(cluster, "blog", "www"))


@in_virtual_time
async def test_an_expired_entry_whose_write_committed_unseen_still_counts():
    cluster = two_tenants()
    replica = await stalled_after_a_write(cluster)
    await replica.write(domain(cluster, "shop", "www"))
    await asyncio.sleep(EXPIRY_SECONDS + 1)
    with pytest.raises(Refused, match="shop/www"):
        await replica.decide(domain(cluster, "blog", "www"))
    assert replica.counts.expired == 0


@in_virtual_time
async def test_a_sweep_settles_an_expired_entry_although_the_view_is_stalled():
    cluster = two_tenants()
    replica = await stalled_after_a_write(cluster)
    stored = await replica.write(domain(cluster, "shop", "www"))
    await asyncio.sleep(EXPIRY_SECONDS + 1)
    await replica.sweeper.sweep()
    await asyncio.sleep(5)
    assert (cluster.ledgers[RED].pending, cluster.ledgers[RED].watermarks[Kind.DOMAIN]) == (
        (),
        stored.version,
    )


@pytest.mark.parametrize("seconds", [9, 0.3])
@in_virtual_time
async def test_an_entry_made_ahead_of_its_verdict_goes_unless_the_write_is_admitted(seconds):
    cluster = two_tenants()
    ahead, late = Replica(cluster), Replica(cluster, lag=0.4)
    for label in ("www", "other"):
        await ahead.write(domain(cluster, "shop", label))
        await asyncio.sleep(0.01)
    entered = []
    cluster.after_swap = lambda ledger: entered.extend(one.namespace for one in ledger.pending)
    with pytest.raises(Refused if seconds == 9 else Undecided):
        await late.decide(domain(cluster, "blog", "www"), seconds=seconds)
    await settle()
    assert "blog" in entered
    assert "blog" not in [entry.namespace for entry in cluster.pending()]


@in_virtual_time
async def test_every_pending_edge_of_a_consumer_counts_since_either_write_may_commit():
    cluster = two_tenants()
    replica = Replica(cluster)
    stored = await replica.write(consumer(cluster, "shop", "a"))
    for target in ("b", "c"):
        await replica.decide(cluster.update(Kind.CONSUMER, stored, dead_letter=target))
    for queue in ("b", "c"):
        with pytest.raises(Undecided, match="would come back"):
            await replica.decide(consumer(cluster, "shop", queue, "a"))


@pytest.mark.parametrize("kind", [Kind.DOMAIN, Kind.CONSUMER])
@in_virtual_time
async def test_of_two_stored_holders_a_refusal_names_the_one_that_keeps_the_claim(kind):
    cluster = two_tenants()
    older, younger = (cluster.creation(kind, "shop", name, "same") for name in ("z-old", "a-new"))
    for change in (younger, older):
        cluster.commit(change)
    with pytest.raises(Refused, match="shop/z-old"):
        await Replica(cluster).decide(cluster.creation(kind, "shop", "third", "same"))


@in_virtual_time
async def test_a_request_that_gives_up_in_a_round_does_not_strand_those_behind_it():
    batcher = Replica(two_tenants()).batchers.of(RED)
    first, second = (asyncio.create_task(batcher.submit(asking("shop", n))) for n in ("a", "b"))
    await asyncio.sleep(0.0001)
    first.cancel()
    assert isinstance(await asyncio.wait_for(second, 1), Granted)


@in_virtual_time
async def test_a_round_that_admits_nothing_still_stores_the_watermark_that_it_queried():
    cluster = two_tenants()
    stored = cluster.commit(domain(cluster, "shop", "www"))
    assert isinstance(await Replica(cluster).batchers.of(RED).submit(asking("blog", "www")), Broken)
    await settle()
    assert cluster.ledgers[RED].watermarks[Kind.DOMAIN] == stored.version


@in_virtual_time
async def test_each_entry_that_expires_is_counted_once():
    cluster = two_tenants()
    replica = Replica(cluster)
    for label in ("a", "b", "c"):
        await replica.decide(domain(cluster, "shop", label))
        await asyncio.sleep(EXPIRY_SECONDS + 1)
    assert replica.counts.expired == 2
