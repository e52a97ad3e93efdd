"""What the rules on domains and consumers share: how a write is described, and the reader."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from claimkeeper.ledger.entries import Entry, Ledger, Role, Scope
from claimkeeper.ledger.policy import Listing, Policy
from claimkeeper.ledger.store import Live, each
from claimkeeper.ledger.views import View
from claimkeeper.rules.facts import Fact, Namespace
from claimkeeper.rules.index import Index
from claimkeeper.rules.takoform.holding import Added, Asked, added
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER


class TakoformAsk(NamedTuple):
    entry: Entry
    added: Added = Added(subject=True, edge=False)
    # For an arrival: everything stored in the arriving namespace.
    domains: Sequence[Fact] = ()
    # For a domain: its tenant may be taken from the view, and read live beside the ledger's write.
    presumes_tenant: bool = False

    @property
    def brings(self) -> Mapping[str, int]:
        if self.entry.role is not Role.ARRIVAL:
            return {}
        return {Kind.DOMAIN: max((domain.version for domain in self.domains), default=0)}

    def hostnames(self) -> Iterable[str]:
        if self.entry.role is Role.ASK:
            return (self.entry.subject,)
        return (domain.subject for domain in self.domains)


class TakoformPolicy(Policy[TakoformAsk, Fact]):
    def asks_for_more(self, ask: TakoformAsk, stored: Fact) -> bool:
        held, wanted = (Asked(one.subject, one.dead_letter) for one in (stored, ask.entry))
        return any(added(held, wanted))


class TakoformReader:
    """A tenant's domains, or a namespace's consumers."""

    def __init__(self, scope: Scope, live: Live, view: View[Fact]) -> None:
        self.views = {scope.kind: view}
        self._scope, self._live = scope, live

    async def stored(self, entries: Sequence[Entry]) -> list[Fact | None]:
        return await self._live.objects(self._scope.kind, entries)

    async def outdated(self, facts: Sequence[Fact]) -> list[Fact]:
        return await self._live.outdated(self._scope.kind, facts)

    async def query(self, source: str, ledger: Ledger) -> Listing[Fact]:
        """Its cost does not depend on the other scopes.

        It may lower the watermark. That is as safe as starting from a new ledger, and it mends one
        that was restored from another cluster, whose watermark no view would reach.
        """
        namespaces = await self._namespaces(ledger)
        listings = await each(lambda namespace: self._live.listing(source, namespace), namespaces)
        facts = (fact for listing in listings for fact in listing)
        index = Index(facts, by_namespace=self.views[source].index.by_namespace)
        # By the next round, other namespaces may belong to the tenant.
        return Listing(index, index.highest_version(), reusable=False)

    async def ended(self, entries: Sequence[Entry]) -> list[Entry]:
        read = self._live.store.read_namespace
        namespaces = await each(read, [one.namespace for one in entries])
        return [move for move, one in zip(entries, namespaces, strict=True) if _over(move, one)]

    async def _namespaces(self, ledger: Ledger) -> Sequence[str | None]:
        kind, key = self._scope
        if kind == Kind.CONSUMER:
            return [key]
        if key == WHOLE_CLUSTER:
            return [None]
        arriving = (entry.namespace for entry in ledger.pending if entry.role is Role.ARRIVAL)
        return sorted({*await self._live.store.namespaces_of(key), *arriving})


def _over(move: Entry, namespace: Namespace | None) -> bool:
    """Whether a move, or with base 0 a namespace's creation, is stored or never will be."""
    if move.base == 0:
        return namespace is not None and namespace.uid == move.uid
    return namespace is None or namespace.version > move.base
