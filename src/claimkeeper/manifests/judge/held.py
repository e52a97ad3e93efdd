"""Records as the holdings that the route verdict reads, changing as manifests are applied."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from claimkeeper.manifests.read.records import Record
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


class HeldNames:
    """A route's stored version is another record, and counts beside it. A claim has one version."""

    def __init__(self, rule: RouteRule) -> None:
        self.rule = rule
        self.labels: dict[str, Mapping[str, str]] = {}
        # The namespaces whose labels were asked for, and are not known.
        self.assumed: set[str] = set()
        self.facts: dict[Record, RouteFact] = {}
        self._indexes: dict[str, Index[Any]] = {}
        # In the order of their first `put`, which gives the new ones their age.
        self._uids: dict[Record, str] = {}
        self._records: dict[str, Record] = {}

    def put(self, record: Record, hostnames: Collection[str]) -> None:
        """From now on it has exactly these."""
        self.drop(record)
        if not hostnames or (asked := record.asked) is None:
            return
        uid = self._uids.setdefault(record, f"{len(self._uids):09}")
        old = record.stored and record.stored.asked
        name = f"{asked.name} {uid}"
        if isinstance(asked, ClaimFact):
            name = asked.name  # Others name it by this.
            self.drop(record.replaces or record)
        created = old.created if old else _NOT_STORED + uid
        fact = replace(asked, name=name, uid=uid, hostnames=tuple(hostnames), created=created)
        if fact.kind not in self._indexes:
            self._indexes[fact.kind] = Index[Any]()
        self._indexes[fact.kind].put(fact)
        self.facts[record], self._records[uid] = fact, record

    def names(self, record: Record) -> tuple[str, ...]:
        return self.facts[record].hostnames if record in self.facts else ()

    def drop(self, record: Record) -> None:
        if fact := self.facts.pop(record, None):
            self._indexes[fact.kind].pop(fact.namespace, fact.name)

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
            for claim in found.lenders or found.link.claims:
                if claim.kind != RESERVATION:
                    yield self.record_of(claim), found.link.hostname

    def _labels_of(self, namespace: str) -> Mapping[str, str]:
        if namespace not in self.labels:
            self.assumed.add(namespace)
        return {**self.labels.get(namespace, {}), _NAME_LABEL: namespace}
