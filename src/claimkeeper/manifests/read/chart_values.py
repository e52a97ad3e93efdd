"""Finds routes in the values of a chart that cannot be rendered.

Charts name their values freely. The usual shapes become the route that they stand for, and
whatever else looks like a route is pointed out.
"""

import re
from collections.abc import Iterator
from typing import Any

from claimkeeper.manifests.text.fields import dig, items_at, map_at, text_at
from claimkeeper.manifests.text.templates import Masks
from claimkeeper.rules.routes.kinds.catalogue import GATEWAY_GROUP, SERVICES, route_source
from claimkeeper.rules.routes.kinds.dns import HOSTNAMES
from claimkeeper.rules.sources import Field
from claimkeeper.rules.takoform.hostnames import MAX_LENGTH, PATTERN

_ROUTE_KEY = re.compile(r"(?i)(ingress|(http|grpc|tls|ingress)?route)(e?s)?")
_ROUTE_WORD = re.compile(r"(?i)ingress|route(?!r)|virtual|httpproxy|gateway|istio|expose")
_SWITCH = re.compile(r"(?i)(enable|create|use)_?(ingress|route)|(ingress|route)_?enabled?")
_HOST_WORD = re.compile(
    r"(?i)host|domain|fqdn|(dns|server)_?name|(external|public|base|root|site|app)_?url"
)
# Beneath these, a host is one that the release calls.
_CLIENT_WORD = re.compile(
    r"(?i)db(\b|_|host)|database|sql|postgres|redis|cache|smtp|mail|ldap|s3|storage|broker|kafka|"
    r"mq|elastic|registry|image|upstream|backend|cluster|filter|alias|issuer|oidc|endpoint"
)
_PUBLIC = re.compile(
    r"(?i)\$\{|\{\{|^ENC\[|^(https?://)?([\w*-]+\.)+(?!svc\b|local\b)[a-z]{2,}(/|$)"
)
_EMBEDDED = re.compile(r"(?m)^ *kind: *\W?(Ingress|\w*Route\w*|VirtualService|HTTPProxy)\b")
# A `domain` is left out, since many charts put a label before it.
_ONE_HOST = ("host", "hostname", "hostName", "fqdn")
_MANY_HOSTS = ("hosts", "hostnames", "extraHosts")
_RULES = ("rules", "extraRules")
_TLS = ("tls", "extraTls")
_NO_ROUTES = (*_TLS, "annotations", "labels", *_ONE_HOST, *_MANY_HOSTS)
_RELEASE_NAME = re.compile(r"\{\{-? *\.Release\.Name *-?\}\}")

# Where a route is in the values, and its manifest. None for one that cannot be read.
Found = tuple[Field, dict[str, Any] | None]


def routes_in(values: Any, release: str = "") -> Iterator[Found]:
    every = list(_walk(values, ()))
    blocks = {path: value for path, value in every if _ROUTE_KEY.fullmatch(str(path[-1]))}
    inside = {path: list(_in_block(value, path, release)) for path, value in blocks.items()}
    # Beside an `ingress` that is read or off, another key's host is a setting of the program.
    is_settled = any(inside.values()) or any(map(_is_off, blocks.values()))
    for path, value in every:
        key, words = str(path[-1]), " ".join(map(str, path))
        if path in inside:
            yield from inside[path]
        elif _is_manifest(value):
            yield path, value
        elif key in HOSTNAMES and value:
            metadata = {"annotations": {key: value}}
            is_plain = "{{" not in str(value) and "ENC[" not in str(value)
            service = {"apiVersion": "v1", "kind": SERVICES.kind, "metadata": metadata}
            yield path, service if is_plain else None
        elif _EMBEDDED.search(text_at(value)) or (value is True and _SWITCH.fullmatch(key)):
            yield path, None
        elif (_HOST_WORD.search(key) or words == "url") and _is_public(value):
            is_near_route = _ROUTE_WORD.search(" ".join(map(str, path[-3:])))
            if is_near_route or not (is_settled or _CLIENT_WORD.search(words)):
                yield path, None


def _walk(value: Any, path: Field) -> Iterator[tuple[Field, Any]]:
    """All that is turned on, but for what lies within a route."""
    if isinstance(value, list) or _is_on(value):
        for key, one in enumerate(value) if isinstance(value, list) else value.items():
            if "networkpolic" not in str(key).lower():
                yield (*path, key), one
                if not _ROUTE_KEY.fullmatch(str(key)) and not _is_manifest(one):
                    yield from _walk(one, (*path, key))


