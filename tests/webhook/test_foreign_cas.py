"""When a replica drops a CA that is not its own, against configurations that nothing calls."""

from base64 import b64decode, b64encode
from datetime import UTC, datetime

import pytest

from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client
from claimkeeper.webhook.authority import new_authority
from claimkeeper.webhook.tls import ServingTls, pem_of
from claimkeeper.webhook.trust import CaBundles
from tests.support.api import eventually
from tests.support.certificates import DAY

OWN, FOREIGN = (new_authority(datetime.now(UTC), DAY).certificate for _ in range(2))


class OneCa:
    poll_seconds = lag_seconds = 0

    async def renew(self, _):
        return [OWN]


@pytest.fixture
def configuration(api, ns):
    service = {"namespace": ns, "name": ns}
    webhook = {
        "name": "idle.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": service, "caBundle": b64encode(pem_of(FOREIGN)).decode()},
    }
    (stored,) = api.store(
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": ns},
            "webhooks": [webhook],
        }
    )
    yield stored
    api.delete(stored).stored()


def deployment(ns, image, replicas):
    """No node runs its pods, so a rollout never ends while it has any."""
    pod = {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"containers": [{"name": "a", "image": image}]},
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": ns, "name": ns},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"a": "b"}}, "template": pod},
    }


async def test_a_foreign_ca_stays_until_the_rollout_has_ended_and_the_lag_has_passed(
    box, api, ns, configuration
):
    def roll(image, replicas, pods):
        stored = api.apply(deployment(ns, image, replicas)).stored()

        def status():
            found = api.get(stored)["status"]
            return found.get("observedGeneration"), found.get("replicas", 0)

        eventually(status, (stored["metadata"]["generation"], pods))

    source, stopping = OneCa(), False
    async with await Client.from_kubeconfig(box.plane.kubeconfig) as client:
        settings, tls = Settings(namespace=ns, name=ns), ServingTls(ns, None)
        bundles = CaBundles(client, settings, tls, source, lambda: stopping)

        async def trusted():
            await bundles.tend()
            return b64decode(api.get(configuration)["webhooks"][0]["clientConfig"]["caBundle"])

        assert await trusted() == pem_of(OWN, FOREIGN), "it has nothing to serve yet"
        tls.loaded.set()
        roll("old", 1, pods=1)
        roll("new", 1, pods=2)
        assert await trusted() == pem_of(OWN, FOREIGN)
        roll("new", 0, pods=0)
        stopping = True
        assert await trusted() == pem_of(OWN, FOREIGN)
        stopping, source.lag_seconds = False, 3600
        assert await trusted() == pem_of(OWN, FOREIGN)
        source.lag_seconds = 0
        assert await trusted() == pem_of(OWN)
