"""What the values that turn rules on and off render."""

import pytest
import yaml

from claimkeeper.rules.routes.rule import RouteRule
from tests.chart.helm import CHART

pytestmark = pytest.mark.core

TAKOFORM = {"mutate-domain", "validate-domain", "validate-consumer"}
NAMESPACES = {"validate-namespace", "validate-new-namespace"}
ROUTES = {"validate-ingress", "validate-route", "validate-other-route", "validate-claim"}
OFF = "routes.mode=disabled"


def groups(chart):
    """The API groups in which the chart's roles grant anything."""
    roles = chart.all("ClusterRole").values()
    return {group for role in roles for rule in role["rules"] for group in rule["apiGroups"]}


def flags(helm, *settings, **options):
    """The server's arguments that an install without the route rule lacks."""
    default = helm.render(OFF).container["args"]
    return [a for a in helm.render(*settings, **options).container["args"] if a not in default]


@pytest.mark.parametrize(
    ("values", "enforcing", "warning"),
    [
        ("replicas=2", TAKOFORM | NAMESPACES, ROUTES),
        ("routes.mode=disabled", TAKOFORM | NAMESPACES, set()),
        ("mode=warn", set(), TAKOFORM | NAMESPACES | ROUTES),
        ("singleTenant=true,routes.mode=warn", TAKOFORM, ROUTES),
        ("mode=warn,routes.mode=enforce", ROUTES, TAKOFORM | NAMESPACES),
        ("takoform.enabled=false,routes.mode=enforce", ROUTES, set()),
    ],
)
def test_a_webhooks_path_and_failure_policy_follow_its_rules_mode(helm, values, enforcing, warning):
    chart = helm.render(values)
    suffixes = dict.fromkeys(ROUTES, f"/{chart.settings.route_rule.fingerprint}")
    expected = {id_: (f"/{id_}{suffixes.get(id_, '')}", "Fail") for id_ in enforcing}
    expected |= {id_: (f"/warn/{id_}{suffixes.get(id_, '')}", "Ignore") for id_ in warning}
    if "validate-claim" in expected:
        expected["validate-claim"] = (f"/validate-claim{suffixes['validate-claim']}", "Fail")
    if "validate-namespace" in expected:
        expected["validate-new-namespace"] = (expected["validate-namespace"][0], "Ignore")
    found = {id_: (chart.paths[id_], hook["failurePolicy"]) for id_, hook in chart.webhooks.items()}
    assert found == expected


@pytest.mark.parametrize(("timeout", "expected"), [(10, 3), (1, 1)])
def test_a_new_namespace_waits_at_most_three_seconds(helm, timeout, expected):
    webhook = helm.render(f"timeoutSeconds={timeout}").webhooks["validate-new-namespace"]
    assert webhook["timeoutSeconds"] == expected


def test_a_rule_that_is_off_brings_no_rights(helm):
    default, alone = helm.render(OFF), helm.render("takoform.enabled=false,routes.mode=warn")
    assert groups(default) - groups(alone) == {"edge.forms.takoform.com"}
    routes = {source.group for source in RouteRule().sources.values()} - {""}
    assert groups(alone) - groups(default) == routes | {"apiextensions.k8s.io"}


def test_a_webhook_that_is_off_keeps_its_place_and_matches_nothing(helm):
    def names(values):
        return [hook["name"] for one in helm.render(values) for hook in one.get("webhooks", ())]

    assert (
        names(f"{OFF},singleTenant=true") == names("takoform.enabled=false") == names("mode=warn")
    )
    assert helm.render(f"{OFF},singleTenant=true").webhooks.keys() == TAKOFORM


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ("routes.mode=disabled", 4),
        ("routes.mode=warn", 6),
        ("routes.mode=enforce", 6),
        ("takoform.enabled=false,routes.mode=warn", 2),
        ("routes.mode=warn,crds.install=false", 0),
    ],
)
def test_each_rule_brings_its_own_crds(helm, values, count):
    assert len(helm.render(values).all("CustomResourceDefinition")) == count


