"""Wildcards and claims under seeded storms. `simulate_claims(seed)` replays any one of them."""

import itertools
from collections import Counter

import pytest

from claimkeeper.admission.route_ruling import RouteRuling
from claimkeeper.rules.routes.rule import RouteRule
from tests.claims.harness import mutants
from tests.claims.harness.claim_storm import simulate_claims
from tests.claims.harness.cluster import CLAIMS, CLUSTERS, EXTRA
from tests.claims.harness.network import FAULTS
from tests.claims.harness.zone_race import race_in_a_zone


@pytest.fixture(scope="module")
def outcomes():
    return {seed: simulate_claims(seed) for seed in range(12)}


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
        *(f"refused: {cause}" for cause in ("consent", "path", "public-suffix")),
        *("free", "held", "member", "lent"),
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
        ("store", "NoSuffixDigests", 18),
        ("store", "NoEntriesForClaims", 2),
        ("policy", "IgnoresWildcardsAbove", 53),
        ("policy", "TrustsClaims", 0),
    ],
)
def test_a_violation_is_stored_once_a_safeguard_is_taken_away(part, mutant, first):
    assert is_caught(first, **{part: getattr(mutants, mutant)})


def _members_pass(self, found, one, bears_on=RouteRuling._bears_on):
    is_member = found.link and found.link.has_member(self._namespace, self._stored.labels)
    return bears_on(self, found, one) and (one.is_claim or not is_member)


# For each safeguard: a seed that catches its absence, and what takes its place.
PATCHES = {
    "the fingerprint": (4, RouteRule, "fingerprint", property(lambda _: "same")),
    "a zone's members wait": (1, RouteRuling, "_bears_on", _members_pass),
}


@pytest.mark.parametrize("safeguard", PATCHES)
def test_a_violation_is_stored_without_another_safeguard(safeguard, monkeypatch):
    first, *patch = PATCHES[safeguard]
    monkeypatch.setattr(*patch)
    assert is_caught(first)


@pytest.mark.parametrize("seeds", [8, pytest.param(200, marks=pytest.mark.soak)])
def test_six_members_of_a_zone_who_race_for_a_name_have_exactly_one_winner(seeds):
    assert sum(map(race_in_a_zone, range(seeds)), Counter()) == {1: 5 * seeds}


def test_several_win_if_a_zones_members_do_not_wait_for_each_other(monkeypatch):
    monkeypatch.setattr(RouteRuling, "_bears_on", _members_pass)
    assert max(race_in_a_zone(0)) > 1
