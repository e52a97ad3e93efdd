"""The stored routes and claims as status sees them, and the conflicts found among them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from claimkeeper.ledger.store import RouteStore, each, outdated_routes
from claimkeeper.ledger.views import Views
from claimkeeper.rules.facts import RouteFact, labels_in
from claimkeeper.rules.routes.claims import RESERVATION, LabelsOf
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Verdict

# How many of the names or routes beneath a wildcard one step looks at.
GLANCE = 256
# The same for claims. One that is in force is in the way whatever its age, so the first will do.
_CLAIMS_BENEATH = 1024

# A hostname, and a namespace in which a route has it.
Use = tuple[str, str]
# A claim's kind, namespace and name.
ClaimKey = tuple[str, str, str]


class StoredRoutes:
    def __init__(self, rule: RouteRule, views: Views, store: RouteStore) -> None:
        self.rule, self.store = rule, store
        self.views, self.labels, self.labels_of = views.routes, views.labels, views.labels_of
        self.indexes = views.route_indexes

    def largest_namespace(self) -> int:
        """Of those that the limit of hostnames applies to."""
        sizes: Counter[str] = Counter()
        for view in self.views.values():
            sizes.update(view.index.sizes)
        unlimited = {"", *self.rule.exempt}
        return max((size for name, size in sizes.items() if name not in unlimited), default=0)


class Glance(IndexedHoldings):
    """The views, but of the routes beneath a wildcard only the first few and the `oldest`.

    Finding that none of them is older than the wildcard would otherwise visit them all at once.
    """

    def __init__(
        self,
        routes: StoredRoutes,
        oldest: Mapping[str, Sequence[Use]],
        labels: LabelsOf | None = None,
    ) -> None:
        super().__init__(routes.indexes(), labels or routes.labels_of)
        self._oldest_beneath = oldest
        # The wildcards beneath which a verdict wanted to see more.
        self.cut_short: set[str] = set()

    def used_within(self, wildcard: str, but: Set[str]) -> Iterator[Use]:
        for name, namespace in self._oldest_beneath.get(wildcard, ()):
            if namespace not in but and self.uses(namespace, name):
                yield name, namespace
        left = GLANCE
        for name, namespace in super().used_within(wildcard, but):
            if left <= 0:
                self.cut_short.add(wildcard)
                return
            yield name, namespace
            left -= len(list(islice(self.routes(namespace, name), left)))

    def claimed_within(self, wildcard: str, but: Set[str]) -> Iterator[Use]:
        return islice(super().claimed_within(wildcard, but), _CLAIMS_BENEATH)


class Blame(NamedTuple):
    """Why a namespace should not have a hostname."""

    # The claims that refuse it.
    claims: tuple[ClaimKey, ...]
    # Or the older route that is in the way. Its hostname is empty if that is the same one.
    rival: Use | None


class _Conflict(NamedTuple):
    blamed: Mapping[str, Blame]
    # The namespaces whose routes on the same hostname are in the way.
    older: frozenset[str]


_NOTHING = _Conflict({}, frozenset())


class Conflicts:
    """What `conflicts_on` last said of each hostname, in a form that 250,000 of them can share."""

    def __init__(self) -> None:
        # Each is called with a namespace that has or had a part in a conflict that was judged
        # again, and with whether the result is another.
        self.listeners: list[Callable[[str, bool], None]] = []
        self._found: dict[str, _Conflict] = {}
        self.hostnames = self._found.keys()
        # From an older route's use to the other hostnames that it puts in conflict.
        self._outranked: dict[Use, set[str]] = {}

    def record(self, hostname: str, conflicts: Mapping[str, Verdict]) -> None:
        old = self._found.get(hostname, _NOTHING)
        if not conflicts and old is _NOTHING:
            return
        new = _conflict(tuple((namespace, _blame(one)) for namespace, one in conflicts.items()))
        for rival in _elsewhere(old):
            self._outranked[rival].discard(hostname)
            if not self._outranked[rival]:
                del self._outranked[rival]
        for rival in _elsewhere(new):
            self._outranked.setdefault(rival, set()).add(hostname)
        if conflicts:
            self._found[hostname] = new
        else:
            del self._found[hostname]
        changed = new != old
        for namespace in _parties(old) | _parties(new):
            for listener in self.listeners:
                listener(namespace, changed)

    def blame(self, namespace: str, hostname: str) -> Blame | None:
        return self._found.get(hostname, _NOTHING).blamed.get(namespace)

    def outranked_by(self, namespace: str, hostname: str) -> str | None:
        """A hostname that another namespace should not have, since this use is older."""
        if namespace in self._found.get(hostname, _NOTHING).older:
            return hostname
        return next(iter(self._outranked.get((hostname, namespace), ())), None)


def _blame(found: Verdict) -> Blame:
    if found.rival:
        name, namespace = found.rival
        return Blame((), ("" if name == found.hostname else name, namespace))
    # A reservation has no status to count its conflicts in.
    claims = (one for one in (found.link.claims if found.link else ()) if one.kind != RESERVATION)
    return Blame(tuple((one.kind, one.namespace, one.name) for one in claims), None)


@lru_cache(maxsize=256)
def _conflict(blamed: tuple[tuple[str, Blame], ...]) -> _Conflict:
    rivals = (blame.rival for _, blame in blamed if blame.rival)
    return _Conflict(dict(blamed), frozenset(namespace for name, namespace in rivals if not name))


def _elsewhere(finding: _Conflict) -> set[Use]:
    return {one.rival for one in finding.blamed.values() if one.rival and one.rival[0]}


def _parties(finding: _Conflict) -> set[str]:
    return {*finding.blamed, *(one.rival[1] for one in finding.blamed.values() if one.rival)}


class Grounds:
    """What one judgement rests on. Judge with its `labels`, which notes what was asked for.

    Views of different kinds lag apart, so what they show is read live before it raises an alarm.
    """

    def __init__(self, routes: StoredRoutes) -> None:
        self._routes = routes
        self._asked: dict[str, Mapping[str, str]] = {}

    def labels(self, namespace: str) -> Mapping[str, str]:
        return self._asked.setdefault(namespace, self._routes.labels_of(namespace))

    async def hold(self, facts: Iterable[RouteFact]) -> bool:
        """Whether those routes and claims, and the labels, are stored as they were seen."""
        store = self._routes.store
        if await outdated_routes(store, list(facts)):
            return False
        live = await each(store.read_labels, list(self._asked))
        return list(map(labels_in, live)) == list(self._asked.values())
