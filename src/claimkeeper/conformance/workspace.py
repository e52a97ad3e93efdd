"""The namespaces, tenants and hostnames of one run, and their removal."""

import asyncio
import secrets

from claimkeeper.conformance import objects
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError

# The chart's admission policy confines `helm test` to namespaces with this prefix.
PREFIX = "claimkeeper-conformance-"
RUN_LABEL = f"claimkeeper.{objects.GROUP}/conformance-run"

# A pending entry expires after 60 s, so no conforming server asks for patience beyond that.
_RETRY_SECONDS = 75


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
        # The preflight adds the Gateway API kinds that the cluster serves.
        self.route_kinds = [objects.INGRESS]
        # The preflight sets this too: with `crds.install=false` the claims' CRDs may be absent.
        self.serves_claims = False
        self.id = secrets.token_hex(4)
        self.tenant, self.other_tenant = f"conformance-a-{self.id}", f"conformance-b-{self.id}"
        self._namespaces: dict[str, asyncio.Task[None]] = {}
        self._zone: asyncio.Task[Json] | None = None

    def hostname(self, label: str) -> str:
        return f"{label}.run-{self.id}.invalid"

    async def pair(self) -> tuple[str, str]:
        """Two namespaces of the run's first tenant."""
        return await self.namespace("one", self.tenant), await self.namespace("two", self.tenant)

    async def namespace(self, role: str, tenant: str | None) -> str:
        """The name of the namespace for that role, made on first use, with a worker of its own."""
        name = f"{PREFIX}{self.id}-{role}"
        if name not in self._namespaces:
            labels = {RUN_LABEL: self.id}
            if tenant and self.takoform and not self.single_tenant:
                labels[self.tenant_label] = tenant
            self._namespaces[name] = asyncio.create_task(self._furnish(name, labels))
        # An interrupt must not abandon a create, which could then land after the clean-up.
        await asyncio.shield(self._namespaces[name])
        return name

    async def claim_zone(self) -> None:
        """Opens the run's hostnames to its pair, first come, whatever is claimed above them."""
        open_to = {"namespaces": list(await self.pair())}
        if self._zone is None:
            body = self._zone_claim({"hostnames": [self.hostname("*")], "openTo": open_to})
            path = objects.path(body, named=False)
            self._zone = asyncio.create_task(self.call("POST", path, body))
        await asyncio.shield(self._zone)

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

    async def read(self, body: Json) -> Json | None:
        """The stored object of that kind and name, if there is one."""
        try:
            return await self.call("GET", objects.path(body))
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def delete(self) -> None:
        """Has the cluster delete the namespaces, which takes it some seconds more."""
        paths = [f"/api/v1/namespaces/{name}" for name in self._namespaces]
        await asyncio.gather(*self._namespaces.values(), return_exceptions=True)
        if self._zone:
            await asyncio.gather(self._zone, return_exceptions=True)
            paths.append(objects.path(self._zone_claim({})))
        kinds = "namespace,clusterhostnameclaim" if self._zone else "namespace"
        # One failure must not keep the other namespaces from being deleted.
        deletions = map(self._delete, paths)
        for failure in await asyncio.gather(*deletions, return_exceptions=True):
            if failure:
                raise ClusterError(
                    f"could not clean up: {failure}; "
                    f"run: kubectl delete {kinds} -l {RUN_LABEL}={self.id}"
                )

    async def remaining(self) -> list[str]:
        return [name for name in self._namespaces if await self.read(objects.namespace(name, {}))]

    async def _furnish(self, name: str, labels: dict[str, str]) -> None:
        await self.call("POST", "/api/v1/namespaces", objects.namespace(name, labels))
        if self.takoform:
            worker = objects.worker(name)
            await self.call("POST", objects.path(worker, named=False), worker)

    def _zone_claim(self, spec: Json) -> Json:
        return objects.cluster_claim(f"{PREFIX}{self.id}", {RUN_LABEL: self.id}, spec)

    async def _delete(self, path: str) -> None:
        try:
            await self.call("DELETE", path)
        except ApiError as error:
            if error.code != 404:
                raise
