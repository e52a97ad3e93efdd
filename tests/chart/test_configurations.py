"""What a replica makes of the stored webhook configurations, with the chart's own rights."""

import asyncio
import json
import logging
from pathlib import Path

import pytest

from claimkeeper.cluster import configurations
from claimkeeper.cluster.access import to_installed
from claimkeeper.cluster.configurations import Configurations
from claimkeeper.cluster.settings import Mode, Settings
from claimkeeper.kube.client import MERGE_PATCH, Client
from tests.support.api import path_of

VALIDATING = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/claimkeeper"
NO_FAULT = {"missing": 0, "narrowed": 0}
BOTH = {"takoform": True, "routes": True}


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    with start_sandbox() as (box, api):
        box.install("replicas=0", wait=False)
        token = box.run("kubectl", "create", "token", "claimkeeper", "-n=claimkeeper")
        kubeconfig = json.loads(box.plane.kubeconfig.read_text())
        kubeconfig["users"][0]["user"]["token"] = token.strip()
        (path := Path(box.directory, "replica.kubeconfig")).write_text(json.dumps(kubeconfig))
        yield api, path


@pytest.fixture
async def client(cluster):
    async with await Client.from_kubeconfig(cluster[1]) as client:
        yield client


@pytest.fixture
def store(cluster, helm):
    """Replaces the configurations with the chart's for these values, and returns them."""
    api, _ = cluster

    def store(*values):
        for kind in ("validating", "mutating"):
            api.request("DELETE", VALIDATING.replace("validating", kind))
        return api.store(*(one for one in helm.render(*values) if "webhooks" in one))

    return store


def watcher(client, single=False, takoform=True, routes=True, warning=()):
    def mode(rule):
        return Mode.WARN if rule in warning else Mode.ENFORCE

    settings = Settings(
        single_tenant=single,
        no_takoform=not takoform,
        mode=mode("takoform"),
        routes=mode("routes") if routes else None,
        route_exempt_namespace=["kube-system"],
    )
    return Configurations(client, settings)


@pytest.mark.parametrize(
    ("values", "settings", "enforced"),
    [
        ("routes.mode=disabled", {"routes": False}, {"takoform"}),
        ("routes.mode=enforce,singleTenant=true", {"single": True}, {"takoform", "routes"}),
        ("routes.mode=enforce,takoform.enabled=false", {"takoform": False}, {"routes"}),
        ("routes.mode=enforce,mode=warn", {"warning": ["takoform"]}, {"routes"}),
        ("replicas=2", {"warning": ["routes"]}, {"takoform"}),
        # An old replica, while a switch to enforce rolls out.
        ("routes.mode=enforce", {"warning": BOTH}, {"takoform", "routes"}),
    ],
)
async def test_what_the_chart_renders_has_no_fault(client, store, values, settings, enforced):
    store(values)
    seen = watcher(client, **settings)
    assert all(seen.enforcing[rule] is None for rule in enforced)
    await seen.read()
    assert (seen.faults, seen.other_releases) == (NO_FAULT, 0)
    assert seen.enforcing == {rule: rule in enforced for rule in BOTH}


def not_in(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "NotIn", "values": values}]}


NAME = "kubernetes.io/metadata.name"
EDITS = [
    ("validate-domain", "failurePolicy", "Ignore", "narrowed"),
    ("validate-domain", "clientConfig/service/path", "/warn/validate-domain", "narrowed"),
    ("validate-domain", "clientConfig/service/name", "other", "missing"),
    ("validate-domain", "name", "renamed.example.com", "missing"),
    ("validate-domain", "rules", [], "narrowed"),
    ("validate-domain", "matchPolicy", "Exact", "narrowed"),
    ("validate-domain", "rules/0/operations", ["CREATE"], "narrowed"),
    ("validate-domain", "rules/0/operations", ["*"], None),
    ("validate-domain", "rules/0/scope", "Cluster", "narrowed"),
    ("validate-domain", "rules/0/apiGroups", ["example.com"], "narrowed"),
    ("validate-domain", "objectSelector", {"matchLabels": {"a": "b"}}, "narrowed"),
    ("validate-domain", "namespaceSelector", not_in(NAME, "kube-system"), "narrowed"),
    ("validate-domain", "matchConditions/0/expression", "false", "narrowed"),
    ("validate-domain", "matchConditions/-", {"name": "off", "expression": "false"}, "narrowed"),
    ("validate-domain", "matchConditions", [], None),
    ("validate-domain", "timeoutSeconds", 5, None),
    ("validate-namespace", "rules/0/resources", ["*"], "narrowed"),
    ("validate-namespace", "rules/0/resources", ["namespaces/*"], None),
    ("validate-route", "rules/0/resources", ["httproutes", "grpcroutes"], "narrowed"),
    ("validate-route", "rules/0/apiVersions", ["v1"], "narrowed"),
    ("validate-ingress", "namespaceSelector", not_in(NAME, "kube-system", "shop"), "narrowed"),
    ("validate-ingress", "namespaceSelector", not_in("team", "kube-system"), "narrowed"),
    ("validate-ingress", "namespaceSelector", {"matchLabels": {"a": "b"}}, "narrowed"),
    ("validate-ingress", "namespaceSelector", {}, None),
]


