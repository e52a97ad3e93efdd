"""Background work that no namespace can make long for the others, or costly for reviews."""

import asyncio
import heapq
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count
from time import perf_counter
from typing import Any, Generic, TypeVar

T = TypeVar("T")

SLICE_SECONDS = 0.002
# Nine parts of rest to one of work: a tenth of the processor.
_REST = 9
# A process that was paused in the middle of a slice has not worked for all that time.
_LONGEST_REST_SECONDS = 1.0
# Changes that come together are handled together.
_GATHER_SECONDS = 0.05
# A namespace that has had no turn lately may take this many before the busy ones get another.
_HEAD_START = 32
# A write that takes this long counts as one more turn.
_SECONDS_A_TURN = 0.05
# Of one queue's writes, at once. The reply to each can be as large as an object.
_MOST_WRITES = 64
RETRY_SECONDS = 2.0


class FairQueue(Generic[T]):
    """A queue without duplicates for each namespace. The one that has had fewest turns goes next.

    That is start-time fair queuing. The clock is the count of the latest namespace to be served,
    and one that joins starts no further behind it than the head start.
    """

    def __init__(self, wake: Callable[[], None] | None = None) -> None:
        """`wake` is for a queue that is not left to `serve`. It is called for each item added."""
        self._queues: dict[str, OrderedDict[T, None]] = {}
        self._size = 0
        self._clock = 0.0
        self._turns: OrderedDict[str, float] = OrderedDict()
        # Each namespace of `_queues` is here once, by a count of turns that may since have risen.
        self._order: list[tuple[float, int, str]] = []
        self._serial = count()
        self._added = asyncio.Event()
        self._wake = wake or self._added.set

    def __len__(self) -> int:
        return self._size

    def count(self, namespace: str) -> int:
        return len(self._queues.get(namespace, ()))

    def add(self, namespace: str, item: T) -> None:
        if (queue := self._queues.get(namespace)) is None:
            queue = self._queues[namespace] = OrderedDict()
            heapq.heappush(self._order, (self._charge(namespace, 0), next(self._serial), namespace))
        self._size += item not in queue
        queue[item] = None
        self._wake()

    def pop(self) -> tuple[str, T]:
        turns, namespace = self._next()
        self._clock = max(self._clock, turns)
        return namespace, self._take(namespace)

    def discard(self, namespace: str, item: T) -> None:
        if item in (queue := self._queues.get(namespace, OrderedDict())):
            del queue[item]
            self._size -= 1

    def drop(self, namespace: str) -> None:
        if queue := self._queues.get(namespace):
            self._size -= len(queue)
            queue.clear()

    async def serve(
        self,
        write: Callable[[str, T], Awaitable[bool]],
        pause: float,
        *,
        writers: int = 1,
        rest: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Runs until cancelled. After a `write` that returns True, its writer rests or pauses.

        Slow writes can hold every writer. So after each pause, the quietest namespace that has no
        write under way gets one that waits for no writer.
        """
        loop = asyncio.get_running_loop()
        under_way: list[str] = []

        async def timed(namespace: str, item: T) -> bool:
            began = loop.time()
            under_way.append(namespace)
            called = await write(namespace, item)
            under_way.remove(namespace)
            self._charge(namespace, (loop.time() - began) / _SECONDS_A_TURN)
            return called

        async def work() -> None:
            while await self._has_items():
                called = await timed(*self.pop())
                await (rest() if called and rest else asyncio.sleep(pause if called else 0))

        async with asyncio.TaskGroup() as tasks:
            for _ in range(writers):
                tasks.create_task(work())
            while await self._has_items():
                namespace = self._quietest(but=set(under_way))
                if namespace is not None and len(under_way) < _MOST_WRITES:
                    tasks.create_task(timed(namespace, self._take(namespace)))
                await asyncio.sleep(pause)

    async def _has_items(self) -> bool:
        """Waits until it has."""
        while not self:
            self._added.clear()
            await self._added.wait()
        return True

    def _quietest(self, but: set[str]) -> str | None:
        """Of the waiting namespaces that have some head start left."""
        earliest = self._clock - _HEAD_START
        waiting = (one for one, queue in self._queues.items() if queue and one not in but)
        turns = {one: self._turns.get(one, earliest) for one in waiting}
        quietest = min(turns, key=turns.__getitem__, default=None)
        return quietest if quietest is not None and turns[quietest] < self._clock else None

    def _take(self, namespace: str) -> T:
        self._charge(namespace, 1)
        self.discard(namespace, item := next(iter(self._queues[namespace])))
        return item

    def _charge(self, namespace: str, turns: float) -> float:
        earliest = self._clock - _HEAD_START
        self._turns[namespace] = max(self._turns.pop(namespace, earliest), earliest) + turns
        # The first was charged longest ago. One that is this far behind need not be remembered.
        oldest = next(iter(self._turns))
        if oldest != namespace and self._turns[oldest] <= earliest:
            del self._turns[oldest]
        return self._turns[namespace]

    def _next(self) -> tuple[float, str]:
        """There must be an item."""
        while True:
            listed, _, namespace = self._order[0]
            if not self._queues[namespace]:
                heapq.heappop(self._order)
                del self._queues[namespace]
            elif (turns := self._turns.get(namespace, listed)) > listed:
                heapq.heapreplace(self._order, (turns, next(self._serial), namespace))
            else:
                return listed, namespace


class Slices:
    """Runs short steps on timers, from `wake` until none has anything left to do."""

    def __init__(self) -> None:
        # Each does a little, and returns whether there was anything to do.
        self.steps: list[Callable[[], bool]] = []
        # Each is called when a slice ends, since the views change between slices.
        self.afterwards: list[Callable[[], None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._rested_at = 0.0

    def queue(self, job: Callable[[str, T], Iterator[bool] | None]) -> FairQueue[T]:
        """A queue whose items get that job, one at a time. A long job yields True at each step."""
        queue = FairQueue[T](self.wake)
        running: Iterator[bool] = iter(())

        def step() -> bool:
            nonlocal running
            if next(running, False):
                return True
            if busy := bool(queue):
                running = job(*queue.pop()) or running
            return busy

        self.steps.append(step)
        return queue

    def wake(self) -> None:
        if self._timer is None:
            loop = asyncio.get_running_loop()
            start = max(loop.time() + _GATHER_SECONDS, self._rested_at)
            self._timer = loop.call_at(start, self._run)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _run(self) -> None:
        loop, began, busy = asyncio.get_running_loop(), perf_counter(), True
        try:
            while busy and perf_counter() - began < SLICE_SECONDS:
                busy = sum(step() for step in self.steps) > 0
        finally:
            for forget in self.afterwards:
                forget()
            self._rested_at = loop.time() + min(
                (perf_counter() - began) * _REST, _LONGEST_REST_SECONDS
            )
            self._timer = loop.call_at(self._rested_at, self._run) if busy else None


@contextmanager
def listening(*pairs: tuple[list[Any], Callable[..., None]]) -> Iterator[None]:
    """Has each function in its list of listeners, for one term of office."""
    for listeners, listener in pairs:
        listeners.append(listener)
    try:
        yield
    finally:
        for listeners, listener in pairs:
            listeners.remove(listener)
