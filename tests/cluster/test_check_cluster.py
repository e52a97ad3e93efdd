"""`--cluster`, on a control plane as it is before an install: the CRDs, and no webhook."""

import re
from pathlib import Path

import pytest
import yaml

from tests.cli import asking
from tests.manifests.checking import check, dump, run, write
from tests.support import objects
from tests.support.api import eventually
from tests.support.objects import TENANT_LABEL, consumer, domain, namespace, queue, ring, worker
from tests.support.routes import ingress

HOST = "shop.example.com"


@pytest.fixture(scope="module")
def plane(start_sandbox):
    """Also gives the answers from before the CRDs existed."""
    with start_sandbox() as (box, api):
        admin = api.environment["KUBECONFIG"]
        audit = check("--cluster", env=api.environment)
        bare = audit, asking.who(admin, HOST), asking.run(admin, "queue/orders")
        box.run("kubectl", "apply", "-f", Path(__file__).parents[2] / "crds")
        box.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield api, bare


@pytest.fixture
def api(plane):
    """An audit sees the whole cluster, so each test leaves it without Takoform's objects."""
    yield plane[0]
    for kind in (objects.DOMAIN, objects.CONSUMER, objects.QUEUE, objects.WORKER):
        for stored in plane[0].list(kind):
            plane[0].delete(stored).stored()


def laid_over(api, *manifests, options=(), env=None):
    return check("--cluster", "-", *options, stdin=dump(*manifests), env=env or api.environment)


def with_context(api, tmp_path, user=None, **context):
    """An environment whose kubeconfig also has the context `other`."""
    config = yaml.safe_load(Path(api.environment["KUBECONFIG"]).read_text())
    config["users"].append({"name": "other", "user": user or config["users"][0]["user"]})
    context = config["contexts"][0]["context"] | {"user": "other"} | context
    config["contexts"].append({"name": "other", "context": context})
    return {"KUBECONFIG": str(write(tmp_path / "kubeconfig", dump(config)))}


def test_a_cluster_without_the_crds_is_clean_and_the_report_says_why(plane):
    report, _, _ = plane[1]
    assert report.code == 0
    assert report.notes[0].startswith(f"settings: tenant label {TENANT_LABEL} by default; exempt")
    assert "serves no atleastoncequeues, moduleworkers," in report.notes[1]


def test_who_says_that_claimkeeper_is_not_installed(plane):
    _, of_hostname, of_queue = plane[1]
    assert of_hostname["state"] == "free"
    assert of_hostname["notes"] == [
        "claimkeeper is not installed, so nothing keeps a name to one holder"
    ]
    assert (of_queue.exit_code, "so it has no queues" in of_queue.stderr) == (2, True)


def test_an_audit_finds_what_is_already_stored(api, ns, tenant):
    api.store(domain(ns, "one", HOST), domain(api.namespace("elsewhere"), "theirs", HOST))
    report = check("--cluster", env=api.environment)
    assert (report.code, len(report.of("warning"))) == (0, 2)

    api.store(domain(api.namespace(tenant), "two", HOST.upper()), *ring(ns, 3))
    api.store(domain(api.namespace(), "stray", HOST), consumer(ns, "second", "q0"))
    report = check("--cluster", env=api.environment)
    assert report.code == 1
    assert sorted(rule for rule, _ in report.errors) == [
        "dead-letter-cycle",
        "duplicate-hostname",
        "no-tenant",
        "non-canonical-hostname",
        "second-consumer",
    ]


def test_an_audit_is_grouped_by_cause_and_can_be_narrowed_to_a_namespace(api, ns, tenant):
    other, clean = api.namespace(tenant), api.namespace(tenant)
    for n in range(2):
        api.store(*(consumer(home, f"c{n}", "q") for home in (ns, other)))
    api.store(worker(clean))
    lines = run("check", "--cluster", env=api.environment).stdout.splitlines()
    assert ["[second-consumer]" in line for line in lines if ": error: " in line] == [True, True]
    assert "[second-consumer]" in lines[0]
    assert sum("4 warnings with one cause" in line for line in lines) == 2

    def narrowed(name):
        return check("--cluster", "-n", name, env=api.environment)

    assert {one["object"]["namespace"] for one in narrowed(ns).findings} == {ns}
    assert (narrowed(clean).code, narrowed(clean).summary["objects"]) == (0, 2)
    assert narrowed("typo").code == 2


