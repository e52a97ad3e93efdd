"""The round: how a replica judges writes at one ledger, and why no two that clash are admitted.

The API server asks before it stores a write, stores it up to a minute later or never, and does not
say which. So a write is admitted only once its entry is in its scope's ledger, and the ledger
changes only by compare-and-swap. The steps are numbered as in docs/architecture.md:

1. Take the ledger. A cached copy will do, since a stale one fails step 5.
2. Take a snapshot of each source: its view, if that has reached the watermark and its floor, and
   otherwise a query.
3. Settle: drop the entries whose outcome is known. Where the snapshot shows the write, raise the
   watermark to that version.
4. Judge each write on the snapshot and on the entries that are left.
5. Admit once the compare-and-swap that adds the write's entry has succeeded.
6. Confirm the answer by live reads. `request` does that, so that it holds up no other write.

Why this is safe
----------------
Every admitted write is, at every later version of the ledger, in one of three states:

- It has an entry, which step 4 sees.
- It is stored at or below its source's watermark, so step 2 sees it or what has replaced it.
- It will never be stored, or its object is deleted.

Step 5 puts a write in the first state, and it leaves that state only in step 3: when a snapshot
shows its object past the base, when a view has seen its object deleted, or when it has expired and
a live read shows that it was not stored. A replica also takes back an entry of its own on which it
admitted nothing. Two rounds cannot both replace one version of a ledger, so of two admitted writes
the later was judged with the earlier in sight.

A query is a consistent list, so it shows every stored write whatever the watermark was. Writes
that were admitted with no ledger are covered by each view's floor (`floors`). A snapshot can still
show what has been deleted since, and step 6 catches that.

A restore of etcd takes ledgers and objects back together, so the three states still hold. But it
gives old versions new meanings, and a replica's copies would pass for current ones. It also breaks
the watches or causes an outage, and either begins a new era for a view. No round uses that view
until it is listed again, nor a ledger or a query that was kept from an earlier era.

The reads that confirm an admission begin after its verdict, and need not wait for step 5. If that
swap succeeds, the ledger has not changed since the verdict, so nothing tells it from a swap at that
moment. If it fails, the reads are thrown away.

Early entries
-------------
While a late replica waited in step 2, another would change the ledger, again and again. So it
swaps its entries in first, and then judges on that version of the ledger, which no longer moves.
The argument holds as long as every later write that clashes waits for those entries. A policy may
let some writes pass, and one that had passed could delete what was in the way, so that the late
verdict found a gap that never was. Three conditions rule that out:

- A write enters early only while the views of the entitling sources have reached their
  watermarks. What those show entitles nobody to pass who could be in that write's way.
- Its verdict stands only if those watermarks are unchanged afterwards. Whoever gains the right to
  pass has settled the entitling object in the same round, and so has raised one.
- The reader of such a scope never lets a watermark fall back to a value that it has had.

Which writes enter early is otherwise a guess, and a wrong one costs only time.
"""

import asyncio
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Generic, NamedTuple

from claimkeeper.ledger.door import Ticket, current_ticket
from claimkeeper.ledger.entries import EXPIRY_SECONDS, Entry, Ledger, Scope
from claimkeeper.ledger.policy import (
    A,
    F,
    Granted,
    Listing,
    NameInUse,
    Policy,
    Reader,
    Ruling,
    Snapshot,
)
from claimkeeper.ledger.store import Conflict, LedgerStore, StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules.index import Index

log = logging.getLogger(__name__)

# A read that fails may take seconds to do so, which not every round should wait for.
_RETRY_SECONDS = 10.0
# Nothing else runs while a round judges. After this long it leaves the rest to later rounds.
_JUDGING_SECONDS = 0.01


@dataclass
class Counts:
    conflicts: int = 0
    queries: int = 0
    expired: int = 0


