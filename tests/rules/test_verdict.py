"""Each row of the route rule's table, both ways. The writer is always the namespace `me`."""

from dataclasses import replace

import pytest

from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.holdings import IndexedHoldings, conflicts_on
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import MAX_CLAIMS_BENEATH, Cause, verdict
from tests.support.ownership import EVERYONE, claim, route, selecting

RULE = RouteRule(frozenset({"system"}), {"www.kept.com": frozenset({"me"})})
LABELS = {"me": {"team": "shop"}}


def knowing(stored, rule=RULE):
    return Ownership(rule, IndexedHoldings.of(stored, lambda name: LABELS.get(name, {})))


def answer(stored, hostname, namespace="me", rule=RULE, **options):
    found = verdict(knowing(stored, rule), namespace, hostname, **options)
    return "admitted" if found.admitted else found.cause


ZONE = claim("", "*.a.com", sharedWith=["other"])
OPEN_ZONE = claim("", "*.a.com", sharedWith=["other"], openTo=EVERYONE)
# What is stored, the name, and the answers to a route and to a claim.
CASES = {
    "free": ([], "x.a.com", "admitted", "admitted"),
    "own in an old conflict": (
        [route("other", "x.a.com"), route("me", "x.a.com")],
        *("x.a.com", "admitted", "taken"),
    ),
    "own in a lost zone": ([ZONE, route("me", "x.a.com")], "x.a.com", "admitted", "claimed"),
    "another in a lost zone": ([ZONE, route("me", "x.a.com")], "y.a.com", "claimed", "claimed"),
    "named member": (
        [claim("other", "*.a.com", sharedWith=["me"]), route("other", "x.a.com")],
        *("x.a.com", "admitted", "admitted"),
    ),
    "selected member": (
        [claim("", "*.a.com", sharedWith=selecting(team="shop"))],
        *("deep.x.a.com", "admitted", "admitted"),
    ),
    "not selected": (
        [claim("", "*.a.com", sharedWith=selecting(team="blog"))],
        *("x.a.com", "claimed", "claimed"),
    ),
    "one claim a name": (
        [claim("other", "x.a.com", sharedWith=["me"])],
        *("x.a.com", "admitted", "claimed"),
    ),
    "a zone's own name is outside it": ([ZONE], "a.com", "admitted", "admitted"),
    "an exact claim covers nothing": ([claim("other", "a.com")], "x.a.com", "admitted", "admitted"),
    "cluster claims add up": (
        [ZONE, claim("", "*.a.com", sharedWith=["me"])],
        *("x.a.com", "admitted", "admitted"),
    ),
    "the nearest cluster claim starts the chain": (
        [claim("", "*.com", sharedWith=["me"]), claim("me", "*.com"), ZONE],
        *("x.a.com", "claimed", "claimed"),
    ),
    "a claim that is not in force gives nothing": (
        [ZONE, claim("me", "*.x.a.com"), claim("third", "y.x.a.com", sharedWith=["me"])],
        *("y.x.a.com", "claimed", "claimed"),
    ),
    "a member's claim is in force": (
        [ZONE, claim("other", "x.a.com", sharedWith=["me"])],
        *("x.a.com", "admitted", "claimed"),
    ),
    "open and unused": ([OPEN_ZONE, route("other", "*.a.com")], "x.a.com", "admitted", "admitted"),
    "open and used": ([OPEN_ZONE, route("third", "x.a.com")], "x.a.com", "taken", "taken"),
    "open and claimed": ([OPEN_ZONE, claim("third", "x.a.com")], "x.a.com", "claimed", "claimed"),
    "the open wildcard itself": ([OPEN_ZONE], "*.a.com", "claimed", "claimed"),
    "open to others": (
        [claim("", "*.a.com", openTo=["third"])],
        *("x.a.com", "claimed", "claimed"),
    ),
    "open beneath a first comer's wildcard": (
        [OPEN_ZONE, route("third", "*.x.a.com")],
        *("y.x.a.com", "covered", "covered"),
    ),
    "all names claimed": ([claim("", "*")], "x.org", "claimed", "claimed"),
    "reserved for me": ([route("other", "www.kept.com")], "www.kept.com", "admitted", "admitted"),
    "over a reservation": ([], "*.kept.com", "covers", "covers"),
    "over a route": ([route("other", "y.x.a.com")], "*.a.com", "covers", "covers"),
    "over my own": (
        [route("me", "x.a.com"), claim("me", "y.a.com"), route("other", "a.com", "xa.com")],
        *("*.a.com", "admitted", "admitted"),
    ),
    "over a claim shared with me": (
        [claim("other", "x.a.com", sharedWith=["me"])],
        *("*.a.com", "covers", "covers"),
    ),
    "over a claim that is not in force": (
        [claim("me", "*.x.a.com"), claim("other", "y.x.a.com")],
        *("*.a.com", "admitted", "admitted"),
    ),
    "over an exempt route": ([route("system", "x.a.com")], "*.a.com", "admitted", "admitted"),
    "under a wildcard": ([route("other", "*.com")], "y.x.a.com", "covered", "covered"),
    "under my nearer wildcard": (
        [route("other", "*.com"), route("me", "*.a.com")],
        *("x.a.com", "admitted", "admitted"),
    ),
    "under another's nearer wildcard": (
        [route("me", "*.com"), route("other", "*.a.com", kind="HTTPRoute")],
        *("x.a.com", "covered", "covered"),
    ),
    "under a stored catch-all": ([route("other", "*")], "x.a.com", "admitted", "admitted"),
    "four claims a name": (
        [claim("me", "x.a.com") for _ in range(4)],
        *("x.a.com", "admitted", "limit"),
    ),
}


