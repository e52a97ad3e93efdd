"""The names of each kind of route."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claimkeeper.rules.routes.kinds.catalogue import STANDARD_KINDS, catalogue
from claimkeeper.rules.routes.kinds.reading import MAX_ENTRIES
from claimkeeper.rules.routes.rule import RouteRule
from tests.support import routes
from tests.support.routes import ALIAS, PATH_MATCHER

NESTED = {"group": "a.example", "version": "v1", "kind": "Site", "plural": "sites"}
NESTED |= {"fields": ["spec.host", "spec.rules[].hosts[]"], "annotations": ["a.example/hosts"]}
SITE = "Site.a.example"
SOURCES = {
    source.key: source
    for source in RouteRule.parse(
        [], [], extra_kinds=[*routes.EXTRA_KINDS_JSON, json.dumps(NESTED)]
    ).kinds
}
WWW = "nginx.ingress.kubernetes.io/from-to-www-redirect"
A = {"rules": [{"host": "a.com"}]}


def mentions(key, spec, annotations=None):
    return SOURCES[key].names({"metadata": {"annotations": annotations}, "spec": spec})


def names(key, spec, annotations=None):
    return " ".join(sorted(mentions(key, spec, annotations)))


def test_the_catalogue_begins_with_the_released_kinds():
    assert tuple(source.key for source in catalogue()) == routes.CATALOGUE
    assert routes.ALL_KINDS[:4] == tuple(source.key for source in STANDARD_KINDS)


@pytest.mark.parametrize("key", [*routes.CATALOGUE, routes.SITE])
@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("WWW.a.com.", "www.a.com"),
        ("*.a.com", "*.a.com"),
        ("a." * 126 + "b", "a." * 126 + "b"),
        *((odd, "*") for odd in ("a." * 126 + "bc", "*", "*a.com", "a.*", "a..com", "a.com:80")),
        *((odd, "*") for odd in ("a.com b.com", "a.com\nb.com", "\N{KELVIN SIGN}.com")),
    ],
    ids=lambda text: text[:12],
)
def test_a_name_has_one_spelling_and_odd_text_is_a_catch_all(key, written, name):
    found = SOURCES[key].names(routes.route(key, "shop", "web", written))
    assert list(found) == [name]
    assert bool(found[name].remedy) == (name == "*")


@pytest.mark.parametrize(
    ("spec", "annotations", "expected"),
    [
        ({"rules": [{"host": "a.com"}, {"http": {}}]}, {}, "* a.com"),
        ({"defaultBackend": {}}, {}, "*"),
        (A | {"defaultBackend": {}, "tls": [{"hosts": ["b.com", "*.c.com"]}]}, {}, "a.com b.com"),
        ({"rules": [{"host": "a.com", "http": {"paths": [{"path": "/`)"}]}}]}, {}, "* a.com"),
        (A, {ALIAS: "B.com, *.c.com,"}, "*.c.com a.com b.com"),
        (A, {ALIAS: r"b.com,~^www\d+\.c\.com$"}, "* a.com b.com"),
        (A, {ALIAS: ".c.com"}, "* a.com"),
        (A, {WWW: "True"}, "a.com www.a.com"),
        (A, {WWW: "false"}, "a.com"),
        ({"rules": [{"host": "www.a.com"}]}, {WWW: "1"}, "a.com www.a.com"),
        ({"rules": [{"host": "*.a.com"}]}, {WWW: "1"}, "*.a.com"),
        (A, {PATH_MATCHER: "PathRegexp"}, "a.com"),
        (A, {PATH_MATCHER: "Path(`/`) || Path"}, "* a.com"),
        (A, {PATH_MATCHER.replace("pathm", "PathM"): "!Path"}, "* a.com"),
    ],
)
def test_an_ingress(spec, annotations, expected):
    assert names(routes.INGRESS, spec, annotations) == expected


def test_a_mention_says_where_and_what_to_write():
    found = mentions(routes.INGRESS, {"rules": [{"host": "a.com"}, {}]}, {ALIAS: "b.com"})
    assert {name: mention[:2] for name, mention in found.items()} == {
        "a.com": (("spec", "rules", 0, "host"), ""),
        "*": (("spec", "rules", 1), "spec.rules[1] has no host, so it matches any; give it one"),
        "b.com": (("metadata", "annotations", ALIAS), ""),
    }


def matching(**match):
    return {"hostnames": ["a.com"], "rules": [{"matches": [match]}]}


@pytest.mark.parametrize("key", routes.GATEWAY_KINDS)
@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"parentRefs": [routes.GATEWAY]}, "*"),
        ({"hostnames": []}, "*"),
        ({"parentRefs": [routes.MESH_SERVICE]}, ""),
        ({"parentRefs": [routes.MESH_SERVICE], "hostnames": ["a.com"]}, ""),
        ({"parentRefs": [routes.MESH_SERVICE], "useDefaultGateways": "All"}, "*"),
        (matching(path={"value": "/"}, method="GET", headers=[{"value": "x"}]), "a.com"),
        (matching(path={"value": "`"}), "* a.com"),
        (matching(headers=[{"value": "`"}]), "* a.com"),
        (matching(queryParams=[{"value": "`"}]), "* a.com"),
        (matching(method={"service": "`"}), "* a.com"),
        (matching(method={"method": "`"}), "* a.com"),
    ],
)
def test_a_gateway_route(key, spec, expected):
    assert names(key, spec) == expected


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [("HTTP", "* a.com"), ("HTTPS", "* a.com"), ("TLS", "* a.com"), ("TCP", "a.com")],
)
def test_a_listener_without_a_hostname(protocol, expected):
    listeners = [{"protocol": "HTTP", "hostname": "a.com"}, {"protocol": protocol}]
    assert names(routes.LISTENER_SET, {"listeners": listeners}) == expected


def test_an_included_http_proxy_has_no_name():
    assert names(routes.HTTP_PROXY, {"routes": [{}]}) == ""


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"hosts": ["*"]}, ""),
        ({"hosts": ["a.com"], "gateways": ["mesh"]}, ""),
        ({"hosts": ["a.com"], "gateways": ["mesh", "edge"]}, "a.com"),
        ({"hosts": ["a.com"], "gateways": ["shop/mesh"]}, "a.com"),
        ({"hosts": ["a.com"], "http": [{"match": [{"gateways": ["edge"]}]}]}, "a.com"),
        ({"hosts": ["reviews", "a.com"], "gateways": ["edge"]}, "a.com"),
        ({"gateways": ["edge"], "tls": [{"match": [{"sniHosts": ["b.com"]}]}]}, "b.com"),
    ],
)
def test_a_virtual_service(spec, expected):
    assert names(routes.VIRTUAL_SERVICE, spec) == expected


@pytest.mark.parametrize(
    ("spec", "annotations", "expected"),
    [
        ({}, {}, ""),
        (None, None, ""),
        ({"host": "", "rules": [{}]}, {"a.example/hosts": ""}, ""),
        ({"host": "a.com", "rules": [{"hosts": ["b.com"]}]}, {}, "a.com b.com"),
        ({}, {"a.example/hosts": "a.com, b.com."}, "a.com b.com"),
        ({"host": ["a.com"]}, {}, "*"),
        ({"rules": {"hosts": ["a.com"]}}, {}, "*"),
    ],
)
def test_an_extra_kind(spec, annotations, expected):
    assert names(SITE, spec, annotations) == expected


@pytest.mark.parametrize(
    ("key", "spec", "keeps_all"),
    [
        (routes.INGRESS, lambda hosts: {"rules": [{"host": host} for host in hosts]}, True),
        (routes.HTTP_ROUTE, lambda hosts: {"hostnames": hosts}, True),
        (routes.LISTENER_SET, lambda hosts: {"listeners": [{"hostname": h} for h in hosts]}, False),
    ],
)
def test_past_the_limit_of_entries_an_object_is_a_catch_all(key, spec, keeps_all):
    hosts = [f"h{n}.com" for n in range(MAX_ENTRIES + 1)]
    assert list(mentions(key, spec(hosts[:-1]))) == hosts[:-1]
    found = mentions(key, spec(hosts))
    assert f"past {MAX_ENTRIES} list entries" in found["*"].remedy
    assert (hosts[0] in found, hosts[-1] in found) == (True, keeps_all)


KEYS = (
    *("rules", "host", "hosts", "http", "paths", "path", "hostnames", "parentRefs", "group"),
    *("kind", "matches", "match", "headers", "value", "method", "listeners", "hostname"),
    *("protocol", "routes", "virtualhost", "fqdn", "gateways", "tls", "sniHosts", "domains"),
    *("main", "sans", "endpoints", "dnsName", "recordType", "subdomain", "wildcardPolicy"),
    *("ingressClassName", "filters", "requestRedirect", "type", "namespace", "name", "uri"),
)
LEAVES = st.sampled_from([None, 0, 1.5, True, "", "a.com", "A b", "`", "Host(`a.com`)", "("])
SHAPES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.builds(dict.fromkeys, st.just(KEYS), inner)
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=8,
)


@given(SHAPES, SHAPES)
def test_no_shape_raises_or_gives_an_odd_name(spec, value):
    keys = {key for source in SOURCES.values() for key in source.annotations}
    annotated = {"annotations": dict.fromkeys((*sorted(keys), 1), value)}
    solver = {"labels": {routes.SOLVER: "true"}, "namespace": value}
    bodies = ({"spec": spec, "metadata": metadata} for metadata in (value, annotated, solver))
    for body in (spec, *bodies):
        for source in SOURCES.values():
            assert set(source.names(body)) <= {"a.com", "www.a.com", "*"}
