"""Fills a new control plane, and starts claimkeeper and the baselines on it."""

import json
import sys
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import yaml

from benchmarks import baselines, filling, manifests, mixed
from benchmarks.stage import BIG, INGRESS, MIXED, Stage
from benchmarks.traffic import Request
from benchmarks.waiting import wait_for
from claimkeeper.cluster.objects import spec_digest
from claimkeeper.kube.client import Json
from claimkeeper.rules.takoform.kinds import GROUP, Kind
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL
from claimkeeper.sandbox.control_plane import Process
from claimkeeper.sandbox.node import ServiceProxy
from claimkeeper.status.takoform import ACCEPTED_MESSAGE
from tests.support.releases import Release

ROOT = Path(__file__).resolve().parent.parent
_BASELINE_PORT, _BASELINE_SERVICE_PORT = 29444, 28444


def prepare(stage: Stage, stack: ExitStack) -> None:
    """Closing `stack` stops the baselines."""
    if stage.setup.kind == INGRESS:
        _prepare_ingresses(stage, stack)
    elif stage.setup.kind == MIXED:
        _prepare_mixed(stage)
    else:
        _prepare_domains(stage, stack)


def warm_up(stage: Stage, new: Callable[[str, str], Json], namespaces: Sequence[str]) -> None:
    """Gives each scope its ledger. The first query of a large one outlasts some requests."""

    def admitted(count: int, clients: int) -> bool:
        bodies = [new(*where) for where in manifests.fresh(namespaces, count)]
        codes = stage.send(list(map(manifests.create, bodies)), clients).codes
        stage.remove(bodies)
        return set(codes) == {201}

    count, crowd = stage.plan.long_turn // 4 * max(stage.setup.replicas, 1), stage.plan.crowd
    wait_for(lambda: admitted(1, 1) and admitted(count, crowd), f"creates in {stage.setup}")


def _prepare_mixed(stage: Stage) -> None:
    """The controllers start with the chart, so that their watches do not slow the fill."""
    _apply(stage, [*mixed.crds(), *_crds("*hostnameclaims")])
    stage.add_namespaces(stage.small)
    zones = range(mixed.zones(stage))
    stored = [mixed.route(stage, number) for number in range(stage.setup.stored)]
    stored += [mixed.wildcard(stage, number) for number in zones]
    # Each claim brings its status, which would take minutes to write.
    stored += [mixed.claim(stage, number) for number in zones]
    filling.fill(stage, (body for body in stored if body["kind"] != INGRESS))
    stage.store([body for body in stored if body["kind"] == INGRESS])
    _install(stage, "crds.install=false", "takoform.enabled=false", "routes.mode=enforce")
    warm_up(stage, manifests.ingress, stage.small)


def _prepare_ingresses(stage: Stage, stack: ExitStack) -> None:
    stage.box.start_controllers()
    stage.add_namespaces(small := stage.small)
    stage.store([manifests.ingress(*where) for where in manifests.fresh(small, stage.setup.stored)])
    if stage.setup.released:
        values = "replicas=1,takoform.enabled=false,routes.mode=enforce,routes.strict=true"
        Release(stage.box.directory).install(stage.box, values)
    elif stage.setup.replicas:
        _install(stage, "takoform.enabled=false", "routes.mode=enforce")
    else:
        _start_baselines(stage, baselines.INGRESS_HOOKS, stack)
        for hook in baselines.INGRESS_HOOKS:
            _wait_for_baseline(stage, hook, manifests.ingress_for(hook.server, small[0], "probe"))
    warm_up(stage, manifests.ingress, small)


def _prepare_domains(stage: Stage, stack: ExitStack) -> None:
    """Stores the domains as claimkeeper would have left them, status and all, but faster."""
    crds = [crd for crd in _crds("*") if crd["spec"]["group"] == GROUP]
    domains = next(crd for crd in crds if crd["spec"]["names"]["kind"] == Kind.DOMAIN)
    _apply(stage, [*crds, *_twins(domains)])
    stage.box.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    stage.add_namespaces([BIG, *stage.small])
    workers = json.loads(stage.box.run("kubectl", "get", "--raw", Kind.WORKER.path()))["items"]
    uids = {item["metadata"]["namespace"]: item["metadata"]["uid"] for item in workers}
    filling.fill(stage, (_settled(stage, number, uids) for number in range(stage.setup.stored)))
    # The API server refuses this until its cache is full, which is no part of a replica's start.
    cached = Request("GET", f"{Kind.DOMAIN.path()}?resourceVersion=0&labelSelector=none")
    wait_for(lambda: stage.send([cached], 1).codes == [200], "the API server's cache")

    if stage.setup.with_baselines:
        _start_baselines(stage, baselines.DOMAIN_HOOKS, stack)
    mode = "enforce" if stage.setup.with_routes else "disabled"
    _install(stage, "crds.install=false", f"routes.mode={mode}")
    warm_up(stage, manifests.domain, [BIG])
    for hook in baselines.DOMAIN_HOOKS if stage.setup.with_baselines else ():
        _wait_for_baseline(stage, hook, manifests.domain_for(hook.server, BIG, "probe"))
    stage.settle()
    _require_untouched(stage)


