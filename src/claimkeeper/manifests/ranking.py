"""Who keeps a disputed claim once the files are applied. The lowest key wins.

Claims that are stored rank as they do in the webhook and in status. A claim that a manifest adds
ranks after all of those, since the webhook would refuse it. Sorting is stable, so among those the
later manifest loses.
"""

from collections.abc import Callable
from typing import Any

from claimkeeper.manifests.entry import Entry
from claimkeeper.rules import precedence
from claimkeeper.rules.facts import Fact, RouteFact

Key = tuple[int, tuple[Any, ...]]

_STORED, _ARRIVING, _ADDED = range(3)


def hostname_key(domain: Entry, tenant: str, move: int | None) -> Key:
    """`move` is the position of the manifest that brings its namespace into the tenant, if any."""
    tier, rank = _key(domain, domain.adds.subject, lambda f: precedence.hostname_rank(f, tenant))
    return (tier, rank) if tier == _ADDED or move is None else (_ARRIVING, (move, *rank))


def queue_key(consumer: Entry) -> Key:
    return _key(consumer, consumer.adds.subject, precedence.queue_rank)


def edge_key(consumer: Entry) -> Key:
    return _key(consumer, consumer.adds.edge, precedence.edge_rank)


def route_key(route: Entry, hostname: str) -> Key:
    if (old := route.stored) is None or hostname not in old.hostnames:
        return _ADDED, ()
    return _STORED, precedence.route_rank(old.fact) if isinstance(old.fact, RouteFact) else ()


def _key(entry: Entry, is_added: bool, rank: Callable[[Fact], precedence.Rank]) -> Key:
    if is_added or (old := entry.stored) is None:
        return _ADDED, ()
    return _STORED, rank(old.fact) if isinstance(old.fact, Fact) else ()
