"""How long `claimkeeper list` takes on the large cluster of `claims`."""

import json
import sys
import time

from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import MIXED, Setup


def measure(bench: Bench, found: Findings) -> None:
    """JSON is the slowest form to write."""
    count = bench.plan.ingresses[1]
    (stage,) = bench.stages(Setup(count, MIXED))
    began = time.monotonic()
    output = stage.box.run(sys.executable, "-m", "claimkeeper", "list", "--output=json")
    seconds = time.monotonic() - began
    routes = (route for name in json.loads(output)["names"] for route in name["routes"])
    if len({(one["kind"], one["namespace"], one["name"]) for one in routes}) < count:
        raise RuntimeError(f"`list` shows fewer than the {count:,} stored routes")
    found.add(f"`list` of {count:,} routes in a cluster", seconds, "s", at_most=30)
