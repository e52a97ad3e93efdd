"""A cached ledger can be older than a move, and what it names may now be another tenant's."""

import pytest

from claimkeeper.ledger.request import Undecided
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.replica import Replica
from tests.claims.harness.scenes import domain, stalled_after_a_write, two_tenants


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
