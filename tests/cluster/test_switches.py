"""Changing the route rule's settings while writes race."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.api import at_once, eventually, retried
from tests.support.hostname_claims import claim, refused_for
from tests.support.replicas import LEASES, metric
from tests.support.routes import ROUTE_KINDS, admit, ingress, install_crds, new_hostname, route

# The replicas that are replaced go on answering for as long as the test needs them.
VALUES = "routes.mode=enforce,takoform.enabled=false,shutdownDelaySeconds=300"
# Whatever happens to a test, its background load ends by itself.
_MAX_RACES = 2000


@contextmanager
def racing(api):
    """Four namespaces race for one hostname after another, and each race must have one winner."""
    namespaces, stop, winners = [api.namespace() for _ in ROUTE_KINDS], threading.Event(), []

    def create(write):
        # Until a replica has the new settings, none serves the path with their fingerprint.
        reply = retried(lambda: api.create(write), codes=(429, 500, 503))
        return reply.ok or not reply.refusal()

    def run():
        while len(winners) < _MAX_RACES and not stop.wait(0.3):
            name, host = f"r{len(winners)}", new_hostname()
            places = zip(ROUTE_KINDS, namespaces, strict=True)
            winners.append(sum(at_once(create, [route(*at, name, host) for at in places])))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield
            done = len(winners)
            eventually(lambda: len(winners) > done or running.done(), seconds=180)
        finally:
            stop.set()
        running.result()
    assert set(winners) == {1}


def route_ledgers(api):
    names = (one["metadata"]["name"] for one in api.request("GET", LEASES).stored()["items"])
    return {name for name in names if name.startswith("ledger-routes")}


def test_each_race_has_one_winner_and_no_draining_replica_judges_by_the_old_settings(start_sandbox):
    with start_sandbox() as (box, api):
        install_crds(api)
        box.install(VALUES)
        old, host, ns = box.node.replicas, new_hostname(), api.namespace()
        assert refused_for(api, catch_all := ingress(ns, "all")) == "catch-all"
        admit(api, kept := claim(api.namespace(), "kept", claimed := new_hostname()))
        probes = [ingress(ns, f"n{n}", host) for n in range(8)]
        # This leaves the API server with open connections to both replicas.
        assert all(one.ok for one in at_once(lambda one: api.create(one, dry_run=True), probes))

        with racing(api):
            reserved = f"routes.reserved[0].hostname={host},routes.reserved[0].namespaces={{shop}}"
            box.install(VALUES, reserved, "routes.allowCatchAll=true", wait=False)
            eventually(lambda: all('"superseded"' in p.log.read_text() for p in old), seconds=180)
            assert at_once(lambda one: refused_for(api, one), probes) == ["reserved"] * 8
        admit(api, catch_all)
        assert api.get(kept)
        assert refused_for(api, ingress(ns, "late", claimed)) == "claimed"
        assert len(route_ledgers(api)) == 2
        # The ledger is new, so it does not cover a write that the last one admitted.
        assert [metric(pod, "claimkeeper_guarantee_active") for pod in box.node.replicas] == [0, 0]
