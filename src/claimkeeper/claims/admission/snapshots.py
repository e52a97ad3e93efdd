"""What a round judges on: each source's view if that is recent enough, and otherwise a query."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from claimkeeper.claims.admission.tickets import Counts, Ticket
from claimkeeper.claims.index import Index
from claimkeeper.claims.ledger import AnyEntry, overtaken
from claimkeeper.claims.policies.policy import AnyLedger, Policy, Snapshot


class Settled(NamedTuple):
    """A snapshot, and the ledger's content without the writes that the snapshot shows."""

    snapshot: Snapshot
    watermarks: Mapping[str, int]
    pending: Sequence[AnyEntry]
    queried: bool = False


class Snapshots:
    """For one round. `floors` are versions that live reads have shown to be stored."""

    def __init__(
        self,
        policy: Policy[Any, Any],
        counts: Counts,
        batch: Sequence[Ticket],
        floors: Mapping[str, int],
    ) -> None:
        self._policy, self._counts, self._batch, self._floors = policy, counts, batch, floors

    def behind(self, ledger: AnyLedger[Any]) -> bool:
        """Whether every watermark is known, and some view has yet to reach what the round needs."""
        known = all(source in ledger.watermarks for source in self._policy.views)
        return known and any(self._at_hand(source, ledger) is None for source in self._policy.views)

    def provisional(self, ledger: AnyLedger[Any], pending: Sequence[AnyEntry]) -> Settled:
        """On the views as they are. They may lack claims, so this must not admit anything."""
        indexes = {source: view.index for source, view in self._policy.views.items()}
        return self._settle(indexes, ledger.watermarks, pending)

    async def complete(self, ledger: AnyLedger[Any], pending: Sequence[AnyEntry]) -> Settled:
        """Shows every claim that is not pending in this ledger."""
        indexes, learned = {}, {}
        for source, view in self._policy.views.items():
            index = None
            if source in ledger.watermarks and (index := self._at_hand(source, ledger)) is None:
                caught_up = await view.catch_up(partial(self._view_will_do, source, ledger))
                index = view.index if caught_up else None
            if index is None:
                self._counts.queries += 1
                # A query lists the whole scope, so its watermark replaces the old one. That also
                # mends a ledger restored from another cluster, whose watermark no view would reach.
                index, learned[source] = await self._policy.query(source, ledger)
            indexes[source] = index
        settled = self._settle(indexes, {**ledger.watermarks, **learned}, pending)
        return settled._replace(queried=bool(learned))

    def _at_hand(self, source: str, ledger: AnyLedger[Any]) -> Index[Any] | None:
        earlier = self._policy.last_query(source)
        if earlier and self._will_do(source, ledger, *earlier):
            return earlier[0]
        return self._policy.views[source].index if self._view_will_do(source, ledger) else None

    def _view_will_do(self, source: str, ledger: AnyLedger[Any]) -> bool:
        view = self._policy.views[source]
        return view.version >= view.floor and self._will_do(
            source, ledger, view.index, view.version
        )

    def _will_do(
        self, source: str, ledger: AnyLedger[Any], index: Index[Any], version: int
    ) -> bool:
        if version < max(ledger.watermarks[source], self._floors.get(source, 0)):
            return False
        return all(
            version >= max(ticket.floor, ticket.floors.get(source, 0))
            and all(index.get(fact.namespace, fact.name) != fact for fact in ticket.outdated)
            for ticket in self._batch
        )

    def _settle(
        self, snapshot: Snapshot, watermarks: Mapping[str, int], pending: Sequence[AnyEntry]
    ) -> Settled:
        raised, unsettled = dict(watermarks), []
        for entry in pending:
            if (source := self._policy.source_of(entry)) is not None:
                stored = snapshot[source].get(entry.namespace, entry.name)
                if stored and overtaken(entry, stored):
                    raised[source] = max(raised[source], stored.version)
                    continue
                if self._policy.views[source].saw_deleted(entry.uid):
                    continue
            unsettled.append(entry)
        return Settled(snapshot, raised, unsettled)
