"""The route rule among mixed kinds, wildcards and claims: latency and memory."""

from itertools import cycle

from benchmarks import manifests, mixed
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.plan import Plan
from benchmarks.stage import MIXED, Setup, Stage
from benchmarks.turns import Case, ingress_creates, interleave
from tests.support import routes

_RIVAL = "rival"
_TARGETS = {mixed.Grant.BY_NAME: 1.3, mixed.Grant.BY_LABEL: 1.3, mixed.Grant.LOAN: 1.4}


def setups(plan: Plan) -> list[Setup]:
    return [Setup(stored, MIXED) for stored in plan.ingresses]


def measure(bench: Bench, found: Findings) -> None:
    few, many = bench.plan.ingresses
    _, large = stages = bench.stages(*setups(bench.plan))
    count = bench.plan.creates
    large.add_namespaces([_RIVAL])

    bench.say("Taking turns among routes of mixed kinds")
    small, ours = (ingress_creates(stage, count) for stage in stages)
    exact = _refusals(large, count, f"www.stored-0.{manifests.ZONE}")
    wildcard = _refusals(large, count, f"*.{manifests.ZONE}")
    interleave(cases := [small, ours, exact, wildcard])
    found.record(cases)
    what = f"**{many:,} routes and {mixed.zones(large):,} claims** over {few:,} routes: create p50"
    found.add(what, ours.p50 / small.p50, at_most=1.2)
    what = "Refusing a wildcard above them all, over an exact name"
    found.add(what, wildcard.p50 / exact.p50, at_most=1.5)

    bench.stages(large.setup)
    bench.say("Taking turns on claims and loans")
    _on_claims(large, count, found)
    found.add("A replica's peak memory", large.peak_mebibytes(), "MiB", at_most=256)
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
    interleave(cases := [plain, *resting.values(), confined])
    found.record(cases)
    for grant, case in resting.items():
        baseline = confined if grant is mixed.Grant.LOAN else plain
        found.add(
            f"A {case.request}, over a plain one", case.p50 / baseline.p50, at_most=_TARGETS[grant]
        )


def _resting_on(stage: Stage, count: int, grant: mixed.Grant) -> Case:
    zones = cycle(number for number in range(mixed.zones(stage)) if mixed.grant(number) is grant)
    bodies = [
        mixed.resting_on(stage, next(zones), name) for _, name in manifests.fresh([""], count)
    ]
    return Case(stage, bodies, request=f"create by {grant}")
