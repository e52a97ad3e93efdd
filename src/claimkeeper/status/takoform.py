"""Re-runs the rules on what is stored, on the elected replica.

It handles a hostname in another spelling, a missing or wrong copy of the tenant label, and a status
that differs from the verdict. It deletes nothing and adds no finalizer.
"""

import asyncio
import logging
from typing import NamedTuple, Protocol

from claimkeeper.ledger.store import Conflict, Live, Store, StoreError
from claimkeeper.ledger.views import Views, now
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact, Reason, Report, Resolved
from claimkeeper.rules.precedence import drainer, ranked, stored_cycle
from claimkeeper.rules.takoform.holding import cycle_message
from claimkeeper.rules.takoform.kinds import REFERENCES, Kind
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.status.fairness import RETRY_SECONDS
from claimkeeper.status.worklist import Key, Worklist, references

log = logging.getLogger(__name__)

ACCEPTED_MESSAGE = "every claim is held and every reference resolves"

_WRITERS = 4
# A status write costs the API server about as much as a create. While new names keep arriving,
# status lets a burst pass at 5 writes a second, and takes 20 once it is far behind. A sync waits
# for status, though, so up to this rate of names no change is held back for longer than this.
_STEADY_NAMES_A_SECOND = 40
_LONGEST_WAIT_SECONDS = 1.5
_BUSY_SECONDS = 0.25
_BURST_PAUSE_SECONDS = _WRITERS / 5
_BUSY_PAUSE_SECONDS = _WRITERS / 20
_FAR_BEHIND = 1000
# Beside those, quiet namespaces get 20 writes a second between them.
_QUIET_PAUSE_SECONDS = 0.05


class Judgement(NamedTuple):
    report: Report
    # The domain that has the hostname instead, or the consumer that loses this one's cycle.
    other: Fact | None = None


class StatusWriter(Protocol):
    """Writes to a stored object. Both raise Conflict unless it is still at the fact's version."""

    async def adopt(self, fact: Fact, tenant: str | None) -> None:
        """Has a domain stored with its canonical hostname and this copy of the tenant label."""

    async def report(self, kind: Kind, fact: Fact, report: Report) -> None: ...


class TakoformStatuses:
    def __init__(
        self,
        store: Store,
        writer: StatusWriter,
        views: Views,
        tenancy: Tenancy,
        *,
        adopts: bool = True,
    ) -> None:
        """Unless it `adopts`, it writes status alone, and leaves spellings and labels be."""
        self._adopts = adopts
        self.worklist = Worklist(views)
        self._store, self._writer, self._views, self._tenancy = store, writer, views, tenancy
        self._live = Live(store, views)
        self._busy: dict[Key, bool] = {}

    async def run(self) -> None:
        """For one term of office: runs until cancelled."""
        try:
            with self.worklist.following():
                await self.worklist.queue.serve(
                    self._write, _QUIET_PAUSE_SECONDS, writers=_WRITERS, rest=self._give_way
                )
        finally:
            self.worklist, self._busy = Worklist(self._views), {}

    async def _write(self, namespace: str, key: Key) -> bool:
        if (fact := self.worklist.begin(key)) is None:
            return False
        if key in self._busy:
            self._busy[key] = True  # Its present writer takes it up again.
            return False
        self._busy[key], wrote = False, True
        try:
            wrote = await self._reverify(key.kind, fact)
        except Conflict:
            pass  # The object has changed, and that change will mark it.
        except Exception as error:
            # One object's fault, even an unforeseen one, must not end the replica.
            about = {"kind": key.kind, "namespace": namespace, "object": fact.name}
            log.warning(
                "status not written",
                extra=about | {"cause": str(error)},
                exc_info=not isinstance(error, StoreError),
            )
            self._later(key)
            await asyncio.sleep(_BUSY_PAUSE_SECONDS)
        if self._busy.pop(key):
            self.worklist.mark(key)
        return wrote

    async def _give_way(self) -> None:
        far_behind = len(self.worklist) > _FAR_BEHIND
        resume = now() + (_BUSY_PAUSE_SECONDS if far_behind else _BURST_PAUSE_SECONDS)
        while (pause := min(resume, self.worklist.last_new_name + _BUSY_SECONDS) - now()) > 0.01:
            steady = self.worklist.names_a_second() <= _STEADY_NAMES_A_SECOND
            if steady and self.worklist.longest_wait() > _LONGEST_WAIT_SECONDS:
                return
            await asyncio.sleep(pause)

    async def _reverify(self, kind: Kind, fact: Fact) -> bool:
        """Returns whether it called the API server."""
        found = judge(kind, fact, self._views, self._tenancy)
        if kind is Kind.CONSUMER and (loser := found.other):
            self.worklist.mark(Key(kind, loser.namespace, loser.name))
        copy = fact.tenant_copy if self._tenancy.single else found.report.tenant
        adopted = not self._adopts or (fact.canonical and fact.tenant_copy == copy)
        if found.report == fact.report:
            # Status comes first, so that an object which cannot be rewritten is still judged.
            if not adopted:
                await self._writer.adopt(fact, copy)
            return not adopted
        if await self._borne_out(fact, found):
            await self._writer.report(kind, fact, found.report)
        else:
            self._later(Key(kind, fact.namespace, fact.name))
        return True

    async def _borne_out(self, fact: Fact, found: Judgement) -> bool:
        """Views of different kinds lag apart, and a passing false alarm would fail a sync."""
        report = found.report
        if report.reason is Reason.NO_TENANT:
            namespace = await self._store.read_namespace(fact.namespace)
            return namespace is not None and namespace.tenant is None
        if report.reason is Reason.HOSTNAME_CONFLICT and found.other and report.tenant:
            both = {fact.namespace, found.other.namespace}
            together = self._tenancy.single or await self._live.members(report.tenant, both) == both
            return together and not await self._live.outdated(Kind.DOMAIN, [found.other])
        if report.reason is Reason.DEPENDENCY_MISSING:
            for field, name, uid in report.references:
                if uid is None and await self._store.exists(
                    REFERENCES[field], fact.namespace, name
                ):
                    return False
        return True

    def _later(self, key: Key) -> None:
        asyncio.get_running_loop().call_later(RETRY_SECONDS, self.worklist.mark, key)


