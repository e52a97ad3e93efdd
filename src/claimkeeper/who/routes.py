"""The routes and claims that bear on a hostname, as far as the user may read them."""

from collections.abc import Mapping
from contextlib import suppress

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
from claimkeeper.rules.routes.claims import CLAIM_SOURCES, HOSTNAME_CLAIMS, ClaimFact, to_claim
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.who.answer import Claimant, Standing
from claimkeeper.who.inquiry import Forbidden, Inquiry
from claimkeeper.who.standings import decide, standings

_NAMESPACES = "/api/v1/namespaces"
_Facts = list[RouteFact]


async def find_routes(inquiry: Inquiry) -> list[Claimant]:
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
    if not sees_rights and any(one.standing is Standing.LOSES for one in found):
        answer.notes.append("a claim, label or setting that you may not read may share the name")

    elsewhere = any(
        one.standing is Standing.HOLDS and one.namespace != inquiry.home for one in found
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


async def _ask_webhook(inquiry: Inquiry, *, named: bool) -> list[Claimant]:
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
                return [Claimant(Standing.HOLDS)]
        case Unanswered(why):
            answer.doubts.append(f"a dry run of an Ingress in {home} gave no answer: {why}")
        case Waiting(message):
            answer.notes.append(message)
            return [Claimant(Standing.PENDING)]
    return []
