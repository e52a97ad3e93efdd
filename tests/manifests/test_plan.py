"""The plan of an audit, on clusters that are made in memory."""

from collections import Counter
from copy import deepcopy
from itertools import product
from random import Random

import pytest

from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.plan import make_plan
from claimkeeper.manifests.judge.routes import route_findings
from claimkeeper.manifests.live.cluster import Listing
from claimkeeper.manifests.read.schema import model_faults
from claimkeeper.manifests.text.findings import Severity
from claimkeeper.rules.routes.claims import CLAIM_SOURCES
from claimkeeper.rules.routes.names import is_wildcard, within
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.specs import ClusterHostnameClaimSpec
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, Tenancy
from tests.manifests.checking import labelled
from tests.manifests.test_lending import on_path
from tests.support.hostname_claims import CLAIMS, claim, naming
from tests.support.routes import ingress

RULE = RouteRule()
KEYS = {one.kind: one.key for one in CLAIM_SOURCES}
API, WWW = "api.example.com", "www.example.com"


def stored(bodies, rule=RULE):
    """Each is older than the next."""
    inventory = Inventory(Tenancy(), route_rule=rule, for_plan=True)
    listing = Listing(inventory)
    for age, body in enumerate(deepcopy(bodies)):
        body["metadata"].setdefault("creationTimestamp", f"{age:09}")
        listing.read(KEYS.get(body["kind"], body["kind"]), body)
    inventory.lay_over(listing.stored(), ())
    return inventory


def audit(bodies, rule=RULE):
    """The routes in conflict with their hostnames, and the claims that are out of force."""
    findings = list(route_findings(stored(bodies, rule), HeldNames(rule)))
    return tuple(
        {(one.about.name, one.hostname) for one in findings if one.severity is severity}
        for severity in (Severity.ERROR, Severity.WARNING)
    )


def plan_of(*bodies):
    return make_plan(stored(bodies), RULE)


def applied(bodies, plan):
    named = {record.name: ",".join(claims) for record, claims in plan.annotations.items()}
    bodies = deepcopy(bodies)
    for meta in (one["metadata"] for one in bodies if one["metadata"]["name"] in named):
        meta["annotations"] = {CLAIMS: named[meta["name"]]}
    return [*bodies, *plan.claims]


def left(plan, which=lambda _: True):
    return {
        (record.name, name)
        for one in filter(which, plan.decisions)
        for record, names in one.routes.items()
        for name in names
    }


def without(bodies, entries):
    bodies = deepcopy(bodies)
    for one in (one for one in bodies if one["kind"] == "Ingress"):
        name, rules = one["metadata"]["name"], one["spec"]["rules"]
        rules[:] = (rule for rule in rules if (name, rule["host"]) not in entries)
    return [one for one in bodies if one["spec"].get("rules") != []]


def use(namespace, hostname, path="/"):
    return on_path(ingress(namespace, namespace, hostname), path)


@pytest.mark.parametrize(
    ("older", "newer", "is_meant"),
    [
        (("shop-blue", "/"), ("shop-green", "/"), True),
        (("shop", "/"), ("shop-canary", "/"), True),
        (("shop-blue", "/"), ("blog-green", "/"), False),
        (("prod", "/"), ("preview", "/"), False),
        (("edge", "/"), ("team-orders", "/v1/orders"), True),
        (("edge", "/"), ("payments", "/pay"), True),
        (("edge", "/"), ("orders", "/login"), False),
        (("edge", "/"), ("orders", "/orders/login"), False),
        (("left", "/a"), ("right", "/b"), True),
        (("left", "/a"), ("right", "/a/right"), False),
        (("left", "/Payroll"), ("pay", "/pay"), False),
        (("left", "/a"), ("right", "/"), False),
        (("left", "/a"), ("right", "/.well-known"), False),
        (("kube-system", "/"), ("orders", "/orders"), False),
    ],
)
def test_a_second_use_is_made_legal_only_if_it_looks_meant(older, newer, is_meant):
    bodies = [use(older[0], API, older[1]), use(newer[0], API, newer[1])]
    plan, wrong = plan_of(*bodies), set() if is_meant else {(newer[0], API)}
    assert (audit(applied(bodies, plan))[0], left(plan)) == (wrong, wrong)
    assert all(one.is_suspect for one in plan.decisions)


