"""Changes of a namespace's tenant, one scripted situation each."""

import asyncio
from contextlib import nullcontext

import pytest

from claimkeeper.ledger.entries import EXPIRY_SECONDS, Role
from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.store import Conflict
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.replica import Replica
from tests.claims.harness.scenes import domain, settle, stalled_after_a_write, two_tenants
from tests.claims.harness.store import MemoryStore


@in_virtual_time
async def test_a_namespaces_first_tenant_is_judged_with_the_domains_that_a_stalled_view_lacks():
    cluster = two_tenants()
    cluster.add_namespace("loose", None)
    stalled = await stalled_after_a_write(cluster)
    cluster.commit(domain(cluster, "loose", "first"))
    with pytest.raises(Refused, match="loose/first"):
        await stalled.decide(cluster.move("loose", "red"))


@in_virtual_time
async def test_a_move_is_not_refused_for_a_domain_that_only_the_view_still_shows():
    cluster = two_tenants()
    cluster.commit(domain(cluster, "wiki", "first"))
    stalled = await stalled_after_a_write(cluster)
    cluster.delete(Kind.DOMAIN, cluster.get(Kind.DOMAIN, "shop", "first"))
    assert await stalled.write(cluster.move("shop", "blue"))


@in_virtual_time
async def test_a_move_that_is_refused_after_waiting_takes_back_both_fences():
    cluster = two_tenants()
    cluster.commit(domain(cluster, "wiki", "www"))
    replica = Replica(cluster)
    await replica.decide(late := domain(cluster, "shop", "www"))
    asyncio.get_running_loop().call_later(1, cluster.commit, late)
    with pytest.raises(Refused, match="shop/www"):
        await replica.decide(cluster.move("shop", "blue"))
    await settle()
    assert not cluster.pending()


@in_virtual_time
async def test_a_namespace_names_at_most_eight_tenants_a_minute():
    cluster = two_tenants()
    replica = Replica(cluster)
    for n in range(7):
        await replica.decide(cluster.move("shop", f"t{n}"))
    with pytest.raises(Undecided, match="too many tenants"):
        await replica.decide(cluster.move("shop", "t7"))
    await replica.decide(cluster.move("shop", "t7"), dry_run=True)
    await replica.decide(cluster.move("blog", "t7"))
    await asyncio.sleep(EXPIRY_SECONDS)
    await replica.decide(cluster.move("shop", "t7"))


@in_virtual_time
async def test_a_re_created_namespaces_entry_goes_once_it_is_stored():
    cluster = two_tenants()
    cluster.commit(domain(cluster, "shop", "www"))
    cluster.delete_namespace("shop", force=True)
    replica = Replica(cluster)
    await replica.write(cluster.new_namespace("shop", "red"))
    await replica.write(domain(cluster, "blog", "other"))
    assert [entry.name for entry in cluster.pending()] == ["other"]


@in_virtual_time
async def test_a_move_is_judged_with_the_domains_that_a_stalled_view_lacks():
    cluster = two_tenants()
    cluster.commit(domain(cluster, "wiki", "www"))
    stalled = await stalled_after_a_write(cluster)
    await Replica(cluster).write(domain(cluster, "shop", "www"))
    with pytest.raises(Refused, match="shop/www"):
        await stalled.decide(cluster.move("shop", "blue"))


class LosesItsFirstFence(MemoryStore):
    """As if another replica wrote the ledger just before the first fence with no claim ahead."""

    lost = False

    async def swap_ledger(self, ledger):
        if not self.lost and {entry.role for entry in ledger.pending} == {Role.FENCE}:
            self.lost = True
            raise Conflict("the ledger has changed")
        return await super().swap_ledger(ledger)


@pytest.mark.parametrize(("label", "refused"), [("www", True), ("other", False)])
@in_virtual_time
async def test_a_fence_that_entered_early_does_not_vouch_for_a_stalled_view(label, refused):
    cluster = two_tenants()
    cluster.commit(domain(cluster, "wiki", "www"))
    stalled = Replica(cluster, store=LosesItsFirstFence)
    stalled.watching.clear()
    await stalled.write(domain(cluster, "shop", label))
    with pytest.raises(Refused, match="shop/www") if refused else nullcontext():
        await stalled.decide(cluster.move("shop", "blue"))
    assert stalled.store.lost


