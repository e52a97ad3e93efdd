"""What `list` shows: each name with all who have it, by the reading and the findings of `check`."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from claimkeeper.kube.client import Json
from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.routes import route_findings
from claimkeeper.manifests.judge.takoform import domain_findings
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import Finding, ObjectKey, Severity, printable, some_of
from claimkeeper.rules.routes.chains import Link, Ownership
from claimkeeper.rules.routes.claims import RESERVATION
from claimkeeper.rules.routes.names import is_wildcard, within
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.who.answer import Relation, audience, loans_of, table
from claimkeeper.who.routes import standing_of

_COLUMNS = "hostname", "environment", "holders", "claims", "borrowers", "routes", "conflicts"
# Where a spreadsheet would begin a formula. In some locales it splits cells at a semicolon.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


class User(NamedTuple):
    """A route or a domain."""

    about: ObjectKey
    standing: Relation


@dataclass
class NameRow:
    hostname: str
    environment: str
    users: list[User] = field(default_factory=list)
    conflicts: list[Finding] = field(default_factory=list)
    # The namespaces of the HostnameClaims that list the name, in force or not.
    claimants: set[str] = field(default_factory=set)
    link: Link | None = None
    # Whether a claim lists the name, and no route rests on it.
    is_unused: bool = False

    @property
    def holders(self) -> list[str]:
        """Those whose routes hold it, or failing those, for whom a claim keeps it."""
        # An exempt namespace's wildcard keeps nothing from anyone.
        ways = [Relation.HOLDS] if is_wildcard(self.hostname) else [Relation.HOLDS, Relation.EXEMPT]
        holding = {one.about.namespace for one in self.users if one.standing in ways}
        if not holding and self.link and self.link.hostname == self.hostname:
            for claim in self.link.claims:
                holding |= (
                    {claim.namespace} if claim.namespace else claim.terms.shared_with.namespaces
                )
        return sorted(holding)

    @property
    def claims(self) -> list[str]:
        claims = self.link.claims if self.link else ()
        return [RESERVATION if one.kind == RESERVATION else one.reference for one in claims]

    @property
    def loans(self) -> list[Json]:
        return [loan for one in (self.link.claims if self.link else ()) for loan in loans_of(one)]

    @property
    def contact(self) -> str:
        return self.link.contact if self.link else ""

    def concerns(self, namespace: str) -> bool:
        borrowers = (one for loan in self.loans for one in loan["namespaces"])
        using = (one.about.namespace for one in self.users)
        return namespace in {*using, *self.claimants, *self.holders, *borrowers}

    def is_in(self, zone: str) -> bool:
        return self.hostname == zone or within(self.hostname, f"*.{zone}")


def rows_of(inventory: Inventory, rule: RouteRule) -> list[NameRow]:
    """Ordered by domain, so that a zone's names stand together."""
    environments = (inventory.environments or {"": inventory}).items()
    rows = (row for name, one in environments for row in _rows(one, rule, name))
    return sorted(rows, key=lambda row: (row.hostname.split(".")[::-1], row.environment))


def _rows(inventory: Inventory, rule: RouteRule, environment: str) -> list[NameRow]:
    held, namespaces = HeldNames(rule), {one.name: one for one in inventory.of_kind(NAMESPACE)}
    found = [*route_findings(inventory, held), *domain_findings(inventory, namespaces)]
    faults: dict[tuple[ObjectKey | None, str], list[Finding]] = defaultdict(list)
    for finding in (*inventory.findings, *found):
        faults[finding.about, finding.hostname].append(finding)
    known, rows = held.known(), dict[str, NameRow]()
    used: set[str] = set()

    for record in inventory.records.values():
        is_domain = record.kind == Kind.DOMAIN and record.subject
        for name in [record.subject] if is_domain else record.hostnames:
            if name not in rows:
                rows[name] = NameRow(name, environment, link=known.last_link(name))
            row, own = rows[name], faults.get((record.identity, name), [])
            row.conflicts += (one for one in own if one.severity is not Severity.UNCHECKED)
            if record.terms:
                row.is_unused = True
                row.claimants.add(record.namespace)
                continue
            standing = _standing(held, known, record, name, own)
            if standing is Relation.HOLDS and inventory.unlisted:
                standing = Relation.UNKNOWN  # A hidden object may have the name before it.
            row.users.append(User(record.identity, standing))
            if row.link and not is_domain and standing is not Relation.LOSES:
                used.update(link.hostname for link in row.link.back())
    for name in rule.reserved:
        rows.setdefault(
            name, NameRow(name, environment, link=known.last_link(name))
        ).is_unused = True
    for name in used:
        rows[name].is_unused = False
    return list(rows.values())


def _standing(
    held: HeldNames, known: Ownership, record: Record, name: str, faults: list[Finding]
) -> Relation:
    if faults:
        is_open = all(one.severity is Severity.UNCHECKED for one in faults)
        return Relation.UNKNOWN if is_open else Relation.LOSES
    if record.kind == Kind.DOMAIN:
        return Relation.HOLDS
    return (
        standing_of(known, held.facts[record], name) if record in held.facts else Relation.UNKNOWN
    )


def _cells(row: NameRow) -> Iterator[list[str]]:
    yield [row.hostname]
    yield [row.environment]
    unsure = {one.about.namespace for one in row.users if one.standing is Relation.UNKNOWN}
    yield row.holders or [f"{one} (unconfirmed)" for one in sorted(unsure)]
    yield row.claims
    yield [f"{audience(one)} ({one['prefix']})" for one in row.loans]
    yield [str(one.about) for one in row.users]
    yield [f"{one.about} ({one.rule})" for one in row.conflicts]
    yield [row.contact]


def as_table(rows: list[NameRow]) -> str:
    body = [[printable(some_of(cell)) for cell in _cells(row)] for row in rows]
    return "\n".join(table(tuple(map(str.upper, (*_COLUMNS, "contact"))), body)) or "No names."


def as_csv(rows: list[NameRow]) -> str:
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow((*_COLUMNS, "contact"))
    for row in rows:
        writer.writerow(_FORMULA.sub("'", printable(", ".join(cell))) for cell in _cells(row))
    return text.getvalue().removesuffix("\n")


def as_json(rows: list[NameRow], unseen: list[str]) -> str:
    """In ASCII, so that nothing in it can steer a terminal."""
    names = [
        {
            "hostname": row.hostname,
            "environment": row.environment or None,
            "holders": row.holders,
            "claims": row.claims,
            "contact": row.contact or None,
            "borrowers": row.loans,
            "routes": [{**about._asdict(), "standing": standing} for about, standing in row.users],
            "conflicts": [
                {**one.about._asdict(), "rule": one.rule, "message": one.message}
                for one in row.conflicts
                if one.about
            ],
            "unused": row.is_unused,
        }
        for row in rows
    ]
    return json.dumps({"names": names, "unseen": unseen}, indent=2)
