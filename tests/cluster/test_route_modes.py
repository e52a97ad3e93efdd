"""Switching the route rule between its modes, and enforcing it while every view is stalled."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml

from tests.support.api import at_once, eventually, retried
from tests.support.hostname_claims import cause_in, claim, naming, refused_for
from tests.support.ownership import selecting
from tests.support.replicas import metric
from tests.support.routes import (
    INGRESS,
    ROUTE_KINDS,
    admit,
    ingress,
    install_crds,
    new_hostname,
    refuse,
    route,
    stored_routes,
    taken,
)
from tests.support.servers import Relay

DISABLED, WARN, ENFORCE = "disabled", "warn", "enforce"
# Whatever happens to a test, its background load ends by itself.
_MAX_ROUNDS = 2000


class Cluster:
    """Every replica reaches the API server through `relay`."""

    def __init__(self, box, api, relay):
        self.box, self.api, self.relay, self.mode = box, api, relay, None

    def switch(self, mode):
        if mode != self.mode:
            self.box.install(f"routes.mode={mode}", "shutdownDelaySeconds=3")
            self.mode = mode

    def gauge(self, name, **labels):
        return [metric(pod, f"claimkeeper_{name}", **labels) for pod in self.box.node.replicas]


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    with start_sandbox() as (box, api), Relay(box, 0) as relay:
        box.node.overrides = dict.fromkeys(range(4), box.node.overrides[0])
        install_crds(api)
        yield Cluster(box, api, relay)


@contextmanager
def racing(api):
    """Four namespaces race for one hostname after another. Yields each race's replies so far."""
    namespaces, races, stop = [api.namespace() for _ in ROUTE_KINDS], [], threading.Event()

    def run():
        while len(races) < _MAX_ROUNDS and not stop.wait(0.4):
            name, host = f"r{len(races)}", new_hostname()
            writes = [
                route(k, ns, name, host) for k, ns in zip(ROUTE_KINDS, namespaces, strict=True)
            ]
            races.append(at_once(lambda write: retried(lambda: api.create(write)), writes))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield races
        finally:
            stop.set()
        running.result()


def next_winners(races):
    """How many writes are stored in each of the next three races."""
    start = len(races) + 1
    eventually(lambda: len(races) >= start + 3, seconds=180)
    return [sum(reply.ok for reply in race) for race in races[start : start + 3]]


def assert_in_force(cluster, mode, races):
    api, host = cluster.api, new_hostname()
    assert next_winners(races) == [1 if mode == ENFORCE else 4] * 3
    admit(api, ingress(holder := api.namespace(), "web", host))
    rival = ingress(api.namespace(), "web", host)
    if mode == ENFORCE:
        assert taken(host) in refuse(api, rival)
    elif mode == WARN:
        assert taken(host) in "".join(api.create(rival, dry_run=True).warnings)
        assert holder not in "".join(api.create(rival, dry_run=True).warnings)
        assert sum(cluster.gauge("decisions_total", rule="route", outcome="warned")) > 0
        assert cluster.gauge("guarantee_active", rule="routes") == [0, 0]
        api.store(rival)
    else:
        assert (api.create(rival).warnings, api.get(rival) is None) == ([], False)
        assert cluster.gauge("view_objects", kind=INGRESS) == [0, 0]


def failures_while_switching(cluster, modes):
    cluster.switch(modes[0])
    with racing(cluster.api) as races:
        for mode in modes:
            cluster.switch(mode)
            assert_in_force(cluster, mode, races)
    replies = itertools.chain(*races)
    return [r for r in replies if not r.ok and "belongs to another namespace" not in r.message]


@pytest.mark.parametrize(
    "modes",
    [
        (DISABLED, WARN, ENFORCE),
        pytest.param((ENFORCE, WARN, DISABLED), marks=pytest.mark.soak),
        pytest.param((DISABLED, ENFORCE, DISABLED), marks=pytest.mark.soak),
    ],
    ids="-".join,
)
def test_a_switch_of_mode_fails_no_write(cluster, modes):
    assert failures_while_switching(cluster, modes) == []


