"""What a round can say to one write.

What the round needs from a rule. One policy object serves one scope, and so one ledger.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from claimkeeper.ledger.entries import AnyEntry, AnyFact, Entry, RouteEntry
from claimkeeper.ledger.views import View
from claimkeeper.rules.index import Index

E = TypeVar("E", Entry, RouteEntry)
# A policy's own description of one write. The round reads only its `entry`.
A = TypeVar("A")

# By the name of each source: objects that include every claim which is not pending.
Snapshot = Mapping[str, Index[Any]]


@dataclass(frozen=True, slots=True)
class Granted:
    nonce: str = ""


@dataclass(frozen=True, slots=True)
class Broken:
    """A rule is broken, provided that these objects are still stored as the snapshot has them."""

    rule: str
    message: str
    rests_on: Sequence[AnyFact]
    # For the log alone, where the writer may not learn who holds the claim.
    holder: str = ""


@dataclass(frozen=True, slots=True)
class Blocked:
    """The answer depends on these writes, whose outcome is unknown."""

    by: Sequence[AnyEntry]
    ledger_full: bool = False


@dataclass(frozen=True, slots=True)
class WrongTenant:
    """The proposer's namespace does not belong to the ledger's tenant."""


@dataclass(frozen=True, slots=True)
class Outdated:
    """A live read has shown that these facts of the snapshot no longer hold."""

    facts: Sequence[AnyFact]


@dataclass(frozen=True, slots=True)
class NameInUse:
    """The write is a create, and another object seems to have its name."""


Ruling = Granted | Broken | Blocked | WrongTenant | Outdated | NameInUse


class AnyLedger(Protocol[E]):
    @property
    def watermarks(self) -> Mapping[str, int]: ...
    @property
    def pending(self) -> tuple[E, ...]: ...
    @property
    def uid(self) -> str: ...
    @property
    def version(self) -> str: ...
    def amended(self, watermarks: Mapping[str, int], pending: Iterable[E]) -> Self: ...


class Holdup(NamedTuple):
    """Why a write has to wait, in words that its writer may read."""

    rule: str
    message: str


class Policy(ABC, Generic[A, E]):
    # For the log and the metrics.
    rule: str
    # By the name of each source.
    views: Mapping[str, View[Any]]
    # Whether an object that the snapshot lacks could turn a refusal into an admission. Live reads
    # confirm only what a snapshot has, so such a refusal also needs a freshly read ledger.
    refuses_by_absence = True
    # The sources whose objects can entitle a write to pass another's entry.
    entitling: Collection[str] = ()

    # The ledger.

    @abstractmethod
    def blank(self) -> AnyLedger[E]:
        """A ledger that is not stored, and knows no watermark."""

    @abstractmethod
    async def read(self) -> AnyLedger[E] | None: ...

    @abstractmethod
    async def create(self) -> AnyLedger[E]: ...

    @abstractmethod
    async def swap(self, ledger: Any) -> AnyLedger[E]:
        """Raises Conflict unless the stored ledger is the one that this was amended from."""

    def followed(self, previous: str, ledger: AnyLedger[E]) -> None:
        """Learns that this stored ledger came directly after that version of it."""

    def may_enter_early(self, ask: A, ledger: AnyLedger[E], pending: Sequence[E]) -> bool:
        """Whether this write's entry may go in ahead of its verdict. `judge` has just guessed."""
        return True

    @abstractmethod
    def lacks_room(self, entry: E, pending: Sequence[E]) -> Blocked | None: ...

    # Live reads.

    @abstractmethod
    def source_of(self, item: Any) -> str | None:
        """The source of a fact, or of the object that an entry writes. None if no view shows it."""

    @abstractmethod
    async def stored(self, entries: Sequence[E]) -> Sequence[AnyFact | None]:
        """The object of each entry, in order."""

    @abstractmethod
    async def outdated(self, facts: Sequence[Any]) -> Sequence[AnyFact]:
        """Those facts whose objects no longer claim what they say."""

    @abstractmethod
    async def query(self, source: str, ledger: AnyLedger[E]) -> tuple[Index[Any], int]:
        """A consistent list of the scope, and the watermark that goes with it."""

    def last_query(self, source: str) -> tuple[Index[Any], int] | None:
        """An earlier query and its highest version, if it can stand in for a view that far on."""
        return None

    async def ended(self, entries: Sequence[E]) -> Sequence[E]:
        """Of entries that have no source, those whose write has committed or never will."""
        return ()

    # The verdict.

    @abstractmethod
    async def judge(
        self, asks: Sequence[A], snapshot: Snapshot, ledger: AnyLedger[E], pending: Sequence[E]
    ) -> Callable[[A, Sequence[E]], Ruling]:
        """Makes the live reads that these writes need, and returns the rule to run on each."""

    async def unconfirmed(self, ask: A) -> Sequence[AnyFact] | None:
        """Checks a granted write by live reads, outside the round. None lets the admission stand.

        Otherwise the write is judged again, on a snapshot without these facts, if there are any.
        """
        return None

    @abstractmethod
    def claims_more(self, ask: A, stored: Any) -> bool:
        """Whether the write claims anything that this stored object does not."""

    @abstractmethod
    def holdup(self, ask: A, blocker: E) -> Holdup: ...

    def brings(self, ask: A) -> Mapping[str, int]:
        """Watermarks that admitting the write requires, if it brings stored claims with it."""
        return {}

    async def renewed(self, ask: A) -> A:
        """The same write, with whatever it carries from the store read again."""
        return ask


def within_share(size: int, own: int, used: int, capacity: int) -> bool:
    """A namespace may hold as much of a ledger as is still free: half, if it is alone there.

    So one namespace cannot fill the ledger, however many of its writes never commit.
    """
    return own + size <= capacity - used
