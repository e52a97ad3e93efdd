"""Which writes depend on claimkeeper. No replica runs, so exactly those writes fail."""

from itertools import product

import pytest

from claimkeeper.rules.routes.kinds.catalogue import route_source
from tests.support import objects, routes
from tests.support.api import eventually, path_of
from tests.support.routes import (
    GATEWAY,
    HTTP_ROUTE,
    INGRESS,
    MESH_SERVICE,
    ROUTE_KINDS,
    TLS_ROUTE,
    route,
)

pytestmark = pytest.mark.core

DOWN = ("replicas=0", "routes.mode=enforce", "routes.exemptNamespaces={kube-system,platform}")
# The longest list of rules or hostnames that a match condition compares one by one.
LONGEST = 2048
# Nearly as many rules as etcd can store in one Ingress.
MOST = 160_000

HOSTNAMES = [(), ("a.test",), ("a.test", "b.test"), ("b.test", "a.test", "a.test"), ("*.test",)]
PARENTS = [
    (),
    (GATEWAY,),
    (MESH_SERVICE,),
    (MESH_SERVICE | {"group": "core"},),
    (MESH_SERVICE, GATEWAY),
    ({"kind": "Service", "name": "of-the-gateway-group"},),
    tuple(
        {"group": group, "kind": kind, "name": "outside"}
        for group, kind in (
            ("policy.linkerd.io", "EgressNetwork"),
            ("policy.linkerd.io", "Server"),
            ("networking.istio.io", "ServiceEntry"),
        )
    ),
]


def shapes(kind):
    if kind == INGRESS:
        specs = [route(kind, "", "", *hostnames)["spec"] for hostnames in HOSTNAMES]
        tls = {"tls": [{"hosts": ["tls.test"]}]}
        return [*specs, {"rules": [{}]} | tls, {"rules": [{}, {"host": "a.test"}]}]
    both = [(names, (GATEWAY,)) for names in HOSTNAMES]
    if kind == HTTP_ROUTE:
        both += product(HOSTNAMES[:3], [one for one in PARENTS if one != (GATEWAY,)])
    specs = [route(kind, "", "", *names, parents=parents)["spec"] for names, parents in both]
    mesh = {"hostnames": ["a.test"], "parentRefs": [MESH_SERVICE]}
    specs += [mesh | {"useDefaultGateways": scope} for scope in ("All", "None")]
    return [*specs, {"hostnames": []}, {"hostnames": ["a.test"]}]


def bare(kind, name, hostnames):
    spec = {"hostnames": hostnames}
    if kind == INGRESS:
        spec = {"rules": [{"host": host} if host else {} for host in hostnames]}
    return route(kind, "default", name) | {"spec": spec}


def numbered(count):
    return [f"h{number}.example.com" for number in range(count)]


