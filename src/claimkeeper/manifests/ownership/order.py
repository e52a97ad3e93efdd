"""Routes and claims part of the way through an apply, and what each write has to wait for."""

from collections import defaultdict
from collections.abc import Iterator

from claimkeeper.manifests.entries import NAMESPACE
from claimkeeper.manifests.entry import Entry
from claimkeeper.manifests.findings import Identity
from claimkeeper.manifests.inventory import Inventory
from claimkeeper.manifests.ownership.held import Held
from claimkeeper.rules.routes.names import above, is_wildcard
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Cause, Verdict, verdict
from claimkeeper.rules.wording import quoted

# Applying any one of these objects may clear it, and the rest of "would be refused while".
_Wait = tuple[tuple[Identity, ...], str]


class RouteOrder:
    """A route is in the way as soon as it is sent, and a claim grants only once it is stored."""

    def __init__(self, inventory: Inventory, rule: RouteRule) -> None:
        self._final, self._held = inventory.entries, Held(rule)
        writes = [entry for entry in inventory.entries.values() if entry.file]
        self._added = {name for write in writes for name in write.added_hostnames}
        # By hostname, the claims that the files change and that are not applied yet.
        self._coming: dict[str, dict[Entry, None]] = defaultdict(dict)
        for claim in (write for write in writes if write.changes_claim):
            for hostname in (*claim.hostnames, *(claim.replaces or claim).hostnames):
                self._coming[hostname][claim] = None

    def add(self, entry: Entry) -> None:
        if entry.kind == NAMESPACE:
            self._held.labels[entry.name] = entry.labels or {}
        elif entry.hostnames and entry.terms is None:
            strict = self._held.rule.strict
            self._held.put(entry, [one for one in entry.hostnames if strict or one in self._added])

    def finish(self, entry: Entry) -> None:
        if entry.terms is not None:
            self._held.put(entry, entry.hostnames)
            for hostname in (*entry.hostnames, *(entry.replaces or entry).hostnames):
                self._coming[hostname].pop(entry, None)

    def release(self, old: Entry) -> None:
        self._held.drop(old)

    def waits(self, write: Entry) -> Iterator[_Wait]:
        if not write.namespace or not (added := write.added_hostnames):
            return
        known = self._held.known()
        for hostname in added:
            found = verdict(known, write.namespace, hostname, as_claim=write.terms is not None)
            claims = [
                claim
                for name in (hostname, *above(hostname))
                for claim in self._coming.get(name, ())
                if claim is not write
            ]
            if not found.admitted:
                yield from self._refused(write, found, claims)
            elif found.cause is Cause.FREE and not found.held:
                # Whoever is first has the name, and the claim that was to share it comes too late.
                for claim in claims:
                    if claim.namespace not in ("", write.namespace):
                        cause = f"{claim.identity} is not stored, or would get that claim refused"
                        yield (claim.identity,), cause

    def _refused(self, write: Entry, found: Verdict, claims: list[Entry]) -> Iterator[_Wait]:
        granting, name = tuple(claim.identity for claim in claims), found.hostname
        if found.rival is None:
            refusing = tuple(claim.identity for claim, _ in self._held.refusing(found))
            yield (*granting, *refusing), f"hostname {quoted(name)} is still claimed for others"
            return
        stored, own = self._held.holdings(), self._held.rule.exempt | {write.namespace}
        rivals = [(found.rival[0], one) for one in stored.users(found.rival[0]) if one not in own]
        if self._held.rule.strict and is_wildcard(name):
            rivals += stored.used_within(name, own)
        for hostname, namespace in dict.fromkeys(rivals):
            for route in stored.routes(namespace, hostname):
                holder = self._held.entry_of(route).identity
                if hostname not in self._final[holder].hostnames:
                    yield (holder, *granting), f"{holder} still holds hostname {quoted(hostname)}"
                else:
                    yield granting, f"no stored claim lets it have hostname {quoted(name)}"
