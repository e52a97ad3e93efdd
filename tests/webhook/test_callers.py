"""What look-ups of callers cost, and how long their answers count."""

import asyncio

from claimkeeper.kube.connection import ClusterError
from claimkeeper.ledger.views import now
from claimkeeper.webhook.callers import Callers
from tests.claims.harness.clock import in_virtual_time


class Lookups:
    def __init__(self, seconds=0.05):
        self.seconds, self.pods, self.failing, self.asked = seconds, set(), False, []

    async def __call__(self, address):
        self.asked.append(address)
        await asyncio.sleep(self.seconds)
        if self.failing:
            raise ClusterError("no answer")
        return "a Pod" if address in self.pods else None


@in_virtual_time
async def test_steady_reviews_never_wait_and_come_to_one_look_up_a_minute():
    callers = Callers(lookups := Lookups())
    assert await asyncio.gather(*(callers.refusal("api") for _ in range(50))) == [None] * 50
    assert lookups.asked == ["api"]
    for _ in range(2):
        lookups.asked.clear()
        for _ in range(1200):
            await asyncio.sleep(0.5)
            began = now()
            assert (await callers.refusal("api"), now()) == (None, began)
    assert len(lookups.asked) == 10


@in_virtual_time
async def test_a_pod_that_reports_its_address_late_is_refused_soon_afterwards():
    callers = Callers(lookups := Lookups())
    assert await callers.refusal("new") is None
    lookups.pods.add("new")
    for _ in range(3):
        await asyncio.sleep(0.5)
        refusal = await callers.refusal("new")
    assert refusal == "a Pod"


@in_virtual_time
async def test_an_old_refusal_counts_only_if_a_new_look_up_repeats_it():
    callers = Callers(lookups := Lookups())
    for change in ({}, {"pods": set()}, {"failing": True}, {"seconds": 4}):
        vars(lookups).update(vars(Lookups()), pods={"reused"})
        await asyncio.sleep(60)
        await callers.refusal("reused")
        await asyncio.sleep(1)
        assert await callers.refusal("reused") == "a Pod"
        vars(lookups).update(change)
        await asyncio.sleep(5)
        assert await callers.refusal("reused") == (None if change else "a Pod")


@in_virtual_time
async def test_a_flood_of_addresses_makes_few_look_ups_and_does_not_hold_up_the_api_server():
    callers = Callers(lookups := Lookups())
    await callers.refusal("api")
    start = now()
    for second in range(10):
        flood = asyncio.gather(*(callers.refusal(f"{second}-{n}") for n in range(1000)))
        await asyncio.sleep(0)
        began = now()
        assert (await callers.refusal("api"), now()) == (None, began)
        await flood
        assert now() <= began + 0.501
        await asyncio.sleep(0.5)
    assert len(lookups.asked) <= 10 * (now() - start)
    assert len(asyncio.all_tasks()) <= 65
