"""Random histories of routes and claims, beside a model that shares no code with the rule.

Only the first test asks the model. The others state what the rule is for, whatever its table says.
"""

from collections import Counter
from dataclasses import replace
from functools import cache
from random import Random

import pytest

from claimkeeper.rules.routes import asking
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import verdicts
from tests.support import ownership_model as model
from tests.support.ownership import fact_of
from tests.support.ownership_model import Thing, inside, reaches
from tests.support.ownership_writes import CLAIM, CLUSTER_CLAIM, PREFIXES, Author

EXEMPT = "system"
RULE = RouteRule(frozenset({EXEMPT}))
ZONE, WWW = "*.a.com", "x.a.com"
IN_ZONE = [WWW, "left.a.com", "*.left.a.com", "*.x.a.com", "z.x.a.com", "*.z.x.a.com"]
NAMES = ["*.com", ZONE, ZONE, "a.com", *IN_ZONE]
VICTIM, RIVALS = "victim", ["left", "right"]
TEAMS = [VICTIM, *RIVALS]
ROUTES = ["Ingress", "HTTPRoute"]
# For the quick form of a test, and for the long one.
SIZES = pytest.mark.parametrize(
    "histories", [150, pytest.param(10_000, marks=pytest.mark.soak)], ids=["short", "long"]
)


class Stage:
    """What is stored, where the product's rule judges each write."""

    def __init__(self, seed, names=NAMES):
        self.random, self.stored, self.steps = Random(seed), {}, [f"seed {seed}"]
        self._names = self.random.sample(names, min(len(names), self.random.choice([2, 4, 8])))
        self._fact = cache(fact_of)

    def __repr__(self):
        return "\n".join(self.steps)

    @property
    def things(self):
        return list(self.stored.values())

    def something(self, namespace, others, kinds=(*ROUTES, CLAIM, CLAIM), but=()):
        """A new object, or an edit of one."""
        random = self.random
        kind, name = random.choice(kinds) if namespace else CLUSTER_CLAIM, random.choice("ab")
        names = random.sample(self._names, random.choice([1, 1, 1, 2]))
        if (old := self.stored.get((kind, namespace, name))) and random.random() < 0.5:
            names = old.hostnames
        names = [name for name in dict.fromkeys(names) if name not in but] or ["b.com"]
        return Author(random, others).write(kind, namespace, name, names, self.things)

    def judge(self, new):
        """The product's verdict on each name that the write adds."""
        if not new.namespace:
            return {}
        old, writer = self.stored.get(new.key), self._fact(new)
        rest = [one for one in self.things if not (one is old and new.is_claim)]
        known = Ownership(RULE, IndexedHoldings.of(map(self._fact, rest)))
        added = asking.added(old and self._fact(old), writer)
        return {found.hostname: found for found in verdicts(known, writer, added)}

    def dated(self, new):
        old = self.stored.get(new.key)
        return replace(new, created=old.created if old else f"{len(self.steps):06}")

    def apply(self, new):
        new = self.dated(new)
        if admitted := all(found.admitted for found in self.judge(new).values()):
            self.put(new)
        return admitted

    def put(self, new):
        self.stored[new.key] = self.dated(new)
        self.steps.append(f"put {new}")

    def delete(self, thing):
        del self.stored[thing.key]
        self.steps.append(f"delete {thing.key}")

    def perhaps_delete(self, namespaces):
        theirs = [one for one in self.things if one.namespace in namespaces]
        if theirs and self.random.random() < 0.2:
            self.delete(self.random.choice(theirs))


@SIZES
def test_the_verdict_is_the_models_in_every_history(histories):
    causes = Counter()
    for seed in range(histories):
        stage, everyone = Stage(seed), [*TEAMS, EXEMPT]
        random = stage.random
        # What is stored unjudged, as under warn, leads to states that admission alone never does.
        unjudged = random.choice([0, 0, 0.2])
        for _ in range(30):
            stage.perhaps_delete(["", *everyone])
            new = stage.dated(stage.something(random.choice([*TEAMS * 4, EXEMPT, ""]), everyone))
            found, due = stage.judge(new), model.causes(stage.things, new, [EXEMPT])
            refused = {name: one.cause for name, one in found.items() if not one.admitted}
            assert refused == {n: c for n, c in due.items() if c not in model.ADMITTING}, (
                stage,
                new,
            )
            causes.update(due.values())
            if not refused or random.random() < unjudged:
                stage.put(new)
    refusing = ("claimed", "taken", "covers", "covered", "consent", "path", "public-suffix")
    assert [cause for cause in (*model.ADMITTING, *refusing) if causes[cause] < 5] == []


