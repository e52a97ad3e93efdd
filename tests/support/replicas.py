"""Looking into a sandbox's replicas: their probes, metrics, logs and ledgers."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import eventually
from tests.support.objects import domain

LEASES = "/apis/coordination.k8s.io/v1/namespaces/claimkeeper/leases"
LEDGER = "claimkeeper.edge.forms.takoform.com/ledger"


def probe(pod, path):
    with urllib3.HTTPConnectionPool(pod.address, pod.port("metrics"), retries=False) as pool:
        return pool.request("GET", path, timeout=10)


def samples(pod, prefix=""):
    """Those whose names begin so. Parsing them all takes longer than most requests."""
    lines = probe(pod, "/metrics").data.decode().splitlines()
    text = "\n".join(line for line in lines if line.startswith(prefix))
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def metric(pod, name, **labels):
    """The sum of the series of that name which have these labels."""
    series = (one for one in samples(pod, name) if one.name == name)
    return sum(one.value for one in series if labels.items() <= one.labels.items())


def peak_mebibytes(pod):
    status = Path(f"/proc/{pod.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def kill_replicas(box):
    """Returns once they are back."""
    starts = {pod: pod.starts for pod in box.node.replicas}
    for pod in starts:
        os.kill(pod.process.pid, signal.SIGKILL)
    eventually(lambda: all(pod.starts > n and pod.ready for pod, n in starts.items()), seconds=180)


def uninstall(box):
    """Returns once no replica runs, whether or not the chart was installed."""
    box.run("helm", "uninstall", "claimkeeper", "-nclaimkeeper", "--ignore-not-found")
    eventually(lambda: not box.node.replicas and not box.node.leaving)


def leader(box):
    """The replica that writes status."""
    (pod,) = eventually(
        lambda: [p for p in box.node.replicas if p.ready and metric(p, "claimkeeper_status_leader")]
    )
    return pod


def log_records(box):
    """Every line that the running replicas have logged, each of which must be JSON."""
    return [json.loads(line) for p in box.node.replicas for line in p.log.read_text().splitlines()]


def ledger(api, scope):
    """The Lease and the content of a tenant's or a namespace's ledger, or None."""
    for lease in api.request("GET", f"{LEASES}?labelSelector={LEDGER}").stored()["items"]:
        if json.dumps(scope) in (text := lease["metadata"]["annotations"][LEDGER]):
            content = json.loads(text)
            if content["scope"] == scope:
                return lease, content
    return None


@contextmanager
def bypassed(box, api):
    """Removes both webhook configurations, as in an emergency, and puts them back afterwards."""
    kinds = "mutatingwebhookconfiguration,validatingwebhookconfiguration"
    saved = box.run("kubectl", "get", kinds, "claimkeeper", "-o=json")
    box.run("kubectl", "delete", kinds, "claimkeeper")
    eventually(lambda: api.create(domain("default", "probe", "A.invalid"), dry_run=True).ok)
    try:
        yield
    finally:
        box.run("kubectl", "create", "--field-manager=helm", "-f=-", stdin=saved)
        box.wait_until_admitting()
