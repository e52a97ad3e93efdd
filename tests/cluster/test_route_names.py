"""Names outside a route's rules, and routes that ask for none, where the rule is enforced."""

import json

import pytest

from tests.support import routes
from tests.support.api import retried
from tests.support.hostname_claims import cause_in, refused_for
from tests.support.routes import (
    EXEMPT_CLASS,
    EXTERNAL_DNS,
    HTTP_ROUTE,
    INGRESS,
    SERVICE,
    admit,
    ingress,
    near_redirects,
    new_hostname,
    of_class,
    redirect,
    refuse,
    route,
)

CLASS = "kubernetes.io/ingress.class"
TARGET = "external-dns.kubernetes.io/target"


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


@pytest.fixture
def held(api):
    """A namespace, and a hostname beginning with `www.` that its Ingress holds."""
    holder, host = api.namespace(), f"www.{new_hostname()}"
    admit(api, ingress(holder, "web", host))
    return holder, host


def annotated(annotations):
    return {"metadata": {"annotations": annotations}}


def merged(manifest, change):
    return manifest | {part: manifest[part] | values for part, values in change.items()}


def edit_refused_for(api, manifest, change, subresource=""):
    """The cause of a refusal that has changed nothing."""
    before = api.get(manifest)
    message = retried(lambda: api.patch(manifest, change, subresource)).refusal()
    assert api.get(manifest) == before
    return cause_in(message)


def ways_to_name(host):
    """A kind, and a change with which one of its objects asks for the host."""
    conditions = json.dumps([{"field": "host-header", "hostHeaderConfig": {"values": [host]}}])
    apex = {"spec": ingress("", "", host.removeprefix("www."))["spec"]}
    yield from (
        (INGRESS, annotated({key: host.upper()}))
        for key in (
            "konghq.com/host-aliases",
            "haproxy-ingress.github.io/server-alias",
            "ingress.kubernetes.io/redirect-from",
            "appgw.ingress.kubernetes.io/hostname-extension",
            "external-dns.kubernetes.io/internal-hostname",
        )
    )
    yield INGRESS, annotated({"alb.ingress.kubernetes.io/conditions.web": conditions})
    yield INGRESS, apex | annotated({"nginx.ingress.kubernetes.io/from-to-www-redirect": "tRue"})
    yield INGRESS, {"spec": {"tls": [{"hosts": [host]}]}}
    yield HTTP_ROUTE, annotated({"konghq.com/host-aliases": host})
    for kind in (HTTP_ROUTE, routes.HTTP_PROXY, SERVICE):
        yield kind, annotated({EXTERNAL_DNS: f"{host}."})
    yield routes.INGRESS_ROUTE, {"spec": {"tls": {"domains": [{"main": host}]}}}
    yield routes.BIG_IP_SERVER, {"spec": {"hostAliases": [host]}}
    for name in (host, f"_acme-challenge.{host}"):
        yield routes.DNS_ENDPOINT, {"spec": {"endpoints": [{"dnsName": name}]}}


def test_only_its_holder_may_name_a_host_in_any_of_these_ways(api, ns, held):
    holder, host = held
    for number, (kind, change) in enumerate(ways_to_name(host)):
        plain = route(kind, ns, f"way-{number}", new_hostname())
        assert refused_for(api, merged(plain, change)) == "taken", change
        admit(api, plain)
        assert edit_refused_for(api, plain, change) == "taken", change
        admit(api, merged(route(kind, holder, f"way-{number}", host), change))


@pytest.mark.parametrize("kind", routes.CATALOGUE[len(routes.ALL_KINDS) :])
def test_a_kind_with_one_host_holds_it_and_is_kept_from_that_of_another(api, ns, held, kind):
    (holder, host), mine = held, new_hostname()
    assert refused_for(api, route(kind, ns, "rival", host)) == "taken"
    admit(api, route(kind, ns, "web", mine))
    assert refused_for(api, ingress(holder, "rival", mine)) == "taken"


