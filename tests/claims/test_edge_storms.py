"""Seeded storms with bypasses, changing CRDs and far replicas. `simulate_edges` replays one."""

from collections import Counter

import pytest

from claimkeeper.cluster import configurations
from tests.claims.harness import mutants
from tests.claims.harness.edges import FAMILIES, simulate_edges


@pytest.fixture(scope="module")
def outcomes():
    storms = [(one, seed) for one in FAMILIES for seed in range(4)]
    # A dry run with no ledger.
    storms += [("domains", 588)]
    return {(one, seed): simulate_edges(seed, one) for one, seed in storms}


def test_no_storm_at_the_edges_breaks_a_rule_or_a_promise(outcomes):
    assert {storm: one.findings for storm, one in outcomes.items() if one.findings} == {}


@pytest.mark.soak
@pytest.mark.parametrize("family", FAMILIES)
def test_no_storm_in_a_thousand_at_the_edges_breaks_a_rule_or_a_promise(family, caplog):
    caplog.set_level("ERROR")
    for seed in range(1000):
        assert simulate_edges(seed, family).findings == {}, f"seed {seed}"


def test_the_storms_reach_every_edge(outcomes):
    tally = sum((outcome.tally for outcome in outcomes.values()), Counter())
    expected = [
        *(f"enforced after {mode}" for mode in ("warn", "ignore", "deleted")),
        *("bypassed", "guaranteed after a bypass", "cut off", "far replica", "restart"),
        *("CRD deleted", "no version", "new version", "stall", "relist", "moved"),
        *("refused: covered", "refused: claimed", "judged by the history"),
    ]
    assert [what for what in expected if not tally[what]] == []


def test_a_seed_replays_exactly(outcomes):
    assert simulate_edges(0, "routes").trace == outcomes["routes", 0].trace


def is_caught(check, first=0, **parts):
    """`first` is a seed that catches it. A stale hint only costs time."""
    seeds = range(first, first + 1000)
    return any(check in simulate_edges(seed, **parts).findings for seed in seeds)


def test_a_new_replica_that_assumes_no_gap_is_caught():
    assert is_caught("the guarantee waits for unjudged writes", floors=mutants.AssumesNoGap)


def test_a_guarantee_that_never_begins_is_caught():
    assert is_caught("the guarantee returns", floors=mutants.NeverBegins)


def test_a_race_of_claims_is_caught_at_the_edges_too():
    assert is_caught("never legal", 96, family="claims", policy=mutants.TrustsClaims)


@pytest.mark.soak
def test_a_poll_that_overlooks_what_happened_since_the_last_is_caught(monkeypatch):
    monkeypatch.setattr(configurations.Configurations, "_changed_unseen", lambda *_: False)
    assert is_caught("the guarantee waits for unjudged writes")


@pytest.mark.soak
def test_a_guarantee_without_floors_is_caught():
    assert is_caught("the guarantee covers unjudged writes", floors=mutants.NoFloors)
