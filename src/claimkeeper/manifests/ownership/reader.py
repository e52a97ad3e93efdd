"""Reads routes and claims into entries. `entries.Reader` builds on it for the other kinds."""

from itertools import islice
from typing import Any

from claimkeeper.manifests import schema, templates
from claimkeeper.manifests.entry import Entry
from claimkeeper.manifests.fields import dig, line_of, value_at
from claimkeeper.manifests.findings import Finding, Identity, Place, Rule, Severity
from claimkeeper.manifests.ownership import contents
from claimkeeper.manifests.repository import chart_values
from claimkeeper.manifests.repository.unjudged import Unjudged, Why
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, terms_of
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.sources import Field
from claimkeeper.rules.wording import quoted

NAMESPACE = "Namespace"


class RouteReader:
    def __init__(self, file: str | None, default_namespace: str, rule: RouteRule) -> None:
        self._file, self._default, self._rule = file, default_namespace, rule
        self.entries: list[Entry] = []
        self.findings: list[Finding] = []
        self.unjudged: list[Unjudged] = []

    def add_route(self, source: RouteSource, body: dict[str, Any]) -> Entry:
        """A route's schema is someone else's, so only its hostnames are read."""
        # Where two groups have a kind of one name, the later is called by its key.
        first = next((one for one in self._rule.kinds if one.kind == source.kind), source)
        entry = self._entry(source.kind if first is source else source.key, body)
        entry.is_route, entry.key = True, source.key
        in_file = self._file and self._rule.strict
        names = contents.names_in_file(source, body) if in_file else source.names(body)
        if names and templates.remedy(entry.namespace):
            self._fault(body, ("metadata", "namespace"), "", entry.identity)
            return entry
        for hostname, (where, remedy) in names.items():
            if hostname == CATCH_ALL:
                entry.remedy, is_open = remedy, bool(templates.remedy(value_at(body, where)))
            else:  # A variable equals itself, so such a hostname is compared as it is written.
                is_open = bool(templates.remedy(hostname)) and not templates.has_only_variables(
                    hostname
                )
            if is_open and self._file:
                self._fault(body, where, "", entry.identity)
            else:
                entry.hostnames[hostname] = self._place(body, where)
        return entry

    def add_release(self, body: dict[str, Any]) -> Entry | None:
        """A HelmRelease stands for the routes in its values, in the namespace that gets them."""
        kind, values = chart_values.RELEASE, ("spec", "values")
        target = name_in(dig(body, "spec", "targetNamespace"))
        namespace = target or name_in(dig(body, "metadata", "namespace")) or self._default
        is_here = schema.is_namespace_name(namespace) and not dig(body, "spec", "kubeConfig")
        hostnames: dict[str, Place] = {}
        any_whole = False
        for path, route in chart_values.routes_in(dig(body, *values), values):
            hosts = chart_values.hosts_of(route) if is_here else ()
            names = {(*path, *at): chart_values.hostname_in(one, body) for at, one in hosts}
            for at, name in names.items():
                if name and name not in hostnames:
                    hostnames[name] = self._place(body, at)
            if names and all(names.values()):
                any_whole = True
            else:
                self.unjudged.append(Unjudged(Why.HELM_VALUES, kind, self._place(body, path)))
        if not hostnames:
            return None
        entry = self._entry(kind, body)
        entry.namespace, entry.hostnames, entry.is_route = namespace, hostnames, any_whole
        return entry

    def add_claim(self, source: RouteSource, body: dict[str, Any]) -> Entry:
        """One with a faulty spec would not be stored, so it claims nothing."""
        entry = self._entry(source.kind, body)
        entry.key = source.key
        if source is CLUSTER_CLAIMS:
            entry.namespace = ""
        faults = contents.spec_faults(source, body, stored=self._file is None)
        if not faults:
            entry.terms = terms_of(body["spec"])
            entry.hostnames = {
                n: self._place(body, at.field) for n, at in source.names(body).items()
            }
        if self._file:
            faults += islice(schema.envelope_faults(source.kind, body), schema.MAX_FAULTS)
        for path, message in faults:
            self._fault(body, path, message, entry.identity)
        return entry

    def _entry(self, kind: str, body: dict[str, Any]) -> Entry:
        name, namespace = dig(body, "metadata", "name"), dig(body, "metadata", "namespace")
        place = self._place(body, ())
        namespace = "" if kind == NAMESPACE else name_in(namespace) or self._default
        self.entries.append(
            Entry(kind, namespace, name_in(name) or f"(unnamed at {place})", *place)
        )
        return self.entries[-1]

    def _place(self, body: dict[str, Any], path: Field) -> Place:
        return Place(self._file, line_of(body, path))

    def _mark(self, entry: Entry, name: str, body: dict[str, Any], path: Field) -> None:
        file, entry.lines[name] = self._place(body, path)
        if file != entry.file:
            entry.patched[name] = file

    def _fault(
        self, body: dict[str, Any], path: Field, message: str, about: Identity | None
    ) -> None:
        """A placeholder is not wrong, but the value that it stands for cannot be checked."""
        place, value = self._place(body, path), value_at(body, path)
        if remedy := templates.remedy(value):
            name = ".".join(map(str, path))
            message = f"{name} is {quoted(value)}, which stands for another value; {remedy}"
            self._say(Rule.INPUT, place, message, about, Severity.UNCHECKED)
        else:
            self._say(Rule.SCHEMA, place, message, about)

    def _say(
        self,
        rule: Rule,
        place: Place,
        message: str,
        about: Identity | None = None,
        severity: Severity = Severity.ERROR,
    ) -> Finding:
        self.findings.append(Finding(severity, rule, place, message, about))
        return self.findings[-1]


def name_in(value: object) -> str:
    """A bounded name even from a faulty field, which has a finding of its own."""
    return str(value)[:260] if isinstance(value, str | int | float) else ""
