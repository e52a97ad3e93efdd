"""Puts the cluster's objects under the files', as far as rights allow. It stores nothing."""

import asyncio
from collections.abc import Collection, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import orjson

from claimkeeper.cluster.access import NAMESPACES, Access, Forbidden
from claimkeeper.cluster.objects import to_fact
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ClusterError
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.live.unseen import Unseen
from claimkeeper.manifests.read.reader import RecordReader, optional_field
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.fields import dig
from claimkeeper.manifests.text.findings import CLUSTER, Finding, ObjectKey, Rule, Severity, some_of
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.routes.claims import CLAIM_KEYS
from claimkeeper.rules.routes.kinds.catalogue import is_plain_service
from claimkeeper.rules.routes.kinds.paths import confinement
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.holding import HOLDING_KINDS
from claimkeeper.rules.takoform.kinds import API_VERSION, GROUP, VERSION, Kind
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, WHOLE_CLUSTER, Tenancy

# Their rules stay inside a namespace, so an audit of one has no use for the others'.
_LOCAL = (Kind.WORKER, Kind.QUEUE, Kind.CONSUMER)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_Result = TypeVar("_Result")


class LiveCluster:
    """One connection, until `close`. A failure becomes a finding of `lay_under`."""

    def __init__(self, context: str | None, kubeconfig: Path | None, namespace: str | None) -> None:
        self._runner = asyncio.Runner()
        self.access: Access | None = None
        self.failure: ClusterError | None = None
        # Where the settings are hidden: the tenancy that the status of stored domains shows.
        self.evident: Tenancy | None = None
        if client := self._run(Client.from_environment(context, kubeconfig)):
            self.access = Access(client)
        # The one that kubectl would use.
        self.home = namespace or (client.namespace if client else None) or "default"

    def close(self) -> None:
        with self._runner:
            if self.access:
                self._runner.run(self.access.client.__aexit__())

    def read_settings(self) -> None:
        if self.access:
            self._run(self.access.read_settings())
            if self.access.settings_hidden:
                self.evident = self._run(_evident_tenancy(self.access, self.home))

    def lay_under(
        self, inventory: Inventory, kinds: Sequence[str], only: Collection[str] = ()
    ) -> None:
        """Adds these kinds, and the route rule's: from all namespaces, or from `only`."""
        sources = [
            NAMESPACES if kind == NAMESPACE else Source(GROUP, kind, Kind(kind).plural, VERSION)
            for kind in kinds
        ]
        sources += inventory.route_rule.sources.values() if inventory.route_rule else ()
        if self.access and not self.failure:
            self._run(self._lay_under(self.access, inventory, sources, only))
        if self.failure:
            inventory.unlisted.update(source.key for source in sources)
            _unchecked(inventory, f"the cluster was not checked: {self.failure}")

    def _run(self, job: Coroutine[Any, Any, _Result]) -> _Result | None:
        try:
            return self._runner.run(job)
        except ClusterError as error:
            self.failure = error
            return None

    async def _lay_under(
        self, access: Access, inventory: Inventory, sources: list[Source], only: Collection[str]
    ) -> None:
        listing, hidden, unserved = Listing(inventory), [], []
        # These are tried where a kind may not be listed across the cluster.
        own = inventory.namespaces() if inventory.files else {inventory.only or self.home}
        for source in sources:
            narrowed = [inventory.only] if inventory.only and source.key in _LOCAL else only
            read = partial(listing.read, source.key)
            found = await access.list_source(source, read, narrowed or own, only_own=bool(narrowed))
            inventory.listed.update((source.key, namespace) for namespace in found.listed)
            if found.refused or not (found.complete or narrowed):
                inventory.unlisted.add(source.key)
                hidden.append(found)
            if not found.served and source.group == GROUP:
                unserved.append(source.plural)
        if unserved:
            inventory.notes.append(
                f"the cluster serves no {some_of(unserved)} in {API_VERSION}, so it has none"
            )

        stored, unseen = listing.stored(), Unseen(access, hidden)
        for environment in inventory.each_environment():
            environment.lay_over(stored, listing.reader.findings)
            await unseen.make_up_for(environment, is_narrowed=bool(only or inventory.only))
        if unseen.doubts:
            _unchecked(inventory, unseen.line())
        elif hidden or access.settings_hidden:
            inventory.notes.append(unseen.line())
        name = inventory.only
        exists = ObjectKey(NAMESPACE, "", name or "") in inventory.records
        if name and not exists and inventory.sees(NAMESPACE, name):
            _unchecked(inventory, f"namespace {name} does not exist; name another with -n")


async def _evident_tenancy(access: Access, home: str) -> Tenancy | None:
    """Status names a domain's tenant, and the domain carries a copy of the tenant label."""
    for namespace in (None, home):
        with suppress(Forbidden):
            page = await access.read(Kind.DOMAIN.path(namespace), limit="20")
            for domain in page["items"] if page else ():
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


class Listing:
    """Stored objects as records."""

    def __init__(self, inventory: Inventory) -> None:
        self._tenancy, self._for_plan = inventory.tenancy, inventory.for_plan
        self._routes = inventory.route_rule.sources if inventory.route_rule else {}
        self._dated: list[tuple[str, Record]] = []
        self.reader = RecordReader(None, "", inventory.tenancy, inventory.route_rule)

    def stored(self) -> list[Record]:
        """Oldest first."""
        return [record for _, record in sorted(self._dated, key=lambda pair: pair[0])]

    def read(self, kind: str, body: Json) -> None:
        if (source := self._routes.get(kind)) and kind in CLAIM_KEYS:
            record = self.reader.add_claim(source, body)
        elif source and is_plain_service(source, body):
            return
        elif source:
            record = self.reader.add_route(source, body)
            if self._for_plan:
                record.reaches = confinement(source, body)
            if record.form:
                form = record.form.items()
                record.lasting_form = {at: one for at, one in form if not _was_applied(body, at)}
        else:
            record, optional = self.reader.add(kind, body), optional_field(kind, self._tenancy)
            record.keeps = dig(body, *optional) is not None and not _was_applied(body, optional)
            if record.labels:
                record.lasting_labels = {
                    key: value
                    for key, value in record.labels.items()
                    if not _was_applied(body, ("metadata", "labels", key))
                }
            if kind in HOLDING_KINDS:
                record.fact = self._fact(record, body)
        self._dated.append((body["metadata"]["creationTimestamp"], record))

    def _fact(self, record: Record, body: Json) -> Fact:
        # Before an install, the CRD may be someone else's, with a laxer schema.
        with suppress(KeyError, TypeError, ValueError):
            return to_fact(Kind(record.kind), self._tenancy, body)
        created = body["metadata"]["creationTimestamp"]
        return Fact(record.namespace, record.name, "", 0, 0, record.subject, created=created)


def _was_applied(body: Json, path: tuple[str, ...]) -> bool:
    """An apply removes a field that an earlier apply set, and leaves one set in another way."""
    with suppress(orjson.JSONDecodeError):
        last = orjson.loads(dig(body, "metadata", "annotations", _LAST_APPLIED) or "{}")
        if dig(last, *path) is not None:
            return True
    return any(
        dig(owner, "fieldsV1", *(f"f:{key}" for key in path)) is not None
        for owner in body["metadata"].get("managedFields", ())
        # Helm 3 keeps its own record of what it applied, and writes with plain updates.
        if owner.get("operation") == "Apply" or owner.get("manager") == "helm"
    )
