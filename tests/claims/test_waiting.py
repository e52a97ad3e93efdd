"""Writes whose answer depends on another write, one scripted situation each."""

import asyncio

import pytest

from claimkeeper.ledger.entries import EXPIRY_SECONDS
from claimkeeper.ledger.request import AlreadyExists, Refused, Undecided
from claimkeeper.ledger.views import now
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import consumer, domain, ingress, settle, two_tenants


@in_virtual_time
async def test_a_rival_waits_for_a_late_write_and_is_refused_though_its_view_is_stalled():
    cluster = two_tenants()
    one, other = Replica(cluster), Replica(cluster)
    other.watching.clear()
    await one.decide(late := domain(cluster, "shop", "www"))
    asyncio.get_running_loop().call_later(3, cluster.commit, late)
    with pytest.raises(Refused, match="shop/www"):
        await other.decide(domain(cluster, "blog", "www"))


@in_virtual_time
async def test_an_aborted_write_can_be_retried_at_once_and_holds_others_off_until_expiry():
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.decide(domain(cluster, "shop", "www"))
    await replica.decide(domain(cluster, "shop", "www"), seconds=0.1)
    await asyncio.sleep(EXPIRY_SECONDS - 10)
    with pytest.raises(Undecided, match="shop/www"):
        await replica.decide(domain(cluster, "blog", "www"), seconds=9)
    await asyncio.sleep(9.5)
    assert await replica.write(domain(cluster, "blog", "www"))


@in_virtual_time
async def test_a_write_waits_for_a_terminating_holder_to_go():
    cluster = two_tenants()
    holder = cluster.put(Kind.DOMAIN, domain(cluster, "shop", "www").new._replace(terminating=True))
    asyncio.get_running_loop().call_later(2, cluster.delete, Kind.DOMAIN, holder)
    assert await Replica(cluster).write(domain(cluster, "blog", "www"))


@in_virtual_time
async def test_a_refused_move_withdraws_its_fence():
    cluster = two_tenants()
    for namespace in ("shop", "wiki"):
        cluster.commit(domain(cluster, namespace, "www"))
    with pytest.raises(Refused, match="shop/www"):
        await Replica(cluster).decide(cluster.move("shop", "blue"))
    await settle()
    assert cluster.ledgers
    assert not cluster.pending()


@in_virtual_time
async def test_a_watermark_from_another_cluster_costs_one_query():
    cluster = two_tenants()
    await Replica(cluster).write(domain(cluster, "shop", "first"))
    (ledger,) = cluster.ledgers.values()
    cluster.swap_ledger(ledger._replace(watermarks={Kind.DOMAIN: 10**9}))
    replica = Replica(cluster)
    for label in ("second", "third"):
        assert await replica.write(domain(cluster, "shop", label))
    assert replica.counts.queries == 1


@pytest.mark.parametrize("length", [3, 100])
@in_virtual_time
async def test_a_stalled_view_refuses_a_cycle_only_while_every_edge_is_stored(length):
    cluster = two_tenants()
    chain = [cluster.commit(consumer(cluster, "shop", f"q{n}", f"q{n + 1}")) for n in range(length)]
    replica = Replica(cluster)
    await replica.write(consumer(cluster, "shop", "other"))
    await settle()
    replica.watching.clear()
    with pytest.raises(Refused, match="cycle"):
        await replica.decide(consumer(cluster, "shop", f"q{length}", "q0"))

    cluster.commit(cluster.update(Kind.CONSUMER, chain[1], dead_letter=None))
    assert await replica.write(consumer(cluster, "shop", f"q{length}", "q0"))


