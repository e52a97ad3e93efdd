"""Copies a kustomization into a scratch folder, which is all that kustomize gets to see.

The copy is written from what was parsed here, and each path in it is replaced by that of a file
which `FileCache` has read. So kustomize opens nothing outside the repository, and meets no URL
unless remote bases are allowed. Its own load restrictor is on, for a field that is unknown here.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from claimkeeper.manifests.repository.kustomize import LISTS, PLUGINS, Kustomization, is_remote
from claimkeeper.manifests.repository.outputs import PART, Origin, Output, of_file
from claimkeeper.manifests.repository.programs import NotRendered, as_json, first_installed, run
from claimkeeper.manifests.text.fields import dig, first_value, items_at, text_at
from claimkeeper.manifests.text.input_files import FileCache, real
from claimkeeper.rules.wording import quoted

_COMMANDS = {"kustomize": "build", "kubectl": "kustomize"}
# The keys whose strings are files, in a kustomization or the settings of a built-in plugin, and
# in the maps beneath `_HOLDERS`.
_FILES = (
    *("path", "paths", "files", "env", "envs", "targetfilepath"),
    *("crds", "configurations", "patchesstrategicmerge"),
)
_HOLDERS = (
    *("patches", "patchesjson6902", "replacements", "openapi"),
    *("configmapgenerator", "secretgenerator"),
)
# The renderer puts items in their place.
_ENTRIES = (*LISTS, *PLUGINS, "components", "helmcharts", "helmglobals")
# The attempt to read a remote base as a file, and its clone's folder, which differs in each run.
_NOISE = re.compile(r"^.*(?=failed to run ')|/[^' ]*/kustomize-\d+\b/?|# Warning.*")
_SEPARATOR = re.compile(r"(?m)^---\s*$")
# What a target sees in an object that has none.
_NO_NAMESPACE = "default|_non_namespaceable_"
FETCH_IT = "which is not fetched; add --remote-bases if you trust the input"

# Text to put in a file, a folder that is staged, the settings of a plugin, or a remote base.
Item = Output | Path | dict[str, Any] | str


class Stage:
    def __init__(self, stack: ExitStack, cache: FileCache, *, fetches: bool) -> None:
        """The copies last until `stack` is closed."""
        self._stack, self._cache, self.fetches = stack, cache, fetches
        # Made when first needed, since plain files can be checked with no folder to write to.
        self._root, self._lock = "", threading.Lock()
        self._numbers = count()
        self._parts: dict[str, Output] = {}

    def folder(
        self, one: Kustomization, fields: dict[str, Any], entries: dict[str, Sequence[Item]]
    ) -> Path:
        """A copy of `one` that has these fields, and these items under each key."""
        with self._lock:
            if not self._root:
                self._root = self._stack.enter_context(TemporaryDirectory(prefix="claimkeeper-"))
        folder = Path(self._root, self._name(Output("", Origin(one.file))))
        folder.mkdir()
        own = {key: value for key, value in fields.items() if key not in _ENTRIES}
        body = self._moved(own, "", one, folder) | {"buildmetadata": ["originAnnotations"]}
        for key, items in entries.items():
            body[key] = [self._entry(item, one, folder) for item in items]
        (folder / "kustomization.yaml").write_bytes(as_json(body).encode(errors="replace"))
        return folder

    def build(self, one: Kustomization, folder: Path) -> Output:
        program = first_installed(*_COMMANDS)
        fetches = self.fetches and one.is_open()
        text = run([program, _COMMANDS[program], folder], self._cause, fetches=fetches)
        edits = [file for other in one.closure() for file in (*other.patches, other.file)]
        return Output(text, Origin(one.file, None, edits), folder=folder, parts=self._parts)

    def aimed(self, one: Kustomization) -> dict[str, Any]:
        """Its fields, with a target for each patch. Then a missing object is no fault."""

        def aim(patch: Any) -> Iterator[Any]:
            text = patch if isinstance(patch, str) else text_at(patch, "path")
            if dig(patch, "target") or is_remote(text):
                yield patch
                return
            if not text or "\n" not in text:
                text = text_at(patch, "patch") or self._file(one, text).text
            for document in _SEPARATOR.split(text):
                if kind := text_at(body := first_value(document), "kind"):
                    name = re.escape(text_at(body, "metadata", "name"))
                    home = text_at(body, "metadata", "namespace") or _NO_NAMESPACE
                    target = {"kind": kind, "name": name, "namespace": home}
                    yield {"patch": document, "target": target}

        every = (*items_at(one.fields, "patchesstrategicmerge"), *items_at(one.fields, "patches"))
        patches = [aimed for patch in every for aimed in aim(patch)]
        return one.fields | {"patchesstrategicmerge": [], "patches": patches}

    def _entry(self, item: Item, one: Kustomization, folder: Path) -> str:
        if isinstance(item, dict):
            item = Output(as_json(self._moved(item, "", one, folder)), Origin(one.file))
        if isinstance(item, Output):
            return self._write(item, folder)
        return item if isinstance(item, str) else f"../{item.name}"

    def _moved(self, value: Any, key: str, one: Kustomization, folder: Path) -> Any:
        if isinstance(value, list):
            return [self._moved(inner, key, one, folder) for inner in value]
        if isinstance(value, dict) and key in ("", *_HOLDERS):
            # kustomize writes a plugin's settings out again, and `<<` would then be a merge.
            names = (name for name in value if name != "<<")
            return {
                name: self._moved(value[name], name.casefold() or "-", one, folder)
                for name in names
            }
        if key not in _FILES or not isinstance(value, str) or not value:
            return value
        if "\n" in value or value.startswith("{"):
            return self._write(Output(value, Origin(one.file)), folder)
        name, _, path = value.rpartition("=") if key == "files" else ("", "", value)
        if self.fetches and is_remote(path):
            return value
        file = self._file(one, path)
        if key in ("env", "envs"):
            # Before release 5, kustomize takes a name with no value from the environment.
            file.text = "\n".join(line for line in file.text.splitlines() if "=" in line)
        written = self._write(file, folder)
        return f"{name or Path(path).name}={written}" if key == "files" else written

    def _file(self, one: Kustomization, text: str) -> Output:
        if is_remote(text):
            raise NotRendered(f"it names {quoted(text)}, {FETCH_IT}")
        if not self._cache.is_file(path := real(one.file.parent / text)):
            raise NotRendered(f"it names {quoted(text)}, which {self._cache.why_not(path)}")
        return of_file(path, self._cache)

    def _write(self, output: Output, folder: Path) -> str:
        (folder / (name := self._name(output))).write_bytes(output.text.encode(errors="replace"))
        return name

    def _name(self, output: Output) -> str:
        self._parts[name := f"part-{next(self._numbers)}"] = output
        return name

    def _cause(self, said: str) -> str:
        def shown(found: re.Match[str]) -> str:
            part = self._parts.get(found[1])
            return self._cache.name(part.origin.file) if part else found[0]

        # Each level of bases puts its own words before the cause.
        cause = " ".join(_NOISE.sub("", said).split()).rpartition("recursed accumulation of path ")
        return PART.sub(shown, cause[2])
