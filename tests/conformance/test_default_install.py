import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from claimkeeper.conformance.objects import GATEWAY_GROUP, GATEWAY_KINDS, INGRESS, RouteKind
from claimkeeper.conformance.workspace import ZONE_RIGHTS, Workspace
from claimkeeper.sandbox.cluster import CHART
from tests.conformance import runs
from tests.support.api import eventually
from tests.support.objects import domain, namespace, unique, worker


@pytest.mark.portable
def test_every_check_passes_and_nothing_is_left(api, tmp_path):
    done = api.run(*runs.COMMAND, "--verbose", "--junit", tmp_path / "junit.xml")
    assert runs.marks(done.stdout) == runs.ALL_PASS, done.stdout + done.stderr
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "7 passed")
    assert runs.namespaces_of(api, done.stderr) == []
    results = re.sub(r"(?m)^ .*\n", "", done.stdout)  # Without the steps that --verbose adds.
    assert runs.without_times(results) == runs.without_times(
        runs.documented("claimkeeper conformance")
    )
    stages = [f"[{number}/7] {name}" for number, name in enumerate(runs.CHECKS, 1)]
    assert done.stderr.splitlines()[1:] == [*stages, "Deleting the run's namespaces"]

    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == [*"7000"]
    assert tuple(case.get("name") for case in suite) == runs.CHECKS
    for case in suite:
        (steps,) = case
        assert "admitted: " in steps.text
        assert "refused" in steps.text
        assert all(step in done.stdout for step in steps.text.splitlines())


def test_the_route_checks_fail_where_routes_only_warn(api):
    done = runs.in_process(api, "--routes", "--check", runs.SUFFIXES)
    assert (done.exit_code, runs.marks(done.stdout)) == (1, {runs.SUFFIXES: "FAIL"})


def interrupted(api, junit, number, again=False):
    """Signals a run once it has a namespace. Returns its exit status and standard error."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*runs.COMMAND, "--junit", junit], env=api.environment, **pipes) as run:
        said = run.stderr.readline()
        eventually(lambda: runs.namespaces_of(api, said))
        run.send_signal(number)
        for line in run.stderr:
            said += line
            if line.startswith("Interrupted"):
                break
        if again:
            run.send_signal(number)
        said += run.stderr.read()
        return run.wait(), said


def test_an_interrupted_run_cleans_up_and_reports_no_pass(api, tmp_path):
    status, said = interrupted(api, junit := tmp_path / "junit.xml", signal.SIGTERM)
    assert (status, said.splitlines()[-1]) == (143, "error: interrupted by SIGTERM")
    assert runs.namespaces_of(api, said) == []
    error = ElementTree.parse(junit).find(f".//*[@name='{runs.COMMIT}']/error")
    assert error.text == "not run: interrupted by SIGTERM"


def test_a_second_ctrl_c_ends_the_wait_but_not_the_deletion(api, tmp_path):
    status, said = interrupted(api, tmp_path / "junit.xml", signal.SIGINT, again=True)
    assert status == 130
    assert "warning: deleted, but still terminating: claimkeeper-conformance-" in said
    for name in runs.namespaces_of(api, said):
        stored = api.get(namespace(name))
        assert stored is None or stored["status"]["phase"] == "Terminating"


def hooks(box, *values):
    only = "--show-only=templates/tests/conformance.yaml"
    text = box.run("helm", "template", "claimkeeper", CHART, "-n=claimkeeper", only, *values)
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text)}


def rights(single_tenant, takoform, routes):
    """The most that a run needs: where every kind is served, and it has to claim a zone."""
    workspace = Workspace(None, "tenant", single_tenant, takoform=takoform)
    if routes:
        others = (RouteKind(name, f"{GATEWAY_GROUP}/v1") for name in GATEWAY_KINDS)
        workspace.route_kinds, workspace.serves_claims = [INGRESS, *others], True
    needed = workspace.rights() | (ZONE_RIGHTS if routes else {})
    return {(*resource, verb) for resource, verbs in needed.items() for verb in verbs}


@pytest.mark.parametrize(
    ("values", "needed"),
    [
        ("singleTenant=false", rights(False, takoform=True, routes=False)),
        ("singleTenant=true", rights(True, takoform=True, routes=False)),
        ("routes.mode=enforce", rights(False, takoform=True, routes=True)),
        ("routes.mode=enforce,takoform.enabled=false", rights(False, takoform=False, routes=True)),
    ],
)
def test_the_hook_grants_exactly_the_rights_that_a_run_needs(box, values, needed):
    rules = hooks(box, f"--set={values}")["ClusterRole"]["rules"]
    granted = {
        (group, resource, verb)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }
    assert granted == needed


@pytest.mark.core
def test_the_hook_s_account_cannot_write_outside_its_own_namespaces(box, api, ns):
    (theirs,) = api.store(domain(ns, "theirs", "theirs.example.com"))

    def attempt(*arguments, stdin=""):
        return api.run(
            "kubectl", f"--as={runs.ACCOUNT}", *arguments, "--dry-run=server", stdin=stdin
        )

    with runs.hooks_in_place(box, api):
        assert runs.hooks_left(api) == list(runs.HOOKS)
        confined = "writes only to namespaces named claimkeeper-conformance-*"
        eventually(lambda: confined in attempt("delete", "namespace", ns).stderr)
        assert confined in attempt("label", "namespace", ns, "a=b").stderr
        assert confined in attempt("create", "-f=-", stdin=namespace(unique("other"))).stderr
        assert confined in attempt("create", "-f=-", stdin=worker(ns)).stderr
        assert confined in attempt("delete", "-f=-", stdin=theirs).stderr
        own = namespace(unique("claimkeeper-conformance"))
        assert attempt("create", "-f=-", stdin=own).returncode == 0


@pytest.mark.parametrize(
    ("token", "says"),
    [
        (None, "may not create/get/patch/delete namespaces, create moduleworkers"),
        ("expired", "renew your credentials"),
    ],
)
def test_credentials_that_cannot_do_the_job_are_named(box, api, tmp_path, token, says):
    token = token or box.run("kubectl", "create", "token", "default").strip()
    done = runs.in_process(api, kubeconfig=runs.kubeconfig_with(api, token, tmp_path))
    assert (done.exit_code, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert says in line
