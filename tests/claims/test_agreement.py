"""Admission, stored conflicts, `who` and `check` agree, in every state of a small world.

Each tool prepares the verdict's input in its own way, and that is where they could drift apart.
"""

import asyncio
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
from claimkeeper.manifests.judge.suggestions import suggest
from claimkeeper.manifests.read.records import Record
from claimkeeper.manifests.text.findings import Place, Rule, Severity
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.claims import CLAIM_KEYS, ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.status.conflicts import StoredRoutes
from claimkeeper.status.routes import RouteConflicts
from claimkeeper.who.answer import Availability, Relation, WhoAnswer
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
            cluster.specs[getattr(fact, "terms", None)] = {}
            cluster.put(fact.kind, fact)
        for name, own in LABELS.items():
            cluster.label(name, **own)
        for key, view in {**views.routes, "labels": views.labels}.items():
            view.replace(Index(cluster.stored[key].values()), cluster.revision_of(key))

    async def admits(self, new):
        write = Write(new.namespace, new.name, new.uid, 0)
        request = Request(dry_run=True, deadline=now() + 9)
        try:
            if isinstance(new, ClaimFact):
                await self.writes.claim(request, write, None, new)
            else:
                await self.writes.route(request, new.kind, write, RouteChange(new.hostnames, 1))
        except Refused:
            return False
        return True


def inventory_of(rule, facts, write=None):
    def entry(fact, file=None):
        made = Record(fact.kind, fact.namespace, fact.name, file, None, key=fact.kind)
        made.hostnames = dict.fromkeys(fact.hostnames, Place(file))
        made.terms, made.fact = getattr(fact, "terms", None), None if file else fact
        return made

    inventory = Inventory(Tenancy(), route_rule=rule, files=int(write is not None))
    if write:
        manifest = entry(write, "file")
        inventory.records[manifest.identity] = manifest
    namespaces = [Record("Namespace", "", n, None, None, labels=own) for n, own in LABELS.items()]
    inventory.lay_over([*namespaces, *map(entry, facts)], ())
    return inventory


def blamed_by_check(rule, facts, write=None):
    """The names of the objects that have an error."""
    judge(inventory := inventory_of(rule, facts, write))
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
            if not any(
                (namespace, (hostname,)) == (one.namespace, one.hostnames) for one in routes
            ):
                # Stored all the same, as under warn, it is a conflict exactly if it was refused.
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


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.slow
def test_suggested_claims_end_every_conflict_and_void_no_claim(world):
    def faults(facts):
        judge(inventory := inventory_of(rule, facts))
        return {(one.rule, one.about) for one in inventory.findings}

    rule, claims = WORLDS[world]
    for routes in states():
        before = faults(facts := [*claims, *routes])
        shared, unfit = suggest(inventory_of(rule, facts), rule)
        after = faults([*facts, *(claim("", name, sharedWith=by) for name, by in shared.items())])
        assert after <= {one for one in before if one[0] is Rule.CLAIM}, routes
        assert (bool(shared), unfit) == (any(one[0] is Rule.ROUTE for one in before), []), routes
