"""A cluster written to behind the webhook's back, and what its status should then say."""

import asyncio
from collections import defaultdict

from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.status.takoform import TakoformStatuses
from tests.claims.harness.cluster import NAMESPACE, Cluster
from tests.claims.harness.replica import LONGEST_STALL, Replica
from tests.claims.harness.store import MemoryWriter
from tests.claims.harness.workload import Workload

_HOLDING = ("Accepted", "DependencyMissing")


def elect(cluster, network=None):
    """A new replica that runs the status controller. Its store counts the writer's calls too."""
    replica = Replica(cluster, network, store=MemoryWriter)
    replica.spawn(
        TakoformStatuses(replica.store, replica.store, replica.views, replica.tenancy).run()
    )
    return replica


async def quiet():
    """One change can take several writes in turn, and the view may stall on each."""
    await asyncio.sleep(10 * LONGEST_STALL)


class Vandal:
    def __init__(self, random):
        self.cluster = Cluster(single_tenant=random.random() < 0.15)
        self._random, self._workload = random, Workload(self.cluster, random)
        for _ in range(80):
            self.strike()

    def strike(self):
        """At most one change."""
        random, cluster = self._random, self.cluster
        if random.random() < 0.3:
            kind, name = random.choice([(Kind.WORKER, "app"), *_QUEUES])
            namespace = random.choice(["ns0", "ns1"])
            if (target := cluster.get(kind, namespace, name)) and random.random() < 0.3:
                cluster.delete(kind, target)
            else:
                cluster.add_target(kind, namespace, name)
        elif change := self._workload.next_change():
            if change.kind is Kind.DOMAIN and random.random() < 0.3:
                change = change._replace(new=change.new._replace(canonical=False))
            cluster.commit(change)


_QUEUES = [(Kind.QUEUE, f"q{n}") for n in range(5)]


def claimants(cluster):
    return [*cluster.stored[Kind.DOMAIN].values(), *cluster.stored[Kind.CONSUMER].values()]


def said(cluster):
    return {fact.uid: fact.report and fact.report.reason for fact in claimants(cluster)}


def due(cluster):
    """The reason that each object should come to, given its present status. No product rule."""
    reasons = {}
    for kind in (Kind.DOMAIN, Kind.CONSUMER):
        for fact in cluster.stored[kind].values():
            missing = None in _targets(cluster, kind, fact).values()
            reasons[fact.uid] = "DependencyMissing" if missing else "Accepted"
    return reasons | _domain_losers(cluster) | _consumer_losers(cluster)


def stale(cluster):
    """The objects of which anything but the reason is out of date."""
    found = []
    for kind in (Kind.DOMAIN, Kind.CONSUMER):
        for fact in cluster.stored[kind].values():
            resolved = {field: uid for field, _, uid in fact.report.references}
            tenant = _tenant(cluster, fact) if kind is Kind.DOMAIN else None
            if (
                (fact.report.generation, fact.report.tenant) != (fact.generation, tenant)
                or resolved != _targets(cluster, kind, fact)
                or fact.tenant_copy != (None if cluster.single_tenant else tenant)
                or not fact.canonical
            ):
                found.append(fact)
    return found


def _tenant(cluster, fact):
    return cluster.get(NAMESPACE, "", fact.namespace).tenant


def _targets(cluster, kind, fact):
    named = {"worker": (Kind.WORKER, fact.worker)}
    if kind is Kind.CONSUMER:
        named["queue"] = Kind.QUEUE, fact.subject
    if fact.dead_letter:
        named["deadLetterQueue"] = Kind.QUEUE, fact.dead_letter
    return {
        field: getattr(cluster.get(of, fact.namespace, name), "uid", None)
        for field, (of, name) in named.items()
    }


def _ranked(facts, accepted):
    return sorted(facts, key=lambda fact: (not (fact.report and accepted(fact)), fact.created))


def _domain_losers(cluster):
    def accepted(fact):
        claim = fact.report.tenant, fact.report.hostname
        return fact.report.reason in _HOLDING and claim == (_tenant(cluster, fact), fact.subject)

    losers, taken = {}, set()
    for fact in _ranked(cluster.stored[Kind.DOMAIN].values(), accepted):
        claim = _tenant(cluster, fact), fact.subject
        if claim[0] is None or claim in taken:
            losers[fact.uid] = "HostnameConflict" if claim[0] else "NoTenant"
        taken.add(claim)
    return losers


def _consumer_losers(cluster):
    def queues(fact):
        return [name for field, name, _ in fact.report.references if field != "worker"]

    def has_queue(fact):
        return fact.report.reason != "ConsumerConflict" and queues(fact)[0] == fact.subject

    def has_edge(fact):
        return fact.report.reason in _HOLDING and queues(fact) == [fact.subject, fact.dead_letter]

    losers, drains = {}, {}
    for fact in _ranked(cluster.stored[Kind.CONSUMER].values(), has_queue):
        if drains.setdefault((fact.namespace, fact.subject), fact) is not fact:
            losers[fact.uid] = "ConsumerConflict"
    # Edges are laid best first, so the one that would close a cycle is the last of that cycle.
    laid = defaultdict(dict)
    for fact in _ranked(drains.values(), has_edge):
        edges, end = laid[fact.namespace], fact.dead_letter
        while end in edges:
            end = edges[end]
        if end == fact.subject:
            losers[fact.uid] = "DeadLetterCycle"
        else:
            edges[fact.subject] = fact.dead_letter
    return losers
