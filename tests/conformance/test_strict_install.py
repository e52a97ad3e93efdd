"""A strict install: stored conflicts, the status of claims, and the checks of conformance."""

import pytest

from claimkeeper.conformance import objects, probe, routes, runner
from claimkeeper.conformance.report import Grade
from claimkeeper.conformance.workspace import RUN_LABEL, Workspace
from claimkeeper.kube.client import Client
from tests.conformance import lax, lax_strict, runs
from tests.conformance.lax import Fault
from tests.conformance.lax_strict import StrictFault
from tests.conformance.runs import CATCH_ALLS, IN_FORCE, NESTED_COMMIT, SHARING, WILDCARDS
from tests.support.api import eventually
from tests.support.objects import TENANT_LABEL, unique
from tests.support.replicas import bypassed, metric
from tests.support.routes import HTTP_ROUTE, admit, crd, ingress, install_crds, route

CLUSTER_CLAIMS = f"/apis/{objects.CLAIM_API_VERSION}/clusterhostnameclaims"


@pytest.fixture(scope="module")
def installed(start_sandbox):
    with start_sandbox() as (box, api):
        install_crds(api, crd(HTTP_ROUTE))
        box.install("routes.mode=enforce", "routes.strict=true", "shutdownDelaySeconds=0")
        yield box, api


@pytest.fixture(scope="module")
def box(installed):
    return installed[0]


@pytest.fixture(scope="module")
def api(installed):
    return installed[1]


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


def test_the_checks_pass_where_an_administrator_has_claimed_every_name(box, api):
    (everything,) = admit(api, objects.cluster_claim("everything", {}, {"hostnames": ["*"]}))
    try:
        done = api.run(*runs.COMMAND, "--routes", "--no-takoform")
        log = done.stdout + done.stderr
    finally:
        api.delete(everything).stored()
    assert (done.returncode, runs.marks(log)) == (0, runs.STRICT_PASS), log
    assert api.request("GET", f"{CLUSTER_CLAIMS}?labelSelector={RUN_LABEL}").stored()["items"] == []


def test_routes_alone_finds_that_strict_is_on(api):
    only = "--check", runs.ONLY_HOSTNAMES
    done = api.run(*runs.COMMAND, "--routes", "--no-takoform", *only)
    assert (done.returncode, runs.marks(done.stdout)) == (0, {runs.ONLY_HOSTNAMES: "PASS"})
    assert "Strict routes: on\n" in done.stderr


# The fault, the check that must catch it, and what that check says.
CAUGHT = [
    (StrictFault.ADMITS_BENEATH_A_WILDCARD, WILDCARDS, "beneath it: expected a refusal"),
    (StrictFault.COVERS_ONE_LABEL, WILDCARDS, "Ingress on a.b.over-ingress"),
    (StrictFault.ADMITS_ABOVE_A_NAME, WILDCARDS, "above it: expected a refusal"),
    (StrictFault.ADMITS_HOSTLESS_RULES, CATCH_ALLS, "with no host: expected a refusal"),
    (StrictFault.ADMITS_DEFAULT_BACKENDS, CATCH_ALLS, "backend alone: expected a refusal"),
    (Fault.QUERIES_THEN_ADMITS, NESTED_COMMIT, "expected those of one namespace stored"),
    (StrictFault.IGNORES_CLAIMS, SHARING, "while no route has the name: expected a refusal"),
    (StrictFault.OMITS_THE_CONTACT, SHARING, "expected the claim's contact"),
    (StrictFault.IGNORES_SHARING, SHARING, "it is shared: expected it to be admitted"),
    (StrictFault.REMEMBERS_A_SHARE, SHARING, "is revoked: expected a refusal"),
    (StrictFault.NEVER_READY, IN_FORCE, "is not Ready after"),
    (StrictFault.STAYS_READY, IN_FORCE, "is not Stalled after"),
]


class TestAgainstWrongServers:
    @pytest.fixture(scope="class")
    @staticmethod
    def webhook(box, api, tmp_path_factory):
        options = tmp_path_factory.mktemp("lax"), lax_strict.StrictWebhook, lax_strict.RESOURCES
        with lax.in_place_of_claimkeeper(box, api, *options) as webhook:
            yield webhook

    @pytest.fixture
    async def workspace(self, box):
        async with await Client.from_kubeconfig(box.plane.kubeconfig) as client:
            yield (workspace := Workspace(client, TENANT_LABEL, False, takoform=False))
            await workspace.delete()

    @pytest.mark.parametrize(("fault", "check", "says"), CAUGHT, ids=[c[0].name for c in CAUGHT])
    async def test_a_fault_fails_its_check(
        self, webhook, workspace, monkeypatch, fault, check, says
    ):
        real = probe.Probe._settled

        async def impatient(self, body, condition):
            """Only for the condition that cannot come."""
            if f"is not {condition} " in says:
                monkeypatch.setattr(probe, "_SETTLE_SECONDS", 1)
            return await real(self, body, condition)

        monkeypatch.setattr(probe.Probe, "_settled", impatient)
        webhook.become(fault)
        workspace.serves_claims = True
        result = await runner.check(check, workspace)
        assert result.grade is Grade.FAILED, result.detail
        assert says in result.detail

    async def test_without_a_fault_it_passes_them_all(self, webhook, workspace):
        webhook.become(StrictFault.NONE)
        await routes.prepare(workspace)
        for check in runs.STRICT_CHECKS:
            result = await runner.check(check, workspace)
            assert result.grade is Grade.PASSED, f"{check}: {result.detail}"

    async def test_strict_is_found_where_catch_alls_are_allowed(self, webhook, workspace):
        webhook.become(StrictFault.ADMITS_HOSTLESS_RULES)
        workspace.allow_catch_all = True
        await routes.prepare(workspace)
        assert workspace.strict
        assert (await runner.check(CATCH_ALLS, workspace)).grade is Grade.NOT_APPLICABLE
