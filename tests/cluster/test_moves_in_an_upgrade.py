"""Removing a tenant label, while a replica of 0.3.0 still judges some of the domains."""

import pytest

from tests.support.objects import TENANT_LABEL, domain, namespace, unique
from tests.support.releases import CURRENT, Release, age, replace_one_replica, start_from
from tests.support.reviews import ca_bundle, post, review_of


@pytest.mark.soak
def test_each_release_waits_for_the_others_pending_write(start_sandbox, tmp_path):
    with start_sandbox() as (box, api):
        Release(tmp_path).install(box)
        start_from(box, CURRENT)
        replace_one_replica(box, "old")
        replicas, trust = {age(pod): pod for pod in box.node.replicas}, ca_bundle(api)

        def code(release, webhook, review):
            reply = post(replicas[release], trust, f"/validate-{webhook}?timeout=3s", review)
            return reply.json()["response"].get("status", {}).get("code", 200)

        def create(name):
            return code("old", "domain", review_of(domain(name, "a", "a.example.com")))

        def unlabel(name):
            old = api.get(namespace(name))
            new = old | {"metadata": old["metadata"] | {"labels": {TENANT_LABEL: ""}}}
            return code("new", "namespace", review_of(new, old))

        first, second = (api.namespace(unique("tenant")) for _ in range(2))
        assert (unlabel(first), create(first)) == (200, 429)
        assert (create(second), unlabel(second)) == (200, 429)
        # The old chart gives no right to list Pods, and that locked nobody out.
        assert "caller not looked up" in replicas["new"].log.read_text()
