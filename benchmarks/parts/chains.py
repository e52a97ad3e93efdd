"""Consumers that join or close a long chain of dead-letter queues."""

import time
from itertools import pairwise

from benchmarks import manifests
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import Stage
from benchmarks.turns import Case, interleave, take_turns
from claimkeeper.ledger.door import ALONE_SECONDS


def measure(bench: Bench, found: Findings) -> None:
    plan, (stage,) = bench.plan, bench.stages(bench.main)
    few, many = plan.chains
    short, long = (_onto_chain(stage, n, plan.creates // 2) for n in plan.chains)
    closing = manifests.consumer(f"chain-{many}", f"q{many - 1}", "q0")
    cycle = Case(stage, [closing] * 2 * plan.rounds, request="cycle", expected_code=400)
    stage.settle()
    interleave([short, long])
    # Each refusal lists the chain. Beside another writer, the namespace would wait for its share.
    time.sleep(ALONE_SECONDS)
    take_turns([cycle], 1)
    found.record([short, long, cycle])
    what = f"**A chain of {many:,} queues** over one of {few}: p50 of joining it"
    found.add(what, long.p50 / short.p50, at_most=1.5)
    slowest = max(cycle.milliseconds) / 1000
    found.add(
        "Slowest refusal to close it into a cycle, on an idle replica", slowest, "s", at_most=1
    )


def _onto_chain(stage: Stage, length: int, count: int) -> Case:
    """Stores a chain from q0, and spare queues whose consumers will feed it."""
    stage.add_namespaces([namespace := f"chain-{length}"])
    chain, feeders = [f"q{n}" for n in range(length)], [f"feeder-{n}" for n in range(count)]
    stage.store([manifests.queue(namespace, name) for name in chain + feeders])
    stage.store([manifests.consumer(namespace, *edge) for edge in pairwise(chain)])
    bodies = [manifests.consumer(namespace, feeder, "q0") for feeder in feeders]
    return Case(stage, bodies, request=f"onto a chain of {length:,}")
