"""What Services that ask for no name cost."""

import re

from benchmarks import manifests
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.stage import INGRESS, Setup, Stage
from benchmarks.waiting import wait_for
from tests.support import routes

_CALLS = re.compile(
    r"^apiserver_admission_webhook_admission_duration_seconds_count\{.*\} (\S+)$", re.MULTILINE
)


def measure(bench: Bench, found: Findings) -> None:
    (stage,) = bench.stages(Setup(bench.plan.ingresses[0], INGRESS))
    count, calls, without = stage.plan.services, _webhook_calls(stage), stage.peak_mebibytes()
    stage.store([manifests.service(*where) for where in manifests.fresh(stage.small, count)])
    what = f"**{count:,} Services** without hostnames: calls to claimkeeper"
    found.add(what, _webhook_calls(stage) - calls, at_most=0)

    # A watch is in order, so a replica that has this Service has passed over all the others.
    calls, held = _webhook_calls(stage), stage.viewed()
    named = manifests.service(stage.small[0], "named")
    named["metadata"]["annotations"] = {routes.EXTERNAL_DNS: f"named.{manifests.ZONE}"}
    stage.admit([named], 1)
    if _webhook_calls(stage) == calls:
        raise RuntimeError("a Service with the annotation made no call, so calls are not counted")
    wait_for(lambda: stage.viewed() > held, "the replica to see the last Service")

    watching = stage.peak_mebibytes()
    stage.seconds_to_ready()
    wait_for(lambda: stage.viewed() > held, "the new replica to list the Services")
    listing = stage.peak_mebibytes(starts=2)
    found.detail["peak MiB"] = {"watching": watching, "listing": listing, "without": without}
    found.add("Their addition to peak memory", max(watching, listing) - without, "MiB", at_most=10)


def _webhook_calls(stage: Stage) -> int:
    """By the API server's count. The cluster has no webhooks but claimkeeper's."""
    return round(sum(map(float, _CALLS.findall(stage.api_server_metrics()))))