def test_under_warn_a_claim_cannot_take_a_name_that_no_view_shows_to_be_routed(cluster):
    api, host = cluster.api, new_hostname()
    cluster.switch(WARN)
    shop, rival = api.namespace(), api.namespace()
    admit(api, ingress(shop, "earlier", new_hostname()))
    cluster.relay.stalled = True
    try:
        admit(api, ingress(shop, "web", host))
        seizing = [claim(rival, f"c{n}", host) for n in range(4)]
        replies = at_once(lambda write: retried(lambda: api.create(write)), seizing)
        assert [cause_in(reply.refusal()) for reply in replies] == ["taken"] * 4
        assert [api.get(one) for one in seizing] == [None] * 4
    finally:
        cluster.relay.heal()
    admit(api, claim(shop, "own", host))
    assert refused_for(api, seizing[0]) == "claimed"


def test_a_claim_or_label_is_in_force_when_its_write_returns_though_no_view_shows_it(cluster):
    api, relay, zone = cluster.api, cluster.relay, new_hostname()
    cluster.switch(ENFORCE)
    shop, blog = api.namespace(), api.namespace()
    admit(api, claim("", shop, f"*.{zone}", sharedWith=[shop]))
    admit(api, sharing := claim(shop, "sub", f"*.sub.{zone}", sharedWith=selecting(team=shop)))
    names = (naming(ingress(blog, f"n{n}", f"n{n}.sub.{zone}"), sharing) for n in range(100))

    def share(audience):
        retried(lambda: api.patch(sharing, {"spec": {"sharedWith": audience}})).stored()

    def assert_admitted(expected):
        # At once, so that they take several connections and so reach both replicas.
        writes = [next(names) for _ in range(4)]
        replies = at_once(lambda write: retried(lambda: api.create(write)), writes)
        assert [reply.ok or cause_in(reply.refusal()) for reply in replies] == [expected] * 4

    relay.stalled = True
    try:
        for change, expected in [
            (lambda: api.label(blog, team=shop), True),
            (lambda: api.label(blog, team=None), "claimed"),
            (lambda: share({"namespaces": [blog]}), True),
            (lambda: share(None), "claimed"),
            (lambda: share({"namespaces": [blog]}), True),
            (lambda: api.delete(sharing).stored(), "claimed"),
        ]:
            change()
            assert_admitted(expected)
    finally:
        relay.heal()


@contextmanager
def warning_for_a_while(cluster):
    """The switch to warn and back as the API server sees it, without new replicas."""
    rendered = yaml.safe_load_all(
        cluster.box.run("helm", "get", "manifest", "claimkeeper", "-nclaimkeeper")
    )
    (configuration,) = [d for d in rendered if d and d["kind"] == "ValidatingWebhookConfiguration"]
    (webhook,) = [w for w in configuration["webhooks"] if w["name"].startswith("validate-ingress")]
    service = webhook["clientConfig"]["service"]
    enforcing = service["path"]

    def call(path):
        service["path"] = path
        cluster.api.apply(configuration, manager="helm").stored()

    call("/warn/validate-ingress")
    try:
        eventually(lambda: all(cluster.gauge("webhook_faults", fault="narrowed")))
        yield
    finally:
        call(enforcing)


def test_the_guarantee_begins_a_minute_after_enforce_and_covers_what_no_watch_has_shown(cluster):
    api, host = cluster.api, new_hostname()
    cluster.switch(ENFORCE)
    holder, rival = (ingress(api.namespace(), "web", host) for _ in range(2))
    admit(api, ingress(api.namespace(), "earlier", new_hostname()))
    try:
        with warning_for_a_while(cluster):
            # The holder is in no ledger and reaches no watch, and every view is past its watermark.
            seen = [len(stored_routes(api, kinds=[INGRESS]))] * 2
            eventually(lambda: cluster.gauge("view_objects", kind=INGRESS), seen)
            cluster.relay.stalled = True
            api.store(holder)
            eventually(lambda: cluster.gauge("guarantee_active", rule="routes"), [0, 0])
            assert cluster.gauge("view_objects", kind=INGRESS) == seen
            switched = time.monotonic()
        eventually(lambda: any(cluster.gauge("guarantee_active", rule="routes")), seconds=180)
        assert time.monotonic() - switched > 60
        eventually(lambda: cluster.gauge("guarantee_active", rule="routes"), [1, 1])
        assert taken(host) in refuse(api, rival)
    finally:
        cluster.relay.heal()
