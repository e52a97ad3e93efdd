"""Every kind of route that the rule judges."""

from collections.abc import Iterable

from claimkeeper.rules.routes.kinds import harmless, readers, traefik
from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.kinds.reading import RouteSource

# Part of the rule's fingerprint. Raise it when a kind joins the catalogue or is read in another
# way, since replicas that differ in that must not share a ledger.
REVISION = 2

GATEWAY_GROUP = harmless.GATEWAY_GROUP

INGRESSES = RouteSource(
    "networking.k8s.io",
    "Ingress",
    "ingresses",
    "v1",
    readers.read_ingress,
    readers.INGRESS_ANNOTATIONS,
)
# Kubernetes' own. The chart can tell whether a write of one adds a name, without a call.
STANDARD_KINDS = (
    INGRESSES,
    RouteSource(GATEWAY_GROUP, "HTTPRoute", "httproutes", None, readers.read_http_route),
    RouteSource(GATEWAY_GROUP, "GRPCRoute", "grpcroutes", None, readers.read_gateway_route),
    RouteSource(GATEWAY_GROUP, "TLSRoute", "tlsroutes", None, readers.read_gateway_route),
)
_BUILT_IN = (
    *STANDARD_KINDS,
    RouteSource(GATEWAY_GROUP, "ListenerSet", "listenersets", None, readers.read_listener_set),
    # ListenerSet's name while it was experimental.
    RouteSource(
        "gateway.networking.x-k8s.io",
        "XListenerSet",
        "xlistenersets",
        None,
        readers.read_listener_set,
    ),
    *(
        RouteSource(group, kind, plural, None, matchers.read)
        # Traefik 2 serves the second group too.
        for group in ("traefik.io", "traefik.containo.us")
        for kind, plural, matchers in (
            ("IngressRoute", "ingressroutes", traefik.HTTP),
            ("IngressRouteTCP", "ingressroutetcps", traefik.TCP),
        )
    ),
    RouteSource("projectcontour.io", "HTTPProxy", "httpproxies", None, readers.read_http_proxy),
    RouteSource(
        "networking.istio.io",
        "VirtualService",
        "virtualservices",
        None,
        readers.read_virtual_service,
    ),
)


def catalogue(extra: Iterable[ExtraKind] = ()) -> tuple[RouteSource, ...]:
    """Raises ValueError for an extra kind that is there already."""
    kinds = list(_BUILT_IN)
    for new in (one.source() for one in extra):
        for old in kinds:
            if new.key == old.key or (new.group, new.plural) == (old.group, old.plural):
                how = "is built in" if old in _BUILT_IN else "is an earlier entry"
                raise ValueError(
                    f"the extra kind {new.key} ({new.plural}) clashes with {old.key} "
                    f"({old.plural}), which {how}; give each kind once, or remove this entry"
                )
        kinds.append(new)
    return tuple(kinds)


def route_source(
    api_version: str, kind: str, kinds: Iterable[RouteSource] = _BUILT_IN
) -> RouteSource | None:
    """The source of a manifest that is of one of these kinds, in any version."""
    named = "" if api_version == "v1" else api_version.partition("/")[0], kind
    return next((source for source in kinds if (source.group, source.kind) == named), None)