def judge(kind: Kind, fact: Fact, views: Views, tenancy: Tenancy) -> Judgement:
    """What status should say of a stored object, going by the views."""
    resolved = []
    for field, name in references(kind, fact):
        target = views.targets[REFERENCES[field]].index.get(fact.namespace, name)
        resolved.append(Resolved(field, name, target.uid if target else None))
    missing = "; ".join(
        wording.missing_reference(field, REFERENCES[field], name)
        for field, name, uid in resolved
        if uid is None
    )
    reason = Reason.DEPENDENCY_MISSING if missing else Reason.ACCEPTED
    report = Report(
        fact.generation, fact.digest, reason, missing or ACCEPTED_MESSAGE, tuple(resolved)
    )
    if kind is Kind.DOMAIN:
        return _of_domain(fact, report, views, tenancy)
    return _of_consumer(fact, report, views)


def _of_domain(fact: Fact, report: Report, views: Views, tenancy: Tenancy) -> Judgement:
    tenant = views.tenant_of(fact.namespace)
    report = report._replace(hostname=fact.subject, tenant=tenant)
    if tenant is None:
        message = wording.no_tenant(fact.namespace, tenancy.label)
        return Judgement(report._replace(reason=Reason.NO_TENANT, message=message))

    holders = views.holders[Kind.DOMAIN].index.holders(fact.namespace)[fact.subject]
    fellows = (one for one in holders if views.tenant_of(one.namespace) == tenant)
    first = ranked(fellows, tenant)[0]
    if first is fact:
        return Judgement(report)
    message = wording.hostname_held(fact.subject, first.namespace, first.name)
    return Judgement(report._replace(reason=Reason.HOSTNAME_CONFLICT, message=message), first)


def _of_consumer(fact: Fact, report: Report, views: Views) -> Judgement:
    holders = views.holders[Kind.CONSUMER].index.holders(fact.namespace)
    if (first := drainer(holders[fact.subject])) is not fact:
        message = wording.queue_drained(fact.subject, first.namespace, first.name)
        return Judgement(report._replace(reason=Reason.CONSUMER_CONFLICT, message=message))
    if (cycle := stored_cycle(fact, holders)) is None:
        return Judgement(report)
    path, loser = cycle
    if loser is not fact:
        return Judgement(report, loser)
    message = cycle_message(fact, path)
    return Judgement(report._replace(reason=Reason.DEAD_LETTER_CYCLE, message=message))