@dataclass(eq=False)
class Waiter(Generic[A, F]):
    """One request's place in the next round."""

    ask: A
    dry_run: bool = False
    # Read the ledger again rather than trust the cached copy.
    fresh: bool = False
    # What live reads have shown: by source a version that is stored, and facts that no longer are.
    stored_versions: Mapping[str, int] = field(default_factory=dict)
    outdated: Sequence[F] = ()
    # Answer NameInUse, and write no entry, if this is a create and its name seems to be taken.
    check_name: bool = False
    # A create of a name that is taken: answer NameInUse unless the ledger has room to spare.
    only_spare_room: bool = False
    # A round has granted it, and then lost its compare-and-swap.
    outraced: bool = False
    # Its early entry may have been passed, so it does not enter early again.
    passed: bool = False
    ticket: Ticket = field(default_factory=current_ticket)
    # None if the round had no time for it.
    ruling: asyncio.Future[Ruling[F] | None] = field(default_factory=asyncio.Future)


class _Settled(NamedTuple, Generic[F]):
    """A snapshot, and the ledger without the writes that the snapshot shows."""

    snapshot: Snapshot[F]
    ledger: Ledger


class _Judged(NamedTuple, Generic[A, F]):
    rulings: dict[Waiter[A, F], Ruling[F] | None]
    # The nonce of each waiter that has an entry in `ledger`.
    entered: dict[Waiter[A, F], str]
    ledger: Ledger


