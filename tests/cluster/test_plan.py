"""An audit, its plan and `list`, on a cluster that has grown for a while under `warn`."""

import json
import time

import pytest
import yaml

from tests.manifests.checking import check, labelled, run
from tests.manifests.planning import commands
from tests.manifests.test_lending import on_path
from tests.support.api import retried
from tests.support.hostname_claims import naming, refused_for
from tests.support.kubeconfigs import member
from tests.support.routes import admit, ingress

TEAMS, PREVIEWS = ("blog", "docs", "news"), ("pr-1", "pr-2", "pr-3")
API, WWW, STOLEN = "api.example.com", "www.example.com", "app0.blog.example.com"
FALLBACK = ingress("platform", "fallback", "*.example.com")
ORDERS = on_path(ingress("orders", "api", API), "/orders")
HIJACKS = ingress("evil", "stolen", STOLEN), on_path(ingress("evil", "login", API), "/login")
OLDEST_FIRST = [
    [FALLBACK],
    [
        *(ingress(one, f"app{n}", f"app{n}.{one}.example.com") for one in TEAMS for n in range(8)),
        *(ingress(one, "web", f"{one}.preview.example.com") for one in PREVIEWS),
        ingress("shop-blue", "www", WWW, "shop.example.com"),
        ingress("edge", "api", API),
    ],
    [
        ingress("shop-green", "www", WWW, "shop.example.com"),
        ORDERS,
        on_path(ingress("payments", "api", API), "/pay"),
        *HIJACKS,
    ],
]


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        names = {one["metadata"]["namespace"] for age in OLDEST_FIRST for one in age}
        api.store(*map(labelled, [*names, "pr-4"]))
        for routes in OLDEST_FIRST:
            api.store(*routes)
            time.sleep(1.1)  # A creationTimestamp counts whole seconds.
        box.install("replicas=1", "shutdownDelaySeconds=0", "routes.mode=enforce")
        yield box, api


def test_the_audit_has_few_causes_and_its_plan_ends_them(api):
    def blamed():
        errors = check("--cluster", env=api.environment).of("error")
        return sorted({"{namespace}/{name}".format(**one["object"]) for one in errors})

    report = check("--cluster", env=api.environment)
    causes = report.summary["causes"]
    assert [len(one["findings"]) for one in causes] == [30, 3, 1, 1, 1]
    assert sorted(at for one in causes for at in one["findings"]) == list(range(36))
    lines = run("check", "--cluster", env=api.environment).stdout.splitlines()
    assert ("30 errors with one cause" in lines[0], "platform" in lines[0]) == (True, True)
    assert ("exempt namespace" in lines[1], len(lines) < 30) == (True, True), lines

    planned = run("check", "--cluster", "--suggest-claims", env=api.environment)
    assert planned.exit_code == 0, planned.stderr
    claims = {one["spec"]["hostnames"][-1]: one for one in yaml.safe_load_all(planned.stdout)}
    assert {name: one["spec"] for name, one in claims.items()} == {
        **{
            f"*.{one}.example.com": {
                "hostnames": [f"*.{one}.example.com"],
                "sharedWith": {"namespaces": [one]},
            }
            for one in TEAMS
        },
        "*.preview.example.com": {
            "hostnames": ["*.preview.example.com"],
            "openTo": {"namespaceSelector": {}, "ownNameOnly": True},
        },
        WWW: {
            "hostnames": ["shop.example.com", WWW],
            "sharedWith": {"namespaces": ["shop-blue", "shop-green"]},
        },
        API: {
            "hostnames": [API],
            "sharedWith": {"namespaces": ["edge"]},
            "paths": [
                {"prefix": "/orders", "sharedWith": {"namespaces": ["orders"]}},
                {"prefix": "/pay", "sharedWith": {"namespaces": ["payments"]}},
            ],
        },
    }
    assert (planned.stdout.count("# HIJACK?"), planned.stdout.count("# BY HAND:")) == (2, 1)

    api.run("kubectl", "apply", "-f", "-", stdin=planned.stdout).check_returncode()
    for command in commands(planned.stdout):
        api.run(*command).check_returncode()
    assert blamed() == ["evil/login", "evil/stolen", "platform/fallback"]

    for one in (FALLBACK, *HIJACKS):
        api.delete(one).stored()
    admit(api, ingress("kube-system", "fallback", "*.example.com"))
    assert check("--cluster", env=api.environment)[:2] == (0, [])
    again = run("check", "--cluster", "--suggest-claims", env=api.environment)
    assert again.stdout == "# No hostname needs a claim.\n"

    # Each team goes on as before, and the hijacks do not come back.
    retried(lambda: api.delete(ORDERS)).stored()
    admit(api, naming(ORDERS, claims[API]), ingress("blog", "new", "new.blog.example.com"))
    admit(api, ingress("pr-4", "web", "pr-4.preview.example.com"))
    assert [refused_for(api, one) for one in HIJACKS] == ["claimed", "claimed"]
    assert refused_for(api, naming(ingress("orders", "all", API), claims[API])) == "path"


def test_list_shows_each_user_what_they_may_see(api, tmp_path):
    whole = run("list", "-o", "json", env=api.environment)
    document = json.loads(whole.stdout)
    assert (whole.exit_code, document["unseen"]) == (0, [])
    (row,) = (one for one in document["names"] if one["hostname"] == API)
    assert row["holders"] == ["edge"]
    assert {one["namespace"] for one in row["routes"]} >= {"edge", "orders", "payments"}

    editor = f"--kubeconfig={member(api, tmp_path, 'orders')}"
    part = run("list", "-o", "json", editor)
    (row,), (hidden,) = json.loads(part.stdout).values()
    assert (part.exit_code, row["hostname"], row["holders"], row["conflicts"]) == (2, API, [], [])
    assert [(one["namespace"], one["standing"]) for one in row["routes"]] == [("orders", "unknown")]
    assert "you may not read" in hidden
    table = run("list", editor)
    assert ("orders (unconfirmed)" in table.stdout, "you may not read" in table.stderr) == (
        True,
        True,
    )
