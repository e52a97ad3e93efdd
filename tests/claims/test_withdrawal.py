"""An entry on which nothing was admitted does not keep its hostname until expiry."""

import asyncio

import pytest

from claimkeeper.ledger.store import StoreError
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.replica import Replica
from tests.claims.harness.scenes import domain, settle, two_tenants


@pytest.mark.parametrize("dry_runs", [0, 1])
@in_virtual_time
async def test_an_entry_whose_reply_was_lost_stays_withdrawn_until_it_is_written_out(dry_runs):
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "first"))
    replica.network.chances = {"lost reply": 1}
    with pytest.raises(StoreError):
        await replica.decide(domain(cluster, "shop", "www"), seconds=0.1)
    replica.network.chances = {}
    assert "www" in [entry.name for entry in cluster.pending()]

    # Like a refusal, a dry run is a round that writes nothing.
    for _ in range(dry_runs):
        await replica.decide(domain(cluster, "shop", "other"), dry_run=True)
    assert await replica.write(domain(cluster, "blog", "www"))


@in_virtual_time
async def test_withdrawals_outlast_further_lost_replies_and_a_lost_race():
    cluster = two_tenants()
    ours, theirs = Replica(cluster), Replica(cluster)
    await ours.write(domain(cluster, "shop", "first"))
    ours.network.chances = {"lost reply": 1}
    for label in ("www", "api"):
        with pytest.raises(StoreError):
            await ours.decide(domain(cluster, "shop", label), seconds=0.1)
    ours.network.chances = {}
    # This leaves a copy of the ledger with us, which their write makes stale.
    await ours.decide(domain(cluster, "shop", "other"), dry_run=True)
    await theirs.write(domain(cluster, "shop", "theirs"))
    for label in ("www", "api"):
        assert await ours.write(domain(cluster, "blog", label))
    assert ours.counts.conflicts > 0


@in_virtual_time
async def test_a_request_that_gives_up_during_the_ledgers_write_leaves_no_entry():
    cluster = two_tenants()
    replica = Replica(cluster)
    await replica.write(domain(cluster, "shop", "first"))
    request = asyncio.create_task(replica.decide(domain(cluster, "shop", "www")))
    cluster.after_swap = lambda _: request.cancel()
    await settle()
    assert request.cancelled()
    assert "www" not in [entry.name for entry in cluster.pending()]
