"""What an author means by a hostname that is not ASCII, or by a kind that is misspelt."""

from difflib import get_close_matches
from functools import lru_cache

from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.rules.routes.claims import CLAIM_SOURCES
from claimkeeper.rules.routes.kinds.catalogue import STANDARD_KINDS
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.takoform.hostnames import MAX_LENGTH, InvalidHostname, canonical
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.wording import quoted

_BY_KIND = {source.kind.lower(): source for source in STANDARD_KINDS}
_BY_GROUP = {source.group: source for source in STANDARD_KINDS}
# Real kinds that are as close to a route's as a slip of the finger is.
_OTHERS = ("tcproute", "udproute", "httproutefilter", "httproutegroup", "egress", "kingress")

KIND_NAMES = {kind.lower(): kind for kind in (*Kind, NAMESPACE)}

_CLAIMS = {source.kind.lower(): source for source in CLAIM_SOURCES}


def intended(spelling: object) -> str:
    """The canonical form. Unlike the server, this converts a U-label, by UTS 46 non-transitional.

    Raises InvalidHostname.
    """
    if not isinstance(spelling, str) or spelling.isascii():
        return canonical(spelling)

    import idna

    try:
        # Mapping can shorten a name, though not by this much.
        if len(spelling) > 4 * MAX_LENGTH:
            raise idna.IDNAError("it is too long")
        labels = idna.uts46_remap(spelling, std3_rules=False).split(".")
        # ASCII labels answer to the grammar alone: IDNA would refuse a legal one such as r3--a.
        converted = ".".join(one if one.isascii() else idna.alabel(one).decode() for one in labels)
    except UnicodeError as error:
        raise InvalidHostname(
            f"hostname {quoted(spelling)} is not ASCII and has no A-label: {str(error)[:200]}; "
            "correct the name, or write its xn-- form yourself"
        ) from None
    return canonical(converted)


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


@lru_cache(maxsize=1024)
def nearest_kind(spelled: str) -> str | None:
    """The kind that a lower-case name is, or nearly is."""
    return next(
        (KIND_NAMES[near] for near in get_close_matches(spelled, KIND_NAMES, 1, 0.85)), None
    )


def claim_meant(api_version: str, kind: str) -> RouteSource | None:
    """A slip in the spelling must not make a claim pass as a foreign object."""
    group = api_version.rpartition("/")[0].lower()
    is_ours = not group or "claimkeeper" in group or "takoform" in group
    return _CLAIMS.get(kind.strip(" .").lower()) if is_ours else None
