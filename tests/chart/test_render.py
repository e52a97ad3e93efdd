"""What the chart renders, where no cluster is needed to see it."""

import pytest
import yaml

from claimkeeper import __version__
from tests.chart.helm import CHART, EVERYTHING, MONITORING, PEM

pytestmark = pytest.mark.core


def test_chart_and_image_have_the_packages_version(helm):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    assert helm.render().container["image"] == f"claimkeeper:{__version__}"


def test_helm_lint_has_no_complaint(helm):
    done = helm.run("lint", "--strict", CHART, "--kube-version=1.30.0", f"--set={EVERYTHING}")
    assert done.returncode == 0, done.stdout


def test_kubernetes_before_1_30_is_refused(helm):
    assert ">=1.30.0-0" in helm.run("template", CHART, "--kube-version=1.29.9").stderr
    assert helm.run("template", CHART, "--kube-version=1.30.2-eks-1552ad0").returncode == 0


@pytest.mark.parametrize("settings", ["replicas=2", EVERYTHING])
def test_every_render_gives_the_same_bytes(helm, settings):
    (text,) = {helm.template(settings).stdout for _ in range(3)}
    assert "kind: Deployment" in text


def test_the_packaged_chart_renders_like_its_source(helm, tmp_path):
    helm.run("package", CHART, f"--destination={tmp_path}")
    archive = tmp_path / f"claimkeeper-{__version__}.tgz"
    assert helm.render(EVERYTHING, chart=archive) == helm.render(EVERYTHING)


def test_the_default_needs_nothing_else_in_the_cluster(helm):
    groups = {one["apiVersion"].rpartition("/")[0] for one in helm.render()}
    assert {group for group in groups if not group.endswith(".k8s.io")} == {"", "apps", "policy"}


@pytest.mark.parametrize(
    ("switch", "kinds"),
    [
        ("crds.install", {"CustomResourceDefinition"}),
        ("flowControl.enabled", {"FlowSchema", "PriorityLevelConfiguration"}),
        ("networkPolicy.enabled", {"NetworkPolicy"}),
        ("monitoring.serviceMonitor", {"ServiceMonitor"}),
        ("monitoring.alerts", {"PrometheusRule"}),
        ("monitoring.dashboard", {"ConfigMap"}),
    ],
)
def test_a_switch_adds_its_own_objects_and_changes_no_other(helm, switch, kinds):
    on, off = (helm.render(f"{switch}={value}") for value in ("true", "false"))
    assert kinds <= {one["kind"] for one in on}
    assert [one for one in on if one["kind"] not in kinds] == off


def test_text_that_looks_like_something_else_stays_text(helm):
    odd = {"a": "1e3", "b": "true", "c": "010"}
    values = {
        "image": {"tag": "1234567", "pullSecrets": ["123"]},
        "priorityClassName": "null",
        "nodeSelector": odd,
        "monitoring": {"labels": odd},
        "tls": {
            "mode": "secret",
            "secret": {"name": "1e3", "caBundle": PEM},
            "clientAuth": {"caConfigMap": "no", "names": ["a: b #c", "$(HOME)"]},
        },
    }
    chart = helm.render(MONITORING, values=values)
    assert chart.container["image"] == "claimkeeper:1234567"
    assert chart.container["args"][-2:] == ["--client-name=a: b #c", "--client-name=$$(HOME)"]
    assert chart.pod["imagePullSecrets"] == [{"name": "123"}]
    assert (chart.pod["priorityClassName"], chart.pod["nodeSelector"]) == ("null", odd)
    assert chart.pod["volumes"][1:] == [
        {"name": "tls", "secret": {"secretName": "1e3"}},
        {"name": "client-ca", "configMap": {"name": "no"}},
    ]
    for kind in ("ServiceMonitor", "PrometheusRule", "ConfigMap"):
        assert odd.items() <= chart.one(kind)["metadata"]["labels"].items()
    annotations = chart.one("ValidatingWebhookConfiguration")["metadata"]["annotations"]
    assert annotations["tls.claimkeeper.takoform.com/ca-bundle"] == PEM


def test_large_numbers_get_no_exponent(helm):
    assert "--ca-lifetime=31536000" in helm.render().container["args"]


def test_a_digest_wins_over_the_tag(helm):
    digest = "sha256:" + "a" * 64
    chart = helm.render(f"image.digest={digest},image.tag=v1")
    assert chart.container["image"] == f"claimkeeper@{digest}"


