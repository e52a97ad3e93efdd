"""The entries of `routes.extraKinds`."""

import json
import re
from pathlib import Path

import pytest
import yaml

from claimkeeper.rules.routes.kinds.extra import ExtraKind
from claimkeeper.rules.routes.rule import RouteRule
from tests.support import routes

SITE = {"group": "a.example", "version": "v1", "kind": "Site", "plural": "sites"}
SITE |= {"fields": ["spec.host"], "annotations": ["a.example/hosts"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"field": []}, 'has the unknown key "field"; the keys are group, version'),
        ({"group": None}, 'has no group; write an API group such as k8s.nginx.org, or ""'),
        ({"group": "a.example/v1"}, 'has the group "a.example/v1"; write'),
        ({"version": 1}, 'has the version "1"; write'),
        ({"kind": "site"}, 'has the kind "site"; write'),
        ({"plural": "Sites"}, 'has the plural "Sites"; write'),
        ({"fields": "spec.host"}, "needs a list of at most 16 fields"),
        ({"fields": ["spec.host"] * 17}, "needs a list of at most 16 fields"),
        ({"fields": ["status.host"]}, '"status.host" in its fields; write a path that starts with'),
        ({"fields": ["spec.hosts[0]"]}, '"spec.hosts[0]" in its fields'),
        ({"annotations": ["a,b"]}, '"a,b" in its annotations'),
        ({"fields": [], "annotations": None}, "has no fields and no annotations"),
        ({"group": "claimkeeper.takoform.com"}, "whose kinds have rules of their own"),
        ({"group": "traefik.io", "kind": "IngressRoute"}, "which is built in"),
        ({"group": "traefik.io", "plural": "ingressroutes"}, "which is built in"),
        ({"group": "", "kind": "Ingress"}, "which is built in"),
        ({"version": "v2"}, "which is an earlier entry"),
    ],
)
def test_a_bad_extra_kind_is_refused_with_its_cause(change, message):
    entry = {key: value for key, value in (SITE | change).items() if value is not None}
    with pytest.raises(ValueError, match=re.escape(message)):
        RouteRule.parse([], [], extra_kinds=map(json.dumps, (SITE, entry)))


@pytest.mark.parametrize("text", ["", "[]", "kind: Site", "[" * 100_000], ids=lambda text: text[:9])
def test_an_extra_kind_is_a_json_object(text):
    with pytest.raises(ValueError, match="is not a JSON object"):
        ExtraKind.parse(text)


def test_an_entry_for_a_built_in_kind_adds_to_what_is_read():
    entry = {"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"}
    entry |= {"plural": "ingresses", "fields": ["spec.more"], "annotations": ["a.example/hosts"]}
    rule = RouteRule.parse([], [], extra_kinds=[json.dumps(entry)], exempt_classes=["own"])
    body = routes.ingress("shop", "web", "a.com", annotations={"a.example/hosts": "b.com"})
    body["spec"]["more"] = "c.com"
    assert [source.key for source in rule.kinds] == list(routes.CATALOGUE)
    assert rule.kinds[0].hostnames(body) == ("a.com", "c.com", "b.com")
    assert rule.kinds[0].hostnames(routes.of_class(body, "own")) == ("c.com", "b.com")


def test_an_entry_that_repeats_what_is_built_in_changes_no_reading():
    plain, wider = RouteRule(), RouteRule.parse([], [], extra_kinds=routes.EXTRA_KINDS_JSON)
    for key in (routes.VIRTUAL_SERVER, routes.SERVICE):
        body = routes.route(key, "shop", "web", "a.com")
        assert wider.sources[key].names(body) == plain.sources[key].names(body) != {}


def test_the_example_reads_another_kind_and_more_of_a_service():
    example = Path(__file__).parents[2] / "examples/routes/extra-kinds.yaml"
    listed = yaml.safe_load(example.read_text())["routes"]["extraKinds"]
    sources = RouteRule.parse([], [], extra_kinds=map(json.dumps, listed)).sources
    apisix = {"spec": {"http": [{"match": {"hosts": ["a.com"]}}]}}
    assert sources["ApisixRoute.apisix.apache.org"].hostnames(apisix) == ("a.com",)
    service = routes.route(routes.SERVICE, "shop", "web", "a.com")
    service["metadata"]["annotations"]["dns.example.com/hostname"] = "b.com"
    assert sources[routes.SERVICE].hostnames(service) == ("a.com", "b.com")
