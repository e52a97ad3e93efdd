"""Objects that no webhook has judged: stored before the install, or during a bypass."""

import os
import signal
import time
from pathlib import Path

import pytest

from tests.support.api import eventually, path_of, retried
from tests.support.audit import violations
from tests.support.objects import (
    CONSUMER,
    DOMAIN,
    TENANT_LABEL,
    consumer,
    domain,
    namespace,
    queue,
    ring,
    unique,
    worker,
)
from tests.support.replicas import bypassed, leader, metric, uninstall
from tests.support.routes import (
    GRPC_ROUTE,
    HTTP_ROUTE,
    admit,
    crd,
    ingress,
    install_crds,
    new_hostname,
    refuse,
    route,
    solve_challenges,
    taken,
    with_hostnames,
)

CRDS = Path(__file__).parents[2] / "crds"
VALUES = ("crds.install=false", "routes.mode=enforce", "shutdownDelaySeconds=0")


class Mess:
    """Every kind of violation, in namespaces of its own."""

    def __init__(self, api):
        self.api, self.tenant = api, unique("tenant")
        self.ns, self.other = api.namespace(self.tenant), api.namespace(self.tenant)
        ns, self.nobodys, self.strangers = self.ns, api.namespace(), api.namespace(unique("tenant"))
        api.store(*(worker(name) for name in (ns, self.other, self.nobodys, self.strangers)))
        api.store(*(queue(ns, name) for name in ("jobs", "spare", "q0", "q1", "q2")))
        *chain, closing = ring(ns, 3)
        self.holders = [
            domain(self.strangers, "stranger", "shop.example.com"),
            domain(self.other, "z-holder", "Shop.Example.com.", labels={TENANT_LABEL: "forged"}),
            consumer(ns, "z-first", "jobs"),
            *chain,
        ]
        self.losers = {
            "HostnameConflict": domain(ns, "a-twin", "SHOP.example.com"),
            "ConsumerConflict": consumer(ns, "a-second", "jobs"),
            "DeadLetterCycle": closing,
            "NoTenant": domain(self.nobodys, "orphan", "Orphan.example.com"),
        }
        for manifest in self.holders:
            api.apply(manifest).stored()
        time.sleep(1.1)  # Age is known to the second.
        api.store(*self.losers.values())

    def assert_marked(self, box):
        api = self.api
        for manifest in self.holders:
            api.wait_for_reason(manifest, "Accepted")
        eventually(lambda: [v for v in violations(api) if v[0] == "spelling"], [])
        for reason, manifest in self.losers.items():
            api.wait_for_reason(manifest, reason)
            assert api.condition(manifest)["status"] == "False"
            assert api.condition(manifest, "Stalled")["status"] == "True"
            for pod in box.node.replicas:
                eventually(lambda p=pod, r=reason: metric(p, "claimkeeper_violations", reason=r), 1)
        message = api.condition(self.losers["HostnameConflict"])["message"]
        assert f"{self.other}/z-holder" in message
        assert self.strangers not in message
        assert api.get(self.holders[1])["metadata"]["labels"] == {TENANT_LABEL: self.tenant}
        # Adoption took no field from its owner, whose next apply therefore does not conflict.
        assert api.apply(self.holders[1]).stored()["spec"]["hostname"] == "shop.example.com"
        shown = api.run("kubectl", "events", f"-n{self.ns}", "--for=wcd/a-twin")
        assert "HostnameConflict" in shown.stdout, shown.stderr

    def assert_mendable(self, box):
        api, losers = self.api, self.losers
        for manifest in losers.values():
            for name in ("renamed", "app"):
                api.patch(manifest, {"spec": {"worker": {"name": name}}}).stored()
        # The stored cycle is no reason to refuse a chain that runs into it.
        api.store(consumer(self.ns, "feeder", "feeder", "q0"))
        assert "already held" in api.create(domain(self.ns, "third", "shop.example.com")).refusal()

        api.delete(self.holders[1]).stored()
        api.patch(losers["ConsumerConflict"], {"spec": {"queue": {"name": "spare"}}}).stored()
        api.patch(self.holders[-1], {"spec": {"deadLetterQueue": None}}).stored()
        api.move(self.nobodys, self.tenant).stored()
        for manifest in losers.values():
            conditions = api.wait_for_reason(manifest, "Accepted")["status"]["conditions"]
            assert [condition["type"] for condition in conditions] == ["Ready"]
        eventually(lambda: metric(leader(box), "claimkeeper_violations"), 0)
        assert violations(api) == []


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    """With the CRDs of `crds/`, and no chart until a test installs it."""
    with start_sandbox() as (box, api):
        box.run("kubectl", "apply", "--validate=warn", f"-f={CRDS}")
        install_crds(api, crd(HTTP_ROUTE), crd(GRPC_ROUTE))
        box.start_controllers()
        yield box, api


