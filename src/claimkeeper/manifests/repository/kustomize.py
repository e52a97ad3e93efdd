"""Which files a kustomization uses. Only kustomize knows what it makes of them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import first_value, items_at, map_at
from claimkeeper.manifests.text.input_files import KUSTOMIZATIONS, FileCache, is_manifest, real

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

    def take(self, body: object) -> None:
        self.fields = {key.casefold(): value for key, value in map_at(body).items()}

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
            known[file] = one = Kustomization(file)
            one.take(body)
            # If it will not render, any word in it may be a path, which shows what goes unchecked.
            waiting.append((one, one.fields or {"resources": _WORD.findall(cache.text(file))}))
        return known[file]

    found = list(filter(None, (visit(file) for file in files if file.name in KUSTOMIZATIONS)))
    for one, body in waiting:
        _read(one, body, visit, cache)

    used = {other for one in known.values() for other in one.children.values()}
    tops = [one for one in found if one not in used]
    reached = {other for top in tops for other in top.closure()}
    # Kustomizations that use one another in a ring have no top.
    tops += (one for one in found if one not in reached)
    return found, [top for top in tops if not top.is_component]


def _read(
    one: Kustomization,
    body: dict[str, Any],
    visit: Callable[[Path], Kustomization | None],
    cache: FileCache,
) -> None:
    for key, value in body.items():
        for text in _strings(value):
            # A generator's file may be written KEY=PATH.
            path = real(one.file.parent / (text if key in LISTS else text.rpartition("=")[2]))
            if cache.is_file(path):
                if key in LISTS:
                    one.resources.append(path)
                elif is_manifest(path):
                    one.patches.append(path)
            elif key in (*LISTS, "components", *PLUGINS):
                file = next(filter(cache.is_file, (real(path / n) for n in KUSTOMIZATIONS)), None)
                if file and (child := visit(file)):
                    one.children[text] = child


def _strings(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str) and value and "\n" not in value:
            yield value
        elif isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
