"""Lists the cluster's objects, as far as the user's rights allow."""

from collections.abc import Collection
from contextlib import suppress

import orjson

from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.objects import to_fact, to_route
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.manifests.entries import NAMESPACE, Entry, Reader, dig, optional_field
from claimkeeper.manifests.ownership.gateways import Attachments
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.routes.claims import CLAIM_KEYS, CLUSTER_CLAIMS, to_claim
from claimkeeper.rules.routes.kinds.catalogue import GATEWAY_GROUP, STANDARD_KINDS
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.holding import HOLDING_KINDS
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

# Those without strict. A listing has its own rule's.
ROUTE_SOURCES = {source.kind: source for source in STANDARD_KINDS}

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NAMESPACES = "/api/v1/namespaces"


def plural(kind: str) -> str:
    return ROUTE_SOURCES[kind].plural if kind in ROUTE_SOURCES else f"{kind.lower()}s"


class Listing:
    def __init__(
        self, client: Client, tenancy: Tenancy, own: Collection[str], rule: RouteRule | None = None
    ) -> None:
        """`own` are the namespaces to try where a kind may not be listed across the cluster."""
        self._client, self._tenancy, self._own = client, tenancy, sorted(own)
        self._dated: list[tuple[str, Entry]] = []
        self.sources = (rule or RouteRule()).sources
        self.reader = Reader(None, "", tenancy, rule=rule)
        self.attachments = Attachments()
        # The keys of the sources that the cluster does not serve.
        self.absent: set[str] = set()
        self.unserved: list[str] = []
        # Kinds that were not listed in full, and where they were listed or refused instead.
        self.unlisted: list[str] = []
        self.listed: set[tuple[str, str]] = set()
        self.refused: set[tuple[str, str]] = set()

    def stored(self) -> list[Entry]:
        """Oldest first."""
        return [entry for _, entry in sorted(self._dated, key=lambda pair: pair[0])]

    def plural(self, kind: str) -> str:
        return self.sources[kind].plural if kind in self.sources else plural(kind)

    async def add(self, kind: str, only: Collection[str] = ()) -> None:
        """From all namespaces, or from `only`. Raises ClusterError, except for a 403."""
        version = ""
        if source := self.sources.get(kind):
            version = await served_version(self._client, source) or ""
            if not version:
                self.absent.add(kind)
                return
        try:
            if not only and await self._try(kind, version, ""):
                return
            for namespace in [""] if source is CLUSTER_CLAIMS else sorted(only) or self._own:
                allowed = await self._try(kind, version, namespace)
                (self.listed if allowed else self.refused).add((kind, namespace))
            if not only or any(refused == kind for refused, _ in self.refused):
                self.unlisted.append(kind)
        except ApiError as error:
            if error.code != 404 or kind == NAMESPACE:
                raise
            if source:  # An extra kind names its version, whether or not that is served.
                self.absent.add(kind)
            else:
                self.unserved.append(kind)

    async def _try(self, kind: str, version: str, namespace: str) -> bool:
        try:
            if kind == NAMESPACE and namespace:
                if body := await self._client.find(f"{_NAMESPACES}/{namespace}"):
                    self._read(kind, body)
                return True
            if kind in self.sources:
                path = self.sources[kind].path(version, namespace)
            else:
                path = _NAMESPACES if kind == NAMESPACE else Kind(kind).path(namespace)
            async for body in self._client.stream(path):
                self._read(kind, body)
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        return True

    def _read(self, kind: str, body: Json) -> None:
        if (source := self.sources.get(kind)) and kind in CLAIM_KEYS:
            entry = self.reader.add_claim(source, body)
            entry.fact = to_claim(source, body) if entry.terms else None
        elif source:
            entry = self.reader.add_route(source, body)
            entry.fact = to_route(source, body)
            if source.group == GATEWAY_GROUP and entry.hostnames:
                self.attachments.read(body)
        else:
            entry, optional = self.reader.add(kind, body), optional_field(kind, self._tenancy)
            entry.keeps = dig(body, *optional) is not None and not _was_applied(body, optional)
            if entry.labels:
                entry.lasting_labels = {
                    key: value
                    for key, value in entry.labels.items()
                    if not _was_applied(body, ("metadata", "labels", key))
                }
            if kind in HOLDING_KINDS:
                entry.fact = self._fact(entry, body)
        self._dated.append((body["metadata"]["creationTimestamp"], entry))

    def _fact(self, entry: Entry, body: Json) -> Fact:
        # Before an install, the CRD may be someone else's, with a laxer schema.
        with suppress(KeyError, TypeError, ValueError):
            return to_fact(Kind(entry.kind), self._tenancy, body)
        created = body["metadata"]["creationTimestamp"]
        return Fact(entry.namespace, entry.name, "", 0, 0, entry.subject, created=created)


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
