from xml.etree import ElementTree

import pytest

from claimkeeper.conformance import runner
from claimkeeper.conformance.report import Grade
from claimkeeper.conformance.workspace import RUN_LABEL, Workspace
from claimkeeper.kube.client import Client
from tests.conformance import lax, runs
from tests.conformance.lax import Fault
from tests.conformance.runs import (
    CANONICAL,
    COMMIT,
    CYCLE,
    IMPORT,
    ONE_NAMESPACE,
    ONLY_HOSTNAMES,
    ROUTE_COMMIT,
    TENANT,
    U_LABEL,
    UNIQUE,
)
from tests.support.api import eventually
from tests.support.objects import TENANT_LABEL


@pytest.fixture(scope="module")
def webhook(box, api, tmp_path_factory):
    with lax.in_place_of_claimkeeper(box, api, tmp_path_factory.mktemp("lax")) as webhook:
        yield webhook
        ours = f"/api/v1/namespaces?labelSelector={RUN_LABEL}"
        eventually(lambda: api.request("GET", ours).stored()["items"], [], seconds=120)


@pytest.fixture
async def workspace(box):
    """For checks without the command around them, which would wait for each clean-up."""
    async with await Client.from_kubeconfig(box.plane.kubeconfig) as client:
        yield (workspace := Workspace(client, TENANT_LABEL, single_tenant=False))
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
    (Fault.REFUSES_OWN_SECOND_ROUTE, ONE_NAMESPACE, "a second Ingress in the"),
    (Fault.NAMES_THE_ROUTE_S_HOLDER, ONE_NAMESPACE, "names the other"),
    (Fault.WILDCARD_COVERS_NAMES, ONLY_HOSTNAMES, "on a name below it: expected"),
]


@pytest.mark.parametrize(("fault", "check", "says"), CAUGHT, ids=[c[0].name for c in CAUGHT])
async def test_a_fault_fails_its_check(webhook, workspace, fault, check, says):
    webhook.become(fault)
    result = await runner.check(check, workspace)
    assert result.grade is Grade.FAILED, result.detail
    assert says in result.detail


async def test_without_a_fault_it_passes_them_all_even_if_it_throttles(webhook, workspace):
    webhook.become(Fault.THROTTLES)
    for check in (*runs.CHECKS, *runs.ROUTE_CHECKS):
        result = await runner.check(check, workspace)
        assert result.grade is Grade.PASSED, f"{check}: {result.detail}"
    assert webhook.throttled == 2


def test_the_command_reports_a_failure_goes_on_and_cleans_up(api, webhook, tmp_path):
    webhook.become(Fault.COMPARES_BYTES)
    junit = tmp_path / "junit.xml"
    done = api.run(*runs.COMMAND, "--check", U_LABEL, "--check", CANONICAL, "--junit", junit)
    assert (done.returncode, runs.marks(done.stdout)) == (1, {CANONICAL: "FAIL", U_LABEL: "PASS"})
    assert done.stdout.endswith("\n1 passed, 1 failed\n")
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    message = suite.find(f"testcase[@name='{CANONICAL}']/failure").get("message")
    assert message.startswith("the stored spec: expected")
    assert message in done.stdout
    assert runs.namespaces_of(api, done.stderr) == []


def test_a_crash_is_no_verdict_and_its_words_stay_text(api, webhook, tmp_path):
    webhook.become(Fault.CRASHES)
    done = api.run(*runs.COMMAND, "--check", CYCLE, "--junit", tmp_path / "junit.xml")
    assert (done.returncode, runs.marks(done.stdout)) == (2, {CYCLE: "ERROR"})
    shown = r"<oops> & \x1b[2J\x00\nPASS  forged"
    assert shown in done.stdout
    assert shown in ElementTree.parse(tmp_path / "junit.xml").find(".//error").text


def test_helm_test_fails_on_a_wrong_server_and_still_takes_its_rights_away(box, api, webhook):
    webhook.become(Fault.REFUSES_EVERYTHING)
    done, log = runs.helm_test(box, api)
    assert done.returncode == 1
    assert runs.marks(log) == dict.fromkeys(runs.CHECKS, "FAIL")
    assert runs.hooks_left(api) == []
