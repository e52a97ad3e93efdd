"""What a flood of aborted writes does to another tenant, and to its own tenant's namespaces."""

from benchmarks import manifests
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.flood import Flood, forget_aborted
from benchmarks.turns import creates, take_turns

_TENANT, _SIBLING = "flood", "sibling"


def measure(bench: Bench, found: Findings) -> None:
    plan, (stage,) = bench.plan, bench.stages(bench.main)
    stage.add_namespaces([_TENANT, _SIBLING], tenant=_TENANT)
    stage.wait_for_guarantee()  # First, or the flood's entries expire meanwhile.
    flood = Flood(stage, _TENANT, manifests.domain)
    flood.fill_ledger()

    # claimkeeper holds each write of the flood for a second, so a turn has to last a few of those.
    count = plan.rounds * 4 * plan.short_turn
    calm = creates(stage, count)
    flooded = creates(stage, count, request="create beside a flood", beside=flood.running)
    take_turns([calm, flooded], plan.rounds)
    sibling = creates(
        stage,
        plan.long_turn,
        namespaces=[_SIBLING],
        request="create beside a flood in its tenant",
        clients=8,
        beside=flood.running,
    )
    take_turns([sibling], 1)
    forget_aborted(stage)

    found.record([calm, flooded, sibling])
    found.detail["answers to the flood"] = dict(flood.codes)
    what = "A create beside another tenant's flood of aborted writes: p50 over that without"
    found.add(what, flooded.p50 / calm.p50, at_most=2)
    refused = flooded.unexpected.total() + sibling.unexpected.total()
    found.add("Creates that the flood keeps out, in its own tenant or another", refused, at_most=0)
