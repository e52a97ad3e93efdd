"""The holders among Takoform's kinds: a hostname has one in each tenant, and a queue has one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from claimkeeper.cluster.dry_run import Admitted, Rejected, Unanswered, Waiting, try_create
from claimkeeper.cluster.objects import to_fact
from claimkeeper.kube.client import Json
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.precedence import hostname_rank, queue_rank
from claimkeeper.rules.takoform.holding import Asked, asked_by
from claimkeeper.rules.takoform.kinds import API_VERSION, REFERENCE_PATTERN, Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER, Tenancy
from claimkeeper.who.answer import Party, Relation, party_of
from claimkeeper.who.inquiry import Forbidden, Inquiry


async def find_domains(inquiry: Inquiry) -> list[Party]:
    """With a namespace in the question, those of its tenant. Otherwise those of every tenant."""
    asked, own_tenant = inquiry.answer.namespace, None
    if asked:
        try:
            own_tenant = await tenant_of(inquiry, asked)
        except Forbidden:
            return await _from_home(inquiry)
    if (domains := await _stored(inquiry, None)) is None:
        return await _from_home(inquiry)

    by_tenant: dict[str | None, list[Fact]] = {}
    for domain in domains:
        tenant = await _tenant_of_domain(inquiry, domain)
        if not asked or domain.namespace == asked or (tenant and tenant == own_tenant):
            by_tenant.setdefault(tenant, []).append(domain)
    routes_on = inquiry.settings and inquiry.settings.routes_mode != "disabled"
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
        party_of(Kind.DOMAIN, domain, holds=first_holds and position == 0, tenant=tenant)
        for position, domain in enumerate(ordered)
    ]


async def _from_home(inquiry: Inquiry) -> list[Party]:
    """The user's own namespace is read, and the webhook is asked about the rest of its tenant."""
    answer, home = inquiry.answer, inquiry.home
    answer.namespace = home
    own = await _stored(inquiry, home)
    answer.unseen.append("domains" if own is None else "domains in other namespaces")
    own = own or []
    tenant = await _tenant_of_domain(inquiry, own[0]) if own else None

    found: list[Party] = []
    # Status is the fallback for a user who may only read.
    statuses = (domain.report.message for domain in own if domain.report)
    named = next(filter(None, map(wording.NAMES_HOLDER.search, statuses)), None)
    asking = f"a dry run of a {Kind.DOMAIN} in {home}"
    workers = await inquiry.matching(Kind.WORKER.path(home), _can_be_named)
    match await _try_domain(inquiry, workers or []):
        case Rejected(message) if holder := wording.NAMES_HOLDER.search(message):
            named = holder
        case Rejected(message) if wording.NO_TENANT in message:
            if own or workers:  # Otherwise the question is about routes, which need no tenant.
                answer.notes.append(message)
        case Rejected(cause) | Unanswered(cause):
            answer.doubts.append(f"{asking} gave no answer: {cause}")
        case Waiting(message):
            found.append(Party(Relation.PENDING, Kind.DOMAIN, tenant=tenant))
            answer.notes.append(message)
        case Admitted(stored) if stored["spec"]["hostname"] != answer.name:
            answer.doubts.append(f"{asking} did not reach claimkeeper; check its webhooks")

    if named and not any((one.namespace, one.name) == named.groups() for one in own):
        holder_elsewhere = Party(Relation.HOLDS, Kind.DOMAIN, named[1], named[2], tenant)
        return [holder_elsewhere, *_ranked(own, tenant, beaten=True), *found]
    if named and tenant is None:  # It is so new that only the webhook has judged it.
        return [party_of(Kind.DOMAIN, one, holds=one.name == named[2]) for one in own] + found
    return _ranked(own, tenant) + found


async def _try_domain(
    inquiry: Inquiry, workers: list[Json]
) -> Admitted | Rejected | Waiting | Unanswered:
    # With strictReferences, a worker that does not exist would be the reason for a refusal.
    name = workers[0]["metadata"]["name"] if workers else "none"
    worker = {"apiVersion": API_VERSION, "kind": Kind.WORKER, "name": name}
    # claimkeeper removes the root dot, which shows that it has seen the write.
    spec = {"hostname": f"{inquiry.answer.name}.", "worker": worker}
    path = Kind.DOMAIN.path(inquiry.home)
    return await try_create(inquiry.client, path, API_VERSION, Kind.DOMAIN, spec)


def _can_be_named(worker: Json) -> bool:
    return bool(re.fullmatch(REFERENCE_PATTERN, worker["metadata"]["name"]))


async def _stored(inquiry: Inquiry, namespace: str | None) -> list[Fact] | None:
    # Not by field selector: a domain from before the install may be stored in any spelling.
    claim = Asked(inquiry.answer.name)
    bodies = await inquiry.matching(
        Kind.DOMAIN.path(namespace), lambda body: claim == asked_by(Kind.DOMAIN, body["spec"])
    )
    if bodies is None:
        return None
    return [to_fact(Kind.DOMAIN, _tenancy(inquiry), body) for body in bodies]


def _tenancy(inquiry: Inquiry) -> Tenancy:
    return inquiry.settings.tenancy if inquiry.settings else Tenancy()


async def find_consumers(inquiry: Inquiry) -> list[Party]:
    answer, home = inquiry.answer, inquiry.home

    def drains_it(body: Json) -> bool:
        return (
            asked := asked_by(Kind.CONSUMER, body["spec"])
        ) is not None and asked.subject == answer.name

    if (bodies := await inquiry.matching(Kind.CONSUMER.path(home), drains_it)) is None:
        answer.doubts.append(f"you may not list {Kind.CONSUMER.plural} in {home}")
        return []
    with suppress(Forbidden):
        if await inquiry.read(Kind.QUEUE.path(home, answer.name)) is None:
            answer.notes.append(f"namespace {home} has no {Kind.QUEUE} of that name")
    consumers = sorted((to_fact(Kind.CONSUMER, Tenancy(), body) for body in bodies), key=queue_rank)
    return [party_of(Kind.CONSUMER, one, holds=one is consumers[0]) for one in consumers]
