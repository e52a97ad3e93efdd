"""What admission asks of the API server, counted in calls, and how a ledger is bounded."""

import asyncio

import pytest

from claimkeeper.admission.domains import DOMAIN_ROOM
from claimkeeper.admission.queues import MAX_PENDING
from claimkeeper.ledger.entries import EXPIRY_SECONDS
from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import LEDGERS
from tests.claims.harness.replica import Replica
from tests.claims.harness.scenes import consumer, domain, settle, two_tenants

each_kind = pytest.mark.parametrize("create", [domain, consumer])


async def warm(cluster, create):
    """A replica that has admitted one write in the namespace shop, with its counts at zero."""
    replica = Replica(cluster)
    await replica.write(create(cluster, "shop", "first"))
    await settle()
    replica.store.calls.clear()
    return replica


@pytest.mark.parametrize(("create", "reads"), [(domain, {"read_namespace": 1}), (consumer, {})])
@in_virtual_time
async def test_the_usual_admission_makes_one_write_and_no_list(create, reads):
    cluster = two_tenants()
    for n in range(500):
        cluster.commit(create(cluster, "shop", f"old{n}"))
    replica = await warm(cluster, create)
    await replica.write(create(cluster, "shop", "second"))
    await settle()
    assert replica.store.calls == {"swap_ledger": 1, **reads}


@each_kind
@in_virtual_time
async def test_an_update_that_adds_no_claim_makes_no_call(create):
    cluster = two_tenants()
    change = create(cluster, "shop", "kept")
    replica = Replica(cluster)
    assert await replica.write(cluster.update(change.kind, cluster.commit(change), worker="other"))
    assert not replica.store.calls


@in_virtual_time
async def test_a_refusal_makes_no_write_and_no_list():
    cluster = two_tenants()
    replica = await warm(cluster, domain)
    with pytest.raises(Refused, match="shop/first"):
        await replica.decide(domain(cluster, "blog", "first"))
    await settle()
    assert replica.store.calls == {"read_namespace": 2, "read": 1}


@in_virtual_time
async def test_a_query_lists_only_the_namespaces_of_its_tenant():
    cluster = two_tenants()
    for n in range(50):
        cluster.add_namespace(f"other{n}", "blue")
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "first"))
    assert replica.store.calls["scan"] == 2


@each_kind
@in_virtual_time
async def test_concurrent_requests_share_ledger_writes(create):
    cluster = two_tenants()
    replicas = [await warm(cluster, create), Replica(cluster)]
    writes = (replicas[n % 2].write(create(cluster, "shop", f"n{n}")) for n in range(64))
    assert all(await asyncio.gather(*writes))
    assert sum(replica.store.calls["swap_ledger"] for replica in replicas) <= 4


# A tenant's ledger is shared among its namespaces, and a ledger of queues is one namespace's own.
each_share = pytest.mark.parametrize(
    ("create", "share"), [(domain, DOMAIN_ROOM.shared // 2), (consumer, MAX_PENDING)]
)


@each_share
@in_virtual_time
async def test_a_burst_larger_than_a_ledger_is_admitted_as_its_writes_commit(create, share):
    cluster = two_tenants()
    replica = await warm(cluster, create)
    sizes = []
    cluster.after_swap = lambda ledger: sizes.append(len(ledger.pending))
    writes = (replica.write(create(cluster, "shop", f"n{n}")) for n in range(2 * MAX_PENDING + 1))
    assert all(await asyncio.gather(*writes))
    assert max(sizes) == share


@each_share
@in_virtual_time
async def test_a_used_up_share_defers_its_own_namespace_until_expiry_and_no_other(create, share):
    cluster = two_tenants()
    replica = await warm(cluster, create)
    never_stored = (replica.decide(create(cluster, "shop", f"n{n}")) for n in range(share))
    await asyncio.gather(*never_stored)

    with pytest.raises(Undecided, match="too many writes"):
        await replica.decide(create(cluster, "shop", "extra"))
    assert len(cluster.pending()) == share
    assert await replica.write(create(cluster, "blog", "other"))
    await asyncio.sleep(EXPIRY_SECONDS)
    assert await replica.write(create(cluster, "shop", "extra"))


@in_virtual_time
async def test_the_sweeper_deletes_only_empty_ledgers_of_empty_scopes():
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(consumer(cluster, "shop", "stored"))
    await replica.decide(consumer(cluster, "blog", "pending"))
    cluster.delete(Kind.CONSUMER, await replica.write(consumer(cluster, "wiki", "gone")))
    await asyncio.sleep(10)
    await replica.sweeper.sweep()
    await replica.sweeper.collect()
    assert {scope.key for scope in cluster.ledgers} == {"shop", "blog"}


@in_virtual_time
async def test_without_a_watch_the_loser_of_a_race_reads_before_it_writes_until_all_is_calm():
    cluster = two_tenants()
    ours, theirs = await warm(cluster, consumer), Replica(cluster)
    ours.lag[LEDGERS] = 100
    for n in range(5):
        await theirs.write(consumer(cluster, "shop", f"theirs{n}"))
        await ours.write(consumer(cluster, "shop", f"ours{n}"))
    assert ours.store.calls == {"read_ledger": 5, "swap_ledger": 6}

    await asyncio.sleep(1)
    await ours.write(consumer(cluster, "shop", "alone"))
    assert ours.store.calls == {"read_ledger": 5, "swap_ledger": 7}


@each_kind
@in_virtual_time
async def test_replicas_that_take_turns_at_a_ledger_come_to_make_one_call_at_it_for_each_write(
    create,
):
    cluster = two_tenants()
    replicas = [Replica(cluster) for _ in range(3)]
    for n in range(60):
        if n == 30:
            for replica in replicas:
                replica.store.calls.clear()
        await replicas[n % 3].write(create(cluster, "shop", f"n{n}"))
        await asyncio.sleep(0.02)
    tenants = {"read_namespace": 10} if create is domain else {}
    assert [replica.store.calls for replica in replicas] == [{"swap_ledger": 10, **tenants}] * 3


@in_virtual_time
async def test_a_sweep_leaves_a_ledger_in_use_to_its_writers():
    cluster = two_tenants()
    replica = await warm(cluster, domain)
    await replica.sweeper.sweep()
    assert replica.store.calls == {"ledgers": 1}
