"""Users of nested names, claims and labels, and what the independent model says of their writes."""

import re

from claimkeeper.rules.routes.rule import RouteRule
from tests.claims.harness.cluster import CLAIMS, CLUSTERS, EXTRA, LABELS, ROUTE_KINDS
from tests.claims.harness.oracle import Oracle
from tests.support.ownership_history import allows
from tests.support.ownership_model import World
from tests.support.ownership_writes import Author
from tests.support.routes import EXTRA_KINDS_JSON

PLAIN = RouteRule.parse((), ())
# Only these settings know the kind EXTRA.
WIDER = RouteRule.parse((), (), extra_kinds=EXTRA_KINDS_JSON[-1:])

_NAMES = ["*.com", "*.a.com", "a.com", "x.a.com", "ns0.a.com", "*.x.a.com", "z.x.a.com", "b.com"]
_SELECTORS = [{}, {"team": "a"}, {"team": "b"}]


class ClaimWorkload:
    def __init__(self, cluster, random, kinds):
        self._cluster, self._random, self._kinds = cluster, random, kinds
        self._namespaces = [f"ns{n}" for n in range(random.randint(2, 4))]
        self._names = random.sample(_NAMES, random.choice([2, 3, 5, 8]))
        self._claims = random.choice([0, 0.25, 0.25, 0.5])
        oddities = random.choice([0, 0, 0.2])
        self._author = Author(random, self._namespaces, selectors=_SELECTORS, oddities=oddities)
        for namespace in self._namespaces:
            cluster.label(namespace, team=random.choice("ab"))
        self._set_the_scene()
        # From before the rule was turned on, so some may conflict.
        for _ in range(random.choice([0, 0, 6])):
            if (change := self.next_change()) and change.kind != CLAIMS:
                cluster.commit(change)

    def _set_the_scene(self):
        """Claims that last, since random ones seldom stay long enough for races beneath them."""
        random, cluster, everyone = self._random, self._cluster, self._namespaces
        lender, scene = random.choice(["", "ns0"]), random.choice(["none", "zone", "zones", "loan"])
        if scene == "loan":
            paths = [{"prefix": "/orders", "sharedWith": {"namespaces": everyone}}]
            cluster.commit(cluster.claim(lender, "loan", "x.a.com", paths=paths))
            self._names += ["x.a.com"] * ("x.a.com" not in self._names)
        elif scene != "none":
            cluster.commit(cluster.claim(lender, "zone", "*.a.com", sharedWith=everyone))
        if scene == "zones":
            cluster.commit(cluster.claim("", "inner", "*.x.a.com", sharedWith=everyone[1:]))
            self._names = ["*.a.com", "*.x.a.com", "z.x.a.com", *random.sample(_NAMES[:5:2], 1)]

    def next_change(self):
        """A write that needs admission, or None after making one that needs none."""
        random, cluster = self._random, self._cluster
        namespace, kind = random.choice(self._namespaces), random.choice(self._kinds)
        if random.random() < self._claims / 4:
            return cluster.label(namespace, team=random.choice("ab"))
        if random.random() < self._claims:
            namespace, kind = ("", CLUSTERS) if random.random() < 0.3 else (namespace, CLAIMS)
        old = cluster.get(kind, namespace, name := random.choice("ab"))
        hostnames = random.sample(self._names, 1 if kind == EXTRA else random.choice([1, 1, 1, 2]))
        if old and random.random() < 0.5:
            return cluster.delete(kind, old)
        hostnames = old.hostnames if old and random.random() < 0.6 else hostnames
        claims = [*cluster.stored[CLAIMS].values(), *cluster.stored[CLUSTERS].values()]
        claims = list(map(cluster.as_written, claims))
        return cluster.writing(self._author.write(kind, namespace, name, hostnames, claims), old)


class ClaimOracle(Oracle):
    KINDS = (*ROUTE_KINDS, CLAIMS, CLUSTERS, LABELS)

    def broken(self, state, *changes):
        """No state is wrong in itself. The cluster's history judges each write instead."""
        return []

    def illegal(self, state, change):
        described = self._cluster.described
        versions = (described(kind, one) for kind in self.KINDS for one in state[kind].values())
        stored = {version.key: version for version in versions}
        return not allows(stored, described(change.kind, change.new))

    def check_answer(self, request, error, states):
        named = strangers_in(error, request.change, self._cluster.history.states)
        self.require(not named, "no other namespace is named", str(error), request)


def strangers_in(error, change, states):
    """The namespaces in a message, but for those that the writer names or has an offer from."""
    named = set(re.findall(r"\bns\d+\b(?!\.\w)", str(error))) - {change.new.namespace}
    named -= {one.partition("/")[0] for one in change.new.details.claims}
    for state in states if named else ():
        named -= World(list(state.values())).offering(change.new.namespace)
    return named
