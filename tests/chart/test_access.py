"""Who may do what under the installed chart, as the API server sees it."""

import asyncio
from itertools import product

import pytest

from claimkeeper.cluster.leases import TurnLeases
from claimkeeper.kube.client import Client
from tests.support import kubeconfigs, objects
from tests.support.api import eventually
from tests.support.replicas import LEASES

pytestmark = pytest.mark.core

GROUP = "edge.forms.takoform.com"
KINDS = ("moduleworkers", "atleastoncequeues", "workercustomdomains", "queueconsumers")
READ = {"get", "list", "watch"}
WRITE = {"create", "update", "patch", "delete", "deletecollection"}
REPLICA = "system:serviceaccount:claimkeeper:claimkeeper"
ADMISSION = "admissionregistration.k8s.io"


def verbs(api, user, group, resource, namespace="", name=""):
    resource, _, subresource = resource.partition("/")
    target = {"group": group, "resource": resource, "subresource": subresource}
    target |= {"namespace": namespace, "name": name}

    def allowed(verb):
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "metadata": {},
            "spec": {"user": user, "resourceAttributes": {**target, "verb": verb}},
        }
        return api.create(review).stored()["status"]["allowed"]

    return set(filter(allowed, READ | WRITE))


@pytest.mark.parametrize(
    ("role", "expected"), [("view", READ), ("edit", READ | WRITE), ("admin", READ | WRITE)]
)
def test_a_stock_role_covers_the_four_kinds_but_not_status_or_tenant(box, api, ns, role, expected):
    user = objects.unique("user")
    bind = ("kubectl", "create", "rolebinding", role, f"--clusterrole={role}", f"--user={user}")
    box.run(*bind, f"-n={ns}")
    for kind in KINDS:
        eventually(lambda kind=kind: verbs(api, user, GROUP, kind, ns), expected)
        assert verbs(api, user, GROUP, kind, "default") == set()
    for kind in ("workercustomdomains", "queueconsumers"):
        assert verbs(api, user, GROUP, f"{kind}/status", ns) == {"get"}
    assert not verbs(api, user, "", "namespaces", ns, ns) & WRITE

    domain = objects.domain(ns, "site", "www.example.com")
    done = api.run("kubectl", "create", f"--as={user}", "-f=-", stdin=domain)
    assert (done.returncode == 0) == ("create" in expected), done.stderr


@pytest.mark.parametrize(
    ("group", "resource", "namespace", "name", "expected"),
    [
        (GROUP, "moduleworkers", "", "", READ),
        (GROUP, "atleastoncequeues", "", "", READ),
        (GROUP, "queueconsumers", "", "", READ),
        (GROUP, "workercustomdomains", "", "", READ | {"patch"}),
        (GROUP, "queueconsumers/status", "", "", {"patch"}),
        ("", "namespaces", "", "", READ),
        ("", "events", "default", "", {"create"}),
        ("", "pods", "claimkeeper", "", {"list"}),
        ("", "services", "", "", READ),
        ("discovery.k8s.io", "endpointslices", "default", "kubernetes", {"get"}),
        ("discovery.k8s.io", "endpointslices", "default", "another", set()),
        ("", "secrets", "claimkeeper", "claimkeeper-ca", {"get", "patch"}),
        ("", "secrets", "claimkeeper", "", set()),
        ("", "secrets", "default", "claimkeeper-ca", set()),
        ("apps", "deployments", "claimkeeper", "claimkeeper", {"get"}),
        ("apps", "deployments", "claimkeeper", "another", set()),
        ("coordination.k8s.io", "leases", "kube-system", "", set()),
        (ADMISSION, "validatingwebhookconfigurations", "", "", {"list"}),
        (ADMISSION, "mutatingwebhookconfigurations", "", "claimkeeper", {"get", "patch"}),
        (ADMISSION, "validatingwebhookconfigurations", "", "another", {"list"}),
        ("networking.k8s.io", "ingresses", "", "", READ),
        (ADMISSION, "mutatingwebhookconfigurations", "", "another", set()),
        ("apiextensions.k8s.io", "customresourcedefinitions", "", "", set()),
    ],
)
def test_a_replica_has_only_the_rights_it_uses(
    box, api, group, resource, namespace, name, expected
):
    assert verbs(api, REPLICA, group, resource, namespace, name) == expected


def test_without_the_route_rule_a_replica_reads_only_its_own_service(helm):
    chart = helm.render("routes.mode=disabled")
    rules = (
        rule for kind in ("Role", "ClusterRole") for rule in chart.all(kind)["claimkeeper"]["rules"]
    )
    (rule,) = (one for one in rules if "services" in one["resources"])
    assert (rule["resourceNames"], rule["verbs"]) == (["claimkeeper"], ["get"])


def test_without_the_built_in_ca_a_replica_reads_no_secret(helm):
    def rights(mode):
        chart = helm.render(f"tls.mode={mode}")
        roles = (chart.all(kind)["claimkeeper"] for kind in ("Role", "ClusterRole"))
        rules = [rule for role in roles for rule in role["rules"]]
        return {pair for rule in rules for pair in product(rule["verbs"], rule["resources"])}

    assert rights("builtin") - rights("certManager") == {
        ("get", "secrets"),
        ("patch", "secrets"),
    }


@pytest.mark.parametrize(
    "path",
    ["/apis", "/api/v1/namespaces", "/apis/coordination.k8s.io/v1/namespaces/claimkeeper/leases"],
)
def test_only_a_replicas_calls_get_its_priority_level(box, api, path):
    levels = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
    uid = api.request("GET", f"{levels}/claimkeeper").stored()["metadata"]["uid"]

    def headers(user):
        """The API server names the level by its uid, and kubectl logs the headers."""
        return api.run("kubectl", "get", f"--raw={path}", f"--as={user}", "-v=8").stderr

    assert uid in headers(REPLICA)
    assert uid not in headers("system:serviceaccount:claimkeeper:default")


async def test_a_replica_may_ask_for_a_turn_and_give_it_back(api, tmp_path):
    cluster, admin = kubeconfigs.parts(api)
    kubeconfig = kubeconfigs.write(tmp_path / "config", cluster, admin | {"as": REPLICA})
    async with await Client.from_kubeconfig(kubeconfig) as client, asyncio.timeout(60):
        turns, heard = TurnLeases(client, "claimkeeper"), []

        async def listen():
            async for event in turns.watch():
                heard.append(event)

        await turns.post("left-behind")
        listening = asyncio.create_task(listen())
        # The watch begins at some moment, which may be between a post and its removal.
        while ("uid", True) not in heard:
            await turns.post("uid")
            api.request("POST", LEASES, {"metadata": {"name": "other"}}).stored()
            api.request("DELETE", f"{LEASES}/other").stored()
            await turns.remove("uid")
            await asyncio.sleep(0.05)
        while heard[-1][1]:
            await asyncio.sleep(0.05)
        listening.cancel()
        await asyncio.wait([listening])
        await turns.remove("left-behind")
    assert set(heard) == {("uid", True), ("uid", False)}
