"""`--routes` on files: exact names, wildcards, catch-alls, every kind, and claims."""

import itertools

import pytest

from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.judging import judge
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy
from tests.manifests.checking import dump, judged, labelled
from tests.support.hostname_claims import claim, naming
from tests.support.objects import domain, namespace, worker
from tests.support.routes import (
    ALL_KINDS,
    EXTRA_KINDS_JSON,
    HTTP_ROUTE,
    INGRESS_ROUTE,
    MESH_SERVICE,
    ROUTE_KINDS,
    SERVICE,
    VIRTUAL_SERVER,
    ingress,
    route,
    traefik_route,
)

WWW, ZONE = "www.example.com", "*.example.com"
CONFLICT = [("route-conflict", "second")]


def routed(*manifests, options=()):
    return judged(*manifests, options=["--routes", *options])


@pytest.mark.parametrize(("one", "other"), list(itertools.product(ROUTE_KINDS, repeat=2)))
def test_a_hostname_belongs_to_one_namespace_across_kinds(one, other):
    first = route(one, "a", "first", WWW)
    assert routed(first, route(other, "b", "second", "b.example", WWW)).errors == CONFLICT
    assert routed(first, route(other, "a", "second", WWW)).findings == []


def test_routes_are_judged_unless_they_are_turned_off():
    routes = ingress("a", "first", WWW), ingress("b", "second", WWW)
    assert judged(*routes).errors == CONFLICT
    report = judged(*routes, options=["--no-routes"])
    assert (report.findings, report.summary["passedOver"]) == ([], 2)


def test_both_sides_have_the_line_of_their_field():
    second = route(HTTP_ROUTE, "b", "second", "b.example", WWW, version="v1beta1")
    (error,) = routed(ingress("a", "first", WWW), second).findings
    assert (error["line"], error["related"][0]["line"]) == (32, 8)


@pytest.mark.parametrize(
    ("second", "errors"),
    [
        (ingress("b", "second", "*.example.com"), CONFLICT),
        (ingress("b", "second", "b.example.com"), CONFLICT),
        (ingress("b", "second", "b.example"), []),
        (ingress("b", "second"), [("catch-all", "second")]),
        (ingress("kube-system", "second", WWW), [("route-conflict", "first")] * 2),
        (route(HTTP_ROUTE, "b", "second", WWW, parents=[MESH_SERVICE]), []),
        (ingress("b", "second", WWW) | {"apiVersion": "example.com/v1"}, []),
        (
            ingress("b", "second") | {"spec": {"rules": [None, {"host": 1}, "a"]}},
            [("catch-all", "second")],
        ),
        (domain("b", "second", WWW), []),
    ],
)
def test_what_asks_for_a_hostname(second, errors):
    assert routed(ingress("a", "first", WWW, "*.example.com"), second).errors == errors


@pytest.mark.parametrize(
    ("option", "blamed"),
    [
        ("--route-exempt-namespace=a", ["second", "third"]),
        (f"--route-reserved={WWW}=a,b", []),
        (f"--route-reserved={WWW}=b", ["first"]),
        (f"--route-reserved={WWW}=", ["first", "second"]),
    ],
)
def test_flags_exempt_a_namespace_or_reserve_a_hostname(option, blamed):
    homes = {"first": "a", "second": "b", "third": "kube-system"}
    routes = (ingress(home, name, WWW) for name, home in homes.items())
    assert [name for _, name in routed(*routes, options=[option]).errors] == blamed


@pytest.mark.parametrize(("count", "errors"), [(1024, []), (1025, [("schema", "many")])])
def test_one_write_adds_a_limited_number_of_hostnames(count, errors):
    hostnames = (f"h{n}.example" for n in range(count))
    assert routed(route(HTTP_ROUTE, "a", "many", *hostnames)).errors == errors


