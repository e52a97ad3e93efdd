"""What a replica remembers of each stored object. It may hold 100,000: keep them small."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol


class Reason(StrEnum):
    ACCEPTED = "Accepted"
    DEPENDENCY_MISSING = "DependencyMissing"
    NO_TENANT = "NoTenant"
    HOSTNAME_CONFLICT = "HostnameConflict"
    CONSUMER_CONFLICT = "ConsumerConflict"
    DEAD_LETTER_CYCLE = "DeadLetterCycle"


# Waiting does not mend these, so they also set Stalled.
VIOLATIONS = (
    Reason.NO_TENANT,
    Reason.HOSTNAME_CONFLICT,
    Reason.CONSUMER_CONFLICT,
    Reason.DEAD_LETTER_CYCLE,
)


class Named(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...


class Stored(Named, Protocol):
    """What every fact has."""

    @property
    def uid(self) -> str: ...
    @property
    def version(self) -> int: ...


class Resolved(NamedTuple):
    """One reference of a spec, and the uid of its target if that exists."""

    field: str
    name: str
    uid: str | None


class Report(NamedTuple):
    """The content of status, apart from its timestamps."""

    generation: int
    digest: str
    reason: Reason
    message: str
    references: tuple[Resolved, ...]
    hostname: str | None = None
    tenant: str | None = None


class Fact(NamedTuple):
    """A domain or a consumer. `subject` is its canonical hostname or its queue."""

    namespace: str
    name: str
    uid: str
    version: int
    generation: int
    subject: str
    dead_letter: str | None = None
    terminating: bool = False
    # The rest serves status alone.
    created: str = ""
    worker: str = ""
    digest: str = ""
    canonical: bool = True
    tenant_copy: str | None = None
    report: Report | None = None
    ready_since: str | None = None
    stalled_since: str | None = None


@dataclass(frozen=True, slots=True)
class RouteFact:
    """An object that the route rule reads. Its identity includes its kind, a source's key."""

    namespace: str
    name: str
    uid: str
    version: int
    kind: str
    hostnames: tuple[str, ...]
    terminating: bool = False
    created: str = ""

    def size(self) -> int:
        """What it counts toward its namespace's limit of hostnames: all that a replica keeps."""
        return len(self.hostnames)

    def substance(self) -> object:
        """Equal in two versions of which a verdict would say the same."""
        return self.uid, self.hostnames


class Target(NamedTuple):
    """A worker or a queue."""

    namespace: str
    name: str
    uid: str
    version: int


class Namespace(NamedTuple):
    name: str
    uid: str
    version: int
    tenant: str | None

    @property
    def namespace(self) -> str:
        """Empty, as for any cluster-scoped object."""
        return ""


class NamespaceLabels(NamedTuple):
    """A Namespace as the selectors of HostnameClaims see it."""

    name: str
    uid: str
    version: int
    labels: Mapping[str, str]

    @property
    def namespace(self) -> str:
        return ""


def labels_in(namespace: NamespaceLabels | None) -> Mapping[str, str]:
    return namespace.labels if namespace else {}
