"""The route rule among mixed kinds, wildcards and claims: latency and memory."""

from itertools import cycle

from benchmarks import manifests, mixed
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import MIXED, Setup, Stage
from benchmarks.turns import Case, ingress_creates, take_turns
from tests.support import routes

_RIVAL = "rival"


def measure(bench: Bench, found: Findings) -> None:
    plan = bench.plan
    few, many = plan.ingresses
    stages = bench.stages(Setup(few, MIXED), Setup(many, MIXED))
    large, count = stages[-1], plan.short_turns * plan.short_turn
    large.add_namespaces([_RIVAL])
    stored = f"{many:,} routes, {mixed.zones(large):,} wildcards and as many claims"

    bench.say("Taking turns among routes of mixed kinds")
    take_turns(cases := [ingress_creates(stage, count) for stage in stages], plan.short_turns)
    found.record(cases)
    small, ours = (case.p50 for case in cases)
    what = f"An Ingress create with {stored}: p50 over that with {few:,} routes"
    found.add(what, ours / small, at_most=1.2)

    bench.stages(large.setup)
    exact = _refusals(large, count // 2, f"www.stored-0.{manifests.ZONE}")
    wildcard = _refusals(large, count // 2, f"*.{manifests.ZONE}")
    take_turns([exact, wildcard], plan.short_turns)
    found.record([exact, wildcard])
    what = f"Refusing a wildcard over the names of {many:,} routes: p50 over an exact name's"
    found.add(what, wildcard.p50 / exact.p50, at_most=1.5)

    bench.say("Taking turns on claims and loans")
    _on_claims(large, count, found)
    found.add(f"A replica's peak memory with {stored}", large.peak_mebibytes(), "MiB", at_most=256)
    if conflicts := large.metrics()[0]["claimkeeper_route_conflicts"]:
        raise RuntimeError(f"{conflicts:g} stored hostnames are in conflict, and none should be")


def _refusals(stage: Stage, count: int, hostname: str) -> Case:
    bodies = [routes.ingress(*where, hostname) for where in manifests.fresh([_RIVAL], count)]
    return Case(stage, bodies, request=f"refusal of {hostname}", expected_code=400)


def _on_claims(stage: Stage, count: int, found: Findings) -> None:
    """A borrower's Ingress is smaller, so it is compared with one of its own shape."""
    plain = ingress_creates(stage, count, request="create on no claim")
    bodies = [
        manifests.confined_ingress(namespace, name, f"{name}.{manifests.ZONE}")
        for namespace, name in manifests.fresh(stage.small, count)
    ]
    confined = Case(stage, bodies, request="create of a borrower's shape on no claim")
    resting = {grant: _resting_on(stage, count, grant) for grant in mixed.Grant}
    take_turns(cases := [plain, *resting.values(), confined], stage.plan.short_turns)
    found.record(cases)
    for grant, case in resting.items():
        baseline = confined if grant is mixed.Grant.LOAN else plain
        what = f"A {case.request}, with {mixed.zones(stage):,} claims: p50 over one on no claim"
        found.add(what, case.p50 / baseline.p50, at_most=1.4)


def _resting_on(stage: Stage, count: int, grant: mixed.Grant) -> Case:
    zones = cycle(number for number in range(mixed.zones(stage)) if mixed.grant(number) is grant)
    bodies = [
        mixed.resting_on(stage, next(zones), name) for _, name in manifests.fresh([""], count)
    ]
    return Case(stage, bodies, request=f"create on {grant}")
