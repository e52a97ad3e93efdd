"""The rules on Takoform's kinds: one holder for a hostname or a queue, and no dead-letter cycle.

Objects that are stored rank as they do in the webhook and in status. A name that a manifest adds
ranks after all of those, since the webhook would refuse it. Sorting is stable, so among those the
later manifest loses.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import Finding, Rule, Severity, Side, some_of
from claimkeeper.rules import precedence, wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.takoform.holding import cycle_message, rivals, way_back
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER
from claimkeeper.rules.wording import quoted

# The tenant of the namespaces that have no manifest. No label can have this value.
_ASSUMED = "(assumed)"
# Every namespace of a cluster may have the same hostname, and each would name all the others.
_RIVALS_NAMED = 20

# By tenant, the domains that have one hostname. The one that keeps it comes first.
_Holders = dict[str, list[Record]]

_Rank = tuple[int, tuple[Any, ...]]

_STORED, _ARRIVING, _ADDED = range(3)


def queue_findings(inventory: Inventory) -> Iterator[Finding]:
    for namespace, graph in by_namespace(inventory.of_kind(Kind.CONSUMER)).items():
        for queue, consumers in graph.consumers.items():
            for consumer in consumers:
                for holder in rivals(consumer, consumers[:1]):
                    message = wording.queue_drained(queue, namespace, holder.name)
                    side = Side(holder.place("queue"), holder.identity, "drains the queue")
                    yield consumer.error(Rule.CONSUMER, "queue", message, side)
        for consumer, path in graph.cycles():
            sides = (
                Side(
                    step.place("deadLetterQueue"),
                    step.identity,
                    f"leads from {step.subject} to {step.dead_letter}",
                )
                for step in path
            )
            message = cycle_message(consumer, path)
            yield consumer.error(Rule.CYCLE, "deadLetterQueue", message, *sides)


def domain_findings(inventory: Inventory, namespaces: Mapping[str, Record]) -> Iterator[Finding]:
    by_hostname: dict[str, _Holders] = defaultdict(dict)
    assumed, unlabelled = set(), set()
    for domain in inventory.of_kind(Kind.DOMAIN):
        home = namespaces.get(domain.namespace)
        tenant = WHOLE_CLUSTER if inventory.tenancy.single else home.tenant if home else None
        if tenant is None and home is None and not inventory.with_cluster:
            tenant = _ASSUMED
            assumed.add(domain.namespace)
        elif tenant is None:
            if home and NAMESPACE not in inventory.unlisted:
                unlabelled.add(home.name)
                message = wording.no_tenant(home.name, inventory.tenancy.label)
                side = Side(home.place(), home.identity, "has no tenant label")
                if domain.identity not in inventory.answered:
                    yield domain.error(Rule.NO_TENANT, "", message, side)
            tenant = _own_tenant(domain.namespace)
        if domain.subject:
            by_hostname[domain.subject].setdefault(tenant, []).append(domain)

    moves = {name: at for at, (name, home) in enumerate(namespaces.items()) if home.moves}
    for holders in by_hostname.values():
        for tenant, domains in holders.items():
            if len(domains) > 1:
                domains.sort(key=lambda d: _hostname_key(d, tenant, moves.get(d.namespace)))
        for domains in holders.values():
            for domain in domains:
                without_tenant = domain.namespace in unlabelled
                if without_tenant and inventory.with_cluster and not domain.file:
                    yield from _if_labelled(domain, holders)
                elif domain.identity not in inventory.answered:
                    for holder in rivals(domain, domains[:1]):
                        yield _duplicate(domain, holder, namespaces)
    if assumed:
        inventory.notes.append(
            "namespaces without a Namespace manifest count as a single tenant: "
            f"{some_of(assumed)}; add their manifests, or use --cluster"
        )


def _own_tenant(namespace: str) -> str:
    """Whichever tenant it turns out to have, a namespace shares it with itself."""
    return f"(of {namespace})"


def _duplicate(domain: Record, holder: Record, namespaces: Mapping[str, Record]) -> Finding:
    sides = [Side(holder.place("hostname"), holder.identity, "holds the hostname")]
    if not domain.adds.subject and domain.namespace != holder.namespace:
        # Two stored domains come to collide when a manifest moves one's namespace.
        homes = (namespaces.get(one.namespace) for one in (domain, holder))
        sides += [
            Side(home.place("tenant"), home.identity, "is put in this tenant")
            for home in homes
            if home and home.moves
        ]
    message = wording.hostname_held(domain.subject, holder.namespace, holder.name)
    return domain.error(Rule.HOSTNAME, "hostname", message, *sides)


def _if_labelled(domain: Record, holders: _Holders) -> Iterator[Finding]:
    """What the webhook would say to the label that this domain's namespace still lacks."""
    sides, tenants = [], []
    own = _own_tenant(domain.namespace)
    if (twin := holders[own][0]) is not domain:
        sides.append(Side(twin.place("hostname"), twin.identity, "has it in the same namespace"))
        tenants.append("any tenant")
    others = (pair for pair in holders.items() if pair[0] != own)
    for tenant, domains in islice(others, _RIVALS_NAMED):
        first = domains[0]
        if tenant == _own_tenant(first.namespace):
            role, name = "has it too, and no tenant yet", f"the same tenant as {first.namespace}"
        else:
            role, name = f"holds it in tenant {tenant}", f"tenant {tenant}"
        sides.append(Side(first.place("hostname"), first.identity, role))
        tenants.append(name)
    if sides:
        where = tenants[0] if twin is not domain else some_of(tenants)
        message = (
            f"hostname {quoted(domain.subject)} would have two holders if namespace "
            f"{quoted(domain.namespace)} joined {where}, so that label would be refused; "
            "delete or change one of the domains first"
        )
        finding = domain.error(Rule.LABELLING, "hostname", message, *sides)
        yield finding._replace(severity=Severity.WARNING)


