"""A replica's memory does not depend on how large a tenant makes its objects."""

import os
import signal

import pytest

from tests.support.api import eventually, in_parallel, retried
from tests.support.objects import domain, unique, worker
from tests.support.replicas import LEASES, bypassed, ledger, metric, peak_mebibytes
from tests.support.routes import admit, ingress, route_ledgers

# Close to the 256 KiB that Kubernetes allows.
BALLAST = {"example.com/ballast": "x" * 260_000}
LIMIT_MIB = 256
# The answers to a write that waits for a long list.
_SLOW = (429, 503)


# A replica that held one list of the smaller case would grow by its 25 MiB, and as much again to
# parse it.
@pytest.mark.parametrize(
    ("count", "ingresses", "growth_mib"),
    [(100, 10, 35), pytest.param(1_000, 1_000, 45, marks=pytest.mark.soak)],
)
def test_large_annotations_do_not_grow_a_replica(start_sandbox, count, ingresses, growth_mib):
    with start_sandbox() as (box, api):
        box.install("replicas=1", "routes.mode=enforce")
        box.call(box.plane.stop("kube-controller-manager"))
        (pod,) = box.node.replicas
        peaks, tenant = {}, unique("tenant")

        def measure(stage):
            peaks[stage] = peak_mebibytes(pod)
            print(f"{count:,} large domains, {stage}: {peaks[stage]} MiB", flush=True)

        ns, other = api.namespace(tenant), api.namespace()
        api.store(worker(ns), domain(ns, "small", "small.a.com"))
        admit(api, ingress(ns, "small", "small.a.com"))
        hostnames_lease = ledger(api, tenant)[0]["metadata"]["name"]
        (routes_lease,) = route_ledgers(api)
        measure("empty")
        domains = [domain(ns, f"n{n}", f"n{n}.a.com", annotations=BALLAST) for n in range(count)]
        routes = [
            ingress(ns, f"n{n}", f"n{n}.a.com", annotations=BALLAST) for n in range(ingresses)
        ]
        with bypassed(box, api):
            os.kill(pod.process.pid, signal.SIGSTOP)
            assert all(in_parallel(lambda one: api.create(one).ok, domains + routes, 4))
            os.kill(pod.process.pid, signal.SIGKILL)
            eventually(lambda: pod.starts == 2 and pod.ready, seconds=600)
        measure("started")

        # A ledger that is new vouches for no view, so its first write has to list its scope.
        for lease, build, where in (
            (hostnames_lease, domain, ns),
            (routes_lease, ingress, other),
        ):
            queries = metric(pod, "claimkeeper_consistent_queries_total")
            api.request("DELETE", f"{LEASES}/{lease}").stored()
            free, rival = build(where, "free", "free.a.com"), build(where, "rival", "n0.a.com")
            retried(lambda free=free: api.create(free), _SLOW).stored()
            assert "n0.a.com" in retried(lambda rival=rival: api.create(rival), _SLOW).refusal()
            assert metric(pod, "claimkeeper_consistent_queries_total") > queries
        measure("queried")

        joined = unique("tenant")
        retried(lambda: api.move(ns, joined), _SLOW).stored()
        eventually(lambda: api.get(domains[0])["status"].get("tenant"), joined, seconds=600)
        measure("relabelled")

        assert pod.starts == 2
        assert max(peaks.values()) <= min(LIMIT_MIB, peaks["empty"] + growth_mib), peaks
