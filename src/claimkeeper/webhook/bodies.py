"""Reads the bodies of reviews, within limits. The first bytes say whose review it is."""

import asyncio
import re
from typing import NamedTuple, Self

from aiohttp import StreamReader

from claimkeeper.kube.decoding import LARGE_BYTES, has_more_containers
from claimkeeper.ledger.door import OverShare, current_ticket
from claimkeeper.ledger.views import now
from claimkeeper.webhook.review import HELD_BACK, Answer, Review, parse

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
# The API server puts the request's own fields before the objects.
_UID = re.compile(rb'"request": ?\{"uid": ?"([0-9A-Za-z-]{1,128})"')
_NAMESPACE = re.compile(rb'"namespace": ?"([0-9a-z-]{1,63})"')


class Unread(NamedTuple):
    """A review that is answered from its first bytes. What those do not say is empty."""

    uid: str
    namespace: str
    answer: Answer


class Body:
    """Unlike aiohttp's own `read`, it keeps no copy of what it has parsed."""

    def __init__(self, head: bytes, rest: StreamReader) -> None:
        self.namespace = _first(_NAMESPACE, head)
        self._uid, self._chunks, self._rest = _first(_UID, head), [head], rest

    @classmethod
    async def begin(cls, content: StreamReader) -> Self:
        head = await content.read(LARGE_BYTES)
        while len(head) <= LARGE_BYTES and not content.at_eof():
            head += await content.read(LARGE_BYTES)
        return cls(head, content)

    async def read(self, deadline: float) -> Review | Unread:
        """On the current ticket. Raises MalformedReview."""
        ticket = current_ticket()
        try:
            # Half of the time is kept for judging, or in a long line no review would ever end.
            async with asyncio.timeout_at((now() + deadline) / 2) as limit:
                if self._rest.at_eof():
                    await ticket.turn()
                    limit.reschedule(None)
                    review = await self._parse()
                else:
                    async with ticket.seat_for_body():
                        limit.reschedule(deadline)
                        review = await self._parse()
        except (TimeoutError, OverShare):
            return Unread(self._uid, self.namespace, HELD_BACK)
        return review or Unread(self._uid, self.namespace, Answer.refused("schema", TOO_LARGE))

    async def _parse(self) -> Review | None:
        chunks, size = self._chunks, len(self._chunks[0])
        while size <= MAX_SENT_BYTES and (chunk := await self._rest.readany()):
            chunks.append(chunk)
            size += len(chunk)
        current_ticket().pay_for_bytes(size)
        body = b"".join(chunks) if size <= MAX_SENT_BYTES else None
        chunks.clear()
        if body is None or has_more_containers(body, _MAX_CONTAINERS):
            return None
        if size > MAX_BODY_BYTES and size - 5 * body.count(b"\\u00") > MAX_BODY_BYTES:
            return None
        return await parse(body)


def _first(pattern: re.Pattern[bytes], head: bytes) -> str:
    found = pattern.search(head)
    return found[1].decode() if found else ""
