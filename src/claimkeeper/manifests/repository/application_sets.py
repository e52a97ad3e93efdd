"""The Applications that an Argo CD ApplicationSet makes, as far as the repository alone tells.

It knows the generators `list`, `git` with directories and `matrix`, and templates that only name
a parameter. Any other generator counts as one item with no parameters.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from claimkeeper.manifests.fields import dig, items_at

# `{{path[1]}}`, and in a Go template `{{ .path.basename }}` or `{{ index .path.segments 1 }}`.
_PARAMETER = re.compile(r"\{\{-? *(?:\.?([\w.\[\]-]+?)|index +\.path\.segments +(\d+)) *-?\}\}")
# A parameter that is part of a name, a path or a URL is no longer than this.
_LONGEST = 1024

_Parameters = dict[str, str]
# From a glob to the repository's folders that match it.
Matching = Callable[[str], list[str]]


def applications(spec: Any, matching: Matching) -> Iterator[Any]:
    for generator in items_at(spec, "generators"):
        for parameters in _generated(generator, matching):
            yield _filled(dig(spec, "template"), parameters)


def _generated(generator: Any, matching: Matching) -> Iterator[_Parameters]:
    if len(pair := items_at(generator, "matrix", "generators")) == 2:
        for first in _generated(pair[0], matching):
            yield from (one | first for one in _generated(_filled(pair[1], first), matching))
    elif elements := items_at(generator, "list", "elements"):
        yield from (dict(_flat(element, "")) for element in elements)
    elif directories := items_at(generator, "git", "directories"):
        found: dict[bool, list[str]] = {True: [], False: []}
        for one in directories:
            found[dig(one, "exclude") is True] += matching(str(dig(one, "path")))
        yield from map(_of_folder, sorted(set(found[False]) - set(found[True])))
    else:
        yield {}


def _of_folder(path: str) -> _Parameters:
    parts = PurePosixPath(path).parts
    return {f"path[{position}]": part for position, part in enumerate(parts)} | {
        "path": path,
        "path.path": path,
        "path.basename": parts[-1],
        "path.basenameNormalized": re.sub(r"[^a-z0-9.-]", "-", parts[-1].lower()).strip("-."),
    }


def _flat(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, str) and len(value) <= _LONGEST:
        yield name, value


def _filled(value: Any, parameters: _Parameters) -> Any:
    if isinstance(value, dict):
        return {key: _filled(inner, parameters) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, parameters) for inner in value]
    if not isinstance(value, str):
        return value
    return _PARAMETER.sub(lambda one: parameters.get(one[1] or f"path[{one[2]}]", one[0]), value)
