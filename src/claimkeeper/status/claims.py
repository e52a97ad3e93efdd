"""The status of HostnameClaims and ClusterHostnameClaims, on the elected replica."""

import asyncio
import json
import logging
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Protocol

from claimkeeper.ledger.store import Conflict, StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules.facts import NamespaceLabels, RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import (
    CLAIMS_ANNOTATION,
    CLUSTER_CLAIMS,
    HOSTNAME_CLAIMS,
    RESERVATION,
    ClaimFact,
)
from claimkeeper.rules.routes.names import is_wildcard
from claimkeeper.rules.wording import quoted
from claimkeeper.status.conflicts import GLANCE, ClaimKey, Glance, Grounds, StoredRoutes
from claimkeeper.status.fairness import FairQueue, Slices
from claimkeeper.status.recount import changed_names, relabelled
from claimkeeper.status.routes import RouteConflicts

log = logging.getLogger(__name__)

# A status write costs the API server about as much as a create. Each of four writers makes at
# most 10 a second.
_WRITE_PAUSE_SECONDS = 0.1
_RETRY_SECONDS = 2.0
# The cluster's claims are listed for at most a tenth of the time, and at most once a second.
_LIST_REST, _LIST_PAUSE_SECONDS = 9, 1.0

# Past this many changed names of one namespace, one pass over every claim takes their place.
_MOST_NAMES = 1024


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
    def __init__(
        self, routes: StoredRoutes, conflicts: RouteConflicts, writer: ClaimStatusWriter
    ) -> None:
        self._routes, self._survey, self._writer = routes, conflicts.survey, writer
        self._due: dict[ClaimKey, _Due] = {}
        # A write that a sync may be waiting for takes turns apart from the other writes.
        self._awaited, self._others = FairQueue[ClaimKey](), FairQueue[ClaimKey]()
        self._listed_at = self._may_list_at = -math.inf
        self._began = 0

    async def run(self) -> None:
        """For one term of office: runs until cancelled."""
        slices = Slices()
        force = ClaimForce(self._routes, slices, self._judged)
        self._began = max(self._routes.views[key].version for key in force.kinds)

        def recounted(_namespace: str, claims: list[ClaimKey]) -> None:
            for claim in claims:
                force.mark(claim)

        with ExitStack() as stack:

            def listen(listeners: list[Any], listener: Callable[..., None]) -> None:
                listeners.append(listener)
                stack.callback(listeners.remove, listener)

            stack.callback(slices.cancel)
            stack.callback(self._due.clear)
            for kind in force.kinds:
                listen(self._routes.views[kind].listeners, force.changed)
                listen(self._routes.views[kind].listeners, self._changed)
            listen(self._routes.labels.listeners, force.relabelled)
            listen(self._survey.listeners, recounted)
            rest = partial(asyncio.sleep, _WRITE_PAUSE_SECONDS)
            async with asyncio.TaskGroup() as writers:
                for queue in (self._awaited, self._others):
                    writers.create_task(queue.serve(self._write, rest))

    def _changed(self, old: ClaimFact | None, _new: ClaimFact | None) -> None:
        if old:
            self._withdraw((old.kind, old.namespace, old.name))

    def _judged(self, claim: ClaimFact, lost: list[str], contact: str) -> None:
        key = claim.kind, claim.namespace, claim.name
        message = _not_in_force(claim, lost, contact) if lost else "every hostname is in force"
        report = ClaimReport(claim.generation, not lost, message, self._survey.refused[key])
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
        due = self._due[key]
        try:
            if due.lost is None or await self._borne_out(due, due.lost):
                await self._writer.report(due.claim, due.report)
                return True
        except Conflict:
            return True  # The claim has changed, and that change has it judged again.
        except StoreError as error:
            about = dict(zip(("kind", "namespace", "object"), key, strict=True))
            log.warning("status not written", extra=about | {"cause": str(error)})
        asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._enqueue, key)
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


