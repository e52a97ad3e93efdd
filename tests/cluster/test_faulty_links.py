"""One replica reaches the API server through a relay that delays, stalls, throttles or drops."""

import itertools
import json
import os
import signal
import time

import pytest

from tests.support.api import eventually, path_of
from tests.support.objects import (
    DOMAIN,
    consumer,
    domain,
    namespace,
    queue,
    resource,
    unique,
    worker,
)
from tests.support.races import assert_one_lost_edge_each, assert_one_winner_each
from tests.support.replicas import LEASES, ledger, metric, probe
from tests.support.reviews import ca_bundle, post, review_of
from tests.support.servers import Relay

ALL_DOMAINS = path_of(resource(DOMAIN, None, "", {}), named=False)


@pytest.fixture(scope="module")
def relayed(start_sandbox):
    with start_sandbox() as (box, api), Relay(box, replica=1) as relay:
        box.install()
        yield box, api, relay


@pytest.fixture(scope="module")
def sandbox(relayed):
    return relayed[:2]


@pytest.fixture
def relay(relayed):
    box, _, relay = relayed
    yield relay
    relay.heal()
    box.wait_until_admitting()


@pytest.fixture
def pod(box):
    return box.node.replicas[1]


@pytest.fixture
def ask(api, pod):
    """The relayed replica's own answer to a create."""
    trust = ca_bundle(api)

    def ask(manifest, timeout="10s"):
        route = "domain" if manifest["kind"] == DOMAIN else "consumer"
        reply = post(pod, trust, f"/validate-{route}?timeout={timeout}", review_of(manifest))
        return reply.json()["response"]

    return ask


def wait_until_caught_up(api, pod):
    def seen(kind):
        return metric(pod, "claimkeeper_view_objects", kind=kind) == len(api.list(kind))

    eventually(
        lambda: all(map(seen, (DOMAIN, "QueueConsumer", "ModuleWorker", "AtLeastOnceQueue")))
    )


def test_the_usual_admission_makes_one_write_and_reads_only_a_domains_namespace(
    api, ns, tenant, relay, pod, ask
):
    api.store(*(queue(ns, f"q{n}") for n in range(5)))
    api.store(worker(ns), domain(ns, "a", "a.example.com"), consumer(ns, "a", "a"))
    wait_until_caught_up(api, pod)
    leases = [f"{LEASES}/{ledger(api, scope)[0]['metadata']['name']}" for scope in (tenant, ns)]

    def cost(manifest):
        relay.calls.clear()
        assert ask(manifest)["allowed"]
        return [call for call in relay.calls if ns in call[1] or call[1] in leases]

    # The best of a few, since a sweep or the other replica may touch the ledger in between.
    domains = [cost(domain(ns, f"d{n}", f"d{n}.example.com")) for n in range(5)]
    consumers = [cost(consumer(ns, f"q{n}", f"q{n}")) for n in range(5)]
    assert min(domains, key=len) == [("GET", path_of(namespace(ns))), ("PUT", leases[0])]
    assert min(consumers, key=len) == [("PUT", leases[1])]
    assert not any(verb == "LIST" for calls in domains + consumers for verb, _ in calls)


@pytest.mark.parametrize(("fault", "value"), [("watch_delay", 0.15), ("stalled", True)])
def test_races_have_one_winner_while_a_watch_is_late(api, relay, pod, fault, value):
    decided = metric(pod, "claimkeeper_decisions_total", outcome="refused")
    queries = metric(pod, "claimkeeper_consistent_queries_total")
    setattr(relay, fault, value)
    assert_one_winner_each(api, 16)
    assert_one_lost_edge_each(api, 20)
    assert metric(pod, "claimkeeper_decisions_total", outcome="refused") > decided
    if fault == "stalled":
        assert metric(pod, "claimkeeper_consistent_queries_total") > queries
        assert metric(pod, "claimkeeper_view_lag_seconds", kind=DOMAIN) > 0


