"""Installs on a control plane of this module's own. Most run no replica, to be quick."""

import json

import pytest

from tests.chart.helm import CHART, EVERYTHING
from tests.chart.promql import assert_exposed, rules_of, selectors
from tests.support import objects
from tests.support.api import eventually
from tests.support.releases import Release

pytestmark = pytest.mark.core

# Stand-ins with no schema: they check names and labels, and nothing of a spec.
FOREIGN_KINDS = {
    "Certificate": "cert-manager.io",
    "Issuer": "cert-manager.io",
    "PrometheusRule": "monitoring.coreos.com",
    "ServiceMonitor": "monitoring.coreos.com",
}


def stand_in(kind, group):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    with start_sandbox() as (box, api):
        api.store(*(stand_in(kind, group) for kind, group in FOREIGN_KINDS.items()))
        box.install("replicas=0", wait=False)
        yield box, api


def submit(api, manifests):
    """A strict server-side dry run."""
    body = {"apiVersion": "v1", "kind": "List", "items": manifests}
    return api.run("kubectl", "create", "--dry-run=server", "--validate=strict", "-f=-", stdin=body)


@pytest.mark.parametrize(
    ("release", "namespace"),
    [("1.2", "123"), ("true", "null"), ("9" * 53, "1e3"), ("a" * 48 + "---b", "n" * 63)],
)
def test_the_api_server_accepts_every_object_under_odd_names(cluster, helm, release, namespace):
    _, api = cluster
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    api.store({**objects.namespace(namespace), "metadata": {"name": namespace, "labels": labels}})
    peers = [{"ipBlock": {"cidr": "192.0.2.0/24"}}, {"namespaceSelector": {}}]
    values = {
        "networkPolicy": {"webhookFrom": peers, "metricsFrom": peers},
        "tls": {"clientAuth": {"caConfigMap": "ca", "names": ["api"]}},
        "tolerations": [{"operator": "Exists"}],
        "podAnnotations": {"example.com/scrape": "true"},
    }
    chart = helm.render(
        EVERYTHING, "crds.install=false", values=values, release=release, namespace=namespace
    )
    done = submit(api, chart)
    # A pod that broke the restricted profile would get a warning.
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) == len(chart)


def test_host_networking_is_valid_but_not_restricted(cluster, helm):
    _, api = cluster
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    api.store({**objects.namespace("host"), "metadata": {"name": "host", "labels": labels}})
    chart = helm.render("hostNetwork=true,crds.install=false", release="host", namespace="host")
    done = submit(api, chart)
    assert done.returncode == 0, done.stderr
    assert "hostNetwork=true" in done.stderr


def test_an_upgrade_adds_and_removes_optional_objects_but_never_a_crd(cluster):
    box, api = cluster
    kinds = "networkpolicy,servicemonitor,prometheusrule,certificate,issuer,configmap"
    listing = ("kubectl", "get", kinds, "-A", "-l=app.kubernetes.io/name=claimkeeper", "-o=name")
    (worker,) = api.store(objects.worker("default"))
    box.install("replicas=0", "crds.install=false", EVERYTHING, wait=False)
    assert len(box.run(*listing).split()) == 8
    manifest = box.run("helm", "get", "manifest", "claimkeeper", "-n=claimkeeper")
    assert "CustomResourceDefinition" not in manifest
    crd = box.run("kubectl", "get", "crd", "moduleworkers.edge.forms.takoform.com", "-o=json")
    assert "deletionTimestamp" not in json.loads(crd)["metadata"]
    box.install("replicas=0", wait=False)
    assert box.run(*listing) == ""
    assert api.get(worker) == worker


def test_another_release_can_use_the_crds_only_by_not_installing_them(cluster):
    _, api = cluster
    install = ("helm", "install", "other", CHART, "-n=other", "--dry-run=server")
    assert "CustomResourceDefinition" in api.run(*install).stderr
    done = api.run(*install, "--set=crds.install=false,tenantLabel=example.com/team")
    assert done.returncode == 0, done.stderr
    notes = done.stdout.partition("\nNOTES:\n")[2]
    assert "kubectl -n other rollout status deployment/other-claimkeeper" in notes
    assert "kubectl label namespace NAMESPACE example.com/team=TENANT" in notes
    assert "installs no CRDs" in notes