class Rounds(Generic[A, F]):
    """One replica's rounds at one ledger. Only one may be in play at a time."""

    def __init__(
        self,
        scope: Scope,
        store: LedgerStore,
        reader: Reader[F],
        policy: Policy[A, F],
        counts: Counts,
        random: Random,
    ) -> None:
        # As last read, written or heard of.
        self.ledger: Ledger | None = None
        self.written_at = -math.inf
        # The nonces of this replica's entries that may be stored, and on which it admitted nothing.
        self.withdrawn: set[str] = set()
        self.ageing = Ageing(reader, counts)
        self._snapshots = _Snapshots(reader, counts)
        self._scope, self._store, self._views = scope, store, reader.views
        self._policy, self._random = policy, random
        self._eras: list[int] = []

    def offer(self, ledger: Ledger) -> None:
        """Keeps a stored ledger for the next round, unless a later one is at hand."""
        if self.ledger is None or int(ledger.version) > int(self.ledger.version):
            self.ledger = ledger

    async def play(
        self, batch: Sequence[Waiter[A, F]], *, reread: bool, tidy: bool, create: bool
    ) -> None:
        """Answers the waiters, or raises and leaves some unanswered. Conflict means try again.

        `tidy` writes out what is settled even if nothing is admitted. `create` makes the ledger.
        """
        writing = create or not all(waiter.dry_run for waiter in batch)
        withdrawn = set(self.withdrawn)

        # 1. Take the ledger. A stale copy shows only when it is written, which a dry run never is.
        asking = [waiter.ticket for waiter in batch if waiter.fresh or waiter.dry_run]
        payer = asking[-1] if asking else current_ticket()
        ledger = await payer.run(partial(self._take, reread or bool(asking), writing))
        # Step 3 begins here, since an expired write that was stored raises what step 2 must reach.
        pending, expired_versions = await self.ageing.remaining(
            [entry for entry in ledger.pending if entry.nonce not in withdrawn]
        )
        needs = _Needs.of(batch, expired_versions)

        # Early entries, if a view is late.
        early: dict[Waiter[A, F], str] = {}
        if (writing or tidy) and ledger.uid and self._snapshots.behind(ledger, needs):
            # The views may lack writes, so this admits nothing.
            as_they_are = {source: view.index for source, view in self._views.items()}
            provisional = self._settle(as_they_are, ledger, pending)
            guess = await self._judge(batch, provisional, {}, guessing=True)
            if guess.entered or any(entry.nonce in withdrawn for entry in ledger.pending):
                early = guess.entered
                ledger = await self._swap(guess.ledger, early.values(), withdrawn)
                pending = [one for one in ledger.pending if one.nonce not in early.values()]

        # 2. Take a snapshot.
        snapshot, learned = await self._snapshots.take(ledger, needs)

        # 3. Settle.
        settled = self._settle(
            snapshot, ledger._replace(watermarks={**ledger.watermarks, **learned}), pending
        )

        # 4. Judge.
        judged = await self._judge(batch, settled, early)
        if early and await self._may_have_been_passed(ledger):
            for waiter in early:
                waiter.passed = True
            raise Conflict("another write may have passed an early entry")

        # 5. Admit. Only the waiters whose entries are not stored yet have to wait for the swap.
        late = [waiter for waiter in judged.entered if waiter not in early]
        for waiter, ruling in judged.rulings.items():
            if waiter not in late:
                self._answer(waiter, ruling)
        unused = {nonce for waiter, nonce in early.items() if waiter not in judged.entered}
        first_watermarks = writing and learned.keys() - ledger.watermarks.keys()
        untidy = (tidy or (early and learned)) and ledger.uid and judged.ledger != ledger
        if late or unused or first_watermarks or untidy:
            await self._admit(late, judged, withdrawn | unused)

    async def _admit(
        self, late: Sequence[Waiter[A, F]], judged: _Judged[A, F], left_out: set[str]
    ) -> None:
        confirming = {}
        for waiter in late:
            if self._policy.needs_reads(waiter.ask) and not waiter.outraced:
                reads = waiter.ticket.run(partial(self._policy.unconfirmed, waiter.ask))
                confirming[waiter] = asyncio.create_task(reads)
            waiter.outraced = True  # Only a waiter whose swap fails is played again.
        try:
            await self._swap(judged.ledger, map(judged.entered.__getitem__, late), left_out)
            for waiter in late:
                if not waiter.ruling.done():
                    granted = Granted(judged.entered[waiter], confirming.pop(waiter, None))
                    self._answer(waiter, granted)
        finally:
            for task in confirming.values():
                task.cancel()

    async def _take(self, reread: bool, create: bool) -> Ledger:
        before, self._eras = self._eras, [view.era for view in self._views.values()]
        if self.ledger is None or reread or before != self._eras:
            self.ledger = await self._store.read_ledger(self._scope)
        if self.ledger is None and create:
            self.ledger = await self._store.create_ledger(self._scope)
        # With no ledger nothing is pending, and a dry run goes by the views alone.
        ledger = self.ledger or Ledger(self._scope, dict.fromkeys(self._views, 0))
        self.ageing.saw(ledger.pending)
        return ledger

    def _settle(
        self, snapshot: Snapshot[F], ledger: Ledger, pending: Sequence[Entry]
    ) -> _Settled[F]:
        watermarks, unsettled = dict(ledger.watermarks), []
        for entry in pending:
            if (view := self._views.get(entry.source)) is not None:
                stored = snapshot[entry.source].get(entry.namespace, entry.name)
                if stored and entry.overtaken_by(stored):
                    watermarks[entry.source] = max(watermarks[entry.source], stored.version)
                    continue
                if view.saw_deleted(entry.uid):
                    continue
            unsettled.append(entry)
        return _Settled(snapshot, ledger._replace(watermarks=watermarks, pending=tuple(unsettled)))

    async def _judge(
        self,
        batch: Sequence[Waiter[A, F]],
        on: _Settled[F],
        early: Mapping[Waiter[A, F], str],
        *,
        guessing: bool = False,
    ) -> _Judged[A, F]:
        """Each waiter is judged with the entries of those before it. Nobody is answered yet.

        `early` has the entries that went in ahead. `guessing` asks which should.
        """
        watermarks, pending = dict(on.ledger.watermarks), list(on.ledger.pending)
        rulings: dict[Waiter[A, F], Ruling[F] | None] = {}
        entered, spent = {}, 0.0
        rule = await self._policy.judge([one.ask for one in batch], on.snapshot, on.ledger)
        for waiter in batch:
            if waiter.ruling.done() or (guessing and not self._may_enter_early(waiter, on.ledger)):
                continue
            if spent > _JUDGING_SECONDS and waiter not in early:
                rulings[waiter] = None
                continue
            # Also where the ruling is not used: it notes what an early entry rests on.
            ruling, seconds = waiter.ticket.timed(partial(rule, waiter.ask, pending))
            spent += seconds
            if guessing and waiter.outraced:
                ruling = Granted()  # An earlier verdict is a better guess than a late view's.
            elif waiter.check_name and _name_in_use(waiter.ask.entry, on):
                ruling = NameInUse()
            if not isinstance(ruling, Granted) or waiter.dry_run:
                rulings[waiter] = ruling
            elif waiter not in early and (full := self._lacks_room(waiter, pending)):
                rulings[waiter] = full
            else:
                entered[waiter] = nonce = early.get(waiter) or self._nonce()
                rulings[waiter] = Granted(nonce)
                pending.append(waiter.ask.entry._replace(nonce=nonce))
                for source, version in waiter.ask.brings.items():
                    watermarks[source] = max(watermarks[source], version)
        ledger = on.ledger._replace(watermarks=watermarks, pending=tuple(pending))
        return _Judged(rulings, entered, ledger)

    def _may_enter_early(self, waiter: Waiter[A, F], ledger: Ledger) -> bool:
        return not waiter.passed and all(
            self._views[source].has_reached(ledger.watermarks[source])
            for source in self._policy.entitling
        )

    async def _may_have_been_passed(self, entered: Ledger) -> bool:
        if not self._policy.entitling:
            return False
        self.ledger = latest = await self._store.read_ledger(self._scope)
        return latest is None or any(
            latest.watermarks.get(source) != entered.watermarks[source]
            for source in self._policy.entitling
        )

    def _lacks_room(self, waiter: Waiter[A, F], pending: list[Entry]) -> Ruling[F] | None:
        if not waiter.only_spare_room:
            return self._policy.lacks_room(waiter.ask.entry, pending)
        # With every entry counted twice, half of the namespace's share stays free.
        return NameInUse() if self._policy.lacks_room(waiter.ask.entry, 2 * pending) else None

    async def _swap(self, ledger: Ledger, new: Iterable[str], left_out: set[str]) -> Ledger:
        """The `new` entries count as withdrawn until `_answer` admits a write on them."""
        nonces = set(new)
        self.withdrawn |= nonces
        try:
            stored = await self._store.swap_ledger(ledger)
        except Conflict:
            self.withdrawn -= nonces
            if self.ledger and self.ledger.version == ledger.version:
                self.ledger = None
            raise
        self.withdrawn -= left_out
        self.offer(stored)
        self.written_at = now()
        self.ageing.saw(stored.pending)
        return stored

    def _answer(self, waiter: Waiter[A, F], ruling: Ruling[F] | None) -> None:
        if not waiter.ruling.done():
            waiter.ruling.set_result(ruling)
            if isinstance(ruling, Granted):
                self.withdrawn.discard(ruling.nonce)

    def _nonce(self) -> str:
        return f"{self._random.getrandbits(64):016x}"


