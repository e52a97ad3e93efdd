"""The verdict on a write of a route or a HostnameClaim, and the pending writes that it awaits.

A write waits for each pending one that could change its verdict. It also waits for one that it
could wrong by passing: a late replica enters a write before judging it, and must then find in its
view whatever was in the way.
"""

from collections.abc import Iterator, Mapping, Sequence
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
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause, Verdict, verdict
from claimkeeper.rules.wording import PENDING, quoted

# Each is read live before the write is admitted.
MAX_CLAIMS_READ = 128
_MAX_WARNINGS = 3
# Not the empty name, which is that of the cluster's claims.
_NO_NAMESPACE = "-"


@dataclass(eq=False)
class RouteCase:
    """One write of a route or a claim, on its way through the rounds."""

    entry: Entry
    # The hostnames to judge.
    added: Sequence[str]
    # The digest to look for in other entries, by each of those names, each wildcard above them,
    # and the suffix of each that is a wildcard itself.
    watched: Mapping[str, str]
    # How much more the namespace would store.
    growth: int = 0
    # What a catch-all should write instead.
    remedy: str = ""
    # Whether it is labelled as cert-manager's solver. That changes only a refusal's remedy.
    is_solver: bool = False

    # What verdicts on this write have rested on since it was last read live. Deletes and labels
    # never pass through the ledger, so only a live read shows that these still hold.
    rests_on: dict[RouteFact, None] = field(default_factory=dict)
    labels_used: list[tuple[str, NamespaceLabels | None]] = field(default_factory=list)
    # By namespace, as last read live. They take the place of the view's.
    labels: dict[str, NamespaceLabels | None] = field(default_factory=dict)
    # From the latest verdict.
    warnings: Sequence[str] = ()
    # Whether a name that no claim gives to the writer has a claim at, above or beneath it.
    first_come_near_claims: bool = False

    @property
    def brings(self) -> Mapping[str, int]:
        return {}

    @classmethod
    def of(cls, entry: Entry, hostnames: Sequence[str], parents: Sequence[str]) -> Self:
        """Fills in the entry's digests. `parents` are the wildcards above the hostnames."""
        suffixes = [suffix(name) for name in hostnames if is_wildcard(name)]
        watched = {name: digest(name) for name in (*hostnames, *parents, *suffixes)}
        # A catch-all route holds nothing, and no verdict asks what lies beneath `*`.
        digests = [
            watched[one] for one in hostnames if one != CATCH_ALL or entry.source in CLAIM_KEYS
        ]
        digests += (digest(suffix(one)) for one in parents if one != CATCH_ALL)
        return cls(entry._replace(digests=tuple(digests)), hostnames, watched)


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
        known = Ownership(rule, stored)
        self._verdicts = [
            verdict(known, self._namespace, hostname, as_claim=self._as_claim)
            for hostname in case.added
        ]
        # Even if the write is not ruled on: an entry that goes in early rests on these too.
        self._claims = {c: None for last in _last_links(self._verdicts) for c in last.claims()}
        if len(self._claims) <= MAX_CLAIMS_READ:
            case.rests_on |= dict.fromkeys(self._claims)
        case.first_come_near_claims = any(
            found.cause is not Cause.MEMBER and (found.link or self._covers_claims(found.hostname))
            for found in self._verdicts
        )

    def given(self, pending: Sequence[Entry]) -> Ruling[RouteFact]:
        if over := self._over_a_limit():
            return Broken("limit", messages.with_cause(over, Cause.LIMIT), ())
        overlaps = _Overlaps(self._rule, self._case, pending)
        # The pending writes to wait for, each with a hostname that it bears on.
        unknown: dict[Entry, str] = {}
        holders: list[RouteFact] = []
        for found in self._verdicts:
            near = overlaps.of(found.hostname)
            if found.admitted:
                awaited = self._awaited(found, near, holders)
            elif not (awaited := [one.entry for one in near if self._could_admit(one)]):
                return self._refusal(found)
            unknown |= dict.fromkeys(awaited, found.hostname)
        if unknown:
            # The writer may not read the other object, so this does not name it.
            hostname = quoted(next(reversed(unknown.values())))
            message = f"hostname {hostname} is claimed by a competing write, which {PENDING}"
            return Blocked("route", message, list(unknown))
        self._case.rests_on |= dict.fromkeys(holders)
        self._case.warnings = self._warnings()
        return Granted()

    def _awaited(
        self, found: Verdict, near: list[_Overlap], holders: list[RouteFact]
    ) -> list[Entry]:
        """For a name that is admitted. Adds to `holders` the objects that this rests on."""
        awaited = [one.entry for one in near if self._bears_on(found, one)]
        if found.cause.admits and not awaited:
            holders += self._holder(self._namespace, found.shelter)
        elif found.held:
            # Another namespace's write can be passed only if that has its name already.
            holders += self._holder(self._namespace, found.hostname)
            awaited = []
            for one in near:
                if one.entry.namespace in ("", self._namespace):
                    continue
                if theirs := self._rivals_holder(one):
                    holders += theirs
                else:
                    awaited.append(one.entry)
        return awaited

    def _covers_claims(self, hostname: str) -> bool:
        return is_wildcard(hostname) and any(self._stored.claimed_within(hostname, _NO_NAMESPACE))

    def _over_a_limit(self) -> str | None:
        growth, limit = self._case.growth, self._rule.max_hostnames
        if growth > 0 and (size := self._stored.size(self._namespace) + growth) > limit:
            return messages.too_many_stored(size, limit)
        if len(self._claims) > MAX_CLAIMS_READ:
            return messages.too_many_claims(len(self._claims), MAX_CLAIMS_READ)
        return None

    def _could_admit(self, one: _Overlap) -> bool:
        """A claim may come to share the name, and an own route would give the namespace it."""
        return one.name is not None and (one.is_claim or one.entry.namespace == self._namespace)

    def _bears_on(self, found: Verdict, one: _Overlap) -> bool:
        entry, name, own = one.entry, one.name, self._case.entry
        if self._as_claim and one.is_claim and name == found.hostname:
            return (entry.namespace, entry.name) != (own.namespace, own.name)
        if entry.namespace == self._namespace:
            return False
        member, link = found.cause is Cause.MEMBER, found.link
        if name is None or link is None:
            return not member
        if not one.is_claim:
            return not member and not within(link.hostname, name)
        *_, first = link.back()
        if not first.namespace and not within(name, first.hostname):
            return False  # The chain starts beneath it.
        if member and entry.source != CLUSTER_CLAIMS.key:
            return bool(link.namespace) and within(link.hostname, name)
        return True

    def _holder(self, namespace: str, hostname: str | None) -> list[RouteFact]:
        """One of that namespace's routes with the name, if there is any."""
        route = next(self._stored.routes(namespace, hostname), None) if hostname else None
        return [route] if route else []

    def _rivals_holder(self, one: _Overlap) -> Sequence[RouteFact]:
        namespace = one.entry.namespace
        if one.is_claim and one.name:
            return [c for c in self._stored.claims(one.name) if c.namespace == namespace][:1]
        return self._holder(namespace, one.name)

    def _refusal(self, found: Verdict) -> Broken[RouteFact]:
        rests_on: list[RouteFact] = list(islice(found.claims(), MAX_CLAIMS_READ))
        if found.rival:
            rests_on[:0] = self._holder(found.rival[1], found.rival[0])
        holder = "{0.kind} {0.namespace}/{0.name}".format(rests_on[0]) if rests_on else ""
        message = messages.refusal(found, remedy=self._case.remedy)
        if self._case.is_solver and found.cause is not Cause.LIMIT:
            message = messages.for_solver(message, self._namespace)
        rule = "route" if found.cause is Cause.TAKEN else str(found.cause)
        return Broken(rule, messages.with_cause(message, found.cause), rests_on, holder)

    def _warnings(self) -> list[str]:
        warnings: list[str] = []
        for found in self._verdicts:
            if len(warnings) < _MAX_WARNINGS and (lender := found.lender(self._namespace)):
                warnings.append(messages.borrowed(found.hostname, lender))
        return warnings


def _last_links(verdicts: Sequence[Verdict]) -> Iterator[Verdict]:
    """One verdict for each set of chains, since a thousand names can share one."""
    return iter({(one.link, one.beneath): one for one in verdicts}.values())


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
