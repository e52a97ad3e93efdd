"""A name's chain: the claims in force that equal or cover it, from general to specific."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Protocol

from claimkeeper.rules.routes.claims import ClaimFact, LabelsOf, reservation
from claimkeeper.rules.routes.names import parent


class Holdings(Protocol):
    """What is stored, at one moment. No answer may cost as much as the names beneath a wildcard."""

    def users(self, hostname: str) -> Iterable[str]:
        """The namespaces in which a route has exactly this name."""

    def uses(self, namespace: str, hostname: str) -> bool: ...

    def used_within(self, wildcard: str, but: Set[str]) -> Iterable[tuple[str, str]]:
        """The name and namespace of routes at or beneath it, but for those namespaces'. Lazy."""

    def claims(self, hostname: str) -> Sequence[ClaimFact]:
        """Of both kinds, that have exactly this name. Oldest first."""

    def claimed_within(self, wildcard: str, but: str) -> Iterable[str]:
        """The names of claims at or beneath it, but for that namespace's. Lazy."""

    def labels(self, namespace: str) -> Mapping[str, str]: ...


class RuleSettings(Protocol):
    """What the verdict needs of a `RouteRule`."""

    @property
    def exempt(self) -> frozenset[str]: ...
    @property
    def reserved(self) -> Mapping[str, frozenset[str]]: ...
    @property
    def allow_catch_all(self) -> bool: ...


@dataclass(eq=False)
class Link:
    """The cluster's claims for one name, or one namespace's. They add up."""

    hostname: str
    claims: Sequence[ClaimFact]
    before: "Link | None"
    _granting: "dict[str, Link | None]" = field(default_factory=dict, repr=False)

    @property
    def namespace(self) -> str:
        """Empty for the cluster's."""
        return self.claims[0].namespace

    @property
    def contact(self) -> str:
        return next((one.terms.contact for one in self.claims if one.terms.contact), "")

    def back(self) -> "Iterator[Link]":
        """This link, and then each more general one."""
        link: Link | None = self
        while link:
            yield link
            link = link.before

    def granting(self, namespace: str, labels_of: LabelsOf) -> "Link | None":
        """The first link, up to this one, of which the namespace is a member."""
        unknown = []
        found = None
        for link in self.back():
            if namespace in link._granting:
                found = link._granting[namespace]
                break
            unknown.append(link)
        for link in reversed(unknown):
            if found is None and any(c.has_member(namespace, labels_of) for c in link.claims):
                found = link
            link._granting[namespace] = found
        return found

    def opens(self, hostname: str, namespace: str, labels_of: LabelsOf) -> bool:
        """Whether the namespace may take that name, if it is unused."""
        return hostname != self.hostname and any(
            claim.terms.open_to.has(namespace, labels_of) for claim in self.claims
        )


class Ownership:
    """A rule and holdings. It remembers what it works out, so make a new one when they change."""

    def __init__(self, rule: RuleSettings, holdings: Holdings) -> None:
        self.rule, self.holdings = rule, holdings
        self._last: dict[str, Link | None] = {}
        self._wildcards: dict[str, tuple[str, ...]] = {}

    def chain(self, hostname: str) -> list[Link]:
        last = self.last_link(hostname)
        return list(last.back())[::-1] if last else []

    def in_force(self, claim: ClaimFact, hostname: str) -> bool:
        """For one of the claim's own names."""
        return any(claim in link.claims for link in self.chain(hostname))

    def last_link(self, hostname: str) -> Link | None:
        if hostname not in self._last:
            self._last[hostname] = self._extend(hostname)
        return self._last[hostname]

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
        rule, labels_of = self.rule, self.holdings.labels
        by_namespace: dict[str, list[ClaimFact]] = {}
        for claim in self.holdings.claims(hostname):
            by_namespace.setdefault(claim.namespace, []).append(claim)
        clusters = by_namespace.pop("", [])
        if hostname in rule.reserved:
            clusters.append(reservation(hostname, rule.reserved[hostname]))

        last = None
        if clusters:
            last = Link(hostname, clusters, None)
        elif nearest := parent(hostname):
            last = self.last_link(nearest)
        for namespace, claims in by_namespace.items():
            if (
                last is None
                or last.granting(namespace, labels_of)
                or last.opens(hostname, namespace, labels_of)
            ):
                last = Link(hostname, claims, last)
        return last
