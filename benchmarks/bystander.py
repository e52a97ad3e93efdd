"""A namespace that creates Ingresses and domains at an even pace, alone and beside a scene."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks import manifests, staging
from benchmarks.flood import abort_writes, forget_aborted
from benchmarks.scenes import Manner, Scene
from benchmarks.stage import BIG, Stage
from benchmarks.traffic import Request, Timings, send
from benchmarks.waiting import wait_for, wait_for_quiet
from claimkeeper.kube.client import Json
from tests.support import routes
from tests.support.api import Api, path_of

# The targets: for its p50 over its quiet p50, and for a replica's peak memory.
SLOWDOWN, MEBIBYTES = 3, 320
_KINDS = {"Ingress": manifests.ingress, "domain": manifests.domain}
# Without a pace, most samples would come from the moments at which the scene rests.
_PAUSE_SECONDS = 0.05


class Turn(NamedTuple):
    # By kind.
    p50_ms: dict[str, float]
    max_ms: float
    writes: int
    # By the answer that they got.
    lost: dict[int, int]
    stayed_ready: bool


def take_turn(stage: Stage, seconds: float) -> Turn:
    running, pods, ready = stage.box.directory / "bystanding", stage.box.node.replicas, True
    job = stage.pool.submit(_write, stage.box.plane.kubeconfig, running)
    try:
        wait_for(lambda: running.exists() or job.done(), "the bystander to begin")
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            ready &= all(pod.ready and pod.starts == 1 for pod in pods)
            time.sleep(0.1)
    finally:
        running.unlink(missing_ok=True)
    timings = job.result()
    times = timings.milliseconds
    # A write that outlasts the turn leaves the other kind without a sample.
    p50 = {kind: statistics.median(times[n::2] or times) for n, kind in enumerate(_KINDS)}
    lost = Counter(code for code in timings.codes if code != 201)
    return Turn(p50, max(times), len(times), dict(lost), ready)


def prepare(stage: Stage) -> None:
    """Gives a stage of domains and routes every other kind that is judged."""
    files = (staging.ROOT / "crds").glob("*hostnameclaims.yaml")
    with Api(stage.box.environment()) as api:
        routes.install_crds(api, *(yaml.safe_load(file.read_text()) for file in files))
        routes.install_all_crds(api)
    staging.warm_up(stage, manifests.ingress, [BIG])


def play(stage: Stage, scene: Scene) -> Json:
    """The bystander's turns alone and beside the scene, whose namespaces are in its tenant."""
    plan, sites = stage.plan, scene.sites()
    made = [scene.shape(site) for site in sites]
    # Only a shape that stores something first uses its second namespace.
    owners = [*sites, *(site._replace(namespace=site.other) for site in sites if made[0].stored)]
    stage.add_namespaces([owner.namespace for owner in owners], tenant=BIG)
    wait_for_quiet(plan.patience_seconds)
    quiet = take_turn(stage, plan.scene_seconds / 3)
    stored = [body for writes in made for group in writes.stored for body in group]
    try:
        for groups in zip(*(writes.stored for writes in made), strict=True):
            stage.admit([body for group in groups for body in group], 4)
        if scene.manner is Manner.ABORTED:
            abort_writes(stage, [owner.probe() for owner in owners])
            # A crowd needs longer than a turn to fill a ledger at the load's pace.
            stage.send(list(islice(scene.load(), 8 * (len(sites) - 1))), 64)
        held = _held_back(stage)
        with _beside(stage, scene) as answers:
            before, began = stage.cpu_seconds(), time.monotonic()
            loaded = take_turn(stage, plan.scene_seconds)
            after, seconds = stage.cpu_seconds(), time.monotonic() - began
    finally:
        _clear(stage, scene, [*stored, *(owner.probe() for owner in owners)])
    return {
        "quiet": quiet._asdict(),
        "beside": loaded._asdict(),
        "ratios": {kind: p50 / quiet.p50_ms[kind] for kind, p50 in loaded.p50_ms.items()},
        "answers to the load": dict(answers),
        "held back": _held_back(stage) - held,
        "cores": {name: round((after[name] - before[name]) / seconds, 2) for name in before},
        "peak_mebibytes_so_far": peak_mebibytes(stage),
    }


def peak_mebibytes(stage: Stage) -> float:
    return max(map(stage.peak_mebibytes, range(stage.setup.replicas)))


def _held_back(stage: Stage) -> float:
    return sum(one["claimkeeper_held_back_reviews_total"] for one in stage.metrics())


def _clear(stage: Stage, scene: Scene, bodies: list[Json]) -> None:
    if scene.manner is Manner.ABORTED:
        forget_aborted(stage)
        for new in _KINDS.values():
            stage.admit([new(*where) for where in manifests.fresh([BIG], 4)], 1)
    if scene.manner is not Manner.ABORTED or len(bodies) > scene.namespaces:
        stage.must([Request("DELETE", path) for path in {path_of(one, False) for one in bodies}])


@contextmanager
def _beside(stage: Stage, scene: Scene) -> Iterator[Counter[int]]:
    """Runs the scene's load. Its answers are counted when it ends."""
    codes, running = Counter[int](), stage.box.directory / "loading"
    job = stage.pool.submit(_load, stage.box.plane.kubeconfig, scene, running)
    try:
        wait_for(lambda: running.exists() or job.done(), "the load to begin")
        yield codes
    finally:
        running.unlink(missing_ok=True)
        codes.update(job.result().codes)


def _write(kubeconfig: Path, running: Path) -> Timings:
    def requests() -> Iterator[Request]:
        for where in manifests.fresh([BIG], 1000):
            yield from (manifests.create(new(*where)) for new in _KINDS.values())

    return send(kubeconfig, requests(), 1, running, _PAUSE_SECONDS)


def _load(kubeconfig: Path, scene: Scene, running: Path) -> Timings:
    clients, pause = scene.pace()
    # The limit ends a load that nobody is left to stop. No turn comes near it.
    return send(kubeconfig, islice(scene.load(), 5000), clients, running, pause)