def test_the_settings_reach_the_server(helm):
    assert flags(helm, OFF, "mode=warn,strictReferences=true") == [
        "--mode=warn",
        "--strict-references",
    ]
    reserved = [
        {"hostname": "*.example.com", "namespaces": ["123", "shop"]},
        {"hostname": "nobody", "namespaces": []},
    ]
    routes = {"mode": "enforce", "exemptNamespaces": ["true"], "reserved": reserved}
    assert flags(helm, "takoform.enabled=false", values={"routes": routes}) == [
        "--no-takoform",
        "--routes=enforce",
        "--route-exempt-namespace=true",
        "--route-reserved=*.example.com=123,shop",
        "--route-reserved=nobody=",
        "--route-max-hostnames=250000",
    ]
    assert flags(helm, values={"routes": routes | {"mode": "disabled"}}) == []


@pytest.mark.parametrize(("exempt", "expected"), [([], ["123"]), (["no", "123"], ["123", "no"])])
def test_the_releases_own_namespace_is_always_exempt(helm, exempt, expected):
    values = {"routes": {"mode": "warn", "exemptNamespaces": exempt}}
    rendered = helm.render(values=values, namespace="123").webhooks
    assert "namespaceSelector" not in rendered["validate-claim"]
    for id_ in ROUTES - {"validate-claim"}:
        assert rendered[id_]["namespaceSelector"]["matchExpressions"][0]["values"] == expected


def reserving(*hostnames):
    return {"routes": {"reserved": [{"hostname": h, "namespaces": ["a"]} for h in hostnames]}}


def test_chart_and_server_accept_the_same_reservations(helm):
    hostnames = ["localhost", "*.example.com", "xn--bcher-kva.example", "1", "a" * 253]
    rule = helm.render("routes.mode=warn", values=reserving(*hostnames)).settings.route_rule
    assert list(rule.reserved) == hostnames


@pytest.mark.parametrize(
    "hostname", ["", "A.test", "a.test.", "a.*.test", "é.test", "a\n", "a" * 254]
)
def test_chart_and_server_refuse_the_same_reservations(helm, hostname):
    assert "routes.reserved has the invalid hostname" in helm.error(values=reserving(hostname))
    with pytest.raises(ValueError, match="the reservation"):
        RouteRule.parse([], [f"{hostname}=a"])


ALONE = {"takoform": {"enabled": False}, "routes": {"mode": "enforce"}}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (reserving("a.test", "b.test", "a.test"), 'has "a.test" twice'),
        ({"routes": {"reserved": [{"hostname": "a.test"}]}}, "namespaces"),
        ({"routes": {"exemptNamespaces": ["a,b"]}}, "exemptNamespaces"),
        # What YAML makes of `off`.
        ({"routes": {"mode": False}}, "disabled"),
        ({"routes": {"mode": "enforce", "strict": False}}, "--set routes.mode=warn"),
        ({"mode": "audit"}, "enforce"),
        (ALONE | {"routes": {"mode": "disabled"}}, "leaves no rule turned on"),
        (ALONE | {"mode": "warn"}, "set routes.mode=warn"),
        (ALONE | {"strictReferences": True}, "strictReferences has no effect"),
    ],
)
def test_a_wrong_value_is_refused_with_its_cause(helm, values, cause):
    assert cause in helm.error(values=values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("routes.mode=warn", [[]]),
        ("routes.mode=enforce", [["--routes"]]),
        ("routes.mode=enforce,mode=warn", [["--no-takoform", "--routes"]]),
        ("routes.mode=enforce,takoform.enabled=false", [["--no-takoform", "--routes"]]),
        ("routes.mode=warn,mode=warn", []),
        ("routes.mode=enforce,routes.allowCatchAll=true", [["--routes", "--allow-catch-all"]]),
        ("routes.mode=warn,routes.allowCatchAll=true", [[]]),
    ],
)
def test_helm_test_checks_the_rules_that_are_enforced(helm, values, expected):
    done = helm.run("template", CHART, "--kube-version=1.30.0", f"--set={values}")
    assert done.returncode == 0, done.stderr
    pods = [one for one in yaml.load_all(done.stdout, yaml.CSafeLoader) if one["kind"] == "Pod"]
    assert [pod["spec"]["containers"][0]["args"][2:] for pod in pods] == expected


def test_helm_test_gets_the_tenant_label(helm):
    only = "--show-only=templates/tests/conformance.yaml"
    done = helm.run("template", CHART, "--kube-version=1.30.0", only, "--set=tenantLabel=a.b/team")
    assert "- --tenant-label=a.b/team\n" in done.stdout, done.stderr
