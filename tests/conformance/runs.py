"""Running `claimkeeper conformance` and reading what it reports."""

import json
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import yaml
from typer.testing import CliRunner

from claimkeeper.cli.main import app
from claimkeeper.conformance import runner
from tests.support.api import eventually
from tests.support.pages import console_examples

COMMAND = (sys.executable, "-m", "claimkeeper", "conformance")
ACCOUNT = "system:serviceaccount:claimkeeper:claimkeeper-conformance"

CANONICAL = "custom-domain-hostname-canonicalized"
UNIQUE = "custom-domain-hostname-claim-unique"
CYCLE = "dead-letter-cycle-rejected"
TENANT = "custom-domain-hostname-claim-stops-at-the-tenant"
U_LABEL = "custom-domain-u-label-refused"
IMPORT = "attachment-claim-decided-on-import"
COMMIT = "attachment-claim-revalidated-at-commit"
CHECKS = (CANONICAL, UNIQUE, CYCLE, TENANT, U_LABEL, IMPORT, COMMIT)
ALL_PASS = dict.fromkeys(CHECKS, "PASS")

ONE_NAMESPACE = "route-hostname-belongs-to-one-namespace"
ONLY_HOSTNAMES = "route-claims-only-its-hostnames"
ROUTE_COMMIT = "route-claim-revalidated-at-commit"
WILDCARDS = "route-wildcard-covers-names-beneath"
CATCH_ALLS = "route-catch-all-refused"
NESTED_COMMIT = "route-nested-names-revalidated-at-commit"
SHARING = "hostname-claim-kept-shared-and-revoked"
IN_FORCE = "hostname-claim-ready-while-in-force"
SUFFIXES = "route-public-suffix-refused"
ZONE = "hostname-claim-zone-is-first-come"
CONSENT = "hostname-claim-shared-only-by-consent"
LOANS = "hostname-claim-lends-only-its-paths"
OWN_NAME = "hostname-claim-offers-own-name-only"
CLAIM_CHECKS = (SHARING, IN_FORCE, ZONE, CONSENT, LOANS, OWN_NAME)
ROUTE_CHECKS = (
    ONE_NAMESPACE,
    ONLY_HOSTNAMES,
    ROUTE_COMMIT,
    WILDCARDS,
    CATCH_ALLS,
    NESTED_COMMIT,
    SUFFIXES,
    *CLAIM_CHECKS,
)
ROUTES_PASS = dict.fromkeys(ROUTE_CHECKS, "PASS")

HOOKS = (
    "/api/v1/namespaces/claimkeeper/serviceaccounts",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
)


def in_process(api, *arguments, kubeconfig=None):
    """The command, without its wait for the deleted namespaces to go, which takes seconds."""
    options = ["--kubeconfig", kubeconfig or api.environment["KUBECONFIG"], *arguments]
    with patch.object(runner, "_REMOVAL_SECONDS", 0):
        return CliRunner().invoke(app, ["conformance", *map(str, options)], catch_exceptions=False)


def kubeconfig_with(api, token, folder):
    config = json.loads(Path(api.environment["KUBECONFIG"]).read_text())
    config["users"][0]["user"]["token"] = token
    (file := folder / "kubeconfig").write_text(json.dumps(config))
    return file


@contextmanager
def hooks_in_place(box, api):
    """The rights of the release's `helm test`, without its pod. Yields the pod's arguments."""
    text = box.run("helm", "get", "hooks", "claimkeeper", "-n=claimkeeper")
    hooks = {one["kind"]: one for one in yaml.load_all(text, yaml.CSafeLoader) if one}
    pod = hooks.pop("Pod")
    api.store(*hooks.values())
    try:
        review = "auth", "can-i", "create", "namespaces", f"--as={ACCOUNT}"
        eventually(lambda: api.run("kubectl", *review).returncode, 0)
        yield pod["spec"]["containers"][0]["args"][1:]
    finally:
        for one in hooks.values():
            api.delete(one).stored()


def as_the_hook(box, api, folder, *arguments):
    """What the pod of `helm test` does, with its arguments and its rights, but in this process."""
    with hooks_in_place(box, api) as given:
        token = box.run("kubectl", "create", "token", "claimkeeper-conformance", "-n=claimkeeper")
        kubeconfig = kubeconfig_with(api, token.strip(), folder)
        return in_process(api, *given, *arguments, kubeconfig=kubeconfig)


def marks(report):
    """Each check's mark in a text report."""
    return {name: mark for mark, name in re.findall(r"^(\S+) +(\S+) \([\d.]+ s\)$", report, re.M)}


def documented(command):
    """What the manual shows this command to print."""
    return dict(console_examples("operating.md"))[command]


def without_times(report):
    return re.sub(r" \([\d.]+ s\)", "", report)


def namespaces_of(api, output):
    """The namespaces that remain of the run which printed this."""
    (run,) = re.findall(r"\(run (\w+)\)", output)
    items = api.request("GET", "/api/v1/namespaces").stored()["items"]
    return [item["metadata"]["name"] for item in items if run in item["metadata"]["name"]]


def helm_test(box, api):
    """Helm's result and the pod's log."""
    log = box.directory / "logs" / "claimkeeper-conformance.log"
    log.unlink(missing_ok=True)
    done = api.run("helm", "test", "claimkeeper", "-n=claimkeeper", "--logs")
    assert log.exists(), done.stderr
    return done, log.read_text()


def hooks_left(api):
    return [path for path in HOOKS if api.request("GET", f"{path}/claimkeeper-conformance").ok]
