"""Parses one response to a list, in memory that does not depend on the response's size.

A page's `limit` counts objects, each of which may take 1.5 MiB, and the API server's cache may
ignore it. So a small response is parsed whole, which is several times quicker, and a larger one as
it arrives.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any

import aiohttp
import orjson

from claimkeeper.kube.connection import ClusterError
from claimkeeper.kube.decoding import (
    STEP_BYTES,
    Cutter,
    decode,
    has_more_containers,
    lightened,
    loads_cut,
)

# Room for a page of 500 objects of 8 KiB, which is large for an Ingress.
WHOLE_BYTES = 4 * 2**20
# And for 150 maps and lists in each.
_WHOLE_CONTAINERS = 75_000
_CHUNK_BYTES = 2**17


async def batches(
    content: aiohttp.StreamReader, metadata: dict[str, Any]
) -> AsyncGenerator[list[dict[str, Any]]]:
    """The items, some at a time. Fills `metadata`, which a response may have after its items."""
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
