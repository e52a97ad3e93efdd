"""Lists the cluster's objects as records, as far as the user's rights allow."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

import orjson

from claimkeeper.cluster.access import NAMESPACES, Access
from claimkeeper.cluster.objects import to_fact
from claimkeeper.kube.client import Json
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.read.reader import RecordReader, optional_field
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.fields import dig
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.routes.claims import CLAIM_KEYS
from claimkeeper.rules.routes.kinds.catalogue import is_plain_service
from claimkeeper.rules.routes.kinds.paths import confinement
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.holding import HOLDING_KINDS
from claimkeeper.rules.takoform.kinds import GROUP, VERSION, Kind

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_OWN_SOURCES = {NAMESPACE: NAMESPACES} | {
    kind: Source(GROUP, kind, kind.plural, VERSION) for kind in Kind
}


class Listing:
    def __init__(self, access: Access, inventory: Inventory, own: Collection[str]) -> None:
        """`own` are the namespaces to try where a kind may not be listed across the cluster."""
        tenancy, rule = inventory.tenancy, inventory.route_rule
        self._access, self._tenancy, self._own = access, tenancy, own
        self._for_plan = inventory.for_plan
        self._dated: list[tuple[str, Record]] = []
        self._route_sources = rule.sources if rule else {}
        self._sources: dict[str, Source] = {**_OWN_SOURCES, **self._route_sources}
        self.reader = RecordReader(None, "", tenancy, rule)
        # Those of Takoform's kinds that the cluster does not serve.
        self.unserved: list[str] = []
        # Kinds that were not listed in full, and where they were listed or refused instead.
        self.unlisted: list[str] = []
        self.listed: set[tuple[str, str]] = set()
        self.refused: set[tuple[str, str]] = set()

    def stored(self) -> list[Record]:
        """Oldest first."""
        return [record for _, record in sorted(self._dated, key=lambda pair: pair[0])]

    def plural(self, kind: str) -> str:
        return self._sources[kind].plural

    async def add(self, kind: str, only: Collection[str]) -> None:
        """From `only`, or if that is empty, from all namespaces."""
        coverage = await self._access.list_source(
            self._sources[kind], partial(self._read, kind), only or self._own, only_own=bool(only)
        )
        self.listed.update((kind, namespace) for namespace in coverage.listed)
        self.refused.update((kind, namespace) for namespace in coverage.refused)
        if not coverage.served and kind in _OWN_SOURCES:
            self.unserved.append(kind)
        if coverage.refused or not (coverage.complete or only):
            self.unlisted.append(kind)

    def _read(self, kind: str, body: Json) -> None:
        if (source := self._route_sources.get(kind)) and kind in CLAIM_KEYS:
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
