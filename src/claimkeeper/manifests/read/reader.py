"""Reads objects, from a file or the cluster, into records, and finds the faults of each."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, cast
from unicodedata import normalize

from claimkeeper.manifests.read import asking, schema
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.read.relevance import KIND_NAMES, claim_meant, nearest_kind, route_meant
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.documents import Document, Map
from claimkeeper.manifests.text.fields import dig, line_of, objects_in, value_at
from claimkeeper.manifests.text.findings import Finding, ObjectKey, Place, Rule, Severity
from claimkeeper.rules import wording
from claimkeeper.rules.routes.asking import read_route
from claimkeeper.rules.routes.claims import (
    CLAIM_GROUP,
    CLAIM_VERSION,
    CLAIMS_ANNOTATION,
    CLUSTER_CLAIMS,
    to_claim,
)
from claimkeeper.rules.routes.kinds.catalogue import is_plain_service, route_source
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.sources import Field
from claimkeeper.rules.takoform.holding import HOLDING_KINDS, Asked, asked_by, references
from claimkeeper.rules.takoform.hostnames import InvalidHostname
from claimkeeper.rules.takoform.kinds import API_VERSION, GROUP, Kind
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.rules.wording import quoted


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


class RecordReader:
    """Collects the objects of one file, or without a file, of the cluster."""

    def __init__(
        self, file: str | None, default_namespace: str, tenancy: Tenancy, rule: RouteRule | None
    ) -> None:
        """Without a rule, routes and claims are passed over."""
        self._file, self._default, self._tenancy = file, default_namespace, tenancy
        self._route_kinds = rule.kinds if rule else ()
        self.records: list[Record] = []
        self.findings: list[Finding] = []
        self.respellings: list[Respelling] = []
        self.passed_over = 0

    def document(self, document: Document) -> None:
        before = len(self.records)
        for body, version, kind in objects_in(document.value):
            self._object(body, version, kind)
        ours = self.records[before:]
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
        if self._route_kinds and self._route_or_claim(body, version, named):
            return
        spelled = (
            normalize("NFKC", named[:100]).strip(" .").lower() if isinstance(named, str) else ""
        )
        # A file of settings may have a `kind: namespace` of its own.
        kind = KIND_NAMES.get(spelled) if version or "metadata" in body else None
        group = version.rpartition("/")[0] if isinstance(version, str) else ""
        if kind == NAMESPACE and not group and not self._names_tenant(body):
            # All that it says is that the namespace exists, so its faults are not ours to report.
            if schema.is_namespace_name(_name_in(dig(body, "metadata", "name"))):
                self.add(kind, body)
            else:
                self.passed_over += 1
        elif kind and (not group or (kind != NAMESPACE and "takoform" in group.lower())):
            about = self.add(kind, body).identity
            served = "v1" if kind == NAMESPACE else API_VERSION
            self._faults(body, schema.kind_faults((version, named), (served, kind)), about)
        elif group == GROUP and not spelled:
            message = f"kind is required; write one of {', '.join(Kind)}"
            self._say(Rule.SCHEMA, self._place(body, ()), message)
        else:
            self.passed_over += 1
            # Both groups have other kinds too, so a near miss is only suspect.
            if (group == GROUP or version == "v1") and (near := nearest_kind(spelled)):
                self._suspect(body, quoted(str(named)), near)
            elif self._route_kinds and (meant := route_meant(_name_in(version), _name_in(named))):
                written = f"{quoted(_name_in(named))} in {quoted(_name_in(version))}"
                self._suspect(body, written, f"{meant.kind} in {meant.group}")
            elif group == GROUP and templates.remedy(named):
                self._faults(body, [(("kind",), "")], None)

    def _suspect(self, body: Map, written: str, meant: str) -> None:
        message = f"kind {written} is passed over; did you mean {meant}?"
        self._say(Rule.UNKNOWN_KIND, self._place(body, ("kind",)), message, None, Severity.WARNING)

    def _route_or_claim(self, body: Map, version: object, named: object) -> bool:
        """Whether the object is one that the route rule reads."""
        api_version, kind = _name_in(version), _name_in(named)
        if source := route_source(api_version, kind, self._route_kinds):
            if is_plain_service(source, body):
                return False
            self.add_route(source, body)
        elif source := claim_meant(api_version, kind):
            about, served = self.add_claim(source, body).identity, f"{CLAIM_GROUP}/{CLAIM_VERSION}"
            self._faults(body, schema.kind_faults((version, named), (served, source.kind)), about)
        else:
            return False
        return True

    def add(self, named: str, body: dict[str, Any]) -> Record:
        """Whatever can be read of a faulty object takes part, so that all findings come at once."""
        kind = None if named == NAMESPACE else Kind(named)
        record = self._record(str(named), body)
        faults: list[schema.FieldFault] = []
        if self._file and (kind or self._names_tenant(body)):
            faults += islice(schema.envelope_faults(kind, body), schema.MAX_FAULTS)
        if kind:
            faults += schema.spec_faults(kind, body, stored=self._file is None)
        self._faults(body, faults, record.identity)

        optional = optional_field(named, self._tenancy)
        record.keeps = optional[-1] not in getattr(dig(body, *optional[:-1]), "places", ())
        if kind is None:
            label = dig(body, *optional)
            labels = None if label is None else {self._tenancy.label: _name_in(label)}
            record.tenant = self._tenancy.tenant_of(labels)
            record.places["tenant"] = self._place(body, optional)
            if self._route_kinds and isinstance(every := dig(body, *optional[:-1]), dict):
                record.labels = {key: _name_in(value) for key, value in every.items()}
        elif kind in HOLDING_KINDS:
            faulty = {path for path, _ in faults}
            for key, name in references(Kind(kind), body.get("spec")).items():
                if (path := ("spec", key, "name")) not in faulty:
                    record.references[key], record.places[key] = name, self._place(body, path)
        if kind is Kind.DOMAIN and isinstance(dig(body, "spec", "hostname"), str):
            self._hostname(record, body)
        elif kind is Kind.CONSUMER and "queue" in record.references:
            record.subject, dead_letter = cast(Asked, asked_by(Kind.CONSUMER, body["spec"]))
            record.dead_letter = dead_letter if "deadLetterQueue" in record.references else None
        return record

    def _names_tenant(self, body: dict[str, Any]) -> bool:
        labels = dig(body, "metadata", "labels")
        has_label = isinstance(labels, dict) and self._tenancy.label in labels
        return not self._tenancy.single and (has_label or templates.remedy(labels) is not None)

    def _hostname(self, record: Record, body: dict[str, Any]) -> None:
        spec, path = body["spec"], ("spec", "hostname")
        spelling = spec["hostname"]
        record.places["hostname"] = self._place(body, path)
        try:
            # The server refuses a U-label. Here it asks for the A-label that --fix would write.
            meant = spec if spelling.isascii() else {**spec, "hostname": asking.intended(spelling)}
            record.subject, _ = cast(Asked, asked_by(Kind.DOMAIN, meant))
        except InvalidHostname as error:
            self._faults(body, [(path, str(error))], record.identity)
            return
        if record.subject != spelling:
            message = wording.not_canonical(spelling, record.subject)
            finding = self._say(Rule.CANONICAL, record.place("hostname"), message, record.identity)
            if span := self._hostname_span(body):
                self.respellings.append(Respelling(*span, spelling, record.subject, finding))

    def _hostname_span(self, body: dict[str, Any]) -> tuple[int, int] | None:
        spec = body["spec"]
        return spec.places["hostname"][1:] if isinstance(spec, Map) else None

    def add_route(self, source: RouteSource, body: dict[str, Any], kind: str = "") -> Record:
        """Its schema is someone else's, so only hostnames are read. `kind` is what to call it."""
        # Where two groups have a kind of one name, the later is called by its key.
        first = next((one for one in self._route_kinds if one.kind == source.kind), source)
        record = self._record(kind or (source.kind if first is source else source.key), body)
        record.is_route = True
        if not self._file:
            record.asked, record.remedies = read_route(source, body)
            record.hostnames = dict.fromkeys(record.asked.hostnames, record.place())
            if CATCH_ALL in record.hostnames:
                record.form = asking.form_of(source, body)
            return record
        applied = asking.as_applied(body, record.namespace, record.name)
        names, (route, record.remedies) = asking.read_manifest(source, applied)
        if names and self._is_open(record, body):
            return record
        if CATCH_ALL in names:
            record.form = asking.form_of(source, body)
        for hostname, (where, *_) in names.items():
            written = value_at(body, where) if hostname == CATCH_ALL else hostname
            # A variable equals itself, so such a hostname is compared as it is written.
            if templates.remedy(written) and not templates.has_only_variables(hostname):
                self._faults(body, [(where, "")], record.identity)
            else:
                record.hostnames[hostname] = self._place(body, where)
        if route.details.claims:
            record.unfilled = asking.unfilled_beside(names, body.get("spec"))
        record.asked = replace(route, kind=kind or route.kind, hostnames=tuple(record.hostnames))
        return record

    def _is_open(self, record: Record, body: dict[str, Any]) -> bool:
        """Whether its namespace, or the claims that it names, are yet to be filled in."""
        for path in ("metadata", "namespace"), ("metadata", "annotations", CLAIMS_ANNOTATION):
            if templates.remedy(value_at(body, path)):
                self._faults(body, [(path, "")], record.identity)
                return True
        return False

    def add_claim(self, source: RouteSource, body: dict[str, Any]) -> Record:
        """One with a faulty spec would not be stored, so it has no hostnames."""
        record = self._record(source.kind, body)
        if source is CLUSTER_CLAIMS:
            record.namespace = ""
        if self._file:
            applied = asking.as_applied(body, record.namespace, record.name)
            record.spec = applied["spec"] = asking.with_nulls(body.get("spec"))
            faults = schema.claim_faults(source, record.spec)
            if not faults and not self._is_open(record, body):
                record.asked = to_claim(source, applied)
            faults += islice(schema.envelope_faults(source.kind, body), schema.MAX_FAULTS)
            self._faults(body, faults, record.identity)
        else:
            # Before an install, the CRD may be someone else's, with a laxer schema.
            with suppress(AttributeError, KeyError, TypeError):
                record.asked = to_claim(source, body)
            for message in schema.stored_claim_faults(source, body.get("spec")):
                self._say(Rule.SCHEMA, record.place(), message, record.identity, Severity.WARNING)
        if record.asked:
            names = source.names(body).items()
            record.hostnames = {name: self._place(body, at.field) for name, at in names}
        return record

    def _record(self, kind: str, body: dict[str, Any]) -> Record:
        name, namespace = dig(body, "metadata", "name"), dig(body, "metadata", "namespace")
        place = self._place(body, ())
        namespace = "" if kind == NAMESPACE else _name_in(namespace) or self._default
        self.records.append(
            Record(kind, namespace, _name_in(name) or f"(unnamed at {place})", *place)
        )
        return self.records[-1]

    def _place(self, body: dict[str, Any], path: Field) -> Place:
        return Place(self._file, line_of(body, path))

    def _faults(
        self, body: dict[str, Any], faults: Iterable[tuple[Field, str]], about: ObjectKey | None
    ) -> None:
        """A placeholder is not wrong, but the value that it stands for cannot be checked."""
        for path, message in faults:
            place, value = self._place(body, path), value_at(body, path)
            if remedy := templates.remedy(value):
                name = ".".join(map(str, path))
                said = f"{name} is {quoted(value)}, which stands for another value; {remedy}"
                self._say(Rule.INPUT, place, said, about, Severity.UNCHECKED)
            else:
                self._say(Rule.SCHEMA, place, message, about)

    def _say(
        self,
        rule: Rule,
        place: Place,
        message: str,
        about: ObjectKey | None = None,
        severity: Severity = Severity.ERROR,
    ) -> Finding:
        self.findings.append(Finding(severity, rule, place, message, about))
        return self.findings[-1]


def _name_in(value: object) -> str:
    """A bounded name even from a faulty field, which has a finding of its own."""
    return str(value)[:260] if isinstance(value, str | int | float) else ""
