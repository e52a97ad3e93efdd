"""What a route asks for, and which of an object's names a write has to be judged on."""

from collections.abc import Mapping
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

from claimkeeper.rules.facts import NO_DETAILS, Details, RouteFact
from claimkeeper.rules.routes.claims import named_claims
from claimkeeper.rules.routes.kinds.paths import confinement
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.names import CATCH_ALL


class Asking(NamedTuple):
    route: RouteFact
    # By name, what a refusal says to write instead: of a catch-all, or of an unconfined host.
    remedies: Mapping[str, str]


def read_route(source: RouteSource, body: Mapping[str, Any]) -> Asking:
    """From a stored object, or from a manifest, of whose metadata only two names are needed."""
    meta, found = body["metadata"], source.read(body)
    names, named = found.names, named_claims(meta)
    remedies = {CATCH_ALL: names[CATCH_ALL].remedy} if CATCH_ALL in names else {}
    gateways = found.gateways and found.gateways - {meta["namespace"]}
    details = _shared(named, gateways, found.solver)
    if unserved := [name for name, mention in names.items() if not mention.serves]:
        details = details._replace(unserved=frozenset(unserved))
    if named:
        reaches = confinement(source, body)
        remedies |= {host: reach.fault for host, reach in reaches.items() if reach.fault}
        if confined := {host: reach.paths for host, reach in reaches.items() if not reach.fault}:
            details = details._replace(confined=confined)
    route = RouteFact(
        namespace=intern(meta["namespace"]),
        name=meta["name"],
        uid=meta.get("uid", ""),
        version=int(meta.get("resourceVersion") or 0),
        kind=source.key,
        hostnames=tuple(names),
        terminating="deletionTimestamp" in meta,
        created=intern(meta.get("creationTimestamp") or ""),
        details=details,
    )
    return Asking(route, remedies)


def to_route(source: RouteSource, body: Mapping[str, Any]) -> RouteFact:
    return read_route(source, body).route


@lru_cache(maxsize=1024)
def _shared(claims: frozenset[str], gateways: frozenset[str], solver: bool) -> Details:
    return NO_DETAILS._replace(claims=claims, gateways=gateways, solver=solver)


def added(old: RouteFact | None, new: RouteFact, *, edited: bool = False) -> list[str]:
    """The names for which a route or a claim asks more than it did, or asks on other grounds.

    `edited`: the spec has changed, or an annotation that is read. No two catch-alls are known to
    take the same requests, so then one is asked for again.
    """
    if old is None:
        return list(new.hostnames)
    before, after = old.details, new.details
    if before.claims != after.claims or before.solver or after.solver:
        return list(new.hostnames)
    had = set(old.hostnames) - (before.unserved - after.unserved)
    if edited:
        had.discard(CATCH_ALL)
    return [
        name
        for name in new.hostnames
        if name not in had or not _narrows(before.confined.get(name), after.confined.get(name))
    ]


def _narrows(before: tuple[str, ...] | None, after: tuple[str, ...] | None) -> bool:
    if before is None or after is None:
        return before is after
    return all(path.startswith(before) for path in after)
