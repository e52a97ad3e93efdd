"""Cases that are compared with one another take turns.

A machine's speed drifts from one tenth of a second to the next. Turns that are shorter than that
cancel the drift, so a small difference between two servers shows the same way in every run.
"""

import random
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import partial

from benchmarks import manifests
from benchmarks.stage import BIG, Stage
from benchmarks.traffic import send_in_order
from benchmarks.waiting import wait_for_quiet
from claimkeeper.kube.client import Json

CLAIMKEEPER, CREATE = "claimkeeper", "create"
# Of interleaved cases. The first request of a turn is not timed: it meets what another case left to
# do, such as a watch's event. Each later one meets what its own case left.
_REQUESTS_A_TURN = 4


@dataclass(eq=False)
class Case:
    """One kind of request to one server, and its samples from all of its turns."""

    stage: Stage
    bodies: Sequence[Json]
    _: KW_ONLY
    server: str = CLAIMKEEPER
    request: str = CREATE
    clients: int = 1
    expected_code: int = 201
    # What runs during each of its turns.
    beside: Callable[[], AbstractContextManager[object]] = nullcontext

    milliseconds: list[float] = field(default_factory=list, init=False)
    unexpected: Counter[int] = field(default_factory=Counter, init=False)
    turn_seconds: list[float] = field(default_factory=list, init=False)
    cpu_seconds: Counter[str] = field(default_factory=Counter, init=False)
    # Turns that were meant to begin on a quiet machine, and did not.
    busy_starts: int = field(default=0, init=False)

    @property
    def p50(self) -> float:
        return statistics.median(self.milliseconds)

    @property
    def p99(self) -> float:
        return sorted(self.milliseconds)[int(len(self.milliseconds) * 0.99)]

    @property
    def per_second(self) -> float:
        return (len(self.milliseconds) - self.unexpected.total()) / sum(self.turn_seconds)

    @property
    def cpu_ms(self) -> dict[str, float]:
        count = len(self.bodies)
        return {part: round(1000 * used / count, 2) for part, used in self.cpu_seconds.items()}

    def take_turn(self, bodies: Sequence[Json]) -> None:
        """Leaves the cluster as it was, so that no status is written during the next turn."""
        stage, requests = self.stage, list(map(manifests.create, bodies))
        if self.clients > 1 or not self.turn_seconds:
            self.busy_starts += not wait_for_quiet(stage.plan.patience_seconds)
        with self.beside():
            self.cpu_seconds.subtract(stage.cpu_seconds())
            timings = stage.send(requests, self.clients)
            self.cpu_seconds.update(stage.cpu_seconds())
        self.milliseconds += timings.milliseconds
        self.turn_seconds.append(timings.seconds)
        self.clear_up(bodies, timings.codes)

    def clear_up(self, bodies: Sequence[Json], codes: Sequence[int]) -> None:
        self.unexpected.update(code for code in codes if code != self.expected_code)
        if self.unexpected and self.server != CLAIMKEEPER:
            raise RuntimeError(f"the baseline '{self.server}' answered {dict(self.unexpected)}")
        if 201 in codes:
            self.stage.remove(bodies)
            self.stage.settle()

    def summary(self) -> Json:
        count = len(self.milliseconds)
        return self.stage.setup._asdict() | {
            "server": self.server,
            "request": self.request,
            "namespaces": len({body["metadata"]["namespace"] for body in self.bodies}),
            "clients": self.clients,
            "requests": count,
            "unexpected": dict(self.unexpected),
            "p50_ms": round(self.p50, 2),
            "p99_ms": round(self.p99, 2),
            "max_ms": round(max(self.milliseconds), 2),
            "per_second": round(self.per_second, 1) if self.turn_seconds else None,
            "turn_seconds": [round(seconds, 3) for seconds in self.turn_seconds],
            "cpu_ms": self.cpu_ms,
            "busy_starts": self.busy_starts,
        }


def creates(
    stage: Stage,
    count: int,
    server: str = CLAIMKEEPER,
    namespaces: Sequence[str] = (BIG,),
    **options: object,
) -> Case:
    """Of new domains, which for a baseline are of its twin of the CRD."""
    new = manifests.domain if server == CLAIMKEEPER else partial(manifests.domain_for, server)
    bodies = [new(*where) for where in manifests.fresh(namespaces, count)]
    return Case(stage, bodies, server=server, **options)


def ingress_creates(stage: Stage, count: int, server: str = CLAIMKEEPER, **options: object) -> Case:
    new = manifests.ingress if server == CLAIMKEEPER else partial(manifests.ingress_for, server)
    bodies = [new(*where) for where in manifests.fresh(stage.small, count)]
    return Case(stage, bodies, server=server, **options)


def interleave(cases: Sequence[Case]) -> None:
    """For latency. One client gives every case a few requests, over and over, in a random order.

    Processor time is told only of a replica that serves one of the cases.
    """
    plan, order = cases[0].stage.plan, random.Random(0)
    served = Counter(case.stage for case in cases if case.server == CLAIMKEEPER)
    alone = [case for case in cases if case.server == CLAIMKEEPER and served[case.stage] == 1]
    for stage in served:
        stage.wait_for_long_lists()
    wait_for_quiet(plan.patience_seconds)
    size = len(cases[0].bodies) // plan.rounds
    for first in range(0, size * plan.rounds, size):
        bodies = {case: case.bodies[first : first + size] for case in cases}
        sent = [
            (case, position, body)
            for start in range(0, size, _REQUESTS_A_TURN)
            for case in order.sample(cases, len(cases))
            for position, body in enumerate(bodies[case][start : start + _REQUESTS_A_TURN])
        ]
        requests = [(one.stage.box.plane.kubeconfig, manifests.create(it)) for one, _, it in sent]
        for case in alone:
            case.cpu_seconds["replicas"] -= case.stage.cpu_seconds()["replicas"]
        timings = cases[0].stage.pool.submit(send_in_order, requests).result()
        for case in alone:
            case.cpu_seconds["replicas"] += case.stage.cpu_seconds()["replicas"]
        codes: dict[Case, list[int]] = {case: [] for case in cases}
        answers = zip(sent, timings.codes, timings.milliseconds, strict=True)
        for (case, position, _), code, milliseconds in answers:
            codes[case].append(code)
            if position:
                case.milliseconds.append(milliseconds)
        for case in cases:
            case.clear_up(bodies[case], codes[case])


def take_turns(cases: Sequence[Case], turns: int) -> None:
    """For crowds and floods. The order is reversed each time, so that a drift favours no case."""
    for stage in {case.stage for case in cases}:
        stage.wait_for_long_lists()
    for turn in range(turns):
        for case in reversed(cases) if turn % 2 else cases:
            size = len(case.bodies) // turns
            case.take_turn(case.bodies[turn * size : (turn + 1) * size])
