"""Seeded storms with bypasses, changing CRDs and far replicas. `simulate_edges` replays one."""

from collections import Counter

import pytest

from claimkeeper.cluster import configurations
from tests.claims.harness import mutants
from tests.claims.harness.edges import simulate_edges


@pytest.fixture(scope="module")
def outcomes():
    storms = [(routes, seed) for routes in (0, 1) for seed in range(5)]
    return {(routes, seed): simulate_edges(seed, routes=routes) for routes, seed in storms}


def test_no_storm_at_the_edges_breaks_a_rule_or_a_promise(outcomes):
    assert {storm: one.findings for storm, one in outcomes.items() if one.findings} == {}


@pytest.mark.soak
@pytest.mark.parametrize("routes", [False, True])
def test_no_storm_in_a_thousand_at_the_edges_breaks_a_rule_or_a_promise(routes, caplog):
    caplog.set_level("ERROR")
    for seed in range(1000):
        assert simulate_edges(seed, routes=routes).findings == {}, f"seed {seed}"


def test_the_storms_reach_every_edge(outcomes):
    tally = sum((outcome.tally for outcome in outcomes.values()), Counter())
    expected = [
        *(f"enforced after {mode}" for mode in ("warn", "ignore", "deleted")),
        *("bypassed", "vouched after a bypass", "cut off", "far replica", "restart"),
        *("CRD deleted", "no version", "new version", "stall", "relist", "moved"),
    ]
    assert [what for what in expected if not tally[what]] == []


def test_a_seed_replays_exactly(outcomes):
    assert simulate_edges(0, routes=True).trace == outcomes[1, 0].trace


def is_caught(check, **parts):
    return any(check in simulate_edges(seed, **parts).findings for seed in range(1000))


def test_a_new_replica_that_assumes_no_gap_is_caught():
    assert is_caught("the guarantee waits for unjudged writes", vouching=mutants.AssumesNoGap)


def test_a_guarantee_that_never_begins_is_caught():
    assert is_caught("the guarantee returns", vouching=mutants.NeverVouches)


@pytest.mark.soak
def test_a_poll_that_overlooks_what_happened_since_the_last_is_caught(monkeypatch):
    monkeypatch.setattr(configurations.Configurations, "_changed_unseen", lambda *_: False)
    assert is_caught("the guarantee waits for unjudged writes")


@pytest.mark.soak
def test_a_guarantee_without_floors_is_caught():
    assert is_caught("the guarantee covers unjudged writes", vouching=mutants.NoFloors)
