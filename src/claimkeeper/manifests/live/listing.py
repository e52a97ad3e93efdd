"""Lists the cluster's objects as records, as far as the user's rights allow."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import orjson

from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.objects import to_fact, to_route
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.manifests.read.reader import RecordReader, optional_field
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.documents import dig
from claimkeeper.manifests.text.findings import CLUSTER, Finding, Identity, Rule, Severity, some_of
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.routes.claims import CLAIM_KEYS, CLUSTER_CLAIMS, to_claim
from claimkeeper.rules.routes.kinds.catalogue import GATEWAY_GROUP, STANDARD_KINDS
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.holding import HOLDING_KINDS
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.rules.wording import quoted

# Those without strict. A listing has its own rule's.
ROUTE_SOURCES = {source.kind: source for source in STANDARD_KINDS}

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NAMESPACES = "/api/v1/namespaces"

_GATEWAYS = Source(GATEWAY_GROUP, "Gateway", "gateways", None)


def plural(kind: str) -> str:
    return ROUTE_SOURCES[kind].plural if kind in ROUTE_SOURCES else f"{kind.lower()}s"


class Listing:
    def __init__(
        self, client: Client, tenancy: Tenancy, own: Collection[str], rule: RouteRule | None = None
    ) -> None:
        """`own` are the namespaces to try where a kind may not be listed across the cluster."""
        self._client, self._tenancy, self._own = client, tenancy, sorted(own)
        self._dated: list[tuple[str, Record]] = []
        self.sources = (rule or RouteRule()).sources
        self.reader = RecordReader(None, "", tenancy, rule=rule)
        self.attachments = Attachments()
        # The keys of the sources that the cluster does not serve.
        self.absent: set[str] = set()
        self.unserved: list[str] = []
        # Kinds that were not listed in full, and where they were listed or refused instead.
        self.unlisted: list[str] = []
        self.listed: set[tuple[str, str]] = set()
        self.refused: set[tuple[str, str]] = set()

    def stored(self) -> list[Record]:
        """Oldest first."""
        return [record for _, record in sorted(self._dated, key=lambda pair: pair[0])]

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
            record = self.reader.add_claim(source, body)
            record.fact = to_claim(source, body) if record.terms else None
        elif source:
            record = self.reader.add_route(source, body)
            record.fact = to_route(source, body)
            if source.group == GATEWAY_GROUP and record.hostnames:
                self.attachments.read(body)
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


class Attachments:
    def __init__(self) -> None:
        # By a Gateway's namespace and name, the other namespaces whose routes name it.
        self._guests: dict[tuple[str, str], set[str]] = defaultdict(set)

    def read(self, route: Json) -> None:
        home = route["metadata"]["namespace"]
        for parent in _maps(dig(route, "spec", "parentRefs")):
            kind = parent.get("group", GATEWAY_GROUP), parent.get("kind", _GATEWAYS.kind)
            namespace, name = str(parent.get("namespace") or home), str(parent.get("name"))
            if kind == (GATEWAY_GROUP, _GATEWAYS.kind) and namespace != home:
                self._guests[namespace, name].add(home)

    async def findings(self, client: Client, rule: RouteRule) -> list[Finding]:
        shared = {
            gateway: guests
            for gateway, named in self._guests.items()
            if gateway[0] not in rule.exempt and (guests := named - rule.exempt)
        }
        if not shared or not (version := await served_version(client, _GATEWAYS)):
            return []
        try:
            admitting = [
                (body["metadata"]["namespace"], body["metadata"]["name"])
                async for body in client.stream(_GATEWAYS.path(version))
                if _admits_guests(body)
            ]
        except ApiError as error:
            if error.code != 403:
                raise
            admitting = list(shared)  # The routes' word is all there is.
        return [_shared_gateway(*one, shared[one]) for one in admitting if one in shared]


def _admits_guests(gateway: Json) -> bool:
    listeners = _maps(dig(gateway, "spec", "listeners"))
    allowed = (dig(one, "allowedRoutes", "namespaces", "from") for one in listeners)
    return any(one in ("All", "Selector") for one in allowed)


def _maps(items: Any) -> Iterator[Json]:
    return (one for one in (items if isinstance(items, list) else ()) if isinstance(one, dict))


def _shared_gateway(namespace: str, name: str, guests: set[str]) -> Finding:
    message = (
        f"routes of other namespaces attach to it ({some_of(guests)}), and its namespace is not "
        "exempt, so cert-manager's HTTP-01 solver for their hostnames would be refused here and "
        f"certificates would not renew; add {quoted(namespace)} to routes.exemptNamespaces if only "
        "administrators write there"
    )
    about = Identity(_GATEWAYS.kind, namespace, name)
    return Finding(Severity.WARNING, Rule.GATEWAY, CLUSTER, message, about)
