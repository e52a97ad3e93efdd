"""What an object of each kind asks for."""

import pytest

from claimkeeper.rules.routes.kinds.catalogue import INGRESSES, STANDARD_KINDS, route_source
from claimkeeper.rules.routes.kinds.reading import Mention
from claimkeeper.rules.takoform.holding import Asked, asked_by
from claimkeeper.rules.takoform.hostnames import InvalidHostname
from claimkeeper.rules.takoform.kinds import Kind

HOSTS = {"hostnames": ["*.a.com", "intranet", "*.a.com"]}
MESH = {"group": "", "kind": "Service", "name": "shop"}


def test_a_domain_asks_for_its_canonical_hostname():
    assert asked_by(Kind.DOMAIN, {"hostname": "WWW.Example.com."}) == Asked("www.example.com")
    with pytest.raises(InvalidHostname):
        asked_by(Kind.DOMAIN, {"hostname": "*.example.com"})


def test_a_consumer_asks_for_its_queue_and_its_edge():
    spec = {"queue": {"name": "a"}, "deadLetterQueue": {"name": "b"}}
    assert asked_by(Kind.CONSUMER, spec) == Asked("a", "b")


def test_an_ingress_asks_for_each_host_of_its_rules_once_and_of_its_tls():
    spec = {"rules": [{"host": "a.com"}, {"host": "a.com"}], "tls": [{"hosts": ["b.com"]}]}
    tls = ("spec", "tls", 0, "hosts", 0)
    assert INGRESSES.names({"spec": spec}) == {
        "a.com": Mention(("spec", "rules", 0, "host")),
        "b.com": Mention(tls, serves=False, whole=tls),
    }


@pytest.mark.parametrize("source", STANDARD_KINDS[1:], ids=lambda source: source.kind)
@pytest.mark.parametrize(
    ("parents", "asks"),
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
def test_a_route_asks_for_its_hostnames_unless_a_mesh_has_all_its_parents(source, parents, asks):
    found = list(source.names({"spec": HOSTS | {"parentRefs": parents}}))
    assert found == (["*.a.com", "intranet"] if asks else [])


@pytest.mark.parametrize("source", STANDARD_KINDS[1:], ids=lambda source: source.kind)
@pytest.mark.parametrize(("scope", "asks"), [("All", True), ("None", False), ("", False)])
def test_a_mesh_route_asks_for_its_hostnames_if_it_uses_default_gateways(source, scope, asks):
    spec = HOSTS | {"parentRefs": [MESH], "useDefaultGateways": scope}
    assert bool(source.names({"spec": spec})) == asks


@pytest.mark.parametrize(
    "spec",
    [None, [], {"rules": "a", "hostnames": "a", "queue": "a"}, {"rules": [1], "hostnames": [1]}],
)
def test_a_spec_of_another_shape_asks_for_no_name(spec):
    assert asked_by(Kind.DOMAIN, spec) is asked_by(Kind.CONSUMER, spec) is None
    for source in STANDARD_KINDS:
        assert source.names({"spec": spec}).keys() <= {"*"}


def test_a_route_is_known_by_its_group_and_kind_in_any_version():
    assert route_source("gateway.networking.k8s.io/v1alpha3", "TLSRoute").plural == "tlsroutes"
    assert route_source("example.com/v1", "Ingress") is None
