"""What a create costs, beside a webhook that does nothing, the floor and release 0.3.0."""

import statistics

from benchmarks.baselines import DO_NOTHING, FLOOR, SERVERS
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import INGRESS, Setup
from benchmarks.turns import CLAIMKEEPER, Case, creates, ingress_creates, interleave, take_turns
from tests.support import releases

_TARGET = 1.6


def measure(bench: Bench, found: Findings) -> None:
    plan, setup = bench.plan, Setup(bench.plan.ingresses[0], INGRESS)
    # The baselines have a cluster without claimkeeper, whose watch would otherwise slow them down.
    # The cluster of domains starts now, so that its wait for a list passes meanwhile.
    bare, old, new, main = bench.stages(
        setup._replace(replicas=0), setup._replace(released=True), setup, bench.main
    )
    if (ages := releases.ages(old.box) + releases.ages(new.box)) != ["old", "new"]:
        raise RuntimeError(f"the replicas to compare are {ages}")
    # Twice the usual samples, since these targets allow so small a difference.
    count, crowd = 2 * plan.creates, plan.rounds * plan.long_turn

    bench.say("Taking turns with Ingresses")
    cases = {server: ingress_creates(bare, count, server) for server in SERVERS}
    cases[CLAIMKEEPER] = ours = ingress_creates(new, count)
    released = ingress_creates(old, count, request="create on release 0.3.0")
    interleave([*cases.values(), released])
    drifts = [_compare("An Ingress create", cases, found)]
    found.record([released])
    found.add("Its p50 over release 0.3.0's", ours.p50 / released.p50, at_most=1.05)
    bench.stages(bare.setup, new.setup, main.setup)
    nothing = ingress_creates(bare, crowd, DO_NOTHING, clients=plan.crowd)
    _throughput(nothing, ingress_creates(new, crowd, clients=plan.crowd), 0.5, found)

    bench.stages(main.setup)
    bench.say("Taking turns with domains")
    cases = {server: creates(main, count, server) for server in (*SERVERS, CLAIMKEEPER)}
    with main.status_paused():
        interleave(list(cases.values()))
    drifts.append(_compare("A domain create", cases, found))
    nothing = creates(main, crowd, DO_NOTHING, clients=plan.crowd)
    _throughput(nothing, creates(main, crowd, clients=plan.crowd), 0.6, found)
    found.add(
        "Those ratios' change from the run's first half to its second", max(drifts), "%", at_most=5
    )


def _compare(title: str, cases: dict[str, Case], found: Findings) -> float:
    """Returns by how many percent the ratio differs between the two halves of the samples."""
    found.record(cases.values())
    ours, nothing = cases[CLAIMKEEPER], cases[DO_NOTHING]
    floor = cases[FLOOR].p50 / nothing.p50
    found.add(f"**{title}**: p50", ours.p50, "ms")
    found.add("Over the do-nothing p50", ours.p50 / nothing.p50, at_most=_TARGET, floor=floor)
    found.add("The floor over the do-nothing p50", floor)
    found.add("A replica's processor time", ours.cpu_ms["replicas"], "ms")
    middle = len(ours.milliseconds) // 2
    halves = [
        statistics.median(ours.milliseconds[half]) / statistics.median(nothing.milliseconds[half])
        for half in (slice(middle), slice(middle, None))
    ]
    return 100 * (max(halves) / min(halves) - 1)


def _throughput(nothing: Case, ours: Case, target: float, found: Findings) -> None:
    take_turns([nothing, ours], ours.stage.plan.rounds)
    found.record([nothing, ours])
    what = f"Throughput ({ours.per_second:.0f} a second) over the do-nothing one"
    found.add(what, ours.per_second / nothing.per_second, at_least=target)
