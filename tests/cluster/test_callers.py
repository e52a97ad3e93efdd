"""Who gets a verdict from the webhook port. The Pods here are only objects with a status."""

import itertools

import pytest

from claimkeeper.cluster.settings import Settings
from claimkeeper.webhook.callers import AddressLookup
from tests.chart.helm import Helm
from tests.support.api import eventually
from tests.support.clients import client_of
from tests.support.objects import domain, unique
from tests.support.replicas import ledger, log_records
from tests.support.reviews import ca_bundle, post, review_of

_UNUSED = itertools.count(100)


@pytest.fixture
def address(box):
    """One of the sandbox's own, from which nothing has called yet."""
    return f"{box.plane.network}.{next(_UNUSED)}"


@pytest.fixture
def pod_at(api):
    made = []

    def pod_at(address, namespace, phase="Running", **spec):
        account = {"metadata": {"namespace": namespace, "name": "default"}}
        eventually(lambda: api.get({"apiVersion": "v1", "kind": "ServiceAccount"} | account))
        restricted = {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        container = {"name": "main", "image": "none", "securityContext": restricted}
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": namespace, "name": unique("pod")},
            "spec": {"containers": [container], **spec},
        }
        made.extend(api.store(pod))
        status = {"phase": phase, "podIP": address, "podIPs": [{"ip": address}]}
        api.patch(pod, {"status": status}, "/status").stored()
        cached = f"/api/v1/pods?resourceVersion=0&fieldSelector=status.podIP={address}"
        eventually(lambda: pod["metadata"]["name"] in str(api.request("GET", cached).stored()))
        return pod

    yield pod_at
    for pod in made:
        api.delete(pod)


@pytest.fixture
def call(box, api, ns, address):
    trust = ca_bundle(api)

    def call(path="/validate-domain", **overrides):
        review = review_of(domain(ns, "a", "a.example.com"), **({"dryRun": True} | overrides))
        return post(box.node.replicas[0], trust, path, review, source=address)

    return call


async def refusal(api, address, **settings):
    async with client_of(api) as client:
        return await AddressLookup(client, Settings(**settings)).refusal(address)


def test_a_tenants_pod_gets_403_and_no_verdict_until_it_has_finished(
    box, api, ns, tenant, address, pod_at, call
):
    pod = pod_at(address, ns)
    eventually(lambda: call().status, 403)
    for path in ("/validate-domain", "/warn/validate-domain", "/mutate-domain"):
        reply = call(path, dryRun=False)
        assert reply.status == 403
        assert f'"{ns}"' in reply.data.decode()
        assert "trustedCallerNamespaces" in reply.data.decode()
    assert ledger(api, tenant) is None
    assert pod["metadata"]["name"] in [line.get("object") for line in log_records(box)]
    api.store(domain(ns, "b", "b.example.com"))

    api.patch(pod, {"status": {"phase": "Succeeded"}}, "/status").stored()
    eventually(lambda: call().status, 200)


def test_a_pod_that_called_before_it_had_reported_its_address_is_refused_afterwards(
    ns, address, pod_at, call
):
    assert call().json()["response"]["allowed"]
    pod_at(address, ns, "Pending")
    eventually(lambda: call().status, 403)


def test_a_pod_that_is_being_deleted_is_still_refused(api, ns, address, pod_at, call):
    pod = pod_at(address, ns, nodeName="somewhere", terminationGracePeriodSeconds=3600)
    assert api.delete(pod).stored()["metadata"]["deletionTimestamp"]
    eventually(lambda: call().status, 403)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
async def test_a_finished_pod_neither_bars_its_old_address_nor_vouches_for_it(
    api, ns, address, pod_at, phase
):
    pod_at(address, ns, phase)
    pod_at(address, "kube-system", phase)
    assert await refusal(api, address) is None
    pod_at(address, ns)
    assert ns in await refusal(api, address)


@pytest.mark.parametrize(
    ("namespace", "spec"),
    [("kube-system", {}), ("claimkeeper", {}), ("default", {"hostNetwork": True})],
)
async def test_a_tunnel_or_a_node_passes_even_if_a_tenants_pod_shows_its_address(
    api, ns, address, pod_at, namespace, spec
):
    pod_at(address, namespace, **spec)
    assert await refusal(api, address) is None
    pod_at(address, ns)
    assert await refusal(api, address) is None


async def test_a_pod_that_shows_an_api_servers_address_does_not_lock_it_out(api, ns, pod_at):
    pod_at("192.0.2.1", ns)
    pod_at("192.0.2.2", ns)
    servers = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": "default", "name": "kubernetes"},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"]}],
    }
    api.store(servers)
    try:
        assert await refusal(api, "192.0.2.1") is None
        assert ns in await refusal(api, "192.0.2.2")
    finally:
        api.delete(servers).stored()


async def test_the_trusted_namespaces_are_a_setting(api, ns, address, pod_at):
    pod_at(address, "kube-system")
    assert "kube-system" in await refusal(api, address, trusted_caller_namespaces="")
    pod_at(address, ns)
    assert await refusal(api, address, trusted_caller_namespaces=f"other,{ns}") is None


async def test_each_spelling_of_an_address_finds_its_pod(api, ns, address, pod_at):
    pod_at(address, ns)
    pod_at("2001:db8::1", ns)
    for spelling in (f"::ffff:{address}", "2001:db8:0:0:0:0:0:1", "2001:db8::1%eth0"):
        assert ns in await refusal(api, spelling)


async def test_a_family_that_the_service_lacks_is_no_way_round(api):
    assert "has no IPv6" in await refusal(api, "2001:db8::2")
    assert [await refusal(api, one) for one in ("192.0.2.3", "::1")] == [None, None]


def test_the_chart_passes_the_namespaces_on_and_with_client_auth_grants_nothing(pytestconfig):
    helm = Helm(pytestconfig)

    def trusted(value):
        return helm.render(values={"trustedCallerNamespaces": value}).settings.trusted_callers

    def resources(*settings):
        rules = [
            rule
            for one in helm.render("routes.mode=disabled", *settings)
            for rule in one.get("rules", ())
        ]
        return {resource for rule in rules for resource in rule.get("resources", ())}

    assert trusted(["a", "b"]) == {"claimkeeper", "a", "b"}
    assert trusted([]) == {"claimkeeper"}
    # As after --reuse-values from a release without the value.
    assert trusted(None) == {"claimkeeper", "kube-system"}
    assert "trustedCallerNamespaces" in helm.error(values={"trustedCallerNamespaces": ["a,b"]})
    without = resources("tls.clientAuth.caConfigMap=ca")
    assert resources() - without == {"pods", "endpointslices", "services"}
