"""What the write of a route or a claim waits for, part of the way through an apply."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import ObjectKey
from claimkeeper.rules.routes.names import above, is_wildcard
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause, Verdict, verdicts
from claimkeeper.rules.wording import quoted


class Obstacle(NamedTuple):
    # Applying any one of these may clear it. The first is the likeliest.
    waits_for: tuple[ObjectKey, ...]
    # Continues "would be refused while".
    cause: str
    # The field of the write that is refused, if it is one that has a line.
    field: str = ""


class RouteOrder:
    """A route is in the way as soon as it is sent. It helps, as a claim does, only once stored."""

    def __init__(self, inventory: Inventory, rule: RouteRule) -> None:
        self._final = inventory.records
        self._stored, self._sent = HeldNames(rule), HeldNames(rule)
        # By hostname, the claims and the routes that the files change and that are not applied yet.
        self._claims: dict[str, dict[Record, None]] = defaultdict(dict)
        self._routes: dict[str, dict[Record, None]] = defaultdict(dict)
        for write in (record for record in inventory.records.values() if record.file):
            if write.changes_claim:
                for hostname in (*write.hostnames, *(write.replaces or write).hostnames):
                    self._claims[hostname][write] = None
            for hostname in () if write.terms else write.added_hostnames:
                self._routes[hostname][write] = None

    def add(self, record: Record) -> None:
        if record.kind == NAMESPACE:
            self._stored.labels[record.name] = self._sent.labels[record.name] = record.labels or {}
        elif not record.terms:
            self._sent.put(record, record.hostnames)

    def finish(self, record: Record) -> None:
        self._stored.put(record, record.hostnames)
        if record.terms:
            self._sent.put(record, record.hostnames)
        coming = self._claims if record.terms else self._routes
        for hostname in (*record.hostnames, *(record.replaces or record).hostnames):
            coming.get(hostname, {}).pop(record, None)

    def release(self, old: Record) -> None:
        self._stored.drop(old)
        self._sent.drop(old)

    def obstacles(self, write: Record) -> Iterator[Obstacle]:
        if not write.namespace or not write.asked or not (added := write.added_hostnames):
            return
        both = (verdicts(one.known(), write.asked, added) for one in (self._stored, self._sent))
        for before, found in zip(*both, strict=True):
            names = found.hostname, *above(found.hostname)
            claims = [one for name in names for one in self._claims.get(name, ()) if one != write]
            if not found.admitted:
                yield from self._refused(write, found, claims, self._sent)
            elif not before.admitted:
                yield from self._refused(write, before, claims, self._stored)
            elif not found.holder:
                yield from self._too_early(write, found, claims)

    def _too_early(self, write: Record, found: Verdict, claims: list[Record]) -> Iterator[Obstacle]:
        """Whoever is first has the name, and the claim that was to share it comes too late."""
        if is_wildcard(name := found.hostname) and not write.terms:
            beneath = (own for one, own in self._claims.items() if name in above(one))
            claims = [*claims, *chain.from_iterable(beneath)]
        for claim in dict.fromkeys(claims):
            if claim.namespace not in ("", write.namespace) and self._bars(write, found, claim):
                cause = f"{claim.identity} is not stored, or would get that claim refused"
                yield Obstacle((claim.identity,), cause)

    def _bars(self, write: Record, found: Verdict, claim: Record) -> bool:
        assert claim.asked
        if write.terms:
            return found.cause is Cause.FREE
        self._sent.put(write, [found.hostname])
        after = verdicts(self._sent.known(), claim.asked, claim.added_hostnames)
        self._sent.drop(write)
        return not all(one.admitted for one in after)

    def _refused(
        self, write: Record, found: Verdict, claims: list[Record], held: HeldNames
    ) -> Iterator[Obstacle]:
        name = found.hostname
        # Its namespace's own route may bring consent, and any may sponsor a solver.
        solves = write.asked and write.asked.details.solver
        routes = () if write.terms else self._routes.get(name, ())
        helping = [one for one in routes if solves or one.namespace == write.namespace]
        granting = tuple(one.identity for one in (*claims, *helping))
        if found.rival is None:
            refusing = tuple(claim.identity for claim, _ in held.refusing(found))
            yield Obstacle((*granting, *refusing), _still(found))
            return
        stored = held.holdings()
        rivals = [(found.rival[0], one) for one in stored.users(found.rival[0])]
        if is_wildcard(name):
            rivals += stored.used_within(name, {write.namespace})
        for hostname, namespace in dict.fromkeys(rivals):
            for route in () if namespace == write.namespace else stored.routes(namespace, hostname):
                holder = self._final[held.record_of(route).identity]
                cause = f"{holder.identity} still holds hostname {quoted(hostname)}"
                if hostname not in holder.hostnames:
                    yield Obstacle((holder.identity, *granting), cause)
                elif holder in self._routes.get(hostname, ()) and write.terms:
                    yield Obstacle(
                        (holder.identity, *granting), f"{cause} without naming this claim"
                    )
                elif (hostname, namespace) == found.rival:
                    yield Obstacle(
                        granting, f"nothing that is stored lets it have hostname {quoted(name)}"
                    )


def _still(found: Verdict) -> str:
    hostname = f"hostname {quoted(found.hostname)}"
    if found.exposed_to:
        return f"the claim {found.exposed_to}, which it names, does not lend {hostname}"
    if found.cause is Cause.CONSENT:
        return f"its namespace has not named the stored claim that offers {hostname}"
    if found.cause is Cause.PATH:
        return f"its paths of {hostname} are not lent yet"
    if found.cause in (Cause.PUBLIC_SUFFIX, Cause.LIMIT):
        return f"the stored claims do not allow {hostname}"
    return f"{hostname} is still claimed for others"
