"""Stored routes and HostnameClaims as the route verdict reads them, and the conflicts in them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any, Self

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.precedence import route_rank
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS, CLUSTER_CLAIMS, ClaimFact, LabelsOf
from claimkeeper.rules.routes.verdict import Verdict, stored_verdict


def _no_labels(namespace: str) -> Mapping[str, str]:
    return {}


class IndexedHoldings:
    """`indexes` are by their source's key. It holds for one moment: make a new one after that."""

    def __init__(self, indexes: Mapping[str, Index[Any]], labels: LabelsOf = _no_labels) -> None:
        self._labels = labels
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

    def claimed_within(self, wildcard: str, but: Set[str]) -> Iterator[tuple[str, str]]:
        for index in self._claims:
            yield from index.route_names.used_within(wildcard, but)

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
