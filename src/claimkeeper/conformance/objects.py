"""The objects that the checks write, spelled out apart from the code that they check."""

from typing import NamedTuple

from claimkeeper.kube.client import Json

GROUP = "edge.forms.takoform.com"
API_VERSION = f"{GROUP}/v1beta1"
WORKER_NAME = "app"

GATEWAY_GROUP = "gateway.networking.k8s.io"
GATEWAY_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute")
# No IngressClass, Gateway or Service has this name, so no controller serves a check's routes.
_NOBODY = "claimkeeper-conformance"
MESH_PARENT = {"group": "", "kind": "Service", "name": _NOBODY}

CLAIM_GROUP = "claimkeeper.takoform.com"
CLAIM_API_VERSION = f"{CLAIM_GROUP}/v1beta1"
CLAIMS_ANNOTATION = f"{CLAIM_GROUP}/claims"


class RouteKind(NamedTuple):
    name: str
    api_version: str


INGRESS = RouteKind("Ingress", "networking.k8s.io/v1")


def plural(kind: str) -> str:
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def path(body: Json, *, named: bool = True) -> str:
    meta = body["metadata"]
    root = "/api/v1" if body["apiVersion"] == "v1" else f"/apis/{body['apiVersion']}"
    if "namespace" in meta:
        root += f"/namespaces/{meta['namespace']}"
    return f"{root}/{plural(body['kind'])}" + (f"/{meta['name']}" if named else "")


def key(body: Json) -> str:
    """`namespace/name`, as a refusal names a holder."""
    meta = body["metadata"]
    return "/".join(meta[part] for part in ("namespace", "name") if part in meta)


def namespace(name: str, labels: dict[str, str]) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def worker(where: str) -> Json:
    return _resource("ModuleWorker", where, WORKER_NAME, {})


def queue(where: str, name: str) -> Json:
    return _resource("AtLeastOnceQueue", where, name, {"messageRetentionSeconds": 60})


def domain(where: str, name: str, hostname: str) -> Json:
    spec = {"hostname": hostname, "worker": _reference("ModuleWorker", WORKER_NAME)}
    return _resource("WorkerCustomDomain", where, name, spec)


def consumer(where: str, source: str, dead_letter: str | None = None, name: str = "") -> Json:
    """Named after the queue that it drains, unless `name` is given."""
    spec = {
        "worker": _reference("ModuleWorker", WORKER_NAME),
        "queue": _reference("AtLeastOnceQueue", source),
        "maxBatchSize": 1,
        "maxBatchTimeoutSeconds": 1,
        "maxConcurrency": 1,
        "maxRetries": 1,
        "retryDelaySeconds": 1,
    }
    if dead_letter:
        spec["deadLetterQueue"] = _reference("AtLeastOnceQueue", dead_letter)
    return _resource("QueueConsumer", where, name or source, spec)


def ring(where: str, queues: list[str]) -> list[Json]:
    """Consumers whose dead-letter edges form one cycle. All but one of them form a chain."""
    edges = zip(queues, [*queues[1:], queues[0]], strict=True)
    return [consumer(where, source, target) for source, target in edges]


def route(kind: RouteKind, where: str, name: str, *hosts: str) -> Json:
    spec: Json
    if kind == INGRESS:
        # A path of its own, since an ingress controller's webhook may refuse a repeated one.
        backend = {"service": {"name": _NOBODY, "port": {"number": 80}}}
        http = {"paths": [{"path": f"/{name}", "pathType": "Prefix", "backend": backend}]}
        rules = [{"host": host, "http": http} for host in hosts]
        spec = {"ingressClassName": _NOBODY, "rules": rules}
    else:
        spec = {
            "parentRefs": [{"name": _NOBODY}],
            "hostnames": list(hosts),
            "rules": [{"backendRefs": [{"name": _NOBODY, "port": 80}]}],
        }
    return _resource(kind.name, where, name, spec, kind.api_version)


def confined(kind: RouteKind, where: str, name: str, hostname: str, prefix: str) -> Json:
    """An Ingress or an HTTPRoute that takes only the paths with that prefix."""
    body = route(kind, where, name, hostname)
    (rule,) = body["spec"]["rules"]
    if kind == INGRESS:
        rule["http"]["paths"][0]["path"] = prefix
    else:
        rule["matches"] = [{"path": {"type": "PathPrefix", "value": prefix}}]
    return body


def naming(body: Json, lender: Json) -> Json:
    """The route or the claim, with its consent to that claim."""
    annotations = {CLAIMS_ANNOTATION: key(lender)}
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def catch_alls(kinds: list[RouteKind], where: str) -> dict[str, Json]:
    """Routes that can match any host, by what they are."""
    hostless, fallback = (route(INGRESS, where, "any", "") for _ in range(2))
    del hostless["spec"]["rules"][0]["host"]
    (rule,) = fallback["spec"].pop("rules")
    fallback["spec"]["defaultBackend"] = rule["http"]["paths"][0]["backend"]
    found = {"an Ingress rule with no host": hostless, "a default backend alone": fallback}
    for kind in kinds:
        # TLSRoute's own schema demands a hostname.
        if kind.name in ("HTTPRoute", "GRPCRoute"):
            found[f"{kind.name} with no hostnames"] = body = route(kind, where, "any")
            del body["spec"]["hostnames"]
    return found


def claim(where: str, name: str, hostname: str, **terms: object) -> Json:
    spec = {"hostnames": [hostname], **terms}
    return _resource("HostnameClaim", where, name, spec, CLAIM_API_VERSION)


def cluster_claim(name: str, labels: dict[str, str], spec: Json) -> Json:
    head = {"apiVersion": CLAIM_API_VERSION, "kind": "ClusterHostnameClaim"}
    return head | {"metadata": {"name": name, "labels": labels}, "spec": spec}


def hostnames(body: Json) -> list[str]:
    """Those of a route or a domain. A consumer has none."""
    spec = body["spec"]
    if body["kind"] == INGRESS.name:
        return [rule["host"] for rule in spec["rules"]]
    return [spec["hostname"]] if "hostname" in spec else spec.get("hostnames", [])


def cause(name: str) -> str:
    """The end of a route's refusal."""
    return f" (cause: {name})"


def _reference(kind: str, name: str) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "name": name}


def _resource(kind: str, where: str, name: str, spec: Json, api_version: str = API_VERSION) -> Json:
    metadata = {"namespace": where, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
