"""The route rule's findings: each write is judged as admission does, and the end state as status.

A name that is refused is not stored, so it is in nobody's way. Claims go before routes, and the
general before the specific, since that is the order in which each can grant the next. What is
refused is tried again for as long as something else passes, as a repeated apply would try it. So
the order of the files decides only which of two rivals gets the error.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple

from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.findings import Finding, Root, Rule, Severity, Side, some_of
from claimkeeper.rules import wording
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS, ClaimFact
from claimkeeper.rules.routes.names import CATCH_ALL, above, is_wildcard, parents_of
from claimkeeper.rules.routes.rule import MAX_ADDED, MAX_PARENTS
from claimkeeper.rules.routes.verdict import (
    MAX_CLAIMS_READ,
    Cause,
    Verdict,
    claims_in,
    conflict_of,
    is_on_public_suffix,
    verdicts,
)
from claimkeeper.rules.wording import quoted

# Beneath a team's own wildcard, a stranger or two are intruders. So many are tenants.
_TENANTS_OF_A_FALLBACK = 3
_IF_PLATFORMS = "if it is the platform's, move it to an exempt namespace"
_OR_PLAN = "--suggest-claims prints the claims for a use that is meant"
_ADMITTED = "this namespace has that already, so the webhook admits the write"
_NOT_RENDERED = "the chart's routes may pass, so pipe `helm template` to this command"


def route_findings(inventory: Inventory, held: HeldNames) -> Iterator[Finding]:
    """Fills `held`, which starts empty, with what would be stored in the end."""
    judging = _Judging(inventory, held)
    yield from judging.writes()
    yield from judging.limits()
    # Without the cluster nothing is stored, and the lender that a claim names may be elsewhere.
    if inventory.with_cluster:
        yield from judging.claims_out_of_force()
        yield from judging.conflicts()
    if judging.held.assumed and not inventory.with_cluster:
        inventory.notes.append(
            "to a claim's selector, namespaces without a Namespace manifest have no labels: "
            f"{some_of(judging.held.assumed)}; add their manifests, or use --cluster"
        )


def route_error(record: Record, hostname: str, message: str) -> Finding:
    """On one hostname of a route or a claim."""
    rule = Rule.CLAIM if record.terms else Rule.CATCH_ALL if hostname == CATCH_ALL else Rule.ROUTE
    place = record.hostnames[hostname]
    return Finding(Severity.ERROR, rule, place, message, record.identity, hostname=hostname)


class _Ask(NamedTuple):
    record: Record
    writer: RouteFact
    hostnames: list[str]


class _Judging:
    def __init__(self, inventory: Inventory, held: HeldNames) -> None:
        self._inventory, self._rule, self.held = inventory, held.rule, held
        self._asks: list[_Ask] = []
        self._users: dict[str, list[Record]] = defaultdict(list)
        # Of a write that is refused so far, the names that have passed.
        self._gained: dict[Record, set[str]] = defaultdict(set)
        self._claims_read: dict[Record, dict[ClaimFact, None]] = defaultdict(dict)
        for record in inventory.records.values():
            if record.kind == NAMESPACE:
                self.held.labels[record.name] = record.labels or {}
            elif record.asked:
                self._asks.append(_Ask(record, record.asked, record.added_hostnames))
                for hostname in () if record.terms else record.hostnames:
                    self._users[hostname].append(record)
        for record, _, added in self._asks:
            self._hold_what_stays(record, set(added))

    def _is_judged(self, record: Record) -> bool:
        if record.terms:
            return bool(record.namespace)
        return record.namespace not in self._rule.exempt

    def _hold_what_stays(self, record: Record, added: set[str]) -> None:
        old = record.replaces
        if not self._is_judged(record):
            added = set()
        elif record.terms and old:
            added -= old.hostnames.keys()
        self.held.put(record, [name for name in record.hostnames if name not in added])
        if old and old.is_route:
            # Until the write is admitted, its stored self has a say in the names that it asks for.
            over = {wildcard for name in added for wildcard in above(name)} - {CATCH_ALL}
            nested = added | (over - record.hostnames.keys())
            self.held.put(old, [*(nested & old.hostnames.keys()), *self._passed_on(record, nested)])

    def _passed_on(self, record: Record, but: Container[str] = ()) -> list[str]:
        """A name that passes from one route to another of the same namespace stays its own."""
        had = record.replaces.hostnames if record.replaces else ()
        given_up = (name for name in had if name not in record.hostnames and name not in but)
        return [name for name in given_up if self._wants(record.namespace, name)]

    def _wants(self, namespace: str, hostname: str) -> bool:
        return any(one.namespace == namespace for one in self._users.get(hostname, ()))

    def writes(self) -> Iterator[Finding]:
        waiting = self._in_order()
        while True:
            refused = [(ask, found) for ask in waiting if (found := self._try(ask))]
            left = [ask._replace(hostnames=[v.hostname for v in found]) for ask, found in refused]
            if left == waiting:
                break
            waiting = left
        for ask, found in refused:
            for one in found:
                yield from self._finding(ask.record, one, _refusal(ask, one))
        for old in filter(None, (ask.record.replaces for ask in self._asks)):
            self.held.drop(old)

    def _in_order(self) -> list[_Ask]:
        """A claim goes in one depth of names at a time, and a borrower after its lender."""
        claims: list[tuple[tuple[int, bool, bool], _Ask]] = []
        routes: list[_Ask] = []
        for ask in (one for one in self._asks if one.hostnames and self._is_judged(one.record)):
            if not ask.record.terms:
                routes.append(ask)
                continue
            by_rank = defaultdict(list)
            for name in ask.hostnames:
                rank = name.count("."), not is_wildcard(name), bool(ask.writer.details.claims)
                by_rank[rank].append(name)
            claims += ((rank, ask._replace(hostnames=names)) for rank, names in by_rank.items())
        claims.sort(key=lambda pair: pair[0])
        routes.sort(key=lambda ask: ask.writer.details.solver)
        return [ask for _, ask in claims] + routes

    def _try(self, ask: _Ask) -> list[Verdict]:
        """Holds the names that are admitted, and returns the refusals."""
        record, had = ask.record, self.held.names(ask.record)
        if gained := self._gained.get(record):
            # A write is judged whole, so the names that it has gained do not help the rest.
            self.held.put(record, [name for name in had if name not in gained])
        found = verdicts(self.held.known(), ask.writer, ask.hostnames)
        if links := {one.link: None for one in found if one.link}:
            self._claims_read[record] |= claims_in(links)
        admitted = [one.hostname for one in found if one.admitted]
        self.held.put(record, dict.fromkeys((*had, *admitted)))
        if len(admitted) < len(found):
            self._gained[record].update(admitted)
        elif (old := record.replaces) and old.is_route:
            self.held.put(old, self._passed_on(record))
        return [one for one in found if not one.admitted]

    def limits(self) -> Iterator[Finding]:
        sizes: Counter[str] = Counter()
        for record, writer, _ in self._asks:
            sizes[record.namespace] += writer.size()
        limit = self._rule.max_hostnames
        for record, writer, added in self._asks:
            if not record.file or not (record.terms or self._is_judged(record)):
                continue
            old = record.replaces and record.replaces.asked
            grows = record.namespace and writer.size() > (old.size() if old else 0)
            entered = writer.hostnames if record.terms else added
            if (count := len(added)) > MAX_ADDED:
                yield record.error(Rule.SCHEMA, "", messages.too_many_hostnames(count, MAX_ADDED))
            elif len(parents_of(entered, MAX_PARENTS)) > MAX_PARENTS:
                yield record.error(Rule.SCHEMA, "", messages.too_many_parents(MAX_PARENTS))
            elif (count := len(self._claims_read.get(record, ()))) > MAX_CLAIMS_READ:
                yield record.error(
                    Rule.SCHEMA, "", messages.too_many_claims(count, MAX_CLAIMS_READ)
                )
            elif grows and (size := sizes[record.namespace]) > limit:
                del sizes[record.namespace]  # Once is enough.
                yield record.error(Rule.SCHEMA, "", messages.too_many_stored(size, limit))

    def claims_out_of_force(self) -> Iterator[Finding]:
        if self._is_blind():
            return
        known = self.held.known()
        for record, fact in self.held.facts.items():
            if not isinstance(fact, ClaimFact) or not record.namespace:
                continue
            why = "a claim for it or above it does not let this namespace have it"
            if fact.details.claims:
                why = "no claim that this one names is the nearest and lets this namespace have it"
            for hostname in fact.hostnames:
                if not known.in_force(fact, hostname):
                    message = (
                        f"hostname {wording.quoted(hostname)} is not in force, since {why}; "
                        "remove it here, or ask for it to be shared"
                    )
                    yield route_error(record, hostname, message)._replace(severity=Severity.WARNING)

    def conflicts(self) -> Iterator[Finding]:
        known = self.held.known()
        routes = [(record, fact) for record, fact in self.held.facts.items() if not record.terms]
        written = {(one.namespace, n) for one, fact in routes if one.file for n in fact.hostnames}
        for record, fact in routes:
            for name in fact.hostnames:
                if found := conflict_of(known, fact, name):
                    remedy, named = record.remedies.get(name, ""), fact.details.claims
                    message = messages.conflict(found, remedy, named=named)
                    if record.file:
                        message += f"; {_ADMITTED}"
                    # A catch-all holds nothing and a borrower only its paths, so neither is helped.
                    alone = name == CATCH_ALL or found.lenders
                    is_written = record.file if alone else (record.namespace, name) in written
                    severity = Severity.WARNING if is_written else Severity.ERROR
                    root = root_of(known, found, record.namespace)
                    yield from self._finding(record, found, message, severity, root)

    def _finding(
        self,
        record: Record,
        found: Verdict,
        message: str,
        severity: Severity = Severity.ERROR,
        root: Root | None = None,
    ) -> Iterator[Finding]:
        """A stored conflict has a root, and a refused write has none."""
        inventory, hostname = self._inventory, found.hostname
        if record.identity in inventory.answered:
            return
        sides = tuple(self._sides(found, by_age=root is not None))
        is_blind = self._is_blind()
        asked = (record.identity, hostname) in inventory.admitted
        if is_blind and asked and not any(side.place.file for side in sides):
            return  # The webhook sees more, and admits it.
        doubt = None
        if is_blind and severity is Severity.ERROR:
            doubt = "a claim or a label that you may not read could allow it"
        elif record.is_in_values and (found.cause is Cause.PATH or found.exposed_to):
            doubt = _NOT_RENDERED
        elif remedy := _variable_in(record, found):
            doubt = f"that depends on the variable's value, so {remedy}"
        if doubt and hostname != CATCH_ALL:
            severity, message = Severity.UNCHECKED, f"{message}; {doubt}"
        finding = route_error(record, hostname, message)
        yield finding._replace(severity=severity, related=sides, root=root)

    def _sides(self, found: Verdict, *, by_age: bool) -> Iterator[Side]:
        def named(hostname: str) -> str:
            return "the hostname" if hostname == found.hostname else wording.quoted(hostname)

        for claim, hostname in self.held.refusing(found):
            yield Side(claim.hostnames[hostname], claim.identity, f"claims {named(hostname)}")
        if found.rival:
            hostname, namespace = found.rival
            rival = self.held.record_of(self.held.holdings().oldest(namespace, hostname))
            role = f"has {named(hostname)}, and is older" if by_age else f"holds {named(hostname)}"
            yield Side(rival.hostnames[hostname], rival.identity, role)
        elif found.cause is Cause.RESERVED:
            hostname, owners = found.hostname, self._rule.reserved.get(found.hostname, ())
            rightful = (one for one in self._users.get(hostname, ()) if one.namespace in owners)
            for one in islice(rightful, 1):
                yield Side(one.hostnames[hostname], one.identity, "holds the hostname")

    def _is_blind(self) -> bool:
        """Whether something that could grant a name is hidden from the user."""
        unlisted = self._inventory.unlisted
        return bool(unlisted & CLAIM_KEYS or (NAMESPACE in unlisted and self.held.assumed))


def _variable_in(record: Record, found: Verdict) -> str | None:
    """Filled in, a name may lie in a nearer claim, and a path within the loan."""
    if found.cause is Cause.CLAIMED and found.link and found.link.hostname != found.hostname:
        return templates.remedy(found.hostname)
    if found.cause is Cause.PATH:
        return record.unfilled
    return None


def _refusal(ask: _Ask, found: Verdict) -> str:
    details, remedy = ask.writer.details, ask.record.remedies.get(found.hostname, "")
    if ask.record.terms or found.own_name or found.cause is Cause.PUBLIC_SUFFIX:
        message = messages.refusal(found, remedy, named=details.claims)
    else:
        # Of two routes in the files, neither has the name before the other.
        message = messages.conflict(found, remedy, named=details.claims)
        message = message.removesuffix(f"; {messages.BY_AGE}")
    return messages.for_solver(message, ask.record.namespace) if details.solver else message


def wildcard_in(found: Verdict, namespace: str) -> tuple[str, str] | None:
    """The wildcard, and its namespace, on either side of the conflict of that namespace's route."""
    if found.cause is Cause.COVERED:
        return found.rival
    return (found.hostname, namespace) if found.cause is Cause.COVERS else None


