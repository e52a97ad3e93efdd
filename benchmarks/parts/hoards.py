"""What a namespace that stores all that it can does to a bystander, and to a replica's memory."""

import asyncio
import time
from pathlib import Path

import uvloop

from benchmarks import bystander, manifests, staging
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.shapes import bare
from benchmarks.stage import BIG, Setup, Stage
from benchmarks.traffic import Request
from benchmarks.waiting import wait_for_quiet
from claimkeeper.kube.client import Client, Json
from claimkeeper.rules.routes.rule import DEFAULT_MAX_HOSTNAMES, MAX_ADDED
from tests.support.api import Api, path_of
from tests.support.replicas import bypassed

_FIRST, _SECOND, _FULL = "first", "second", "full"
# The namespace whose Event has to pass the stored conflicts.
_WAITING = "waiting"
_EVENT_SECONDS = 60


def measure(bench: Bench, found: Findings) -> None:
    (stage,) = bench.stages(Setup(bench.plan.domains[0], replicas=2, with_routes=True))
    stage.add_namespaces([_FIRST, _SECOND, _FULL, _WAITING])
    staging.warm_up(stage, manifests.ingress, [BIG])
    _beside_conflicts(stage, found)

    bench.say("Filling a namespace's limit of hostnames")
    count = 2 if stage.plan.quick else DEFAULT_MAX_HOSTNAMES // MAX_ADDED
    stage.admit([_long_names(number) for number in range(count)], 2)
    codes = stage.send([manifests.create(_long_names(count + n)) for n in range(4)], 1).codes
    if codes[-1] != 400 and not stage.plan.quick:
        raise RuntimeError(f"{_FULL} did not reach its limit of hostnames: {codes}")
    found.detail["seconds to ready at the limit"] = round(stage.seconds_to_ready(), 1)
    wait_for_quiet(stage.plan.patience_seconds)
    what = (
        "A replica's peak memory at start, with a namespace at its limit of the longest hostnames"
    )
    found.add(what, stage.peak_mebibytes(starts=2), "MiB", at_most=bystander.MEBIBYTES)


def _beside_conflicts(stage: Stage, found: Findings) -> None:
    """They are timed while they are new, which is long before the list that follows a bypass."""
    numbers = range(2 if stage.plan.quick else 50)
    quiet = bystander.take_turn(stage, stage.plan.scene_seconds / 2)
    event = stage.pool.submit(_event_delay, stage.box.plane.kubeconfig)
    with Api(stage.box.environment()) as api, bypassed(stage.box, api):
        for owner in (_FIRST, _SECOND):
            stage.admit([_many_names(owner, number) for number in numbers], 4)
        for owner in (_FIRST, _WAITING):
            stage.admit([bare(owner, "one", ["one.example.com"])], 1)
    beside = bystander.take_turn(stage, stage.plan.scene_seconds)

    title = f"{len(numbers) * MAX_ADDED:,} stored conflicts"
    found.wrong_answers = sum(quiet.lost.values()) + sum(beside.lost.values())
    ratio = max(p50 / quiet.p50_ms[kind] for kind, p50 in beside.p50_ms.items())
    what = f"A bystander beside {title}: p50 over its quiet p50"
    found.add(what, ratio, at_most=bystander.SLOWDOWN)
    found.add(f"Delay of another namespace's Event beside {title}", event.result(), "s")
    paths = (path_of(_many_names(owner, 0), named=False) for owner in (_FIRST, _SECOND))
    stage.must([Request("DELETE", path) for path in paths])


def _many_names(namespace: str, number: int) -> Json:
    hostnames = [f"h{n}.many-{number}.example.com" for n in range(MAX_ADDED)]
    return bare(namespace, f"many-{number}", hostnames)


def _long_names(number: int) -> Json:
    """Each of 251 characters."""
    rest = ".".join(["a" * 63] * 3)
    hostnames = [f"{f'h{number}-{n}':x<59}.{rest}" for n in range(MAX_ADDED)]
    return bare(_FULL, f"long-{number}", hostnames)


def _event_delay(kubeconfig: Path) -> float:
    """From when the waiting namespace has its route until it has an Event."""

    async def first_seen(client: Client, path: str, seconds: float) -> float:
        async with asyncio.timeout(seconds):
            while not (await client.call("GET", path))["items"]:
                await asyncio.sleep(0.1)
        return time.monotonic()

    async def delay() -> float:
        async with await Client.from_kubeconfig(kubeconfig) as client:
            routes = f"/apis/networking.k8s.io/v1/namespaces/{_WAITING}/ingresses"
            events = f"/api/v1/namespaces/{_WAITING}/events?fieldSelector=reason=HostnameConflict"
            stored = await first_seen(client, routes, 120)
            return await first_seen(client, events, _EVENT_SECONDS) - stored

    return uvloop.run(delay())
