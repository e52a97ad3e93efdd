"""Short forms for routes and HostnameClaims as facts, with no cluster."""

import itertools

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, HOSTNAME_CLAIMS, to_claim

_serials = itertools.count(1)


def route(namespace, *hostnames, kind="Ingress"):
    """Each is younger than the one before."""
    serial = f"{next(_serials):09}"
    return RouteFact(namespace, f"r{serial}", serial, 1, kind, hostnames, created=serial)


def claim(namespace, *hostnames, **spec):
    """A ClusterHostnameClaim if `namespace` is empty. A list for an audience names namespaces."""
    serial = f"{next(_serials):09}"
    spec = {k: {"namespaces": v} if isinstance(v, list) else v for k, v in spec.items()}
    metadata = {"namespace": namespace, "name": f"c{serial}", "uid": serial}
    body = {
        "metadata": metadata | {"creationTimestamp": serial},
        "spec": {"hostnames": list(hostnames), **spec},
    }
    return to_claim(HOSTNAME_CLAIMS if namespace else CLUSTER_CLAIMS, body)


def selecting(**labels):
    return {"namespaceSelector": {"matchLabels": labels}}


EVERYONE = selecting()
