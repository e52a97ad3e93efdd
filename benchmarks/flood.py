"""A namespace whose writes claimkeeper admits and a ResourceQuota then refuses.

Each stays in its ledger for a minute, since claimkeeper cannot know that it will never commit.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks import manifests
from benchmarks.stage import Stage
from benchmarks.traffic import Request, send
from benchmarks.waiting import wait_for
from claimkeeper.cluster.leases import to_ledger
from claimkeeper.kube.client import Json, leases_path
from claimkeeper.sandbox.cluster import NAMESPACE
from tests.support.api import plural_of

_OVER_QUOTA, _NO_ROOM = 403, 429
# From a namespace and a name to an object. It is sent to another process, so it is not a lambda.
_New = Callable[[str, str], Json]


def abort_writes(stage: Stage, probes: Sequence[Json]) -> None:
    """Gives the namespace of each a quota that refuses its kind. claimkeeper must admit each."""
    quotas, statuses = [], []
    for probe in probes:
        group = probe["apiVersion"].rpartition("/")[0]
        none = {f"count/{plural_of(probe['kind'])}.{group}".rstrip("."): "0"}
        metadata = {"namespace": probe["metadata"]["namespace"], "name": "none"}
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata}
        quotas.append(quota := quota | {"spec": {"hard": none}})
        # The sandbox runs no quota controller, and a quota counts only once it has a status.
        statuses.append(manifests.set_status(quota, {"hard": none, "used": none}))
    stage.store(quotas)
    stage.must(statuses)
    dry_runs = [manifests.create(probe, dry_run=True) for probe in probes]
    wait_for(lambda: set(stage.send(dry_runs, 4).codes) == {_OVER_QUOTA}, "the quotas", 60)


def forget_aborted(stage: Stage) -> None:
    """Deletes the ledgers that have entries, so that those do not fall into the next figure."""
    leases = json.loads(stage.box.run("kubectl", "get", "--raw", path := leases_path(NAMESPACE)))
    ledgers = (one for one in leases["items"] if one["metadata"]["name"].startswith("ledger-"))
    names = [one["metadata"]["name"] for one in ledgers if to_ledger(one).pending]
    stage.must([Request("DELETE", f"{path}/{name}") for name in names])


class Flood:
    def __init__(self, stage: Stage, namespace: str, new: _New) -> None:
        self.codes: Counter[int] = Counter()
        self._stage, self._namespace, self._new = stage, namespace, new
        abort_writes(stage, [new(namespace, "probe")])

    def fill_ledger(self) -> None:
        """Until claimkeeper gives the namespace no more room, which is the worst for the others."""

        def full() -> bool:
            requests = list(_requests(self._new, self._namespace, 64))
            self._count(self._stage.send(requests, 32).codes)
            return _NO_ROOM in self.codes

        wait_for(full, "the flood to fill its share of the ledger", 120)
        if _OVER_QUOTA not in self.codes:
            raise RuntimeError(f"the flood never got past admission: {dict(self.codes)}")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Its clients send as fast as they are answered, and ignore Retry-After."""
        stage, running = self._stage, self._stage.box.directory / "flooding"
        arguments = (self._new, self._namespace, stage.plan.crowd, running)
        job = stage.pool.submit(_flood, stage.box.plane.kubeconfig, *arguments)
        try:
            wait_for(lambda: running.exists() or job.done(), "the flood to begin")
            yield
        finally:
            running.unlink(missing_ok=True)
            self._count(job.result())

    def _count(self, codes: list[int]) -> None:
        self.codes.update(codes)
        if 201 in codes:
            raise RuntimeError("a write of the flood was stored, in spite of the quota")


def _requests(new: _New, namespace: str, count: int) -> Iterator[Request]:
    return (manifests.create(new(*where)) for where in manifests.fresh([namespace], count))


def _flood(kubeconfig: Path, new: _New, namespace: str, clients: int, running: Path) -> list[int]:
    # The limit ends a flood that nobody is left to stop. No turn comes near it.
    return send(kubeconfig, _requests(new, namespace, 100_000), clients, running).codes
