"""The ClusterHostnameClaims that would make every stored route legal, but for catch-alls.

Each gives one name to exactly the namespaces that use it, by a route on it or on a wildcard above
it. A new claim can put others in the wrong: a wildcard above it, or routes and HostnameClaims
beneath it. Those get one too, until none is left. No borrower of paths is given the whole host.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.read.schema import model_faults
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import (
    CLAIM_VERSION,
    CLUSTER_CLAIMS,
    Audience,
    ClaimFact,
    Terms,
)
from claimkeeper.rules.routes.holdings import conflict_of, conflicts_on
from claimkeeper.rules.routes.names import CATCH_ALL, above
from claimkeeper.rules.routes.rivals import Rivals
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause, stored_verdict
from claimkeeper.rules.specs import CLAIM_SPECS

# What the schema allows in one list. Claims for one name add up.
_NAMESPACES_PER_CLAIM = 64
_HEADER = """\
# Review before you apply. Each claim makes today's use of one hostname legal, and that includes a
# namespace that has taken another's. A claim on a wildcard closes the names beneath it to others.
"""


def suggest(inventory: Inventory, rule: RouteRule) -> tuple[dict[str, list[str]], list[str]]:
    """By hostname, the namespaces to share it with. And disputed names that no claim mends."""
    held = HeldNames(rule)
    for record in inventory.records.values():
        held.put(record, record.hostnames)
        if record.kind == NAMESPACE:
            held.labels[record.name] = record.labels or {}
    known = held.known()
    users: dict[str, set[str]] = defaultdict(set)
    owners: dict[str, set[str]] = {}
    for fact in held.facts.values():
        for name in (one for one in fact.hostnames if one != CATCH_ALL):
            owners[name] = _owners(known, name)
            if not isinstance(fact, ClaimFact) and _needs_whole(known, fact, name):
                users[name].add(fact.namespace)

    shared: dict[str, list[str]] = {}
    tried: set[str] = set()
    while due := {one for name in owners for one in _due(known, name, users, owners)} - tried:
        tried |= due
        for name in due:
            if not model_faults(CLAIM_SPECS[CLUSTER_CLAIMS.kind], {"hostnames": [name]}):
                routing = (one for each in (name, *above(name)) for one in users.get(each, ()))
                shared[name] = sorted({*routing, *owners.get(name, ())})
                held.put(_claim(name, shared[name]), [name])
        known = held.known()
    return dict(sorted(shared.items())), sorted(one for one in owners if conflicts_on(known, one))


def _needs_whole(known: Ownership, route: RouteFact, name: str) -> bool:
    """Neither an exempt route does, nor a holder's solver, nor one that is or was lent paths."""
    found = stored_verdict(known, route, name)
    if found.cause is Cause.EXEMPT or found.holder or found.prefixes:
        return False
    return not (found.cause is Cause.CLAIMED and name in route.details.confined)


def _due(
    known: Ownership, name: str, users: Mapping[str, set[str]], owners: Mapping[str, set[str]]
) -> Iterator[str]:
    """The names that need a claim for the sake of this one."""
    if not owners[name] <= _owners(known, name):
        yield name
    for namespace in users.get(name, ()):
        routes = known.holdings.routes(namespace, name)
        conflicts = filter(None, (conflict_of(known, route, name) for route in routes))
        if (found := next(conflicts, None)) is None:
            continue
        link = known.last_link(name)
        if found.cause is not Cause.COVERS or not link or link.hostname != name:
            yield name
        elif found.rival:
            # A verdict names one, and a round for each would be quadratic.
            rivals = Rivals(known, known.holdings.oldest(namespace, name))
            beneath = known.holdings.used_within(name, {namespace})
            yield from (one for one, user in beneath if rivals.lies_under(name, one, user))
        elif found.link:
            yield found.link.hostname
            for inner, owner in known.holdings.claimed_within(name, set()):
                link = None if owner else known.last_link(inner)
                if link and not link.has_member(namespace, known.holdings.labels):
                    yield inner


def _claim(hostname: str, namespaces: list[str]) -> Record:
    terms = Terms(Audience(frozenset(namespaces)))
    # No stored claim has a space in its name.
    fact = ClaimFact("", f"for {hostname}", "", 0, CLUSTER_CLAIMS.key, (hostname,), terms=terms)
    return Record(CLUSTER_CLAIMS.kind, "", fact.name, None, None, asked=fact)


def as_yaml(shared: Mapping[str, list[str]]) -> str:
    if not shared:
        return "# No hostname needs a claim.\n"
    return _HEADER + yaml.safe_dump_all(_manifests(shared), sort_keys=False, explicit_start=True)


def _owners(known: Ownership, hostname: str) -> set[str]:
    """The namespaces whose HostnameClaims for exactly this name are in force."""
    claims = known.holdings.claims(hostname)
    return {one.namespace for one in claims if one.namespace and known.in_force(one, hostname)}


def _manifests(shared: Mapping[str, list[str]]) -> Iterator[dict[str, Any]]:
    for hostname, everyone in shared.items():
        for start in range(0, len(everyone), _NAMESPACES_PER_CLAIM):
            namespaces = everyone[start : start + _NAMESPACES_PER_CLAIM]
            # Named after its content, so that applying it never overwrites another claim.
            short = hashlib.sha256(" ".join([hostname, *namespaces]).encode()).hexdigest()[:8]
            stem = hostname.replace("*", "wildcard").replace(".", "-")[:54]
            yield {
                "apiVersion": f"{CLUSTER_CLAIMS.group}/{CLAIM_VERSION}",
                "kind": CLUSTER_CLAIMS.kind,
                "metadata": {"name": f"{stem}-{short}"},
                "spec": {"hostnames": [hostname], "sharedWith": {"namespaces": namespaces}},
            }