async def test_an_edit_is_a_fault_of_its_own_rule_if_it_lets_a_write_past(cluster, client, store):
    api, _ = cluster
    webhooks = store("routes.mode=enforce")[-1]["webhooks"]
    ids = [webhook["name"].partition(".")[0] for webhook in webhooks]
    seen = watcher(client)
    for id_, field, value, fault in EDITS:
        where = f"/webhooks/{ids.index(id_)}/{field}"
        patch = [
            {"op": "replace", "path": "/webhooks", "value": webhooks},
            {"op": "add", "path": where, "value": value},
        ]
        api.request("PATCH", VALIDATING, patch, "application/json-patch+json").stored()
        await seen.read()
        rule = "routes" if id_ in ("validate-route", "validate-ingress") else "takoform"
        assert seen.faults == NO_FAULT | ({fault: 1} if fault else {}), (field, value)
        assert seen.enforcing == BOTH | {rule: not fault}, (field, value)


async def test_namespaces_that_gke_autopilot_hides_from_the_mutating_webhook_are_no_fault(
    cluster, client, store
):
    store("routes.mode=enforce")
    seen = watcher(client)
    for selector, narrowed in [
        (not_in(NAME, "kube-system", "gke-gmp-system", "gke-managed-cim"), 0),
        (not_in("team", "shop"), 1),
    ]:
        edit(cluster, "namespaceSelector", selector, "mutating")
        await seen.read()
        assert seen.faults == NO_FAULT | {"narrowed": narrowed}
        assert seen.enforcing == BOTH | {"takoform": not narrowed}


def edit(cluster, field, value, kind="validating"):
    patch = [{"op": "add", "path": f"/webhooks/0/{field}", "value": value}]
    path = VALIDATING.replace("validating", kind)
    cluster[0].request("PATCH", path, patch, "application/json-patch+json").stored()


async def test_a_bypass_between_two_polls_is_a_gap_and_a_single_edit_is_not(cluster, client, store):
    store("routes.mode=enforce")
    seen = watcher(client)

    async def gaps():
        await seen.read()
        assert seen.enforcing == BOTH
        return seen.gaps["takoform"], seen.gaps["routes"]

    assert await gaps() == await gaps() == (0, 0)
    store("routes.mode=enforce")
    assert await gaps() == (1, 1)
    edit(cluster, "clientConfig/caBundle", "Cg==")
    assert await gaps() == (1, 1)
    for kind, expected in [("validating", (2, 2)), ("mutating", (3, 2))]:
        for policy in ("Ignore", "Fail"):
            edit(cluster, "failurePolicy", policy, kind)
        assert await gaps() == expected


async def test_a_bypass_is_logged_once_and_so_is_its_end(cluster, client, store, caplog):
    caplog.set_level(logging.INFO, configurations.__name__)
    mutating, _ = store("routes.mode=enforce")
    seen = watcher(client)
    cluster[0].delete(mutating).stored()
    await seen.read()
    await seen.read()
    assert (seen.faults["missing"], seen.enforcing) == (1, BOTH | {"takoform": False})
    store("routes.mode=enforce")
    await seen.read()
    assert (seen.faults, seen.enforcing) == (NO_FAULT, BOTH)
    assert [(line.message, vars(line).get("webhook")) for line in caplog.records] == [
        ("webhook bypassed", "mutate-domain.claimkeeper.takoform.com"),
        ("webhook fault ended", "mutate-domain.claimkeeper.takoform.com"),
        ("webhook configuration changed between polls", None),
    ]


async def test_a_second_release_is_counted_while_it_is_there(cluster, client, helm, caplog):
    api, _ = cluster
    other = helm.render(release="other", namespace="other").one("ValidatingWebhookConfiguration")
    seen = watcher(client)
    api.store(other)
    await seen.read()
    api.request("DELETE", path_of(other)).stored()
    assert seen.other_releases == 1
    assert caplog.records[-1].configurations == ["other-claimkeeper"]
    await seen.read()
    assert seen.other_releases == 0


async def test_a_failed_read_is_no_fault_and_polling_goes_on(
    cluster, client, store, helm, caplog, monkeypatch
):
    api, _ = cluster
    monkeypatch.setattr(configurations, "POLL_SECONDS", 0.05)
    store("routes.mode=enforce")
    binding = helm.render().one("ClusterRoleBinding")
    api.delete(binding).stored()
    seen = watcher(client)

    async def until(holds):
        async with asyncio.timeout(60):
            while not holds():
                await asyncio.sleep(0.05)

    polling = asyncio.create_task(seen.run())
    try:
        await until(lambda: caplog.messages.count("webhook configurations not read") > 1)
        assert (seen.faults, seen.enforcing) == (NO_FAULT, dict.fromkeys(BOTH))
        store("routes.mode=warn")
    finally:
        api.store(binding)
    await until(lambda: seen.enforcing == BOTH | {"routes": False})
    polling.cancel()
    await asyncio.wait([polling])


