"""Random histories of routes and claims, beside a model that shares no code with the rule.

The first two tests compare verdicts. The rest state what the rule is for, whatever its table says.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from claimkeeper.rules.facts import NO_DETAILS
from claimkeeper.rules.routes import asking, chains, rivals, verdict
from tests.support import ownership_model as model
from tests.support.ownership_model import Thing, beneath, inside, reaches
from tests.support.ownership_stage import EXEMPT, RIVALS, ROUTES, TEAMS, VICTIM, WWW, ZONE, Stage
from tests.support.ownership_writes import CLAIM, CLUSTER_CLAIM, PREFIXES

# For the quick form of a test, and for the long one.
SIZES = pytest.mark.parametrize(
    "histories", [60, pytest.param(3000, marks=pytest.mark.soak)], ids=["short", "long"]
)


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
    assert [cause for cause in (*model.ADMITTING, *refusing) if causes[cause] < 3] == []


@SIZES
def test_the_limit_on_a_chain_is_the_models_in_every_history(histories):
    names, causes = [f"*{'.x' * n}.a.com" for n in range(6)], Counter()
    for seed in range(histories // 4):
        stage = Stage(seed)
        random = stage.random
        for number in range(30):
            stage.perhaps_delete(TEAMS)
            namespace, name = random.choice([*TEAMS, *[VICTIM] * 3, ""]), random.choice(names)
            link = model.World(stage.things).deciding(name)
            named = tuple(one.reference for one in link.claims) if link else ()
            kind, terms = CLAIM if namespace else CLUSTER_CLAIM, {"namespaces": TEAMS}
            new = Thing(kind, namespace, f"c{number}", (name,), {"sharedWith": terms})
            new = stage.dated(replace(new, named=named if namespace else ()))
            causes.update(due := model.causes(stage.things, new).values())
            assert stage.apply(new) == set(due).issubset(model.ADMITTING), (stage, new)
    assert causes["limit"] > 5


def rivals_of(stage, victim):
    """Others' routes that reach a host which the victim has."""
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
            new = stage.something(random.choice(RIVALS), TEAMS, (*ROUTES * 2, CLAIM), oddities=0.3)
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


def is_legal(things):
    """Whether each claim is in force, and each object could have been written last.

    That has to hold also without its namespace's routes and twin claims, which stand for a consent
    that an edit may have removed since.
    """
    world = model.World(things)
    for thing in things:
        own = [one for one in things if one.namespace == thing.namespace]
        twins = [one for one in own if thing.is_claim and set(one.hostnames) & set(thing.hostnames)]
        rest = [one for one in things if one not in own or (one.is_claim and one not in twins)]
        others = [one for one in things if one is not thing]
        if not (model.admits(others, thing) and model.admits(rest, thing)):
            return False
        if thing.is_claim and not all(world.in_force(thing, name) for name in thing.hostnames):
            return False
    return True


def nested_claims(things):
    """Each pair of claims in which the first is above the second, or another owner's twin."""
    uses = [(name, one) for one in things if one.is_claim for name in one.hostnames]
    return [
        (outer, inner, beneath(below, above))
        for above, outer in uses
        for below, inner in uses
        if beneath(below, above) or (above == below and outer.namespace != inner.namespace)
    ]


def restore(order):
    """Applies what is refused again for as long as that helps. Returns the stage, and the rest."""
    stage, left, refused = Stage(0), None, list(order)
    while refused != left:
        left, refused = refused, [one for one in refused if not stage.apply(one)]
    return stage, left


@SIZES
@pytest.mark.parametrize("nested", [False, True], ids=["in any order", "nested claims go first"])
def test_every_backup_of_a_legal_state_restores_with_retries(nested, histories):
    shared = 0
    for seed in range(histories):
        stage = Stage(seed)
        for _ in range(20):
            before = dict(stage.stored)
            if not stage.apply(stage.something(stage.random.choice([*TEAMS * 3, ""]), TEAMS)):
                continue
            pairs = nested_claims(stage.things)
            # A team's zone around a claim of the cluster's must go first, as the next test shows.
            around = any(a.namespace and not b.namespace and is_in for a, b, is_in in pairs)
            if (around if nested else pairs) or not is_legal(stage.things):
                stage.stored = before
        shared += any(one.lenders for one in stage.things)
        for _ in range(3):
            order = stage.random.sample(stage.things, len(stage.things))
            _, left = restore(sorted(order, key=lambda one: nested and not one.is_claim))
            assert left == [], f"seed {seed}: {order}"
    assert shared > histories / 3


def sharing(namespace, *hostnames, to, named=()):
    kind, terms = CLAIM if namespace else CLUSTER_CLAIM, {"sharedWith": {"namespaces": to}}
    return Thing(kind, namespace, "zone", hostnames, terms, named)


