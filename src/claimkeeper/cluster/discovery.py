"""Whether a source is served, and in which version. Its CRD can come, change and go at any time."""

from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ClusterError
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.kinds import GROUP

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
# The API server serves a CRD from the moment that either is true.
_SERVING = ("NamesAccepted", "Established")


async def served_version(client: Client, source: Source) -> str | None:
    """The most preferred version that has the resource. Any failure but a 404 raises.

    So does a source with a version of its own, if the resource is served only in others.
    """
    if _is_certain(source):
        return source.version
    group = await client.find(f"/apis/{source.group}")
    others = False
    for version in group["versions"] if group else ():
        served = await client.find(f"/apis/{version['groupVersion']}")
        if served and any(one["name"] == source.plural for one in served["resources"]):
            if source.version in (None, version["version"]):
                return str(version["version"])
            others = True
    if others:
        raise _not_served(source)
    return None


async def installed_version(client: Client, source: Source) -> str | None:
    """The same from the CRD itself, for a caller that takes None to mean that no object exists.

    Discovery can lag behind a CRD, and differ between API servers. A read of the CRD cannot.
    A CRD that serves no version still has its objects, so that raises.
    """
    if _is_certain(source):
        return source.version
    crd = await client.find(f"{_CRDS}/{source.plural}.{source.group}")
    conditions = (crd or {}).get("status", {}).get("conditions") or ()
    if not crd or not any(c["type"] in _SERVING and c["status"] == "True" for c in conditions):
        # An extra kind can also be built in, or come from an aggregated API server.
        return await served_version(client, source) if source.version else None
    if source.version and crd["spec"]["scope"] != "Namespaced":
        raise ClusterError(
            f"{source.plural}.{source.group} belong to no namespace, so they cannot be judged; "
            "remove them from routes.extraKinds"
        )
    # The stored version needs no conversion.
    versions = sorted(crd["spec"]["versions"], key=lambda version: not version["storage"])
    for version in versions:
        if version["served"] and source.version in (None, version["name"]):
            return str(version["name"])
    if source.version:
        raise _not_served(source)
    raise ClusterError(
        f"the CRD {source.plural}.{source.group} serves no version, so its objects cannot be read;"
        " serve one, or delete the CRD"
    )


def _is_certain(source: Source) -> bool:
    """Whether it is served wherever claimkeeper asks for it. An extra kind's CRD may be missing."""
    return bool(source.version) and (source.group in ("", GROUP) or source.key == INGRESSES.key)


def _not_served(source: Source) -> ClusterError:
    """Another version will not do, since an extra kind's fields may lie elsewhere in it."""
    return ClusterError(
        f"{source.plural}.{source.group} are not served in {source.version}; "
        "name a version that is served in routes.extraKinds"
    )
