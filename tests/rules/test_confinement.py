"""The proof that a route keeps to its paths. In tests/traffic, a real Traefik checks it too."""

import pytest

from claimkeeper.rules.routes.kinds.catalogue import catalogue
from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.kinds.paths import MAX_PATH, MAX_PATHS, Reach, confinement
from claimkeeper.rules.routes.kinds.reading import MAX_ENTRIES
from tests.support import routes
from tests.support.routes import HTTP_ROUTE, INGRESS, INGRESS_ROUTE

SOURCES = {source.key: source for source in catalogue()}
HOST, OWN = "api.a.com", "own.b.com"
ON_HOST = f"Host(`{HOST}`)"
NGINX, TRAEFIK = "nginx.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/"


def rule(*paths, host=HOST, kind="Prefix"):
    return {"host": host, "http": {"paths": [{"path": path, "pathType": kind} for path in paths]}}


def ingress(*paths, **spec):
    return INGRESS, {"rules": [rule(*paths)]} | spec


def match(path, kind="PathPrefix", **more):
    return {"path": {"type": kind, "value": path}, **more}


def http_route(*paths, **more):
    """`more` goes into its one rule."""
    return HTTP_ROUTE, {"hostnames": [HOST], "rules": [{"matches": list(map(match, paths))} | more]}


def ingress_route(*matches, **spec):
    return INGRESS_ROUTE, {"routes": [{"match": one} for one in matches]} | spec


def by_prefixes(*paths):
    return ingress_route(*(f"{ON_HOST} && PathPrefix(`{path}`)" for path in paths))


def reaches(route, annotations=None):
    key, spec = route
    return confinement(SOURCES[key], {"metadata": {"annotations": annotations}, "spec": spec})


def reach(route, annotations=None):
    return reaches(route, annotations)[HOST]


each_kind = pytest.mark.parametrize("make", [ingress, http_route, by_prefixes])


@each_kind
def test_paths_are_sorted_without_repeats_and_keep_their_case(make):
    route = make("/orders/v1.2", "/Pay", "/orders/v1.2", "/a/..b/~c_d-")
    assert reach(route) == Reach(("/Pay", "/a/..b/~c_d-", "/orders/v1.2"))


def test_a_trailing_slash_counts_only_where_every_controller_compares_text():
    exact = INGRESS, {"rules": [rule("/pay/", kind="Exact")]}
    for route in (ingress("/pay/"), exact, http_route("/pay/")):
        assert reach(route).paths == ("/pay",)
    assert reach(by_prefixes("/pay/")).paths == ("/pay/",)


@each_kind
@pytest.mark.parametrize(
    "path",
    [
        *("", "/", "orders", "//orders", "/orders//", "/orders/..", "/orders/../x", "/orders/./x"),
        *("/orders/%2e%2e", "/orders|/x", "/orders/*", "/orders/{x}", "/orders?", "/orders;x"),
        *("/orders x", "/orders\n", "/orders/..\n", "/orders\\..", "/orders/:id", "/ordérs"),
        "/orders`) || PathPrefix(`/",
    ],
)
def test_one_path_that_is_not_plain_is_enough(make, path):
    assert reaches(make("/orders", path)).get(HOST, Reach(fault="missing")).fault


@each_kind
def test_past_a_limit_the_fault_states_it(make):
    many = [f"/p{n}" for n in range(MAX_PATHS + 1)]
    assert len(reach(make(*many[1:])).paths) == MAX_PATHS
    assert f"more than {MAX_PATHS} paths" in reach(make(*many)).fault
    longest = "/".ljust(MAX_PATH, "a")
    assert reach(make(longest)).paths == (longest,)
    assert f"at most {MAX_PATH} " in reach(make(longest + "a")).fault


def test_lists_that_hold_no_names_are_bounded_too():
    filters = [{"type": "CORS"}] * MAX_ENTRIES
    assert f"past {MAX_ENTRIES} " in reach(http_route("/orders", filters=filters)).fault


