"""What the benchmark stores and sends."""

import itertools
import json
import secrets
from collections.abc import Iterator, Sequence

from benchmarks.baselines import GROUPS, LABEL
from benchmarks.traffic import Request
from claimkeeper.kube.client import Json
from claimkeeper.rules.takoform.kinds import API_VERSION, GROUP, VERSION, Kind
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL
from tests.support.api import path_of
from tests.support.hostname_claims import CLAIMS

ZONE = "shops.example.com"
LENT_PREFIX = "/orders"
_RUN, _serial = secrets.token_hex(3), itertools.count()


def fresh(namespaces: Sequence[str], count: int) -> Iterator[tuple[str, str]]:
    """Namespace and name for new objects. No other process of the run gives the same names."""
    for namespace in itertools.islice(itertools.cycle(namespaces), count):
        yield namespace, f"new-{_RUN}-{next(_serial)}"


def _reference(kind: Kind, name: str) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind.value, "name": name}


def _resource(kind: Kind, namespace: str, name: str, spec: Json, group: str = GROUP) -> Json:
    metadata = {"namespace": namespace, "name": name}
    return {
        "apiVersion": f"{group}/{VERSION}",
        "kind": kind.value,
        "metadata": metadata,
        "spec": spec,
    }


def namespace(name: str, tenant: str) -> Json:
    metadata = {"name": name, "labels": {DEFAULT_TENANT_LABEL: tenant}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def worker(namespace: str) -> Json:
    return _resource(Kind.WORKER, namespace, "app", {})


def queue(namespace: str, name: str) -> Json:
    return _resource(Kind.QUEUE, namespace, name, {"messageRetentionSeconds": 3600})


def domain(namespace: str, name: str, hostname: str | None = None, group: str = GROUP) -> Json:
    spec = {
        "hostname": hostname or f"{name}.shops.example.com",
        "worker": _reference(Kind.WORKER, "app"),
    }
    return _resource(Kind.DOMAIN, namespace, name, spec, group)


def labelled(body: Json, labels: Json) -> Json:
    metadata = body["metadata"]
    return body | {"metadata": metadata | {"labels": metadata.get("labels", {}) | labels}}


def domain_for(baseline: str, namespace: str, name: str) -> Json:
    """The label also stands in for the copy of the tenant label that claimkeeper would add."""
    return labelled(domain(namespace, name, group=GROUPS[baseline]), {LABEL: GROUPS[baseline]})


def ingress_for(baseline: str, namespace: str, name: str) -> Json:
    return labelled(ingress(namespace, name), {LABEL: GROUPS[baseline]})


def consumer(namespace: str, source: str, target: str) -> Json:
    spec = {
        "worker": _reference(Kind.WORKER, "app"),
        "queue": _reference(Kind.QUEUE, source),
        "deadLetterQueue": _reference(Kind.QUEUE, target),
        "maxBatchSize": 10,
        "maxBatchTimeoutSeconds": 5,
        "maxConcurrency": 4,
        "maxRetries": 3,
        "retryDelaySeconds": 30,
    }
    return _resource(Kind.CONSUMER, namespace, source, spec)


def service(namespace: str, name: str) -> Json:
    """As `kubectl apply` sends one. It is headless, since a sandbox has few addresses to give."""
    labels = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/instance": name}
    metadata = {"namespace": namespace, "name": name, "labels": labels, "annotations": {}}
    spec = {"clusterIP": "None", "selector": labels, "ports": [{"name": "http", "port": 8080}]}
    return _applied({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})


def hosts(domain: str) -> list[str]:
    return [f"{part}.{domain}" for part in ("www", "api", "static")]


def ingress(namespace: str, name: str, zone: str = ZONE, claim: str = "") -> Json:
    """As `kubectl apply` sends one: three hosts with two paths each, TLS, and a copy of itself."""
    body = _ingress(namespace, name, names := hosts(f"{name}.{zone}"), "/", claim)
    body["metadata"]["annotations"]["cert-manager.io/cluster-issuer"] = "letsencrypt"
    body["spec"]["tls"] = [{"hosts": names, "secretName": f"{name}-tls"}]
    return _applied(body)


def confined_ingress(namespace: str, name: str, domain: str, claim: str = "") -> Json:
    """The same as a borrower may write it: beneath `LENT_PREFIX`, and without TLS."""
    return _applied(_ingress(namespace, name, hosts(domain), f"{LENT_PREFIX}/", claim))


def _ingress(namespace: str, name: str, names: Sequence[str], root: str, claim: str) -> Json:
    paths = [
        {
            "path": path,
            "pathType": "Prefix",
            "backend": {"service": {"name": f"{name}-{service}", "port": {"number": 8080}}},
        }
        for path, service in ((root, "web"), (f"{root}checkout", "checkout"))
    ]
    annotations = {"kubernetes.io/description": "The shop's storefront and checkout"}
    if claim:
        annotations[CLAIMS] = claim
    labels = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/instance": name}
    metadata = {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": metadata,
        "spec": {
            "ingressClassName": "nginx",
            "rules": [{"host": host, "http": {"paths": paths}} for host in names],
        },
    }


def _applied(body: Json) -> Json:
    applied = json.dumps(body, separators=(",", ":"))
    body["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = applied
    return body


def create(body: Json, dry_run: bool = False) -> Request:
    return Request("POST", path_of(body, named=False) + "?dryRun=All" * dry_run, body)


def set_status(body: Json, status: Json) -> Request:
    return Request("PUT", f"{path_of(body)}/status", body | {"status": status})


def delete(body: Json) -> Request:
    return Request("DELETE", path_of(body))
