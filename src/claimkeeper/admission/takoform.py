"""What the two rules on claimkeeper's own kinds share: one source, and a ledger of format 1."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from claimkeeper.ledger.entries import MAX_PENDING, Entry, Ledger, Role, Scope
from claimkeeper.ledger.policy import AnyLedger, Blocked, Policy
from claimkeeper.ledger.store import Live, Store
from claimkeeper.ledger.views import View
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.index import Index
from claimkeeper.rules.takoform.holding import Added, Asked, added


class Ask(NamedTuple):
    """An entry that a write needs in a ledger before it is admitted."""

    entry: Entry
    added: Added = Added(subject=True, edge=False)
    # For an arrival: everything stored in the arriving namespace.
    domains: Sequence[Fact] = ()

    def hostnames(self) -> Iterable[str]:
        if self.entry.role is Role.CLAIM:
            return (self.entry.subject,)
        return (domain.subject for domain in self.domains)


class ScopedPolicy(Policy[Ask, Entry]):
    refuses_by_absence = False

    def __init__(self, scope: Scope, store: Store, live: Live, view: View[Fact]) -> None:
        self.scope = scope
        self.views = {scope.kind: view}
        self._store, self._live = store, live

    def blank(self) -> Ledger:
        return Ledger(self.scope)

    async def read(self) -> Ledger | None:
        return await self._store.read_ledger(self.scope)

    async def create(self) -> Ledger:
        return await self._store.create_ledger(self.scope)

    async def swap(self, ledger: Ledger) -> Ledger:
        return await self._store.swap_ledger(ledger)

    def lacks_room(self, entry: Entry, pending: Sequence[Entry]) -> Blocked | None:
        if len(pending) < MAX_PENDING:
            return None
        return Blocked([pending[0], pending[-1]], ledger_full=True)

    def source_of(self, item: Any) -> str | None:
        return self.scope.kind

    async def stored(self, entries: Sequence[Entry]) -> list[Fact | None]:
        return await self._live.objects(self.scope.kind, entries)

    async def outdated(self, facts: Sequence[Fact]) -> list[Fact]:
        return await self._live.outdated(self.scope.kind, facts)

    async def query(self, source: str, ledger: AnyLedger[Entry]) -> tuple[Index[Fact], int]:
        arrivals = (entry.namespace for entry in ledger.pending if entry.role is Role.ARRIVAL)
        index = await self._live.query(self.scope, arrivals)
        return index, index.highest_version()

    def claims_more(self, ask: Ask, stored: Fact) -> bool:
        held, wanted = (Asked(one.subject, one.dead_letter) for one in (stored, ask.entry))
        return any(added(held, wanted))
