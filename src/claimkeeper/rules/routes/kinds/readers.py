"""The names in the kinds of Gateway API, Contour, Istio, OpenShift and Knative."""

from collections.abc import Iterable, Iterator
from typing import Any

from claimkeeper.rules.routes.kinds import dns, harmless
from claimkeeper.rules.routes.kinds.reading import (
    MAX_GATEWAYS,
    MAX_NAME,
    FoundNames,
    Mention,
    Use,
    mapping,
    plain_name,
)
from claimkeeper.rules.sources import Field

# Kong reads it on Gateway API's routes too.
KONG_ALIASES = "konghq.com/host-aliases"

_BY_HOSTNAME = ("HTTP", "HTTPS", "TLS")
_RULES = ("spec", "rules")
_HOSTNAMES = ("spec", "hostnames")
# Older releases of Traefik put such a value between backticks in a rule, unescaped.
_BACKTICK = "has a backtick, with which it can add hosts to a Traefik rule; write %60 or \\x60"

_HOSTS = ("spec", "hosts")
# The core group is written "", and by some meshes "core". Left out, the group is Gateway API's.
_MESH_PARENTS = (
    ("", "Service"),
    ("core", "Service"),
    ("policy.linkerd.io", "Server"),
    ("policy.linkerd.io", "EgressNetwork"),
    ("networking.istio.io", "ServiceEntry"),
)


def read_http_route(found: FoundNames) -> None:
    if harmless.redirects_to_https(found.spec, found.metadata.get("namespace")):
        return
    read_gateway_route(found)
    found.solver = harmless.is_solver(found, harmless.http_route_solves)


def read_gateway_route(found: FoundNames) -> None:
    if is_mesh_route(spec := found.spec):
        return
    if isinstance(parents := spec.get("parentRefs"), list):
        for parent in parents[:MAX_GATEWAYS]:
            _attach(found, parent)
    hostnames = spec.get("hostnames")
    if not isinstance(hostnames, list) or not hostnames or not all(hostnames):
        # Not only its listener's hosts, since some controllers merge Gateways.
        found.catch_all(_HOSTNAMES, "is empty, so the route matches any host; list its hostnames")
    found.add_each(hostnames, _HOSTNAMES)
    if isinstance(hostnames, list) and not found.entries_left:
        keep(found, hostnames, _HOSTNAMES)
    for position, rule in enumerate(found.entries(spec.get("rules"), _RULES)):
        if matches := mapping(rule).get("matches"):
            field = (*_RULES, position, "matches")
            for index, match in enumerate(found.entries(matches, field)):
                _gateway_match(found, mapping(match), (*field, index))


def _attach(found: FoundNames, parent: Any) -> None:
    if harmless.is_gateway(parent):
        found.add_gateway(parent.get("namespace"))


def _gateway_match(found: FoundNames, match: dict[str, Any], field: Field) -> None:
    for part, key in (("path", "value"), ("method", "service"), ("method", "method")):
        if part in match and _has_backtick(match[part], key):
            found.catch_all((*field, part, key), _BACKTICK)
    for part in ("headers", "queryParams"):
        if part in match:
            no_backtick_in_each(found, match[part], (*field, part), "value")


def read_listener_set(found: FoundNames) -> None:
    spec, field = found.spec, ("spec", "listeners")
    _attach(found, spec.get("parentRef"))
    for position, listener in enumerate(map(mapping, found.entries(spec.get("listeners"), field))):
        if hostname := listener.get("hostname"):
            found.add(hostname, (*field, position, "hostname"))
        elif listener.get("protocol") in _BY_HOSTNAME:
            found.catch_all((*field, position), "has no hostname, so it matches any; give it one")


def no_backtick_in_each(found: FoundNames, items: Any, field: Field, key: str) -> None:
    for position, item in enumerate(found.entries(items, field)):
        if _has_backtick(item, key):
            found.catch_all((*field, position, key), _BACKTICK)


def _has_backtick(item: Any, key: str) -> bool:
    return isinstance(item, dict) and isinstance(text := item.get(key), str) and "`" in text


