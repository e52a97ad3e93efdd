"""A cached ledger can be older than a move, and what it names may now be another tenant's."""

import asyncio

import pytest

from claimkeeper.ledger.request import Undecided
from claimkeeper.ledger.sweep import SWEEP_SECONDS
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.replica import Replica
from tests.claims.harness.scenes import domain, settle, stalled_after_a_write, two_tenants
from tests.claims.harness.store import MemoryStore


@in_virtual_time
async def test_a_deferral_does_not_name_a_domain_that_has_left_the_tenant():
    cluster = two_tenants()
    stalled = Replica(cluster)
    stalled.watching.clear()
    await stalled.write(domain(cluster, "shop", "www"))
    await Replica(cluster).write(cluster.move("shop", "blue"))

    with pytest.raises(Undecided) as deferral:
        await stalled.decide(domain(cluster, "blog", "www"), seconds=0.05)
    assert "shop" not in str(deferral.value)


@in_virtual_time
async def test_a_refusal_names_no_domain_of_the_tenant_that_the_writer_has_left():
    cluster = two_tenants()
    cluster.commit(domain(cluster, "blog", "www"))
    stalled = await stalled_after_a_write(cluster)
    await Replica(cluster).write(cluster.move("shop", "blue"))
    assert await stalled.write(domain(cluster, "shop", "www"))


class SlowToConfirm(MemoryStore):
    async def read_namespace(self, name):
        await asyncio.sleep(8)
        return await super().read_namespace(name)


@in_virtual_time
async def test_a_deferral_does_not_name_a_write_that_presumed_a_tenant_which_it_has_left():
    cluster = two_tenants()
    stalled = Replica(cluster, store=SlowToConfirm)
    await stalled.write(domain(cluster, "shop", "first"))
    await settle()
    stalled.watching.clear()
    await (other := Replica(cluster)).write(cluster.move("shop", "blue"))
    await asyncio.sleep(SWEEP_SECONDS)
    await other.sweeper.sweep()
    assert not cluster.pending()
    presuming = asyncio.create_task(stalled.decide(domain(cluster, "shop", "www")))
    await settle()

    with pytest.raises(Undecided, match="competing write, which"):
        await other.decide(domain(cluster, "blog", "www"), seconds=2)
    presuming.cancel()
