"""Restarts, outages, upgrades and uninstalling, in a sandbox that these tests may break."""

import os
import signal

import pytest

from claimkeeper.sandbox.cluster import CHART
from tests.support.api import eventually
from tests.support.objects import CONSUMER, DOMAIN, consumer, domain, namespace, unique, worker
from tests.support.races import under_load
from tests.support.replicas import ledger
from tests.support.reviews import ca_bundle

CA_SECRET = "/api/v1/namespaces/claimkeeper/secrets/claimkeeper-ca"


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        box.install()
        yield box, api


def more_rounds(load, count=3):
    """Waits for that many further rounds, all of which must be free of failures."""

    def clean_run():
        failures, goal = len(load.failures), load.rounds + count
        eventually(lambda: load.rounds >= goal, seconds=120)
        return len(load.failures) == failures

    eventually(clean_run, seconds=120)


def test_a_killed_replica_stores_no_violation_and_comes_back(box, api):
    with under_load(api, pause=0.3) as load:
        for number in (0, 1):
            more_rounds(load)
            pid_file = box.directory / f"replica-{number}.pid"
            os.kill(pid := int(pid_file.read_text()), signal.SIGKILL)
            eventually(lambda file=pid_file, pid=pid: int(file.read_text()) != pid)
            box.wait_until_admitting()
        more_rounds(load)


@pytest.mark.parametrize("program", ["kube-apiserver", "etcd"])
def test_a_restarted_control_plane_stores_no_violation_and_service_returns(box, api, program):
    pids = [pod.process.pid for pod in box.node.replicas]
    with under_load(api, pause=0.3) as load:
        more_rounds(load)
        box.restart(program)
        more_rounds(load)
    ns = api.namespace(unique("tenant"))
    api.store(worker(ns), manifest := domain(ns, "a", "a.example.com"))
    api.wait_for_reason(manifest, "Accepted")
    assert [pod.process.pid for pod in box.node.replicas] == pids


@pytest.mark.core
def test_a_rolling_upgrade_keeps_the_ca_and_the_bundle_and_fails_no_request(box, api):
    def trust():
        return api.request("GET", CA_SECRET).stored()["data"], ca_bundle(api)

    before, old = trust(), [pod.process for pod in box.node.replicas]
    with under_load(api) as load:
        box.install("timeoutSeconds=12", wait=False)
        assert trust() == before
        box.wait_until_admitting()
        more_rounds(load)
    assert load.failures == []
    assert trust() == before
    assert [process.status for process in old] == [0, 0]


def test_an_upgrade_ends_an_emergency_bypass(box, api, ns):
    api.store(domain(ns, "holder", "a.example.com"))
    rival = domain(ns, "rival", "a.example.com")
    kinds = "mutatingwebhookconfiguration,validatingwebhookconfiguration"
    box.run("kubectl", "delete", kinds, "claimkeeper")
    eventually(lambda: api.create(rival, dry_run=True).ok)
    box.run("helm", "upgrade", "claimkeeper", CHART, "-nclaimkeeper", "--reuse-values", "--wait")
    box.wait_until_admitting()
    assert f"{ns}/holder" in api.create(rival).refusal()


@pytest.mark.core
def test_with_every_replica_down_only_new_claims_stop_and_a_reinstall_finds_all(box, api, tenant):
    ns, doomed = api.namespace(tenant), api.namespace(tenant)
    kept = [domain(ns, "kept", "a.example.com"), consumer(ns, "kept", "a", "b")]
    finalized = domain(ns, "finalized", "b.example.com", finalizers=["example.com/hold"])
    api.store(*kept, finalized, domain(doomed, "d", "d.example.com"), consumer(doomed, "c", "c"))
    before = [api.wait_for_reason(manifest, "DependencyMissing") for manifest in kept]
    box.run("kubectl", "scale", "deployment/claimkeeper", "-nclaimkeeper", "--replicas=0")
    eventually(lambda: not box.node.replicas and not box.node.leaving)

    for refused in (
        api.create(domain(ns, "new", "new.example.com")),
        api.create(consumer(ns, "new", "new")),
        api.patch(kept[0], {"spec": {"hostname": "new.example.com"}}),
        api.move(ns, unique("tenant")),
    ):
        assert (refused.code, "failed calling webhook" in refused.message) == (500, True)
    api.store(worker(ns, "spare"))
    api.patch(namespace(api.namespace(tenant)), {"metadata": {"labels": {"a": "b"}}}).stored()
    api.patch(finalized, {"metadata": {"annotations": {"a": "b"}, "labels": {"a": "b"}}}).stored()
    api.delete(finalized).stored()
    api.patch(finalized, {"metadata": {"finalizers": None}}).stored()
    assert api.get(finalized) is None
    api.delete(namespace(doomed)).stored()
    eventually(lambda: api.get(namespace(doomed)), None)

    box.run("helm", "uninstall", "claimkeeper", "-nclaimkeeper", "--wait")
    assert [api.get(manifest) for manifest in kept] == before
    assert ledger(api, tenant) is not None
    box.install()
    assert [api.get(manifest) for manifest in kept] == before
    assert f"{ns}/kept" in api.create(domain(ns, "new", "a.example.com")).refusal()
    assert "b -> a -> b" in api.create(consumer(ns, "new", "b", "a")).refusal()
    api.store(domain(ns, "new", "b.example.com"))
    assert (len(api.list(DOMAIN, ns)), len(api.list(CONSUMER, ns))) == (2, 1)