@SIZES
def test_the_limit_on_a_chain_is_the_models_in_every_history(histories):
    names, causes = [f"*{'.x' * n}.a.com" for n in range(6)], Counter()
    for seed in range(histories // 10):
        stage = Stage(seed)
        random = stage.random
        for number in range(30):
            stage.perhaps_delete(TEAMS)
            namespace, name = random.choice([*TEAMS, *[VICTIM] * 12, ""]), random.choice(names)
            link = model.World(stage.things).deciding(name)
            named = [one.reference for one in link.claims if one.namespace] if link else []
            kind, terms = CLAIM if namespace else CLUSTER_CLAIM, {"namespaces": TEAMS}
            new = Thing(kind, namespace, f"c{number}", (name,), {"sharedWith": terms})
            new = stage.dated(replace(new, named=tuple(named[: len(namespace)])))
            causes.update(due := model.causes(stage.things, new).values())
            assert stage.apply(new) == set(due).issubset(model.ADMITTING), (stage, new)
    assert causes["limit"] > 10


def rivals_of(stage, victim):
    """The routes and the claims in force of others that reach a host which the victim has."""
    uses = [(name, one) for one in stage.things if one.namespace for name in one.hostnames]
    own = [name for name, one in uses if one.namespace == victim]
    return [
        one
        for name, one in uses
        if one.namespace != victim
        and not one.is_claim
        and any(reaches(name, mine) or reaches(mine, name) for mine in own)
    ]


@SIZES
@pytest.mark.parametrize("zone", [None, "sharedWith", "openTo"])
def test_no_history_gives_a_rival_a_host_of_a_team_that_shares_nothing_and_names_no_claim(
    zone, histories
):
    """Rivals may share with it, lend to it, name its claims, and delete as they please."""
    contested = 0
    for seed in range(histories):
        stage = Stage(seed)
        if zone:
            stage.put(Thing(CLUSTER_CLAIM, "", "zone", (ZONE,), {zone: {"namespaces": TEAMS}}))
        for _ in range(30):
            stage.perhaps_delete(TEAMS)
            if (namespace := stage.random.choice(TEAMS)) == VICTIM:
                # The members of a claim share the very name that it lists.
                new = stage.something(VICTIM, [], but=[ZONE] if zone else [])
            else:
                new = stage.something(namespace, TEAMS)
            contested += not stage.apply(new)
            assert rivals_of(stage, VICTIM) == [], stage
    assert contested > 3 * histories


@SIZES
@pytest.mark.parametrize("lender", ["", VICTIM])
def test_a_borrower_never_gets_outside_its_prefixes(lender, histories):
    """The lender changes the loan, ends it, and deletes its claim. Its own route stays."""
    borrowed = 0
    for seed in range(histories // 2):
        stage = Stage(seed, [WWW, WWW, WWW, ZONE, "a.com"])
        random, kind = stage.random, CLAIM if lender else CLUSTER_CLAIM
        stage.put(Thing("Ingress", VICTIM, "site", (WWW,)))
        for step in range(40):
            if step % 8 == 0:
                lent = {prefix: random.choice([*RIVALS, "nobody"]) for prefix in PREFIXES}
                paths = [{"prefix": p, "sharedWith": {"namespaces": [n]}} for p, n in lent.items()]
                terms = {"sharedWith": {"namespaces": [VICTIM]}, "paths": paths}
                stage.put(loan := Thing(kind, lender, "a", (WWW,), terms))
                if random.random() < 0.25:
                    stage.delete(loan)
                    lent = {}
            stage.perhaps_delete(RIVALS)
            new = stage.something(random.choice(RIVALS), TEAMS, (*ROUTES, *ROUTES, CLAIM))
            old = stage.stored.get(new.key)
            if (
                stage.apply(new)
                and not new.is_claim
                and any(reaches(n, WWW) for n in new.hostnames)
            ):
                its_own = [prefix for prefix, to in lent.items() if to == new.namespace]
                its_own += old.paths if old and WWW in old.hostnames else ()
                assert inside(new.paths or ["/"], its_own), stage
                assert (WWW in new.hostnames, new.unserved) == (True, ()), stage
                borrowed += 1
    assert borrowed > histories / 10


@SIZES
def test_nothing_that_was_made_under_a_grant_gains_a_name_after_it(histories):
    made = 0
    for seed in range(histories):
        stage = Stage(seed)
        random, owner = stage.random, stage.random.choice(["", VICTIM])
        grant = {random.choice(["sharedWith", "openTo"]): {"namespaces": RIVALS}}
        stage.put(zone := Thing(CLAIM if owner else CLUSTER_CLAIM, owner, "a", (ZONE,), grant))
        made += sum(stage.apply(stage.something(random.choice(RIVALS), TEAMS)) for _ in range(12))
        stage.put(replace(zone, terms={}))
        for _ in range(18):
            stage.perhaps_delete(RIVALS)
            before = routed(stage)
            stage.apply(stage.something(random.choice(RIVALS), TEAMS))
            gained = [name for _, name in routed(stage) - before]
            assert not any(reaches(ZONE, one) or reaches(one, ZONE) for one in gained), stage
    assert made > 3 * histories


def routed(stage):
    """Without solvers, which a holder may invite."""
    routes = [one for one in stage.things if not (one.is_claim or one.solver)]
    return {(one.namespace, name) for one in routes for name in one.hostnames}


def is_legal(stage):
    """Whether each object could have been written last, and each claim is in force."""
    world = model.World(stage.things)
    for thing in stage.things:
        rest = [one for one in stage.things if one is not thing]
        if not set(model.causes(rest, thing).values()) <= {"member", "lent", "free"}:
            return False
        if thing.is_claim and not all(world.in_force(thing, name) for name in thing.hostnames):
            return False
    return True


@SIZES
def test_every_backup_of_a_legal_state_restores_in_any_order_with_retries(histories):
    retried = 0
    for seed in range(histories):
        stage = Stage(seed)
        for _ in range(20):
            before = dict(stage.stored)
            stage.apply(stage.something(stage.random.choice([*TEAMS * 3, ""]), TEAMS))
            if not is_legal(stage):
                stage.stored = before
        for _ in range(4):
            empty, left = Stage(seed), stage.random.sample(stage.things, len(stage.things))
            while left:
                refused = [one for one in left if not empty.apply(one)]
                assert refused != left, (empty, refused)
                left, retried = refused, retried + len(refused)
    assert retried > histories
