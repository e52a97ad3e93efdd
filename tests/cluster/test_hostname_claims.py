"""What HostnameClaims and ClusterHostnameClaims let a team do, at admission."""

from contextlib import ExitStack

import pytest

from tests.support import objects
from tests.support.api import Api, eventually, retried
from tests.support.hostname_claims import cause_in, claim, refused_for
from tests.support.ownership import EVERYONE, selecting
from tests.support.replicas import metric
from tests.support.routes import MAX_HOSTNAMES, admit, ingress, new_hostname, refuse, with_hostnames


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


@pytest.fixture
def zone():
    return new_hostname()


@pytest.fixture
def team(box, api):
    """Makes a namespace, and the client of a user who has only the `edit` role there."""
    with ExitStack() as clients:

        def make():
            namespace, user = api.namespace(), objects.unique("user")
            bind = ("kubectl", "create", "rolebinding", "edit", "--clusterrole=edit")
            box.run(*bind, f"--user={user}", f"-n={namespace}")
            client = clients.enter_context(Api(api.environment, user))
            eventually(lambda: client.create(claim(namespace, "probe", "probe.invalid"), True).ok)
            return namespace, client

        yield make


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
    reply = retried(lambda: new.create(successor))
    (warning,) = reply.warnings
    assert (reply.ok, 'may receive its requests; contact: "#shop"' in warning) == (True, True)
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
    admit(owner, web, claim(payments, "api", f"api.{zone}", sharedWith=[partner]))
    admit(guest, ingress(partner, "api", f"api.{zone}"))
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


def test_a_claim_on_all_names_allows_no_other_domain_and_warns_of_what_is_stored(api, zone):
    ns = api.namespace()
    admit(api, ingress(ns, "web", f"www.{zone}"))
    closed = claim("", ns, f"*.{zone}")
    eventually(lambda: f"Ingress {ns}/web" in "".join(api.create(closed, dry_run=True).warnings))
    assert api.create(claim("", ns, f"*.{zone}", sharedWith=[ns]), dry_run=True).warnings == []

    admit(api, everything := claim("", "all", "*"), claim("", ns, f"*.{zone}", openTo=EVERYONE))
    try:
        assert refused_for(api, ingress(ns, "other", new_hostname())) == "claimed"
        admit(api, ingress(ns, "inside", f"shop.{zone}"))
    finally:
        api.delete(everything).stored()


def test_an_exemption_seizes_no_name(api, zone):
    admit(api, ingress(api.namespace(), "web", zone), ingress("kube-system", "exempt", zone))
    assert refused_for(api, claim("kube-system", "exempt", zone)) == "taken"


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
