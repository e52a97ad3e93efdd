"""Races of routes that storms seldom reach, and waits that must not happen."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.views import now
from tests.claims.harness import mutants
from tests.claims.harness.claims import PLAIN
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import CLAIMS, CLUSTERS, Cluster
from tests.claims.harness.replica import Replica
from tests.claims.harness.scenes import settle
from tests.claims.harness.store import MemoryStore
from tests.support.ownership import EVERYONE, selecting

WWW, ZONE = "www.a.com", "*.a.com"
# A round and a live read, with no wait.
AT_ONCE = 0.05


def site(cluster, namespace, hostname, kind="Ingress", **details):
    return cluster.route(kind, namespace, hostname, hostname, **details)


async def started(cluster, *lags, **parts):
    replicas = [Replica(cluster, routes=PLAIN, lag=lag, **parts) for lag in lags]
    for replica in replicas:
        await replica.sweeper.sweep()
    await settle()
    return replicas


async def is_refused(write):
    try:
        await write
    except Refused:
        return True
    return False


@pytest.mark.parametrize("policy", [RoutePolicy, mutants.TrustsItsShelter])
@in_virtual_time
async def test_a_deleted_wildcard_no_longer_shelters_a_name_from_the_one_above(policy):
    cluster = Cluster()
    cluster.commit(site(cluster, "rival", "*.com"))
    shelter = cluster.commit(site(cluster, "shop", ZONE))
    (late,) = await started(cluster, 100, policy=policy)
    cluster.delete("Ingress", shelter)
    refused = await is_refused(late.write(site(cluster, "shop", WWW)))
    assert refused == (not cluster.history.violations()) == (policy is RoutePolicy)


@pytest.mark.parametrize("policy", [RoutePolicy, mutants.TrustsLabels])
@in_virtual_time
async def test_a_label_that_was_taken_away_shares_nothing_on_a_late_replica(policy):
    cluster = Cluster()
    cluster.label("blog", team="shop")
    cluster.commit(cluster.claim("shop", "zone", ZONE, sharedWith=selecting(team="shop")))
    (late,) = await started(cluster, 100, policy=policy)
    cluster.label("blog")
    refused = await is_refused(late.write(site(cluster, "blog", WWW, named=("shop/zone",))))
    assert refused == (not cluster.history.violations()) == (policy is RoutePolicy)


def open_zone(cluster):
    return cluster.claim("", "zone", ZONE, sharedWith=["shop"], openTo=EVERYONE)


def clusters_listing(cluster):
    return cluster.claim("", "www", WWW, sharedWith=["shop"])


def own_listing(cluster):
    return cluster.claim("shop", "www", WWW)


@pytest.mark.parametrize(
    ("claim_is", "policy"),
    [
        *((claim_is, RoutePolicy) for claim_is in ("known", "pending", "settled")),
        ("pending", mutants.OverlooksNewClaims),
        ("settled", mutants.OverlooksNewClaims),
    ],
)
@pytest.mark.parametrize("zone", [clusters_listing, own_listing])
@in_virtual_time
async def test_a_late_replica_finds_no_gap_where_a_member_replaced_its_route(
    zone, claim_is, policy
):
    """A member passes the rival's entry, so that must not go in ahead of its verdict."""
    cluster, claims_lag = Cluster(), 0.002 if claim_is == "known" else 100
    lag = {"Ingress": 100, "HTTPRoute": 100, CLAIMS: claims_lag, CLUSTERS: claims_lag}
    ahead, late = await started(cluster, 0.002, lag, policy=policy)
    old = await ahead.write(site(cluster, "shop", WWW))
    await settle()
    # This round settles the route's entry, and only a later one settles the claim's.
    listing = await ahead.write(zone(cluster))
    await settle()
    if claim_is != "pending":
        await ahead.sweeper.sweep()
        await settle()

    async def replace():
        await asyncio.sleep(0.1)
        assert await ahead.write(site(cluster, "shop", WWW, "HTTPRoute"))
        cluster.delete("Ingress", old)
        cluster.delete(listing.kind, listing)

    rival = is_refused(late.write(site(cluster, "rival", WWW)))
    refused, _ = await asyncio.gather(rival, replace())
    assert refused == (not cluster.history.violations()) == (policy is RoutePolicy)


