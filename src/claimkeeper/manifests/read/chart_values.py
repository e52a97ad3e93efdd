"""Finds routes in a chart's values. Charts name their values freely, so this knows the usual."""

import re
from collections.abc import Iterator
from typing import Any

from claimkeeper.manifests.text.fields import dig
from claimkeeper.manifests.text.templates import Masks
from claimkeeper.rules.sources import Field
from claimkeeper.rules.takoform.hostnames import MAX_LENGTH, PATTERN

RELEASE = "HelmRelease"
RELEASE_GROUP = "helm.toolkit.fluxcd.io/"

_ROUTE_KEY = re.compile(r"(ingress|(http|grpc|tls|ingress)?route)(e?s)?", re.IGNORECASE)
_HOST_KEY = re.compile(r"(host|hostname|domain|fqdn)s?", re.IGNORECASE)
# A `domain` is left out, since many charts put a label before it.
_ONE_HOST = ("host", "hostname", "hostName", "fqdn")
_MANY_HOSTS = ("hosts", "hostnames", "extraHosts")
_RULES = ("rules", "extraRules")
_RELEASE_NAME = re.compile(r"\{\{-? *\.Release\.Name *-?\}\}")


def routes_in(values: Any, path: Field = ()) -> Iterator[tuple[Field, Any]]:
    """Each `ingress` or `route` key that is turned on and mentions a host, with its value."""
    if isinstance(values, list):
        for position, one in enumerate(values):
            yield from routes_in(one, (*path, position))
    elif _is_on(values):
        for key, one in values.items():
            if _ROUTE_KEY.fullmatch(key) and _has_host(one):
                yield (*path, key), one
            elif isinstance(one, list | dict):
                yield from routes_in(one, (*path, key))


def hosts_of(route: Any) -> Iterator[tuple[Field, Any]]:
    """Of one route, or a map of named ones. A list is more often a tunnel's or a policy's rules."""
    if _is_on(route):
        yield from _own_hosts(route, ())
        for name, one in route.items():
            if name not in ("tls", *_MANY_HOSTS) and _is_on(one):
                yield from _own_hosts(one, (name,))


def hostname_in(value: object, release: dict[str, Any]) -> str | None:
    """None unless it is a whole hostname, apart from `${variables}` and the release's name."""
    if not isinstance(value, str) or len(value) > MAX_LENGTH:
        return None
    name = _RELEASE_NAME.sub(lambda _: _release_name(release), value)
    masked = Masks().masked(name).removeprefix("*.")
    # A variable may hold the dots.
    whole = f"{masked}.example" if "${" in name else masked
    is_hostname = re.fullmatch(PATTERN, whole) and whole.islower() and not whole.endswith(".")
    return name if is_hostname else None


def _release_name(release: dict[str, Any]) -> str:
    """As Flux composes it."""
    parts = dig(release, "spec", "targetNamespace"), dig(release, "metadata", "name")
    return str(dig(release, "spec", "releaseName") or "-".join(map(str, filter(None, parts))))


def _own_hosts(route: dict[str, Any], path: Field) -> Iterator[tuple[Field, Any]]:
    for key, value in route.items():
        if key in _ONE_HOST and dig(value, "name"):
            yield (*path, key, "name"), value["name"]
        elif key in _ONE_HOST and value:
            yield (*path, key), value
        elif key in _MANY_HOSTS and isinstance(value, dict):
            yield from (((*path, key, name), one) for name, one in value.items() if one)
        elif key in (*_MANY_HOSTS, *_RULES) and isinstance(value, list):
            for position, one in enumerate(value):
                fields = ("host",) if key in _RULES else ("host", "name")
                if field := next((field for field in fields if dig(one, field)), None):
                    yield (*path, key, position, field), one[field]
                elif key in _MANY_HOSTS:
                    yield (*path, key, position), one


def _is_on(value: Any) -> bool:
    return isinstance(value, dict) and value.get("enabled") is not False


def _has_host(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_host, value))
    return _is_on(value) and any(
        ((_HOST_KEY.fullmatch(key) or key in _MANY_HOSTS) and one) or _has_host(one)
        for key, one in value.items()
    )