class ClaimForce:
    """Which names of each claim are in force, judged again after whatever can change that.

    It begins with every claim. Its owner has `changed` and `relabelled` listen to the views.
    """

    kinds = CLUSTER_CLAIMS.key, HOSTNAME_CLAIMS.key

    def __init__(
        self,
        routes: StoredRoutes,
        slices: Slices,
        judged: Callable[[ClaimFact, list[str], str], None],
    ) -> None:
        """`judged` gets a claim, its names that are not in force, and whom to ask for the first."""
        self._routes, self._slices, self._judged = routes, slices, judged
        self._marked = FairQueue[ClaimKey]()
        # Changed names. The claims at and beneath them are yet to be marked.
        self._names = FairQueue[str]()
        # A claim can have many names, so judging one takes a step for each.
        self._judging: Iterator[bool] = iter(())
        self._pass: Iterator[bool] = iter(())
        self._needs_pass = True
        self._known: Ownership | None = None
        slices.steps += [self._judge_step, self._name_step, self._pass_step]
        slices.afterwards.append(self._forget)
        slices.wake()

    def mark(self, key: ClaimKey) -> None:
        self._marked.add(key[1], key)
        self._slices.wake()

    def changed(self, old: RouteFact | None, new: RouteFact | None) -> None:
        if claim := new or old:
            key = claim.kind, claim.namespace, claim.name
            if new:
                self.mark(key)
            else:
                self._marked.discard(claim.namespace, key)
            self._note(claim.namespace, changed_names(old, new))

    def relabelled(self, old: NamespaceLabels | None, new: NamespaceLabels | None) -> None:
        if namespace := relabelled(old, new):
            claims = self._index(HOSTNAME_CLAIMS.key).within(namespace).values()
            names = (name for claim in claims for name in claim.hostnames)
            self._note(namespace, list(islice(names, _MOST_NAMES + 1)))

    def _note(self, namespace: str, names: Collection[str]) -> None:
        if self._names.count(namespace) + len(names) > _MOST_NAMES:
            self._names.drop(namespace)
            self._needs_pass = True
        else:
            for name in names:
                self._names.add(namespace, name)
        self._slices.wake()

    def _name_step(self) -> bool:
        """A ClusterHostnameClaim is always in force, so only the other kind is marked."""
        if not self._names:
            return False
        _, name = self._names.pop()
        names = self._index(HOSTNAME_CLAIMS.key).route_names
        if is_wildcard(name):
            uses = list(islice(names.used_within(name, frozenset()), GLANCE))
        else:
            uses = [(name, namespace) for namespace in names.namespaces(name)]
        if len(uses) >= GLANCE:
            self._needs_pass = True
            return True
        for hostname, namespace in uses:
            for claim in names.objects(hostname, namespace):
                self.mark((HOSTNAME_CLAIMS.key, namespace, claim))
        return True

    def _judge_step(self) -> bool:
        if next(self._judging, False):
            return True
        if not self._marked:
            return False
        self._judging = self._judge(self._marked.pop()[1])
        return True

    def _pass_step(self) -> bool:
        if next(self._pass, False):
            return True
        needed, self._needs_pass = self._needs_pass, False
        if needed:
            self._pass = self._judge_all()
        return needed

    def _judge_all(self) -> Iterator[bool]:
        for kind in self.kinds:
            for namespace in list(self._index(kind).namespaces()):
                for name in list(self._index(kind).within(namespace)):
                    yield from self._judge((kind, namespace, name))

    def _judge(self, key: ClaimKey) -> Iterator[bool]:
        kind, namespace, name = key
        if (claim := self._index(kind).get(namespace, name)) is None:
            return
        lost: list[str] = []
        contact = ""
        for hostname in claim.hostnames if namespace else ():
            known = self._now()
            if not known.in_force(claim, hostname):
                if not lost and (last := known.last_link(hostname)):
                    contact = last.contact
                lost.append(hostname)
            yield True
        # If it has changed meanwhile, it is marked.
        if self._index(kind).get(namespace, name) == claim:
            self._judged(claim, lost, contact)
        yield True

    def _index(self, kind: str) -> Index[Any]:
        return self._routes.views[kind].index

    def _now(self) -> Ownership:
        if self._known is None:
            self._known = Ownership(self._routes.rule, Glance(self._routes, {}))
        return self._known

    def _forget(self) -> None:
        self._known = None
