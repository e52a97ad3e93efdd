"""The route rule on a cluster with no CRD but its own: neither Takoform's nor Gateway API's."""

import pytest

from tests.chart.promql import assert_exposed, rules_of, selectors
from tests.support.api import eventually
from tests.support.hostname_claims import refused_for
from tests.support.replicas import log_records, metric, probe
from tests.support.routes import HTTP_ROUTE, INGRESS, admit, ingress, stored_routes

ALONE = "takoform.enabled=false,routes.mode=enforce,replicas=1"


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    with start_sandbox() as (box, api):
        box.install(ALONE)
        yield box, api


def test_the_rule_holds_with_only_its_own_rights(cluster):
    box, api = cluster
    assert box.run("kubectl", "get", "mutatingwebhookconfiguration", "-o=jsonpath={..rules}") == ""
    assert box.run("kubectl", "get", "crd", "-o=jsonpath={.items[*].spec.names.kind}").split() == [
        "ClusterHostnameClaim",
        "HostnameClaim",
    ]
    api.store(ingress(api.namespace(), "web", "www.example.com"))
    rival = ingress(api.namespace(), "web", "www.example.com")
    assert "another namespace" in api.create(rival).refusal()
    assert api.get(rival) is None
    assert [line for line in log_records(box) if line["level"] != "INFO"] == []


def test_the_mode_alone_refuses_a_rivals_wildcard_and_a_route_with_no_host(cluster):
    _, api = cluster
    shop, rival = api.namespace(), api.namespace()
    admit(api, ingress(shop, "web", "www.shop.example"))
    assert refused_for(api, ingress(rival, "wild", "*.shop.example")) == "covers"
    assert refused_for(api, ingress(rival, "fallback")) == "catch-all"
    hostless = ingress(rival, "hostless", "www.rival.example")
    del hostless["spec"]["rules"][0]["host"]
    assert refused_for(api, hostless) == "catch-all"
    assert stored_routes(api, rival, [INGRESS]) == []
    admit(api, ingress(shop, "wild", "*.shop.example"), ingress(rival, "wild", "*.rival.example"))


def test_no_alert_has_cause_to_fire_or_lacks_its_series(cluster, helm):
    (replica,) = cluster[0].node.replicas
    eventually(lambda: metric(replica, "claimkeeper_status_leader"), 1)
    assert metric(replica, "claimkeeper_ready") == 1
    for gauge in ("webhook_faults", "other_releases", "violations", "route_conflicts"):
        assert metric(replica, f"claimkeeper_{gauge}") == 0
    # A kind whose CRD is absent has no watch, and must not look like one that has gone silent.
    readings = [0.0]

    def silence_ended():
        readings.append(metric(replica, "claimkeeper_view_silence_seconds", kind=HTTP_ROUTE))
        return readings[-1] < readings[-2]

    eventually(silence_ended)
    assert metric(replica, "claimkeeper_view_lag_seconds", kind=HTTP_ROUTE) == 0
    # The API server's series, and this counter, appear only after a fault.
    later = ("apiserver_", "claimkeeper_rejected_requests")
    used = selectors(rule["expr"] for rule in rules_of(helm, ALONE))
    wanted = [one for one in used if not one.name.startswith(later)]
    assert_exposed(wanted, probe(replica, "/metrics").data.decode())
