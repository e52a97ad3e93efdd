"""Whose routes and claims are in the way of a name, among those that a claim does not settle.

The first to use a name has it: a name is taken by the same one, covered by a wildcard above it, and
a wildcard covers the names beneath it. What follows is mostly who is *not* in the way.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.precedence import RouteRank, route_rank
from claimkeeper.rules.routes.chains import Link, Ownership
from claimkeeper.rules.routes.claims import ClaimFact
from claimkeeper.rules.routes.names import above, is_wildcard, within

# Of the names beneath its wildcards, one write looks at no more than this.
MAX_LOOKS = 4096
# Of the routes with one name, only so many are searched for a reason to admit a write.
_MOST_ROUTES = 64


class TooMuchBeneath(Exception):
    """A write has looked at `MAX_LOOKS` names."""


class Obstacle(NamedTuple):
    """Another namespace's use of a name: a route's, or with a link, a claim's."""

    hostname: str
    namespace: str
    link: Link | None = None


def has_whole(route: RouteFact, hostname: str) -> bool:
    """Whether the route's admission showed a right to all of that host's requests.

    A confined route that names a claim may have borrowed its paths, whatever the claim says now.
    """
    details = route.details
    return not (details.solver or hostname in details.confined or hostname in details.unserved)


def is_confined(route: RouteFact, hostname: str, prefixes: Iterable[str]) -> bool:
    paths, lent = route.details.confined.get(hostname), tuple(prefixes)
    return paths is not None and all(path.startswith(lent) for path in paths)


