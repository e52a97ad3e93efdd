"""What `who` finds out."""

from dataclasses import dataclass, field
from enum import StrEnum

from claimkeeper.rules.facts import Fact
from claimkeeper.rules.takoform.kinds import Kind


class Standing(StrEnum):
    HOLDS = "holds"
    # It is stored, but another object keeps the claim, or its namespace may not have it.
    LOSES = "loses"
    # A route in a namespace that the route rule leaves alone.
    EXEMPT = "exempt"
    # A write that was admitted and is not stored yet.
    PENDING = "pending"
    # Under strict: a route with the nearest wildcard above the name, and one beneath a wildcard.
    SERVES = "serves"
    BENEATH = "beneath"


class State(StrEnum):
    HELD = "held"
    PENDING = "pending"
    RESERVED = "reserved"
    FREE = "free"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Claimant:
    """An object that has or wants the claim. What the user may not know of it is None."""

    standing: Standing
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None
    tenant: str | None = None
    # Of the Ready condition, once the present spec has been judged.
    reason: str | None = None
    terminating: bool = False
    # The route's own hostname, where that is not the one in question.
    hostname: str | None = None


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


def claimant_of(kind: Kind, fact: Fact, *, holds: bool, tenant: str | None = None) -> Claimant:
    said = fact.report
    reason = said.reason if said and said.generation == fact.generation else None
    standing = Standing.HOLDS if holds else Standing.LOSES
    return Claimant(standing, kind, fact.namespace, fact.name, tenant, reason, fact.terminating)


@dataclass
class Answer:
    # A canonical hostname, or a queue's name.
    name: str
    is_queue: bool = False
    # The namespace that the answer is for, where it may be different in another.
    namespace: str | None = None
    claimants: list[Claimant] = field(default_factory=list)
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
    # The rest is for strict routes.
    strict: bool = False
    # Whether another namespace's route keeps the hostname from the asker, even if none holds it.
    overlapped: bool = False
    chain: list[ChainClaim] = field(default_factory=list)
    contact: str = ""

    @property
    def state(self) -> State:
        standings = {claimant.standing for claimant in self.claimants}
        if Standing.HOLDS in standings or self.overlapped:
            return State.HELD
        if Standing.PENDING in standings:
            return State.PENDING
        if self.reserved:
            return State.RESERVED
        return State.UNKNOWN if self.doubts else State.FREE
