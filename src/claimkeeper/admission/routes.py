"""Deciding the write of a route or a claim: what it asks of the route ledger."""

from collections.abc import Sequence
from typing import NamedTuple

from claimkeeper.admission.displaced import displaced_by
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.route_ruling import RouteCase
from claimkeeper.ledger.batching import Batchers
from claimkeeper.ledger.entries import Entry
from claimkeeper.ledger.request import Refused, Request, Write
from claimkeeper.ledger.views import Views
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.claims import ClaimFact
from claimkeeper.rules.routes.names import parents_of
from claimkeeper.rules.routes.rule import MAX_ADDED, MAX_PARENTS
from claimkeeper.rules.routes.verdict import Cause


class RouteChange(NamedTuple):
    """All that is kept of a route while its write waits."""

    added: Sequence[str]
    # How many more hostnames it has afterwards.
    growth: int
    # What a catch-all should write instead.
    remedy: str = ""
    is_solver: bool = False


class RouteWrites:
    """Each decision returns its warnings."""

    def __init__(self, policy: RoutePolicy, views: Views, batchers: Batchers) -> None:
        self._policy, self._views, self._batchers = policy, views, batchers

    async def route(
        self, request: Request, kind: str, write: Write, change: RouteChange
    ) -> Sequence[str]:
        if write.namespace in self._policy.route_rule.exempt or not change.added:
            return ()
        # Hostnames that the namespace has already get an entry too: their holder may be deleted,
        # and the name taken, before this write is stored.
        case = _case(kind, write, change.added)
        case.growth, case.remedy, case.is_solver = change.growth, change.remedy, change.is_solver
        return await self._decide(request, case)

    async def claim(
        self, request: Request, write: Write, old: ClaimFact | None, new: ClaimFact
    ) -> Sequence[str]:
        # The entry has all of the claim's names, since any change can alter who may use them.
        case = _case(new.kind, write, new.hostnames)
        if not new.namespace:
            case.added = ()
            await self._decide(request, case)
            return await displaced_by(new, self._policy.route_rule, self._views)
        case.added = [name for name in new.hostnames if not old or name not in old.hostnames]
        case.growth = new.size() - (old.size() if old else 0)
        return await self._decide(request, case)

    async def _decide(self, request: Request, case: RouteCase) -> Sequence[str]:
        async def attempt() -> None:
            while True:
                try:
                    await request.obtain(self._batchers.of(self._policy.scope), case)
                    return
                except Refused:
                    if not await self._policy.relabelled(case):
                        raise

        await request.run(attempt)
        return case.warnings


def _case(kind: str, write: Write, hostnames: Sequence[str]) -> RouteCase:
    if len(hostnames) > MAX_ADDED:
        raise _over(messages.too_many_hostnames(len(hostnames), MAX_ADDED))
    parents = parents_of(hostnames, MAX_PARENTS)
    if len(parents) > MAX_PARENTS:
        raise _over(messages.too_many_parents(MAX_PARENTS))
    entry = Entry(kind, write.uid, write.namespace, write.name, write.base)
    return RouteCase.of(entry, hostnames, parents)


def _over(message: str) -> Refused:
    return Refused("route", messages.with_cause(message, Cause.LIMIT))
