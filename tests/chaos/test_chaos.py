"""Racing writes on a real API server while its parts are killed and frozen.

With `-s` a run prints its figures. CHAOS_WRITES and CHAOS_JUDGED set the long ones' lengths.
"""

import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice

import pytest

from tests.chaos.claim_workload import ClaimWorkload
from tests.chaos.history import KEEP_HISTORY, current_version, use_watch_cache
from tests.chaos.workload import FAILED, OVERTAKEN, REFUSED, RETRY, ROUTE, STORED, Workload
from tests.support import routes
from tests.support.api import eventually
from tests.support.objects import CONSUMER, DOMAIN
from tests.support.ownership_writes import CLAIM, CLUSTER_CLAIM
from tests.support.replicas import bypassed, metric
from tests.support.routes import ROUTE_KINDS

KILL, FREEZE = "kill a replica", "freeze a replica"
API_SERVER, ETCD = "restart kube-apiserver", "restart etcd"
SETTINGS = "change the route settings"
TIMEOUT_SECONDS = 5
ENFORCE = ("routes.mode=enforce", f"timeoutSeconds={TIMEOUT_SECONDS}")
LONG = int(os.environ.get("CHAOS_WRITES", 100_000))
# Of routes and claims, counting only those that are stored under the guarantee.
LONG_JUDGED = int(os.environ.get("CHAOS_JUDGED", 31_000))
# The first long run has one fault for every 2,500 writes.
_CYCLE = [KILL, FREEZE, API_SERVER, KILL, FREEZE, KILL, FREEZE, ETCD, KILL, FREEZE]


@pytest.fixture(scope="module")
def own(start_sandbox):
    with start_sandbox(api_server_flags=KEEP_HISTORY) as (box, api):
        routes.install_all_crds(api)
        install(box)
        yield box, api


def install(box, *values):
    box.install(*ENFORCE, *values)
    # Its garbage collector would follow every write, and no new pod is needed.
    box.call(box.plane.stop("kube-controller-manager"))


def change_settings(box, api, workload):
    """The new replicas have another ledger, and promise nothing until they have waited."""
    first, before = current_version(api), workload.progress
    install(box, f"routes.exemptNamespaces={{unused-{first}}}")
    gauge = "claimkeeper_guarantee_active"
    ready = [pod for pod in box.node.replicas if pod.ready]
    eventually(lambda: all(metric(pod, gauge, rule="routes") for pod in ready), seconds=300)
    workload.gaps.append((first, current_version(api)))
    workload.stored_in_gaps += workload.progress - before


