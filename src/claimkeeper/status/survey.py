"""From hostnames in conflict to the routes that have them, a namespace at a time."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from claimkeeper.ledger.views import now
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS
from claimkeeper.rules.routes.holdings import conflict_of
from claimkeeper.status.conflicts import ClaimKey, Conflicts, Glance, StoredRoutes
from claimkeeper.status.fairness import FairQueue, Slices

# A namespace is surveyed once its conflicts have settled, so that a route gets one summary.
_QUIET_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 60.0
_NAMED = 4
_NAMES_A_STEP = 512

# A route's kind and name.
RouteKey = tuple[str, str]


@dataclass(slots=True)
class Involvement:
    """One route's part in conflicts. It is replaced only when there is something new to say."""

    uid: str
    # How many of its hostnames are in conflict, and the first few, with those to blame first.
    total: int
    named: tuple[str, ...]
    digest: int
    # The term of office in which it had its Event.
    told_in: object = field(default=None, compare=False)


class Survey:
    def __init__(self, routes: StoredRoutes, conflicts: Conflicts, slices: Slices) -> None:
        # By namespace.
        self.routes: dict[str, dict[RouteKey, Involvement]] = {}
        # For each claim, the number of routes that it refuses.
        self.refused: Counter[ClaimKey] = Counter()
        # Each is called with a namespace that was surveyed, and the claims whose number changed.
        self.listeners: list[Callable[[str, list[ClaimKey]], None]] = []
        self._routes, self._conflicts, self._slices = routes, conflicts, slices
        self._refused_in: dict[str, Counter[ClaimKey]] = {}
        # For a namespace that awaits a survey, when its conflicts last changed.
        self._unsettled: dict[str, float] = {}
        self._running: dict[str, Iterator[bool]] = {}
        self._turns = FairQueue[None]()
        conflicts.listeners.append(self._touched)
        slices.steps.append(self._step)

    def _touched(self, namespace: str, changed: bool) -> None:
        if namespace not in self._unsettled:
            self._later(namespace, now() + _LONGEST_WAIT_SECONDS)
        elif not changed:
            return
        self._unsettled[namespace] = now()

    def _later(self, namespace: str, at_last: float) -> None:
        asyncio.get_running_loop().call_later(_QUIET_SECONDS / 4, self._begin, namespace, at_last)

    def _begin(self, namespace: str, at_last: float) -> None:
        settled = min(self._unsettled[namespace] + _QUIET_SECONDS, at_last)
        if namespace in self._running or now() < settled:
            self._later(namespace, at_last)
            return
        del self._unsettled[namespace]
        self._running[namespace] = self._survey(namespace)
        self._turns.add(namespace, None)
        self._slices.wake()

    def _step(self) -> bool:
        if not self._turns:
            return False
        namespace, _ = self._turns.pop()
        if next(running := self._running.pop(namespace), False):
            self._running[namespace] = running
            self._turns.add(namespace, None)
        return True

    def _survey(self, namespace: str) -> Iterator[bool]:
        parts: dict[RouteKey, Involvement] = {}
        refused: Counter[ClaimKey] = Counter()
        for kind, view in self._routes.views.items():
            for name in () if kind in CLAIM_KEYS else list(view.index.within(namespace)):
                if route := view.index.get(namespace, name):
                    yield from self._look_at(route, parts, refused)

        before = self._refused_in.pop(namespace, Counter())
        self.routes.pop(namespace, None)
        if parts:
            self.routes[namespace], self._refused_in[namespace] = parts, refused
        changed = [claim for claim in {*before, *refused} if before[claim] != refused[claim]]
        for claim in changed:
            self.refused[claim] += refused[claim] - before[claim]
            if not self.refused[claim]:
                del self.refused[claim]
        for listener in self.listeners:
            listener(namespace, changed)

    def _look_at(
        self, route: RouteFact, routes: dict[RouteKey, Involvement], refused: Counter[ClaimKey]
    ) -> Iterator[bool]:
        blamed, older = [], []
        claims: set[ClaimKey] = set()
        for position, hostname in enumerate(route.hostnames):
            blame = self._conflicts.blame(route.namespace, hostname)
            # A borrower or a solver can be in the right beside a route of its own that is not.
            if blame and (route.details.solver or hostname in route.details.confined):
                known = Ownership(self._routes.rule, Glance(self._routes, {}))
                blame = blame if conflict_of(known, route, hostname) else None
                yield True
            if blame:
                blamed.append(hostname)
                claims.update(blame.claims)
            elif self._conflicts.outranked_by(route.namespace, hostname):
                older.append(hostname)
            if position % _NAMES_A_STEP == _NAMES_A_STEP - 1:
                yield True
        if names := blamed + older:
            digest = hash((frozenset(blamed), frozenset(older), frozenset(claims)))
            found = Involvement(route.uid, len(names), tuple(names[:_NAMED]), digest)
            before = self.routes.get(route.namespace, {}).get(key := (route.kind, route.name))
            routes[key] = before if before and before == found else found
            refused.update(claims)
        yield True
