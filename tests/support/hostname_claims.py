"""Manifests of the two kinds of claim, and the cause of a route's refusal."""

import re

from tests.support.routes import refuse

CLAIMS = "claimkeeper.takoform.com/claims"


def claim(namespace, name, *hostnames, **spec):
    """A ClusterHostnameClaim if `namespace` is empty. A list for an audience names namespaces."""
    audiences = {k: v for k, v in spec.items() if k != "paths" and isinstance(v, list)}
    spec |= {key: {"namespaces": names} for key, names in audiences.items()}
    return {
        "apiVersion": "claimkeeper.takoform.com/v1beta1",
        "kind": "HostnameClaim" if namespace else "ClusterHostnameClaim",
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {"hostnames": list(hostnames), **spec},
    }


def naming(manifest, *claims):
    """The route or claim with the annotation that names those claims, which are manifests."""
    metas = (one["metadata"] for one in claims)
    references = ",".join("/".join(filter(None, (m.get("namespace"), m["name"]))) for m in metas)
    annotations = manifest["metadata"].get("annotations", {}) | {CLAIMS: references}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def cause_in(message):
    return re.search(r"\(cause: ([a-z-]+)\)$", message)[1]


def refused_for(api, manifest):
    """The cause of claimkeeper's refusal to create it, which must have stored nothing."""
    return cause_in(refuse(api, manifest))
