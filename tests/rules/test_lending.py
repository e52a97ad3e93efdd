"""Consent, lent paths and solvers, on facts. `shop` lends, and `me` borrows."""

from dataclasses import replace

import pytest

from claimkeeper.rules.facts import NO_DETAILS
from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.asking import added
from claimkeeper.rules.routes.claims import CLAIMS_ANNOTATION, MAX_NAMED, ClaimFact, named_claims
from claimkeeper.rules.routes.verdict import conflict_of, conflicts_on, verdict
from tests.rules.judging import answer, knowing
from tests.support.ownership import EVERYONE, claim, route

WWW, MINE = "www.a.com", "www.mine.com"
SHARE = claim("shop", WWW, name="www", sharedWith=["me"])
ZONE = claim("shop", "*.a.com", name="zone", openTo=EVERYONE)
LOAN = claim("shop", WWW, name="api", paths={"/orders": ["me"], "/pay/": ["me"], "/x": ["third"]})
SHOPS = route("shop", WWW)


def borrower(*paths, names=(LOAN,)):
    return route("me", WWW, names=names, paths=paths)


@pytest.mark.parametrize("lender", [SHARE, ZONE])
def test_a_borrower_names_the_lender_and_is_told_the_line_to_add(lender):
    assert answer([lender], route("me", WWW, names=[lender])) == "admitted"
    writer = route("me", WWW, names=["shop/another"])
    found = verdict(knowing([lender]), writer, WWW)
    said = messages.refusal(found, named=writer.details.claims)
    assert found.cause == "consent"
    assert said.endswith(f"{CLAIMS_ANNOTATION}: shop/another,{lender.reference}")


def test_only_a_namespace_that_a_claim_admits_is_told_its_name():
    for lender in (SHARE, LOAN):
        found = verdict(knowing([lender]), route("fourth", WWW, names=[lender]), WWW)
        assert (found.cause, "shop" in messages.refusal(found)) == ("claimed", False)


def test_a_second_route_needs_no_annotation_and_a_claim_does():
    stored = [ZONE, route("me", WWW, names=[ZONE], paths=["/a"])]
    assert answer(stored, route("me", WWW)) == "admitted"
    assert answer(stored, claim("me", WWW)) == "consent"
    assert answer(stored, claim("me", WWW, names=[ZONE])) == "admitted"


def test_a_claim_cannot_drop_its_lender_by_its_own_right():
    stored = [ZONE, claim("me", WWW, name="mine", names=[ZONE])]
    assert answer(stored, claim("me", WWW, name="mine")) == "consent"


INNER = claim("me", "*.b.a.com", names=[ZONE], sharedWith=["third"])


@pytest.mark.parametrize(
    ("lender", "left"),
    [
        (SHARE, [SHOPS, route("me", WWW, names=[SHARE]), route("me", WWW)]),
        (LOAN, [borrower("/orders")]),
        (ZONE, [route("me", WWW, names=[ZONE]), route("third", "*.c.a.com", names=[ZONE])]),
        (ZONE, [INNER, route("me", "x.b.a.com"), claim("me", "y.b.a.com")]),
        (ZONE, [INNER, route("third", "x.b.a.com", names=[INNER])]),
    ],
)
def test_a_lender_can_be_applied_again_and_no_other_claim_can(lender, left):
    assert answer(left, lender) == "admitted"
    assert answer(left, claim("shop", *lender.hostnames)) in ("taken", "covers")


@pytest.mark.parametrize(("planted", "cause"), [(WWW, "taken"), ("*.a.com", "covered")])
def test_a_route_cannot_lie_in_wait_for_a_claim_that_shares_nothing_with_it(planted, cause):
    waiting = route("third", planted, names=[SHARE, LOAN], paths=["/orders"])
    assert answer([waiting], SHARE) == answer([waiting], LOAN) == cause


