"""Reads the bodies of reviews, within limits. Large ones take turns, and small ones never wait."""

import asyncio
import re
import time
from typing import NamedTuple
from weakref import WeakValueDictionary

from aiohttp import StreamReader

from claimkeeper.kube.decoding import LARGE_BYTES, has_more_containers
from claimkeeper.webhook.review import Answer, Review, parse

# An update carries two objects, and the API server takes up to 3 MiB for each. An escape such as
# \u0026, which is how it sends "&", counts as the one byte that it stands for.
MAX_BODY_BYTES = 8 * 2**20
# As sent. etcd stores 1.5 MiB, so this has room for two objects that are all escapes.
MAX_SENT_BYTES = 20 * 2**20
_MAX_CONTAINERS = 1_000_000
TOO_LARGE = (
    f"a review may have at most {MAX_BODY_BYTES // 2**20} MiB ({MAX_SENT_BYTES // 2**20} MiB with "
    f"its JSON escapes) and {_MAX_CONTAINERS:,} maps and lists, counting the object both before "
    "and after the write; make the object smaller, or delete it and create it anew"
)
# Two, so that one slow sender does not stop the rest.
_LARGE_AT_ONCE = 2
# A place rests for this many times as long as its review kept the process busy. With two places,
# large reviews get at most half of the time.
_REST = 3
# The API server puts the request's own fields before the objects.
_UID = re.compile(rb'"request": ?\{"uid": ?"([0-9A-Za-z-]{1,128})"')
_NAMESPACE = re.compile(rb'"namespace": ?"([0-9a-z-]{1,63})"')


class Unread(NamedTuple):
    """A review that is answered from its first bytes. What those do not say is empty."""

    uid: str
    namespace: str
    answer: Answer


class Bodies:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_LARGE_AT_ONCE)
        # Only one review of each namespace asks for a place at a time, so namespaces alternate.
        self._queues = WeakValueDictionary[str, asyncio.Lock]()

    async def read(self, content: StreamReader, deadline: float) -> Review | Unread:
        """Raises MalformedReview. Unlike aiohttp's own `read`, it keeps no copy of the body."""
        head = b""
        while len(head) <= LARGE_BYTES:
            head += await content.read(LARGE_BYTES)
            if content.at_eof():
                return await parse(head)
        uid, namespace = _first(_UID, head), _first(_NAMESPACE, head)
        try:
            async with (
                asyncio.timeout_at(deadline),
                self._queues.setdefault(namespace, asyncio.Lock()),
            ):
                review = await self._read_large(head, content)
        except TimeoutError:
            return Unread(uid, namespace, Answer.retry("too many large objects are being written"))
        return review or Unread(uid, namespace, Answer.refused("schema", TOO_LARGE))

    async def _read_large(self, head: bytes, content: StreamReader) -> Review | None:
        await self._places.acquire()
        began = None
        try:
            chunks, size = [head], len(head)
            while chunk := await content.readany():
                if (size := size + len(chunk)) > MAX_SENT_BYTES:
                    return None
                chunks.append(chunk)
            began, body = time.monotonic(), b"".join(chunks)
            chunks.clear()
            if size > MAX_BODY_BYTES and size - 5 * body.count(b"\\u00") > MAX_BODY_BYTES:
                return None
            if has_more_containers(body, _MAX_CONTAINERS):
                return None
            return await parse(body)
        finally:
            # By the loop's next turn the handler too has gone through the object.
            asyncio.get_running_loop().call_soon(self._rest, began)

    def _rest(self, began: float | None) -> None:
        busy = time.monotonic() - began if began else 0
        asyncio.get_running_loop().call_later(_REST * busy, self._places.release)


def _first(pattern: re.Pattern[bytes], head: bytes) -> str:
    found = pattern.search(head)
    return found[1].decode() if found else ""
