"""What all kinds of route share: one spelling for a name, and a bound on the work for one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.sources import Field, Source
from claimkeeper.rules.wording import quoted

MAX_NAME = 253
# Of all the lists that are read in one object. Every replica reads it at each of its changes.
# The chart's match conditions rely on it.
MAX_ENTRIES = 20_000

_NAME = re.compile(r"(?:\*\.)?[A-Za-z0-9_-]++(?:\.[A-Za-z0-9_-]++)*+")
_NOTHING: dict[str, Any] = {}


def plain_name(text: str) -> str | None:
    """A hostname or `*.` wildcard in lower case and without a root dot. None for other text."""
    name = text.removesuffix(".")
    return name.lower() if len(name) <= MAX_NAME and _NAME.fullmatch(name) else None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else _NOTHING


def shown(field: Field) -> str:
    """As in `spec.rules[0].host`."""
    if field[0] == "metadata":
        return f"the annotation {field[-1]}"
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in field)[1:]


class Mention(NamedTuple):
    """Where an object asks for a hostname."""

    field: Field
    # Only for a catch-all: why it can match any host, and what to write instead.
    remedy: str = ""


class FoundNames:
    """The names found so far in one object."""

    __slots__ = ("entries_left", "names")

    def __init__(self) -> None:
        self.names: dict[str, Mention] = {}
        self.entries_left = MAX_ENTRIES

    def add(self, value: Any, field: Field) -> None:
        """A value that should be one name. A missing or empty one is none."""
        if isinstance(value, str) and (name := plain_name(value)):
            if name not in self.names:
                self.names[name] = Mention(field)
        elif value not in (None, "") and CATCH_ALL not in self.names:
            what = quoted(value) if isinstance(value, str) else "a value"
            self.catch_all(
                field,
                f"has {what}, which is not a hostname; write names such as www.example.com or "
                f"*.example.com, of at most {MAX_NAME} characters",
            )

    def add_each(self, values: Any, field: Field) -> None:
        for position, value in enumerate(self.entries(values, field)):
            self.add(value, (*field, position))

    def add_annotation(self, annotations: dict[str, Any], key: str) -> None:
        """Its value is a comma list."""
        if isinstance(text := annotations.get(key), str):
            field = ("metadata", "annotations", key)
            for part in self.entries(text.split(",", MAX_ENTRIES), field):
                self.add(part.strip(), field)

    def catch_all(self, field: Field, fault: str) -> None:
        """`fault` follows the field's name, and ends with what to write."""
        if CATCH_ALL not in self.names:
            self.names[CATCH_ALL] = Mention(field, f"{shown(field)} {fault}")

    def entries(self, values: Any, field: Field) -> list[Any]:
        """As much of a list as the limit leaves. What goes unread could be any host."""
        if not isinstance(values, list):
            return []
        left = self.entries_left
        if len(values) <= left:
            self.entries_left -= len(values)
            return values
        self.entries_left = 0
        self.catch_all(
            field,
            f"takes this object past {MAX_ENTRIES} list entries, which is the most that are read; "
            "split the object",
        )
        return values[:left]


# Takes an object's spec and its annotations.
Read = Callable[[FoundNames, dict[str, Any], dict[str, Any]], None]


@dataclass(frozen=True, eq=False)
class RouteSource(Source):
    """A kind that the route rule reads. A route's names cover every request it could receive."""

    _read: Read
    # The keys of the annotations that it reads.
    annotations: tuple[str, ...] = ()

    def names(self, body: Any) -> dict[str, Mention]:
        """Never raises. An object that can match any host has the name `*`, beside its others."""
        found, body = FoundNames(), mapping(body)
        annotations = mapping(mapping(body.get("metadata")).get("annotations"))
        self._read(found, mapping(body.get("spec")), annotations)
        return found.names

    def hostnames(self, body: Any) -> tuple[str, ...]:
        return tuple(self.names(body))
