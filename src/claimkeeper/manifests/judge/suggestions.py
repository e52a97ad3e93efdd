"""The ClusterHostnameClaims that would make every stored route legal, but for catch-alls.

Each gives one name to exactly the namespaces that use it. A new claim can put others in the wrong:
a wildcard above it, or routes and HostnameClaims beneath it. Those get one too, until none is left.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.routes import HeldNames
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.read.schema import model_faults
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_VERSION, CLUSTER_CLAIMS, Audience, Terms
from claimkeeper.rules.routes.holdings import conflicts_on
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.specs import CLAIM_SPECS

# What the schema allows in one list. Claims for one name add up.
_NAMESPACES_PER_CLAIM = 64
_HEADER = """\
# Review before you apply. Each claim makes today's use of one hostname legal, and that includes a
# namespace that has taken another's. A claim on a wildcard closes the names beneath it to others.
"""


def suggest(inventory: Inventory, rule: RouteRule) -> tuple[dict[str, list[str]], list[str]]:
    """By hostname, the namespaces to share it with. And disputed names that no claim can have."""
    held = HeldNames(rule)
    users: dict[str, set[str]] = defaultdict(set)
    claimed: set[str] = set()
    for record in inventory.records.values():
        held.put(record, record.hostnames)
        if record.kind == NAMESPACE:
            held.labels[record.name] = record.labels or {}
        elif record.terms is not None:
            claimed.update(record.hostnames)
        elif record.namespace not in rule.exempt:
            for hostname in record.hostnames.keys() - {CATCH_ALL}:
                users[hostname].add(record.namespace)
    known = held.known()
    owners = {hostname: _owners(known, hostname) for hostname in claimed}

    shared: dict[str, list[str]] = {}
    unfit: list[str] = []
    left = users.keys() | claimed
    while due := [
        name
        for name in left
        if conflicts_on(known, name) or not owners.get(name, set()) <= _owners(known, name)
        if name != CATCH_ALL
    ]:
        left -= set(due)
        for hostname in due:
            if model_faults(CLAIM_SPECS[CLUSTER_CLAIMS.kind], {"hostnames": [hostname]}):
                unfit.append(hostname)
                continue
            shared[hostname] = sorted(users[hostname] | owners.get(hostname, set()))
            terms = Terms(Audience(frozenset(shared[hostname])))
            claim = Record(CLUSTER_CLAIMS.kind, "", hostname, None, None)
            claim.key, claim.terms = CLUSTER_CLAIMS.key, terms
            held.put(claim, [hostname])
        known = held.known()
    return dict(sorted(shared.items())), sorted(unfit)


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
