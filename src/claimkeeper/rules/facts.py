"""What a replica remembers of each stored object. It may hold 100,000: keep them small."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType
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


class Details(NamedTuple):
    """What the route rule reads beside an object's names. Most objects share one value."""

    # The claims that its annotation names, as NAMESPACE/NAME or NAME.
    claims: frozenset[str] = frozenset()
    # Only if it names a claim: by host, the paths to which it is confined there.
    confined: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    # The names that it only asks of DNS or TLS.
    unserved: frozenset[str] = frozenset()
    # The other namespaces to whose Gateways it is attached.
    gateways: frozenset[str] = frozenset()
    # Whether it takes one path of an ACME challenge, and nothing else.
    solver: bool = False


NO_DETAILS = Details()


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
    details: Details = field(default=NO_DETAILS, hash=False)

    def size(self) -> int:
        """What it counts toward its namespace's limit of hostnames: all that a replica keeps."""
        paths = sum(map(len, self.details.confined.values()))
        return len(self.hostnames) + len(self.details.claims) + paths

    def substance(self) -> object:
        """Equal in two versions of which a verdict would say the same."""
        return self.uid, self.hostnames, self.details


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
