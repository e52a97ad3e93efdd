"""The proof that a route keeps to certain paths of a host, on which a loan of paths rests.

The proof has to hold under every controller, since claimkeeper does not know which one serves a
route. So it works from lists of what is known to be harmless: a field, a filter or an annotation
that is in no list leaves the route unconfined. Harmless means that it acts only on a request that
the route's own match has already chosen.

Controllers compare a prefix by text (`/pay` matches `/payroll`) or by path element (`/pay/` matches
`/pay`). A path without its trailing slash is the text that begins every match of either kind.

Controllers also differ in whether they decode a request's path, merge its slashes and resolve its
dot segments before they compare. A plain path is one that none of those steps changes, and in which
no controller sees a pattern, so it means the same everywhere.
"""

import re
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from claimkeeper.rules.routes.kinds import traefik
from claimkeeper.rules.routes.kinds.reading import (
    MAX_ENTRIES,
    RouteSource,
    mapping,
    plain_name,
    shown,
)
from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard
from claimkeeper.rules.sources import Field
from claimkeeper.rules.wording import quoted

# For one host of one route. Every replica keeps them.
MAX_PATHS = 64
MAX_PATH = 256

# URLs' unreserved characters, in segments of which none is empty, `.` or `..`.
_PLAIN_PATH = re.compile(r"(?:/(?!\.\.?(?:/|\Z))[A-Za-z0-9._~-]++)++/?")
_PLAIN = (
    f"a path such as /orders, of at most {MAX_PATH} letters, digits and - . _ ~ /, "
    "without // or a segment that is . or .."
)
_ITS_OWN = "move it to a route that borrows no path"

# No controller routes by these: they are claimkeeper's own, or the records of deployment tools.
# Nor does one read a key without a prefix, which Kubernetes keeps for the user.
_INERT_PREFIXES = (
    *("claimkeeper.takoform.com", "kubectl.kubernetes.io", "app.kubernetes.io"),
    *("helm.sh", "meta.helm.sh", "config.kubernetes.io", "config.k8s.io", "kapp.k14s.io"),
    *("argocd.argoproj.io", "link.argocd.argoproj.io"),
    *("kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"),
)
_INERT_KEYS = ("kubernetes.io/description", "field.cattle.io/publicEndpoints")
# None of ingress-nginx's is here. It copies the settings of a host's oldest Ingress, which may be
# the borrower's, to the `location /` that answers for every path that no Ingress has.
_HARMLESS_SETTINGS = (
    # Chooses the controller, and the proof holds under each.
    "kubernetes.io/ingress.class",
    # Traefik sets these on the router of each path. A priority only orders routers that match.
    *(
        f"traefik.ingress.kubernetes.io/router.{key}"
        for key in ("entrypoints", "middlewares", "priority", "tls")
    ),
)
# A controller may paste a setting into its configuration. This cannot end a statement there.
_PLAIN_SETTING = re.compile(r"[A-Za-z0-9 ,.:/@*_-]*+")

# Without `defaultBackend`, and without `tls`, whose Secret may hold a certificate for any host.
_INGRESS_SPEC = ("ingressClassName", "rules")
_INGRESS_TYPES = ("Prefix", "Exact")

# Parents choose where the matches apply, and widen none.
_HTTP_ROUTE_SPEC = ("parentRefs", "useDefaultGateways", "hostnames", "rules")
_HTTP_ROUTE_RULE = (
    *("name", "matches", "filters", "backendRefs"),
    *("timeouts", "retry", "sessionPersistence"),
)
# A request has to meet all the parts of a match, so the others only narrow its path.
_HTTP_ROUTE_MATCH = ("path", "headers", "queryParams", "method")
_HTTP_ROUTE_TYPES = ("PathPrefix", "Exact")
# Each runs after the rule is chosen, and a rewritten request is not routed again.
_FILTERS = (
    *("RequestHeaderModifier", "ResponseHeaderModifier", "RequestRedirect", "URLRewrite"),
    *("RequestMirror", "CORS"),
)
# Traefik's run after the router is chosen. Other extensions can configure the whole server.
_MIDDLEWARE = ("traefik.io", "Middleware")
# A backend of another kind can be a route, with matches of its own.
_BACKENDS = ("Service", "ServiceImport")

# Without `parentRefs`: a child router sees the path as its parent's middlewares have rewritten it.
_INGRESS_ROUTE_SPEC = ("entryPoints", "ingressClassName", "routes", "tls")
# The proof holds in either `syntax`. The rest apply to a request that `match` has chosen.
_INGRESS_ROUTE_ROUTE = (
    *("match", "kind", "syntax", "priority"),
    *("middlewares", "services", "observability"),
)


