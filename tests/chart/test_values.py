"""Which values the chart takes, and what it says of the others."""

import json
import re

import pytest
import yaml

from claimkeeper.rules.takoform.tenancy import Tenancy
from tests.chart.helm import CHART, PEM, ROOT

pytestmark = pytest.mark.core

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())


def keys(tree, prefix=""):
    """Each dotted key, and whether it holds further settings."""
    for key, value in tree.items():
        nested = isinstance(value, dict) and bool(value) and key != "resources"
        yield prefix + key, nested
        if nested:
            yield from keys(value, f"{prefix}{key}.")


@pytest.mark.parametrize("group", ["", *(f"{key}." for key, nested in keys(DEFAULTS) if nested)])
def test_a_misspelt_key_is_refused_at_every_level(helm, group):
    assert "misspelt" in helm.error(f"{group}misspelt=1")


def test_the_schema_has_no_value_that_the_defaults_lack():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert schema["properties"].keys() - DEFAULTS.keys() == {"global"}
    assert schema["properties"]["routes"]["properties"].keys() - DEFAULTS["routes"].keys() == {
        "strict"
    }


def test_the_manual_lists_exactly_the_values():
    table = (ROOT / "docs/install.md").read_text().partition("## Values")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE))
    listed = set(re.findall(r"`(.*?)`", first_cells))
    assert listed == {key for key, nested in keys(DEFAULTS) if not nested} | {"routes.strict"}


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        ("replicas", 0, -1),
        ("timeoutSeconds", 1, 0),
        ("routes.maxHostnamesPerNamespace", 1, 0),
        ("timeoutSeconds", 30, 31),
        ("shutdownDelaySeconds", 0, "5s"),
        ("ports.webhook", 65535, 65536),
        ("service.port", 1, 0),
        ("logLevel", "warning", "warn"),
        ("singleTenant", "true", "yes"),
        ("tls.mode", "certManager", "cert-manager"),
        ("tls.builtin.leafLifetimeSeconds", 6, 5),
        ("image.repository", "registry.example.com:5000/ck", "registry.example.com/ck:1"),
        ("image.tag", "1.10", 1234567),
        ("image.digest", "sha256:" + "0" * 64, "0" * 64 + "f"),
        ("nodeSelector.spot", "no", "false"),
        ("networkPolicy.webhookFrom[0].podSelector.matchLabels.a", "b", 1),
    ],
)
def test_a_value_out_of_bounds_is_refused_by_name(helm, key, good, bad):
    helm.render(f"{key}={good}")
    assert key.split(".")[-1] in helm.error(f"{key}={bad}")


def test_a_selector_that_would_select_everything_by_mistake_is_refused(helm):
    assert "podSelector" in helm.error("networkPolicy.webhookFrom[0].podSelector.app=a")


@pytest.mark.parametrize("key", ["tenant", "capsule.clastix.io/tenant", "a/B_c.d", "x" * 63])
def test_chart_and_server_accept_the_same_tenant_labels(helm, key):
    arguments = helm.render(values={"tenantLabel": key}).container["args"]
    assert f"--tenant-label={Tenancy(key).label}" in arguments


@pytest.mark.parametrize("key", ["", "it's", "a b", "a/b/c", "A.io/b", "a\n", "x" * 64, "é"])
def test_chart_and_server_refuse_the_same_tenant_labels(helm, key):
    assert "tenantLabel" in helm.error(values={"tenantLabel": key})
    with pytest.raises(ValueError, match="not a label key"):
        Tenancy(key)


CERT_MANAGER = {"tls": {"mode": "certManager"}}
SECRET = {"tls": {"mode": "secret", "secret": {"name": "mine", "caBundle": PEM}}}


@pytest.mark.parametrize(
    ("values", "setting", "remedy"),
    [
        (SECRET, "tls.secret.name=", "needs tls.secret.name; set it"),
        (SECRET, "tls.secret.caBundle=", "--set-file tls.secret.caBundle"),
        (SECRET, "tls.secret.caBundle=LS0tLS1CRUdJTg", "not base64"),
        (SECRET, f"tls.secret.caBundle={PEM}-----BEGIN EC PRIVATE KEY-----", "only the certif"),
        (SECRET, "tls.mode=builtin", "set tls.mode=secret"),
        ({}, "tls.certManager.issuerRef.name=mine", "set tls.mode=certManager"),
        ({}, "tls.certManager.durationSeconds=3600", "set tls.mode=certManager"),
        (CERT_MANAGER, "tls.certManager.durationSeconds=3599", "at least 3600"),
        (CERT_MANAGER, f"tls.certManager.commonName={'é' * 33}", "64 bytes"),
        (
            {"tls": {"builtin": {"caLifetimeSeconds": 30, "leafLifetimeSeconds": 30}}},
            "tls.builtin.leafLifetimeSeconds=31",
            "shorten the first",
        ),
        (
            {"tls": {"clientAuth": {"caConfigMap": "ca", "names": ["api"]}}},
            "tls.clientAuth.caConfigMap=",
            "needs tls.clientAuth.caConfigMap",
        ),
        ({}, "ports.metrics=9443", "a port of its own"),
        ({}, "service.port=8080", "a port of its own"),
        ({"hostNetwork": True}, "ports.webhook=443", "raise ports.webhook"),
        ({"hostNetwork": True}, "ports.webhook=10250", "is the kubelet's"),
        (SECRET, f"tls.secret.caBundle={PEM * 1200}", "over 64 KiB"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_values_that_do_not_fit_together_are_refused_with_a_remedy(helm, values, setting, remedy):
    helm.render(values=values)
    assert remedy in helm.error(setting, values=values)


def test_a_parent_chart_may_pass_its_globals(helm):
    assert helm.render("global.anything=1") == helm.render()