@pytest.mark.parametrize(
    ("aborted", "rival", "rule", "words"),
    [
        (
            lambda cluster: domain(cluster, "shop", "www"),
            lambda cluster: domain(cluster, "blog", "www"),
            "hostname",
            '"www.example" .* shop/www',
        ),
        (
            lambda cluster: consumer(cluster, "shop", "a"),
            lambda cluster: cluster.creation(Kind.CONSUMER, "shop", "other", "a"),
            "consumer",
            'queue "a" .* shop/a',
        ),
        (
            lambda cluster: consumer(cluster, "shop", "a", "b"),
            lambda cluster: consumer(cluster, "shop", "b", "a"),
            "cycle",
            'queue "b" .* shop/a',
        ),
        (
            lambda cluster: ingress(cluster, "shop", "www"),
            lambda cluster: ingress(cluster, "blog", "www"),
            "route",
            '"www.example" is claimed by a competing write,',
        ),
    ],
)
@in_virtual_time
async def test_an_old_blocker_gets_a_prompt_answer_whose_retries_outlast_it(
    aborted, rival, rule, words
):
    cluster = two_tenants()
    replica = Replica(cluster, routes=RULE)
    await asyncio.sleep(100)
    expires = now() + EXPIRY_SECONDS
    await replica.decide(aborted(cluster))
    await asyncio.sleep(5)
    began = now()
    with pytest.raises(Undecided, match=f"{words}.* in 55 s") as holdup:
        await replica.decide(rival(cluster))
    assert now() - began < 0.1
    assert holdup.value.rule == rule

    pause = holdup.value.retry_after
    for _ in range(10):
        await asyncio.sleep(pause)
        try:
            stored = await replica.write(rival(cluster))
            break
        except Undecided as error:
            pause = error.retry_after
    assert stored
    assert expires <= now() < expires + 2


@pytest.mark.parametrize("stalled", [False, True])
@pytest.mark.parametrize("kind", [Kind.DOMAIN, Kind.CONSUMER, "Ingress"])
@in_virtual_time
async def test_a_create_over_an_existing_name_reserves_nothing(kind, stalled):
    cluster = two_tenants()
    replica = Replica(cluster, routes=RULE)
    if stalled:
        replica.watching.clear()
    create = cluster.route if kind == "Ingress" else cluster.creation
    await replica.write(create(kind, "shop", "site", "old"))
    await settle()
    with pytest.raises(AlreadyExists):
        await replica.decide(create(kind, "shop", "site", "new"))
    await replica.decide(create(kind, "shop", "other", "new"), seconds=0.1)
    # A repeat of a new object is admitted: it may be an apply, which then becomes an update.
    await replica.decide(create(kind, "shop", "site", "old"), seconds=0.1)


@pytest.mark.parametrize("create", [domain, consumer, ingress])
@pytest.mark.parametrize("age", [0, 6])
@in_virtual_time
async def test_creating_what_exists_leaves_room_for_what_does_not(create, age):
    cluster = two_tenants()
    replica = Replica(cluster, routes=RULE)
    await replica.write(create(cluster, "shop", "site"))
    await asyncio.sleep(age)
    repeats = (replica.decide(create(cluster, "shop", "site")) for _ in range(400))
    answers = set(map(type, await asyncio.gather(*repeats, return_exceptions=True)))
    assert answers == ({AlreadyExists} if age else {AlreadyExists, type(None)})
    if age:
        assert len(cluster.pending()) <= 1
    others = (replica.decide(create(cluster, "shop", f"n{n}"), seconds=0.5) for n in range(45))
    await asyncio.gather(*others)


@in_virtual_time
async def test_a_create_over_a_name_that_only_the_view_still_shows_is_admitted():
    cluster = two_tenants()
    replica = Replica(cluster)
    stored = await replica.write(domain(cluster, "shop", "site"))
    await settle()
    replica.watching.clear()
    cluster.delete(Kind.DOMAIN, stored)
    assert await replica.write(cluster.creation(Kind.DOMAIN, "shop", "site", "new.example"))


@in_virtual_time
async def test_a_create_over_an_existing_consumer_reserves_no_new_edge():
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(consumer(cluster, "shop", "a"))
    with pytest.raises(AlreadyExists):
        await replica.decide(consumer(cluster, "shop", "a", "b"))
