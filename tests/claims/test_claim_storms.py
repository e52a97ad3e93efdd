"""Wildcards and claims under seeded storms. `simulate_claims(seed)` replays any one of them."""

import itertools
from collections import Counter

import pytest

from claimkeeper.rules.routes.rule import RouteRule
from tests.claims.harness import mutants
from tests.claims.harness.claim_storm import simulate_claims
from tests.claims.harness.cluster import CLAIMS, CLUSTERS, EXTRA
from tests.claims.harness.network import FAULTS


@pytest.fixture(scope="module")
def outcomes():
    # In 1699, two namespaces get claims for one name during a change of settings. In 4214, two
    # routes of one namespace swap their names.
    return {seed: simulate_claims(seed) for seed in (*range(10), 1699, 4214)}


def test_no_storm_of_claims_breaks_a_rule_or_a_promise(outcomes):
    assert {seed: one.findings for seed, one in outcomes.items() if one.findings} == {}


@pytest.mark.soak
def test_no_storm_of_claims_in_a_million_writes_breaks_a_rule_or_a_promise(caplog):
    caplog.set_level("ERROR")
    writes, seeds = 0, itertools.count()
    while writes < 1_000_000:
        outcome = simulate_claims(seed := next(seeds))
        assert outcome.findings == {}, f"seed {seed}"
        writes += len(outcome.trace)
    print(f"{writes} writes in {next(seeds)} storms")


def test_the_storms_reach_every_fault_and_every_kind_of_answer(outcomes):
    tally = sum((outcome.tally for outcome in outcomes.values()), Counter())
    kinds = ("Ingress", "HTTPRoute", EXTRA, CLAIMS, CLUSTERS)
    expected = [
        *FAULTS,
        *(f"{kind} {how}" for kind in kinds for how in ("created", "updated")),
        *(f"refused: {cause}" for cause in ("claimed", "taken", "covers", "covered")),
        *("waited", "failed", "restart", "judged after a switch"),
    ]
    assert [what for what in expected if not tally[what]] == []


def is_caught(first, **parts):
    """The search begins at a seed that catches it. A stale hint only costs time."""
    found = (simulate_claims(seed, **parts).findings for seed in range(first, first + 500))
    return any(findings.keys() & {"race", "never legal"} for findings in found)


@pytest.mark.parametrize(
    ("part", "mutant", "first"),
    [
        ("store", "NoSuffixDigests", 13),
        ("store", "NoEntriesForClaims", 0),
        ("policy", "IgnoresWildcardsAbove", 31),
        ("policy", "TrustsClaims", 0),
    ],
)
def test_a_violation_is_stored_once_a_safeguard_is_taken_away(part, mutant, first):
    assert is_caught(first, **{part: getattr(mutants, mutant)})


def test_a_violation_is_stored_if_the_fingerprint_does_not_tell_settings_apart(monkeypatch):
    monkeypatch.setattr(RouteRule, "fingerprint", property(lambda _: "same"))
    assert is_caught(4)
