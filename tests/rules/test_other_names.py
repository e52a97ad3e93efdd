"""The names that a route asks for outside its rules: aliases, DNS records and certificates."""

import json

import pytest

from claimkeeper.rules.routes.kinds.reading import MAX_ENTRIES
from claimkeeper.rules.routes.rule import RouteRule
from tests.support import routes
from tests.support.routes import ALIAS, EXTERNAL_DNS, INGRESS

SOURCES = RouteRule.parse([], [], extra_kinds=routes.EXTRA_KINDS_JSON).sources
A = {"rules": [{"host": "a.com"}]}
TARGET = {"external-dns.kubernetes.io/target": "192.0.2.1"}
ALB = "alb.ingress.kubernetes.io/conditions.web"
HAPROXY = [
    f"{prefix}/{key}"
    for prefix in ("haproxy-ingress.github.io", "ingress.kubernetes.io")
    for key in ("server-alias", "redirect-from")
]


def mentions(key, spec, annotations=None):
    return SOURCES[key].names({"metadata": {"annotations": annotations}, "spec": spec})


def names(key, spec, annotations=None):
    """A name that is not served is in brackets."""
    found = sorted(mentions(key, spec, annotations).items())
    return " ".join(name if mention.serves else f"({name})" for name, mention in found)


@pytest.mark.parametrize("key", [*routes.CATALOGUE, routes.SITE])
def test_every_kind_asks_dns_for_the_names_in_its_annotations(key):
    annotations = {
        "external-dns.alpha.kubernetes.io/hostname": " A.com. , *.b.com,\n",
        "external-dns.alpha.kubernetes.io/internal-hostname": "c.com",
        "external-dns.kubernetes.io/hostname": "d.com",
        "external-dns.kubernetes.io/internal-hostname": "e.com",
    }
    found = names(key, {"parentRefs": [routes.MESH_SERVICE]}, annotations)
    assert found == "(*.b.com) (a.com) (c.com) (d.com) (e.com)"


def test_a_dns_annotation_that_cannot_be_read_is_a_catch_all_that_names_it():
    found = mentions(routes.SERVICE, {}, {EXTERNAL_DNS: "a .com"})
    assert found["*"].remedy.startswith(f'the annotation {EXTERNAL_DNS} has "a .com", which is not')
    assert not mentions(routes.SERVICE, {}, {EXTERNAL_DNS: ""} | TARGET)


@pytest.mark.parametrize(
    "key",
    [ALIAS, "konghq.com/host-aliases", "appgw.ingress.kubernetes.io/hostname-extension", *HAPROXY],
)
def test_an_alias_is_served_and_asked_for_whole(key):
    found = mentions(INGRESS, A, {key: "B.com, a.com"})
    assert {name: (one.serves, one.whole) for name, one in found.items()} == dict.fromkeys(
        ("a.com", "b.com"), (True, ("metadata", "annotations", key))
    )
    for pattern in ("b.*", "b?.com", "*b.com"):
        assert key in mentions(INGRESS, A, {key: pattern})["*"].remedy


@pytest.mark.parametrize("key", routes.GATEWAY_KINDS)
def test_kong_takes_aliases_on_gateway_routes_too(key):
    aliases = {"konghq.com/host-aliases": "b.com"}
    assert names(key, {"hostnames": ["a.com"]}, aliases) == "a.com b.com"


@pytest.mark.parametrize("key", [f"{key}-regex" for key in HAPROXY])
def test_a_pattern_of_haproxy_is_a_catch_all_however_plain(key):
    assert f"{key} is a pattern" in mentions(INGRESS, A, {key: "b.com"})["*"].remedy
    assert names(INGRESS, A, {key: ""}) == "a.com"


@pytest.mark.parametrize("value", ["tRue", "TRUE", "T", "1"])
def test_the_www_redirect_is_on_in_any_letter_case(value):
    on = {"nginx.ingress.kubernetes.io/from-to-www-redirect": value}
    assert names(INGRESS, A, on) == "a.com www.a.com"


def hosts(**config):
    return json.dumps([{"field": "host-header", "hostHeaderConfig": config}])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (hosts(values=["B.com", "*.c.com"]), "*.c.com a.com b.com"),
        ('[{"Field": "host-header", "HostHeaderConfig": {"Values": ["b.com"]}}]', "a.com b.com"),
        ('[{"ho\u017ftHeaderConfig": {"values": ["b.com"]}}]', "a.com b.com"),
        ('[{"field": "path-pattern", "pathPatternConfig": {"values": ["/*"]}}]', "a.com"),
        (hosts(values=["b?.com"]), "* a.com"),
        (hosts(regexValues=["^b$"]), "* a.com"),
        (hosts(values=["b.com"], regexValues=["^b$"]), "* a.com b.com"),
        (hosts(values=["b.com"], Values=[]), "* a.com"),
        ('[{"field": "host-header", "values": ["b.com"]}]', "* a.com"),
        *((text, "* a.com") for text in ("", "{}", "[", "[" * 100_000, "[" + "1" * 5000 + "]")),
    ],
    ids=range(14),
)
def test_the_conditions_of_a_load_balancer(text, expected):
    assert names(INGRESS, A, {ALB: text}) == expected
    assert all(
        ALB in one.remedy for one in mentions(INGRESS, A, {ALB: text}).values() if one.remedy
    )


