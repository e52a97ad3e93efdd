"""Deciding the write of a route or a claim: what it asks of the route ledger."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.route_ruling import RouteCase
from claimkeeper.ledger.batching import Batchers
from claimkeeper.ledger.entries import Entry
from claimkeeper.ledger.request import Refused, Request, Write
from claimkeeper.ledger.views import Views, now
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.names import above, is_wildcard, parents_of, within
from claimkeeper.rules.routes.rule import MAX_ADDED, MAX_PARENTS, RouteRule
from claimkeeper.rules.routes.verdict import Cause, verdict

_MAX_WARNINGS = 10
# A claim can cover every name in the cluster, and its write waits for the warnings.
_WARNINGS_SECONDS = 0.5
_NAMES_PER_TURN = 100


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


async def displaced_by(claim: ClaimFact, rule: RouteRule, views: Views) -> list[str]:
    """Warns of the stored routes that a ClusterHostnameClaim puts in conflict, by the views."""
    names, give_up = _touched(_WithClaim(views, claim), claim), now() + _WARNINGS_SECONDS
    warnings: dict[str, None] = {}
    while some := list(islice(names, _NAMES_PER_TURN)):
        stored = _WithClaim(views, claim)
        known = Ownership(rule, stored)
        for name in some:
            for namespace in stored.users(name):
                found = verdict(known, namespace, name)
                if not found.cause.admits and not found.rival and claim in found.claims():
                    route = next(stored.routes(namespace, name))
                    kind = rule.sources[route.kind].kind
                    warnings[messages.put_in_conflict(name, kind, namespace, route.name)] = None
        if len(warnings) > _MAX_WARNINGS or now() > give_up:
            return [*islice(warnings, _MAX_WARNINGS), messages.MORE_CONFLICTS]
        await asyncio.sleep(0)
    return list(warnings)


def _touched(stored: IndexedHoldings, claim: ClaimFact) -> Iterator[str]:
    for hostname in claim.hostnames:
        yield from above(hostname)
        yield from stored.hostnames_within(hostname) if is_wildcard(hostname) else [hostname]


class _WithClaim(IndexedHoldings):
    """What the views will have once the claim is stored."""

    def __init__(self, views: Views, claim: ClaimFact) -> None:
        super().__init__(views.route_indexes(), views.labels_of)
        self._claim = claim

    def claims(self, hostname: str) -> Sequence[ClaimFact]:
        new = self._claim
        others = [one for one in super().claims(hostname) if one.namespace or one.name != new.name]
        return [*others, new] if hostname in new.hostnames else others

    def claimed_within(self, wildcard: str, but: str) -> Iterator[str]:
        yield from (name for name in self._claim.hostnames if within(name, wildcard))
        yield from super().claimed_within(wildcard, but)
