"""The routes and claims that bear on a hostname, and what the route rule says of it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.dry_run import (
    Admitted,
    Denied,
    Unanswered,
    Waiting,
    contact_in,
    try_hostname,
)
from claimkeeper.cluster.objects import to_route
from claimkeeper.kube.connection import ApiError
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.precedence import route_rank
from claimkeeper.rules.routes.chains import Link, Ownership
from claimkeeper.rules.routes.claims import (
    CLAIM_SOURCES,
    HOSTNAME_CLAIMS,
    RESERVATION,
    Audience,
    ClaimFact,
    Requirement,
    to_claim,
)
from claimkeeper.rules.routes.holdings import IndexedHoldings, conflicts_on
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.messages import BY_AGE, borrowed, refusal
from claimkeeper.rules.routes.names import CATCH_ALL, above, is_wildcard
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause, verdict
from claimkeeper.who.answer import ChainClaim, Party, Relation, WhoAnswer
from claimkeeper.who.inquiry import Forbidden, Inquiry

_NAMESPACES = "/api/v1/namespaces"
_Facts = list[RouteFact]

# Asks when the question names no namespace. It has no routes, no claims and no labels.
_STRANGER = "(anyone)"
_BENEATH_SHOWN = 20


async def find_routes(inquiry: Inquiry) -> list[Party]:
    answer, settings = inquiry.answer, inquiry.settings
    known_off = not inquiry.settings_hidden and (not settings or settings.routes_mode == "disabled")
    rule = settings.route_rule if settings and not known_off else RouteRule()
    if inquiry.settings_hidden:
        # The chart installs that kind under strict. This decides only what is listed, since the
        # verdict then comes from the webhook.
        rule = RouteRule(strict=await served_version(inquiry.client, HOSTNAME_CLAIMS) is not None)
    answer.strict = rule.strict

    facts, hidden = await _stored(inquiry, rule)
    labels, all_labels = await _labels(inquiry, facts)
    stored = IndexedHoldings.of(facts, lambda namespace: labels.get(namespace, {}))
    found = standings(answer, rule, stored)
    sees_rights = all_labels and hidden.isdisjoint(CLAIM_SOURCES) and not inquiry.settings_hidden
    if not sees_rights and any(one.standing is Relation.LOSES for one in found):
        answer.notes.append("a claim, label or setting that you may not read may share the name")

    elsewhere = any(
        one.standing is Relation.HOLDS and one.namespace != inquiry.home for one in found
    )
    if known_off:
        if found:
            answer.notes.append("the route rule is off, so any namespace may add this hostname")
    elif sees_rights and not hidden:
        decide(answer, rule, stored)
    elif rule.strict or not elsewhere:
        found += await _ask_webhook(inquiry, named=elsewhere)
    return found


async def _stored(inquiry: Inquiry, rule: RouteRule) -> tuple[_Facts, set[RouteSource]]:
    """What the user may list, and the kinds of which that is not all."""
    facts: _Facts = []
    hidden: set[RouteSource] = set()
    only_at_home: dict[str, None] = {}
    nowhere: list[str] = []
    for source in rule.sources.values():
        if not (version := await served_version(inquiry.client, source)):
            continue
        is_claim = source in CLAIM_SOURCES
        if (listed := await _listed(inquiry, rule, source, source.path(version))) is None:
            hidden.add(source)
            if not is_claim or source is HOSTNAME_CLAIMS:
                listed = await _listed(inquiry, rule, source, source.path(version, inquiry.home))
            if listed is None:
                nowhere.append(source.plural)
            else:
                only_at_home[f"{'claims' if is_claim else 'routes'} in other namespaces"] = None
        facts += listed or ()
    inquiry.answer.unseen += [*only_at_home, *nowhere]
    return facts, hidden


async def _listed(
    inquiry: Inquiry, rule: RouteRule, source: RouteSource, path: str
) -> _Facts | None:
    """None if the user may not list it. Under strict, other hostnames bear on this one."""
    read = to_claim if source in CLAIM_SOURCES else to_route
    try:
        facts = (read(source, body) async for body in inquiry.client.stream(path))
        return [one async for one in facts if rule.strict or inquiry.answer.name in one.hostnames]
    except ApiError as error:
        if error.code == 404:  # An extra kind names its version, whether or not that is served.
            return []
        if error.code != 403:
            raise
        return None


async def _labels(inquiry: Inquiry, facts: _Facts) -> tuple[Mapping[str, Mapping[str, str]], bool]:
    """By namespace, if any claim selects by them, and whether none is missing."""
    terms = (fact.terms for fact in facts if isinstance(fact, ClaimFact))
    if not any(one.shared_with.selector or one.open_to.selector for one in terms):
        return {}, True
    everyone = await inquiry.matching(_NAMESPACES, lambda _: True)
    bodies = everyone or []
    if everyone is None:
        inquiry.answer.unseen.append("the labels of other namespaces")
        with suppress(Forbidden):
            bodies += filter(None, [await inquiry.read(f"{_NAMESPACES}/{inquiry.home}")])
    metadata = (body["metadata"] for body in bodies)
    return {one["name"]: one.get("labels", {}) for one in metadata}, everyone is not None


async def _ask_webhook(inquiry: Inquiry, *, named: bool) -> list[Party]:
    """`named`: the user can see a holder in another namespace."""
    answer, home = inquiry.answer, inquiry.home
    answer.namespace = home
    match await try_hostname(inquiry.client, home, answer.name):
        case Admitted(_, warnings):
            answer.allowed = True
            answer.contact = next(filter(None, map(contact_in, warnings)), "")
            answer.notes += warnings if answer.strict else ()
        case Denied(cause, message):
            answer.allowed, answer.contact = False, contact_in(message)
            answer.notes += [message] * answer.strict
            answer.overlapped = cause in (Cause.TAKEN, Cause.COVERS, Cause.COVERED)
            answer.reserved = not answer.overlapped
            if cause is Cause.TAKEN and not named:
                return [Party(Relation.HOLDS)]
        case Unanswered(why):
            answer.doubts.append(f"a dry run of an Ingress in {home} gave no answer: {why}")
        case Waiting(message):
            answer.notes.append(message)
            return [Party(Relation.PENDING)]
    return []


def standings(answer: WhoAnswer, rule: RouteRule, stored: IndexedHoldings) -> list[Party]:
    """The routes that bear on the hostname. The chain and notes on conflicts go into the answer."""
    name, known = answer.name, Ownership(rule, stored)
    conflicts = conflicts_on(known, name)

    def parties(hostname: str, standing: Relation) -> Iterator[Party]:
        namespaces = dict.fromkeys(stored.users(hostname))
        routes = (route for one in namespaces for route in stored.routes(one, hostname))
        for route in sorted(routes, key=route_rank):
            if hostname != name:
                yield _party(rule, route, standing, hostname)
            elif route.namespace in rule.exempt:
                yield _party(rule, route, Relation.EXEMPT)
            else:
                loses = route.namespace in conflicts
                yield _party(rule, route, Relation.LOSES if loses else standing)

    # A catch-all holds nothing.
    found = list(parties(name, Relation.SERVES if name == CATCH_ALL else Relation.HOLDS))
    if any(one.rival for one in conflicts.values()):
        answer.notes.append(BY_AGE)
    answer.reserved_for = sorted(rule.reserved.get(name, ()))
    if rule.strict:
        answer.chain = [
            _shown(rule, link, one) for link in known.chain(name) for one in link.claims
        ]
        # Where a route has the name itself, a wildcard matters as the other side of a conflict.
        rivals = dict.fromkeys(one.rival[0] for one in conflicts.values() if one.rival)
        served = (one for one in above(name) if one != CATCH_ALL and any(stored.users(one)))
        nearest = () if found else served
        for wildcard in (*islice(nearest, 1), *(one for one in above(name) if one in rivals)):
            found += parties(wildcard, Relation.SERVES)
        if is_wildcard(name) and name != CATCH_ALL:
            names = dict.fromkeys((*rivals, *sorted(stored.hostnames_within(name))))
            beneath = [one for one in names if name in above(one)]
            for hostname in beneath[:_BENEATH_SHOWN]:
                found += parties(hostname, Relation.BENEATH)
            if (more := len(beneath) - _BENEATH_SHOWN) > 0:
                answer.notes.append(f"routes have {more:,} more hostnames beneath it")
    return sorted(found, key=lambda one: list(Relation).index(one.standing))


def decide(answer: WhoAnswer, rule: RouteRule, stored: IndexedHoldings) -> None:
    """Puts into the answer what the webhook would say to the asking namespace."""
    known, asker = Ownership(rule, stored), answer.namespace or _STRANGER
    found = verdict(known, asker, answer.name)
    answer.allowed = found.admitted if answer.namespace else None
    if not found.cause.admits:
        answer.overlapped = found.rival is not None
        answer.reserved = found.rival is None
    if not rule.strict:
        return
    answer.contact = found.contact
    if answer.namespace and not found.admitted:
        answer.notes.append(refusal(found))
    elif answer.namespace and (lender := found.lender(asker)):
        answer.contact = lender.contact
        answer.notes.append(borrowed(answer.name, lender))
    elif found.cause is Cause.COVERS and found.link and not found.rival:
        answer.notes.append(f"{found.link.hostname}, which it covers, is claimed")
    elif found.cause is Cause.CATCH_ALL:
        answer.notes.append("a catch-all is refused outside the exempt namespaces")


def _party(
    rule: RouteRule, route: RouteFact, standing: Relation, hostname: str | None = None
) -> Party:
    kind = rule.sources[route.kind].kind
    return Party(
        standing, kind, route.namespace, route.name, None, None, route.terminating, hostname
    )


def _shown(rule: RouteRule, link: Link, claim: ClaimFact) -> ChainClaim:
    shared, opened, contact = claim.terms
    is_object = claim.kind != RESERVATION
    if not is_wildcard(link.hostname):
        opened = Audience()  # Nothing lies beneath it.
    return ChainClaim(
        hostname=link.hostname,
        kind=rule.sources[claim.kind].kind if is_object else RESERVATION,
        namespace=claim.namespace or None,
        name=claim.name if is_object else None,
        members=sorted((shared.namespaces | {claim.namespace}) - {""}),
        member_selector=_selector(shared.selector),
        open_to=sorted(opened.namespaces),
        open_selector=_selector(opened.selector),
        contact=contact,
    )


def _selector(terms: Iterable[Requirement] | None) -> str | None:
    """As `kubectl get namespaces -l` takes it."""
    return None if terms is None else ",".join(map(_term, terms))


def _term(term: Requirement) -> str:
    if term.values is None:
        return term.key if term.wanted else f"!{term.key}"
    values = ",".join(sorted(term.values))
    if len(term.values) == 1:
        return f"{term.key}{'=' if term.wanted else '!='}{values}"
    return f"{term.key} {'in' if term.wanted else 'notin'} ({values})"
