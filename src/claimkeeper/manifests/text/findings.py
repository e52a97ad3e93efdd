"""What a check has to say, and where."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

_NAMED = 5


class Place(NamedTuple):
    """A line of a file, a whole file, or with neither, the cluster."""

    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.file is None:
            return "(cluster)"
        return f"{self.file}:{self.line}" if self.line else self.file


CLUSTER = Place()


class ObjectKey(NamedTuple):
    kind: str
    # Empty for a Namespace.
    namespace: str
    name: str

    def __str__(self) -> str:
        within = f"{self.namespace}/" if self.namespace else ""
        return f"{self.kind} {within}{self.name}"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    # Not a verdict: something that could not be read, listed or written.
    UNCHECKED = "unchecked"
    FIXED = "fixed"


class Rule(StrEnum):
    SCHEMA = "schema"
    CANONICAL = "non-canonical-hostname"
    HOSTNAME = "duplicate-hostname"
    CONSUMER = "second-consumer"
    CYCLE = "dead-letter-cycle"
    ROUTE = "route-conflict"
    CATCH_ALL = "catch-all"
    CLAIM = "claim-conflict"
    NO_TENANT = "no-tenant"
    LABELLING = "label-collision"
    ORDER = "apply-order"
    NO_NAMESPACE = "no-namespace"
    DANGLING = "dangling-reference"
    REPEATED_OBJECT = "repeated-object"
    REPEATED_KEY = "repeated-key"
    UNKNOWN_KIND = "unknown-kind"
    INPUT = "input"
    KUSTOMIZE = "kustomize"
    HELM = "helm"
    CLUSTER = "cluster"
    FIX = "fix"


class Side(NamedTuple):
    """Another object that a finding rests on. `role` continues a sentence that it starts."""

    place: Place
    about: ObjectKey
    role: str


class Root(NamedTuple):
    """The cause that findings have in common."""

    what: str
    remedy: str


class Finding(NamedTuple):
    severity: Severity
    rule: Rule
    place: Place
    message: str
    about: ObjectKey | None = None
    related: tuple[Side, ...] = ()
    # For something unchecked: it hides no object of Takoform's, so --allow-unjudged accepts it.
    hides_only_routes: bool = False
    # For a conflict: the name in dispute. For one between stored routes, also its cause.
    hostname: str = ""
    root: Root | None = None


def unreadable(file: str, message: str, line: int | None = None) -> Finding:
    return Finding(Severity.UNCHECKED, Rule.INPUT, Place(file, line), message)


def namespace_of(finding: Finding) -> str:
    """Empty for a finding about no object."""
    return (finding.about.namespace or finding.about.name) if finding.about else ""


def some_of(names: Iterable[str]) -> str:
    """The first few in alphabetical order, and how many more there are."""
    ordered = sorted(set(names))
    more = len(ordered) - _NAMED
    return ", ".join(ordered[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def several(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever a file or an object is called."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