@pytest.mark.parametrize(("tenant", "refused"), [("red", True), ("blue", False)])
@in_virtual_time
async def test_a_re_created_namespace_is_judged_with_the_domains_that_outlived_it(tenant, refused):
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "www"))
    cluster.delete_namespace("shop", force=True)
    await asyncio.sleep(EXPIRY_SECONDS)
    assert await replica.write(domain(cluster, "blog", "www"))
    if refused:
        with pytest.raises(Refused, match="shop/www"):
            await replica.decide(cluster.new_namespace("shop", tenant))
    else:
        assert await replica.write(cluster.new_namespace("shop", tenant))


@in_virtual_time
async def test_outliving_domains_count_from_when_their_namespaces_creation_is_admitted():
    cluster = two_tenants()
    cluster.commit(domain(cluster, "shop", "www"))
    cluster.delete_namespace("shop", force=True)
    replica = Replica(cluster)
    await replica.decide(creation := cluster.new_namespace("shop", "red"))
    with pytest.raises(Undecided, match="moving"):
        await replica.decide(domain(cluster, "blog", "www"))
    cluster.commit(creation)
    with pytest.raises(Refused, match="shop/www"):
        await replica.decide(domain(cluster, "blog", "www"))


@in_virtual_time
async def test_an_ordinary_new_namespace_costs_one_list_and_no_ledger():
    cluster = two_tenants()
    replica = Replica(cluster)
    assert await replica.write(cluster.new_namespace("new", "red"))
    assert replica.store.calls == {"scan": 1}


@in_virtual_time
async def test_the_label_stays_for_a_domain_that_a_stalled_view_lacks_and_not_for_one_it_keeps():
    cluster = two_tenants()
    stalled = await stalled_after_a_write(cluster)
    await Replica(cluster).write(domain(cluster, "blog", "www"))
    cluster.delete(Kind.DOMAIN, cluster.get(Kind.DOMAIN, "shop", "first"))
    with pytest.raises(Refused, match="without a tenant"):
        await stalled.decide(cluster.move("blog", None))
    assert await stalled.write(cluster.move("shop", None))


@in_virtual_time
async def test_removing_the_label_waits_for_a_pending_domain_and_takes_back_its_fences():
    cluster = two_tenants()
    await Replica(cluster).decide(late := domain(cluster, "shop", "www"))
    asyncio.get_running_loop().call_later(1, cluster.commit, late)
    with pytest.raises(Refused, match="without a tenant"):
        await Replica(cluster).decide(cluster.move("shop", None))
    await settle()
    assert not cluster.pending()


@in_virtual_time
async def test_a_domain_waits_for_a_pending_removal_of_the_label():
    cluster = two_tenants()
    await Replica(cluster).decide(late := cluster.move("shop", None))
    asyncio.get_running_loop().call_later(1, cluster.commit, late)
    with pytest.raises(Refused, match="belongs to no tenant"):
        await Replica(cluster).decide(domain(cluster, "shop", "www"))


@pytest.mark.parametrize("single_tenant", [False, True])
@in_virtual_time
async def test_a_domain_in_a_namespace_that_does_not_exist_makes_no_ledger(single_tenant):
    cluster = Cluster(single_tenant)
    with pytest.raises(Refused, match="does not exist"):
        await Replica(cluster).decide(domain(cluster, "nowhere", "www"))
    assert not cluster.ledgers


@pytest.mark.parametrize("rival_is_pending", [False, True])
@in_virtual_time
async def test_a_domain_is_judged_in_its_new_tenant_while_the_view_shows_the_old(rival_is_pending):
    cluster = two_tenants()
    stalled, other = await stalled_after_a_write(cluster), Replica(cluster)
    await other.write(cluster.move("blog", "blue"))
    await other.write(domain(cluster, "wiki", "www"))
    if rival_is_pending:
        await stalled.decide(domain(cluster, "shop", "www"))
    with pytest.raises(Refused, match="wiki/www"):
        await stalled.decide(domain(cluster, "blog", "www"))
    await settle()
    assert all(entry.namespace != "blog" for entry in cluster.pending())


class SlowToSwap(MemoryStore):
    async def swap_ledger(self, ledger):
        await asyncio.sleep(1)
        return await super().swap_ledger(ledger)

    async def read_namespace(self, name):
        await asyncio.sleep(0.9)
        return await super().read_namespace(name)


@in_virtual_time
async def test_a_lone_domains_tenant_is_read_while_the_ledger_is_written():
    cluster, clock = two_tenants(), asyncio.get_running_loop().time
    replica = Replica(cluster, store=SlowToSwap)
    await replica.write(domain(cluster, "shop", "first"))
    await settle()
    began = clock()
    await replica.decide(domain(cluster, "shop", "second"))
    assert 1 <= clock() - began < 1.5
