"""The objects to judge: those of the files, perhaps laid over those of the cluster."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from claimkeeper.manifests.entries import NAMESPACE, Entry
from claimkeeper.manifests.environments import environments, judged_apart
from claimkeeper.manifests.findings import Finding, Identity, Rule, Severity, Side
from claimkeeper.manifests.reading import Reading
from claimkeeper.manifests.relevance import Relevance
from claimkeeper.manifests.repository.unjudged import Unjudged
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy


@dataclass
class Inventory:
    tenancy: Tenancy
    # Stored objects first, then the files' in their order. `ranking` decides who keeps a claim.
    entries: dict[Identity, Entry] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: int = 0
    passed_over: int = 0
    with_cluster: bool = False
    # Kinds that the cluster would not list in full, so that an object's absence proves nothing.
    unlisted: set[str] = field(default_factory=set)
    # For those kinds: each kind and namespace that could be listed all the same.
    listed: set[tuple[str, str]] = field(default_factory=set)
    # Objects whose verdict came from the webhook or from status, because their rivals are hidden.
    answered: set[Identity] = field(default_factory=set)
    strict_references: bool = False
    # None leaves routes out.
    route_rule: RouteRule | None = None
    # The one namespace that an audit reports on.
    only: str | None = None
    # Where overlays may be meant for different clusters: by name, what each would deploy.
    environments: dict[str, "Inventory"] = field(default_factory=dict)
    # Routes in the files that are no entries.
    unjudged: list[Unjudged] = field(default_factory=list)
    # The hostnames of each object that the webhook admitted in a dry run.
    admitted: set[tuple[Identity, str]] = field(default_factory=set)

    @property
    def is_audit(self) -> bool:
        return self.with_cluster and not self.files

    def each_environment(self) -> list["Inventory"]:
        return list(self.environments.values()) or [self]

    def count(self) -> int:
        """The objects that the report covers."""
        every = {one for environment in self.each_environment() for one in environment.entries}
        return sum(map(self.covers, every))

    def covers(self, about: Identity | None) -> bool:
        return not self.only or not about or self.only == (about.namespace or about.name)

    def sees(self, kind: str, namespace: str) -> bool:
        """Whether an object of that kind that is absent from that namespace does not exist."""
        return kind not in self.unlisted or (kind, namespace) in self.listed

    def read(
        self,
        paths: Sequence[str],
        default_namespace: str,
        exclude: Sequence[str] = (),
        *,
        fix: bool = False,
    ) -> None:
        relevance = Relevance(
            self.tenancy, routes=self.route_rule is not None, rule=self.route_rule
        )
        reading = Reading(relevance, default_namespace, fix=fix)
        batches = list(reading.batches(paths, exclude))
        self.files += reading.files
        self.passed_over += sum(batch.reader.passed_over for batch in batches)
        self.findings += reading.findings
        self.unjudged += reading.unjudged
        self.notes += reading.notes()
        for name, own in environments(batches).items():
            self.environments[name] = environment = replace(
                self,
                entries={identity: copy(entry) for identity, entry in self.entries.items()},
                findings=[],
                notes=[],
                unlisted=set(),
                listed=set(),
                answered=set(),
                admitted=set(),
                environments={},
            )
            for reader, _ in own:
                environment.findings += reader.findings
                for entry in reader.entries:
                    environment._add(copy(entry))
        for reader, _ in batches:
            self.findings += reader.findings
            for entry in () if self.environments else reader.entries:
                self._add(entry)
        if self.environments:
            self.notes.append(judged_apart(self.environments))

    def lay_over(self, stored: Iterable[Entry], findings: Iterable[Finding]) -> None:
        """Puts the cluster's objects, oldest first, under the files' objects."""
        self.with_cluster = True
        self.findings += (one for one in findings if one.about not in self.entries)
        result = {}
        for old in stored:
            new = self.entries.get(old.identity, old)
            if new is not old:
                new.replaces = old
                if old.lasting_labels:
                    new.labels = {**old.lasting_labels, **(new.labels or {})}
            if new.keeps and old.keeps:
                new.tenant, new.dead_letter = old.tenant, old.dead_letter
            if not any(new.adds):
                result[old.identity] = new
        self.entries = result | self.entries

    def of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.kind == kind]

    def _add(self, entry: Entry) -> None:
        identity = entry.identity
        earlier = self.entries.pop(identity, None)
        self.entries[identity] = entry
        # Applications that share a namespace often each carry its manifest.
        if earlier and (entry.kind != NAMESPACE or earlier.tenant != entry.tenant):
            message = "is defined twice, and only this later one is judged; rename or remove one"
            side = Side(earlier.place(), identity, "is first defined here")
            self.findings.append(
                Finding(
                    Severity.WARNING,
                    Rule.REPEATED_OBJECT,
                    entry.place(),
                    message,
                    identity,
                    (side,),
                )
            )
