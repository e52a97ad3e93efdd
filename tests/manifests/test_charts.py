"""A chart in the repository is rendered by the real Helm, with the values that it would get."""

import base64
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.manifests.checking import check, dump, reasons, write
from tests.manifests.test_deployers import HOST, argo, flux, repository, save  # noqa: F401
from tests.support.routes import ingress, release

OTHER = "other.example.com"
TEMPLATE = """{{- if .Values.site.on_ }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
spec:
  rules:
    - host: {{ tpl .Values.site.address . | quote }}
{{- end }}
"""
LOCAL = {"spec": {"chart": "./charts/site", "sourceRef": {"kind": "GitRepository", "name": "a"}}}


def chart(folder, values=None, template=TEMPLATE, **about):
    save(
        f"{folder}/Chart.yaml",
        {"apiVersion": "v2", "name": Path(folder).name, "version": "1.0.0"} | about,
    )
    save(f"{folder}/values.yaml", values or {"site": {"on_": True, "address": "default.example"}})
    if template:
        write(Path(folder, "templates/route.yaml"), template)


def site(host):
    return {"site": {"address": host}}


def settings(kind, name, namespace="blog", /, **data):
    if kind == "Secret":
        data = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data}


def by_flux(values=None, **spec):
    save("blog/release.yaml", release("blog", "blog", values or {}, chart=LOCAL, **spec))


def by_argo(**helm):
    save("blog/app.yaml", argo("blog", "charts/site", "blog", helm=helm))


def by_kustomize(**fields):
    entry = {"name": "site", "releaseName": "blog", **fields}
    fields = {"namespace": "blog", "helmGlobals": {"chartHome": "../charts"}, "helmCharts": [entry]}
    save("blog/kustomization.yaml", fields)


def flux_values_from(host):
    first, last = dump(site("first.example")), dump(site(host))
    save("blog/a.yaml", settings("ConfigMap", "a", a=first), settings("Secret", "b", b=last))
    sources = [
        {"kind": "ConfigMap", "name": "a", "valuesKey": "a"},
        {"kind": "Secret", "name": "b", "valuesKey": "b"},
    ]
    by_flux(valuesFrom=[*sources, {"kind": "Secret", "name": "absent", "optional": True}])


def flux_generated_values(host):
    save("blog/own.yaml", site(host))
    field = {"kind": "HelmRelease", "path": "spec/valuesFrom/name"}
    save("blog/names.yaml", {"nameReference": [{"kind": "ConfigMap", "fieldSpecs": [field]}]})
    generator = {"name": "own", "files": ["values.yaml=own.yaml"]}
    fields = {"resources": ["release.yaml"], "configMapGenerator": [generator]}
    save(
        "blog/kustomization.yaml", fields | {"namespace": "blog", "configurations": ["names.yaml"]}
    )
    by_flux(valuesFrom=[{"kind": "ConfigMap", "name": "own"}])


def flux_target_path(host):
    save("blog/a.yaml", settings("ConfigMap", "a", host=host))
    source = {"kind": "ConfigMap", "name": "a", "valuesKey": "host", "targetPath": "site.address"}
    by_flux(site("inline.example"), valuesFrom=[source])


def flux_values_files(host):
    save("charts/site/prod.yaml", site(host))
    files = ["./charts/site/values.yaml", "./charts/site/prod.yaml"]
    save(
        "blog/release.yaml",
        release("blog", "blog", {}, chart={"spec": LOCAL["spec"] | {"valuesFiles": files}}),
    )


def flux_chart_reference(host):
    head = {"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmChart"}
    save("blog/chart.yaml", head | {"metadata": {"name": "a", "namespace": "blog"}} | LOCAL)
    save(
        "blog/release.yaml",
        release("blog", "blog", site(host), chartRef={"kind": "HelmChart", "name": "a"}),
    )


