"""Stored routes and HostnameClaims as the route verdict reads them, and the conflicts in them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any, Self

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.precedence import route_rank
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS, ClaimFact, LabelsOf
from claimkeeper.rules.routes.verdict import Verdict, verdict

_Rank = tuple[str, str, str, str]


def _no_labels(namespace: str) -> Mapping[str, str]:
    return {}


class IndexedHoldings:
    """`indexes` are by their source's key. It holds for one moment: make a new one after that."""

    def __init__(self, indexes: Mapping[str, Index[Any]], labels: LabelsOf = _no_labels) -> None:
        self._labels = labels
        self._routes: list[Index[RouteFact]] = []
        self._claims: list[Index[ClaimFact]] = []
        for key, index in indexes.items():
            if index.sizes:
                (self._claims if key in CLAIM_KEYS else self._routes).append(index)
        self._oldest: dict[tuple[str, str], RouteFact] = {}

    @classmethod
    def of(cls, facts: Iterable[RouteFact], labels: LabelsOf = _no_labels) -> Self:
        indexes: dict[str, Index[Any]] = {}
        for fact in facts:
            if fact.kind not in indexes:
                indexes[fact.kind] = Index[Any]()
            indexes[fact.kind].put(fact)
        return cls(indexes, labels)

    def users(self, hostname: str) -> Iterator[str]:
        for index in self._routes:
            yield from index.route_names.namespaces(hostname)

    def uses(self, namespace: str, hostname: str) -> bool:
        return any(index.route_names.objects(hostname, namespace) for index in self._routes)

    def used_within(self, wildcard: str, but: Set[str]) -> Iterator[tuple[str, str]]:
        for index in self._routes:
            yield from index.route_names.used_within(wildcard, but)

    def claims(self, hostname: str) -> Sequence[ClaimFact]:
        found = [claim for index in self._claims for claim in index.routes_with(hostname)]
        return sorted(found, key=route_rank) if len(found) > 1 else found

    def claimed_within(self, wildcard: str, but: str) -> Iterator[str]:
        for index in self._claims:
            yield from (name for name, _ in index.route_names.used_within(wildcard, {but}))

    def labels(self, namespace: str) -> Mapping[str, str]:
        return self._labels(namespace)

    def size(self, namespace: str) -> int:
        """What counts toward the namespace's limit of hostnames."""
        indexes: list[Index[Any]] = [*self._routes, *self._claims]
        return sum(index.sizes.get(namespace, 0) for index in indexes)

    def hostnames_within(self, wildcard: str) -> list[str]:
        """Of routes. A name is there once for each kind that has it."""
        return list(chain.from_iterable(one.route_names.within(wildcard) for one in self._routes))

    def routes(self, namespace: str, hostname: str) -> Iterator[RouteFact]:
        for index in self._routes:
            yield from index.routes_in(namespace, hostname)

    def oldest(self, namespace: str, hostname: str) -> RouteFact:
        """Of the namespace's routes with that name, of which there must be one."""
        if (key := (namespace, hostname)) not in self._oldest:
            self._oldest[key] = min(self.routes(namespace, hostname), key=route_rank)
        return self._oldest[key]


def conflicts_on(known: Ownership, hostname: str) -> dict[str, Verdict]:
    """By namespace, why its stored routes should not have this name. `known` has IndexedHoldings.

    That is the verdict on adding the name, with only those of other namespaces' routes that are
    older. So where a verdict has a `rival`, age alone has decided.
    """
    stored, found = known.holdings, {}
    assert isinstance(stored, IndexedHoldings)
    for namespace in dict.fromkeys(stored.users(hostname)):
        ruling = verdict(known, namespace, hostname)
        if ruling.rival:
            earlier = _Earlier(stored, namespace, route_rank(stored.oldest(namespace, hostname)))
            ruling = verdict(Ownership(known.rule, earlier), namespace, hostname)
        if not ruling.cause.admits:
            found[namespace] = ruling
    return found


class _Earlier:
    """Holdings without other namespaces' routes from a given rank on."""

    def __init__(self, stored: IndexedHoldings, namespace: str, rank: _Rank) -> None:
        self._stored, self._namespace, self._rank = stored, namespace, rank
        self.claims, self.claimed_within = stored.claims, stored.claimed_within
        self.uses, self.labels = stored.uses, stored.labels

    def users(self, hostname: str) -> Iterator[str]:
        return (one for one in self._stored.users(hostname) if self._counts(one, hostname))

    def used_within(self, wildcard: str, but: Set[str]) -> Iterator[tuple[str, str]]:
        used = self._stored.used_within(wildcard, but)
        return ((name, namespace) for name, namespace in used if self._counts(namespace, name))

    def _counts(self, namespace: str, hostname: str) -> bool:
        own = namespace == self._namespace
        return own or route_rank(self._stored.oldest(namespace, hostname)) < self._rank
