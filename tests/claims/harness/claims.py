"""Users of nested names, claims and labels, and what the independent model says of their writes."""

import re

from claimkeeper.rules.routes.rule import RouteRule
from tests.claims.harness.cluster import CLAIMS, CLUSTERS, LABELS, ROUTE_KINDS
from tests.claims.harness.oracle import Oracle
from tests.support.ownership_history import allows
from tests.support.routes import EXTRA_KINDS_JSON

PLAIN = RouteRule.parse((), ())
# Only these settings know the kind EXTRA.
WIDER = RouteRule.parse((), (), extra_kinds=EXTRA_KINDS_JSON[-1:])

_NAMES = ["*.com", "*.a.com", "a.com", "x.a.com", "y.a.com", "*.x.a.com", "z.x.a.com", "b.com"]


class ClaimWorkload:
    def __init__(self, cluster, random, kinds):
        self._cluster, self._random, self._kinds = cluster, random, kinds
        self._namespaces = [f"ns{n}" for n in range(random.randint(2, 4))]
        self._names = random.sample(_NAMES, random.choice([3, 5, 8]))
        self._claims = random.choice([0, 0.25, 0.5])
        for namespace in self._namespaces:
            cluster.label(namespace, team=random.choice("ab"))
        # From before the rule was turned on, so some may conflict.
        for _ in range(random.choice([0, 0, 6])):
            if (change := self.next_change()) and change.kind != CLAIMS:
                cluster.commit(change)

    def next_change(self):
        """A write that needs admission, or None after making one that needs none."""
        random, cluster = self._random, self._cluster
        namespace, kind = random.choice(self._namespaces), random.choice(self._kinds)
        if random.random() < self._claims / 4:
            return cluster.label(namespace, team=random.choice("ab"))
        if random.random() < self._claims:
            namespace, kind = ("", CLUSTERS) if random.random() < 0.3 else (namespace, CLAIMS)
        old = cluster.get(kind, namespace, name := random.choice("ab"))
        hostnames = random.sample(self._names, random.choice([1, 1, 1, 2]))
        if old and random.random() < 0.6:
            return cluster.delete(kind, old)
        if kind in (CLAIMS, CLUSTERS):
            hostnames = old.hostnames if old and random.random() < 0.6 else hostnames
            terms = {"sharedWith": self._audience(), "openTo": self._audience()}
            return cluster.claim(namespace, name, *hostnames, **terms)
        if old:
            return cluster.rehosting(old, *hostnames)
        return cluster.route(kind, namespace, name, *hostnames)

    def _audience(self):
        random = self._random
        if random.random() < 0.4:
            wanted = random.choice([{}, {"team": "a"}, {"team": "b"}])
            return {"namespaceSelector": {"matchLabels": wanted}}
        return random.sample(self._namespaces, random.randrange(3))


class ClaimOracle(Oracle):
    KINDS = (*ROUTE_KINDS, CLAIMS, CLUSTERS, LABELS)

    def broken(self, state, *changes):
        """No state is wrong in itself. The cluster's history judges each write instead."""
        return []

    def illegal(self, state, change):
        described = self._cluster.described
        versions = (described(kind, one) for kind in self.KINDS for one in state[kind].values())
        stored = {version.key: version for version in versions}
        return not allows(stored, change.old, described(change.kind, change.new))

    def check_answer(self, request, error, states):
        named = set(re.findall(r"\bns\d+", str(error))) - {request.change.new.namespace}
        self.require(not named, "no other namespace is named", str(error), request)
