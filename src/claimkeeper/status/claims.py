"""The status of HostnameClaims and ClusterHostnameClaims, on the elected replica."""

import asyncio
import json
import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

from claimkeeper.ledger.store import Conflict, StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import (
    CLAIMS_ANNOTATION,
    CLUSTER_CLAIMS,
    HOSTNAME_CLAIMS,
    RESERVATION,
    ClaimFact,
)
from claimkeeper.rules.wording import quoted
from claimkeeper.status.conflicts import ClaimKey, Glance, Grounds, StoredRoutes
from claimkeeper.status.fairness import RETRY_SECONDS, FairQueue, Slices, listening
from claimkeeper.status.routes import RouteConflicts

log = logging.getLogger(__name__)

# A status write costs the API server about as much as a create. Each of two queues gets at most
# 10 a second, and as many again for quiet namespaces.
_WRITE_PAUSE_SECONDS = 0.1
# The cluster's claims are listed for at most a tenth of the time, and at most once a second.
_LIST_REST, _LIST_PAUSE_SECONDS = 9, 1.0
_KINDS = CLUSTER_CLAIMS.key, HOSTNAME_CLAIMS.key


class ClaimReport(NamedTuple):
    """The content of a claim's status, apart from its timestamps."""

    generation: int
    ready: bool
    message: str
    conflicting_routes: int


class ClaimStatusWriter(Protocol):
    async def report(self, claim: ClaimFact, report: ClaimReport) -> None:
        """Raises Conflict unless the claim is still at the fact's version."""


class _Due(NamedTuple):
    claim: ClaimFact
    report: ClaimReport
    # The first of its names that is not in force.
    lost: str | None
    # From when the views have called for this report.
    since: float