def is_fallback(known: Ownership, wildcard: str, namespace: str) -> bool:
    seen = {namespace, *known.rule.exempt}
    enough = len(seen) + _TENANTS_OF_A_FALLBACK
    for _, user in known.holdings.used_within(wildcard, seen):
        seen.add(user)
        if len(seen) == enough:
            return not is_on_public_suffix(wildcard)
    return False


def root_of(known: Ownership, found: Verdict, namespace: str) -> Root:
    """What a stored route's conflict has in common with others, and the one remedy for all."""
    if found.hostname == CATCH_ALL:
        return Root("a catch-all can match any host", f"{_IF_PLATFORMS}; otherwise name its hosts")
    wildcard, owner = wildcard_in(found, namespace) or (found.hostname, namespace)
    what = f"the wildcard {quoted(wildcard)} of namespace {owner}"
    if found.cause in (Cause.COVERS, Cause.COVERED, Cause.PUBLIC_SUFFIX):
        if is_on_public_suffix(wildcard) and not known.claims(wildcard):
            return Root(f"{what} is on a public suffix", "name the hosts that it serves instead")
        if is_fallback(known, wildcard, owner):
            return Root(
                f"{what} is a fallback route over other namespaces' names",
                f"{_IF_PLATFORMS}; otherwise remove it",
            )
        return Root(
            f"{what} lies over other namespaces' names",
            f"remove the side that should not have them; {_OR_PLAN}",
        )
    if found.cause is Cause.TAKEN or not found.link:
        return Root(
            f"several namespaces use {quoted(found.hostname)}",
            f"remove it where it does not belong; {_OR_PLAN}",
        )
    claimed = quoted(found.link.hostname)
    if found.cause is Cause.CONSENT:
        return Root(
            f"routes do not name the claim that lends them paths of {claimed}",
            "give each a route of its own with the annotation, which --suggest-claims prints",
        )
    if found.cause is Cause.PATH:
        return Root(f"routes leave the lent paths of {claimed}", "keep each within its loan")
    return Root(
        f"{claimed} is {found.cause} for other namespaces",
        f"remove these hostnames, or have those namespaces let in; {_OR_PLAN}",
    )
