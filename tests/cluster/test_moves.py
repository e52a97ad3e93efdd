from functools import partial

import pytest

from tests.support.api import at_once, eventually, retried
from tests.support.audit import violations
from tests.support.objects import TENANT_LABEL, domain, namespace, unique, worker

pytestmark = [pytest.mark.core, pytest.mark.portable]


def tenant_of(api, name):
    return api.get(namespace(name))["metadata"]["labels"].get(TENANT_LABEL)


@pytest.mark.parametrize("through", ["", "?dryRun=All", "/status", "/finalize"])
def test_a_move_that_would_bring_in_a_duplicate_is_refused(api, ns, tenant, through):
    joined = unique("tenant")
    there = api.namespace(joined)
    api.store(domain(ns, "mine", "a.example.com"), domain(there, "theirs", "a.example.com"))
    if through == "/finalize":
        reply = api.request("PUT", f"/api/v1/namespaces/{ns}/finalize", namespace(ns, joined))
    else:
        reply = api.move(ns, joined, through)
    message = reply.refusal()
    assert '"a.example.com"' in message
    assert f"{ns}/mine" in message
    assert there not in message
    assert "theirs" not in message
    assert tenant_of(api, ns) == tenant
    # Its fence is withdrawn, so this does not have to wait for expiry.
    api.store(domain(ns, "next", "b.example.com"))


def test_a_moved_namespace_takes_its_hostnames_along_and_is_relabelled(api, ns, tenant):
    joined = unique("tenant")
    stays, there = api.namespace(tenant), api.namespace(joined)
    api.store(worker(ns), moving := domain(ns, "moving", "a.example.com"))
    api.wait_for_reason(moving, "Accepted")
    api.move(ns, joined).stored()

    assert f"{ns}/moving" in api.create(domain(there, "rival", "a.example.com")).refusal()
    api.store(domain(stays, "heir", "a.example.com"))
    eventually(lambda: api.get(moving)["metadata"]["labels"], {TENANT_LABEL: joined})
    assert api.get(moving)["status"]["tenant"] == joined
    assert api.get(moving)["metadata"]["generation"] == 1


@pytest.mark.parametrize("value", [None, ""])
@pytest.mark.parametrize("through", ["", "?dryRun=All", "/status", "/finalize"])
def test_the_label_cannot_be_removed_until_the_domains_are_gone(api, ns, tenant, through, value):
    def unlabel():
        if through != "/finalize":
            return api.move(ns, value, through)
        bare = namespace(ns) | {"spec": {"finalizers": ["kubernetes"]}}
        bare["metadata"]["labels"] = {} if value is None else {TENANT_LABEL: value}
        return api.request("PUT", f"/api/v1/namespaces/{ns}/finalize", bare)

    api.store(held := domain(ns, "held", "a.example.com", finalizers=["example.com/keep"]))
    assert f"kubectl get wcd -n {ns}" in unlabel().refusal()
    # Its fence is withdrawn, so this does not have to wait for expiry.
    api.store(following := domain(ns, "next", "b.example.com"))
    api.delete(following).stored()
    api.delete(held).stored()
    assert "wait until they are gone" in unlabel().refusal()
    assert tenant_of(api, ns) == tenant

    api.patch(held, {"metadata": {"finalizers": None}}).stored()
    assert retried(unlabel).stored()["metadata"]["labels"].get(TENANT_LABEL) == value


def test_of_a_first_domain_and_the_removal_of_the_label_exactly_one_is_stored(api):
    for _ in range(15):
        name = api.namespace(unique("tenant"))
        first = domain(name, "a", "a.example.com")
        writes = [partial(api.move, name, None), partial(api.create, first)]
        unlabelled, created = at_once(retried, writes)
        assert (created if unlabelled.ok else unlabelled).refusal()
        assert created.ok == (api.get(first) is not None) == (tenant_of(api, name) is not None)
        assert created.ok != unlabelled.ok


def test_a_move_does_not_fail_because_another_label_is_written_meanwhile(api):
    for _ in range(10):
        name, joined = api.namespace(unique("tenant")), unique("tenant")
        others = [partial(api.label, name, **{f"label{n}": "set"}) for n in range(3)]
        at_once(lambda write: write(), [partial(api.move, name, joined), *others])[0].stored()
        assert tenant_of(api, name) == joined


def test_a_move_racing_with_creates_stores_no_duplicate(api):
    for _ in range(15):
        joined = unique("tenant")
        here, there = api.namespace(unique("tenant")), api.namespace(joined)
        api.store(domain(here, "a", "a.example.com"))
        writes = [
            lambda here=here, joined=joined: api.move(here, joined),
            *(
                lambda manifest=manifest: api.create(manifest)
                for manifest in (
                    domain(there, "a", "a.example.com"),
                    domain(here, "b", "b.example.com"),
                    domain(there, "b", "b.example.com"),
                )
            ),
        ]
        moved, *created = at_once(lambda write: write(), writes)
        assert [reply.code for reply in created].count(400) == (2 if moved.ok else 0)
        assert moved.ok or moved.refusal()
        assert violations(api, [here, there]) == []


def test_of_two_namespaces_that_race_into_a_tenant_with_one_hostname_one_gets_in(api):
    for _ in range(15):
        joined = unique("tenant")
        movers = [api.namespace(unique("tenant")) for _ in range(2)]
        api.store(*(domain(name, "a", "a.example.com") for name in movers))
        replies = at_once(lambda name, joined=joined: api.move(name, joined), movers)
        assert sorted(reply.code for reply in replies) == [200, 400]
