"""Consent and lent paths at admission and in status, for teams that have only the `edit` role."""

from itertools import permutations

import pytest

from tests.support.api import eventually, retried
from tests.support.hostname_claims import CLAIMS, cause_in, claim, naming, refused_for
from tests.support.ownership import EVERYONE, selecting
from tests.support.routes import admit, ingress, new_hostname, refuse


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


def on_paths(namespace, name, host, *paths):
    written = ingress(namespace, name, host)
    (rule,) = written["spec"]["rules"]
    rule["http"] = {"paths": [rule["http"]["paths"][0] | {"path": path} for path in paths]}
    return written


def lending(namespace, host, **prefixes):
    written = claim(namespace, "api", host)
    loans = [{"prefix": f"/{key}", "sharedWith": to} for key, to in prefixes.items()]
    return written | {"spec": written["spec"] | {"paths": loans}}


@pytest.fixture
def loan(api, team):
    """The lender's client and claim, and the borrower's client and route."""
    (shop, lender), (orders, borrower), host = team(), team(), new_hostname()
    api.label(orders, team=orders)
    lent = lending(shop, host, orders=selecting(team=orders), pay={"namespaces": ["payments"]})
    admit(lender, ingress(shop, "web", host), lent)
    admit(borrower, route := naming(on_paths(orders, "api", host, "/orders"), lent))
    yield lender, lent, borrower, route
    api.delete(route)


def like(route, name, *paths):
    return on_paths(route["metadata"]["namespace"], name, route["spec"]["rules"][0]["host"], *paths)


def test_a_borrower_never_has_the_host(loan):
    _, lent, borrower, route = loan
    assert refused_for(borrower, like(route, "second", "/orders")) == "consent"
    for path in ("/", "/pay", "/order"):
        wider = like(route, "second", "/orders", path)
        message = refuse(borrower, naming(wider, lent))
        assert (cause_in(message), '"/orders"' in message, '"/pay"' in message) == (
            "path",
            True,
            False,
        )
        assert cause_in(borrower.patch(route, {"spec": wider["spec"]}).refusal()) == "path"
    for annotations, cause in (({CLAIMS: None}, "consent"), ({"example.com/x": "y"}, "path")):
        reply = borrower.patch(route, {"metadata": {"annotations": annotations}})
        assert cause_in(reply.refusal()) == cause
    assert borrower.get(route)["metadata"]["generation"] == 1
    borrower.delete(*admit(borrower, naming(like(route, "second", "/orders/v2"), lent))).stored()


def test_the_end_of_a_loan_is_reported_and_the_route_can_only_be_narrowed(api, loan):
    lender, lent, borrower, route = loan
    namespace = route["metadata"]["namespace"]
    eventually(lambda: api.get(lent)["status"].get("conflictingRoutes"), 0)
    narrower = [{"prefix": "/orders/v2", "sharedWith": {"namespaces": [namespace]}}]
    lender.patch(lent, {"spec": {"paths": narrower}}).stored()
    eventually(lambda: api.get(lent)["status"]["conflictingRoutes"], 1)
    events = f"/api/v1/namespaces/{namespace}/events"
    (event,) = eventually(lambda: api.request("GET", events).stored()["items"])
    assert 'is lent only the paths that begin with "/orders/v2"' in event["message"]
    borrower.patch(route, {"spec": like(route, "", "/orders/v2")["spec"]}).stored()
    eventually(lambda: api.get(lent)["status"]["conflictingRoutes"], 0)

    lender.delete(lent).stored()
    assert refused_for(borrower, like(route, "second", "/")) == "taken"
    assert cause_in(retried(lambda: borrower.patch(route, route)).refusal()) == "taken"
    borrower.patch(route, {"spec": like(route, "", "/orders/v2/a")["spec"]}).stored()
    admit(lender, lent)


@pytest.mark.parametrize("order", list(permutations(range(4))), ids=str)
def test_a_backup_restores_in_any_order_when_it_is_applied_twice(api, order):
    shop, blog, orders, host = api.namespace(), api.namespace(), api.namespace(), new_hostname()
    lent = lending(shop, host, orders={"namespaces": [orders]})
    lent["spec"]["sharedWith"] = {"namespaces": [blog]}
    backup = [
        lent,
        ingress(shop, "web", host),
        naming(ingress(blog, "web", host), lent),
        naming(on_paths(orders, "web", host, "/orders"), lent),
    ]
    refused = [backup[n] for n in order if not retried(lambda n=n: api.create(backup[n])).ok]
    admit(api, *refused)


def test_a_borrowers_claim_is_out_of_force_while_its_lender_is_gone(api, team):
    (shop, lender), (blog, borrower), zone = team(), team(), new_hostname()
    admit(lender, offer := claim(shop, "zone", f"*.{zone}", openTo=EVERYONE))
    assert refused_for(borrower, mine := claim(blog, "mine", f"*.b.{zone}")) == "consent"
    admit(borrower, naming(mine, offer), ingress(blog, "web", f"www.b.{zone}"))
    dropped = borrower.patch(mine, {"metadata": {"annotations": {CLAIMS: None}}})
    assert cause_in(dropped.refusal()) == "consent"
    lender.delete(offer).stored()
    api.wait_for_reason(mine, "NotInForce")
    admit(lender, offer)
    api.wait_for_reason(mine, "InForce")


def test_a_lender_cannot_take_the_other_names_of_a_route_that_names_it(team):
    (shop, lender), (blog, borrower), lent, own = team(), team(), new_hostname(), new_hostname()
    admit(lender, sharing := claim(shop, "www", lent, sharedWith=[blog]))
    both = naming(ingress(blog, "web", lent, own), sharing)
    assert refused_for(borrower, both) == "consent"
    admit(borrower, claim(blog, "own", own), both)
    reply = lender.patch(sharing, {"spec": {"hostnames": [lent, own]}})
    assert cause_in(reply.refusal()) == "claimed"


@pytest.mark.parametrize(
    ("hostname", "prefixes", "said"),
    [
        ("*.{}", ["/a"], "exact hostnames"),
        ("{}", ["/pay", "/PAYROLL"], "one prefix begins another"),
        ("{}", ["/a", "/a"], "one prefix begins another"),
        ("{}", [f"/p{n}/" for n in range(65)], "at most 64"),
        *(
            ("{}", [one], "write a path")
            for one in ("/", "/.well-known", "a", "/a//b", "/a%2f", "/a/../b")
        ),
    ],
)
def test_the_api_server_refuses_prefixes_that_could_not_be_kept_apart(
    api, hostname, prefixes, said
):
    written = claim(api.namespace(), "api", hostname.format(new_hostname()))
    written["spec"]["paths"] = [{"prefix": one, "sharedWith": EVERYONE} for one in prefixes]
    reply = api.create(written)
    assert (reply.code, said in reply.message, api.get(written)) == (422, True, None)


def test_a_claim_may_have_as_many_and_as_long_prefixes_as_the_limits_say(api):
    prefixes = {f"{'a' * 124}{n:02}/": {"namespaces": ["a"]} for n in range(64)}
    assert admit(api, lending(api.namespace(), new_hostname(), **prefixes))