def flux_variable(host):
    by_flux(site("${HOST}"))
    save("cluster.yaml", flux("blog", "blog", postBuild={"substitute": {"HOST": host}}))


def flux_post_renderer(host):
    patch = dump([{"op": "replace", "path": "/spec/rules/0/host", "value": host}])
    by_flux(
        postRenderers=[
            {"kustomize": {"patches": [{"target": {"kind": "Ingress"}, "patch": patch}]}}
        ]
    )


def argo_value_files(host):
    save("charts/site/first.yaml", site("first.example"))
    save("envs/blog.yaml", site(host))
    files = ["first.yaml", "absent.yaml", "/envs/$ARGOCD_APP_NAME.yaml"]
    by_argo(valueFiles=files, ignoreMissingValueFiles=True)


def argo_glob(host):
    save("envs/a.yaml", site("first.example"))
    save("envs/b.yaml", site("second.example"), site(host))
    by_argo(valueFiles=["/envs/*.yaml"], ignoreMissingValueFiles=True)


def argo_second_source(host):
    save("envs/values.yaml", {"ingress": {"hosts": [host]}})
    application = argo("blog", "", "blog")
    remote = {"chart": "site", "helm": {"valueFiles": ["$own/envs/values.yaml"]}}
    application["spec"]["sources"] = [
        remote,
        {"repoURL": "https://git.example.com/a", "ref": "own"},
    ]
    save("blog/app.yaml", application)
    shutil.rmtree("charts")


def argo_chart_of_applications(host):
    inner = argo("blog", "charts/site", "blog", helm={"valuesObject": site("{{ .Values.a }}")})
    chart("root", {"a": "default.example"}, dump(inner))
    save("root.yaml", argo("root", "root", "argocd", helm={"valuesObject": {"a": host}}))


def kustomize_files(host):
    save("blog/first.yaml", site("first.example"))
    save("blog/last.yaml", site(host))
    by_kustomize(
        valuesFile="first.yaml", valuesInline=site("a.example"), additionalValuesFiles=["last.yaml"]
    )


def kustomize_merge(host):
    save("blog/own.yaml", site(host))
    by_kustomize(valuesFile="own.yaml", valuesInline=site("a.example"), valuesMerge="merge")


def wrapper(values, **dependency):
    needs = [{"name": "site", "version": "1.0.0", **dependency}]
    chart("apps/blog", values, None, dependencies=needs)
    save("blog/app.yaml", argo("blog", "apps/blog", "blog"))


def wrapper_of_packed_chart(host):
    wrapper({"site": site(host)}, repository="https://charts.example.com")
    command = ["helm", "package", "charts/site", "--destination", "apps/blog/charts"]
    subprocess.run(command, check=True, capture_output=True)
    shutil.rmtree("charts")


def wrapper_of_remote_chart(host):
    wrapper(
        {"web": {"ingress": {"host": host}}}, repository="oci://charts.example.com", alias="web"
    )
    shutil.rmtree("charts")


def overriding(host):
    return {"helm": {"parameters": [{"name": "site.address", "value": host}]}}


def argo_override(host):
    by_argo(**overriding("first.example")["helm"])
    save("charts/site/.argocd-source.yaml", overriding(host) | {"chart": "a", "path": "b"})
    save("charts/site/.argocd-source-another.yaml", overriding("another.example"))


def argo_own_override(host):
    argo_override("second.example")
    save("charts/site/.argocd-source-blog.yaml", overriding(host))


def argo_override_by_namespace(host):
    argo_own_override("third.example")
    save("charts/site/.argocd-source-argocd_blog.yaml", overriding(host))


def argo_override_that_removes(host):
    by_argo(values=dump(site(host)), valuesObject=site("first.example"))
    save("charts/site/.argocd-source.yaml", {"helm": {"valuesObject": None}})


