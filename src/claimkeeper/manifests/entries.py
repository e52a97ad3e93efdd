"""Reads objects, from a file or the cluster, into entries, and finds the faults of each."""

from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, cast
from unicodedata import normalize

from claimkeeper.manifests import schema, templates
from claimkeeper.manifests.documents import Document, Map
from claimkeeper.manifests.entry import Entry as Entry
from claimkeeper.manifests.fields import dig as dig
from claimkeeper.manifests.fields import objects_in
from claimkeeper.manifests.findings import Finding, Place, Rule, Severity
from claimkeeper.manifests.ownership import contents
from claimkeeper.manifests.ownership.reader import NAMESPACE as NAMESPACE
from claimkeeper.manifests.ownership.reader import RouteReader, name_in
from claimkeeper.manifests.repository.chart_values import RELEASE, RELEASE_GROUP
from claimkeeper.manifests.repository.near_misses import route_meant
from claimkeeper.manifests.spelling import intended
from claimkeeper.rules import wording
from claimkeeper.rules.routes.kinds.catalogue import route_source
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.sources import Field
from claimkeeper.rules.takoform.holding import (
    HOLDING_KINDS,
    Asked,
    asked_by,
    references,
)
from claimkeeper.rules.takoform.hostnames import InvalidHostname
from claimkeeper.rules.takoform.kinds import API_VERSION, GROUP, Kind
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.rules.wording import quoted

_KINDS = {kind.lower(): kind for kind in (*Kind, NAMESPACE)}
_PLAIN = RouteRule()


class Respelling(NamedTuple):
    """A hostname to rewrite, between two offsets of its file's text."""

    start: int
    end: int
    old: str
    new: str
    finding: Finding


def optional_field(kind: str, tenancy: Tenancy) -> schema.Path:
    return (
        ("metadata", "labels", tenancy.label) if kind == NAMESPACE else ("spec", "deadLetterQueue")
    )


