"""A namespace past its share, and what a live read takes from a real API server."""

import json

import pytest

from claimkeeper.cluster.stores import ClusterRouteStore
from claimkeeper.kube.client import Client
from claimkeeper.ledger.views import View
from claimkeeper.rules.routes.rule import RouteRule
from tests.support import routes
from tests.support.api import in_parallel
from tests.support.hostname_claims import claim
from tests.support.objects import unique
from tests.support.replicas import log_records, metric
from tests.support.reviews import VALIDATING, ca_bundle, post, review_of

BALLAST = {"example.com/ballast": "x" * 250_000}


@pytest.mark.parametrize("kind", ["Ingress", "HostnameClaim.claimkeeper.takoform.com"])
async def test_a_live_read_leaves_out_the_metadata_of_a_version_that_the_view_has(
    box, api, ns, kind
):
    new = routes.ingress if kind == "Ingress" else claim
    manifest = new(ns, "heavy", routes.new_hostname())
    manifest["metadata"]["annotations"] = BALLAST
    routes.admit(api, manifest)
    view, sizes = View(), []
    async with await Client.from_kubeconfig(box.plane.kubeconfig) as client:
        client.count_bytes = sizes.append
        store = ClusterRouteStore(client, RouteRule().sources, {kind: view})
        # The write of a claim's status may come between the two reads.
        for _ in range(3):
            view.put(stored := await store.read_route(kind, ns, "heavy"))
            sizes.clear()
            if await store.read_route(kind, ns, "heavy") is stored:
                break
        assert 0 < sum(sizes) < 5000

        api.delete(manifest).stored()
        assert await store.read_route(kind, ns, "heavy") is None
        routes.admit(api, new(ns, "heavy", other := routes.new_hostname()))
        assert (await store.read_route(kind, ns, "heavy")).hostnames == (other,)


def test_a_route_that_is_held_back_is_not_admitted_under_warn_and_its_namespace_is_named(box, api):
    pod, trust, costly, quiet = box.node.replicas[0], ca_bundle(api), *map(unique, "cq")
    resource = {"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"}
    webhooks = api.request("GET", VALIDATING).stored()["webhooks"]
    paths = (one["clientConfig"]["service"]["path"] for one in webhooks)
    path = next(one for one in paths if one.startswith("/warn/validate-ingress/")) + "?timeout=1s"
    before = metric(pod, "claimkeeper_held_back_reviews_total")

    def review(namespace, **spec):
        # Neither namespace exists, so a review that is judged gets a warning and leaves no entry.
        manifest = routes.ingress(namespace, "www", "www.example.com")
        manifest["spec"] |= spec
        return json.dumps(review_of(manifest, resource=resource)).encode()

    def answer(body):
        return post(pod, trust, path, body).json()["response"]

    small, large = review(quiet), review(costly, tls=[{}] * 900_000)
    assert answer(small)["allowed"]
    answers = in_parallel(answer, [large] * 16, 16)
    statuses = [one["status"] for one in answers if not one["allowed"]]
    assert {status["code"] for status in statuses} == {429}
    assert all("its share of claimkeeper" in status["message"] for status in statuses)
    assert answer(small)["allowed"]
    assert metric(pod, "claimkeeper_held_back_reviews_total") > before
    held = {one["namespace"] for one in log_records(box) if one["message"] == "held back"}
    assert costly in held
    assert quiet not in held
