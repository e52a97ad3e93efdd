"""What the values of the route rule render, and that chart and server read them alike."""

import json

import pytest
import yaml

from claimkeeper.rules.routes.rule import RouteRule
from tests.chart.helm import ROOT
from tests.chart.test_rules import ROUTES
from tests.support.routes import EXTRA_KINDS

pytestmark = pytest.mark.core

ENFORCE = {"mode": "enforce"}
EXAMPLE = yaml.safe_load((ROOT / "examples/routes/extra-kinds.yaml").read_text())["routes"]
RESERVED = [
    {"hostname": "b.test", "namespaces": ["z", "123", "z"]},
    {"hostname": "*.a.test", "namespaces": []},
]


def test_every_route_path_ends_in_the_fingerprint_of_the_replicas_settings(helm):
    changes = [
        {},
        {"exemptNamespaces": []},
        {"exemptNamespaces": ["z", "own", "a-b", "z", "1"]},
        {"reserved": RESERVED},
        {"allowCatchAll": True, "mode": "warn"},
        {"extraKinds": EXTRA_KINDS},
        {"exemptIngressClasses": ["z", "tailscale", "z"]},
        EXAMPLE,
    ]
    seen = set()
    for change in changes:
        chart = helm.render(values={"routes": ENFORCE | change}, namespace="own")
        seen.add(fingerprint := chart.settings.route_rule.fingerprint)
        mode = "/warn" if "mode" in change else ""
        routes = {k: v for k, v in chart.paths.items() if k in ROUTES}
        modes = dict.fromkeys(ROUTES, mode) | {"validate-claim": ""}
        assert routes == {id_: f"{modes[id_]}/{id_}/{fingerprint}" for id_ in ROUTES}, change
    assert len(seen) == len(changes)


def test_the_route_settings_reach_the_server(helm):
    more = {"allowCatchAll": True, "extraKinds": EXTRA_KINDS, "maxHostnamesPerNamespace": 2_000_000}
    chart = helm.render(values={"routes": ENFORCE | more | {"exemptIngressClasses": ["a.b"]}})
    assert chart.settings.route_rule == RouteRule.parse(
        ["kube-system", "claimkeeper"],
        [],
        allow_catch_all=True,
        extra_kinds=map(json.dumps, EXTRA_KINDS),
        max_hostnames=2_000_000,
        exempt_classes=["a.b"],
    )


def test_the_default_limit_is_the_servers(helm):
    rule = helm.render("routes.mode=warn").settings.route_rule
    assert rule.max_hostnames == RouteRule().max_hostnames


def test_one_value_turns_all_of_the_route_rule_off(helm):
    routes = EXAMPLE | {"allowCatchAll": True, "mode": "disabled"}
    assert helm.render(values={"routes": routes}) == helm.render("routes.mode=disabled")


@pytest.mark.parametrize("values", ["enforce,routes.strict=true", "warn,routes.strict=false"])
def test_the_mode_alone_chooses_the_rule(helm, values):
    alone = values.partition(",")[0]
    assert helm.render(f"routes.mode={values}") == helm.render(f"routes.mode={alone}")


SITE = {"group": "a.test", "version": "v1", "kind": "Site", "plural": "sites", "fields": ["spec.a"]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"group": None}, "group"),
        ({"field": ["spec.a"]}, "field"),
        ({"fields": "spec.a"}, "fields"),
        ({"group": "*"}, '[3].group has "*"; write an API group'),
        ({"group": "a" * 254}, "at most 253 characters"),
        ({"version": "a.test/v1"}, "without the group"),
        ({"kind": "site"}, "write a kind such as"),
        ({"plural": "sites/status"}, "the resource's name"),
        ({"fields": ["host"]}, "a path that starts with spec"),
        ({"fields": ["spec.a[0]"]}, "a path that starts with spec"),
        ({"fields": ["spec.a"] * 17}, "has 17 fields; list at most 16"),
        ({"annotations": ["it's"]}, "an annotation's key"),
        ({"annotations": ["a\n"]}, "an annotation's key"),
        ({"fields": []}, "no fields and no annotations"),
        ({"group": "claimkeeper.takoform.com"}, "rules of their own"),
        ({"group": "edge.forms.takoform.com"}, "rules of their own"),
        ({"group": "traefik.io", "kind": "IngressRoute"}, "which is built in"),
        ({"group": "networking.k8s.io", "plural": "ingresses"}, "which is built in"),
        ({"group": "", "kind": "Ingress"}, "which is built in"),
        ({"group": "", "kind": "Service"}, "which is an earlier entry"),
        ({"group": "", "kind": "Service", "plural": "services"}, "which is an earlier entry"),
    ],
)
def test_chart_and_server_refuse_the_same_extra_kinds(helm, change, cause):
    kinds = [*EXTRA_KINDS, {k: v for k, v in (SITE | change).items() if v is not None}]
    assert cause in helm.error(values={"routes": ENFORCE | {"extraKinds": kinds}})
    with pytest.raises(ValueError, match="the extra kind"):
        RouteRule.parse([], [], extra_kinds=map(json.dumps, kinds))
