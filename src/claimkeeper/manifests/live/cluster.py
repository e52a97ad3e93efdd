"""Puts the cluster's objects under the files' objects. It stores nothing."""

import asyncio
from collections.abc import Collection, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from claimkeeper.cluster.access import Access
from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.live.listing import Listing
from claimkeeper.manifests.live.unseen import Unseen
from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.read.schema import is_namespace_name
from claimkeeper.manifests.text.fields import dig
from claimkeeper.manifests.text.findings import CLUSTER, Finding, ObjectKey, Rule, Severity, some_of
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS
from claimkeeper.rules.takoform.kinds import API_VERSION, Kind
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, WHOLE_CLUSTER, Tenancy

_EVERYTHING = (NAMESPACE, *Kind)
# Their rules stay inside a namespace, so an audit of one has no use for the others'.
_LOCAL = (Kind.WORKER, Kind.QUEUE, Kind.CONSUMER)


class LiveCluster:
    """One connection for a whole run. A failure becomes a finding of `lay_under`."""

    def __init__(self, context: str | None, kubeconfig: Path | None) -> None:
        self._context, self._kubeconfig = context, kubeconfig
        self._runner = asyncio.Runner()
        self._access: Access | None = None
        self._failure: ClusterError | None = None
        # Where the settings are hidden: the tenancy that the status of stored domains shows.
        self.evident: Tenancy | None = None

    def __enter__(self) -> Self:
        self._run(self._connect())
        return self

    def __exit__(self, *_: object) -> None:
        if self._access:
            self._runner.run(self._access.client.__aexit__())
        self._runner.close()

    @property
    def namespace(self) -> str:
        """The one that kubectl would use without -n."""
        return (self._access and self._access.client.namespace) or "default"

    @property
    def install(self) -> Settings | None:
        return self._access.settings if self._access else None

    @property
    def reached(self) -> bool:
        return self._failure is None

    def read_settings(self, home: str) -> None:
        if self._access:
            self._run(self._read_settings(self._access, home))

    def lay_under(
        self, inventory: Inventory, kinds: Sequence[str] = _EVERYTHING, only: Collection[str] = ()
    ) -> None:
        """Adds the cluster's objects of these kinds: from all namespaces, or from `only`."""
        kinds = [*kinds, *inventory.route_rule.sources] if inventory.route_rule else kinds
        inventory.with_cluster = True
        if self._access and self.reached:
            self._run(self._lay_under(self._access, inventory, kinds, only))
        if self._failure:
            for environment in inventory.each_environment():
                environment.with_cluster = True
                environment.unlisted.update(kinds)
            _unchecked(inventory, f"the cluster was not checked: {self._failure}")

    def _run(self, job: Coroutine[Any, Any, None]) -> None:
        try:
            self._runner.run(job)
        except ClusterError as error:
            self._failure = error

    async def _connect(self) -> None:
        self._access = Access(await Client.from_environment(self._context, self._kubeconfig))

    async def _read_settings(self, access: Access, home: str) -> None:
        await access.read_settings()
        if access.settings_hidden:
            self.evident = await _evident_tenancy(access.client, home)

    async def _lay_under(
        self, access: Access, inventory: Inventory, kinds: Sequence[str], only: Collection[str]
    ) -> None:
        environments = inventory.each_environment()
        used = {
            one.namespace or one.name
            for each in environments
            for one in each.records
            if one.kind != CLUSTER_CLAIMS.kind
        }
        own = used if inventory.files else {inventory.only or self.namespace}
        listing = Listing(access, inventory, list(filter(is_namespace_name, own)))
        for kind in kinds:
            await listing.add(kind, [inventory.only] if inventory.only and kind in _LOCAL else only)
        if listing.unserved:
            names = some_of(map(listing.plural, listing.unserved))
            inventory.notes.append(
                f"the cluster serves no {names} in {API_VERSION}, so it has none"
            )

        stored, unseen = listing.stored(), Unseen(access, listing)
        for environment in environments:
            environment.unlisted.update(listing.unlisted)
            environment.listed.update(listing.listed)
            environment.lay_over(stored, listing.reader.findings)
            await unseen.make_up_for(environment, is_narrowed=bool(only or inventory.only))
        if line := unseen.line():
            if unseen.doubts:
                _unchecked(inventory, line)
            else:
                inventory.notes.append(line)
        name = inventory.only
        exists = ObjectKey(NAMESPACE, "", name or "") in inventory.records
        if name and not exists and inventory.sees(NAMESPACE, name):
            _unchecked(inventory, f"namespace {name} does not exist; name another with -n")


async def _evident_tenancy(client: Client, home: str) -> Tenancy | None:
    """Status names a domain's tenant, and the domain carries a copy of the tenant label."""
    for namespace in (None, home):
        with suppress(ApiError):
            page = await client.call("GET", Kind.DOMAIN.path(namespace), params={"limit": "20"})
            for domain in page["items"]:
                if (tenant := dig(domain, "status", "tenant")) == WHOLE_CLUSTER:
                    return Tenancy(single=True)
                labels = domain["metadata"].get("labels", {})
                keys = [key for key, value in labels.items() if value == tenant]
                if DEFAULT_TENANT_LABEL in keys:
                    return Tenancy()
                if len(keys) == 1:
                    return Tenancy(keys[0])
    return None


def _unchecked(inventory: Inventory, message: str) -> None:
    inventory.findings.append(Finding(Severity.UNCHECKED, Rule.CLUSTER, CLUSTER, message))
