"""What routes.strict and its companions render, and that chart and server read them alike."""

import json
import shutil

import pytest
import yaml

from claimkeeper.cluster.installed import to_installed
from claimkeeper.rules.routes.rule import RouteRule
from tests.chart.helm import CHART, ROOT
from tests.chart.test_rules import NAMESPACES, TAKOFORM, flags, webhooks
from tests.support.strict import EXTRA_KINDS

pytestmark = pytest.mark.core

STRICT = {"mode": "enforce", "strict": True}
HANDLERS = ("validate-ingress", "validate-route", "validate-other-route", "validate-claim")
EXAMPLE = yaml.safe_load((ROOT / "examples/routes/extra-kinds.yaml").read_text())["routes"]
RESERVED = [
    {"hostname": "b.test", "namespaces": ["z", "123", "z"]},
    {"hostname": "*.a.test", "namespaces": []},
]


def paths(chart):
    return {id_: hook["clientConfig"]["service"]["path"] for id_, hook in webhooks(chart).items()}


def test_every_strict_path_ends_in_the_fingerprint_of_the_replicas_settings(helm):
    changes = [
        {},
        {"exemptNamespaces": []},
        {"exemptNamespaces": ["z", "own", "a-b", "z", "1"]},
        {"reserved": RESERVED},
        {"allowCatchAll": True, "mode": "warn"},
        {"extraKinds": EXTRA_KINDS},
        EXAMPLE,
    ]
    seen = set()
    for change in changes:
        chart = helm.render(values={"routes": STRICT | change}, namespace="own")
        seen.add(fingerprint := to_installed(chart.one("Deployment")).route_rule.fingerprint)
        mode = "/warn" if "mode" in change else ""
        routes = {k: v for k, v in paths(chart).items() if k not in TAKOFORM | NAMESPACES}
        assert routes == {id_: f"{mode}/{id_}/{fingerprint}" for id_ in HANDLERS}, change
    assert len(seen) == len(changes)


def test_the_strict_settings_reach_the_server(helm):
    more = {"allowCatchAll": True, "extraKinds": EXTRA_KINDS, "maxHostnamesPerNamespace": 2_000_000}
    deployment = helm.render(values={"routes": STRICT | more}).one("Deployment")
    assert to_installed(deployment).route_rule == RouteRule.parse(
        ["kube-system", "claimkeeper"],
        [],
        strict=True,
        allow_catch_all=True,
        extra_kinds=map(json.dumps, EXTRA_KINDS),
        max_hostnames=2_000_000,
    )


def test_the_default_limit_is_the_servers_and_needs_no_flag(helm):
    limit = f"routes.maxHostnamesPerNamespace={RouteRule().max_hostnames}"
    released = ["--routes=warn", "--route-exempt-namespace=kube-system"]
    assert flags(helm, "routes.mode=warn") == flags(helm, "routes.mode=warn", limit) == released


def test_one_value_turns_all_of_the_route_rule_off(helm):
    routes = EXAMPLE | {"allowCatchAll": True, "mode": "disabled"}
    assert helm.render(values={"routes": routes}) == helm.render()


@pytest.mark.parametrize("setting", ["routes.mode=enforce", "routes.mode=warn,routes.strict=true"])
def test_values_reused_from_before_strict_get_their_defaults(helm, tmp_path, setting):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    for key in ("strict", "allowCatchAll", "extraKinds", "maxHostnamesPerNamespace"):
        del values["routes"][key]
    (chart / "values.yaml").write_text(json.dumps(values))
    assert helm.render(setting, chart=chart) == helm.render(setting)


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ("routes.strict=false", 4),
        ("routes.strict=true", 6),
        ("routes.strict=true,takoform.enabled=false", 2),
        ("routes.strict=true,crds.install=false", 0),
    ],
)
def test_each_rule_brings_its_own_crds(helm, values, count):
    assert len(helm.render("routes.mode=warn", values).all("CustomResourceDefinition")) == count


@pytest.mark.parametrize(
    ("routes", "cause"),
    [
        ({"allowCatchAll": True}, "routes.allowCatchAll has no effect without routes.strict"),
        ({"extraKinds": EXTRA_KINDS}, "routes.extraKinds has no effect without routes.strict"),
        ({"maxHostnamesPerNamespace": 0}, "maxHostnamesPerNamespace"),
    ],
)
def test_a_value_that_cannot_work_is_refused(helm, routes, cause):
    assert cause in helm.error(values={"routes": {"mode": "enforce"} | routes})


SITE = {"group": "a.test", "version": "v1", "kind": "Site", "plural": "sites", "fields": ["spec.a"]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"group": None}, "group"),
        ({"field": ["spec.a"]}, "field"),
        ({"fields": "spec.a"}, "fields"),
        ({"group": "*"}, '[2].group has "*"; write an API group'),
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
    ],
)
def test_chart_and_server_refuse_the_same_extra_kinds(helm, change, cause):
    kinds = [*EXTRA_KINDS, {k: v for k, v in (SITE | change).items() if v is not None}]
    assert cause in helm.error(values={"routes": STRICT | {"extraKinds": kinds}})
    with pytest.raises(ValueError, match="the extra kind"):
        RouteRule.parse([], [], strict=True, extra_kinds=map(json.dumps, kinds))