ENFORCE = "routes.mode=enforce"
SERVICES = ",".join(
    f"routes.extraKinds[0].{setting}"
    for setting in ("kind=Service", "plural=services", "annotations={a}", "version=v1", "group=")
)


def replica(client, helm, values):
    """As the Deployment for these values would make it."""
    return Configurations(client, to_installed(helm.render(values).one("Deployment")))


async def test_routes_are_enforced_only_for_a_replica_with_the_stored_settings(client, store, helm):
    settings = [
        ENFORCE,
        f"{ENFORCE},routes.allowCatchAll=true",
        f"{ENFORCE},{SERVICES}",
    ]
    replicas = {values: replica(client, helm, values) for values in settings}
    for stored in settings:
        store(stored)
        for values, seen in replicas.items():
            await seen.read()
            assert seen.enforcing == BOTH | {"routes": values == stored}, (stored, values)
            assert (seen.faults == NO_FAULT) == (values == stored)
    store(warning := "routes.mode=warn")
    await (seen := replica(client, helm, warning)).read()
    assert (seen.faults, seen.enforcing) == (NO_FAULT, BOTH | {"routes": False})


async def test_a_claims_webhook_that_only_warns_is_a_fault_under_warn_too(cluster, client, store):
    webhooks = store()[-1]["webhooks"]
    (claims,) = (one for one in webhooks if one["name"].startswith("validate-claim."))
    service = claims["clientConfig"]["service"]
    service["path"] = f"/warn{service['path']}"
    cluster[0].request("PATCH", VALIDATING, {"webhooks": webhooks}, MERGE_PATCH).stored()
    await (seen := watcher(client, warning=["routes"])).read()
    assert seen.faults == NO_FAULT | {"narrowed": 1}


async def test_a_route_webhook_is_narrowed_by_any_write_it_loses(cluster, client, store, helm):
    api, _ = cluster
    webhooks = store(ENFORCE, SERVICES)[-1]["webhooks"]
    ids = [webhook["name"].partition(".")[0] for webhook in webhooks]
    seen = replica(client, helm, f"{ENFORCE},{SERVICES}")
    for id_, field, value in [
        ("validate-ingress", "rules/0/resources", ["ingresses"]),
        ("validate-other-route", "rules/0/resources", ["services"]),
        ("validate-other-route", "rules/1/operations", ["CREATE"]),
        ("validate-claim", "rules/1/scope", "Namespaced"),
        ("validate-claim", "namespaceSelector", not_in(NAME, "kube-system")),
    ]:
        patch = [
            {"op": "replace", "path": "/webhooks", "value": webhooks},
            {"op": "replace", "path": f"/webhooks/{ids.index(id_)}/{field}", "value": value},
        ]
        api.request("PATCH", VALIDATING, patch, "application/json-patch+json").stored()
        await seen.read()
        assert (seen.faults["narrowed"], seen.enforcing["routes"]) == (1, False), (id_, field)


@pytest.mark.parametrize(
    ("change", "rules"),
    [
        # A mode is in the path, so every replica follows it already.
        ("mode=warn,routes.mode=warn,replicas=3", set()),
        ("routes.mode=disabled", {"routes"}),
        ("takoform.enabled=false", {"takoform"}),
        ("routes.reserved[0].hostname=a.test,routes.reserved[0].namespaces={a}", {"routes"}),
        ("routes.maxHostnamesPerNamespace=1000000", {"routes"}),
        ("routes.allowCatchAll=true,strictReferences=true", {"routes", "takoform"}),
        ("tenantLabel=example.com/Team", {"takoform"}),
        ("singleTenant=true", {"takoform"}),
    ],
)
async def test_an_upgrade_supersedes_the_rules_that_it_changes(client, store, helm, change, rules):
    store(upgraded := f"routes.mode=enforce,{change}")
    assert await replica(client, helm, "routes.mode=enforce").superseded() == rules
    assert await replica(client, helm, upgraded).superseded() == set()


async def test_nothing_is_superseded_while_that_is_in_doubt(cluster, client, store, helm):
    api, kubeconfig = cluster
    store(f"{ENFORCE},routes.allowCatchAll=true")
    seen = replica(client, helm, "routes.mode=enforce")
    assert await seen.superseded() == {"routes"}
    nobody = json.loads(kubeconfig.read_text())
    nobody["users"][0]["user"]["token"] = "expired"
    (path := kubeconfig.with_name("expired")).write_text(json.dumps(nobody))
    async with await Client.from_kubeconfig(path) as refused:
        assert await replica(refused, helm, "routes.mode=enforce").superseded() == set()
    bare = {"metadata": {"annotations": None}}
    api.request("PATCH", VALIDATING, bare, "application/merge-patch+json").stored()
    assert await seen.superseded() == set()
    api.request("DELETE", VALIDATING).stored()
    assert await seen.superseded() == set()
