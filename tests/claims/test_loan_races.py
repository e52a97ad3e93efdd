"""Races around zones and loans that few storms reach, each with and without its safeguard."""

import asyncio

import pytest

from claimkeeper.admission import route_ruling
from claimkeeper.admission.route_ruling import RouteRuling
from claimkeeper.rules.facts import RouteFact
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.test_route_races import is_refused, started

WWW, LATE = "www.a.com", 100
ORDERS = {"prefix": "/orders", "sharedWith": {"namespaces": ["orders"]}}
BORROWING = {"named": ("shop/www",), "paths": ("/orders",)}

pytestmark = pytest.mark.parametrize("is_guarded", [True, False])


def assert_safe_only_if_guarded(cluster, refused, is_guarded):
    assert refused == (not cluster.history.violations()) == is_guarded


@in_virtual_time
async def test_a_name_in_an_inner_zone_waits_for_a_fellow_members_wildcard_over_it(
    is_guarded, monkeypatch
):
    if not is_guarded:
        monkeypatch.setattr(RouteRuling, "_bears_on", lambda _, found, one: one.is_claim)
    cluster = Cluster()
    for name, zone in (("outer", "*.a.com"), ("inner", "*.in.a.com")):
        cluster.commit(cluster.claim("", name, zone, sharedWith=["prod", "preview"]))
    (replica,) = await started(cluster, 0.002)
    began = len(cluster.history.versions)
    await replica.decide(wildcard := cluster.route("Ingress", "preview", "all", "*.a.com"))
    asyncio.get_running_loop().call_later(1, lambda: cluster.commit(wildcard, began=began))
    refused = await is_refused(replica.write(cluster.route("Ingress", "prod", "a", "www.in.a.com")))
    await asyncio.sleep(2)
    assert_safe_only_if_guarded(cluster, refused, is_guarded)


@in_virtual_time
async def test_a_holder_that_has_become_a_borrower_holds_nothing_on_a_late_replica(
    is_guarded, monkeypatch
):
    if not is_guarded:
        monkeypatch.setattr(RouteFact, "substance", lambda one: (one.uid, one.hostnames))
    cluster = Cluster()
    whole = cluster.commit(cluster.route("Ingress", "orders", "old", WWW))
    cluster.commit(cluster.claim("shop", "www", WWW, paths=[ORDERS]))
    (late,) = await started(cluster, LATE)
    cluster.commit(cluster.editing(whole, **BORROWING))
    refused = await is_refused(late.write(cluster.route("Ingress", "orders", "new", WWW)))
    assert_safe_only_if_guarded(cluster, refused, is_guarded)


@in_virtual_time
async def test_a_deleted_route_no_longer_stands_for_consent_on_a_late_replica(
    is_guarded, monkeypatch
):
    if not is_guarded:
        monkeypatch.setattr(route_ruling, "_other_grounds", lambda _: [])
    cluster = Cluster()
    cluster.commit(cluster.claim("shop", "www", WWW, sharedWith=["orders"]))
    consenting = cluster.commit(cluster.route("Ingress", "orders", "old", WWW, **BORROWING))
    (late,) = await started(cluster, LATE)
    cluster.delete("Ingress", consenting)
    refused = await is_refused(late.write(cluster.route("Ingress", "orders", "new", WWW)))
    assert_safe_only_if_guarded(cluster, refused, is_guarded)


@in_virtual_time
async def test_a_deleted_route_no_longer_sponsors_a_solver_on_a_late_replica(
    is_guarded, monkeypatch
):
    if not is_guarded:
        monkeypatch.setattr(RouteRuling, "_awaited", lambda *_: [])
    cluster = Cluster()
    cluster.commit(cluster.claim("shop", "www", WWW))
    site = cluster.commit(cluster.route("HTTPRoute", "shop", "site", WWW, gateways=("edge",)))
    (late,) = await started(cluster, LATE)
    cluster.delete("HTTPRoute", site)
    solver = cluster.route("HTTPRoute", "edge", "solver", WWW, solver=True)
    assert_safe_only_if_guarded(cluster, await is_refused(late.write(solver)), is_guarded)