def test_an_audit_shows_what_labelling_a_namespace_would_meet(api, ns, tenant):
    bare, also_bare = api.namespace(), api.namespace()
    api.store(domain(ns, "held", HOST), domain(bare, "rival", HOST))
    api.store(domain(bare, "alone", "a.example"), domain(bare, "shared", "b.example"))
    api.store(domain(also_bare, "theirs", "b.example"))
    api.store(domain(bare, "twin1", "c.example"), domain(bare, "twin2", "c.example"))
    report = check("--cluster", "-n", bare, env=api.environment)
    joined = {
        one["object"]["name"]: re.search("joined (.*), so", one["message"])[1]
        for one in report.of("warning")
        if one["rule"] == "label-collision"
    }
    assert joined == {
        "rival": f"tenant {tenant}",
        "shared": f"the same tenant as {also_bare}",
        "twin2": "any tenant",
    }
    assert {rule for rule, _ in report.errors} == {"no-tenant"}


def test_strict_references_judge_only_the_references_that_a_file_adds(api, ns):
    api.store(domain(ns, "d", HOST, "gone"))
    strict = ["--strict-references"]
    assert laid_over(api, domain(ns, "d", "a.example", "gone"), options=strict).code == 0
    assert laid_over(api, domain(ns, "d", HOST, "typo"), options=strict).code == 1


def test_an_installed_single_tenant_and_strict_references_apply(api, ns):
    labels = {"app.kubernetes.io/name": "claimkeeper"}
    server = {
        "name": "a",
        "image": "a",
        "args": ["serve", "--single-tenant", "--strict-references"],
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [server]}}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": ns, "name": "claimkeeper", "labels": labels},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }
    api.store(deployment, domain(ns, "held", HOST))
    new = domain(api.namespace(), "new", HOST)
    installed = laid_over(api, new)
    flagged = laid_over(
        api, new, options=[f"--tenant-label={TENANT_LABEL}", "--no-strict-references"]
    )
    api.delete(deployment).stored()
    assert sorted(rule for rule, _ in installed.errors) == [
        "dangling-reference",
        "duplicate-hostname",
    ]
    (note,) = installed.notes
    assert note.startswith("settings: a single tenant as installed; strict references as installed")
    assert flagged.errors == [("no-tenant", "new")]


def test_with_files_the_exit_code_is_about_those_files(api, ns, tenant):
    other, own = api.namespace(tenant), api.namespace(tenant)
    old = [ingress(at, "old", "old.example.com") for at in (ns, other)]
    old += [domain(at, "old", "old.example.com") for at in (ns, other)]
    api.store(*old)
    clean = laid_over(api, ingress(own, "web", "new.example.com"))
    rival = laid_over(api, ingress(own, "web", "old.example.com"))
    audit = check("--cluster", env=api.environment)
    for stored in old:
        api.delete(stored).stored()
    assert (clean.code, clean.findings) == (0, [])
    assert f"has {len(audit.errors)} errors that these files do not cause" in clean.notes[-1]
    assert (rival.code, rival.errors, audit.code) == (1, [("route-conflict", "web")], 1)


def test_routes_can_be_audited_before_an_install(api, ns):
    routes = ingress(ns, "first", HOST), ingress("kube-system", "exempt", "*.example.com")
    api.store(*routes)
    assert check("--cluster", "--routes", env=api.environment).findings == []
    rival = ingress(api.namespace(), "second", HOST)
    assert laid_over(api, rival, options=["--routes"]).errors == [("route-conflict", "second")]
    for stored in routes:
        api.delete(stored).stored()


def test_kubeconfig_names_the_file_to_use(api, ns, tmp_path):
    api.store(queue(ns, "q"))
    flag, env = f"--kubeconfig={api.environment['KUBECONFIG']}", {"KUBECONFIG": "/nowhere"}
    for command in ("check", "graph"):
        assert run(command, "--cluster", env=env).exit_code == 2
        assert run(command, "--cluster", flag, env=env).exit_code == 0


def test_a_file_conflicts_with_a_stored_object_unless_it_replaces_it(api, ns):
    held = domain(ns, "held", HOST)
    api.store(worker(ns), held)
    new = domain(ns, "new", HOST)
    (error,) = laid_over(api, new).findings
    assert (error["file"], error["related"][0]["file"]) == ("(stdin)", None)
    assert laid_over(api, new, held).errors == [("duplicate-hostname", "new")]
    assert laid_over(api, held).findings == []
    assert laid_over(api, new, domain(ns, "held", "other.example")).errors == []