def test_a_stalled_replica_steps_aside_unless_it_is_the_last(box, api, ns, relay, pod, ask):
    healthy = box.node.replicas[0]
    relay.stalled = True
    api.store(*(domain(ns, name, f"{name}.example.com") for name in "abc"))
    assert not ask(domain(ns, "rival", "a.example.com"))["allowed"]
    eventually(lambda: b"a view has stalled" in probe(pod, "/readyz").data, seconds=120)
    assert healthy.ready

    os.kill(healthy.process.pid, signal.SIGSTOP)
    try:
        eventually(lambda: probe(pod, "/readyz").status, 200)
        assert not ask(domain(ns, "rival", "b.example.com"))["allowed"]
        assert ask(domain(ns, "d", "d.example.com"))["allowed"]
    finally:
        os.kill(healthy.process.pid, signal.SIGCONT)


def test_a_replica_that_has_lost_the_api_server_leaves_service_and_returns(api, relay, pod):
    # The API server opens connections to both replicas.
    assert_one_winner_each(api, 4)
    starts = pod.starts
    relay.fail = lambda *_: 401
    eventually(lambda: b"HTTP 401" in probe(pod, "/readyz").data)
    assert metric(pod, "claimkeeper_ready") == 0
    eventually(lambda: not pod.ready)
    time.sleep(1)  # Connections that were opened until then are closed twice a second.
    assert_one_winner_each(api, 8)

    relay.heal()
    eventually(lambda: metric(pod, "claimkeeper_ready"), 1)
    assert pod.starts == starts


def test_a_replica_that_shares_a_ledger_comes_to_need_no_read_of_it(api, ns, box, relay, ask):
    other, trust, numbers = box.node.replicas[0], ca_bundle(api), itertools.count()
    api.store(worker(ns))

    def calls_after_the_other_has_written():
        theirs, ours = (
            domain(ns, f"d{n}", f"d{n}.example.com") for n in itertools.islice(numbers, 2)
        )
        reply = post(other, trust, "/validate-domain", review_of(theirs))
        assert reply.json()["response"]["allowed"]
        time.sleep(0.3)
        relay.calls.clear()
        assert ask(ours)["allowed"]
        return [verb for verb, path in relay.calls if "/ledger-hostnames" in path]

    assert len(calls_after_the_other_has_written()) > 1
    eventually(calls_after_the_other_has_written, ["PUT"])


def test_a_stalled_view_neither_misses_a_new_holder_nor_keeps_a_deleted_one(
    api, ns, relay, pod, ask
):
    api.store(old := domain(ns, "old", "old.example.com"))
    wait_until_caught_up(api, pod)
    assert not ask(domain(ns, "rival", "old.example.com"))["allowed"]
    relay.stalled = True
    api.delete(old).stored()
    api.store(domain(ns, "new", "new.example.com"), domain(ns, "newer", "newer.example.com"))
    assert f"{ns}/new " in ask(domain(ns, "rival", "new.example.com"))["status"]["message"]
    assert ask(domain(ns, "heir", "old.example.com"))["allowed"]


def test_a_silent_watch_is_replaced(api, ns, relay, pod):
    relay.silence_open_watches()
    api.store(worker(ns), domain(ns, "a", "a.example.com"))
    wait_until_caught_up(api, pod)


def test_an_expired_watch_is_relisted_without_its_deleted_objects(api, ns, relay, pod, ask):
    api.store(gone := domain(ns, "gone", "gone.example.com"))
    wait_until_caught_up(api, pod)
    relay.calls.clear()
    relay.expire_watches(ALL_DOMAINS)
    relay.silence_open_watches()
    api.delete(gone).stored()
    api.store(domain(ns, "a", "a.example.com"), domain(ns, "b", "b.example.com"))
    assert not ask(domain(ns, "rival", "a.example.com"))["allowed"]
    eventually(lambda: ("LIST", ALL_DOMAINS) in relay.calls)
    eventually(lambda: metric(pod, "claimkeeper_view_objects", kind=DOMAIN), len(api.list(DOMAIN)))