def _crds(pattern: str) -> list[Json]:
    files = sorted((ROOT / "crds").glob(f"{pattern}.yaml"))
    return [yaml.safe_load(file.read_text()) for file in files]


def _require_untouched(stage: Stage) -> None:
    """Rewriting every status would take ten minutes in the largest cluster."""
    stored = stage.box.run("kubectl", "get", "--raw", Kind.DOMAIN.path(BIG, "stored-0"))
    managers = {one["manager"] for one in json.loads(stored)["metadata"]["managedFields"]}
    if managers != {filling.MANAGER}:
        raise RuntimeError(f"claimkeeper rewrote a stored status; make _settled match: {stored}")


def _install(stage: Stage, *values: str) -> None:
    node = stage.box.node
    stage.box.install(*values, f"replicas={stage.setup.replicas}", wait=False)
    wait_for(lambda: node.replicas and node.replicas[0].process, "a replica to start")
    pod, began = node.replicas[0], time.monotonic()
    # The sandbox's own wait is too short for a slow start on a large cluster.
    wait_for(lambda: pod.ready or pod.starts > 1, "a replica to be ready")
    stage.first_start_seconds = time.monotonic() - began
    stage.box.wait_until_admitting()
    stage.wait_for_views()


def _start_baselines(stage: Stage, hooks: Sequence[baselines.Hook], stack: ExitStack) -> None:
    """They sit behind a Service proxy, as claimkeeper does."""
    box, plane = stage.box, stage.box.plane
    command = [sys.executable, "-m", "benchmarks.baselines", plane.host, str(_BASELINE_PORT)]
    proxy = ServiceProxy(lambda: [(plane.host, _BASELINE_PORT)])

    async def start() -> Process:
        await proxy.listen(plane.host, _BASELINE_SERVICE_PORT)
        log = box.directory / "logs" / "baselines.log"
        return Process([*command, plane.certificate, plane.key], log, ROOT, box.environment())

    async def stop() -> None:
        proxy.close()
        await process.stop(grace=0)

    stage.baselines = process = box.call(start())
    stack.callback(lambda: box.call(stop()))
    _apply(stage, [_configuration(stage, hook) for hook in hooks])


def _wait_for_baseline(stage: Stage, hook: baselines.Hook, probe: Json) -> None:
    """Until a write is admitted, and the API server says that it called this webhook."""

    def called() -> bool:
        admitted = stage.send([manifests.create(probe, dry_run=True)], 1).codes == [201]
        return admitted and f'name="{hook.path}.bench.example.com"' in stage.api_server_metrics()

    wait_for(called, f"the baseline in {stage.setup}", 180)


def _apply(stage: Stage, items: Sequence[Json]) -> None:
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    stage.box.run("kubectl", "apply", "--validate=false", "-f-", stdin=listed)


def _configuration(stage: Stage, hook: baselines.Hook) -> Json:
    plane, path, (group, version, plural) = stage.box.plane, hook.path, hook.resource
    rule = {
        "apiGroups": [group],
        "apiVersions": [version],
        "resources": [plural],
        "operations": ["CREATE"],
    }
    webhook = {
        "name": f"{path}.bench.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule],
        "objectSelector": {"matchLabels": {baselines.LABEL: baselines.GROUPS[hook.server]}},
        "clientConfig": {
            "url": f"https://{plane.host}:{_BASELINE_SERVICE_PORT}/{path}",
            "caBundle": b64encode(plane.certificate.read_bytes()).decode(),
        },
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{hook.type}WebhookConfiguration",
        "metadata": {"name": f"baseline-{path}"},
        "webhooks": [webhook],
    }


def _twins(domains: Json) -> Iterator[Json]:
    for group in baselines.GROUPS.values():
        metadata = {"name": f"{Kind.DOMAIN.plural}.{group}"}
        yield domains | {"metadata": metadata, "spec": domains["spec"] | {"group": group}}


def _settled(stage: Stage, number: int, worker_uids: dict[str, str]) -> Json:
    namespace = stage.small[number // 2 % len(stage.small)] if number % 2 else BIG
    body = manifests.domain(namespace, f"stored-{number}")
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Accepted",
        "message": ACCEPTED_MESSAGE,
        "observedGeneration": 1,
        "lastTransitionTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    status = {
        "observedGeneration": 1,
        "specDigest": spec_digest(body["spec"]),
        "hostname": body["spec"]["hostname"],
        "tenant": namespace,
        "worker": {"name": "app", "uid": worker_uids[namespace]},
        "conditions": [ready],
    }
    return manifests.labelled(body, {DEFAULT_TENANT_LABEL: namespace}) | {"status": status}
