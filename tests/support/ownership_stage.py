"""Routes and claims that are written one at a time, with the product's verdict on each."""

from dataclasses import replace
from functools import cache
from random import Random

from claimkeeper.rules.routes import asking
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import verdicts
from tests.support.ownership import fact_of
from tests.support.ownership_writes import CLAIM, CLUSTER_CLAIM, Author

EXEMPT = "system"
RULE = RouteRule(frozenset({EXEMPT}))
ZONE, WWW = "*.a.com", "x.a.com"
IN_ZONE = [WWW, "left.a.com", "*.left.a.com", "*.x.a.com", "z.x.a.com", "*.z.x.a.com"]
NAMES = ["*.com", ZONE, ZONE, "a.com", *IN_ZONE]
VICTIM, RIVALS = "victim", ["left", "right"]
TEAMS = [VICTIM, *RIVALS]
ROUTES = ["Ingress", "HTTPRoute"]


class Stage:
    def __init__(self, seed, names=NAMES):
        self.random, self.stored, self.steps = Random(seed), {}, [f"seed {seed}"]
        self._names = self.random.sample(names, min(len(names), self.random.choice([2, 4, 8])))
        self._fact = cache(fact_of)

    def __repr__(self):
        return "\n".join(self.steps)

    @property
    def things(self):
        return list(self.stored.values())

    def something(self, namespace, others, kinds=(*ROUTES, CLAIM, CLAIM), but=(), **habits):
        """A new object, or an edit of one."""
        random = self.random
        kind, name = random.choice(kinds) if namespace else CLUSTER_CLAIM, random.choice("ab")
        names = random.sample(self._names, random.choice([1, 1, 1, 2]))
        if (old := self.stored.get((kind, namespace, name))) and random.random() < 0.5:
            names = old.hostnames
        names = [name for name in dict.fromkeys(names) if name not in but] or ["b.com"]
        return Author(random, others, **habits).write(kind, namespace, name, names, self.things)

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
