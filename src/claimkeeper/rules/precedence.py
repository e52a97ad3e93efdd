"""Who keeps a disputed name. The webhook, status, `check` and `who` all rank by these keys.

The lowest key wins: the object whose status already accepts that name, else the oldest. A loser is
never accepted, so the order is stable across restarts and elections.
"""

from collections.abc import Iterable, Mapping

from claimkeeper.rules.facts import VIOLATIONS, Fact, Reason, Report, RouteFact
from claimkeeper.rules.takoform.holding import way_back

Rank = tuple[bool, str, str, str]
RouteRank = tuple[str, str, str, str]

Holders = Mapping[str, tuple[Fact, ...]]


def hostname_rank(domain: Fact, tenant: str | None) -> Rank:
    said = domain.report
    return _rank(
        domain,
        said is not None
        and said.reason not in VIOLATIONS
        and (said.hostname, said.tenant) == (domain.subject, tenant),
    )


def queue_rank(consumer: Fact) -> Rank:
    said = consumer.report
    return _rank(
        consumer,
        said is not None
        and said.reason is not Reason.CONSUMER_CONFLICT
        and _named(said, "queue") == consumer.subject,
    )


def edge_rank(consumer: Fact) -> Rank:
    """On a cycle, the consumer with the highest key loses."""
    said = consumer.report
    return _rank(
        consumer,
        said is not None
        and said.reason not in VIOLATIONS
        and _named(said, "queue") == consumer.subject
        and _named(said, "deadLetterQueue") == consumer.dead_letter,
    )


def route_rank(route: RouteFact) -> RouteRank:
    """claimkeeper writes no status on routes, so age alone decides."""
    return route.created, route.namespace, route.name, route.kind


def _named(report: Report, field: str) -> str | None:
    return next((one.name for one in report.references if one.field == field), None)


def _rank(fact: Fact, accepted: bool) -> Rank:
    return not accepted, fact.created, fact.namespace, fact.name


def ranked(domains: Iterable[Fact], tenant: str) -> tuple[Fact, ...]:
    """Of one hostname's holders in that tenant, the first keeps it."""
    return tuple(sorted(domains, key=lambda domain: hostname_rank(domain, tenant)))


def drainer(consumers: Iterable[Fact]) -> Fact:
    """Of the consumers of one queue, the one that drains it."""
    return min(consumers, key=queue_rank)


def stored_cycle(consumer: Fact, stored: Holders) -> tuple[list[Fact], Fact] | None:
    """The way back to this consumer's queue, and the one consumer on that cycle that loses.

    A queue's second consumer delivers nothing, so its edge closes no cycle.
    """

    def draining(queue: str) -> Iterable[Fact]:
        consumers = stored.get(queue, ())
        return consumers if len(consumers) < 2 else (drainer(consumers),)

    if (path := way_back(consumer, draining)) is None:
        return None
    return path, max([consumer, *path], key=edge_rank)