class ConsumerGraph:
    """The consumers of one namespace.

    Cycles are found in linear time. `way_back` costs the length of a path, so it is asked once for
    each group of queues that can all reach one another, and not for each consumer of a chain.

    As in status, a stored cycle runs only through the consumers that keep their queues. As in the
    webhook, an edge that a manifest adds must not lead back through any consumer at all.
    """

    def __init__(self, consumers: list[Record]) -> None:
        # For each queue, the consumer that keeps it comes first.
        self.consumers: dict[str, list[Record]] = {}
        for consumer in consumers:
            self.consumers.setdefault(consumer.subject, []).append(consumer)
        for draining in self.consumers.values():
            if len(draining) > 1:
                draining.sort(key=lambda one: _key(one, one.adds.subject, precedence.queue_rank))
        circling = on_cycles(consumers)
        self._last_added = {group: one for one, group in circling.items() if one.adds.edge}
        self._closed_by_files = {one for one in circling if circling[one] in self._last_added}
        self._stored = on_cycles(
            one for one in circling if self.consumers[one.subject][0] is one and not one.adds.edge
        )

    def on_cycle(self, consumer: Record) -> bool:
        return consumer in self._closed_by_files or consumer in self._stored

    def cycles(self) -> Iterator[tuple[Record, list[Record]]]:
        """For each cycle: the consumer that ranks last, and the way back to its queue."""
        ranked = sorted(self._stored, key=lambda one: _key(one, False, precedence.edge_rank))
        losers = {self._stored[one]: one for one in ranked}
        for blamed, among in ((losers, self._stored), (self._last_added, self._closed_by_files)):
            for consumer in blamed.values():
                if (path := way_back(consumer, partial(self._draining, among))) is not None:
                    yield consumer, path

    def _draining(self, among: Container[Record], queue: str) -> Iterable[Record]:
        return (one for one in self.consumers.get(queue, ()) if one in among)


def on_cycles(consumers: Iterable[Record]) -> dict[Record, str]:
    """Those whose edges are on a cycle, each with a name for the queues that it can reach."""
    edges = [(one, one.dead_letter) for one in consumers if one.dead_letter]
    group = _groups([(one.subject, target) for one, target in edges])
    return {one: group[target] for one, target in edges if group[one.subject] == group[target]}


def by_namespace(consumers: Iterable[Record]) -> dict[str, ConsumerGraph]:
    grouped = defaultdict(list)
    for consumer in consumers:
        if consumer.subject:
            grouped[consumer.namespace].append(consumer)
    return {namespace: ConsumerGraph(own) for namespace, own in grouped.items()}


def _groups(edges: list[tuple[str, str]]) -> dict[str, str]:
    """For each queue, a name for its strongly connected component (Kosaraju's algorithm)."""
    onward, backward = defaultdict(list), defaultdict(list)
    for source, target in edges:
        onward[source].append(target)
        backward[target].append(source)

    finished, seen = [], set()
    stack = [(source, False) for source in onward]
    while stack:
        queue, leaving = stack.pop()
        if leaving:
            finished.append(queue)
        elif queue not in seen:
            seen.add(queue)
            stack.append((queue, True))
            stack += ((target, False) for target in onward[queue])

    group: dict[str, str] = {}
    for root in reversed(finished):
        reached = [root]
        for queue in reached:
            if queue not in group:
                group[queue] = root
                reached += backward[queue]
    return group


def _hostname_key(domain: Record, tenant: str, move: int | None) -> _Rank:
    """`move` is the position of the manifest that brings its namespace into the tenant, if any."""
    tier, rank = _key(domain, domain.adds.subject, lambda f: precedence.hostname_rank(f, tenant))
    return (tier, rank) if tier == _ADDED or move is None else (_ARRIVING, (move, *rank))


def _key(record: Record, is_added: bool, rank: Callable[[Fact], precedence.Rank]) -> _Rank:
    if is_added or (old := record.stored) is None:
        return _ADDED, ()
    return _STORED, rank(old.fact) if isinstance(old.fact, Fact) else ()
