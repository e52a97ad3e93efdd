"""A HostnameClaim or a ClusterHostnameClaim as a value, and whom it lets in."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from claimkeeper.rules.facts import NO_DETAILS, Details, RouteFact
from claimkeeper.rules.routes.kinds.reading import FoundNames, Mention, RouteSource, mapping
from claimkeeper.rules.takoform.tenancy import NAME_PATTERN, NAMESPACE_PATTERN

CLAIM_GROUP = "claimkeeper.takoform.com"
CLAIM_VERSION = "v1beta1"
# The `kind` of the claim that stands for an entry of `routes.reserved`.
RESERVATION = "routes.reserved"
# By this a route or a claim names the claims that it borrows from. Only so many are read.
CLAIMS_ANNOTATION = f"{CLAIM_GROUP}/claims"
MAX_NAMED = 16

_LONGEST_REFERENCE = 63 + 1 + 253
_REFERENCE = re.compile(f"({NAMESPACE_PATTERN.strip('^$')}/)?{NAME_PATTERN.strip('^$')}")

# From a namespace's name to its labels.
LabelsOf = Callable[[str], Mapping[str, str]]


class Requirement(NamedTuple):
    """One term of a label selector. Without values, it asks only whether the key is there."""

    key: str
    values: frozenset[str] | None
    wanted: bool

    def met_by(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found == self.wanted


class Audience(NamedTuple):
    """The namespaces of `sharedWith` or `openTo`: those named, and those selected."""

    namespaces: frozenset[str] = frozenset()
    # None selects no namespace, and an empty selector all.
    selector: tuple[Requirement, ...] | None = None

    def has(self, namespace: str, labels_of: LabelsOf) -> bool:
        """Asks for the labels only where they decide, since admission reads them live."""
        if namespace in self.namespaces:
            return True
        if not self.selector:
            return self.selector is not None
        labels = labels_of(namespace)
        return all(term.met_by(labels) for term in self.selector)

    def size(self) -> int:
        terms = sum(1 + len(term.values or ()) for term in self.selector or ())
        return len(self.namespaces) + terms


_NOBODY = Audience()


class Loan(NamedTuple):
    """An entry of `paths`. It lends every path that begins with the prefix's text."""

    prefix: str
    shared_with: Audience


class Terms(NamedTuple):
    shared_with: Audience = _NOBODY
    open_to: Audience = _NOBODY
    contact: str = ""
    # Whether `open_to` offers each namespace only the name that begins with its own.
    own_name_only: bool = False
    loans: tuple[Loan, ...] = ()

    def audiences(self) -> tuple[Audience, ...]:
        return self.shared_with, self.open_to, *(loan.shared_with for loan in self.loans)

    def size(self) -> int:
        return len(self.loans) + sum(one.size() for one in self.audiences())


_NO_TERMS = Terms()


@dataclass(frozen=True, slots=True)
class ClaimFact(RouteFact):
    """A ClusterHostnameClaim's namespace is empty."""

    # Not hashed, since 64 loans can have a thousand selector terms.
    terms: Terms = field(default=_NO_TERMS, hash=False)
    generation: int = 0
    # As JSON, so that a fact can be hashed.
    status: str = ""

    @property
    def reference(self) -> str:
        """As the annotation names it."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def has_member(self, namespace: str, labels_of: LabelsOf) -> bool:
        return namespace == self.namespace or self.terms.shared_with.has(namespace, labels_of)

    def lent_to(self, namespace: str, labels_of: LabelsOf) -> list[str]:
        return [one.prefix for one in self.terms.loans if one.shared_with.has(namespace, labels_of)]

    def size(self) -> int:
        return len(self.hostnames) + len(self.details.claims) + self.terms.size()

    def substance(self) -> object:
        """By generation, so that terms which were changed and changed back do not pass."""
        return self.uid, self.generation, self.details


def named_claims(metadata: Mapping[str, Any]) -> frozenset[str]:
    """An entry that is no reference names nothing, and no namespace borrows from itself."""
    text = mapping(metadata.get("annotations")).get(CLAIMS_ANNOTATION)
    if not isinstance(text, str):
        return NO_DETAILS.claims
    entries = map(str.strip, text[: 2 * MAX_NAMED * _LONGEST_REFERENCE].split(","))
    named = (one for one in entries if len(one) <= _LONGEST_REFERENCE and _REFERENCE.fullmatch(one))
    own = f"{metadata.get('namespace')}/"
    return frozenset(one for one in islice(named, MAX_NAMED) if not one.startswith(own))


def terms_of(spec: Mapping[str, Any]) -> Terms:
    """The spec must have passed the CRD's schema."""
    opened = spec.get("openTo") or {}
    return Terms(
        shared_with=_audience(spec.get("sharedWith")),
        open_to=_audience(opened, "ownNameOnly"),
        contact=spec.get("contact") or "",
        own_name_only=opened.get("ownNameOnly", False) is not False,
        loans=tuple(
            Loan(one["prefix"], _audience(one["sharedWith"])) for one in spec.get("paths") or ()
        ),
    )


