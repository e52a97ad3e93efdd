"""Each namespace's share of a replica. This decides when a review is judged, and never how.

A review has a ticket, and pays on it for what it costs: processor time, its part of a round, its
live reads and their bytes, and its body. A cost puts its namespace in debt for as long as its share
takes to earn that much. Before each step that may be costly a review waits its turn, which comes at
once unless that debt is over the allowance. Nobody has to know in advance which inputs are costly.
A stored object costs every replica again in its watch, and that adds to the debt too.

A namespace that has the replica to itself never waits. Otherwise those in debt share alike: nearly
all of the time for ordinary reviews, and an eighth of it for dear ones. A dear step cannot be
interrupted, so a small write is quick only if it seldom meets one.

Memory is held and not spent, so a large body and a live read also need a seat while they last.
"""

import asyncio
import gc
import heapq
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from itertools import count
from time import perf_counter, thread_time
from types import coroutine
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from claimkeeper.ledger.views import now

T = TypeVar("T")

# Of one review's cost. A small write takes a few ms, and costs the API server more than that.
_ORDINARY_SECONDS = 0.01
# Of the processor, without a break. All of such a step is dear. A small write's take under 1 ms.
_LONG_STEP_SECONDS = 0.003
# So ordinary reviews from more namespaces than this are limited by the API server first.
_LEAST_ORDINARY_SHARE = 1 / 8
_DEAR_SHARE = 1 / 8
# What a read, and a byte that is read, cost the API server and the connection.
_READ_SECONDS = 0.001
_BYTE_SECONDS = 1e-8
# A step costs the time for which it keeps others waiting, which a throttled process makes longer.
# But one that took this many times its processor time was paused, and the review is not at fault.
_SLOWEST = 8

_ALLOWANCE_SECONDS = 1.0
# A namespace with less debt than this, none of it dear, takes nothing from the others' shares.
_SLIGHT_SECONDS = 0.1
_LONGEST_DEBT_SECONDS = 60.0
# A namespace has the replica to itself once no other has written for this long.
ALONE_SECONDS = 5.0
# Between two reviews that are let go, so that the first has paid before the second follows.
_GAP_SECONDS = 0.001

# At once on a replica. There are two bodies, so that one slow sender does not stop the rest.
_BODIES, _READS = 2, 32
# At once for a namespace. It queues for no more of a replica's than this, so namespaces alternate.
_OWN_BODIES, _OWN_READS = 1, 8
# For one review, over all its attempts. The largest write rests on about 1,400 objects.
MAX_READS = 2048
MAX_READ_BYTES = 64 * 2**20
# The connection of a large body that waits holds up to 1 MiB of it. A namespace may have as many
# in line as there are places left, and always one.
_BODIES_IN_LINE = 96


class OverShare(Exception):
    """A review has read as much as one may, or its namespace has too many large ones in line."""


class _Processor:
    """Its time, less the full collections of garbage, which are no fault of the step they hit."""

    def __init__(self) -> None:
        self._collecting = 0.0
        gc.callbacks.append(self._note)

    def used(self) -> float:
        return thread_time() - self._collecting

    def _note(self, phase: str, about: dict[str, int]) -> None:
        if about["generation"] == 2:
            self._collecting += thread_time() if phase == "stop" else -thread_time()


_PROCESSOR = _Processor()


class Ticket:
    """This one is for the replica's own work, which is free and never waits."""

    # Seconds for which the review was held back.
    waited = 0.0

    @property
    def due(self) -> float:
        """When its namespace will be out of debt."""
        return 0.0

    async def turn(self) -> None:
        pass

    @asynccontextmanager
    async def seat_for_body(self) -> AsyncIterator[None]:
        """Includes a turn. Raises OverShare."""
        yield

    @asynccontextmanager
    async def seat_for_read(self) -> AsyncIterator[None]:
        """Raises OverShare."""
        yield

    def pay(self, seconds: float) -> None:
        pass

    def pay_for_bytes(self, size: int) -> None:
        pass

    @asynccontextmanager
    async def reading(self, number: int) -> AsyncIterator[None]:
        """One turn for so many reads, which then do not stop half way. Raises OverShare."""
        yield

    def timed(self, step: Callable[[], T]) -> tuple[T, float]:
        """The result, and the time that was paid for it."""
        return step(), 0.0

    async def run(self, job: Callable[[], Awaitable[T]]) -> T:
        """With this as the current ticket, which pays for the time of the job's steps."""
        return await job()


