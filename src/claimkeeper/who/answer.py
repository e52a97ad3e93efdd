"""What `who` finds out, and that as text for people and as JSON."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum

import orjson

from claimkeeper.cluster.access import Access
from claimkeeper.manifests.text.findings import printable
from claimkeeper.rules.routes.claims import CLAIMS_ANNOTATION
from claimkeeper.rules.wording import quoted


class Relation(StrEnum):
    HOLDS = "holds"
    # A route that keeps to the paths that a claim lends to its namespace.
    BORROWS = "borrows"
    # cert-manager's solver, beside a Gateway to which the holder's route is attached.
    SOLVES = "solves"
    # It is stored, but another object holds the name, or its namespace may not have it.
    LOSES = "loses"
    # A route in a namespace that the route rule never refuses.
    EXEMPT = "exempt"
    # A write that was admitted and is not stored yet.
    PENDING = "pending"
    # A route with the nearest wildcard above the name, and one beneath a wildcard.
    SERVES = "serves"
    BENEATH = "beneath"
    # In `list`: the verdict rests on something that cannot be read.
    UNKNOWN = "unknown"


class Availability(StrEnum):
    HELD = "held"
    PENDING = "pending"
    RESERVED = "reserved"
    FREE = "free"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Party:
    """An object that holds or asks for the name. What the user may not know of it is None."""

    standing: Relation
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    tenant: str | None = None
    # Of the Ready condition, once the present spec has been judged.
    reason: str | None = None
    terminating: bool = False
    # The route's own hostname, where that is not the one in question.
    hostname: str | None = None
    # For a route that names a claim: the paths of the host to which it is confined.
    paths: tuple[str, ...] | None = None
    # For a route that loses: the cause with which it would be refused.
    cause: str | None = None


@dataclass(frozen=True)
class LentPrefix:
    prefix: str
    namespaces: list[str]
    selector: str | None


@dataclass(frozen=True)
class ChainClaim:
    """One claim in a hostname's chain. An audience is a list of namespaces, and a selector."""

    hostname: str
    kind: str
    namespace: str | None
    name: str | None
    members: list[str]
    member_selector: str | None
    open_to: list[str]
    open_selector: str | None
    contact: str
    # Whether it is in the chain's last link.
    decides: bool
    own_name_only: bool
    loans: list[LentPrefix]


@dataclass
class WhoAnswer:
    # A canonical hostname, or a queue's name.
    name: str
    is_queue: bool = False
    # The namespace that the answer is for, where it may be different in another.
    namespace: str | None = None
    parties: list[Party] = field(default_factory=list)
    # Whether the hostname is kept from the asking namespace, and for whom if the user may know.
    reserved: bool = False
    reserved_for: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # What the user's rights do not show.
    unseen: list[str] = field(default_factory=list)
    # Why there may be a holder although none was found.
    doubts: list[str] = field(default_factory=list)
    # Whether the route rule would let `namespace` add the hostname. None if that is not known.
    allowed: bool | None = None
    # Where a claim offers the name or paths of it: the value of the annotation that accepts that.
    consent: str = ""
    # Whether another namespace's route keeps the hostname from the asker, even if none holds it.
    overlapped: bool = False
    chain: list[ChainClaim] = field(default_factory=list)
    contact: str = ""

    @property
    def state(self) -> Availability:
        standings = {party.standing for party in self.parties}
        if Relation.HOLDS in standings or self.overlapped:
            return Availability.HELD
        if Relation.PENDING in standings:
            return Availability.PENDING
        if self.reserved:
            return Availability.RESERVED
        return Availability.UNKNOWN if self.doubts else Availability.FREE


_EXIT_CODES = {Availability.FREE: 1, Availability.UNKNOWN: 2}
_HEADLINES = {
    Availability.HELD: "{} is held",
    Availability.PENDING: "{} is being asked for",
    Availability.RESERVED: "{} is reserved",
    Availability.FREE: "{} is free",
    Availability.UNKNOWN: "could not tell who holds {}",
}


@dataclass
class Inquiry(Access):
    """One question's access to the cluster, and the answer so far."""

    answer: WhoAnswer
    # Where to look when the user may not look everywhere: `--namespace`, or the context's.
    home: str


def exit_code(answer: WhoAnswer) -> int:
    return _EXIT_CODES.get(answer.state, 0)


