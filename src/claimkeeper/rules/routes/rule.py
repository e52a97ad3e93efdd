"""The settings of the route rule. `verdict` is the rule itself."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from claimkeeper.rules.routes.claims import CLAIM_SOURCES
from claimkeeper.rules.routes.kinds.catalogue import REVISION, catalogue
from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.takoform.tenancy import NAME_PATTERN, NAMESPACE_PATTERN
from claimkeeper.rules.wording import quoted

# Bounds one write's entry in the ledger.
MAX_ADDED = 1024
# The same for the wildcards above those hostnames, since one name can have over a hundred.
MAX_PARENTS = 2048
DEFAULT_MAX_HOSTNAMES = 250_000
DEFAULT_EXEMPT = ("kube-system",)
# The kind of the scope that all routes share, in ledgers and metrics.
ROUTE_SCOPE = "Route"

_HOSTNAME = re.compile(rf"(\*\.)?{NAME_PATTERN.strip('^$')}")


@dataclass(frozen=True)
class RouteRule:
    # Namespaces whose routes are never refused, and hold only the exact names that they serve.
    exempt: frozenset[str] = frozenset(DEFAULT_EXEMPT)
    # From a hostname to the only namespaces that may use it.
    reserved: Mapping[str, frozenset[str]] = field(default_factory=dict)
    allow_catch_all: bool = False
    extra_kinds: tuple[ExtraKind, ...] = ()
    # In one namespace, counting a name once for each object that has it.
    max_hostnames: int = DEFAULT_MAX_HOSTNAMES
    # An Ingress of one of these has a proxy to itself, so it takes nobody's requests.
    exempt_classes: frozenset[str] = frozenset()

    @classmethod
    def parse(
        cls,
        exempt: Collection[str],
        reserved: Iterable[str],
        *,
        allow_catch_all: bool = False,
        extra_kinds: Iterable[str] = (),
        max_hostnames: int = DEFAULT_MAX_HOSTNAMES,
        exempt_classes: Collection[str] = (),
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
        catalogue(extra=extra)  # Raises for a kind that is there twice.
        classes = _names(exempt_classes, 253, NAME_PATTERN, "an IngressClass", "tailscale")
        return cls(_namespaces(exempt), owners, allow_catch_all, extra, max_hostnames, classes)

    @cached_property
    def kinds(self) -> tuple[RouteSource, ...]:
        """The kinds of route that are judged."""
        return catalogue(self.extra_kinds, self.exempt_classes)

    @cached_property
    def sources(self) -> Mapping[str, RouteSource]:
        """By key: the kinds of route, and the two kinds of claim."""
        return {one.key: one for one in (*self.kinds, *CLAIM_SOURCES)}

    @cached_property
    def fingerprint(self) -> str:
        """Equal on replicas that give the same verdicts. The chart computes it too."""
        lines = [f"exempt={name}" for name in self.exempt]
        lines += [f"reserved={host}={','.join(sorted(by))}" for host, by in self.reserved.items()]
        lines += [f"revision={REVISION}", *(f"extra={one.line}" for one in self.extra_kinds)]
        lines += [f"class={name}" for name in self.exempt_classes]
        if self.allow_catch_all:
            lines.append("catch-all")
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:12]


def _namespaces(names: Collection[str]) -> frozenset[str]:
    return _names(names, 63, NAMESPACE_PATTERN, "a namespace", "shop")


def _names(names: Collection[str], most: int, pattern: str, of: str, like: str) -> frozenset[str]:
    for name in names:
        if len(name) > most or not re.fullmatch(pattern, name):
            raise ValueError(f"{quoted(name)} is not {of}'s name; write one such as {like}")
    return frozenset(names)
