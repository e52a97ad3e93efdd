"""The holders among Takoform's kinds: a hostname has one in each tenant, and a queue has one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from claimkeeper.cluster.access import Forbidden
from claimkeeper.cluster.dry_run import Outcome, domain_fault, try_domains, worker_in
from claimkeeper.cluster.objects import to_fact
from claimkeeper.kube.client import Json
from claimkeeper.manifests.text.fields import dig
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


def _ranked(domains: Sequence[Fact], tenant: str | None) -> list[Party]:
    """The holder first. Outside a tenant, none of them holds the name."""
    ordered = sorted(domains, key=partial(hostname_rank, tenant=tenant))
    holder = ordered[0] if tenant and ordered else None
    return [_party(Kind.DOMAIN, one, one is holder, tenant) for one in ordered]


async def _from_home(inquiry: Inquiry, own: list[Fact]) -> list[Party]:
    """`own` are in the user's namespace. The webhook is asked about the rest of its tenant."""
    answer, home = inquiry.answer, inquiry.home
    answer.namespace = home
    tenant = await _tenant_of_domain(inquiry, own[0]) if own else None

    found: list[Party] = []
    # Status is the fallback for a user who may only read.
    said = (domain_fault(domain.report.message).holder for domain in own if domain.report)
    (reply,) = await try_domains(inquiry, [(home, answer.name)])
    holder = reply.holder or next(filter(None, said), None)
    match reply.outcome:
        # Without a domain or a worker the question is about routes, which need no tenant.
        case Outcome.REFUSED if not reply.holder and (own or await worker_in(inquiry, home)):
            answer.notes.append(reply.message)
        case Outcome.UNANSWERED:
            answer.doubts.append(
                f"a dry run of a {Kind.DOMAIN} in {home} gave no answer: {reply.message}"
            )
        case Outcome.WAITING:
            found.append(Party(Relation.PENDING, Kind.DOMAIN, tenant=tenant))
            answer.notes.append(reply.message)

    if holder is None:
        return _ranked(own, tenant) + found
    if all((one.namespace, one.name) != holder for one in own):
        found.insert(0, Party(Relation.HOLDS, Kind.DOMAIN, *holder, tenant))
    found += (_party(Kind.DOMAIN, one, (one.namespace, one.name) == holder, tenant) for one in own)
    return sorted(found, key=lambda one: list(Relation).index(one.standing))


def _tenancy(inquiry: Inquiry) -> Tenancy:
    return inquiry.settings.tenancy if inquiry.settings else Tenancy()


async def find_consumers(inquiry: Inquiry) -> list[Party]:
    answer, home = inquiry.answer, inquiry.home
    try:
        bodies = await inquiry.items(Kind.CONSUMER.path(home))
    except Forbidden:
        answer.doubts.append(f"you may not list {Kind.CONSUMER.plural} in {home}")
        return []
    with suppress(Forbidden):
        if await inquiry.read(Kind.QUEUE.path(home, answer.name)) is None:
            answer.notes.append(f"namespace {home} has no {Kind.QUEUE} of that name")
    draining = (one for one in bodies if dig(one, "spec", "queue", "name") == answer.name)
    consumers = sorted((to_fact(Kind.CONSUMER, Tenancy(), one) for one in draining), key=queue_rank)
    return [_party(Kind.CONSUMER, one, one is consumers[0]) for one in consumers]


def _party(kind: Kind, fact: Fact, holds: bool, tenant: str | None = None) -> Party:
    said = fact.report
    reason = said.reason if said and said.generation == fact.generation else None
    standing = Relation.HOLDS if holds else Relation.LOSES
    return Party(standing, kind, fact.namespace, fact.name, tenant, reason, fact.terminating)
