"""The events of one watch, in bounded memory."""

import asyncio
import time
from collections.abc import AsyncGenerator

import aiohttp

from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.kube.decoding import decode, lightened

_GRACE_SECONDS = 5
# Events that have already arrived are read without waiting, so the loop has to give way itself.
# A review needs some ten turns of the event loop, and waits this long for each.
_TURN_SECONDS = 0.0005


async def events(
    client: Client, path: str, since: int, seconds: int
) -> AsyncGenerator[tuple[str, Json]]:
    """The type and the object of each event of one watch."""
    params = {
        "watch": "true",
        "resourceVersion": str(since),
        "allowWatchBookmarks": "true",
        "timeoutSeconds": str(seconds),
    }
    async with client.open("GET", path, params=params, timeout=seconds + _GRACE_SECONDS) as got:
        lines, busy = _Lines(got.content), 0.0
        while line := await lines.next():
            began = time.monotonic()
            event = await decode(line)
            if event["type"] == "ERROR":
                raise ApiError(event["object"]["code"], event["object"])
            lightened(event["object"], line)
            # Neither stays in memory while the next event is awaited.
            del line
            yield event["type"], event.pop("object")
            if (busy := busy + time.monotonic() - began) > _TURN_SECONDS:
                await asyncio.sleep(0)
                busy = 0.0


class _Lines:
    """Lines of any length, which aiohttp's own reader refuses. An escape takes six bytes."""

    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content, self._chunk, self._start = content, b"", 0

    async def next(self) -> bytes:
        """Empty at the end."""
        parts = []
        while not (end := self._chunk.find(b"\n", self._start) + 1):
            parts.append(self._chunk[self._start :])
            self._chunk, self._start = await self._content.readany(), 0
            if not self._chunk:
                return b"".join(parts)
        parts.append(self._chunk[self._start : end])
        self._start = end
        return b"".join(parts)
