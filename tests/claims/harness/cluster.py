"""What the API server has stored, with etcd's one revision counter. Nothing here waits.

Each kind of route counts by itself, as if it were kept in an etcd of its own.
"""

import asyncio
import itertools
from collections import defaultdict
from dataclasses import is_dataclass, replace
from typing import NamedTuple

from claimkeeper.cluster.leases import ANNOTATION, to_lease
from claimkeeper.ledger.entries import Ledger
from claimkeeper.ledger.store import Conflict
from claimkeeper.ledger.views import now
from claimkeeper.rules.facts import Fact, Namespace, NamespaceLabels, RouteFact, Target
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, HOSTNAME_CLAIMS
from claimkeeper.rules.routes.rule import ROUTE_SCOPE
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER
from tests.support.ownership import fact_of
from tests.support.ownership_history import History, Version
from tests.support.ownership_model import Thing
from tests.support.routes import SITE

NAMESPACE = "Namespace"
ROUTE_KINDS = ("Ingress", "HTTPRoute", "GRPCRoute", "TLSRoute")
CLAIMS, CLUSTERS, LABELS = HOSTNAME_CLAIMS.key, CLUSTER_CLAIMS.key, "labels"
# Only some settings know this kind.
EXTRA = SITE
_OF_THE_ROUTE_RULE = (*ROUTE_KINDS, CLAIMS, CLUSTERS, LABELS, EXTRA)
LEDGERS = "ledgers"


class Event(NamedTuple):
    at: float
    item: Fact | Target | Namespace
    deleted: bool


class Change(NamedTuple):
    """A write of `new` that can commit only over `old`, which is None for a create."""

    kind: str
    old: Fact | Namespace | None
    new: Fact | Namespace


def key(item):
    return item.namespace, item.name


def changed(fact, **fields):
    return replace(fact, **fields) if is_dataclass(fact) else fact._replace(**fields)


def _content(fact):
    """Tells the versions of one object apart, but for those that the product takes as the same."""
    claims, confined, *rest = fact.details
    return fact.uid, fact.hostnames, getattr(fact, "terms", None), claims, *confined.items(), *rest


