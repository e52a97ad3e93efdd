"""Text as documents that remember their lines. This module knows nothing of Kubernetes kinds.

Values are built from libyaml's events, without recursion: its composer has no limit on nesting,
and overflows the C stack.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import yaml
from yaml.events import (
    AliasEvent,
    DocumentEndEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from claimkeeper.manifests.text import templates
from claimkeeper.rules.wording import quoted

# Generous even for a CRD with a large schema.
MAX_DEPTH = 200
# The values that a file's aliases may stand for: twenty for each of 100,000 objects.
MAX_ALIASED = 2_000_000
# The keys and values of one document, which are all in memory at once: a List of 40,000 consumers.
MAX_VALUES = 2_000_000

_SEPARATOR = re.compile(r"^---[ \t]*(?:#.*)?\r?$\n?", re.MULTILINE)
_JSON_START = re.compile(r"[ \t\r\n]*(?=\{)")
# Legal in a JSON string, but refused by libyaml or taken for a line end.
_JSON_SURROGATE = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_JSON_CONTROL = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_MERGE, _NO_KEY = object(), object()

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep; flatten it"
_TOO_MANY = f"one document has more than {MAX_VALUES:,} keys and values; split it into several"

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, "y yes on true"),
        (False, "n no off false"),
        (None, "~ null"),
        (math.inf, ".inf +.inf"),
        (-math.inf, "-.inf"),
        (math.nan, ".nan .NaN"),
    )
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}

_PREFIXED = re.compile(r"[-+]?0([xX][0-9a-fA-F]{1,16}|[oO][0-7]{1,22}|[bB][01]{1,64})")
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")

# Any other tag leaves a scalar a string.
RESOLVING_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


class Map(dict[str, Any]):
    """A mapping. A null is left out, as `kubectl apply` leaves it out, but has a place."""

    __slots__ = ("line", "places")
    line: int
    # For each key: its line, and where in the file's text its value starts and ends.
    places: dict[str, tuple[int, int, int]]


class Document(NamedTuple):
    value: Any
    # Keys that one mapping has twice, with the line of the second.
    repeated: list[tuple[str, int]]


class Unparsable(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _TooManyAliases(Unparsable):
    """Ends the whole file, where any other fault ends one document."""


def parse(
    text: str, skip: Callable[[str], bool] = lambda _: False
) -> Iterator[Document | Unparsable]:
    """`skip` is asked about the text of each document."""
    builder, line, counted = _Builder(), 1, 0
    for offset, part in _parts(text):
        line += text.count("\n", counted, offset)
        counted = offset
        if skip(part):
            continue
        try:
            yield from builder.build(part, offset, line)
        except _TooManyAliases as error:
            yield error
            return
        except Unparsable as error:
            yield error
        except yaml.MarkedYAMLError as error:
            yield _syntax_error(error, part, line)
        except yaml.reader.ReaderError as error:
            at = line + part.encode().count(b"\n", 0, error.position)
            yield Unparsable(at, "cannot parse: there is a control character here; remove it")


def _parts(text: str) -> Iterator[tuple[int, str]]:
    """Cuts the text as kubectl does: into JSON objects in a row, or at `---` lines."""
    start = 0
    # Only the end of each object is wanted, so maps are not built. Lists are, so they are counted.
    decoder = json.JSONDecoder(object_pairs_hook=len)
    is_bounded = _JSON_START.match(text) and text.count("[") + text.count("{") <= 2 * MAX_VALUES
    while is_bounded and (opening := _JSON_START.match(text, start)):
        try:
            _, end = decoder.raw_decode(text, opening.end())
        except (ValueError, RecursionError):
            break  # It may still be YAML.
        # Each replacement keeps the length, and so the places.
        part = _JSON_SURROGATE.sub(r"\\ufffd", text[opening.end() : end])
        yield opening.end(), _JSON_CONTROL.sub("\ufffd", part)
        start = end
    cuts = chain((found.span() for found in _SEPARATOR.finditer(text, start)), [(len(text), 0)])
    for end, following in cuts:
        # Files that are joined into one stream bring their byte-order marks along.
        start += text.startswith("\ufeff", start)
        if (part := text[start:end]).strip():
            yield start, part
        start = following


def _syntax_error(error: yaml.MarkedYAMLError, part: str, first_line: int) -> Unparsable:
    # An error at the end of the text belongs to the last line that has any.
    at = min(error.problem_mark.line if error.problem_mark else 0, part.rstrip().count("\n"))
    cause = error.problem or ""
    if "nesting depth" in cause:
        # libyaml's scanner reads ahead, and may meet its own, higher limit first.
        return Unparsable(first_line + at, _TOO_DEEP)
    if "cannot start any token" in cause and error.problem_mark:
        cause = f"nothing in YAML starts with {quoted(part[error.problem_mark.index])}"
    elif error.context and error.context_mark and error.context_mark.line != at:
        cause = f"{cause} {error.context} from line {first_line + error.context_mark.line}"
    remedy = "correct the syntax, or leave the file out with --exclude"
    if filled_in := templates.remedy(part):
        remedy = filled_in
    elif "\t" in part.split("\n", at + 1)[at]:
        remedy = "indent with spaces, not tabs"
    return Unparsable(first_line + at, f"cannot parse: {cause}; {remedy}")


class _Builder:
    """Builds the documents of one file."""

    def __init__(self) -> None:
        self._aliased = 0

    def build(self, part: str, offset: int, first_line: int) -> Iterator[Document]:
        # Each anchor's value, its span, and how many values it holds once expanded.
        anchors: dict[str, tuple[Any, int, int, int]] = {}
        # For each open collection: the state of its parent, its anchor, and `count` at its start.
        stack: list[tuple[Any, Any, int, str | None, int]] = []
        repeated: list[tuple[str, int]] = []
        merged: dict[int, set[str]] = {}
        parent: Any = []
        key: Any = _NO_KEY
        key_line, count, most = 0, 0, MAX_VALUES
        value: Any
        event: Any
        for event in iter(yaml.CBaseLoader(part).get_event, None):
            kind = type(event)
            mark = event.start_mark
            if count > most:
                raise Unparsable(first_line + mark.line, _TOO_MANY)
            if kind is ScalarEvent:
                value, count = event.value, count + 1
                if (not event.style and event.tag is None) or event.tag in RESOLVING_TAGS:
                    is_merge = value == "<<" and key is _NO_KEY and type(parent) is Map
                    value = _MERGE if is_merge else unquoted(value)
                start, end = offset + mark.index, offset + event.end_mark.index
                if event.anchor:
                    anchors[event.anchor] = (value, start, end, 1)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if len(stack) >= MAX_DEPTH:
                    raise Unparsable(first_line + mark.line, _TOO_DEEP)
                stack.append((parent, key, key_line, event.anchor, count))
                key, count = _NO_KEY, count + 1
                if kind is MappingStartEvent:
                    parent = Map()
                    parent.line, parent.places = first_line + mark.line, {}
                else:
                    parent = []
                continue
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                value, start, end = parent, 0, 0
                if merged:
                    merged.pop(id(value), None)
                parent, key, key_line, anchor, before = stack.pop()
                if anchor:
                    anchors[anchor] = (value, 0, 0, count - before)
            elif kind is AliasEvent:
                value, start, end, size = self._follow(event, anchors, first_line + mark.line)
                count, most = count + size, most + size - 1
                if len(stack) + size > MAX_DEPTH and len(stack) + _levels(value) > MAX_DEPTH:
                    raise Unparsable(first_line + mark.line, _TOO_DEEP)
            else:
                if kind is DocumentEndEvent:
                    yield Document(parent.pop(), repeated)
                    anchors, repeated, most = {}, [], count + MAX_VALUES
                continue

            if type(parent) is list:
                parent.append(value)
            elif key is _NO_KEY:
                key, key_line = value, first_line + mark.line
                if type(key) is not str and key is not _MERGE:
                    if isinstance(key, Map | list):
                        message = f"cannot parse: a key is not text; {templates.HELM}"
                        raise Unparsable(key_line, message)
                    key = as_key(key)
            elif key is _MERGE:
                merged.setdefault(id(parent), set()).update(_merge(parent, value, key_line))
                key = _NO_KEY
            else:
                if key in parent.places and key not in merged.get(id(parent), ()):
                    repeated.append((key, key_line))
                parent.places[key] = (key_line, start, end)
                if value is None:
                    parent.pop(key, None)
                else:
                    parent[key] = value
                key = _NO_KEY

    def _follow(
        self, alias: Any, anchors: dict[str, tuple[Any, int, int, int]], line: int
    ) -> tuple[Any, int, int, int]:
        if (target := anchors.get(alias.anchor)) is None:
            raise Unparsable(
                line,
                f"cannot parse: the alias {quoted('*' + alias.anchor)} has no complete anchor "
                "before it in this document; define the anchor, or put the text in quotes",
            )
        self._aliased += target[3]
        if self._aliased > MAX_ALIASED:
            message = f"aliases expand to more than {MAX_ALIASED:,} values; use fewer of them"
            raise _TooManyAliases(line, message)
        return target


def _levels(value: Any) -> int:
    levels, level = 0, [value]
    while nested := [one for one in level if isinstance(one, Map | list)]:
        levels += 1
        level = [inner for one in nested for inner in (one.values() if type(one) is Map else one)]
    return levels


def _merge(into: Map, value: Any, line: int) -> set[str]:
    """As in kubectl, a merge overrides the keys above it, and the first of several maps wins."""
    keys: set[str] = set()
    for source in reversed(value) if type(value) is list else (value,):
        if type(source) is not Map:
            raise Unparsable(line, "cannot parse: << merges only maps; give it a map's alias")
        for key in source.places.keys() - source.keys():
            into.pop(key, None)
        into.update(source)
        into.places.update(source.places)
        keys.update(source.places)
    return keys


@lru_cache(maxsize=4096)
def unquoted(text: str) -> Scalar:
    """The value that kubectl sends for a plain scalar.

    PyYAML's own resolver differs: to kubectl `y` is a boolean, `0o17` and `1e2` are numbers, `1:40`
    and `2001-01-01` are strings, and `5.0` reaches the server as the integer 5.
    """
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _PREFIXED.fullmatch(digits):
        return int(digits, 0)
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _DECIMAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() else number
    return text


def as_key(value: Scalar) -> str:
    """JSON has only strings for keys."""
    return str(value).lower() if isinstance(value, bool) else str(value)
