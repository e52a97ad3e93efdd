"""How long `claimkeeper check` takes, with no cluster."""

from benchmarks import check
from benchmarks.bench import Bench
from benchmarks.figures import Findings


def measure(bench: Bench, found: Findings) -> None:
    bench.close()
    found.detail["check"] = timed = check.measure(bench.plan.quick)
    small, large = timed["sizes"]
    found.add("`check`: start-up", timed["startup_seconds"], "s", at_most=1)
    found.add(f"`check` of {small['objects']:,} objects", small["seconds"], "s", at_most=5)
    what = f"`check` of {large['objects']:,} objects, over the row above"
    found.add(what, large["seconds"] / small["seconds"], at_most=12)
    found.detail["check_repository"] = timed = check.measure_repository(bench.plan.quick)
    what = f"`check` of {timed['kustomizations']} kustomizations and {timed['charts']} charts"
    found.add(what, timed["seconds"], "s", at_most=60)
