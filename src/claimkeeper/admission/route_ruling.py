"""The verdict on a write of a route or a HostnameClaim, and the pending writes that it awaits.

A write waits for each pending one that could change its verdict. It also waits for one that it
could wrong by passing: a late replica enters a write before judging it, and must then find in its
view whatever was in the way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, Self

from claimkeeper.ledger.entries import Entry, digest
from claimkeeper.ledger.policy import Blocked, Broken, Granted, Ruling
from claimkeeper.rules.facts import NamespaceLabels, RouteFact
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS, CLUSTER_CLAIMS
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard, parent, within
from claimkeeper.rules.routes.rivals import has_whole
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import MAX_CLAIMS_READ, Cause, Verdict, claims_in, verdicts
from claimkeeper.rules.wording import PENDING, quoted

# So many are read live of what only shows that others are not in a write's way: claims, routes and
# labels. Beyond that the views are believed, so a delete or a relabelling may be seen late.
MAX_OTHERS_READ = 128


@dataclass(eq=False)
class RouteCase:
    """One write of a route or a claim, on its way through the rounds."""

    entry: Entry
    # The object as it would be stored.
    writer: RouteFact
    # The hostnames to judge.
    added: Sequence[str]
    # The digest to look for in other entries, by each of those names, each wildcard above them,
    # and the suffix of each that is a wildcard itself.
    watched: Mapping[str, str]
    # By hostname, what a refusal says to write instead.
    remedies: Mapping[str, str] = field(default_factory=dict)

    # What verdicts on this write have rested on since it was last read live. Deletes and labels
    # never pass through the ledger, so only a live read shows that these still hold.
    rests_on: dict[RouteFact, None] = field(default_factory=dict)
    labels_used: list[tuple[str, NamespaceLabels | None]] = field(default_factory=list)
    # By namespace, as last read live. They take the place of the view's.
    labels: dict[str, NamespaceLabels | None] = field(default_factory=dict)

    @property
    def brings(self) -> Mapping[str, int]:
        return {}

    @classmethod
    def of(
        cls, entry: Entry, writer: RouteFact, hostnames: Sequence[str], parents: Sequence[str]
    ) -> Self:
        """Fills in the entry's digests. `parents` are the wildcards above the hostnames."""
        suffixes = [suffix(name) for name in hostnames if is_wildcard(name)]
        watched = {name: digest(name) for name in (*hostnames, *parents, *suffixes)}
        # A catch-all route holds nothing, and no verdict asks what lies beneath `*`.
        digests = [
            watched[one] for one in hostnames if one != CATCH_ALL or entry.source in CLAIM_KEYS
        ]
        digests += (digest(suffix(one)) for one in parents if one != CATCH_ALL)
        return cls(entry._replace(digests=tuple(digests)), writer, hostnames, watched)


def suffix(wildcard: str) -> str:
    """Stands for any name beneath the wildcard. No hostname starts with its dot."""
    return wildcard[1:]


class _Overlap(NamedTuple):
    entry: Entry
    # Which of the entry's names: the same one or a wildcard above it. None for one beneath it.
    name: str | None

    @property
    def is_claim(self) -> bool:
        return self.entry.source in CLAIM_KEYS


