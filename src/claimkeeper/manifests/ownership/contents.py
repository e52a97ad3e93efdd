"""What a route or a claim asks for, and what the API server would refuse in a claim."""

from collections.abc import Iterator
from typing import Any

from claimkeeper.manifests import schema, templates
from claimkeeper.manifests.fields import dig, value_at
from claimkeeper.manifests.ownership.variables import Masks
from claimkeeper.rules.routes.claims import CLAIM_GROUP, CLAIM_SOURCES, CLAIM_VERSION
from claimkeeper.rules.routes.kinds.reading import Mention, RouteSource
from claimkeeper.rules.specs import CLAIM_SPECS

_CLAIMS = {source.kind.lower(): source for source in CLAIM_SOURCES}


def names_in_file(source: RouteSource, body: dict[str, Any]) -> dict[str, Mention]:
    """Under strict, where a variable must not turn a route into a catch-all."""
    names = source.names(body)
    values = (value_at(body, mention.field) for mention in names.values())
    if not any(isinstance(one, str) and templates.has_only_variables(one) for one in values):
        return names
    masks = Masks()
    return {masks.unmasked(name): at for name, at in source.names(masks.masked(body)).items()}


def claim_meant(api_version: str, kind: str) -> RouteSource | None:
    """A slip in the spelling must not make a claim pass as a foreign object."""
    group = api_version.rpartition("/")[0].lower()
    is_ours = not group or "claimkeeper" in group or "takoform" in group
    return _CLAIMS.get(kind.strip(" .").lower()) if is_ours else None


def kind_faults(source: RouteSource, api_version: object, kind: object) -> Iterator[schema.Fault]:
    served = f"{CLAIM_GROUP}/{CLAIM_VERSION}"
    for key, written, right in (("apiVersion", api_version, served), ("kind", kind, source.kind)):
        if written != right:
            yield schema.Fault((key,), f"the cluster serves no such {key}; write {key}: {right}")


def spec_faults(source: RouteSource, body: dict[str, Any], *, stored: bool) -> list[schema.Fault]:
    spec = body.get("spec")
    if not stored and isinstance(hostnames := dig(spec, "hostnames"), list):
        spec = {**body["spec"], "hostnames": Masks().masked(hostnames)}
    return schema.model_faults(CLAIM_SPECS[source.kind], spec, stored=stored)
