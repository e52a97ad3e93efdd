"""Users who pick from few names, so that most of what they write competes."""

from claimkeeper.ledger.views import now
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.cluster import NAMESPACE
from tests.claims.harness.oracle import COMMIT_LIMIT


class Workload:
    def __init__(self, cluster, random, *, wide=False, deletions=0, consumers=True):
        """`wide`: enough namespaces in a tenant for it to be listed, rather than each read."""
        self._cluster, self._random = cluster, random
        self._tenants = ["red", "blue", "green"][: random.randint(2, 3)]
        self._namespaces = [f"ns{n}" for n in range(80 if wide else random.randint(2, 5))]
        self._deletions = deletions
        # When each namespace was last asked to take a claim, or to be created.
        self._claimed_at, self._created_at = {}, {}
        self._names = "abcd"[: random.randint(2, 4)]
        self._hostnames = [
            f"h{n}.example" for n in range(40 if wide else random.choice([2, 4, 8, 16]))
        ]
        self._queues = [f"q{n}" for n in range(random.randint(3, 5))]
        for name in self._namespaces:
            cluster.add_namespace(name, random.choice(self._tenants))
        # A run that leaves some kinds of write out goes deeper into the others.
        mixes = [(6, 0), (6, 0), (0, 6), (4, 4)]
        domains, consumers = random.choice(mixes if consumers else mixes[:1])
        moves = 0 if cluster.single_tenant or not domains else random.choice([0, 1, 2, 4])
        self._weights = {Kind.DOMAIN: domains, Kind.CONSUMER: consumers, NAMESPACE: moves}
        # Claims lean towards the namespace that was last asked to move, and towards its hostnames.
        self._moving = None

    def next_change(self):
        """A write that needs admission, or None after making one that needs none."""
        random, cluster = self._random, self._cluster
        (kind,) = random.choices(list(self._weights), self._weights.values())
        if kind == NAMESPACE:
            return self._namespace_change()
        namespace = random.choice(self._namespaces[: None if kind is Kind.DOMAIN else 2])
        if kind is Kind.DOMAIN and self._moving and random.random() < 0.25:
            namespace = self._moving
        if cluster.get(NAMESPACE, "", namespace) is None:
            return self._creation_of(namespace)
        self._claimed_at[namespace] = now()
        name = random.choice(self._names)
        old, roll = cluster.get(kind, namespace, name), random.random()
        if old is None or roll < 0.05:
            return cluster.creation(kind, namespace, name, **self._spec(kind, None))
        if roll < 0.5:
            return cluster.update(kind, old, **self._spec(kind, old))
        if roll < 0.6:
            cluster.put(kind, old)  # An annotation or a status.
        elif roll < 0.7 and not old.terminating:
            cluster.put(kind, old._replace(terminating=True, generation=old.generation + 1))
        else:
            cluster.delete(kind, old)
        return None

    def _spec(self, kind, old):
        random = self._random
        if kind is Kind.DOMAIN:
            stored = self._cluster.stored[kind].values()
            in_transit = [one.subject for one in stored if one.namespace == self._moving]
            contested = in_transit if in_transit and random.random() < 0.5 else self._hostnames
            return {"subject": random.choice(contested)}
        queue = old.subject if old and random.random() < 0.6 else random.choice(self._queues)
        return {"subject": queue, "dead_letter": random.choice([*self._queues, None])}

    def _namespace_change(self):
        random, cluster = self._random, self._cluster
        name = random.choice(self._namespaces)
        if (old := cluster.get(NAMESPACE, "", name)) is None:
            return self._creation_of(name)
        if self._deletions and random.random() < self._deletions and _past(self._created_at, name):
            cluster.delete_namespace(name, force=random.random() < 0.8)
            self._moving = name
            return None
        if random.random() < 0.15:
            cluster.put(NAMESPACE, old)  # Another label.
            return None
        others = [one for one in (*self._tenants, *self._tenants, None) if one != old.tenant]
        self._moving = old.name
        return cluster.move(old.name, random.choice(others))

    def _creation_of(self, name):
        """The guarantee assumes that no namespace comes back within a minute of a write in it."""
        if not _past(self._claimed_at, name):
            return None
        self._created_at[name], self._moving = now(), name
        return self._cluster.new_namespace(name, self._random.choice(self._tenants))


def _past(moments, name):
    return name not in moments or now() > moments[name] + COMMIT_LIMIT
