"""Admission, stored conflicts, `who`, `list` and `check` agree, in every state of a small world.

Each tool prepares the verdict's input in its own way, and that is where they could drift apart.
"""

import asyncio
from collections import Counter
from dataclasses import replace
from itertools import product
from random import Random

import pytest

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.routes import RouteChange
from claimkeeper.cluster.watchers import new_views
from claimkeeper.ledger.request import Refused, Request, Write
from claimkeeper.ledger.views import now
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.judging import judge
from claimkeeper.manifests.read.records import Record
from claimkeeper.manifests.text.findings import Place, Rule, Severity
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.claims import CLAIM_KEYS
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.status.conflicts import StoredRoutes
from claimkeeper.status.routes import RouteConflicts
from claimkeeper.who.answer import Availability, Relation, WhoAnswer
from claimkeeper.who.register import rows_of
from claimkeeper.who.routes import decide, standings
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.network import Network
from tests.claims.harness.store import MemoryStore
from tests.support.ownership import EVERYONE, claim, route, selecting

ZONE, WWW, INNER, DEEP = "*.x.test", "www.x.test", "*.in.x.test", "deep.in.x.test"
NAMES = (ZONE, WWW, INNER, DEEP)
LABELS = {"a": {}, "b": {"team": "b"}, "system": {}}
EXEMPT = frozenset({"system"})
RESERVED = {WWW: frozenset({"b"})}
RULE = RouteRule(EXEMPT)
WORLDS = {
    "no claim": (RULE, []),
    "reserved, catch-alls": (RouteRule(EXEMPT, RESERVED, allow_catch_all=True), []),
    "a claim": (RULE, [claim("b", WWW)]),
    "a shared claim": (RULE, [claim("a", INNER, sharedWith=selecting(team="b"))]),
    "an open zone": (RULE, [claim("", ZONE, openTo=EVERYONE), claim("b", INNER)]),
    "a shared zone": (RULE, [claim("", ZONE, sharedWith=["a", "b"])]),
    "a loan": (RULE, [claim("a", WWW, paths={"/b": ["b"]})]),
    "out of force": (RULE, [claim("", "*", sharedWith=["a"]), claim("b", INNER)]),
}


def states():
    """Up to two routes, oldest first. The older of two is in `a`: worlds give it every role."""
    yield []
    yield from ([route(*only)] for only in product(LABELS, NAMES))
    for older, newer in product(NAMES, product(LABELS, NAMES)):
        if newer != ("a", older):
            yield [route("a", older), route(*newer, kind="HTTPRoute")]


class Server:
    """A replica's admitter and its count of conflicts, on views that show exactly these facts."""

    def __init__(self, rule, facts):
        keys = ["Ingress", "HTTPRoute", *CLAIM_KEYS]
        cluster, views = Cluster(), new_views(takoform=False, routes=keys)
        store = MemoryStore(cluster, Network())
        policy = RoutePolicy(rule, store, views)
        self.writes = Admitter(store, store, views, Tenancy(), policy, Random(0)).routes
        self.conflicts = RouteConflicts(StoredRoutes(rule, views, store), None)
        for fact in facts:
            cluster.stored[fact.kind][fact.namespace, fact.name] = fact
        for name, own in LABELS.items():
            cluster.label(name, **own)
        for key, view in {**views.routes, "labels": views.labels}.items():
            view.replace(Index(cluster.stored[key].values()), cluster.revision_of(key))

    async def admits(self, new, old=None):
        write = Write(new.namespace, new.name, new.uid, old.version if old else 0)
        request = Request(dry_run=True, deadline=now() + 9)
        try:
            await self.writes.decide(request, write, RouteChange.of(old, new))
        except Refused:
            return False
        return True


