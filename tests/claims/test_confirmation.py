"""What a policy can ask of a request: to confirm an admission, and to write no entry early."""

import asyncio

import pytest

from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.ledger.store import Conflict
from claimkeeper.ledger.views import now
from tests.claims.harness.claims import PLAIN
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import CLAIMS, Cluster
from tests.claims.harness.network import Steady
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import RULE
from tests.claims.harness.scenes import ingress, settle
from tests.claims.harness.store import MemoryStore
from tests.support.ownership import selecting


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


async def with_a_member_by_label(cluster, **parts):
    """A replica whose views have stopped, the claim, and a route that rests on it."""
    cluster.label("blog", team="shop")
    zone = cluster.commit(cluster.claim("shop", "zone", "a.com", sharedWith=selecting(team="shop")))
    replica = Replica(cluster, Steady(0.1, 0), routes=PLAIN, **parts)
    await replica.sweeper.sweep()
    await asyncio.sleep(5)
    replica.watching.clear()
    return replica, zone, cluster.route("Ingress", "blog", "www", "a.com", named=("shop/zone",))


@in_virtual_time
async def test_a_member_by_label_waits_for_one_call_and_not_for_two():
    replica, _, member = await with_a_member_by_label(Cluster())
    began = now()
    replica.store.calls.clear()
    await replica.decide(member)
    assert replica.store.calls == {"swap_ledger": 1, "read": 1, "read_labels": 1}
    assert now() - began < 0.25


@in_virtual_time
async def test_reads_beside_a_swap_that_was_lost_confirm_nothing():
    class LosesOnce(MemoryStore):
        meanwhile = None

        async def swap_ledger(self, ledger):
            if self.meanwhile is None:
                return await super().swap_ledger(ledger)
            await asyncio.sleep(1)
            self.meanwhile = self.meanwhile()
            raise Conflict

    cluster = Cluster()
    replica, zone, member = await with_a_member_by_label(cluster, store=LosesOnce)

    def pass_the_name_on():
        cluster.delete(CLAIMS, zone)
        cluster.commit(cluster.route("Ingress", "rival", "www", "a.com"))

    replica.store.meanwhile = pass_the_name_on
    asyncio.get_running_loop().call_later(1.3, replica.watching.set)
    with pytest.raises(Refused):
        await replica.decide(member)
