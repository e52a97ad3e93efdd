"""The route rule, one scripted situation each."""

import asyncio

import pytest

from claimkeeper.ledger.entries import EXPIRY_SECONDS, Entry, digest
from claimkeeper.ledger.floors import SETTLING_SECONDS, Floors
from claimkeeper.ledger.request import Refused, Undecided
from claimkeeper.status.conflicts import StoredRoutes
from claimkeeper.status.routes import RouteConflicts
from tests.claims.harness.clock import in_virtual_time
from tests.claims.harness.cluster import Cluster
from tests.claims.harness.replica import Replica
from tests.claims.harness.routes import EXEMPT, RULE, SHARED
from tests.claims.harness.scenes import ingress, settle

WWW = "www.example"


@pytest.mark.parametrize(
    ("stored", "namespace", "hostname", "rule"),
    [
        (["ns0"], "ns0", WWW, None),
        (["ns0"], "ns1", WWW, "route"),
        (["ns0", "ns1"], "ns1", WWW, None),
        (["ns0", "ns1"], "ns2", WWW, "route"),
        ([EXEMPT], "ns0", WWW, "route"),
        (["ns0"], EXEMPT, WWW, None),
        (["ns0"], "ns1", SHARED, None),
        (["ns2"], "ns1", SHARED, None),
        (["ns2"], "ns2", SHARED, None),
        ([], "ns2", SHARED, "reserved"),
    ],
)
@in_virtual_time
async def test_a_hostname_belongs_to_one_namespace(stored, namespace, hostname, rule):
    cluster = Cluster()
    for holder in stored:
        cluster.commit(cluster.route("HTTPRoute", holder, "site", hostname))
    write = Replica(cluster, routes=RULE).write(
        cluster.route("Ingress", namespace, "site", hostname)
    )
    if rule is None:
        assert await write
        return
    with pytest.raises(Refused, match=hostname) as refusal:
        await write
    assert (refusal.value.rule, refusal.value.holder) == (
        rule,
        f"HTTPRoute {stored[0]}/site" if stored else "",
    )
    assert not cluster.pending()


@pytest.mark.parametrize(("count", "admitted"), [(1024, True), (1025, False)])
@in_virtual_time
async def test_one_write_adds_at_most_1024_hostnames(count, admitted):
    cluster = Cluster()
    old = cluster.commit(ingress(cluster, "ns0", "www"))
    change = cluster.rehosting(old, WWW, *(f"{n}.example" for n in range(count)))
    (error,) = await asyncio.gather(
        Replica(cluster, routes=RULE).decide(change), return_exceptions=True
    )
    assert error is None if admitted else "at most 1024" in str(error)


@in_virtual_time
async def test_the_usual_admission_makes_one_write_and_no_read():
    cluster = Cluster()
    replica = Replica(cluster, routes=RULE)
    await replica.sweeper.sweep()
    replica.store.calls.clear()
    for name in ("first", "second"):
        await replica.write(cluster.route("Ingress", "ns0", name, WWW))
        await settle()
    assert replica.store.calls == {"swap_ledger": 2}


@in_virtual_time
async def test_an_aborted_write_does_not_hold_up_the_other_side_of_a_conflict_or_a_sharer():
    cluster = Cluster()
    for namespace in ("ns0", "ns1"):
        cluster.commit(ingress(cluster, namespace, "www"))
    replica = Replica(cluster, routes=RULE)
    for namespace in ("ns0", "ns1"):
        await replica.decide(
            cluster.route("Ingress", namespace, "solver", WWW, SHARED), seconds=0.2
        )


def old_conflict(cluster, hostname):
    return [
        cluster.commit(cluster.route("GRPCRoute", ns, "old", hostname)) for ns in ("ns0", "ns1")
    ]