@pytest.fixture
def installed(box):
    if not box.node.replicas:
        box.install(*VALUES)


def versions(api):
    stored = api.list(DOMAIN) + api.list(CONSUMER)
    return {item["metadata"]["uid"]: item["metadata"]["resourceVersion"] for item in stored}


@pytest.mark.core
def test_an_install_over_violations_marks_the_losers_and_deletes_nothing(box, api):
    uninstall(box)
    mess = Mess(api)
    before = versions(api)
    box.install(*VALUES)
    mess.assert_marked(box)
    assert versions(api).keys() == before.keys()
    mess.assert_mendable(box)


@pytest.mark.usefixtures("installed")
def test_violations_stored_during_a_bypass_are_marked_and_can_be_mended(box, api):
    with bypassed(box, api):
        mess = Mess(api)
        eventually(lambda: api.get(mess.holders[1])["spec"]["hostname"], "shop.example.com")
        eventually(lambda: metric(leader(box), "claimkeeper_webhook_faults"))
        eventually(lambda: metric(leader(box), "claimkeeper_guarantee_active"), 0)
    eventually(lambda: metric(leader(box), "claimkeeper_webhook_faults"), 0)
    mess.assert_marked(box)
    mess.assert_mendable(box)


@pytest.mark.usefixtures("installed")
def test_an_unlabelled_namespace_holds_nothing_and_is_judged_when_labelled_again(box, api):
    ns = api.namespace(tenant := unique("tenant"))
    api.store(worker(ns), orphan := domain(ns, "orphan", "a.example.com"))
    with bypassed(box, api):
        retried(lambda: api.move(ns, None), codes=(400, 429)).stored()
    assert "kubectl label" in api.create(domain(ns, "more", "b.example.com")).refusal()
    assert "tenant" not in api.wait_for_reason(orphan, "NoTenant")["status"]
    eventually(lambda: api.get(orphan)["metadata"].get("labels"), None)
    api.patch(orphan, {"spec": {"worker": {"name": "other"}}}).stored()

    api.store(heir := domain(api.namespace(tenant), "heir", "a.example.com"))
    assert f"{ns}/orphan" in api.move(ns, tenant).refusal()
    api.delete(heir).stored()
    api.move(ns, tenant).stored()
    assert api.wait_for_reason(orphan, "DependencyMissing")["status"]["tenant"] == tenant


@pytest.mark.usefixtures("installed")
def test_a_namespace_whose_own_hostnames_repeat_cannot_join_a_tenant(box, api):
    ns = api.namespace()
    with bypassed(box, api):
        api.store(domain(ns, "a", "a.example.com"), twin := domain(ns, "b", "A.example.com"))
    assert '"a.example.com"' in api.move(ns, tenant := unique("tenant")).refusal()
    api.delete(twin).stored()
    api.move(ns, tenant).stored()