def extension(group, kind):
    return [{"type": "ExtensionRef", "extensionRef": {"group": group, "kind": kind, "name": "x"}}]


SNIPPETS = extension("gateway.nginx.org", "SnippetsFilter")
ORDERS = f"{ON_HOST} && PathPrefix(`/orders`)"


@pytest.mark.parametrize(
    ("route", "field"),
    [
        (ingress("/orders", defaultBackend={"service": {}}), 'spec has "defaultBackend"'),
        (ingress("/orders", tls=[{"hosts": [HOST]}]), 'spec has "tls"'),
        (ingress("/orders", tls=[{"secretName": "any"}]), 'spec has "tls"'),
        (ingress(rules=[rule("/orders"), {"host": HOST}]), "spec.rules[1].http.paths "),
        (ingress(rules=[rule("/orders"), rule("/", host="*.a.com")]), "spec.rules[1].host "),
        (ingress(rules=[rule("/orders"), rule("/", host="")]), "spec.rules[1] "),
        (
            ingress(rules=[rule("/orders"), rule("/", host="API.a.com.")]),
            "spec.rules[1].http.paths[0].path ",
        ),
        (
            ingress(rules=[rule("/orders", kind="ImplementationSpecific")]),
            "spec.rules[0].http.paths[0].pathType ",
        ),
        ((HTTP_ROUTE, {"hostnames": [HOST]}), "spec.rules "),
        (http_route(), "spec.rules[0].matches "),
        (http_route(matches=[match("/orders"), {"method": "GET"}]), "spec.rules[0].matches[1]."),
        (http_route(matches=[match("/orders", "RegularExpression")]), "spec.rules[0].matches[0]."),
        (http_route(matches=[match("/orders", orElse={})]), "spec.rules[0].matches[0] "),
        (
            http_route(matches=[match("/orders", headers=[{"name": "a`", "value": "b"}])]),
            "spec.rules[0].matches[0].headers[0].name ",
        ),
        (
            http_route(matches=[match("/orders", headers=[{"name": "a", "value": "`"}])]),
            "spec.rules[0].matches[0].headers[0].value ",
        ),
        (http_route("/orders", filters=SNIPPETS), "spec.rules[0].filters[0] "),
        (http_route("/orders", filters=[{"type": "New"}]), "spec.rules[0].filters[0] "),
        (http_route("/orders", backendRefs=[{"filters": SNIPPETS}]), "spec.rules[0].backendRefs"),
        (http_route("/orders", backendRefs=[{"kind": "HTTPRoute"}]), "spec.rules[0].backendRefs"),
        (ingress_route(ORDERS, ON_HOST), "spec.routes[1].match "),
        (ingress_route(f"{ORDERS} || {ON_HOST}"), "spec.routes[0].match "),
        (ingress_route(f"{ON_HOST} && !PathPrefix(`/orders`)"), "spec.routes[0].match "),
        (ingress_route(f"{ON_HOST} && PathRegexp(`^/orders`)"), "spec.routes[0].match "),
        (ingress_route(f"{ON_HOST} && Path(`/orders`, `/`)"), "spec.routes[0].match "),
        (ingress_route(rf'{ON_HOST} && Path("/orders/\x2e.")'), "spec.routes[0].match "),
        (ingress_route(ORDERS, "Path(`/x`)"), "spec.routes[1].match "),
        (ingress_route(ORDERS, r"HostRegexp(`^.+\.a\.com$`)"), "spec.routes[1].match "),
        (ingress_route(ORDERS, tls={"options": {"name": "lax"}}), "spec.tls "),
        (ingress_route(ORDERS, tls={"certResolver": "acme"}), "spec.tls "),
        (ingress_route(ORDERS, parentRefs=[{"name": "strips"}]), 'spec has "parentRefs"'),
    ],
)
def test_a_fault_names_the_field_and_a_remedy(route, field):
    paths, fault = reach(route)
    assert (paths, fault[: len(field)]) == ((), field)
    assert "; " in fault


