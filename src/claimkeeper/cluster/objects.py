"""Stored objects as facts. Repeated strings are interned, since a view holds them all."""

import hashlib
import json
from functools import lru_cache
from sys import intern
from typing import Any, cast

import rfc8785

from claimkeeper.kube.client import Json
from claimkeeper.rules.facts import (
    VIOLATIONS,
    Fact,
    Namespace,
    NamespaceLabels,
    Reason,
    Report,
    Resolved,
    RouteFact,
    Target,
)
from claimkeeper.rules.routes.asking import to_route
from claimkeeper.rules.routes.claims import CLAIM_SOURCES, to_claim
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.takoform.holding import Asked, asked_by
from claimkeeper.rules.takoform.kinds import REFERENCES, Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

_REASONS = {str(reason): reason for reason in Reason}
# Whoever may write status could fill it with text, which a view would then keep. claimkeeper's own
# is shorter than these, even for the longest cycle.
_STATUS_CHARACTERS = 8192
_TIME_CHARACTERS = 40


def spec_digest(spec: dict[str, Any]) -> str:
    return f"sha256:{hashlib.sha256(rfc8785.dumps(spec)).hexdigest()}"


def to_target(body: Json) -> Target:
    meta = body["metadata"]
    return Target(
        intern(meta["namespace"]), intern(meta["name"]), meta["uid"], int(meta["resourceVersion"])
    )


def to_namespace(tenancy: Tenancy, body: Json) -> Namespace:
    meta = body["metadata"]
    tenant = tenancy.tenant_of(meta.get("labels"))
    return Namespace(intern(meta["name"]), meta["uid"], int(meta["resourceVersion"]), tenant)


def to_labels(body: Json) -> NamespaceLabels:
    meta = body["metadata"]
    version = int(meta["resourceVersion"])
    return NamespaceLabels(intern(meta["name"]), meta["uid"], version, meta.get("labels") or {})


def to_route_or_claim(source: RouteSource, body: Json) -> RouteFact:
    return to_claim(source, body) if source in CLAIM_SOURCES else to_route(source, body)


def to_fact(kind: Kind, tenancy: Tenancy, body: Json) -> Fact:
    """The CRD's schema guarantees the shape that this relies on."""
    meta, spec = body["metadata"], body["spec"]
    subject, dead_letter = cast(Asked, asked_by(kind, spec))
    spelling = copy = None
    if kind is Kind.DOMAIN:
        spelling = spec["hostname"]
        copy = _shared(meta.get("labels", {}).get(tenancy.label))
    else:
        subject, dead_letter = intern(subject), _shared(dead_letter)
    digest = _digest(spec)
    status = body.get("status", {})
    conditions = {one["type"]: one for one in status.get("conditions", ())}
    ready, stalled = conditions.get("Ready", {}), conditions.get("Stalled", {})
    return Fact(
        namespace=intern(meta["namespace"]),
        name=meta["name"],
        uid=meta["uid"],
        version=int(meta["resourceVersion"]),
        generation=meta["generation"],
        subject=subject,
        dead_letter=dead_letter,
        terminating="deletionTimestamp" in meta,
        created=intern(meta["creationTimestamp"]),
        worker=intern(spec["worker"]["name"]),
        digest=digest,
        canonical=spelling in (None, subject),
        tenant_copy=copy,
        report=_to_report(status, ready, stalled, subject, digest),
        ready_since=_since(ready),
        stalled_since=_since(stalled),
    )


def _digest(spec: Json) -> str:
    try:
        return spec_digest(spec)
    except rfc8785.IntegerDomainError:
        # A newer CRD may allow an integer beyond 2**53. To RFC 8785 every number is a double.
        return spec_digest(json.loads(json.dumps(spec), parse_int=float))


def _since(condition: Json) -> str | None:
    time = condition.get("lastTransitionTime")
    return intern(time) if time and len(time) <= _TIME_CHARACTERS else None


def _to_report(
    status: Json, ready: Json, stalled: Json, subject: str, digest: str
) -> Report | None:
    """None unless the conditions are ones that claimkeeper could have written."""
    reason = _REASONS.get(ready.get("reason", ""))
    if (
        reason is None
        or (ready["status"] == "True") != (reason is Reason.ACCEPTED)
        or (stalled.get("status") == "True") != (reason in VIOLATIONS)
    ):
        return None
    references = tuple(
        Resolved(field, status[field].get("name", ""), status[field].get("uid"))
        for field in REFERENCES
        if field in status
    )
    said_digest, hostname = status.get("specDigest", ""), status.get("hostname")
    message, tenant = ready.get("message", ""), status.get("tenant")
    size = len(said_digest) + len(hostname or "") + len(message) + len(tenant or "")
    for _, name, uid in references:
        size += len(name) + len(uid or "")
    if size > _STATUS_CHARACTERS:
        return None
    return Report(
        generation=status.get("observedGeneration", -1),
        digest=digest if said_digest == digest else said_digest,
        reason=reason,
        message=intern(message),
        references=_shared_references(references),
        hostname=subject if hostname == subject else hostname,
        tenant=_shared(tenant),
    )


def _shared(text: str | None) -> str | None:
    return None if text is None else intern(text)


@lru_cache(maxsize=1024)
def _shared_references(references: tuple[Resolved, ...]) -> tuple[Resolved, ...]:
    return references