@pytest.mark.parametrize("added", [(WWW, "old.example"), ("old.example", WWW)])
@in_virtual_time
async def test_a_hostname_that_was_lost_is_refused_beside_one_that_is_still_held(added):
    cluster = Cluster()
    old_conflict(cluster, "old.example")
    lost = cluster.commit(ingress(cluster, "ns0", "www"))
    replica = Replica(cluster, routes=RULE, lag={"Ingress": 100})
    await replica.sweeper.sweep()
    cluster.delete("Ingress", lost)
    await replica.write(cluster.route("HTTPRoute", "ns1", "site", WWW))
    await settle()
    with pytest.raises(Refused, match=WWW):
        await replica.decide(cluster.route("TLSRoute", "ns0", "site", *added))


@pytest.mark.parametrize("added", [(WWW, "old.example"), ("old.example", WWW)])
@in_virtual_time
async def test_a_hostname_that_is_pending_elsewhere_waits_beside_one_that_is_held(added):
    cluster = Cluster()
    old_conflict(cluster, "old.example")
    replica = Replica(cluster, routes=RULE)
    await replica.decide(ingress(cluster, "ns2", "www"))
    with pytest.raises(Undecided, match=WWW):
        await replica.decide(cluster.route("TLSRoute", "ns0", "site", *added))


@in_virtual_time
async def test_a_write_waits_for_its_own_namespaces_pending_claim_instead_of_being_refused():
    cluster = Cluster()
    own, _ = old_conflict(cluster, WWW)
    replica = Replica(cluster, routes=RULE)
    await replica.decide(successor := ingress(cluster, "ns0", "www"))
    cluster.delete("GRPCRoute", own)
    await settle()
    asyncio.get_running_loop().call_later(1, cluster.commit, successor)
    assert await replica.write(cluster.route("HTTPRoute", "ns0", "site", WWW))


@in_virtual_time
async def test_a_write_is_not_refused_because_a_late_view_lacks_its_namespaces_new_holder():
    cluster = Cluster()
    own, _ = old_conflict(cluster, WWW)
    ahead, late = Replica(cluster, routes=RULE), Replica(cluster, routes=RULE, lag={"Ingress": 0.2})
    await late.sweeper.sweep()
    await ahead.write(ingress(cluster, "ns0", "www"))
    cluster.delete("GRPCRoute", own)
    await asyncio.sleep(0.01)
    assert await late.write(cluster.route("HTTPRoute", "ns0", "site", WWW))


@in_virtual_time
async def test_equal_digests_cause_a_wait_and_never_a_refusal(monkeypatch):
    monkeypatch.setattr("claimkeeper.admission.route_ruling.digest", lambda _: "AAAAAAAA")
    cluster = Cluster()
    replica = Replica(cluster, routes=RULE)
    await replica.decide(first := ingress(cluster, "ns0", "one"))
    with pytest.raises(Undecided):
        await replica.decide(ingress(cluster, "ns1", "another"))
    cluster.commit(first)
    assert await replica.write(ingress(cluster, "ns1", "another"))


@pytest.mark.parametrize("stale_holder", [False, True])
@in_virtual_time
async def test_nobody_passes_an_entry_that_still_awaits_its_verdict(stale_holder):
    """Else the late replica would find the hostname free between one holder and the next."""
    cluster = Cluster()
    # A view that still shows this would take the entry for that of a namespace with the hostname.
    gone = cluster.commit(cluster.route("GRPCRoute", "ns1", "old", WWW if stale_holder else "x"))
    ahead = Replica(cluster, routes=RULE, lag={"GRPCRoute": 100})
    await ahead.sweeper.sweep()
    cluster.delete("GRPCRoute", gone)
    late = Replica(cluster, routes=RULE)
    late.watching.clear()
    holder = cluster.commit(ingress(cluster, "ns0", "www"))
    await ahead.write(ingress(cluster, "ns0", "later"))
    await asyncio.sleep(10)
    await ahead.sweeper.sweep()

    async def pass_it_on():
        await asyncio.sleep(0.1)
        assert [entry.namespace for entry in cluster.pending()] == ["ns1"]
        asyncio.get_running_loop().call_later(0.1, cluster.delete, "Ingress", holder)
        await ahead.decide(cluster.route("HTTPRoute", "ns0", "successor", WWW))

    answers = await asyncio.gather(
        late.decide(ingress(cluster, "ns1", "www")), pass_it_on(), return_exceptions=True
    )
    assert list(map(type, answers)) == [type(None), Undecided]


