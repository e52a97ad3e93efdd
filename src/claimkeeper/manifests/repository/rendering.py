"""Renders as much of a kustomization as can be, and places each value in the file that it is from.

kustomize gives all or nothing. Where it gives nothing, it is run on a copy of the kustomization
that lists only the parts which do render, so that they still get its namespace and patches.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from claimkeeper.manifests.read.reader import RecordReader
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.read.relevance import Relevance
from claimkeeper.manifests.repository.deployers import mentions_deployer
from claimkeeper.manifests.repository.kustomize import (
    GENERATING_FIELDS,
    PIPE_IT,
    Hopeless,
    Kustomization,
    NotRendered,
    Rendering,
    located,
    scratch_folder,
)
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import dig, line_of, objects_in_text, value_at
from claimkeeper.manifests.text.findings import Finding, Place, Rule, Severity
from claimkeeper.manifests.text.input_files import FileCache, real
from claimkeeper.rules.sources import Field
from claimkeeper.rules.wording import quoted

_LISTS = ("resources", "bases")
_NAMING = ("apiVersion", "kind", "namespace", "namePrefix", "nameSuffix")
_PATCHES = ("patches", "patchesStrategicMerge")
# Fields whose strings may be paths, and keys that hold paths at any depth.
_PATHS = (
    *("components", "crds", "configurations", "transformers", "validators"),
    *("patchesStrategicMerge", "path", "files", "envs", "env"),
)
_GENERATED = (
    "what its helmCharts or generators would add is not judged, since Helm and plugins are not "
    f"run; {PIPE_IT}"
)

_Fields = dict[str, Any]
# A real path, or the URL of a remote base.
_Item = Path | str


class Renderer:
    """Renders each kustomization once. Its copies last until `stack` is closed."""

    def __init__(self, cache: FileCache, relevance: Relevance, stack: ExitStack) -> None:
        self._cache, self._relevance, self._stack = cache, relevance, stack
        self._rendered: dict[Kustomization, list[Rendering]] = {}
        self._faults: dict[Finding, None] = {}
        # Those that did not render as they are.
        self.incomplete: set[Kustomization] = set()

    def findings(self) -> list[Finding]:
        return sorted(self._faults, key=lambda one: (str(one.place), one.message))

    def forget(self) -> None:
        """After a file has changed."""
        self._rendered.clear()

    def render_all(self, tops: Sequence[Kustomization]) -> None:
        """Side by side, so that `render` then has them at hand."""
        if tops:
            from concurrent.futures import ThreadPoolExecutor  # Plain files start faster without.

            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(self.render, tops))

    def render(self, one: Kustomization) -> list[Rendering]:
        """One rendering if its parts render together, or else one for each that does alone."""
        if one not in self._rendered:
            try:
                self._rendered[one] = self._whole_or_parts(one)
            except Hopeless as error:
                self._rendered[one] = []
                self.incomplete.add(one)
                if self._may_be_judged(one.files()) or one.is_open():
                    self._fault(one, str(error), one.files())
        return self._rendered[one]

    def _whole_or_parts(self, one: Kustomization) -> list[Rendering]:
        whole = _attempt(
            one.file.parent if one.is_written else self._copy(one, one.fields, _listed(one))
        )
        if isinstance(whole, Rendering):
            return [whole]
        self.incomplete.add(one)
        if not one.fields or one.is_in_ring():
            self._fault(one, str(whole), one.files())
            return []

        items, is_explained = self._usable(one)
        error, fields = None if is_explained else whole, one.fields
        if not items and not fields.get("components"):
            if error:
                self._fault(one, str(error), one.files())
            return []
        # A patch that names its object fails if the object is in a part that is left out.
        together = _attempt(self._copy(one, self._without_foreign_patches(one), items))
        if isinstance(together, NotRendered):
            error = error or together
        if error:
            self._fault(one, str(error), one.files())
        if isinstance(together, Rendering):
            return [together]
        edits = [one.file, *one.patches]
        edits += (file for other in one.uses if other.is_component for file in other.files())
        if not self._may_be_judged(edits):
            fields = {key: fields[key] for key in _NAMING if key in fields}
        alone = (_attempt(self._copy(one, fields, [item])) for item in items)
        return [rendering for rendering in alone if isinstance(rendering, Rendering)]

    def _usable(self, one: Kustomization) -> tuple[list[_Item], bool]:
        """What it lists that renders, and whether anything has been reported as left out."""
        items: list[_Item] = []
        loose: list[_Item] = []
        components = (other for own in one.uses if own.is_component for other in own.closure())
        generating = [other for other in (one, *components) if other.generates]
        for other in generating:
            self._fault(other, _GENERATED, ())
        is_explained = bool(generating)
        for text in _listed_texts(one):
            item = located(one.file.parent, text)
            if child := one.children.get(text):
                items += (rendering.folder for rendering in self.render(child))
                is_explained |= child in self.incomplete
            elif isinstance(item, Path) and not os.path.isfile(item):  # noqa: PTH113
                is_explained = True
                if not self._cache.is_excluded(item):
                    message = f"it lists {quoted(text)}, which is no file or kustomization"
                    self._fault(one, f"{message}; correct it", one.files())
            else:
                loose.append(item)
        if len(loose) > 1 and isinstance(_attempt(self._copy(one, {}, loose)), Rendering):
            return items + loose, is_explained
        for item in loose:
            if isinstance(alone := _attempt(self._copy(one, {}, [item])), Rendering):
                items.append(item)
                continue
            is_explained = True
            if isinstance(item, str):
                self._fault(one, str(alone), [one.file, *one.patches, *one.resources])
            elif not self._cache.is_excluded(item):
                self._fault(one, str(alone), [item])
        return items, is_explained

    def _without_foreign_patches(self, one: Kustomization) -> _Fields:
        def is_foreign(patch: object) -> bool:
            text = patch if isinstance(patch, str) else dig(patch, "path") or dig(patch, "patch")
            if dig(patch, "target") or not isinstance(text, str):
                return False
            if "\n" not in text:
                text = self._cache.text(real(one.file.parent / text)) or text
            return not mentions_deployer(text) and not self._relevance.may_matter(text)

        return one.fields | {
            key: [patch for patch in patches if not is_foreign(patch)]
            for key in _PATCHES
            if isinstance(patches := one.fields.get(key), list)
        }

    def _copy(self, one: Kustomization, fields: _Fields, items: Sequence[_Item]) -> Path:
        """A folder whose kustomization has these fields and lists these items."""
        folder = real(Path(self._stack.enter_context(scratch_folder())))

        def moved(value: Any, key: str) -> Any:
            if isinstance(value, dict):
                return {name: moved(inner, name) for name, inner in value.items()}
            if isinstance(value, list):
                return [moved(inner, key) for inner in value]
            if key not in _PATHS or not isinstance(value, str):
                return value
            child = one.children.get(value)
            if child and child.is_component and child.generates and not child.is_in_ring():
                return os.path.relpath(self._copy(child, child.fields, _listed(child)), folder)
            name, equals, path = value.rpartition("=") if key == "files" else ("", "", value)
            if not os.path.exists(one.file.parent / path):  # noqa: PTH110  # It takes any text.
                return value
            return name + equals + os.path.relpath(real(one.file.parent / path), folder)

        left_out = (*_LISTS, *GENERATING_FIELDS, "helmGlobals")
        body = moved({key: value for key, value in fields.items() if key not in left_out}, "")
        body["resources"] = [
            item if isinstance(item, str) else os.path.relpath(item, folder) for item in items
        ]
        text = json.dumps(body, ensure_ascii=False)
        (folder / "kustomization.yaml").write_bytes(os.fsencode(text))
        return folder

    def _may_be_judged(self, files: Iterable[Path]) -> bool:
        included = (file for file in files if not self._cache.is_excluded(file))
        return self._relevance.may_be_judged("\n".join(map(self._cache.text, included)))

    def _fault(self, one: Kustomization, message: str, at_stake: Iterable[Path]) -> None:
        if not self._cache.is_excluded(one.file):
            severity = Severity.UNCHECKED if self._may_be_judged(at_stake) else Severity.WARNING
            place = Place(self._cache.name(one.file))
            self._faults[Finding(severity, Rule.KUSTOMIZE, place, message)] = None


def _attempt(folder: Path) -> Rendering | NotRendered:
    try:
        return Rendering(folder)
    except Hopeless:
        raise
    except NotRendered as error:
        return error


def _listed_texts(one: Kustomization) -> list[str]:
    lists = (value for key in _LISTS if isinstance(value := one.fields.get(key), list))
    return [text for texts in lists for text in texts if isinstance(text, str)]


def _listed(one: Kustomization) -> list[_Item]:
    return [located(one.file.parent, text) for text in _listed_texts(one)]


class RenderedReader(RecordReader):
    """Reads a kustomization's output."""

    def __init__(
        self,
        top: Kustomization,
        rendering: Rendering,
        cache: FileCache,
        default_namespace: str,
        relevance: Relevance,
    ) -> None:
        name = cache.name(top.file)
        super().__init__(name, default_namespace, relevance.tenancy, relevance.rule)
        self._rendering, self._cache, self._relevance = rendering, cache, relevance
        # An overlay has the last word, so the nearest is searched first.
        self._patches = [path for one in top.closure() for path in (*one.patches, one.file)]
        self._written: dict[Path, dict[tuple[str, str], list[Map]]] = {}
        self._last: tuple[object, Path | None, Map | None] = None, None, None
        # The files, local or remote, that bring an object other than a Namespace.
        self.bases: set[Path | str] = set()

    def _object(self, body: Map, version: object, named: object) -> None:
        path = self._rendering.source_of(body)
        if path is None or not self._cache.is_excluded(path):
            super()._object(body, version, named)

    def _record(self, kind: str, body: dict[str, Any]) -> Record:
        record = super()._record(kind, body)
        record.kustomization = self._file
        if kind != NAMESPACE and (origin := self._rendering.origin_of(body)):
            self.bases.add(origin)
        return record

    def _place(self, body: dict[str, Any], path: Field) -> Place:
        file, written = self._source(body)
        value = value_at(body, path)
        if isinstance(value, str) and value != value_at(written, path):
            for patch, found in self._in_patches(path, value):
                line = self._cache.text(patch).count("\n", 0, found[0].start(1)) + 1
                return Place(self._cache.name(patch), line)
        return Place(self._cache.name(file), line_of(written, path)) if file else Place(self._file)

    def _hostname_span(self, body: dict[str, Any]) -> tuple[int, int] | None:
        """Only for a patch that is not itself a manifest, and only where there is no doubt."""
        path, spelling = ("spec", "hostname"), body["spec"]["hostname"]
        if spelling != value_at(self._source(body)[1], path):
            for _, found in self._in_patches(path, spelling):
                return found[0].span(1) if len(found) == 1 else None
        return None

    def _in_patches(self, path: Field, value: str) -> Iterator[tuple[Path, list[re.Match[str]]]]:
        """As the field of a merge patch, the value of a JSON patch, or the item of a list."""
        for patch in self._patches:
            if value in (text := self._cache.text(patch)):
                key = path[-1]
                before = rf"""\b{re.escape(key)}["']?:""" if isinstance(key, str) else r"[-\[,]"
                pattern = (
                    rf"""(?:{before}|\bvalue["']?:)\s*["']?({re.escape(value)})(?=["'\s,\]}}]|$)"""
                )
                if found := list(re.finditer(pattern, text)):
                    yield patch, found

    def _source(self, body: dict[str, Any]) -> tuple[Path | None, Map | None]:
        if self._last[0] is not body:
            file = self._rendering.source_of(body)
            self._last = body, file, self._as_written(file, body) if file else None
        return self._last[1:]

    def _as_written(self, file: Path, body: dict[str, Any]) -> Map | None:
        """kustomize names only the file. A prefix or suffix leaves the old name inside the new."""
        if file not in self._written:
            self._written[file] = {}
            for one, _, kind in objects_in_text(self._cache.text(file), self._relevance.is_foreign):
                for name in (str(dig(one, "metadata", "name")), ""):
                    self._written[file].setdefault((str(kind), name), []).append(one)
        kind, name = str(body.get("kind")), str(dig(body, "metadata", "name"))[:253]
        parts = (
            name[start : start + length]
            for length in range(len(name), -1, -1)
            for start in range(len(name) - length + 1)
        )
        same = next(filter(None, (self._written[file].get((kind, part)) for part in parts)), [])
        namespace = dig(body, "metadata", "namespace")
        at_home = (one for one in same if dig(one, "metadata", "namespace") == namespace)
        return next(at_home, same[0] if same else None)
