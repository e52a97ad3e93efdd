"""Finds the objects in a document, and the values and lines in an object."""

import re
from collections.abc import Iterator
from typing import Any

from claimkeeper.manifests.text.documents import Document, Map, Unparsable, parse
from claimkeeper.rules.sources import Field


def objects_in(document: Any) -> Iterator[tuple[Map, object, object]]:
    """Each object with its apiVersion and kind, which a typed list lends to its items."""
    waiting: list[tuple[Any, object, object]] = [(document, None, None)]
    while waiting:
        value, version, kind = waiting.pop()
        if isinstance(value, list):
            waiting += ((item, version, kind) for item in reversed(value))
        elif isinstance(value, Map):
            if "kind" in value or "apiVersion" in value:
                version, kind = value.get("apiVersion"), value.get("kind")
            if isinstance(kind, str) and kind.endswith("List") and "items" in value.places:
                waiting.append((value.get("items"), version, kind.removesuffix("List") or None))
            elif version or kind:
                yield value, version, kind


def objects_in_text(text: str, wanted: re.Pattern[str] | None = None) -> Iterator[Map]:
    """Of each document that can be parsed, and in which `wanted` is found."""
    if not wanted or wanted.search(text):
        for document in parse(text, lambda part: bool(wanted and not wanted.search(part))):
            if isinstance(document, Document):
                yield from (body for body, _, _ in objects_in(document.value))


def first_value(text: str) -> Any:
    """Of the first document, or None if that cannot be parsed."""
    first = next(parse(text), None)
    return first.value if isinstance(first, Document) else None


def fault_in(text: str) -> str:
    """Why it is no map with something in it, and the remedy."""
    faults = (f"line {one.line}: {one}" for one in parse(text) if isinstance(one, Unparsable))
    return next(faults, "it is empty or no map; correct it")


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items_at(value: Any, *path: str) -> list[Any]:
    """Empty unless there is a list."""
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def text_at(value: Any, *path: str) -> str:
    return found if isinstance(found := dig(value, *path), str) else ""


def map_at(value: Any, *path: str) -> dict[str, Any]:
    return found if isinstance(found := dig(value, *path), dict) else {}


def merged(*layers: Any) -> dict[str, Any]:
    """A copy in which later maps override earlier ones at any depth, as Helm's values do.

    A null stays, since it tells Helm to drop a chart's default.
    """
    result: dict[str, Any] = {}
    for layer in (one for one in layers if isinstance(one, dict)):
        for key in layer.places if isinstance(layer, Map) else layer:
            value = layer.get(key)
            result[key] = merged(result.get(key), value) if isinstance(value, dict) else value
    return result


def patched(value: Any, patch: Any) -> Any:
    """By a JSON merge patch, in which a null removes its key."""
    if not isinstance(patch, Map):
        return patch
    kept = {key: one for key, one in merged(value).items() if key not in patch.places}
    return kept | {key: patched(dig(value, key), one) for key, one in patch.items()}


def value_at(value: Any, path: Field) -> Any:
    """Like `dig`, through lists too."""
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and key < len(value) else None
        else:
            value = dig(value, key)
    return value


def line_of(value: Any, path: Field) -> int | None:
    """The line of the field, or else of the nearest field that would hold it."""
    line = value.line if isinstance(value, Map) else None
    for key in path:
        if isinstance(key, int):
            value = value_at(value, (key,))
        elif isinstance(value, Map) and key in value.places:
            line, value = value.places[key][0], value.get(key)
        else:
            break
    return line
