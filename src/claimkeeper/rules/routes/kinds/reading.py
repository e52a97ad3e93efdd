"""What all kinds of route share: one spelling for a name, and a bound on the work for one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard
from claimkeeper.rules.sources import Field, Source
from claimkeeper.rules.wording import quoted

MAX_NAME = 253
# Of all the lists that are read in one object. Every replica reads it at each of its changes.
# The chart's match conditions rely on it.
MAX_ENTRIES = 20_000
# Of the namespaces of one route's Gateways, as many as Gateway API allows parents. A replica keeps
# them, and one that is left out only has its solvers judged as ordinary routes.
MAX_GATEWAYS = 32
_MAX_NAMESPACE = 63

_NAME = re.compile(r"(?:\*\.)?[A-Za-z0-9_-]++(?:\.[A-Za-z0-9_-]++)*+")
_EACH = "[]"
_NOTHING: dict[str, Any] = {}


def plain_name(text: str) -> str | None:
    """A hostname or `*.` wildcard in lower case and without a root dot. None for other text."""
    name = text.removesuffix(".")
    return name.lower() if len(name) <= MAX_NAME and _NAME.fullmatch(name) else None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else _NOTHING


def shown(field: Field) -> str:
    """As in `spec.rules[0].host`."""
    if field[:2] == ("metadata", "annotations"):
        return f"the annotation {field[-1]}"
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in field)[1:]


class Use(Enum):
    """What an object does with a name."""

    # The host of its own rules, whose paths say which requests it takes.
    RULE = auto()
    # An alias or a redirect, which takes requests whatever the rules' paths are.
    ALIAS = auto()
    # A DNS record or a certificate. The object itself takes no request for it.
    RECORD = auto()


class Mention(NamedTuple):
    """Where an object asks for a hostname."""

    field: Field
    # Only for a catch-all: why it can match any host, and what to write instead.
    remedy: str = ""
    # False if the name is only asked of DNS or TLS.
    serves: bool = True
    # The first place that asks for the name other than as the host of the object's own rules.
    whole: Field | None = None


class FoundNames:
    """One object, and what has been found in it so far."""

    __slots__ = ("annotations", "entries_left", "gateways", "metadata", "names", "solver", "spec")

    def __init__(self, body: dict[str, Any]) -> None:
        self.metadata, self.spec = mapping(body.get("metadata")), mapping(body.get("spec"))
        self.annotations = mapping(self.metadata.get("annotations"))
        self.names: dict[str, Mention] = {}
        self.entries_left = MAX_ENTRIES
        # Whether it is cert-manager's solver, and takes one challenge's path and nothing else.
        self.solver = False
        # The namespaces of the Gateways to which it is attached.
        self.gateways: frozenset[str] = frozenset()

    def add(self, value: Any, field: Field, use: Use = Use.RULE) -> None:
        """A value that should be one name. A missing or empty one is none."""
        if isinstance(value, str) and (name := plain_name(value)):
            serves, whole = use is not Use.RECORD, None if use is Use.RULE else field
            if known := self.names.get(name):
                field, serves, whole = known.field, known.serves or serves, known.whole or whole
            self.names[name] = Mention(field, "", serves, whole)
        elif value not in (None, "") and CATCH_ALL not in self.names:
            what = quoted(value) if isinstance(value, str) else "a value"
            self.catch_all(
                field,
                f"has {what}, which is not a hostname; write names such as www.example.com or "
                f"*.example.com, of at most {MAX_NAME} characters",
            )

    def add_each(self, values: Any, field: Field, use: Use = Use.RULE) -> None:
        for position, value in enumerate(self.entries(values, field)):
            self.add(value, (*field, position), use)

    def add_at(self, *paths: str, use: Use = Use.RULE) -> None:
        """One name at each of these, such as `spec.rules[].hosts[]`."""
        for path in paths:
            for value, field in self.values_at(path):
                self.add(value, field, use)

    def add_tls(self, path: str) -> None:
        """A wildcard is no name here, since many teams list the one certificate that they share."""
        for value, field in self.values_at(path):
            if not (isinstance(value, str) and is_wildcard(value) and plain_name(value)):
                self.add(value, field, Use.RECORD)

    def add_annotated(self, *keys: str, use: Use = Use.ALIAS) -> None:
        """A comma list of names in each of these annotations."""
        for key in keys:
            if isinstance(text := self.annotations.get(key), str):
                field = ("metadata", "annotations", key)
                for part in self.entries(text.split(",", self.entries_left), field):
                    self.add(part.strip(), field, use)

    def add_gateway(self, namespace: Any) -> None:
        """A Gateway for which no namespace is given is in the object's own."""
        namespace = namespace or self.metadata.get("namespace")
        is_name = isinstance(namespace, str) and 0 < len(namespace) <= _MAX_NAMESPACE
        if is_name and len(self.gateways) < MAX_GATEWAYS:
            self.gateways |= {namespace}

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

    def values_at(self, path: str) -> Iterator[tuple[Any, Field]]:
        return self._follow(self.spec, ("spec",), path.replace(_EACH, f".{_EACH}").split(".")[1:])

    def _follow(self, value: Any, field: Field, steps: list[str]) -> Iterator[tuple[Any, Field]]:
        if value is None:
            return
        if not steps:
            yield value, field
        elif steps[0] == _EACH and isinstance(value, list):
            rest = steps[1:]
            for position, item in enumerate(self.entries(value, field)):
                yield from self._follow(item, (*field, position), rest)
        elif steps[0] != _EACH and isinstance(value, dict):
            yield from self._follow(value.get(steps[0]), (*field, steps[0]), steps[1:])
        else:
            # To find no name here would leave a kind with a mistaken path unjudged, in silence.
            shape = "list" if steps[0] == _EACH else "map"
            self.catch_all(
                field,
                f"is not a {shape}, so its hosts are unknown; correct it, or if routes.extraKinds "
                "names this field, ask an administrator to correct that value",
            )


Read = Callable[[FoundNames], None]


@dataclass(frozen=True, eq=False)
class RouteSource(Source):
    """A kind that the route rule reads. A route's names cover every request it could receive."""

    readers: tuple[Read, ...]
    # The keys of the annotations that it reads. One that ends in a dot is the start of a key.
    annotations: tuple[str, ...] = ()

    def read(self, body: Any) -> FoundNames:
        """Never raises. Reads the spec, and the name, namespace, labels and annotations."""
        found = FoundNames(mapping(body))
        for reader in self.readers:
            reader(found)
        return found

    def reads(self, key: str) -> bool:
        """Whether names may be read from that annotation. Traefik takes a key in any case."""
        return any(
            key.startswith(one) if one.endswith(".") else one in (key, key.lower())
            for one in self.annotations
        )

    def names(self, body: Any) -> dict[str, Mention]:
        """An object that can match any host has the name `*`, beside its others."""
        return self.read(body).names

    def hostnames(self, body: Any) -> tuple[str, ...]:
        return tuple(self.names(body))
