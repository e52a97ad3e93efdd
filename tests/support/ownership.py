"""Short forms for routes and HostnameClaims as facts, with no cluster."""

import itertools

from claimkeeper.rules.facts import Details, RouteFact
from claimkeeper.rules.routes.claims import (
    CLAIMS_ANNOTATION,
    CLUSTER_CLAIMS,
    HOSTNAME_CLAIMS,
    to_claim,
)

_serials = itertools.count(1)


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


def selecting(**labels):
    return {"namespaceSelector": {"matchLabels": labels}}


EVERYONE = {"namespaceSelector": {}}
