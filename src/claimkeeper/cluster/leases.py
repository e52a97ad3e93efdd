"""How a ledger is stored in a Lease. docs/architecture.md describes the format.

The ledgers as every replica writes them, from a watch of their Leases.

A request for a turn at a ledger is an empty Lease, which exists for as long as the turn.
"""

import hashlib
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager

import orjson

from claimkeeper.kube.client import Client, Json, leases_path
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.kube.watch import events
from claimkeeper.ledger.entries import (
    DIGEST_LENGTH,
    Entry,
    Ledger,
    Role,
    RouteEntry,
    RouteLedger,
    Scope,
)
from claimkeeper.ledger.store import Conflict, StoreError, UnreadableLedger
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.kinds import GROUP, Kind

# One small call. Short enough to try again on another connection within a webhook's deadline.
CALL_SECONDS = 4.0

FORMAT = 1
ANNOTATION = f"claimkeeper.{GROUP}/ledger"
# Its value is "pending" or "settled", so that a sweep lists only the ledgers with work in them.
LABEL = f"claimkeeper.{GROUP}/ledger"

ROUTE_FORMAT = 2
# It has no label, so that a release which reads only format 1 does not list it.
ROUTE_LEASE = "ledger-routes"

_LEDGER_WATCH_SECONDS = 300

_TURN_LABEL = "claimkeeper.takoform.com/turn"
# Followed by the ledger's uid.
_TURN_PREFIX = "turn-"
_TURN_WATCH_SECONDS = 120


@contextmanager
def store_errors(*conflicts: int) -> Iterator[None]:
    """Turns the given HTTP codes into Conflict, and any other failure into StoreError."""
    try:
        yield
    except ClusterError as error:
        if isinstance(error, ApiError) and error.code in conflicts:
            raise Conflict(str(error)) from error
        raise StoreError(str(error)) from error


async def swap_lease(client: Client, leases: str, lease: Json) -> str:
    """Returns the Lease's new version."""
    # This switches off the tracking of field owners, which a ledger has no use for.
    metadata = lease["metadata"] | {"managedFields": [{}]}
    path, body = f"{leases}/{metadata['name']}", lease | {"metadata": metadata}
    with store_errors(404, 409):
        stored = await client.call("PUT", path, body, timeout=CALL_SECONDS)
    return str(stored["metadata"]["resourceVersion"])


def lease_name(scope: Scope) -> str:
    """Hashed, because a tenant may have capitals and underscores, and a Lease's name may not."""
    subject = "hostnames" if scope.kind is Kind.DOMAIN else "queues"
    return f"ledger-{subject}-{hashlib.sha256(scope.key.encode()).hexdigest()[:32]}"


def to_lease(ledger: Ledger) -> Json:
    content = {
        "format": FORMAT,
        "kind": ledger.scope.kind,
        "scope": ledger.scope.key,
        "watermark": ledger.watermark,
        "pending": [
            {
                "nonce": entry.nonce,
                "role": entry.role,
                "uid": entry.uid,
                "namespace": entry.namespace,
                "name": entry.name,
                "base": entry.base,
                "claim": entry.subject,
                "deadLetter": entry.dead_letter,
            }
            for entry in ledger.pending
        ],
    }
    labels = {LABEL: "pending" if ledger.pending else "settled"}
    return _lease({"name": lease_name(ledger.scope), "labels": labels}, content, ledger)


def to_ledger(lease: Json) -> Ledger:
    meta = lease["metadata"]
    with _content(meta, FORMAT) as content:
        pending = tuple(
            Entry(
                Role(one["role"]),
                one["uid"],
                one["namespace"],
                one["name"],
                int(one["base"]),
                one["claim"],
                one["deadLetter"],
                one["nonce"],
            )
            for one in content["pending"]
        )
        scope = Scope(Kind(content["kind"]), content["scope"])
        watermark = None if content["watermark"] is None else int(content["watermark"])
    return Ledger(scope, watermark, pending, meta["uid"], meta["resourceVersion"])


def route_lease_name(rule: RouteRule) -> str:
    """Replicas that judge by different strict rules must not share a ledger."""
    return f"{ROUTE_LEASE}-{rule.fingerprint}" if rule.strict else ROUTE_LEASE


