"""What claimkeeper says: the facts first, then the remedy."""

import re
from collections.abc import Sequence

REFUSAL_PREFIX = "invalid_argument: "
# By these the commands read a dry run's refusal, for a user who may not list the holder.
NAMES_HOLDER = re.compile(r"already held by WorkerCustomDomain ([a-z0-9-]+)/([a-z0-9.-]+) ")
NO_TENANT = "belongs to no tenant"
# Said of a write that another has to wait for.
PENDING = "was admitted and is not stored yet"

# Room for the longest legal hostname, so that only illegal text is ever cut.
_MAX_QUOTED = 260
# How many queues stay at each end of a long cycle.
_CYCLE_ENDS = 4


def quoted(text: str) -> str:
    """Users' text as one bounded, printable token."""
    shown = "".join(
        f"\\{char}" if char in '"\\' else char if char.isprintable() else ascii(char)[1:-1]
        for char in text[:_MAX_QUOTED]
    )
    return f'"{shown}..."' if len(text) > _MAX_QUOTED else f'"{shown}"'


def rewritten(spelling: str, canonical: str) -> str:
    return (
        f"spec.hostname {quoted(spelling)} is stored as {quoted(canonical)}; "
        "write that form in your manifest"
    )


def not_canonical(spelling: str, canonical: str) -> str:
    return f"hostname {quoted(spelling)} is not in canonical form; write {quoted(canonical)}"


def hostname_held(hostname: str, namespace: str, name: str) -> str:
    return (
        f"hostname {quoted(hostname)} is already held by WorkerCustomDomain {namespace}/{name} "
        "in this tenant; choose another hostname, or delete or change that holder first"
    )


def queue_drained(queue: str, namespace: str, name: str) -> str:
    return (
        f"queue {quoted(queue)} is already drained by QueueConsumer {namespace}/{name}, "
        "and a queue has one consumer; choose another queue, or delete or change that one first"
    )


def cycle(queues: Sequence[str], consumers: Sequence[str] = ()) -> str:
    """`queues` starts and ends with the same queue. `consumers` drain them, in that order."""
    through = f" through QueueConsumer {', '.join(_ends(consumers))}" if consumers else ""
    return (
        f"dead-letter cycle {' -> '.join(_ends(queues))}: a failed message would circulate for "
        f"ever{through}; point deadLetterQueue at a queue that does not lead back, or remove it"
    )


def _ends(names: Sequence[str]) -> Sequence[str]:
    if (hidden := len(names) - 2 * _CYCLE_ENDS) > 2:
        return [*names[:_CYCLE_ENDS], f"... {hidden} more ...", *names[-_CYCLE_ENDS:]]
    return names


def no_tenant(namespace: str, label: str) -> str:
    return (
        f"namespace {quoted(namespace)} {NO_TENANT}, so it cannot hold a hostname; "
        f"run: kubectl label --overwrite namespace {namespace} {label}=<tenant>"
    )


def no_namespace(namespace: str) -> str:
    return f"namespace {quoted(namespace)} does not exist; create it first"


def move_collides(hostname: str, namespace: str, name: str) -> str:
    """Names nothing of the tenant being joined, to which the mover may have no access."""
    return (
        f"namespace {quoted(namespace)} cannot join that tenant: hostname {quoted(hostname)} of "
        f"WorkerCustomDomain {namespace}/{name} would have two holders there; "
        "delete or change that domain first"
    )


def still_has_domains(namespace: str) -> str:
    return (
        f"namespace {quoted(namespace)} cannot be left without a tenant: its WorkerCustomDomains "
        "would live on and hold no hostname; delete them and wait until they are gone, or set the "
        f"label to another tenant; to list them, run: kubectl get wcd -n {namespace}"
    )


def missing_reference(field: str, kind: str, name: str) -> str:
    return (
        f"spec.{field} names {kind} {quoted(name)}, which does not exist in this namespace; "
        "create it, or correct the name"
    )
