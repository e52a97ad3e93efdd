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


def test_the_example_reads_virtual_servers_and_services():
    example = Path(__file__).parents[2] / "examples/routes/extra-kinds.yaml"
    listed = yaml.safe_load(example.read_text())["routes"]["extraKinds"]
    sources = RouteRule.parse([], [], extra_kinds=map(json.dumps, listed)).sources
    for key in (routes.VIRTUAL_SERVER, routes.SERVICE):
        assert list(sources[key].names(routes.route(key, "shop", "web", "a.com"))) == ["a.com"]
        assert not sources[key].names(routes.route(key, "shop", "web"))
