"""An install that enforces routes: stored conflicts, the status of claims, and `helm test`."""

import pytest

from claimkeeper.conformance import objects
from claimkeeper.conformance.workspace import RUN_LABEL
from tests.conformance import runs
from tests.support.api import eventually
from tests.support.objects import unique
from tests.support.replicas import bypassed, metric
from tests.support.routes import HTTP_ROUTE, admit, crd, ingress, install_crds, route

CLUSTER_CLAIMS = f"/apis/{objects.CLAIM_API_VERSION}/clusterhostnameclaims"


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        install_crds(api, crd(HTTP_ROUTE))
        box.install("routes.mode=enforce", "shutdownDelaySeconds=0")
        yield box, api


def events_in(api, where):
    path = f"/api/v1/namespaces/{where}/events?fieldSelector=reason=HostnameConflict"
    return api.request("GET", path).stored()["items"]


def gauges(box):
    return [metric(pod, "claimkeeper_route_conflicts") for pod in box.node.replicas]


def status_of(api, claim):
    """Its conditions that hold and its count of routes, if they are of the present generation."""
    stored = api.get(claim)
    status = stored.get("status", {})
    if status.get("observedGeneration") != stored["metadata"]["generation"]:
        return None
    holding = [one["type"] for one in status["conditions"] if one["status"] == "True"]
    return holding, status["conflictingRoutes"]


def test_an_overlap_and_a_catch_all_show_in_the_gauge_and_in_events(box, api):
    # Of two routes that are made in the same second, the first by namespace counts as older.
    shop, blog, news = sorted(api.namespace() for _ in range(3))
    zone = f"{unique('zone')}.example"
    stored = admit(api, ingress(shop, "all", f"*.{zone}"))
    with bypassed(box, api):
        beneath = route(HTTP_ROUTE, blog, "site", f"www.{zone}", f"api.{zone}")
        stored += api.store(beneath, ingress(news, "any"))
    eventually(lambda: gauges(box), [3, 3])
    words = ["only age decides", f"api.{zone}", "catch-all"]
    for body, says in zip(stored, words, strict=True):
        where = body["metadata"]["namespace"]
        event, *_ = eventually(
            lambda w=where, s=says: [one for one in events_in(api, w) if s in one["message"]]
        )
        about = event["involvedObject"]
        assert (about["apiVersion"], about["kind"]) == (body["apiVersion"], body["kind"])
        assert about["uid"] == body["metadata"]["uid"]
        assert not [one for one in {shop, blog, news} - {where} if one in event["message"]]
    for body in stored:
        api.delete(body).stored()
    eventually(lambda: gauges(box), [0, 0])


def test_a_relabelled_namespace_loses_its_claim_and_its_route_is_counted(box, api):
    shop, zone = api.namespace(), f"{unique('zone')}.example"

    def label(team):
        api.run("kubectl", "label", "--overwrite", "namespace", shop, f"team={team}")

    label("shop")
    shared = {"namespaceSelector": {"matchLabels": {"team": "shop"}}}
    spec = {"hostnames": [f"*.{zone}"], "sharedWith": shared, "contact": "#platform"}
    granted, own, site = admit(
        api,
        objects.cluster_claim(unique("zone"), {}, spec),
        objects.claim(shop, "www", f"www.{zone}"),
        ingress(shop, "site", f"www.{zone}"),
    )

    def state():
        return status_of(api, granted), status_of(api, own), gauges(box)

    eventually(state, ((["Ready"], 0), (["Ready"], 0), [0, 0]))
    label("other")
    eventually(state, ((["Ready"], 1), (["Stalled"], 0), [1, 1]))
    assert "#platform" in eventually(lambda: events_in(api, shop))[0]["message"]
    label("shop")
    eventually(state, ((["Ready"], 0), (["Ready"], 0), [0, 0]))
    for body in (site, own, granted):
        api.delete(body).stored()


@pytest.mark.core
def test_helm_test_passes_beneath_a_claim_on_every_name_with_rights_only_meanwhile(box, api):
    assert runs.hooks_left(api) == []
    (everything,) = admit(api, objects.cluster_claim("everything", {}, {"hostnames": ["*"]}))
    try:
        done, log = runs.helm_test(box, api)
    finally:
        api.delete(everything).stored()
    assert (done.returncode, runs.marks(log)) == (0, runs.ALL_PASS | runs.ROUTES_PASS), log
    assert "Succeeded" in done.stdout
    assert runs.hooks_left(api) == []
    assert runs.namespaces_of(api, log) == []
    assert api.request("GET", f"{CLUSTER_CLAIMS}?labelSelector={RUN_LABEL}").stored()["items"] == []
    judged = "claimkeeper_decisions_total"
    assert sum(metric(pod, judged, webhook="validate-claim") for pod in box.node.replicas) > 0
    eventually(lambda: sum(metric(p, "claimkeeper_webhook_faults") for p in box.node.replicas), 0)

    path = "/api/v1/namespaces/claimkeeper"
    pod = api.request("GET", f"{path}/pods/claimkeeper-conformance").stored()
    selector = api.request("GET", f"{path}/services/claimkeeper").stored()["spec"]["selector"]
    assert not selector.items() <= pod["metadata"]["labels"].items()
    api.delete(pod).stored()
