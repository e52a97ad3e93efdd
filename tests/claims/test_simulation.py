"""The commit protocol under seeded storms. `simulate(seed)` replays any one of them."""

import itertools
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.claims.harness import mutants
from tests.claims.harness.cluster import ROUTE_KINDS
from tests.claims.harness.network import FAULTS
from tests.claims.harness.simulation import simulate


@pytest.fixture(scope="module")
def outcomes():
    # The first seeds, and those that reach the rarest answers. One storm of routes takes 9 s.
    storms = [(0, seed) for seed in (*range(16), 26, 38, 41, 45, 46, 58, 60, 62, 85, 90)]
    storms += [(1, seed) for seed in range(14) if seed != 8]
    return {(routes, seed): simulate(seed, routes=routes) for routes, seed in storms}


def test_no_storm_breaks_a_rule_or_a_promise(outcomes):
    assert {storm: one.findings for storm, one in outcomes.items() if one.findings} == {}


@pytest.mark.soak
@pytest.mark.parametrize("routes", [False, True])
def test_no_storm_in_half_a_million_writes_breaks_a_rule_or_a_promise(routes, caplog):
    caplog.set_level("ERROR")
    writes, seeds = 0, itertools.count()
    while writes < 500_000:
        outcome = simulate(seed := next(seeds), routes=routes)
        assert outcome.findings == {}, f"seed {seed}"
        writes += len(outcome.trace)
    print(f"{writes} writes in {next(seeds)} storms")


def test_the_storms_reach_every_fault_and_every_kind_of_answer(outcomes):
    tally = sum((outcome.tally for outcome in outcomes.values()), Counter())
    expected = [
        *FAULTS,
        *("restart", "ledger collected", "ledger deleted from outside", "single tenant"),
        *("WorkerCustomDomain created", "WorkerCustomDomain updated"),
        *("QueueConsumer created", "QueueConsumer updated"),
        *("moved", "labelled", "unlabelled", "namespace deleted", "Namespace created"),
        *(f"{kind} {how}" for kind in ROUTE_KINDS for how in ("created", "updated")),
        *("large route stored", "members listed", "waited: cannot move"),
        *(f"refused: {rule}" for rule in ("route", "reserved", "exists")),
        *(f"refused: {rule}" for rule in ("hostname", "consumer", "cycle", "move", "tenant")),
        *(f"waited: {why}" for why in ("competing write", "moving", "bears on", "being deleted")),
        *("dry run", "failed", "conflicts", "queries", "expired", "admitted in the calm"),
    ]
    assert [what for what in expected if tally[what] < 5] == []


@pytest.mark.slow
def test_a_seed_replays_exactly_whatever_the_hash_seed(outcomes, pytestconfig):
    storms = [(routes, seed) for routes in (0, 1) for seed in range(2)]
    traces = f"[simulate(seed, routes=routes).trace for routes, seed in {storms}]"
    script = f"from {simulate.__module__} import *; print({traces})"
    for hash_seed in "12":
        replay = subprocess.run(
            [sys.executable, "-c", script],
            cwd=pytestconfig.rootpath,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        )
        assert replay.stdout.strip() == str([outcomes[storm].trace for storm in storms])


# Where the search begins for a mutant that few storms catch. A stale hint only costs time.
FIRST_SEEDS = {
    mutants.NoArrival: 41,
    mutants.NoFence: 18,
    mutants.NoEntryForOwnHostnames: 19,
    mutants.OneWatermarkForAllKinds: 56,
    mutants.FailureMeansAbsent: 300,
    mutants.TrustsItsOwnHolder: 66,
}


def is_caught(check, **parts):
    first = FIRST_SEEDS.get(parts.get("store") or parts.get("policy"), 0)
    return any(check in simulate(seed, **parts).findings for seed in range(first, first + 500))


@pytest.mark.parametrize(
    "store", ["NoPendingClaims", "NoWatermark", "NoFence", "NoArrival", "LastWriterWins"]
)
def test_a_violation_is_stored_once_part_of_the_ledger_is_taken_away(store):
    assert is_caught("the rules hold", store=getattr(mutants, store))


@pytest.mark.parametrize(
    "parts",
    [
        {"store": mutants.NoPendingRoutes},
        {"store": mutants.NoEntryForOwnHostnames},
        {"store": mutants.OneWatermarkForAllKinds},
        {"store": mutants.FailureMeansAbsent},
        {"policy": mutants.TrustsItsOwnHolder},
        {"policy": mutants.IdentityWithoutKind},
    ],
    ids=lambda parts: next(iter(parts.values())).__name__,
)
def test_two_namespaces_get_a_route_hostname_once_a_safeguard_is_taken_away(parts):
    assert is_caught("the rules hold", routes=True, **parts)


def test_a_violation_is_stored_if_a_re_created_namespace_is_not_judged():
    assert is_caught("the rules hold", admitter=mutants.IgnoresNewNamespaces)


def test_a_violation_is_stored_if_entries_expire_while_their_writes_can_commit(monkeypatch):
    monkeypatch.setattr("claimkeeper.ledger.round.EXPIRY_SECONDS", 30)
    assert is_caught("the rules hold")


@pytest.mark.parametrize(
    ("check", "parts"),
    [
        ("admitted writes cannot clash", {"store": mutants.NoPendingClaims}),
        ("a refusal is justified", {"store": mutants.RemembersTheDeleted}),
        ("no other tenant is named", {"store": mutants.OneTenant}),
        ("answers are exact again", {"store": mutants.OneTenant}),
        ("ledgers drain", {"admitter": mutants.NeverTidies}),
        ("a dry run writes nothing", {"admitter": mutants.IgnoresDryRun}),
        ("a decision ends by its deadline", {"admitter": mutants.Overruns}),
    ],
)
def test_every_other_check_can_fail_too(check, parts):
    assert is_caught(check, **parts)
