"""Upgrading from 0.3.0 with `--reuse-values`, and rolling back, beside its real replicas."""

import asyncio
import json
import re

import pytest

from claimkeeper.sandbox import SandboxError, binaries
from tests.chaos.history import KEEP_HISTORY
from tests.chaos.workload import REFUSED, Workload
from tests.cluster.test_switches import racing
from tests.support.api import at_once, eventually, in_parallel, retried
from tests.support.hostname_claims import cause_in, claim, naming, refused_for
from tests.support.races import assert_one_lost_edge_each, assert_one_winner_each, under_load
from tests.support.releases import CURRENT, Release, ages, replace_one_replica, start_from, upgrade
from tests.support.replicas import LEASES, metric
from tests.support.routes import (
    INGRESS,
    ROUTE_KINDS,
    admit,
    ingress,
    install_crds,
    new_hostname,
    route,
    stored_routes,
)

QUICK = "replicas=1,shutdownDelaySeconds=0,takoform.enabled=false"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("old"))


def store_what_only_the_old_rule_admits(api):
    """Returns the stored routes, and a further write of that sort."""
    shop, rival = api.namespace(), api.namespace()
    admit(api, ingress(shop, "web", "www.shop.example"))
    admit(api, ingress(rival, "wild", "*.shop.example"), ingress(rival, "any"))
    return stored_routes(api, kinds=[INGRESS]), ingress(api.namespace(), "any")


def assert_warned(api, catch_all):
    (warning,) = api.create(catch_all, dry_run=True).warnings
    assert (warning.startswith("would be refused: "), "catch-all" in warning) == (True, True)


@pytest.mark.core
def test_enforce_without_strict_stops_and_the_steps_in_its_message_lead_on(start_sandbox, old):
    with start_sandbox() as (box, api):
        # A value that the user set is the harder one to get rid of.
        old.install(box, QUICK, "routes.mode=enforce,routes.strict=false")
        before, catch_all = store_what_only_the_old_rule_admits(api)
        with pytest.raises(SandboxError) as stopped:
            upgrade(box)
        assert ages(box) == ["old"]
        api.create(catch_all, dry_run=True).stored()

        audit, warn, enforce = re.findall(r"(?m)^ {5}(\S.*)$", str(stopped.value))

        def follow(step):
            return api.run("bash", "-c", f'cd "$0" && {step}', CURRENT)

        done = follow(audit)
        assert done.returncode == 1, done.stdout + done.stderr
        assert ("shop.example" in done.stdout, "catch-all" in done.stdout) == (True, True)

        assert follow(warn).returncode == 0
        box.wait_until_admitting()
        assert ages(box) == ["new"]
        assert_warned(api, catch_all)
        admit(api, claim(catch_all["metadata"]["namespace"], "kept", new_hostname()))

        assert follow(enforce).returncode == 0
        box.wait_until_admitting()
        assert refused_for(api, catch_all) == "catch-all"
        # Nothing is carried along that would stop the next upgrade.
        assert follow(f"{enforce.partition(' --set')[0]} --dry-run=server").returncode == 0
        assert stored_routes(api, kinds=[INGRESS]) == before


def test_warn_without_strict_upgrades_warns_of_more_and_rolls_back(start_sandbox, old):
    with start_sandbox() as (box, api):
        old.install(box, QUICK, "routes.mode=warn,image.tag=mine")
        before, catch_all = store_what_only_the_old_rule_admits(api)
        assert api.create(catch_all, dry_run=True).warnings == []

        with pytest.raises(SandboxError, match=r"image of 0\.3\.0, claimkeeper:mine, .*image\.tag"):
            upgrade(box, "image.tag=mine")
        assert ages(box) == ["old"]
        chart, pulled = CURRENT / "charts/claimkeeper", "--set=image.pullPolicy=Always"
        options = "-n=claimkeeper", "--reuse-values", "--dry-run=server", pulled
        box.run("helm", "upgrade", "claimkeeper", chart, *options)

        upgrade(box)
        assert ages(box) == ["new"]
        assert_warned(api, catch_all)
        (kept,) = admit(api, claim(api.namespace(), "kept", new_hostname()))
        # 0.3.0's default is still there, so enforcing takes the same steps.
        with pytest.raises(SandboxError, match=r"routes\.strict=true --set routes\.mode=enforce"):
            upgrade(box, "routes.mode=enforce")

        old.roll_back(box)
        assert ages(box) == ["old"]
        assert api.get(kept)["spec"] == kept["spec"]
        assert stored_routes(api, kinds=[INGRESS]) == before


