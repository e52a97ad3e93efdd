"""The text of some objects, read with the places in the repository where each value is written."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from claimkeeper.manifests.read.chart_values import routes_in
from claimkeeper.manifests.read.reader import RecordReader
from claimkeeper.manifests.read.records import NAMESPACE, Record, Unjudged, Why
from claimkeeper.manifests.read.relevance import OTHER_KINDS, STAND_IN, Relevance
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.documents import Map, Unparsable, parse
from claimkeeper.manifests.text.fields import (
    dig,
    line_of,
    objects_in,
    objects_in_text,
    text_at,
    value_at,
)
from claimkeeper.manifests.text.findings import Place, unreadable
from claimkeeper.manifests.text.input_files import STDIN_NAME, FileCache, real
from claimkeeper.rules.routes.kinds.catalogue import route_source
from claimkeeper.rules.sources import Field

# The name of each file and folder that kustomize is given.
PART = re.compile(r"(?:[\w./-]*/)?(part-\d+)")
_NOTED_ORIGIN = ("metadata", "annotations", "config.kubernetes.io/origin")


class Origin(NamedTuple):
    """What brings some objects: a file, a kustomization, or at a line, a release."""

    file: Path
    line: int | None = None
    # The other files that may have written a value, those with the last word first.
    edits: Sequence[Path] = ()


@dataclass(eq=False)
class Output:
    text: str
    origin: Origin
    # Whether the text is that of the origin's file.
    is_file: bool = False
    # Of Helm: whether the release has no namespace, so that `default` in the text means none.
    is_homeless: bool = False
    # Of kustomize: what it was given, by name.
    parts: Mapping[str, "Output"] = field(default_factory=dict)

    def source(self, body: object) -> "Output":
        """What kustomize took the object from. Itself for a generated or a remote one."""
        part = PART.search(text_at(body, *_NOTED_ORIGIN))
        return self.parts.get(part[1], self) if part else self

    def origin_of(self, body: Map) -> Origin:
        source = self.source(body)
        if source is self:
            return self.origin._replace(line=body.line) if self.is_file else self.origin
        line = line_of(source.as_written(body), ()) or source.origin.line
        return Origin(source.origin.file, line, (*self.origin.edits, *source.origin.edits))

    def as_written(self, body: dict[str, Any]) -> Map | None:
        """kustomize names only the file. A prefix or suffix leaves the old name inside the new."""
        if not self.is_file:
            return None
        kind, name = str(body.get("kind")), str(dig(body, "metadata", "name"))[:253]
        parts = (
            name[start : start + length]
            for length in range(len(name), -1, -1)
            for start in range(len(name) - length + 1)
        )
        same = next(filter(None, (self._objects.get((kind, part)) for part in parts)), [])
        namespace = dig(body, "metadata", "namespace")
        at_home = (one for one in same if dig(one, "metadata", "namespace") == namespace)
        return next(at_home, same[0] if same else None)

    @cached_property
    def _objects(self) -> dict[tuple[str, str], list[Map]]:
        found: dict[tuple[str, str], list[Map]] = {}
        for one in objects_in_text(self.text):
            for name in (str(dig(one, "metadata", "name")), ""):
                found.setdefault((str(one.get("kind")), name), []).append(one)
        return found


def of_file(file: Path, cache: FileCache) -> Output:
    return Output(cache.text(file), Origin(file), is_file=True)


class OutputReader(RecordReader):
    def __init__(
        self, output: Output, cache: FileCache, namespace: str | None, relevance: Relevance
    ) -> None:
        """`namespace` is for the objects that have none. None if the user has not named one."""
        self.name = cache.name(output.origin.file)
        super().__init__(self.name, namespace or "default", relevance.tenancy, relevance.rule)
        self.output, self._cache, self._relevance = output, cache, relevance
        self._is_assumed = namespace is None
        # While a route in a chart's values is read: the release's stand-in, and where the route is.
        self._within: tuple[Map, Field] | None = None
        self.unjudged: list[Unjudged] = []
        # For each record: the file, local or remote, that brings it.
        self.bases: dict[Record, str] = {}
        # Whether a part cannot be parsed, in a file that cannot concern claimkeeper either.
        self.is_ignored = False

    def read(self, change: Callable[[Map], None] | None = None) -> "OutputReader":
        """`change` makes an object what the cluster gets."""
        last = ""

        def skip(text: str) -> bool:
            nonlocal last
            is_foreign = self._relevance.is_foreign(last := text)
            self.passed_over += is_foreign
            return is_foreign

        for document in parse(self.output.text, skip):
            if isinstance(document, Unparsable):
                self._unparsable(document, last)
                continue
            if change:
                for body, _, _ in objects_in(document.value):
                    change(body)
            self.document(document)
        return self

    def _unparsable(self, fault: Unparsable, document: str) -> None:
        line = fault.line if self.output.is_file else None
        if kind := self._relevance.route_in(document):
            self.unjudged.append(Unjudged(Why.UNREADABLE, kind, Place(self.name, line or 1)))
        is_at_stake, has_only_routes = self._stakes
        if is_at_stake or kind:
            finding = unreadable(self.name, f"{'' if line else 'in its output: '}{fault}", line)
            self.findings.append(finding._replace(hides_only_routes=has_only_routes))
        else:
            self.is_ignored = True

    @cached_property
    def _stakes(self) -> tuple[bool, bool]:
        """Whether a fault in the text matters, and whether only to routes."""
        # Standard input was sent here on purpose, and may be a failed command's message.
        if self.name == STDIN_NAME:
            return True, False
        matters = not self.output.is_file or self._relevance.may_be_judged(self.output.text)
        return matters, self._relevance.has_only_routes(self.output.text)

    def _object(self, body: Map, version: object, named: object) -> None:
        if self._cache.is_excluded(self.output.source(body).origin.file):
            return
        before = len(self.records)
        if version != STAND_IN["apiVersion"]:
            super()._object(body, version, named)
        elif self._route_kinds:
            self._release(body)
        if self._route_kinds and len(self.records) == before:
            if (group := OTHER_KINDS.get(str(named))) and group in str(version):
                self.unjudged.append(Unjudged(Why.OTHER_KIND, str(named), self._place(body, ())))
            elif self._relevance.embeds_route(body):
                self.unjudged.append(Unjudged(Why.EMBEDDED, str(named), self._place(body, ())))

    def _release(self, body: Map) -> None:
        """Each route in its values is judged under the release's kind and name."""
        kind, name = text_at(body, "spec", "kind"), text_at(body, "metadata", "name")
        namespace, before = text_at(body, "metadata", "namespace"), len(self.records)
        for path, route in routes_in(dig(body, "spec", "values"), text_at(body, "spec", "release")):
            head = text_at(route, "apiVersion"), text_at(route, "kind")
            source = route_source(*head, self._route_kinds)
            self._within = body, path
            if route is None or source is None or templates.remedy(namespace):
                self.unjudged.append(Unjudged(Why.HELM_VALUES, kind, self._place(body, ())))
                continue
            title = f"{name} ({'.'.join(map(str, path))})" if self.records[before:] else name
            metadata = {"annotations": dig(route, "metadata", "annotations")}
            metadata |= {"name": title, "namespace": namespace}
            record = self.add_route(source, route | {"metadata": metadata}, kind)
            record.is_in_values = record.brings_namespace = True
        self._within = None

    def _record(self, kind: str, body: dict[str, Any]) -> Record:
        record = super()._record(kind, body)
        source = self.output.source(self._within[0] if self._within else body)
        is_named = dig(body, "metadata", "namespace") and not source.is_homeless
        record.is_homeless = self._is_assumed and record.namespace == "default" and not is_named
        if not self.output.is_file and kind != NAMESPACE:
            remote = text_at(body, *_NOTED_ORIGIN) if source.parts else ""
            self.bases[record] = remote or self._cache.name(source.origin.file)
        return record

    def _place(self, body: dict[str, Any], path: Field) -> Place:
        if self.output.is_file:
            return super()._place(body, path)
        whole, at = self._within or (body, path[-1:])
        source, value = self.output.source(whole), value_at(body, path)
        written, keys = source.as_written(whole), [one for one in at if isinstance(one, str)]
        is_changed = value and isinstance(value, str) and value != value_at(written, path)
        tries = [[*keys, value], [value]] if is_changed else []
        # A route in values is at its release's line, and a doubt about it at its key.
        if self._within and keys and (path or body is whole):
            tries.append(keys)
        line = line_of(written, path) or source.origin.line
        places = (place for words in tries for place in self._places_of(words, source))
        return next(places, Place(self._cache.name(source.origin.file), line))

    def _places_of(self, words: list[str], source: Output) -> Iterator[Place]:
        """Of the last word, after the others, in each file that may have changed a value."""
        own, line, edits = source.origin
        for file in dict.fromkeys([*([own] if line else []), *edits, *self.output.origin.edits]):
            text = self._cache.text(file)
            at = sum(map(len, text.splitlines(True)[: line - 1])) if line and file == own else 0
            for word in words:
                pattern = rf"(?<![\w.-]){re.escape(word)}(?!\.?[\w-])"
                if word not in text or not (found := re.compile(pattern).search(text, at)):
                    break
                at = found.start()
            else:
                yield Place(self._cache.name(file), text.count("\n", 0, at) + 1)

    def _hostname_span(self, body: dict[str, Any]) -> tuple[int, int] | None:
        """In a rendering: only for a patch that is no manifest, and where there is no doubt."""
        if self.output.is_file:
            return super()._hostname_span(body)
        path, written = ("spec", "hostname"), self.output.source(body).as_written(body)
        if not written or dig(written, *path) == dig(body, *path):
            return None
        text = self._cache.text(real(Path(self._place(body, path).file or "")))
        value = rf"""["']?({re.escape(dig(body, *path))})(?=["'\s,\]}}]|$)"""
        found = list(re.finditer(rf"""\b(?:hostname|value)["']?:\s*{value}""", text))
        return found[0].span(1) if len(found) == 1 else None