def test_on_the_hosts_network_an_old_pod_frees_its_ports_first(helm):
    for on_host, surge, unavailable in ((False, 1, 0), (True, 0, 1)):
        chart = helm.render(values={"hostNetwork": on_host})
        assert chart.pod.get("hostNetwork", False) is on_host
        rolling = chart.one("Deployment")["spec"]["strategy"]["rollingUpdate"]
        assert rolling == {"maxSurge": surge, "maxUnavailable": unavailable}


def test_the_network_policy_gives_each_port_its_own_peers(helm):
    peers = [{"ipBlock": {"cidr": "192.0.2.0/24"}}]
    values = {"networkPolicy": {"enabled": True, "webhookFrom": peers}, "ports": {"webhook": 9000}}
    chart = helm.render(values=values)
    policy = chart.one("NetworkPolicy")["spec"]
    assert policy["podSelector"] == chart.one("Deployment")["spec"]["selector"]
    assert policy["ingress"] == [
        {"ports": [{"protocol": "TCP", "port": 9000}], "from": peers},
        {"ports": [{"protocol": "TCP", "port": 8080}]},
    ]


def test_the_service_monitor_finds_the_metrics_port(helm):
    chart = helm.render(MONITORING, "monitoring.labels.release=prometheus")
    monitor, service = chart.one("ServiceMonitor")["spec"], chart.one("Service")
    # Argo CD's label tracking writes the Application's name there.
    labels = service["metadata"]["labels"] | {"app.kubernetes.io/instance": "an-application"}
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    ports = {port["name"]: port["port"] for port in service["spec"]["ports"]}
    assert [ports[endpoint["port"]] for endpoint in monitor["endpoints"]] == [8080]
    assert chart.one("ConfigMap")["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_cert_manager_gets_a_whole_chain_from_its_own_ca_to_the_pods(helm):
    chart = helm.render("tls.mode=certManager", release="edge", namespace="system")
    certificates, issuers = chart.all("Certificate"), chart.all("Issuer")
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        # The injector would replace caBundle while replicas of another mode are still serving.
        assert "cert-manager.io/inject-ca-from" not in chart.one(kind)["metadata"]["annotations"]
    leaf = certificates.pop("edge-claimkeeper")["spec"]
    assert leaf["dnsNames"] == [f"{chart.one('Service')['metadata']['name']}.system.svc"]
    assert chart.pod["volumes"][1]["secret"]["secretName"] == leaf["secretName"]
    (ca,) = (one["spec"] for one in certificates.values())
    assert issuers[leaf["issuerRef"]["name"]]["spec"] == {"ca": {"secretName": ca["secretName"]}}
    assert issuers[ca["issuerRef"]["name"]]["spec"] == {"selfSigned": {}}
    assert (ca["isCA"], ca["privateKey"]["rotationPolicy"]) == (True, "Never")


@pytest.mark.parametrize(
    ("namespace", "given", "expected"),
    [
        ("n" * 48, {}, (f"claimkeeper.{'n' * 48}.svc", None)),
        ("n" * 49, {}, (None, None)),
        ("n" * 49, {"commonName": "1e3", "durationSeconds": 7776000}, ("1e3", "2160h0m0s")),
    ],
)
def test_the_certificate_has_a_common_name_if_one_fits(helm, namespace, given, expected):
    values = {"tls": {"mode": "certManager", "certManager": given}}
    spec = helm.render(values=values, namespace=namespace).all("Certificate")["claimkeeper"]["spec"]
    assert (spec.get("commonName"), spec.get("duration")) == expected


def test_aks_is_told_to_leave_the_webhooks_selectors_alone(helm):
    annotations = [one["metadata"]["annotations"] for one in helm.render() if "webhooks" in one]
    assert [one["admissions.enforcer/disabled"] for one in annotations] == ["true", "true"]


def test_an_issuer_of_ones_own_replaces_the_charts_ca(helm):
    issuer = {"name": "corporate", "kind": "ClusterIssuer"}
    chart = helm.render(
        "tls.mode=certManager", values={"tls": {"certManager": {"issuerRef": issuer}}}
    )
    assert chart.one("Certificate")["spec"]["issuerRef"] == issuer
    assert not chart.all("Issuer")
