"""Stored routes that should not have a hostname. They are reported, and never repaired."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, Protocol

from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS
from claimkeeper.rules.routes.verdict import conflict_of, conflicts_on
from claimkeeper.rules.wording import quoted
from claimkeeper.status.conflicts import ClaimKey, Conflicts, Glance, Grounds, StoredRoutes
from claimkeeper.status.fairness import RETRY_SECONDS, FairQueue, Slices
from claimkeeper.status.recount import Recount

log = logging.getLogger(__name__)

# Turning the rule on in an old cluster can find thousands at once.
_EVENT_PAUSE_SECONDS = 0.1
# A namespace is surveyed once its conflicts have settled, so that a route gets one summary.
_QUIET_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 60.0
_NAMED = 4
_NAMES_A_STEP = 512


class _Part(NamedTuple):
    """One route's part in conflicts. It differs only when there is something new to say."""

    kind: str
    name: str
    uid: str
    # How many of its hostnames are in conflict, and the first few, with those to blame first.
    total: int
    named: tuple[str, ...]
    digest: int


class EventWriter(Protocol):
    async def warn(self, route: RouteFact, reason: str, message: str) -> None:
        """Posts a Warning Event on the route."""


class RouteConflicts:
    """Follows the views from its creation on, on every replica."""

    def __init__(self, routes: StoredRoutes, writer: EventWriter) -> None:
        self._routes, self._writer = routes, writer
        self._conflicts, slices = Conflicts(), Slices()
        self.recount = Recount(routes, self._conflicts, slices)
        self.survey = Survey(routes, self._conflicts, slices)
        self.hostnames = self._conflicts.hostnames

    async def announce(self) -> None:
        """For one term of office: one Event on each route that has a part, until cancelled."""
        try:
            await self.survey.untold.serve(self._tell_or_retry, _EVENT_PAUSE_SECONDS)
        finally:
            self.survey.start_over()

    async def _tell_or_retry(self, namespace: str, part: _Part) -> bool:
        if not await self._tell(namespace, part):
            asyncio.get_running_loop().call_later(RETRY_SECONDS, self.survey.retry, namespace, part)
        return True

    async def _tell(self, namespace: str, part: _Part) -> bool:
        hostname = part.named[0]
        route = self._routes.views[part.kind].index.get(namespace, part.name)
        if route is None or route.uid != part.uid or hostname not in route.hostnames:
            return False
        grounds = Grounds(self._routes)
        stored = Glance(self._routes, self.recount.oldest_beneath, grounds.labels)
        known = Ownership(self._routes.rule, stored)
        if found := conflict_of(known, route, hostname):
            message = messages.conflict(found, named=route.details.claims)
            other = stored.oldest(found.rival[1], found.rival[0]) if found.rival else None
            about = {"holder": _name(other)}
        else:
            outranked = self._conflicts.outranked_by(namespace, hostname)
            newer = conflicts_on(known, outranked) if outranked else {}
            loser = next((one for one in newer if newer[one].rival == (hostname, namespace)), None)
            if loser is None:
                return False
            found, message = newer[loser], _for_the_older(hostname)
            other = stored.oldest(loser, found.hostname)
            about = {"holder": _name(route), "newer": _name(other)}

        extra = {"hostname": hostname, "hostnames": part.total, "route": _name(route), **about}
        try:
            if not await grounds.hold(filter(None, (route, other, *found.claims()))):
                return False
            await self._writer.warn(route, "HostnameConflict", message + _the_rest(part))
        except StoreError as error:
            log.warning("route conflict not reported", extra=extra | {"cause": str(error)})
            return False
        log.warning("route conflict", extra=extra)
        return True


class Survey:
    """From hostnames in conflict to the routes that have them, a namespace at a time."""

    def __init__(self, routes: StoredRoutes, conflicts: Conflicts, slices: Slices) -> None:
        # The parts that have had no Event in this term of office.
        self.untold = FairQueue[_Part]()
        # For each claim, the number of routes that it refuses.
        self.refused: Counter[ClaimKey] = Counter()
        # Each is called with a claim whose number has changed.
        self.listeners: list[Callable[[ClaimKey], None]] = []
        self._routes, self._conflicts = routes, conflicts
        # By namespace.
        self._parts: dict[str, set[_Part]] = {}
        self._refused_in: dict[str, Counter[ClaimKey]] = {}
        # For a namespace that awaits a survey, when its conflicts last changed.
        self._unsettled: dict[str, float] = {}
        self._running = slices.queue(self._step)
        conflicts.listeners.append(self._touched)

    def retry(self, namespace: str, part: _Part) -> None:
        if part in self._parts.get(namespace, ()):
            self.untold.add(namespace, part)

    def start_over(self) -> None:
        """Has every part found anew, to be told in the next term."""
        for namespace, parts in self._parts.items():
            parts.clear()
            self.untold.drop(namespace)
            self._touched(namespace, True)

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
        if self._running.count(namespace) or now() < settled:
            self._later(namespace, at_last)
            return
        del self._unsettled[namespace]
        self._running.add(namespace, self._survey(namespace))

    def _step(self, namespace: str, survey: Iterator[bool]) -> None:
        """Namespaces take turns by the step, so that a large one holds up no other."""
        if next(survey, False):
            self._running.add(namespace, survey)

    def _survey(self, namespace: str) -> Iterator[bool]:
        parts = self._parts.setdefault(namespace, set())
        ended = parts.copy()
        refused: Counter[ClaimKey] = Counter()
        for kind, view in self._routes.views.items():
            for name in () if kind in CLAIM_KEYS else list(view.index.within(namespace)):
                route = view.index.get(namespace, name)
                if route and (part := (yield from self._part_of(route, refused))):
                    ended.discard(part)
                    if part not in parts:
                        parts.add(part)
                        self.untold.add(namespace, part)
                yield True
        for part in ended:
            parts.discard(part)
            self.untold.discard(namespace, part)
            yield True

        before = self._refused_in.pop(namespace, Counter())
        if refused:
            self._refused_in[namespace] = refused
        if not parts:
            del self._parts[namespace]
        for claim in (one for one in {*before, *refused} if before[one] != refused[one]):
            self.refused[claim] += refused[claim] - before[claim]
            if not self.refused[claim]:
                del self.refused[claim]
            for listener in self.listeners:
                listener(claim)

    def _part_of(
        self, route: RouteFact, refused: Counter[ClaimKey]
    ) -> Generator[bool, None, _Part | None]:
        """Counts the route for each claim that refuses it."""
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
        if not (names := blamed + older):
            return None
        refused.update(claims)
        digest = hash((frozenset(blamed), frozenset(older), frozenset(claims)))
        return _Part(route.kind, route.name, route.uid, len(names), tuple(names[:_NAMED]), digest)


def _for_the_older(hostname: str) -> str:
    return (
        f"a newer route of another namespace can also receive requests for hostname "
        f"{quoted(hostname)}; remove it here if it is not yours, or ask an administrator; "
        f"{messages.BY_AGE}"
    )


def _the_rest(part: _Part) -> str:
    if part.total == 1:
        return ""
    unnamed = part.total - len(part.named)
    more = f" and {unnamed} more" if unnamed else ""
    return f"; also in conflict: {', '.join(map(quoted, part.named[1:]))}{more}"


def _name(route: RouteFact | None) -> str:
    return f"{route.kind} {route.namespace}/{route.name}" if route else ""
