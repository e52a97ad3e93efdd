"""The settings of the route rule. `ownership.verdict` is the rule itself."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Self

from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_SOURCES, ClaimFact
from claimkeeper.rules.routes.kinds.catalogue import REVISION, catalogue
from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.verdict import Cause, verdict
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.tenancy import NAME_PATTERN, NAMESPACE_PATTERN
from claimkeeper.rules.wording import quoted

# Bounds one write's entry in the ledger.
MAX_ADDED = 1024
# The same for the wildcards above those hostnames, since one name can have over a hundred.
MAX_PARENTS = 2048
DEFAULT_MAX_HOSTNAMES = 250_000
DEFAULT_EXEMPT = ("kube-system",)

_HOSTNAME = re.compile(rf"(\*\.)?{NAME_PATTERN.strip('^$')}")
_NAMESPACE = re.compile(NAMESPACE_PATTERN)


class Standing(Enum):
    """Where a namespace stands with a hostname that it wants to add."""

    # Nobody else has it, or it is reserved for this namespace.
    FREE = auto()
    # This namespace has it, and so has another: the conflict is older than this write.
    DISPUTED = auto()
    TAKEN = auto()
    RESERVED_FOR_OTHERS = auto()


@dataclass(frozen=True)
class RouteRule:
    # Namespaces that are neither judged nor counted as holders.
    exempt: frozenset[str] = frozenset(DEFAULT_EXEMPT)
    # From a hostname to the only namespaces that may use it.
    reserved: Mapping[str, frozenset[str]] = field(default_factory=dict)
    # Judge a route by every request that it could receive, and not by its spelling.
    strict: bool = False
    # These two apply only if strict.
    allow_catch_all: bool = False
    extra_kinds: tuple[ExtraKind, ...] = ()
    # In one namespace, counting a name once for each object that has it.
    max_hostnames: int = DEFAULT_MAX_HOSTNAMES

    @classmethod
    def parse(
        cls,
        exempt: Collection[str],
        reserved: Iterable[str],
        *,
        strict: bool = False,
        allow_catch_all: bool = False,
        extra_kinds: Iterable[str] = (),
        max_hostnames: int = DEFAULT_MAX_HOSTNAMES,
    ) -> Self:
        """Each reservation is HOSTNAME=NAMESPACE,NAMESPACE, and each extra kind JSON.

        Raises ValueError.
        """
        owners: dict[str, frozenset[str]] = {}
        for text in reserved:
            hostname, equals, names = text.partition("=")
            if not equals or len(hostname) > 253 or not _HOSTNAME.fullmatch(hostname):
                raise ValueError(
                    f"the reservation {quoted(text)} is not HOSTNAME=NAMESPACE,NAMESPACE; write "
                    "the hostname in lower case and without a root dot, as in www.example.com=shop"
                )
            if hostname in owners:
                raise ValueError(
                    f"{quoted(hostname)} is reserved twice; name all its namespaces in one entry"
                )
            owners[hostname] = _namespaces(names.split(",") if names else ())
        extra = tuple(map(ExtraKind.parse, extra_kinds))
        catalogue(strict=True, extra=extra)  # Raises for a kind that is there twice.
        return cls(_namespaces(exempt), owners, strict, allow_catch_all, extra, max_hostnames)

    @cached_property
    def kinds(self) -> tuple[Source, ...]:
        """The kinds of route that are judged."""
        return catalogue(strict=self.strict, extra=self.extra_kinds)

    @cached_property
    def sources(self) -> Mapping[str, Source]:
        """By key: the kinds of route, and if strict the two kinds of claim."""
        return {one.key: one for one in (*self.kinds, *(CLAIM_SOURCES if self.strict else ()))}

    @cached_property
    def fingerprint(self) -> str:
        """Equal on replicas that give the same verdicts. The chart computes it too."""
        lines = [f"exempt={name}" for name in self.exempt]
        lines += [f"reserved={host}={','.join(sorted(by))}" for host, by in self.reserved.items()]
        if self.strict:
            lines += [f"revision={REVISION}", *(f"extra={one.line}" for one in self.extra_kinds)]
            lines += ["catch-all"] * self.allow_catch_all
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:12]

    def standing(self, hostname: str, namespace: str, holders: Collection[str]) -> Standing:
        """`holders` are the namespaces in which a stored route has the hostname."""
        found = verdict(Ownership(self, _OneName(hostname, holders)), namespace, hostname)
        if found.cause.admits:
            return Standing.FREE
        if found.held:
            return Standing.DISPUTED
        return Standing.RESERVED_FOR_OTHERS if found.cause is Cause.RESERVED else Standing.TAKEN

    def entitled(self, hostname: str, holders: Iterable[str]) -> frozenset[str]:
        """The namespaces that a stored conflict is not blamed on. `holders` come oldest first."""
        if hostname in self.reserved:
            return self.exempt | self.reserved[hostname]
        first = next((namespace for namespace in holders if namespace not in self.exempt), None)
        return self.exempt | {first} if first else self.exempt


@dataclass(frozen=True)
class _OneName:
    """The holdings of a cluster that has no other hostname."""

    hostname: str
    namespaces: Collection[str]

    def users(self, hostname: str) -> Collection[str]:
        return self.namespaces if hostname == self.hostname else ()

    def uses(self, namespace: str, hostname: str) -> bool:
        return namespace in self.users(hostname)

    def used_within(self, wildcard: str, but: Set[str]) -> Iterator[tuple[str, str]]:
        return ((self.hostname, one) for one in self.users(wildcard) if one not in but)

    def claims(self, hostname: str) -> tuple[ClaimFact, ...]:
        return ()

    def claimed_within(self, wildcard: str, but: str) -> tuple[str, ...]:
        return ()

    def labels(self, namespace: str) -> Mapping[str, str]:
        return {}


def _namespaces(names: Collection[str]) -> frozenset[str]:
    for name in names:
        if len(name) > 63 or not _NAMESPACE.fullmatch(name):
            raise ValueError(f"{quoted(name)} is not a namespace's name; write one such as shop")
    return frozenset(names)
