"""`--cluster` for someone who has a built-in role in one namespace, and nothing else."""

import pytest

from tests.manifests.checking import check, dump, run
from tests.support.kubeconfigs import member
from tests.support.objects import consumer, domain, queue, worker
from tests.support.routes import ingress, new_hostname

HOST = "shop.example.com"


@pytest.fixture
def editor(api, ns, tmp_path):
    api.store(worker(ns))
    return ["--cluster", f"--kubeconfig={member(api, tmp_path, ns)}"]


def laid_over(options, *manifests):
    return check("-", *options, stdin=dump(*manifests))


def test_a_dry_run_names_the_holder_in_another_namespace(api, ns, tenant, editor):
    sibling = api.namespace(tenant)
    api.store(domain(sibling, "held", HOST), domain(api.namespace("others"), "far", "a.example"))
    report = laid_over(editor, domain(None, "mine", HOST), domain(None, "free", "a.example"))
    (error,) = report.findings
    assert (report.code, report.errors) == (1, [("duplicate-hostname", "mine")])
    assert f"{sibling}/held" in error["message"]
    (unseen,) = [note for note in report.notes if "you may not" in note]
    assert f"outside namespace {ns}, nor " in unseen
    assert "nor claimkeeper's settings; a server dry run" in unseen
    assert api.list("WorkerCustomDomain", ns) == []
    api.store(domain(sibling, "next", "a.example"))  # The dry run reserved nothing.


def test_their_own_namespace_is_judged_in_full(api, ns, editor):
    api.store(domain(ns, "held", HOST), consumer(ns, "first", "q"), queue(ns, "q"))
    assert laid_over(editor, domain(ns, "held", HOST)).findings == []
    report = laid_over(editor, domain(ns, "twin", HOST), consumer(ns, "second", "q"))
    assert report.errors == [("duplicate-hostname", "twin"), ("second-consumer", "second")]
    passed_on = laid_over(editor, domain(ns, "held", "b.example"), domain(ns, "twin", HOST))
    assert [one["rule"] for one in passed_on.findings] == ["apply-order"]


def test_a_namespace_without_a_tenant_is_an_error(api, tmp_path):
    home = api.namespace()
    options = ["--cluster", f"--kubeconfig={member(api, tmp_path, home)}"]
    assert laid_over(options, domain(home, "d", HOST)).errors == [("no-tenant", "d")]


def test_an_audit_and_a_graph_are_complete_only_for_their_namespace(api, ns, editor):
    stored = domain(ns, "d", HOST)
    api.store(stored, queue(ns, "q"))
    api.wait_for_reason(stored, "Accepted")
    narrow, whole = check(*editor, "-n", ns), check(*editor)
    assert (narrow.code, narrow.findings, narrow.summary["objects"]) == (0, [], 4)
    (line,) = whole.findings
    assert whole.code == 2
    assert line["message"].endswith("name yours with -n")

    drawing = f"namespace {ns}\n  q [messages rest here]\n"
    narrow, whole = run("graph", *editor, "-n", ns), run("graph", *editor)
    assert (narrow.exit_code, narrow.stdout, narrow.stderr) == (0, drawing, "")
    assert (whole.exit_code, whole.stdout, whole.stderr.count("\n")) == (2, drawing, 1)


def test_what_neither_a_list_nor_a_dry_run_can_tell_is_unchecked(api, ns, editor, tmp_path):
    viewer = ["--cluster", f"--kubeconfig={member(api, tmp_path, ns, 'view')}"]
    for options, home in ((viewer, ns), (editor, api.namespace("others"))):
        report = laid_over(options, domain(home, "d", HOST))
        assert (report.code, len(report.of("unchecked")), report.errors) == (2, 1, [])


def test_where_routes_only_warn_a_dry_run_s_warning_is_the_verdict(api, ns, editor):
    free = ingress(ns, "web", new_hostname())
    assert (laid_over([*editor, "--routes"], free).findings, api.get(free)) == ([], None)
    api.store(ingress(api.namespace(), "web", taken := new_hostname()))
    report = laid_over([*editor, "--routes"], ingress(ns, "web", taken))
    assert report.errors == [("route-conflict", "web")]
