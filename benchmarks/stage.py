"""One running control plane: sending it requests, and reading what they cost."""

import os
import signal
import threading
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks import manifests
from benchmarks.plan import Plan
from benchmarks.traffic import Request, Timings, send
from benchmarks.waiting import wait_for
from claimkeeper.kube.client import Json, leases_path
from claimkeeper.kube.election import LEASE_NAME
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.sandbox.cluster import NAMESPACE, Sandbox
from claimkeeper.sandbox.control_plane import Process
from claimkeeper.sandbox.pods import Pod

# Half of the stored domains belong to this tenant, and the rest to the small ones.
# Each tenant has a namespace of the same name.
BIG = "big"
INGRESS = "Ingress"
# Routes of several kinds, and a tenth as many wildcards and claims.
MIXED = "mixed"
# Listing this many objects is over too soon to move a median.
_FEW = 1000
# A third of the time after which a replica would take its Lease back.
_RENEW_SECONDS = 5


class Setup(NamedTuple):
    """What a control plane holds and runs. With no replicas, claimkeeper is not installed."""

    stored: int
    kind: str = Kind.DOMAIN.value
    replicas: int = 1
    # Whether a cluster of domains runs the baselines too.
    with_baselines: bool = False
    # Whether a cluster of domains enforces the route rule too.
    with_routes: bool = False
    # Whether a cluster of Ingresses runs the last release, and not the working tree.
    released: bool = False

    def __str__(self) -> str:
        traits = [trait for trait, value in self._asdict().items() if value is True]
        return "-".join([str(self.stored), self.kind, f"x{self.replicas}", *traits])


