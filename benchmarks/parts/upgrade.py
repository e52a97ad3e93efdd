"""An Ingress create beside release 0.3.0's, and what Services that ask for no name cost."""

import re

from benchmarks import manifests
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import INGRESS, Setup, Stage
from benchmarks.turns import ingress_creates, take_turns
from benchmarks.waiting import wait_for, wait_for_quiet
from tests.support import releases, routes

_CALLS = re.compile(
    r"^apiserver_admission_webhook_admission_duration_seconds_count\{.*\} (\S+)$", re.MULTILINE
)


def measure(bench: Bench, found: Findings) -> None:
    plan = bench.plan
    setup = Setup(plan.ingresses[0], INGRESS)
    old, new, busy = bench.stages(
        setup._replace(released=True), setup, setup._replace(with_services=True)
    )
    if (ages := releases.ages(old.box) + releases.ages(new.box)) != ["old", "new"]:
        raise RuntimeError(f"the replicas to compare are {ages}")

    # This uses the minute that the other two have to wait for their guarantee.
    bench.say("Storing the Services")
    _services(busy, new, found)

    bench.stages(old.setup, new.setup)
    bench.say("Taking turns with release 0.3.0")
    # Twice the usual samples, since the target allows so small a difference.
    turns = 2 * plan.short_turns
    cases = [
        ingress_creates(old, turns * plan.short_turn, request="create on release 0.3.0"),
        ingress_creates(new, turns * plan.short_turn),
    ]
    take_turns(cases, turns)
    found.record(cases)
    before, after = (case.p50 for case in cases)
    found.add("An Ingress create: p50 over release 0.3.0's", after / before, at_most=1.05)


def _services(stage: Stage, twin: Stage, found: Findings) -> None:
    """The twin is the same cluster without Services."""
    count, calls = stage.plan.services, _webhook_calls(stage)
    stage.store([manifests.service(*where) for where in manifests.fresh(stage.small, count)])
    what = f"Calls to claimkeeper for {count:,} Services without external-dns's annotation"
    found.add(what, _webhook_calls(stage) - calls, at_most=0)

    # A watch is in order, so a replica that has this Service has passed over all the others.
    calls, held = _webhook_calls(stage), stage.viewed()
    named = manifests.service(stage.small[0], "named")
    named["metadata"]["annotations"] = {routes.EXTERNAL_DNS: f"named.{manifests.ZONE}"}
    stage.admit([named], 1)
    if _webhook_calls(stage) == calls:
        raise RuntimeError("a Service with the annotation made no call, so calls are not counted")
    wait_for(lambda: stage.viewed() > held, "the replica to see the last Service")

    twin.wait_for_guarantee()
    stage.wait_for_guarantee()
    watching = stage.peak_mebibytes()
    stage.seconds_to_ready()
    wait_for(lambda: stage.viewed() > held, "the new replica to list the Services")
    wait_for_quiet(stage.plan.patience_seconds)
    listing, without = stage.peak_mebibytes(starts=2), twin.peak_mebibytes()
    found.detail["peak MiB"] = {"watching": watching, "listing": listing, "without": without}
    what = "What those Services add to a replica's peak memory"
    found.add(what, max(watching, listing) - without, "MiB", at_most=10)


def _webhook_calls(stage: Stage) -> int:
    """By the API server's count. The cluster has no webhooks but claimkeeper's."""
    return round(sum(map(float, _CALLS.findall(stage.api_server_metrics()))))