class ClaimStatuses:
    """For one term of office."""

    def __init__(
        self, routes: StoredRoutes, conflicts: RouteConflicts, writer: ClaimStatusWriter
    ) -> None:
        self._routes, self._conflicts, self._writer = routes, conflicts, writer
        self._slices = Slices()
        # A sync may be waiting for a claim that was just written. So that takes its turns apart
        # from the others, both to be judged and to have its status written.
        self._written = self._slices.queue(self._judge)
        self._affected = self._slices.queue(self._judge)
        self._awaited, self._others = FairQueue[ClaimKey](), FairQueue[ClaimKey]()
        self._due: dict[ClaimKey, _Due] = {}
        self._listed_at = self._may_list_at = -math.inf
        self._began = max(routes.views[kind].version for kind in _KINDS)

    async def run(self) -> None:
        """Runs until cancelled."""
        self._slices.steps.append(partial(next, self._judge_all(), False))
        self._slices.wake()
        with listening(
            *((self._routes.views[kind].listeners, self._changed) for kind in _KINDS),
            (self._conflicts.recount.listeners, self._mark_claims_of),
            (self._conflicts.survey.listeners, self._mark),
        ):
            try:
                async with asyncio.TaskGroup() as writers:
                    for queue in (self._awaited, self._others):
                        writers.create_task(queue.serve(self._write, _WRITE_PAUSE_SECONDS))
            finally:
                self._slices.cancel()

    def _changed(self, old: ClaimFact | None, new: ClaimFact | None) -> None:
        if old:
            key = old.kind, old.namespace, old.name
            self._withdraw(key)
            for queue in (self._written, self._affected):
                queue.discard(old.namespace, key)
        if new:
            self._written.add(new.namespace, (new.kind, new.namespace, new.name))

    def _mark_claims_of(self, hostname: str) -> None:
        """A ClusterHostnameClaim is always in force, so only the other kind is marked."""
        for claim in self._index(HOSTNAME_CLAIMS.key).routes_with(hostname):
            self._mark((claim.kind, claim.namespace, claim.name))

    def _mark(self, key: ClaimKey) -> None:
        self._affected.add(key[1], key)

    def _judge_all(self) -> Iterator[bool]:
        for kind in _KINDS:
            for claim in list(self._index(kind)):
                yield from self._judge(claim.namespace, (kind, claim.namespace, claim.name))

    def _judge(self, namespace: str, key: ClaimKey) -> Iterator[bool]:
        """Takes a step for each of the claim's names."""
        kind, _, name = key
        if (claim := self._index(kind).get(namespace, name)) is None:
            return
        lost: list[str] = []
        contact = ""
        for hostname in claim.hostnames if namespace else ():
            known = Ownership(self._routes.rule, Glance(self._routes, {}))
            if not known.in_force(claim, hostname):
                if not lost and (last := known.last_link(hostname)):
                    contact = last.contact
                lost.append(hostname)
            yield True
        # If it has changed meanwhile, it is marked.
        if self._index(kind).get(namespace, name) == claim:
            self._judged(key, claim, lost, contact)
        yield True

    def _index(self, kind: str) -> Index[Any]:
        return self._routes.views[kind].index

    def _judged(self, key: ClaimKey, claim: ClaimFact, lost: list[str], contact: str) -> None:
        """`lost` are its names that are not in force, and `contact` whom to ask for the first."""
        message = _not_in_force(claim, lost, contact) if lost else "every hostname is in force"
        refused = self._conflicts.survey.refused[key]
        report = ClaimReport(claim.generation, not lost, message, refused)
        if report == _reported(claim):
            self._withdraw(key)
        elif (due := self._due.get(key)) is None or (due.claim, due.report) != (claim, report):
            self._due[key] = _Due(claim, report, lost[0] if lost else None, now())
            self._enqueue(key)

    def _withdraw(self, key: ClaimKey) -> None:
        self._due.pop(key, None)
        for queue in (self._awaited, self._others):
            queue.discard(key[1], key)

    def _enqueue(self, key: ClaimKey) -> None:
        if due := self._due.get(key):
            said = _reported(due.claim)
            unseen = said is None or said.generation != due.claim.generation
            fresh = unseen and due.claim.version > self._began
            (self._awaited if fresh else self._others).add(key[1], key)

    async def _write(self, _namespace: str, key: ClaimKey) -> bool:
        if (due := self._due.get(key)) is None:
            return False
        try:
            if due.lost is None or await self._borne_out(due, due.lost):
                await self._writer.report(due.claim, due.report)
                return True
        except Conflict:
            return True  # The claim has changed, and that change has it judged again.
        except StoreError as error:
            about = dict(zip(("kind", "namespace", "object"), key, strict=True))
            log.warning("status not written", extra=about | {"cause": str(error)})
        asyncio.get_running_loop().call_later(RETRY_SECONDS, self._enqueue, key)
        return True

    async def _borne_out(self, due: _Due, hostname: str) -> bool:
        """A passing false alarm would fail a sync."""
        if not await self._cluster_claims_seen(due.since):
            return False
        grounds = Grounds(self._routes)
        known = Ownership(self._routes.rule, Glance(self._routes, {}, grounds.labels))
        chain = [claim for link in known.chain(hostname) for claim in link.claims]
        if known.in_force(due.claim, hostname):
            return False
        return await grounds.hold(claim for claim in chain if claim.kind != RESERVATION)

    async def _cluster_claims_seen(self, since: float) -> bool:
        """Whether their view has all that was stored then. Only a list shows a new one."""
        if self._listed_at < since and (began := now()) >= self._may_list_at:
            try:
                listed = self._routes.store.scan_routes(CLUSTER_CLAIMS.key)
                highest = max([claim.version async for claim in listed], default=0)
            finally:
                self._may_list_at = now() + max((now() - began) * _LIST_REST, _LIST_PAUSE_SECONDS)
            if highest <= self._routes.views[CLUSTER_CLAIMS.key].version:
                self._listed_at = began
        return self._listed_at >= since


def _reported(claim: ClaimFact) -> ClaimReport | None:
    status = json.loads(claim.status or "{}")
    conditions = {one["type"]: one for one in status.get("conditions") or ()}
    if (ready := conditions.get("Ready")) is None:
        return None
    return ClaimReport(
        status.get("observedGeneration"),
        ready["status"] == "True",
        ready.get("message"),
        status.get("conflictingRoutes"),
    )


def _not_in_force(claim: ClaimFact, lost: list[str], contact: str) -> str:
    more = f" and {len(lost) - 1} more" if lost[1:] else ""
    why = "another claim has or covers it, and is neither shared with this namespace nor open to it"
    remedy = "remove it here"
    if claim.details.claims:
        why = "no claim that this one names is the one before it and lends it to this namespace"
        remedy = f"remove it here, correct the annotation {CLAIMS_ANNOTATION}"
    return (
        f"not in force: hostname {quoted(lost[0])}{more}; {why}; {remedy}, or ask that claim's "
        "owner" + (f"; contact: {quoted(contact)}" if contact else "")
    )
