"""Background work that no namespace can make long for the others, or costly for reviews."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from time import perf_counter
from typing import Generic, TypeVar

T = TypeVar("T")

SLICE_SECONDS = 0.002
# Nine parts of rest to one of work: a tenth of the processor.
_REST = 9
# A process that was paused in the middle of a slice has not worked for all that time.
_LONGEST_REST_SECONDS = 1.0
# Changes that come together are handled together.
_GATHER_SECONDS = 0.05


class FairQueue(Generic[T]):
    """A queue without duplicates for each namespace. The namespaces take turns."""

    def __init__(self) -> None:
        self._queues: OrderedDict[str, OrderedDict[T, None]] = OrderedDict()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def count(self, namespace: str) -> int:
        return len(self._queues.get(namespace, ()))

    def add(self, namespace: str, item: T) -> None:
        if (queue := self._queues.get(namespace)) is None:
            queue = self._queues[namespace] = OrderedDict()
        self._size += item not in queue
        queue[item] = None

    def pop(self) -> tuple[str, T]:
        namespace, queue = next(iter(self._queues.items()))
        item = next(iter(queue))
        self._queues.move_to_end(namespace)
        self.discard(namespace, item)
        return namespace, item

    def discard(self, namespace: str, item: T) -> None:
        if item in (queue := self._queues.get(namespace, OrderedDict())):
            del queue[item]
            self._size -= 1
            if not queue:
                del self._queues[namespace]

    def drop(self, namespace: str) -> None:
        self._size -= len(self._queues.pop(namespace, ()))


class Slices:
    """Runs short steps on timers, from `wake` until none has anything left to do."""

    def __init__(self) -> None:
        # Each does a little, and returns whether there was anything to do.
        self.steps: list[Callable[[], bool]] = []
        # Each is called when a slice ends, since the views change between slices.
        self.afterwards: list[Callable[[], None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._rested_at = 0.0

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
