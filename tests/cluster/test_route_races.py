"""Route writes that race for a hostname, or that commit long after they were admitted."""

from collections import defaultdict

import pytest

from tests.support.api import at_once, eventually, in_parallel, retried
from tests.support.hostname_claims import cause_in, claim, refused_for
from tests.support.replicas import metric
from tests.support.routes import (
    ALL_KINDS,
    GRPC_ROUTE,
    HTTP_PROXY,
    HTTP_ROUTE,
    INGRESS,
    ROUTE_KINDS,
    TLS_ROUTE,
    admit,
    hostnames_of,
    ingress,
    new_hostname,
    pending_routes,
    refuse,
    route,
    stored_routes,
    taken,
    with_hostnames,
)

HOLD, REFUSE = {"gate": "hold"}, {"gate": "refuse"}


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


def decided(box, **labels):
    return [metric(pod, "claimkeeper_decisions_total", **labels) for pod in box.node.replicas]


def assert_both_replicas_took_part(box, before, **labels):
    now = decided(box, **labels)
    assert [count > was for count, was in zip(now, before, strict=True)] == [True, True]


def users_by_hostname(api):
    users = defaultdict(set)
    for stored in stored_routes(api):
        for hostname in hostnames_of(stored):
            users[hostname].add(stored["metadata"]["namespace"])
    return users


def test_a_hundred_eight_way_races_have_one_winning_namespace_each(box, api):
    namespaces = [api.namespace() for _ in range(8)]
    before = decided(box, rule="route")

    def race(number):
        """Every other race is among four namespaces, each with two kinds."""
        host, places = new_hostname(), namespaces if number % 2 else sorted(namespaces[:4] * 2)
        kinds = [ROUTE_KINDS[(number + n) % 4] for n in range(8)]
        writes = [route(k, at, f"r{number}", host) for k, at in zip(kinds, places, strict=True)]
        replies = at_once(lambda write: retried(lambda: api.create(write)), writes)
        (winner,) = {reply.body["metadata"]["namespace"] for reply in replies if reply.ok}
        for place, reply in zip(places, replies, strict=True):
            assert reply.ok if place == winner else taken(host) in reply.refusal()
        return host, {winner}

    winners = dict(in_parallel(race, range(100), clients=4))
    stored = users_by_hostname(api)
    assert {host: stored[host] for host in winners} == winners
    assert_both_replicas_took_part(box, before, rule="route")


def test_of_nested_names_in_racing_routes_and_claims_one_namespace_wins(box, api):
    namespaces = [api.namespace() for _ in range(4)]
    kinds = [kind for kind in ALL_KINDS if kind != HTTP_PROXY]
    before = decided(box, outcome="refused")

    def race(number):
        zone, name = new_hostname(), f"r{number}"
        names = [f"*.{zone}", f"*.a.{zone}", f"*.b.a.{zone}", f"c.b.a.{zone}"]
        writes = [
            claim(namespace, name, host)
            if (number + n) % 5 == 0
            else route(kinds[(number + n) % len(kinds)], namespace, name, host)
            for n, (namespace, host) in enumerate(zip(namespaces, names, strict=True))
        ]
        replies = at_once(lambda write: retried(lambda: api.create(write)), writes)
        assert [reply.ok for reply in replies].count(True) == 1
        assert all(reply.ok or cause_in(reply.refusal()) for reply in replies)
        assert [api.get(write) is not None for write in writes] == [one.ok for one in replies]

    in_parallel(race, range(40), clients=4)
    assert_both_replicas_took_part(box, before, outcome="refused")


def test_of_two_updates_that_want_the_same_two_hostnames_one_gets_both(api):
    objects = [
        route(kind, api.namespace(), "web", new_hostname()) for kind in (INGRESS, HTTP_ROUTE)
    ]
    admit(api, *objects)
    for _ in range(15):
        pair = [new_hostname(), new_hostname()]
        writes = list(zip(objects, (pair, pair[::-1]), strict=True))
        replies = at_once(
            lambda w: retried(lambda: api.patch(w[0], with_hostnames(w[0], *w[1]))), writes
        )
        (loser,) = [reply for reply in replies if not reply.ok]
        assert "belongs to another namespace" in loser.refusal()
        held = [set(pair).intersection(hostnames_of(api.get(one))) for one in objects]
        assert sorted(map(len, held)) == [0, 2]


@pytest.mark.parametrize("kinds", [(INGRESS,) * 3, (HTTP_ROUTE, TLS_ROUTE, GRPC_ROUTE)])
def test_a_second_object_can_commit_after_its_namespaces_only_holder_is_gone(
    api, ns, gate, pool, kinds
):
    host = new_hostname()
    admit(api, holder := route(kinds[0], ns, "holder", host))
    late = pool.submit(api.create, route(kinds[1], ns, "late", host, annotations=HOLD))
    eventually(lambda: "late" in pending_routes(api, ns))
    api.delete(holder).stored()

    # Nothing stored has the hostname now.
    reply = api.create(rival := route(kinds[2], api.namespace(), "rival", host))
    assert (reply.code, host in reply.message, ns in reply.message) == (429, True, False)
    gate.release()
    late.result().stored()
    assert taken(host) in refuse(api, rival)
    assert users_by_hostname(api)[host] == {ns}


def test_a_pending_name_holds_up_a_wildcard_above_it_and_no_sibling(api, ns, gate, pool):
    zone, other = new_hostname(), api.namespace()
    late = pool.submit(api.create, ingress(ns, "late", f"a.{zone}", annotations=HOLD))
    eventually(lambda: "late" in pending_routes(api, ns))
    api.store(ingress(other, "sibling", f"b.{zone}"))
    same, over = ingress(other, "same", f"a.{zone}"), ingress(other, "over", f"*.{zone}")
    asked = pool.submit(api.create, same, dry_run=True)
    assert (api.create(over).code, asked.result().code) == (429, 429)
    gate.release()
    late.result().stored()
    assert refused_for(api, over) == "covers"


def test_a_flood_of_writes_refused_elsewhere_holds_up_only_their_own_hostnames(api, ns, gate):
    zone, other = new_hostname(), api.namespace()

    def flood(number):
        names = [f"n{number}-{n}.{zone}" for n in range(1000)]
        return api.create(route(TLS_ROUTE, ns, f"n{number}", *names, annotations=REFUSE)).code

    assert set(in_parallel(flood, range(24), clients=8)) == {403}
    reply = api.create(route(TLS_ROUTE, ns, "more", *(f"n{n}.{zone}" for n in range(1000))))
    assert (reply.code, f'too many writes in namespace "{ns}"' in reply.message) == (429, True)
    api.store(*(route(k, other, f"n{n}", new_hostname()) for k in ROUTE_KINDS for n in range(5)))
    api.store(ingress(other, "large", *(f"other{n}.{zone}" for n in range(1000))))