class Stage:
    def __init__(self, box: Sandbox, setup: Setup, plan: Plan, pool: Executor) -> None:
        self.box, self.setup, self.plan, self.pool = box, setup, plan, pool
        self.small = [f"small-{number}" for number in range(plan.tenants)]
        self.baselines: Process | None = None
        # From the first replica's start to its passing the readiness probe.
        self.first_start_seconds = 0.0
        self._status_paused = False

    def send(self, requests: Sequence[Request], clients: int) -> Timings:
        return self.pool.submit(send, self.box.plane.kubeconfig, requests, clients).result()

    def must(self, requests: Sequence[Request], also_fine: int = 0) -> None:
        codes = self.send(requests, min(1 + len(requests) // 10, 32)).codes
        if failed := {code for code in codes if code >= 300 and code != also_fine}:
            raise RuntimeError(f"{requests[0].method} {requests[0].path} and the like got {failed}")

    def store(self, bodies: Sequence[Json]) -> None:
        self.must(list(map(manifests.create, bodies)))

    def admit(self, bodies: Sequence[Json], clients: int) -> None:
        """Like `store`, for writes that claimkeeper may ask to be sent again."""
        requests = list(map(manifests.create, bodies))

        def stored() -> bool:
            timings = self.send(requests, clients)
            if refused := {code for code in timings.codes if 400 <= code < 500} - {409, 429}:
                raise RuntimeError(f"{requests[0].path} and the like got {refused}")
            answers = zip(timings.positions, timings.codes, strict=True)
            requests[:] = [requests[at] for at, code in answers if code not in (201, 409)]
            return not requests

        wait_for(stored, f"{len(bodies)} writes in {self.setup}", 300)

    def remove(self, bodies: Sequence[Json]) -> None:
        self.must(list(map(manifests.delete, bodies)), also_fine=404)

    def add_namespaces(self, names: Sequence[str], tenant: str | None = None) -> None:
        """Unless a tenant is given, each is a tenant of its own."""
        self.store([manifests.namespace(name, tenant or name) for name in names])
        if self.setup.kind == Kind.DOMAIN:
            self.store(list(map(manifests.worker, names)))

    def settle(self) -> None:
        """Waits until a leader has no status left to write."""

        def settled() -> bool:
            return any(
                one["claimkeeper_status_leader"] and not one["claimkeeper_status_backlog"]
                for one in self.metrics()
            )

        if self.setup.replicas and not self._status_paused:
            wait_for(settled, f"status in {self.setup}")

    @contextmanager
    def status_paused(self) -> Iterator[None]:
        """Holds the leader's Lease. How much status meets a turn depends on the lull before it."""
        path, done = f"{leases_path(NAMESPACE)}/{LEASE_NAME}", threading.Event()

        def hold(holder: str) -> None:
            moment = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())
            spec = {"holderIdentity": holder, "renewTime": moment}
            self.must([Request("PATCH", path, {"spec": spec})])

        def keep() -> None:
            hold("benchmark")
            while not done.wait(_RENEW_SECONDS):
                hold("benchmark")
            hold("")

        with ThreadPoolExecutor(1) as thread:
            keeping, self._status_paused = thread.submit(keep), True
            try:
                wait_for(
                    lambda: not self.metrics()[0]["claimkeeper_status_leader"], "the Lease", 60
                )
                yield
            finally:
                self._status_paused = False
                done.set()
        keeping.result()
        self.settle()

    def metrics(self) -> list[dict[str, float]]:
        """Each replica's, by series."""
        return list(map(_scrape, self.box.node.replicas))

    def api_server_metrics(self) -> str:
        return self.box.run("kubectl", "get", "--raw", "/metrics")

    def cpu_seconds(self) -> dict[str, float]:
        """Processor time so far, of each program that a create passes through."""
        parts = {name: [self.box.plane.processes[name]] for name in ("kube-apiserver", "etcd")}
        parts["replicas"] = [pod.process for pod in self.box.node.replicas]
        parts["baselines"] = [self.baselines]

        def used(process: Process) -> float:
            fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        return {name: sum(map(used, filter(None, some))) for name, some in parts.items()}

    def peak_mebibytes(self, replica: int = 0, starts: int = 1) -> float:
        pod = self.box.node.replicas[replica]
        if pod.starts != starts or not pod.process:
            raise RuntimeError(f"the replica in {self.setup} restarted, so its peak is unknown")
        status = Path(f"/proc/{pod.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def viewed(self) -> float:
        """The objects in the first replica's views."""
        return sum(_values(self.metrics()[0], "claimkeeper_view_objects"))

    def wait_for_views(self) -> None:
        """A replica that cannot list Ingresses is ready all the same, so this counts them."""
        kind = "" if self.setup.kind == MIXED else f'{self.setup.kind}"'
        series = f'claimkeeper_view_objects{{kind="{kind}'
        wait_for(
            lambda: all(sum(_values(one, series)) >= self.setup.stored for one in self.metrics()),
            f"the views in {self.setup}",
        )

    def wait_for_guarantee(self) -> None:
        """65 s after its start or a bypass, a replica lists each kind."""

        def begun() -> bool:
            return all(all(_values(one, "claimkeeper_guarantee_active")) for one in self.metrics())

        if not self.plan.quick:
            wait_for(begun, f"the guarantee to begin in {self.setup}")

    def wait_for_long_lists(self) -> None:
        if self.setup.stored > _FEW:
            self.wait_for_guarantee()

    def seconds_to_ready(self) -> float:
        """From a killed replica to its successor passing the readiness probe."""
        pod = self.box.node.replicas[0]
        wait_for(lambda: pod.ready, "the replica to be ready")
        assert pod.process
        began = time.monotonic()
        os.kill(pod.process.pid, signal.SIGKILL)
        wait_for(lambda: not pod.ready, "the replica to die")
        wait_for(lambda: pod.ready, "the replica to be ready again")
        return time.monotonic() - began

    def relist(self) -> None:
        """Restarts the API server, after which the replica has to list everything again."""
        self.add_namespaces(["relisted"])  # Moves etcd on, past the version that the watch has.
        began = time.monotonic()
        self.box.restart("kube-apiserver")
        series = f'claimkeeper_view_silence_seconds{{kind="{self.setup.kind}"}}'

        def heard_since() -> bool:
            allowed = time.monotonic() - began - 1
            with suppress(OSError):
                return self.metrics()[0][series] < allowed
            return False

        wait_for(heard_since, "the relist")
        self.box.wait_until_admitting()


def _values(metrics: dict[str, float], prefix: str) -> list[float]:
    return [value for series, value in metrics.items() if series.startswith(prefix)]


def _scrape(pod: Pod) -> dict[str, float]:
    url = f"http://{pod.address}:{pod.port('metrics')}/metrics"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, None, 60) as reply:
        lines = reply.read().decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {series: float(value) for series, _, value in samples}
