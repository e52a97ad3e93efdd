"""Keeps account of what a reading leaves out, so that "0 errors" is not taken for "all checked"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from claimkeeper.manifests.read.chart_values import routes_in
from claimkeeper.manifests.read.records import Record, Unjudged, Why
from claimkeeper.manifests.read.relevance import Relevance
from claimkeeper.manifests.repository.outputs import Origin
from claimkeeper.manifests.repository.programs import as_json
from claimkeeper.manifests.text.fields import first_value, line_of, text_at
from claimkeeper.manifests.text.findings import (
    Finding,
    ObjectKey,
    Place,
    Rule,
    Severity,
    Side,
    some_of,
)
from claimkeeper.manifests.text.input_files import FileCache

# In a chart whose values may not be parsable, or whose templates are another's.
_MAY_BRING_ROUTES = re.compile(r"(?im)^\s*(dependencies|ingress|\w*route)\b")
# Helmfile and Fleet are not followed, and have their releases' values in these files.
_VALUES = re.compile(r"(?i)values|helmfile|/fleet\.ya?ml")
_DOCUMENT = re.compile(r"(?ms)(?!---)^.+?(?=^---|\Z)")


class Omissions:
    def __init__(self, relevance: Relevance, cache: FileCache) -> None:
        self.relevance, self._cache = relevance, cache
        self._findings: set[Finding] = set()
        self.unjudged: set[Unjudged] = set()
        # The files that gave a release its values.
        self.values: set[Path] = set()
        # The names that each of the notes gives.
        self.ignored: set[str] = set()
        self.switched_off: set[str] = set()
        self.elsewhere: set[str] = set()

    def notes(self) -> list[str]:
        notes = {
            "files that cannot be parsed were passed over, since they name no kind that is "
            "checked": self.ignored,
            "these were passed over, since Argo CD is told to leave them out": self.switched_off,
            "these Kustomizations and Applications deploy a folder that is not known to be in the "
            "input, so their routes may be missing": self.relevance.rule and self.elsewhere,
        }
        return [f"{note}: {some_of(names)}" for note, names in notes.items() if names]

    def findings(self) -> Iterator[Finding]:
        """Kustomizations' warnings become one, unless they differ before the words of kustomize."""
        groups: dict[object, list[Finding]] = defaultdict(list)
        for one in sorted(self._findings, key=lambda one: (str(one.place), one.message)):
            is_warning = one.severity is Severity.WARNING
            groups[one.message.partition(": ")[0] if is_warning else one].append(one)
        for first, *rest in groups.values():
            yield first._replace(related=tuple(dict.fromkeys(_side(first, one) for one in rest)))

    def text(self, files: Iterable[Path]) -> str:
        return "\n".join(self._cache.text(one) for one in files if not self._cache.is_excluded(one))

    def route(self, why: Why, kind: str, origin: Origin) -> None:
        if self.relevance.rule and not self._cache.is_excluded(origin.file):
            self.unjudged.add(Unjudged(why, kind, self._place(origin)))

    def fault(
        self, rule: Rule, origin: Origin, message: str, text: str, *, is_unknown: bool = False
    ) -> None:
        """`text` is that of what goes unchecked. `is_unknown` says that there may be more."""
        if not self._cache.is_excluded(origin.file):
            matters = is_unknown or self.relevance.is_at_stake(text)
            severity = Severity.UNCHECKED if matters else Severity.WARNING
            found = Finding(severity, rule, self._place(origin), message)
            self._findings.add(
                found._replace(hides_only_routes=self.relevance.has_only_routes(text))
            )

    def may_have_routes(self, files: Sequence[Path], values: Any) -> bool:
        """Of a chart with these files, or with none that are known."""
        if not files or any(file.suffix == ".tgz" for file in files) or any(routes_in(values)):
            return True
        text = self.text(files)
        return self.relevance.is_at_stake(text) or bool(_MAY_BRING_ROUTES.search(text))

    def chart(self, origin: Origin, message: str, files: Sequence[Path], values: Any) -> None:
        text = f"{self.text(files)}\n{as_json(values)}"
        has_routes = self.relevance.rule and self.may_have_routes(files, values)
        if has_routes or self.relevance.is_at_stake(text):
            self.route(Why.NOT_RENDERED, "Chart", origin)
            self.fault(Rule.HELM, origin, message, text, is_unknown=True)

    def not_rendered(self, files: Iterable[Path]) -> None:
        for file in files:
            for found in _DOCUMENT.finditer(text := self._cache.text(file)):
                if kind := self.relevance.route_in(found[0]):
                    line = text.count("\n", 0, found.start()) + 1
                    self.route(Why.NOT_RENDERED, kind, Origin(file, line))

    def unused_values(self, files: Iterable[Path]) -> None:
        """Once all is rendered. Such a file has no kind, so only its name or its folder's tells."""
        for file in files:
            if _VALUES.search("/".join(file.parts[-2:])) and file not in self.values:
                values = first_value(self._cache.text(file))
                for path, _ in () if text_at(values, "apiVersion") else routes_in(values):
                    self.route(Why.UNUSED_VALUES, "Chart", Origin(file, line_of(values, path)))

    def _place(self, origin: Origin) -> Place:
        return Place(self._cache.name(origin.file), origin.line)


def _side(first: Finding, other: Finding) -> Side:
    about = ObjectKey("Kustomization", "", str(Path(other.place.file or "").parent))
    is_same = other.message == first.message
    role = "has this warning too" if is_same else "fails too; check it alone for why"
    return Side(other.place, about, role)


def doubtful(records: Iterable[Record]) -> dict[Record, Why]:
    """Of one cluster's routes, those that share a hostname, where that may or may not conflict."""
    homeless: dict[str, list[Record]] = defaultdict(list)
    variable: dict[str, list[Record]] = defaultdict(list)
    for record in (one for one in records if one.is_homeless or one.hidden_sources):
        for hostname in record.hostnames:
            if record.is_homeless:
                homeless[hostname].append(record)
            if record.hidden_sources and "${" in hostname:
                variable[hostname].append(record)
    found: dict[Record, Why] = {}
    for own in homeless.values():
        if len({Path(one.kustomization or one.file or "").parent for one in own}) > 1:
            found |= dict.fromkeys(own, Why.NO_NAMESPACE)
    for own in variable.values():
        if not frozenset.intersection(*(one.hidden_sources for one in own)):
            found |= dict.fromkeys(own, Why.VARIABLE)
    return found
