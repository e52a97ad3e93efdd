"""An audit, its plan and `list`, on a cluster that has grown for a while under `warn`."""

import json
import time

import pytest
import yaml

from tests.manifests.checking import check, labelled, run
from tests.manifests.planning import removals, steps, uncommented
from tests.manifests.test_lending import on_path
from tests.support.api import retried
from tests.support.hostname_claims import naming, refused_for
from tests.support.kubeconfigs import member
from tests.support.routes import SERVICE, admit, ingress, route

VALUES = "replicas=1", "shutdownDelaySeconds=0", "routes.mode=enforce"
TEAMS = ("blog", "docs", "news", "jobs", "maps", "mail", "chat", "wiki", "labs", "play")
PREVIEWS = [f"pr-{number}" for number in range(15)]
API, WWW, STOLEN = "api.example.com", "www.example.com", "app0.blog.example.com"
HELP, STATUS = "help.example.com", "status.example.com"
ORDERS = on_path(ingress("orders", "api", API), "/orders")
HIJACKS = ingress("evil", "stolen", STOLEN), on_path(ingress("evil", "login", API), "/login")
RECORD = route(SERVICE, "evil", "dns", STATUS)
OLDEST_FIRST = [
    [ingress("platform", "fallback", "*.example.com"), ingress("platform", "default")],
    [
        *(ingress(one, f"app{n}", f"app{n}.{one}.example.com") for one in TEAMS for n in range(10)),
        *(ingress(one, "web", f"{one}.preview.example.com") for one in PREVIEWS),
        ingress("shop-blue", "www", WWW, "shop.example.com"),
        ingress("edge", "api", API),
        ingress("support", "help", HELP, STATUS),
    ],
    [
        ingress("shop-green", "www", WWW, "shop.example.com"),
        ORDERS,
        on_path(ingress("payments", "api", API), "/pay"),
        # This one is meant, but nothing shows that.
        on_path(ingress("docs", "help", HELP), "/manual"),
        *HIJACKS,
        RECORD,
    ],
]


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        names = {one["metadata"]["namespace"] for age in OLDEST_FIRST for one in age}
        api.store(*map(labelled, [*names, "pr-new"]))
        for routes in OLDEST_FIRST:
            api.store(*routes)
            time.sleep(1.1)  # A creationTimestamp counts whole seconds.
        box.install(*VALUES)
        yield box, api


def test_the_audit_has_few_causes(api):
    causes = check("--cluster", env=api.environment).summary["causes"]
    assert [len(one["findings"]) for one in causes] == [120, 3, 1, 1, 1, 1, 1, 1]
    assert sorted(at for one in causes for at in one["findings"]) == list(range(129))
    lines = run("check", "--cluster", env=api.environment).stdout.splitlines()
    assert ("120 errors with one cause" in lines[0], "platform" in lines[0]) == (True, True)
    assert ("exempt namespace" in lines[1], len(lines) < 40) == (True, True), lines


def test_the_plan_s_own_commands_leave_a_clean_audit(box, api, tmp_path):
    def plan():
        planned = run("check", "--cluster", "--suggest-claims", env=api.environment)
        assert planned.exit_code == 0, planned.stderr
        return planned.stdout

    def shell(script, saved=""):
        (tmp_path / "claims.yaml").write_text(saved)
        done = api.run("sh", "-ec", f"cd {tmp_path}\n{script}")
        assert done.returncode == 0, done.stderr

    def blamed():
        errors = check("--cluster", env=api.environment).of("error")
        return {"{namespace}/{name}".format(**one["object"]) for one in errors}

    text = plan()
    claims = {one["spec"]["hostnames"][-1]: one for one in yaml.safe_load_all(text)}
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
    assert (text.count("# HIJACK?"), text.count("# FALLBACK?")) == (4, 2)
    assert "has app0.blog.example.com\n#   The other side is namespace blog." in text

    # Applied as it stands, it leaves what it has marked, and the one route that only the fallback
    # lies over. It gives none of them anything.
    shell(steps(text), text)
    marked = {"evil/login", "evil/stolen", "evil/dns", "docs/help"}
    assert blamed() == {*marked, "platform/fallback", "platform/default", "support/help"}

    # The fallback routes are the platform's.
    assert text.count("add platform to the chart's routes.exemptNamespaces") == 2
    box.install(*VALUES, "routes.exemptNamespaces={kube-system,platform}")
    assert blamed() == marked

    # The hijacks go, and a Service only loses its name.
    edit, *deletes = sorted(
        (one for one in removals(text, "HIJACK?") if "evil" in one), reverse=True
    )
    assert edit == f"kubectl edit --namespace=evil services/dns  # Remove {STATUS}."
    shell("\n".join([*deletes, f"export KUBE_EDITOR='sed -i /{STATUS}/d'", edit]))
    assert (blamed(), bool(api.get(RECORD))) == ({"docs/help"}, True)

    # The last one is accepted.
    shell("kubectl apply -f claims.yaml", uncommented(plan()))
    shell(steps(text := plan()), text)
    assert check("--cluster", env=api.environment)[:2] == (0, [])
    assert plan() == "# No hostname needs a claim.\n"

    # Each team goes on as before, and the hijacks do not come back.
    retried(lambda: api.delete(ORDERS)).stored()
    admit(api, naming(ORDERS, claims[API]), ingress("blog", "new", "new.blog.example.com"))
    admit(api, ingress("pr-new", "web", "pr-new.preview.example.com"))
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
