"""examples/policies/domain-suffixes.yaml, which the API server evaluates beside claimkeeper."""

import pytest

from tests.chart.helm import ROOT
from tests.support import objects, routes
from tests.support.api import eventually
from tests.support.objects import DOMAIN
from tests.support.routes import ROUTE_KINDS, route

pytestmark = pytest.mark.core
every_kind = pytest.mark.parametrize("kind", [*ROUTE_KINDS, DOMAIN])


def asking(kind, namespace, hostname, name="new"):
    if kind == DOMAIN:
        return objects.domain(namespace, name, hostname)
    return route(kind, namespace, name, hostname)


@pytest.fixture(scope="module")
def shop(box, api):
    """A namespace under the policy, with objects from before it."""
    policy = f"-f={ROOT / 'examples/policies/domain-suffixes.yaml'}"
    routes.install_crds(api)
    shop = api.namespace(objects.unique("tenant"))
    api.store(*(asking(kind, shop, "old.test", "old") for kind in ROUTE_KINDS))
    box.run("kubectl", "apply", policy)
    try:
        suffixes = "example.com/domain-suffixes=shop.example.com, Shop.Example.org"
        box.run("kubectl", "annotate", "namespace", shop, suffixes)
        eventually(lambda: api.create(asking(DOMAIN, shop, "a.test"), dry_run=True).code, 403)
        yield shop
    finally:
        box.run("kubectl", "delete", policy)
        names = [routes.crd(kind)["metadata"]["name"] for kind in routes.GATEWAY_KINDS]
        box.run("kubectl", "delete", "crd", *names)


@every_kind
def test_a_namespace_may_use_its_domains_and_the_names_under_them(api, shop, ns, kind):
    for hostname in ("shop.example.com", "a.b.shop.example.com", "www.shop.example.org"):
        api.create(asking(kind, shop, hostname), dry_run=True).stored()
    api.create(asking(kind, ns, "anything.test"), dry_run=True).stored()


@every_kind
def test_any_other_hostname_is_refused(api, shop, kind):
    for hostname in ("example.com", "workshop.example.com", "shop.example.com.test"):
        reply = api.create(manifest := asking(kind, shop, hostname))
        assert reply.code == 403
        assert (
            f"hostname {hostname} is outside the domains of this namespace: shop." in reply.message
        )
        assert api.get(manifest) is None


@pytest.mark.parametrize("kind", ROUTE_KINDS)
def test_only_the_hostnames_that_a_write_adds_are_judged(api, shop, kind):
    old = route(kind, shop, "old")
    api.patch(old, routes.with_hostnames(old, "old.test", "*.shop.example.com")).stored()
    assert api.patch(old, routes.with_hostnames(old, "old.test", "*.example.com")).code == 403
    api.patch(old, routes.with_hostnames(old)).stored()


def test_a_domain_is_judged_in_its_canonical_form(api, shop):
    api.create(asking(DOMAIN, shop, "WWW.Shop.Example.COM."), dry_run=True).stored()
