"""An answer as text for people, and as JSON."""

from dataclasses import asdict

import orjson

from claimkeeper.rules.wording import quoted
from claimkeeper.who.answer import Answer, ChainClaim, Claimant, State

_EXIT_CODES = {State.FREE: 1, State.UNKNOWN: 2}
_HEADLINES = {
    State.HELD: "{} is held",
    State.PENDING: "{} is being claimed",
    State.RESERVED: "{} is reserved",
    State.FREE: "{} is free",
    State.UNKNOWN: "could not tell who holds {}",
}


def exit_code(answer: Answer) -> int:
    return _EXIT_CODES.get(answer.state, 0)


def text(answer: Answer) -> str:
    subject, seen_from = answer.name, ""
    if answer.is_queue:
        subject = f"queue {answer.namespace}/{answer.name}"
    elif answer.namespace:
        seen_from = f", as seen from namespace {answer.namespace}"
    lines = [_HEADLINES[answer.state].format(subject) + seen_from]
    if answer.claimants:
        header = ("STANDING", "KIND", "OBJECT", "HOSTNAME", "TENANT", "READY")
        lines += _table([header, *map(_row, answer.claimants)])
    if answer.chain:
        header = ("CLAIMED", "KIND", "OBJECT", "MAY USE", "OPEN TO", "CONTACT")
        lines += _table([header, *map(_claim_row, answer.chain)])
    if answer.strict and answer.allowed is not None:
        lines.append(f"namespace {answer.namespace} may {'' if answer.allowed else 'not '}use it")
    if answer.contact:
        lines.append(f"contact: {quoted(answer.contact)}")
    if answer.reserved_for:
        lines.append(f"note: on routes it is reserved for {', '.join(answer.reserved_for)}")
    elif answer.reserved and not answer.strict:
        lines.append("note: on routes it is reserved for other namespaces")
    lines += (f"note: {note}" for note in [*answer.notes, *answer.doubts])
    if answer.unseen:
        lines.append(f"not visible with your rights: {', '.join(answer.unseen)}")
    return "\n".join(map(_printable, lines))


def as_json(answer: Answer) -> str:
    document: dict[str, object] = {
        "name": answer.name,
        "type": "queue" if answer.is_queue else "hostname",
        "namespace": answer.namespace,
        "state": answer.state,
        "claimants": [_claimant(one, answer) for one in answer.claimants],
        "reservedFor": answer.reserved_for,
        "notes": [*answer.notes, *answer.doubts],
        "unseen": answer.unseen,
    }
    if answer.strict:
        chain = list(map(_claim, answer.chain))
        document |= {"chain": chain, "allowed": answer.allowed, "contact": answer.contact or None}
    return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()


def _claimant(one: Claimant, answer: Answer) -> dict[str, object]:
    return {key: value for key, value in asdict(one).items() if answer.strict or key != "hostname"}


def _claim(one: ChainClaim) -> dict[str, object]:
    return {
        "hostname": one.hostname,
        "kind": one.kind,
        "namespace": one.namespace,
        "name": one.name,
        "members": {"namespaces": one.members, "selector": one.member_selector},
        "openTo": {"namespaces": one.open_to, "selector": one.open_selector},
        "contact": one.contact or None,
    }


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _row(one: Claimant) -> tuple[str, ...]:
    name = "/".join(filter(None, (one.namespace, one.name))) or "(not visible)"
    name += " (terminating)" if one.terminating else ""
    rest = (one.hostname, one.tenant, one.reason)
    return one.standing, one.kind or "a route", name, *(cell or "-" for cell in rest)


def _claim_row(one: ChainClaim) -> tuple[str, ...]:
    return (
        one.hostname,
        one.kind,
        "/".join(filter(None, (one.namespace, one.name))) or "-",
        _audience(one.members, one.member_selector) or "nobody",
        _audience(one.open_to, one.open_selector) or "-",
        quoted(one.contact) if one.contact else "-",
    )


def _audience(namespaces: list[str], selector: str | None) -> str:
    if selector == "":
        return "every namespace"
    return ", ".join([*namespaces, *([f"labels {selector}"] if selector else [])])


def _printable(line: str) -> str:
    """A note may quote another webhook, whose words must not steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
