"""Warns an administrator of the stored routes that a ClusterHostnameClaim puts in conflict."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import islice

from claimkeeper.ledger.views import Views, now
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.names import above, is_wildcard, within
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import verdict

_MAX_WARNINGS = 10
# A claim can cover every name in the cluster, and its write waits for the warnings.
_SECONDS = 0.5
_NAMES_PER_TURN = 100


async def displaced_by(claim: ClaimFact, rule: RouteRule, views: Views) -> list[str]:
    """Going by the views."""
    names, give_up = _touched(_WithClaim(views, claim), claim), now() + _SECONDS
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
