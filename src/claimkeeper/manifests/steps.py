"""Warns of an apply whose end state is clean, but which the webhook would refuse on the way.

Flux and Argo CD may dry-run every object against what is stored before they apply any. So a write
joins a step only if it passes there both before and after the other writes of that step.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import count

from claimkeeper.manifests.entries import NAMESPACE
from claimkeeper.manifests.entry import Entry
from claimkeeper.manifests.findings import Finding, Identity, Rule, Severity, Side
from claimkeeper.manifests.inventory import Inventory
from claimkeeper.manifests.rollout import Obstacle, Rollout
from claimkeeper.rules.takoform.kinds import Kind


def warnings(inventory: Inventory, refused: Container[Identity | None]) -> Iterator[Finding]:
    """One for each group of writes that depend on one another. `refused` ones have an error."""
    writes = [one for one in inventory.entries.values() if one.file and one.identity not in refused]
    plan = _Plan(Rollout(inventory), sorted(writes, key=lambda one: one.kind != NAMESPACE))
    plan.make()
    done: set[Entry] = set()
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


def _warning(write: Entry, obstacle: Obstacle, steps: list[tuple[int, str, Entry]]) -> Finding:
    numbers = {step: n for n, step in enumerate(sorted({step for step, _, _ in steps}), 1)}
    sides = tuple(
        Side(entry.place(), entry.identity, f"{action} in step {numbers[step]}")
        for step, action, entry in sorted(steps, key=lambda one: one[0])
    )
    message = (
        f"the end state is clean, but this write would be refused while {obstacle.cause}, and "
        f"the rest may be applied without it; make {len(numbers)} applies or commits, as below"
    )
    place = write.place(obstacle.field)
    return Finding(Severity.WARNING, Rule.ORDER, place, message, write.identity, sides)


class _Plan:
    def __init__(self, rollout: Rollout, writes: list[Entry]) -> None:
        self._rollout = rollout
        self._waiting = {write.identity: write for write in writes}
        self._released: set[Entry] = set()
        self.first_obstacle: dict[Entry, Obstacle] = {}
        self.linked: dict[Entry, dict[Entry, None]] = defaultdict(dict)
        self.steps: dict[Entry, list[tuple[int, str]]] = defaultdict(list)
        # Writes that wait for something that is never applied, which has an error of its own.
        self.hopeless: set[Entry] = set()

    def make(self) -> None:
        for step in count(1):
            if not self._waiting:
                return
            applied, held = [], {}
            for write in self._waiting.values():
                if blockers := [
                    self._blocker(write, one) for one in self._rollout.obstacles(write)
                ]:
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

    def _blocker(self, write: Entry, obstacle: Obstacle) -> Entry | None:
        candidates = (self._waiting.get(identity) for identity in obstacle.waits_for)
        blockers = [one for one in candidates if one and one is not write and _matters(one)]
        for blocker in blockers:
            self.first_obstacle.setdefault(write, obstacle)
            self.linked[write][blocker] = self.linked[blocker][write] = None
        return next(iter(blockers), None)

    def _untie(self, blocker_of: dict[Entry, Entry], step: int) -> list[Entry]:
        """In each ring of writes that wait for one another, one gives up its old claim first.

        Returns the writes of the rings where that does not help.
        """
        stuck: list[Entry] = []
        seen: set[Entry] = set()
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

    def _release(self, write: Entry, step: int) -> None:
        assert write.replaces
        self._released.add(write)
        self._rollout.release(write.replaces)
        if write.kind == NAMESPACE:
            action = "loses its tenant label"
        elif write.kind == Kind.DOMAIN and self._rollout.tenant(write.namespace):
            action = "moves to a spare hostname"
        elif write.kind == Kind.CONSUMER and not write.adds.subject:
            action = "loses its deadLetterQueue"
            self._rollout.add(replace(write, dead_letter=None))
        elif write.replaces.hostnames:
            action = "loses the hostnames that it gives up"
            kept = {
                name: at for name, at in write.hostnames.items() if name in write.replaces.hostnames
            }
            self._rollout.add(replace(write, hostnames=kept))
        else:
            action = "is deleted"
        self.steps[write].append((step, action))


def _matters(write: Entry) -> bool:
    """A Namespace manifest that leaves the tenant as it is clears nothing out of the way."""
    return write.kind != NAMESPACE or write.moves
