"""What status should say of a stored object, going by the views. This module does not write."""

from typing import NamedTuple

from claimkeeper.ledger.views import Views
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact, Reason, Report, Resolved
from claimkeeper.rules.precedence import drainer, ranked, stored_cycle
from claimkeeper.rules.takoform.holding import cycle_message
from claimkeeper.rules.takoform.kinds import REFERENCES, Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

ACCEPTED_MESSAGE = "every claim is held and every reference resolves"


class Judgement(NamedTuple):
    report: Report
    # The domain that has the hostname instead, or the consumer that loses this one's cycle.
    other: Fact | None = None


def references(kind: Kind, fact: Fact) -> list[tuple[str, str]]:
    """The spec's references, as field and name."""
    named = [("worker", fact.worker)]
    if kind is Kind.CONSUMER:
        named.append(("queue", fact.subject))
    if fact.dead_letter is not None:
        named.append(("deadLetterQueue", fact.dead_letter))
    return named


def judge(kind: Kind, fact: Fact, views: Views, tenancy: Tenancy) -> Judgement:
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