def test_after_its_recipe_a_rollback_gives_nobody_more_than_a_loan_or_an_own_name(
    start_sandbox, old
):
    jq = asyncio.run(binaries.fetch("jq-1", ["jq 1.*"], ("jq",), print)) / "jq"
    with start_sandbox() as (box, api):
        old.install(box, QUICK, "routes.mode=enforce,routes.strict=true")
        upgrade(box)
        lender, borrower, team = (api.namespace() for _ in range(3))
        loan = {"prefix": "/orders", "sharedWith": {"namespaces": [borrower]}}
        lending = claim(lender, "api", "api.example.com")
        lending["spec"]["paths"] = [loan]
        own_names = {"namespaceSelector": {}, "ownNameOnly": True}
        zone = claim("", "teams", "*.teams.example.com", openTo=own_names)
        untouched = claim("", "open", "*.open.example.com", openTo=[team])
        borrowed = naming(ingress(borrower, "orders", "api.example.com"), lending)
        borrowed["spec"]["rules"][0]["http"]["paths"][0]["path"] = "/orders"
        own = ingress(team, "web", f"{team}.teams.example.com")
        admit(api, lending, zone, untouched, borrowed, own)
        more = [
            ingress(borrower, "whole", "api.example.com"),
            ingress(team, "other", f"{lender}.teams.example.com"),
        ]
        assert [api.create(one).code for one in more] == [400, 400]

        claims = box.run("kubectl", "get", "hostnameclaims,clusterhostnameclaims", "-A", "-o=json")
        closed = box.run(jq, "-f", CURRENT / "examples/rollback.jq", stdin=claims)
        assert len(json.loads(closed)["items"]) == 2
        box.run("kubectl", "replace", "-f=-", stdin=closed)
        audit = api.run("claimkeeper", "check", "--cluster", "--routes")
        assert (audit.returncode, f"{borrower}/orders" in audit.stdout) == (1, True), audit.stdout
        api.delete(borrowed).stored()

        old.roll_back(box)
        assert ages(box) == ["old"]
        assert [refused_for(api, one) for one in more] == ["claimed", "claimed"]
        assert api.get(untouched)["spec"] == untouched["spec"]
        admit(api, ingress(lender, "web", "api.example.com"))
        admit(api, ingress(team, "canary", f"{team}.teams.example.com"))


def assert_one_namespace_wins_each(api, races):
    """Every other race is for one name, and the rest for a wildcard and a name beneath it."""
    namespaces = [api.namespace() for _ in ROUTE_KINDS * 2]

    def race(number):
        host = new_hostname()
        names = [f"*.{host}", f"www.{host}"] if number % 2 else [host, host]
        places = zip(ROUTE_KINDS * 2, namespaces, names * len(ROUTE_KINDS), strict=True)
        writes = [route(kind, namespace, f"r{number}", name) for kind, namespace, name in places]
        replies = at_once(lambda write: retried(lambda: api.create(write)), writes)
        assert [reply.ok for reply in replies].count(True) == 1
        causes = {cause_in(reply.refusal()) for reply in replies if not reply.ok}
        assert causes <= ({"taken", "covers", "covered"} if number % 2 else {"taken"})
        assert [api.get(write) is not None for write in writes] == [one.ok for one in replies]

    in_parallel(race, range(races), clients=4)


def race_side_by_side(box, api, workload):
    def each_replica(name, **labels):
        return [metric(pod, f"claimkeeper_{name}", **labels) for pod in box.node.replicas]

    def assert_each_lost_a_ledger_since(before):
        """Each has lost to the other, so both have been writing the same ones."""
        now = each_replica("ledger_conflicts_total")
        assert all(new > old for new, old in zip(now, before, strict=True))

    assert ages(box) == ["new", "old"]
    # The chart's path picks the one release that judges routes. The other asks for a retry.
    eventually(lambda: sorted(each_replica("guarantee_active", rule="routes")), [0, 1], seconds=180)
    assert_one_namespace_wins_each(api, 40)

    before, goal = each_replica("ledger_conflicts_total"), workload.answered + 1_000
    workload.run(until=lambda: workload.answered >= goal or workload.failures)
    assert_one_winner_each(api, 40)
    assert_one_lost_edge_each(api, 20)
    assert_each_lost_a_ledger_since(before)


@pytest.mark.soak
def test_old_and_new_replicas_serve_together_through_an_upgrade_and_a_rollback(start_sandbox, old):
    with start_sandbox(api_server_flags=KEEP_HISTORY) as (box, api):
        install_crds(api)
        old.install(box, "routes.mode=enforce", "routes.strict=true")
        assert ages(box) == ["old", "old"]
        workload = Workload(box, api)

        # A rollout passes quickly through its mixed state, so each is held there by hand.
        start_from(box, CURRENT)
        with under_load(api) as first_new:
            replace_one_replica(box, "old")
        race_side_by_side(box, api, workload)
        with under_load(api) as upgrading, racing(api):
            upgrade(box)
        assert ages(box) == ["new", "new"]

        start_from(box, old.checkout)
        with under_load(api) as first_old:
            replace_one_replica(box, "new")
        race_side_by_side(box, api, workload)
        with under_load(api) as rollback, racing(api):
            old.roll_back(box)
        assert ages(box) == ["old", "old"]
        assert_one_winner_each(api, 10)
        assert_one_namespace_wins_each(api, 10)
        leases = [one["metadata"]["name"] for one in api.request("GET", LEASES).stored()["items"]]
        assert sum(name.startswith("ledger-routes") for name in leases) == 2

        loads = (first_new, upgrading, first_old, rollback)
        versions, violations = workload.judge()
        print(f"{sum(load.rounds for load in loads):,} rounds of races during the rollouts")
        print(f"{workload.answered:,} random writes, {versions:,} versions: {dict(workload.tally)}")
        assert [load.failures for load in loads] == [[]] * 4
        assert (workload.failures, violations) == ({}, [])
        assert workload.count(REFUSED)
