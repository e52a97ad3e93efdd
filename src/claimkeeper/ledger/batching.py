"""The queue at one ledger. Requests that wait in it share the next round, and so its one write.

A round belongs to the batcher and not to a request, so a slow query is finished and used even if
its request gives up.
"""

import asyncio
import logging
from collections.abc import Callable
from random import Random
from typing import Any

from claimkeeper.ledger.contention import Pacing
from claimkeeper.ledger.entries import AnyEntry
from claimkeeper.ledger.policy import AnyLedger, Policy, Ruling
from claimkeeper.ledger.round import Counts, Rounds, Waiter
from claimkeeper.ledger.store import Conflict
from claimkeeper.ledger.views import now

log = logging.getLogger(__name__)

# Every write settles its ledger, so one that was written this recently needs no sweep.
_QUIET_SECONDS = 5.0


class Batcher:
    def __init__(
        self,
        policy: Policy[Any, Any],
        counts: Counts,
        random: Random,
        lost_race: Callable[[], None],
    ) -> None:
        self.policy = policy
        self.used_at = now()
        self.task: asyncio.Task[None] | None = None
        self._counts, self._lost_race = counts, lost_race
        self._rounds, self._pacing = Rounds(policy, counts, random), Pacing(random)
        self._waiting: list[Waiter] = []
        self._untidy = self._to_create = False

    @property
    def ledger(self) -> AnyLedger[Any] | None:
        """As last read, written or heard of."""
        return self._rounds.ledger

    @ledger.setter
    def ledger(self, ledger: AnyLedger[Any] | None) -> None:
        self._rounds.ledger = ledger

    @property
    def quiet(self) -> bool:
        return now() >= self._rounds.written_at + _QUIET_SECONDS

    def heard(self, ledger: AnyLedger[Any], previous: str | None) -> None:
        self._pacing.heard()
        self._rounds.offer(ledger)
        if previous:
            self.policy.followed(previous, ledger)

    def age(self, entry: AnyEntry) -> float:
        return self._rounds.ageing.age(entry)

    async def submit(self, waiter: Waiter) -> Ruling:
        self._waiting.append(waiter)
        self._wake()
        return await waiter.ruling

    def withdraw(self, nonce: str) -> None:
        """Removes an entry of this replica's on which no write was admitted."""
        self._rounds.withdraw(nonce)
        self.tidy()

    def tidy(self) -> None:
        """Has the next round write out what it settles, even if it admits nothing."""
        self._untidy = True
        self._wake()

    def prepare(self) -> None:
        """Has the next round create the ledger and learn its watermarks, ahead of any write."""
        self._to_create = True
        self.tidy()

    def _wake(self) -> None:
        self.used_at = now()
        if self.task is None:
            self.task = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        try:
            while (batch := self._next_batch()) or self._untidy:
                started = now()
                if await self._play(batch) and self._waiting:
                    await asyncio.sleep(self._pacing.pause(now() - started))
        finally:
            self.task = None

    async def _play(self, batch: list[Waiter]) -> bool:
        """Returns whether the round ran to its end."""
        tidy, create, self._untidy, self._to_create = self._untidy, self._to_create, False, False
        reread = tidy or self._pacing.doubts_copy
        try:
            await self._rounds.play(batch, reread=reread, tidy=tidy, create=create)
        except Conflict:
            self._counts.conflicts += 1
            self._pacing.lost_race()
            self._lost_race()
            self._waiting[:0] = batch
            # The winner settles the ledger as well, but knows nothing of withdrawals.
            self._untidy |= self._rounds.has_withdrawals
        except Exception as error:
            self.ledger = None
            if not batch:
                log.warning("ledger not tidied", extra={"cause": str(error)})
            for waiter in batch:
                if not waiter.ruling.done():
                    waiter.ruling.set_exception(error)
        else:
            # A request that gave up during the write has left an entry behind.
            abandoned = any(waiter.ruling.cancelled() for waiter in batch)
            self._untidy |= abandoned and self._rounds.has_withdrawals
            self._pacing.finished_round()
            return True
        return False

    def _next_batch(self) -> list[Waiter]:
        """A write that brings stored claims ends a batch: the next needs a snapshot with them."""
        waiting = [waiter for waiter in self._waiting if not waiter.ruling.done()]
        ends = (n for n, waiter in enumerate(waiting, 1) if self.policy.brings(waiter.ask))
        size = next(ends, len(waiting))
        self._waiting = waiting[size:]
        return waiting[:size]
