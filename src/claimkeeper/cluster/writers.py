"""What the elected replica writes: status, Events, and the adoption of a domain.

Conditions are in the form that Flux, Helm and Argo CD read.
"""

import json
import logging
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.objects import to_fact
from claimkeeper.cluster.stores import store_errors
from claimkeeper.kube.client import MERGE_PATCH, Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.ledger.store import StoreError
from claimkeeper.rules.facts import VIOLATIONS, Fact, Reason, Report, RouteFact
from claimkeeper.rules.routes.claims import CLAIM_SOURCES, CLAIM_VERSION, ClaimFact
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.kinds import API_VERSION, REFERENCES, Kind
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.status.claims import ClaimReport

log = logging.getLogger(__name__)

_CLAIM_SOURCES = {source.key: source for source in CLAIM_SOURCES}
# The time of each stored condition, by its type and status.
_Since = Mapping[tuple[str, str], str | None]


class TakoformWriter:
    def __init__(self, client: Client, tenancy: Tenancy) -> None:
        self._client, self._tenancy = client, tenancy

    async def adopt(self, fact: Fact, tenant: str | None) -> None:
        # An empty patch has the mutating webhook do the rewriting. That way claimkeeper does not
        # become the manager of the hostname, which would make its owner's next apply conflict.
        body = await self._patch_domain(fact, {}, {})
        after = to_fact(Kind.DOMAIN, self._tenancy, body)
        if not (after.canonical and after.tenant_copy == tenant):
            after = await self._rewrite(after, tenant)
        if after.tenant_copy != tenant:
            raise StoreError("the webhook and this replica do not yet agree on the tenant")
        if not fact.canonical:
            message = f"spec.hostname is now stored as {after.subject}"
            await self._event(Kind.DOMAIN, fact, "Normal", "HostnameCanonicalized", message)

    async def report(self, kind: Kind, fact: Fact, report: Report) -> None:
        path = kind.path(fact.namespace, fact.name)
        await _put_status(self._client, path, fact.version, _status(fact, report))
        for event in _news(fact.report, report):
            await self._event(kind, fact, *event)

    async def _rewrite(self, fact: Fact, tenant: str | None) -> Fact:
        """For when the webhook is bypassed: writes the fields, and then disowns them."""
        labels = {"labels": {self._tenancy.label: tenant}}
        spec = {"spec": {"hostname": fact.subject}}
        body = await self._patch_domain(fact, labels, spec)
        # By position, since the other entries may be nested too deeply to be sent back.
        meta = body["metadata"]
        removals = [
            {"op": "remove", "path": f"/metadata/managedFields/{position}"}
            for position, entry in enumerate(meta.get("managedFields", ()))
            if entry.get("manager") == "claimkeeper" and "subresource" not in entry
        ]
        path = Kind.DOMAIN.path(fact.namespace, fact.name)
        body = await _json_patch(self._client, path, meta["resourceVersion"], removals[::-1])
        return to_fact(Kind.DOMAIN, self._tenancy, body)

    async def _patch_domain(self, fact: Fact, metadata: Json, rest: Json) -> Json:
        patch = {"metadata": {"resourceVersion": str(fact.version), **metadata}, **rest}
        path = Kind.DOMAIN.path(fact.namespace, fact.name)
        with store_errors(404, 409):
            return await self._client.call("PATCH", path, patch, content_type=MERGE_PATCH)

    async def _event(self, kind: Kind, fact: Fact, type_: str, reason: str, message: str) -> None:
        try:
            await _post_event(self._client, API_VERSION, kind, fact, (type_, reason, message))
        except ClusterError as error:
            # Status has the same news, and a terminating namespace takes no Events at all.
            log.info("event not posted", extra={"namespace": fact.namespace, "cause": str(error)})


class RouteEvents:
    def __init__(self, client: Client, sources: Mapping[str, Source]) -> None:
        """`sources` are the rule's kinds, by key."""
        self._client, self._sources = client, sources

    async def warn(self, route: RouteFact, reason: str, message: str) -> None:
        source = self._sources[route.kind]
        with store_errors():
            version = f"{source.group}/{await served_version(self._client, source)}"
            version = version.removeprefix("/")  # The core group has no name.
            news = "Warning", reason, message
            try:
                await _post_event(self._client, version, source.kind, route, news)
            except ApiError as error:
                # A terminating namespace takes no Events, so trying again would not help.
                if error.code != 403:
                    raise
                log.info(
                    "event not posted", extra={"namespace": route.namespace, "cause": str(error)}
                )