class Reach(NamedTuple):
    """What a route can receive or affect on one host."""

    # The path of each such request begins with the text of one of these. Sorted.
    paths: tuple[str, ...] = ()
    # If it is not confined: the field, the reason, and what to write instead.
    fault: str = ""


def confinement(source: RouteSource, body: Any) -> dict[str, Reach]:
    """By each exact hostname of the route. One that is missing is not confined. Never raises."""
    names, body = source.names(body), mapping(body)
    hosts = [name for name in names if not is_wildcard(name)]
    reaches: dict[str, Reach] = {}
    try:
        if not (prove := _PROOFS.get(source.key)):
            raise _Unconfined(
                f"the kind {source.kind} asks for the whole host; "
                "write an Ingress, an HTTPRoute or an IngressRoute"
            )
        for name, mention in names.items():
            if name == CATCH_ALL:
                raise _Unconfined(mention.remedy)
            if is_wildcard(name):
                raise _fault(mention.field, f"has the wildcard {quoted(name)}; {_ITS_OWN}")
        _check_annotations(mapping(mapping(body.get("metadata")).get("annotations")))
        for some_hosts, reach in prove(_Lists(), mapping(body.get("spec"))):
            for host in set(some_hosts):
                reaches[host] = _joined(reaches[host], reach) if host in reaches else reach
    except _Unconfined as error:
        return dict.fromkeys(hosts, Reach(fault=str(error)))
    for host in hosts:
        if field := names[host].whole:
            reaches[host] = Reach(fault=f"{shown(field)} asks for the whole host; remove it there")
    return {host: reaches[host] for host in hosts if host in reaches}


def is_plain_path(text: Any) -> bool:
    """Whether every controller takes it literally. `/` alone is not, since it confines nothing."""
    return isinstance(text, str) and len(text) <= MAX_PATH and bool(_PLAIN_PATH.fullmatch(text))


class _Unconfined(Exception):
    """Its text is a `Reach.fault`."""


def _fault(field: Field, reason: str) -> _Unconfined:
    return _Unconfined(f"{shown(field)} {reason}")


def _reach(paths: set[str]) -> Reach:
    if len(paths) > MAX_PATHS:
        return Reach(fault=f"spec has more than {MAX_PATHS} paths for this host; split the route")
    return Reach(tuple(sorted(paths)))


def _joined(first: Reach, second: Reach) -> Reach:
    if first.fault or second.fault:
        return first if first.fault else second
    return _reach({*first.paths, *second.paths})


class _Lists:
    """Reads the lists of one object, up to a limit for them all."""

    def __init__(self) -> None:
        self._left = MAX_ENTRIES

    def entries(
        self, part: dict[str, Any], field: Field, key: str, *, if_empty: str = ""
    ) -> list[tuple[dict[str, Any], Field]]:
        """Those of `part[key]`, with their fields. `if_empty` is the fault of a list with none."""
        field, values = (*field, key), part.get(key) or []
        if not isinstance(values, list):
            raise _fault(field, "is not a list; write one")
        if if_empty and not values:
            raise _fault(field, f"is empty, so {if_empty}")
        self._left -= len(values)
        if self._left < 0:
            raise _fault(field, f"takes this object past {MAX_ENTRIES} list entries; split it")
        return [(mapping(value), (*field, position)) for position, value in enumerate(values)]


def _check_keys(part: dict[str, Any], field: Field, harmless: Container[str]) -> None:
    for key, value in part.items():
        if key not in harmless and value not in (None, []):
            raise _fault(
                field, f"has {quoted(str(key))}, which may act on the whole host; {_ITS_OWN}"
            )


def _check_annotations(annotations: dict[str, Any]) -> None:
    for key, value in annotations.items():
        prefix, slash, _ = str(key).partition("/")
        if not slash or prefix in _INERT_PREFIXES or key in _INERT_KEYS:
            continue
        if key not in _HARMLESS_SETTINGS:
            raise _Unconfined(
                f"the annotation {quoted(key)} is not known to leave the rest of the host alone; "
                "remove it, or if it is only a note, give it a key without a prefix"
            )
        if not (isinstance(value, str) and _PLAIN_SETTING.fullmatch(value)):
            raise _Unconfined(
                f"the annotation {key} could add to the controller's configuration; "
                "write only letters, digits, spaces and , . : / @ * _ -"
            )


def _shortest(path: Any, field: Field) -> str:
    """An exact path loses its trailing slash too: nginx redirects `/pay` to a location `/pay/`."""
    if path in (None, "", "/"):
        raise _fault(field, 'is "/" or left out, which is the whole host; write the lent path')
    if not is_plain_path(path):
        raise _fault(field, f"is not a plain path; write {_PLAIN}")
    return str(path).removesuffix("/")


