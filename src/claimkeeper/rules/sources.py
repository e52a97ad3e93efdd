"""The resources that make claims: where each is served, and what one of its objects claims.

Admission, status and `check` all read claims through a source. A source does not know who competes
for them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from claimkeeper.rules.takoform.holding import Asked
from claimkeeper.rules.takoform.hostnames import canonical
from claimkeeper.rules.takoform.kinds import GROUP, REFERENCES, VERSION, Kind

GATEWAY_GROUP = "gateway.networking.k8s.io"
# The core group is written "", and by some meshes "core". Left out, the group is Gateway API's.
_MESH_PARENTS = (
    ("", "Service"),
    ("core", "Service"),
    ("policy.linkerd.io", "Server"),
    ("policy.linkerd.io", "EgressNetwork"),
    ("networking.istio.io", "ServiceEntry"),
)

# Keys and list positions, from the spec down to one value.
Field = tuple[str | int, ...]
_Found = Iterator[tuple[Asked, Field]]


class Mention(NamedTuple):
    """Where an object asks for a hostname."""

    # From the object's root.
    field: Field
    # Only for a catch-all: why it can match any host, and what to write instead.
    remedy: str = ""


@dataclass(frozen=True, eq=False)
class Source:
    kind: str
    group: str
    plural: str
    # None where a CRD of someone else's decides it, so that it has to be discovered.
    version: str | None
    _find: Callable[[Any], _Found]

    def claims(self, spec: object) -> dict[Asked, Field]:
        """Each claim, with the first field that makes it. A part of another shape claims nothing.

        Raises InvalidHostname for a domain whose hostname is outside the grammar.
        """
        found: dict[Asked, Field] = {}
        for claim, field in self._find(spec):
            found.setdefault(claim, field)
        return found

    def names(self, body: Any) -> dict[str, Mention]:
        """What a whole object claims, each with its first mention."""
        claims = self.claims(body.get("spec"))
        return {claim.subject: Mention(("spec", *field)) for claim, field in claims.items()}

    def hostnames(self, body: Any) -> tuple[str, ...]:
        """The same without the mentions, which a replica has no use for at a watch event."""
        return tuple(self.names(body))

    @property
    def key(self) -> str:
        """Its name in views, ledgers and facts. Two groups can have a kind of one name."""
        bare = self.group in ("", GROUP) or (self.group, self.kind) in _BARE_KEYS
        return self.kind if bare else f"{self.kind}.{self.group}"

    def path(self, version: str, namespace: str | None = None, name: str | None = None) -> str:
        """The URL path of one object, of a namespace's objects, or of them all."""
        root = f"/apis/{self.group}" if self.group else "/api"
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{version}{within}/{self.plural}" + (f"/{name}" if name else "")


class _Ingresses(Source):
    def hostnames(self, body: Any) -> tuple[str, ...]:
        """Ten times quicker, for a kind that can have thousands of rules."""
        rules = _items(body.get("spec"), "rules")
        hosts = [rule.get("host") for rule in rules if isinstance(rule, dict)]
        return tuple(dict.fromkeys([host for host in hosts if host and isinstance(host, str)]))


def references(kind: Kind, spec: object) -> dict[str, str]:
    """The name of the worker or queue in each reference of a domain or consumer, by field."""
    fields = REFERENCES if kind is Kind.CONSUMER else ["worker"]
    return {field: name for field in fields if (name := _text(spec, field, "name"))}


def _domain(spec: Any) -> _Found:
    if isinstance(spec, dict) and "hostname" in spec:
        yield Asked(canonical(spec["hostname"])), ("hostname",)


def _consumer(spec: Any) -> _Found:
    if queue := _text(spec, "queue", "name"):
        yield Asked(queue, _text(spec, "deadLetterQueue", "name")), ("queue", "name")


def _ingress(spec: Any) -> _Found:
    for position, rule in enumerate(_items(spec, "rules")):
        if host := _text(rule, "host"):
            yield Asked(host), ("rules", position, "host")


def _gateway_route(spec: Any) -> _Found:
    if is_mesh_route(spec):
        return
    for position, hostname in enumerate(_items(spec, "hostnames")):
        if hostname and isinstance(hostname, str):
            yield Asked(hostname), ("hostnames", position)


def is_mesh_route(spec: Any) -> bool:
    """Whether a Gateway API route is attached to a mesh alone, so that no Gateway serves it."""
    parents = _items(spec, "parentRefs")
    if not parents or spec.get("useDefaultGateways") not in (None, "", "None"):
        return False
    return all(
        isinstance(one, dict) and (one.get("group"), one.get("kind")) in _MESH_PARENTS
        for one in parents
    )


def _text(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if value and isinstance(value, str) else None


def _items(value: Any, key: str) -> list[Any]:
    items = value.get(key) if isinstance(value, dict) else None
    return items if isinstance(items, list) else []


DOMAINS = Source(Kind.DOMAIN, GROUP, Kind.DOMAIN.plural, VERSION, _domain)
CONSUMERS = Source(Kind.CONSUMER, GROUP, Kind.CONSUMER.plural, VERSION, _consumer)
CLAIMING = {Kind.DOMAIN: DOMAINS, Kind.CONSUMER: CONSUMERS}

INGRESSES: Source = _Ingresses("Ingress", "networking.k8s.io", "ingresses", "v1", _ingress)
# The kinds of route without `routes.strict`. Take them from `RouteRule.kinds`.
ROUTES = (
    INGRESSES,
    Source("HTTPRoute", GATEWAY_GROUP, "httproutes", None, _gateway_route),
    Source("GRPCRoute", GATEWAY_GROUP, "grpcroutes", None, _gateway_route),
    Source("TLSRoute", GATEWAY_GROUP, "tlsroutes", None, _gateway_route),
)
# Ledger format 2 names these without their group.
_BARE_KEYS = {(source.group, source.kind) for source in ROUTES}


def route_source(api_version: str, kind: str, kinds: Iterable[Source] = ROUTES) -> Source | None:
    """The source of a manifest that is of one of these kinds, in any version."""
    named = "" if api_version == "v1" else api_version.partition("/")[0], kind
    return next((source for source in kinds if (source.group, source.kind) == named), None)
