"""Whether a route or a claim may add a hostname. Admission, status, `who` and `check` ask here.

docs/claims.md has the same steps as a table.
"""

from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from publicsuffixlist import PublicSuffixList

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.precedence import RouteRank, route_rank
from claimkeeper.rules.routes.chains import Link, Ownership
from claimkeeper.rules.routes.claims import RESERVATION, ClaimFact
from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard
from claimkeeper.rules.routes.rivals import MAX_LOOKS, Rivals, TooMuchBeneath, is_confined

# Every verdict on a name goes through all of its claims.
MAX_CLAIMS_PER_NAME = 4
MAX_CHAIN = 8
# The claims in the chains of a write's own names. Each is read live before it is admitted.
MAX_CLAIMS_READ = 128


class Cause(StrEnum):
    """The values are stable: a refusal ends with one, for programs to read."""

    EXEMPT = "exempt"
    # A claim lists that very name, and the namespace is a member of it.
    MEMBER = "member"
    LENT = "lent"
    # Nobody is in the way. Also a catch-all, where those are allowed.
    FREE = "free"

    RESERVED = "reserved"
    CLAIMED = "claimed"
    CONSENT = "consent"
    PATH = "path"
    PUBLIC_SUFFIX = "public-suffix"
    CATCH_ALL = "catch-all"
    TAKEN = "taken"
    # A wildcard over another's name, and a name under another's wildcard.
    COVERS = "covers"
    COVERED = "covered"
    LIMIT = "limit"

    @property
    def admits(self) -> bool:
        return self in (Cause.EXEMPT, Cause.MEMBER, Cause.LENT, Cause.FREE)


class Limit(StrEnum):
    TWINS = "twins"
    CHAIN = "chain"
    BENEATH = "beneath"


class Verdict(NamedTuple):
    hostname: str
    # What decides for a namespace that does not have the name yet.
    cause: Cause
    # The link that decides, or for `covers` the one that is in the way.
    link: Link | None = None
    # A stored route by which the name is admitted whatever the cause: the namespace's own, or a
    # solver's sponsor.
    holder: RouteFact | None = None
    # The name and the namespace of a route that is in the way.
    rival: tuple[str, str] | None = None
    # Others' claims through which alone the namespace may have the name, or paths of it. It may be
    # told of these.
    lenders: tuple[ClaimFact, ...] = ()
    # What they lend to it, if only paths.
    prefixes: tuple[str, ...] = ()
    # For `consent`: the object names this claim, which could take the name from it.
    exposed_to: str = ""
    # For `claimed`: what a zone with `ownNameOnly` offers the namespace instead.
    own_name: str = ""
    # For `claimed`: the claim in the way is out of force, and a peer could bring it back.
    is_dormant: bool = False
    limit: Limit | None = None
    # What else was relied on: further chains by their last links, and routes and claims.
    beneath: tuple[Link, ...] = ()
    grounds: tuple[RouteFact, ...] = ()

    @property
    def admitted(self) -> bool:
        return self.holder is not None or self.cause.admits

    @property
    def contact(self) -> str:
        """Whom to ask, if a claim refuses the name."""
        by_claim = self.link and not self.cause.admits and not self.rival
        return self.link.contact if self.link and by_claim else ""

    def claims(self) -> dict[ClaimFact, None]:
        """The stored claims that it rests on, as an ordered set."""
        return claims_in(one for one in (self.link, *self.beneath) if one)


def claims_in(last_links: Iterable[Link]) -> dict[ClaimFact, None]:
    links = (one for last in last_links for one in last.back())
    return {claim: None for link in links for claim in link.claims if claim.kind != RESERVATION}


def verdicts(known: Ownership, writer: RouteFact, hostnames: Iterable[str]) -> list[Verdict]:
    """On names that one write adds. `writer` is the route or claim as it would be stored."""
    if isinstance(writer, ClaimFact):
        known = known.supposing(writer, stored=False)
    judge = _Judge(known, writer, Rivals(known, writer, looks=MAX_LOOKS))
    return [judge.on_write(hostname) for hostname in hostnames]


def verdict(known: Ownership, writer: RouteFact, hostname: str) -> Verdict:
    return verdicts(known, writer, [hostname])[0]


def conflict_of(known: Ownership, route: RouteFact, hostname: str) -> Verdict | None:
    """Why a stored route should not have this name.

    That is the verdict on adding the name, with only those of other namespaces' routes that are
    older than its namespace's first. So where a verdict has a `rival`, age alone has decided.
    """
    found = stored_verdict(known, route, hostname)
    if found.rival:
        first = known.holdings.oldest(route.namespace, hostname)
        found = stored_verdict(known, route, hostname, older_than=route_rank(first))
    return None if found.admitted else found


