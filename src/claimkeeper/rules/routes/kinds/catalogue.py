"""Every kind of route that the rule judges."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

from claimkeeper.rules.routes.kinds import dns, harmless, ingress, readers, traefik
from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.kinds.reading import Read, RouteSource

# Part of the rule's fingerprint. Raise it when a kind joins the catalogue or is read in another
# way, since replicas that differ in that must not share a ledger.
REVISION = 2

GATEWAY_GROUP = harmless.GATEWAY_GROUP


def _kind(
    group: str,
    kind: str,
    plural: str,
    *reads: Read,
    version: str | None = None,
    annotations: tuple[str, ...] = (),
) -> RouteSource:
    """`annotations` are those that `reads` look at. Every kind has external-dns's as well."""
    keys = tuple(dict.fromkeys((*annotations, *dns.HOSTNAMES)))
    return RouteSource(group, kind, plural, version, (*reads, dns.read_annotations), keys)


def _at(*paths: str) -> Read:
    return lambda found: found.add_at(*paths)


def _ingresses(exempt_classes: Collection[str] = ()) -> RouteSource:
    read = partial(ingress.read, exempt_classes=exempt_classes)
    where = "networking.k8s.io", "Ingress", "ingresses"
    return _kind(*where, read, version="v1", annotations=ingress.ANNOTATIONS)


def _gateway_route(kind: str, plural: str, read: Read) -> RouteSource:
    kong = readers.KONG_ALIASES
    reads = read, lambda found: found.add_annotated(kong)
    return _kind(GATEWAY_GROUP, kind, plural, *reads, annotations=(kong,))


def _traefik_route(group: str, kind: str, plural: str, read: Read) -> RouteSource:
    reads = read, readers.read_traefik_tls, dns.read_traefik_matches
    return _kind(group, kind, plural, *reads, annotations=dns.TARGETS)


INGRESSES = _ingresses()
SERVICES = _kind("", "Service", "services", version="v1")
# Kubernetes' own. The chart can tell whether a write of one adds a name, without a call.
STANDARD_KINDS = (
    INGRESSES,
    _gateway_route("HTTPRoute", "httproutes", readers.read_http_route),
    _gateway_route("GRPCRoute", "grpcroutes", readers.read_gateway_route),
    _gateway_route("TLSRoute", "tlsroutes", readers.read_gateway_route),
)
_BUILT_IN = (
    *STANDARD_KINDS,
    _kind(GATEWAY_GROUP, "ListenerSet", "listenersets", readers.read_listener_set),
    # ListenerSet's name while it was experimental.
    _kind(
        "gateway.networking.x-k8s.io", "XListenerSet", "xlistenersets", readers.read_listener_set
    ),
    *(
        _traefik_route(group, kind, plural, matchers.read)
        # Traefik 2 serves the second group too.
        for group in ("traefik.io", "traefik.containo.us")
        for kind, plural, matchers in (
            ("IngressRoute", "ingressroutes", traefik.HTTP),
            ("IngressRouteTCP", "ingressroutetcps", traefik.TCP),
        )
    ),
    _kind("projectcontour.io", "HTTPProxy", "httpproxies", readers.read_http_proxy),
    _kind(
        "networking.istio.io",
        "VirtualService",
        "virtualservices",
        readers.read_virtual_service,
        annotations=dns.TARGETS,
    ),
    # With a version, since OpenShift serves it from an API server of its own and has no CRD.
    _kind("route.openshift.io", "Route", "routes", readers.read_openshift_route, version="v1"),
    # F5's NGINX Ingress Controller. A VirtualServerRoute has only what a VirtualServer passes on.
    _kind("k8s.nginx.org", "VirtualServer", "virtualservers", _at("spec.host")),
    _kind("k8s.nginx.org", "TransportServer", "transportservers", _at("spec.host")),
    # F5's BIG-IP Container Ingress Services.
    _kind("cis.f5.com", "VirtualServer", "virtualservers", _at("spec.host", "spec.hostAliases[]")),
    _kind("cis.f5.com", "TransportServer", "transportservers", _at("spec.host")),
    _kind("serving.knative.dev", "DomainMapping", "domainmappings", readers.read_domain_mapping),
    _kind("externaldns.k8s.io", "DNSEndpoint", "dnsendpoints", dns.read_endpoint),
    SERVICES,
)


def catalogue(
    extra: Iterable[ExtraKind] = (), exempt_classes: Collection[str] = ()
) -> tuple[RouteSource, ...]:
    """An entry for a built-in kind adds to what is read of it, in whichever version is served.

    Raises ValueError for an entry that repeats another, or that is only half a built-in kind.
    """
    kinds = {source.key: source for source in _BUILT_IN}
    if exempt_classes:
        kinds[INGRESSES.key] = _ingresses(exempt_classes)
    given: set[str] = set()
    for entry in extra:
        new = _kind(entry.group, entry.kind, entry.plural, version=entry.version)
        for old in kinds.values():
            alike = new.key == old.key, (new.group, new.plural) == (old.group, old.plural)
            if any(alike) and (old.key in given or not all(alike)):
                how = "is an earlier entry" if old.key in given else "is built in"
                raise ValueError(
                    f"the extra kind {new.key} ({new.plural}) clashes with {old.key} "
                    f"({old.plural}), which {how}; give each kind once, with its own group, "
                    "kind and plural"
                )
        given.add(new.key)
        known = kinds.get(new.key, new)
        keys = tuple(dict.fromkeys((*known.annotations, *entry.annotations)))
        kinds[new.key] = replace(known, readers=(*known.readers, entry.read), annotations=keys)
    return tuple(kinds.values())


def is_plain_service(source: RouteSource, body: object) -> bool:
    """A Service is a route only while it has a name."""
    return source.key == SERVICES.key and not source.names(body)


def route_source(
    api_version: str, kind: str, kinds: Iterable[RouteSource] = _BUILT_IN
) -> RouteSource | None:
    """The source of a manifest that is of one of these kinds, in any version."""
    named = "" if api_version == "v1" else api_version.partition("/")[0], kind
    return next((source for source in kinds if (source.group, source.kind) == named), None)
