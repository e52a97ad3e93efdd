"""Another webhook holds or refuses a write that claimkeeper has admitted."""

import re

import pytest

from tests.support.api import eventually
from tests.support.audit import violations
from tests.support.objects import TENANT_LABEL, consumer, domain, namespace, unique
from tests.support.replicas import ledger, log_records, metric

HOLD, REFUSE = {"gate": "hold"}, {"gate": "refuse"}


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    """An entry takes a minute to expire, and fewer tests queue for this sandbox."""
    return route_sandbox


def pending(api, scope):
    found = ledger(api, scope)
    return [(e["role"], e["name"]) for e in found[1]["pending"]] if found else []


def assert_told_to_retry(reply):
    assert (reply.code, reply.body["details"]["retryAfterSeconds"]) == (429, 8), reply.body


def test_a_write_that_commits_late_lets_no_duplicate_or_cycle_in(api, ns, tenant, gate, pool):
    api.store(consumer(ns, "a", "a", "b"))
    late = [
        domain(ns, "late", "a.example.com", annotations=HOLD),
        consumer(ns, "late", "b", "c", annotations=HOLD),
    ]
    rivals = [domain(ns, "rival", "a.example.com"), consumer(ns, "rival", "c", "a")]
    held = [pool.submit(api.create, manifest) for manifest in late]
    eventually(lambda: all(("claim", "late") in pending(api, scope) for scope in (tenant, ns)))

    for reply in pool.map(api.create, rivals):
        assert_told_to_retry(reply)
    api.store(domain(ns, "bystander", "b.example.com"), consumer(ns, "bystander", "d", "a"))
    gate.release()

    assert [future.result().code for future in held] == [201, 201]
    assert f"{ns}/late" in api.create(rivals[0]).refusal()
    assert "c -> a -> b -> c" in api.create(rivals[1]).refusal()
    assert violations(api, [ns]) == []


def test_a_write_refused_elsewhere_can_be_retried_and_frees_its_name_on_expiry(box, api, ns, gate):
    def expired():
        return sum(metric(pod, "claimkeeper_expired_entries_total") for pod in box.node.replicas)

    before = expired()
    for name in ("retried", "abandoned"):
        assert api.create(domain(ns, name, f"{name}.example.com", annotations=REFUSE)).code == 403
    api.store(domain(ns, "retried", "retried.example.com"))

    heir = domain(ns, "heir", "abandoned.example.com")
    assert_told_to_retry(reply := api.create(heir))
    assert re.search(rf'"abandoned.example.com" .* {ns}/abandoned, .* in \d+ s', reply.message)
    (logged,) = [line for line in log_records(box) if line.get("namespace") == ns]
    assert (logged["message"], logged["rule"]) == ("retry", "hostname")
    # kubectl retries a 429 by itself, for longer than an entry lasts.
    done = api.run("kubectl", "create", "-f-", stdin=heir)
    assert done.returncode == 0, done.stderr
    assert expired() > before


def test_a_move_that_commits_late_holds_both_tenants_back(api, ns, tenant, gate, pool):
    joined = unique("tenant")
    there = api.namespace(joined)
    api.store(domain(ns, "moving", "a.example.com"), domain(there, "settled", "b.example.com"))
    change = {"metadata": {"labels": {TENANT_LABEL: joined}, "annotations": HOLD}}
    move = pool.submit(api.patch, namespace(ns), change)
    eventually(lambda: ("arrival", "") in pending(api, joined))

    rivals = [domain(there, "rival", "a.example.com"), domain(ns, "rival", "b.example.com")]
    for reply in pool.map(api.create, rivals):
        assert_told_to_retry(reply)
    gate.release()
    move.result().stored()

    assert f"{ns}/moving" in api.create(rivals[0]).refusal()
    assert f"{there}/settled" in api.create(rivals[1]).refusal()
    assert violations(api, [ns, there]) == []