LARGE = [
    bare(INGRESS, "longest", numbered(LONGEST)),
    bare(TLS_ROUTE, "longest", numbered(LONGEST)),
    bare(INGRESS, "most", ["a", "b"] * (MOST // 2)),
]


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    """The routes are stored before the chart is installed."""
    with start_sandbox() as (box, api):
        routes.install_crds(api)
        api.store(objects.namespace("platform"), *LARGE)
        for kind in ROUTE_KINDS:
            api.store(route(kind, "default", "live", "a.test", "b.test"))
            for number, spec in enumerate(shapes(kind)):
                api.store(route(kind, "default", f"shape-{number}") | {"spec": spec})
        yield box, api


@pytest.fixture(scope="module")
def down(cluster):
    box, api = cluster
    box.install(*DOWN, "singleTenant=true", wait=False)
    for probe in (route(INGRESS, "default", "new", "a.test"), domain("A.test")):
        eventually(lambda probe=probe: api.create(probe, dry_run=True).code, 500)
    return api


def domain(hostname):
    return objects.domain("default", "new", hostname)


def called(reply):
    """The id of the webhook that the API server could not reach, or None if it tried none."""
    if reply.ok:
        return None
    _, failed, rest = reply.message.partition('failed calling webhook "')
    assert failed, reply.message[:500]
    return rest.partition(".claimkeeper.takoform.com")[0]


def replace(api, manifest, spec):
    change = [{"op": "replace", "path": "/spec", "value": spec}]
    path = f"{path_of(manifest)}?dryRun=All"
    return api.request("PATCH", path, change, "application/json-patch+json")


@pytest.mark.parametrize("kind", ROUTE_KINDS)
def test_a_route_calls_claimkeeper_exactly_when_its_source_finds_a_new_claim(down, kind):
    new = route(kind, "default", "new")
    claims = route_source(new["apiVersion"], kind).claims
    webhook = "validate-ingress" if kind == INGRESS else "validate-route"
    for spec in shapes(kind):
        expected = webhook if claims(spec) else None
        assert called(down.create(new | {"spec": spec}, dry_run=True)) == expected, spec
    for (number, old), spec in product(enumerate(shapes(kind)), shapes(kind)):
        expected = webhook if claims(spec).keys() - claims(old).keys() else None
        stored = route(kind, "default", f"shape-{number}")
        assert called(replace(down, stored, spec)) == expected, (old, spec)


def test_every_served_version_is_matched(down):
    older = route(HTTP_ROUTE, "default", "new", "a.test", version="v1beta1")
    assert called(down.create(older)) == "validate-route"
    assert down.get(older) is None


@pytest.mark.parametrize("kind", ROUTE_KINDS)
def test_with_every_replica_down_a_route_can_do_all_but_add_a_hostname(down, kind):
    stored = route(kind, "default", "live")
    assert called(down.patch(stored, routes.with_hostnames(stored, "a.test", "c.test")))
    assert routes.hostnames_of(down.get(stored)) == ["a.test", "b.test"]
    down.patch(stored, routes.with_hostnames(stored, "b.test")).stored()
    status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
    assert down.patch(stored, status, "/status").stored()["status"] == status["status"]
    down.patch(stored, {"metadata": {"annotations": {"a": "b"}, "labels": {"a": "b"}}}).stored()
    down.delete(stored).stored()
    assert down.get(stored) is None
    for namespace in ("kube-system", "platform", "claimkeeper"):
        down.store(route(kind, namespace, "exempt", "a.test"))


@pytest.mark.parametrize("kind", [INGRESS, TLS_ROUTE])
def test_a_long_list_is_compared_one_by_one_within_the_cost_limit(down, kind):
    def becomes(hostnames):
        changed = bare(kind, "longest", hostnames)
        return called(replace(down, changed, changed["spec"]))

    stored = numbered(LONGEST)
    for same_or_fewer in (stored, stored[1:], stored[::-1], stored[-1:] * LONGEST):
        assert becomes(same_or_fewer) is None
    assert becomes([*stored[:-1], "new.example.com"])


def test_the_largest_ingress_calls_claimkeeper_only_if_its_rules_change(down):
    largest = LARGE[-1]
    rules = largest["spec"]["rules"]
    assert called(replace(down, largest, {"rules": rules, "ingressClassName": "other"})) is None
    # `called` fails on any other error, such as a condition that ran out of budget.
    for changed in (rules[1:], rules[::-1], rules[:1]):
        assert called(replace(down, largest, {"rules": changed}))
    assert called(down.create(bare(INGRESS, "new", [""] * MOST + ["a"]), dry_run=True))


@pytest.mark.parametrize("hostname", ["a.test", "xn--bcher-kva.a-1.test", "a." * 126 + "a"])
def test_with_one_tenant_a_canonical_hostname_is_not_mutated(down, hostname):
    assert called(down.create(domain(hostname))) == "validate-domain"


@pytest.mark.parametrize(
    "hostname",
    [
        "A.test",
        "a.test.",
        "a.test\n",
        "*.test",
        "test",
        "é.test",
        "a" * 64 + ".test",
        1,
        [],
        "a." * 127 + "a",
    ],
)
def test_any_other_hostname_is_left_to_claimkeeper_to_spell_or_explain(down, hostname):
    assert called(down.create(domain(hostname))) == "mutate-domain"


@pytest.mark.parametrize("spec", [None, "text", [], {}])
def test_a_domain_without_a_hostname_is_left_to_the_schema(down, spec):
    assert down.create(domain("") | {"spec": spec}).code == 422