WAYS = {
    "flux values": lambda host: by_flux(site(host)),
    "flux release name": lambda host: by_flux(
        site("{{ .Release.Name }}.example.com"), releaseName=host.split(".")[0]
    ),
    "argo values": lambda host: by_argo(values=dump(site(host))),
    "argo object": lambda host: by_argo(values=dump(site("a.example")), valuesObject=site(host)),
    "argo parameter": lambda host: by_argo(
        valuesObject=site("a.example"), parameters=[{"name": "site.address", "value": host}]
    ),
    "kustomize inline": lambda host: by_kustomize(valuesInline=site(host)),
    "wrapper of a folder": lambda host: wrapper(
        {"web": site(host)}, repository="file://../../charts/site", alias="web"
    ),
} | {
    way.__name__: way
    for way in (
        *(flux_values_from, flux_generated_values, flux_target_path, flux_values_files),
        *(flux_chart_reference, flux_variable, flux_post_renderer),
        *(argo_value_files, argo_glob, argo_second_source, argo_chart_of_applications),
        *(argo_override, argo_own_override, argo_override_by_namespace, argo_override_that_removes),
        *(kustomize_files, kustomize_merge, wrapper_of_packed_chart, wrapper_of_remote_chart),
    )
}


@pytest.fixture(autouse=True)
def shop(repository):  # noqa: F811
    save("a-shop.yaml", ingress("shop", "web", HOST))
    chart("charts/site")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("host", "losers"), [(HOST, ["blog"]), (OTHER, [])])
def test_a_chart_gets_the_values_that_its_tool_gives_it(way, host, losers):
    WAYS[way](host)
    report = check(".")
    assert [one["object"]["namespace"] for one in report.findings] == losers
    assert (report.code, report.summary["routesJudged"], report.notes) == (len(losers), 2, [])


def test_the_finding_is_at_the_value_that_won():
    argo_value_files(HOST)
    (error,) = check(".").findings
    assert (error["file"], error["line"]) == ("envs/blog.yaml", 2)


def test_releases_of_one_chart_in_two_folders_are_compared():
    for name in ("blog", "wiki"):
        save(f"{name}/app.yaml", argo(name, "charts/site", name))
    assert check(".").errors == [("route-conflict", "wiki")]


@pytest.mark.parametrize("off", [False, None])
def test_a_value_can_turn_a_route_off(off):
    by_flux({"site": {"address": HOST, "on_": off}})
    report = check(".")
    assert (report.code, report.summary["routesJudged"]) == (0, 1)


def test_a_remote_dependency_that_is_off_has_no_route():
    values = {"web": {"ingress": {"host": HOST}}, "wanted": False}
    wrapper(values, repository="oci://charts.example.com", alias="web", condition="a.b,wanted")
    assert check(".").code == 0


def test_each_alias_of_a_remote_dependency_has_its_own_values():
    needs = [{"name": "a", "version": "~4.1", "alias": alias} for alias in ("one", "two")]
    values = {"one": {"ingress": {"host": OTHER}}, "two": {"ingress": {"host": HOST}}}
    chart("apps/blog", values, None, dependencies=needs)
    assert check(".").errors == [("route-conflict", "blog (two)")]


def test_a_wrapper_s_template_that_needs_its_dependency_hides_none_of_the_values():
    wrapper_of_remote_chart(HOST)
    write(Path("apps/blog/templates/all.yaml"), '{{ include "site.all" . }}')
    report = check(".")
    assert (report.code, report.errors) == (2, [("route-conflict", "blog (web)")])
    assert "if it needs site, run `helm dependency build`" in report.of("unchecked")[0]["message"]


def test_a_packed_dependency_may_have_a_route_in_values_that_are_missing():
    wrapper_of_packed_chart(OTHER)
    local = {"spec": LOCAL["spec"] | {"chart": "apps/blog"}}
    absent = [{"kind": "Secret", "name": "absent"}]
    save("blog/app.yaml", release("blog", "blog", {}, chart=local, valuesFrom=absent))
    assert reasons(check(".")) == [("helm-values", "HelmRelease")]


