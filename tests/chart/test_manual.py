"""Follows the manual's procedures by running the commands that its pages give."""

import asyncio
import json
import os
import re
import subprocess

import pytest

from claimkeeper.sandbox import binaries
from tests.chart.helm import ROOT
from tests.manifests.planning import members, uncommented
from tests.support import objects
from tests.support.api import eventually, retried
from tests.support.hostname_claims import claim, naming, refused_for
from tests.support.objects import CONSUMER, DOMAIN, consumer, domain
from tests.support.replicas import bypassed, log_records, metric
from tests.support.reviews import ca_bundle
from tests.support.routes import ingress

QUICK = ("replicas=1", "shutdownDelaySeconds=0")
CONFIGURATIONS = "mutatingwebhookconfiguration,validatingwebhookconfiguration"


class Reader:
    """Someone with a shell in a clone of the repository."""

    def __init__(self, box, api, folder):
        self.box, self.api, self.folder = box, api, folder
        for name in ("charts", "examples"):
            (folder / name).symlink_to(ROOT / name)
        jq = asyncio.run(binaries.fetch("jq-1", ["jq 1.*"], ("jq",), print))
        self._environment = box.environment()
        self._environment["PATH"] = os.pathsep.join([str(jq), self._environment["PATH"]])

    def run(self, page, heading, block=0, status=0, lines=None):
        """Runs a shell block under that heading, or its first lines. Returns what it prints."""
        _, section = re.split(rf"(?m)^#+ {re.escape(heading)}$", (ROOT / "docs" / page).read_text())
        script = re.findall(r"(?s)```sh\n(.*?)```", section.partition("\n##")[0])[block]
        script = "".join(script.splitlines(keepends=True)[:lines])
        # The sandbox has no kubelet to ask for a pod's log.
        logs = " ".join(str(pod.log) for pod in self.box.node.replicas)
        script = re.sub(r"kubectl logs [^|]*", f"cat {logs} ", script).replace(" --logs", "")
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.folder,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == status, done.stdout + done.stderr
        if re.search("helm (upgrade|rollback)", script):
            self.box.wait_until_admitting()
        return done.stdout


@pytest.fixture(scope="module")
def reader(start_sandbox, tmp_path_factory):
    with start_sandbox() as (box, api):
        # The procedure for routes begins before the rule is on.
        box.install(*QUICK, "routes.mode=disabled")
        yield Reader(box, api, tmp_path_factory.mktemp("clone"))


@pytest.fixture
def api(reader):
    """Each test leaves no conflict behind for the next one's audit."""
    yield reader.api
    reader.box.run("kubectl", "delete", "takoform,ingress", "--all", "-A", "--wait=false")


def test_adopting_goes_from_warn_through_an_audit_to_enforce(reader, api, ns):
    reader.run("takoform.md", "1. Warn")
    api.store(objects.worker(ns), holder := domain(ns, "holder", "a.example.com"))
    api.wait_for_reason(holder, "Accepted")
    reply = api.create(rival := domain(ns, "rival", "a.example.com"))
    assert reply.ok
    assert reply.warnings[0].startswith("would be refused: ")
    assert f"{ns}/holder" in reader.run("takoform.md", "1. Warn", 1)

    assert "rival" in reader.run("takoform.md", "2. Audit", status=1)
    api.delete(rival).stored()
    reader.run("takoform.md", "2. Audit")

    # The second line is `helm test`, which tests/conformance runs.
    reader.run("takoform.md", "4. Enforce", lines=1)
    assert f"{ns}/holder" in api.create(rival).refusal()
    assert f"{ns}/holder" in reader.run("monitoring.md", "Logs")


def test_routes_go_from_an_audit_to_enforce_and_roll_back(reader, api):
    name = "www.example.com"
    api.store(*(objects.namespace(one) for one in ("shop", "blog", "stranger")))
    shop, blog, stranger = (ingress(one, "web", name) for one in ("shop", "blog", "stranger"))
    api.store(shop, stranger)
    assert name in reader.run("routes.md", "1. Audit", status=1)

    reader.box.install(*QUICK)
    assert api.create(blog, dry_run=True).warnings[0].startswith("would be refused: ")
    (replica,) = reader.box.node.replicas
    eventually(lambda: metric(replica, "claimkeeper_route_conflicts"), 1)
    heading = "Conflicts that are already stored"
    eventually(lambda: re.search(r"stranger .*HostnameConflict", reader.run("routes.md", heading)))
    reader.run("routes.md", "2. Claim")
    suggested = (reader.folder / "claims.yaml").read_text()
    assert (members(suggested), members(uncommented(suggested))) == (
        {},
        {name: {"shop", "stranger"}},
    )
    api.delete(stranger).stored()

    reader.run("routes.md", "3. Enforce", lines=1)
    assert "another namespace" in api.create(blog).refusal()

    trusted = ca_bundle(api)
    reader.run("operating.md", "Rolling back")
    api.store(blog)
    assert ca_bundle(api) == trusted


