"""The text of some objects, and where in the repository each of their values is written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import dig, line_of, objects_in_text, text_at, value_at
from claimkeeper.manifests.text.findings import Place
from claimkeeper.manifests.text.input_files import FileCache
from claimkeeper.rules.sources import Field

# The name of each file and folder that kustomize is given.
PART = re.compile(r"(?:[\w./-]*/)?(part-\d+)")
_ORIGIN = "config.kubernetes.io/origin"
_ANY_KEY = r"[-\[,:=]"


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
    # Of kustomize: the folder that it was run on, and what it was given, by name.
    folder: Path | None = None
    parts: Mapping[str, "Output"] = field(default_factory=dict)

    def source(self, body: object) -> "Output":
        """What kustomize took the object from. Itself for a generated or a remote one."""
        part = PART.search(noted_origin(body)) if self.parts else None
        return self.parts.get(part[1], self) if part else self

    def origin_of(self, body: Map) -> Origin:
        source = self.source(body)
        if source is self:
            return self.origin._replace(line=body.line) if self.is_file else self.origin
        line = line_of(source.as_written(body), ()) or source.origin.line
        return Origin(source.origin.file, line, (*self.origin.edits, *source.origin.edits))

    def place(self, body: dict[str, Any], path: Field, cache: FileCache) -> Place:
        source, value = self.source(body), value_at(body, path)
        written = source.as_written(body)
        if isinstance(value, str) and value != value_at(written, path):
            for file, found in self.matches(body, path, cache):
                return _place(file, found[0].start(1), cache)
        return Place(cache.name(source.origin.file), line_of(written, path) or source.origin.line)

    def place_in_values(self, release: Map, path: Field, value: object, cache: FileCache) -> Place:
        """Of a value in the route at that path, or else of the route's key."""
        keys = [one for one in path if isinstance(one, str)]
        for words in ([*keys, value], [value], keys):
            for file, start in self._candidates(release, cache):
                text, at = cache.text(file), start
                for word in words:
                    found = isinstance(word, str) and _word(word).search(text, at)
                    if not word or not found:
                        break
                    at = found.start()
                else:
                    if words:
                        return _place(file, at, cache)
        return self.place(release, (), cache)

    def matches(
        self, body: dict[str, Any], path: Field, cache: FileCache
    ) -> Iterator[tuple[Path, list[re.Match[str]]]]:
        """As a patch's field or `value`, a list's item, or under any key of a chart's values."""
        key, value = path[-1], value_at(body, path)
        is_field = isinstance(key, str) and self.source(body).is_file
        before = rf"""\b(?:{re.escape(str(key))}|value)["']?:""" if is_field else _ANY_KEY
        for file, start in self._candidates(body, cache):
            if value and value in (text := cache.text(file)):
                pattern = re.compile(rf"""{before}\s*["']?({re.escape(value)})(?=["'\s,\]}}]|$)""")
                if found := list(pattern.finditer(text, start)):
                    yield file, found

    def _candidates(self, body: object, cache: FileCache) -> Iterator[tuple[Path, int]]:
        """The files that may have changed a value, each with the offset to search from."""
        source = self.source(body)
        file, line, edits = source.origin
        if line:
            yield file, sum(map(len, cache.text(file).splitlines(keepends=True)[: line - 1]))
        yield from ((one, 0) for one in dict.fromkeys((*edits, *self.origin.edits)))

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
        for one, _, kind in objects_in_text(self.text, lambda _: False):
            for name in (str(dig(one, "metadata", "name")), ""):
                found.setdefault((str(kind), name), []).append(one)
        return found


def of_file(file: Path, cache: FileCache) -> Output:
    return Output(cache.text(file), Origin(file), is_file=True)


def noted_origin(body: object) -> str:
    """As kustomize notes it."""
    return text_at(body, "metadata", "annotations", _ORIGIN)


def _word(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.-]){re.escape(text)}(?![\w-])")


def _place(file: Path, offset: int, cache: FileCache) -> Place:
    return Place(cache.name(file), cache.text(file).count("\n", 0, offset) + 1)