def conflicts_on(known: Ownership, hostname: str) -> dict[str, Verdict]:
    """By namespace, the conflict of one of its routes. `conflict_of` says if another shares it."""
    found = {}
    for namespace in dict.fromkeys(known.holdings.users(hostname)):
        # Only borrowers and solvers can be in the right where their namespace is not.
        for route in known.holdings.routes(namespace, hostname):
            if conflict := conflict_of(known, route, hostname):
                found[namespace] = conflict
            if conflict or not (route.details.solver or _may_borrow(known, route, hostname)):
                break
    return found


def _may_borrow(known: Ownership, route: RouteFact, hostname: str) -> bool:
    link = known.last_link(hostname) if hostname in route.details.confined else None
    return link is not None and not link.has_member(route.namespace, known.holdings.labels)


def stored_verdict(
    known: Ownership, route: RouteFact, hostname: str, older_than: RouteRank | None = None
) -> Verdict:
    """On a name that a route has. It needs no consent, and does not hold the name for itself."""
    if route.namespace in known.rule.exempt:
        return Verdict(hostname, Cause.EXEMPT)
    rivals = Rivals(known, route, older_than=older_than)
    sponsor = rivals.sponsor(route.namespace, hostname) if route.details.solver else None
    return _Judge(known, route, rivals).by_right(hostname)._replace(holder=sponsor)


@cache
def _suffixes() -> PublicSuffixList:
    """ICANN's section. An unknown single label counts too."""
    return PublicSuffixList(only_icann=True)


def is_on_public_suffix(hostname: str) -> bool:
    """In a manifest, a `${variable}` is no label: it may stand for a whole domain."""
    return hostname.startswith("*.") and "$" not in hostname and _suffixes().is_public(hostname[2:])


