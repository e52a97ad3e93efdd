"""Warns of an apply whose end state is clean, but which the webhook would refuse on the way.

Flux and Argo CD may dry-run every object against what is stored before they apply any. So a write
joins a step only if it passes there both before and after the other writes of that step.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from itertools import count

from claimkeeper.manifests.judge import takoform
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.route_order import Obstacle, RouteOrder
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import Finding, ObjectKey, Rule, Severity, Side
from claimkeeper.rules.takoform.holding import rivals, way_back
from claimkeeper.rules.takoform.kinds import REFERENCES, Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER
from claimkeeper.rules.wording import quoted

_Name = tuple[str, str, str]


class Rollout:
    """A cluster part of the way through an apply. In one step, old and new versions both count."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._tenants: dict[str, str | None] = {}
        self._exists: set[ObjectKey] = set()
        self._holders: dict[_Name, dict[Record, None]] = defaultdict(dict)
        self._domains: dict[str, dict[Record, None]] = defaultdict(dict)
        self._routes = inventory.route_rule and RouteOrder(inventory, inventory.route_rule)
        versions: dict[str, list[Record]] = defaultdict(list)
        for record in inventory.records.values():
            if old := record.stored:
                self.add(old)
                self.finish(old)
            if record.kind == Kind.CONSUMER:
                versions[record.namespace] += filter(None, (record, record.replaces))
        # A walk for every consumer of a long chain would be quadratic.
        self._may_circle = {one for own in versions.values() for one in takoform.on_cycles(own)}

    def add(self, record: Record) -> None:
        """A record's names count at once. So does a tenant, since Namespaces go first."""
        if record.kind == NAMESPACE:
            self._tenants[record.name] = record.tenant
        elif record.kind == Kind.DOMAIN:
            self._domains[record.namespace][record] = None
        if record.subject:
            self._holders[_name(record)][record] = None
        if self._routes:
            self._routes.add(record)

    def finish(self, record: Record) -> None:
        """At the end of its step, it can be referred to, and its old names are free."""
        self._exists.add(record.identity)
        if self._routes:
            self._routes.finish(record)
        if record.replaces and record.kind != NAMESPACE:
            self.release(record.replaces)

    def release(self, old: Record) -> None:
        if old.kind == NAMESPACE:
            self._tenants[old.name] = f"(spare of {old.name})"
        self._domains[old.namespace].pop(old, None)
        self._holders[_name(old)].pop(old, None)
        if self._routes:
            self._routes.release(old)

    def tenant(self, namespace: str) -> str | None:
        return WHOLE_CLUSTER if self._inventory.tenancy.single else self._tenants.get(namespace)

    def obstacles(self, write: Record) -> Iterator[Obstacle]:
        if write.kind == NAMESPACE and write.moves and write.tenant:
            yield from self._of_move(write, write.tenant)
        elif write.kind == Kind.DOMAIN and write.adds.subject:
            yield from self._of_domain(write)
        elif write.kind == Kind.CONSUMER:
            yield from self._of_consumer(write)
        elif self._routes:
            yield from self._routes.obstacles(write)
        if self._inventory.strict_references:
            yield from self._of_references(write)

    def _of_move(self, write: Record, tenant: str) -> Iterator[Obstacle]:
        for domain in self._domains[write.name]:
            for holder in rivals(domain, self._holders[_name(domain)]):
                if holder.namespace == write.name or self.tenant(holder.namespace) == tenant:
                    changing = (one.identity for one in (domain, holder) if self._gives_up(one))
                    cause = (
                        f"{domain.identity} and {holder.identity} both have hostname "
                        f"{quoted(domain.subject)}"
                    )
                    yield Obstacle((*changing, _home(holder)), cause, "tenant")

    def _of_domain(self, write: Record) -> Iterator[Obstacle]:
        if (tenant := self.tenant(write.namespace)) is None:
            yield Obstacle((_home(write),), "its namespace has no tenant", "hostname")
            return
        for holder in rivals(write, self._holders[_name(write)]):
            if self.tenant(holder.namespace) == tenant:
                changing = [holder.identity] if self._gives_up(holder) else []
                cause = f"{holder.identity} still holds hostname {quoted(write.subject)}"
                yield Obstacle((*changing, _home(write), _home(holder)), cause, "hostname")

    def _of_consumer(self, write: Record) -> Iterator[Obstacle]:
        def draining(queue: str) -> Iterable[Record]:
            return self._holders.get((Kind.CONSUMER, write.namespace, queue), ())

        if write.adds.subject:
            for holder in rivals(write, draining(write.subject)):
                cause = f"{holder.identity} still drains queue {quoted(write.subject)}"
                yield Obstacle((holder.identity,), cause, "queue")
        if write.adds.edge and write in self._may_circle and (path := way_back(write, draining)):
            first, *_ = changing = [one for one in path if self._gives_up(one)] or path
            cause = f"{first.identity} still leads from {first.subject} to {first.dead_letter}"
            yield Obstacle(tuple(one.identity for one in changing), cause, "deadLetterQueue")

    def _of_references(self, write: Record) -> Iterator[Obstacle]:
        before = write.replaces.references if write.replaces else {}
        for field, name in write.references.items():
            target = ObjectKey(REFERENCES[field], write.namespace, name)
            if before.get(field) != name and target not in self._exists:
                cause = f"{target} is not stored, since references are strict"
                yield Obstacle((target,), cause, field)

    def _gives_up(self, version: Record) -> bool:
        final = self._inventory.records[version.identity]
        return (final.subject, final.dead_letter) != (version.subject, version.dead_letter)