def inventory_of(rule, facts, *writes):
    def entry(fact, file=None):
        made = Record(fact.kind, fact.namespace, fact.name, file, None, asked=fact)
        made.hostnames, made.is_route = dict.fromkeys(fact.hostnames, Place(file)), not made.terms
        return made

    inventory = Inventory(Tenancy(), route_rule=rule, files=len(writes))
    for manifest in (entry(write, "file") for write in writes):
        inventory.records[manifest.identity] = manifest
    everyone = *LABELS.items(), ("c", {})
    namespaces = [Record("Namespace", "", n, None, None, labels=own) for n, own in everyone]
    inventory.lay_over([*namespaces, *map(entry, facts)], ())
    return inventory


def blamed_by_check(rule, facts, *writes):
    """The names of the objects that have an error."""
    judge(inventory := inventory_of(rule, facts, *writes))
    return {one.about.name for one in inventory.findings if one.severity is Severity.ERROR}


def who(rule, facts, hostname, namespace=None):
    stored = IndexedHoldings.of(facts, lambda name: LABELS.get(name, {}))
    answer = WhoAnswer(hostname, namespace=namespace)
    answer.parties = standings(answer, rule, stored)
    decide(answer, rule, stored)
    return answer


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.slow
@in_virtual_time
async def test_every_tool_gives_the_same_verdict_on_a_write(world):
    (rule, claims), verdicts = WORLDS[world], set()
    names = (*NAMES, "*")
    for routes in states():
        server = Server(rule, facts := [*claims, *routes])
        for namespace, hostname in product(LABELS, names):
            new, case = route(namespace, hostname), (routes, namespace, hostname)
            verdicts.add(admitted := await server.admits(new))
            answer = who(rule, facts, hostname, namespace)
            assert answer.allowed == admitted, case
            assert admitted or answer.state is not Availability.FREE, case
            assert (new.name not in blamed_by_check(rule, facts, new)) == admitted, case
            if not answer.consent and not any(
                (namespace, (hostname,)) == (one.namespace, one.hostnames) for one in routes
            ):
                # Stored all the same, as under warn, it is a conflict exactly if it was refused,
                # unless that was for want of consent.
                assert (new.name not in blamed_by_check(rule, [*facts, new])) == admitted, case
            if hostname != "*" and len(routes) < 2:
                new = claim(namespace, hostname)
                is_clean = new.name not in blamed_by_check(rule, facts, new)
                assert is_clean == await server.admits(new), case
    assert verdicts == {True, False}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.slow
@in_virtual_time
async def test_every_tool_blames_the_same_stored_routes(world):
    (rule, claims), conflicts = WORLDS[world], 0
    for routes in states():
        server = Server(rule, facts := [*claims, *routes])
        await asyncio.sleep(5)
        blamed = blamed_by_check(rule, facts)
        parties = [one for name in NAMES for one in who(rule, facts, name).parties]
        assert {one.name for one in parties if one.standing is Relation.LOSES} == blamed, routes
        disputed = {one.hostnames[0] for one in routes if one.name in blamed}
        assert set(server.conflicts.hostnames) == disputed, routes
        conflicts += len(blamed)
    assert conflicts


@pytest.mark.slow
def test_check_points_out_a_stored_claim_that_is_not_in_force():
    rule, (everything, inner) = WORLDS["out of force"]
    for facts, expected in (([everything, inner], [(Rule.CLAIM, inner.name)]), ([inner], [])):
        judge(inventory := inventory_of(rule, facts))
        assert [(one.rule, one.about.name) for one in inventory.findings] == expected


def anything(rng):
    """A route or a claim, with any of what the rule reads beside a name."""
    namespace, lenders = rng.choice("aabbc"), [f"{one}/lender" for one in "abc"]
    names = [*NAMES, WWW, WWW, "b.x.test", "*.test"]
    hostnames = list(dict.fromkeys(rng.choices(names, k=rng.choice([1, 1, 1, 2]))))
    named, others = rng.sample(lenders, rng.choice([0, 1, 1])), rng.sample("abc", 2)
    exact = [name for name in hostnames if "*" not in name]
    if rng.random() < 0.4:
        terms = [{}, {"sharedWith": others}, {"sharedWith": others}]
        if exact == hostnames:
            terms += [{"paths": {"/p": others}}] * 3
        else:
            terms += [{"openTo": EVERYONE}, {"openTo": EVERYONE | {"ownNameOnly": True}}]
        if rng.random() < 0.2:
            return claim("", *hostnames, **rng.choice(terms))
        named = named if rng.random() < 0.4 else []
        return claim(namespace, *hostnames, name="lender", names=named, **rng.choice(terms))
    details = [{}, {"gateways": others[:1]}]
    if exact == hostnames:
        details += [{"paths": [path]} for path in ("/p", "/p/v1", "/q")]
        details += [{"unserved": frozenset(exact)}, {"solver": len(exact) == 1}]
    where = "system" if rng.random() < 0.1 else namespace
    return route(where, *hostnames, names=named, **rng.choice(details))


