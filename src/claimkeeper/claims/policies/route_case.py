"""One write of a route or a HostnameClaim, on its way through the rounds at the route ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from claimkeeper.claims.facts import NamespaceLabels, RouteFact
from claimkeeper.claims.ledger import RouteEntry, digest
from claimkeeper.rules.ownership.claim import CLAIM_KEYS, ClaimFact
from claimkeeper.rules.ownership.names import CATCH_ALL, above, is_wildcard


@dataclass(eq=False)
class RouteCase:
    entry: RouteEntry
    # The hostnames to judge.
    added: Sequence[str]
    # The digest to look for in other entries, by each of those names, each wildcard above them,
    # and the suffix of each that is a wildcard itself.
    watched: Mapping[str, str]
    # How much more the namespace would store.
    growth: int = 0
    # What a catch-all should write instead.
    remedy: str = ""

    # What verdicts on this write have rested on since it was last read live. Deletes and labels
    # never pass through the ledger, so only a live read shows that these still hold.
    rests_on: dict[RouteFact | ClaimFact, None] = field(default_factory=dict)
    labels_used: list[tuple[str, NamespaceLabels | None]] = field(default_factory=list)
    # By namespace, as last read live. They take the place of the view's.
    labels: dict[str, NamespaceLabels | None] = field(default_factory=dict)
    # From the latest verdict.
    warnings: Sequence[str] = ()
    # Whether a name that no claim gives to the writer has a claim at, above or beneath it.
    first_come_near_claims: bool = False

    @classmethod
    def of(
        cls, entry: RouteEntry, hostnames: Sequence[str], parents: Sequence[str], *, strict: bool
    ) -> Self:
        """Fills in the entry's digests. `parents` are the wildcards above the hostnames."""
        suffixes = [suffix(name) for name in hostnames if strict and is_wildcard(name)]
        watched = {name: digest(name) for name in (*hostnames, *parents, *suffixes)}
        # A catch-all route holds nothing, and no verdict asks what lies beneath `*`.
        digests = [
            watched[one] for one in hostnames if one != CATCH_ALL or entry.kind in CLAIM_KEYS
        ]
        digests += (digest(suffix(one)) for one in parents if one != CATCH_ALL)
        return cls(entry._replace(digests=tuple(digests)), hostnames, watched)


def suffix(wildcard: str) -> str:
    """Stands for any name beneath the wildcard. No hostname starts with its dot."""
    return wildcard[1:]


def parents_of(hostnames: Sequence[str], limit: int) -> list[str]:
    """The wildcards above any of the names. It stops soon after there are more than `limit`."""
    found: dict[str, None] = {}
    for hostname in hostnames:
        for wildcard in above(hostname):
            if wildcard in found:
                break
            found[wildcard] = None
        if len(found) > limit:
            break
    return list(found)
