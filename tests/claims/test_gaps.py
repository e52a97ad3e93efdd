"""Times in which a replica could not see or was not asked, one scripted situation each."""

import asyncio

import pytest

from claimkeeper.cluster.configurations import POLL_SECONDS
from claimkeeper.ledger.floors import SETTLING_SECONDS, Floors
from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.store import StoreError
from claimkeeper.rules.index import Index
from claimkeeper.webhook.parts import Parts
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.network import Network
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import domain, ingress, settle, two_tenants
from tests.claims.harness.wire import SETTINGS, ConfiguredCluster, Wire
from tests.claims.harness.wired import WiredReplica

WWW = "www.example"
TO_NOTICE = POLL_SECONDS + 2
TO_BEGIN = TO_NOTICE + SETTLING_SECONDS


async def assert_one_of_two_updates_is_admitted(cluster, replica, routes):
    await replica.decide(cluster.rehosting(routes[0], "new.example"))
    with pytest.raises(Undecided, match=r"new\.example"):
        await replica.decide(cluster.rehosting(routes[1], "new.example"))


def two_routes(cluster):
    return [cluster.commit(cluster.route("HTTPRoute", ns, "site", ns)) for ns in ("ns0", "ns1")]


@in_virtual_time
async def test_routes_count_while_and_after_their_crd_serves_no_version():
    cluster = ConfiguredCluster()
    routes, replica = two_routes(cluster), WiredReplica(cluster, routes=RULE)
    await replica.sweeper.sweep()
    cluster.serve("HTTPRoute", "")
    await settle()
    with pytest.raises(StoreError, match="serves no version"):
        await replica.decide(cluster.route("Ingress", "ns2", "rival", "ns0"), seconds=2)
    assert await replica.write(ingress(cluster, "ns2", "unrelated"))
    cluster.serve("HTTPRoute", "v1")
    await asyncio.sleep(600)
    await assert_one_of_two_updates_is_admitted(cluster, replica, routes)


@in_virtual_time
async def test_an_object_that_comes_back_is_no_longer_taken_for_deleted():
    cluster = Cluster()
    routes, replica = two_routes(cluster), Replica(cluster, routes=RULE)
    view = replica.views.routes["HTTPRoute"]
    for listed in ([], routes):
        view.replace(Index(listed), view.version)
    await assert_one_of_two_updates_is_admitted(cluster, replica, routes)


async def guaranteeing_replica(create):
    """Its views stall once it has begun to report the guarantee."""
    cluster = two_tenants(ConfiguredCluster)
    replica = WiredReplica(cluster, routes=RULE if create is ingress else None)
    # Listed after what a bypass will store, although it is older.
    await replica.write(create(cluster, "wiki", "zebra"))
    await replica.write(create(cluster, "blog", "earlier"))
    await asyncio.sleep(TO_BEGIN)
    assert replica.floors.active
    replica.watching.clear()
    replica.wire.stalled_until["Ingress"] = float("inf")
    return cluster, replica


@pytest.mark.parametrize("create", [domain, ingress])
@pytest.mark.parametrize("mode", ["ignore", "deleted"])
@pytest.mark.parametrize("cut_off", [False, True])
@in_virtual_time
async def test_a_bypass_that_no_poll_saw_suspends_the_guarantee_until_its_writes_count(
    create, mode, cut_off
):
    cluster, replica = await guaranteeing_replica(create)
    if cut_off:
        replica.wire.cut_until = float("inf")
        await asyncio.sleep(TO_NOTICE)
        assert not replica.floors.active
    cluster.configure(mode)
    cluster.commit(create(cluster, "shop", "www"))
    cluster.configure("enforce")
    replica.wire.cut_until = 0
    await asyncio.sleep(60)
    assert not replica.floors.active
    await asyncio.sleep(TO_BEGIN - 60)
    assert replica.floors.active
    with pytest.raises(Refused, match=WWW):
        await replica.decide(create(cluster, "blog", "www"))


@in_virtual_time
async def test_the_guarantee_is_back_at_once_after_an_outage_with_at_most_one_edit():
    cluster, replica = await guaranteeing_replica(ingress)
    replica.wire.cut_until = float("inf")
    await asyncio.sleep(100)
    cluster.configure("enforce")
    replica.wire.cut_until = 0
    await asyncio.sleep(TO_NOTICE)
    assert replica.floors.active


@in_virtual_time
async def test_a_move_counts_the_domains_of_a_bypass_that_the_view_has_not_seen():
    cluster, replica = await guaranteeing_replica(domain)
    cluster.configure("deleted")
    cluster.commit(domain(cluster, "shop", "zebra"))
    cluster.configure("enforce")
    await asyncio.sleep(TO_BEGIN)
    with pytest.raises(Refused, match="shop/zebra"):
        await replica.decide(cluster.move("shop", "blue"))


@in_virtual_time
async def test_a_bypass_during_the_lists_starts_the_wait_again():
    gaps, views = {"routes": 0}, Replica(Cluster(), routes=RULE).views.routes

    async def scan(kind):
        gaps["routes"] = 1
        for route in ():
            yield route

    floors = Floors("routes", views, scan, {"routes": True}, gaps)
    running = asyncio.create_task(floors.run())
    for _ in range(4 * int(SETTLING_SECONDS) - 1):
        await asyncio.sleep(0.5)
        assert not floors.active
    await asyncio.sleep(3)
    assert floors.active
    running.cancel()


@pytest.mark.parametrize("rule", ["takoform", "routes"])
@in_virtual_time
async def test_a_new_replica_assumes_that_a_bypass_has_just_ended(rule):
    wire = Wire(ConfiguredCluster(), Network(), lambda _: 0)
    parts = Parts(wire, SETTINGS)
    await parts.configurations.read()
    running = asyncio.create_task(parts.floors[rule].run())
    await asyncio.sleep(60)
    assert (parts.configurations.enforcing[rule], parts.floors[rule].active) == (True, False)
    assert not running.done()
    running.cancel()
