"""What HostnameClaims and ClusterHostnameClaims let a team do, at admission."""

import pytest

from tests.support.api import eventually, retried
from tests.support.hostname_claims import CLAIMS, cause_in, claim, naming, refused_for
from tests.support.ownership import EVERYONE, selecting
from tests.support.replicas import metric
from tests.support.routes import MAX_HOSTNAMES, admit, ingress, new_hostname, refuse, with_hostnames


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


@pytest.fixture
def zone():
    return new_hostname()


def test_a_claim_keeps_a_name_between_deployments_and_says_whom_to_ask(team, zone):
    (shop, owner), (blog, rival) = team(), team()
    admit(owner, claim(shop, "www", zone, contact="#shop-oncall"), web := ingress(shop, "a", zone))
    owner.delete(web).stored()
    message = refuse(rival, ingress(blog, "web", zone))
    assert ('contact: "#shop-oncall"' in message, shop in message) == (True, False)
    assert refused_for(rival, claim(blog, "www", zone)) == "claimed"
    admit(owner, ingress(shop, "renamed", zone))


def test_a_name_is_shared_and_then_moved_with_no_administrator(team, zone):
    (shop, old), (blog, new) = team(), team()
    admit(old, web := ingress(shop, "web", zone))
    assert refused_for(new, successor := ingress(blog, "web", zone)) == "taken"
    admit(old, sharing := claim(shop, "www", zone, sharedWith=[blog], contact="#shop"))
    message = refuse(new, successor)
    assert (cause_in(message), 'contact: "#shop"' in message) == ("consent", True)
    assert f"{CLAIMS}: {shop}/www" in message
    assert retried(lambda: new.create(naming(successor, sharing))).warnings == []
    old.delete(web).stored()
    old.delete(sharing).stored()
    assert refused_for(old, web) == "taken"
    admit(new, claim(blog, "www", zone))


def test_a_team_is_given_a_zone_by_label_and_shares_a_part_of_it(api, team, zone):
    (payments, owner), (partner, guest) = team(), team()
    given = claim("", payments, f"*.{zone}", sharedWith=selecting(team=payments))
    assert owner.create(given).code == 403
    admit(api, given)
    assert refused_for(owner, web := ingress(payments, "web", f"*.{zone}")) == "claimed"
    api.label(payments, team=payments)
    admit(owner, web, part := claim(payments, "api", f"api.{zone}", sharedWith=[partner]))
    admit(guest, naming(ingress(partner, "api", f"api.{zone}"), part))
    assert refused_for(guest, ingress(partner, "other", f"www.{zone}")) == "claimed"

    api.label(payments, team=None)
    assert refused_for(owner, ingress(payments, "later", f"later.{zone}")) == "claimed"
    assert owner.get(web)
    # Without the claim, the routes that stay are no stored conflict.
    api.delete(given).stored()


def test_an_open_zone_gives_each_name_to_the_first_who_asks(api, team, zone):
    (first, early), (second, late) = team(), team()
    admit(api, claim("", first, f"*.{zone}", openTo=EVERYONE))
    assert retried(lambda: early.create(ingress(first, "web", f"a.{zone}"))).warnings == []
    assert refused_for(late, ingress(second, "web", f"a.{zone}")) == "taken"
    assert refused_for(late, ingress(second, "web", f"*.{zone}")) == "claimed"
    admit(late, ingress(second, "web", f"b.{zone}"))


def test_members_of_a_zone_keep_each_other_out(api, team, zone):
    (prod, first), (preview, second) = team(), team()
    admit(api, claim("", prod, f"*.{zone}", sharedWith=[prod, preview]))
    admit(first, ingress(prod, "web", f"www.{zone}"), claim(prod, "kept", f"*.api.{zone}"))
    for name, cause in {"www": "taken", "v1.api": "claimed", "*": "covers"}.items():
        assert refused_for(second, ingress(preview, "web", f"{name}.{zone}")) == cause
        assert refused_for(second, claim(preview, "web", f"{name}.{zone}")) == cause
    admit(second, ingress(preview, "web", f"pr-1.{zone}"))
    admit(first, sharing := claim(prod, "www", f"www.{zone}", sharedWith=[preview]))
    admit(second, naming(ingress(preview, "green", f"www.{zone}"), sharing))


def test_a_zones_wildcard_may_not_lie_over_another_teams_zone(api, team, zone):
    (outer, client), inner = team(), api.namespace()
    admit(api, claim("", outer, f"*.{zone}", sharedWith=[outer]))
    admit(api, carved := claim("", inner, f"*.pay.{zone}", sharedWith=[inner]))
    assert refused_for(client, fallback := ingress(outer, "all", f"*.{zone}")) == "covers"
    api.delete(carved).stored()
    admit(client, fallback)


def test_one_claim_gives_every_namespace_its_own_name_and_no_other(api, team, zone):
    (one, client), other = team(), api.namespace()
    admit(api, claim("", one, f"*.{zone}", openTo=EVERYONE | {"ownNameOnly": True}))
    admit(client, ingress(one, "web", f"{one}.{zone}", f"*.{one}.{zone}"))
    message = refuse(client, ingress(one, "theirs", f"{other}.{zone}"))
    assert (cause_in(message), f'choose "{one}.{zone}"' in message) == ("claimed", True)


