"""`--strict-routes` on files: wildcards, catch-alls, more kinds, and claims."""

import pytest

from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.judging import judge
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy
from tests.manifests.checking import dump, judged, labelled
from tests.support import strict
from tests.support.hostname_claims import claim
from tests.support.routes import HTTP_ROUTE, ingress, route

WWW, ZONE = "www.example.com", "*.example.com"
CONFLICT = [("route-conflict", "second")]


def strictly(*manifests, options=()):
    return judged(*manifests, options=["--strict-routes", *options])


@pytest.mark.parametrize(("first", "second"), [(ZONE, WWW), (WWW, ZONE), (ZONE, f"a.b.{WWW}")])
def test_a_wildcard_covers_what_lies_beneath_it(first, second):
    routes = ingress("a", "first", first), ingress("b", "second", second)
    report = strictly(*routes)
    assert report.errors == CONFLICT
    assert report.findings[0]["related"][0]["role"] == f'holds "{first}"'
    assert "only age" not in report.findings[0]["message"]
    assert judged(*routes, options=["--routes"]).findings == []
    assert strictly(routes[0], ingress("b", "second", "example.com")).findings == []


def test_a_refused_name_is_in_nobody_s_way():
    routes = ingress("a", "first", WWW), ingress("b", "second", ZONE)
    assert strictly(*routes, ingress("c", "third", "c.example.com")).errors == CONFLICT


@pytest.mark.parametrize("key", [*strict.STRICT_KINDS, strict.VIRTUAL_SERVER, strict.SERVICE])
def test_every_kind_is_read(key):
    options = [f"--route-extra-kind={one}" for one in strict.EXTRA_KINDS_JSON]
    first = ingress("a", "first", WWW)
    assert (
        strictly(first, strict.route(key, "b", "second", WWW), options=options).errors == CONFLICT
    )
    assert strictly(first, strict.route(key, "a", "second", WWW), options=options).findings == []


def test_kinds_of_one_name_in_two_groups_are_different_objects():
    keys = strict.INGRESS_ROUTE, "IngressRoute.traefik.containo.us"
    assert strictly(*(strict.route(key, "a", "web", WWW) for key in keys)).findings == []


@pytest.mark.parametrize("write", [ingress("a", "any"), route(HTTP_ROUTE, "a", "any")])
def test_a_catch_all_is_an_error_unless_allowed_and_holds_nothing(write):
    other = ingress("b", "web", WWW)
    assert strictly(write, other).errors == [("catch-all", "any")]
    assert strictly(write, other, options=["--route-allow-catch-all"]).findings == []
    assert strictly(write, other, options=["--route-exempt-namespace=a"]).findings == []


@pytest.mark.parametrize(("other", "errors"), [("*.${Zone}", CONFLICT), ("api.${Zone}", [])])
def test_a_variable_is_no_catch_all(other, errors):
    first = strict.route(strict.INGRESS_ROUTE, "a", "first", "www.${Zone}")
    report = strictly(first, ingress("b", "second", other))
    assert (report.errors, len(report.findings)) == (errors, len(errors))
    shared = claim("a", "zone", "*.${Zone}", sharedWith={"namespaces": ["b"]})
    assert strictly(first, ingress("b", "second", other), shared).findings == []


def test_what_depends_on_a_variable_s_value_is_unchecked():
    assert strictly(claim(None, "all", "*"), ingress("a", "web", "${host}")).code == 2
    assert strictly(strict.traefik_route(strict.INGRESS_ROUTE, "a", "web", "${match}")).code == 2


@pytest.mark.parametrize(("count", "errors"), [(600, []), (700, [("schema", "many")])])
def test_one_write_touches_a_limited_number_of_parent_domains(count, errors):
    hostnames = (f"www.a.b.{n}.example" for n in range(count))
    assert strictly(route(HTTP_ROUTE, "a", "many", *hostnames)).errors == errors


@pytest.mark.parametrize(("limit", "errors"), [(4, 0), (3, 1)])
def test_routes_and_claims_count_toward_the_installed_limit(limit, errors, tmp_path):
    text = dump(
        ingress("a", "web", WWW, ZONE), claim("a", "c", WWW, sharedWith={"namespaces": ["b"]})
    )
    inventory = Inventory(Tenancy(), route_rule=RouteRule(strict=True, max_hostnames=limit))
    (file := tmp_path / "a.yaml").write_text(text)
    inventory.read([str(file)], "default")
    judge(inventory)
    assert ["would have 4 hostnames" in one.message for one in inventory.findings] == [
        True
    ] * errors


def test_a_claim_keeps_and_shares_wherever_it_stands_in_the_files():
    routes = ingress("b", "second", WWW), ingress("a", "first", WWW)
    (error,) = strictly(*routes, claim("a", "www", WWW, contact="#a\x1b[2J\n")).findings
    assert error["object"]["name"] == "second"
    assert error["message"].endswith(r'contact: "#a\x1b[2J\n"')
    assert error["related"][0]["role"] == "claims the hostname"
    assert (
        strictly(*routes, claim("a", "www", WWW, sharedWith={"namespaces": ["b"]})).findings == []
    )
    assert judged(*routes, claim("a", "www", WWW), options=["--routes"]).summary["passedOver"] == 1


def test_a_selector_reads_the_labels_of_namespace_manifests():
    zone = claim(None, "zone", ZONE, sharedWith={"namespaceSelector": {"matchLabels": {"a": "b"}}})
    write = ingress("b", "second", WWW)
    assert strictly(zone, write, labelled("b", a="b")).findings == []
    assert strictly(zone, write, labelled("b", a="c")).errors == CONFLICT
    assert any("have no labels: b;" in note for note in strictly(zone, write).notes)
    by_name = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "b"}}}
    assert strictly(claim(None, "zone", ZONE, sharedWith=by_name), write).findings == []


def test_a_claim_is_judged_after_the_claims_above_it():
    inner = claim("b", "inner", WWW)
    assert strictly(inner, claim("a", "zone", ZONE)).errors == [("claim-conflict", "inner")]
    assert strictly(inner, claim("a", "zone", ZONE, openTo={"namespaces": ["b"]})).findings == []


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
    (error,) = strictly(write).findings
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
    (error,) = strictly(claim("a", "c", WWW, sharedWith={"namespaceSelector": selector})).findings
    assert says in error["message"]