def test_a_wildcard_is_judged_in_a_route_of_openshift_and_not_in_a_certificate(api, ns, held):
    zone = held[1].removeprefix("www.")
    beside = route(routes.OPENSHIFT_ROUTE, ns, "web", f"a.{zone}")
    assert refused_for(api, merged(beside, {"spec": {"wildcardPolicy": "Subdomain"}})) == "covers"
    shared = {"spec": {"tls": [{"hosts": [f"*.{zone}"]}]}}
    admit(api, merged(ingress(ns, "web", f"a.{zone}"), shared))


def test_a_service_holds_a_name_only_while_it_has_the_annotation(api, ns):
    service, host = route(SERVICE, ns, "web"), new_hostname()
    rival = ingress(api.namespace(), "web", host)
    admit(api, service)
    retried(lambda: api.patch(service, annotated({EXTERNAL_DNS: host}))).stored()
    assert refused_for(api, rival) == "taken"
    api.patch(service, annotated(None)).stored()
    admit(api, rival)
    for subresource in ("", "/status"):
        again = annotated({EXTERNAL_DNS: host})
        assert edit_refused_for(api, service, again, subresource) == "taken"


@pytest.mark.parametrize(
    "key",
    ["haproxy-ingress.github.io/server-alias-regex", "alb.ingress.kubernetes.io/conditions.a"],
)
def test_a_value_that_cannot_be_understood_is_refused_by_its_key(api, ns, key):
    message = refuse(api, ingress(ns, "web", new_hostname(), annotations={key: "[a-z]+"}))
    assert (cause_in(message), f"the annotation {key} " in message) == ("catch-all", True)


def test_the_redirect_to_https_is_admitted_and_cannot_become_anything_else(api, ns, held):
    admit(api, usual := redirect(ns, "web"), redirect(api.namespace(), "web"))
    for why, near in near_redirects(ns, "near").items():
        assert refused_for(api, near) == "catch-all", why
        assert edit_refused_for(api, usual, {"spec": near["spec"]}) == "catch-all", why
    for change in ({"spec": {"hostnames": [held[1]]}}, annotated({EXTERNAL_DNS: held[1]})):
        assert refused_for(api, merged(redirect(ns, "near"), change)) == "taken"
        assert edit_refused_for(api, usual, change) == "taken"
    permanent = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https"}}
    permanent["requestRedirect"]["statusCode"] = 301
    retried(lambda: api.patch(usual, {"spec": {"rules": [{"filters": [permanent]}]}})).stored()


@pytest.mark.parametrize("cause", ["catch-all", "taken"])
def test_an_ingress_of_an_exempt_class_asks_for_nothing_while_that_is_its_class(
    api, ns, held, cause
):
    hosts = [held[1]] if cause == "taken" else []
    admit(api, exempt := of_class(ingress(ns, "web", *hosts), EXEMPT_CLASS))
    assert refused_for(api, of_class(ingress(ns, "near", *hosts), "nginx")) == cause
    for other in ("nginx", None):
        assert edit_refused_for(api, exempt, {"spec": {"ingressClassName": other}}) == cause
    contour = annotated({"projectcontour.io/ingress.class": "contour"})
    near = of_class(ingress(ns, "near", *hosts), EXEMPT_CLASS)
    assert refused_for(api, merged(near, contour)) == cause
    for subresource in ("", "/status"):
        for change in (annotated({CLASS: "nginx"}), contour):
            assert edit_refused_for(api, exempt, change, subresource) == cause
    retried(lambda: api.patch(exempt, annotated({CLASS: EXEMPT_CLASS}))).stored()


def test_an_ingress_of_an_exempt_class_holds_nothing_and_still_asks_dns(api, ns, held):
    free = new_hostname()
    admit(api, exempt := of_class(ingress(ns, "web", held[1], free), EXEMPT_CLASS))
    admit(api, ingress(held[0], "second", free))
    for annotations in ({EXTERNAL_DNS: held[1]}, {TARGET: "192.0.2.1"}):
        near = of_class(ingress(ns, "near", held[1], annotations=annotations), EXEMPT_CLASS)
        assert refused_for(api, near) == "taken"
        assert edit_refused_for(api, exempt, annotated(annotations)) == "taken"