def some(rng, count):
    """By identity."""
    made = (anything(rng) for _ in range(count))
    return {(one.kind, one.namespace, one.name): one for one in made}


@pytest.mark.slow
@in_virtual_time
async def test_check_and_who_agree_with_admission_on_random_creates_and_edits():
    rng, seen = Random(0), Counter()
    for _ in range(300):
        stored = some(rng, 5)
        server = Server(RULE, facts := list(stored.values()))
        for identity, new in some(rng, 12).items():
            own = [one for one in facts if (one.kind, one.namespace) == identity[:2]]
            old = stored.get(identity) or (own[0] if own and rng.random() < 0.5 else None)
            write = replace(new, name=old.name, uid=old.uid) if old else new
            admitted, case = await server.admits(write, old), (facts, write)
            judge(inventory := inventory_of(RULE, facts, write))
            errors = [one for one in inventory.findings if one.severity is Severity.ERROR]
            assert any(one.place.file for one in errors) != admitted, case
            seen[old is not None, admitted] += 1
        for namespace in "abc":
            answer = who(RULE, facts, WWW, namespace)
            assert answer.allowed == await server.admits(route(namespace, WWW)), facts
            if answer.consent:
                willing = route(namespace, WWW, names=[answer.consent], paths=["/p"])
                assert await server.admits(willing), facts
                seen["consent"] += 1
        parties = [one for name in NAMES for one in who(RULE, facts, name).parties]
        seen.update(one.standing for one in parties)
        losers = {one.name for one in parties if one.standing is Relation.LOSES}
        shown = {one.name for one in facts if set(one.hostnames) <= set(NAMES)}
        rows = rows_of(inventory_of(RULE, facts), RULE)
        listed = {
            (one.about.name, one.standing)
            for row in rows
            if row.hostname in NAMES
            for one in row.users
        }
        nearby = (Relation.SERVES, Relation.BENEATH)
        assert listed == {
            (one.name, one.standing) for one in parties if one.standing not in nearby
        }, facts
        assert losers & shown == blamed_by_check(RULE, facts) & shown, facts
    assert all(seen[case] > 100 for case in product((False, True), repeat=2)), seen
    assert all(seen[case] for case in ("consent", Relation.BORROWS, Relation.LOSES)), seen


@pytest.mark.slow
@in_virtual_time
async def test_files_are_clean_in_every_order_or_none_and_then_their_steps_are_admitted():
    rng, seen = Random(1), Counter()
    for _ in range(1500):
        files = list(some(rng, 4).values())
        orders = files, files[::-1], rng.sample(files, len(files))
        (is_clean,) = {not blamed_by_check(RULE, [], *order) for order in orders}
        seen[is_clean] += 1
        if not is_clean:
            continue
        judge(inventory := inventory_of(RULE, [], *files))
        sides = (side for one in inventory.findings for side in one.related)
        steps = {tuple(side.about): int(side.role.split()[-1]) for side in sides}
        seen["steps"] += bool(steps)
        stored = []
        for new in sorted(
            orders[2], key=lambda one: steps.get((one.kind, one.namespace, one.name), 1)
        ):
            assert await Server(RULE, stored).admits(new), (files, steps, new)
            stored.append(replace(new, created=f"{len(stored)}"))
    assert min(seen[case] for case in (True, False, "steps")) > 10, seen
