"""Which uses of a name look as if they were meant, and the claims that say so.

The plan writes only ClusterHostnameClaims, since those are admitted in any order and beside any
route. Whatever these guesses do not recognize is left for a person to judge.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from claimkeeper.manifests.read.schema import model_faults
from claimkeeper.rules.routes.claims import CLAIM_GROUP, CLAIM_VERSION, CLUSTER_CLAIMS
from claimkeeper.rules.routes.names import within
from claimkeeper.rules.specs import ClusterHostnameClaimSpec

Manifest = dict[str, Any]

# Of hostnames, namespaces or prefixes in one claim. Claims for one name add up.
_MOST = 64
# The words by which the namespaces of one application's versions differ.
_VERSION = re.compile(r"blue|green|canary|stable|v[0-9]+")
# Shorter words would tie a path to a namespace by chance.
_SHORTEST_WORD = 3


class Use(NamedTuple):
    """One namespace's routes on one name."""

    namespace: str
    tenant: str | None
    since: str
    # None for the whole host.
    paths: frozenset[str] | None


class Grant(NamedTuple):
    members: frozenset[str] = frozenset()
    # Each prefix with a borrower.
    loans: frozenset[tuple[str, str]] = frozenset()
    own_names: bool = False

    @property
    def users(self) -> frozenset[str]:
        return self.members | {namespace for _, namespace in self.loans}


def as_used(uses: Iterable[Use], members: Collection[str] = ()) -> Grant:
    """The whole name for those who have all of it today, and for the others their paths."""
    whole, loans = set(members), set[tuple[str, str]]()
    for use in uses:
        if use.paths is None:
            whole.add(use.namespace)
        elif use.namespace not in whole:
            outer = (one for one in use.paths if not one.startswith(tuple(use.paths - {one})))
            loans.update((path, use.namespace) for path in outer)
    return Grant(frozenset(whole), frozenset(loans))


def innocent(uses: Sequence[Use]) -> Grant:
    """For the oldest use, and each later one that takes nothing from a stranger before it."""
    kept = list(uses[:1])
    for use in uses[1:]:
        if all(_are_versions(use, older) or _leaves_alone(use, older) for older in kept):
            kept.append(use)
        elif use.since == kept[0].since and (use.paths is None) == (kept[0].paths is None):
            return Grant()  # Nothing says which of the two came first.
    return as_used(kept)


def _are_versions(one: Use, other: Use) -> bool:
    """Such as shop-blue and shop-green, or shop and shop-canary."""
    mine, its = (
        [word for word in use.namespace.split("-") if not _VERSION.fullmatch(word)]
        for use in (one, other)
    )
    return mine == its and one.tenant == other.tenant


def _leaves_alone(use: Use, older: Use) -> bool:
    if use.paths is None:
        return False
    if older.paths is None:
        # Any path takes requests from a route for the whole host. /orders is meant for `orders`.
        return all(_is_named_for(path, use.namespace) for path in use.paths)
    return not any(_overlap(mine, its) for mine in use.paths for its in older.paths)


def _is_named_for(path: str, namespace: str) -> bool:
    words = re.findall("[a-z0-9]+", path.lower())[-1:]
    pairs = ((word, own) for word in words for own in namespace.split("-"))
    return any(min(map(len, pair)) >= _SHORTEST_WORD and _overlap(*pair) for pair in pairs)


def _overlap(one: str, other: str) -> bool:
    return one.lower().startswith(other.lower()) or other.lower().startswith(one.lower())


def zone(
    wildcard: str, uses: Collection[tuple[str, str]], disputed: Container[str], apex: set[str]
) -> Grant | None:
    """`uses` are the names and namespaces in it. `apex` use the name that it lies beneath."""
    users = frozenset(namespace for _, namespace in uses)
    names = {name for name, _ in uses if name not in disputed}
    if len(users) == 1 and apex <= users and (len(names) > 1 or wildcard in names):
        return Grant(users)
    if len(users) > 1 and all(within(f".{name}", f"*.{own}{wildcard[1:]}") for name, own in uses):
        return Grant(own_names=True)
    return None


def can_be_claimed(hostname: str, grant: Grant) -> bool:
    """A route may have a name or a path that no claim may."""
    specs = ({"hostnames": [hostname], **terms} for terms in _terms(grant))
    return not any(model_faults(ClusterHostnameClaimSpec, spec) for spec in specs)


def manifests(grants: Mapping[str, Grant]) -> list[Manifest]:
    """Names with equal terms go into one claim."""
    alike: dict[Grant, list[str]] = defaultdict(list)
    for hostname in sorted(grants):
        alike[grants[hostname]].append(hostname)
    return [
        _manifest({"hostnames": hostnames, **terms})
        for grant, every in alike.items()
        for hostnames in _in_parts(every)
        for terms in _terms(grant)
    ]


def _terms(grant: Grant) -> list[Manifest]:
    """Those of one claim, or of as many as its limits call for."""
    if grant.own_names:
        return [{"openTo": {"namespaceSelector": {}, "ownNameOnly": True}}]
    claims: list[Manifest] = [
        {"sharedWith": {"namespaces": one}} for one in _in_parts(grant.members)
    ]
    borrowers = defaultdict(list)
    for prefix, namespace in sorted(grant.loans):
        borrowers[prefix].append(namespace)
    for prefix, namespaces in ((p, one) for p in borrowers for one in _in_parts(borrowers[p])):
        lent = claims[-1].get("paths", []) if claims else []
        if not claims or len(lent) == _MOST or any(_overlap(prefix, one["prefix"]) for one in lent):
            claims.append({})
        loan = {"prefix": prefix, "sharedWith": {"namespaces": namespaces}}
        claims[-1].setdefault("paths", []).append(loan)
    return claims


def _in_parts(names: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(names)
    return (ordered[start : start + _MOST] for start in range(0, len(ordered), _MOST))


def _manifest(spec: Manifest) -> Manifest:
    # Named after its content, so that applying it never overwrites another claim.
    short = hashlib.sha256(repr(spec).encode()).hexdigest()[:8]
    stem = spec["hostnames"][0].replace("*", "wildcard").replace(".", "-")[:54]
    return {
        "apiVersion": f"{CLAIM_GROUP}/{CLAIM_VERSION}",
        "kind": CLUSTER_CLAIMS.kind,
        "metadata": {"name": f"{stem}-{short}"},
        "spec": spec,
    }
