"""Deciding the write of a route or a claim: what it asks of the route ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.route_ruling import RouteCase
from claimkeeper.ledger.batching import Batchers
from claimkeeper.ledger.entries import Entry
from claimkeeper.ledger.request import Refused, Request, Write
from claimkeeper.ledger.views import Views
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.asking import added
from claimkeeper.rules.routes.claims import ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.names import parents_of
from claimkeeper.rules.routes.rule import MAX_ADDED, MAX_PARENTS
from claimkeeper.rules.routes.verdict import Cause


class RouteChange(NamedTuple):
    """All that is kept of a route or a claim while its write waits."""

    writer: RouteFact
    added: Sequence[str]
    # How much more its namespace would store.
    growth: int
    remedies: Mapping[str, str]

    @classmethod
    def of(
        cls,
        old: RouteFact | None,
        new: RouteFact,
        remedies: Mapping[str, str] = {},
        *,
        edited: bool = False,
    ) -> Self:
        names, growth = added(old, new, edited=edited), new.size() - (old.size() if old else 0)
        if len(names) > MAX_ADDED:
            raise _over(messages.too_many_hostnames(len(names), MAX_ADDED))
        if len(new.hostnames) > MAX_ADDED:
            # Two more stay, since consent depends on whether a route has several.
            new = _only(new, {*names, *new.hostnames[:2]})
        return cls(new, names, growth, {name: remedies[name] for name in remedies.keys() & names})


class RouteWrites:
    def __init__(self, policy: RoutePolicy, views: Views, batchers: Batchers) -> None:
        self._policy, self._views, self._batchers = policy, views, batchers

    async def decide(self, request: Request, write: Write, change: RouteChange) -> None:
        writer, rule = change.writer, self._policy.route_rule
        is_claim = isinstance(writer, ClaimFact)
        if write.namespace in rule.exempt and not is_claim:
            return
        # By the views and before any wait, since under warn a slow review is admitted.
        if write.namespace and change.growth > 0:
            stored = IndexedHoldings(self._views.route_indexes()).size(write.namespace)
            if stored + change.growth > rule.max_hostnames:
                raise _over(messages.too_many_stored(stored + change.growth, rule.max_hostnames))
        if not change.added and not is_claim:
            return
        # A claim's entry has all of its names, since any change can alter who may use them.
        # Hostnames that the namespace has already get an entry too: their holder may be deleted,
        # and the name taken, before this write is stored.
        hostnames = writer.hostnames if is_claim else change.added
        parents = parents_of(hostnames, MAX_PARENTS)
        if len(parents) > MAX_PARENTS:
            raise _over(messages.too_many_parents(MAX_PARENTS))
        entry = Entry(writer.kind, write.uid, write.namespace, write.name, write.base)
        case = RouteCase.of(entry, writer, hostnames, parents)
        # A ClusterHostnameClaim is never refused for what is stored.
        case.added, case.remedies = change.added if write.namespace else (), change.remedies

        async def attempt() -> None:
            while True:
                try:
                    await request.obtain(self._batchers.of(self._policy.scope), case)
                    return
                except Refused:
                    if not await self._policy.relabelled(case):
                        raise

        await request.run(attempt)


def _only(route: RouteFact, names: set[str]) -> RouteFact:
    """A very large route, with what a verdict on those names needs."""
    details = route.details._replace(
        confined={host: paths for host, paths in route.details.confined.items() if host in names},
        unserved=route.details.unserved & names,
    )
    return replace(route, hostnames=tuple(names), details=details)


def _over(message: str) -> Refused:
    return Refused("limit", messages.with_cause(message, Cause.LIMIT))
