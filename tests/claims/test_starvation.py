"""A replica that is slow, late or half blind still admits. One scripted situation each."""

import asyncio
import itertools

import pytest

from claimkeeper.ledger.entries import EXPIRY_SECONDS
from claimkeeper.ledger.request import Undecided
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import now
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.network import Steady
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import consumer, domain, ingress, settle, two_tenants
from tests.claims.harness.store import MemoryStore


def busy_replica(cluster, create):
    """Admits 100 writes a second, with calls of 4 ms. Returns it, and how long each has taken."""
    replica, waits = Replica(cluster, Steady(0.002, 1), routes=RULE), []

    async def write(name):
        began = now()
        cluster.delete((change := create(cluster, "shop", name)).kind, await replica.write(change))
        waits.append(now() - began)

    async def keep_writing():
        for n in itertools.count():
            replica.spawn(write(f"n{n}"))
            await asyncio.sleep(0.01)

    replica.spawn(keep_writing())
    return replica, waits


@pytest.mark.parametrize(
    ("create", "call"), [(domain, 0.06), (consumer, 0.06), (ingress, 0.06), (domain, 0.3)]
)
@in_virtual_time
async def test_a_slow_replica_gets_its_turn_and_holds_up_a_quick_one_no_longer(create, call):
    cluster = two_tenants()
    busy, waits = busy_replica(cluster, create)
    slow = Replica(cluster, Steady(call / 2, 2), routes=RULE)
    await settle()
    for n in range(3):
        assert await slow.write(create(cluster, "shop", f"slow{n}"))
    await settle()
    assert max(waits) < 7 * call
    busy.crash()


@in_virtual_time
async def test_a_replica_that_dies_during_its_turn_holds_up_the_others_once_for_two_seconds():
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "first"))
    (ledger,) = cluster.ledgers.values()
    await Replica(cluster).store.post(ledger.uid)
    await asyncio.sleep(0.01)
    for name, seconds in [("held", 2), ("free", 0)]:
        began = now()
        assert await replica.write(domain(cluster, "shop", name))
        assert now() - began == pytest.approx(seconds, abs=0.1)


class SlowLists(MemoryStore):
    async def scan(self, kind, namespace):
        await asyncio.sleep(0.3)
        async for fact in super().scan(kind, namespace):
            yield fact


@pytest.mark.parametrize("create", [domain, ingress])
@in_virtual_time
async def test_a_stalled_view_that_shows_a_deleted_holder_admits_beside_a_busy_replica(create):
    cluster = two_tenants()
    holders = [create(cluster, "shop", f"www{n}") for n in range(3)]
    for holder in holders:
        cluster.commit(holder)
    stalled = Replica(cluster, routes=RULE, store=SlowLists)
    stalled.watching.clear()
    busy, _ = busy_replica(cluster, create)
    for n, holder in enumerate(holders):
        cluster.delete(holder.kind, holder.new)
        await settle()
        queries = stalled.counts.queries
        assert await stalled.write(create(cluster, "blog", f"www{n}"))
        assert stalled.counts.queries - queries <= 4
    busy.crash()


class Forbidden(MemoryStore):
    kind = "HTTPRoute"

    async def read_route(self, kind, namespace, name):
        if kind == self.kind:
            self.calls["forbidden"] += 1
            raise StoreError("forbidden")
        return await super().read_route(kind, namespace, name)


@in_virtual_time
async def test_an_aborted_write_of_a_kind_that_cannot_be_read_holds_up_only_its_own_hostnames():
    cluster = two_tenants()
    replica = Replica(cluster, routes=RULE, store=Forbidden)
    await replica.decide(cluster.route("HTTPRoute", "shop", "site", "www.example"))
    await replica.decide(ingress(cluster, "shop", "api"))
    await asyncio.sleep(EXPIRY_SECONDS + 1)
    for label in ("api", "other", "another"):
        assert await replica.write(ingress(cluster, "blog", label))
    assert replica.store.calls["forbidden"] == 1
    with pytest.raises((StoreError, Undecided)):
        await replica.decide(ingress(cluster, "blog", "www"))

    replica.store.kind = None
    await asyncio.sleep(10)
    assert await replica.write(ingress(cluster, "blog", "www"))
