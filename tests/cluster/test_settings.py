"""The chart's settings that change a verdict. Each test upgrades one release to its own values."""

from xml.etree import ElementTree

import pytest

from claimkeeper.rules.routes.rule import MAX_ADDED
from tests.conformance import runs
from tests.support.api import eventually
from tests.support.hostname_claims import claim, refused_for
from tests.support.objects import consumer, domain, namespace, queue, ring, unique, worker
from tests.support.replicas import bypassed, ledger, metric, uninstall
from tests.support.routes import admit, ingress, new_hostname

CAPSULE = "capsule.clastix.io/tenant"
QUICK = "replicas=1,shutdownDelaySeconds=0"


@pytest.fixture(scope="module")
def own(start_sandbox):
    with start_sandbox() as (box, api):
        yield box, api


def test_another_label_can_name_the_tenant(own, tmp_path):
    box, api = own
    box.install(f"tenantLabel={CAPSULE}", QUICK)
    ours, theirs = api.namespace("ignored"), api.namespace("ignored")
    assert f"{CAPSULE}=<tenant>" in api.create(domain(ours, "a", "a.example.com")).refusal()

    def label(name, tenant):
        return api.patch(namespace(name), {"metadata": {"labels": {CAPSULE: tenant}}})

    for name, tenant in ((ours, "Our_Tenant"), (theirs, "our_tenant")):
        label(name, tenant).stored()
        stored = api.create(domain(name, "a", "a.example.com")).stored()
        assert stored["metadata"]["labels"] == {CAPSULE: tenant}
    assert f"{theirs}/a" in label(theirs, "Our_Tenant").refusal()

    done = runs.as_the_hook(box, api, tmp_path, "--check", runs.TENANT, "--check", runs.IMPORT)
    assert (done.exit_code, runs.marks(done.stdout)) == (
        0,
        {runs.TENANT: "PASS", runs.IMPORT: "PASS"},
    )


def test_a_single_tenant_cluster_needs_no_label_and_heeds_none(own, tmp_path):
    box, api = own
    box.install("singleTenant=true", QUICK)
    plain, labelled = api.namespace(), api.namespace(unique("tenant"))
    api.store(worker(plain), holder := domain(plain, "b", "B.example.com"))
    assert f"{plain}/b" in api.create(domain(labelled, "b", "b.example.com")).refusal()
    api.store(domain(labelled, "c", "c.example.com"))
    api.move(labelled, None).stored()
    assert api.wait_for_reason(holder, "Accepted")["status"]["tenant"] == "(cluster)"

    done = runs.as_the_hook(box, api, tmp_path, "--junit", junit := tmp_path / "junit.xml")
    assert (done.exit_code, runs.marks(done.stdout)) == (0, runs.ALL_PASS | {runs.TENANT: "N/A"})
    assert "6 passed, 1 not applicable" in done.stdout
    assert ElementTree.parse(junit).find(".//skipped").text == "the whole cluster is one tenant"


def test_strict_references_refuse_only_a_missing_target_that_the_write_adds(own):
    box, api = own
    box.install("strictReferences=true", QUICK)
    ns = api.namespace(unique("tenant"))
    assert 'ModuleWorker "app"' in api.create(live := domain(ns, "a", "a.example.com")).refusal()
    assert api.get(live) is None
    api.store(worker(ns), live)
    # Each target is created a moment before the write that names it.
    for n in range(20):
        api.store(queue(ns, f"q{n}"), consumer(ns, f"q{n}", f"q{n}"))
    refusal = api.patch(consumer(ns, "q0", "q0"), consumer(ns, "q0", "q0", "typo")).refusal()
    assert 'spec.deadLetterQueue names AtLeastOnceQueue "typo"' in refusal

    assert '"apq"' in api.patch(live, {"spec": {"worker": {"name": "apq"}}}).refusal()
    assert api.get(live)["spec"]["worker"]["name"] == "app"
    api.delete(worker(ns)).stored()
    api.patch(live, {"spec": {"hostname": "b.example.com"}}).stored()


def test_warn_refuses_nothing_rewrites_nothing_stored_and_fails_open(own):
    box, api = own
    box.install("mode=warn", QUICK)
    ns, other = api.namespace(tenant := unique("tenant")), api.namespace(unique("tenant"))
    api.store(worker(ns), worker(other), *(queue(ns, name) for name in ("q0", "q1")))
    with bypassed(box, api):
        api.store(holder := domain(ns, "holder", "A.example.com"))
    api.wait_for_reason(holder, "Accepted")
    first, closing = ring(ns, 2)
    api.store(first, stranger := domain(other, "stranger", "A.example.com"))
    assert api.get(stranger)["spec"]["hostname"] == "a.example.com"
    for manifest in (first, stranger):
        api.wait_for_reason(manifest, "Accepted")

    def warned(reply):
        assert reply.ok, reply.message
        (warning,) = reply.warnings
        return warning.removeprefix("would be refused: ")

    def counted():
        return sum(
            metric(pod, "claimkeeper_decisions_total", outcome="warned")
            for pod in box.node.replicas
        )

    twin, before = domain(ns, "twin", "a.example.com"), counted()
    assert f"{ns}/holder" in warned(api.create(twin))
    assert warned(api.create(closing)).startswith("dead-letter cycle")
    assert "cannot join" in warned(api.move(other, tenant))
    api.wait_for_reason(twin, "HostnameConflict")
    api.wait_for_reason(closing, "DeadLetterCycle")
    assert counted() == before + 3
    assert ledger(api, tenant) is None

    edited = api.patch(holder, {"spec": {"worker": {"name": "other"}}}).stored()
    assert (edited["spec"]["hostname"], edited["metadata"].get("labels")) == ("A.example.com", None)

    box.run("kubectl", "scale", "-n=claimkeeper", "deployment/claimkeeper", "--replicas=0")
    eventually(lambda: not box.node.replicas and not box.node.leaving)
    api.store(domain(ns, "unjudged", "a.example.com"))


def test_under_warn_limits_refuse_a_route_and_only_claims_fail_closed(own):
    box, api = own
    uninstall(box)
    box.install("routes.maxHostnamesPerNamespace=3", QUICK)
    shop, rival, hosts = api.namespace(), api.namespace(), [new_hostname() for _ in range(4)]
    admit(api, ingress(shop, "three", *hosts[:3]))
    # A route that is stored with a warning counts too.
    assert api.create(ingress(rival, "three", *hosts[:3])).warnings
    for ns in (shop, rival):
        eventually(
            lambda ns=ns: api.create(ingress(ns, "fourth", hosts[3]), dry_run=True).code, 400
        )
        assert refused_for(api, ingress(ns, "fourth", hosts[3])) == "limit"
    assert refused_for(api, ingress(rival, "also-taken", hosts[0])) == "limit"
    many = (f"n{n}.{hosts[3]}" for n in range(MAX_ADDED + 1))
    assert refused_for(api, ingress(api.namespace(), "many", *many)) == "limit"

    box.run("kubectl", "scale", "-n=claimkeeper", "deployment/claimkeeper", "--replicas=0")
    eventually(lambda: not box.node.replicas and not box.node.leaving)
    api.store(ingress(shop, "fourth", hosts[3]))
    assert "failed calling webhook" in api.create(seizing := claim(rival, "c", hosts[3])).message
    assert api.get(seizing) is None
