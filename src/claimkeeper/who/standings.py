"""What the route verdict says of one hostname, given the routes and claims. It does no I/O."""

from collections.abc import Iterable, Iterator
from itertools import islice

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.precedence import route_rank
from claimkeeper.rules.routes.chains import Link, Ownership
from claimkeeper.rules.routes.claims import RESERVATION, Audience, ClaimFact, Requirement
from claimkeeper.rules.routes.holdings import IndexedHoldings, conflicts_on
from claimkeeper.rules.routes.messages import BY_AGE, borrowed, refusal
from claimkeeper.rules.routes.names import CATCH_ALL, above, is_wildcard
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause, verdict
from claimkeeper.who.answer import Answer, ChainClaim, Claimant, Standing

# Asks when the question names no namespace. It has no routes, no claims and no labels.
_STRANGER = "(anyone)"
_BENEATH_SHOWN = 20


def standings(answer: Answer, rule: RouteRule, stored: IndexedHoldings) -> list[Claimant]:
    """The routes that bear on the hostname. The chain and notes on conflicts go into the answer."""
    name, known = answer.name, Ownership(rule, stored)
    conflicts = conflicts_on(known, name)

    def claimants(hostname: str, standing: Standing) -> Iterator[Claimant]:
        namespaces = dict.fromkeys(stored.users(hostname))
        routes = (route for one in namespaces for route in stored.routes(one, hostname))
        for route in sorted(routes, key=route_rank):
            if hostname != name:
                yield _claimant(rule, route, standing, hostname)
            elif route.namespace in rule.exempt:
                yield _claimant(rule, route, Standing.EXEMPT)
            else:
                loses = route.namespace in conflicts
                yield _claimant(rule, route, Standing.LOSES if loses else standing)

    # A catch-all holds nothing.
    found = list(claimants(name, Standing.SERVES if name == CATCH_ALL else Standing.HOLDS))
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
            found += claimants(wildcard, Standing.SERVES)
        if is_wildcard(name) and name != CATCH_ALL:
            names = dict.fromkeys((*rivals, *sorted(stored.hostnames_within(name))))
            beneath = [one for one in names if name in above(one)]
            for hostname in beneath[:_BENEATH_SHOWN]:
                found += claimants(hostname, Standing.BENEATH)
            if (more := len(beneath) - _BENEATH_SHOWN) > 0:
                answer.notes.append(f"routes have {more:,} more hostnames beneath it")
    return sorted(found, key=lambda one: list(Standing).index(one.standing))


def decide(answer: Answer, rule: RouteRule, stored: IndexedHoldings) -> None:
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


def _claimant(
    rule: RouteRule, route: RouteFact, standing: Standing, hostname: str | None = None
) -> Claimant:
    kind = rule.sources[route.kind].kind
    return Claimant(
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
