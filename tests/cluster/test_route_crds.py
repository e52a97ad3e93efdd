"""The CRDs of routes come, change and go while claimkeeper runs, and so do its rights to them."""

import os
import signal
from contextlib import contextmanager

import pytest

from tests.support.api import eventually, retried
from tests.support.objects import domain
from tests.support.replicas import kill_replicas, metric
from tests.support.routes import (
    EXTERNAL_DNS,
    EXTRA_KINDS_VALUES,
    GRPC_ROUTE,
    HTTP_PROXY,
    HTTP_ROUTE,
    OPENSHIFT_ROUTE,
    SERVICE,
    SITE,
    TLS_ROUTE,
    admit,
    crd,
    delete_crd,
    ingress,
    install_crds,
    new_hostname,
    pending_routes,
    refuse,
    route,
    taken,
)

ROLE = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "ClusterRole",
    "metadata": {"name": "claimkeeper"},
}
ACCOUNT = "system:serviceaccount:claimkeeper:claimkeeper"


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    """It starts with none of the CRDs, and each test installs those that it needs."""
    with start_sandbox() as (box, api):
        box.install("routes.mode=enforce", *EXTRA_KINDS_VALUES)
        yield box, api


def in_view(box, kind):
    return [metric(pod, "claimkeeper_view_objects", kind=kind) for pod in box.node.replicas]


def test_a_crd_that_is_installed_deleted_and_installed_again_counts_at_once(box, api, ns):
    starts = [pod.starts for pod in box.node.replicas]
    other, theirs = api.namespace(), new_hostname()
    admit(api, ingress(other, "web", theirs))
    for attempt in ("first", "second"):
        install_crds(api, crd(GRPC_ROUTE))
        assert taken(theirs) in refuse(api, route(GRPC_ROUTE, ns, "rival", theirs))
        admit(api, route(GRPC_ROUTE, ns, "web", host := new_hostname()))
        assert taken(host) in refuse(api, heir := ingress(other, attempt, host))
        eventually(lambda: in_view(box, GRPC_ROUTE), [1, 1])

        delete_crd(api, GRPC_ROUTE)
        admit(api, heir)
        eventually(lambda: in_view(box, GRPC_ROUTE), [0, 0])
    assert [(pod.starts, pod.ready) for pod in box.node.replicas] == [(n, True) for n in starts]


@pytest.mark.parametrize("kind", [HTTP_PROXY, OPENSHIFT_ROUTE, SITE])
def test_the_names_of_a_controllers_or_an_extra_kind_come_and_go_with_its_crd(api, ns, kind):
    install_crds(api, crd(kind))
    admit(api, route(kind, ns, "web", host := new_hostname()))
    assert taken(host) in refuse(api, rival := ingress(api.namespace(), "web", host))
    delete_crd(api, kind)
    admit(api, rival)


def test_a_replica_keeps_no_service_that_it_has_not_seen_with_a_name(box, api, ns):
    plain, named = route(SERVICE, ns, "plain"), route(SERVICE, ns, "named", host := new_hostname())
    admit(api, plain, named, route(SERVICE, ns, "last", new_hostname()))
    eventually(lambda: in_view(box, SERVICE), [2, 2])

    # It is not taken for deleted, which would drop the entry of a write that names it again.
    api.patch(named, {"metadata": {"annotations": None}}).stored()
    admit(api, heir := ingress(api.namespace(), "heir", host))
    assert in_view(box, SERVICE) == [2, 2]

    kill_replicas(box)
    eventually(lambda: in_view(box, SERVICE), [1, 1])
    api.delete(heir).stored()
    retried(lambda: api.patch(plain, {"metadata": {"annotations": {EXTERNAL_DNS: host}}})).stored()
    assert taken(host) in refuse(api, heir)


@pytest.mark.soak
def test_the_entry_of_a_service_that_no_running_replica_saw_with_its_name_expires(box, api, ns):
    admit(api, service := route(SERVICE, ns, "brief", host := new_hostname()))
    for pod in box.node.replicas:
        os.kill(pod.process.pid, signal.SIGSTOP)
    api.patch(service, {"metadata": {"annotations": None}}).stored()
    kill_replicas(box)
    assert pending_routes(api, ns) == ["brief"]
    admit(api, ingress(api.namespace(), "heir", host))


