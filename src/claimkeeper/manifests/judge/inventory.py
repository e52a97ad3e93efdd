"""The objects to judge: those of the files, perhaps laid over those of the cluster."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from claimkeeper.manifests.read.records import NAMESPACE, Record, Unjudged, Why
from claimkeeper.manifests.read.relevance import Relevance
from claimkeeper.manifests.read.schema import is_namespace_name
from claimkeeper.manifests.repository.environments import environments, judged_apart
from claimkeeper.manifests.repository.omissions import doubtful
from claimkeeper.manifests.repository.reading import Reading
from claimkeeper.manifests.text.findings import (
    Finding,
    ObjectKey,
    Rule,
    Severity,
    Side,
    several,
    some_of,
)
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy

_PIPE = "pipe `helm template` to this command with the path `-` added, and --exclude this file"
_WORDS = {
    Why.OTHER_KIND: (
        "of a kind that these settings do not read ({kinds})",
        "--route-extra-kind adds one",
    ),
    Why.HELM_VALUES: (
        "from a chart that is not in the repository, or from values that are not",
        f"keep both in the repository, or {_PIPE}",
    ),
    Why.UNUSED_VALUES: (
        "in values that no release in the input uses",
        f"add the release to the input, or {_PIPE}",
    ),
    Why.NOT_RENDERED: (
        "in a kustomization or a chart that cannot be rendered",
        "its finding says why",
    ),
    Why.REMOTE_BASE: ("or more that a remote base may hold", "its finding says why"),
    Why.OPEN_DEPLOYER: (
        "or more from a deployer whose path or template cannot be filled in",
        "add what gives its parameters to the input, and for Go templates put helm on PATH",
    ),
    Why.UNREAD_FOLDER: (
        "or more in a deployer's folder, which is hidden or outside the paths given",
        "add that folder to the command, or --exclude it",
    ),
    Why.EMBEDDED: (
        "or more that an object of another kind makes ({kinds})",
        "pipe what it makes to this command with the path `-` added, and --exclude this file",
    ),
    Why.NO_NAMESPACE: (
        "with a hostname in common, to which nothing gives a namespace",
        "add what deploys them to the input, or name their one namespace with -n",
    ),
    Why.VARIABLE: (
        "with a variable in common, which different sources that cannot be read fill in",
        "add those ConfigMaps or Secrets to the input, decrypted",
    ),
    Why.UNREADABLE: ("that cannot be read, or not in full", "render or correct each file"),
    Why.REPLACED: (
        "with the namespace and name of a later one",
        "rename or remove one, or check each cluster's folder in a run of its own",
    ),
}


@dataclass
class Inventory:
    tenancy: Tenancy
    # Stored objects first, then the files' in their order. Each rule ranks them for itself.
    records: dict[ObjectKey, Record] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: int = 0
    passed_over: int = 0
    with_cluster: bool = False
    # The cluster's objects as they are now, oldest first.
    stored: Sequence[Record] = ()
    # Kinds that the cluster would not list in full, so that an object's absence proves nothing.
    unlisted: set[str] = field(default_factory=set)
    # For those kinds: each kind and namespace that could be listed all the same.
    listed: set[tuple[str, str]] = field(default_factory=set)
    # Objects whose verdict came from the webhook or from status, because their rivals are hidden.
    answered: set[ObjectKey] = field(default_factory=set)
    strict_references: bool = False
    # None leaves routes out.
    route_rule: RouteRule | None = None
    # Whether to read the paths of every stored route, and not only of the borrowers.
    for_plan: bool = False
    # The one namespace that an audit reports on.
    only: str | None = None
    # Where overlays may be meant for different clusters: by name, what each would deploy. They
    # share this one's notes, and what it knows to be unlisted.
    environments: dict[str, "Inventory"] = field(default_factory=dict)
    # Routes in the files that are no records.
    unjudged: list[Unjudged] = field(default_factory=list)
    # The hostnames of each object that the webhook admitted in a dry run.
    admitted: set[tuple[ObjectKey, str]] = field(default_factory=set)

    @property
    def is_audit(self) -> bool:
        return self.with_cluster and not self.files

    def each_environment(self) -> list["Inventory"]:
        return list(self.environments.values()) or [self]

    def namespaces(self) -> set[str]:
        """Those that the objects are in, or are, and that can go into a URL."""
        keys = (one for environment in self.each_environment() for one in environment.records)
        names = {one.name if one.kind == NAMESPACE else one.namespace for one in keys}
        return set(filter(is_namespace_name, names))

    def count(self) -> int:
        """The objects that the report covers."""
        every = {one for environment in self.each_environment() for one in environment.records}
        return sum(map(self.covers, every))

    def covers(self, about: ObjectKey | None) -> bool:
        return not self.only or not about or self.only == (about.namespace or about.name)

    def sees(self, kind: str, namespace: str) -> bool:
        """Whether an object of that kind that is absent from that namespace does not exist."""
        return kind not in self.unlisted or (kind, namespace) in self.listed

    def read(
        self,
        paths: Sequence[str],
        namespace: str | None,
        exclude: Sequence[str] = (),
        *,
        fix: bool = False,
        fetch: bool = False,
    ) -> None:
        """`namespace` is for manifests that name none. `fetch` allows remote bases."""
        reading = Reading(Relevance(self.tenancy, self.route_rule), namespace)
        batches = reading.batches(paths, exclude, fix=fix, fetch=fetch)
        self.files += reading.files
        self.passed_over += sum(batch.reader.passed_over for batch in batches)
        self.findings += reading.findings
        self.unjudged += reading.unjudged
        self.notes += reading.notes()
        for name, own in environments(batches).items():
            self.environments[name] = environment = replace(
                self,
                records={identity: copy(record) for identity, record in self.records.items()},
                findings=[one for batch in own for one in batch.reader.findings],
                answered=set(),
                admitted=set(),
                environments={},
            )
            environment._add_all([copy(one) for batch in own for one in batch.reader.records])
        self.findings += (one for batch in batches for one in batch.reader.findings)
        if self.environments:
            self.notes.append(judged_apart(self.environments))
        else:
            self._add_all([one for batch in batches for one in batch.reader.records])

    def lay_over(self, stored: Sequence[Record], findings: Iterable[Finding]) -> None:
        """Puts the cluster's objects, oldest first, under the files' objects."""
        self.with_cluster, self.stored = True, stored
        self.findings += (one for one in findings if one.about not in self.records)
        result = {}
        for old in stored:
            new = self.records.get(old.identity, old)
            if new is not old:
                new.replaces = old
                if old.lasting_labels:
                    new.labels = {**old.lasting_labels, **(new.labels or {})}
            if new.keeps and old.keeps:
                new.tenant, new.dead_letter = old.tenant, old.dead_letter
            if not any(new.adds):
                result[old.identity] = new
        self.records = result | self.records

    def of_kind(self, kind: str) -> list[Record]:
        return [record for record in self.records.values() if record.kind == kind]

    def _add_all(self, records: list[Record]) -> None:
        doubts = doubtful(records)
        for record in records:
            if why := doubts.get(record):
                self.unjudged.append(Unjudged(why, record.kind, record.place()))
                record.is_route = False
            if why is not Why.VARIABLE:
                self._add(record)

    def _add(self, record: Record) -> None:
        identity = record.identity
        earlier = self.records.pop(identity, None)
        self.records[identity] = record
        if not earlier:
            return
        if record.kind == NAMESPACE and (record.brings_namespace or earlier.brings_namespace):
            # Argo CD adds its labels to those of a manifest, which has the last word.
            under, over = (record, earlier) if record.brings_namespace else (earlier, record)
            over.labels = {**(under.labels or {}), **(over.labels or {})}
            if over.tenant is None:
                over.tenant, over.places = under.tenant, under.places
            self.records[identity] = over
        # Applications that share a namespace often each carry its manifest.
        elif earlier.tenant != record.tenant or not (
            record.kind == NAMESPACE or record.repeats(earlier)
        ):
            if earlier.is_route and earlier.hostnames.keys() - record.hostnames.keys():
                self.unjudged.append(Unjudged(Why.REPLACED, earlier.kind, earlier.place()))
            message = "is defined twice, and only this later one is judged; rename or remove one"
            side = Side(earlier.place(), identity, "is first defined here")
            finding = record.error(Rule.REPEATED_OBJECT, "", message, side)
            self.findings.append(finding._replace(severity=Severity.WARNING))


class RouteCount:
    """The routes that were judged, and why not the rest. Each counts once over environments."""

    def __init__(self, inventory: Inventory) -> None:
        routes = {
            identity: record
            for environment in inventory.each_environment()
            for identity, record in environment.records.items()
            if record.is_route and inventory.covers(identity)
        }
        self.unjudged = list(dict.fromkeys(inventory.unjudged))
        # What could not be checked, and is more than a route that is counted here.
        self.other_unchecked = 0
        every = set(routes)
        for finding in (one for one in inventory.findings if one.severity is Severity.UNCHECKED):
            if (about := finding.about) and routes.pop(about, None):
                self.unjudged.append(Unjudged(Why.UNREADABLE, about.kind, finding.place))
            self.other_unchecked += about not in every and not finding.hides_only_routes
        self.judged = len(routes)
        self.with_variables = sum(
            any("${" in hostname for hostname in record.hostnames) for record in routes.values()
        )

    def lines(self) -> Iterator[str]:
        for why in _WORDS:
            if own := [one for one in self.unjudged if one.why is why]:
                yield explained(own)
        if self.with_variables:
            yield (
                f"judged as written: {several(self.with_variables, 'route')} with a variable in a "
                "hostname, which equals only the same text"
            )


def explained(routes: Sequence[Unjudged]) -> str:
    """Where they are, why they are not judged, and the cure. All have one reason."""
    cause, remedy = _WORDS[routes[0].why]
    said = cause.format(kinds=some_of(one.kind for one in routes))
    places = some_of(str(one.place) for one in routes)
    return f"not judged: {several(len(routes), 'route')} {said}: {places}; {remedy}"
