"""The settings of the claimkeeper that a cluster runs, read from its Deployment's arguments."""

from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ClusterError

_SELECTOR = "app.kubernetes.io/name=claimkeeper"


async def installed(client: Client) -> Settings | None:
    """None if there is no install. Of several, the oldest.

    Raises ApiError 403 for a user who may not list Deployments in all namespaces.
    """
    deployments = await client.items("/apis/apps/v1/deployments", _SELECTOR)
    deployments.sort(key=lambda one: one["metadata"]["creationTimestamp"])
    return next(filter(None, map(to_installed, deployments)), None)


def to_installed(deployment: Json) -> Settings | None:
    """None unless one of the Deployment's containers runs `claimkeeper serve`."""
    meta = deployment["metadata"]
    containers = deployment["spec"]["template"]["spec"]["containers"]
    arguments = next((c["args"] for c in containers if c.get("args", [])[:1] == ["serve"]), None)
    if arguments is None:
        return None
    try:
        return Settings.parse(arguments[1:])
    except ValueError as error:
        raise ClusterError(
            f"cannot read the settings of the Deployment {meta['namespace']}/{meta['name']}: "
            f"{str(error).rstrip('.')}; use the same release of claimkeeper as the cluster"
        ) from error