@in_virtual_time
async def test_a_kind_without_a_watermark_is_queried_and_not_taken_from_the_view():
    cluster = Cluster()
    replica = Replica(cluster, routes=RULE)
    await replica.sweeper.sweep()
    replica.watching.clear()
    cluster.commit(cluster.route("TLSRoute", "ns0", "site", WWW))
    # As a release that did not know this kind would leave it.
    ledger = cluster.ledgers[replica.policy.scope]
    known = {kind: version for kind, version in ledger.watermarks.items() if kind != "TLSRoute"}
    cluster.swap_ledger(ledger._replace(watermarks=known))
    with pytest.raises(Refused, match=WWW):
        await replica.decide(ingress(cluster, "ns1", "www"))


@pytest.mark.parametrize("guarantees", [True, False])
@in_virtual_time
async def test_a_write_from_before_the_switch_to_enforce_counts_once_the_guarantee_begins(
    guarantees,
):
    cluster, enforcing = Cluster(), {"routes": False}
    replica = Replica(cluster, routes=RULE)
    floors = Floors(
        "routes", replica.views.routes, replica.store.scan_routes, enforcing, {"routes": 0}
    )
    if guarantees:
        replica.spawn(floors.run())
    await asyncio.sleep(100)
    enforcing["routes"] = True
    await replica.sweeper.sweep()
    replica.watching.clear()
    # Admitted under warn just before the switch, and committed as late as can be.
    await asyncio.sleep(59)
    cluster.commit(ingress(cluster, "ns0", "www"))
    assert not floors.active
    await asyncio.sleep(SETTLING_SECONDS - 59 + 2)

    assert cluster.ledgers[replica.policy.scope].watermarks["Ingress"] == 0
    rival = replica.decide(ingress(cluster, "ns1", "www"))
    (error,) = await asyncio.gather(rival, return_exceptions=True)
    assert (floors.active, isinstance(error, Refused)) == (guarantees, guarantees)


@in_virtual_time
async def test_a_query_from_before_the_guarantee_began_does_not_stand_in_for_a_stalled_view():
    cluster = Cluster()
    replica = Replica(cluster, routes=RULE)
    replica.watching.clear()
    cluster.commit(ingress(cluster, "ns0", "old"))
    await replica.sweeper.sweep()
    replica.views.routes["Ingress"].floor = cluster.commit(ingress(cluster, "ns0", "www")).version
    with pytest.raises(Refused, match=WWW):
        await replica.decide(ingress(cluster, "ns1", "www"))


@in_virtual_time
async def test_an_entry_of_a_kind_that_this_replica_lacks_counts_until_it_expires():
    cluster = Cluster()
    replica = Replica(cluster, routes=RULE)
    await replica.sweeper.sweep()
    entry = Entry("UDPRoute", "uid", "ns0", "site", 0, digests=(digest(WWW),), nonce="nonce")
    cluster.swap_ledger(cluster.ledgers[replica.policy.scope]._replace(pending=(entry,)))
    with pytest.raises(Undecided):
        await replica.decide(ingress(cluster, "ns1", "www"))
    await asyncio.sleep(EXPIRY_SECONDS)
    assert await replica.write(ingress(cluster, "ns1", "www"))


class Events(list):
    async def warn(self, route, reason, message):
        self.append((route.kind, route.namespace, reason))


@in_virtual_time
async def test_a_hostname_that_was_passed_on_raises_no_event_while_one_view_lags():
    cluster, events = Cluster(), Events()
    old = cluster.commit(ingress(cluster, "ns0", "www"))
    replica = Replica(cluster, routes=RULE, lag={"Ingress": 10})
    replica.spawn(
        RouteConflicts(StoredRoutes(RULE, replica.views, replica.store), events).announce()
    )
    cluster.delete("Ingress", old)
    cluster.commit(cluster.route("HTTPRoute", "ns1", "site", WWW))
    await asyncio.sleep(30)
    assert events == []