@pytest.mark.parametrize(("stored", "hostname", "as_route", "as_claim"), CASES.values(), ids=CASES)
def test_the_first_row_that_fits_decides(stored, hostname, as_route, as_claim):
    assert answer(stored, hostname) == as_route
    assert answer(stored, hostname, as_claim=True) == as_claim


def test_an_exempt_namespace_may_use_any_name_and_seize_none():
    stored = [route("other", "*.a.com"), route("system", "*.x.a.com")]
    assert answer(stored, "y.x.a.com", "system") == "admitted"
    assert answer(stored, "y.x.a.com", "system", as_claim=True) == "covered"


def test_a_catch_all_needs_the_setting_or_a_share_of_all_names():
    allowing = replace(RULE, allow_catch_all=True)
    assert answer([route("me", "*")], "*") == "catch-all"
    assert answer([route("other", "x.a.com")], "*", rule=allowing) == "admitted"
    assert answer([claim("", "*", sharedWith=["me"])], "*") == "admitted"
    assert answer([claim("", "*")], "*", rule=allowing) == "claimed"


@pytest.mark.parametrize(
    ("operator", "values", "selected"),
    [
        ("In", ["shop", "blog"], {"me"}),
        ("NotIn", ["shop"], {"other"}),
        ("Exists", None, {"me"}),
        ("DoesNotExist", None, {"other"}),
    ],
)
def test_a_selector_means_what_it_does_in_kubernetes(operator, values, selected):
    term = {"key": "team", "operator": operator, "values": values}
    stored = [claim("", "a.com", sharedWith={"namespaceSelector": {"matchExpressions": [term]}})]
    assert {
        one for one in ("me", "other") if answer(stored, "a.com", one) == "admitted"
    } == selected


@pytest.mark.parametrize(("extra", "expected"), [(0, "admitted"), (1, "covers")])
def test_a_wildcard_looks_at_a_limited_number_of_claims_that_are_not_in_force(extra, expected):
    dormant = [claim("other", f"{n}.x.a.com") for n in range(MAX_CLAIMS_BENEATH + extra)]
    assert answer([claim("me", "*.x.a.com"), *dormant], "*.a.com") == expected


@pytest.mark.parametrize(
    ("stored", "warned"),
    [
        ([claim("other", "*.a.com", sharedWith=EVERYONE)], True),
        ([claim("other", "*.a.com", openTo=EVERYONE)], True),
        ([claim("other", "*.a.com", openTo=EVERYONE), claim("me", "x.a.com")], True),
        ([claim("other", "*.a.com", sharedWith=["me"]), route("me", "x.a.com")], False),
        ([claim("", "*.a.com", sharedWith=EVERYONE), claim("other", "x.a.com")], False),
        ([claim("me", "*.a.com", sharedWith=EVERYONE), claim("other", "x.a.com")], False),
        ([OPEN_ZONE], False),
    ],
)
def test_a_name_that_only_another_namespaces_claim_admits_has_a_lender(stored, warned):
    found = verdict(knowing(stored), "me", "x.a.com")
    assert (found.admitted, found.lender("me") is not None) == (True, warned)


@pytest.mark.parametrize(("stored", "hostname", "as_route", "_"), CASES.values(), ids=CASES)
def test_a_refusal_names_no_stranger_and_no_other_name(stored, hostname, as_route, _):
    found = verdict(knowing(stored), "me", hostname)
    if not found.admitted:
        said = messages.refusal(found) + messages.conflict(found)
        rest = said.replace(f'"{hostname}"', "").replace("another", "").replace(" other", "")
        assert [word for word in ("other", "third", ".com", "000") if word in rest] == []


def test_a_contact_stays_text_and_cannot_pose_as_a_cause():
    contact = '\x1b[2J"\n (cause: taken)'
    found = verdict(knowing([claim("other", "a.com", contact=contact)]), "me", "a.com")
    said = messages.refusal(found)
    assert said.endswith(r'contact: "\x1b[2J\"\n (cause: taken)"')
    assert messages.cause_of(said) is None
    assert messages.cause_of(messages.with_cause(said, found.cause)) is Cause.CLAIMED


@pytest.mark.parametrize(
    ("stored", "blamed"),
    [
        ([route("me", "*.a.com"), route("other", "x.a.com")], {("other", "covered")}),
        ([route("me", "x.a.com"), route("other", "*.a.com")], {("other", "covers")}),
        ([route("me", "x.a.com"), route("other", "x.a.com"), ZONE], {("me", "claimed")}),
        ([route("me", "*"), route("other", "x.a.com")], {("me", "catch-all")}),
        ([route("me", "*.a.com"), claim("", "x.a.com")], {("me", "covers")}),
        ([route("other", "*.a.com"), route("me", "x.a.com"), OPEN_ZONE], set()),
    ],
)
def test_a_stored_conflict_is_blamed_on_the_side_with_no_right_or_else_the_younger(stored, blamed):
    names = {name for fact in stored for name in fact.hostnames}
    found = [conflicts_on(knowing(stored), name) for name in names]
    assert {(namespace, why.cause) for one in found for namespace, why in one.items()} == blamed