@pytest.mark.parametrize(
    "route",
    [
        ingress("/orders", ingressClassName="traefik", tls=[]),
        ingress(rules=[rule("/orders", kind="Exact"), rule("/", host=OWN)]),
        http_route(matches=[{"path": {"value": "/orders"}, "method": "GET"}], timeouts={}),
        http_route("/orders", filters=[{"type": "URLRewrite"}], backendRefs=[{"name": "web"}]),
        http_route("/orders", filters=extension("traefik.io", "Middleware")),
        ingress_route(ORDERS, f"Host(`{OWN}`)", tls={}, entryPoints=["websecure"]),
        ingress_route(f"PathPrefix(`/o`) && {ORDERS} && (Method(`GET`) || !Path(`/orders/x`))"),
        ingress_route(f'!(!{ON_HOST} || !pathprefix("/orders"))'),
        (INGRESS_ROUTE, {"routes": [{"match": ORDERS, "priority": 9, "middlewares": [{}]}]}),
    ],
)
def test_what_is_harmless(route):
    assert reach(route) == Reach(("/orders",))


def test_each_host_has_its_own_reach():
    found = reaches(ingress(rules=[rule("/a"), rule("/b", host=OWN), rule("/c")]))
    assert found == {HOST: Reach(("/a", "/c")), OWN: Reach(("/b",))}


@each_kind
@pytest.mark.parametrize(
    ("key", "value", "confined"),
    [
        ("claimkeeper.takoform.com/claims", "shop/api", True),
        ("kubectl.kubernetes.io/last-applied-configuration", '{"a": "`;"}\n', True),
        ("owner", "orders; call us", True),
        (f"{TRAEFIK}router.middlewares", "orders-strip@kubernetescrd", True),
        (f"{TRAEFIK}router.middlewares", "a`) || Path(`/", False),
        (f"{NGINX}proxy-body-size", "8m", False),
        (f"{NGINX}enable-cors", "true", False),
        (f"{NGINX}allowlist-source-range", "192.0.2.0/24", False),
        (f"{NGINX}server-snippet", "return 200", False),
        (f"{NGINX}rewrite-target", "/", False),
        (f"{NGINX}ssl-passthrough", "true", False),
        (f"{NGINX}server-alias", OWN, False),
        (f"{TRAEFIK}router.pathmatcher", "PathRegexp", False),
        (f"{TRAEFIK}router.tls.options", "lax", False),
        (f"{TRAEFIK}Router.TLS.Options", "lax", False),
        ("external-dns.alpha.kubernetes.io/target", "192.0.2.1", False),
        (routes.EXTERNAL_DNS, HOST, False),
        ("unknown.example.com/key", "", False),
    ],
)
def test_an_annotation_has_to_be_known(make, key, value, confined):
    paths, fault = reach(make("/orders"), {key: value})
    assert (bool(paths), key in fault) == (confined, not confined)


@pytest.mark.parametrize("key", [routes.GRPC_ROUTE, routes.HTTP_PROXY, routes.INGRESS_ROUTE_TCP])
def test_another_kind_asks_for_the_whole_host(key):
    found = confinement(SOURCES[key], routes.route(key, "orders", "web", HOST))
    assert "asks for the whole host" in found[HOST].fault


def test_an_alias_asks_for_the_whole_host_whatever_its_key():
    """An administrator can have any annotation read as a list of hostnames."""
    given = ExtraKind("networking.k8s.io", "v1", "Ingress", "ingresses", annotations=("alias",))
    body = {"metadata": {"annotations": {"alias": HOST}}, "spec": ingress("/orders")[1]}
    assert confinement(catalogue([given])[0], body)[HOST].fault.startswith(
        "the annotation alias asks for"
    )
