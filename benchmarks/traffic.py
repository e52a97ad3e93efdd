"""The clients. They run in a process of their own, so that nothing shares their interpreter."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import orjson
import uvloop

from claimkeeper.kube.client import MERGE_PATCH, Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError


class Request(NamedTuple):
    method: str
    path: str
    # Bytes are JSON that is already written out.
    body: Json | bytes | None = None


@dataclass
class Timings:
    milliseconds: list[float] = field(default_factory=list)
    codes: list[int] = field(default_factory=list)
    # Which request each answer is to.
    positions: list[int] = field(default_factory=list)
    seconds: float = 0


def send(
    kubeconfig: Path,
    requests: Iterable[Request],
    clients: int,
    running: Path | None = None,
    pause: float = 0,
) -> Timings:
    """Each client sends its next request as soon as it has an answer, and never retries.

    It ends when the requests are used up. If `running` is given, it creates that file as it begins,
    and also ends when the file is deleted. A client's requests begin at least `pause` apart.
    """
    return uvloop.run(_send(kubeconfig, requests, clients, running, pause))


def send_in_order(requests: Sequence[tuple[Path, Request]]) -> Timings:
    """One at a time, each to the cluster of its kubeconfig."""
    return uvloop.run(_send_in_order(requests))


async def status_code(client: Client, request: Request) -> int:
    """599 stands for no answer."""
    method, path, body = request
    content = orjson.Fragment(body) if isinstance(body, bytes) else body
    type_ = MERGE_PATCH if method == "PATCH" else "application/json"
    try:
        async with client.open(method, path, content, content_type=type_, timeout=60) as response:
            await response.read()
            return response.status
    except ClusterError as error:
        return error.code if isinstance(error, ApiError) else 599


async def _send(
    kubeconfig: Path, requests: Iterable[Request], clients: int, running: Path | None, pause: float
) -> Timings:
    timings, remaining = Timings(), enumerate(requests)

    async def one_client(client: Client) -> None:
        for position, request in remaining:
            began = time.perf_counter()
            code = await status_code(client, request)
            timings.milliseconds.append(1000 * (time.perf_counter() - began))
            timings.codes.append(code)
            timings.positions.append(position)
            if pause:
                await asyncio.sleep(max(0, began + pause - time.perf_counter()))
            if running and not running.exists():
                return

    async with await Client.from_kubeconfig(kubeconfig) as client:
        # Connections are opened before the clock starts.
        await asyncio.gather(*(client.call("GET", "/version") for _ in range(clients)))
        if running:
            running.touch()
        began = time.perf_counter()
        await asyncio.gather(*(one_client(client) for _ in range(clients)))
        timings.seconds = time.perf_counter() - began
    return timings


async def _send_in_order(requests: Sequence[tuple[Path, Request]]) -> Timings:
    timings = Timings()
    async with AsyncExitStack() as stack:
        clients = {
            kubeconfig: await stack.enter_async_context(await Client.from_kubeconfig(kubeconfig))
            for kubeconfig in {kubeconfig for kubeconfig, _ in requests}
        }
        for kubeconfig, request in requests:
            began = time.perf_counter()
            timings.codes.append(await status_code(clients[kubeconfig], request))
            timings.milliseconds.append(1000 * (time.perf_counter() - began))
    return timings