def to_route_lease(ledger: RouteLedger, name: str = ROUTE_LEASE) -> Json:
    pending = [
        {
            "nonce": entry.nonce,
            "kind": entry.kind,
            "uid": entry.uid,
            "namespace": entry.namespace,
            "name": entry.name,
            "base": entry.base,
            "adds": "".join(entry.digests),
        }
        for entry in ledger.pending
    ]
    content = {"format": ROUTE_FORMAT, "watermarks": dict(ledger.watermarks), "pending": pending}
    return _lease({"name": name}, content, ledger)


def to_route_ledger(lease: Json) -> RouteLedger:
    meta = lease["metadata"]
    with _content(meta, ROUTE_FORMAT) as content:
        pending = tuple(
            RouteEntry(
                one["kind"],
                one["uid"],
                one["namespace"],
                one["name"],
                int(one["base"]),
                _digests(one["adds"]),
                one["nonce"],
            )
            for one in content["pending"]
        )
        watermarks = {kind: int(version) for kind, version in dict(content["watermarks"]).items()}
    return RouteLedger(watermarks, pending, meta["uid"], meta["resourceVersion"])


def _digests(joined: str) -> tuple[str, ...]:
    return tuple(joined[n : n + DIGEST_LENGTH] for n in range(0, len(joined), DIGEST_LENGTH))


def _lease(metadata: Json, content: Json, ledger: Ledger | RouteLedger) -> Json:
    metadata = metadata | {"annotations": {ANNOTATION: orjson.dumps(content).decode()}}
    if ledger.uid:
        # Without the uid, a PUT would re-create a Lease that has been deleted.
        metadata |= {"uid": ledger.uid, "resourceVersion": ledger.version}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}


@contextmanager
def _content(meta: Json, expected_format: int) -> Iterator[Json]:
    """Raises UnreadableLedger, also for a part that the caller finds missing or malformed."""
    where = f"the Lease {meta['namespace']}/{meta['name']}"
    try:
        content = orjson.loads(meta["annotations"][ANNOTATION])
        if content["format"] != expected_format:
            raise UnreadableLedger(
                f"{where} has ledger format {content['format']}, and this release reads "
                f"{expected_format}; run the release that wrote it"
            )
        yield content
    except (KeyError, TypeError, ValueError) as error:
        raise UnreadableLedger(
            f"{where} is not a readable ledger; wait a minute and then delete it"
        ) from error


async def watch_ledgers(
    client: Client, namespace: str, route_lease: str = ROUTE_LEASE
) -> AsyncIterator[Ledger | RouteLedger]:
    """Every new version of a ledger, for five minutes. It raises rather than leave one out."""
    path = leases_path(namespace)
    with store_errors():
        listed = await client.call("GET", path, params={"limit": "1"})
        since = int(listed["metadata"]["resourceVersion"])
        async with aclosing(events(client, path, since, _LEDGER_WATCH_SECONDS)) as watch:
            async for type_, lease in watch:
                meta = lease["metadata"]
                is_routes = meta.get("name") == route_lease
                is_ledger = is_routes or LABEL in meta.get("labels", ())
                if type_ not in ("ADDED", "MODIFIED") or not is_ledger:
                    continue
                try:
                    ledger = to_route_ledger(lease) if is_routes else to_ledger(lease)
                except UnreadableLedger as error:
                    raise StoreError(str(error)) from error
                yield ledger


class LeaseBoard:
    def __init__(self, client: Client, own_namespace: str) -> None:
        self._client, self._leases = client, leases_path(own_namespace)

    async def post(self, ledger: str) -> None:
        lease = {"metadata": {"name": _TURN_PREFIX + ledger, "labels": {_TURN_LABEL: "wanted"}}}
        with store_errors():
            await self._client.call("POST", self._leases, lease, timeout=CALL_SECONDS)

    async def remove(self, ledger: str) -> None:
        path = f"{self._leases}/{_TURN_PREFIX}{ledger}"
        with store_errors():
            await self._client.call("DELETE", path, timeout=CALL_SECONDS)

    async def watch(self) -> AsyncIterator[tuple[str, bool]]:
        """From now on, so that a Lease which a dead replica left behind holds up nobody."""
        path = f"{self._leases}?labelSelector={_TURN_LABEL}"
        with store_errors():
            since = int((await self._client.call("GET", path))["metadata"]["resourceVersion"])
            async with aclosing(events(self._client, path, since, _TURN_WATCH_SECONDS)) as watch:
                async for type_, lease in watch:
                    if type_ in ("ADDED", "DELETED"):
                        yield lease["metadata"]["name"].removeprefix(_TURN_PREFIX), type_ == "ADDED"