@pytest.mark.parametrize(
    "good_order",
    [
        pytest.param(
            [sharing("left", ZONE, to=[]), sharing("", WWW, to=["right"])],
            id="a team's zone around a claim of the cluster's",
        ),
        pytest.param(
            [
                sharing("left", ZONE, to=["right"]),
                sharing("right", WWW, "y.a.com", to=[], named=("left/zone",)),
                Thing("Ingress", "right", "site", (WWW,)),
            ],
            id="a route under a borrowed claim with two names",
        ),
        pytest.param(
            [
                sharing("", ZONE, to=["left", VICTIM]),
                sharing("left", "*.x.a.com", to=["right"]),
                sharing("right", "z.x.a.com", to=[VICTIM], named=("left/zone",)),
                Thing("Ingress", VICTIM, "site", ("z.x.a.com",), named=("right/zone",)),
            ],
            id="a route under two lenders in a zone",
        ),
        pytest.param(
            [
                sharing("", ZONE, to=RIVALS),
                sharing("left", WWW, to=["right"]),
                Thing("Ingress", "right", "site", (ZONE,)),
            ],
            id="a route on a zone's wildcard over a fellow member's claim",
        ),
    ],
)
def test_among_nested_claims_the_last_object_can_be_in_the_way_if_it_comes_early(good_order):
    """Deleting it, and applying it after the rest, ends that."""
    *rest, last = good_order
    assert restore(good_order)[1] == []
    stage, left = restore([*(one for one in rest if not one.namespace), last, *rest])
    assert left != []
    stage.delete(last)
    assert all(map(stage.apply, [*left, last]))


@pytest.mark.parametrize(("name", "clashes"), [("y.a.com", False), ("z.x.a.com", True)])
def test_a_peer_in_an_inner_zone_clashes_with_the_outer_wildcard_only_in_that_zone(name, clashes):
    terms = {"sharedWith": {"namespaces": ["left"]}, "openTo": {"namespaces": ["right"]}}
    zones = [Thing(CLUSTER_CLAIM, "", "outer", (ZONE,), terms), sharing("", "*.x.a.com", to=RIVALS)]
    both = [sharing("right", name, to=[]), Thing("Ingress", "left", "all", (ZONE,))]
    for first, second in (both, both[::-1]):
        assert restore([*zones, first, second])[1] == [second] * clashes


def agreement(histories):
    test_the_verdict_is_the_models_in_every_history(histories)


def no_rival(zone):
    test = test_no_history_gives_a_rival_a_host_of_a_team_that_shares_nothing_and_names_no_claim
    return partial(test, zone)


confinement = partial(test_a_borrower_never_gets_outside_its_prefixes, VICTIM)
revocation = test_nothing_that_was_made_under_a_grant_gains_a_name_after_it
backups = partial(test_every_backup_of_a_legal_state_restores_with_retries, False)


def _unless_in_a_zone(self, name, on=rivals.Rivals.on):
    return None if self._known.last_link(name) else on(self, name)


def _by_any_link(self, *asked, admitting=chains.Link.admitting):
    return (claim for link in self.back() for claim in admitting(link, *asked))


def _whatever_it_names(self, claim, link, enters=chains.Ownership._enters):
    return enters(self, replace(claim, details=NO_DETAILS), link)


def _always_in_force(self, claim, link):
    return True


def _by_any_route(self, namespace, name):
    routes = (one for user in self._stored.users(name) for one in self.routes(user, name))
    return next((one for one in routes if namespace in one.details.gateways), None)


def _whatever_was_named(old, new, added=asking.added):
    return added(old and replace(old, details=old.details._replace(claims=new.details.claims)), new)


# For each safeguard: the check that misses it, and what takes its place.
MUTANTS = {
    "consent": (no_rival(None), verdict._Judge, "_with_consent", lambda _, found: found),
    "first come in a zone": (no_rival("sharedWith"), rivals.Rivals, "on", _unless_in_a_zone),
    "the deciding claim": (no_rival("sharedWith"), chains.Link, "admitting", _by_any_link),
    "a zone's own wildcard": (no_rival("sharedWith"), rivals.Rivals, "_is_peer", lambda *_: False),
    "no lying in wait": (no_rival(None), rivals.Rivals, "_is_let_in", lambda *_: True),
    "trust in a lender": (backups, rivals.Rivals, "_trusts_writer", lambda *_: False),
    "claims out of force": (revocation, chains.Ownership, "_enters", _always_in_force),
    "in force by the lender": (agreement, chains.Ownership, "_enters", _whatever_it_names),
    "confinement": (confinement, verdict, "is_confined", lambda *_: True),
    "a borrower holds nothing": (confinement, rivals, "has_whole", lambda *_: True),
    "a borrower's edits": (confinement, asking, "_narrows", lambda *_: True),
    "a change of lender": (agreement, asking, "added", _whatever_was_named),
    "no borrower is a sponsor": (confinement, rivals.Rivals, "sponsor", _by_any_route),
    "a borrower's own names": (agreement, verdict._Judge, "_exposed_to", lambda *_: None),
    "ownNameOnly": (agreement, chains.Link, "_offers", lambda self, _, n, __: n != self.hostname),
    "public suffixes": (agreement, verdict.PublicSuffixList, "is_public", lambda *_: False),
    "the limit on a chain": (
        *(test_the_limit_on_a_chain_is_the_models_in_every_history, verdict._Judge),
        *("_is_too_long", lambda *_: False),
    ),
}


@pytest.mark.parametrize("safeguard", MUTANTS)
def test_a_history_goes_wrong_once_a_safeguard_is_taken_away(safeguard, monkeypatch):
    check, *patch = MUTANTS[safeguard]
    monkeypatch.setattr(*patch)
    # Only a failure that shows a history counts, and not one of too few cases.
    with pytest.raises(AssertionError, match=r"seed \d"):
        check(3000)