# Some of the route's hosts, and what one part of the route reaches on them.
_Parts = Iterator[tuple[list[str], Reach]]


def _ingress(lists: _Lists, spec: dict[str, Any]) -> _Parts:
    _check_keys(spec, ("spec",), _INGRESS_SPEC)
    for rule, field in lists.entries(spec, ("spec",), "rules"):
        try:
            reach = _reach(set(_ingress_paths(lists, rule, field)))
        except _Unconfined as error:
            reach = Reach(fault=str(error))
        yield _spelt([rule.get("host")]), reach


def _ingress_paths(lists: _Lists, rule: dict[str, Any], field: Field) -> Iterator[str]:
    whole = "the controller's default backend serves the whole host; list the lent paths"
    for path, at in lists.entries(
        mapping(rule.get("http")), (*field, "http"), "paths", if_empty=whole
    ):
        if path.get("pathType") not in _INGRESS_TYPES:
            raise _fault((*at, "pathType"), "may make the path a pattern; write Prefix or Exact")
        yield _shortest(path.get("path"), (*at, "path"))


def _http_route(lists: _Lists, spec: dict[str, Any]) -> _Parts:
    _check_keys(spec, ("spec",), _HTTP_ROUTE_SPEC)
    whole = "every path matches; add a match for the lent path"
    paths = set()
    for rule, field in lists.entries(spec, ("spec",), "rules", if_empty=whole):
        _check_keys(rule, field, _HTTP_ROUTE_RULE)
        _check_filters(lists, rule, field)
        for backend, at in lists.entries(rule, field, "backendRefs"):
            if backend.get("kind", "Service") not in _BACKENDS:
                raise _fault((*at, "kind"), "may bring matches of its own; refer to a Service")
            _check_filters(lists, backend, at)
        for match, at in lists.entries(rule, field, "matches", if_empty=whole):
            paths.add(_matched_path(lists, match, at))
    yield _spelt(spec.get("hostnames")), _reach(paths)


def _matched_path(lists: _Lists, match: dict[str, Any], field: Field) -> str:
    _check_keys(match, field, _HTTP_ROUTE_MATCH)
    for key in ("headers", "queryParams"):
        for condition, at in lists.entries(match, field, key):
            # One in a value has made the route a catch-all already.
            if isinstance(name := condition.get("name"), str) and "`" in name:
                raise _fault(
                    (*at, "name"), "has a backtick, which can alter a Traefik rule; omit it"
                )
    path = mapping(match.get("path"))
    if path.get("type", "PathPrefix") not in _HTTP_ROUTE_TYPES:
        raise _fault(
            (*field, "path", "type"), "makes the path a pattern; write PathPrefix or Exact"
        )
    return _shortest(path.get("value"), (*field, "path", "value"))


def _check_filters(lists: _Lists, part: dict[str, Any], field: Field) -> None:
    for one, at in lists.entries(part, field, "filters"):
        if one.get("type") == "ExtensionRef":
            extension = mapping(one.get("extensionRef"))
            harmless = (extension.get("group"), extension.get("kind")) == _MIDDLEWARE
        else:
            harmless = one.get("type") in _FILTERS
        if not harmless:
            known = f"{', '.join(_FILTERS)} or a Middleware of Traefik"
            raise _fault(at, f"is not known to leave the rest of the host alone; use {known}")


def _ingress_route(lists: _Lists, spec: dict[str, Any]) -> _Parts:
    _check_keys(spec, ("spec",), _INGRESS_ROUTE_SPEC)
    # Empty, it only says that the routes are served over HTTPS, with what the host already has.
    if spec.get("tls") not in (None, {}):
        raise _fault(("spec", "tls"), "sets TLS for the whole host; write `tls: {}`")
    for route, field in lists.entries(spec, ("spec",), "routes"):
        _check_keys(route, field, _INGRESS_ROUTE_ROUTE)
        if paths := traefik.paths_of(route["match"], is_plain_path):
            reach = _reach(set(paths))
        else:
            reach = Reach(
                fault=f"{shown((*field, 'match'))} has an alternative that is confined to no path; "
                f"join each by && to PathPrefix or Path, with {_PLAIN}"
            )
        yield traefik.HTTP.hosts(route["match"]) or [], reach


def _spelt(hosts: Any) -> list[str]:
    """As `RouteSource.names` spells them."""
    listed = hosts if isinstance(hosts, list) else []
    return [name for host in listed if isinstance(host, str) and (name := plain_name(host))]


_PROOFS: dict[str, Callable[[_Lists, dict[str, Any]], _Parts]] = {
    "Ingress": _ingress,
    "HTTPRoute": _http_route,
    "IngressRoute.traefik.io": _ingress_route,
    "IngressRoute.traefik.containo.us": _ingress_route,
}