def test_a_holder_still_counts_when_its_version_is_no_longer_served(box, api, ns):
    other, old, new = api.namespace(), new_hostname(), new_hostname()
    install_crds(api, crd(TLS_ROUTE, ["v1alpha2"]))
    admit(api, route(TLS_ROUTE, ns, "old", old, version="v1alpha2"))
    eventually(lambda: in_view(box, TLS_ROUTE), [1, 1])
    assert taken(old) in refuse(api, ingress(other, "rival", old))

    upgraded = crd(TLS_ROUTE, ["v1", "v1alpha2"])
    upgraded["spec"]["versions"][1]["served"] = False
    install_crds(api, upgraded)
    for _ in range(4):
        assert taken(old) in refuse(api, ingress(other, "rival", old))
    admit(api, route(TLS_ROUTE, ns, "new", new))
    assert taken(new) in refuse(api, ingress(other, "rival", new))
    eventually(lambda: in_view(box, TLS_ROUTE), [2, 2])

    api.delete(route(TLS_ROUTE, ns, "old")).stored()
    admit(api, ingress(other, "heir", old))


def test_a_kind_whose_crd_serves_no_version_is_not_taken_to_be_empty(box, api, ns):
    install_crds(api, served := crd(TLS_ROUTE, ["v1", "v1alpha2"]))
    admit(api, route(TLS_ROUTE, ns, "web", host := new_hostname()))
    assert taken(host) in refuse(api, rival := ingress(api.namespace(), "rival", host))
    eventually(lambda: pending_routes(api, ns), [])

    unserved = [version | {"served": False} for version in served["spec"]["versions"]]
    api.patch(served, {"spec": {"versions": unserved}}).stored()
    try:
        for pod in box.node.replicas:
            eventually(lambda pod=pod: "serves no version" in pod.log.read_text())
        assert api.create(rival).code in (429, 503)
        assert api.get(rival) is None
    finally:
        install_crds(api, served)
    assert taken(host) in retried(lambda: api.create(rival), codes=(429, 500, 503)).refusal()


@contextmanager
def forbidden(api, resource):
    """Takes that resource out of the replicas' ClusterRole."""
    rules = api.get(ROLE)["rules"]
    fewer = [r | {"resources": [n for n in r["resources"] if n != resource]} for r in rules]
    api.patch(ROLE, {"rules": [rule for rule in fewer if rule["resources"]]}).stored()
    named = resource + "/httproutes.gateway.networking.k8s.io" * (resource != "httproutes")
    asking = ("kubectl", "auth", "can-i", "get", named, f"--as={ACCOUNT}")
    eventually(lambda: api.run(*asking).stdout.strip(), "no")
    try:
        yield
    finally:
        api.patch(ROLE, {"rules": rules}).stored()


@pytest.mark.parametrize(
    "resource", ["httproutes", pytest.param("customresourcedefinitions", marks=pytest.mark.soak)]
)
def test_a_kind_that_claimkeeper_may_not_read_is_not_taken_to_be_empty(box, api, ns, resource):
    install_crds(api, crd(HTTP_ROUTE))
    admit(api, route(HTTP_ROUTE, ns, "web", host := new_hostname()))
    assert taken(host) in refuse(api, rival := ingress(api.namespace(), "rival", host))
    # From here on the holder is known from lists and reads alone, and no longer from the ledger.
    eventually(lambda: pending_routes(api, ns), [])

    with forbidden(api, resource):
        if resource == "httproutes":  # The views have the holder, but it cannot be confirmed.
            assert api.create(rival).code in (429, 503)
        kill_replicas(box)
        assert api.create(rival).code in (429, 503)
        assert api.get(rival) is None
        # The other rules are still served.
        retried(lambda: api.create(domain(ns, "web", host))).stored()
    assert taken(host) in retried(lambda: api.create(rival), codes=(429, 500, 503)).refusal()
