"""How replicas let each other at one ledger. This affects speed and fairness, never a verdict.

Pacing does for replicas of like speed. But a compare-and-swap that is lost leaves no trace, so the
winner cannot know that it starves a slower one, nor how long a pause that one needs. So the loser
asks for a turn, and the others hold their writes of that ledger until it says that it is done.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Protocol

from claimkeeper.ledger.entries import Ledger, Scope
from claimkeeper.ledger.store import Conflict, LedgerStore, StoreError
from claimkeeper.ledger.views import now

log = logging.getLogger(__name__)

_MAX_PAUSE_SECONDS = 0.05
# For this long after a lost race, a replica takes it that another is writing too.
_CONTENDED_SECONDS = 0.5
_MAX_CONTENDED_PAUSE_SECONDS = 0.1

# Replicas of like speed get past each other sooner than this, by pacing alone.
_STARVED_SECONDS = 1.0
_STARVED_LOSSES = 3
# Also how long a replica that dies during its turn holds up the others.
_LONGEST_TURN_SECONDS = 2.0
# A turn has room for the round that is under way, which may lose, and for two more.
_ROUNDS_A_TURN = 3
_RETRY_SECONDS = 5.0


class Pacing:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._contended_until = self._informed_until = 0.0
        self._losses_in_a_row = 0

    @property
    def contended(self) -> bool:
        return now() < self._contended_until

    @property
    def doubts_copy(self) -> bool:
        """Whether to read the ledger before writing it, since a read costs less than a lost write.

        A watch that keeps the copy current makes that needless, but it may itself be late.
        """
        return self._losses_in_a_row > 1 or (self.contended and now() >= self._informed_until)

    def heard(self) -> None:
        self._informed_until = now() + _CONTENDED_SECONDS

    def lost_race(self) -> None:
        self._contended_until = now() + _CONTENDED_SECONDS
        self._losses_in_a_row += 1

    def finished_round(self) -> None:
        self._losses_in_a_row = 0

    def pause(self, round_seconds: float) -> float:
        """The last writer has the ledger cached, so without pauses it would win every race.

        A short one makes the next batch larger and often lets another replica in. Replicas that
        are known to contend leave room for each other's rounds every time.
        """
        if self.contended:
            return min(3 * round_seconds, _MAX_CONTENDED_PAUSE_SECONDS)
        return self._random.uniform(0, min(2 * round_seconds, _MAX_PAUSE_SECONDS))


class TurnBoard(Protocol):
    """Where replicas ask each other for turns. A ledger goes by its uid."""

    async def post(self, ledger: str) -> None: ...

    async def remove(self, ledger: str) -> None: ...

    def watch(self) -> AsyncIterator[tuple[str, bool]]:
        """For a while: each ledger, when a request for it is posted (true) or removed."""


@dataclass
class _Streak:
    """This replica's lost swaps of one ledger, with no win between them."""

    first: float
    last: float
    losses: int = 0
    won: asyncio.Event = field(default_factory=asyncio.Event)


class Turns:
    """A store whose compare-and-swaps take turns with those of other replicas."""

    def __init__(self, store: LedgerStore, board: TurnBoard) -> None:
        self._store, self._board = store, board
        self._streaks: dict[str, _Streak] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        # The turns of other replicas. Each is set when it is over.
        self._given: dict[str, asyncio.Event] = {}

    async def read_ledger(self, scope: Scope) -> Ledger | None:
        return await self._store.read_ledger(scope)

    async def create_ledger(self, scope: Scope) -> Ledger:
        return await self._store.create_ledger(scope)

    async def swap_ledger(self, ledger: Ledger) -> Ledger:
        if (turn := self._given.get(ledger.uid)) and ledger.uid not in self._asking:
            await turn.wait()
        try:
            stored = await self._store.swap_ledger(ledger)
        except Conflict:
            self._lost(ledger.uid)
            raise
        if streak := self._streaks.pop(ledger.uid, None):
            streak.won.set()
        return stored

    async def run(self) -> None:
        """Hears the other replicas' requests."""
        try:
            while True:
                try:
                    async for uid, wanted in self._board.watch():
                        self._heard(uid, wanted)
                except StoreError as error:
                    log.info("turns not followed", extra={"cause": str(error)})
                    await asyncio.sleep(_RETRY_SECONDS)
        finally:
            for task in self._asking.values():
                task.cancel()

    def _heard(self, uid: str, wanted: bool) -> None:
        if earlier := self._given.pop(uid, None):
            earlier.set()
        if wanted:
            self._given[uid] = turn = asyncio.Event()
            asyncio.get_running_loop().call_later(_LONGEST_TURN_SECONDS, self._cut_short, uid, turn)

    def _cut_short(self, uid: str, turn: asyncio.Event) -> None:
        if self._given.get(uid) is turn:
            self._given.pop(uid).set()

    def _lost(self, uid: str) -> None:
        moment = now()
        cutoff = moment - _LONGEST_TURN_SECONDS
        self._streaks = {key: one for key, one in self._streaks.items() if one.last > cutoff}
        streak = self._streaks.setdefault(uid, _Streak(moment, moment))
        streak.last, streak.losses = moment, streak.losses + 1
        starved = streak.losses >= _STARVED_LOSSES and moment >= streak.first + _STARVED_SECONDS
        if starved and uid not in self._asking:
            self._asking[uid] = asyncio.create_task(self._ask(uid, streak))

    async def _ask(self, uid: str, streak: _Streak) -> None:
        one_round = (streak.last - streak.first) / (streak.losses - 1)
        try:
            # A post that fails may have landed, or have met one that a dead replica left behind.
            with suppress(StoreError, TimeoutError):
                await self._board.post(uid)
                async with asyncio.timeout(min(_ROUNDS_A_TURN * one_round, _LONGEST_TURN_SECONDS)):
                    await streak.won.wait()
            with suppress(StoreError):
                await self._board.remove(uid)
        finally:
            del self._asking[uid]
            # The others get their time before this replica asks again.
            self._streaks.pop(uid, None)
