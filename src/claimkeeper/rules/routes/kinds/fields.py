"""Names at places that are given as data: paths in the spec, and annotations."""

from collections.abc import Iterable, Iterator
from typing import Any

from claimkeeper.rules.routes.kinds.reading import FoundNames, Read, Use
from claimkeeper.rules.sources import Field

_EACH = "[]"


def in_fields(*paths: str, use: Use = Use.RULE) -> Read:
    """The reader of one name at each of these, such as `spec.rules[].hosts[]`."""

    def read(found: FoundNames, spec: dict[str, Any], _: dict[str, Any]) -> None:
        for path in paths:
            for value, field in values_at(found, spec, path):
                found.add(value, field, use)

    return read


def in_annotations(*keys: str, use: Use = Use.ALIAS) -> Read:
    """The reader of a comma list of names in each of these."""

    def read(found: FoundNames, _: dict[str, Any], annotations: dict[str, Any]) -> None:
        for key in keys:
            if isinstance(text := annotations.get(key), str):
                field = ("metadata", "annotations", key)
                for part in found.entries(text.split(",", found.entries_left), field):
                    found.add(part.strip(), field, use)

    return read


def all_of(*readers: Read) -> Read:
    def read(found: FoundNames, spec: dict[str, Any], annotations: dict[str, Any]) -> None:
        for reader in readers:
            reader(found, spec, annotations)

    return read


def values_at(found: FoundNames, spec: dict[str, Any], path: str) -> Iterable[tuple[Any, Field]]:
    steps = path.replace(_EACH, f".{_EACH}").split(".")[1:]
    return _follow(found, spec, ("spec",), steps)


def _follow(
    found: FoundNames, value: Any, field: Field, steps: list[str]
) -> Iterator[tuple[Any, Field]]:
    if value is None:
        return
    if not steps:
        yield value, field
    elif steps[0] == _EACH and isinstance(value, list):
        rest = steps[1:]
        for position, item in enumerate(found.entries(value, field)):
            yield from _follow(found, item, (*field, position), rest)
    elif steps[0] != _EACH and isinstance(value, dict):
        yield from _follow(found, value.get(steps[0]), (*field, steps[0]), steps[1:])
    else:
        # To find no name here would leave a kind with a mistaken path unjudged, in silence.
        shape = "list" if steps[0] == _EACH else "map"
        found.catch_all(
            field,
            f"is not a {shape}, so its hosts are unknown; correct it, or if routes.extraKinds "
            "names this field, ask an administrator to correct that value",
        )