def _in_block(block: Any, path: Field, release: str) -> Iterator[Found]:
    """One route, or a map of named ones. A list is more often a tunnel's or a policy's rules."""
    if not _is_on(block):
        if _has_host(block) or block is True or _is_public(block):
            yield path, None
        return
    named = {(*path, key): one for key, one in block.items() if key not in _NO_ROUTES}
    found = False
    for at, route in ({path: block} | named).items():
        if not _is_on(route) or route.get("kind") in ("TCPRoute", "UDPRoute"):
            continue
        rules = [rule | {"host": _hostname(rule["host"], release)} for rule in _rules(route)]
        readable = [rule for rule in rules if rule["host"] is not None]
        tls = [_hostname(host, release) for host in _tls_hosts(route)] if readable else []
        if readable or (route.get("parentRefs") and not rules):
            yield at, _manifest(route, readable, list(filter(None, tls)), str(path[-1]))
        if len(readable) < len(rules) or None in tls:
            yield at, None
        if rules or route.get("parentRefs"):
            found = True
        elif at != path and (_has_host(route) or (route.get("enabled") and not found)):
            found = True
            yield at, None
    # Then the chart's defaults give the host, or make it a catch-all.
    if not found and (block.get("enabled") or block.get("url") or _has_host(block)):
        yield path, None


def _rules(route: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """As an Ingress has them. An entry with paths and no host has the empty one."""
    for key, value in route.items():
        if key in _ONE_HOST and value:
            yield {"host": dig(value, "name") or value}
        elif key in _MANY_HOSTS and isinstance(value, dict):
            yield from ({"host": one} for one in value.values() if one)
        elif key in (*_MANY_HOSTS, *_RULES) and isinstance(value, list):
            for one in value:
                host = dig(one, "host") or (key in _MANY_HOSTS and dig(one, "name"))
                if paths := items_at(one, "paths") or items_at(one, "http", "paths"):
                    yield {"host": host or "", "http": {"paths": paths}}
                elif host or key in _MANY_HOSTS:
                    yield {"host": host or one}


def _tls_hosts(route: dict[str, Any]) -> Iterator[object]:
    entries = (map_at(route, "tls"), *(one for key in _TLS for one in items_at(route, key)))
    return (rule["host"] for one in entries if _is_on(one) for rule in _rules(one))


def _manifest(
    route: dict[str, Any], rules: list[dict[str, Any]], tls: list[str], key: str
) -> dict[str, Any]:
    metadata = {"annotations": map_at(route, "annotations")}
    if "route" in key.lower() and all(rule["host"] for rule in rules):
        version, kind = f"{GATEWAY_GROUP}/v1", "HTTPRoute"
        spec = {name: route[name] for name in ("parentRefs", "rules") if route.get(name)}
        spec["hostnames"] = [rule["host"] for rule in rules]
    else:
        version, kind, spec = "networking.k8s.io/v1", "Ingress", {"rules": rules}
        if tls:
            spec["tls"] = [{"hosts": tls}]
        if named := route.get("ingressClassName") or route.get("className"):
            spec["ingressClassName"] = named
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def _hostname(value: object, release: str) -> str | None:
    """None unless it is empty or a whole hostname, apart from variables and the release's name."""
    if not isinstance(value, str) or len(value) > MAX_LENGTH:
        return None
    name = _RELEASE_NAME.sub(lambda _: release, value)
    masked = Masks().masked(name).removeprefix("*.")
    # A variable may hold the dots.
    whole = f"{masked}.example" if "${" in name else masked
    is_hostname = re.fullmatch(PATTERN, whole) and whole.islower() and not whole.endswith(".")
    return name if is_hostname or not name else None


def _is_manifest(value: Any) -> bool:
    source = route_source(text_at(value, "apiVersion"), text_at(value, "kind"))
    return source not in (None, SERVICES)


def _is_on(value: Any) -> bool:
    return isinstance(value, dict) and value.get("enabled") is not False


def _is_off(block: Any) -> bool:
    named = map_at(block).values()
    return block is False or any(dig(one, "enabled") is False for one in (block, *named))


def _is_public(value: Any) -> bool:
    texts = (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))
    return any(_PUBLIC.search(text[: 2 * MAX_LENGTH]) for text in texts)


def _has_host(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_host, value))
    return _is_on(value) and any(
        (_HOST_WORD.search(key) and one) or _has_host(one) for key, one in value.items()
    )
