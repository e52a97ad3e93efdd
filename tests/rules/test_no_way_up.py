"""Random histories of routes and claims, beside a model that shares no code with the rule."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import verdict
from tests.support.ownership import claim, route
from tests.support.ownership_model import Use, model_admits, reaches

RULE = RouteRule(frozenset())
NAMES = ["*.com", "*.a.com", "a.com", "x.a.com", "y.a.com", "*.x.a.com", "z.x.a.com", "b.com"]
HOSTS = [name.replace("*", "new") for name in NAMES]
VICTIM, RIVALS = "victim", ["left", "right"]
TEAMS = [VICTIM, *RIVALS]


@dataclass(eq=False)
class Thing(Use):
    def __post_init__(self):
        terms = {"sharedWith": self.shared, "openTo": self.opened}
        make = claim if self.is_claim else route
        self.fact = make(self.namespace, self.name, **terms if self.is_claim else {})


def judged(things, new):
    known = Ownership(RULE, IndexedHoldings.of(one.fact for one in things))
    return verdict(known, new.namespace, new.name, as_claim=new.is_claim)


def something(random, namespace, audience):
    is_claim = not namespace or random.random() < 0.5
    shared, opened = (random.sample(audience, random.randint(0, len(audience))) for _ in range(2))
    return Thing(namespace, random.choice(NAMES), is_claim, shared, opened)


def is_twin(things, new):
    same = (new.namespace, new.name, new.is_claim)
    return sum((one.namespace, one.name, one.is_claim) == same for one in things) > 1


def test_the_verdict_is_the_tables_in_every_history():
    causes = Counter()
    for seed in range(300):
        random, things = Random(seed), []
        for _ in range(30):
            if things and random.random() < 0.25:
                things.remove(random.choice(things))
            new = something(random, "" if random.random() < 0.06 else random.choice(TEAMS), TEAMS)
            if is_twin(things, new):
                continue
            if new.namespace:
                found = judged(things, new)
                assert found.admitted == model_admits(things, new), (seed, things, new)
                causes[found.cause] += 1
            if not new.namespace or found.admitted:
                things.append(new)
    expected = ("member", "free", "claimed", "taken", "covers", "covered")
    assert [cause for cause in expected if causes[cause] < 50] == []


def test_no_history_gives_rivals_a_host_of_a_team_that_shares_nothing_and_heeds_warnings():
    """They may share with the victim, claim above and beneath it, and delete as they please."""
    contested = 0
    for seed in range(400):
        random, things = Random(seed), []
        for _ in range(30):
            if things and random.random() < 0.25:
                things.remove(random.choice(things))
            namespace = random.choice(TEAMS)
            new = something(random, namespace, [] if namespace == VICTIM else TEAMS)
            found = judged(things, new)
            if found.admitted and not (namespace == VICTIM and found.lender(VICTIM)):
                things.append(new)
            contested += not found.admitted
            for host in HOSTS:
                reaching = [one for one in things if reaches(one.name, host)]
                if any(one.namespace == VICTIM for one in reaching):
                    assert {one.namespace for one in reaching} == {VICTIM}, (seed, things)
    assert contested > 1000


def test_nothing_that_was_made_under_a_grant_gains_a_name_after_it():
    for seed in range(200):
        random = Random(seed)
        owner = random.choice(["", VICTIM])
        things = [Thing(owner, "*.a.com", True, *random.sample([RIVALS, []], 2))]
        for _ in range(10):
            new = something(random, random.choice(RIVALS), RIVALS)
            things += [new] * judged(things, new).admitted
        things[0] = Thing(owner, "*.a.com", True, [], [])
        held = {(one.namespace, one.name, False) for one in things if not one.is_claim}
        for _ in range(20):
            new = something(random, random.choice(RIVALS), RIVALS)
            if judged(things, new).admitted:
                things.append(new)
                assert (new.namespace, new.name, new.is_claim) in held or not (
                    reaches("*.a.com", new.name) or reaches(new.name, "*.a.com")
                ), (seed, things)