class Reader(RouteReader):
    """Collects the objects of one file, or without a file, of the cluster."""

    def __init__(
        self,
        file: str | None,
        default_namespace: str,
        tenancy: Tenancy,
        *,
        routes: bool = False,
        rule: RouteRule | None = None,
    ) -> None:
        super().__init__(file, default_namespace, rule or _PLAIN)
        self._tenancy, self._routes = tenancy, routes
        self.respellings: list[Respelling] = []
        self.passed_over = 0

    def document(self, document: Document) -> None:
        before = len(self.entries)
        for body, version, kind in objects_in(document.value):
            self._object(body, version, kind)
        ours = self.entries[before:]
        if ours and isinstance(document.value, list):
            message = "kubectl does not read a bare list; put it under `items` of a v1 List"
            self._say(Rule.SCHEMA, ours[0].place(), message)
        for key, line in document.repeated:
            # A second `kind` may have hidden one of our objects behind a foreign one.
            if ours or key == "kind":
                remedy = "remove one, or put a --- line between two objects"
                message = f"the key {quoted(key)} is repeated, and the last one counts; {remedy}"
                place = Place(self._file, line)
                self._say(Rule.REPEATED_KEY, place, message, severity=Severity.WARNING)

    def _object(self, body: Map, version: object, named: object) -> None:
        """A slip in `apiVersion` or `kind` must not make an object pass as a foreign one."""
        if self._routes and (
            source := route_source(name_in(version), name_in(named), self._rule.kinds)
        ):
            self.add_route(source, body)
            return
        if self._rule.strict and (source := contents.claim_meant(name_in(version), name_in(named))):
            about = self.add_claim(source, body).identity
            for path, message in contents.kind_faults(source, version, named):
                self._fault(body, path, message, about)
            return
        if self._rule.strict and named == RELEASE and name_in(version).startswith(RELEASE_GROUP):
            self.passed_over += self.add_release(body) is None
            return
        spelled = (
            normalize("NFKC", named[:100]).strip(" .").lower() if isinstance(named, str) else ""
        )
        # A file of settings may have a `kind: namespace` of its own.
        kind = _KINDS.get(spelled) if version or "metadata" in body else None
        group = version.rpartition("/")[0] if isinstance(version, str) else ""
        if kind == NAMESPACE and not group and not self._names_tenant(body):
            # All that it says is that the namespace exists, so its faults are not ours to report.
            if schema.is_namespace_name(name_in(dig(body, "metadata", "name"))):
                self.add(kind, body)
            else:
                self.passed_over += 1
        elif kind and (not group or (kind != NAMESPACE and "takoform" in group.lower())):
            about = self.add(kind, body).identity
            served = "v1" if kind == NAMESPACE else API_VERSION
            for key, written, right in (("apiVersion", version, served), ("kind", named, kind)):
                if written != right:
                    message = f"the cluster serves no such {key}; write {key}: {right}"
                    self._fault(body, (key,), message, about)
        elif group == GROUP and not spelled:
            message = f"kind is required; write one of {', '.join(Kind)}"
            self._say(Rule.SCHEMA, self._place(body, ()), message)
        else:
            self.passed_over += 1
            # Both groups have other kinds too, so a near miss is only suspect.
            if (group == GROUP or version == "v1") and (near := nearest_kind(spelled)):
                message = f"kind {quoted(str(named))} is passed over; did you mean {near}?"
                place = self._place(body, ("kind",))
                self._say(Rule.UNKNOWN_KIND, place, message, severity=Severity.WARNING)
            elif self._routes and (meant := route_meant(name_in(version), name_in(named))):
                written = f"kind {quoted(name_in(named))} in {quoted(name_in(version))}"
                message = f"{written} is passed over; did you mean {meant.kind} in {meant.group}?"
                place = self._place(body, ("kind",))
                self._say(Rule.UNKNOWN_KIND, place, message, severity=Severity.WARNING)
            elif group == GROUP and templates.remedy(named):
                self._fault(body, ("kind",), "", None)

    def add(self, named: str, body: dict[str, Any]) -> Entry:
        """Whatever can be read of a faulty object takes part, so that all findings come at once."""
        kind = None if named == NAMESPACE else Kind(named)
        entry = self._entry(str(named), body)
        faults: list[schema.Fault] = []
        if self._file and (kind or self._names_tenant(body)):
            faults += islice(schema.envelope_faults(kind, body), schema.MAX_FAULTS)
        if kind:
            faults += schema.spec_faults(kind, body, stored=self._file is None)
        for path, message in faults:
            self._fault(body, path, message, entry.identity)

        optional = optional_field(named, self._tenancy)
        entry.keeps = optional[-1] not in getattr(dig(body, *optional[:-1]), "places", ())
        if kind is None:
            label = dig(body, *optional)
            labels = None if label is None else {self._tenancy.label: name_in(label)}
            entry.tenant = self._tenancy.tenant_of(labels)
            self._mark(entry, "tenant", body, optional)
            if self._rule.strict and isinstance(every := dig(body, *optional[:-1]), dict):
                entry.labels = {key: name_in(value) for key, value in every.items()}
        elif kind in HOLDING_KINDS:
            self._references(entry, body, Kind(kind), {path for path, _ in faults})
        if kind is Kind.DOMAIN and isinstance(dig(body, "spec", "hostname"), str):
            self._hostname(entry, body)
        elif kind is Kind.CONSUMER and "queue" in entry.references:
            entry.subject, dead_letter = cast(Asked, asked_by(Kind.CONSUMER, body["spec"]))
            entry.dead_letter = dead_letter if "deadLetterQueue" in entry.references else None
        return entry

    def _names_tenant(self, body: dict[str, Any]) -> bool:
        labels = dig(body, "metadata", "labels")
        has_label = isinstance(labels, dict) and self._tenancy.label in labels
        return not self._tenancy.single and (has_label or templates.remedy(labels) is not None)

    def _references(
        self, entry: Entry, body: dict[str, Any], kind: Kind, faulty: set[Field]
    ) -> None:
        for key, name in references(kind, body.get("spec")).items():
            if (path := ("spec", key, "name")) not in faulty:
                entry.references[key] = name
                self._mark(entry, key, body, path)

    def _hostname(self, entry: Entry, body: dict[str, Any]) -> None:
        spec, path = body["spec"], ("spec", "hostname")
        spelling = spec["hostname"]
        self._mark(entry, "hostname", body, path)
        try:
            # The server refuses a U-label. Here it claims the A-label that --fix would write.
            meant = spec if spelling.isascii() else {**spec, "hostname": intended(spelling)}
            entry.subject, _ = cast(Asked, asked_by(Kind.DOMAIN, meant))
        except InvalidHostname as error:
            self._fault(body, path, str(error), entry.identity)
            return
        if entry.subject != spelling:
            message = wording.not_canonical(spelling, entry.subject)
            finding = self._say(Rule.CANONICAL, entry.place("hostname"), message, entry.identity)
            if span := self._hostname_span(body):
                self.respellings.append(Respelling(*span, spelling, entry.subject, finding))

    def _hostname_span(self, body: dict[str, Any]) -> tuple[int, int] | None:
        spec = body["spec"]
        return spec.places["hostname"][1:] if isinstance(spec, Map) else None


@lru_cache(maxsize=1024)
def nearest_kind(spelled: str) -> str | None:
    """The kind that a lower-case name is, or nearly is."""
    return next((_KINDS[near] for near in get_close_matches(spelled, _KINDS, 1, 0.85)), None)