def test_a_file_can_close_a_stored_chain_and_repair_a_stored_fault(api, ns):
    *chain, closing = ring(ns, 3)
    api.store(*chain, domain(ns, "d", HOST.upper()))
    assert laid_over(api, closing, domain(ns, "d", HOST)).errors == [("dead-letter-cycle", "q2")]


@pytest.mark.parametrize("how", ["create", "apply", "apply --server-side"])
def test_an_omitted_field_stays_or_goes_as_in_a_real_apply(api, ns, how):
    first, closing = ring(ns, 2)
    assert api.run("kubectl", *how.split(), "-f-", stdin=first).returncode == 0
    files = consumer(ns, "q0", "q0"), closing
    foreseen = laid_over(api, *files).errors

    again = how.replace("create", "apply").split()
    assert api.run("kubectl", *again, "-f-", stdin=dump(*files)).returncode == 0
    stays = "deadLetterQueue" in api.get(first)["spec"]
    assert stays == (how == "create")
    assert foreseen == [("dead-letter-cycle", "q1")] * stays


def test_a_namespace_manifest_can_keep_remove_or_change_the_tenant(api, ns, tenant):
    other = api.namespace("elsewhere")
    api.store(domain(ns, "one", HOST), domain(other, "two", HOST))
    manifest = namespace(other)
    assert laid_over(api, manifest).errors == []
    manifest["metadata"]["labels"][TENANT_LABEL] = None
    assert laid_over(api, manifest).errors == [("no-tenant", "two")]
    (error,) = laid_over(api, namespace(other, tenant)).findings
    assert (error["rule"], error["related"][-1]["file"]) == ("duplicate-hostname", "(stdin)")


def test_a_namespace_has_to_exist_or_be_in_the_files(api):
    assert laid_over(api, worker("new")).errors == [("no-namespace", "app")]
    assert laid_over(api, worker("new"), namespace("new")).errors == []


def test_the_context_gives_the_default_namespace(api, ns, tmp_path):
    api.store(consumer(ns, "first", "q"))
    env, second = with_context(api, tmp_path, namespace=ns), consumer(None, "second", "q")
    assert laid_over(api, second, env=env).code == 0
    assert laid_over(api, second, env=env, options=["--context=other"]).code == 1
    assert laid_over(api, second, env=env, options=["--context=typo"]).code == 2


def test_a_caller_who_may_list_one_namespace_gets_its_findings_and_no_clean_result(
    api, ns, tmp_path
):
    api.store(consumer(ns, "first", "q"))
    for command in (
        "serviceaccount author",
        "role lister --verb=list --resource=queueconsumers,atleastoncequeues",
        f"rolebinding lister --role=lister --serviceaccount={ns}:author",
    ):
        assert api.run("kubectl", "-n", ns, "create", *command.split()).returncode == 0
    token = api.run("kubectl", "-n", ns, "create", "token", "author").stdout.strip()
    env, options = with_context(api, tmp_path, {"token": token}), ["--context=other"]

    eventually(lambda: run("graph", "--cluster", *options, "-n", ns, env=env).exit_code, 0)
    report = laid_over(api, consumer(ns, "second", "q"), env=env, options=options)
    assert (report.code, report.errors) == (2, [("second-consumer", "second")])
    (warning,) = report.of("warning")
    assert 'AtLeastOnceQueue "q"' in warning["message"]
    (line,) = report.of("unchecked")
    assert f"ask for the right to list moduleworkers in {ns}" in line["message"]
    assert check("--cluster", *options, env=env).code == 2


def test_the_graph_joins_files_and_cluster(api, ns):
    api.store(queue(ns, "q0"), ring(ns, 2)[0], queue(api.namespace(), "apart"))
    whole = run("graph", "--cluster", env=api.environment).stdout
    assert "(q0) → q1 [missing]" in whole
    assert "apart [messages rest here]" in whole
    files = dump(ring(ns, 2)[1])
    narrow = run("graph", "--cluster", "-n", ns, "-", stdin=files, env=api.environment).stdout
    assert "(q1) → q0 [cycle]" in narrow
    assert "apart" not in narrow
