"""The plan that ends an audit: claims that describe today's use, and what is left to people.

1. Fallback routes are set aside. They belong in an exempt namespace, since a claim that made one
   legal would give its namespace the names beneath.
2. A disputed name is shared or lent, as far as `sharing` finds that innocent.
3. A domain that one namespace has to itself, or where each keeps to its own name, becomes a zone.
4. Routes that rest on another's claim get the annotation.
5. What is still in conflict looks like a hijack. Its claims are offered, and not applied. Nor is
   its removal, since age is no proof: the older route may have added its name later.

Each claim of steps 2 and 3 is tried against the rule itself. It is dropped if it puts a route in
the wrong or a claim out of force, or makes a route legal that it is not meant for.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from claimkeeper.manifests.judge import sharing
from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.routes import is_fallback, root_of, wildcard_in
from claimkeeper.manifests.judge.sharing import Grant, Manifest, Use
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import Root
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, MAX_NAMED, to_claim
from claimkeeper.rules.routes.names import CATCH_ALL, above, is_wildcard, parent
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import (
    Cause,
    Verdict,
    conflict_of,
    is_on_public_suffix,
    stored_verdict,
    verdict,
    verdicts,
)

# A route, and one of its hostnames.
Entry = tuple[Record, str]


class Decision(NamedTuple):
    """One namespace's routes with one cause, which someone has to remove or to accept."""

    root: Root
    # With the hostnames in question.
    routes: dict[Record, list[str]]
    is_suspect: bool
    # The namespaces that also use those.
    others: Collection[str] = ()
    # What would make them legal. Nothing but an exempt namespace does for a fallback route.
    claims: Sequence[Manifest] = ()


@dataclass
class Plan:
    claims: list[Manifest] = field(default_factory=list)
    # By route, all the claims that it is to name.
    annotations: dict[Record, list[str]] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)


def make_plan(inventory: Inventory, rule: RouteRule) -> Plan:
    return _Planner(inventory, rule).run()