def _audience(given: Mapping[str, Any] | None, *more_keys: str) -> Audience:
    """The CRD keeps a misspelt or empty key for the webhook to refuse. If one was stored while the
    rule was off, it lets nobody in.
    """
    if not given or not given.keys() <= {"namespaces", "namespaceSelector", *more_keys}:
        return _NOBODY
    namespaces, selector = frozenset(given.get("namespaces") or ()), given.get("namespaceSelector")
    if selector is None or not selector.keys() <= {"matchLabels", "matchExpressions"}:
        return Audience(namespaces)
    terms = tuple(_requirements(selector))
    return Audience(namespaces, None if not terms and None in selector.values() else terms)


def _requirements(selector: Mapping[str, Any]) -> Iterator[Requirement]:
    for key, value in (selector.get("matchLabels") or {}).items():
        yield Requirement(key, frozenset(() if value is None else [value]), wanted=True)
    for term in selector.get("matchExpressions") or ():
        operator = term["operator"]
        values = frozenset(term.get("values") or ()) if operator in ("In", "NotIn") else None
        yield Requirement(term["key"], values, wanted=operator in ("In", "Exists"))


def _read(found: FoundNames) -> None:
    """The CRD's schema holds the names to their canonical form."""
    field = ("spec", "hostnames")
    for position, hostname in enumerate(found.entries(found.spec.get("hostnames"), field)):
        if hostname and isinstance(hostname, str):
            found.names.setdefault(hostname, Mention((*field, position)))


# Their version is discovered, since with `crds.install=false` the CRDs may be missing.
HOSTNAME_CLAIMS = RouteSource(CLAIM_GROUP, "HostnameClaim", "hostnameclaims", None, (_read,))
CLUSTER_CLAIMS = RouteSource(
    CLAIM_GROUP, "ClusterHostnameClaim", "clusterhostnameclaims", None, (_read,)
)
CLAIM_SOURCES = (CLUSTER_CLAIMS, HOSTNAME_CLAIMS)
CLAIM_KEYS = frozenset(source.key for source in CLAIM_SOURCES)


def to_claim(source: RouteSource, body: Mapping[str, Any]) -> ClaimFact:
    """From a stored object, or from a manifest, which lacks most of the metadata."""
    meta = body["metadata"]
    # Nobody lends to the cluster.
    named = named_claims(meta) if source is HOSTNAME_CLAIMS else None
    return ClaimFact(
        namespace=meta["namespace"] if source is HOSTNAME_CLAIMS else "",
        name=meta["name"],
        uid=meta.get("uid", ""),
        version=int(meta.get("resourceVersion") or 0),
        kind=source.key,
        hostnames=source.hostnames(body),
        terminating="deletionTimestamp" in meta,
        created=meta.get("creationTimestamp") or "",
        details=Details(named) if named else NO_DETAILS,
        terms=terms_of(body["spec"]),
        generation=meta.get("generation", 0),
        status=json.dumps(body["status"]) if "status" in body else "",
    )


def reservation(hostname: str, namespaces: frozenset[str]) -> ClaimFact:
    """An entry of `routes.reserved` counts as a ClusterHostnameClaim that is shared."""
    return ClaimFact(
        "", hostname, "", 0, RESERVATION, (hostname,), terms=Terms(Audience(namespaces))
    )