def test_a_bypass_shows_and_a_restore_keeps_the_holders_that_were_served(reader, api, ns):
    (replica,) = reader.box.node.replicas
    # A list is sorted by name, so each loser comes before its holder.
    holders = [domain(ns, "z", "a.example.com"), consumer(ns, "z", "orders")]
    losers = [domain(ns, "a", "a.example.com"), consumer(ns, "a", "orders")]
    api.store(objects.worker(ns), objects.queue(ns, "orders"), *holders)
    for holder in holders:
        api.wait_for_reason(holder, "Accepted")

    listed = reader.box.run("kubectl", "get", CONFIGURATIONS, "-o=jsonpath={..webhooks[*].name}")
    reader.run("operating.md", "Emergency bypass")
    eventually(
        lambda: metric(replica, "claimkeeper_webhook_faults", fault="missing"), len(listed.split())
    )
    assert "webhook bypassed" in [line["message"] for line in log_records(reader.box)]
    api.store(*losers)
    reader.run("operating.md", "Emergency bypass", 1)
    reader.run("operating.md", "Emergency bypass", 2, status=1)
    for loser, reason in zip(losers, ("HostnameConflict", "ConsumerConflict"), strict=True):
        api.wait_for_reason(loser, reason)

    reader.run("operating.md", "Backup and restore")
    api.delete(objects.namespace(ns)).stored()
    eventually(lambda: api.get(objects.namespace(ns)), None)
    reader.run("operating.md", "Backup and restore", 1)
    for holder in holders:
        api.wait_for_reason(holder, "Accepted")
    assert [api.get(loser) for loser in losers] == [None, None]
    left_out = reader.run("operating.md", "Backup and restore", 2)
    assert sorted(left_out.splitlines()) == [f"{CONSUMER} {ns}/a", f"{DOMAIN} {ns}/a"]
    eventually(lambda: metric(replica, "claimkeeper_webhook_faults"), 0)


@pytest.mark.parametrize("order", [list, reversed])
def test_a_restore_puts_claims_back_in_force_in_any_order_of_the_backup(reader, api, order):
    box, zone = reader.box, f"{objects.unique('zone')}.example.com"
    box.install(*QUICK)
    # A list is sorted by namespace, so each borrower and each loser comes first.
    spaces = loser, user, team, shop = [objects.unique(letter) for letter in "abcd"]
    api.store(*map(objects.namespace, spaces))
    top = claim("", f"{shop}-zone", f"*.{zone}", openTo=[shop])
    lender = claim(shop, "zone", f"*.shop.{zone}", openTo=[team])
    borrower = naming(claim(team, "zone", f"*.team.shop.{zone}", openTo=[user]), lender)
    carved_out = claim("", f"{shop}-pay", f"pay.shop.{zone}", sharedWith=[user])
    kept = [top, lender, borrower, carved_out, claim(user, "pay", f"pay.shop.{zone}")]
    api.store(*kept)
    # As 0.3.0 stored a borrower's claim: with no annotation.
    kept.append(unnamed := claim(user, "www", f"www.team.shop.{zone}"))
    with bypassed(box, api):
        retried(lambda: api.create(unnamed), codes=(400,)).stored()
        api.store(lost := claim(loser, "www", f"www.shop.{zone}"))

    def in_force():
        return [api.condition(one).get("status") for one in kept]

    def delete_all():
        for manifest in (*kept, lost):
            api.delete(manifest)

    eventually(in_force, ["True"] * len(kept))
    eventually(lambda: api.condition(lost).get("status"), "False")
    reader.run("operating.md", "Backup and restore")
    backup = json.loads((file := reader.folder / "backup.json").read_text())
    file.write_text(json.dumps(backup | {"items": list(order(backup["items"]))}))
    delete_all()

    reader.run("operating.md", "Backup and restore", 1)
    eventually(in_force, ["True"] * len(kept))
    assert [api.get(one)["spec"] for one in kept] == [one["spec"] for one in kept]
    assert api.get(lost) is None
    assert f"HostnameClaim {loser}/www" in reader.run("operating.md", "Backup and restore", 2)
    assert refused_for(api, lost) == "claimed"
    delete_all()