def cause(box, fault, pick):
    if fault in (API_SERVER, ETCD):
        box.restart(fault.removeprefix("restart "))
        return
    pod = pick.choice(eventually(lambda: [p for p in box.node.replicas if p.ready], seconds=180))
    pid = pod.process.pid
    if fault == KILL:
        os.kill(pid, signal.SIGKILL)
        return
    os.kill(pid, signal.SIGSTOP)
    try:
        # Some wake in time to answer, and some after the API server has given up on them.
        time.sleep(pick.uniform(0.5, TIMEOUT_SECONDS + 2))
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def cause_all(box, api, workload, faults, writes):
    """Spreads the faults over that many writes, with some writes after each."""
    pick, gap = random.Random(0), writes // (len(faults) + 1)

    def wait_for(goal):
        eventually(lambda: workload.progress >= goal, seconds=600)

    for number, fault in enumerate(faults, 1):
        wait_for(max(number * gap, workload.progress + gap // 4))
        print(f"{time.strftime('%X')} after {workload.progress:,} writes: {fault}", flush=True)
        if fault == SETTINGS:
            change_settings(box, api, workload)
        else:
            cause(box, fault, pick)
    wait_for(max(writes, workload.progress + gap // 2))


def print_figures(workload, faults, seconds):
    for key, count in sorted(workload.tally.items()):
        print(f"{count:9,}", *key)
    print(f"\n{workload.tally.total():9,} writes sent in {seconds:.0f} s")
    for outcome in (STORED, REFUSED, RETRY, OVERTAKEN, FAILED):
        print(f"{workload.count(outcome):9,} {outcome}")
    for fault in (KILL, FREEZE, API_SERVER, ETCD, SETTINGS):
        print(f"{faults.count(fault):9,} times: {fault}")


def survive(box, api, workload, faults, writes):
    began = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        causing = pool.submit(cause_all, box, api, workload, faults, writes)
        workload.run(until=causing.done)
        causing.result()
    print_figures(workload, faults, time.monotonic() - began)
    versions, violations = workload.judge()
    print(f"{versions:9,} stored versions checked\n{len(violations):9,} violations")
    assert violations == []
    assert [cause for cause in workload.failures if "internal error" in cause] == []


@pytest.mark.parametrize(
    ("writes", "faults"),
    [
        pytest.param(800, [FREEZE, KILL, API_SERVER], id="short"),
        pytest.param(
            LONG, list(islice(cycle(_CYCLE), LONG // 2_500)), id="long", marks=pytest.mark.soak
        ),
    ],
)
def test_no_stored_version_breaks_a_rule(own, writes, faults):
    box, api = own
    use_watch_cache(box, True)
    box.wait_until_admitting()
    survive(box, api, workload := Workload(box, api, ROUTE_KINDS), faults, writes)
    # Refusing everything, or nothing, would prove nothing.
    for family in (DOMAIN, CONSUMER, ROUTE, "Namespace"):
        assert workload.count(STORED, family), family
    for family in (DOMAIN, CONSUMER, ROUTE):
        assert workload.count(REFUSED, family), family
    assert workload.count(STORED) > writes / 10


def test_without_the_webhook_the_same_writes_break_every_rule(own):
    box, api = own
    box.wait_until_admitting()
    with bypassed(box, api):
        workload = Workload(box, api, ROUTE_KINDS)
        workload.run(until=lambda: workload.answered >= 600)
        _, violations = workload.judge()
    broken = Counter(violation.rule for violation in violations)
    print(f"{workload.answered:,} writes: {broken}")
    assert broken.keys() == {"spelling", "hostname", "move", "consumer", "cycle", "route"}


@pytest.mark.parametrize(
    ("writes", "faults"),
    [
        pytest.param(200, [KILL], id="short"),
        pytest.param(
            LONG_JUDGED,
            [SETTINGS, *_CYCLE, *_CYCLE],
            id="long",
            marks=pytest.mark.soak,
        ),
    ],
)
def test_no_write_is_stored_that_the_claims_and_routes_forbid(own, writes, faults):
    box, api = own
    if len(faults) > 1:  # The short run spares two restarts, and watches etcd itself.
        use_watch_cache(box, True)
    box.wait_until_admitting()
    survive(box, api, workload := ClaimWorkload(box, api), faults, writes)
    print(f"{workload.judged:9,} of those versions were judged as writes under the guarantee")
    print(f"the model's causes for their names, as each was stored: {dict(workload.causes)}")
    assert workload.causes.keys() >= {"free", "held", "member", *["lent"] * (len(faults) > 1)}
    for family in (ROUTE, CLAIM, CLUSTER_CLAIM, "Namespace"):
        assert workload.count(STORED, family), family
    for family in (ROUTE, CLAIM):
        assert workload.count(REFUSED, family), family
    assert [cause for cause in workload.failures if "is invalid" in cause] == []
    assert workload.judged > 0.97 * writes


def test_without_the_webhook_routes_and_claims_take_what_is_not_theirs(own):
    box, api = own
    box.wait_until_admitting()
    with bypassed(box, api):
        workload = ClaimWorkload(box, api)
        workload.run(until=lambda: workload.answered >= 300)
        _, violations = workload.judge()
    broken = Counter((one.fault, one.write.is_claim) for one in violations)
    print(f"{workload.answered:,} writes: {broken}")
    assert {fault for fault, _ in broken} == {"never legal", "race"}
    assert {is_claim for _, is_claim in broken} == {True, False}