class _Planner:
    def __init__(self, inventory: Inventory, rule: RouteRule) -> None:
        self._plan, self._held, self._exempt = Plan(), HeldNames(rule), rule.exempt
        self._tenants = {one.name: one.tenant for one in inventory.of_kind(NAMESPACE)}
        self._routes: dict[str, list[Record]] = defaultdict(list)
        self._grants: dict[str, Grant] = {}
        self._trials: list[Record] = []
        for record in inventory.records.values():
            self._held.put(record, record.hostnames)
            if record.kind == NAMESPACE:
                self._held.labels[record.name] = record.labels or {}
            for name in () if record.terms else record.hostnames:
                self._routes[name].append(record)

    def run(self) -> Plan:
        self._set_fallbacks_aside()
        for name in _general_first({name for _, name in self._conflicts(self._routes)}):
            self._share(name)
        self._find_zones()
        # Claims with equal terms are merged, so only now do they have their names.
        for trial in self._trials:
            self._held.drop(trial)
        self._plan.claims = sharing.manifests(self._grants)
        self._put(self._plan.claims)
        self._annotate()
        # Without one route, another can lose the wildcard or the sponsor that it rested on.
        while conflicts := self._conflicts(self._routes):
            self._leave_to_people(conflicts)
        self._plan.decisions.sort(key=lambda one: (one.is_suspect, -len(one.routes), one.root))
        return self._plan

    def _conflicts(self, names: Iterable[str]) -> dict[Entry, Verdict]:
        known, facts = self._held.known(), self._held.facts
        entries = ((one, name) for name in names for one in self._routes.get(name, ()))
        found = ((entry, conflict_of(known, facts[entry[0]], entry[1])) for entry in entries)
        return {entry: conflict for entry, conflict in found if conflict}

    def _remove(self, entries: Iterable[Entry]) -> None:
        for record, name in entries:
            self._routes[name].remove(record)
            self._held.put(record, [one for one in self._held.names(record) if one != name])

    def _set_fallbacks_aside(self) -> None:
        known = self._held.known()
        fallbacks: dict[tuple[str, str], Root] = {}
        late = set()
        for (record, _), found in self._conflicts(self._routes).items():
            if (side := wildcard_in(found, record.namespace)) and is_fallback(known, *side):
                fallbacks[side] = root_of(known, found, record.namespace)
                if found.cause is Cause.COVERS:
                    late.add(side)
        for (name, namespace), root in fallbacks.items():
            routes = {one: [name] for one in self._routes[name] if one.namespace == namespace}
            self._plan.decisions.append(Decision(root, routes, (name, namespace) in late))
            self._remove((one, name) for one in routes)

    def _uses(self, known: Ownership, name: str) -> list[Use]:
        """Oldest first. A solver that has a sponsor needs no claim."""
        routes: dict[str, list[Record]] = defaultdict(list)
        for record in self._routes.get(name, ()):
            if not stored_verdict(known, self._held.facts[record], name).holder:
                routes[record.namespace].append(record)
        uses = []
        for namespace, own in routes.items():
            each = [_paths(one, name) for one in own]
            paths = frozenset(path for one in each for path in one) if all(each) else None
            since = min(self._held.facts[one].created for one in own)
            uses.append(Use(namespace, self._tenants.get(namespace), since, paths))
        return sorted(uses, key=lambda one: (one.since, one.paths is not None, one.namespace))

    def _share(self, name: str) -> None:
        known, conflicts = self._held.known(), self._conflicts([name])
        link = known.last_link(name)
        if name == CATCH_ALL or (link and link.hostname == name):
            return  # Whoever wrote that claim has said who may use the name.
        barred = {
            one.namespace for (one, _), found in conflicts.items() if found.cause is not Cause.TAKEN
        }
        uses = [one for one in self._uses(known, name) if one.namespace not in barred]
        if not uses or uses[0].namespace in self._exempt:
            return
        # The oldest may lie beneath a stranger's wildcard, which `taken` hides for the others.
        if all((one, name) in conflicts for one in self._routes[name]):
            return
        grant = sharing.innocent([one for one in uses if one.namespace not in self._exempt])
        if len(grant.users) < 2:
            return
        # A wildcard route may lie over a claim only if it is claimed itself.
        grants = {name: grant}
        for wildcard in known.wildcards_above(name):
            owners = frozenset(known.holdings.users(wildcard)) - self._exempt
            if owners <= grant.members and not known.claims(wildcard):
                grants[wildcard] = Grant(owners)
        self._try(grants, {(one, name) for one, _ in conflicts if one.namespace in grant.users})

    def _find_zones(self) -> None:
        known, conflicts = self._held.known(), self._conflicts(self._routes)
        disputed = {name for _, name in conflicts}
        beneath: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for name, routes in self._routes.items():
            rightful = {one.namespace for one in routes if (one, name) not in conflicts}
            for zone in (name, *above(name)) if is_wildcard(name) else above(name):
                beneath[zone].update((name, one) for one in rightful - self._exempt)
        for zone in _general_first(beneath.keys() - {CATCH_ALL}):
            is_routed = any(name == zone for name, _ in beneath[zone])
            # A whole domain is too much to conclude from the names that happen to be in use.
            is_wide = is_on_public_suffix(parent(zone) or zone) and not is_routed
            if is_wide or is_on_public_suffix(zone) or self._held.known().last_link(zone):
                continue
            apex = set(known.holdings.users(zone[2:])) - self._exempt
            if grant := sharing.zone(zone, beneath[zone], disputed, apex):
                self._try({zone: grant}, ())

    def _try(self, grants: Mapping[str, Grant], meant: Collection[Entry]) -> None:
        """Keeps the grants if they end exactly the conflicts that they are meant to."""
        if not all(sharing.can_be_claimed(*one) for one in grants.items()):
            return
        names = self._with_those_beneath(grants).union(*map(above, grants))
        wrong, in_force = self._state(names)
        trials = self._put(sharing.manifests(grants))
        wrong_after, in_force_after = self._state(names)
        if wrong_after == wrong.difference(meant) and in_force == in_force_after:
            self._grants |= grants
            self._trials += trials
        else:
            for trial in trials:
                self._held.drop(trial)

    def _with_those_beneath(self, names: Collection[str]) -> set[str]:
        stored, every = self._held.holdings(), set(names)
        for wildcard in filter(is_wildcard, names):
            every.update(stored.hostnames_within(wildcard))
            every.update(name for name, _ in stored.claimed_within(wildcard, set()))
        return every

    def _state(self, names: Collection[str]) -> tuple[set[Entry], set[tuple[str, str]]]:
        """The conflicts that no annotation ends, and the HostnameClaims that are in force."""
        known, conflicts = self._held.known(), self._conflicts(names)
        wrong = {entry for entry in conflicts if not _loans(known, *entry)}
        claims = ((one, name) for name in names for one in known.claims(name) if one.namespace)
        return wrong, {(one.reference, name) for one, name in claims if known.in_force(one, name)}

    def _put(self, manifests: Iterable[Manifest]) -> list[Record]:
        records = []
        for fact in (to_claim(CLUSTER_CLAIMS, one) for one in manifests):
            records.append(Record(CLUSTER_CLAIMS.kind, "", fact.name, None, None, asked=fact))
            self._held.put(records[-1], fact.hostnames)
        return records

    def _annotate(self) -> None:
        for record, fact in list(self._held.facts.items()):
            known = self._held.known()
            if record.terms or not (missing := set(_lenders(known, record, fact))):
                continue
            named = fact.details.claims | missing
            confined = {name: paths for name in fact.hostnames if (paths := _paths(record, name))}
            new = replace(
                fact, details=fact.details._replace(claims=frozenset(named), confined=confined)
            )
            # A write that names other claims is judged on all its names.
            is_admitted = all(one.admitted for one in verdicts(known, new, new.hostnames))
            if is_admitted and len(named) <= MAX_NAMED and record.asked:
                self._plan.annotations[record] = sorted(named)
                record.asked = replace(record.asked, details=new.details)
                self._held.put(record, fact.hostnames)

    def _leave_to_people(self, conflicts: Mapping[Entry, Verdict]) -> None:
        """Each namespace has decisions of its own, so that accepting one accepts no other."""
        known = self._held.known()
        groups: dict[tuple[Root, str], dict[Record, list[str]]] = defaultdict(dict)
        for (record, name), found in conflicts.items():
            root = root_of(known, found, record.namespace)
            groups[root, record.namespace].setdefault(record, []).append(name)
        wrong = {(record.namespace, name) for record, name in conflicts}
        for (root, accused), routes in groups.items():
            causes = [conflicts[record, name] for record in routes for name in routes[record]]
            if CATCH_ALL in (names := {one.hostname for one in causes}):
                self._plan.decisions.append(Decision(root, routes, is_suspect=False))
                continue
            others = {one.rival[1] for one in causes if one.rival}
            others.update(one for name in names for one in known.holdings.users(name))
            claims = sharing.manifests(self._legalizing(known, names, accused, wrong))
            self._plan.decisions.append(Decision(root, routes, True, others - {accused}, claims))
        self._remove(conflicts)

    def _legalizing(
        self, known: Ownership, disputed: set[str], accused: str, wrong: set[tuple[str, str]]
    ) -> dict[str, Grant]:
        """Each name for the accused, its claimants, and who rightly has it or a wildcard above."""

        def may_stay(namespace: str, name: str) -> bool:
            return namespace == accused or (namespace, name) not in wrong

        stored, names, grants = known.holdings, self._with_those_beneath(disputed), {}
        for name in names.union(*map(known.wildcards_above, names)):
            link = known.last_link(name)
            claims = link.claims if link and link.hostname == name else ()
            members = {one.namespace for one in claims if one.namespace}
            for wildcard in known.wildcards_above(name):
                members.update(one for one in stored.users(wildcard) if may_stay(one, wildcard))
            uses = [one for one in self._uses(known, name) if may_stay(one.namespace, name)]
            settled = set(self._exempt)
            if link and claims and link.is_clusters:
                # Claims add up, so a second one needs only those whom that one leaves out.
                uses = [one for one in uses if one.namespace == accused]
                settled.update(
                    one for one in {accused, *members} if link.has_member(one, stored.labels)
                )
            uses = [one for one in uses if one.namespace not in settled]
            grant = sharing.as_used(uses, members - settled)
            if grant.users and sharing.can_be_claimed(name, grant):
                grants[name] = grant
        return grants


def _general_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name.count("."), not is_wildcard(name), name))


def _paths(record: Record, name: str) -> tuple[str, ...]:
    """To which the route is confined on that host. Empty if it is not."""
    return reach.paths if (reach := record.reaches.get(name)) else ()


def _loans(known: Ownership, record: Record, name: str) -> set[str]:
    """The claims that lend the route its paths of that host. Empty unless they lend them all."""
    link, labels = known.last_link(name), known.holdings.labels
    if link is None or link.admits(name, record.namespace, labels):
        return set()
    lent = {one.reference: tuple(one.lent_to(record.namespace, labels)) for one in link.claims}
    lenders = [{one for one in lent if path.startswith(lent[one])} for path in _paths(record, name)]
    return set[str]().union(*lenders) if all(lenders) else set()


def _lenders(known: Ownership, record: Record, fact: RouteFact) -> Iterator[str]:
    """The claims that the route would have to name if it were new, and does not."""
    for name in filter(known.last_link, fact.hostnames):
        found = verdict(known, fact, name)
        offers = [one.reference for one in found.lenders]
        if not found.cause.admits:
            yield from _loans(known, record, name) - fact.details.claims
        elif fact.details.claims.isdisjoint(offers):
            yield from offers[:1]