def test_versions_of_one_name_in_two_tenants_are_strangers():
    tenants = [labelled(one, **{DEFAULT_TENANT_LABEL: one}) for one in ("shop", "shop-green")]
    plan = plan_of(*tenants, use("shop", WWW), use("shop-green", WWW))
    assert (plan.claims, left(plan)) == ([], {("shop-green", WWW)})


def test_of_two_strangers_of_one_age_neither_becomes_the_lender():
    bodies = [use("evil", API), use("gateway", API), use("pay", API, "/pay")]
    for one in bodies:
        one["metadata"]["creationTimestamp"] = "0"
    assert plan_of(*bodies).claims == []
    assert len(plan_of(*bodies[1:]).claims) == 1


def test_a_holder_s_own_wildcard_is_claimed_with_the_name_beneath_it():
    bodies = [ingress("edge", "all", "*.example.com"), use("edge", API), use("pay", API, "/pay")]
    plan = plan_of(*bodies)
    assert (audit(applied(bodies, plan)), plan.decisions) == ((set(), set()), [])


def test_a_route_that_rests_on_another_s_claim_is_annotated_for_its_next_creation():
    lender = claim("shop", "www", WWW, sharedWith=["blog"])
    plan = plan_of(lender, use("shop", WWW), use("blog", WWW))
    assert {one.name: named for one, named in plan.annotations.items()} == {"blog": ["shop/www"]}
    # The lender could then take the route's other name, so the webhook would refuse that.
    assert plan_of(lender, ingress("blog", "two", WWW, "blog.example.org")).annotations == {}


@pytest.mark.parametrize("hijacked", [API, "*.example.com"])
def test_accepting_one_marked_use_accepts_no_other(hijacked):
    bodies = [use("edge", API), use("docs", API), ingress("evil", "evil", hijacked)]
    plan = plan_of(*bodies)
    (meant,) = (one for one in plan.decisions if "docs" in {r.name for r in one.routes})
    assert audit([*applied(bodies, plan), *meant.claims])[0] == {("evil", hijacked)}


def test_each_namespace_s_catch_alls_are_a_decision_of_their_own():
    plan = plan_of(ingress("platform", "default"), ingress("evil", "any"))
    assert [[route.name for route in one.routes] for one in plan.decisions] == [
        ["default"],
        ["any"],
    ]


def test_a_host_with_more_borrowers_than_one_claim_holds_gets_several():
    bodies = [use(f"n{number}", API, f"/p{number:03}") for number in range(70)]
    plan = plan_of(*bodies)
    assert [len(one["spec"]["paths"]) for one in plan.claims] == [64, 6]
    assert audit(applied(bodies, plan)) == (set(), set())


NAMESPACES = ("shop", "shop-blue", "shop-green", "orders", "pay", "evil", "kube-system")
NAMES = (
    *("*.example.com", "*.shop.example.com", "*.pr.example.com", API, API, API, WWW, WWW),
    *("a.shop.example.com", "b.shop.example.com", "shop.example.com"),
    *("orders.pr.example.com", "pay.pr.example.com"),
)
PATHS = ("/", "/", "/", "/orders", "/pay", "/pay/x", "/login")


