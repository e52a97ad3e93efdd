"""What requests hand to a round, and what rounds count.

How old each pending entry is, and which may go although no view shows their write.

An entry's age counts from when this replica first saw it, by its own monotonic clock. So no clocks
are compared, and an entry is never taken to be older than it is.

What a round judges on: each source's view if that is recent enough, and otherwise a query.

One round at a ledger: take it, snapshot, settle, judge, compare-and-swap.

The order of the steps in `play` is what docs/architecture.md argues safe. This module knows no
kind and no rule: it asks the policy.
"""

import asyncio
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any, NamedTuple

from claimkeeper.ledger.entries import EXPIRY_SECONDS, AnyEntry, AnyFact, overtaken
from claimkeeper.ledger.policy import AnyLedger, Granted, NameInUse, Policy, Ruling, Snapshot
from claimkeeper.ledger.store import Conflict, StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules.index import Index

log = logging.getLogger(__name__)

# A read that fails may take seconds to do so, which not every round should wait for.
_RETRY_SECONDS = 10.0

_Ledger = AnyLedger[Any]


@dataclass
class Counts:
    conflicts: int = 0
    queries: int = 0
    expired: int = 0


@dataclass(eq=False)
class Waiter:
    """One request's place in the next round."""

    # The write, as its policy describes it.
    ask: Any
    dry_run: bool = False
    # Read the ledger again rather than trust the cached copy.
    fresh: bool = False
    # What live reads have shown: a version that is stored, and facts that no longer are.
    floor: int = 0
    outdated: Sequence[AnyFact] = ()
    ruling: asyncio.Future[Ruling] = field(default_factory=asyncio.Future)
    # As `floor`, by source, for a policy that has several.
    floors: Mapping[str, int] = field(default_factory=dict)
    # Answer NameInUse, and write no entry, if this is a create and its name seems to be taken.
    check_name: bool = False
    # A create of a name that is taken: answer NameInUse unless the ledger has room to spare.
    only_spare_room: bool = False
    # A round has granted it, and then lost its compare-and-swap.
    outraced: bool = False
    # Its early entry may have been passed, so it waits for the view from now on.
    passed: bool = False


class Ageing:
    def __init__(self, policy: Policy[Any, Any], counts: Counts) -> None:
        self._policy, self._counts = policy, counts
        self._first_seen: dict[str, float] = {}
        # By source, after a failed read.
        self._retry_at: dict[str, float] = {}

    def saw(self, pending: Iterable[AnyEntry]) -> None:
        moment, seen = now(), self._first_seen
        self._first_seen = {entry.nonce: seen.get(entry.nonce, moment) for entry in pending}

    def age(self, entry: AnyEntry) -> float:
        moment = now()
        return moment - self._first_seen.get(entry.nonce, moment)

    async def remaining(self, pending: Sequence[AnyEntry]) -> tuple[list[AnyEntry], dict[str, int]]:
        """The entries that live reads do not rule out, and the versions that would settle some.

        An expired entry whose write did commit stays until a snapshot shows that. So does one
        whose object cannot be read: it holds up its own claims, and no other write.
        """
        policy, cutoff = self._policy, now() - EXPIRY_SECONDS
        expired: dict[str, list[AnyEntry]] = {}
        for entry in pending:
            if self._first_seen[entry.nonce] <= cutoff:
                expired.setdefault(policy.source_of(entry) or "", []).append(entry)
        floors: dict[str, int] = {}
        dropped: set[str] = set()
        for source, entries in expired.items():
            if now() < self._retry_at.get(source, 0):
                continue
            try:
                versions, committed = await stored_versions(policy, entries)
            except StoreError as error:
                log.warning("expired entries kept", extra={"kind": source, "cause": str(error)})
                self._retry_at[source] = now() + _RETRY_SECONDS
            else:
                floors |= versions
                dropped |= {entry.nonce for entry in entries} - committed
        self._counts.expired += len(dropped)
        unseen = [e for e in pending if policy.source_of(e) is None and e.nonce not in dropped]
        if unseen:
            dropped.update(entry.nonce for entry in await policy.ended(unseen))
        return [entry for entry in pending if entry.nonce not in dropped], floors