def test_the_notes_lead_from_each_mode_of_the_route_rule_to_the_next(cluster):
    box, _ = cluster

    def notes(*values):
        upgrade = ("helm", "upgrade", "claimkeeper", CHART, "-n=claimkeeper", "--dry-run=server")
        return box.run(*upgrade, *(f"--set={one}" for one in values)).partition("\nNOTES:\n")[2]

    upgrade = "helm upgrade claimkeeper charts/claimkeeper -n claimkeeper --reuse-values"
    assert f"{upgrade} --set routes.mode=warn\n" in notes("routes.mode=disabled")
    audit, enforce = notes().split(f"{upgrade} --set routes.mode=enforce")
    assert "claimkeeper check --cluster --routes" in audit
    assert "--set routes.mode" not in enforce + notes("routes.mode=enforce")
    # 0.3.0's default, which would stop the last step.
    assert "--set routes.strict=true --set routes.mode=enforce" in notes("routes.strict=false")


def test_only_a_new_install_into_the_default_namespace_stops(cluster, helm, tmp_path):
    box, api = cluster
    values = "--set=crds.install=false,replicas=0,flowControl.enabled=false"
    for command in (("install",), ("upgrade", "--install")):
        done = api.run("helm", *command, "other", CHART, values)
        assert (done.returncode, "-n claimkeeper --create-namespace" in done.stderr) == (1, True)
    assert box.run("helm", "list", "--short") == ""
    assert box.run("kubectl", "get", "clusterrole/other-claimkeeper", "--ignore-not-found") == ""

    assert "kind: Deployment" in box.run("helm", "template", CHART, "--kube-version=1.30.0")
    assert "namespace of its own" not in box.run(
        "helm", "lint", "--strict", CHART, "--kube-version=1.30.0"
    )
    box.run("helm", "install", "other", Release(tmp_path).chart, values)
    try:
        box.run("helm", "upgrade", "other", CHART, "--reuse-values")
    finally:
        box.run("helm", "uninstall", "other")


def test_the_api_server_counts_failed_calls_as_the_alerts_expect(cluster, helm):
    _, api = cluster
    domain = objects.domain("default", "probe", "probe.example.com")
    eventually(lambda: "failed calling webhook" in api.create(domain, dry_run=True).message)
    # Its webhook fails open.
    api.namespace("acme")
    used = selectors(rule["expr"] for rule in rules_of(helm))
    wanted = [one for one in used if one.name.startswith("apiserver_")]
    assert len(wanted) == 2
    assert_exposed(wanted, api.request("GET", "/metrics").message)


def test_the_budget_lets_a_drain_take_the_only_replica_but_not_both_of_two(cluster):
    box, api = cluster
    box.install("replicas=1", "shutdownDelaySeconds=0")
    (pod,) = box.node.replicas
    budget = "/apis/policy/v1/namespaces/claimkeeper/poddisruptionbudgets/claimkeeper"
    eventually(lambda: api.request("GET", budget).stored()["status"]["currentHealthy"], 1)
    assert evict(api, pod).ok

    box.install("replicas=2", "shutdownDelaySeconds=0")
    eventually(lambda: api.request("GET", budget).stored()["status"]["currentHealthy"], 2)
    # Without its ServiceAccount, the evicted pod cannot be replaced before the second eviction.
    box.run("kubectl", "delete", "serviceaccount", "claimkeeper", "-n=claimkeeper")
    first, second = box.node.replicas
    assert evict(api, first).ok
    assert "disruption budget" in evict(api, second).message


def evict(api, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}}
    return api.request("POST", f"/api/v1/namespaces/claimkeeper/pods/{pod.name}/eviction", eviction)