@pytest.mark.parametrize(("first", "second"), [(ZONE, WWW), (WWW, ZONE), (ZONE, f"a.b.{WWW}")])
def test_a_wildcard_covers_what_lies_beneath_it(first, second):
    routes = ingress("a", "first", first), ingress("b", "second", second)
    report = routed(*routes)
    assert report.errors == CONFLICT
    assert report.findings[0]["related"][0]["role"] == f'holds "{first}"'
    assert "only age" not in report.findings[0]["message"]
    assert judged(*routes, options=["--strict-routes"]) == report
    assert routed(routes[0], ingress("b", "second", "example.com")).findings == []


def test_a_refused_name_is_in_nobody_s_way():
    routes = ingress("a", "first", WWW), ingress("b", "second", ZONE)
    assert routed(*routes, ingress("c", "third", "c.example.com")).errors == CONFLICT


@pytest.mark.parametrize("key", [*ALL_KINDS, VIRTUAL_SERVER, SERVICE])
def test_every_kind_is_read(key):
    options = [f"--route-extra-kind={one}" for one in EXTRA_KINDS_JSON]
    first = ingress("a", "first", WWW)
    assert routed(first, route(key, "b", "second", WWW), options=options).errors == CONFLICT
    assert routed(first, route(key, "a", "second", WWW), options=options).findings == []


def test_kinds_of_one_name_in_two_groups_are_different_objects():
    keys = INGRESS_ROUTE, "IngressRoute.traefik.containo.us"
    assert routed(*(route(key, "a", "web", WWW) for key in keys)).findings == []


@pytest.mark.parametrize("write", [ingress("a", "any"), route(HTTP_ROUTE, "a", "any")])
def test_a_catch_all_is_an_error_unless_allowed_and_holds_nothing(write):
    other = ingress("b", "web", WWW)
    assert routed(write, other).errors == [("catch-all", "any")]
    assert routed(write, other, options=["--route-allow-catch-all"]).findings == []
    assert routed(write, other, options=["--route-exempt-namespace=a"]).findings == []


@pytest.mark.parametrize(("other", "errors"), [("*.${Zone}", CONFLICT), ("api.${Zone}", [])])
def test_a_variable_is_no_catch_all(other, errors):
    first = route(INGRESS_ROUTE, "a", "first", "www.${Zone}")
    report = routed(first, ingress("b", "second", other))
    assert (report.errors, len(report.findings)) == (errors, len(errors))
    shared = claim("a", "zone", "*.${Zone}", sharedWith={"namespaces": ["b"]})
    assert routed(naming(ingress("b", "second", other), shared), shared).findings == []


def test_what_depends_on_a_variable_s_value_is_unchecked():
    assert routed(claim(None, "all", "*"), ingress("a", "web", "${host}")).code == 2
    assert routed(traefik_route(INGRESS_ROUTE, "a", "web", "${match}")).code == 2


@pytest.mark.parametrize(("count", "errors"), [(600, []), (700, [("schema", "many")])])
def test_one_write_touches_a_limited_number_of_parent_domains(count, errors):
    hostnames = (f"www.a.b.{n}.example" for n in range(count))
    assert routed(route(HTTP_ROUTE, "a", "many", *hostnames)).errors == errors


@pytest.mark.parametrize(("limit", "errors"), [(4, 0), (3, 1)])
def test_routes_and_claims_count_toward_the_installed_limit(limit, errors, tmp_path):
    text = dump(
        ingress("a", "web", WWW, ZONE), claim("a", "c", WWW, sharedWith={"namespaces": ["b"]})
    )
    inventory = Inventory(Tenancy(), route_rule=RouteRule(max_hostnames=limit))
    (file := tmp_path / "a.yaml").write_text(text)
    inventory.read([str(file)], "default")
    judge(inventory)
    assert ["would have 4 hostnames" in one.message for one in inventory.findings] == [
        True
    ] * errors


def test_a_claim_keeps_and_shares_wherever_it_stands_in_the_files():
    routes = ingress("b", "second", WWW), ingress("a", "first", WWW)
    (error,) = routed(*routes, claim("a", "www", WWW, contact="#a\x1b[2J\n")).findings
    assert error["object"]["name"] == "second"
    assert error["message"].endswith(r'contact: "#a\x1b[2J\n"')
    assert error["related"][0]["role"] == "claims the hostname"
    shared = claim("a", "www", WWW, sharedWith={"namespaces": ["b"]})
    assert routed(naming(routes[0], shared), routes[1], shared).findings == []
    assert (
        judged(*routes, claim("a", "www", WWW), options=["--no-routes"]).summary["passedOver"] == 3
    )


