"""What a mixed cluster stores: routes of several kinds, and zones with a wildcard and a claim."""

import time
from enum import StrEnum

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


class Grant(StrEnum):
    """How a zone's claim admits its member. The zones take turns."""

    BY_NAME = "a named member"
    BY_LABEL = "a member by label"
    LOAN = "a path's borrower"


def crds() -> list[Json]:
    """Of the whole catalogue, so that a replica watches every kind."""
    return [routes.crd(key) for key in routes.ALL_KINDS if key != routes.INGRESS]


def zones(stage: Stage) -> int:
    return stage.setup.stored // 10


def route(stage: Stage, number: int) -> Json:
    kind, namespace, name = _kind(number), _owner(stage, number), f"stored-{number}"
    if kind == routes.INGRESS:
        return manifests.ingress(namespace, name)
    return routes.route(kind, namespace, name, f"www.{name}.{manifests.ZONE}")


def wildcard(stage: Stage, number: int) -> Json:
    return routes.route(
        _kind(number), _owner(stage, number), f"zone-{number}", f"*.{_zone(number)}"
    )


def claim(stage: Stage, number: int) -> Json:
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "InForce",
        "message": "every hostname is in force",
        "observedGeneration": 1,
        "lastTransitionTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    status = {"observedGeneration": 1, "conflictingRoutes": 0, "conditions": [ready]}
    body = hostname_claims.claim(_owner(stage, number), f"zone-{number}")
    return body | {"spec": _terms(stage, number) | {"contact": "#oncall"}, "status": status}


def resting_on(stage: Stage, number: int, name: str) -> Json:
    """An Ingress of the zone's member, which would be refused without the zone's claim."""
    write = manifests.confined_ingress if grant(number) is Grant.LOAN else manifests.ingress
    lender = f"{_owner(stage, number)}/zone-{number}"
    return write(_member(stage, number), name, _zone(number), lender)


def grant(number: int) -> Grant:
    return list(Grant)[number % len(Grant)]


def _terms(stage: Stage, number: int) -> Json:
    member = _member(stage, number)
    shared: Json = {"namespaces": [member]}
    if grant(number) is Grant.LOAN:
        lent = {"prefix": manifests.LENT_PREFIX, "sharedWith": shared}
        return {"hostnames": manifests.hosts(_zone(number)), "paths": [lent]}
    if grant(number) is Grant.BY_LABEL:
        shared = {"namespaceSelector": {"matchLabels": {DEFAULT_TENANT_LABEL: member}}}
    return {"hostnames": [f"*.{_zone(number)}"], "sharedWith": shared}


def _zone(number: int) -> str:
    return f"zone-{number}.example.com"


def _member(stage: Stage, number: int) -> str:
    return _owner(stage, number + 1)


def _owner(stage: Stage, number: int) -> str:
    return stage.small[number % len(stage.small)]


def _kind(number: int) -> str:
    return _KINDS[number % len(_KINDS)]
