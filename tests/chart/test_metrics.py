"""Alerts, dashboard and manual against what a real replica exposes."""

import re

import pytest

from tests.chart.helm import ROOT
from tests.chart.promql import Selector, assert_exposed, queries_of, rules_of, selectors
from tests.support import objects
from tests.support.replicas import probe
from tests.support.reviews import ca_bundle, post


@pytest.fixture(scope="module")
def exposition(box, api):
    """The replicas' metrics, after the events that some series wait for."""
    api.create(objects.domain("default", "bad", "*"), dry_run=True).refusal()
    assert post(box.node.replicas[0], ca_bundle(api), "/no-such-webhook", b"").status == 404
    return "".join(probe(pod, "/metrics").data.decode() for pod in box.node.replicas)


def test_the_alerts_ask_for_series_that_a_replica_exposes(helm, exposition):
    used = selectors(rule["expr"] for rule in rules_of(helm))
    assert Selector("claimkeeper_decisions_total", (("outcome", "error"),)) in used
    assert_exposed([one for one in used if not one.name.startswith("apiserver_")], exposition)


def test_the_dashboard_asks_for_series_that_a_replica_exposes(helm, exposition):
    used = selectors(queries_of(helm))
    assert Selector("claimkeeper_violations", (("reason", ".+"),)) in used
    assert_exposed(used, exposition)


@pytest.mark.parametrize(
    "expression",
    [
        "claimkeeper_decisions",
        'claimkeeper_decisions_total{outcome="denied"}',
        "max by (rule) (claimkeeper_violations)",
    ],
)
def test_a_wrong_name_value_or_label_would_be_noticed(exposition, expression):
    with pytest.raises(AssertionError):
        assert_exposed(selectors([expression]), exposition)


def test_the_manual_lists_exactly_the_metrics(exposition):
    manual = (ROOT / "docs/monitoring.md").read_text()
    exposed = re.findall(r"^# TYPE (claimkeeper_\w+) ", exposition, re.MULTILINE)
    listed = re.findall(r"^\| `(claimkeeper_\w+)`", manual, re.MULTILINE)
    assert set(listed) == {name for name in exposed if not name.endswith("_created")}