class Rivals:
    """For one writer. It notes what it relied on to pass someone over, for admission to confirm."""

    def __init__(
        self,
        known: Ownership,
        writer: RouteFact,
        *,
        looks: float = math.inf,
        older_than: RouteRank | None = None,
    ) -> None:
        """With `older_than`, a younger route is in nobody's way."""
        self._known, self._stored, self._labels = known, known.holdings, known.holdings.labels
        self._writer, self._namespace = writer, writer.namespace
        self._looks, self._older_than = looks, older_than
        # Once the writer, if it is a claim, is stored.
        self._after: Ownership | None = None
        # As ordered sets.
        self.grounds: dict[RouteFact, None] = {}
        self.links: dict[Link, None] = {}

    def looking_at(self, uses: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Counts them toward the write's limit. Raises TooMuchBeneath."""
        for use in uses:
            self._looks -= 1
            if self._looks < 0:
                raise TooMuchBeneath
            yield use

    def routes(self, namespace: str, hostname: str) -> Iterator[RouteFact]:
        return islice(self._stored.routes(namespace, hostname), _MOST_ROUTES)

    def holder(self, hostname: str) -> RouteFact | None:
        """A route by which the writer's namespace has the name already."""
        record_only = hostname in self._writer.details.unserved
        for route in self.routes(self._namespace, hostname):
            if has_whole(route, hostname) or (record_only and hostname in route.details.unserved):
                return route
        return None

    def sponsor(self, namespace: str, hostname: str) -> RouteFact | None:
        """A route that has the name, and has chosen a Gateway in that namespace."""
        routes = (
            one for user in self._stored.users(hostname) for one in self.routes(user, hostname)
        )
        for route in islice(routes, 4 * _MOST_ROUTES):
            if namespace in route.details.gateways and has_whole(route, hostname):
                return route
        return None

    def on(self, hostname: str) -> Obstacle | None:
        """A route with that very name."""
        users = (one for one in self._stored.users(hostname) if self._stands(one, hostname))
        return next((Obstacle(hostname, one) for one in users), None)

    def above(self, hostname: str) -> Obstacle | None:
        """A wildcard route over the name, unless the writer has one that is at least as near."""
        shelter = None
        for wildcard in self._known.wildcards_above(hostname):
            if shelter is None and self._namespace not in self._known.rule.exempt:
                shelter = self.holder(wildcard)
            for user in self._stored.users(wildcard):
                clash = user != self._namespace and self._clash(
                    wildcard, user, hostname, self._namespace
                )
                if not clash or not self._stands(user, wildcard):
                    continue
                if shelter is None:
                    return Obstacle(wildcard, user)
                self.grounds[shelter] = None
                return None
        return None

    def beneath(self, wildcard: str) -> Obstacle | None:
        """Raises TooMuchBeneath."""
        known = self._known
        link = known.last_link(wildcard)
        listing = link if link and link.hostname == wildcard else None
        reserved = ((name, "") for name in known.rule.reserved if within(name, wildcard))
        # Under a link that lists the wildcard, whole namespaces are out of the way, unless there
        # is a zone further in.
        passed, zones = {self._namespace}, [listing] if listing else []

        def is_rival(namespace: str) -> bool:
            if not listing or namespace in known.rule.exempt:
                return True
            if any(self._is_peer(namespace, self._namespace, zone) for zone in zones):
                return True
            passed.add(namespace)
            return False

        claimed = chain(reserved, self._stored.claimed_within(wildcard, passed))
        for name, namespace in self.looking_at(claimed):
            if name == wildcard or (namespace and not is_rival(namespace)):
                continue
            if inner := self._claim_in_the_way(wildcard, name, namespace):
                return Obstacle(name, namespace, inner)
            if not namespace and is_wildcard(name):
                zones += known.chain(name)
        for name, namespace in self.looking_at(self._stored.used_within(wildcard, passed)):
            if is_rival(namespace) and self.lies_under(wildcard, name, namespace):
                return Obstacle(name, namespace)
        return None

    def dormant_claim(self, hostname: str, link: Link) -> ClaimFact | None:
        """Another namespace's claim, out of force, that a peer's edit would put over the name.

        Raises TooMuchBeneath.
        """
        if link.hostname == hostname or not self._can_revive(link):
            return None
        known, own = self._known, {self._namespace}
        lenders = {one.reference for one in known.claims(link.hostname) if one.namespace not in own}
        over = (one for one in (hostname, *above(hostname)) if one != link.hostname)
        beneath = self._stored.claimed_within(hostname, own) if is_wildcard(hostname) else ()
        for name in chain(over, (name for name, _ in self.looking_at(beneath))):
            for claim in known.claims(name) if known.last_link(name) is link else ():
                named = claim.details.claims
                if claim.namespace not in own and (not named or named & lenders):
                    return claim
        return None

    def _can_revive(self, link: Link) -> bool:
        """Whether a peer of the writer has a claim of its own in the link.

        An edit of that claim's terms adds no name, and so is not judged. It can let any namespace
        in again, whose routes and claims are therefore in the way while they are shut out.
        """
        if len(link.claims) == 1:
            return False
        peers = {one.namespace for one in link.claims} - {"", self._namespace}
        return any(self._is_peer(self._namespace, peer, link) for peer in peers)

    def lies_under(self, wildcard: str, name: str, namespace: str) -> bool:
        """Whether that namespace's route for that name is in the way of the writer's wildcard."""
        return self._clash(wildcard, self._namespace, name, namespace) and self._stands(
            namespace, name
        )

    def _clash(self, wildcard: str, owner: str, name: str, user: str) -> bool:
        """Whether, by the claims, only one of them may be: a wildcard, and a name beneath it.

        The owner of a claim's own wildcard may lie over those whom that claim is open to, or whom
        it has let in itself, but not over its peers.
        """
        outer, inner = self._known.last_link(wildcard), self._known.last_link(name)
        listed = outer is not None and outer.hostname == wildcard
        if inner is None or (inner is outer and not listed):
            return True
        self.links[inner] = None
        if inner.hostname == name:
            return False
        if not inner.has_member(owner, self._labels):
            return inner is outer and self._can_revive(inner)
        if outer:
            self.links[outer] = None
        zone = next(one for one in inner.back() if one is outer or one.before is None)
        is_peer = all(self._is_peer(user, owner, link) for link in (inner, zone))
        return user in self._known.rule.exempt or (listed and is_peer)

    def _claim_in_the_way(self, wildcard: str, name: str, namespace: str) -> Link | None:
        outer, inner = self._known.last_link(wildcard), self._known.last_link(name)
        if inner is None:
            return None
        self.links[inner] = None
        if inner.hostname != name or all(one.namespace != namespace for one in inner.claims):
            return None  # It is not in force.
        if outer and outer.hostname == wildcard and inner.has_member(self._namespace, self._labels):
            return None
        if not namespace:
            return inner
        if outer and outer.hostname == wildcard and namespace not in self._known.rule.exempt:
            # A peer in one inner zone is none outside it.
            zone = next(one for one in inner.back() if one is outer or one.before is None)
            if not self._is_peer(namespace, self._namespace, zone):
                return None
        further_in = (one for one in inner.back() if one.hostname != wildcard and one is not inner)
        for link in (one for one in further_in if within(one.hostname, wildcard)):
            if any(claim.namespace == self._namespace for claim in link.claims):
                return None  # The writer has let it in.
        return None if self._trusts_writer(namespace, name) else inner

    def _is_peer(self, namespace: str, of: str, link: Link) -> bool:
        """Whether it is a member of the link by another's word than that of `of`."""
        claims = (one for one in link.claims if one.namespace != of)
        return any(claim.has_member(namespace, self._labels) for claim in claims)

    def _stands(self, namespace: str, name: str) -> bool:
        """Whether that namespace's routes with the name keep it from the writer."""
        if namespace == self._namespace:
            return False
        if namespace in self._known.rule.exempt:
            routes = () if is_wildcard(name) else self._stored.routes(namespace, name)
            if all(one.details.solver or name in one.details.unserved for one in routes):
                return False
        else:
            link = self._known.last_link(name)
            if link and not (link.admits(name, namespace, self._labels) or self._can_revive(link)):
                return False
            if self._only_solves(namespace, name):
                return False
        if self._older_than and route_rank(self._stored.oldest(namespace, name)) > self._older_than:
            return False
        return not (self._trusts_writer(namespace, name) and self._is_let_in(namespace, name))

    def _only_solves(self, namespace: str, name: str) -> bool:
        if not all(route.details.solver for route in self._stored.routes(namespace, name)):
            return False
        if namespace in self._writer.details.gateways:
            return True
        if sponsor := self.sponsor(namespace, name):
            self.grounds[sponsor] = None
        return sponsor is not None

    def _is_let_in(self, namespace: str, name: str) -> bool:
        """Whether the claim that is being written agrees to that namespace's routes for the name.

        Otherwise a route could lie in wait, naming a claim that its victim has yet to write. A
        writer that has the name already loses nothing by them, and nor does a claim out of force.
        """
        claim = self._writer
        assert isinstance(claim, ClaimFact)
        if holder := self.holder(name):
            self.grounds[holder] = None
            return True
        after = self._after = self._after or self._known.supposing(claim, stored=True)
        touched = (one for one in claim.hostnames if within(name, one) or within(one, name))
        if not any(after.in_force(claim, one) for one in touched):
            return True
        links = after.chain(name)
        if not any(claim in link.claims for link in links):
            return False
        if links[-1].admits(name, namespace, self._labels):
            return True
        lent = [prefix for one in links[-1].claims for prefix in after.lent(one, namespace)]
        return all(is_confined(route, name, lent) for route in self._stored.routes(namespace, name))

    def _trusts_writer(self, namespace: str, name: str) -> bool:
        """Whether the writer is a claim which that namespace has named for the name.

        It may have done so by way of the claims between them, which are tried from the inside out.
        """
        if not isinstance(self._writer, ClaimFact):
            return False
        naming: list[RouteFact] = [
            one for one in self.routes(namespace, name) if one.details.claims
        ]
        named = {reference for route in naming for reference in route.details.claims}
        for claim in self._known.claims_over(name):
            if claim.namespace == namespace or claim.reference in named:
                naming.append(claim)
                named |= claim.details.claims
        if self._writer.reference not in named:
            return False
        self.grounds |= dict.fromkeys(naming)
        return True
