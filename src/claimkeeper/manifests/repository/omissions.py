"""Finds the routes that a reading leaves out, so that "0 errors" is not taken for "all checked"."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

from claimkeeper.manifests.read.chart_values import RELEASE, routes_in
from claimkeeper.manifests.read.reader import RecordReader
from claimkeeper.manifests.read.records import Record, Unjudged, Why
from claimkeeper.manifests.repository.deployers import sources_of
from claimkeeper.manifests.repository.following import DeployedFolder
from claimkeeper.manifests.repository.kustomize import Kustomization, Rendering
from claimkeeper.manifests.text.documents import Document, Map
from claimkeeper.manifests.text.fields import dig, first_value, line_of, objects_in, objects_in_text
from claimkeeper.manifests.text.findings import Finding, ObjectKey, Place, Severity, Side, some_of
from claimkeeper.manifests.text.input_files import FileCache
from claimkeeper.rules.routes.kinds.catalogue import SERVICES, catalogue

# By kind, the groups that have it. Few Services are routes, and their text does not show which.
_READ_KINDS = {
    one.kind: tuple(other.group for other in catalogue() if other.kind == one.kind)
    for one in catalogue()
    if one is not SERVICES
}
# Other kinds that send a hostname's requests somewhere.
_OTHER_KINDS = {
    "Mapping": ("getambassador.io",),
    "ApisixRoute": ("apisix.apache.org",),
}
_GROUPS = _READ_KINDS | _OTHER_KINDS
_INSTALLERS = (RELEASE, "HelmChart", "Application", "ApplicationSet")
_TOP_VERSION = re.compile(r"""^["']?apiVersion\b""", re.MULTILINE)
_OPEN_VERSION = re.compile(r"""apiVersion: +["']?\{\{""")
_TOP_KIND = re.compile(r"""^["']?kind["']?: +["']?(\w+)""", re.MULTILINE)


class Omissions:
    def __init__(self, *, routes: bool) -> None:
        self._routes = routes
        # By file, so that one which is read again, or for several clusters, counts once.
        self._seen: dict[str, list[Unjudged]] = {}
        self._unreadable: dict[str, dict[int, Unjudged]] = defaultdict(dict)
        self._homeless: dict[RecordReader, set[str]] = defaultdict(set)
        self._elsewhere: set[str] = set()

    def file(self, name: str, text: str, *, is_lost: bool = False) -> None:
        """`is_lost` says that no kustomization that lists it gave any of its objects."""
        found = survey(text, name, with_read_kinds=is_lost or not self._routes)
        self._seen[name] = [
            one._replace(why=Why.NOT_RENDERED)
            if self._routes and is_lost and one.why is not Why.HELM_VALUES
            else one
            for one in found
            if is_lost or not self._is_read(one)
        ]

    def _is_read(self, route: Unjudged) -> bool:
        """Whether the route's reader says if it is judged, which a patch may change."""
        return self._routes and route.kind == RELEASE

    def unparsable(self, document: str, name: str, line: int) -> None:
        if self._routes and (kind := route_kind(document)):
            self._unreadable[name][line] = Unjudged(Why.UNREADABLE, kind, Place(name, line))

    def homeless(self, reader: RecordReader, records: list[Record], document: Document) -> None:
        """Notes a document's routes if they are in `default` only for want of a namespace."""
        if any(record.hostnames and record.namespace == "default" for record in records):
            bodies = (body for body, _, _ in objects_in(document.value))
            if not any(dig(body, "metadata", "namespace") == "default" for body in bodies):
                self._homeless[reader].update(filter(None, (record.file for record in records)))

    def deployment(self, deployment: DeployedFolder) -> None:
        if self._routes and not deployment.parts:
            self._elsewhere.add(deployment.deployer.identity.name)

    def remote_bases(self, name: str, rendering: Rendering) -> None:
        def is_remote(body: object) -> bool:
            return isinstance(rendering.origin_of(body), str)

        found = in_remote_bases(rendering.text, name, is_remote)
        self._seen[f"{name} {rendering.folder}"] = [one for one in found if not self._is_read(one)]

    def close(
        self,
        tops: Iterable[Kustomization],
        incomplete: Iterable[Kustomization],
        readers: Sequence[RecordReader],
        cache: FileCache,
    ) -> list[Unjudged]:
        """Adds the files of kustomizations. `readers` are those whose records are judged."""
        records = [record for reader in readers for record in reader.records]
        given, kinds = {record.file for record in records}, {record.kind for record in records}
        at_risk = {file for top in incomplete for one in top.closure() for file in one.resources}
        every = dict.fromkeys(one for top in tops for one in top.closure())
        for file in dict.fromkeys([*(file for one in every for file in one.resources), *at_risk]):
            if not cache.is_excluded(file):
                name = cache.name(file)
                self.file(name, cache.text(file), is_lost=file in at_risk and name not in given)
        for file in dict.fromkeys(file for one in every for file in one.patches):
            if not cache.is_excluded(file) and (name := cache.name(file)) not in self._seen:
                self.file(name, cache.text(file))
                # A patch may bring values, but any other route in it is some resource's.
                self._seen[name] = [one for one in self._seen[name] if one.why is Why.HELM_VALUES]
        for one in every:
            charts, name = one.fields.get("helmCharts"), cache.name(one.file)
            if isinstance(charts, list) and not cache.is_excluded(one.file):
                values = [dig(chart, "valuesInline") for chart in charts]
                self._seen[name] = list(in_values(values, "helmCharts", name))
        self._homeless = {one: self._homeless[one] for one in readers if one in self._homeless}

        found = [one for own in self._unreadable.values() for one in own.values()]
        # Which other kinds are read depends on the settings, and shows in what was read.
        kinds.update(one.kind for one in found)
        seen = (one for own in self._seen.values() for one in own)
        found += (one for one in seen if one.why is not Why.OTHER_KIND or one.kind not in kinds)
        counted = set(found)
        left = (one for reader in readers for one in reader.unjudged if one not in counted)
        found += dict.fromkeys(left)
        return sorted(found, key=lambda one: (one.place.file, one.place.line or 0))

    def notes(self) -> Iterator[str]:
        if self._elsewhere:
            yield (
                "these Kustomizations and Applications deploy a chart, or a folder that is not "
                f"known to be in the input, so their routes may be missing: "
                f"{some_of(self._elsewhere)}"
            )
        if len(self._homeless) > 1:
            yield (
                "routes that nothing gives a namespace count as in `default`, so they cannot "
                f"conflict with one another: {some_of(chain(*self._homeless.values()))}; "
                "add the Flux Kustomizations or Applications that deploy them to the input"
            )


