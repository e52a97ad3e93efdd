"""The hostname grammar and the canonical form. Nothing outside the grammar is repaired."""

import re

from claimkeeper.rules.wording import quoted

MAX_LENGTH = 253
MAX_LABEL_LENGTH = 63

_LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
# Valid in both Python and Go, since the CRD carries it too.
PATTERN = rf"^{_LABEL}(\.{_LABEL})+\.?$"
_GRAMMAR = re.compile(PATTERN)


class InvalidHostname(ValueError):
    """A value outside the grammar. The message names the cause and the remedy."""


def canonical(spelling: object) -> str:
    """The one stored form of a hostname: no capital and no root dot."""
    if not isinstance(spelling, str):
        raise InvalidHostname(
            f"spec.hostname must be a string, not {_json_type(spelling)}; "
            'write one name in quotes, such as "api.example.com"'
        )
    name = spelling.removesuffix(".")
    if len(name) > MAX_LENGTH or not _GRAMMAR.fullmatch(spelling):
        raise InvalidHostname(f"hostname {quoted(spelling)} {_fault(name)}")
    return name.lower()


def _json_type(value: object) -> str:
    names = {bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "a map"}
    return names.get(type(value), "null")


def _fault(name: str) -> str:
    if not name.isascii():
        # Two servers with different Unicode tables could convert one name differently.
        return (
            "is not ASCII and is never converted; write its A-label (xn--...), "
            "which `claimkeeper check --fix` does for you"
        )
    if len(name) > MAX_LENGTH:
        return f"is {len(name)} characters long; shorten it to at most {MAX_LENGTH}"
    if "*" in name:
        return (
            "is a wildcard, and wildcards are not supported; "
            "write one WorkerCustomDomain for each full name"
        )
    if "/" in name or ":" in name:
        return "has a scheme, port or path; write the name alone, such as api.example.com"
    if stray := re.search(r"[^A-Za-z0-9.-]", name):
        return f"contains {quoted(stray[0])}; use only letters, digits, hyphens and dots"
    labels = name.split(".")
    if len(labels) < 2:
        return "needs at least two labels; write the full name, such as api.example.com"
    if "" in labels:
        return "has an empty label; remove the extra dot"
    if any(len(label) > MAX_LABEL_LENGTH for label in labels):
        return f"has a label that is too long; shorten it to at most {MAX_LABEL_LENGTH} characters"
    return "has a label that starts or ends with a hyphen; remove that hyphen"
