"""A cluster and a replica that know claims, labels, and a ledger for each set of settings."""

import asyncio
import copy
from collections import defaultdict

from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.ledger.request import Write
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import View, now
from claimkeeper.rules.facts import NamespaceLabels
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, HOSTNAME_CLAIMS, ClaimFact, terms_of
from claimkeeper.rules.routes.rule import RouteRule
from tests.claims.harness.cluster import ROUTE_KINDS, Change, Cluster
from tests.claims.harness.replica import Replica
from tests.claims.harness.store import MemoryStore
from tests.support.ownership_history import History, Version
from tests.support.strict import EXTRA_KINDS_JSON, VIRTUAL_SERVER

CLAIMS, CLUSTERS, LABELS = HOSTNAME_CLAIMS.key, CLUSTER_CLAIMS.key, "labels"
STRICT = RouteRule.parse((), (), strict=True)
# Only these settings know the kind EXTRA.
WIDER, EXTRA = (
    RouteRule.parse((), (), strict=True, extra_kinds=EXTRA_KINDS_JSON[:1]),
    VIRTUAL_SERVER,
)


class StrictCluster(Cluster):
    def __init__(self):
        super().__init__()
        for kind in (CLAIMS, CLUSTERS, LABELS, EXTRA):
            self.stored[kind], self._route_revisions[kind] = {}, 0
        self.history = History()
        # The oracle reads a claim's terms as they were written, not as the product has them.
        self._specs = {}
        self._by_lease = {}

    def with_ledger(self, lease):
        """The same objects, and the route ledger of that name."""
        if lease not in self._by_lease:
            self._by_lease[lease] = twin = copy.copy(self)
            twin.ledgers, twin.ledger_history, twin.turn_listeners = {}, [], []
            twin.changed = defaultdict(asyncio.Event, {k: self.changed[k] for k in self.stored})
        return self._by_lease[lease]

    def pending(self):
        places = (self, *self._by_lease.values())
        return [entry for place in places for entry in Cluster.pending(place)]

    def claim(self, namespace, name, *hostnames, **spec):
        """Its creation, or its edit. A list for an audience names namespaces."""
        spec = {k: {"namespaces": v} if isinstance(v, list) else v for k, v in spec.items()}
        self._specs[terms := terms_of(spec)] = spec
        kind = CLAIMS if namespace else CLUSTERS
        if old := self.get(kind, namespace, name):
            edited = old._replace(hostnames=hostnames, terms=terms, generation=old.generation + 1)
            return Change(kind, old, edited)
        uid = self._uid()
        new = ClaimFact(namespace, name, uid, 0, kind, hostnames, created=uid, terms=terms)
        return Change(kind, None, new)

    def label(self, namespace, **labels):
        self.put(LABELS, NamespaceLabels(namespace, namespace, 0, labels))

    def described(self, kind, item):
        if kind == LABELS:
            return Version("Namespace", "", item.name, terms=item.labels)
        terms = self._specs[item.terms] if kind in (CLAIMS, CLUSTERS) else None
        return Version(kind, item.namespace, item.name, item.hostnames, terms)

    def commit(self, change, **judged_by):
        stored = super().commit(change)
        if stored:
            self.history.versions[-1] = self.history.versions[-1]._replace(**judged_by)
        return stored

    def _announce(self, kind, item, deleted):
        self.history.add(self.described(kind, item)._replace(deleted=deleted))
        super()._announce(kind, item, deleted)


class StrictStore(MemoryStore):
    async def read_labels(self, namespace):
        return await self._read("read_labels", lambda: self.cluster.get(LABELS, "", namespace))


class StrictReplica(Replica):
    def __init__(
        self, cluster, network=None, rule=STRICT, store=StrictStore, policy=RoutePolicy, **parts
    ):
        kinds = [kind for kind in (CLUSTERS, CLAIMS, EXTRA) if kind in rule.sources]
        more, labels = {kind: View() for kind in kinds}, View()

        def strict_policy(rule, store, views):
            return policy(rule, store, views | more, labels)

        super().__init__(cluster, network, store, routes=rule, policy=strict_policy, **parts)
        for kind, view in (more | {LABELS: labels}).items():
            self._feed(kind, view)

    async def decide(self, change, *, dry_run=False, seconds=9):
        kind, old, new = change
        write = Write(new.namespace, new.name, new.uid, old.version if old else 0)
        terms = {"dry_run": dry_run, "deadline": now() + seconds}
        if kind in (CLAIMS, CLUSTERS):
            await self.admitter.hostname_claim(write, old, new, **terms)
        elif kind in ROUTE_KINDS or kind in self.policy.views:
            held = old.hostnames if old else ()
            await self.admitter.route(kind, write, held, new.hostnames, **terms)
        if self.store.closed:
            raise StoreError("the replica died before it answered")

    async def write(self, change):
        began = len(self.cluster.history.versions)
        await self.decide(change)
        return self.cluster.commit(change, began=began)
