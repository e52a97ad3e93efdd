"""Prometheus metrics. No label takes a value that a user chooses, so the series are bounded."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from claimkeeper.ledger.views import now
from claimkeeper.rules.facts import VIOLATIONS, Fact, Reason
from claimkeeper.webhook.parts import Parts
from claimkeeper.webhook.review import Answer, Outcome
from claimkeeper.webhook.tls import ServingTls

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


@dataclass(eq=False)
class _Gauges(Collector):
    """Reads the replica's parts at each scrape, so that they need not know of Prometheus."""

    parts: Parts
    tls: ServingTls
    not_ready: Callable[[], str | None]

    def __post_init__(self) -> None:
        self._reasons: Tally[Reason] = Tally()
        for view in self.parts.views.holders.values():
            view.listeners.append(self._count)

    def _count(self, old: Fact | None, new: Fact | None) -> None:
        if old and old.report:
            self._reasons[old.report.reason] -= 1
        if new and new.report:
            self._reasons[new.report.reason] += 1

    def collect(self) -> Iterator[Metric]:
        yield from self._work()
        yield from self._health()

    def _work(self) -> Iterator[Metric]:
        parts = self.parts
        views, moment, counts = parts.views.by_name().items(), now(), parts.admitter.batchers.counts
        yield _gauge(
            "view_objects",
            "Objects in this replica's view.",
            "kind",
            ((kind, len(view.index)) for kind, view in views),
        )
        yield _gauge(
            "view_lag_seconds",
            "How long the view has been known to be behind the store without moving.",
            "kind",
            ((kind, moment - (view.behind_since or moment)) for kind, view in views),
        )
        yield _gauge(
            "view_silence_seconds",
            "Time since the view's last event, bookmark or list.",
            "kind",
            ((kind, moment - view.heard_at) for kind, view in views if view.heard_at),
        )
        yield _gauge(
            "pending_entries",
            "Entries in all ledgers at the last sweep.",
            "kind",
            parts.sweeper.pending.items(),
        )
        yield _gauge(
            "violations",
            "Stored objects whose status says that they break a rule.",
            "reason",
            ((reason, self._reasons[reason]) for reason in VIOLATIONS),
        )
        yield _gauge(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate, and the built-in CA, expire.",
            "certificate",
            self.tls.expiry.items(),
        )
        for name, help_, value in (
            ("status_leader", "1 on the replica that writes status.", parts.election.leading),
            ("status_backlog", "Objects waiting to be judged.", len(parts.statuses.worklist)),
        ):
            yield GaugeMetricFamily(f"claimkeeper_{name}", help_, value=value)
        for name, help_, value in (
            ("ledger_conflicts", "Ledger writes lost to another replica.", counts.conflicts),
            ("consistent_queries", "Snapshots that the view could not supply.", counts.queries),
            ("expired_entries", "Entries whose write never committed.", counts.expired),
            ("certificate_failures", "Failures to load or renew a certificate.", self.tls.failures),
        ):
            yield CounterMetricFamily(f"claimkeeper_{name}", help_, value=value)

    def _health(self) -> Iterator[Metric]:
        """Whether this replica serves, and whether the cluster lets it keep its guarantees."""
        parts = self.parts
        yield _gauge(
            "webhook_faults",
            "Webhooks of this release that a write can get past.",
            "fault",
            parts.configurations.faults.items(),
        )
        yield _gauge(
            "guarantee_active",
            "1 while the rule is enforced, and this replica knows every write from before that.",
            "rule",
            ((rule, floors.active) for rule, floors in parts.floors.items()),
        )
        for name, help_, value in (
            ("ready", "1 while the readiness probe passes.", self.not_ready() is None),
            ("other_releases", "Other installs here.", parts.configurations.other_releases),
            (
                "route_conflicts",
                "Route hostnames in conflict.",
                len(parts.route_conflicts.hostnames),
            ),
            (
                "route_hostnames_largest_namespace",
                "The most hostnames that one namespace has in its routes and claims.",
                parts.stored_routes.largest_namespace(),
            ),
            (
                "route_hostnames_limit",
                "How many it may have: routes.maxHostnamesPerNamespace.",
                parts.stored_routes.rule.max_hostnames,
            ),
        ):
            yield GaugeMetricFamily(f"claimkeeper_{name}", help_, value=value)


def _gauge(name: str, help_: str, label: str, values: Iterable[tuple[str, float]]) -> Metric:
    family = GaugeMetricFamily(f"claimkeeper_{name}", help_, labels=[label])
    for key, value in values:
        family.add_metric([str(key)], value)
    return family


class Metrics:
    def __init__(self, parts: Parts, tls: ServingTls, not_ready: Callable[[], str | None]) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Gauges(parts, tls, not_ready))
        ProcessCollector(registry=self.registry)
        self.rejected = Counter(
            "claimkeeper_rejected_requests",
            "Requests that got an HTTP error instead of a verdict.",
            ["code"],
            registry=self.registry,
        )
        self.held_back = Counter(
            "claimkeeper_held_back_reviews",
            "Reviews that waited, or got 429, because their namespace was past its share.",
            registry=self.registry,
        )
        self._decisions = Counter(
            "claimkeeper_decisions",
            "Reviews answered, by the rule that refused or rewrote the object, if any.",
            ["webhook", "rule", "outcome"],
            registry=self.registry,
        )
        self._durations = Histogram(
            "claimkeeper_decision_duration_seconds",
            "Time from a review's arrival to its answer.",
            ["webhook"],
            buckets=_BUCKETS,
            registry=self.registry,
        )
        # A rate cannot see the first error of a series that starts at 1.
        for webhook in parts.webhooks:
            for outcome in (Outcome.ADMITTED, Outcome.RETRY, Outcome.ERROR):
                self._decisions.labels(webhook.id, "none", outcome)

    def decided(self, webhook: str, answer: Answer, seconds: float) -> None:
        self._decisions.labels(webhook, answer.rule, answer.outcome).inc()
        self._durations.labels(webhook).observe(seconds)
