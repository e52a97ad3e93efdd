"""The routes and claims that bear on a hostname, and what the route rule says of it."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from claimkeeper.cluster.access import NAMESPACES
from claimkeeper.cluster.dry_run import Addition, Outcome, consent_in, contact_in, try_routes
from claimkeeper.cluster.objects import to_route_or_claim
from claimkeeper.kube.client import Json
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.precedence import route_rank
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_SOURCES, ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.messages import BY_AGE, refusal
from claimkeeper.rules.routes.names import CATCH_ALL, above, is_wildcard
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause, Verdict, conflict_of, stored_verdict, verdict
from claimkeeper.rules.sources import Source
from claimkeeper.who.answer import Inquiry, Party, Relation, WhoAnswer

_RULE_OFF = "the route rule is off, so any namespace may add this hostname"

# Asks when the question names no namespace. It has no routes, no claims and no labels.
_STRANGER = "(anyone)"
_BENEATH_SHOWN = 20
_STANDINGS = {Cause.EXEMPT: Relation.EXEMPT, Cause.LENT: Relation.BORROWS}


async def find_routes(inquiry: Inquiry) -> list[Party]:
    answer, settings = inquiry.answer, inquiry.settings
    # Hidden settings change only what is listed, since the verdict then comes from the webhook.
    rule = settings.route_rule if settings and settings.routes else RouteRule()
    stored, hidden = await _stored(inquiry, rule)
    found = standings(answer, rule, stored)
    sees_rights = hidden.isdisjoint((NAMESPACES, *CLAIM_SOURCES)) and not inquiry.settings_hidden
    if not sees_rights and any(one.standing is Relation.LOSES for one in found):
        answer.notes.append("a claim, label or setting that you may not read may share the name")

    if inquiry.routes_known_off:
        if found:
            answer.notes.append(_RULE_OFF)
    elif sees_rights and not hidden:
        decide(answer, rule, stored)
    else:
        found += await _ask_webhook(inquiry, found)
        found = await _with_own_loans(inquiry, rule, stored, found)
    return found


async def _stored(inquiry: Inquiry, rule: RouteRule) -> tuple[IndexedHoldings, set[Source]]:
    """What the user may list, and the kinds of which that is not all."""
    facts: list[RouteFact] = []
    labels: dict[str, dict[str, str]] = {}

    def take(source: RouteSource, body: Json) -> None:
        facts.append(to_route_or_claim(source, body))

    def take_labels(body: Json) -> None:
        labels[body["metadata"]["name"]] = body["metadata"].get("labels", {})

    # Claims that outlast the rule decide nothing.
    sources = rule.kinds if inquiry.routes_known_off else rule.sources.values()
    every = [await inquiry.list_source(one, partial(take, one), [inquiry.home]) for one in sources]
    hidden = [one for one in every if not one.complete]
    at_home = (
        "claims" if one.source in CLAIM_SOURCES else "routes" for one in hidden if one.listed
    )
    inquiry.answer.unseen += dict.fromkeys(f"{what} in other namespaces" for what in at_home)
    inquiry.answer.unseen += (one.source.plural for one in hidden if not one.listed)

    terms = (fact.terms for fact in facts if isinstance(fact, ClaimFact))
    if any(audience.selector for one in terms for audience in one.audiences()):
        namespaces = await inquiry.list_source(NAMESPACES, take_labels, [inquiry.home])
        if not namespaces.complete:
            hidden.append(namespaces)
            inquiry.answer.unseen.append("the labels of other namespaces")
    stored = IndexedHoldings.of(facts, lambda namespace: labels.get(namespace, {}))
    return stored, {one.source for one in hidden}


async def _ask_webhook(inquiry: Inquiry, seen: list[Party]) -> list[Party]:
    """The parties that only a dry run shows."""
    answer, home = inquiry.answer, inquiry.home
    answer.namespace = home
    ((outcome, message, cause, *_),) = await try_routes(inquiry, [Addition(home, answer.name)])
    match outcome:
        case Outcome.ADMITTED:
            answer.allowed = True
        case Outcome.RULE_OFF if seen:
            answer.notes.append(_RULE_OFF)
        case Outcome.REFUSED:
            answer.allowed, answer.contact = False, contact_in(message)
            answer.consent = consent_in(message) if cause is Cause.CONSENT else ""
            answer.notes.append(message)
            answer.overlapped = cause in (Cause.TAKEN, Cause.COVERS, Cause.COVERED)
            answer.reserved = not answer.overlapped
            holders = {one.namespace for one in seen if one.standing is Relation.HOLDS}
            if cause is Cause.TAKEN and holders <= {home}:
                return [Party(Relation.HOLDS)]
        case Outcome.UNANSWERED:
            answer.doubts.append(f"a dry run of an Ingress in {home} gave no answer: {message}")
        case Outcome.WAITING:
            answer.notes.append(message)
            return [Party(Relation.PENDING)]
    return []


async def _with_own_loans(
    inquiry: Inquiry, rule: RouteRule, stored: IndexedHoldings, parties: list[Party]
) -> list[Party]:
    """A namespace that is refused the name does not hold it: its routes borrow, or they lose."""
    name, home = inquiry.answer.name, inquiry.home
    if inquiry.answer.allowed is not False or name == CATCH_ALL:
        return parties
    own = [one for one in stored.routes(home, name) if name not in one.details.unserved]
    replies = await try_routes(inquiry, [Addition(home, name, one.details) for one in own])
    known: dict[object, Party] = {}
    for route, reply in zip(own, replies, strict=True):
        party = _party(rule, route, Relation.LOSES, name)._replace(cause=reply.cause)
        if reply.outcome is Outcome.ADMITTED:
            standing = Relation.SOLVES if route.details.solver else Relation.BORROWS
            known[party.identity] = party._replace(standing=standing)
        elif reply.outcome is Outcome.REFUSED:
            known[party.identity] = party
    return [known.get(one.identity, one) for one in parties]


def standings(answer: WhoAnswer, rule: RouteRule, stored: IndexedHoldings) -> list[Party]:
    """The routes that bear on the hostname. The chain and notes on conflicts go into the answer."""
    name, known = answer.name, Ownership(rule, stored)
    conflicts: list[Verdict] = []

    def parties(hostname: str, standing: Relation) -> Iterator[Party]:
        namespaces = dict.fromkeys(stored.users(hostname))
        routes = (route for one in namespaces for route in stored.routes(one, hostname))
        for route in sorted(routes, key=route_rank):
            party = _party(rule, route, standing, hostname)
            if hostname != name:
                yield party._replace(hostname=hostname)
            elif conflict := conflict_of(known, route, name):
                conflicts.append(conflict)
                yield party._replace(standing=Relation.LOSES, cause=conflict.cause)
            else:
                yield party._replace(standing=standing_of(known, route, name))

    found = list(parties(name, Relation.HOLDS))
    if any(one.rival for one in conflicts):
        answer.notes.append(BY_AGE)
    answer.reserved_for = sorted(rule.reserved.get(name, ()))
    answer.chain = known.chain(name)
    # Where a route has the name itself, a wildcard matters as the other side of a conflict.
    rivals = dict.fromkeys(one.rival[0] for one in conflicts if one.rival)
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


def standing_of(known: Ownership, route: RouteFact, hostname: str) -> Relation:
    """Of a stored route that is in no conflict. A catch-all holds nothing."""
    found = stored_verdict(known, route, hostname)
    usual = Relation.SERVES if hostname == CATCH_ALL else Relation.HOLDS
    return Relation.SOLVES if found.holder else _STANDINGS.get(found.cause, usual)


def decide(answer: WhoAnswer, rule: RouteRule, stored: IndexedHoldings) -> None:
    """Puts into the answer what the webhook would say to the asking namespace."""
    known, asker = Ownership(rule, stored), answer.namespace or _STRANGER
    found = verdict(known, RouteFact(asker, "", "", 0, "", (answer.name,)), answer.name)
    answer.allowed = found.admitted if answer.namespace else None
    if not found.cause.admits:
        answer.overlapped = found.rival is not None
        answer.reserved = found.rival is None
    answer.contact = found.contact
    if answer.namespace and not found.admitted and found.cause is Cause.CONSENT:
        answer.consent = found.lenders[0].reference
    if answer.namespace and not found.admitted:
        answer.notes.append(refusal(found))
    elif found.cause is Cause.COVERS and found.link and not found.rival:
        answer.notes.append(f"{found.link.hostname}, which it covers, is claimed")
    elif found.cause is Cause.CATCH_ALL:
        answer.notes.append("a catch-all is refused outside the exempt namespaces")


def _party(rule: RouteRule, route: RouteFact, standing: Relation, hostname: str) -> Party:
    kind, paths = rule.sources[route.kind].kind, route.details.confined.get(hostname)
    return Party(
        standing, kind, route.namespace, route.name, terminating=route.terminating, paths=paths
    )
