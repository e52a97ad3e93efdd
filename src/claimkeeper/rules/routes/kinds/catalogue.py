"""Every kind of route that a rule judges."""

from collections.abc import Iterable

from claimkeeper.rules.routes.kinds import readers, traefik
from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.kinds.reading import strict_source
from claimkeeper.rules.sources import GATEWAY_GROUP, INGRESSES, ROUTES, Source

# Part of a strict rule's fingerprint. Raise it when a kind joins the catalogue or is read in
# another way, since replicas that differ in that must not share a ledger.
REVISION = 1

_STRICT = (
    strict_source(
        INGRESSES.group,
        INGRESSES.kind,
        INGRESSES.plural,
        readers.read_ingress,
        INGRESSES.version,
        readers.INGRESS_ANNOTATIONS,
    ),
    *(
        strict_source(one.group, one.kind, one.plural, readers.read_gateway_route)
        for one in ROUTES[1:]
    ),
    strict_source(GATEWAY_GROUP, "ListenerSet", "listenersets", readers.read_listener_set),
    # Its name while it was experimental.
    strict_source(
        "gateway.networking.x-k8s.io", "XListenerSet", "xlistenersets", readers.read_listener_set
    ),
    *(
        strict_source(group, kind, plural, matchers.read)
        # Traefik 2 serves the second group too.
        for group in ("traefik.io", "traefik.containo.us")
        for kind, plural, matchers in (
            ("IngressRoute", "ingressroutes", traefik.HTTP),
            ("IngressRouteTCP", "ingressroutetcps", traefik.TCP),
        )
    ),
    strict_source("projectcontour.io", "HTTPProxy", "httpproxies", readers.read_http_proxy),
    strict_source(
        "networking.istio.io", "VirtualService", "virtualservices", readers.read_virtual_service
    ),
)


def catalogue(*, strict: bool, extra: Iterable[ExtraKind] = ()) -> tuple[Source, ...]:
    """Raises ValueError for an extra kind that is there already."""
    if not strict:
        return ROUTES
    kinds = list(_STRICT)
    for new in (one.source() for one in extra):
        for old in kinds:
            if new.key == old.key or (new.group, new.plural) == (old.group, old.plural):
                how = "is built in" if old in _STRICT else "is an earlier entry"
                raise ValueError(
                    f"the extra kind {new.key} ({new.plural}) clashes with {old.key} "
                    f"({old.plural}), which {how}; give each kind once, or remove this entry"
                )
        kinds.append(new)
    return tuple(kinds)