def test_an_edited_claim_is_judged_at_its_own_age():
    """Taken for the youngest, it would seem to stay out of force, and so to harm nobody."""
    zone = claim("", "*.a.com", sharedWith=["shop", "third"])
    old = claim("shop", "*.a.com", name="a", names=[zone])
    waiting = [claim("third", "*.b.a.com", names=[old]), route("third", "*.b.a.com", names=[old])]
    edited = replace(old, hostnames=("*.a.com", "*.b.a.com"), details=NO_DETAILS)
    found = verdict(knowing([zone, old, *waiting]), edited, "*.b.a.com")
    assert found.cause == "taken"


def test_a_lender_that_serves_the_name_is_applied_again_beside_a_former_borrower():
    assert answer([SHOPS, route("third", WWW, names=[SHARE])], SHARE) == "admitted"


def test_anothers_claim_that_names_a_lender_gives_it_nothing_of_mine():
    accomplice = claim("third", "*.b.a.com", names=[ZONE])
    assert answer([accomplice], route("me", "x.b.a.com")) == "admitted"
    assert answer([accomplice, route("me", "x.b.a.com")], ZONE) == "covers"


def test_a_claim_is_in_force_only_through_its_lender_and_keeps_nothing_from_it():
    mine = claim("me", WWW, names=[ZONE])
    assert knowing([ZONE, mine]).in_force(mine, WWW)
    closed = claim("shop", "*.a.com", name="zone")
    for above in ([], [closed], [claim("", "*.a.com", openTo=EVERYONE)]):
        assert not knowing([*above, mine]).in_force(mine, WWW)
        assert answer([*above, mine], claim("shop", WWW)) == "admitted"


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ([], "consent"),
        ([route("me", MINE)], "consent"),
        ([claim("", "*.mine.com", openTo=EVERYONE)], "consent"),
        ([claim("", "*.mine.com", sharedWith=["me"])], "admitted"),
        ([claim("me", MINE)], "admitted"),
    ],
)
def test_naming_a_claim_never_hands_it_the_routes_other_names(beside, expected):
    mixed = route("me", WWW, MINE, names=[SHARE])
    assert answer([SHARE, *beside], mixed) == expected
    seizure = claim("shop", WWW, MINE, name="www", sharedWith=["me"])
    assert (answer([*beside, mixed], seizure) == "admitted") == (expected == "consent")


@pytest.mark.parametrize(
    ("writer", "expected"),
    [
        (borrower("/orders"), "admitted"),
        (borrower("/orders-old", "/pay/v1"), "admitted"),
        (borrower("/orders", "/x"), "path"),
        (borrower("/order"), "path"),
        (borrower("/Orders"), "path"),
        (borrower("/pay"), "path"),
        (borrower(), "path"),
        (borrower("/orders", names=()), "consent"),
        (claim("me", WWW, names=[LOAN]), "claimed"),
    ],
)
@pytest.mark.parametrize("stored", [[], [borrower("/orders")]], ids=["first", "second"])
def test_a_borrower_gets_its_prefixes_and_never_has_the_host(writer, expected, stored):
    assert answer([LOAN, SHOPS, *stored], writer) == expected


def test_a_claims_loans_are_gone_through_once_for_all_of_a_writes_hostnames(monkeypatch):
    hosts, asked, lent_to = [f"n{n}.a.com" for n in range(64)], [], ClaimFact.lent_to
    loan = claim("shop", *hosts, paths={"/orders": ["me"]})
    monkeypatch.setattr(ClaimFact, "lent_to", lambda *of: asked.append(of) or lent_to(*of))
    assert answer([loan], route("me", *hosts, names=[loan], paths=["/orders"])) == "admitted"
    assert len(asked) == 1


def test_the_clusters_claim_lends_paths_to_those_who_name_it():
    loan = claim("", WWW, paths={"/orders": ["me"]})
    assert answer([loan], borrower("/orders", names=[loan])) == "admitted"
    assert answer([loan], borrower("/orders", names=())) == "consent"


