"""What a mixed cluster stores: routes of several kinds, wildcards, and a claim on each."""

import time

from benchmarks import manifests
from benchmarks.stage import Stage
from claimkeeper.kube.client import Json
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL
from tests.support import hostname_claims, routes

_KINDS = (
    routes.INGRESS,
    routes.HTTP_ROUTE,
    routes.GRPC_ROUTE,
    routes.INGRESS_ROUTE,
    routes.HTTP_PROXY,
    routes.VIRTUAL_SERVICE,
)


def crds() -> list[Json]:
    """Of the whole catalogue, so that a replica watches every kind."""
    return [routes.crd(key) for key in routes.ALL_KINDS if key != routes.INGRESS]


def wildcards(stage: Stage) -> int:
    return stage.setup.stored // 10


def route(stage: Stage, number: int) -> Json:
    kind, namespace, name = _kind(number), _owner(stage, number), f"stored-{number}"
    if kind == routes.INGRESS:
        return manifests.ingress(namespace, name)
    return routes.route(kind, namespace, name, f"www.{name}.{manifests.ZONE}")


def wildcard(stage: Stage, number: int) -> Json:
    return routes.route(_kind(number), _owner(stage, number), f"zone-{number}", f"*.{zone(number)}")


def claim(stage: Stage, number: int) -> Json:
    """An even one names its member, and an odd one selects it by a label."""
    selector = {"matchLabels": {DEFAULT_TENANT_LABEL: member(stage, number)}}
    shared = {"namespaceSelector": selector} if number % 2 else [member(stage, number)]
    where = _owner(stage, number), f"zone-{number}"
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "InForce",
        "message": "every hostname is in force",
        "observedGeneration": 1,
        "lastTransitionTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    status = {"observedGeneration": 1, "conflictingRoutes": 0, "conditions": [ready]}
    body = hostname_claims.claim(*where, f"*.{zone(number)}", sharedWith=shared, contact="#oncall")
    return body | {"status": status}


def zone(number: int) -> str:
    return f"zone-{number}.example.com"


def member(stage: Stage, number: int) -> str:
    """The namespace that this zone's claim is shared with. Without the claim it is refused."""
    return _owner(stage, number + 1)


def _owner(stage: Stage, number: int) -> str:
    return stage.small[number % len(stage.small)]


def _kind(number: int) -> str:
    return _KINDS[number % len(_KINDS)]
