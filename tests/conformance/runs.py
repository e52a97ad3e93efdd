"""Running `claimkeeper conformance` and reading what it reports."""

import re
import sys

from tests.support.pages import console_examples

COMMAND = (sys.executable, "-m", "claimkeeper", "conformance")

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
ROUTE_CHECKS = (ONE_NAMESPACE, ONLY_HOSTNAMES, ROUTE_COMMIT)
ROUTES_PASS = dict.fromkeys(ROUTE_CHECKS, "PASS")

WILDCARDS = "route-wildcard-covers-names-beneath"
CATCH_ALLS = "route-catch-all-refused"
NESTED_COMMIT = "route-nested-names-revalidated-at-commit"
SHARING = "hostname-claim-kept-shared-and-revoked"
IN_FORCE = "hostname-claim-ready-while-in-force"
STRICT_CHECKS = (WILDCARDS, CATCH_ALLS, NESTED_COMMIT, SHARING, IN_FORCE)
STRICT_PASS = ROUTES_PASS | dict.fromkeys(STRICT_CHECKS, "PASS")

HOOKS = (
    "/api/v1/namespaces/claimkeeper/serviceaccounts",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
)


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