def _name_in_use(entry: Entry, on: _Settled[F]) -> bool:
    if entry.base or entry.source not in on.snapshot:
        return False
    return on.snapshot[entry.source].get(entry.namespace, entry.name) is not None or any(
        other.name == entry.name and other.namespace == entry.namespace
        for other in on.ledger.pending
    )


class _Needs(NamedTuple, Generic[F]):
    """What live reads have shown, and a snapshot has to show too."""

    versions: Mapping[str, int]
    outdated: Sequence[F]

    @staticmethod
    def of(batch: Sequence[Waiter[A, F]], versions: Mapping[str, int]) -> "_Needs[F]":
        highest = dict(versions)
        for waiter in batch:
            for source, version in waiter.stored_versions.items():
                highest[source] = max(highest.get(source, 0), version)
        return _Needs(highest, [fact for waiter in batch for fact in waiter.outdated])

    def met_by(self, source: str, index: Index[F], version: int) -> bool:
        """Asked twice a round of every source, so the usual case makes no generator."""
        return version >= self.versions.get(source, 0) and (
            not self.outdated
            or all(index.get(fact.namespace, fact.name) != fact for fact in self.outdated)
        )


class _Snapshots(Generic[F]):
    """Step 2."""

    def __init__(self, reader: Reader[F], counts: Counts) -> None:
        self._reader, self._views, self._counts = reader, reader.views, counts
        # By source: a query that is ahead of the view, and the view's floor and era when it began.
        # It lists the whole scope, so it serves a stalled view for as long as it can.
        self._kept: dict[str, tuple[Listing[F], tuple[int, int]]] = {}

    def behind(self, ledger: Ledger, needs: _Needs[F]) -> bool:
        """Whether every watermark is known, and some view has yet to reach what the round needs."""
        known = all(source in ledger.watermarks for source in self._views)
        return known and any(self._at_hand(one, ledger, needs) is None for one in self._views)

    async def take(self, ledger: Ledger, needs: _Needs[F]) -> tuple[Snapshot[F], dict[str, int]]:
        """The snapshot, and the new watermark of each source that had to be queried."""
        snapshot, learned = {}, {}
        for source, view in self._views.items():
            index = None
            if (
                source in ledger.watermarks
                and (index := self._at_hand(source, ledger, needs)) is None
            ):
                caught_up = await view.catch_up(partial(self._view_will_do, source, ledger, needs))
                index = view.index if caught_up else None
            if index is None:
                index, learned[source], _ = await self._query(source, ledger)
            snapshot[source] = index
        return snapshot, learned

    async def _query(self, source: str, ledger: Ledger) -> Listing[F]:
        self._counts.queries += 1
        self._kept.pop(source, None)
        view = self._views[source]
        began, listing = (view.floor, view.era), await self._reader.query(source, ledger)
        if listing.reusable and listing.watermark > view.version:
            self._kept[source] = listing, began
        return listing

    def _at_hand(self, source: str, ledger: Ledger, needs: _Needs[F]) -> Index[F] | None:
        view = self._views[source]
        if source in self._kept:
            (index, version, _), began = self._kept[source]
            if version <= view.version or began != (view.floor, view.era):
                del self._kept[source]
            elif version >= ledger.watermarks[source] and needs.met_by(source, index, version):
                return index
        return view.index if self._view_will_do(source, ledger, needs) else None

    def _view_will_do(self, source: str, ledger: Ledger, needs: _Needs[F]) -> bool:
        view = self._views[source]
        reached = view.has_reached(ledger.watermarks[source])
        return reached and needs.met_by(source, view.index, view.version)


