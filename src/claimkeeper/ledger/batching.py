"""The queue at each ledger. Requests that wait in it share the next round, and so its one write.

A round belongs to the batcher and not to a request, so a slow query is finished and used even if
its request gives up.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextvars import Context
from dataclasses import replace
from random import Random
from typing import Any, Generic

from claimkeeper.ledger.contention import Pacing
from claimkeeper.ledger.entries import EXPIRY_SECONDS, Entry, Ledger, Scope
from claimkeeper.ledger.policy import A, F, Policy, Reader, Ruling
from claimkeeper.ledger.round import Counts, Rounds, Waiter
from claimkeeper.ledger.store import Conflict, LedgerStore, StoreError
from claimkeeper.ledger.views import now

log = logging.getLogger(__name__)

# Every write settles its ledger, so one that was written this recently needs no sweep.
_QUIET_SECONDS = 5.0
# A batcher must outlast its entries, since it knows when each was first seen.
_IDLE_SECONDS = 5 * EXPIRY_SECONDS
_WATCH_RETRY_SECONDS = 30.0


class Batcher(Generic[A, F]):
    def __init__(
        self, scope: Scope, reader: Reader[F], policy: Policy[A, F], replica: "Batchers"
    ) -> None:
        self.reader, self.policy = reader, policy
        self.used_at = now()
        self.task: asyncio.Task[None] | None = None
        self._replica, self._pacing = replica, Pacing(replica.random)
        self._rounds = Rounds(scope, replica.store, reader, policy, replica.counts, replica.random)
        self._waiting: list[Waiter[A, F]] = []
        self._untidy = self._to_create = False

    @property
    def ledger(self) -> Ledger | None:
        """As last read, written or heard of."""
        return self._rounds.ledger

    @property
    def quiet(self) -> bool:
        return now() >= self._rounds.written_at + _QUIET_SECONDS

    def heard(self, ledger: Ledger) -> None:
        self._pacing.heard()
        self._rounds.offer(ledger)

    def age(self, entry: Entry) -> float:
        return self._rounds.ageing.age(entry)

    async def submit(self, waiter: Waiter[A, F]) -> Ruling[F]:
        while True:
            await waiter.ticket.turn()
            self._waiting.append(waiter)
            self._wake()
            if (ruling := await waiter.ruling) is not None:
                return ruling
            waiter = replace(waiter, ruling=asyncio.Future())

    def withdraw(self, nonce: str) -> None:
        """Removes an entry of this replica's on which no write was admitted."""
        self._rounds.withdrawn.add(nonce)
        self.tidy()

    def tidy(self, *, create: bool = False) -> None:
        """Has the next round write out what it settles, even if it admits nothing.

        With `create` it also makes the ledger and learns its watermarks, ahead of any write.
        """
        self._untidy = True
        self._to_create |= create
        self._wake()

    def _wake(self) -> None:
        self.used_at = now()
        if self.task is None:
            # In a context of its own, or the request that woke it would pay for every round.
            self.task = asyncio.create_task(self._serve(), context=Context())

    async def _serve(self) -> None:
        try:
            while (batch := self._next_batch()) or self._untidy:
                started = now()
                if await self._play(batch) and self._waiting:
                    await asyncio.sleep(self._pacing.pause(now() - started))
        finally:
            self.task = None

    async def _play(self, batch: list[Waiter[A, F]]) -> bool:
        """Returns whether the round ran to its end."""
        tidy, create, self._untidy, self._to_create = self._untidy, self._to_create, False, False
        reread = tidy or self._pacing.doubts_copy
        try:
            await self._rounds.play(batch, reread=reread, tidy=tidy, create=create)
        except Conflict:
            self._replica.counts.conflicts += 1
            self._replica.lost_race.set()
            self._pacing.lost_race()
            self._waiting[:0] = batch
            # The winner settles the ledger as well, but knows nothing of withdrawals.
            self._untidy |= bool(self._rounds.withdrawn)
        except Exception as error:
            self._rounds.ledger = None
            if not batch:
                log.warning("ledger not tidied", extra={"cause": str(error)})
            for waiter in batch:
                if not waiter.ruling.done():
                    waiter.ruling.set_exception(error)
        else:
            # A request that gave up during the write has left an entry behind.
            abandoned = any(waiter.ruling.cancelled() for waiter in batch)
            self._untidy |= abandoned and bool(self._rounds.withdrawn)
            self._pacing.finished_round()
            return True
        return False

    def _next_batch(self) -> list[Waiter[A, F]]:
        """A write that brings stored objects ends a batch: the next needs a snapshot with them."""
        waiting = [waiter for waiter in self._waiting if not waiter.ruling.done()]
        # A round may not have time for all, so the namespaces with least debt come first.
        waiting.sort(key=lambda waiter: waiter.ticket.due)
        ends = (n for n, waiter in enumerate(waiting, 1) if waiter.ask.brings)
        size = next(ends, len(waiting))
        self._waiting = waiting[size:]
        return waiting[:size]


class Batchers:
    """A replica's batchers, and what they share. Each scope's asks and facts are its own affair."""

    def __init__(
        self,
        store: LedgerStore,
        random: Random,
        parts_of: Callable[[Scope], tuple[Reader[Any], Policy[Any, Any]]],
    ) -> None:
        self.store, self.random, self.counts = store, random, Counts()
        # Set whenever another replica has written a ledger first.
        self.lost_race = asyncio.Event()
        self._parts_of = parts_of
        self._by_scope: dict[Scope, Batcher[Any, Any]] = {}

    def of(self, scope: Scope) -> Batcher[Any, Any]:
        if scope not in self._by_scope:
            self._by_scope[scope] = Batcher(scope, *self._parts_of(scope), self)
        return self._by_scope[scope]

    def forget_idle(self) -> None:
        for scope, batcher in list(self._by_scope.items()):
            if batcher.task is None and batcher.used_at < now() - _IDLE_SECONDS:
                del self._by_scope[scope]

    async def follow(self, watch: Callable[[], AsyncIterator[Ledger]]) -> None:
        """Keeps the copies of the ledgers current while other replicas write them too.

        Without that, nearly every write would first lose a compare-and-swap on an old copy. One
        that is stale all the same is caught when it is written.
        """
        while True:
            # A replica that has the ledgers to itself would hear only its own writes.
            await self.lost_race.wait()
            try:
                async for ledger in watch():
                    if batcher := self._by_scope.get(ledger.scope):
                        batcher.heard(ledger)
            except StoreError as error:
                log.info("ledgers not followed", extra={"cause": str(error)})
                await asyncio.sleep(_WATCH_RETRY_SECONDS)
            self.lost_race.clear()
