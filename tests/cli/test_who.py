"""`who` on the default install."""

import socket

import pytest

from claimkeeper.who import question
from tests.cli.asking import abandon, hostname, run, who
from tests.support import kubeconfigs
from tests.support.api import eventually
from tests.support.objects import CONSUMER, DOMAIN, consumer, domain, queue, unique, worker
from tests.support.routes import ingress


@pytest.fixture
def admin(api):
    return api.environment["KUBECONFIG"]


def test_each_tenant_s_holder_is_found_by_any_spelling(api, admin, ns, tenant):
    label, elsewhere = unique("zone"), api.namespace(f"{tenant}-other")
    name = f"xn--bcher-kva.{label}.example.com"
    _, ours, theirs = api.store(worker(ns), domain(ns, "a", name), domain(elsewhere, "b", name))
    api.wait_for_reason(ours, "Accepted")
    api.wait_for_reason(theirs, "DependencyMissing")
    for spelling in (name, f"{name.upper()}.", f"Bücher.{label}.example.com"):
        answer = who(admin, spelling)
        assert (answer["name"], answer["state"], answer["unseen"]) == (name, "held", [])
        assert answer["rows"] == [f"holds {DOMAIN} {ns}/a", f"holds {DOMAIN} {elsewhere}/b"]
    assert [(one["tenant"], one["reason"]) for one in answer["claimants"]] == [
        (tenant, "Accepted"),
        (f"{tenant}-other", "DependencyMissing"),
    ]
    assert who(admin, name, "-n", api.namespace(tenant))["rows"] == [f"holds {DOMAIN} {ns}/a"]
    assert who(admin, name, "-n", api.namespace(unique("third")))["state"] == "free"
    assert who(admin, f"a.{name}")["state"] == "free"


def test_a_terminating_domain_still_holds(api, admin, ns):
    (held,) = api.store(domain(ns, "a", name := hostname(), finalizers=["example.com/keep"]))
    # A later write to the ledger clears this one's entry, which would outlast the domain.
    api.wait_for_reason(held, "DependencyMissing")
    api.store(domain(ns, "later", hostname()))
    api.delete(held).stored()
    assert f"{ns}/a (terminating)" in run(admin, name).stdout
    api.patch(held, {"metadata": {"finalizers": None}}).stored()
    eventually(lambda: who(admin, name)["rows"], [])


def test_a_queue_is_looked_for_in_one_namespace(api, admin, ns, tmp_path):
    api.store(queue(ns, "parked"), queue(ns, "orders"), consumer(ns, "a", "orders", "parked"))
    assert who(admin, "queue/orders", "-n", ns)["rows"] == [f"holds {CONSUMER} {ns}/a"]
    parked, mistyped = (who(admin, f"queue/{name}", "-n", ns) for name in ("parked", "order"))
    assert (parked["state"], parked["notes"]) == ("free", [])
    assert mistyped["notes"] == [f"namespace {ns} has no AtLeastOnceQueue of that name"]

    reader = kubeconfigs.member(api, tmp_path, ns, "view")
    assert who(reader, "queue/orders")["rows"] == [f"holds {CONSUMER} {ns}/a"]
    assert who(reader, "queue/orders", "-n", "default")["state"] == "unknown"


def test_a_write_is_pending_until_its_object_changes(api, admin, ns, tenant, tmp_path):
    name, sibling = hostname(), api.namespace(tenant)
    abandon(api, domain(ns, "late", name))
    abandon(api, consumer(ns, "late", "orders"))
    answer = who(admin, name)
    assert (answer["state"], answer["rows"]) == ("pending", [f"pending {DOMAIN} {ns}/late"])
    assert answer["claimants"][0]["tenant"] == tenant
    assert who(admin, name, "-n", api.namespace(unique("other")))["state"] == "free"
    assert who(admin, "queue/orders", "-n", ns)["rows"] == [f"pending {CONSUMER} {ns}/late"]
    assert who(kubeconfigs.member(api, tmp_path, sibling), name)["state"] == "pending"

    # Its entry may still be in the ledger, but this write has committed and been replaced.
    (quick,) = api.store(domain(sibling, "quick", left := hostname()))
    api.patch(quick, {"spec": {"hostname": hostname()}}).stored()
    assert who(admin, left)["state"] == "free"


def test_with_edit_in_one_namespace_it_tells_what_a_write_would(api, ns, tenant, tmp_path):
    sibling, stranger = api.namespace(tenant), api.namespace(unique("other"))
    own, taken, foreign = hostname(), hostname(), hostname()
    api.store(domain(ns, "own", own), domain(sibling, "taken", taken))
    api.store(domain(stranger, "a", foreign), domain(stranger, "b", taken))
    api.store(ingress(stranger, "c", routed := hostname()))
    editor = kubeconfigs.member(api, tmp_path, ns)
    assert who(editor, own)["rows"] == [f"holds {DOMAIN} {ns}/own"]
    assert who(editor, taken)["rows"] == [f"holds {DOMAIN} {sibling}/taken"]
    answer = who(editor, foreign)
    assert (answer["state"], answer["namespace"], answer["notes"]) == ("free", ns, [])
    assert "domains in other namespaces" in answer["unseen"]
    assert who(editor, routed)["allowed"] is False
    assert not [one for one in (foreign, taken, routed) if stranger in run(editor, one).output]
    assert [stored["metadata"]["name"] for stored in api.list(DOMAIN, ns)] == ["own"]

    reader = kubeconfigs.member(api, tmp_path, ns, "view")
    assert who(reader, own)["state"] == "held"
    answer = who(reader, taken)
    assert (answer["state"], answer["rows"]) == ("unknown", [])
    assert f"in {ns} gave no answer: you may not create one; " in answer["notes"][0]


def test_routes_are_found_by_any_spelling(api, admin, ns):
    api.store(ingress(ns, "a", name := f"*.{hostname()}", label := unique("intranet")))
    for spelling in (f"{name.upper()}.", label):
        answer = who(admin, spelling)
        assert answer["rows"] == [f"holds Ingress {ns}/a"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["https://a.example.com/"], "write the name alone"),
        (["queues/orders"], "for a queue, write queue/NAME"),
        (["queue/web/orders"], "with -n NAMESPACE"),
        (["queue/"], "is not a queue's name"),
        (["a..example.com"], "remove the extra dot"),
        (["a.example.com\n\x1b[2J"], r"a.example.com\n\x1b[2J"),
        (["a" * 254], "at most 253"),
        (["a.example.com", "-n", "../x"], "is not a namespace's name"),
        (["a.example.com", "-n", "absent"], "namespace absent does not exist"),
        (["a.example.com", "--context", "prod"], "give --context one of: "),
    ],
)
def test_bad_input_is_not_called_free(admin, arguments, says):
    result = run(admin, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert says in result.stderr


def test_no_cluster_and_a_crash_are_not_called_free(admin, tmp_path, monkeypatch):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        cluster = {"server": f"https://127.0.0.1:{reserved.getsockname()[1]}"}
        result = run(kubeconfigs.write(tmp_path / "config", cluster, {}), "a.example.com")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: no answer from https://127.0.0.1:")

    monkeypatch.setattr(question, "find_routes", None)
    result = run(admin, "a.example.com")
    assert (result.exit_code, "TypeError" in result.stderr) == (2, True)
