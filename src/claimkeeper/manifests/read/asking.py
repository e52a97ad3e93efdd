"""What a manifest asks for, as admission would see it once it is applied."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import dig, value_at
from claimkeeper.rules.routes.asking import Asking, read_route
from claimkeeper.rules.routes.kinds.catalogue import GATEWAY_GROUP
from claimkeeper.rules.routes.kinds.reading import Mention, RouteSource, mapping
from claimkeeper.rules.takoform.hostnames import MAX_LENGTH, InvalidHostname, canonical
from claimkeeper.rules.wording import quoted

# What the CRDs of Gateway API fill in, and a stored route therefore has beyond its manifest.
_DEFAULTS: Mapping[str, tuple[object, ...]] = {
    "group": ("", GATEWAY_GROUP),
    "kind": ("Service", "Gateway"),
    "weight": (1,),
    "statusCode": (302,),
    "type": ("Exact",),
}
_PATH_DEFAULTS: Mapping[str, tuple[object, ...]] = {"type": ("PathPrefix",), "value": ("/",)}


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


def as_applied(body: dict[str, Any], namespace: str, name: str) -> dict[str, Any]:
    """A manifest without the metadata that only the API server sets."""
    written = {key: dig(body, "metadata", key) for key in ("labels", "annotations")}
    return {"metadata": {"namespace": namespace, "name": name, **written}, "spec": body.get("spec")}


def read_manifest(source: RouteSource, body: dict[str, Any]) -> tuple[dict[str, Mention], Asking]:
    """A variable must not turn a route into a catch-all."""
    names = source.names(body)
    values = (value_at(body, mention.field) for mention in names.values())
    if not any(isinstance(one, str) and templates.has_only_variables(one) for one in values):
        return names, read_route(source, body)
    masks = templates.Masks()
    masked, unmasked = masks.masked(body), masks.unmasked
    route, remedies = read_route(source, masked)
    details = route.details._replace(
        confined={unmasked(host): paths for host, paths in route.details.confined.items()},
        unserved=frozenset(map(unmasked, route.details.unserved)),
    )
    remedies = {unmasked(host): unmasked(text) for host, text in remedies.items()}
    names = {unmasked(name): at for name, at in source.names(masked).items()}
    return names, Asking(replace(route, name=body["metadata"]["name"], details=details), remedies)


def unfilled_beside(hostnames: Iterable[str], spec: object) -> str | None:
    text = str(spec)
    for hostname in filter(templates.remedy, hostnames):
        text = text.replace(hostname, "")
    return templates.remedy(text)


def form_of(source: RouteSource, body: dict[str, Any]) -> dict[tuple[str, ...], object]:
    """By field, all that makes a change of a catch-all an edit."""
    spec = mapping(body.get("spec"))
    if source.group == GATEWAY_GROUP:
        spec = _without_defaults(spec)
    form: dict[tuple[str, ...], object] = {("spec", key): one for key, one in spec.items()}
    for key, text in mapping(dig(body, "metadata", "annotations")).items():
        if source.reads(key):
            form["metadata", "annotations", key] = text
    return form


def _without_defaults(value: Any, under: str = "") -> Any:
    if isinstance(value, list):
        return [_without_defaults(one, under) for one in value]
    if not isinstance(value, dict):
        return value
    defaults = _PATH_DEFAULTS if under == "path" else _DEFAULTS
    inner = ((key, _without_defaults(one, key)) for key, one in value.items())
    return {key: one for key, one in inner if one not in ({}, [{}], *defaults.get(key, ()))}


def with_nulls(value: Any, *, kept: bool = False) -> Any:
    """A claim's spec with the nulls in its audiences, which the CRD keeps for the webhook."""
    if isinstance(value, list):
        return [with_nulls(one, kept=kept) for one in value]
    if not isinstance(value, Map):
        return value
    return {
        key: with_nulls(value.get(key), kept=kept or key in ("sharedWith", "openTo"))
        for key in (value.places if kept else value)
    }
