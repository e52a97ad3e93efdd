"""Ledgers, and requests for turns at them, as Leases. docs/architecture.md has the formats."""

import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import orjson

from claimkeeper.cluster.stores import CALL_SECONDS, store_errors
from claimkeeper.kube.client import Client, Json, events, leases_path
from claimkeeper.ledger.entries import (
    Entry,
    Ledger,
    Scope,
    from_format_1,
    from_format_2,
    to_format_1,
    to_format_2,
)
from claimkeeper.ledger.store import UnreadableLedger
from claimkeeper.rules.routes.rule import ROUTE_SCOPE
from claimkeeper.rules.takoform.kinds import GROUP, Kind

log = logging.getLogger(__name__)

ANNOTATION = f"claimkeeper.{GROUP}/ledger"
# On format 1 alone. It is "pending" or "settled", so that a sweep lists only ledgers with work.
LABEL = f"claimkeeper.{GROUP}/ledger"
_ROUTES_PREFIX = "ledger-routes"
_LEDGER_WATCH_SECONDS = 300

_TURN_LABEL = "claimkeeper.takoform.com/turn"
# Followed by the ledger's uid.
_TURN_PREFIX = "turn-"
_TURN_WATCH_SECONDS = 120


def lease_name(scope: Scope) -> str:
    if scope.kind == ROUTE_SCOPE:
        return f"{_ROUTES_PREFIX}-{scope.key}"
    subject = "hostnames" if scope.kind == Kind.DOMAIN else "queues"
    # Hashed, because a tenant may have capitals and underscores, and a Lease's name may not.
    return f"ledger-{subject}-{hashlib.sha256(scope.key.encode()).hexdigest()[:32]}"


def to_lease(ledger: Ledger) -> Json:
    metadata: Json = {"name": lease_name(ledger.scope)}
    if ledger.scope.kind == ROUTE_SCOPE:
        content = to_format_2(ledger)
    else:
        content = to_format_1(ledger)
        metadata["labels"] = {LABEL: "pending" if ledger.pending else "settled"}
    metadata["annotations"] = {ANNOTATION: orjson.dumps(content).decode()}
    if ledger.uid:
        # Without the uid, a PUT would re-create a Lease that has been deleted.
        metadata |= {"uid": ledger.uid, "resourceVersion": ledger.version}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}


def to_ledger(lease: Json) -> Ledger:
    """Raises UnreadableLedger."""
    meta = lease["metadata"]
    name, where = meta["name"], f"the Lease {meta['namespace']}/{meta['name']}"
    expected = 2 if name.startswith(_ROUTES_PREFIX) else 1
    try:
        content = orjson.loads(meta["annotations"][ANNOTATION])
        if content["format"] != expected:
            raise UnreadableLedger(
                f"{where} has ledger format {content['format']}, and this release reads "
                f"{expected}; run the release that wrote it"
            )
        if expected == 2:
            ledger = from_format_2(content, Scope(ROUTE_SCOPE, name.rpartition("-")[2]))
        else:
            ledger = from_format_1(content | {"kind": Kind(content["kind"])})
    except (KeyError, TypeError, ValueError) as error:
        raise UnreadableLedger(
            f"{where} is not a readable ledger; wait a minute and then delete it"
        ) from error
    return ledger._replace(uid=meta["uid"], version=meta["resourceVersion"])


class LedgerLeases:
    def __init__(self, client: Client, own_namespace: str) -> None:
        self._client, self._leases = client, leases_path(own_namespace)

    async def read_ledger(self, scope: Scope) -> Ledger | None:
        with store_errors():
            lease = await self._client.find(self._path(scope), timeout=CALL_SECONDS)
        return to_ledger(lease) if lease else None

    async def create_ledger(self, scope: Scope) -> Ledger:
        pending = await self._last_pending_routes() if scope.kind == ROUTE_SCOPE else ()
        lease = to_lease(Ledger(scope, pending=pending))
        with store_errors(409):
            return to_ledger(await self._send("POST", self._leases, lease))

    async def _last_pending_routes(self) -> tuple[Entry, ...]:
        """What replicas of another release, or with other settings, have admitted last.

        Those writes may yet be stored. The new ledger's first queries show all earlier ones.
        """
        ledgers = []
        with store_errors():
            async for lease in self._client.stream(self._leases, f"!{LABEL}"):
                if lease["metadata"]["name"].startswith(_ROUTES_PREFIX):
                    with suppress(UnreadableLedger):
                        ledgers.append(to_ledger(lease))
        return max(ledgers, key=lambda one: int(one.version)).pending if ledgers else ()

    async def swap_ledger(self, ledger: Ledger) -> Ledger:
        lease = to_lease(ledger)
        # This switches off the tracking of field owners, which a ledger has no use for.
        lease["metadata"]["managedFields"] = [{}]
        with store_errors(404, 409):
            stored = await self._send("PUT", self._path(ledger.scope), lease)
        return ledger._replace(version=stored["metadata"]["resourceVersion"])

    async def delete_ledger(self, ledger: Ledger) -> None:
        options = {"preconditions": {"uid": ledger.uid, "resourceVersion": ledger.version}}
        with store_errors(404, 409):
            await self._send("DELETE", self._path(ledger.scope), options)

    async def ledgers(self, *, with_pending: bool) -> list[Ledger]:
        selector = f"{LABEL}={'pending' if with_pending else 'settled'}"
        readable = []
        with store_errors():
            async for lease in self._client.stream(self._leases, selector):
                try:
                    readable.append(to_ledger(lease))
                except UnreadableLedger as error:
                    log.error("ledger unreadable", extra={"cause": str(error)})
        return readable

    async def watch(self) -> AsyncIterator[Ledger]:
        """The new versions of the readable ledgers, for five minutes."""
        with store_errors():
            listed = await self._client.call("GET", self._leases, params={"limit": "1"})
            since = int(listed["metadata"]["resourceVersion"])
            watch = events(self._client, self._leases, since, _LEDGER_WATCH_SECONDS)
            async with aclosing(watch):
                async for type_, lease in watch:
                    if type_ in ("ADDED", "MODIFIED"):
                        with suppress(UnreadableLedger):
                            yield to_ledger(lease)

    def _path(self, scope: Scope) -> str:
        return f"{self._leases}/{lease_name(scope)}"

    async def _send(self, method: str, path: str, body: Json) -> Json:
        return await self._client.call(method, path, body, timeout=CALL_SECONDS)


class TurnLeases:
    """A request for a turn is an empty Lease, which exists for as long as the turn."""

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
