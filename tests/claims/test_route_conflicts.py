"""Stored conflicts in the gauge and in Events, and what one namespace can make them cost."""

import asyncio
from collections import Counter
from random import Random

import pytest

from claimkeeper.ledger.views import now
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.messages import BY_AGE
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import conflicts_on
from claimkeeper.status import fairness, recount
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.stored import LABELS, RULE, STEP_SECONDS, Stored, count_steps

WWW, WILD = "www.a.com", "*.a.com"
BY_TEAM = {"namespaceSelector": {"matchLabels": {"team": "a"}}}


@pytest.fixture(autouse=True)
def steps(monkeypatch):
    return count_steps(monkeypatch)


def many(prefix, count=1024):
    return [f"{prefix}-{n}.a.com" for n in range(count)]


@pytest.mark.parametrize(
    ("older", "newer", "in_conflict"),
    [(WWW, WWW, True), (WILD, WWW, True), (WWW, WILD, True), (WILD, "a.com", False)],
)
@in_virtual_time
async def test_where_age_decides_both_sides_are_told_once(older, newer, in_conflict):
    stored = Stored().lead()
    first = stored.route("shop", "first", older)
    stored.route("blog", "second", newer, kind="HTTPRoute")
    await asyncio.sleep(100)
    assert stored.conflicts.hostnames == ({newer} if in_conflict else set())
    assert stored.told() == [("blog", "second"), ("shop", "first")] * in_conflict
    for _, namespace, _, message in stored.events:
        own, strangers = (older, newer) if namespace == "shop" else (newer, older)
        assert BY_AGE in message
        assert f'"{own}"' in message
        assert not [one for one in {"shop", "blog", strangers} - {own} if one in message]

    stored.delete(first)
    await asyncio.sleep(10)
    assert stored.conflicts.hostnames == set()


@in_virtual_time
async def test_exempt_namespaces_and_those_of_a_reservation_are_not_blamed():
    stored = Stored(RouteRule(reserved={WWW: frozenset({"shop", "blog"})})).lead()
    for namespace in ("stranger", "shop", "blog", "kube-system"):
        stored.route(namespace, "site", WWW)
    for namespace in ("shop", "kube-system"):
        stored.route(namespace, "other", "b.com")
    await asyncio.sleep(30)
    assert (stored.conflicts.hostnames, stored.told()) == ({WWW}, [("stranger", "site")])


@pytest.mark.parametrize("allowed", [False, True])
@in_virtual_time
async def test_a_catch_all_is_reported_unless_allowed_and_blames_nobody_else(allowed):
    stored = Stored(RouteRule(allow_catch_all=allowed)).lead()
    stored.route("shop", "any", "*")
    stored.route("blog", "site", WWW)
    await asyncio.sleep(10)
    expected = (set(), []) if allowed else ({"*"}, [("shop", "any")])
    assert (stored.conflicts.hostnames, stored.told()) == expected


@pytest.mark.parametrize("how", ["edit", "relabel"])
@in_virtual_time
async def test_a_route_that_loses_its_right_is_told_whom_to_ask(how):
    stored = Stored().lead()
    stored.label("blog", team="a")
    stored.claim("shop", "zone", WWW, sharedWith=BY_TEAM, contact="#oncall")
    stored.route("blog", "site", WWW)
    stored.route("shop", "site", WWW)
    await asyncio.sleep(10)
    assert (stored.conflicts.hostnames, stored.events) == (set(), [])

    if how == "edit":
        stored.claim("shop", "zone", WWW, contact="#oncall")
    else:
        stored.label("blog", team="b")
    await asyncio.sleep(10)
    ((_, namespace, _, message),) = stored.events
    assert (stored.conflicts.hostnames, namespace) == ({WWW}, "blog")
    assert ("#oncall" in message, "shop" in message, BY_AGE in message) == (True, False, False)


@pytest.mark.parametrize("lagging", ["claim", "labels"])
@in_virtual_time
async def test_no_event_rests_on_what_a_lagging_view_shows(lagging):
    stored = Stored().lead()
    claim = stored.claim("shop", "zone", WILD, sharedWith=BY_TEAM)
    stored.lagging = {claim.kind, LABELS}
    if lagging == "claim":
        stored.claim("shop", "zone", WILD, sharedWith={"namespaces": ["blog"]})
    else:
        stored.label("blog", team="a")
    stored.route("blog", "site", WWW)
    await asyncio.sleep(30)
    assert (stored.conflicts.hostnames, stored.events) == ({WWW}, [])
    stored.catch_up()
    await asyncio.sleep(30)
    assert (stored.conflicts.hostnames, stored.events) == (set(), [])


@in_virtual_time
async def test_an_event_that_failed_is_sent_again_and_a_new_term_tells_all_once_more():
    stored = Stored().lead()
    stored.failures = 3
    stored.route("shop", "any", "*")
    await asyncio.sleep(30)
    assert len(stored.events) == 1
    await stored.resign()
    stored.lead()
    await asyncio.sleep(30)
    assert len(stored.events) == 2


