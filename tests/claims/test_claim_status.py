"""What a claim's status says, and when it is written."""

import asyncio
import json

import pytest

from claimkeeper.cluster.writers import status_of
from claimkeeper.ledger.views import now
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, ClaimFact
from claimkeeper.status.claims import ClaimReport
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.stored import LABELS, Stored, count_steps

WWW, WILD = "www.a.com", "*.a.com"
BY_TEAM = {"namespaceSelector": {"matchLabels": {"team": "a"}}}
READY, STALLED = {"Ready": "True"}, {"Ready": "False", "Stalled": "True"}


@pytest.fixture(autouse=True)
def steps(monkeypatch):
    return count_steps(monkeypatch)


def conditions(status):
    return {one["type"]: one["status"] for one in status.get("conditions", ())}


@in_virtual_time
async def test_status_is_written_once_for_each_generation_even_across_terms_and_failures():
    stored = Stored().lead()
    stored.failures = 2
    claim = stored.claim("shop", "site", WWW)
    await asyncio.sleep(30)
    await stored.resign()
    stored.claim("shop", "site", WWW, contact="#shop")
    await asyncio.sleep(30)
    assert len(stored.reports) == 1
    for _ in range(2):
        stored.lead()
        await asyncio.sleep(30)
        await stored.resign()
    status = stored.status(claim)
    assert (status["observedGeneration"], conditions(status), len(stored.reports)) == (2, READY, 2)


@pytest.mark.parametrize("how", ["edit", "relabel", "cluster claim"])
@in_virtual_time
async def test_a_claim_is_ready_only_while_its_names_are_in_force(how):
    stored = Stored().lead()
    stored.label("blog", team="a")
    stored.claim("shop", "zone", WILD, sharedWith=BY_TEAM, contact="#oncall")
    claim = stored.claim("blog", "site", "free.com", WWW)
    await asyncio.sleep(10)
    assert conditions(stored.status(claim)) == READY

    if how == "edit":
        stored.claim("shop", "zone", WILD, contact="#oncall")
    elif how == "relabel":
        stored.label("blog", team="b")
    else:
        taking = stored.claim("", "shop", WWW, contact="#oncall")
    await asyncio.sleep(10)
    assert conditions(status := stored.status(claim)) == STALLED
    said = json.dumps(status)
    assert [word for word in (WWW, "#oncall", "shop", "zone", WILD) if word in said] == [
        WWW,
        "#oncall",
    ]

    if how == "cluster claim":
        stored.delete(taking)
    else:
        stored.claim("shop", "zone", WILD, sharedWith={"namespaces": ["blog"]})
    await asyncio.sleep(10)
    assert conditions(stored.status(claim)) == READY


@pytest.mark.parametrize("unseen", ["edit", "delete", "labels", "new cluster claim"])
@in_virtual_time
async def test_a_lagging_view_raises_no_false_alarm(unseen):
    stored = Stored().lead()
    everything = stored.claim("", "all", "*", sharedWith=BY_TEAM)
    await asyncio.sleep(10)
    stored.lagging = {CLUSTER_CLAIMS.key, LABELS}
    if unseen == "edit":
        stored.claim("", "all", "*", sharedWith={"namespaces": ["blog"]})
    elif unseen == "delete":
        stored.delete(everything)
    elif unseen == "labels":
        stored.label("blog", team="a")
    else:
        stored.claim("", "zone", WILD, sharedWith={"namespaces": ["blog"]})
    claim = stored.claim("blog", "site", WWW)
    await asyncio.sleep(30)
    assert stored.status(claim) == {}
    stored.catch_up()
    await asyncio.sleep(2)
    assert conditions(stored.status(claim)) == READY


@in_virtual_time
async def test_each_route_in_conflict_counts_once_and_leaves_the_claim_ready():
    stored = Stored().lead()
    both = stored.route("blog", "both", WWW, "api.a.com")
    stored.route("news", "above", "*.b.com")
    stored.route("news", "beside", "a.org")
    stored.route("shop", "own", WWW)
    claim = stored.claim("", "zone", WILD, "x.b.com", sharedWith={"namespaces": ["shop"]})
    await asyncio.sleep(10)
    status = stored.status(claim)
    assert (status["conflictingRoutes"], conditions(status)) == (2, READY)
    stored.delete(both)
    await asyncio.sleep(10)
    assert stored.status(claim)["conflictingRoutes"] == 1


@pytest.mark.parametrize("namespaces", [1, 1000])
@in_virtual_time
async def test_a_new_claim_does_not_wait_for_5000_others_and_writes_are_paced(namespaces):
    stored = Stored()
    for n in range(5000):
        stored.claim(f"ns{n % namespaces}", f"c{n}", f"{n}.a.com")
    stored.lead()
    for n in range(5):
        await asyncio.sleep(0.5)
        claim = stored.claim("ns0", f"new{n}", f"new{n}.b.com")
        await asyncio.sleep(0.5)
        assert conditions(stored.status(claim)) == READY
    assert 40 < len(stored.reports) <= 20 * now() + 10


@in_virtual_time
async def test_one_namespaces_flood_of_claims_delays_no_other():
    stored = Stored().lead()
    await asyncio.sleep(1)
    stored.claim("noisy", "zone", WILD)
    for n in range(5000):
        stored.claim("noisy", f"c{n}", f"{n}.a.com")
    for n in range(5):
        stored.claim("noisy", "zone", WILD, contact=str(n))
        claim = stored.claim("shop", f"new{n}", f"new{n}.b.com")
        await asyncio.sleep(0.5)
        assert conditions(stored.status(claim)) == READY


@pytest.mark.parametrize("ready", [True, False])
def test_a_transition_time_moves_only_with_its_condition(ready):
    before = {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "then"}]}
    claim = ClaimFact("shop", "site", "uid", 1, "", (WWW,), status=json.dumps(before))
    condition = status_of(claim, ClaimReport(2, ready, "", 0))["conditions"][0]
    assert (condition["lastTransitionTime"] == "then") == ready