def keep(found: FoundNames, hosts: Iterable[Any], field: Field) -> None:
    """Past the limit a route still holds its plain hosts, or growing would free them for others.

    The API server has checked their spelling, which makes this quick.
    """
    names = (host for host in hosts if isinstance(host, str) and 0 < len(host) <= MAX_NAME)
    found.names = dict.fromkeys(names, Mention(field)) | found.names


def read_http_proxy(found: FoundNames) -> None:
    """One without a virtual host receives only what a proxy that includes it passes on."""
    found.add(mapping(found.spec.get("virtualhost")).get("fqdn"), ("spec", "virtualhost", "fqdn"))


def read_traefik_tls(found: FoundNames) -> None:
    found.add_tls("spec.tls.domains[].main")
    found.add_tls("spec.tls.domains[].sans[]")


def read_openshift_route(found: FoundNames) -> None:
    """For one with neither a host nor a subdomain, OpenShift makes a host before admission."""
    spec, host = found.spec, found.spec.get("host")
    found.add(host, ("spec", "host"))
    if not host and spec.get("subdomain"):
        found.catch_all(
            ("spec", "subdomain"), "is completed by each router's own domain; write spec.host"
        )
    if spec.get("wildcardPolicy") == "Subdomain" and isinstance(host, str) and host:
        found.add(f"*.{host.partition('.')[2]}", ("spec", "wildcardPolicy"))


def read_domain_mapping(found: FoundNames) -> None:
    found.add(found.metadata.get("name"), ("metadata", "name"))


def read_virtual_service(found: FoundNames) -> None:
    spec, matches = found.spec, list(_matches(found, found.spec))
    # A match can name gateways of its own.
    gateways = [name for one in ((spec, ("spec",)), *matches) for name in _gateways(found, *one)]
    if not gateways and not dns.has_target(found):
        return
    use = Use.RULE if gateways else Use.RECORD
    for gateway in gateways:
        if isinstance(gateway, str):
            found.add_gateway(_istio_namespace(gateway))
    for position, host in enumerate(found.entries(spec.get("hosts"), _HOSTS)):
        if host == "*":
            found.catch_all((*_HOSTS, position), 'is "*", which matches any host; list the hosts')
        # Istio completes a short name to that of a Service in the object's own namespace.
        elif not (isinstance(host, str) and "." not in host and plain_name(host)):
            found.add(host, (*_HOSTS, position), use)
    for match, field in matches:
        # Only Istio's own webhook holds these to `hosts`.
        if "sniHosts" in match:
            found.add_each(match["sniHosts"], (*field, "sniHosts"), use)
    found.solver = harmless.is_solver(found, harmless.virtual_service_solves)


def _matches(found: FoundNames, spec: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Field]]:
    for protocol in ("http", "tls", "tcp"):
        for position, route in enumerate(found.entries(spec.get(protocol), ("spec", protocol))):
            field = ("spec", protocol, position, "match")
            for index, match in enumerate(found.entries(mapping(route).get("match"), field)):
                if isinstance(match, dict) and ("gateways" in match or "sniHosts" in match):
                    yield match, (*field, index)


def _gateways(found: FoundNames, part: dict[str, Any], field: Field) -> list[Any]:
    """Only the bare word stands for the sidecars: `shop/mesh` is a Gateway."""
    named = found.entries(part.get("gateways"), (*field, "gateways"))
    return [one for one in named if one != "mesh"]


def _istio_namespace(gateway: str) -> str:
    """Of `NAMESPACE/NAME`, or the older `NAME.NAMESPACE.svc`. Empty for `NAME` and `./NAME`."""
    if "/" in gateway:
        return gateway.partition("/")[0].removeprefix(".")
    return gateway.partition(".")[2].partition(".")[0]


def is_mesh_route(spec: dict[str, Any]) -> bool:
    """Whether a Gateway API route is attached to a mesh alone, so that no Gateway serves it."""
    parents = spec.get("parentRefs")
    if not parents or not isinstance(parents, list):
        return False
    if spec.get("useDefaultGateways") not in (None, "", "None"):
        return False
    return all(
        isinstance(one, dict) and (one.get("group"), one.get("kind")) in _MESH_PARENTS
        for one in parents
    )
