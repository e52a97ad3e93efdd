"""Deciding the write of a route or a HostnameClaim: what it asks of the route ledger."""

from collections.abc import Collection, Sequence

from claimkeeper.admission.displaced import displaced_by
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.route_ruling import RouteCase
from claimkeeper.ledger.batching import Batcher
from claimkeeper.ledger.entries import RouteEntry
from claimkeeper.ledger.request import Refused, Request, Write
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.claims import ClaimFact
from claimkeeper.rules.routes.messages import too_many_hostnames
from claimkeeper.rules.routes.names import parents_of
from claimkeeper.rules.routes.rule import MAX_ADDED, MAX_PARENTS
from claimkeeper.rules.routes.verdict import Cause


class RouteWrites:
    """Each decision returns its warnings."""

    def __init__(self, policy: RoutePolicy, batcher: Batcher) -> None:
        self._policy, self._batcher, self._rule = policy, batcher, policy.route_rule

    async def route(
        self,
        request: Request,
        kind: str,
        write: Write,
        added: Sequence[str],
        growth: int,
        remedy: str,
    ) -> Sequence[str]:
        if write.namespace in self._rule.exempt or not added:
            return ()
        # Hostnames that the namespace has already get an entry too: their holder may be deleted,
        # and the name taken, before this write commits.
        case = self._case(kind, write, added)
        case.growth, case.remedy = growth, remedy
        return await self._decide(request, case)

    async def claim(
        self, request: Request, write: Write, old: ClaimFact | None, new: ClaimFact
    ) -> Sequence[str]:
        # Its entry has all of its names, since any change can alter who may use them.
        case = self._case(new.kind, write, new.hostnames)
        if not new.namespace:
            case.added = ()
            await self._decide(request, case)
            return await displaced_by(self._policy, new)
        case.added = added_to(old.hostnames if old else (), new.hostnames)
        case.growth = new.size() - (old.size() if old else 0)
        return await self._decide(request, case)

    def _case(self, kind: str, write: Write, hostnames: Sequence[str]) -> RouteCase:
        if len(hostnames) > MAX_ADDED:
            raise _over(too_many_hostnames(len(hostnames), MAX_ADDED))
        parents = parents_of(hostnames, MAX_PARENTS) if self._rule.strict else []
        if len(parents) > MAX_PARENTS:
            raise _over(messages.too_many_parents(MAX_PARENTS))
        entry = RouteEntry(kind, write.uid, write.namespace, write.name, write.base, ())
        return RouteCase.of(entry, hostnames, parents)

    async def _decide(self, request: Request, case: RouteCase) -> Sequence[str]:
        async def attempt() -> None:
            while True:
                try:
                    await request.obtain(self._batcher, case)
                    return
                except Refused:
                    if not await self._policy.relabelled(case):
                        raise

        await request.run(attempt)
        return case.warnings


def added_to(old: Collection[str], new: Sequence[str]) -> list[str]:
    held = set(old)
    return [hostname for hostname in new if hostname not in held]


def _over(message: str) -> Refused:
    return Refused("route", messages.with_cause(message, Cause.LIMIT))
