"""Tells a misspelt route from the many real kinds whose names are close, such as TCPRoute."""

from difflib import get_close_matches
from functools import lru_cache

from claimkeeper.rules.routes.kinds.catalogue import STANDARD_KINDS
from claimkeeper.rules.routes.kinds.reading import RouteSource

_BY_KIND = {source.kind.lower(): source for source in STANDARD_KINDS}
_BY_GROUP = {source.group: source for source in STANDARD_KINDS}
# Real kinds that are as close to a route's as a slip of the finger is.
_OTHERS = ("tcproute", "udproute", "httproutefilter", "httproutegroup", "egress", "kingress")


@lru_cache(maxsize=1024)
def nearest_route(kind: str) -> RouteSource | None:
    """The route whose kind this is, or nearly is."""
    near = get_close_matches(kind[:100].strip(" .").lower(), [*_BY_KIND, *_OTHERS], 1, 0.85)
    return _BY_KIND.get(near[0]) if near else None


def route_meant(api_version: str, kind: str) -> RouteSource | None:
    """For an object that is no route. Other projects have an Ingress or HTTPRoute of their own."""
    if not api_version or not (source := nearest_route(kind)):
        return None
    group = api_version.rpartition("/")[0]
    # Every group with no dot, such as `extensions`, is Kubernetes' own.
    is_suspect = "." not in group or get_close_matches(group.lower(), _BY_GROUP, 1, 0.9)
    return source if is_suspect else None
