"""The route rule's findings: what is stored is judged as status does, and then each write in turn.

A name that is refused is not stored, so it is in nobody's way. Claims go before routes, and the
general before the specific, since that is the order in which each can grant the next.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import count, islice
from typing import Any

from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.findings import Finding, Rule, Severity, Side, some_of
from claimkeeper.rules import wording
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS, RESERVATION, ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings, conflicts_on
from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard, parents_of
from claimkeeper.rules.routes.rule import MAX_ADDED, MAX_PARENTS, RouteRule
from claimkeeper.rules.routes.verdict import Cause, Verdict, verdict

# The API server gives every Namespace this label.
_NAME_LABEL = "kubernetes.io/metadata.name"
# Sorts after every timestamp.
_NOT_STORED = "~"

_ADMITTED = "this namespace has that already, so the webhook admits the write"


class HeldNames:
    """Records as the holdings that the route verdict reads, changing as manifests are applied."""

    def __init__(self, rule: RouteRule) -> None:
        self.rule = rule
        self.labels: dict[str, Mapping[str, str]] = {}
        # The namespaces whose labels were asked for, and are not known.
        self.assumed: set[str] = set()
        self._indexes: dict[str, Index[Any]] = {}
        self._facts: dict[Record, RouteFact] = {}
        self._records: dict[str, Record] = {}
        self._serial = count()

    def put(self, record: Record, hostnames: Collection[str]) -> None:
        """From now on it has exactly these. Its stored version is another record, and counts."""
        self.drop(record)
        if not hostnames:
            return
        old, uid = record.stored, str(next(self._serial))
        created = old.fact.created if old and old.fact else _NOT_STORED
        key = record.key or record.kind
        shared = (record.namespace, f"{record.name} {uid}", uid, 0, key, tuple(hostnames))
        fact: RouteFact
        if record.terms is None:
            fact = RouteFact(*shared, created=created)
        else:
            fact = ClaimFact(*shared, created=created, terms=record.terms)
        if key not in self._indexes:
            self._indexes[key] = Index[Any]()
        self._indexes[key].put(fact)
        self._facts[record], self._records[uid] = fact, record

    def extend(self, record: Record, hostnames: Collection[str]) -> None:
        had = self._facts.get(record)
        self.put(record, (*had.hostnames, *hostnames) if had else hostnames)

    def drop(self, record: Record) -> None:
        if fact := self._facts.pop(record, None):
            self._indexes[fact.kind].pop(fact.namespace, fact.name)
            del self._records[fact.uid]

    def holdings(self) -> IndexedHoldings:
        """This and `known` hold until the next change."""
        return IndexedHoldings(self._indexes, self._labels_of)

    def known(self) -> Ownership:
        return Ownership(self.rule, self.holdings())

    def record_of(self, fact: RouteFact) -> Record:
        return self._records[fact.uid]

    def refusing(self, found: Verdict) -> Iterator[tuple[Record, str]]:
        """The claims that refuse a name, each with its own name that does so."""
        if found.link and not found.rival:
            for claim in found.link.claims:
                if claim.kind != RESERVATION:
                    yield self.record_of(claim), found.link.hostname

    def _labels_of(self, namespace: str) -> Mapping[str, str]:
        if namespace not in self.labels:
            self.assumed.add(namespace)
        return {**self.labels.get(namespace, {}), _NAME_LABEL: namespace}


def as_writer(record: Record) -> RouteFact:
    shared = (
        record.namespace,
        record.name,
        "",
        0,
        record.key or record.kind,
        tuple(record.hostnames),
    )
    return RouteFact(*shared) if record.terms is None else ClaimFact(*shared, terms=record.terms)


def route_findings(inventory: Inventory, rule: RouteRule) -> Iterator[Finding]:
    judging = _Judging(inventory, rule)
    yield from judging.limits()
    yield from judging.claims()
    yield from judging.routes()
    if judging.held.assumed and not inventory.with_cluster:
        inventory.notes.append(
            "to a claim's selector, namespaces without a Namespace manifest have no labels: "
            f"{some_of(judging.held.assumed)}; add their manifests, or use --cluster"
        )


class _Judging:
    def __init__(self, inventory: Inventory, rule: RouteRule) -> None:
        self._inventory, self._rule, self.held = inventory, rule, HeldNames(rule)
        self._routes: list[Record] = []
        self._claims: list[Record] = []
        self._users: dict[str, list[Record]] = defaultdict(list)
        for record in inventory.records.values():
            if record.terms is not None:
                self._claims.append(record)
            elif record.hostnames and record.namespace not in rule.exempt:
                self._routes.append(record)
                for hostname in record.hostnames:
                    self._users[hostname].append(record)
            elif record.kind == NAMESPACE:
                self.held.labels[record.name] = record.labels or {}
        self._hold_what_stays()

    def _hold_what_stays(self) -> None:
        for claim in self._claims:
            added = claim.added_hostnames if claim.namespace else ()
            self.held.put(claim, [name for name in claim.hostnames if name not in added])
        for route in self._routes:
            if old := route.stored:
                kept = [name for name in route.hostnames if name in old.hostnames]
                self.held.put(route, kept)
        # A name that passes from one route to another of the same namespace stays its own.
        for new in self._inventory.records.values():
            if (old := new.replaces) and old.is_route:
                given_up = (name for name in old.hostnames if name not in new.hostnames)
                self.held.put(old, [name for name in given_up if self._wants(old.namespace, name)])

    def _wants(self, namespace: str, hostname: str) -> bool:
        return any(one.namespace == namespace for one in self._users.get(hostname, ()))

    def limits(self) -> Iterator[Finding]:
        sizes: Counter[str] = Counter()
        for record in (*self._routes, *self._claims):
            sizes[record.namespace] += len(record.hostnames)
            if record.terms:
                sizes[record.namespace] += sum(one.size() for one in record.terms[:2])
        limit = self._rule.max_hostnames
        for record in (*self._routes, *self._claims):
            if not record.file or not record.namespace or not (added := record.added_hostnames):
                continue
            if (count := len(added)) > MAX_ADDED:
                yield record.error(Rule.SCHEMA, "", messages.too_many_hostnames(count, MAX_ADDED))
            elif len(parents_of(added, MAX_PARENTS)) > MAX_PARENTS:
                yield record.error(Rule.SCHEMA, "", messages.too_many_parents(MAX_PARENTS))
            elif (size := sizes[record.namespace]) > limit:
                del sizes[record.namespace]  # Once is enough.
                yield record.error(Rule.SCHEMA, "", messages.too_many_stored(size, limit))

    def claims(self) -> Iterator[Finding]:
        own = [claim for claim in self._claims if claim.namespace]
        added = [(claim, name) for claim in own for name in claim.added_hostnames]
        added.sort(key=lambda pair: (pair[1].count("."), not is_wildcard(pair[1])))
        for claim, hostname in added:
            found = verdict(self.held.known(), as_writer(claim), hostname)
            if found.admitted:
                self.held.extend(claim, [hostname])
            else:
                message = messages.refusal(found)
                yield from self._finding(claim, found, message, self.held.holdings())

        known = self.held.known()
        for claim in own if self._inventory.with_cluster and not self._is_blind() else ():
            for hostname, place in claim.hostnames.items():
                facts = known.holdings.claims(hostname)
                fact = next((one for one in facts if self.held.record_of(one) is claim), None)
                if fact and not known.in_force(fact, hostname):
                    message = (
                        f"hostname {wording.quoted(hostname)} is not in force, since a claim for "
                        "it or above it does not let this namespace have it; remove it here, or "
                        "ask for it to be shared"
                    )
                    yield Finding(Severity.WARNING, Rule.CLAIM, place, message, claim.identity)

    def routes(self) -> Iterator[Finding]:
        stored = self.held.holdings()
        known = Ownership(self._rule, stored)
        for hostname, routes in self._users.items() if self._inventory.with_cluster else ():
            conflicts = conflicts_on(known, hostname)
            writers = {one.namespace for one in routes if one.file}
            for route in routes if conflicts else ():
                if (found := conflicts.get(route.namespace)) is None:
                    continue
                message, is_written = (
                    messages.conflict(found, route.remedy),
                    route.namespace in writers,
                )
                if hostname == CATCH_ALL:  # It holds nothing, so it helps no other route.
                    if not route.stored or hostname not in route.stored.hostnames:
                        continue
                    is_written = route.file is not None
                if route.file:
                    message += f"; {_ADMITTED}"
                severity = Severity.WARNING if is_written else Severity.ERROR
                yield from self._finding(route, found, message, stored, severity, by_age=True)

        for route in (one for one in self._routes if one.file):
            stored = self.held.holdings()
            known, admitted = Ownership(self._rule, stored), []
            for hostname in route.added_hostnames:
                if (found := verdict(known, as_writer(route), hostname)).admitted:
                    admitted.append(hostname)
                else:
                    message = messages.conflict(found, route.remedy).removesuffix(
                        f"; {messages.BY_AGE}"
                    )
                    yield from self._finding(route, found, message, stored)
            self.held.extend(route, admitted)

    def _finding(
        self,
        record: Record,
        found: Verdict,
        message: str,
        stored: IndexedHoldings,
        severity: Severity = Severity.ERROR,
        *,
        by_age: bool = False,
    ) -> Iterator[Finding]:
        inventory, hostname = self._inventory, found.hostname
        if record.identity in inventory.answered:
            return
        sides = tuple(self._sides(found, stored, by_age=by_age))
        rule = Rule.ROUTE if record.terms is None else Rule.CLAIM
        by_wildcard = (
            found.cause is Cause.CLAIMED and found.link and found.link.hostname != hostname
        )
        is_blind = self._is_blind()
        asked = (record.identity, hostname) in inventory.admitted
        if is_blind and asked and not any(side.place.file for side in sides):
            return  # The webhook sees more, and admits it.
        if hostname == CATCH_ALL:
            rule = Rule.CATCH_ALL
        elif is_blind and severity is Severity.ERROR:
            severity = Severity.UNCHECKED
            message += "; a claim or a label that you may not read could allow it"
        elif by_wildcard and (remedy := templates.remedy(hostname)):
            severity = Severity.UNCHECKED  # Filled in, the name may lie in a nearer claim.
            message += f"; that depends on the variable's value, so {remedy}"
        yield Finding(severity, rule, record.hostnames[hostname], message, record.identity, sides)

    def _sides(self, found: Verdict, stored: IndexedHoldings, *, by_age: bool) -> Iterator[Side]:
        def named(hostname: str) -> str:
            return "the hostname" if hostname == found.hostname else wording.quoted(hostname)

        for claim, hostname in self.held.refusing(found):
            yield Side(claim.hostnames[hostname], claim.identity, f"claims {named(hostname)}")
        if found.rival:
            hostname, namespace = found.rival
            rival = self.held.record_of(stored.oldest(namespace, hostname))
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
