"""The exact forms of routes that take no request from a name's holder.

Each is a list of what may be there, so a field that is unknown here makes a route an ordinary one.
"""

import re
from collections.abc import Callable
from typing import Any

from claimkeeper.rules.routes.kinds.reading import FoundNames, mapping
from claimkeeper.rules.routes.names import is_wildcard

GATEWAY_GROUP = "gateway.networking.k8s.io"
SOLVER_LABEL = "acme.cert-manager.io/http01-solver"

_EVERY_PATH = {"type": "PathPrefix", "value": "/"}
_CHALLENGE = re.compile(r"/\.well-known/acme-challenge/([A-Za-z0-9_-]+)")
# ACME's shortest, of 128 bits. Read as a prefix, a shorter one would take others' challenges.
_SHORTEST_TOKEN = 22
# Those that cert-manager writes, or that an issuer's template often adds, and that act on the
# solver's own path alone. Many others act on the whole host.
_SOLVER_ANNOTATIONS = frozenset(
    {
        "kubernetes.io/ingress.class",
        "nginx.ingress.kubernetes.io/whitelist-source-range",
        "nginx.ingress.kubernetes.io/allowlist-source-range",
        "traefik.ingress.kubernetes.io/router.entrypoints",
        "traefik.ingress.kubernetes.io/router.priority",
        "kubectl.kubernetes.io/last-applied-configuration",
        "claimkeeper.takoform.com/claims",
    }
)


def is_solver(found: FoundNames, solves: Callable[[dict[str, Any]], bool]) -> bool:
    """`found` has the spec's names. `solves` says whether the spec has a solver's form."""
    return (
        mapping(found.metadata.get("labels")).get(SOLVER_LABEL) == "true"
        and found.annotations.keys() <= _SOLVER_ANNOTATIONS
        and len(found.names) == 1
        and not any(map(is_wildcard, found.names))
        and solves(found.spec)
    )


def ingress_solves(spec: dict[str, Any]) -> bool:
    rule = _only(_within(spec, "ingressClassName", "rules").get("rules"), "host", "http")
    path = _only(mapping(rule.get("http")).get("paths"), "path", "pathType", "backend")
    token = _token(path.get("path"))
    # cert-manager wrote this type before 1.18, and still can. Most controllers read a prefix.
    if path.get("pathType") == "ImplementationSpecific":
        return len(token) >= _SHORTEST_TOKEN
    return path.get("pathType") == "Exact" and bool(token)


def http_route_solves(spec: dict[str, Any]) -> bool:
    rules = _within(spec, "parentRefs", "hostnames", "rules").get("rules")
    rule = _only(rules, "matches", "backendRefs")
    path = mapping(_only(rule.get("matches"), "path").get("path"))
    backend = _only(rule.get("backendRefs"), "group", "kind", "name", "namespace", "port", "weight")
    return path.get("type") == "Exact" and bool(_token(path.get("value")) and backend)


def virtual_service_solves(spec: dict[str, Any]) -> bool:
    routes = _within(spec, "hosts", "gateways", "exportTo", "http").get("http")
    match = _only(_only(routes, "match", "route").get("match"), "uri")
    token = _token(_within(match.get("uri"), "exact").get("exact"))
    # A short host is no name, so `found` would not show a second one.
    return bool(token) and isinstance(spec.get("hosts"), list) and len(spec["hosts"]) == 1


def redirects_to_https(spec: dict[str, Any], namespace: Any) -> bool:
    """Whether an HTTPRoute has no host, and only sends clients to HTTPS on its own Gateways.

    Traefik merges Gateways, and ranks a rule by its host, its match, and how many rules follow it.
    So this one ranks below every other on a listener that has no hostname. It has no backend.
    """
    if spec.get("hostnames") or not spec.get("parentRefs"):
        return False
    rules = _within(spec, "parentRefs", "hostnames", "rules").get("rules")
    rule = _only(rules, "name", "matches", "filters", "backendRefs")
    only = _only(rule.get("filters"), "type", "requestRedirect")
    redirect = _within(only.get("requestRedirect"), "scheme", "port", "statusCode")
    parents = spec["parentRefs"]
    return (
        only.get("type") == "RequestRedirect"
        and (redirect.get("scheme"), redirect.get("port", 443)) == ("https", 443)
        and not rule.get("backendRefs")
        and (not rule.get("matches") or _matches_every_path(rule["matches"]))
        and isinstance(parents, list)
        and all(is_gateway(one) and one.get("namespace") in (None, namespace) for one in parents)
    )


def _matches_every_path(matches: Any) -> bool:
    """The CRD's default, or as much of it as a manifest spells out."""
    path = _only(matches, "path").get("path")
    return isinstance(path, dict) and _EVERY_PATH | path == _EVERY_PATH


def is_gateway(parent: Any) -> bool:
    """Whether a parent reference is to a Gateway, as it is by default."""
    return (
        isinstance(parent, dict)
        and parent.get("group", GATEWAY_GROUP) == GATEWAY_GROUP
        and parent.get("kind", "Gateway") == "Gateway"
    )


def _token(path: Any) -> str:
    """Empty unless the path is a challenge's."""
    return found[1] if isinstance(path, str) and (found := _CHALLENGE.fullmatch(path)) else ""


def _within(value: Any, *keys: str) -> dict[str, Any]:
    """The map if it has no keys but these. Otherwise an empty one."""
    return value if isinstance(value, dict) and value.keys() <= set(keys) else {}


def _only(items: Any, *keys: str) -> dict[str, Any]:
    """The same for a list's one item."""
    return _within(items[0], *keys) if isinstance(items, list) and len(items) == 1 else {}