def test_a_selector_reads_the_labels_of_namespace_manifests():
    zone = claim(None, "zone", ZONE, sharedWith={"namespaceSelector": {"matchLabels": {"a": "b"}}})
    write = ingress("b", "second", WWW)
    assert routed(zone, write, labelled("b", a="b")).findings == []
    assert routed(zone, write, labelled("b", a="c")).errors == CONFLICT
    assert any("have no labels: b;" in note for note in routed(zone, write).notes)
    by_name = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "b"}}}
    assert routed(claim(None, "zone", ZONE, sharedWith=by_name), write).findings == []


def test_a_claim_is_judged_after_the_claims_above_it():
    inner = claim("b", "inner", WWW)
    assert routed(inner, claim("a", "zone", ZONE)).errors == [("claim-conflict", "inner")]
    zone = claim("a", "zone", ZONE, openTo={"namespaces": ["b"]})
    assert routed(naming(inner, zone), zone).findings == []


@pytest.mark.parametrize(
    ("write", "says"),
    [
        (claim("a", "c", WWW, "WWW.example.com"), 'spec.hostnames.1 is "WWW.example.com"; write'),
        (claim("a", "c", "*"), "only a ClusterHostnameClaim"),
        (claim("a", "c"), "spec.hostnames is empty"),
        (claim("a", "c", *(f"{n}.example" for n in range(65))), "65 items; write at most 64"),
        (claim("a", "c", WWW, contact="x" * 257), "at most 256 characters"),
        (claim("a", "c", WWW, sharedwith={}), "did you mean sharedWith?"),
        (claim("a", "c", WWW, sharedWith="b"), "a map of namespaces, namespaceSelector"),
        (claim("a", "c", WWW, sharedWith={"namespaces": "b"}), "write a list"),
        (claim("a", "c", WWW, openTo={}), "beneath a wildcard"),
        (claim("a", "c", WWW) | {"spec": None}, "spec is required"),
        (claim("a", "c", WWW) | {"kind": "Hostnameclaim"}, "write kind: HostnameClaim"),
        (claim("a", "c", WWW) | {"apiVersion": "claimkeeper.takoform.com/v1"}, "/v1beta1"),
        (claim(None, "C", WWW), "metadata.name"),
    ],
)
def test_a_claim_s_fault_is_named_with_its_remedy(write, says):
    (error,) = routed(write).findings
    assert (error["rule"], says in error["message"]) == ("schema", True), error


@pytest.mark.parametrize(
    ("selector", "says"),
    [
        ({"matchLabels": {"a b": "c"}}, "write a label key"),
        ({"matchLabels": {"a": True}}, "put it in quotes"),
        ({"matchLabels": []}, "write a map"),
        ({"matchExpressions": ["a"]}, "a map of key, operator, values"),
        ({"matchExpressions": [{"key": "a", "operator": "In"}]}, "give values"),
        ({"matchExpressions": [{"key": "a", "operator": "in"}]}, "write In, NotIn, Exists or"),
        ({"matchExpressions": [{"key": "a", "operator": "Exists", "value": 1}]}, "mean values?"),
    ],
)
def test_a_selector_s_fault_is_named_with_its_remedy(selector, says):
    (error,) = routed(claim("a", "c", WWW, sharedWith={"namespaceSelector": selector})).findings
    assert says in error["message"]


def test_strict_references_make_a_missing_target_an_error():
    manifests, strict = (namespace("a", "acme"), domain("a", "d", WWW)), ["--strict-references"]
    assert judged(*manifests).code == 0
    assert judged(*manifests, options=strict).errors == [("dangling-reference", "d")]
    assert judged(*manifests, worker("a"), options=strict).findings == []
