"""Each row of the route rule's table, both ways. The writer is always the namespace `me`."""

from dataclasses import replace

import pytest

from claimkeeper.rules.routes import messages
from claimkeeper.rules.routes.rivals import MAX_LOOKS
from claimkeeper.rules.routes.verdict import Cause, conflicts_on, verdict
from tests.rules.judging import RULE, answer, knowing
from tests.support.ownership import EVERYONE, claim, route, selecting

ZONE = claim("", "*.a.com", sharedWith=["other"])
OPEN_ZONE = claim("", "*.a.com", sharedWith=["other"], openTo=EVERYONE)
SHARED_ZONE = claim("", "*.a.com", sharedWith=["me", "other"])
MY_OPEN_ZONE = claim("", "*.a.com", sharedWith=["me"], openTo=EVERYONE)
OWN_NAMES = claim("", "*.a.com", openTo=EVERYONE | {"ownNameOnly": True})
# What is stored, the name, and the answers to a route and to a claim.
CASES = {
    "free": ([], "x.a.com", "admitted", "admitted"),
    "own in an old conflict": (
        [route("other", "x.a.com"), route("me", "x.a.com")],
        *("x.a.com", "admitted", "taken"),
    ),
    "own in a lost zone": ([ZONE, route("me", "x.a.com")], "x.a.com", "admitted", "claimed"),
    "another in a lost zone": ([ZONE, route("me", "x.a.com")], "y.a.com", "claimed", "claimed"),
    "a member needs consent": (
        [claim("other", "*.a.com", sharedWith=["me"])],
        *("x.a.com", "consent", "consent"),
    ),
    "members come first or not at all": (
        [SHARED_ZONE, route("other", "x.a.com")],
        *("x.a.com", "taken", "taken"),
    ),
    "a member's claim keeps the others out": (
        [SHARED_ZONE, claim("other", "x.a.com")],
        *("x.a.com", "claimed", "claimed"),
    ),
    "a zone's owner has no way past a nearer claim": (
        [claim("me", "*.a.com", openTo=EVERYONE), claim("other", "*.x.a.com")],
        *("y.x.a.com", "claimed", "claimed"),
    ),
    "a listed name is shared": (
        [claim("", "x.a.com", sharedWith=["me", "other"]), route("other", "x.a.com")],
        *("x.a.com", "admitted", "admitted"),
    ),
    "a member's claim on a listed name only adds to it": (
        [claim("", "x.a.com", sharedWith=["me", "other"]), claim("other", "x.a.com")],
        *("x.a.com", "admitted", "claimed"),
    ),
    "a listed wildcard is shared": (
        [SHARED_ZONE, route("other", "*.a.com")],
        *("*.a.com", "admitted", "admitted"),
    ),
    "a listed wildcard over a fellow member's route": (
        [SHARED_ZONE, route("other", "x.a.com")],
        *("*.a.com", "covers", "covers"),
    ),
    "a listed wildcard over a fellow member's claim": (
        [SHARED_ZONE, claim("other", "x.a.com")],
        *("*.a.com", "covers", "covers"),
    ),
    "under a fellow member's listed wildcard": (
        [SHARED_ZONE, route("other", "*.a.com")],
        *("x.a.com", "covered", "covered"),
    ),
    "a listed wildcard over a name that is listed for both": (
        [SHARED_ZONE, claim("other", "x.a.com", sharedWith=["me"]), route("other", "x.a.com")],
        *("*.a.com", "admitted", "admitted"),
    ),
    "a listed wildcard over those to whom it is open": (
        [MY_OPEN_ZONE, route("other", "x.a.com"), claim("third", "y.a.com")],
        *("*.a.com", "admitted", "admitted"),
    ),
    "a listed wildcard over my borrowers": (
        [claim("me", "*.a.com", sharedWith=["other"]), route("other", "x.a.com")],
        *("*.a.com", "admitted", "admitted"),
    ),
    "a listed wildcard over another team's zone": (
        [MY_OPEN_ZONE, claim("", "*.x.a.com", sharedWith=["other"])],
        *("*.a.com", "covers", "covers"),
    ),
    "a listed wildcard over my inner zone": (
        [MY_OPEN_ZONE, claim("", "*.x.a.com", sharedWith=["me", "other"])],
        *("*.a.com", "admitted", "admitted"),
    ),
    "a listed wildcard over a fellow member of my inner zone": (
        [
            MY_OPEN_ZONE,
            claim("", "*.x.a.com", sharedWith=["me", "other"]),
            route("other", "y.x.a.com"),
        ],
        *("*.a.com", "covers", "covers"),
    ),
    "in an inner zone, under a fellow member's outer wildcard": (
        [
            SHARED_ZONE,
            claim("", "*.x.a.com", sharedWith=["me", "other"]),
            route("other", "*.a.com"),
        ],
        *("y.x.a.com", "covered", "covered"),
    ),
    "in an inner zone, under a stranger's outer wildcard": (
        [SHARED_ZONE, claim("", "*.x.a.com", sharedWith=["me"]), route("other", "*.a.com")],
        *("y.x.a.com", "admitted", "admitted"),
    ),
    "a route that the zone does not admit is in nobody's way": (
        [SHARED_ZONE, route("third", "x.a.com", "*.x.a.com", "z.y.a.com")],
        *("x.a.com", "admitted", "admitted"),
    ),
    "nor is it under a wildcard": (
        [SHARED_ZONE, route("third", "z.y.a.com")],
        *("*.y.a.com", "admitted", "admitted"),
    ),
    "nor is a claim that is not in force": (
        [SHARED_ZONE, claim("third", "x.a.com")],
        *("x.a.com", "admitted", "admitted"),
    ),
    "my own name": ([OWN_NAMES], "me.a.com", "admitted", "admitted"),
    "beneath my own name": ([OWN_NAMES], "*.x.me.a.com", "admitted", "admitted"),
    "all beneath my own name": ([OWN_NAMES], "*.me.a.com", "admitted", "admitted"),
    "another's own name": ([OWN_NAMES], "me.other.a.com", "claimed", "claimed"),
    "a name that ends as my own does": ([OWN_NAMES], "name.a.com", "claimed", "claimed"),
    "a public suffix": ([], "*.co.uk", "public-suffix", "public-suffix"),
    "any single label": ([], "*.internal", "public-suffix", "public-suffix"),
    "a public suffix in punycode": ([], "*.xn--55qx5d.cn", "public-suffix", "public-suffix"),
    "beneath a public suffix": ([], "*.a.co.uk", "admitted", "admitted"),
    "a private suffix": ([], "*.github.io", "admitted", "admitted"),
    "a public suffix in an open zone": (
        [claim("", "*", openTo=EVERYONE)],
        *("*.org", "public-suffix", "public-suffix"),
    ),
    "a public suffix that the cluster lists": (
        [claim("", "*.internal", sharedWith=["me"])],
        *("*.internal", "admitted", "admitted"),
    ),
    "a public suffix that only I list": (
        [claim("me", "*.org")],
        *("*.org", "public-suffix", "public-suffix"),
    ),
    "an exempt namespace's name": ([route("system", "x.a.com")], "x.a.com", "taken", "taken"),
    "an exempt namespace's name in my zone": (
        [SHARED_ZONE, route("system", "x.a.com")],
        *("x.a.com", "taken", "taken"),
    ),
    "an exempt namespace's name that a claim gives me": (
        [claim("", "x.a.com", sharedWith=["me"]), route("system", "x.a.com")],
        *("x.a.com", "admitted", "admitted"),
    ),
    "an exempt namespace's wildcards": (
        [route("system", "*", "*.a.com", "*.x.a.com", "*.y.x.a.com")],
        *("*.x.a.com", "admitted", "admitted"),
    ),
    "an exempt namespace's solver and records": (
        [route("system", "x.a.com", solver=True), route("system", "x.a.com", unserved={"x.a.com"})],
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
        *("x.a.com", "consent", "claimed"),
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
        *("x.a.com", "consent", "claimed"),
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
    "over an exempt route": ([route("system", "x.a.com")], "*.a.com", "covers", "covers"),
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
    assert answer(stored, route("me", hostname)) == as_route
    assert answer(stored, claim("me", hostname)) == as_claim


def test_an_exempt_namespace_may_use_any_name_and_seize_none():
    stored = [route("other", "*.a.com"), route("system", "*.x.a.com")]
    assert answer(stored, route("system", "y.x.a.com")) == "admitted"
    assert answer(stored, claim("system", "y.x.a.com")) == "covered"


def test_a_catch_all_needs_the_setting_or_a_share_of_all_names():
    allowing = replace(RULE, allow_catch_all=True)
    assert answer([route("me", "*")], route("me", "*")) == "catch-all"
    assert answer([route("other", "x.a.com")], route("me", "*"), rule=allowing) == "admitted"
    assert answer([claim("", "*", sharedWith=["me"])], route("me", "*")) == "admitted"
    assert answer([claim("", "*")], route("me", "*"), rule=allowing) == "claimed"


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
        one for one in ("me", "other") if answer(stored, route(one, "a.com")) == "admitted"
    } == selected


@pytest.mark.parametrize(("extra", "expected"), [(0, "admitted"), (1, "limit")])
def test_one_write_looks_at_a_limited_number_of_names_that_are_not_in_its_way(extra, expected):
    names = [f"{n}.{'xy'[n % 2]}.a.com" for n in range(MAX_LOOKS + extra)]
    writer = route("me", "*.x.a.com", "*.y.a.com")
    assert answer([SHARED_ZONE, route("third", *names)], writer) == expected


def test_a_listed_wildcard_passes_over_a_tenant_of_any_size():
    tenant = route("third", *(f"{n}.a.com" for n in range(2 * MAX_LOOKS)))
    assert answer([MY_OPEN_ZONE, tenant], route("me", "*.a.com")) == "admitted"


@pytest.mark.parametrize("order", [1, -1], ids=["inward", "outward"])
@pytest.mark.parametrize("zone", [[], [claim("", "*.com", sharedWith=["me"])]])
def test_a_chain_has_at_most_eight_claims(order, zone):
    nested = [claim("me", f"*.{'x.' * depth}a.com") for depth in range(9 - len(zone))][::order]
    assert answer(zone + nested[:-2], nested[-2]) == "admitted"
    assert answer(zone + nested[:-1], nested[-1]) == "limit"
    assert answer(zone + nested, route("me", f"y.{'x.' * 9}a.com")) == "admitted"


def test_a_refusal_in_a_zone_of_own_names_gives_that_name():
    found = verdict(knowing([OWN_NAMES]), route("me", "x.a.com"), "x.a.com")
    assert 'choose "me.a.com" or a name beneath it' in messages.refusal(found)


@pytest.mark.parametrize(("stored", "hostname", "as_route", "_"), CASES.values(), ids=CASES)
def test_a_refusal_names_no_stranger_and_no_other_name(stored, hostname, as_route, _):
    found = verdict(knowing(stored), route("me", hostname), hostname)
    if not found.admitted and not found.lenders:
        said = messages.refusal(found) + messages.conflict(found)
        said = said.replace('"me.a.com"', "")
        rest = said.replace(f'"{hostname}"', "").replace("another", "").replace(" other", "")
        assert [word for word in ("other", "third", ".com", "000") if word in rest] == []


def test_a_contact_stays_text_and_cannot_pose_as_a_cause():
    contact = '\x1b[2J"\n (cause: taken)'
    found = verdict(
        knowing([claim("other", "a.com", contact=contact)]), route("me", "a.com"), "a.com"
    )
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
        ([route("me", "x.a.com"), route("other", "x.a.com"), SHARED_ZONE], {("other", "taken")}),
        ([route("me", "x.a.com"), route("other", "*.a.com"), SHARED_ZONE], {("other", "covers")}),
        ([route("me", "*.a.com"), MY_OPEN_ZONE, claim("", "*.x.a.com")], {("me", "covers")}),
        ([route("me", "x.a.com"), claim("other", "x.a.com", sharedWith=["me"])], set()),
        ([route("system", "x.a.com"), route("me", "x.a.com")], {("me", "taken")}),
        ([route("me", "*.org")], {("me", "public-suffix")}),
    ],
)
def test_a_stored_conflict_is_blamed_on_the_side_with_no_right_or_else_the_younger(stored, blamed):
    names = {name for fact in stored for name in fact.hostnames}
    found = [conflicts_on(knowing(stored), name) for name in names]
    assert {(namespace, why.cause) for one in found for namespace, why in one.items()} == blamed