def any_cluster(rng):
    bodies = []
    for number in range(rng.choice([0, 0, 1, 2])):
        name, others = rng.choice(NAMES), rng.sample(NAMESPACES, 2)
        loan = {"paths": [{"prefix": "/pay", "sharedWith": {"namespaces": others}}]}
        terms = [{}, {"sharedWith": others}, {"openTo": others} if "*" in name else loan]
        owner = rng.choice([None, *NAMESPACES[:3]])
        bodies.append(claim(owner, f"c{number}", name, **rng.choice(terms)))
    claims = list(bodies)
    for number in range(rng.randint(2, 9)):
        names = dict.fromkeys(rng.choices(NAMES, k=rng.choice([1, 1, 1, 2])))
        body = on_path(ingress(rng.choice(NAMESPACES), f"r{number}", *names), rng.choice(PATHS))
        bodies.append(naming(body, rng.choice(claims)) if claims and rng.random() < 0.2 else body)
    return bodies


def uses_in(bodies):
    for one in (one for one in bodies if one["kind"] == "Ingress"):
        for rule in one["spec"]["rules"]:
            path = rule["http"]["paths"][0]["path"]
            yield one["metadata"]["namespace"], one["metadata"]["name"], rule["host"], path


def assert_no_gain_at_another_s_cost(bodies, plan):
    uses = [one for one in uses_in(bodies) if one[0] not in RULE.exempt]
    for spec in (one["spec"] for one in plan.claims):
        assert model_faults(ClusterHostnameClaimSpec, spec) == []
        members = spec.get("sharedWith", {}).get("namespaces", ())
        for name, member in product(spec["hostnames"], members):
            others = {
                one
                for one, route, host, _ in uses
                if within(host, name) and (route, host) not in left(plan)
            } - {member}
            on_it = [
                one
                for one in bodies
                if one["kind"] == "Ingress" and one["metadata"]["namespace"] == member
            ]
            has_all = any(
                host == name
                and (path == "/" or any("*" in r["host"] for r in one["spec"]["rules"]))
                for one in on_it
                for _, _, host, path in uses_in([one])
            )
            assert has_all or (is_wildcard(name) and not others), (name, member)
        for name, loan in product(spec["hostnames"], spec.get("paths", ())):
            for borrower in loan["sharedWith"]["namespaces"]:
                assert (borrower, name, loan["prefix"]) in {(n, h, p) for n, _, h, p in uses}


@pytest.mark.slow
def test_following_the_plan_leaves_a_clean_audit_and_applying_it_clears_no_marked_route():
    rng, seen = Random(0), Counter()
    for _ in range(600):
        bodies = any_cluster(rng)
        plan, (wrong, void) = plan_of(*bodies), audit(bodies)
        after = applied(bodies, plan)
        assert audit(without(after, left(plan))) == (set(), void), bodies
        assert_no_gain_at_another_s_cost(bodies, plan)

        marked = left(plan, lambda one: one.is_suspect)
        assert marked & wrong <= audit(after)[0], bodies
        fallbacks = left(plan) - marked
        assert audit(after)[0] - wrong <= fallbacks | marked, bodies
        # A fallback route may also stay where it is, if that namespace becomes exempt.
        owners = {one for one, route, host, _ in uses_in(bodies) if (route, host) in fallbacks}
        exempting = RouteRule(RULE.exempt | owners)
        assert audit(without(after, marked), exempting)[0] == set(), bodies
        for terms in ("sharedWith", "paths", "openTo"):
            seen[terms] += any(terms in one["spec"] for one in plan.claims)
        seen.update(marked=bool(marked), fallback=bool(fallbacks), named=bool(plan.annotations))

        # Accepting every marked use, and planning again for the annotations, ends those too.
        accepted = [*after, *(one for change in plan.decisions for one in change.claims)]
        accepted = without(accepted, left(plan, lambda one: not one.claims))
        # But a route with two names may be refused any write while it names a namespace's claim.
        names = Counter(route for _, route, _, _ in uses_in(bodies))
        still, _ = audit(applied(accepted, plan_of(*accepted)))
        assert all(names[route] > 1 for route, _ in still), bodies
        seen["accepted"] += bool(marked) and not still
    assert min(seen.values()) > 0, seen
