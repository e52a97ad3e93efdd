"""Short forms for tests that script one situation."""

import asyncio

from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.replica import Replica


def two_tenants(kind=Cluster):
    cluster = kind()
    for name, tenant in [("shop", "red"), ("blog", "red"), ("wiki", "blue")]:
        cluster.add_namespace(name, tenant)
    return cluster


def domain(cluster, namespace, label):
    """The creation of a domain that is named after its hostname's first label."""
    return cluster.creation(Kind.DOMAIN, namespace, label, f"{label}.example")


def consumer(cluster, namespace, queue, dead_letter=None):
    return cluster.creation(Kind.CONSUMER, namespace, queue, queue, dead_letter)


def ingress(cluster, namespace, label):
    return cluster.route("Ingress", namespace, label, f"{label}.example")


async def settle():
    """Long enough for views and batchers on a sound network, and too short for any expiry."""
    await asyncio.sleep(1)


async def stalled_after_a_write(cluster):
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "first"))
    await settle()
    replica.watching.clear()
    return replica
