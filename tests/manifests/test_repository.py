"""What else lies in a repository: templates, other tools' files, and very large ones."""

import json
import resource
import subprocess
import sys

import pytest

from claimkeeper.manifests.text.documents import MAX_VALUES
from tests.manifests.checking import check, domain_text, dump, run, write
from tests.support.objects import TENANT_LABEL, domain, namespace, worker
from tests.support.routes import ingress

CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}\ndata:\n"
NAMESPACE = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {}\n"
SOPS = {"sops": {"mac": "ENC[AES256_GCM,data:abc]"}}
INGRESS = "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n  name: {{ .Values.a }}\n"
HARMLESS = {
    "a template of a ConfigMap": CONFIG_MAP.format("{{ .Release.Name }}") + "{{- toYaml . }}\n",
    "one that speaks of our kinds": CONFIG_MAP.format("{{ .a }}")
    + "  a: |\n    kind: ModuleWorker",
    "a template of either workload": "apiVersion: apps/v1\nkind: {{ .Values.kind }}\n",
    "a template of roles": "apiVersion: a/v1\nkind: {{ .a }}\nrules: edge.forms.takoform.com",
    "a template of a Service": "apiVersion: v1\nkind: Service\nmetadata: {{ .a }}\n",
    "a template of a Namespace": "{{- if .a }}\n" + NAMESPACE.format("{{ .a }}") + "{{- end }}\n",
    "JSON with a comment": '{\n  // strict: on\n  "compilerOptions": {"a": 1} /* b */\n}\n',
    "a Namespace named _": NAMESPACE.format("_"),
    "a Namespace named by a variable": NAMESPACE.format("${APP}"),
    "a Namespace with a sops key": dump(namespace("other") | SOPS),
    "a tenant's Namespace with a sops key": dump(namespace("other", "acme") | SOPS),
}
UNREADABLE = {
    "a template": (domain_text("{{ .Values.host }}"), "helm template"),
    "a template in quotes": (domain_text('"{{ .Values.host }}"'), "helm template"),
    "a template of a kind": (
        domain_text("a.example").replace("WorkerCustomDomain", "{{ .kind }}"),
        "helm template",
    ),
    "a variable": (domain_text("www.${DOMAIN}"), "flux envsubst"),
    "a variable for a name": (domain_text("a.example", "${APP}"), "flux envsubst"),
    "a variable in braces": (domain_text("a.example").replace('"app"', "${APP}"), "flux envsubst"),
    "a variable for a tenant": (dump(namespace("a", "${TENANT}")), "flux envsubst"),
    "a tenant's variable Namespace": (dump(namespace("${APP}", "acme")), "flux envsubst"),
    "an encrypted hostname": (domain_text("ENC[AES256_GCM,data:abc]"), "sops --decrypt"),
    "JSON with a comment": (
        json.dumps(worker("a")).replace(", ", ", // a\n"),
        "correct the syntax",
    ),
}


@pytest.mark.parametrize("what", HARMLESS)
def test_a_file_that_cannot_concern_claimkeeper_does_not_fail_the_run(what, tmp_path):
    write(tmp_path / "other.yaml", HARMLESS[what])
    write(tmp_path / "ours.yaml", dump(namespace("a", "acme"), worker("a")))
    report = check(tmp_path)
    assert (report.code, report.findings) == (0, [])


@pytest.mark.parametrize("what", UNREADABLE)
def test_one_that_may_hold_our_kinds_is_unchecked_with_the_remedy(what, tmp_path):
    text, remedy = UNREADABLE[what]
    report = check(write(tmp_path / "a.yaml", text))
    (problem,) = report.of("unchecked")
    assert (report.code, report.errors) == (2, [])
    assert remedy in problem["message"]


def test_a_template_of_a_namespace_s_labels_matters_only_beside_takoform_s_kinds(tmp_path):
    write(tmp_path / "a.yaml", NAMESPACE.format("a") + "  labels:\n{{ toYaml . }}")
    write(tmp_path / "b.yaml", dump(ingress("a", "web", "www.example.com")))
    report = check(tmp_path)
    assert (report.code, report.findings) == (0, [])
    write(tmp_path / "c.yaml", dump(worker("a")))
    report = check(tmp_path)
    (problem,) = report.findings
    assert (report.code, "helm template" in problem["message"]) == (2, True)