def test_a_wildcard_on_a_public_suffix_needs_the_clusters_word(api, team):
    ns, client = team()
    wildcard = f"*.{ns}"
    for name in ("*.org", "*.co.uk", wildcard):
        assert refused_for(client, claim(ns, "all", name)) == "public-suffix"
        assert refused_for(client, ingress(ns, "all", name)) == "public-suffix"
    admit(api, claim("", ns, wildcard, sharedWith=[ns]))
    admit(client, ingress(ns, "all", wildcard))


def test_a_chain_of_claims_ends_at_eight(team, zone):
    ns, client = team()
    *nested, ninth = (claim(ns, f"c{n}", f"*.{'x.' * n}{zone}") for n in reversed(range(9)))
    admit(client, *nested)
    assert refused_for(client, ninth) == "limit"


@pytest.mark.parametrize(
    ("terms", "key"),
    [
        ({"namespaceSelector": {"matchLabel": {"team": "a"}}}, "matchLabel"),
        ({"namespaceSelector": {"matchLabels": {"team": None}}}, "matchLabels.team"),
        ({"namespaceSelector": {"matchLabels": {"team": None, "env": "a"}}}, "matchLabels.team"),
        ({"namespaceSelector": {"matchLabels": {}}}, "matchLabels"),
        ({"namespaceSelector": {"matchLabels": None}}, "matchLabels"),
        ({"namespaceSelector": {"matchExpressions": []}}, "matchExpressions"),
        (
            {
                "namespaceSelector": {
                    "matchExpressions": [{"key": "a", "operator": "Exists", "value": "b"}]
                }
            },
            "0.value",
        ),
        ({"namespaceSelector": {}, "ownNameonly": True}, "ownNameonly"),
        ({"namespaceSelector": {}, "ownNameOnly": None}, "ownNameOnly"),
    ],
)
def test_a_selector_that_would_select_more_than_it_says_is_refused(api, zone, terms, key):
    """This client asks for no field validation, so the API server itself refuses no key."""
    ns = api.namespace()
    for written in (
        claim(ns, "zone", f"*.{zone}", openTo=terms),
        claim("", ns, zone, sharedWith=terms),
        claim(ns, "api", zone)
        | {"spec": {"hostnames": [zone], "paths": [{"prefix": "/a", "sharedWith": terms}]}},
    ):
        assert key in refuse(api, written)
    admit(api, stored := claim(ns, "zone", f"*.{zone}", openTo=selecting(team="a")))
    emptied = {"spec": {"openTo": selecting(team=None)}}
    assert "matchLabels has no term" in api.patch(stored, emptied).refusal()


def test_a_claim_on_all_names_allows_no_other_domain_and_lists_no_route(api, zone):
    ns = api.namespace()
    admit(api, ingress(ns, "web", f"www.{zone}"))
    reply = retried(lambda: api.create(claim("", ns, f"*.{zone}"), dry_run=True))
    assert (reply.ok, reply.warnings) == (True, [])

    admit(api, everything := claim("", "all", "*"), claim("", ns, f"*.{zone}", openTo=EVERYONE))
    try:
        assert refused_for(api, ingress(ns, "other", new_hostname())) == "claimed"
        admit(api, ingress(ns, "inside", f"shop.{zone}"))
    finally:
        api.delete(everything).stored()


def test_an_exemption_seizes_no_name(api, zone):
    admit(api, ingress(api.namespace(), "web", zone), ingress("kube-system", "exempt", zone))
    assert refused_for(api, claim("kube-system", "exempt", zone)) == "taken"


def test_an_exempt_namespace_holds_its_exact_names_until_a_claim_gives_them(api, team, zone):
    ns, client = team()
    admit(api, ingress("kube-system", ns, f"grafana.{zone}", f"*.{zone}"))
    web = ingress(ns, "web", f"grafana.{zone}")
    eventually(lambda: client.create(web, dry_run=True).code, 400)
    assert refused_for(client, web) == "taken"
    admit(client, ingress(ns, "other", f"shop.{zone}"))
    admit(api, claim("", ns, f"grafana.{zone}", sharedWith=[ns]))
    admit(client, web)


def test_a_namespace_stores_a_limited_number_of_hostnames_in_routes_and_claims(box, api, zone):
    ns, names = api.namespace(), [f"n{n}.{zone}" for n in range(MAX_HOSTNAMES // 2)]
    sharing = claim(ns, "www", zone, sharedWith=["a", "b"])
    admit(api, first := ingress(ns, "first", *names), ingress(ns, "second", *names[3:]), sharing)
    for pod in box.node.replicas:
        largest = "claimkeeper_route_hostnames_largest_namespace"
        eventually(lambda pod=pod, largest=largest: metric(pod, largest), MAX_HOSTNAMES)
        assert metric(pod, "claimkeeper_route_hostnames_limit") == MAX_HOSTNAMES

    assert f"routes.maxHostnamesPerNamespace is {MAX_HOSTNAMES}" in refuse(
        api, ingress(ns, "more", zone)
    )
    wider = {"spec": {"sharedWith": {"namespaces": ["a", "b", "c"]}}}
    assert cause_in(api.patch(sharing, wider).refusal()) == "limit"
    api.patch(first, with_hostnames(first, zone, *names[1:])).stored()
    admit(api, ingress(api.namespace(), "bystander", new_hostname()))
