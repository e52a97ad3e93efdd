"""Text as documents that remember their lines. This module knows nothing of Kubernetes kinds.

Values are built from libyaml's events: its composer has no limit on nesting or size.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import yaml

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

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep; flatten it"
_TOO_MANY = f"one document has more than {MAX_VALUES:,} keys and values; split it into several"

Scalar = str | int | float | bool | None
# A value, and where in the file's text a scalar starts and ends.
_Node = tuple[Any, int, int]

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
_RESOLVING_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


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
        self._offset, self._first_line = offset, first_line
        self._next: Callable[[], Any] = yaml.CBaseLoader(part).get_event
        for event in iter(self._next, None):
            if type(event) is yaml.DocumentStartEvent:
                self._anchors: dict[str, _Node] = {}
                self._repeated: list[tuple[str, int]] = []
                self._count = 0
                value, _, _ = self._node(self._next(), 0)
                self._next()  # Its end, which may turn out to be a fault.
                yield Document(value, self._repeated)

    def _node(self, event: Any, depth: int) -> _Node:
        self._count += 1
        if self._count > MAX_VALUES:
            raise Unparsable(self._line(event), _TOO_MANY)
        node: _Node
        if (kind := type(event)) is yaml.ScalarEvent:
            is_plain = (not event.style and event.tag is None) or event.tag in _RESOLVING_TAGS
            value = unquoted(event.value) if is_plain else event.value
            node = value, self._offset + event.start_mark.index, self._offset + event.end_mark.index
        elif kind is yaml.AliasEvent:
            return self._alias(event, depth)
        elif depth >= MAX_DEPTH:
            raise Unparsable(self._line(event), _TOO_DEEP)
        elif kind is yaml.MappingStartEvent:
            node = self._map(event, depth + 1), 0, 0
        else:
            node = [], 0, 0
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                node[0].append(self._node(item, depth + 1)[0])
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _map(self, opening: Any, depth: int) -> Map:
        result, merged = Map(), set()
        result.line, result.places = self._line(opening), {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, line = self._node(event, depth)[0], self._line(event)
            if isinstance(key, Map | list):
                raise Unparsable(line, f"cannot parse: a key is not text; {templates.HELM}")
            value, start, end = self._node(self._next(), depth)
            if key == "<<" and type(event) is yaml.ScalarEvent and not event.style:
                merged |= _merge(result, value, line)
                continue
            if (key := as_key(key)) in result.places and key not in merged:
                self._repeated.append((key, line))
            result[key], result.places[key] = value, (line, start, end)
            if value is None:
                del result[key]
        return result

    def _alias(self, event: Any, depth: int) -> _Node:
        if (node := self._anchors.get(event.anchor)) is None:
            raise Unparsable(
                self._line(event),
                f"cannot parse: the alias {quoted('*' + event.anchor)} has no complete anchor "
                "before it in this document; define the anchor, or put the text in quotes",
            )
        level = [node[0]]
        while nested := [one for one in level if isinstance(one, Map | list)]:
            level = [own for one in nested for own in (one.values() if type(one) is Map else one)]
            self._aliased, depth = self._aliased + len(level), depth + 1
        if self._aliased > MAX_ALIASED:
            message = f"aliases expand to more than {MAX_ALIASED:,} values; use fewer of them"
            raise _TooManyAliases(self._line(event), message)
        if depth > MAX_DEPTH:
            raise Unparsable(self._line(event), _TOO_DEEP)
        return node

    def _line(self, event: Any) -> int:
        return self._first_line + int(event.start_mark.line)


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
