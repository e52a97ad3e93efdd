"""Latency, memory and start-up as the number of stored domains grows."""

from benchmarks import manifests
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.parts import claims
from benchmarks.stage import BIG, Setup, Stage
from benchmarks.turns import Case, creates, interleave


def measure(bench: Bench, found: Findings) -> None:
    few, _, many = bench.plan.domains
    # The large one is set up alone, so that nothing else runs while its replica starts.
    (large,) = bench.stages(Setup(many))
    # The next part's clusters fill, and wait for their lists, while this one waits for its own.
    ahead = claims.setups(bench.plan) if "claims" in bench.parts else ()
    small, *_ = bench.stages(Setup(few), large.setup, *ahead)
    for stage in bench.stages(small.setup, large.setup, *ahead):
        stage.wait_for_long_lists()

    bench.say("Taking turns between the sizes")
    count = bench.plan.creates // 2
    pairs = [[make(one, count) for one in (small, large)] for make in (creates, _refusals, _firsts)]
    interleave(cases := [case for pair in pairs for case in pair])
    found.record(cases)
    what = f"**{many:,} domains** over {few:,}: the p50 that grows most"
    found.add(what, max(big.p50 / little.p50 for little, big in pairs), at_most=1.2)

    bench.say("Relisting in the large cluster")
    found.detail["peak MiB"] = {
        "with few": round(small.peak_mebibytes()),
        "before the relist": round(large.peak_mebibytes()),
    }
    bench.stages(large.setup, *ahead)
    large.relist()
    found.add("A replica's peak memory", large.peak_mebibytes(), "MiB", at_most=230)
    found.add("Its time to ready", large.first_start_seconds, "s", at_most=60)


def _refusals(stage: Stage, count: int) -> Case:
    taken = manifests.domain(BIG, "stored-0")["spec"]["hostname"]
    bodies = [manifests.domain(*where, taken) for where in manifests.fresh([BIG], count)]
    return Case(stage, bodies, request="refusal", expected_code=400)


def _firsts(stage: Stage, count: int) -> Case:
    stage.add_namespaces(tenants := [f"first-{number}" for number in range(count)])
    return creates(stage, count, namespaces=tenants, request="tenant's first domain")