@pytest.mark.parametrize("code", [410, 504])
def test_a_view_loads_from_etcd_when_the_cache_cannot_serve_its_version(
    box, api, ns, relay, pod, code
):
    api.store(domain(ns, "a", "a.example.com"))
    relay.cache_error = code
    relay.calls.clear()
    restart(box, pod)
    assert relay.calls.count(("LIST", ALL_DOMAINS)) >= 2
    wait_until_caught_up(api, pod)


def test_a_throttled_call_is_tried_again(ns, relay, ask):
    calls = itertools.count()
    relay.fail = lambda _, path: 429 if "/ledger-" in path and next(calls) < 3 else None
    assert ask(domain(ns, "a", "a.example.com"))["allowed"]
    assert next(calls) > 3


def test_an_api_server_that_keeps_failing_gets_a_refusal_and_not_an_admission(ns, relay, ask):
    relay.fail = lambda _, path: 500 if path.startswith(LEASES) else None
    response = ask(domain(ns, "a", "a.example.com"), timeout="2s")
    assert (response["allowed"], response["status"]["code"]) == (False, 503)


def test_a_lost_reply_leaves_one_entry_for_the_one_admission(api, ns, tenant, relay, ask):
    assert ask(domain(ns, "first", "first.example.com"))["allowed"]
    writes = itertools.count()
    relay.lose_reply = lambda verb, path: verb == "PUT" and "/ledger-" in path and next(writes) < 2
    assert ask(domain(ns, "a", "a.example.com"))["allowed"]
    assert next(writes) > 2
    assert [entry["name"] for entry in ledger(api, tenant)[1]["pending"]] == ["first", "a"]


def test_a_rotated_token_is_picked_up(box, api, ns, pod, ask):
    anchor = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "claimkeeper", "name": unique("token")},
    }
    api.store(anchor)
    box.call(
        pod.issue_token({"apiVersion": "v1", "kind": "Secret", "name": anchor["metadata"]["name"]})
    )
    restart(box, pod)
    starts, old = (
        pod.starts,
        next(box.directory.glob(f"state/pods/{pod.body['metadata']['uid']}/**/token")).read_text(),
    )

    box.call(pod.issue_token())
    api.delete(anchor).stored()
    review = {"spec": {"token": old}}
    eventually(
        lambda: (
            "error"
            in api.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review).stored()[
                "status"
            ]
        )
    )
    assert ask(domain(ns, "a", "a.example.com"))["allowed"]
    assert pod.starts == starts


def test_a_replica_refuses_and_is_not_ready_until_its_view_has_loaded(box, ns, relay, pod, ask):
    relay.fail = lambda verb, path: 503 if (verb, path) == ("LIST", ALL_DOMAINS) else None
    restart(box, pod, wait=False)
    eventually(lambda: certificate_loaded(pod))
    readiness = probe(pod, "/readyz")
    assert (readiness.status, DOMAIN in readiness.data.decode()) == (503, True)
    assert probe(pod, "/healthz").status == 200
    response = ask(domain(ns, "a", "a.example.com"))
    assert (response["allowed"], response["status"]["code"]) == (False, 503)

    relay.heal()
    eventually(lambda: probe(pod, "/readyz").status, 200)
    assert ask(domain(ns, "a", "a.example.com"))["allowed"]


def certificate_loaded(pod):
    messages = [json.loads(line)["message"] for line in pod.log.read_text().splitlines()]
    return "serving a new certificate" in messages


def restart(box, pod, wait=True):
    starts = pod.starts
    pod.log.write_text("")
    os.kill(pod.process.pid, signal.SIGKILL)
    eventually(lambda: pod.starts > starts)
    if wait:
        eventually(lambda: '"ready"' in pod.log.read_text())
        box.wait_until_admitting()
