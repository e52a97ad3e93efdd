"""Stored routes, claims and labels, a replica's views of them, and what it writes about them."""

import asyncio
import json
from dataclasses import replace
from itertools import count

from claimkeeper.cluster.watchers import new_views
from claimkeeper.cluster.writers import status_of
from claimkeeper.ledger.store import Conflict, StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules.facts import NamespaceLabels, RouteFact
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, HOSTNAME_CLAIMS, ClaimFact, terms_of
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.status import fairness
from claimkeeper.status.claims import ClaimStatuses
from claimkeeper.status.conflicts import StoredRoutes
from claimkeeper.status.routes import RouteConflicts

RULE = RouteRule()
LABELS = "labels"
# What a round of steps is taken to cost, so that no test depends on the machine's speed.
STEP_SECONDS = 20e-6


def count_steps(monkeypatch):
    ticks = count()
    monkeypatch.setattr(fairness, "perf_counter", lambda: next(ticks) * STEP_SECONDS)
    return ticks


class Stored:
    """The store and both writers. The views of the kinds in `lagging` wait for `catch_up`."""

    def __init__(self, rule=RULE):
        self.routes = StoredRoutes(rule, new_views(takoform=False, routes=rule.sources), self)
        self.views = self.routes.views
        self.conflicts = RouteConflicts(self.routes, self)
        self.events, self.reports, self.lagging, self.failures = [], [], set(), 0
        self._objects, self._versions, self._late = {}, count(1), []

    def lead(self):
        statuses = ClaimStatuses(self.routes, self.conflicts, self)
        self.term = asyncio.gather(self.conflicts.announce(), statuses.run())
        return self

    async def resign(self):
        self.term.cancel()
        await asyncio.gather(self.term, return_exceptions=True)

    def route(self, namespace, name, *hostnames, kind="Ingress"):
        return self._put(kind, RouteFact(namespace, name, "", 0, kind, hostnames))

    def claim(self, namespace, name, *hostnames, **spec):
        kind = (HOSTNAME_CLAIMS if namespace else CLUSTER_CLAIMS).key
        new = ClaimFact(namespace, name, "", 0, kind, hostnames, terms=terms_of(spec), generation=1)
        if old := self._objects.get((kind, namespace, name)):
            new = replace(new, generation=old.generation + 1, status=old.status)
        return self._put(kind, new)

    def label(self, namespace, **labels):
        fact = NamespaceLabels(namespace, namespace, next(self._versions), labels)
        self._objects[LABELS, "", namespace] = fact
        self._show(LABELS, self.routes.labels.put, fact)

    def delete(self, fact):
        gone = self._objects.pop((fact.kind, fact.namespace, fact.name))
        view = self.views[fact.kind]
        self._show(fact.kind, view.remove, replace(gone, version=next(self._versions)))

    def catch_up(self):
        self.lagging.clear()
        while self._late:
            show, fact = self._late.pop(0)
            show(fact)

    def status(self, claim):
        return json.loads(self._objects[claim.kind, claim.namespace, claim.name].status or "{}")

    def told(self):
        return sorted((namespace, name) for _, namespace, name, _ in self.events)

    def _put(self, kind, fact):
        version, old = next(self._versions), self._objects.get((kind, fact.namespace, fact.name))
        uid, created = (old.uid, old.created) if old else (f"uid-{version}", f"{version:09}")
        fact = replace(fact, uid=uid, created=created, version=version)
        self._objects[kind, fact.namespace, fact.name] = fact
        self._show(kind, self.views[kind].put, fact)
        return fact

    def _show(self, kind, show, fact):
        if kind in self.lagging:
            self._late.append((show, fact))
        else:
            show(fact)

    async def read_route(self, kind, namespace, name):
        return self._objects.get((kind, namespace, name))

    async def read_labels(self, namespace):
        return self._objects.get((LABELS, "", namespace))

    async def scan_routes(self, kind):
        for fact in [fact for key, fact in self._objects.items() if key[0] == kind]:
            yield fact

    async def warn(self, route, reason, message):
        self._perhaps_fail()
        assert reason == "HostnameConflict"
        self.events.append((now(), route.namespace, route.name, message))

    async def report(self, claim, report):
        self._perhaps_fail()
        if self._objects.get((claim.kind, claim.namespace, claim.name)) != claim:
            raise Conflict("changed")
        self.reports.append((now(), claim.namespace, claim.name, report))
        self._put(claim.kind, replace(claim, status=json.dumps(status_of(claim, report))))

    def _perhaps_fail(self):
        if self.failures:
            self.failures -= 1
            raise StoreError("unavailable")
