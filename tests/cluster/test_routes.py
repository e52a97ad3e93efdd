"""The route rule's answer to each kind of write, on a cluster that enforces it."""

import pytest

from tests.support import routes
from tests.support.api import eventually, retried
from tests.support.hostname_claims import cause_in, refused_for
from tests.support.objects import domain, unique, worker
from tests.support.replicas import log_records, metric
from tests.support.routes import (
    ALL_KINDS,
    EXEMPT,
    GATEWAY,
    GATEWAY_KINDS,
    HTTP_ROUTE,
    INGRESS,
    MESH_SERVICE,
    RESERVED,
    ROUTE_KINDS,
    SHARERS,
    SOLVER,
    TLS_ROUTE,
    admit,
    hostnames_of,
    ingress,
    new_hostname,
    pending_routes,
    refuse,
    route,
    solve_challenges,
    taken,
    with_hostnames,
)
from tests.traffic.harmless import solver

EXTRA_KINDS = (routes.VIRTUAL_SERVER, routes.SERVICE)
each_kind = pytest.mark.parametrize("kind", ROUTE_KINDS)


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


@pytest.fixture
def other(api, tenant):
    """A second namespace. It is in the tenant of `ns`, which must make no difference."""
    return api.namespace(tenant)


@pytest.fixture
def host():
    return new_hostname()


def total(box, name, **labels):
    return sum(metric(pod, f"claimkeeper_{name}", **labels) for pod in box.node.replicas)


def reviews(box):
    webhooks = ("validate-ingress", "validate-route")
    return sum(total(box, "decisions_total", webhook=webhook) for webhook in webhooks)


def change(api, manifest, patch):
    return retried(lambda: api.patch(manifest, patch))


@pytest.mark.core
@each_kind
def test_a_hostname_is_refused_to_other_namespaces_in_every_kind(box, api, ns, other, host, kind):
    admit(api, route(kind, ns, name := unique("holder"), host))
    for rival in ROUTE_KINDS:
        message = refuse(api, route(rival, other, "rival", new_hostname(), host))
        assert message.startswith(taken(host))
        assert "share it with a HostnameClaim" in message
        assert (ns in message, name in message) == (False, False)
        admit(api, route(rival, ns, "second", host))
    assert pending_routes(api, other) == []
    assert f"{kind} {ns}/{name}" in [record.get("holder") for record in log_records(box)]


@pytest.mark.parametrize("kind", [*ALL_KINDS, *EXTRA_KINDS])
def test_every_kind_holds_its_names_and_is_kept_from_those_of_others(api, kind, host):
    mine, theirs = api.namespace(), api.namespace()
    admit(api, route(kind, mine, "web", f"www.{host}"), ingress(theirs, "web", f"*.b.{host}"))
    assert refused_for(api, ingress(theirs, "same", f"www.{host}")) == "taken"
    assert refused_for(api, ingress(theirs, "over", f"*.{host}")) == "covers"
    assert refused_for(api, route(kind, mine, "under", f"deep.x.b.{host}")) == "covered"
    admit(api, route(kind, mine, "apex", f"b.{host}"))


@pytest.mark.parametrize("kind", [one for one in ALL_KINDS if one != routes.HTTP_PROXY])
def test_a_catch_all_is_refused_with_what_to_write(api, kind):
    message = refuse(api, route(kind, api.namespace(), "all"))
    assert (cause_in(message), "routes.allowCatchAll" in message) == ("catch-all", True)
    admit(api, route(kind, "kube-system", "all"))


def test_an_update_that_widens_a_route_is_judged_like_a_create(api, host):
    mine = ingress(api.namespace(), "web", f"a.{host}")
    _, before = admit(api, ingress(api.namespace(), "web", f"b.{host}"), mine)
    alias = {"metadata": {"annotations": {routes.ALIAS: f"B.{host}."}}}
    for change, subresource, cause in [
        (with_hostnames(mine, f"*.{host}"), "", "covers"),
        (with_hostnames(mine), "", "catch-all"),
        (alias, "", "taken"),
        (alias, "/status", "taken"),
    ]:
        assert cause_in(api.patch(mine, change, subresource).refusal()) == cause
    assert api.get(mine) == before
    api.patch(mine, with_hostnames(mine, f"*.a.{host}")).stored()


@each_kind
def test_an_update_is_judged_by_what_it_adds(api, ns, other, host, kind):
    first, second = new_hostname(), new_hostname()
    _, before = admit(api, ingress(ns, "web", host), mine := route(kind, other, "web", first))
    assert taken(host) in change(api, mine, with_hostnames(mine, first, host)).refusal()
    assert api.get(mine) == before
    change(api, mine, with_hostnames(mine, second)).stored()
    assert taken(second) in refuse(api, ingress(ns, "late", second))
    admit(api, ingress(ns, "heir", first))


