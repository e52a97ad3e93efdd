"""A HostnameClaim or a ClusterHostnameClaim as a value, and whom it lets in."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.routes.kinds.reading import FoundNames, Mention, RouteSource

CLAIM_GROUP = "claimkeeper.takoform.com"
CLAIM_VERSION = "v1beta1"
# The `kind` of the claim that stands for an entry of `routes.reserved`.
RESERVATION = "routes.reserved"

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


class Terms(NamedTuple):
    shared_with: Audience = _NOBODY
    open_to: Audience = _NOBODY
    contact: str = ""


_NO_TERMS = Terms()


@dataclass(frozen=True, slots=True)
class ClaimFact(RouteFact):
    """A ClusterHostnameClaim's namespace is empty."""

    terms: Terms = _NO_TERMS
    generation: int = 0
    # As JSON, so that a fact can be hashed.
    status: str = ""

    def has_member(self, namespace: str, labels_of: LabelsOf) -> bool:
        return namespace == self.namespace or self.terms.shared_with.has(namespace, labels_of)

    def size(self) -> int:
        return len(self.hostnames) + self.terms.shared_with.size() + self.terms.open_to.size()

    def substance(self) -> object:
        """By generation, so that terms which were changed and changed back do not pass."""
        return self.uid, self.generation


def terms_of(spec: Mapping[str, Any]) -> Terms:
    """The spec must have passed the CRD's schema."""
    shared, opened = (_audience(spec.get(field)) for field in ("sharedWith", "openTo"))
    return Terms(shared, opened, spec.get("contact") or "")


def _audience(given: Mapping[str, Any] | None) -> Audience:
    if not given:
        return _NOBODY
    selector = given.get("namespaceSelector")
    terms = None if selector is None else tuple(_requirements(selector))
    return Audience(frozenset(given.get("namespaces") or ()), terms)


def _requirements(selector: Mapping[str, Any]) -> Iterator[Requirement]:
    for key, value in (selector.get("matchLabels") or {}).items():
        yield Requirement(key, frozenset([value]), wanted=True)
    for term in selector.get("matchExpressions") or ():
        operator = term["operator"]
        values = frozenset(term.get("values") or ()) if operator in ("In", "NotIn") else None
        yield Requirement(term["key"], values, wanted=operator in ("In", "Exists"))


def _read(found: FoundNames, spec: dict[str, Any], _: dict[str, Any]) -> None:
    """The CRD's schema holds the names to their canonical form."""
    field = ("spec", "hostnames")
    for position, hostname in enumerate(found.entries(spec.get("hostnames"), field)):
        if hostname and isinstance(hostname, str):
            found.names.setdefault(hostname, Mention((*field, position)))


# Their version is discovered, since with `crds.install=false` the CRDs may be missing.
HOSTNAME_CLAIMS = RouteSource(CLAIM_GROUP, "HostnameClaim", "hostnameclaims", None, _read)
CLUSTER_CLAIMS = RouteSource(
    CLAIM_GROUP, "ClusterHostnameClaim", "clusterhostnameclaims", None, _read
)
CLAIM_SOURCES = (CLUSTER_CLAIMS, HOSTNAME_CLAIMS)
CLAIM_KEYS = frozenset(source.key for source in CLAIM_SOURCES)


def to_claim(source: RouteSource, body: Mapping[str, Any]) -> ClaimFact:
    """From a stored object, or from a manifest, which lacks most of the metadata."""
    meta = body["metadata"]
    return ClaimFact(
        namespace=meta["namespace"] if source is HOSTNAME_CLAIMS else "",
        name=meta["name"],
        uid=meta.get("uid", ""),
        version=int(meta.get("resourceVersion") or 0),
        kind=source.key,
        hostnames=source.hostnames(body),
        terminating="deletionTimestamp" in meta,
        created=meta.get("creationTimestamp") or "",
        terms=terms_of(body["spec"]),
        generation=meta.get("generation", 0),
        status=json.dumps(body["status"]) if "status" in body else "",
    )


def reservation(hostname: str, namespaces: frozenset[str]) -> ClaimFact:
    """An entry of `routes.reserved` counts as a ClusterHostnameClaim that is shared."""
    return ClaimFact(
        "", hostname, "", 0, RESERVATION, (hostname,), terms=Terms(Audience(namespaces))
    )
