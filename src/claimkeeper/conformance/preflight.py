"""What has to be true before a check can mean anything. Nothing here stores an object."""

import asyncio

from claimkeeper.conformance.objects import (
    API_VERSION,
    CLAIM_API_VERSION,
    CLAIM_GROUP,
    GATEWAY_GROUP,
    GATEWAY_KINDS,
    GROUP,
    INGRESS,
    RouteKind,
    plural,
)
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.client import Json
from claimkeeper.kube.connection import ApiError, ClusterError

_TIMEOUT = 10.0
_WRITING = ("create", "get", "patch", "delete")
_VERBS = {
    "moduleworkers": ("create",),
    "atleastoncequeues": ("create",),
    "workercustomdomains": _WRITING,
    "queueconsumers": _WRITING,
}
_CLAIM_RIGHTS = [(CLAIM_GROUP, "hostnameclaims", verb) for verb in _WRITING]
_ZONE_RIGHTS = [(CLAIM_GROUP, "clusterhostnameclaims", verb) for verb in ("create", "delete")]


def rights(single_tenant: bool, *, takoform: bool, routes: bool) -> list[tuple[str, str, str]]:
    """Group, resource and verb of each right that a run needs across the cluster."""
    moves = takoform and not single_tenant
    needed = [("", "namespaces", verb) for verb in _WRITING if verb != "patch" or moves]
    if takoform:
        needed += [(GROUP, resource, verb) for resource, verbs in _VERBS.items() for verb in verbs]
    if routes:
        resources = [("networking.k8s.io", "ingresses")]
        resources += [(GATEWAY_GROUP, plural(kind)) for kind in GATEWAY_KINDS]
        needed += [(*resource, verb) for resource in resources for verb in _WRITING]
        needed += _CLAIM_RIGHTS + _ZONE_RIGHTS
    return needed


async def preflight(workspace: Workspace, *, routes: bool) -> None:
    """Finds the kinds of route. Raises a ClusterError that names the cause and the remedy."""
    served = await _resources(workspace, API_VERSION)
    if workspace.takoform and (absent := [one for one in _VERBS if one not in served]):
        raise ClusterError(
            f"the cluster does not serve {', '.join(absent)} in {API_VERSION}; "
            + ("pass --no-takoform if that is intended, or " if routes else "")
            + "install the claimkeeper chart first"
        )
    if routes:
        workspace.route_kinds = [INGRESS, *await _gateway_kinds(workspace)]
        claims = await _resources(workspace, CLAIM_API_VERSION)
        workspace.serves_claims = claims >= {"hostnameclaims", "clusterhostnameclaims"}

    # A kind that is not served needs no right, and `preflight_zone` asks for a zone's.
    in_use = {plural(kind.name) for kind in workspace.route_kinds}
    if workspace.serves_claims:
        in_use.add("hostnameclaims")
    needed = [
        (group, resource, verb)
        for group, resource, verb in rights(
            workspace.single_tenant, takoform=workspace.takoform, routes=routes
        )
        if group not in (GATEWAY_GROUP, CLAIM_GROUP) or resource in in_use
    ]
    await _require(workspace, needed)


async def preflight_zone(workspace: Workspace) -> None:
    """For a cluster on which the run's hostnames are claimed already."""
    await _require(workspace, _ZONE_RIGHTS)


async def _require(workspace: Workspace, needed: list[tuple[str, str, str]]) -> None:
    granted = await asyncio.gather(*(_may(workspace, *right) for right in needed))
    lacking: dict[str, list[str]] = {}
    for (_, resource, verb), allowed in zip(needed, granted, strict=True):
        if not allowed:
            lacking.setdefault(resource, []).append(verb)
    if lacking:
        listed = ", ".join(f"{'/'.join(verbs)} {resource}" for resource, verbs in lacking.items())
        raise ClusterError(
            f"these credentials may not {listed} across the cluster; "
            "use an administrator's, or have one run `helm test`"
        )


async def _gateway_kinds(workspace: Workspace) -> list[RouteKind]:
    """Each in the first version that has it. The cluster lists its preferred version first."""
    versions = (await _discover(workspace, GATEWAY_GROUP)).get("versions", ())
    found: dict[str, RouteKind] = {}
    for api_version in (version["groupVersion"] for version in versions):
        served = await _resources(workspace, api_version)
        for kind in GATEWAY_KINDS:
            if plural(kind) in served:
                found.setdefault(kind, RouteKind(kind, api_version))
    return [found[kind] for kind in GATEWAY_KINDS if kind in found]


async def _resources(workspace: Workspace, api_version: str) -> set[str]:
    return {one["name"] for one in (await _discover(workspace, api_version)).get("resources", ())}


async def _discover(workspace: Workspace, api: str) -> Json:
    try:
        return await workspace.client.find(f"/apis/{api}", timeout=_TIMEOUT) or {}
    except ClusterError as error:
        rejected = isinstance(error, ApiError) and error.code in (401, 403)
        remedy = "renew your credentials" if rejected else "check that kubectl reaches the cluster"
        raise ClusterError(f"{error}; {remedy}, or choose another --context") from None


async def _may(workspace: Workspace, group: str, resource: str, verb: str) -> bool:
    review = {"spec": {"resourceAttributes": {"group": group, "resource": resource, "verb": verb}}}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    return bool((await workspace.call("POST", path, review))["status"]["allowed"])