@pytest.mark.slow
@in_virtual_time
async def test_many_conflicts_are_summarised_and_delay_another_namespace_by_moments(caplog):
    stored = Stored().lead()
    for namespace in ("first", "noisy"):
        for n in range(50):
            stored.route(namespace, f"r{n}", *many(n))
    stored.route("shop", "site", WWW)
    for n in range(4):  # While they are counted, and while they are told.
        began = now()
        stored.route(f"blog{n}", "site", WWW)
        await asyncio.sleep(5)
        (at,) = (at for at, namespace, _, _ in stored.events if namespace == f"blog{n}")
        assert at - began < 2
    await asyncio.sleep(60)
    assert len(stored.conflicts.hostnames) == 51_201
    noisy = [message for _, namespace, _, message in stored.events if namespace == "noisy"]
    assert len(noisy) == 50
    assert all(message.endswith(" and 1020 more") for message in noisy)
    assert len(caplog.records) == len(stored.events) == 105


@in_virtual_time
async def test_a_change_that_leaves_the_hostnames_alone_costs_no_step(steps):
    stored, names = Stored().lead(), many("same")
    for n in range(50):
        stored.route("noisy", f"r{n}", *names)
    await asyncio.sleep(60)
    before = next(steps)
    for n in range(200):
        stored.route("noisy", f"r{n % 50}", *names)
        await asyncio.sleep(1 / 40)
    assert next(steps) == before + 1


@pytest.mark.parametrize("oldest", [False, True])
@pytest.mark.slow
@in_virtual_time
async def test_a_wildcard_over_many_names_is_judged_a_little_at_a_time(monkeypatch, steps, oldest):
    stored = Stored()
    if not oldest:
        stored.route("shop", "old", "zzz.a.com")  # The last beneath it, in the order of the index.
    stored.route("wild", "all", WILD)
    for n in range(8):
        stored.route("noisy", f"r{n}", *many(n))

    looks, real = [], IndexedHoldings.oldest
    monkeypatch.setattr(IndexedHoldings, "oldest", lambda *a: looks.append(now()) or real(*a))
    await asyncio.sleep(2)
    assert next(steps) * STEP_SECONDS < 2 / 8  # A ninth of the time that it rests.
    await asyncio.sleep(60)
    assert len(stored.conflicts.hostnames - {WILD}) == 8 * 1024
    assert (WILD in stored.conflicts.hostnames) != oldest
    assert max(Counter(looks).values()) < 2048, "in one slice"


@in_virtual_time
async def test_names_that_come_and_go_faster_than_they_are_counted_do_not_pile_up(monkeypatch):
    longest, real = [0], fairness.FairQueue.add

    def add(self, *item):
        real(self, *item)
        longest[0] = max(longest[0], len(self))

    monkeypatch.setattr(fairness.FairQueue, "add", add)
    stored = Stored()
    stored.route("shop", "all", WILD)
    for n in range(40):
        route = stored.route("noisy", "r", *many(n))
        await asyncio.sleep(0.05)
    assert stored.conflicts.hostnames
    stored.delete(route)
    await asyncio.sleep(30)
    assert stored.conflicts.hostnames == set()
    assert longest[0] <= 4096


NAMES = ["*", WILD, WWW, "*.b.a.com", "b.a.com", "x.b.a.com", "y.b.a.com", "z.x.b.a.com", "c.com"]


@pytest.mark.parametrize("seed", range(60))
@in_virtual_time
async def test_after_any_changes_all_is_as_if_it_were_worked_out_afresh(monkeypatch, seed):
    random, namespaces = Random(seed), ["one", "two", "three", "kube-system"]
    if seed % 2:  # So that a few names take the ways meant for many.
        monkeypatch.setattr("claimkeeper.status.conflicts.GLANCE", 1)
        monkeypatch.setattr(recount, "GLANCE", 1)
        monkeypatch.setattr(recount, "_MOST_JOBS", random.choice([3, 100]))
    stored, facts = Stored().lead(), {}
    for _ in range(60):
        where, name, roll = random.choice(namespaces), random.choice("ab"), random.random()
        names, fact = random.sample(NAMES[1:], random.randint(1, 2)), None
        if roll < 0.4:
            fact = stored.route(where, name, *random.sample(NAMES, random.randint(1, 3)))
        elif roll < 0.55:
            terms = random.choice([{}, {"sharedWith": BY_TEAM}, {"openTo": BY_TEAM}])
            fact = stored.claim(random.choice([where, where, ""]), name, *names, **terms)
        elif roll < 0.7:
            stored.label(where, team=random.choice("ab"))
        elif facts:
            stored.delete(facts.pop(random.choice(sorted(facts))))
        if fact:
            facts[fact.kind, fact.namespace, fact.name] = fact
        await asyncio.sleep(pause := random.choice([0, 0.06, 20]))
        if pause < 20:
            continue
        known = Ownership(RULE, IndexedHoldings(stored.routes.indexes(), stored.routes.labels_of))
        assert stored.conflicts.hostnames == {one for one in NAMES if conflicts_on(known, one)}
        for claim in (one for one in facts.values() if "Claim" in one.kind):
            seen = stored.views[claim.kind].index.get(claim.namespace, claim.name)
            ready = not claim.namespace or all(known.in_force(seen, h) for h in seen.hostnames)
            refused = {
                route
                for hostname in NAMES
                for namespace, found in conflicts_on(known, hostname).items()
                if not found.rival and found.link and seen in found.link.claims
                for route in known.holdings.routes(namespace, hostname)
            }
            status = stored.status(claim)
            said = status["conditions"][0]["status"], status["conflictingRoutes"]
            assert said == (str(ready), len(refused))
