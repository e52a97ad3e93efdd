"""A scope's record of writes that were admitted and may yet commit."""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple, Self

from claimkeeper.rules.facts import Fact, RouteFact
from claimkeeper.rules.takoform.kinds import Kind

# The API server gives up on a write after 34 s, and on any request after 60 s.
EXPIRY_SECONDS = 60.0
# The longest entry takes under 900 bytes, and a Lease holds 256 KiB of annotations.
MAX_PENDING = 256
# Every route write rewrites the whole ledger, so it stays well below what a Lease holds.
MAX_ROUTE_BYTES = 96 * 2**10
DIGEST_LENGTH = 8
# The keys, punctuation, base and nonce of a stored route entry.
_ROUTE_ENTRY_BYTES = 110
AnyFact = Fact | RouteFact


class Scope(NamedTuple):
    """A tenant's hostnames, or a namespace's consumers."""

    kind: Kind
    key: str


class Role(StrEnum):
    CLAIM = "claim"
    # A namespace is leaving the tenant, so nothing in it may claim a hostname.
    FENCE = "fence"
    # A namespace is joining the tenant, so its hostnames count here already.
    ARRIVAL = "arrival"


class Entry(NamedTuple):
    """One admitted write. It can commit only while its object is still at version `base`."""

    role: Role
    uid: str
    namespace: str
    name: str
    base: int
    subject: str = ""
    dead_letter: str | None = None
    nonce: str = ""

    def overtaken_by(self, stored: Fact | None) -> bool:
        return overtaken(self, stored)


class RouteEntry(NamedTuple):
    """One admitted write of a route or a HostnameClaim, with the digests of what it adds."""

    kind: str
    uid: str
    namespace: str
    name: str
    base: int
    digests: tuple[str, ...]
    nonce: str = ""

    def size(self) -> int:
        """No less than the bytes that it takes in the stored ledger."""
        names = self.kind + self.uid + self.namespace + self.name
        return _ROUTE_ENTRY_BYTES + len(names) + DIGEST_LENGTH * len(self.digests)


AnyEntry = Entry | RouteEntry


def overtaken(entry: AnyEntry, stored: AnyFact | None) -> bool:
    """Whether the write has committed or never will, going by this state of its object."""
    return stored is not None and stored.uid == entry.uid and stored.version > entry.base


def digest(hostname: str) -> str:
    """48 bits. Two hostnames may share one, so a match only ever makes a write wait."""
    return urlsafe_b64encode(hashlib.sha256(hostname.encode()).digest()[:6]).decode()


class Ledger(NamedTuple):
    scope: Scope
    # A view that has reached this version shows every claim that is no longer pending.
    watermark: int | None = None
    pending: tuple[Entry, ...] = ()
    # The preconditions of the next compare-and-swap.
    uid: str = ""
    version: str = ""

    @property
    def watermarks(self) -> Mapping[str, int]:
        return {} if self.watermark is None else {self.scope.kind: self.watermark}

    def amended(self, watermarks: Mapping[str, int], pending: Iterable[Entry]) -> Self:
        return self._replace(watermark=watermarks.get(self.scope.kind), pending=tuple(pending))


class RouteLedger(NamedTuple):
    """The cluster's one ledger of route hostnames."""

    # By kind. A missing one is unknown, and versions of different kinds are never compared.
    watermarks: Mapping[str, int]
    pending: tuple[RouteEntry, ...] = ()
    uid: str = ""
    version: str = ""

    def amended(self, watermarks: Mapping[str, int], pending: Iterable[RouteEntry]) -> Self:
        return self._replace(watermarks=dict(watermarks), pending=tuple(pending))
