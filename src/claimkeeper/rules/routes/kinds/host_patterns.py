r"""The names that cover what the argument of Traefik's HostRegexp or HostSNIRegexp matches.

Syntax v3 takes a regular expression, `^.+\.a\.com$`, and v2 a template, `{sub:.+}.a.com`. Traefik's
own settings can choose the syntax, so a pattern is read only if the other syntax makes it match no
hostname: an expression must end in `$`, and a template must have a `{name`, and there each of those
is a literal character. That fails once a `|` stands outside a group, so none may.
"""

import re

from claimkeeper.rules.routes.kinds.reading import plain_name

MAX_PATTERN = 512
# Groups of alternatives multiply.
_MAX_SPELLINGS = 16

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


def names_of_pattern(pattern: str) -> list[str] | None:
    """None if it cannot be proved confined."""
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
