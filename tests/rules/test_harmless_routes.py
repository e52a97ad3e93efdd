"""The routes that take no request from a name's holder, and those that nearly are such."""

import copy

import pytest

from claimkeeper.rules.routes.rule import RouteRule
from tests.support import routes
from tests.support.routes import ALIAS, EXEMPT_CLASS, EXTERNAL_DNS, HTTP_ROUTE, INGRESS
from tests.support.routes import VIRTUAL_SERVICE as ISTIO

SOURCES = RouteRule.parse([], [], exempt_classes=[EXEMPT_CLASS]).sources
CHALLENGES = "/.well-known/acme-challenge/"
PATH = CHALLENGES + "LoqXcYV8q5ONbJQxbmR7SCTNo3tiAXDfowyjxAjEuX0"
RULE = {"host": "a.com", "http": {"paths": [{"path": PATH, "pathType": "Exact", "backend": {}}]}}
MATCH = {"path": {"type": "Exact", "value": PATH}}
BACKEND = {"group": "", "kind": "Service", "name": "solver", "port": 8089, "weight": 1}
SOLVERS = {
    INGRESS: {"ingressClassName": "istio", "rules": [RULE]},
    HTTP_ROUTE: {
        "parentRefs": [routes.GATEWAY],
        "hostnames": ["a.com"],
        "rules": [{"matches": [MATCH], "backendRefs": [BACKEND]}],
    },
    ISTIO: {
        "hosts": ["a.com"],
        "gateways": ["shared"],
        "exportTo": ["*"],
        "http": [{"match": [{"uri": {"exact": PATH}}], "route": [{"destination": {}}]}],
    },
}
INGRESS_PATH = ("spec", "rules", 0, "http", "paths", 0)
PATHS = {
    INGRESS: (*INGRESS_PATH, "path"),
    HTTP_ROUTE: ("spec", "rules", 0, "matches", 0, "path", "value"),
    ISTIO: ("spec", "http", 0, "match", 0, "uri", "exact"),
}


def solver(kind, *changes):
    """Each change is a field and its new value."""
    annotations = {"nginx.ingress.kubernetes.io/whitelist-source-range": "0.0.0.0/0,::/0"}
    meta = {"namespace": "edge", "labels": {routes.SOLVER: "true"}, "annotations": annotations}
    body = copy.deepcopy({"metadata": meta, "spec": SOLVERS[kind]})
    for (*parents, last), value in changes:
        part = body
        for key in parents:
            part = part[key]
        part[last] = value
    return SOURCES[kind].read(body)


@pytest.mark.parametrize("kind", SOLVERS)
def test_a_solver_is_known_and_still_lists_its_name(kind):
    found = solver(kind)
    assert (found.solver, list(found.names)) == (True, ["a.com"])


@pytest.mark.parametrize("kind", SOLVERS)
def test_no_other_path_label_or_annotation_makes_a_solver(kind):
    paths = ("/", CHALLENGES, f"{PATH}/../../../a", f"{CHALLENGES}.*", f"{PATH}\n", f"/a{PATH}")
    for change in (
        *((PATHS[kind], path) for path in paths),
        (("metadata", "labels"), {}),
        (("metadata", "labels", routes.SOLVER), "false"),
        *(
            (("metadata", "annotations", key), "a.com")
            for key in (EXTERNAL_DNS, ALIAS, "nginx.ingress.kubernetes.io/server-snippet")
        ),
    ):
        assert not solver(kind, change).solver, change


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (INGRESS, ("rules",), [RULE, RULE]),
        (INGRESS, ("rules", 0, "host"), "*.a.com"),
        (INGRESS, ("rules", 0, "host"), ""),
        (INGRESS, ("rules", 0, "http", "paths"), RULE["http"]["paths"] * 2),
        (INGRESS, ("rules", 0, "http", "paths", 0, "pathType"), "Prefix"),
        (INGRESS, ("defaultBackend",), {}),
        (INGRESS, ("tls",), [{"secretName": "any"}]),
        (HTTP_ROUTE, ("hostnames",), []),
        (HTTP_ROUTE, ("hostnames",), ["a.com", "b.com"]),
        (HTTP_ROUTE, ("rules",), [*SOLVERS[HTTP_ROUTE]["rules"], {}]),
        (HTTP_ROUTE, ("rules", 0, "matches"), [MATCH, {}]),
        (HTTP_ROUTE, ("rules", 0, "matches", 0, "path", "type"), "RegularExpression"),
        (HTTP_ROUTE, ("rules", 0, "filters"), [{"type": "ExtensionRef"}]),
        (HTTP_ROUTE, ("rules", 0, "backendRefs", 0, "filters"), [{"type": "ExtensionRef"}]),
        (ISTIO, ("hosts",), ["a.com", "reviews"]),
        (ISTIO, ("tcp",), [{}]),
        (ISTIO, ("http",), [*SOLVERS[ISTIO]["http"], {}]),
        (ISTIO, ("http", 0, "delegate"), {"name": "other"}),
        (ISTIO, ("http", 0, "match", 0, "uri"), {"prefix": PATH}),
    ],
)
def test_a_solver_with_anything_more_is_an_ordinary_route(kind, field, value):
    assert not solver(kind, (("spec", *field), value)).solver