class Ageing(Generic[F]):
    """The part of step 3 that no snapshot can do: dropping writes that were never stored.

    An entry's age counts from when this replica first saw it, by its own monotonic clock. So no
    clocks are compared, and an entry is never taken to be older than it is.
    """

    def __init__(self, reader: Reader[F], counts: Counts) -> None:
        self._reader, self._counts = reader, counts
        self._first_seen: dict[str, float] = {}
        # By source, after a failed read.
        self._retry_at: dict[str, float] = {}

    def saw(self, pending: Iterable[Entry]) -> None:
        moment, seen = now(), self._first_seen
        self._first_seen = {entry.nonce: seen.get(entry.nonce, moment) for entry in pending}

    def age(self, entry: Entry) -> float:
        moment = now()
        return moment - self._first_seen.get(entry.nonce, moment)

    async def remaining(self, pending: Sequence[Entry]) -> tuple[list[Entry], dict[str, int]]:
        """The entries that live reads do not rule out, and the versions that would settle some.

        An expired entry whose write was stored stays until a snapshot shows that. So does one
        whose object cannot be read: it holds up its own names, and no other write.
        """
        reader, cutoff = self._reader, now() - EXPIRY_SECONDS
        expired: dict[str, list[Entry]] = {}
        for entry in pending:
            if self._first_seen[entry.nonce] <= cutoff:
                expired.setdefault(entry.source, []).append(entry)
        versions: dict[str, int] = {}
        dropped: set[str] = set()
        for source, entries in expired.items():
            if now() < self._retry_at.get(source, 0):
                continue
            try:
                stored = await stored_writes(reader, entries)
            except StoreError as error:
                log.warning("expired entries kept", extra={"kind": source, "cause": str(error)})
                self._retry_at[source] = now() + _RETRY_SECONDS
            else:
                versions |= highest_by_source(stored)
                dropped.update(entry.nonce for entry in entries if entry not in stored)
        self._counts.expired += len(dropped)
        unseen = [e for e in pending if e.source not in reader.views and e.nonce not in dropped]
        if unseen:
            dropped.update(entry.nonce for entry in await reader.ended(unseen))
        return [entry for entry in pending if entry.nonce not in dropped], versions


async def stored_writes(reader: Reader[F], entries: Iterable[Entry]) -> dict[Entry, int]:
    """By live reads: the entries whose objects are past their base, and the version of each."""
    readable = [entry for entry in entries if entry.source in reader.views]
    objects = await reader.stored(readable) if readable else ()
    return {
        entry: stored.version
        for entry, stored in zip(readable, objects, strict=True)
        if stored and entry.overtaken_by(stored)
    }


def highest_by_source(stored: Mapping[Entry, int]) -> dict[str, int]:
    highest: dict[str, int] = {}
    for entry, version in stored.items():
        highest[entry.source] = max(highest.get(entry.source, 0), version)
    return highest
