"""Keeps account of what a reading leaves out, so that "0 errors" is not taken for "all checked"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from claimkeeper.manifests.read.chart_values import routes_in
from claimkeeper.manifests.read.records import Record, Unjudged, Why
from claimkeeper.manifests.read.relevance import DEPLOYERS, OTHER_KINDS, Relevance
from claimkeeper.manifests.repository.kustomize import Kustomization
from claimkeeper.manifests.repository.outputs import Origin
from claimkeeper.manifests.repository.programs import as_json
from claimkeeper.manifests.text.fields import first_value, items_at, line_of, text_at
from claimkeeper.manifests.text.findings import Finding, ObjectKey, Place, Rule, Severity, Side
from claimkeeper.manifests.text.input_files import FileCache, real
from claimkeeper.rules.routes.kinds.catalogue import SERVICES, catalogue

_GROUPS = {*(one.group for one in catalogue() if one.group), *OTHER_KINDS.values()}
# Few Services are routes, and their kind does not show which.
_ROUTES = {*(one.kind for one in catalogue() if one is not SERVICES), *OTHER_KINDS}
_KIND = re.compile(r"""\bkind["']?: *["']?(\w+)""")
_NAME = re.compile(r"""\bname["']?: *["']?([\w.-]+)""")
_VERSION = re.compile(r"""(?m)^["']?apiVersion\b.*""")
_HOST = re.compile(r"(?i)host|/spec/(rules|routes)\b(?!/\d+/http)")
# In a chart whose values may not be parsable, or whose templates are another's.
_MAY_BRING_ROUTES = re.compile(r"(?im)^\s*(dependencies|ingress|\w*route)\b")
_DOCUMENT = re.compile(r"(?ms)(?!---)^.+?(?=^---|\Z)")


class Omissions:
    def __init__(self, relevance: Relevance, cache: FileCache) -> None:
        self._relevance, self._cache = relevance, cache
        self._findings: dict[Finding, None] = {}
        self._unjudged: dict[Unjudged, None] = {}
        # Kustomizations of which a part is left out, and those that list a remote chart.
        self.incomplete: set[Kustomization] = set()
        self.with_remote_chart: set[Kustomization] = set()
        # The files that gave an object or a deployer, and those that gave a release its values.
        self.given: set[str | None] = set()
        self.values: set[Path] = set()
        # The names of the deployers whose folder is not in the input.
        self.elsewhere: set[str] = set()
        # The parts that Argo CD is told to leave out, and that nothing else deploys.
        self.switched_off: set[str] = set()

    def may_matter(self, one: Kustomization) -> bool:
        texts = map(self._cache.text, one.files())
        return (
            bool(self._relevance.rule)
            or one.is_open()
            or any(map(self._relevance.may_matter, texts))
        )

    def may_be_judged(self, files: Iterable[Path]) -> bool:
        return self._is_at_stake(self._text(files))

    def names_judged_kind(self, files: Iterable[Path]) -> bool:
        return self._relevance.may_be_judged(self._text(files))

    def route(self, why: Why, kind: str, origin: Origin) -> None:
        if self._relevance.rule and not self._cache.is_excluded(origin.file):
            self._unjudged[Unjudged(why, kind, self._place(origin))] = None

    def kustomization(
        self,
        one: Kustomization,
        message: str,
        at_stake: Iterable[Path],
        *,
        is_unknown: bool = False,
    ) -> None:
        """`is_unknown` says that what is left out could be anything."""
        self.incomplete.add(one)
        self._fault(Rule.KUSTOMIZE, Origin(one.file), message, self._text(at_stake), is_unknown)

    def remote(self, one: Kustomization, message: str) -> None:
        self.kustomization(one, message, (), is_unknown=True)
        self.route(Why.REMOTE_BASE, "Kustomization", Origin(one.file))

    def chart(self, origin: Origin, message: str, files: Sequence[Path], values: Any) -> None:
        text = f"{self._text(files)}\n{as_json(values)}"
        is_unknown = not files or any(file.suffix == ".tgz" for file in files)
        has_routes = is_unknown or any(routes_in(values)) or self._is_at_stake(text)
        has_routes = has_routes or bool(_MAY_BRING_ROUTES.search(text))
        if has_routes:
            self.route(Why.NOT_RENDERED, "Chart", origin)
        if self._is_at_stake(text) or (has_routes and self._relevance.rule):
            self._fault(Rule.HELM, origin, message, text, is_unknown=True)

    def patches_of_chart(self, fields: Any, origin: Origin, beside: Iterable[Path] = ()) -> None:
        """A patch may give any host to a remote chart's route. `beside` are the other objects."""
        texts = list(map(self._cache.text, beside))
        for patch in (
            *items_at(fields, "patches"),
            *items_at(fields, "patchesstrategicmerge"),
            *items_at(fields, "patchesjson6902"),
        ):
            file = real(origin.file.parent / (text_at(patch) or text_at(patch, "path")))
            text = as_json(patch).replace("\\n", "\n") + self._cache.text(file)
            kind, name = (
                (found[1] if (found := one.search(text)) else "") for one in (_KIND, _NAME)
            )
            is_local = any(
                kind in _KIND.findall(one) and name in _NAME.findall(one) for one in texts
            )
            if kind in _ROUTES and _HOST.search(text) and not is_local:
                self.route(Why.HELM_VALUES, kind, origin)

    def unparsable(self, document: str, file: Path, line: int, why: Why = Why.UNREADABLE) -> None:
        kind = next(iter(re.findall(rf"(?m)^\W?{_KIND.pattern}", document)), "")
        version = next(iter(_VERSION.findall(document)), "")
        is_route = kind in _ROUTES and any(one in version for one in ("{{", *_GROUPS))
        if is_route or (kind in DEPLOYERS and re.search(r"(?i)ingress|route|host", document)):
            self.route(why, kind, Origin(file, line))

    def too_many(self, file: Path, limit: int) -> None:
        message = (
            f"more than {limit:,} deployers lead on from one another, so the rest were not "
            "followed; check each cluster's folders in a run of its own"
        )
        self._fault(Rule.INPUT, Origin(file), message, "", is_unknown=True)

    def close(
        self, kustomizations: Iterable[Kustomization], files: Iterable[Path]
    ) -> tuple[list[Finding], list[Unjudged]]:
        """Once all is read. `files` are those of the input that may be a chart's values."""
        for one in kustomizations:
            if not self.with_remote_chart.isdisjoint(closure := one.closure()):
                beside = (file for other in closure for file in other.resources)
                self.patches_of_chart(one.fields, Origin(one.file), beside)
        every = (other for one in self.incomplete for other in one.closure())
        for file in {file for one in every for file in one.resources}:
            if self._cache.name(file) not in self.given:
                for found in _DOCUMENT.finditer(text := self._cache.text(file)):
                    line = text.count("\n", 0, found.start()) + 1
                    self.unparsable(found[0], file, line, Why.NOT_RENDERED)
        for file in files:
            # Such a file has no kind, so only its own name or its folder's tells what it is.
            if "values" in "/".join(file.parts[-2:]).lower() and file not in self.values:
                values = first_value(self._cache.text(file))
                for path, _ in () if text_at(values, "apiVersion") else routes_in(values):
                    self.route(Why.UNUSED_VALUES, "Chart", Origin(file, line_of(values, path)))
        findings = sorted(self._findings, key=lambda one: (str(one.place), one.message))
        return _folded(findings), list(self._unjudged)

    def _fault(self, rule: Rule, origin: Origin, message: str, text: str, is_unknown: bool) -> None:
        """`text` is that of what goes unchecked."""
        if not self._cache.is_excluded(origin.file):
            severity = (
                Severity.UNCHECKED if is_unknown or self._is_at_stake(text) else Severity.WARNING
            )
            finding = Finding(severity, rule, self._place(origin), message)
            self._findings[finding._replace(hides_only_routes=self.has_only_routes(text))] = None

    def has_only_routes(self, text: str) -> bool:
        return not replace(self._relevance, rule=None).may_be_judged(text)

    def _is_at_stake(self, text: str) -> bool:
        deploys = self._relevance.rule and (
            "helmCharts" in text or {*_KIND.findall(text)} & DEPLOYERS
        )
        return bool(deploys) or self._relevance.may_be_judged(text)

    def _text(self, files: Iterable[Path]) -> str:
        return "\n".join(self._cache.text(one) for one in files if not self._cache.is_excluded(one))

    def _place(self, origin: Origin) -> Place:
        return Place(self._cache.name(origin.file), origin.line)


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


def _folded(findings: Iterable[Finding]) -> list[Finding]:
    """Kustomizations' warnings become one, unless they differ before the words of kustomize."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for one in findings:
        is_warning = one.severity is Severity.WARNING
        groups[one.message.partition(": ")[0] if is_warning else one].append(one)
    return [
        first._replace(related=tuple(dict.fromkeys(_side(first, one) for one in rest)))
        for first, *rest in groups.values()
    ]


def _side(first: Finding, other: Finding) -> Side:
    about = ObjectKey("Kustomization", "", str(Path(other.place.file or "").parent))
    is_same = other.message == first.message
    role = "has this warning too" if is_same else "fails too; check it alone for why"
    return Side(other.place, about, role)
