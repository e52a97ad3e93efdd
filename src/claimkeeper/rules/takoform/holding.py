"""The rules between objects: one holder, and no dead-letter path that leads back.

Admission, status and `check` all call these functions, each with its own kind of record. Which
records share a tenant or a namespace is for the caller to know.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from claimkeeper.rules import wording
from claimkeeper.rules.facts import Named
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.hostnames import canonical
from claimkeeper.rules.takoform.kinds import GROUP, REFERENCES, VERSION, Kind

DOMAINS = Source(GROUP, Kind.DOMAIN, Kind.DOMAIN.plural, VERSION)
CONSUMERS = Source(GROUP, Kind.CONSUMER, Kind.CONSUMER.plural, VERSION)
# The kinds whose objects hold a name. Workers and queues are only referred to.
HOLDING_KINDS = (Kind.DOMAIN, Kind.CONSUMER)


class Asked(NamedTuple):
    """What one object asks for: a canonical hostname, or a queue and perhaps an edge out of it."""

    subject: str
    dead_letter: str | None = None


class Asker(Named, Protocol):
    @property
    def subject(self) -> str: ...
    @property
    def dead_letter(self) -> str | None: ...


class Added(NamedTuple):
    """What a write adds. Only that is judged, so a violator can still be edited."""

    subject: bool
    edge: bool


N = TypeVar("N", bound=Named)
C = TypeVar("C", bound=Asker)


def asked_by(kind: Kind, spec: object) -> Asked | None:
    """None for a spec of another shape. Raises InvalidHostname for a domain's bad hostname."""
    if kind is Kind.DOMAIN:
        if isinstance(spec, dict) and "hostname" in spec:
            return Asked(canonical(spec["hostname"]))
        return None
    queue = _text(spec, "queue", "name")
    return Asked(queue, _text(spec, "deadLetterQueue", "name")) if queue else None


def added(old: Asked | None, new: Asked) -> Added:
    return Added(
        subject=old is None or old.subject != new.subject,
        edge=new.dead_letter is not None and old != new,
    )


def is_same(one: Named, other: Named) -> bool:
    """An object is itself by namespace and name, whatever its uid."""
    return one.name == other.name and one.namespace == other.namespace


def rivals(asker: Named, holders: Iterable[N]) -> list[N]:
    """Those holders of a hostname or queue that stand in the asker's way."""
    return [holder for holder in holders if not is_same(holder, asker)]


def way_back(consumer: Asker, consumers_of: Callable[[str], Iterable[C]]) -> list[C] | None:
    """The other consumers whose edges lead from this one's destination back to its queue.

    None if there is no such path, and empty if the consumer dead-letters to its own queue. A queue
    may have several edges. The walk is breadth-first and visits a queue once, so it ends even where
    a cycle is already stored.
    """
    start, goal = consumer.dead_letter, consumer.subject
    if start is None:
        return None
    reached_by: dict[str, C | None] = {start: None}
    frontier = [start]
    for queue in frontier:
        if queue == goal:
            path = []
            while (step := reached_by[queue]) is not None:
                path.append(step)
                queue = step.subject
            return path[::-1]
        for other in consumers_of(queue):
            target = other.dead_letter
            if target is not None and target not in reached_by and not is_same(other, consumer):
                reached_by[target] = other
                frontier.append(target)
    return None


def cycle_queues(consumer: Asker, path: Iterable[Asker]) -> list[str]:
    """The queues of the cycle that `way_back` found, from the consumer's queue round to itself."""
    return [consumer.subject, *(step.subject for step in path), consumer.subject]


def cycle_message(consumer: Asker, path: Sequence[Asker]) -> str:
    return wording.cycle(cycle_queues(consumer, path), [one.name for one in (consumer, *path)])


def references(kind: Kind, spec: object) -> dict[str, str]:
    """The name of the worker or queue in each reference of a domain or consumer, by field."""
    fields = REFERENCES if kind is Kind.CONSUMER else ["worker"]
    return {field: name for field in fields if (name := _text(spec, field, "name"))}


def _text(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if value and isinstance(value, str) else None
