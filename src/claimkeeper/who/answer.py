"""What `who` finds out, and that as text for people and as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from claimkeeper.cluster.access import Access
from claimkeeper.kube.client import Json
from claimkeeper.manifests.text.findings import printable
from claimkeeper.rules.routes.chains import Link
from claimkeeper.rules.routes.claims import (
    CLAIMS_ANNOTATION,
    RESERVATION,
    Audience,
    ClaimFact,
    Requirement,
)
from claimkeeper.rules.routes.names import is_wildcard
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


class Party(NamedTuple):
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

    @property
    def identity(self) -> tuple[str | None, ...]:
        return self.kind, self.namespace, self.name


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
    chain: list[Link] = field(default_factory=list)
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


EXIT_CODES = {Availability.FREE: 1, Availability.UNKNOWN: 2}
_PARTY_COLUMNS = "STANDING", "KIND", "OBJECT", "HOSTNAME", "PATHS", "CAUSE", "TENANT", "READY"
_CLAIM_COLUMNS = "CLAIMED", "KIND", "OBJECT", "MAY USE", "OPEN TO", "CONTACT", "DECIDES"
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


def text(answer: WhoAnswer) -> str:
    subject, seen_from = answer.name, ""
    if answer.is_queue:
        subject = f"queue {answer.namespace}/{answer.name}"
    elif answer.namespace:
        seen_from = f", as seen from namespace {answer.namespace}"
    lines = [_HEADLINES[answer.state].format(subject) + seen_from]
    lines += table(_PARTY_COLUMNS, list(map(_party_row, answer.parties)))
    chain = list(_chain(answer))
    lines += table(_CLAIM_COLUMNS, list(map(_claim_row, chain)))
    loans = [(to["prefix"], _object(one), audience(to)) for one in chain for to in one["paths"]]
    lines += table(("LENT PREFIX", "BY", "TO"), loans)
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
        "claimants": [one._asdict() for one in answer.parties],
        "reservedFor": answer.reserved_for,
        "notes": [*answer.notes, *answer.doubts],
        "unseen": answer.unseen,
        "chain": list(_chain(answer)),
        "allowed": answer.allowed,
        "consent": answer.consent or None,
        "contact": answer.contact or None,
    }
    return json.dumps(document, indent=2)  # In ASCII, so that nothing in it can steer a terminal.


def _chain(answer: WhoAnswer) -> Iterator[Json]:
    for link, claim in ((one, claim) for one in answer.chain for claim in one.claims):
        terms, is_object = claim.terms, claim.kind != RESERVATION
        members = (terms.shared_with.namespaces | {claim.namespace}) - {""}
        is_zone = is_wildcard(link.hostname)  # Otherwise nothing lies beneath it to be open.
        yield {
            "hostname": link.hostname,
            "kind": claim.kind.partition(".")[0] if is_object else RESERVATION,
            "namespace": claim.namespace or None,
            "name": claim.name if is_object else None,
            "members": shown(terms.shared_with._replace(namespaces=members)),
            "openTo": shown(terms.open_to if is_zone else Audience()),
            "ownNameOnly": terms.own_name_only and is_zone,
            "paths": loans_of(claim),
            "decides": link is answer.chain[-1],
            "contact": terms.contact or None,
        }


def loans_of(claim: ClaimFact) -> list[Json]:
    return [{"prefix": prefix, **shown(to)} for prefix, to in claim.terms.loans]


def shown(of: Audience) -> Json:
    """The selector is as `kubectl get namespaces -l` takes it."""
    selector = None if of.selector is None else ",".join(map(_term, of.selector))
    return {"namespaces": sorted(of.namespaces), "selector": selector}


def _term(term: Requirement) -> str:
    if term.values is None:
        return term.key if term.wanted else f"!{term.key}"
    values = ",".join(sorted(term.values))
    if len(term.values) == 1:
        return f"{term.key}{'=' if term.wanted else '!='}{values}"
    return f"{term.key} {'in' if term.wanted else 'notin'} ({values})"


def audience(to: Json, empty: str = "nobody") -> str:
    if (selector := to["selector"]) == "":
        return "every namespace"
    return ", ".join([*to["namespaces"], *([f"labels {selector}"] if selector else [])]) or empty


def table(header: tuple[str, ...], rows: Sequence[Sequence[str | None]]) -> list[str]:
    """Without the columns that are empty, and so nothing if there is no row."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    widths = [max(len(cell or "") for cell in column) for column in columns]
    return [
        "  ".join((cell or "-").ljust(n) for cell, n in zip(row, widths, strict=True)).rstrip()
        for row in zip(*columns, strict=True)
    ]


def _party_row(one: Party) -> tuple[str | None, ...]:
    name = _object(one._asdict()) or "(not visible)"
    name += " (terminating)" if one.terminating else ""
    rest = one.hostname, ", ".join(one.paths or ()), one.cause, one.tenant, one.reason
    return one.standing, one.kind or "a route", name, *rest


def _claim_row(one: Json) -> tuple[str | None, ...]:
    members, open_to = audience(one["members"]), audience(one["openTo"], empty="")
    if open_to and one["ownNameOnly"]:
        open_to += " (own name only)"
    contact, decides = one["contact"] and quoted(one["contact"]), "yes" if one["decides"] else "no"
    return one["hostname"], one["kind"], _object(one), members, open_to, contact, decides


def _object(one: Json) -> str:
    return "/".join(filter(None, (one["namespace"], one["name"])))