def test_the_limit_of_entries_holds_for_annotations_too():
    found = mentions(routes.SERVICE, {}, {EXTERNAL_DNS: "," * MAX_ENTRIES})
    assert f"past {MAX_ENTRIES} list entries" in found["*"].remedy
    assert not mentions(routes.SERVICE, {}, {EXTERNAL_DNS: "," * (MAX_ENTRIES - 1)})


def test_a_certificate_asks_for_its_exact_hosts_and_for_none_of_its_wildcards():
    rules = [{"host": host} for host in ("a.com", "x.y.b.com", "c.com")]
    found = mentions(INGRESS, {"rules": rules, "tls": [{"hosts": ["*.b.com", "a.com", "d.com"]}]})
    at = ("spec", "tls", 0, "hosts")
    assert {name: (one.serves, one.whole) for name, one in found.items()} == {
        "a.com": (True, (*at, 1)),
        "x.y.b.com": (True, None),
        "c.com": (True, None),
        "d.com": (False, (*at, 2)),
    }


@pytest.mark.parametrize(
    ("key", "matcher"), [(routes.INGRESS_ROUTE, "Host"), (routes.INGRESS_ROUTE_TCP, "HostSNI")]
)
def test_traefik_asks_for_its_domains_and_with_a_target_for_each_host_in_the_text(key, matcher):
    match = f'{matcher}(`a.com`) && Other("{matcher} (`c.com`, `d.com`)")'
    domains = [{"main": "b.com", "sans": ["*.b.com", "www.b.com"]}]
    spec = {"routes": [{"match": match}], "tls": {"domains": domains}}
    assert names(key, spec) == "a.com (b.com) (www.b.com)"
    assert names(key, spec, TARGET) == "a.com (b.com) (c.com) (d.com) (www.b.com)"


def test_a_bracket_in_a_matchers_argument_hides_no_host_from_dns():
    spec = {"routes": [{"match": 'Host(`a.com`) && Path("Host(`(x)`, `b.com`)")'}]}
    assert "(b.com)" in names(routes.INGRESS_ROUTE, spec, TARGET)


def test_a_virtual_service_of_the_mesh_asks_dns_for_its_hosts_if_it_has_a_target():
    spec = {"hosts": ["reviews", "a.com"]}
    assert names(routes.VIRTUAL_SERVICE, spec) == ""
    assert names(routes.VIRTUAL_SERVICE, spec, TARGET) == "(a.com)"


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("WWW.a.com.", "CNAME", "(www.a.com)"),
        ("*.a.com", "A", "(*.a.com)"),
        ("a.com", "TXT", "(a.com)"),
        ("_dmarc.a.com", "TXT", "(_dmarc.a.com)"),
        ("_sip._tcp.a.com", "SRV", "(_sip._tcp.a.com)"),
        ("_ACME-challenge.www.a.com", "TXT", "(www.a.com)"),
        ("_acme-challenge.www.a.com", "NS", "(www.a.com)"),
        ("b.a.com", "NS", "(*.b.a.com) (b.a.com)"),
        ("@", "A", "*"),
    ],
)
def test_a_dns_endpoint(name, kind, expected):
    spec = {"endpoints": [{"dnsName": name, "recordType": kind, "targets": ["z.com"]}]}
    assert names(routes.DNS_ENDPOINT, spec) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"host": "www.a.com", "wildcardPolicy": "None"}, "www.a.com"),
        ({"host": "www.a.com", "wildcardPolicy": "Subdomain"}, "*.a.com www.a.com"),
        ({"host": "www.a.com", "subdomain": "web"}, "www.a.com"),
        ({"subdomain": "web"}, "*"),
        ({}, ""),
    ],
)
def test_an_openshift_route(spec, expected):
    assert names(routes.OPENSHIFT_ROUTE, spec) == expected


def test_a_virtual_server_of_big_ip_has_aliases():
    assert names(routes.BIG_IP_SERVER, {"host": "a.com", "hostAliases": ["b.com"]}) == "a.com b.com"


def test_a_domain_mapping_asks_for_its_own_name():
    (remedy,) = (
        one.remedy
        for one in SOURCES[routes.DOMAIN_MAPPING].names({"metadata": {"name": "a b"}}).values()
    )
    assert remedy.startswith('metadata.name has "a b"')


def test_a_kind_knows_the_keys_that_it_reads():
    keys = (ALIAS, ALB, routes.PATH_MATCHER.upper(), ALB.replace("conditions", "actions"), "note")
    assert list(map(SOURCES[INGRESS].reads, keys)) == [True, True, True, False, False]
