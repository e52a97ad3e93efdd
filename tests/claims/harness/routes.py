"""Users of Ingresses and routes, and what must hold of their writes, with no product rule."""

import re
from collections import defaultdict

from claimkeeper.ledger.request import AlreadyExists, Refused
from claimkeeper.rules.routes.rule import RouteRule
from tests.claims.harness.cluster import ROUTE_KINDS, changed, key
from tests.claims.harness.oracle import Oracle

EXEMPT, SHARED, SHARERS = "system", "shared.example", frozenset({"ns0", "ns1"})
RULE = RouteRule(frozenset({EXEMPT}), {SHARED: SHARERS})
MOST_ADDED = 1024


class RouteWorkload:
    def __init__(self, cluster, random, *, large=True):
        self._cluster, self._random = cluster, random
        self._namespaces = [f"ns{n}" for n in range(random.randint(2, 4))] + [EXEMPT]
        self._kinds = random.sample(ROUTE_KINDS, random.randint(2, 4))
        self._names = "ab"[: random.randint(1, 2)]
        self._hostnames = [f"h{n}.example" for n in range(random.choice([2, 4, 8]))] + [SHARED]
        self._large = random.choice([0, 0, 0, 0.15]) * large
        # From before the rule was turned on, so some may conflict.
        for _ in range(random.choice([0, 0, 4])):
            cluster.commit(self._creation(random.choice(self._kinds), *self._place()))

    def next_change(self):
        """A write that needs admission, or None after making one that needs none."""
        random, cluster = self._random, self._cluster
        kind, place = random.choice(self._kinds), self._place()
        old, roll = cluster.get(kind, *place), random.random()
        if old is None or roll < 0.05:
            return self._creation(kind, *place)
        if roll < 0.3:
            return cluster.rehosting(old, *self._some_hostnames(old.namespace))
        if roll < 0.4:
            cluster.put(kind, old)  # A controller's status.
        elif roll < 0.45:
            cluster.put(kind, changed(old, terminating=True))
        else:
            cluster.delete(kind, old)
        return None

    def _place(self):
        return self._random.choice(self._namespaces), self._random.choice(self._names)

    def _creation(self, kind, namespace, name):
        return self._cluster.route(kind, namespace, name, *self._some_hostnames(namespace))

    def _some_hostnames(self, namespace):
        random = self._random
        some = random.sample(self._hostnames, random.choice([1, 1, 1, 2]))
        if random.random() < self._large:
            count = random.choice([1020, 1020, 1030])
            # The API server asks about no exempt route, so the limit on a write never meets one.
            count = 1020 if namespace == EXEMPT else count
            some += [f"{n}.{namespace}.large" for n in range(count)]
        return some


class RouteOracle(Oracle):
    KINDS = ROUTE_KINDS

    def __init__(self, cluster):
        self._older = _holders(cluster.stored)
        super().__init__(cluster)

    def broken(self, state, *changes):
        found = []
        for hostname, namespaces in _holders(self.with_changes(state, changes)).items():
            older = self._older.get(hostname, set())
            if hostname == SHARED:
                lawful = namespaces <= SHARERS | older
            else:
                lawful = len(namespaces) < 2 or namespaces <= older
            if not lawful:
                found.append((hostname, sorted(namespaces)))
        return found

    def illegal(self, state, change, own=None, exempt_holds=True):
        """`own` are the hostnames that the writer's namespace counts as having."""
        _, old, new = change
        added = set(new.hostnames) - set(old.hostnames if old else ())
        holders = _holders(state)
        exempts = {hostname for _, hostname in _held(state, EXEMPT) if exempt_holds}

        def denied(hostname):
            others = holders.get(hostname, set()) - {new.namespace}
            has_it = new.namespace in holders.get(hostname, ()) if own is None else hostname in own
            is_taken = bool(others) or hostname in exempts
            barred = new.namespace not in SHARERS if hostname == SHARED else is_taken
            return barred and not has_it

        return new.namespace != EXEMPT and (len(added) > MOST_ADDED or any(map(denied, added)))

    def breaks_the_guarantee(self, state, change):
        """No exempt namespace's write is reviewed, so a late view may not show its names yet."""
        return self.illegal(state, change, exempt_holds=False)

    def check_answer(self, request, error, states):
        change = request.change
        if isinstance(error, Refused) and not isinstance(error, AlreadyExists):
            kept = set.intersection(*(_held(state, change.new.namespace) for state in states))
            own = {hostname for _, hostname in kept}
            justified = any(self.illegal(state, change, own) for state in states)
            self.require(justified, "a refusal is justified", str(error), request)
        named = set(re.findall(r"(?<![\w.])ns\d+", str(error))) - {change.new.namespace}
        self.require(not named, "no other namespace is named", str(error), request)


def _holders(state):
    """By hostname, the namespaces that count. The hostnames of large objects never compete."""
    holders = defaultdict(set)
    for kind in ROUTE_KINDS:
        for route in state[kind].values():
            if route.namespace != EXEMPT:
                for hostname in route.hostnames[:2]:
                    holders[hostname].add(route.namespace)
    return dict(holders)


def _held(state, namespace):
    return {
        ((kind, *key(route), route.uid), hostname)
        for kind in ROUTE_KINDS
        for route in state[kind].values()
        if route.namespace == namespace
        for hostname in route.hostnames[:2]
    }
