"""Stored routes that should not have a hostname. They are reported, and never repaired."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Protocol

from claimkeeper.ledger.store import StoreError
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.holdings import conflict_of, conflicts_on
from claimkeeper.rules.wording import quoted
from claimkeeper.status.conflicts import Conflicts, Glance, Grounds, StoredRoutes
from claimkeeper.status.fairness import FairQueue, Slices
from claimkeeper.status.recount import Recount
from claimkeeper.status.survey import Involvement, RouteKey, Survey

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0
# Turning the rule on in an old cluster can find thousands at once.
_EVENT_PAUSE_SECONDS = 0.1
_PASSED_OVER_A_TURN = 2048


class EventWriter(Protocol):
    async def warn(self, route: RouteFact, reason: str, message: str) -> None:
        """Posts a Warning Event on the route."""


class RouteConflicts:
    """Follows the views from its creation on, on every replica."""

    def __init__(self, routes: StoredRoutes, writer: EventWriter) -> None:
        self._routes, self._writer = routes, writer
        self._conflicts, slices = Conflicts(), Slices()
        self._recount = Recount(routes, self._conflicts, slices)
        self.survey = Survey(routes, self._conflicts, slices)
        self.hostnames = self._conflicts.hostnames

    async def announce(self) -> None:
        """For one term of office: one Event on each route that has a part, until cancelled."""
        untold = _Untold(self.survey)
        self.survey.listeners.append(untold.surveyed)

        async def tell_next(namespace: str, _: None) -> bool:
            if (found := untold.next_of(namespace)) is None:
                return False
            key, part = found
            part.told_in = untold  # Already, or a new survey could give it to the other writer.
            if not await self._tell(namespace, key, part):
                part.told_in = None
                untold.look_again(namespace)
            return True

        try:
            await untold.turns.serve(tell_next, partial(asyncio.sleep, _EVENT_PAUSE_SECONDS))
        finally:
            self.survey.listeners.remove(untold.surveyed)

    async def _tell(self, namespace: str, key: RouteKey, part: Involvement) -> bool:
        (kind, name), hostname, rule = key, part.named[0], self._routes.rule
        route = self._routes.views[kind].index.get(namespace, name)
        if not isinstance(route, RouteFact) or route.uid != part.uid:
            return False
        if hostname not in route.hostnames:
            return False
        grounds = Grounds(self._routes)
        stored = Glance(self._routes, self._recount.oldest_beneath, grounds.labels)
        known = Ownership(rule, stored)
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


class _Untold:
    """The routes whose present part has had no Event in this term. Namespaces take turns."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        # By namespace, the rest of its last survey.
        self._left: dict[str, Iterator[tuple[RouteKey, Involvement]]] = {}
        # The namespaces that are to be gone through once more.
        self._again: set[str] = set()
        self.turns = FairQueue[None]()
        for namespace in survey.routes:
            self.surveyed(namespace)

    def surveyed(self, namespace: str, _claims: object = ()) -> None:
        self._left[namespace] = iter(self._survey.routes.get(namespace, {}).items())
        self.turns.add(namespace, None)

    def next_of(self, namespace: str) -> tuple[RouteKey, Involvement] | None:
        """None if this turn has found nothing to tell."""
        passed = 0
        for key, part in islice(self._left.get(namespace, ()), _PASSED_OVER_A_TURN):
            passed += 1
            if part.told_in is not self:
                self.turns.add(namespace, None)
                return key, part
        if passed == _PASSED_OVER_A_TURN:
            self.turns.add(namespace, None)
        elif self._left.pop(namespace, None) and namespace in self._again:
            self._again.remove(namespace)
            self.look_again(namespace)
        return None

    def look_again(self, namespace: str) -> None:
        """Once this pass over its routes has ended."""
        if namespace in self._left:
            self._again.add(namespace)
        else:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.surveyed, namespace)


def _for_the_older(hostname: str) -> str:
    return (
        f"a newer route of another namespace can also receive requests for hostname "
        f"{quoted(hostname)}; remove it here if it is not yours, or ask an administrator; "
        f"{messages.BY_AGE}"
    )


def _the_rest(part: Involvement) -> str:
    if part.total == 1:
        return ""
    unnamed = part.total - len(part.named)
    more = f" and {unnamed} more" if unnamed else ""
    return f"; also in conflict: {', '.join(map(quoted, part.named[1:]))}{more}"


def _name(route: RouteFact | None) -> str:
    return f"{route.kind} {route.namespace}/{route.name}" if route else ""