@in_virtual_time
async def test_siblings_never_wait_for_each_other():
    cluster = Cluster()
    (replica,) = await started(cluster, 0.002)
    names = ["a.com", "x.a.com", "*.x.a.com", "*.y.a.com", "y.a.com", "*.b.com"]
    for n, name in enumerate(names):
        await replica.decide(site(cluster, f"ns{n}", name), seconds=AT_ONCE)
    await replica.decide(cluster.claim("shop", "zone", "*.z.a.com", "z.a.com"), seconds=AT_ONCE)
    assert len(cluster.pending()) == len(names) + 1
    for nested in (ZONE, "deep.er.x.a.com", "www.z.a.com"):
        with pytest.raises(Undecided):
            await replica.decide(site(cluster, "rival", nested))


@pytest.mark.parametrize("owner", ["", "shop"])
@in_virtual_time
async def test_aborted_writes_hold_up_no_member_of_a_claim_that_lists_the_name(owner):
    cluster = Cluster()
    loan = {"prefix": "/orders", "sharedWith": {"namespaces": ["orders"]}}
    cluster.commit(cluster.claim(owner, "www", WWW, sharedWith=["shop", "blog"], paths=[loan]))
    replicas, named = await started(cluster, 0.002, 0.002), (f"{owner}/www".lstrip("/"),)
    await replicas[0].decide(site(cluster, "orders", WWW, named=named, paths=("/orders",)))
    for kind in ("Ingress", "HTTPRoute"):
        for namespace, replica in zip(("shop", "blog"), replicas, strict=True):
            written = site(cluster, namespace, WWW, kind, named=named)
            await replica.decide(written, seconds=2 * AT_ONCE)
    assert len(cluster.pending()) == 5


@in_virtual_time
async def test_a_members_pending_claim_holds_up_the_zones_owner_for_that_name_alone():
    cluster = Cluster()
    cluster.commit(cluster.claim("shop", "zone", ZONE, sharedWith=["blog"]))
    (replica,) = await started(cluster, 0.002)
    await replica.decide(cluster.claim("blog", "www", WWW, named=("shop/zone",)))
    await replica.decide(site(cluster, "shop", "api.a.com"), seconds=AT_ONCE)
    with pytest.raises(Undecided):
        await replica.decide(site(cluster, "shop", WWW))


@in_virtual_time
async def test_one_tenants_slow_live_reads_hold_up_no_other_tenant():
    class SlowForShop(MemoryStore):
        async def read_route(self, kind, namespace, name):
            await asyncio.sleep(5 * (namespace == "shop"))
            return await super().read_route(kind, namespace, name)

    cluster = Cluster()
    cluster.commit(cluster.claim("shop", "zone", ZONE))
    cluster.commit(cluster.claim("blog", "zone", "*.b.com"))
    (replica,) = await started(cluster, 0.002, store=SlowForShop)
    slow = asyncio.create_task(replica.write(site(cluster, "shop", WWW)))
    for n in range(3):
        await replica.decide(site(cluster, "blog", f"n{n}.b.com"), seconds=2 * AT_ONCE)
    assert not slow.done()
    assert await slow


async def longest_wait_beside_a_busy_replica(cluster, lag):
    busy, late = await started(cluster, 0.002, lag)
    await busy.decide(cluster.claim("hostile", "aborted", "*.b.com"))
    names, waits = itertools.count(), []

    async def crowd():
        while True:
            await asyncio.sleep(0.05)
            with suppress(Undecided):
                await busy.write(site(cluster, "blog", f"n{next(names)}.c.com"))

    busy.spawn(crowd())
    await settle()
    for _ in range(3):
        began = now()
        assert await late.write(site(cluster, "shop", f"n{next(names)}.a.com"))
        waits.append(now() - began)
    return max(waits)


@pytest.mark.parametrize("member", [False, True])
@in_virtual_time
async def test_one_tenants_aborted_claim_does_not_slow_a_late_replica(member):
    cluster = Cluster()
    if member:
        cluster.commit(open_zone(cluster))
    assert await longest_wait_beside_a_busy_replica(cluster, 0.3) < 0.5


@pytest.mark.parametrize("lag", [0.3, 1, 100])
@in_virtual_time
async def test_a_late_replica_gets_its_turn_in_an_open_zone(lag):
    cluster = Cluster()
    cluster.commit(cluster.claim("", "zone", ZONE, openTo=EVERYONE))
    assert await longest_wait_beside_a_busy_replica(cluster, lag) < 6