def test_without_helm_a_chart_matters_if_its_helpers_have_our_kinds(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write(tmp_path / "Chart.yaml", "name: shop\n")
    write(tmp_path / "templates/all.yaml", '{{ include "object" . }}\n')
    for text, code in ((CONFIG_MAP, 0), (domain_text("a.example"), 2)):
        write(tmp_path / "templates/_helpers.tpl", '{{ define "object" }}\n' + text + "{{ end }}")
        report = check(tmp_path)
        assert report.code == code
    assert "takes helm, and that is not on PATH" in report.findings[0]["message"]
    assert check(tmp_path, "--exclude", "**/templates/**").code == 0


def test_a_file_that_was_passed_over_unparsed_is_named(tmp_path):
    (note,) = check(write(tmp_path / "tsconfig.json", HARMLESS["JSON with a comment"])).notes
    assert note.endswith("tsconfig.json")


@pytest.mark.parametrize("text", [INGRESS, dump(ingress("${APP}", "web", "www.example.com"))])
def test_a_route_that_is_not_filled_in_matters_only_with_routes(text, tmp_path):
    path = write(tmp_path / "a.yaml", text)
    assert (check(path, "--no-routes").code, check(path).code) == (0, 2)


@pytest.mark.parametrize(("other", "code"), [("www.${domain}", 1), ("blog.${domain}", 0)])
def test_a_variable_in_a_route_s_hostname_equals_itself(other, code, tmp_path):
    routes = dump(ingress("shop", "web", "www.${domain}"), ingress("blog", "web", other))
    report = check(write(tmp_path / "a.yaml", routes))
    assert (report.code, report.errors) == (code, [("route-conflict", "web")] * code)


@pytest.mark.parametrize(
    ("version", "kind", "meant"),
    [
        ("gateway.networking.k8s.io/v1", "HttpRoute", "HTTPRoute"),
        ("gateway.networking.k8s.io/v1", "GRPCRoutes", "GRPCRoute"),
        ("networking.k8s.io/v1", "HTTPRoute", "HTTPRoute"),
        ("networking.k8s.io/v1", "Ingres", "Ingress"),
        ("extensions/v1beta1", "Ingress", "Ingress"),
        ("gateway.networking.k8s.io/v1alpha2", "TCPRoute", None),
        ("networking.k8s.io/v1", "IngressClass", None),
        ("policy.linkerd.io/v1beta3", "HTTPRoute", None),
        ("config.openshift.io/v1", "Ingress", None),
    ],
)
def test_a_misspelt_route_is_pointed_out(version, kind, meant, tmp_path):
    path = write(tmp_path / "a.yaml", f"apiVersion: {version}\nkind: {kind}\nmetadata: {{}}\n")
    found = check(path).findings
    assert [one["rule"] for one in found] == ["unknown-kind"] * bool(meant)
    assert all(f"did you mean {meant} in" in one["message"] for one in found)
    assert check(path, "--no-routes").findings == []


def test_a_namespace_is_faulty_only_if_it_names_a_tenant(tmp_path):
    path = write(tmp_path / "a.yaml", NAMESPACE.format("_") + f"  labels: {{{TENANT_LABEL}: a}}")
    assert check(path).errors == [("schema", "_")]
    assert check(path, "--single-tenant").errors == []


def within_a_gibibyte(path):
    done = subprocess.run(
        [sys.executable, "-m", "claimkeeper", "check", "--output=json", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    return done.returncode, json.loads(done.stdout)["findings"]


@pytest.mark.parametrize(
    "form",
    [CONFIG_MAP.format("a") + "  a: [%s{}]\n", '{"kind": "ConfigMap", "data": [%s{}]}\n'],
    ids=["yaml", "json"],
)
@pytest.mark.slow
def test_a_huge_object_of_another_kind_is_passed_over_beside_ours(form, tmp_path):
    twins = dump(worker("a"), domain("a", "one", "a.example"), domain("a", "two", "a.example"))
    path = write(tmp_path / "a.yaml", form % ("{}," * 15 * 2**20) + "---\n" + twins)
    code, findings = within_a_gibibyte(path)
    assert (code, [one["rule"] for one in findings]) == (1, ["duplicate-hostname"])


@pytest.mark.slow
def test_a_huge_object_of_ours_meets_the_limit_on_values(tmp_path):
    path = write(tmp_path / "a.yaml", domain_text("[" + "{}," * 15 * 2**20 + "]"))
    code, (finding,) = within_a_gibibyte(path)
    assert code == 2
    assert f"more than {MAX_VALUES:,} keys and values; split it" in finding["message"]


@pytest.mark.parametrize("failure", [MemoryError, RecursionError])
def test_a_crash_is_no_verdict(failure, monkeypatch):
    def crash(*_):
        raise failure

    monkeypatch.setattr("claimkeeper.manifests.judge.judging.judge", crash)
    monkeypatch.setattr("claimkeeper.manifests.judge.drawing.graph_of", crash)
    for command in ("check", "graph"):
        result = run(command, "-", stdin=dump(worker("a")))
        assert (result.exit_code, result.stdout) == (2, "")
        assert "error: " in result.stderr


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        *((one, True) for one in ["**/flux-system/**/*", "**/clusters/**", "**/*.{yaml,yml}"]),
        *((one, True) for one in ["flux-system", "stg/", "./clusters", "clusters/*.yaml", "x.*"]),
        *((one, False) for one in ["flux", "**/prod/**", "stg/x.yaml", "*.yml"]),
    ],
)
def test_exclude_takes_globs(pattern, excluded, tmp_path, monkeypatch):
    path = write(tmp_path / "clusters/stg/flux-system/x.yaml", dump(worker("a")))
    monkeypatch.chdir(tmp_path)
    for given in (".", path, f"../{tmp_path.name}"):
        assert check(given, "--exclude", pattern).summary["files"] == (not excluded), given