async def stored_versions(
    policy: Policy[Any, Any], entries: Iterable[AnyEntry]
) -> tuple[dict[str, int], set[str]]:
    """By live reads: the version of each source that settles entries, and those entries' nonces."""
    sources = {entry: source for entry in entries if (source := policy.source_of(entry))}
    floors: dict[str, int] = {}
    nonces = set()
    if sources:
        for entry, stored in zip(sources, await policy.stored(list(sources)), strict=True):
            if stored and overtaken(entry, stored):
                floors[sources[entry]] = max(floors.get(sources[entry], 0), stored.version)
                nonces.add(entry.nonce)
    return floors, nonces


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
        batch: Sequence[Waiter],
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
            version >= max(waiter.floor, waiter.floors.get(source, 0))
            and all(index.get(fact.namespace, fact.name) != fact for fact in waiter.outdated)
            for waiter in self._batch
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


class _Judged(NamedTuple):
    rulings: dict[Waiter, Ruling]
    # The nonce of each waiter that has an entry in `ledger`.
    entered: dict[Waiter, str]
    ledger: _Ledger


class Rounds:
    """One replica's rounds at one ledger. Only one may be in play at a time."""

    def __init__(self, policy: Policy[Any, Any], counts: Counts, random: Random) -> None:
        self.ledger: _Ledger | None = None
        self.written_at = -math.inf
        self.ageing = Ageing(policy, counts)
        self._policy, self._counts, self._random = policy, counts, random
        # Entries of this replica's that may be stored, and on which nothing was admitted.
        self._withdrawn: set[str] = set()

    @property
    def has_withdrawals(self) -> bool:
        return bool(self._withdrawn)

    def withdraw(self, nonce: str) -> None:
        self._withdrawn.add(nonce)

    def offer(self, ledger: _Ledger) -> None:
        """Keeps a stored ledger for the next round, unless a later one is at hand."""
        if self.ledger is None or int(ledger.version) > int(self.ledger.version):
            self.ledger = ledger

    async def play(
        self, batch: Sequence[Waiter], *, reread: bool, tidy: bool, create: bool
    ) -> None:
        """Answers the waiters, or raises and leaves some unanswered. Conflict means try again."""
        writing = create or not all(waiter.dry_run for waiter in batch)
        withdrawn = set(self._withdrawn)
        # A stale copy shows itself only when it is written, and a dry run never writes.
        ledger = await self._take(reread or any(t.fresh or t.dry_run for t in batch), writing)
        pending, floors = await self.ageing.remaining(
            [entry for entry in ledger.pending if entry.nonce not in withdrawn]
        )
        snapshots = Snapshots(self._policy, self._counts, batch, floors)

        # While this replica waited for its view, another would change the ledger, again and again.
        # So it takes its place in the ledger first, and gives the verdict when the view is there.
        early: dict[Waiter, str] = {}
        if (writing or tidy) and ledger.uid and snapshots.behind(ledger):
            guess = await self._judge(batch, ledger, snapshots.provisional(ledger, pending), None)
            if guess.entered or any(entry.nonce in withdrawn for entry in ledger.pending):
                ledger, early = await self._write(guess, withdrawn), guess.entered
                pending = [one for one in ledger.pending if one.nonce not in early.values()]

        settled = await snapshots.complete(ledger, pending)
        judged = await self._judge(batch, ledger, settled, early)
        if early and await self._may_have_been_passed(ledger):
            for waiter in early:
                waiter.passed = True
            raise Conflict("another write may have passed an early entry")
        late = [waiter for waiter in judged.entered if waiter not in early]
        for waiter, ruling in judged.rulings.items():
            if waiter not in late:
                self._answer(waiter, ruling)

        unused = {nonce for waiter, nonce in early.items() if waiter not in judged.entered}
        learned = writing and (judged.ledger.watermarks.keys() > ledger.watermarks.keys())
        to_tidy = (tidy or (early and settled.queried)) and ledger.uid and judged.ledger != ledger
        if late or unused or learned or to_tidy:
            entered = {waiter: judged.entered[waiter] for waiter in late}
            for waiter in late:
                waiter.outraced = True  # Only a waiter whose write fails is played again.
            await self._write(judged._replace(entered=entered), withdrawn | unused)
            for waiter in late:
                self._answer(waiter, judged.rulings[waiter])

    async def _may_have_been_passed(self, entered: _Ledger) -> bool:
        """Whether a write has gained the right to pass the early entries in that ledger.

        The round that admits such a write has settled the object that entitles it, and so has
        raised that source's watermark.
        """
        if not self._policy.entitling:
            return False
        self.ledger = latest = await self._policy.read()
        return latest is None or any(
            latest.watermarks.get(source) != entered.watermarks[source]
            for source in self._policy.entitling
        )

    async def _take(self, reread: bool, create: bool) -> _Ledger:
        policy = self._policy
        if self.ledger is None or reread:
            self.ledger = await policy.read()
        if self.ledger is None and create:
            self.ledger = await policy.create()
        # With no ledger nothing is pending, and a dry run goes by the views alone.
        ledger = self.ledger or policy.blank().amended(dict.fromkeys(policy.views, 0), ())
        self.ageing.saw(ledger.pending)
        return ledger

    async def _judge(
        self,
        batch: Sequence[Waiter],
        ledger: _Ledger,
        on: Settled,
        early: Mapping[Waiter, str] | None,
    ) -> _Judged:
        """Each waiter is judged with the entries of those before it. Nobody is answered yet.

        `early` has the entries that went in ahead. None asks for a guess at which should.
        """
        guessing, early = early is None, early or {}
        policy, watermarks, pending = self._policy, dict(on.watermarks), list(on.pending)
        rulings: dict[Waiter, Ruling] = {}
        entered = {}
        rule = await policy.judge([waiter.ask for waiter in batch], on.snapshot, ledger, on.pending)
        for waiter in batch:
            if waiter.ruling.done():
                continue
            if guessing and (
                waiter.passed or not policy.may_enter_early(waiter.ask, ledger, pending)
            ):
                continue
            entry = waiter.ask.entry
            ruling: Ruling
            if guessing and waiter.outraced:
                ruling = Granted()  # An earlier verdict is a better guess than a late view's.
            elif waiter.check_name and self._name_in_use(entry, on):
                ruling = NameInUse()
            else:
                ruling = rule(waiter.ask, pending)
            if not isinstance(ruling, Granted) or waiter.dry_run:
                rulings[waiter] = ruling
            elif waiter not in early and (full := self._lacks_room(waiter, pending)):
                rulings[waiter] = full
            else:
                entered[waiter] = nonce = early.get(waiter) or self._nonce()
                rulings[waiter] = Granted(nonce)
                pending.append(entry._replace(nonce=nonce))
                for source, version in policy.brings(waiter.ask).items():
                    watermarks[source] = max(watermarks[source], version)
        return _Judged(rulings, entered, ledger.amended(watermarks, pending))

    def _lacks_room(self, waiter: Waiter, pending: list[AnyEntry]) -> Ruling | None:
        if not waiter.only_spare_room:
            return self._policy.lacks_room(waiter.ask.entry, pending)
        # With every entry counted twice, half of the namespace's share stays free.
        return NameInUse() if self._policy.lacks_room(waiter.ask.entry, 2 * pending) else None

    def _name_in_use(self, entry: AnyEntry, on: Settled) -> bool:
        source = self._policy.source_of(entry)
        if entry.base or source is None:
            return False
        return on.snapshot[source].get(entry.namespace, entry.name) is not None or any(
            other.name == entry.name and other.namespace == entry.namespace for other in on.pending
        )

    async def _write(self, judged: _Judged, left_out: set[str]) -> _Ledger:
        """The new entries count as withdrawn until `_answer` admits a write on them."""
        nonces = set(judged.entered.values())
        self._withdrawn |= nonces
        try:
            stored = await self._policy.swap(judged.ledger)
        except Conflict:
            self._withdrawn -= nonces
            if self.ledger and self.ledger.version == judged.ledger.version:
                self.ledger = None
            raise
        self._withdrawn -= left_out
        self.offer(stored)
        self.written_at = now()
        self.ageing.saw(stored.pending)
        return stored

    def _answer(self, waiter: Waiter, ruling: Ruling) -> None:
        if not waiter.ruling.done():
            waiter.ruling.set_result(ruling)
            if isinstance(ruling, Granted):
                self._withdrawn.discard(ruling.nonce)

    def _nonce(self) -> str:
        return f"{self._random.getrandbits(64):016x}"
