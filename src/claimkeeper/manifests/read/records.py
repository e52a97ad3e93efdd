"""What reading yields: a record of each object, and of each route that cannot be judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from claimkeeper.manifests.text.findings import Finding, ObjectKey, Place, Rule, Severity, Side
from claimkeeper.rules.facts import Fact, RouteFact
from claimkeeper.rules.routes import asking
from claimkeeper.rules.routes.claims import ClaimFact, Terms
from claimkeeper.rules.routes.kinds.paths import Reach
from claimkeeper.rules.takoform.holding import Added, Asked, added

NAMESPACE = "Namespace"


@dataclass(slots=True, eq=False)
class Record:
    kind: str
    namespace: str
    name: str
    file: str | None
    line: int | None
    # The canonical hostname or the drained queue; empty if there is none that can be read.
    subject: str = ""
    dead_letter: str | None = None
    tenant: str | None = None
    # For each field of the spec that can be read as a reference: the name.
    references: dict[str, str] = field(default_factory=dict)
    # Where those fields, the hostname and the tenant are written, which may be in a patch.
    places: dict[str, Place] = field(default_factory=dict)
    # For the one optional field that matters, deadLetterQueue or the tenant label. In a file: the
    # manifest does not mention it. In the cluster: an apply that does not mention it leaves it.
    keeps: bool = False
    # For a route or a claim: each hostname that it asks for, and where that is written.
    hostnames: dict[str, Place] = field(default_factory=dict)
    # For a stored domain or consumer: what the webhook and status know of it, and so rank it by.
    fact: Fact | None = None
    # For a manifest: the stored object that it replaces.
    replaces: "Record | None" = None
    # For a rendered object: its kustomization.
    kustomization: str | None = None
    # Whether the report counts it among the routes, even if it has no hostname.
    is_route: bool = False
    # For a route that is known only from a chart's values.
    is_in_values: bool = False
    # Whether it is in `default` only because nothing gives it a namespace.
    is_homeless: bool = False
    # Whether its deployer creates its namespace. For a Namespace: whether it is made in that way.
    brings_namespace: bool = False
    # The ConfigMaps and Secrets that would fill in its variables, and cannot be read.
    hidden_sources: frozenset[str] = frozenset()
    # For a route or a claim: what the route rule reads of it, with the same hostnames.
    asked: RouteFact | None = None
    # By hostname: what to write instead of a catch-all, or to confine a route to its paths.
    remedies: Mapping[str, str] = field(default_factory=dict)
    # For a stored route, if a plan is made: by host, the paths that it could borrow.
    reaches: Mapping[str, Reach] = field(default_factory=dict)
    # For a catch-all: the fields whose change is an edit. In the cluster also those that an apply
    # leaves.
    form: Mapping[tuple[str, ...], object] | None = None
    lasting_form: Mapping[tuple[str, ...], object] | None = None
    # For a route that names a claim, if more than its hostnames is yet to be filled in: how to.
    unfilled: str | None = None
    # For a claim in a file, to try in a dry run.
    spec: object = None
    # For a Namespace, if routes are judged. In the cluster also those labels that an apply leaves.
    labels: Mapping[str, str] | None = None
    lasting_labels: Mapping[str, str] | None = None

    @property
    def identity(self) -> ObjectKey:
        return ObjectKey(self.kind, self.namespace, self.name)

    def place(self, of: str = "") -> Place:
        file, line = self.places.get(of, (self.file, None))
        return Place(file, line or self.line)

    def repeats(self, other: "Record") -> bool:
        """Whether both are one manifest, which has come the same way twice."""
        mine, its = (
            (one.identity, one.place(), one.subject, one.dead_letter, one.tenant, one.asked)
            for one in (self, other)
        )
        return mine == its

    @property
    def stored(self) -> "Record | None":
        """This object as the cluster has it now."""
        return self if self.file is None else self.replaces

    @property
    def adds(self) -> Added:
        """Which of the names that it asks for the cluster does not have yet."""
        old = self.stored
        return added(
            Asked(old.subject, old.dead_letter) if old else None,
            Asked(self.subject, self.dead_letter),
        )

    @property
    def terms(self) -> Terms | None:
        """For a claim, and nothing else."""
        return self.asked.terms if isinstance(self.asked, ClaimFact) else None

    @property
    def added_hostnames(self) -> list[str]:
        """Those on which admission would judge this write."""
        if self.asked is None or self.file is None:
            return []
        if (old := self.replaces) is None:
            return asking.added(None, self.asked)
        edited = {**(old.lasting_form or {}), **(self.form or {})} != old.form
        return asking.added(old.asked, self.asked, edited=edited)

    @property
    def changes_claim(self) -> bool:
        """Whether this is a claim that the cluster does not have in this form."""
        old = self.stored
        is_same = old and (old.terms, old.hostnames.keys()) == (self.terms, self.hostnames.keys())
        return self.terms is not None and (not is_same or bool(self.added_hostnames))

    @property
    def moves(self) -> bool:
        """Whether this is a manifest that changes the tenant of a stored Namespace."""
        return self.replaces is not None and self.replaces.tenant != self.tenant

    def error(self, rule: Rule, of: str, message: str, *sides: Side) -> Finding:
        name = self.subject if rule in (Rule.HOSTNAME, Rule.NO_TENANT) else ""
        return Finding(
            Severity.ERROR, rule, self.place(of), message, self.identity, sides, hostname=name
        )


class Why(StrEnum):
    """The values are part of the JSON output."""

    OTHER_KIND = "other-kind"
    HELM_VALUES = "helm-values"
    UNUSED_VALUES = "unused-values"
    NOT_RENDERED = "not-rendered"
    REMOTE_BASE = "remote-base"
    OPEN_DEPLOYER = "open-deployer"
    UNREAD_FOLDER = "unread-folder"
    EMBEDDED = "embedded"
    NO_NAMESPACE = "no-namespace"
    VARIABLE = "variable"
    UNREADABLE = "unreadable"
    REPLACED = "replaced"


class Unjudged(NamedTuple):
    """One route."""

    why: Why
    kind: str
    place: Place
