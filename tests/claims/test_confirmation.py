"""What a policy can ask of a request: to confirm an admission, and to write no entry early."""

import asyncio

import pytest

from claimkeeper.ledger.request import Refused, Undecided
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import ingress, settle


def confirming(cluster, unconfirmed):
    replica = Replica(cluster, routes=RULE)
    replica.policy.unconfirmed = unconfirmed
    return replica


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("names_a_fact", [False, True])
@in_virtual_time
async def test_a_doubted_admission_is_judged_again_and_keeps_one_entry(dry_run, names_a_fact):
    cluster = Cluster()
    gone = cluster.commit(ingress(cluster, "ns0", "gone"))
    answers = [[gone] * names_a_fact, None]

    async def unconfirmed(_):
        return answers.pop(0)

    replica = confirming(cluster, unconfirmed)
    await replica.sweeper.sweep()
    replica.watching.clear()
    cluster.delete("Ingress", gone)
    queries = replica.counts.queries
    await replica.decide(ingress(cluster, "ns0", "www"), dry_run=dry_run)
    await settle()
    assert (answers, len(cluster.pending())) == ([], not dry_run)
    assert replica.counts.queries - queries == names_a_fact


@pytest.mark.parametrize("error", [KeyError, Undecided])
@in_virtual_time
async def test_a_confirmation_that_fails_or_hangs_holds_up_nobody_and_leaves_no_entry(error):
    async def unconfirmed(ask):
        if ask.entry.namespace == "ns0":
            await asyncio.sleep(2 if error is KeyError else 100)
            raise KeyError

    cluster = Cluster()
    replica = confirming(cluster, unconfirmed)
    doomed = asyncio.create_task(replica.decide(ingress(cluster, "ns0", "www")))
    await settle()
    await replica.decide(ingress(cluster, "ns1", "other"), seconds=0.1)
    with pytest.raises(error):
        await doomed
    await settle()
    assert [entry.name for entry in cluster.pending()] == ["other"]


@in_virtual_time
async def test_a_late_replica_takes_back_an_entry_that_went_in_ahead_of_a_refusal():
    cluster, entered = Cluster(), set()
    ahead, late = Replica(cluster, routes=RULE), Replica(cluster, routes=RULE)
    late.watching.clear()
    for label in ("www", "other"):
        await ahead.write(ingress(cluster, "ns0", label))
        await settle()
    cluster.after_swap = lambda ledger: entered.update(one.namespace for one in ledger.pending)
    with pytest.raises(Refused):
        await late.write(ingress(cluster, "ns1", "www"))
    await settle()
    assert "ns1" in entered - {one.namespace for one in cluster.pending()}
