from xml.etree import ElementTree

import pytest

from claimkeeper.conformance import probe, runner
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.client import Client
from tests.conformance import lax, runs
from tests.conformance.lax import Fault
from tests.conformance.lax_routes import RouteFault, RouteWebhook
from tests.conformance.runs import (
    CANONICAL,
    CATCH_ALLS,
    COMMIT,
    CONSENT,
    CYCLE,
    IMPORT,
    IN_FORCE,
    LOANS,
    NESTED_COMMIT,
    ONE_NAMESPACE,
    ONLY_HOSTNAMES,
    OWN_NAME,
    ROUTE_COMMIT,
    SHARING,
    SUFFIXES,
    TENANT,
    U_LABEL,
    UNIQUE,
    WILDCARDS,
    ZONE,
)
from tests.support.objects import TENANT_LABEL, namespace


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        box.install("routes.mode=enforce", "replicas=1")
        yield box, api


@pytest.fixture(scope="module")
def webhook(box, api, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lax")
    with lax.in_place_of_claimkeeper(box, api, folder, RouteWebhook) as webhook:
        yield webhook


@pytest.fixture
async def workspace(box):
    """For checks without the command around them, which would wait for each clean-up."""
    async with await Client.from_kubeconfig(box.plane.kubeconfig) as client:
        workspace = Workspace(client, TENANT_LABEL, single_tenant=False, takoform=True)
        await workspace.preflight(routes=True)
        yield workspace
        await workspace.delete()


# The fault, the check that must catch it, and what that check says.
CAUGHT = [
    (Fault.COMPARES_BYTES, CANONICAL, "the stored spec: expected"),
    (Fault.UNIQUE_PER_NAMESPACE, UNIQUE, "in another namespace: expected"),
    (Fault.REFUSES_WITH_409, UNIQUE, "expected 400 BadRequest, found Conflict"),
    (Fault.REFUSES_YET_STORES, UNIQUE, "/forth-beside was written"),
    (Fault.UNIQUE_CLUSTER_WIDE, TENANT, "pass --single-tenant"),
    (Fault.LOOKS_ONE_HOP, CYCLE, "ring3-c -> ring3-a -> ring3-b -> ring3-c: expected"),
    (Fault.REFUSES_MEETING_CHAINS, CYCLE, "right -> meeting: expected it to be admitted"),
    (Fault.CONVERTS_U_LABELS, U_LABEL, "the U-label bücher: expected a refusal"),
    (Fault.IGNORES_MOVES, IMPORT, "a move that brings a duplicate: expected a refusal"),
    (Fault.QUERIES_THEN_ADMITS, COMMIT, "stored, found"),
    (Fault.QUERIES_THEN_ADMITS, ROUTE_COMMIT, "expected those of one namespace stored"),
    (RouteFault.REFUSES_OWN_SECOND_ROUTE, ONE_NAMESPACE, "a second Ingress in the"),
    (RouteFault.NAMES_THE_HOLDER, ONE_NAMESPACE, "names the other"),
    (RouteFault.COVERS_NEIGHBOURS, ONLY_HOSTNAMES, "on a name beside it: expected"),
    (RouteFault.ADMITS_BENEATH_A_WILDCARD, WILDCARDS, "beneath it: expected a refusal"),
    (RouteFault.COVERS_ONE_LABEL, WILDCARDS, "Ingress on a.b.over-ingress"),
    (RouteFault.ADMITS_ABOVE_A_NAME, WILDCARDS, "above it: expected a refusal"),
    (RouteFault.ADMITS_HOSTLESS_RULES, CATCH_ALLS, "with no host: expected a refusal"),
    (RouteFault.ADMITS_DEFAULT_BACKENDS, CATCH_ALLS, "backend alone: expected a refusal"),
    (Fault.QUERIES_THEN_ADMITS, NESTED_COMMIT, "expected those of one namespace stored"),
    (RouteFault.IGNORES_CLAIMS, SHARING, "while no route has the name: expected a refusal"),
    (RouteFault.OMITS_THE_CONTACT, SHARING, "to say '#conformance-oncall'"),
    (RouteFault.IGNORES_SHARING, SHARING, "it is shared: expected it to be admitted"),
    (RouteFault.REMEMBERS_A_SHARE, SHARING, "is revoked: expected the refusal to say"),
    (RouteFault.NEVER_READY, IN_FORCE, "is not Ready after"),
    (RouteFault.STAYS_READY, IN_FORCE, "is not Stalled after"),
    (RouteFault.IGNORES_TLS, ONLY_HOSTNAMES, "in spec.tls alone: expected a refusal"),
    (RouteFault.ADMITS_SINGLE_LABELS, SUFFIXES, "Ingress on *.run-"),
    (RouteFault.KNOWS_NO_SUFFIX_LIST, SUFFIXES, "on *.gov.ac: expected a refusal"),
    (RouteFault.MEMBERS_SHARE_A_ZONE, ZONE, "Ingress on that name: expected a refusal"),
    (RouteFault.NEEDS_NO_CONSENT, CONSENT, "does not name the claim: expected a refusal"),
    (RouteFault.OMITS_THE_LINE, CONSENT, "to say 'claimkeeper.takoform.com/claims: "),
    (RouteFault.BORROWER_BLOCKS_LENDER, CONSENT, "after its borrower: expected it to be admitted"),
    (RouteFault.LENDS_THE_WHOLE_HOST, LOANS, "outside the prefix: expected a refusal"),
    (RouteFault.BORROWER_HOLDS_THE_HOST, LOANS, "Ingress outside it: expected a refusal"),
    (RouteFault.LENDS_NOTHING, LOANS, "to say ' (cause: path)'"),
    (RouteFault.OFFERS_ANY_NAME, OWN_NAME, "its route on www: expected a refusal"),
    (RouteFault.OWN_NAME_BY_SUFFIX, OWN_NAME, "its route on xclaimkeeper-conformance-"),
]


@pytest.mark.parametrize(("fault", "check", "says"), CAUGHT, ids=[c[0].name for c in CAUGHT])
async def test_a_fault_fails_its_check(webhook, workspace, monkeypatch, fault, check, says):
    real = probe.Probe.settled

    async def impatient(self, body, condition="Ready"):
        """Only for the condition that cannot come."""
        if f"is not {condition} " in says:
            monkeypatch.setattr(probe, "_SETTLE_SECONDS", 1)
        return await real(self, body, condition)

    monkeypatch.setattr(probe.Probe, "settled", impatient)
    webhook.become(fault)
    result = await runner.check(check, workspace)
    assert result.grade == "FAIL", result.detail
    assert says in result.detail


async def test_without_a_fault_it_passes_them_all_even_if_it_throttles(webhook, workspace):
    webhook.become(Fault.THROTTLES)
    for check in (*runs.CHECKS, *runs.ROUTE_CHECKS):
        result = await runner.check(check, workspace)
        assert result.grade == "PASS", f"{check}: {result.detail}"
    assert webhook.throttled == 2


def test_catch_alls_are_not_applicable_where_they_are_allowed(api, webhook):
    webhook.become(RouteFault.ADMITS_HOSTLESS_RULES)
    # The flag's other spelling.
    done = runs.in_process(api, "--strict-routes", "--allow-catch-all", "--check", CATCH_ALLS)
    assert (done.exit_code, runs.marks(done.stdout)) == (0, {CATCH_ALLS: "N/A"})


def test_the_command_reports_a_failure_goes_on_and_cleans_up(api, webhook, tmp_path):
    webhook.become(Fault.COMPARES_BYTES)
    junit = tmp_path / "junit.xml"
    done = runs.in_process(api, "--check", U_LABEL, "--check", CANONICAL, "--junit", junit)
    assert (done.exit_code, runs.marks(done.stdout)) == (1, {CANONICAL: "FAIL", U_LABEL: "PASS"})
    assert done.stdout.endswith("\n1 passed, 1 failed\n")
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    message = suite.find(f"testcase[@name='{CANONICAL}']/failure").get("message")
    assert message.startswith("the stored spec: expected")
    assert message in done.stdout
    for name in runs.namespaces_of(api, done.stderr):
        stored = api.get(namespace(name))
        assert stored is None or stored["status"]["phase"] == "Terminating"


def test_a_crash_is_no_verdict_and_its_words_stay_text(api, webhook, tmp_path):
    webhook.become(Fault.CRASHES)
    done = runs.in_process(api, "--check", CYCLE, "--junit", tmp_path / "junit.xml")
    assert (done.exit_code, runs.marks(done.stdout)) == (2, {CYCLE: "ERROR"})
    shown = r"<oops> & \x1b[2J\x00\nPASS  forged"
    assert shown in done.stdout
    assert shown in ElementTree.parse(tmp_path / "junit.xml").find(".//error").text


def test_helm_test_fails_on_a_wrong_server_and_still_takes_its_rights_away(box, api, webhook):
    webhook.become(Fault.REFUSES_EVERYTHING)
    done, log = runs.helm_test(box, api)
    assert done.returncode == 1
    assert runs.marks(log) == dict.fromkeys((*runs.CHECKS, *runs.ROUTE_CHECKS), "FAIL")
    assert runs.hooks_left(api) == []
