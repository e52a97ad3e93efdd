"""Stores and policies that each lack one part of what keeps strict routes free of races."""

from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.ledger.entries import digest
from claimkeeper.rules.routes.claims import ClaimFact
from tests.claims.harness.strict import CLAIMS, CLUSTERS, StrictStore


class NoSuffixDigests(StrictStore):
    SUFFIXES = frozenset(map(digest, (".com", ".a.com", ".x.a.com")))

    async def swap_route_ledger(self, ledger):
        pending = tuple(
            entry._replace(digests=tuple(d for d in entry.digests if d not in self.SUFFIXES))
            for entry in ledger.pending
        )
        return await super().swap_route_ledger(ledger._replace(pending=pending))


class NoEntriesForClaims(StrictStore):
    async def swap_route_ledger(self, ledger):
        pending = tuple(one for one in ledger.pending if one.kind not in (CLAIMS, CLUSTERS))
        return await super().swap_route_ledger(ledger._replace(pending=pending))


class IgnoresWildcardsAbove(RoutePolicy):
    async def judge(self, asks, *rest):
        for ask in asks:
            ask.watched = {
                name: short if name in ask.added or name.startswith(".") else "nothing"
                for name, short in ask.watched.items()
            }
        return await super().judge(asks, *rest)


def _trusting(is_trusted):
    class Policy(RoutePolicy):
        async def unconfirmed(self, ask):
            ask.rests_on = {fact: None for fact in ask.rests_on if not is_trusted(fact, ask)}
            return await super().unconfirmed(ask)

    return Policy


TrustsClaims = _trusting(lambda fact, _: isinstance(fact, ClaimFact))
TrustsItsShelter = _trusting(
    lambda fact, ask: not isinstance(fact, ClaimFact) and set(fact.hostnames).isdisjoint(ask.added)
)


class TrustsLabels(RoutePolicy):
    async def unconfirmed(self, ask):
        ask.labels_used = []
        return await super().unconfirmed(ask)


class AlwaysEntersEarly(RoutePolicy):
    def may_enter_early(self, *_):
        return True


class OverlooksNewClaims(RoutePolicy):
    """Lets the verdict on an early entry stand, whatever claim was made meanwhile."""

    def __init__(self, *parts):
        super().__init__(*parts)
        self.entitling = ()


class LowersWatermarks(StrictStore):
    """Has each query replace the watermark with the highest version that it lists."""

    async def revision(self, kind):
        return 0


class ComparesLabelsAlone(RoutePolicy):
    """Does not notice a label that has gone and come back."""

    async def _rewritten(self, case):
        return [(a, b) for a, b in await super()._rewritten(case) if a.labels != b.labels]
