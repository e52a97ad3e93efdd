import json

import pytest

from claimkeeper.admission.domains import DOMAIN_ROOM
from claimkeeper.admission.queues import MAX_PENDING
from claimkeeper.cluster.leases import ANNOTATION, to_lease, to_ledger
from claimkeeper.ledger.entries import MOVES, Entry, Ledger, Role, Scope, digest
from claimkeeper.ledger.store import UnreadableLedger
from claimkeeper.rules.routes.rule import ROUTE_SCOPE
from claimkeeper.rules.takoform.kinds import Kind

ROUTES = Scope(ROUTE_SCOPE, "0123456789ab")
# A uid, namespace, name and base.
LONGEST = "u" * 64, "n" * 63, "n" * 253, 10**18 - 1

# Format 1 as clusters store it. Every later release has to find and read this.
FORMAT_1 = {
    "namespace": "claimkeeper",
    "name": "ledger-hostnames-822b33ad87c148a0a20a5ba7cd5ebcaa",
    "uid": "lease-uid",
    "resourceVersion": "90",
    "labels": {"claimkeeper.edge.forms.takoform.com/ledger": "pending"},
    "annotations": {
        "claimkeeper.edge.forms.takoform.com/ledger": (
            '{"format":1,"kind":"WorkerCustomDomain","scope":"acme","watermark":77,"pending":['
            '{"nonce":"00ff","role":"claim","uid":"u1","namespace":"web","name":"shop","base":0,'
            '"claim":"shop.example.com","deadLetter":null},'
            '{"nonce":"01ff","role":"fence","uid":"u2","namespace":"web","name":"","base":7,'
            '"claim":"","deadLetter":null}]}'
        )
    },
}


def test_format_1_is_read_and_written_unchanged():
    entry = Entry(Kind.DOMAIN, "u1", "web", "shop", 0, subject="shop.example.com", nonce="00ff")
    fence = Entry(MOVES, "u2", "web", "", 7, Role.FENCE, nonce="01ff")
    scope = Scope(Kind.DOMAIN, "acme")
    ledger = Ledger(scope, {Kind.DOMAIN: 77}, (entry, fence), "lease-uid", "90")
    assert to_ledger({"metadata": FORMAT_1}) == ledger
    assert to_lease(ledger)["metadata"] | {"namespace": "claimkeeper"} == FORMAT_1


@pytest.mark.parametrize(
    ("kind", "most", "subject", "dead_letter"),
    [
        (Kind.DOMAIN, DOMAIN_ROOM.most, "h" * 253, None),
        (Kind.CONSUMER, MAX_PENDING, *["q" * 63] * 2),
    ],
)
def test_a_full_ledger_of_the_longest_entries_fits_in_a_lease(kind, most, subject, dead_letter):
    entry = Entry(kind, *LONGEST, subject=subject, dead_letter=dead_letter, nonce="f" * 16)
    ledger = Ledger(Scope(kind, "t" * 63), {kind: 10**18}, (entry,) * most)
    text = to_lease(ledger)["metadata"]["annotations"][ANNOTATION]
    assert len(json.loads(text)["pending"]) == most
    assert len(ANNOTATION + text) < 256 * 1024


# Format 2, the route ledger.
FORMAT_2 = {
    "namespace": "claimkeeper",
    "name": "ledger-routes-0123456789ab",
    "uid": "lease-uid",
    "resourceVersion": "90",
    "annotations": {
        "claimkeeper.edge.forms.takoform.com/ledger": (
            '{"format":2,"watermarks":{"Ingress":77,"TLSRoute":0},"pending":['
            '{"nonce":"00ff","kind":"Ingress","uid":"u1","namespace":"web","name":"shop","base":5,'
            '"adds":"gPwPuSZtRyh6jxbs"}]}'
        )
    },
}


def test_format_2_is_read_and_written_unchanged():
    digests = digest("www.example.com"), digest("*.example.com")
    entry = Entry("Ingress", "u1", "web", "shop", 5, digests=digests, nonce="00ff")
    ledger = Ledger(ROUTES, {"Ingress": 77, "TLSRoute": 0}, (entry,), "lease-uid", "90")
    assert to_ledger({"metadata": FORMAT_2}) == ledger
    assert to_lease(ledger)["metadata"] | {"namespace": "claimkeeper"} == FORMAT_2


@pytest.mark.parametrize(("lease", "other"), [(FORMAT_1, FORMAT_2), (FORMAT_2, FORMAT_1)])
def test_another_format_is_never_read_as_empty(lease, other):
    with pytest.raises(UnreadableLedger, match="run the release that wrote it"):
        to_ledger({"metadata": lease | {"annotations": other["annotations"]}})


@pytest.mark.parametrize("hostnames", [1, 1024])
def test_a_route_entry_takes_no_more_room_than_it_is_charged(hostnames):
    digests = (digest("www.example.com"),) * hostnames
    entry = Entry("HTTPRoute", *LONGEST, digests=digests, nonce="f" * 16)
    one, two = (to_lease(Ledger(ROUTES, {}, (entry,) * n))["metadata"] for n in (1, 2))
    assert len(two["annotations"][ANNOTATION]) - len(one["annotations"][ANNOTATION]) <= entry.size()
