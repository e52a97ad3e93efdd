"""A ledger, which is one scope's record of pending writes, and its two stored formats.

docs/architecture.md describes the formats. Released replicas read and write both.
"""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from claimkeeper.rules.facts import Stored

# The API server gives up on a write after 34 s, and on any request after 60 s.
EXPIRY_SECONDS = 60.0
_DIGEST_LENGTH = 8
# The keys, punctuation, base and nonce of an entry in format 2.
_ENTRY_BYTES = 110
# The source of an entry that announces a move. No ledger has a view of it.
MOVES = "Namespace"


class Scope(NamedTuple):
    """The objects that compete, and so share a ledger: what they are, and which group of them."""

    kind: str
    key: str


class Role(StrEnum):
    ASK = "claim"
    # A namespace is leaving the scope, so nothing in it may ask for a name.
    FENCE = "fence"
    # A namespace is joining the scope, so its names count here already.
    ARRIVAL = "arrival"


class Entry(NamedTuple):
    """One admitted write. It can be stored only while its object is still at version `base`."""

    source: str
    uid: str
    namespace: str
    name: str
    base: int
    # What the write asks for, in format 1.
    role: Role = Role.ASK
    subject: str = ""
    dead_letter: str | None = None
    # The same in format 2, where one write can ask for a thousand names.
    digests: tuple[str, ...] = ()
    nonce: str = ""

    def overtaken_by(self, stored: Stored) -> bool:
        """Whether the write is stored or never will be, going by this state of its object."""
        return stored.uid == self.uid and stored.version > self.base

    def size(self) -> int:
        """No less than the bytes that it takes in format 2."""
        names = self.source + self.uid + self.namespace + self.name
        return _ENTRY_BYTES + len(names) + _DIGEST_LENGTH * len(self.digests)


class Ledger(NamedTuple):
    scope: Scope
    # By source. A view that has reached its watermark shows every write that is no longer pending.
    # A missing one is unknown, and versions of different sources are never compared.
    watermarks: Mapping[str, int] = {}
    pending: tuple[Entry, ...] = ()
    # The preconditions of the next compare-and-swap. Empty in a ledger that is not stored.
    uid: str = ""
    version: str = ""


def digest(name: str) -> str:
    """48 bits. Two names may share one, so a match only ever makes a write wait."""
    return urlsafe_b64encode(hashlib.sha256(name.encode()).digest()[:6]).decode()


def to_format_1(ledger: Ledger) -> dict[str, Any]:
    """For a scope with one source, which is its kind."""
    return {
        "format": 1,
        "kind": ledger.scope.kind,
        "scope": ledger.scope.key,
        "watermark": ledger.watermarks.get(ledger.scope.kind),
        "pending": [
            {
                "nonce": entry.nonce,
                "role": entry.role,
                "uid": entry.uid,
                "namespace": entry.namespace,
                "name": entry.name,
                "base": entry.base,
                "claim": entry.subject,
                "deadLetter": entry.dead_letter,
            }
            for entry in ledger.pending
        ],
    }


def from_format_1(content: Mapping[str, Any]) -> Ledger:
    """Raises KeyError, TypeError or ValueError for a part that is missing or malformed."""
    kind, watermark = content["kind"], content["watermark"]
    pending = tuple(
        Entry(
            source=kind if one["role"] == Role.ASK else MOVES,
            uid=one["uid"],
            namespace=one["namespace"],
            name=one["name"],
            base=int(one["base"]),
            role=Role(one["role"]),
            subject=one["claim"],
            dead_letter=one["deadLetter"],
            nonce=one["nonce"],
        )
        for one in content["pending"]
    )
    watermarks = {} if watermark is None else {kind: int(watermark)}
    return Ledger(Scope(kind, content["scope"]), watermarks, pending)


def to_format_2(ledger: Ledger) -> dict[str, Any]:
    """For a scope with several sources. It does not store the scope."""
    return {
        "format": 2,
        "watermarks": dict(ledger.watermarks),
        "pending": [
            {
                "nonce": entry.nonce,
                "kind": entry.source,
                "uid": entry.uid,
                "namespace": entry.namespace,
                "name": entry.name,
                "base": entry.base,
                "adds": "".join(entry.digests),
            }
            for entry in ledger.pending
        ],
    }


def from_format_2(content: Mapping[str, Any], scope: Scope) -> Ledger:
    """Raises as `from_format_1` does."""
    pending = tuple(
        Entry(
            source=one["kind"],
            uid=one["uid"],
            namespace=one["namespace"],
            name=one["name"],
            base=int(one["base"]),
            digests=_split(one["adds"]),
            nonce=one["nonce"],
        )
        for one in content["pending"]
    )
    watermarks = {source: int(version) for source, version in dict(content["watermarks"]).items()}
    return Ledger(scope, watermarks, pending)


def _split(digests: str) -> tuple[str, ...]:
    return tuple(digests[n : n + _DIGEST_LENGTH] for n in range(0, len(digests), _DIGEST_LENGTH))
