"""JSON text as a value. orjson reads nearly all of it; the rest is read as Go would read it.

A value that is too deep for orjson loses what lies beyond `MAX_DEPTH`, so never write back a part
of an object that its owner can nest, such as `managedFields`.
"""

import asyncio
import json
import re
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from typing import Any

import aiohttp
import orjson

from claimkeeper.kube.connection import ClusterError

# Far above an ordinary object. Parsed, text can take 30 times its size.
LARGE_BYTES = 2**17
# Up to 4 MiB, parsed.
_HEAVY_CONTAINERS = 20_000
_LONE_SURROGATE = re.compile(
    rb"\\u(?:d[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\u)d[c-f]..)", re.IGNORECASE
)
# Of an integer of 64 bits, with its sign.
_LONGEST_INTEGER = 20

# No field that is read lies deeper than a few levels.
MAX_DEPTH = 100
# The most text that a caller should feed between two turns of other tasks: a few ms at worst.
STEP_BYTES = 2**14

# Skips whole strings, up to a bracket, a string that does not end, or the end. It always matches,
# so it never backtracks.
_NEXT = re.compile(rb'[^"\[\]{}]*(?:"[^"]*"[^"\[\]{}]*)*(?:([\[{])|([\]}])|(")|\Z)')
_OPENS, _QUOTE = 1, 3
# The list, its array, the item.
_ITEM_DEPTH = 3

# Room for a page of 500 objects of 8 KiB, which is large for an Ingress.
WHOLE_BYTES = 4 * 2**20
# And for 150 maps and lists in each.
_WHOLE_CONTAINERS = 75_000
_CHUNK_BYTES = 2**17


async def decode(text: bytes) -> Any:
    """Raises orjson.JSONDecodeError for what is not JSON. Other tasks get turns meanwhile."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        cutter = Cutter()
    for start in range(0, len(text), STEP_BYTES):
        await asyncio.sleep(0)
        cutter.feed(text[start : start + STEP_BYTES])
    return loads_cut(cutter.text)


def loads_cut(text: bytearray) -> Any:
    """For a Cutter's text. A broken character becomes U+FFFD, and too large a number infinite."""
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    # Once no backslash is escaped by another, each one begins an escape.
    mended = _LONE_SURROGATE.sub(rb"\\ufffd", text.replace(b"\\\\", b"\\u005c"))
    try:
        return json.loads(mended.decode(errors="replace"), parse_int=_integer)
    except json.JSONDecodeError as error:
        raise orjson.JSONDecodeError(error.msg, error.doc, error.pos) from None


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= _LONGEST_INTEGER else float(digits)


def lightened(body: dict[str, Any], text: bytes) -> dict[str, Any]:
    """Drops `fieldsV1` from a heavy object. Any kind can have 40 MiB of it, once parsed."""
    if has_more_containers(text, _HEAVY_CONTAINERS):
        for entry in body.get("metadata", {}).get("managedFields") or ():
            entry.pop("fieldsV1", None)
    return body


class Cutter:
    """Collects in `text` what it is fed, with any object or array at MAX_DEPTH made empty.

    Go accepts 10,000 levels. orjson stops at 1,024, a streaming parser takes memory by the square
    of the depth, and Python cannot compare or print such a value. Cutting needs one counter. It
    checks nothing: what is not JSON is left for the parser to refuse.
    """

    def __init__(self, *, items: bool = False) -> None:
        """With `items`, the text is a list. `feed` takes each item out, and leaves a 0."""
        self.text = bytearray()
        self._items = items
        self._depth = self._item_start = 0
        self._in_string = self._escaped = self._in_array = False

    def feed(self, chunk: bytes) -> list[bytearray]:
        """Returns the items that end in this chunk."""
        text, depth, kept_from, items = self.text, self._depth, 0, []
        for end, opens in self._brackets(chunk):
            if opens:
                depth += 1
                if depth == MAX_DEPTH:
                    text += chunk[kept_from:end]
                elif depth == _ITEM_DEPTH - 1:
                    self._in_array = self._items and chunk[end - 1 : end] == b"["
                elif depth == _ITEM_DEPTH:
                    self._item_start = len(text) + end - 1 - kept_from
                continue
            if depth == MAX_DEPTH:
                kept_from = end - 1
            elif depth == _ITEM_DEPTH and self._in_array:
                text += chunk[kept_from:end]
                items.append(text[self._item_start :])
                text[self._item_start :], kept_from = b"0", end
            depth -= 1
        if depth < MAX_DEPTH:
            text += chunk[kept_from:]
        self._depth = depth
        return items

    def _brackets(self, chunk: bytes) -> Iterator[tuple[int, bool]]:
        """Of each bracket outside strings, the position after it and whether it opens."""
        if not chunk:
            return
        masked = _unescaped(b"_" + chunk[1:] if self._escaped else chunk)
        self._escaped, start = masked.endswith(b"\\"), 0
        if self._in_string and not (start := masked.find(b'"') + 1):
            return
        self._in_string = False
        for found in _NEXT.finditer(masked, start):
            if (kind := found.lastindex) == _QUOTE:
                self._in_string = True
                return
            if kind:
                yield found.end(), kind == _OPENS


def _unescaped(text: bytes) -> bytes:
    """Of the same length, with only the quotes that begin or end a string."""
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def has_more_containers(text: bytes, limit: int) -> bool:
    """Whether it has more objects and arrays than that. Parsed, each takes up to 200 bytes."""
    if len(text) <= limit or _openings(text) <= limit:
        return False
    masked, count, in_string = _unescaped(text), 0, 0
    for start in range(0, len(masked), STEP_BYTES):
        parts = masked[start : start + STEP_BYTES].split(b'"')
        count += _openings(b"".join(parts[in_string::2]))
        if count > limit:
            return True
        in_string = (in_string + len(parts) - 1) % 2
    return False


def _openings(text: bytes) -> int:
    return text.count(b"{") + text.count(b"[")


async def batches(
    content: aiohttp.StreamReader, metadata: dict[str, Any]
) -> AsyncGenerator[list[dict[str, Any]]]:
    """A list's items, some at a time. Fills `metadata`, which a response may have after them.

    A page's `limit` counts objects, each of which may take 1.5 MiB, and the API server's cache may
    ignore it. So a small response is parsed whole, which is several times quicker, and a larger one
    as it arrives, in memory that does not depend on its size.
    """
    chunks: deque[bytes] = deque()
    size = 0
    while size <= WHOLE_BYTES and (chunk := await content.read(_CHUNK_BYTES)):
        chunks.append(chunk)
        size += len(chunk)
    if size <= WHOLE_BYTES and (page := await _whole(b"".join(chunks))) is not None:
        chunks.clear()
        metadata.update(page["metadata"])
        yield page["items"] or []
        return

    cutter, count = Cutter(items=True), 0
    try:
        while chunk := chunks.popleft() if chunks else await content.read(_CHUNK_BYTES):
            texts = []
            for start in range(0, len(chunk), STEP_BYTES):
                await asyncio.sleep(0)
                texts += cutter.feed(chunk[start : start + STEP_BYTES])
            if texts:
                count += len(texts)
                yield [lightened(loads_cut(text), bytes(text)) for text in texts]
        page = loads_cut(cutter.text)
    except orjson.JSONDecodeError as error:
        raise ClusterError(f"a list is cut short or is not JSON: {error}") from error
    if len(page["items"] or ()) != count:
        raise ClusterError("a list has objects outside its items")
    metadata.update(page["metadata"])


async def _whole(text: bytes) -> Any:
    return None if has_more_containers(text, _WHOLE_CONTAINERS) else await decode(text)