class _Judge:
    def __init__(self, known: Ownership, writer: RouteFact, rivals: Rivals) -> None:
        self._known, self._writer, self._rivals = known, writer, rivals
        self._namespace, self._labels = writer.namespace, known.holdings.labels
        self._named = writer.details.claims

    def on_write(self, hostname: str) -> Verdict:
        writer, rivals = self._writer, self._rivals
        if self._namespace in self._known.rule.exempt and not isinstance(writer, ClaimFact):
            return Verdict(hostname, Cause.EXEMPT)
        try:
            found = self.by_right(hostname)
            if found.cause.admits and isinstance(writer, ClaimFact):
                found = self._as_claim(writer, found)
            link = found.link if found.cause.admits else None
            if link and (dormant := rivals.dormant_claim(hostname, link)):
                rivals.grounds[dormant] = None
                found = Verdict(hostname, Cause.CLAIMED, link, is_dormant=True)
        except TooMuchBeneath:
            found = Verdict(hostname, Cause.LIMIT, limit=Limit.BENEATH)
        if found.cause.admits:
            found = self._with_consent(found)
        # No exemption or stored route entitles a claim.
        if not isinstance(writer, ClaimFact) and hostname != CATCH_ALL:
            found = found._replace(holder=self._holder(hostname))
        if found.admitted and (lender := self._exposed_to(hostname)):
            link = self._known.last_link(hostname)
            found = Verdict(hostname, Cause.CONSENT, link, exposed_to=lender)
        if rivals.links or rivals.grounds:
            found = found._replace(beneath=tuple(rivals.links), grounds=tuple(rivals.grounds))
            rivals.links, rivals.grounds = {}, {}
        return found

    def by_right(self, hostname: str) -> Verdict:
        link, rivals = self._known.last_link(hostname), self._rivals
        listed = link is not None and link.hostname == hostname
        on_suffix = is_on_public_suffix(hostname)
        if on_suffix and not (link and listed and link.is_clusters):
            return Verdict(hostname, Cause.PUBLIC_SUFFIX)
        if link and not link.admits(hostname, self._namespace, self._labels):
            return self._not_admitted(link, hostname)

        found = Verdict(hostname, Cause.MEMBER if listed else Cause.FREE, link)
        if hostname == CATCH_ALL:
            allowed = listed or self._known.rule.allow_catch_all
            return found if allowed else Verdict(hostname, Cause.CATCH_ALL)
        if not listed and (other := rivals.on(hostname)):
            return found._replace(cause=Cause.TAKEN, rival=other[:2])
        if is_wildcard(hostname) and (other := rivals.beneath(hostname)):
            if other.link:
                return Verdict(hostname, Cause.COVERS, other.link)
            return found._replace(cause=Cause.COVERS, rival=other[:2])
        if not listed and (other := rivals.above(hostname)):
            return found._replace(cause=Cause.COVERED, rival=other[:2])
        return found

    def _not_admitted(self, link: Link, hostname: str) -> Verdict:
        namespace = self._namespace
        lent = {claim: self._known.lent(claim, namespace) for claim in link.claims}
        lenders = tuple(claim for claim, prefixes in lent.items() if prefixes)
        if lenders and not isinstance(self._writer, ClaimFact):
            named = tuple(claim for claim in lenders if claim.reference in self._named)
            prefixes = tuple(prefix for claim in named or lenders for prefix in lent[claim])
            confined = is_confined(self._writer, hostname, prefixes)
            cause = Cause.CONSENT if not named else Cause.LENT if confined else Cause.PATH
            return Verdict(hostname, cause, link, lenders=named or lenders, prefixes=prefixes)
        if all(claim.kind == RESERVATION for claim in link.claims):
            return Verdict(hostname, Cause.RESERVED, link)
        own_name = link.own_name(namespace) if is_wildcard(link.hostname) else ""
        has_own = hostname != link.hostname and link.admits(own_name, namespace, self._labels)
        return Verdict(hostname, Cause.CLAIMED, link, own_name=own_name if has_own else "")

    def _as_claim(self, claim: ClaimFact, found: Verdict) -> Verdict:
        hostname, link = found.hostname, found.link
        # Claims for one name are in force by age, so a second namespace's could oust the first.
        twins = link.claims if link and link.hostname == hostname else ()
        if any(one.namespace not in ("", self._namespace) for one in twins):
            return Verdict(hostname, Cause.CLAIMED, link)
        own = [one for one in self._known.claims(hostname) if one.namespace == self._namespace]
        if len(own) >= MAX_CLAIMS_PER_NAME:
            self._rivals.grounds |= dict.fromkeys(own)
            return found._replace(cause=Cause.LIMIT, limit=Limit.TWINS)
        after = self._known.supposing(claim, stored=True)
        if self._is_too_long(after, hostname):
            return found._replace(cause=Cause.LIMIT, limit=Limit.CHAIN)
        beneath = after.holdings.claimed_within(hostname, set()) if is_wildcard(hostname) else ()
        for name, _ in self._rivals.looking_at(beneath):
            if self._is_too_long(after, name) and any(
                link.hostname == hostname for link in after.chain(name)
            ):
                return found._replace(cause=Cause.LIMIT, limit=Limit.CHAIN)
        return found

    def _is_too_long(self, after: Ownership, name: str) -> bool:
        """The writer's own claims count even out of force, which a lender's edit can change."""
        over = after.claims_over(name)
        if len(over) < MAX_CHAIN:
            return False
        chain = after.chain(name)
        others = [one for link in chain for one in link.claims if one.namespace != self._namespace]
        clusters = [one for one in others if not one.namespace]
        counted = [one for one in over if one.namespace == self._namespace]
        counted += clusters[:1] + [one for one in others if one.namespace]
        if len(counted) > MAX_CHAIN:
            stored = (one for one in counted if one.kind != RESERVATION and one is not self._writer)
            self._rivals.grounds |= dict.fromkeys(stored)
        return len(counted) > MAX_CHAIN

    def _with_consent(self, found: Verdict) -> Verdict:
        if found.link is None or found.cause is Cause.LENT:
            return found
        lenders = []
        for claim in found.link.admitting(found.hostname, self._namespace, self._labels):
            if claim.namespace in ("", self._namespace):
                return found
            lenders.append(claim)
        found = found._replace(lenders=tuple(lenders))
        if any(claim.reference in self._named for claim in lenders):
            return found
        routes = self._rivals.routes(self._namespace, found.hostname)
        if not isinstance(self._writer, ClaimFact) and (route := next(routes, None)):
            self._rivals.grounds[route] = None
            return found
        return found._replace(cause=Cause.CONSENT)

    def _holder(self, hostname: str) -> RouteFact | None:
        holder = self._rivals.holder(hostname)
        if holder is None and self._writer.details.solver:
            return self._rivals.sponsor(self._namespace, hostname)
        return holder

    def _exposed_to(self, hostname: str) -> str | None:
        """Another namespace's claim that the object names, and that could list this name of it.

        An object is not in the way of a claim that it names, and the annotation does not say for
        which of its names. So unless it has only one, each must be borrowed or out of reach.
        """
        if not self._named or len(self._writer.hostnames) == 1 or hostname == CATCH_ALL:
            return None
        chain = self._known.chain(hostname)
        for claim in (one for link in chain for one in link.claims):
            is_borrowed = claim.namespace and claim.reference in self._named
            if is_borrowed or claim.namespace == self._namespace:
                return None
        for reference in sorted(self._named):
            lender, slash, _ = reference.partition("/")
            in_reach = not chain or chain[-1].admits(hostname, lender, self._labels)
            if slash and lender != self._namespace and in_reach:
                return reference
        return None
