"""What one run has on a cluster: the kinds that are served, its rights, and its namespaces."""

import asyncio
import secrets

from claimkeeper.conformance import objects
from claimkeeper.conformance.objects import CLAIM_GROUP, GATEWAY_KINDS, GROUP, RouteKind, plural
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError

# The chart's admission policy confines `helm test` to namespaces with this prefix.
PREFIX = "claimkeeper-conformance-"
RUN_LABEL = f"claimkeeper.{GROUP}/conformance-run"

# A pending entry expires after 60 s, so no conforming server asks for patience beyond that.
_RETRY_SECONDS = 75
_DISCOVERY_SECONDS = 10

# The verbs for each group and resource, across the cluster.
Rights = dict[tuple[str, str], tuple[str, ...]]
_WRITING = ("create", "get", "patch", "delete")
_TAKOFORM_RIGHTS: Rights = {
    (GROUP, "moduleworkers"): ("create",),
    (GROUP, "atleastoncequeues"): ("create",),
    (GROUP, "workercustomdomains"): _WRITING,
    (GROUP, "queueconsumers"): _WRITING,
}
ZONE_RIGHTS: Rights = {(CLAIM_GROUP, "clusterhostnameclaims"): ("create", "delete")}


class Workspace:
    """Every name has the run's id in it, so runs collide with neither users nor each other."""

    def __init__(
        self,
        client: Client,
        tenant_label: str,
        single_tenant: bool,
        *,
        takoform: bool,
        allow_catch_all: bool = False,
    ) -> None:
        """Without `takoform`, the namespaces get neither a tenant nor a worker."""
        self.client, self.tenant_label, self.single_tenant = client, tenant_label, single_tenant
        self.takoform, self.allow_catch_all = takoform, allow_catch_all
        self.route_kinds: list[RouteKind] = []
        # With `crds.install=false` the claims' CRDs may be absent.
        self.serves_claims = False
        self.id = secrets.token_hex(4)
        self.tenant, self.other_tenant = f"conformance-a-{self.id}", f"conformance-b-{self.id}"
        self._has_tenants = takoform and not single_tenant
        # By path, each object outside a namespace that the run has begun to create.
        self._made: dict[str, tuple[Json, asyncio.Task[None]]] = {}

    async def preflight(self, *, routes: bool) -> None:
        """Finds what is served, and stores nothing. Raises if no check could mean anything."""
        served = await self._resources(objects.API_VERSION)
        if self.takoform and (absent := [one for _, one in _TAKOFORM_RIGHTS if one not in served]):
            raise ClusterError(
                f"the cluster does not serve {', '.join(absent)} in {objects.API_VERSION}; "
                + ("pass --no-takoform if that is intended, or " if routes else "")
                + "install the claimkeeper chart first"
            )
        if routes:
            self.route_kinds = [objects.INGRESS, *await self._gateway_kinds()]
            claims = await self._resources(objects.CLAIM_API_VERSION)
            self.serves_claims = claims >= {"hostnameclaims", "clusterhostnameclaims"}
        await self._require(self.rights())

    def rights(self) -> Rights:
        """All that the run needs, unless it has to claim a zone."""
        on_namespaces = _WRITING if self._has_tenants else ("create", "get", "delete")
        needed: Rights = {("", "namespaces"): on_namespaces}
        if self.takoform:
            needed |= _TAKOFORM_RIGHTS
        for kind in self.route_kinds:
            needed[kind.api_version.partition("/")[0], plural(kind.name)] = _WRITING
        if self.serves_claims:
            needed[CLAIM_GROUP, "hostnameclaims"] = _WRITING
        return needed

    def hostname(self, label: str) -> str:
        return f"{label}.run-{self.id}.invalid"

    async def pair(self) -> tuple[str, str]:
        """Two namespaces of the run's first tenant."""
        return await self.namespace("one", self.tenant), await self.namespace("two", self.tenant)

    async def namespace(self, role: str, tenant: str | None) -> str:
        """The name of the namespace for that role, made on first use, with a worker of its own."""
        name, labels = f"{PREFIX}{self.id}-{role}", {RUN_LABEL: self.id}
        if tenant and self._has_tenants:
            labels[self.tenant_label] = tenant
        contents = [objects.worker(name)] if self.takoform else []
        await self._make_once(objects.namespace(name, labels), *contents)
        return name

    async def claim_zone(self) -> None:
        """Opens the run's hostnames to its pair, first come, whatever is claimed above them."""
        await self._require(ZONE_RIGHTS)
        spec = {"hostnames": [self.hostname("*")], "openTo": {"namespaces": await self.pair()}}
        await self._make_once(objects.cluster_claim(PREFIX + self.id, {RUN_LABEL: self.id}, spec))

    async def call(self, method: str, path: str, body: object = None, **options: object) -> Json:
        """One call, repeated while the server answers 429, as kubectl does."""
        clock = asyncio.get_running_loop().time
        give_up = clock() + _RETRY_SECONDS
        while True:
            try:
                return await self.client.call(method, path, body, **options)
            except ApiError as error:
                pause = error.retry_after or 1
                if error.code != 429 or clock() + pause > give_up:
                    raise
                await asyncio.sleep(pause)

    async def create(self, *bodies: Json) -> None:
        for body in bodies:
            await self.call("POST", objects.path(body, named=False), body)

    async def read(self, body: Json) -> Json | None:
        """The stored object of that kind and name, if there is one."""
        return await self._unless_absent("GET", objects.path(body))

    async def delete(self) -> None:
        """Has the cluster delete the namespaces, which takes it some seconds more."""
        await asyncio.gather(*(task for _, task in self._made.values()), return_exceptions=True)
        # One failure must not keep the other namespaces from being deleted.
        deletions = (self._unless_absent("DELETE", path) for path in self._made)
        for failure in await asyncio.gather(*deletions, return_exceptions=True):
            if isinstance(failure, Exception):
                kinds = sorted({body["kind"].lower() for body, _ in self._made.values()})
                raise ClusterError(
                    f"could not clean up: {failure}; "
                    f"run: kubectl delete {','.join(kinds)} -l {RUN_LABEL}={self.id}"
                )

    async def remaining(self) -> list[str]:
        namespaces = [body for body, _ in self._made.values() if body["kind"] == "Namespace"]
        return [objects.key(body) for body in namespaces if await self.read(body)]

    async def _make_once(self, body: Json, *contents: Json) -> None:
        if (path := objects.path(body)) not in self._made:
            self._made[path] = body, asyncio.create_task(self.create(body, *contents))
        # An interrupt must not abandon a create, which could then land after the clean-up.
        await asyncio.shield(self._made[path][1])

    async def _unless_absent(self, method: str, path: str) -> Json | None:
        try:
            return await self.call(method, path)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def _require(self, needed: Rights) -> None:
        lacking = []
        for (group, resource), verbs in needed.items():
            granted = await asyncio.gather(*(self._may(group, resource, verb) for verb in verbs))
            if denied := [verb for verb, may in zip(verbs, granted, strict=True) if not may]:
                lacking.append(f"{'/'.join(denied)} {resource}")
        if lacking:
            raise ClusterError(
                f"these credentials may not {', '.join(lacking)} across the cluster; "
                "use an administrator's, or have one run `helm test`"
            )

    async def _may(self, group: str, resource: str, verb: str) -> bool:
        spec = {"resourceAttributes": {"group": group, "resource": resource, "verb": verb}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool((await self.call("POST", path, {"spec": spec}))["status"]["allowed"])

    async def _gateway_kinds(self) -> list[RouteKind]:
        """Each in the first version that has it. The cluster lists its preferred version first."""
        found: dict[str, RouteKind] = {}
        for version in (await self._discover(objects.GATEWAY_GROUP)).get("versions", ()):
            served = await self._resources(version["groupVersion"])
            for kind in GATEWAY_KINDS:
                if plural(kind) in served:
                    found.setdefault(kind, RouteKind(kind, version["groupVersion"]))
        return [found[kind] for kind in GATEWAY_KINDS if kind in found]

    async def _resources(self, api_version: str) -> set[str]:
        return {one["name"] for one in (await self._discover(api_version)).get("resources", ())}

    async def _discover(self, api: str) -> Json:
        try:
            return await self.client.find(f"/apis/{api}", timeout=_DISCOVERY_SECONDS) or {}
        except ClusterError as error:
            remedy = "check that kubectl reaches the cluster"
            if isinstance(error, ApiError) and error.code in (401, 403):
                remedy = "renew your credentials"
            raise ClusterError(f"{error}; {remedy}, or choose another --context") from None
