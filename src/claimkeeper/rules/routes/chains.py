"""A name's chain: the claims in force that equal or cover it, from general to specific."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from claimkeeper.rules.precedence import route_rank
from claimkeeper.rules.routes.claims import ClaimFact, LabelsOf, reservation
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.names import parent, within
from claimkeeper.rules.routes.rule import RouteRule


@dataclass(eq=False)
class Link:
    """The claims in force that list one name. They add up. The cluster's come first."""

    hostname: str
    claims: Sequence[ClaimFact]
    before: "Link | None"

    @property
    def is_clusters(self) -> bool:
        return not self.claims[0].namespace

    @property
    def contact(self) -> str:
        return next((one.terms.contact for one in self.claims if one.terms.contact), "")

    def back(self) -> "Iterator[Link]":
        """This link, and then each more general one."""
        link: Link | None = self
        while link:
            yield link
            link = link.before

    def has_member(self, namespace: str, labels_of: LabelsOf) -> bool:
        return any(claim.has_member(namespace, labels_of) for claim in self.claims)

    def admitting(self, hostname: str, namespace: str, labels_of: LabelsOf) -> Iterator[ClaimFact]:
        """The claims that let the namespace ask for that name, which is the link's or beneath."""
        for claim in self.claims:
            if claim.has_member(namespace, labels_of) or (
                self._offers(claim, hostname, namespace)
                and claim.terms.open_to.has(namespace, labels_of)
            ):
                yield claim

    def admits(self, hostname: str, namespace: str, labels_of: LabelsOf) -> bool:
        return any(self.admitting(hostname, namespace, labels_of))

    def own_name(self, namespace: str) -> str:
        """Under a wildcard with `ownNameOnly`, the namespace has this and what lies beneath it."""
        return namespace + self.hostname[1:]

    def _offers(self, claim: ClaimFact, hostname: str, namespace: str) -> bool:
        if claim.terms.own_name_only and hostname != self.hostname:
            return within(f".{hostname}", f"*.{self.own_name(namespace)}")
        return hostname != self.hostname


class Ownership:
    """A rule and holdings. It remembers what it works out, so make a new one when they change."""

    def __init__(self, rule: RouteRule, holdings: IndexedHoldings) -> None:
        self.rule, self.holdings = rule, holdings
        self._last: dict[str, Link | None] = {}
        self._wildcards: dict[str, tuple[str, ...]] = {}
        self._over: dict[str, tuple[ClaimFact, ...]] = {}
        self._lent: dict[tuple[ClaimFact, str], list[str]] = {}
        # A HostnameClaim that is being written, and whether to take it as stored.
        self._written: tuple[ClaimFact, bool] | None = None

    def supposing(self, claim: ClaimFact, *, stored: bool) -> "Ownership":
        """The same with or without that HostnameClaim, in place of its stored version."""
        supposed = Ownership(self.rule, self.holdings)
        supposed._written = claim, stored
        return supposed

    def claims(self, hostname: str) -> Sequence[ClaimFact]:
        """That have exactly this name, in force or not. Oldest first."""
        found = self.holdings.claims(hostname)
        if self._written is None:
            return found
        claim, stored = self._written
        others = [one for one in found if one.reference != claim.reference]
        if not stored or hostname not in claim.hostnames:
            return others
        # An edited claim keeps its age.
        return sorted([*others, claim], key=route_rank) if claim.created else [*others, claim]

    def claims_over(self, hostname: str) -> tuple[ClaimFact, ...]:
        """That equal or cover the name, in force or not. The nearest first."""
        if hostname not in self._over:
            nearest = parent(hostname)
            higher = self.claims_over(nearest) if nearest else ()
            self._over[hostname] = (*own, *higher) if (own := self.claims(hostname)) else higher
        return self._over[hostname]

    def chain(self, hostname: str) -> list[Link]:
        last = self.last_link(hostname)
        return list(last.back())[::-1] if last else []

    def in_force(self, claim: ClaimFact, hostname: str) -> bool:
        """For one of the claim's own names."""
        last = self.last_link(hostname)
        return last is not None and last.hostname == hostname and claim in last.claims

    def last_link(self, hostname: str) -> Link | None:
        """The link that decides on the name."""
        if hostname not in self._last:
            self._last[hostname] = self._extend(hostname)
        return self._last[hostname]

    def lent(self, claim: ClaimFact, namespace: str) -> list[str]:
        """The prefixes that the claim lends to the namespace, on each of its hostnames."""
        if (key := (claim, namespace)) not in self._lent:
            self._lent[key] = claim.lent_to(namespace, self.holdings.labels)
        return self._lent[key]

    def wildcards_above(self, hostname: str) -> tuple[str, ...]:
        """Those that a route has, the nearest first. A catch-all holds nothing."""
        nearest = parent(hostname)
        if nearest is None or parent(nearest) is None:
            return ()
        if nearest not in self._wildcards:
            used = any(one not in self.rule.exempt for one in self.holdings.users(nearest))
            higher = self.wildcards_above(nearest)
            self._wildcards[nearest] = (nearest, *higher) if used else higher
        return self._wildcards[nearest]

    def _extend(self, hostname: str) -> Link | None:
        claims = self.claims(hostname)
        kept = [claim for claim in claims if not claim.namespace]
        if hostname in self.rule.reserved:
            kept.append(reservation(hostname, self.rule.reserved[hostname]))
        nearest = None if kept else parent(hostname)
        before = self.last_link(nearest) if nearest else None
        # Each is tried against the claims that are kept so far.
        link = Link(hostname, kept, before)
        for claim in claims:
            if claim.namespace and self._enters(claim, link):
                kept.append(claim)
        return link if kept else before

    def _enters(self, claim: ClaimFact, link: Link) -> bool:
        """A namespace's claims for one name each rest on what its first one does."""
        others = [one for one in link.claims if one.namespace != claim.namespace]
        granting = Link(link.hostname, others, None) if others else link.before
        if granting is None:
            return not claim.details.claims
        named = claim.details.claims
        if named and named.isdisjoint(one.reference for one in granting.claims):
            return False
        return granting.admits(link.hostname, claim.namespace, self.holdings.labels)
