"""What the values that turn rules on and off render."""

import json
import shutil

import pytest
import yaml

from claimkeeper.rules.routes.rule import RouteRule
from tests.chart.helm import CHART, EVERYTHING

pytestmark = pytest.mark.core

TAKOFORM = {"mutate-domain", "validate-domain", "validate-consumer"}
NAMESPACES = {"validate-namespace", "validate-new-namespace"}
ROUTES = {"validate-ingress", "validate-route"}


def webhooks(chart):
    return {
        hook["name"].partition(".")[0]: hook for one in chart for hook in one.get("webhooks", ())
    }


def groups(chart):
    """The API groups in which the chart's roles grant anything."""
    roles = chart.all("ClusterRole").values()
    return {group for role in roles for rule in role["rules"] for group in rule["apiGroups"]}


def flags(helm, *settings, **options):
    """The server's arguments that a default install lacks."""
    default = helm.render().container["args"]
    return [a for a in helm.render(*settings, **options).container["args"] if a not in default]


@pytest.mark.parametrize(
    ("values", "enforcing", "warning"),
    [
        ("replicas=2", TAKOFORM | NAMESPACES, set()),
        ("mode=warn", set(), TAKOFORM | NAMESPACES),
        ("singleTenant=true,routes.mode=warn", TAKOFORM, ROUTES),
        ("mode=warn,routes.mode=enforce", ROUTES, TAKOFORM | NAMESPACES),
        ("takoform.enabled=false,routes.mode=enforce", ROUTES, set()),
    ],
)
def test_a_webhooks_path_and_failure_policy_follow_its_rules_mode(helm, values, enforcing, warning):
    expected = {id_: (f"/{id_}", "Fail") for id_ in enforcing}
    expected |= {id_: (f"/warn/{id_}", "Ignore") for id_ in warning}
    if "validate-namespace" in expected:
        expected["validate-new-namespace"] = (expected["validate-namespace"][0], "Ignore")
    assert expected == {
        id_: (hook["clientConfig"]["service"]["path"], hook["failurePolicy"])
        for id_, hook in webhooks(helm.render(values)).items()
    }


@pytest.mark.parametrize(("timeout", "expected"), [(10, 3), (1, 1)])
def test_a_new_namespace_waits_at_most_three_seconds(helm, timeout, expected):
    webhook = webhooks(helm.render(f"timeoutSeconds={timeout}"))["validate-new-namespace"]
    assert webhook["timeoutSeconds"] == expected


def test_a_rule_that_is_off_brings_no_rights_and_no_crds(helm):
    default, alone = helm.render(), helm.render("takoform.enabled=false,routes.mode=warn")
    assert groups(default) - groups(alone) == {"edge.forms.takoform.com"}
    added = {"networking.k8s.io", "gateway.networking.k8s.io", "apiextensions.k8s.io"}
    assert groups(alone) - groups(default) == added
    assert {one["kind"] for one in default} - {one["kind"] for one in alone} == {
        "CustomResourceDefinition",
        "MutatingWebhookConfiguration",
    }


def test_the_settings_reach_the_server(helm):
    assert flags(helm, "mode=warn,strictReferences=true") == ["--mode=warn", "--strict-references"]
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
    ]
    assert flags(helm, values={"routes": routes | {"mode": "disabled"}}) == []


@pytest.mark.parametrize(("exempt", "expected"), [([], ["123"]), (["no", "123"], ["123", "no"])])
def test_the_releases_own_namespace_is_always_exempt(helm, exempt, expected):
    values = {"routes": {"mode": "warn", "exemptNamespaces": exempt}}
    rendered = webhooks(helm.render(values=values, namespace="123"))
    for id_ in ROUTES:
        assert rendered[id_]["namespaceSelector"]["matchExpressions"][0]["values"] == expected


@pytest.mark.parametrize("setting", ["replicas=2", "routes.mode=warn", "mode=warn", EVERYTHING])
def test_values_reused_from_a_release_without_these_get_their_defaults(helm, tmp_path, setting):
    """`helm upgrade --reuse-values` puts the old release's values in the place of values.yaml."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    for key in ("takoform", "mode", "strictReferences", "routes"):
        del values[key]
    del values["monitoring"]["certificateExpirySeconds"]
    values["tls"]["certManager"] = {"issuerRef": {}}
    (chart / "values.yaml").write_text(json.dumps(values))
    assert helm.render(setting, chart=chart) == helm.render(setting)


def reserving(*hostnames):
    return {"routes": {"reserved": [{"hostname": h, "namespaces": ["a"]} for h in hostnames]}}


def test_chart_and_server_accept_the_same_reservations(helm):
    hostnames = ["localhost", "*.example.com", "xn--bcher-kva.example", "1", "a" * 253]
    arguments = flags(helm, "routes.mode=warn", values=reserving(*hostnames))[2:]
    rule = RouteRule.parse([], (one.removeprefix("--route-reserved=") for one in arguments))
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
        ({"mode": "audit"}, "enforce"),
        ({"takoform": {"enabled": False}}, "leaves no rule turned on"),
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
        ("routes.mode=warn,routes.strict=true", [[]]),
        (
            "routes.mode=enforce,routes.strict=true,routes.allowCatchAll=true",
            [["--routes", "--strict-routes", "--allow-catch-all"]],
        ),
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