_FREE = Ticket()
_current: ContextVar[Ticket] = ContextVar("ticket", default=_FREE)


def current_ticket() -> Ticket:
    return _current.get()


class Door:
    def __init__(self) -> None:
        self.bodies, self.reads = asyncio.Semaphore(_BODIES), asyncio.Semaphore(_READS)
        self.bodies_in_line = 0
        # An account lasts while it has a review or a debt.
        self._accounts = WeakValueDictionary[str, _Account]()
        self._in_debt: set[_Account] = set()
        self._sharing: set[_Account] = set()
        self._counted_at = -math.inf
        # Which namespace wrote last and when, and when any other did.
        self._latest, self._latest_at, self._other_at = "", -math.inf, -math.inf

    def saw(self, namespace: str) -> None:
        """Also for another replica's writes, since replicas share ledgers and an API server."""
        if namespace != self._latest:
            self._latest, self._other_at = namespace, self._latest_at
        self._latest_at = now()

    def ticket(self, namespace: str) -> Ticket:
        self.saw(namespace)
        return _PaidTicket(self, self._account(namespace))

    def take_in(self, namespace: str, event: Callable[[], None]) -> None:
        """Runs a watch's event. That cannot wait, but the namespace's next reviews can."""
        began = _PROCESSOR.used()
        event()
        if (used := _PROCESSOR.used() - began) > _LONG_STEP_SECONDS:
            self.charge(self._account(namespace), 0, used)

    def _account(self, namespace: str) -> "_Account":
        if (account := self._accounts.get(namespace)) is None:
            account = self._accounts[namespace] = _Account(self, namespace)
        return account

    def alone_at(self, namespace: str) -> float:
        return (self._other_at if namespace == self._latest else self._latest_at) + ALONE_SECONDS

    def charge(self, account: "_Account", ordinary: float, dear: float) -> None:
        moment = now()
        if moment > self._counted_at + _SLIGHT_SECONDS:
            self._counted_at = moment
            self._in_debt = {one for one in self._in_debt if one.due > moment}
            self._sharing = self._sharing & self._in_debt
        sharing = len(self._sharing) + (account not in self._sharing)
        # One ordinary share is left over, for all those who are not in debt.
        ordinary_share = max(1 / (sharing + 1), _LEAST_ORDINARY_SHARE)
        debt = max(account.due - moment, 0)
        debt += ordinary / ordinary_share + dear * sharing / _DEAR_SHARE
        # What it used while alone harmed nobody, but leaves it no allowance when another comes.
        alone = moment >= self.alone_at(account.namespace)
        account.due = moment + min(debt, _ALLOWANCE_SECONDS if alone else _LONGEST_DEBT_SECONDS)
        self._in_debt.add(account)
        if dear or debt > _SLIGHT_SECONDS:
            self._sharing.add(account)


class _Account:
    """One namespace's debt, and its reviews that wait. The oldest goes first, so that some end."""

    def __init__(self, door: Door, namespace: str) -> None:
        self.namespace, self.due = namespace, -math.inf
        self.bodies, self.reads = asyncio.Semaphore(_OWN_BODIES), asyncio.Semaphore(_OWN_READS)
        self.bodies_in_line = 0
        self.many_reads = asyncio.Lock()
        self._door, self._serial = door, count()
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []

    def place_in_line(self, arrived: float) -> asyncio.Future[None] | None:
        if not self._waiting:
            if (delay := self._delay()) <= 0:
                return None
            asyncio.get_running_loop().call_later(delay, self._let_one_go)
        place = asyncio.Future[None]()
        heapq.heappush(self._waiting, (arrived, next(self._serial), place))
        return place

    def _delay(self) -> float:
        return min(self.due - _ALLOWANCE_SECONDS, self._door.alone_at(self.namespace)) - now()

    def _let_one_go(self) -> None:
        waiting, delay = self._waiting, self._delay()
        while waiting and waiting[0][2].cancelled():
            heapq.heappop(waiting)
        if waiting and delay <= 0:
            heapq.heappop(waiting)[2].set_result(None)
        if waiting:
            asyncio.get_running_loop().call_later(max(delay, _GAP_SECONDS), self._let_one_go)


