"""The ConfigMaps and Secrets that deployers read, and the variables that Flux takes from them."""

import base64
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from claimkeeper.manifests.repository.outputs import Output
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import (
    dig,
    first_value,
    items_at,
    map_at,
    objects_in_text,
    text_at,
)

# As SOPS begins a value, so that whatever reads one knows that it stands for another.
UNKNOWN = "ENC[unknown]"
_KIND = re.compile(r"""kind["']?\s*:\s*["']?(ConfigMap|Secret|HelmChart)\b""")
# The innermost variable: `$$` escapes one, and the rest is a default or an operation of bash.
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)((?:[^${}\n]|\$\{\w+\})*)\}")
_DEFAULT = re.compile(r":?[-=](.*)")
_SLICE = re.compile(r":(\d{1,4})(?::(\d{1,4}))?")
_REPLACEMENT = re.compile(r"/(/?)([^/#%][^/]*)/(.*)")
_CASES: dict[str, Callable[[str], str]] = {"": str, ",,": str.lower, "^^": str.upper}


class Data(NamedTuple):
    body: Map
    # Decoded. One that is encrypted starts as `UNKNOWN` does.
    values: dict[str, str]
    # Where they may be written, with the object's own file first.
    files: tuple[Path, ...]


class Settings:
    """Each cluster may have its own version of one, so they are kept by the folder it starts in."""

    def __init__(self, mentioning: Callable[[str], Iterable[Output]]) -> None:
        """`mentioning` renders the parts that have a word in one of their files."""
        self._mentioning = mentioning
        self._searched: set[str] = set()
        self._known: dict[tuple[str, str], dict[tuple[Path | None, Path, str], Data]]
        self._known = defaultdict(dict)

    def add(self, start: Path | None, output: Output, change: Callable[[Map], None] | None) -> None:
        if not _KIND.search(output.text):
            return
        for body, _, kind in objects_in_text(output.text, lambda text: not _KIND.search(text)):
            file, _, edits = output.origin_of(body)
            if change:
                change(body)
            name, namespace = (text_at(body, "metadata", key) for key in ("name", "namespace"))
            data = Data(body, dict(_values(body)), (file, *edits))
            self._known[str(kind), name][start, file, namespace] = data

    def deployed(self, start: Path, namespace: str, reference: Any) -> Data | None:
        """Among what that start has been found to deploy."""
        own = (data for at, data in self._named(namespace, reference) if at == start)
        return next(reversed(list(own)), None)

    def find(self, start: Path, namespace: str, reference: Any) -> Data | None:
        """Otherwise the nearest in the input. None if several are as near, and differ."""
        if own := self.deployed(start, namespace, reference):
            return own
        self._search(text_at(reference, "name"))
        by_nearness: dict[int, list[Data]] = defaultdict(list)
        for _, data in self._named(namespace, reference):
            by_nearness[len(os.path.commonpath([start, data.files[0]]))].append(data)
        if not by_nearness:
            return None
        first, *others = by_nearness[max(by_nearness)]
        return first if all(other.values == first.values for other in others) else None

    def labelled(self, key: str, value: str) -> list[Data]:
        self._search(key)
        every = (data for own in self._known.values() for data in own.values())
        return [one for one in every if dig(one.body, "metadata", "labels", key) == value]

    def _named(self, namespace: str, reference: Any) -> Iterator[tuple[Path | None, Data]]:
        """One with no namespace may yet be given this one."""
        known = self._known.get((text_at(reference, "kind"), text_at(reference, "name")), {})
        own = {key: data for key, data in known.items() if key[2] == namespace}
        others = {key: data for key, data in known.items() if not key[2] or not namespace}
        return ((key[0], data) for key, data in (own or others).items())

    def _search(self, word: str) -> None:
        if word and word not in self._searched:
            self._searched.add(word)
            for output in self._mentioning(word):
                self.add(None, output, None)


def _values(body: Map) -> Iterator[tuple[str, str]]:
    for key, value in map_at(body, "data").items():
        text = str(value)
        if body.get("kind") == "Secret" and not text.startswith("ENC["):
            encoded, text = text, UNKNOWN
            with suppress(ValueError):
                text = base64.b64decode(encoded).decode()
        yield key, text
    yield from ((key, str(value)) for key, value in map_at(body, "stringData").items())


@dataclass
class Variables:
    """What a Flux Kustomization's `postBuild` fills in. One that is not known stays as written."""

    values: dict[str, str] = field(default_factory=dict)
    # The names of the sources that are encrypted or not in the input.
    hidden: frozenset[str] = frozenset()
    # Whether a source is missing, and whether Flux would go on without it.
    lacks_any: bool = False
    lacks_required: bool = False

    @classmethod
    def of(cls, post_build: Any, find: Callable[[Any], Data | None]) -> "Variables":
        own = cls()
        for reference in items_at(post_build, "substituteFrom"):
            if data := find(reference):
                own.values |= data.values
            else:
                own.lacks_any = True
                own.lacks_required |= dig(reference, "optional") is not True
            if not data or any(one.startswith("ENC[") for one in data.values.values()):
                own.hidden |= {text_at(reference, "name")}
        own.values |= {key: str(one) for key, one in map_at(post_build, "substitute").items()}
        return own

    def fill(self, value: Any) -> None:
        """In place, so that every value keeps its line. Flux does nothing without a variable."""
        if self.values and isinstance(value, dict | list):
            for key, one in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if not isinstance(one, str):
                    self.fill(one)
                elif "${" in one and (text := _VARIABLE.sub(self._value, one)) != one:
                    # Flux parses the object again, so a whole value may be of any type.
                    parsed = first_value(text) if _VARIABLE.fullmatch(one) else None
                    value[key] = text if parsed is None or "${" in text else parsed

    def _value(self, found: re.Match[str]) -> str:
        if not found[1]:
            return "$"
        value, operation = self.values.get(found[1]), _VARIABLE.sub(self._value, found[2])
        default = _DEFAULT.fullmatch(operation)
        if value is None and (self.lacks_required if default else self.lacks_any):
            return found[0]
        if (value := (value or "").replace("\n", "")).startswith("ENC["):
            return found[0]
        if default:
            return value or default[1]
        if part := _SLICE.fullmatch(operation):
            return value[int(part[1]) :][: int(part[2] or len(value))]
        if swap := _REPLACEMENT.fullmatch(operation):
            return value.replace(swap[2], swap[3], -1 if swap[1] else 1)
        return _CASES[operation](value) if operation in _CASES else found[0]