@pytest.mark.parametrize(
    ("after", "cause"), [([], "taken"), ([claim("shop", WWW, name="api")], "claimed")]
)
def test_after_a_loan_ends_the_route_is_a_conflict_and_gives_no_right(after, cause):
    stored = [SHOPS, *after, borrower("/orders")]
    assert answer(stored, borrower("/orders")) == answer(stored, route("me", WWW)) == cause
    assert {one: why.cause for one, why in conflicts_on(knowing(stored), WWW).items()} == {
        "me": cause
    }


def test_of_a_borrowers_routes_only_the_one_outside_the_loan_is_a_conflict():
    inside, outside = borrower("/orders"), borrower("/admin")
    known = knowing([LOAN, inside, outside])
    assert conflict_of(known, inside, WWW) is None
    assert conflict_of(known, outside, WWW).cause == conflicts_on(known, WWW)["me"].cause == "path"


@pytest.mark.parametrize(
    ("old", "new", "judged"),
    [
        (borrower("/orders"), borrower("/orders"), False),
        (borrower("/orders", "/pay/a"), borrower("/orders/1", "/orders/2"), False),
        (borrower("/orders/1"), borrower("/orders"), True),
        (borrower("/orders"), borrower(), True),
        (borrower("/orders"), route("me", WWW), True),
        (route("me", WWW), route("me", WWW, names=[SHARE]), True),
        (route("me", WWW, unserved=frozenset([WWW])), route("me", WWW), True),
        (route("me", WWW), route("me", WWW, unserved=frozenset([WWW])), False),
        (route("me", WWW, solver=True), route("me", WWW), True),
        (route("me", WWW, MINE), route("me", WWW, gateways=["edge"]), False),
    ],
)
def test_an_edit_is_judged_unless_it_only_narrows(old, new, judged):
    assert added(old, new, edited=True) == [WWW] * judged


def test_a_catch_all_is_asked_for_again_by_any_edit():
    old, new = route("me", "*"), route("me", "*")
    assert (added(old, new), added(old, new, edited=True)) == ([], ["*"])


def test_a_name_for_dns_or_tls_gives_no_right_to_its_requests():
    stored = [SHOPS, route("me", WWW, unserved=frozenset([WWW]))]
    assert answer(stored, route("me", WWW, unserved=frozenset([WWW]))) == "admitted"
    assert answer(stored, route("me", WWW)) == "taken"


@pytest.mark.parametrize(
    ("sponsor", "expected"),
    [
        (route("shop", WWW, gateways=["edge"]), "admitted"),
        (route("shop", WWW, gateways=["elsewhere"]), "claimed"),
        (route("shop", "b.a.com", gateways=["edge"]), "claimed"),
        (route("me", WWW, gateways=["edge"], names=[LOAN], paths=["/orders"]), "claimed"),
        (route("me", WWW, gateways=["edge"], solver=True), "claimed"),
    ],
)
def test_a_solver_passes_where_the_holder_has_chosen_its_namespaces_gateway(sponsor, expected):
    assert answer([LOAN, sponsor], route("edge", WWW, solver=True)) == expected
    assert answer([LOAN, sponsor], route("edge", WWW)) == "claimed"


def test_a_solver_with_a_sponsor_holds_nothing_and_any_other_is_an_ordinary_route():
    solver, sponsor = route("edge", WWW, solver=True), route("shop", WWW, gateways=["edge"])
    assert conflicts_on(knowing([solver, sponsor]), WWW) == {}
    assert answer([solver, sponsor], route("edge", WWW)) == "taken"
    assert answer([solver, sponsor], claim("shop", WWW)) == "admitted"
    assert answer([solver], sponsor) == "admitted"
    assert answer([solver], route("shop", WWW)) == "taken"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (" shop/www ,zone,\n", {"shop/www", "zone"}),
        ("shop/ www,Shop/www,a/b/c,/a,`,me/own", set()),
        (",".join(f"c{n}" for n in range(99)), {f"c{n}" for n in range(MAX_NAMED)}),
    ],
)
def test_the_annotation_is_a_comma_list(text, named):
    assert named_claims({"namespace": "me", "annotations": {CLAIMS_ANNOTATION: text}}) == named
