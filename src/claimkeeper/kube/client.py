"""JSON calls, lists and watches, on the cluster that a kubeconfig or the pod names.

The official client supplies kubeconfig, TLS and credentials. Bodies stay plain JSON, because
converting them to its models costs more than the rest of an admission. This module knows nothing
of claimkeeper's kinds.
"""

import asyncio
import os
import re
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

import aiohttp
from kubernetes.aio.client import Configuration
from kubernetes.aio.config.incluster_config import InClusterConfigLoader

from claimkeeper.kube import decoding
from claimkeeper.kube.connection import (
    ANY_TYPE,
    TIMEOUT_SECONDS,
    ApiError,
    ClusterError,
    Connection,
)
from claimkeeper.kube.decoding import LARGE_BYTES, decode, lightened

Json = dict[str, Any]

SERVICE_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")
MERGE_PATCH = "application/merge-patch+json"
TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

PAGE_SIZE = 500
_THROTTLED_TRIES = 5
# A response of large objects may take long as a whole, so only silence ends it.
# The API server builds a whole page before it sends any, and itself gives up after 60 s.
_STREAMING = aiohttp.ClientTimeout(connect=TIMEOUT_SECONDS, sock_read=65)
_ITEMS_PER_TURN = 50
# One object can be 9 MiB of JSON, and many reviews may ask for it at once.
_LARGE_AT_ONCE = 3

_GRACE_SECONDS = 5
# Events that have already arrived are read without waiting, so the loop has to give way itself.
# A review needs some ten turns of the event loop, and waits this long for each.
_TURN_SECONDS = 0.0005


def warnings_in(response: aiohttp.ClientResponse) -> list[str]:
    """The text of each Warning header, which is a quoted string."""
    headers = response.headers.getall("Warning", ())
    found = (re.fullmatch(r'299 \S+ "(.*)"', header) for header in headers)
    return [re.sub(r"\\(.)", r"\1", one[1]) for one in found if one]


class Client(Connection):
    """Use as an async context manager, from one of the `from_` constructors."""

    # The one that kubectl would use without -n, if the context or the pod gives one.
    namespace: str | None = None
    # Is told the size of each call's answer and each list's page, in the caller's context.
    count_bytes: Callable[[int], None] | None = None

    @classmethod
    async def from_kubeconfig(cls, path: Path | None = None, context: str | None = None) -> Self:
        """Without a path, reads `KUBECONFIG` or `~/.kube/config`."""
        from claimkeeper.kube import kubeconfig  # A replica has no use for it.

        chosen = kubeconfig.read_context(path, context)
        try:
            client = cls(await chosen.configuration(), headers=chosen.impersonation())
        except ClusterError:
            raise
        except Exception as error:  # The loader lets file and TLS errors through as they are.
            raise kubeconfig.unusable(path, error) from error
        client.namespace = chosen.namespace
        return client

    @classmethod
    async def from_environment(
        cls, context: str | None = None, kubeconfig: Path | None = None
    ) -> Self:
        """A pod's ServiceAccount, unless an argument or `KUBECONFIG` asks for a kubeconfig."""
        mounted = Path(os.environ.get("CLAIMKEEPER_SERVICE_ACCOUNT_DIR", SERVICE_ACCOUNT_DIR))
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and (mounted / "token").exists()
        if context or kubeconfig or os.environ.get("KUBECONFIG") or not in_pod:
            return await cls.from_kubeconfig(kubeconfig, context)
        configuration = Configuration()
        loader = InClusterConfigLoader(str(mounted / "token"), str(mounted / "ca.crt"))
        loader.load_and_set(configuration)
        client = cls(configuration, reload=lambda: loader.load_and_set(configuration))
        with suppress(FileNotFoundError):
            client.namespace = (mounted / "namespace").read_text().strip()
        return client

    async def call(self, method: str, path: str, body: object = None, **options: Any) -> Json:
        """One call, with the options of `open`. It is never retried."""
        async with self.open(method, path, body, **options) as response:
            text, content = b"", response.content
            # A ledger stays below this, so no verdict on small objects waits for a large one.
            while len(text) <= 4 * LARGE_BYTES:
                text += await content.read(LARGE_BYTES)
                if content.at_eof():
                    return await self._decoded(text)
            async with self._large_reads:
                return await self._decoded(text + await content.read())

    async def _decoded(self, text: bytes) -> Json:
        if self.count_bytes:
            self.count_bytes(len(text))
        return cast(Json, await decode(text))

    @cached_property
    def _large_reads(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_LARGE_AT_ONCE)

    async def find(self, path: str, **options: Any) -> Json | None:
        """The object, or None if it does not exist. Any other failure raises."""
        try:
            return await self.call("GET", path, **options)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def items(self, path: str, selector: str | None = None) -> list[Json]:
        return [item async for item in self.stream(path, selector)]

    async def stream(
        self,
        path: str,
        selector: str | None = None,
        *,
        since: int | None = None,
        accept: str = ANY_TYPE,
        metadata: Json | None = None,
        page_size: int | None = None,
    ) -> AsyncGenerator[Json]:
        """The items of a consistent list, in bounded memory. Other tasks get regular turns.

        With `since`, any state from that version on will do, so the server may use its cache.
        `metadata` is filled with the list's own, such as its resourceVersion, when the items end.
        An item with over 20,000 maps and lists may lack the `fieldsV1` of its `managedFields`.
        """
        selected = {"labelSelector": selector} if selector else {}
        query = {"limit": str(page_size or PAGE_SIZE)} | selected
        batches = self._batches(path, query, since, accept, {} if metadata is None else metadata)

        async def read() -> list[Json] | None:
            return await anext(batches, None)

        following = asyncio.create_task(read())
        try:
            while (batch := await following) is not None:
                # The server prepares the next batch while the caller works on this one.
                following = asyncio.create_task(read())
                for count, item in enumerate(batch):
                    if count % _ITEMS_PER_TURN == 0:
                        await asyncio.sleep(0)
                    yield item
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)
            await batches.aclose()

    async def _batches(
        self, path: str, query: dict[str, str], since: int | None, accept: str, metadata: Json
    ) -> AsyncGenerator[list[Json]]:
        position, throttled = _not_older_than(since), 0
        while True:
            params, own = query | position, Json()
            opening = self.open("GET", path, params=params, accept=accept, timeout=_STREAMING)
            try:
                async with opening as got, aclosing(decoding.batches(got.content, own)) as batches:
                    async for batch in batches:
                        yield batch
                    if self.count_bytes:
                        self.count_bytes(got.content.total_bytes)
            except ApiError as error:
                throttled += 1
                if error.code != 429 or throttled > _THROTTLED_TRIES:
                    raise
                await asyncio.sleep(error.retry_after or 1)
                continue
            if not own.get("continue"):
                metadata.update(own)
                return
            position, throttled = {"continue": own["continue"]}, 0


def _not_older_than(since: int | None) -> dict[str, str]:
    return {"resourceVersion": str(since), "resourceVersionMatch": "NotOlderThan"} if since else {}


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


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
