"""Each thing that a replica keeps from before a restore, in the case where it would mislead."""

import copy

import pytest

from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.rules.index import Index
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import domain, ingress, settle, two_tenants


def snapshot_of(cluster):
    """Returns what restores it, and breaks that replica's watches for good."""
    stored = {kind: dict(objects) for kind, objects in cluster.stored.items()}
    counted = "ledgers", "revision", "_route_revisions"
    saved = {name: copy.copy(getattr(cluster, name)) for name in counted}

    def restore(replica):
        vars(cluster).update(saved, stored=stored)
        replica.watching.clear()
        for view in replica.views.by_name().values():
            view.distrust()

    return restore


@in_virtual_time
async def test_a_deleted_mark_does_not_drop_the_entry_of_an_object_that_is_back():
    cluster = two_tenants()
    replica = Replica(cluster)
    holder = await replica.write(domain(cluster, "shop", "www"))
    restore = snapshot_of(cluster)
    cluster.delete(Kind.DOMAIN, holder)
    await settle()
    restore(replica)
    await replica.decide(cluster.update(Kind.DOMAIN, holder, subject="new.example"))
    with pytest.raises(Undecided, match="competing write"):
        await replica.decide(domain(cluster, "blog", "new"))


@in_virtual_time
async def test_a_cached_ledger_is_not_taken_for_another_that_has_got_its_version():
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "first"))
    restore = snapshot_of(cluster)
    await replica.decide(domain(cluster, "shop", "lost"))
    (cached,) = cluster.ledgers.values()
    restore(replica)
    await Replica(cluster).decide(domain(cluster, "shop", "www"))
    assert [ledger.version for ledger in cluster.ledgers.values()] == [cached.version]
    with pytest.raises(Undecided, match="competing write"):
        await replica.decide(domain(cluster, "blog", "www"))


@in_virtual_time
async def test_a_query_that_stood_in_for_a_stalled_view_is_not_used_again():
    cluster = two_tenants()
    replica, other = Replica(cluster, routes=RULE), Replica(cluster, routes=RULE)
    holder = await replica.write(ingress(cluster, "shop", "www"))
    await replica.write(ingress(cluster, "shop", "second"))
    await settle()
    restore = snapshot_of(cluster)
    replica.watching.clear()
    cluster.delete("Ingress", holder)
    for name in ("a", "b"):
        await other.write(ingress(cluster, "shop", name))
        await settle()
    queries = replica.counts.queries
    await replica.write(ingress(cluster, "shop", "c"))
    assert replica.counts.queries > queries
    restore(replica)
    with pytest.raises(Refused, match="another namespace"):
        await replica.decide(ingress(cluster, "blog", "www"))


@in_virtual_time
async def test_a_floor_from_the_lost_history_does_not_keep_the_new_list_out_of_use():
    cluster = two_tenants()
    view = Replica(cluster).views.holders[Kind.DOMAIN]
    view.floor = 1000
    view.distrust()
    assert not view.has_reached(0)
    view.replace(Index(), 10)
    assert view.has_reached(10)


@in_virtual_time
async def test_a_list_does_not_take_over_another_object_that_had_the_same_version():
    cluster = two_tenants()
    lost = cluster.commit(domain(cluster, "shop", "www"))
    view = Replica(cluster).views.holders[Kind.DOMAIN]
    assert view.shared(lost._replace()) is lost
    assert view.shared(lost._replace(subject="other.example")).subject == "other.example"