class _PaidTicket(Ticket):
    def __init__(self, door: Door, account: _Account) -> None:
        self._door, self._account, self._arrived = door, account, now()
        self._cost, self._reads, self._bytes, self._seated = 0.0, 0, 0, 0
        self._timing = False

    @property
    def due(self) -> float:
        return self._account.due

    async def turn(self) -> None:
        if place := self._account.place_in_line(self._arrived):
            await self._wait(place)

    @asynccontextmanager
    async def seat_for_body(self) -> AsyncIterator[None]:
        door, account = self._door, self._account
        if account.bodies_in_line >= max(_BODIES_IN_LINE - door.bodies_in_line, 1):
            raise OverShare
        door.bodies_in_line += 1
        account.bodies_in_line += 1
        try:
            async with account.bodies:
                await self.turn()
                async with door.bodies:
                    yield
        finally:
            door.bodies_in_line -= 1
            account.bodies_in_line -= 1

    @asynccontextmanager
    async def seat_for_read(self) -> AsyncIterator[None]:
        async with self._account.reads, self._door.reads:
            if self._bytes > MAX_READ_BYTES:
                raise OverShare
            self._seated += 1
            try:
                yield
            finally:
                self._seated -= 1

    def pay(self, seconds: float, *, is_long: bool = False) -> None:
        ordinary = 0 if is_long else min(seconds, max(_ORDINARY_SECONDS - self._cost, 0))
        self._cost += seconds
        self._door.charge(self._account, ordinary, seconds - ordinary)

    def pay_for_bytes(self, size: int) -> None:
        # A body and a list have limits of their own.
        if self._seated:
            self._bytes += size
        self.pay(size * _BYTE_SECONDS)

    @asynccontextmanager
    async def reading(self, number: int) -> AsyncIterator[None]:
        self._reads += number
        if self._reads > MAX_READS:
            raise OverShare
        if number <= _OWN_READS:
            await self.turn()
            self.pay(number * _READ_SECONDS)
            yield
            return
        # These fill the namespace's seats. Side by side, no review's would end in time.
        await self._wait(self._account.many_reads.acquire())
        began = None
        try:
            await self.turn()
            began = now()
            yield
        finally:
            self._account.many_reads.release()
            # Only their time shows what large objects cost the API server.
            if began is not None:
                self.pay(number * _READ_SECONDS + now() - began)

    async def _wait(self, place: Awaitable[object]) -> None:
        began = now()
        try:
            await place
        finally:
            self.waited += now() - began

    def timed(self, step: Callable[[], T]) -> tuple[T, float]:
        if self._timing:
            return step(), 0.0
        self._timing, began, used = True, perf_counter(), _PROCESSOR.used()
        try:
            result = step()
        finally:
            self._timing, used = False, _PROCESSOR.used() - used
            seconds = min(perf_counter() - began, _SLOWEST * used)
            self.pay(seconds, is_long=used > _LONG_STEP_SECONDS)
        return result, seconds

    async def run(self, job: Callable[[], Awaitable[T]]) -> T:
        token = _current.set(self)
        try:
            return await self._step_by_step(job().__await__())
        finally:
            _current.reset(token)

    @coroutine
    def _step_by_step(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """Like `yield from`. The time between two steps is other tasks', and is not paid for."""
        step: Callable[[], Any] = steps.__next__
        while True:
            try:
                awaited, _ = self.timed(step)
            except StopIteration as end:
                result: T = end.value
                return result
            try:
                yield awaited
                step = steps.__next__
            except BaseException as error:
                step = partial(steps.throw, error)
