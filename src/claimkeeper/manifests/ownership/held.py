"""Entries as the holdings that the route verdict reads, changing as manifests are applied."""

from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import Any

from claimkeeper.manifests.entry import Entry
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import RESERVATION, ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import Verdict

# The API server gives every Namespace this label.
_NAME_LABEL = "kubernetes.io/metadata.name"
# Sorts after every timestamp.
_NOT_STORED = "~"


class Held:
    def __init__(self, rule: RouteRule) -> None:
        self.rule = rule
        self.labels: dict[str, Mapping[str, str]] = {}
        # The namespaces whose labels were asked for, and are not known.
        self.assumed: set[str] = set()
        self._indexes: dict[str, Index[Any]] = {}
        self._facts: dict[Entry, RouteFact] = {}
        self._entries: dict[str, Entry] = {}
        self._serial = count()

    def put(self, entry: Entry, hostnames: Collection[str]) -> None:
        """From now on it has exactly these. Its stored version is another entry, and counts too."""
        self.drop(entry)
        if not hostnames:
            return
        old, uid = entry.stored, str(next(self._serial))
        created = old.fact.created if old and old.fact else _NOT_STORED
        key = entry.key or entry.kind
        shared = (entry.namespace, f"{entry.name} {uid}", uid, 0, key, tuple(hostnames))
        fact: RouteFact
        if entry.terms is None:
            fact = RouteFact(*shared, created=created)
        else:
            fact = ClaimFact(*shared, created=created, terms=entry.terms)
        if key not in self._indexes:
            self._indexes[key] = Index[Any]()
        self._indexes[key].put(fact)
        self._facts[entry], self._entries[uid] = fact, entry

    def extend(self, entry: Entry, hostnames: Collection[str]) -> None:
        had = self._facts.get(entry)
        self.put(entry, (*had.hostnames, *hostnames) if had else hostnames)

    def drop(self, entry: Entry) -> None:
        if fact := self._facts.pop(entry, None):
            self._indexes[fact.kind].pop(fact.namespace, fact.name)
            del self._entries[fact.uid]

    def holdings(self) -> IndexedHoldings:
        """This and `known` hold until the next change."""
        return IndexedHoldings(self._indexes, self._labels_of)

    def known(self) -> Ownership:
        return Ownership(self.rule, self.holdings())

    def entry_of(self, fact: RouteFact) -> Entry:
        return self._entries[fact.uid]

    def refusing(self, found: Verdict) -> Iterator[tuple[Entry, str]]:
        """The claims that refuse a name, each with its own name that does so."""
        if found.link and not found.rival:
            for claim in found.link.claims:
                if claim.kind != RESERVATION:
                    yield self.entry_of(claim), found.link.hostname

    def _labels_of(self, namespace: str) -> Mapping[str, str]:
        if namespace not in self.labels:
            self.assumed.add(namespace)
        return {**self.labels.get(namespace, {}), _NAME_LABEL: namespace}
