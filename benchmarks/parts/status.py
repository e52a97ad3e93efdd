"""How long a new domain takes to be Ready while more keep arriving."""

import asyncio
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import aiohttp
import orjson
import uvloop

from benchmarks import manifests
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import BIG
from benchmarks.traffic import status_code
from benchmarks.waiting import wait_for_quiet
from claimkeeper.kube.client import Client, Json
from claimkeeper.rules.takoform.kinds import Kind

_DOMAINS_A_SECOND = 20
_NAMESPACE = "arrivals"
# A domain that is not Ready this long after the last create counts with its wait until then.
_GRACE_SECONDS = 60


def measure(bench: Bench, found: Findings) -> None:
    (stage,) = bench.stages(bench.main)
    stage.add_namespaces([_NAMESPACE], tenant=BIG)
    names = manifests.fresh([_NAMESPACE], _DOMAINS_A_SECOND * bench.plan.arrival_seconds)
    bodies = [manifests.domain(*where) for where in names]
    stage.wait_for_long_lists()
    wait_for_quiet(bench.plan.patience_seconds)
    waits, never = stage.pool.submit(_time_to_ready, stage.box.plane.kubeconfig, bodies).result()

    found.wrong_answers = len(bodies) - len(waits)
    found.detail["time_to_ready"] = {
        "domains": len(bodies),
        "never_ready": never,
        "p50_s": round(statistics.median(waits), 3),
        "slowest_s": round(max(waits), 3),
    }
    what = f"**{_DOMAINS_A_SECOND} new domains a second**: slowest time to Ready"
    found.add(what, max(waits), "s", at_most=5)
    stage.remove(bodies)
    stage.settle()


def _time_to_ready(kubeconfig: Path, bodies: Sequence[Json]) -> tuple[list[float], int]:
    """The seconds that each stored domain took, and how many of them never got there."""
    return uvloop.run(_arrive(kubeconfig, bodies))


async def _arrive(kubeconfig: Path, bodies: Sequence[Json]) -> tuple[list[float], int]:
    sent: dict[str, float] = {}
    ready: dict[str, float] = {}

    async def create(body: Json, due: float) -> None:
        # Each is sent on time, however long the ones before it take.
        await asyncio.sleep(due - time.monotonic())
        if await status_code(client, manifests.create(body)) == 201:
            sent[body["metadata"]["name"]] = due

    async def follow(events: aiohttp.StreamReader) -> None:
        async for line in events:
            body = orjson.loads(line)["object"]
            if body["kind"] == "Status":
                raise RuntimeError(f"the watch failed: {body['message']}")
            conditions = body.get("status", {}).get("conditions", ())
            if any((one["type"], one["status"]) == ("Ready", "True") for one in conditions):
                ready.setdefault(body["metadata"]["name"], time.monotonic())
        raise RuntimeError("the watch ended early")

    path, watch = Kind.DOMAIN.path(_NAMESPACE), {"watch": "true", "resourceVersion": "0"}
    async with (
        await Client.from_kubeconfig(kubeconfig) as client,
        client.open("GET", path, params=watch, timeout=600) as response,
        asyncio.TaskGroup() as tasks,
    ):
        following, began = tasks.create_task(follow(response.content)), time.monotonic()
        await asyncio.gather(
            *(create(body, began + n / _DOMAINS_A_SECOND) for n, body in enumerate(bodies))
        )
        give_up = time.monotonic() + _GRACE_SECONDS
        while (missing := sent.keys() - ready.keys()) and time.monotonic() < give_up:
            await asyncio.sleep(0.1)
        following.cancel()
    return [ready.get(name, give_up) - due for name, due in sent.items()], len(missing)
