"""A cluster part of the way through an apply, and what the webhook would refuse there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from claimkeeper.manifests import routes
from claimkeeper.manifests.entries import NAMESPACE
from claimkeeper.manifests.entry import Entry
from claimkeeper.manifests.findings import Identity
from claimkeeper.manifests.inventory import Inventory
from claimkeeper.manifests.ownership.order import RouteOrder
from claimkeeper.rules.takoform.holding import rivals, way_back
from claimkeeper.rules.takoform.kinds import REFERENCES, Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER
from claimkeeper.rules.wording import quoted

_Claim = tuple[str, str, str]


class Obstacle(NamedTuple):
    # Applying any one of these may clear it. The first is the likeliest.
    waits_for: tuple[Identity, ...]
    # The field of the write that is refused, if it is one that has a line.
    field: str
    # Continues "would be refused while".
    cause: str


class Rollout:
    """Starts as the cluster is. Within one step, old and new versions both count."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._tenants: dict[str, str | None] = {}
        self._exists: set[Identity] = set()
        self._holders: dict[_Claim, dict[Entry, None]] = defaultdict(dict)
        self._domains: dict[str, dict[Entry, None]] = defaultdict(dict)
        self._routes = inventory.route_rule and RouteOrder(inventory, inventory.route_rule)
        versions: dict[str, list[Entry]] = defaultdict(list)
        for entry in inventory.entries.values():
            if old := entry.stored:
                self.add(old)
                self.finish(old)
            if entry.kind == Kind.CONSUMER:
                versions[entry.namespace] += filter(None, (entry, entry.replaces))
        # A walk for every consumer of a long chain would be quadratic.
        self._may_circle = {one for own in versions.values() for one in routes.on_cycles(own)}

    def add(self, entry: Entry) -> None:
        """Its claims count at once. Namespaces are applied first, so their tenants do too."""
        if entry.kind == NAMESPACE:
            self._tenants[entry.name] = entry.tenant
        elif entry.kind == Kind.DOMAIN:
            self._domains[entry.namespace][entry] = None
        for claim in _claims(entry):
            self._holders[claim][entry] = None
        if self._routes:
            self._routes.add(entry)

    def finish(self, entry: Entry) -> None:
        """At the end of its step, it can be referred to, and its old claims are free."""
        self._exists.add(entry.identity)
        if self._routes:
            self._routes.finish(entry)
        if entry.replaces and entry.kind != NAMESPACE:
            self.release(entry.replaces)

    def release(self, old: Entry) -> None:
        if old.kind == NAMESPACE:
            self._tenants[old.name] = None
        self._domains[old.namespace].pop(old, None)
        for claim in _claims(old):
            self._holders[claim].pop(old, None)
        if self._routes:
            self._routes.release(old)

    def tenant(self, namespace: str) -> str | None:
        return WHOLE_CLUSTER if self._inventory.tenancy.single else self._tenants.get(namespace)

    def obstacles(self, write: Entry) -> Iterator[Obstacle]:
        if write.kind == NAMESPACE and write.moves and write.tenant:
            yield from self._of_move(write, write.tenant)
        elif write.kind == Kind.DOMAIN and write.adds.subject:
            yield from self._of_domain(write)
        elif write.kind == Kind.CONSUMER:
            yield from self._of_consumer(write)
        for waits_for, cause in self._routes.waits(write) if self._routes else ():
            yield Obstacle(waits_for, "", cause)
        if self._inventory.strict_references:
            yield from self._of_references(write)

    def _of_move(self, write: Entry, tenant: str) -> Iterator[Obstacle]:
        for domain in self._domains[write.name]:
            for holder in rivals(domain, self._holders[Kind.DOMAIN, "", domain.subject]):
                if holder.namespace == write.name or self.tenant(holder.namespace) == tenant:
                    changing = (one.identity for one in (domain, holder) if self._gives_up(one))
                    cause = (
                        f"{domain.identity} and {holder.identity} both have hostname "
                        f"{quoted(domain.subject)}"
                    )
                    yield Obstacle((*changing, _home(holder)), "tenant", cause)

    def _of_domain(self, write: Entry) -> Iterator[Obstacle]:
        if (tenant := self.tenant(write.namespace)) is None:
            yield Obstacle((_home(write),), "hostname", "its namespace has no tenant")
            return
        for holder in rivals(write, self._holders[Kind.DOMAIN, "", write.subject]):
            if self.tenant(holder.namespace) == tenant:
                changing = [holder.identity] * self._gives_up(holder)
                cause = f"{holder.identity} still holds hostname {quoted(write.subject)}"
                yield Obstacle((*changing, _home(write), _home(holder)), "hostname", cause)

    def _of_consumer(self, write: Entry) -> Iterator[Obstacle]:
        def draining(queue: str) -> Iterable[Entry]:
            return self._holders.get((Kind.CONSUMER, write.namespace, queue), ())

        if write.adds.subject:
            for holder in rivals(write, draining(write.subject)):
                cause = f"{holder.identity} still drains queue {quoted(write.subject)}"
                yield Obstacle((holder.identity,), "queue", cause)
        if write.adds.edge and write in self._may_circle and (path := way_back(write, draining)):
            first, *_ = changing = [one for one in path if self._gives_up(one)] or path
            cause = f"{first.identity} still leads from {first.subject} to {first.dead_letter}"
            yield Obstacle(tuple(one.identity for one in changing), "deadLetterQueue", cause)

    def _of_references(self, write: Entry) -> Iterator[Obstacle]:
        before = write.replaces.references if write.replaces else {}
        for field, name in write.references.items():
            target = Identity(REFERENCES[field], write.namespace, name)
            if before.get(field) != name and target not in self._exists:
                cause = f"{target} is not stored, since references are strict"
                yield Obstacle((target,), field, cause)

    def _gives_up(self, version: Entry) -> bool:
        final = self._inventory.entries[version.identity]
        return (final.subject, final.dead_letter) != (version.subject, version.dead_letter)


def _home(entry: Entry) -> Identity:
    return Identity(NAMESPACE, "", entry.namespace)


def _claims(entry: Entry) -> list[_Claim]:
    if entry.subject:
        return [(entry.kind, entry.namespace if entry.kind == Kind.CONSUMER else "", entry.subject)]
    return []