def test_a_namespace_keeps_a_hostname_until_its_last_object_is_gone(api, ns, other, host):
    admit(api, *(holders := [route(kind, ns, "web", host) for kind in ROUTE_KINDS]))
    rival = ingress(other, "web", host)
    for holder in holders:
        assert taken(host) in refuse(api, rival)
        api.delete(holder).stored()
    admit(api, rival)
    assert taken(host) in refuse(api, holders[0])


def test_paths_classes_gateways_and_api_versions_make_no_difference(api, ns, other, host):
    admit(api, route(HTTP_ROUTE, ns, "web", host, version="v1beta1"))
    elsewhere = ingress(other, "web", host)
    elsewhere["spec"]["ingressClassName"] = "internal"
    elsewhere["spec"]["rules"][0]["http"]["paths"][0]["path"] = "/other"
    assert taken(host) in refuse(api, elsewhere)
    for version in ("v1", "v1beta1"):
        rival = route(HTTP_ROUTE, other, "web", host, parents=[{"name": "own"}], version=version)
        assert taken(host) in refuse(api, rival)


def test_domains_and_routes_do_not_compete(api, ns, other, host):
    api.store(worker(ns), domain(ns, "first", host))
    admit(api, ingress(other, "web", host, second := new_hostname()))
    api.store(domain(ns, "second", second))


@each_kind
def test_a_write_that_adds_no_hostname_never_reaches_claimkeeper(box, api, ns, host, kind):
    admit(api, web := route(kind, ns, "web", host, new_hostname()))
    before = reviews(box)
    api.patch(web, {"metadata": {"annotations": {"a": "b"}, "labels": {"a": "b"}}}).stored()
    api.patch(web, {"spec": {"ingressClassName": "internal"}}).stored()
    api.patch(
        web, {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}, "/status"
    ).stored()
    api.patch(web, with_hostnames(web, host)).stored()
    api.delete(web).stored()
    assert reviews(box) == before
    admit(api, web)
    assert reviews(box) > before


@each_kind
def test_a_wildcard_holds_what_lies_beneath_it_and_a_single_label_is_a_name(
    api, ns, other, host, kind
):
    label = unique("intranet")
    admit(api, route(kind, ns, "web", f"*.{host}", label))
    for same in (f"*.{host}", label):
        assert taken(same) in refuse(api, ingress(other, "same", same))
    for beneath in (f"b.{host}", f"*.b.{host}"):
        assert refused_for(api, route(kind, other, "web", beneath)) == "covered"
    admit(api, route(kind, other, "web", host))


def test_an_exact_host_for_tls_is_asked_for_and_a_shared_wildcard_is_not(api, ns, other, host):
    def with_tls(where, listed):
        manifest = ingress(where, "tls", new_hostname())
        manifest["spec"]["tls"] = [{"hosts": [listed], "secretName": "web"}]
        return manifest

    admit(api, ingress(other, "web", host))
    assert taken(host) in refuse(api, with_tls(ns, host))
    admit(api, with_tls(ns, "*.example.com"), with_tls(other, "*.example.com"))


@pytest.mark.parametrize("kind", GATEWAY_KINDS)
def test_a_mesh_route_asks_for_nothing_until_it_gains_another_parent(api, ns, other, host, kind):
    mesh = route(kind, ns, "mesh", host, parents=[MESH_SERVICE])
    admit(api, mesh, holder := ingress(other, "web", host))
    admit(api, route(kind, ns, "second", host, parents=[MESH_SERVICE]))
    exposed = {"spec": {"parentRefs": [MESH_SERVICE, GATEWAY]}}
    assert taken(host) in change(api, mesh, exposed).refusal()
    assert api.get(mesh)["spec"]["parentRefs"] == [MESH_SERVICE]
    api.delete(holder).stored()
    change(api, mesh, exposed).stored()
    assert taken(host) in refuse(api, holder)


@pytest.mark.parametrize("kind", [INGRESS, TLS_ROUTE])
def test_one_write_may_add_1024_hostnames(api, ns, other, host, kind):
    names = [f"n{number}.{host}" for number in range(1025)]
    assert "at most 1024" in refuse(api, route(kind, ns, "web", *names))
    admit(api, web := route(kind, ns, "web", *names[:1024]))
    assert hostnames_of(change(api, web, with_hostnames(web, *names)).stored()) == names
    assert taken(names[1023]) in refuse(api, ingress(other, "web", names[1023]))