class RouteRuling:
    """For one write on one snapshot. It adds what it rests on to the case."""

    def __init__(self, rule: RouteRule, stored: IndexedHoldings, case: RouteCase) -> None:
        self._rule, self._stored, self._case = rule, stored, case
        self._namespace, self._as_claim = case.entry.namespace, case.entry.source in CLAIM_KEYS
        self._verdicts = verdicts(Ownership(rule, stored), case.writer, case.added)
        # Even if the write is not ruled on: an entry that goes in early rests on these too.
        self._claims = claims_in({one.link: None for one in self._verdicts if one.link})
        if len(self._claims) <= MAX_CLAIMS_READ:
            case.rests_on |= dict.fromkeys(self._claims)
            case.rests_on |= dict.fromkeys(_other_grounds(self._verdicts))

    def given(self, pending: Sequence[Entry]) -> Ruling[RouteFact]:
        if len(self._claims) > MAX_CLAIMS_READ:
            over = messages.too_many_claims(len(self._claims), MAX_CLAIMS_READ)
            return Broken("limit", messages.with_cause(over, Cause.LIMIT), ())
        overlaps = _Overlaps(self._rule, self._case, pending)
        # The pending writes to wait for, each with a hostname that it bears on.
        unknown: dict[Entry, str] = {}
        holders: list[RouteFact] = []
        for found in self._verdicts:
            near = overlaps.of(found.hostname)
            if found.admitted:
                awaited = self._awaited(found, near, holders)
            elif not (awaited := [one.entry for one in near if self._could_admit(found, one)]):
                return self._refusal(found)
            unknown |= dict.fromkeys(awaited, found.hostname)
        if unknown:
            # The writer may not read the other object, so this does not name it.
            hostname = quoted(next(reversed(unknown.values())))
            message = f"hostname {hostname} is claimed by a competing write, which {PENDING}"
            return Blocked("route", message, list(unknown))
        self._case.rests_on |= dict.fromkeys(holders)
        return Granted()

    def _awaited(
        self, found: Verdict, near: list[_Overlap], holders: list[RouteFact]
    ) -> list[Entry]:
        """For a name that is admitted. Adds to `holders` the objects that this rests on."""
        awaited = [one.entry for one in near if self._bears_on(found, one)]
        if found.holder and (awaited or not found.cause.admits):
            # Another namespace's write can be passed only if that has its name already.
            holders.append(found.holder)
            awaited = []
            for one in near:
                if one.entry.namespace in ("", self._namespace):
                    continue
                if theirs := self._rivals_holder(one):
                    holders += theirs
                else:
                    awaited.append(one.entry)
        return awaited

    def _could_admit(self, found: Verdict, one: _Overlap) -> bool:
        """A claim may come to share the name, and an own route would give the namespace it.

        Another's write may name the claim that it is in the way of, or sponsor a solver.
        """
        if self._as_claim or self._case.writer.details.solver:
            return one.entry.namespace != self._namespace or one.is_claim
        if one.name is None:
            return one.is_claim and found.cause is Cause.COVERS
        return one.is_claim or one.entry.namespace == self._namespace

    def _bears_on(self, found: Verdict, one: _Overlap) -> bool:
        entry, name, link = one.entry, one.name, found.link
        if entry.namespace == self._namespace:
            # Its own claims count toward the limits on claims.
            return self._as_claim and one.is_claim and entry.name != self._case.entry.name
        if name is None or link is None:
            return True
        if not one.is_claim:
            # No route at or above a name that a claim lists can change its verdict, or be wronged.
            return link.hostname != found.hostname
        *_, first = link.back()
        if first.is_clusters and not within(name, first.hostname):
            return False  # The chain starts beneath it.
        if first.is_clusters and first.hostname == found.hostname and not self._as_claim:
            # A HostnameClaim can only add to the cluster's for the same name.
            return entry.source == CLUSTER_CLAIMS.key or len(link.claims) > 1
        return True

    def _rivals_holder(self, one: _Overlap) -> Sequence[RouteFact]:
        namespace, name = one.entry.namespace, one.name
        if name is None:
            return ()
        if one.is_claim:
            return [c for c in self._stored.claims(name) if c.namespace == namespace][:1]
        routes = self._stored.routes(namespace, name)
        return list(islice((route for route in routes if has_whole(route, name)), 1))

    def _refusal(self, found: Verdict) -> Broken[RouteFact]:
        rests_on = [*found.claims(), *found.grounds][:MAX_CLAIMS_READ]
        if found.rival:
            hostname, namespace = found.rival
            routes = sorted(
                islice(self._stored.routes(namespace, hostname), MAX_OTHERS_READ),
                key=lambda route: not has_whole(route, hostname),
            )
            rests_on[:0] = routes[:1]
        holder = "{0.kind} {0.namespace}/{0.name}".format(rests_on[0]) if rests_on else ""
        details, remedy = self._case.writer.details, self._case.remedies.get(found.hostname, "")
        message = messages.refusal(found, remedy, named=details.claims)
        if details.solver and found.cause is not Cause.LIMIT:
            message = messages.for_solver(message, self._namespace)
        rule = "route" if found.cause is Cause.TAKEN else str(found.cause)
        return Broken(rule, messages.with_cause(message, found.cause), rests_on, holder)


def _other_grounds(found: Sequence[Verdict]) -> list[RouteFact]:
    links = {link: None for one in found for link in one.beneath}
    facts = dict.fromkeys([*(fact for one in found for fact in one.grounds), *claims_in(links)])
    return list(islice(facts, MAX_OTHERS_READ))


class _Overlaps:
    """The pending entries that equal, cover or lie beneath each of a write's names."""

    def __init__(self, rule: RouteRule, case: RouteCase, pending: Sequence[Entry]) -> None:
        self._watched = case.watched
        self._above: dict[str, list[_Overlap]] = {}
        wanted = set(case.watched.values())
        by_digest: dict[str, list[Entry]] = {}
        for entry in pending:
            if entry.namespace not in rule.exempt or entry.source in CLAIM_KEYS:
                for short in wanted.intersection(entry.digests):
                    by_digest.setdefault(short, []).append(entry)
        self._by_digest: Mapping[str, list[Entry]] = by_digest

    def of(self, hostname: str) -> list[_Overlap]:
        if not self._by_digest:
            return []
        near = self._at(hostname, hostname) + self._at_or_above(parent(hostname))
        if is_wildcard(hostname) and hostname != CATCH_ALL:
            near += self._at(suffix(hostname), None)
        return near

    def _at(self, watched: str, name: str | None) -> list[_Overlap]:
        return [_Overlap(one, name) for one in self._by_digest.get(self._watched[watched], ())]

    def _at_or_above(self, wildcard: str | None) -> list[_Overlap]:
        if wildcard is None:
            return []
        if wildcard not in self._above:
            higher = self._at_or_above(parent(wildcard))
            self._above[wildcard] = self._at(wildcard, wildcard) + higher
        return self._above[wildcard]