def _home(record: Record) -> ObjectKey:
    return ObjectKey(NAMESPACE, "", record.namespace)


def _name(record: Record) -> _Name:
    """A queue's name counts in its namespace, and a hostname in all."""
    return record.kind, record.namespace if record.kind == Kind.CONSUMER else "", record.subject


def warnings(inventory: Inventory, refused: Container[ObjectKey | None]) -> Iterator[Finding]:
    """One for each group of writes that depend on one another. `refused` ones have an error."""
    writes = [one for one in inventory.records.values() if one.file and one.identity not in refused]
    # Routes and claims go by name, so that the steps do not depend on the order of the files.
    writes.sort(key=lambda one: (one.kind != NAMESPACE, one.identity if one.asked else ()))
    plan = _Plan(Rollout(inventory), writes)
    plan.make()
    done: set[Record] = set()
    for write, obstacle in plan.first_obstacle.items():
        if write in done:
            continue
        group = [write]
        done.add(write)
        for member in group:
            group += (linked := [one for one in plan.linked[member] if one not in done])
            done.update(linked)
        if plan.hopeless.isdisjoint(group):
            yield _warning(write, obstacle, [(*s, one) for one in group for s in plan.steps[one]])


def _warning(write: Record, obstacle: Obstacle, steps: list[tuple[int, str, Record]]) -> Finding:
    numbers = {step: n for n, step in enumerate(sorted({step for step, _, _ in steps}), 1)}
    sides = tuple(
        Side(record.place(), record.identity, f"{action} in step {numbers[step]}")
        for step, action, record in sorted(steps, key=lambda one: one[0])
    )
    message = (
        f"the end state is clean, but this write would be refused while {obstacle.cause}, and "
        f"the rest may be applied without it; make {len(numbers)} applies or commits, as below"
    )
    place = write.place(obstacle.field)
    return Finding(Severity.WARNING, Rule.ORDER, place, message, write.identity, sides)


class _Plan:
    def __init__(self, rollout: Rollout, writes: list[Record]) -> None:
        self._rollout = rollout
        self._waiting = {write.identity: write for write in writes}
        self._released: set[Record] = set()
        self.first_obstacle: dict[Record, Obstacle] = {}
        self.linked: dict[Record, dict[Record, None]] = defaultdict(dict)
        self.steps: dict[Record, list[tuple[int, str]]] = defaultdict(list)
        # Writes that wait for something that is never applied, which has an error of its own.
        self.hopeless: set[Record] = set()

    def make(self) -> None:
        for step in count(1):
            if not self._waiting:
                return
            applied, held = [], {}
            for write in self._waiting.values():
                blockers = [self._blocker(write, one) for one in self._rollout.obstacles(write)]
                if blockers:
                    held[write] = blockers[0] if all(blockers) else None
                else:
                    self._rollout.add(write)
                    applied.append(write)
            for write in applied:
                self._rollout.finish(write)
                self.steps[write].append((step, "is applied"))
            stuck = [write for write, blocker in held.items() if blocker is None]
            if not applied and not stuck:
                stuck = self._untie({w: b for w, b in held.items() if b}, step)
            self.hopeless.update(stuck)
            for write in (*applied, *stuck):
                del self._waiting[write.identity]

    def _blocker(self, write: Record, obstacle: Obstacle) -> Record | None:
        candidates = (self._waiting.get(identity) for identity in obstacle.waits_for)
        blockers = [one for one in candidates if one and one is not write and _matters(one)]
        for blocker in blockers:
            self.first_obstacle.setdefault(write, obstacle)
            self.linked[write][blocker] = self.linked[blocker][write] = None
        return next(iter(blockers), None)

    def _untie(self, blocker_of: dict[Record, Record], step: int) -> list[Record]:
        """In each ring of writes that wait for one another, one gives up its old name first.

        Returns the writes of the rings where that does not help.
        """
        stuck: list[Record] = []
        seen: set[Record] = set()
        for write in blocker_of:
            path = []
            while write not in seen:
                seen.add(write)
                path.append(write)
                write = blocker_of[write]
            ring = path[path.index(write) :] if write in path else []
            able = [one for one in ring if one.replaces and one not in self._released]
            if able:
                self._release(min(able, key=lambda one: one.kind == NAMESPACE), step)
            else:
                stuck += ring
        return stuck

    def _release(self, write: Record, step: int) -> None:
        assert write.replaces
        self._released.add(write)
        self._rollout.release(write.replaces)
        if write.kind == NAMESPACE:
            action = "moves to a spare tenant"
        elif write.kind == Kind.DOMAIN and self._rollout.tenant(write.namespace):
            action = "moves to a spare hostname"
        elif write.kind == Kind.CONSUMER and not write.adds.subject:
            action = "loses its deadLetterQueue"
            self._rollout.add(replace(write, dead_letter=None))
        elif write.replaces.hostnames:
            kept = {
                name: at for name, at in write.hostnames.items() if name in write.replaces.hostnames
            }
            # A route without any hostname would be a catch-all.
            action = "loses the hostnames that it gives up" if kept else "moves to a spare hostname"
            self._rollout.add(replace(write, hostnames=kept))
        else:
            action = "is deleted"
        self.steps[write].append((step, action))


def _matters(write: Record) -> bool:
    """A Namespace manifest that leaves the tenant as it is clears nothing out of the way."""
    return write.kind != NAMESPACE or write.moves
