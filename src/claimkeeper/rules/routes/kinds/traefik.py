r"""The hosts, and the paths, to which a Traefik `match` is confined.

A match is a Go expression: calls with string arguments, joined by `&&`, `||`, `!` and brackets.
Only that much of Go is read. Whatever is not proved confined is a catch-all.

In HostRegexp and HostSNIRegexp, syntax v3 takes a regular expression, `^.+\.a\.com$`, and v2 a
template, `{sub:.+}.a.com`. Traefik's own settings can choose the syntax, so a pattern is read only
if the other syntax makes it match no hostname: an expression must end in `$`, and a template must
have a `{name`, and there each of those is a literal character. That fails once a `|` stands outside
a group, so none may.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from claimkeeper.rules.routes.kinds.reading import FoundNames, Use, mapping, plain_name
from claimkeeper.rules.routes.names import is_wildcard

# In characters: one pattern, one match, and all the matches of one object.
MAX_PATTERN = 512
MAX_MATCH = 8_192
MAX_MATCHES = 32_768
# Of brackets and negations.
MAX_DEPTH = 32
# A pattern's groups of alternatives multiply.
_MAX_SPELLINGS = 16

_SPACE = r"[ \t\r\n]*+"
_STRING = r'`[^`]*+`|"(?:[^"\\\n]|\\.)*+"'
_ARGUMENTS = rf"(?:{_SPACE}(?:{_STRING}){_SPACE}(?:,|(?=\))))*+{_SPACE}"
# An operator, a call's name and arguments, or else the rest of the text.
_TOKEN = re.compile(rf"{_SPACE}(?:(&&|\|\||[!()])|([A-Za-z]++){_SPACE}\(({_ARGUMENTS})\)|(?s:.+))")
_ARGUMENT = re.compile(_STRING)
_ROUTES = ("spec", "routes")

_LITERAL = r"[A-Za-z0-9_-]|\\[.-]"
_ATOM = rf"{_LITERAL}|\.|\\[dw]|\[\^?(?:[A-Za-z0-9_.-]|\\[dw.-])++\]"
_REPEAT = r"(?:[*+?]|\{[0-9]++(?:,[0-9]*+)?\})"
# Groups do not nest.
_GROUP = rf"\((?:\?:)?(?:(?:{_ATOM}){_REPEAT}?|\|)*+\)"
_PIECES = rf"(?:(?:{_ATOM}|{_GROUP}){_REPEAT}?)*+"
_EXPRESSION = re.compile(rf"(?:\(\?i\))?(\^?)({_PIECES})\$")
_VARIABLE = rf"\{{[A-Za-z][A-Za-z0-9_]*+(?::({_PIECES}))?\}}"
_TEMPLATE = re.compile(rf"[A-Za-z0-9_.-]*+(?:{_VARIABLE}[A-Za-z0-9_.-]*+)++")
_TEMPLATE_PART = re.compile(rf"{_VARIABLE}|(\.)")
# A run of literals that are not repeated, or else one atom or group and how it repeats.
_PIECE = re.compile(rf"((?:(?:{_LITERAL})(?![*+?{{]))++)|({_ATOM}|{_GROUP})({_REPEAT}?)")
# In a spelling, it stands for any text.
_ANY = "*"

# The names, or the paths, that cover every request that an expression matches. None if it is not
# confined.
_Cover = list[str] | None
# What one argument covers, by the lower-case name of each matcher that confines.
_Readers = Mapping[str, Callable[[str], _Cover]]

_SYNTAX = "cannot be read; write only matchers with quoted arguments, &&, ||, ! and brackets"


class Matchers(NamedTuple):
    """Those that look at the host, in lower case, and what to tell a route that has none."""

    readers: _Readers
    advice: str

    def hosts(self, match: str) -> _Cover:
        return _Parser(match, self.readers, _breadth_of_names).whole()

    def read(self, found: FoundNames) -> None:
        total = 0
        for position, route in enumerate(found.entries(found.spec.get("routes"), _ROUTES)):
            field, match = (*_ROUTES, position, "match"), mapping(route).get("match")
            text = match if isinstance(match, str) else ""
            if (total := total + len(text)) > MAX_MATCHES:
                limit = f"{MAX_MATCHES} characters, which is the most that are read"
                found.catch_all(field, f"takes this object's matches past {limit}; split it")
                return
            try:
                cover = self.hosts(text) if text else None
            except _Unread as error:
                found.catch_all(field, str(error))
                continue
            if cover is None:
                found.catch_all(field, f"is not confined to named hosts; {self.advice}")
                continue
            for name in cover:
                found.add(name, field)
            # Traefik gives the router's TLS options, and its certificate resolver, to every host
            # that the match spells out, even under `!`. An entry point can switch TLS on unasked.
            served = set(cover)
            for host in self._spelt_out(text):
                if plain_name(host) not in served:
                    found.add(host, field, Use.RECORD)

    def _spelt_out(self, match: str) -> Iterator[str]:
        """One that has an escape keeps its quotes, so that it is no hostname."""
        for _, matcher, arguments in _TOKEN.findall(match):
            if self.readers.get(matcher.lower()) is _exact:
                yield from (_unquoted(one) or one for one in _ARGUMENT.findall(arguments))


def _exact(pattern: str) -> _Cover:
    return [name] if (name := plain_name(pattern)) else None


def _pattern(pattern: str) -> _Cover:
    if len(pattern) > MAX_PATTERN:
        return None
    if expression := _EXPRESSION.fullmatch(pattern):
        start, pieces = "" if expression[1] else _ANY, expression[2]
    elif _TEMPLATE.fullmatch(pattern):
        start, pieces = "", _TEMPLATE_PART.sub(_as_expression, pattern)
    else:
        return None
    names = [_name(start + spelling) for spelling in _spellings(pieces)]
    return None if None in names else [name for name in names if name]


def _as_expression(part: re.Match[str]) -> str:
    return r"\." if part[2] else part[1] or ".+"


def _spellings(pieces: str) -> list[str]:
    """Texts, with `_ANY` in them, of which each match fits at least one."""
    spellings = [""]
    for literals, atom, repeat in _PIECE.findall(pieces):
        endings = [literals.replace("\\", "")] if literals else _endings(atom, repeat)
        # Only what follows the last `_ANY` counts, so the rest can be forgotten.
        if endings == [_ANY] or len(spellings) * len(endings) > _MAX_SPELLINGS:
            spellings = [_ANY]
        spellings = [start + ending for start in spellings for ending in endings]
    return spellings if len(spellings) <= _MAX_SPELLINGS else [_ANY]


def _endings(atom: str, repeat: str) -> list[str]:
    if atom[0] == "(":
        branches = atom[1:-1].removeprefix("?:").split("|")
        once = [spelling for branch in branches for spelling in _spellings(branch)]
    elif atom[0] in ".[" or atom in (r"\d", r"\w"):
        return [_ANY]
    else:
        once = [atom[-1]]
    if repeat in ("", "?"):
        return [*once, ""] if repeat else once
    several = [_ANY + spelling for spelling in once]
    return several if repeat == "+" else [*several, ""]


def _name(spelling: str) -> str | None:
    _, varies, suffix = spelling.rpartition(_ANY)
    if not varies:
        return plain_name(suffix)
    label, _, zone = suffix.removesuffix(".").partition(".")
    # Whoever writes `.*example\.com` does not mean to hold `*.com`.
    return None if label and "." not in zone else plain_name(f"*.{zone}")


HTTP = Matchers(
    {"host": _exact, "hostheader": _exact, "hostregexp": _pattern},
    "join each alternative by && to Host(`www.example.com`), or to a pattern such as "
    r"HostRegexp(`^.+\.example\.com$`)",
)
TCP = Matchers(
    {"hostsni": _exact, "hostsniregexp": _pattern},
    "use TLS, and join each alternative by && to HostSNI(`db.example.com`), since a plain TCP "
    "route, with HostSNI(`*`), takes every connection of its entry point",
)


def paths_of(match: str, is_plain: Callable[[str], bool]) -> _Cover:
    """Texts of which one begins the path of each request that it matches. Traefik compares text.

    Takes a match in which `HTTP.read` found no catch-all, and so one that can be read.
    """

    def read(path: str) -> _Cover:
        return [path] if is_plain(path) else None

    return _Parser(match, {"path": read, "pathprefix": read}, _breadth_of_paths).whole()


def _breadth_of_names(names: list[str]) -> tuple[int, int]:
    return sum(map(is_wildcard, names)), len(names)


def _breadth_of_paths(paths: list[str]) -> tuple[int, int]:
    return -min(map(len, paths)), len(paths)


class _Unread(Exception):
    """Its text follows the field's name."""