async def _post_event(
    client: Client, api_version: str, kind: str, on: Fact | RouteFact, news: tuple[str, str, str]
) -> None:
    moment, (type_, reason, message) = _timestamp(), news
    event = {
        "metadata": {"generateName": f"{kind.lower()}-"},
        "involvedObject": {
            "apiVersion": api_version,
            "kind": kind,
            "namespace": on.namespace,
            "name": on.name,
            "uid": on.uid,
        },
        "type": type_,
        "reason": reason,
        "message": message,
        "source": {"component": "claimkeeper"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
    await client.call("POST", f"/api/v1/namespaces/{on.namespace}/events", event)


def _status(fact: Fact, report: Report) -> Json:
    since = {}
    if said := fact.report:
        since["Ready", str(said.reason is Reason.ACCEPTED)] = fact.ready_since
        since["Stalled", str(said.reason in VIOLATIONS)] = fact.stalled_since
    ready, stalled = report.reason is Reason.ACCEPTED, report.reason in VIOLATIONS
    conditions = _conditions(report, report.reason, since, ready=ready, stalled=stalled)
    status = {
        "observedGeneration": report.generation,
        "specDigest": report.digest,
        "hostname": report.hostname,
        "tenant": report.tenant,
        "conditions": conditions,
    }
    for field, name, uid in report.references:
        status[field] = {"name": name} | ({"uid": uid} if uid else {})
    return {key: value for key, value in status.items() if value is not None}


def _news(old: Report | None, new: Report) -> Iterator[tuple[str, str, str]]:
    """Type, reason and message of each Event. Being accepted at once is not news."""
    if new.reason is not (old.reason if old else Reason.ACCEPTED):
        yield "Normal" if new.reason is Reason.ACCEPTED else "Warning", new.reason, new.message
    if old is None:
        return
    if old.tenant and new.tenant and old.tenant != new.tenant:
        yield "Normal", "TenantChanged", f"now judged in the tenant {new.tenant}"
    uids = {(field, name): uid for field, name, uid in old.references}
    for field, name, uid in new.references:
        if uid and uids.get((field, name), uid) != uid:
            message = f"spec.{field} now resolves to {REFERENCES[field]} {name} with UID {uid}"
            yield "Normal", "ReferenceResolved", message


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class ClaimWriter:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def report(self, claim: ClaimFact, report: ClaimReport) -> None:
        path = _CLAIM_SOURCES[claim.kind].path(CLAIM_VERSION, claim.namespace, claim.name)
        await _put_status(self._client, path, claim.version, status_of(claim, report))


async def _put_status(client: Client, path: str, version: int, status: Json) -> None:
    change = {"op": "add", "path": "/status", "value": status}
    await _json_patch(client, f"{path}/status", str(version), [change])


async def _json_patch(client: Client, path: str, version: str, changes: list[Json]) -> Json:
    patch = [{"op": "replace", "path": "/metadata/resourceVersion", "value": version}, *changes]
    # Not the short timeout of other calls: the API server can take many seconds over a heavy
    # object, and goes on with a patch that was given up, so early retries would pile up there.
    with store_errors(404, 409):
        return await client.call("PATCH", path, patch, content_type="application/json-patch+json")


def status_of(claim: ClaimFact, report: ClaimReport) -> Json:
    before = json.loads(claim.status or "{}").get("conditions") or ()
    since = {(one["type"], one["status"]): one.get("lastTransitionTime") for one in before}
    ready, reason = report.ready, "InForce" if report.ready else "NotInForce"
    return {
        "observedGeneration": report.generation,
        "conflictingRoutes": report.conflicting_routes,
        "conditions": _conditions(report, reason, since, ready=ready, stalled=not ready),
    }


def _conditions(
    report: Report | ClaimReport, reason: str, since: _Since, *, ready: bool, stalled: bool
) -> list[Json]:
    states = [("Ready", str(ready)), ("Stalled", "True")] if stalled else [("Ready", str(ready))]
    return [
        {
            "type": type_,
            "status": holds,
            "reason": reason,
            "message": report.message,
            "observedGeneration": report.generation,
            "lastTransitionTime": since.get((type_, holds)) or _timestamp(),
        }
        for type_, holds in states
    ]
