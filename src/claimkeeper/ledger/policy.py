"""What a round is told of its scope: a reader for the objects, and a policy for the rule."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from claimkeeper.ledger.entries import Entry, Ledger
from claimkeeper.ledger.views import View
from claimkeeper.rules.facts import Fact, RouteFact
from claimkeeper.rules.index import Index

# What a scope's objects are remembered as.
F = TypeVar("F", bound=Fact | RouteFact)

# By source: objects that include every write which is not pending.
Snapshot = Mapping[str, Index[F]]


@dataclass(frozen=True, slots=True)
class Granted:
    # Of the write's entry. A dry run has none.
    nonce: str = ""
    # The policy's `unconfirmed`, if that began beside the ledger's write.
    confirming: Awaitable[Sequence[Any] | None] | None = None


@dataclass(frozen=True, slots=True)
class Broken(Generic[F]):
    """A rule is broken, provided that these objects are still stored as the snapshot has them."""

    rule: str
    message: str
    rests_on: Sequence[F]
    # For the log alone, where the writer may not learn who holds the name.
    holder: str = ""


@dataclass(frozen=True, slots=True)
class Blocked:
    """The answer depends on these pending writes. The writer may read `message`."""

    rule: str
    message: str
    by: Sequence[Entry]


@dataclass(frozen=True, slots=True)
class NoRoom:
    """The ledger has no room for the write's entry until one of these has gone."""

    ahead: Sequence[Entry]


@dataclass(frozen=True, slots=True)
class WrongScope:
    """The writer's namespace does not belong to this ledger's scope."""


@dataclass(frozen=True, slots=True)
class NameInUse:
    """The write is a create, and another object seems to have its `metadata.name`."""


Ruling = Granted | Broken[F] | Blocked | NoRoom | WrongScope | NameInUse


class Ask(Protocol):
    """One write, as its policy describes it."""

    @property
    def entry(self) -> Entry: ...

    @property
    def brings(self) -> Mapping[str, int]:
        """The watermarks that admitting it requires, if it brings stored objects into the scope."""


A = TypeVar("A", bound=Ask)


class Listing(NamedTuple, Generic[F]):
    """The result of a query."""

    objects: Index[F]
    # It replaces the ledger's. The list shows every write up to it.
    watermark: int
    # Whether it can stand in for a view at that version in later rounds too.
    reusable: bool


class Reader(Protocol[F]):
    """One scope's objects. Each method reads live, and raises StoreError if it cannot."""

    @property
    def views(self) -> Mapping[str, View[F]]:
        """By source."""

    async def stored(self, entries: Sequence[Entry]) -> Sequence[F | None]:
        """The object of each entry, in order."""

    async def outdated(self, facts: Sequence[F]) -> Sequence[F]:
        """Those facts whose objects no longer hold what they say."""

    async def query(self, source: str, ledger: Ledger) -> Listing[F]: ...

    async def ended(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """Of entries whose source has no view, those whose write is stored or never will be."""


class Policy(ABC, Generic[A, F]):
    """One rule in one scope. It knows nothing of batches, Leases or pauses."""

    # For the log and the metrics.
    rule: str
    # Whether an object that the snapshot lacks could turn a refusal into an admission. Live reads
    # confirm only what a snapshot has, so such a refusal also needs a freshly read ledger.
    refuses_by_absence = False
    # The sources whose objects can entitle a write to pass another's entry.
    entitling: Collection[str] = ()

    @abstractmethod
    async def judge(
        self, asks: Sequence[A], snapshot: Snapshot[F], ledger: Ledger
    ) -> Callable[[A, Sequence[Entry]], Ruling[F]]:
        """Makes the live reads that these writes need, and returns the rule to run on each."""

    @abstractmethod
    def lacks_room(self, entry: Entry, pending: Sequence[Entry]) -> NoRoom | None: ...

    @abstractmethod
    def asks_for_more(self, ask: A, stored: F) -> bool:
        """Whether the write asks for anything that this stored object does not hold."""

    def needs_reads(self, ask: A) -> bool:
        """Whether `unconfirmed` is worth beginning beside the ledger's write."""
        return False

    async def unconfirmed(self, ask: A) -> Sequence[F] | None:
        """Checks a granted write by live reads, outside the round. None lets the admission stand.

        Otherwise the write is judged again, on a snapshot without these facts, if there are any.
        """
        return None

    async def renewed(self, ask: A) -> A:
        """The same write after a ruling that did not stand, with nothing taken on trust."""
        return ask


class Room(NamedTuple):
    """How namespaces share a ledger whose entries may never be stored, in the unit of `size`."""

    size: Callable[[Entry], int]
    # A namespace may hold as much of this as is still free: half, if it is alone there.
    shared: int
    # Several namespaces can use that up. So each may hold this much whatever the others do,
    assured: int
    # until the Lease itself is full.
    most: int

    def lacking(self, entry: Entry, pending: Sequence[Entry]) -> NoRoom | None:
        """A namespace's moves have a share apart, so that its own writes cannot keep it there."""
        own = [e for e in pending if e.namespace == entry.namespace and e.role is entry.role]
        size, used = self.size(entry), sum(map(self.size, pending))
        wanted = size + sum(map(self.size, own))
        if wanted <= self.shared - used or (wanted <= self.assured and used + size <= self.most):
            return None
        ahead = own or pending
        return NoRoom([ahead[0], ahead[-1]])