def test_charts_that_nothing_deploys_do_not_share_the_namespace_default():
    template = TEMPLATE.replace("spec:", "  namespace: {{ .Release.Namespace }}\nspec:")
    for name in ("site", "wiki"):
        chart(f"charts/{name}", {"site": {"on_": True, "address": OTHER}}, template)
    assert reasons(check(".")) == [("no-namespace", "Ingress")] * 2
    chart("charts/site", {"site": {"on_": True, "address": HOST}}, template)
    assert (check(".").code, check(".", "-n", "shop").code) == (1, 0)


def test_two_sources_may_release_one_chart():
    own = argo("blog", "charts/site", "blog")
    own["spec"]["sources"] = [
        own["spec"]["source"] | {"helm": {"releaseName": name, "valuesObject": site(host)}}
        for name, host in (("one", OTHER), ("two", HOST))
    ]
    save("blog/app.yaml", own)
    assert check(".").errors == [("route-conflict", "two")]


def test_a_wrapper_s_values_that_cannot_be_parsed_are_named_with_their_line():
    wrapper_of_remote_chart(HOST)
    write(Path("apps/blog/values.yaml"), "web:\n\tname: a\n")
    (problem,) = (report := check(".")).findings
    assert (report.code, reasons(report)) == (2, [("not-rendered", "Chart")])
    assert problem["message"].startswith("in apps/blog/values.yaml, line 2: cannot parse")


def test_a_chart_that_nothing_deploys_is_rendered_with_its_defaults():
    served = '.Capabilities.APIVersions.Has "networking.k8s.io/v1/Ingress"'
    chart("charts/site", site(HOST), TEMPLATE.replace(".Values.site.on_", served))
    assert check(".").errors == [("route-conflict", "site")]
    assert check(".", "-n", "shop").code == 0


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda: by_flux(site('{{ fail "no" }}')), "not-rendered"),
        (lambda: write(Path("charts/site/values.yaml"), "a: ["), "not-rendered"),
        (lambda: by_argo(valueFiles=["absent.yaml"]), "not-rendered"),
        (
            lambda: flux_values_files(OTHER) or Path("charts/site/prod.yaml").unlink(),
            "not-rendered",
        ),
        (lambda: save("helmfile.yaml", {"values": [{"ingress": {"host": HOST}}]}), "unused-values"),
        (lambda: by_argo(valueFiles=["https://values.invalid/a.yaml"]), "helm-values"),
        (lambda: by_flux(valuesFrom=[{"kind": "Secret", "name": "absent"}]), "helm-values"),
        (
            lambda: save("charts/site/values-prod.yaml", {"ingress": {"host": HOST}}),
            "unused-values",
        ),
    ],
)
def test_a_chart_whose_routes_are_not_known_is_not_clean(spoil, reason):
    spoil()
    report = check(".")
    assert (report.code, [why for why, _ in reasons(report)]) == (2, [reason])
    assert check(".", "--allow-unjudged").code == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_chart_saved_on_windows_gives_the_same_result(encoding):
    argo_value_files(HOST)
    clean = check(".")
    for file in Path().rglob("*.yaml"):
        write(file, file.read_text().replace("\n", "\r\n").encode(encoding))
    assert check(".") == clean


@pytest.mark.parametrize("tool", [by_argo, by_kustomize])
@pytest.mark.parametrize(("versions", "code"), [(["a.example/v1"], 1), ([], 0)])
def test_a_chart_is_told_of_the_api_versions_that_its_release_lists(tool, versions, code):
    route = dump(ingress("blog", "web", HOST))
    chart(
        "charts/site",
        template=f'{{{{ if .Capabilities.APIVersions.Has "a.example/v1" }}}}\n{route}{{{{ end }}}}',
    )
    tool(apiVersions=versions)
    assert check(".").code == code
