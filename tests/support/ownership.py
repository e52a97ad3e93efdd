"""Short forms for routes and HostnameClaims as facts, with no cluster."""

import itertools

from claimkeeper.rules.facts import Details, RouteFact
from claimkeeper.rules.routes.asking import to_route
from claimkeeper.rules.routes.claims import (
    CLAIMS_ANNOTATION,
    CLUSTER_CLAIMS,
    HOSTNAME_CLAIMS,
    to_claim,
)
from claimkeeper.rules.routes.rule import RouteRule
from tests.support.ownership_writes import manifest
from tests.support.routes import EXTRA_KINDS_JSON

_serials = itertools.count(1)
_SOURCES = RouteRule.parse((), (), extra_kinds=EXTRA_KINDS_JSON).sources


def route(namespace, *hostnames, kind="Ingress", names=(), paths=None, gateways=(), **details):
    """Each is younger than the one before. `names` are claims, and `paths` confine every host."""
    serial = f"{next(_serials):09}"
    details = Details(
        claims=frozenset(getattr(one, "reference", one) for one in names),
        confined=dict.fromkeys(hostnames, tuple(paths)) if paths and names else {},
        gateways=frozenset(gateways),
        **details,
    )
    return RouteFact(namespace, f"r{serial}", serial, 1, kind, hostnames, False, serial, details)


def claim(namespace, *hostnames, name=None, names=(), **spec):
    """A ClusterHostnameClaim if `namespace` is empty. A list for an audience names namespaces.

    `paths` is a map from each prefix to its borrowers.
    """
    serial = f"{next(_serials):09}"
    spec = {k: {"namespaces": v} if isinstance(v, list) else v for k, v in spec.items()}
    metadata = {"namespace": namespace, "name": name or f"c{serial}", "uid": serial}
    references = ",".join(getattr(one, "reference", one) for one in names)
    metadata["annotations"] = {CLAIMS_ANNOTATION: references}
    if "paths" in spec:
        loans = spec["paths"].items()
        spec["paths"] = [{"prefix": p, "sharedWith": {"namespaces": to}} for p, to in loans]
    body = {
        "metadata": metadata | {"creationTimestamp": serial},
        "spec": {"hostnames": list(hostnames), **spec},
    }
    return to_claim(HOSTNAME_CLAIMS if namespace else CLUSTER_CLAIMS, body)


def fact_of(thing, **metadata):
    """What the product reads in the manifest of one of the model's things."""
    body = manifest(thing)
    body["metadata"] |= {"uid": thing.created, "creationTimestamp": thing.created} | metadata
    return (to_claim if thing.is_claim else to_route)(_SOURCES[thing.kind], body)


def selecting(**labels):
    return {"namespaceSelector": {"matchLabels": labels}}


EVERYONE = {"namespaceSelector": {}}