@pytest.mark.usefixtures("installed")
def test_a_domain_that_outlived_its_namespace_is_judged_when_the_namespace_comes_back(box, api):
    ns = api.namespace(tenant := unique("tenant"))
    api.store(orphan := domain(ns, "orphan", "a.example.com", finalizers=["example.com/hold"]))
    api.delete(namespace(ns)).stored()
    finalize = f"{path_of(namespace(ns))}/finalize"
    api.request("PUT", finalize, namespace(ns, tenant) | {"spec": {"finalizers": []}}).stored()
    eventually(lambda: api.get(namespace(ns)), None)
    sibling = api.namespace(tenant)
    api.store(worker(sibling), heir := domain(sibling, "heir", "a.example.com"))
    api.wait_for_reason(heir, "Accepted")

    assert f"{ns}/orphan" in api.create(namespace(ns, tenant)).refusal()
    assert api.get(namespace(ns)) is None
    # This one check fails open. If it is passed over, status reports the two holders.
    with bypassed(box, api):
        api.store(namespace(ns, tenant))
    eventually(
        lambda: [api.condition(one, "Stalled").get("reason") for one in (orphan, heir)].count(
            "HostnameConflict"
        ),
        1,
    )
    api.delete(orphan).stored()
    api.patch(orphan, {"metadata": {"finalizers": None}}).stored()


@pytest.mark.usefixtures("installed")
def test_the_accepted_object_keeps_its_claim_through_edits_and_a_killed_leader(box, api):
    ns = api.namespace(unique("tenant"))
    api.store(worker(ns), older := domain(ns, "older", "b.example.com"))
    time.sleep(1.1)
    api.store(holder := domain(ns, "younger", "a.example.com"))
    api.wait_for_reason(holder, "Accepted")
    with bypassed(box, api):
        api.patch(older, {"spec": {"hostname": "a.example.com"}}).stored()
    api.wait_for_reason(older, "HostnameConflict")
    api.patch(holder, {"spec": {"worker": {"name": "other"}}}).stored()
    api.wait_for_reason(holder, "DependencyMissing")
    eventually(lambda: metric(leader(box), "claimkeeper_status_backlog"), 0)

    before, dead = versions(api), leader(box)
    os.kill(dead.process.pid, signal.SIGKILL)
    eventually(lambda: not dead.ready)
    box.wait_until_admitting()
    api.store(marker := domain(ns, "marker", "c.example.com"))
    api.wait_for_reason(marker, "Accepted")
    eventually(lambda: metric(leader(box), "claimkeeper_status_backlog"), 0)
    assert before.items() <= versions(api).items()

    api.delete(older).stored()
    eventually(lambda: metric(leader(box), "claimkeeper_violations"), 0)


def warnings_in(api, where):
    events = api.request("GET", f"/api/v1/namespaces/{where}/events").stored()["items"]
    return [event for event in events if event["type"] == "Warning"]


@pytest.mark.usefixtures("installed")
def test_routes_in_conflict_are_reported_and_neither_namespace_is_blocked(box, api):
    ns, other, host = api.namespace(), api.namespace(), new_hostname()

    def conflicts():
        return [metric(pod, "claimkeeper_route_conflicts") for pod in box.node.replicas]

    admit(api, first := ingress(ns, "first", host))
    eventually(conflicts, [0, 0])
    time.sleep(1.1)  # Creation times are in whole seconds.
    with bypassed(box, api):
        (later,) = api.store(route(GRPC_ROUTE, other, "later", host))
    eventually(conflicts, [1, 1])
    (event,) = eventually(lambda: warnings_in(api, other))
    assert event["involvedObject"]["uid"] == later["metadata"]["uid"]
    assert (event["reason"], host in event["message"]) == ("HostnameConflict", True)
    assert ns not in event["message"]
    (event,) = eventually(lambda: warnings_in(api, ns))
    assert ("only age decides" in event["message"], other in event["message"]) == (True, False)
    assert api.get(later) == later

    for where, holder in ((ns, first), (other, later)):
        solve_challenges(api, where, host)
        wider = with_hostnames(holder, host, new_hostname())
        retried(lambda holder=holder, wider=wider: api.patch(holder, wider)).stored()
    assert taken(host) in refuse(api, ingress(api.namespace(), "third", host))

    api.delete(first).stored()
    eventually(conflicts, [0, 0])
    assert taken(host) in refuse(api, first)