def folded(findings: Iterable[Finding]) -> list[Finding]:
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


def _mentioning(*kinds: str) -> re.Pattern[str]:
    return re.compile(rf"""kind["']?\s*:\s*["']?(?:{"|".join(kinds)})(?:List)?\b""")


_UNREAD = _mentioning(*_OTHER_KINDS, *_INSTALLERS)
_ANY = _mentioning(*_GROUPS, *_INSTALLERS)


def survey(text: str, file: str, *, with_read_kinds: bool) -> Iterator[Unjudged]:
    """Every route of another kind or in a chart's values, and if asked, every other route too."""
    yield from _in_values_file(text, file)
    wanted = _ANY if with_read_kinds else _UNREAD
    if not wanted.search(text):
        return
    plain: list[Unjudged] = []
    line, counted = 1, 0

    def skip(document: str) -> bool:
        """Routes can be very many, or templates, so they are counted unparsed."""
        nonlocal line, counted
        if not wanted.search(document):
            return True
        if (kind := route_kind(document)) is None:
            return False
        at = max(text.find(document, counted), counted)
        line += text.count("\n", counted, at)
        if kind in _OTHER_KINDS or with_read_kinds:
            plain.append(Unjudged(_why(kind), kind, Place(file, line)))
        line, counted = line + document.count("\n"), at + len(document)
        return True

    for body, version, kind in objects_in_text(text, skip):
        if isinstance(kind, str):
            yield from _in_object(body, str(version), kind, file, with_read_kinds)
    yield from plain


def in_remote_bases(text: str, file: str, is_remote: Callable[[Map], bool]) -> Iterator[Unjudged]:
    """The same of a kustomization's output, for the objects that no local file has."""
    for body, version, kind in objects_in_text(text, lambda part: not _UNREAD.search(part)):
        if isinstance(kind, str) and is_remote(body):
            for one in _in_object(body, str(version), kind, file, False):
                yield one._replace(place=Place(file))


def route_kind(document: str) -> str | None:
    """Of a document that may not be parsable. A template may choose its `apiVersion`."""
    kind = found[1] if (found := _TOP_KIND.search(document)) else ""
    if kind not in _GROUPS:
        return None
    names_group = any(group in document for group in _GROUPS[kind])
    return kind if names_group or _OPEN_VERSION.search(document) else None


def _in_values_file(text: str, file: str) -> Iterator[Unjudged]:
    """Such a file has no kind, so only its own name or its folder's tells what it is."""
    if "values" in "/".join(PurePath(file).parts[-2:]).lower() and not _TOP_VERSION.search(text):
        yield from in_values(text, "Chart", file)


def in_values(values: Any, kind: str, file: str, line: int | None = None) -> Iterator[Unjudged]:
    if isinstance(values, str):
        values = first_value(values)
    for path, _ in routes_in(values):
        yield Unjudged(Why.HELM_VALUES, kind, Place(file, line or line_of(values, path)))


def _in_object(
    body: Map, version: str, kind: str, file: str, with_read_kinds: bool
) -> Iterator[Unjudged]:
    groups = _GROUPS if with_read_kinds else _OTHER_KINDS
    if kind in groups and version.startswith(groups[kind]):
        yield Unjudged(_why(kind), kind, Place(file, body.line))
    for values in _values_of(body.get("spec"), kind):
        yield from in_values(values, kind, file, body.line if isinstance(values, str) else None)


def _values_of(spec: Any, kind: str) -> list[Any]:
    if kind in (RELEASE, "HelmChart"):
        return [dig(spec, "values" if kind == RELEASE else "valuesContent")]
    if kind == "ApplicationSet":
        return _values_of(dig(spec, "template", "spec"), "Application")
    if kind != "Application":
        return []
    charts = (dig(source, "helm") for source in sources_of(spec))
    return [dig(one, "valuesObject") or dig(one, "values") for one in charts]


def _why(kind: str) -> Why:
    return Why.OTHER_KIND if kind in _OTHER_KINDS else Why.RULE_OFF
