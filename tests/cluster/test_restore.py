"""etcd goes back to a snapshot, and the replicas keep running."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.api import eventually, path_of, retried
from tests.support.audit import violations
from tests.support.objects import consumer, domain, unique, worker
from tests.support.replicas import metric
from tests.support.routes import ingress, new_hostname

# More revisions than an API server uses when it starts, so that etcd does not catch up by itself.
_LOST_REVISIONS = 150


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        box.install("routes.mode=enforce", "replicas=1")
        yield box, api


class Etcd:
    def __init__(self, box, snapshot):
        self._box, self._snapshot = box, snapshot
        self._sockets = Path(f"/proc/{box.plane.processes['etcd'].pid}/cwd").resolve()

    def ctl(self, *arguments):
        command = [self._box.tools / "etcdctl", "--endpoints=unix://client:1", *map(str, arguments)]
        done = subprocess.run(command, cwd=self._sockets, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def revision(self):
        return json.loads(self.ctl("get", "/filler", "-w=json"))["header"]["revision"]

    def advance_to(self, revision):
        for _ in range(revision - self.revision()):
            self.ctl("put", "/filler", "")

    def save(self):
        self.ctl("snapshot", "save", self._snapshot)

    def stop(self):
        self._box.call(self._box.plane.stop("etcd"))

    def restore(self):
        box, data = self._box, self._box.directory / "state/etcd"
        shutil.rmtree(data)
        peer = (
            "--initial-cluster=default=unix://peer:1",
            "--initial-advertise-peer-urls=unix://peer:1",
        )
        self.ctl("snapshot", "restore", self._snapshot, f"--data-dir={data}", *peer)
        box.call(self._start())
        eventually((self._sockets / "client:1").exists)

    async def _start(self):
        self._box.plane.start("etcd")


@contextmanager
def frozen(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


def with_a_restart(box, api, etcd, _lost):
    os.kill(box.plane.processes["kube-apiserver"].pid, signal.SIGKILL)
    etcd.stop()
    etcd.restore()
    box.restart("kube-apiserver")


def caught_up_unseen(box, api, etcd, lost):
    """When the replica next looks, the API server takes each of its versions as one of its own."""
    with frozen(box.node.replicas[0].process):
        with_a_restart(box, api, etcd, lost)
        for manifest in (domain(None, "", ""), consumer(None, "", ""), worker(None)):
            retried(lambda one=manifest: api.request("GET", path_of(one, named=False))).stored()
        assert etcd.revision() < lost
        etcd.advance_to(lost + 10)


def bumped(box, api, etcd, lost):
    """What `--bump-revision --mark-compacted` leave, which this etcd is too old to have.

    The API server keeps running, and its watches stay open.
    """
    log = box.node.replicas[0].log
    before = log.read_text().count("views distrusted")
    etcd.stop()
    eventually(lambda: log.read_text().count("views distrusted") > before)
    with frozen(box.plane.processes["kube-apiserver"]):
        etcd.restore()
        etcd.advance_to(lost + 50)
        etcd.ctl("compact", etcd.revision())


@pytest.mark.parametrize("restore", [with_a_restart, caught_up_unseen, bumped])
def test_replicas_go_by_what_was_restored(box, api, ns, tenant, tmp_path, restore):
    (replica,), etcd = box.node.replicas, Etcd(box, tmp_path / "snapshot")
    starts, other = replica.starts, api.namespace(tenant)

    def holders_and_rivals(name):
        host = new_hostname()
        holders = [domain(ns, name, host), consumer(ns, name, name), ingress(ns, name, host)]
        rivals = [domain(other, name, host), consumer(ns, f"{name}-rival", name)]
        return holders, [*rivals, ingress(other, name, host)]

    def create(manifest):
        return retried(lambda: api.create(manifest), codes=(429, 500, 503))

    returning, rivals = holders_and_rivals("returning")
    lost, heirs = holders_and_rivals("lost")
    api.store(*returning)
    api.wait_for_reason(returning[0], "DependencyMissing")
    etcd.save()

    etcd.advance_to(etcd.revision() + _LOST_REVISIONS)
    for manifest in returning:
        api.delete(manifest).stored()
    api.store(worker(ns), *lost)
    api.wait_for_reason(lost[0], "Accepted")
    restore(box, api, etcd, etcd.revision())

    for rival in rivals:
        assert create(rival).refusal()
        assert api.get(rival) is None
    for heir in heirs:
        create(heir).stored()
    assert violations(api) == []

    # Status goes by the restored objects too: the worker is lost, and can come anew.
    api.wait_for_reason(heirs[1], "DependencyMissing")
    api.store(worker(ns))
    api.wait_for_reason(returning[0], "Accepted")

    def queries_for_a_write():
        before = metric(replica, "claimkeeper_consistent_queries_total")
        for manifest in holders_and_rivals(unique("later"))[0]:
            create(manifest).stored()
        return metric(replica, "claimkeeper_consistent_queries_total") - before

    eventually(queries_for_a_write, 0)
    assert replica.starts == starts