def text(answer: WhoAnswer) -> str:
    subject, seen_from = answer.name, ""
    if answer.is_queue:
        subject = f"queue {answer.namespace}/{answer.name}"
    elif answer.namespace:
        seen_from = f", as seen from namespace {answer.namespace}"
    lines = [_HEADLINES[answer.state].format(subject) + seen_from]
    if answer.parties:
        header: tuple[str, ...] = (
            "STANDING",
            "KIND",
            "OBJECT",
            "HOSTNAME",
            "PATHS",
            "CAUSE",
            "TENANT",
            "READY",
        )
        lines += table([header, *map(_row, answer.parties)])
    if answer.chain:
        header = ("CLAIMED", "KIND", "OBJECT", "MAY USE", "OPEN TO", "CONTACT", "DECIDES")
        lines += table([header, *map(_claim_row, answer.chain)])
    if loans := [_loan_row(one, loan) for one in answer.chain for loan in one.loans]:
        lines += table([("LENT PREFIX", "BY", "TO"), *loans])
    if answer.consent:
        lines.append(
            f"namespace {answer.namespace} may use what is offered to it only in a route with the "
            f"annotation {CLAIMS_ANNOTATION}: {answer.consent}"
        )
    elif answer.allowed is not None:
        lines.append(
            f"namespace {answer.namespace} may {'' if answer.allowed else 'not '}use it in a route"
        )
    if answer.contact:
        lines.append(f"contact: {quoted(answer.contact)}")
    if answer.reserved_for:
        lines.append(f"note: on routes it is reserved for {', '.join(answer.reserved_for)}")
    lines += (f"note: {note}" for note in [*answer.notes, *answer.doubts])
    if answer.unseen:
        lines.append(f"not visible with your rights: {', '.join(answer.unseen)}")
    return "\n".join(map(printable, lines))


def as_json(answer: WhoAnswer) -> str:
    document = {
        "name": answer.name,
        "type": "queue" if answer.is_queue else "hostname",
        "namespace": answer.namespace,
        "state": answer.state,
        "claimants": list(map(asdict, answer.parties)),
        "reservedFor": answer.reserved_for,
        "notes": [*answer.notes, *answer.doubts],
        "unseen": answer.unseen,
        "chain": list(map(_claim, answer.chain)),
        "allowed": answer.allowed,
        "consent": answer.consent or None,
        "contact": answer.contact or None,
    }
    return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()


def _claim(one: ChainClaim) -> dict[str, object]:
    return {
        "hostname": one.hostname,
        "kind": one.kind,
        "namespace": one.namespace,
        "name": one.name,
        "members": {"namespaces": one.members, "selector": one.member_selector},
        "openTo": {"namespaces": one.open_to, "selector": one.open_selector},
        "ownNameOnly": one.own_name_only,
        "paths": list(map(asdict, one.loans)),
        "decides": one.decides,
        "contact": one.contact or None,
    }


def table(rows: list[tuple[str, ...]]) -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    widths = [max(map(len, column)) for column in columns]
    padded = [[cell.ljust(n) for cell in column] for column, n in zip(columns, widths, strict=True)]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def _row(one: Party) -> tuple[str, ...]:
    name = "/".join(filter(None, (one.namespace, one.name))) or "(not visible)"
    name += " (terminating)" if one.terminating else ""
    rest = (one.hostname, ", ".join(one.paths or ()), one.cause, one.tenant, one.reason)
    return one.standing, one.kind or "a route", name, *(cell or "-" for cell in rest)


def _claim_row(one: ChainClaim) -> tuple[str, ...]:
    open_to = audience(one.open_to, one.open_selector)
    if open_to and one.own_name_only:
        open_to += " (own name only)"
    return (
        one.hostname,
        one.kind,
        _reference(one),
        audience(one.members, one.member_selector) or "nobody",
        open_to or "-",
        quoted(one.contact) if one.contact else "-",
        "yes" if one.decides else "no",
    )


def _loan_row(claim: ChainClaim, loan: LentPrefix) -> tuple[str, ...]:
    return loan.prefix, _reference(claim), audience(loan.namespaces, loan.selector) or "nobody"


def _reference(claim: ChainClaim) -> str:
    return "/".join(filter(None, (claim.namespace, claim.name))) or "-"


def audience(namespaces: list[str], selector: str | None) -> str:
    if selector == "":
        return "every namespace"
    return ", ".join([*namespaces, *([f"labels {selector}"] if selector else [])])
