"""Which files a kustomization uses, and the copy of them that is all that kustomize gets to see.

The copy is written from what was parsed here, and each path in it is replaced by that of a file
which `FileCache` has read. So kustomize opens nothing outside the repository, and meets no URL
unless remote bases are allowed. Its own load restrictor is on, for a field that is unknown here.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from claimkeeper.manifests.repository.outputs import PART, Origin, Output, of_file
from claimkeeper.manifests.repository.programs import (
    NotRendered,
    as_json,
    first_installed,
    run,
    write,
)
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import dig, first_value, items_at, map_at, text_at
from claimkeeper.manifests.text.input_files import KUSTOMIZATIONS, FileCache, is_manifest, real
from claimkeeper.rules.wording import quoted

_GROUP = "kustomize.config.k8s.io/"
HEAD = ("apiversion", "kind", "metadata")
LISTS = ("resources", "bases")
PLUGINS = ("generators", "transformers", "validators")
# Each of these does the same to an object whatever stands beside it.
_PER_OBJECT = ("namespace", "labels", "commonlabels", "commonannotations", "images", "patches")
# kustomize's time grows with the square of the objects: 3 s for 200 applications.
_PIECE = 25
_WORD = re.compile(r"[\w./-]+")
_REMOTE = re.compile(r"(?i)[a-z:]+://|[\w-]+@[\w.-]+[/:]|github\.com[/:]")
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


@dataclass(eq=False)
class Kustomization:
    """All paths are real: absolute, and without links."""

    file: Path
    # Its content, which is empty if it cannot be parsed. The keys are in lower case, since
    # kustomize takes them in any.
    fields: dict[str, Any] = field(default_factory=dict)
    # Files of whole objects, and the rest, such as patches.
    resources: list[Path] = field(default_factory=list)
    patches: list[Path] = field(default_factory=list)
    # The kustomizations that it uses, by how it names them.
    children: dict[str, "Kustomization"] = field(default_factory=dict)

    @property
    def is_component(self) -> bool:
        return self.fields.get("kind") == "Component"

    def listed(self) -> list[str]:
        return [str(text) for key in LISTS for text in items_at(self.fields, key)]

    def is_open(self) -> bool:
        """Whether it renders objects that no file of its own shows."""
        return any(
            one.fields.get("helmcharts") or any(map(is_remote, one.listed()))
            for one in self.closure()
        )

    def is_in_ring(self) -> bool:
        return any(self in other.closure() for other in self.children.values())

    def closure(self) -> list["Kustomization"]:
        """Itself, and then all that it builds on, the nearest first."""
        found, seen = [self], {self}
        for one in found:
            found += (new := [other for other in one.children.values() if other not in seen])
            seen.update(new)
        return found

    def pieces(self) -> list["Kustomization"]:
        """Smaller ones that together render the same. Itself if it is small, or cannot be split."""
        can_split = self.fields.keys() <= {*HEAD, *LISTS, *_PER_OBJECT} and not self.is_in_ring()
        if not can_split or len(entries := list(self._entries())) <= _PIECE:
            return [self]
        pieces = []
        for own in (dict(entries[at : at + _PIECE]) for at in range(0, len(entries), _PIECE)):
            fields = self.fields | {"bases": [], "resources": list(own)}
            files = [real(Path(text)) for text, child in own.items() if not child]
            children = {text: child for text, child in own.items() if child}
            pieces.append(Kustomization(self.file, fields, files, self.patches, children))
        return pieces

    def _entries(self) -> Iterator[tuple[str, "Kustomization | None"]]:
        """What it lists, through those that only list others. A path is absolute."""
        for text in self.listed():
            child = self.children.get(text)
            if (
                child
                and child.listed()
                and child.fields.keys() <= {*HEAD, *LISTS}
                and not child.is_in_ring()
            ):
                yield from child._entries()
            else:
                yield text if is_remote(text) else str(self.file.parent / text), child

    def files(self) -> list[Path]:
        every = ((one.file, *one.patches, *one.resources) for one in self.closure())
        return list(dict.fromkeys(path for own in every for path in own))

    def aimed(self, cache: FileCache, *keys: str) -> Iterator[Any]:
        """Its patches, each with its text and a target. Then a missing object is no fault."""
        for patch in (one for key in keys for one in items_at(self.fields, key)):
            text, path = text_at(patch, "patch"), text_at(patch) or text_at(patch, "path")
            if "\n" in path or path.startswith("{"):
                text = path
            if not (text := text or cache.text(real(self.file.parent / path))):
                yield {"path": path} if path else patch
            elif dig(patch, "target"):
                yield {"patch": text, "target": patch["target"], "options": dig(patch, "options")}
            else:
                for document in _SEPARATOR.split(text):
                    if kind := text_at(body := first_value(document), "kind"):
                        name = re.escape(text_at(body, "metadata", "name"))
                        home = text_at(body, "metadata", "namespace") or _NO_NAMESPACE
                        target = {"kind": kind, "name": name, "namespace": home}
                        yield {"patch": document, "target": target}


def is_remote(text: str) -> bool:
    return _REMOTE.match(text) is not None


def discover(
    files: Iterable[Path], cache: FileCache
) -> tuple[list[Kustomization], list[Kustomization]]:
    """The kustomizations among these real paths, and those of them that are to be rendered."""
    known: dict[Path, Kustomization] = {}
    waiting: list[tuple[Kustomization, dict[str, Any]]] = []

    def visit(file: Path) -> Kustomization | None:
        if file not in known:
            body = first_value(cache.text(file))
            # Flux has a Kustomization too, which is often saved under the same name.
            if isinstance(body, Map) and not str(body.get("apiVersion", _GROUP)).startswith(_GROUP):
                return None
            fields = {key.casefold(): value for key, value in map_at(body).items()}
            known[file] = one = Kustomization(file, fields)
            # If it will not render, any word in it may be a path, which shows what goes unchecked.
            waiting.append((one, fields or {"resources": _WORD.findall(cache.text(file))}))
        return known[file]

    found = list(filter(None, (visit(file) for file in files if file.name in KUSTOMIZATIONS)))
    for one, body in waiting:
        for key, text in ((name, own) for name in body for own in _strings(body[name])):
            # A generator's file may be written KEY=PATH.
            path = real(one.file.parent / (text if key in LISTS else text.rpartition("=")[2]))
            if cache.is_file(path):
                if key in LISTS or is_manifest(path):
                    (one.resources if key in LISTS else one.patches).append(path)
            elif key in (*LISTS, "components", *PLUGINS):
                file = next(filter(cache.is_file, (real(path / n) for n in KUSTOMIZATIONS)), None)
                if file and (child := visit(file)):
                    one.children[text] = child

    used = {other for one in known.values() for other in one.children.values()}
    tops = [one for one in found if one not in used]
    reached = {other for top in tops for other in top.closure()}
    # Kustomizations that use one another in a ring have no top.
    tops += (one for one in found if one not in reached)
    return found, [top for top in tops if not top.is_component]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value and "\n" not in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


@dataclass(eq=False)
class Copy:
    """Of a kustomization, with these fields, and these items under each of `_ENTRIES`."""

    of: Kustomization
    fields: dict[str, Any]
    entries: Mapping[str, Sequence["Item"]]


# Text to put in a file, a kustomization, the settings of a plugin, or a remote base.
Item = Output | Copy | dict[str, Any] | str


class Stage:
    """Writes the copies for one run of kustomize."""

    def __init__(self, cache: FileCache, *, fetches: bool) -> None:
        self._cache, self._fetches = cache, fetches
        self._parts: dict[str, Output] = {}
        self._folder = functools.cache(self._new_folder)

    def build(self, copy: Copy) -> Output:
        program, one = first_installed(*_COMMANDS), copy.of
        with TemporaryDirectory(prefix="claimkeeper-") as root:
            command = [program, _COMMANDS[program], str(self._folder(copy, Path(root)))]
            text = run(command, self._cause, fetches=self._fetches and one.is_open())
        edits = [file for other in one.closure() for file in (*other.patches, other.file)]
        return Output(text, Origin(one.file, None, edits), parts=self._parts)

    def _new_folder(self, copy: Copy, root: Path) -> Path:
        (folder := root / self._name(Output("", Origin(copy.of.file)))).mkdir()
        own = {key: value for key, value in copy.fields.items() if key not in _ENTRIES}
        body = self._moved(own, "", copy.of, folder) | {"buildmetadata": ["originAnnotations"]}
        for key, items in copy.entries.items():
            body[key] = [self._entry(item, copy.of, folder) for item in items]
        write(folder / "kustomization.yaml", as_json(body))
        return folder

    def _entry(self, item: Item, one: Kustomization, folder: Path) -> str:
        if isinstance(item, dict):
            item = Output(as_json(self._moved(item, "", one, folder)), Origin(one.file))
        if isinstance(item, Output):
            return self._write(item, folder)
        return item if isinstance(item, str) else f"../{self._folder(item, folder.parent).name}"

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
        if self._fetches and is_remote(path):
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
        write(folder / (name := self._name(output)), output.text)
        return name

    def _name(self, output: Output) -> str:
        self._parts[name := f"part-{len(self._parts)}"] = output
        return name

    def _cause(self, said: str) -> str:
        def shown(found: re.Match[str]) -> str:
            part = self._parts.get(found[1])
            return self._cache.name(part.origin.file) if part else found[0]

        # Each level of bases puts its own words before the cause.
        cause = " ".join(_NOISE.sub("", said).split()).rpartition("recursed accumulation of path ")
        return PART.sub(shown, cause[2])