def test_a_write_touches_a_limited_number_of_parent_domains(api):
    deep = [f"{'a.' * 100}n{n}.example" for n in range(21)]
    assert "2048 different parent domains" in refuse(api, ingress(api.namespace(), "web", *deep))
    admit(api, ingress(api.namespace(), "web", *deep[1:]))


def test_a_dry_run_gets_the_verdict_and_reserves_nothing(api, ns, other, host):
    retried(lambda: api.create(ingress(ns, "web", host), dry_run=True)).stored()
    assert pending_routes(api, ns) == []
    admit(api, ingress(other, "web", host))
    reply = retried(lambda: api.create(ingress(ns, "web", host), dry_run=True))
    assert taken(host) in reply.refusal()


@each_kind
def test_a_create_over_an_existing_name_reserves_nothing(api, ns, other, host, kind):
    admit(api, route(kind, ns, "web", new_hostname()))
    reply = retried(lambda: api.create(route(kind, ns, "web", host)))
    assert (reply.code, reply.body["reason"]) == (409, "AlreadyExists")
    api.store(ingress(other, "web", host))


@pytest.mark.parametrize("exempt", [EXEMPT, "kube-system", "claimkeeper"])
def test_an_exempt_namespace_is_never_judged_and_holds_its_name(box, api, ns, other, host, exempt):
    admit(api, ingress(ns, "web", earlier := new_hostname()))
    before = reviews(box)
    names = host, earlier, RESERVED
    stored = api.store(*(route(kind, exempt, unique("first"), *names) for kind in ROUTE_KINDS))
    assert reviews(box) == before
    # Its writes take no entry, so each replica learns of them by its watch.
    eventually(lambda: api.create(ingress(other, "web", host), dry_run=True).code, 400)
    assert taken(host) in refuse(api, ingress(other, "web", host))
    for one in stored:
        api.delete(one).stored()
    admit(api, ingress(other, "web", host))


def test_a_reserved_hostname_is_for_its_namespaces_alone_even_while_unused(api, ns):
    def assert_kept_from_others():
        for kind in ROUTE_KINDS:
            message = refuse(api, route(kind, ns, "squatter", RESERVED))
            assert message.startswith(f'hostname "{RESERVED}" is reserved for other namespaces')
            assert [name for name in SHARERS if name in message] == []

    assert_kept_from_others()
    admit(api, *(route(k, where, "web", RESERVED) for k in ROUTE_KINDS for where in SHARERS))
    assert_kept_from_others()


def test_cert_managers_solvers_come_and_go_beside_their_ingress(api, ns, other, host):
    # A Certificate can be ordered before its Ingress exists.
    solve_challenges(api, ns, host)
    admit(api, web := ingress(ns, "web", host))
    solve_challenges(api, ns, host)
    # With edit-in-place, the challenge is one more rule for the same host.
    for hostnames in ([host, host], [host]):
        api.patch(web, with_hostnames(web, *hostnames)).stored()
    assert taken(host) in refuse(api, ingress(other, "cm-acme-http-solver-x", host))


def test_a_solver_passes_only_at_the_holders_gateway_and_only_as_a_solver(api, ns, other, host):
    gateways, token = api.namespace(), "t" * 43
    challenge = solver(gateways, host, token)
    admit(api, web := route("HTTPRoute", ns, "web", host))
    assert f'is attached to a Gateway in "{gateways}"' in refuse(api, challenge)
    attached = {"spec": {"parentRefs": [{"namespace": gateways, "name": "shared"}]}}
    api.patch(web, attached).stored()
    eventually(lambda: api.create(challenge, dry_run=True).ok)
    admit(api, challenge)
    assert refused_for(api, solver(other, host, token)) == "taken"
    assert refused_for(api, route("HTTPRoute", gateways, "web", host)) == "taken"

    (rule,) = challenge["spec"]["rules"]
    second_path = {"spec": {"rules": [rule, rule | {"matches": [{"path": {"value": "/"}}]}]}}
    near_miss = solver(gateways, host, "u" * 43)
    assert (
        refused_for(api, near_miss | {"spec": near_miss["spec"] | second_path["spec"]}) == "taken"
    )
    for edit in (second_path, {"metadata": {"labels": {SOLVER: None}}}):
        assert cause_in(change(api, challenge, edit).refusal()) == "taken"
    assert api.get(challenge)["metadata"]["generation"] == 1
    api.delete(challenge).stored()
