"""The holders among Takoform's kinds: a hostname has one in each tenant, and a queue has one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from claimkeeper.cluster.access import Forbidden
from claimkeeper.cluster.dry_run import HeldBy, NoTenant, Unanswered, Waiting, domain_fault
from claimkeeper.cluster.objects import to_fact
from claimkeeper.kube.client import Json
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.precedence import hostname_rank, queue_rank
from claimkeeper.rules.takoform.holding import DOMAINS, Asked, asked_by
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER, Tenancy
from claimkeeper.who.answer import Inquiry, Party, Relation


async def find_domains(inquiry: Inquiry) -> list[Party]:
    """With a namespace in the question, those of its tenant. Otherwise those of every tenant."""
    asked, own_tenant, knows_tenant = inquiry.answer.namespace, None, True
    if asked:
        try:
            own_tenant = await tenant_of(inquiry, asked)
        except Forbidden:
            knows_tenant = False
    domains: list[Fact] = []

    # Not by field selector: a domain from before the install may be stored in any spelling.
    def take(body: Json) -> None:
        if asked_by(Kind.DOMAIN, body["spec"]) == Asked(inquiry.answer.name):
            domains.append(to_fact(Kind.DOMAIN, _tenancy(inquiry), body))

    coverage = await inquiry.list_source(DOMAINS, take, [inquiry.home], only_own=not knows_tenant)
    if not coverage.complete:
        hidden = "domains in other namespaces" if coverage.listed else "domains"
        inquiry.answer.unseen.append(hidden)
        return await _from_home(inquiry, domains)

    by_tenant: dict[str | None, list[Fact]] = {}
    for domain in domains:
        tenant = await _tenant_of_domain(inquiry, domain)
        if not asked or domain.namespace == asked or (tenant and tenant == own_tenant):
            by_tenant.setdefault(tenant, []).append(domain)
    routes_on = inquiry.settings and inquiry.settings.routes
    if asked and own_tenant is None and (by_tenant or not routes_on):
        inquiry.answer.notes.append(wording.no_tenant(asked, _tenancy(inquiry).label))
    return [
        party
        for tenant in sorted(by_tenant, key=lambda one: (one is None, one))
        for party in _ranked(by_tenant[tenant], tenant)
    ]


async def tenant_of(inquiry: Inquiry, namespace: str) -> str | None:
    """Raises Forbidden if the user may not read the Namespace, or which label names its tenant."""
    if inquiry.settings_hidden:
        raise Forbidden
    tenancy = _tenancy(inquiry)
    if tenancy.single:
        return WHOLE_CLUSTER
    body = await inquiry.read(f"/api/v1/namespaces/{namespace}")
    return tenancy.tenant_of(body["metadata"].get("labels")) if body else None


async def _tenant_of_domain(inquiry: Inquiry, domain: Fact) -> str | None:
    with suppress(Forbidden):
        return await tenant_of(inquiry, domain.namespace)
    if domain.report is None:
        inquiry.answer.doubts.append(
            f"the tenant of {Kind.DOMAIN} {domain.namespace}/{domain.name} is not in its status "
            "yet; ask again in a moment"
        )
    return domain.report.tenant if domain.report else None


def _ranked(domains: Sequence[Fact], tenant: str | None, *, beaten: bool = False) -> list[Party]:
    """The holder first. Outside a tenant, or where an unseen domain has it, none of these does."""
    ordered = sorted(domains, key=partial(hostname_rank, tenant=tenant))
    first_holds = tenant is not None and not beaten
    return [
        _party(Kind.DOMAIN, domain, holds=first_holds and position == 0, tenant=tenant)
        for position, domain in enumerate(ordered)
    ]


async def _from_home(inquiry: Inquiry, own: list[Fact]) -> list[Party]:
    """`own` are in the user's namespace. The webhook is asked about the rest of its tenant."""
    answer, home = inquiry.answer, inquiry.home
    answer.namespace = home
    tenant = await _tenant_of_domain(inquiry, own[0]) if own else None

    found: list[Party] = []
    # Status is the fallback for a user who may only read.
    faults = (domain_fault(domain.report.message) for domain in own if domain.report)
    holder = next((fault for fault in faults if isinstance(fault, HeldBy)), None)
    (reply,) = await inquiry.try_domains([(home, answer.name)])
    match reply:
        case HeldBy():
            holder = reply
        # Without a domain or a worker the question is about routes, which need no tenant.
        case NoTenant(message) if own or await inquiry.worker_in(home):
            answer.notes.append(message)
        case Unanswered(cause):
            answer.doubts.append(f"a dry run of a {Kind.DOMAIN} in {home} gave no answer: {cause}")
        case Waiting(message):
            found.append(Party(Relation.PENDING, Kind.DOMAIN, tenant=tenant))
            answer.notes.append(message)

    if holder and not any(HeldBy(one.namespace, one.name) == holder for one in own):
        elsewhere = Party(Relation.HOLDS, Kind.DOMAIN, holder.namespace, holder.name, tenant)
        return [elsewhere, *_ranked(own, tenant, beaten=True), *found]
    if holder and tenant is None:  # It is so new that only the webhook has judged it.
        return [_party(Kind.DOMAIN, one, holds=one.name == holder.name) for one in own] + found
    return _ranked(own, tenant) + found


def _tenancy(inquiry: Inquiry) -> Tenancy:
    return inquiry.settings.tenancy if inquiry.settings else Tenancy()


async def find_consumers(inquiry: Inquiry) -> list[Party]:
    answer, home = inquiry.answer, inquiry.home

    def drains_it(body: Json) -> bool:
        asked = asked_by(Kind.CONSUMER, body["spec"])
        return asked is not None and asked.subject == answer.name

    if (bodies := await inquiry.matching(Kind.CONSUMER.path(home), drains_it)) is None:
        answer.doubts.append(f"you may not list {Kind.CONSUMER.plural} in {home}")
        return []
    with suppress(Forbidden):
        if await inquiry.read(Kind.QUEUE.path(home, answer.name)) is None:
            answer.notes.append(f"namespace {home} has no {Kind.QUEUE} of that name")
    consumers = sorted((to_fact(Kind.CONSUMER, Tenancy(), body) for body in bodies), key=queue_rank)
    return [_party(Kind.CONSUMER, one, holds=one is consumers[0]) for one in consumers]


def _party(kind: Kind, fact: Fact, *, holds: bool, tenant: str | None = None) -> Party:
    said = fact.report
    reason = said.reason if said and said.generation == fact.generation else None
    standing = Relation.HOLDS if holds else Relation.LOSES
    return Party(standing, kind, fact.namespace, fact.name, tenant, reason, fact.terminating)
