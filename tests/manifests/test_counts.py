"""Every run says how many routes it judged, how many it did not, and why."""

import json

import pytest

from tests.manifests.checking import check, dump, folder_with_kubectl, judged, reasons, run, write
from tests.support.objects import domain, namespace, worker
from tests.support.routes import ingress, release

HOST = "www.example.com"
SHOP = ingress("shop", "web", HOST)
TRAEFIK = {
    "apiVersion": "traefik.io/v1alpha1",
    "kind": "IngressRoute",
    "metadata": {"namespace": "blog", "name": "web"},
    "spec": {"routes": [{"match": f"Host(`{HOST}`)"}]},
}
APISIX = TRAEFIK | {"apiVersion": "apisix.apache.org/v2", "kind": "ApisixRoute"}
VALUES = {"ingress": {"hostname": "www"}}
SOURCES = [{"ref": "values"}, {"helm": {"valuesObject": VALUES}}]
TEMPLATE = "{{- if .a }}\napiVersion: {{ .v }}\nkind: Ingress\nmetadata: {{ .m }}\n{{- end }}\n"


@pytest.fixture(autouse=True)
def programs(pytestconfig, monkeypatch):
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig))


def blog(**values):
    return release("blog", "blog", values)


def argo(kind="Application", **spec):
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "spec": spec}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (dump(APISIX), [("other-kind", "ApisixRoute")]),
        (json.dumps({"kind": "List", "items": [APISIX]}), [("other-kind", "ApisixRoute")]),
        (dump(TRAEFIK | {"apiVersion": "serving.knative.dev/v1", "kind": "Route"}), []),
        (dump(blog(ingress={"hosts": ["www"]})), [("helm-values", "HelmRelease")]),
        (
            dump(blog(a={"route": {"b": {"hostnames": ["www"]}}})),
            [("helm-values", "HelmRelease")],
        ),
        (dump(blog(ingress={"enabled": False, "hosts": [HOST]})), []),
        (dump(blog(database={"host": HOST}, ingress={"className": "a"})), []),
        (dump(argo(source={"helm": {"values": dump(VALUES)}})), [("helm-values", "Application")]),
        (dump(argo(sources=SOURCES)), [("helm-values", "Application")]),
        (
            dump(argo("ApplicationSet", generators=[{}], template={"spec": {"sources": SOURCES}})),
            [("helm-values", "Application")],
        ),
        (dump(VALUES), []),
        (TEMPLATE.replace("Ingress", "ApisixRoute"), [("unreadable", "ApisixRoute")]),
        (dump(SHOP), []),
        (dump(ingress("shop", "web", "old.example.com")), [("replaced", "Ingress")]),
        (TEMPLATE, [("unreadable", "Ingress")]),
        (dump(ingress("${APP}", "web", HOST)), [("unreadable", "Ingress")]),
    ],
)
def test_a_route_that_is_not_judged_is_counted_with_its_reason(text, expected, tmp_path):
    write(tmp_path / "shop.yaml", dump(SHOP, namespace("shop")))
    write(tmp_path / "blog.yaml", text)
    report = check(tmp_path)
    assert (report.summary["routesJudged"], reasons(report)) == (1, expected)
    assert (report.code, check(tmp_path, "--allow-unjudged").code) == (2 if expected else 0, 0)
    assert reasons(check(tmp_path, "--no-routes")) == []
    for form in ("text", "github"):
        *lines, summary = run("check", tmp_path, "-o", form).stdout.splitlines()
        assert summary.endswith(f" Routes: 1 judged, {len(expected)} not judged.")
        named = [line for line in lines if "not judged: 1 route " in line and "blog.yaml:" in line]
        assert bool(named) == bool(expected)


@pytest.mark.parametrize("file", ["values.yaml", "blog-Values.yml", "values/prod.yaml"])
@pytest.mark.parametrize(
    ("user", "reason"),
    [
        (None, "unused-values"),
        (
            lambda file: {"helmCharts": [{"name": "a", "repo": "b", "valuesFile": file}]},
            "helm-values",
        ),
        (lambda file: {"configMapGenerator": [{"name": "a", "files": [file]}]}, "unused-values"),
    ],
)
def test_a_file_of_a_chart_s_settings_is_counted_once(file, user, reason, tmp_path):
    write(tmp_path / file, dump({"a": VALUES, "b": {"enabled": False, **VALUES}}))
    if user:
        write(tmp_path / "kustomization.yaml", dump(user(file)))
    report = check(tmp_path)
    assert reasons(report) == [(reason, "Chart")]
    assert report.summary["notJudged"][0]["line"] == 2
    assert reasons(check(tmp_path, "--exclude", file)) == []


def test_a_controller_s_own_kind_is_judged_and_its_template_counted_once(tmp_path):
    write(tmp_path / "all.yaml", dump(SHOP, TRAEFIK))
    report = check(tmp_path)
    assert (report.code, report.summary["routesJudged"], reasons(report)) == (1, 2, [])
    write(tmp_path / "template.yaml", TEMPLATE.replace("Ingress", "IngressRoute"))
    assert reasons(check(tmp_path)) == [("unreadable", "IngressRoute")]


def test_each_route_that_is_not_judged_has_its_line_its_reason_and_the_cure():
    text = dump(APISIX, worker("a"), APISIX)
    report = check("-", stdin=text)
    lines = [n for n, line in enumerate(text.splitlines(), 1) if "apisix.apache.org" in line]
    assert [one["line"] for one in report.summary["notJudged"]] == lines
    assert "--route-extra-kind adds one" in report.summary["notJudged"][0]["message"]
    assert "Routes" not in run("check", "-", stdin=dump(worker("a"))).stdout


def test_allowing_unjudged_routes_allows_no_error_and_nothing_else_that_is_unchecked(tmp_path):
    write(tmp_path / "a.yaml", TEMPLATE)
    write(tmp_path / "b.yaml", dump(SHOP, TRAEFIK))
    assert (check(tmp_path).code, check(tmp_path, "--allow-unjudged").code) == (2, 1)
    write(tmp_path / "b.yaml", dump(domain("a", "b", "www.${DOMAIN}")))
    assert check(tmp_path, "--allow-unjudged").code == 2
    write(tmp_path / "b.yaml", dump(worker("a")) + "{{- end }}\n")
    assert check(tmp_path, "--allow-unjudged").code == 2


def test_routes_with_variables_are_counted():
    report = judged(SHOP, ingress("blog", "web", "www.${domain}"))
    assert (report.summary["routesJudged"], report.summary["routesWithVariables"]) == (2, 1)


def test_the_text_says_a_repeated_warning_once():
    text = dump(*(domain("a", f"d{n}", f"{n}.example.com") for n in range(30)))
    assert len(check("-", stdin=text).of("warning")) == 30
    said = run("check", "-", stdin=text).stdout
    assert (said.count("[dangling-reference]"), said.count("and 29 more like it")) == (1, 1)
