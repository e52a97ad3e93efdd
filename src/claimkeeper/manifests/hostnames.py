"""The rule on a domain's hostname: one holder in each tenant."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice

from claimkeeper.manifests import ranking
from claimkeeper.manifests.entries import NAMESPACE
from claimkeeper.manifests.entry import Entry
from claimkeeper.manifests.findings import Finding, Rule, Severity, Side, some_of
from claimkeeper.manifests.inventory import Inventory
from claimkeeper.manifests.ownership.conflicts import route_findings as route_findings
from claimkeeper.rules import wording
from claimkeeper.rules.takoform.holding import rivals
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER
from claimkeeper.rules.wording import quoted

# The tenant of the namespaces that have no manifest. No label can have this value.
_ASSUMED = "(assumed)"
# Every namespace of a cluster may have the same hostname, and each would name all the others.
_RIVALS_NAMED = 20

# By tenant, the domains that have one hostname. The one that keeps it comes first.
_Holders = dict[str, list[Entry]]


def domain_findings(inventory: Inventory, namespaces: Mapping[str, Entry]) -> Iterator[Finding]:
    by_hostname: dict[str, _Holders] = defaultdict(dict)
    assumed, unlabelled = set(), set()
    for domain in inventory.of_kind(Kind.DOMAIN):
        home = namespaces.get(domain.namespace)
        tenant = WHOLE_CLUSTER if inventory.tenancy.single else home.tenant if home else None
        if tenant is None and home is None and not inventory.with_cluster:
            tenant = _ASSUMED
            assumed.add(domain.namespace)
        elif tenant is None:
            if home and NAMESPACE not in inventory.unlisted:
                unlabelled.add(home.name)
                message = wording.no_tenant(home.name, inventory.tenancy.label)
                side = Side(home.place(), home.identity, "has no tenant label")
                if domain.identity not in inventory.answered:
                    yield domain.error(Rule.NO_TENANT, "", message, side)
            tenant = _own_tenant(domain.namespace)
        if domain.subject:
            by_hostname[domain.subject].setdefault(tenant, []).append(domain)

    moves = {name: at for at, (name, home) in enumerate(namespaces.items()) if home.moves}
    for holders in by_hostname.values():
        for tenant, domains in holders.items():
            if len(domains) > 1:
                domains.sort(key=lambda d: ranking.hostname_key(d, tenant, moves.get(d.namespace)))
        for domains in holders.values():
            for domain in domains:
                without_tenant = domain.namespace in unlabelled
                if without_tenant and inventory.with_cluster and not domain.file:
                    yield from _if_labelled(domain, holders)
                elif domain.identity not in inventory.answered:
                    for holder in rivals(domain, domains[:1]):
                        yield _duplicate(domain, holder, namespaces)
    if assumed:
        inventory.notes.append(
            "namespaces without a Namespace manifest count as a single tenant: "
            f"{some_of(assumed)}; add their manifests, or use --cluster"
        )


def _own_tenant(namespace: str) -> str:
    """Whichever tenant it turns out to have, a namespace shares it with itself."""
    return f"(of {namespace})"


def _duplicate(domain: Entry, holder: Entry, namespaces: Mapping[str, Entry]) -> Finding:
    sides = [Side(holder.place("hostname"), holder.identity, "holds the hostname")]
    if not domain.adds.subject and domain.namespace != holder.namespace:
        # Two stored domains come to collide when a manifest moves one's namespace.
        homes = (namespaces.get(one.namespace) for one in (domain, holder))
        sides += [
            Side(home.place("tenant"), home.identity, "is put in this tenant")
            for home in homes
            if home and home.moves
        ]
    message = wording.hostname_held(domain.subject, holder.namespace, holder.name)
    return domain.error(Rule.HOSTNAME, "hostname", message, *sides)


def _if_labelled(domain: Entry, holders: _Holders) -> Iterator[Finding]:
    """What the webhook would say to the label that this domain's namespace still lacks."""
    sides, tenants = [], []
    own = _own_tenant(domain.namespace)
    if (twin := holders[own][0]) is not domain:
        sides.append(Side(twin.place("hostname"), twin.identity, "has it in the same namespace"))
        tenants.append("any tenant")
    others = (pair for pair in holders.items() if pair[0] != own)
    for tenant, domains in islice(others, _RIVALS_NAMED):
        first = domains[0]
        if tenant == _own_tenant(first.namespace):
            role, name = "has it too, and no tenant yet", f"the same tenant as {first.namespace}"
        else:
            role, name = f"holds it in tenant {tenant}", f"tenant {tenant}"
        sides.append(Side(first.place("hostname"), first.identity, role))
        tenants.append(name)
    if sides:
        where = tenants[0] if twin is not domain else some_of(tenants)
        message = (
            f"hostname {quoted(domain.subject)} would have two holders if namespace "
            f"{quoted(domain.namespace)} joined {where}, so that label would be refused; "
            "delete or change one of the domains first"
        )
        finding = domain.error(Rule.LABELLING, "hostname", message, *sides)
        yield finding._replace(severity=Severity.WARNING)
