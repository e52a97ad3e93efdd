"""Stored routes and HostnameClaims as the route verdict reads them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any, Self

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.precedence import route_rank
from claimkeeper.rules.routes.claims import CLAIM_KEYS, CLUSTER_CLAIMS, ClaimFact, LabelsOf


def _no_labels(namespace: str) -> Mapping[str, str]:
    return {}


class IndexedHoldings:
    """`indexes` are by their source's key. It holds for one moment: make a new one after that.

    No answer that a verdict needs may cost as much as the names beneath a wildcard.
    """

    def __init__(self, indexes: Mapping[str, Index[Any]], labels: LabelsOf = _no_labels) -> None:
        self.labels = labels
        self._routes: list[Index[RouteFact]] = []
        self._claims: list[Index[ClaimFact]] = []
        for key, index in indexes.items():
            if index.sizes and key == CLUSTER_CLAIMS.key:
                self._claims.insert(0, index)
            elif index.sizes:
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
        """The namespaces in which a route has exactly this name."""
        for index in self._routes:
            yield from index.route_names.namespaces(hostname)

    def uses(self, namespace: str, hostname: str) -> bool:
        return any(index.route_names.objects(hostname, namespace) for index in self._routes)

    def used_within(self, wildcard: str, but: Set[str]) -> Iterator[tuple[str, str]]:
        """Routes' names at or beneath it, with each namespace that is not in `but` by then."""
        for index in self._routes:
            yield from index.route_names.used_within(wildcard, but)

    def claims(self, hostname: str) -> Sequence[ClaimFact]:
        """Of both kinds, that have exactly this name. Oldest first."""
        found = [claim for index in self._claims for claim in index.routes_with(hostname)]
        return sorted(found, key=route_rank) if len(found) > 1 else found

    def claimed_within(self, wildcard: str, but: Set[str]) -> Iterator[tuple[str, str]]:
        """As `used_within`, of claims. The cluster's come first."""
        for index in self._claims:
            yield from index.route_names.used_within(wildcard, but)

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