class Cluster:
    def __init__(self, single_tenant=False):
        self.single_tenant = single_tenant
        self.revision = 0
        self.stored = {kind: {} for kind in (NAMESPACE, *Kind, *_OF_THE_ROUTE_RULE)}
        self.deleted_namespaces = set()
        self._route_revisions = {kind: 1000 * n for n, kind in enumerate(_OF_THE_ROUTE_RULE)}
        self.events = defaultdict(list)
        self.changed = defaultdict(asyncio.Event)
        self.ledgers = {}
        # Every version of every ledger, as events.
        self.ledger_history = []
        # A queue for each replica that listens to the requests for turns.
        self.turn_listeners = []
        self.after_commit = self.after_swap = lambda *_: None
        self.history = History()
        # The oracle reads an object as it was written, not as the product has it.
        self._written = {}
        self._serials = itertools.count(1)
        self._deleted_uids = set()

    def get(self, kind, namespace, name):
        return self.stored[kind].get((namespace, name))

    def put(self, kind, item):
        self.stored[kind][key(item)] = item = changed(item, version=self._next_revision(kind))
        self._announce(kind, item, deleted=False)
        return item

    def delete(self, kind, item):
        last = self.stored[kind].pop(key(item))
        self._deleted_uids.add(last.uid)
        self._announce(kind, changed(last, version=self._next_revision(kind)), deleted=True)

    def delete_namespace(self, name, *, force):
        """By force, its domains outlive it, as they do when they have finalizers."""
        for kind in (Kind.CONSUMER,) if force else (Kind.CONSUMER, Kind.DOMAIN):
            for item in [one for one in self.stored[kind].values() if one.namespace == name]:
                self.delete(kind, item)
        self.deleted_namespaces.add(name)
        self.delete(NAMESPACE, self.get(NAMESPACE, "", name))

    def revision_of(self, kind):
        return self._route_revisions.get(kind, self.revision)

    def can_commit(self, change):
        if change.old is None and change.new.uid in self._deleted_uids:
            return False  # This create has committed already.
        return self.stored[change.kind].get(key(change.new)) == change.old

    def commit(self, change, **judged_by):
        """The stored object, or None if the write has lost its precondition."""
        stored = self.put(change.kind, change.new) if self.can_commit(change) else None
        if stored and change.kind in _OF_THE_ROUTE_RULE:
            self.history.amend(**judged_by)
        return stored

    def add_namespace(self, name, tenant):
        tenant = WHOLE_CLUSTER if self.single_tenant else tenant
        return self.put(NAMESPACE, Namespace(name, self._uid(), 0, tenant))

    def add_target(self, kind, namespace, name):
        return self.put(kind, Target(namespace, name, self._uid(), 0))

    def creation(self, kind, namespace, name, subject, dead_letter=None, **more):
        uid = self._uid()
        fact = Fact(namespace, name, uid, 0, 1, subject, dead_letter, created=uid, worker="app")
        return Change(kind, None, fact._replace(**more))

    def new_namespace(self, name, tenant):
        return Change(NAMESPACE, None, Namespace(name, self._uid(), 0, tenant))

    def route(self, kind, namespace, name, *hostnames, **details):
        """Its creation. `details` are a Thing's, such as `named` and `paths`."""
        if details:
            return self.writing(Thing(kind, namespace, name, hostnames, **details))
        uid = self._uid()
        return Change(kind, None, RouteFact(namespace, name, uid, 0, kind, hostnames, created=uid))

    def rehosting(self, old, *hostnames):
        return Change(old.kind, old, changed(old, hostnames=hostnames))

    def editing(self, old, **fields):
        """The edit of a stored route or claim. `fields` are a Thing's."""
        return self.writing(replace(self.as_written(old), **fields), old)

    def claim(self, namespace, name, *hostnames, named=(), **spec):
        """Its creation, or its edit. A list for an audience names namespaces."""
        spec = {
            key: {"namespaces": value} if key != "paths" and isinstance(value, list) else value
            for key, value in spec.items()
        }
        thing = Thing(CLAIMS if namespace else CLUSTERS, namespace, name, hostnames, spec, named)
        return self.writing(thing, self.get(*thing.key))

    def writing(self, thing, old=None):
        thing = replace(thing, created=old.created if old else self._uid())
        new = fact_of(thing, generation=getattr(old, "generation", -1) + 1)
        new = changed(new, uid=old.uid, version=old.version) if old else new
        self._written[_content(new)] = thing
        return Change(thing.kind, old, new)

    def as_written(self, fact):
        plain = Thing(fact.kind, fact.namespace, fact.name, fact.hostnames, created=fact.created)
        return self._written.get(_content(fact), plain)

    def label(self, namespace, **labels):
        self.put(LABELS, NamespaceLabels(namespace, namespace, 0, labels))

    def described(self, kind, item, **more):
        """For the model, which knows none of the product's types."""
        if kind == LABELS:
            return Version("Namespace", "", item.name, terms=item.labels, **more)
        return Version(**vars(self.as_written(item)), **more)

    def update(self, kind, old, **spec):
        return Change(kind, old, old._replace(generation=old.generation + 1, **spec))

    def move(self, namespace, tenant):
        old = self.get(NAMESPACE, "", namespace)
        return Change(NAMESPACE, old, old._replace(tenant=tenant))

    def pending(self):
        return [entry for ledger in self.ledgers.values() for entry in ledger.pending]

    def create_ledger(self, scope):
        if scope in self.ledgers:
            raise Conflict("the ledger exists")
        return self._keep(Ledger(scope, uid=self._uid()))

    def swap_ledger(self, ledger):
        self._require_current(ledger)
        if ledger.scope.kind == ROUTE_SCOPE:
            stored = to_lease(ledger)["metadata"]["annotations"][ANNOTATION]
            assert len(stored) < 245 * 1024, "the route ledger has outgrown its bound"
        self.after_swap(ledger)
        return self._keep(ledger)

    def delete_ledger(self, ledger):
        self._require_current(ledger)
        del self.ledgers[ledger.scope]

    def _require_current(self, ledger):
        stored = self.ledgers.get(ledger.scope)
        if stored is None or (stored.uid, stored.version) != (ledger.uid, ledger.version):
            raise Conflict("the ledger has changed")

    def _keep(self, ledger):
        self.ledgers[ledger.scope] = kept = ledger._replace(version=str(self._next_revision()))
        self.ledger_history.append(Event(now(), kept, False))
        self.changed[LEDGERS].set()
        self.changed[LEDGERS].clear()
        return kept

    def _announce(self, kind, item, deleted):
        if kind in _OF_THE_ROUTE_RULE:
            self.history.add(self.described(kind, item, deleted=deleted))
        self.events[kind].append(Event(now(), item, deleted))
        self.changed[kind].set()
        self.changed[kind].clear()
        self.after_commit()

    def _next_revision(self, kind=None):
        if kind in self._route_revisions:
            self._route_revisions[kind] += 1
            return self._route_revisions[kind]
        self.revision += 1
        return self.revision

    def _uid(self):
        """Padded, so that a uid can double as a creation time."""
        return f"{next(self._serials):06}"