class _Parser:
    """Negation is carried down to the calls, so `&&` and `||` swap their meanings under it."""

    def __init__(
        self, text: str, readers: _Readers, breadth: Callable[[list[str]], tuple[int, int]]
    ) -> None:
        if len(text) > MAX_MATCH:
            raise _Unread(f"is longer than the limit of {MAX_MATCH} characters; split the route")
        self._readers, self._breadth = readers, breadth
        # The next token is the last. The first is what `_TOKEN` gives for unreadable text.
        self._tokens = [("", "", ""), *reversed(_TOKEN.findall(text.rstrip(" \t\r\n")))]

    def whole(self) -> _Cover:
        cover = self._alternatives(0, negated=False)
        if len(self._tokens) > 1:
            raise _Unread(_SYNTAX)
        return cover

    def _alternatives(self, depth: int, *, negated: bool) -> _Cover:
        covers = [self._conditions(depth, negated=negated)]
        while self._take("||"):
            covers.append(self._conditions(depth, negated=negated))
        return self._all_of(covers) if negated else _any_of(covers)

    def _conditions(self, depth: int, *, negated: bool) -> _Cover:
        covers = [self._operand(depth, negated=negated)]
        while self._take("&&"):
            covers.append(self._operand(depth, negated=negated))
        return _any_of(covers) if negated else self._all_of(covers)

    def _operand(self, depth: int, *, negated: bool) -> _Cover:
        if depth > MAX_DEPTH:
            raise _Unread(f"is nested deeper than the limit of {MAX_DEPTH}; flatten it")
        operator, matcher, arguments = self._tokens.pop()
        if matcher:
            return None if negated else self._call(matcher.lower(), arguments)
        if operator == "!":
            return self._operand(depth + 1, negated=not negated)
        if operator == "(":
            cover = self._alternatives(depth + 1, negated=negated)
            if self._take(")"):
                return cover
        raise _Unread(_SYNTAX)

    def _take(self, operator: str) -> bool:
        return self._tokens[-1][0] == operator and bool(self._tokens.pop())

    def _call(self, matcher: str, arguments: str) -> _Cover:
        """The older syntax takes several arguments, and matches any of them."""
        if not (read := self._readers.get(matcher)):
            return None
        return _any_of([read(_unquoted(one)) for one in _ARGUMENT.findall(arguments)]) or None

    def _all_of(self, covers: list[_Cover]) -> _Cover:
        """Any one of them covers what all match, so this takes the one that asks for least."""
        confined = [cover for cover in covers if cover]
        if len(confined) <= 1:
            return confined[0] if confined else None
        return min(confined, key=self._breadth)


def _unquoted(literal: str) -> str:
    """Empty, which confines nothing, for any escape but that of a backslash."""
    text = literal[1:-1]
    if literal[0] == "`":
        return text
    return "" if "\\" in text.replace("\\\\", "") else text.replace("\\\\", "\\")


def _any_of(covers: list[_Cover]) -> _Cover:
    if len(covers) == 1:
        return covers[0]
    return None if None in covers else [name for cover in covers for name in cover or ()]
