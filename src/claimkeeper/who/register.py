"""What `list` shows: each name with all who have it, by the reading and the findings of `check`."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from claimkeeper.kube.client import Json
from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.routes import route_findings
from claimkeeper.manifests.judge.takoform import domain_findings
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import Finding, ObjectKey, Severity, printable, some_of
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import RESERVATION, Audience, ClaimFact, LabelsOf
from claimkeeper.rules.routes.names import is_wildcard, within
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.who.answer import Relation, audience, loans_of, shown, table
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
    # Those that decide on the name.
    claims: Sequence[ClaimFact]
    labels: LabelsOf
    users: list[User] = field(default_factory=list)
    conflicts: list[Finding] = field(default_factory=list)
    # The namespaces of the HostnameClaims that list the name, in force or not.
    claimants: set[str] = field(default_factory=set)
    # Whether a claim lists the name, and no route rests on it.
    is_unused: bool = False

    @property
    def listing(self) -> list[ClaimFact]:
        return [one for one in self.claims if self.hostname in one.hostnames]

    @property
    def holders(self) -> list[str]:
        """Those whose routes hold it, or failing those, for whom a claim keeps it."""
        # An exempt namespace's wildcard keeps nothing from anyone.
        ways = [Relation.HOLDS] if is_wildcard(self.hostname) else [Relation.HOLDS, Relation.EXEMPT]
        holding = {one.about.namespace for one in self.users if one.standing in ways}
        for claim in () if holding else self.listing:
            holding |= {claim.namespace} if claim.namespace else claim.terms.shared_with.namespaces
        return sorted(holding)

    @property
    def references(self) -> list[str]:
        return [RESERVATION if one.kind == RESERVATION else one.reference for one in self.claims]

    @property
    def borrowers(self) -> list[Json]:
        """Those with whom a HostnameClaim shares the whole host have the prefix `/`."""
        shares = (one.terms.shared_with for one in self.claims if one.namespace)
        whole = [{"prefix": "/", **shown(one)} for one in shares if one != Audience()]
        return whole + [loan for one in self.claims for loan in loans_of(one)]

    @property
    def contact(self) -> str:
        return next((one.terms.contact for one in self.claims if one.terms.contact), "")

    def concerns(self, namespace: str) -> bool:
        if namespace in {*self.claimants, *(one.about.namespace for one in self.users)}:
            return True
        return any(
            one.has_member(namespace, self.labels) or one.lent_to(namespace, self.labels)
            for one in self.listing
        )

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
    known, rows, used = held.known(), dict[str, NameRow](), set[str]()

    def row_of(name: str) -> NameRow:
        if name not in rows:
            claims = link.claims if (link := known.last_link(name)) else ()
            rows[name] = NameRow(name, environment, claims, known.holdings.labels)
        return rows[name]

    for record in inventory.records.values():
        is_domain = record.kind == Kind.DOMAIN and record.subject
        for name in [record.subject] if is_domain else record.hostnames:
            row, own = row_of(name), faults.get((record.identity, name), [])
            row.conflicts += (one for one in own if one.severity is not Severity.UNCHECKED)
            if record.terms:
                row.claimants.add(record.namespace)
                continue
            standing = _standing(held, known, record, name, own)
            if standing is Relation.HOLDS and inventory.unlisted:
                standing = Relation.UNKNOWN  # A hidden object may have the name before it.
            row.users.append(User(record.identity, standing))
            if not is_domain and standing is not Relation.LOSES:
                used.update(link.hostname for link in known.chain(name))
    for name in (*rule.reserved, *(name for name, row in rows.items() if row.claimants)):
        row_of(name).is_unused = name not in used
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
    members = (one.terms.shared_with for one in row.listing)
    selected = [audience(shown(one)) for one in members if one.selector is not None]
    yield row.holders or [f"{one} (unconfirmed)" for one in sorted(unsure)] or selected
    yield row.references
    yield [f"{audience(one)} ({one['prefix']})" for one in row.borrowers]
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
            "claims": row.references,
            "contact": row.contact or None,
            "borrowers": row.borrowers,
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