def test_a_path_that_may_be_a_prefix_needs_a_whole_token():
    older = (*INGRESS_PATH, "pathType"), "ImplementationSpecific"
    assert solver(INGRESS, older).solver
    assert not solver(INGRESS, older, (PATHS[INGRESS], f"{CHALLENGES}L")).solver


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        (HTTP_ROUTE, {"parentRefs": [routes.GATEWAY, {"name": "own"}]}, {"gateways", "shop"}),
        (HTTP_ROUTE, {"parentRefs": [routes.GATEWAY | {"kind": "ListenerSet"}]}, set()),
        (HTTP_ROUTE, {"parentRefs": [routes.MESH_SERVICE | {"namespace": "a"}]}, set()),
        (routes.LISTENER_SET, {"parentRef": routes.GATEWAY}, {"gateways"}),
        (ISTIO, {"gateways": ["mesh", "a/edge", "edge.b.svc.cluster.local"]}, {"a", "b"}),
        (ISTIO, {"gateways": ["./edge"], "http": [{"match": [{"gateways": ["x"]}]}]}, {"shop"}),
        (ISTIO, {"gateways": [f"n{n}/edge" for n in range(99)]}, {f"n{n}" for n in range(32)}),
        (INGRESS, {"rules": [RULE]}, set()),
    ],
)
def test_the_namespaces_of_a_routes_gateways(kind, spec, expected):
    body = {"metadata": {"namespace": "shop"}, "spec": spec}
    assert SOURCES[kind].read(body).gateways == expected


def test_the_redirect_to_https_asks_for_nothing_as_it_is_written_or_stored():
    full = {"scheme": "https", "port": 443, "statusCode": 301}
    stored = routes.redirect(
        "edge",
        "web",
        matches=[{"path": {"type": "PathPrefix", "value": "/"}}],
        filters=[{"type": "RequestRedirect", "requestRedirect": full}],
    )
    stored["spec"]["parentRefs"][0] |= {"kind": "Gateway", "namespace": "edge"}
    for body in (routes.redirect("edge", "web"), stored):
        assert SOURCES[HTTP_ROUTE].hostnames(body) == ()


@pytest.mark.parametrize(("why", "body"), routes.near_redirects("edge", "web").items())
def test_a_near_redirect_is_a_catch_all(why, body):
    assert SOURCES[HTTP_ROUTE].hostnames(body) == ("*",), why


def test_a_redirect_asks_for_the_names_that_it_lists():
    body = routes.redirect("edge", "web")
    body["metadata"]["annotations"] = {EXTERNAL_DNS: "b.com"}
    assert SOURCES[HTTP_ROUTE].hostnames(body) == ("b.com",)
    body["spec"]["hostnames"] = ["a.com"]
    assert SOURCES[HTTP_ROUTE].hostnames(body) == ("a.com", "b.com")


@pytest.mark.parametrize(
    ("named", "annotations", "expected"),
    [
        (EXEMPT_CLASS, {}, ""),
        (EXEMPT_CLASS, {"kubernetes.io/ingress.class": EXEMPT_CLASS, ALIAS: "b.com"}, ""),
        (EXEMPT_CLASS, {EXTERNAL_DNS: "b.com"}, "b.com"),
        (EXEMPT_CLASS, {"external-dns.alpha.kubernetes.io/target": "z.com"}, "a.com c.com"),
        (EXEMPT_CLASS, {"kubernetes.io/ingress.class": "nginx"}, "a.com * c.com"),
        (EXEMPT_CLASS, {"kubernetes.io/ingress.class": ""}, "a.com * c.com"),
        (EXEMPT_CLASS, {"projectcontour.io/ingress.class": "contour"}, "a.com * c.com"),
        (None, {"kubernetes.io/ingress.class": EXEMPT_CLASS}, "a.com * c.com"),
        ("nginx", {"kubernetes.io/ingress.class": EXEMPT_CLASS}, "a.com * c.com"),
    ],
)
def test_an_ingress_of_an_exempt_class(named, annotations, expected):
    spec = {"rules": [{"host": "a.com"}, {}], "tls": [{"hosts": ["c.com"]}]}
    body = routes.of_class({"metadata": {"annotations": annotations}, "spec": spec}, named)
    assert " ".join(SOURCES[INGRESS].names(body)) == expected


def test_no_class_is_exempt_by_default_and_one_must_have_a_name():
    body = routes.of_class(routes.ingress("shop", "web"), EXEMPT_CLASS)
    assert RouteRule().sources[INGRESS].hostnames(body) == ("*",)
    with pytest.raises(ValueError, match="is not an IngressClass's name"):
        RouteRule.parse([], [], exempt_classes=[""])
