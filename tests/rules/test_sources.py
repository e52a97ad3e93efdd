"""What an object of each kind claims."""

import pytest

from claimkeeper.rules.routes.kinds.catalogue import INGRESSES, STANDARD_KINDS, route_source
from claimkeeper.rules.takoform.holding import CONSUMERS, DOMAINS, Asked
from claimkeeper.rules.takoform.hostnames import InvalidHostname

HOSTS = {"hostnames": ["*.a.com", "intranet", "*.a.com"]}
MESH = {"group": "", "kind": "Service", "name": "shop"}


def test_a_domain_claims_its_canonical_hostname():
    assert DOMAINS.claims({"hostname": "WWW.Example.com."}) == {
        Asked("www.example.com"): ("hostname",)
    }
    with pytest.raises(InvalidHostname):
        DOMAINS.claims({"hostname": "*.example.com"})


def test_a_consumer_claims_its_queue_and_its_edge():
    spec = {"queue": {"name": "a"}, "deadLetterQueue": {"name": "b"}}
    assert list(CONSUMERS.claims(spec)) == [Asked("a", "b")]


def test_an_ingress_claims_each_host_of_its_rules_once_and_none_of_its_tls():
    rules = [{"http": {}}, {"host": "a.com"}, {"host": ""}, {"host": "a.com"}]
    spec = {"rules": rules, "tls": [{"hosts": ["b.com"]}]}
    assert INGRESSES.claims(spec) == {Asked("a.com"): ("rules", 1, "host")}


@pytest.mark.parametrize(
    "spec",
    [
        None,
        {"rules": "a.com"},
        {"rules": [None, "a.com", {}, {"host": ""}, {"host": ["a.com"]}, {"host": 1}]},
        {"rules": [{"host": "b.com"}, {"host": "a.com"}, {"host": "b.com"}]},
    ],
)
def test_the_quick_reading_of_an_ingress_gives_the_same_names(spec):
    assert INGRESSES.hostnames({"spec": spec}) == tuple(INGRESSES.names({"spec": spec}))


@pytest.mark.parametrize("source", STANDARD_KINDS[1:], ids=lambda source: source.kind)
@pytest.mark.parametrize(
    ("parents", "claims"),
    [
        ([], True),
        ([{"name": "gateway"}], True),
        ([MESH, {"name": "gateway"}], True),
        ([{"kind": "Service", "name": "of-the-gateway-group"}], True),
        ([MESH, MESH | {"group": "core"}], False),
        ([{"group": "policy.linkerd.io", "kind": "EgressNetwork"}, MESH], False),
        ([{"group": "policy.linkerd.io", "kind": "Server"}], False),
        ([{"group": "networking.istio.io", "kind": "ServiceEntry"}], False),
        ([{"group": "networking.istio.io", "kind": "Gateway"}], True),
        ([{"kind": "ServiceEntry"}], True),
    ],
)
def test_a_route_claims_its_hostnames_unless_a_mesh_has_all_its_parents(source, parents, claims):
    found = [claim.subject for claim in source.claims(HOSTS | {"parentRefs": parents})]
    assert found == (["*.a.com", "intranet"] if claims else [])


@pytest.mark.parametrize("source", STANDARD_KINDS[1:], ids=lambda source: source.kind)
@pytest.mark.parametrize(("scope", "claims"), [("All", True), ("None", False), ("", False)])
def test_a_mesh_route_claims_its_hostnames_if_it_uses_default_gateways(source, scope, claims):
    spec = HOSTS | {"parentRefs": [MESH], "useDefaultGateways": scope}
    assert bool(source.claims(spec)) == claims


@pytest.mark.parametrize("source", [CONSUMERS, *STANDARD_KINDS], ids=lambda source: source.kind)
@pytest.mark.parametrize(
    "spec",
    [None, [], {"rules": "a", "hostnames": "a", "queue": "a"}, {"rules": [1], "hostnames": [1]}],
)
def test_a_spec_of_another_shape_claims_nothing(source, spec):
    assert source.claims(spec) == {}


def test_a_route_is_known_by_its_group_and_kind_in_any_version():
    assert route_source("gateway.networking.k8s.io/v1alpha3", "TLSRoute").plural == "tlsroutes"
    assert route_source("example.com/v1", "Ingress") is None
