"""A HelmRelease stands for the routes in its values."""

import os
from pathlib import Path

import pytest

from claimkeeper.manifests.text.documents import MAX_DEPTH
from tests.manifests.checking import check, dump, folder_with_kubectl, judged, reasons, write
from tests.support.hostname_claims import claim
from tests.support.routes import ingress, release

HOST = "www.example.com"
SHOP = ingress("shop", "web", HOST)
LEFT = [("helm-values", "HelmRelease")]
CONFLICT = [("route-conflict", "blog")]


def blog(hostname=HOST, **spec):
    return release("blog", "blog", {"ingress": {"hosts": [hostname]}}, **spec)


def shapes(host):
    return [
        {"ingress": {"enabled": True, "hosts": [{"host": host, "paths": [{"path": "/"}]}]}},
        {"grafana": {"ingress": {"hosts": [host], "tls": [{"hosts": ["*.example.com"]}]}}},
        {"ingress": {"hosts": [host], "tls": [{"hosts": ["*.${DOMAIN}"]}]}},
        {"ingress": {"hostname": host, "tls": {"enabled": False, "hosts": [HOST]}}},
        {"ingress": {"hosts": ["a.example.com"], "tls": [{"hosts": [host]}]}},
        {"ingress": {"hostname": "a.example.com", "tls": {"hosts": [host]}}},
        {"ingress": {"hostname": "a.example.com", "tls": True, "extraTls": [{"hosts": [host]}]}},
        {"ingress": {"hostname": "a.example.com", "extraHosts": [{"name": host}]}},
        {"ingress": {"dashboard": {"host": {"name": host, "path": "/"}}}},
        {"ingress": {"rules": [{"host": host}]}},
        {"expose": {"ingress": {"hosts": {"core": host}}}},
        {"ingress": {"a": {"hosts": [{"host": host}]}, "b": {"enabled": False, "host": HOST}}},
        {"route": {"app": {"hostnames": [host], "rules": [{"name": "main"}]}}},
        {"extraObjects": [ingress(None, "other", host)]},
        {"service": {"annotations": {"external-dns.alpha.kubernetes.io/hostname": host}}},
    ]


@pytest.mark.parametrize("shape", range(len(shapes(HOST))))
@pytest.mark.parametrize(("host", "errors"), [(HOST, CONFLICT), ("blog.example.com", [])])
def test_the_usual_shapes_are_judged(shape, host, errors):
    report = judged(SHOP, release("blog", "blog", shapes(host)[shape]))
    assert (report.errors, report.summary["routesJudged"], reasons(report)) == (errors, 2, [])


def test_the_finding_is_at_the_hostname_and_names_the_other_side():
    text = dump(release("blog", "blog", {"a": 1, "ingress": {"host": HOST}}), SHOP)
    (error,) = check("-", stdin=text).findings
    assert error["object"] == {"kind": "HelmRelease", "namespace": "blog", "name": "blog"}
    assert text.splitlines()[error["line"] - 1].strip() == f"host: {HOST}"
    assert error["related"][0]["object"]["namespace"] == "shop"


@pytest.mark.parametrize(
    "manifest",
    [
        blog("{{ .Values.host }}"),
        blog("www"),
        blog(HOST.upper()),
        blog(7),
        blog(targetNamespace="${team}"),
        release("blog", "blog", {"ingress": {"domain": HOST}}),
        release("blog", "blog", {"ingress": {"enabled": True}}),
        release("blog", "blog", {"ingress": {"main": {"enabled": True}}}),
        release("blog", "blog", {"service": {"ingressHost": HOST}}),
        release("blog", "blog", {"hostname": HOST}),
        release("blog", "blog", {"hostname": HOST, "ingress": {"tls": {"source": "secret"}}}),
        release("blog", "blog", {"url": f"https://{HOST}"}),
        release("blog", "blog", {"serverName": HOST}),
        release("blog", "blog", {"ingress": {"url": HOST}}),
        release("blog", "blog", {"ingressEnabled": True}),
        release("blog", "blog", {"app": {"publicUrl": f"https://{HOST}/"}}),
        release("blog", "blog", {"istio": {"virtualService": {"hosts": [HOST]}}}),
        release("blog", "blog", {"extraManifests": [dump(SHOP)]}),
        release("blog", "blog", {}, valuesFrom=[{"kind": "Secret", "name": "absent"}]),
        release(
            "blog", "blog", {}, postRenderers=[{"kustomize": {"patches": [{"patch": dump(SHOP)}]}}]
        ),
        release("blog", "blog", {"tunnel": {"ingress": [{"hostname": "*.example.com"}]}}),
        release("blog", "blog", {"config": {"route": {"routes": [{"match": {"host": HOST}}]}}}),
    ],
)
def test_what_would_be_a_guess_is_counted(manifest):
    report = judged(SHOP, manifest)
    assert (report.code, report.summary["routesJudged"]) == (2, 1)
    assert [why for why, _ in reasons(report)] == ["helm-values"]


@pytest.mark.parametrize(
    "values",
    [
        {"database": {"host": HOST}, "smtp": {"host": HOST}, "api": {"host": "api.blog.svc"}},
        {"hostname": HOST, "ingress": {"enabled": False}},
        {"hostname": HOST, "ingress": {"main": {"enabled": False}}, "ingressEnabled": False},
        {"dashboards": {"nodes": {"url": f"https://{HOST}/nodes.json"}}},
        {"networkPolicy": {"ingress": {"enabled": True}}},
        {"route": {"ssh": {"kind": "TCPRoute", "parentRefs": [{"name": "edge"}]}}},
        {"config": {"route": {"receiver": "pager"}}, "hostNetwork": True},
    ],
)
def test_values_that_are_no_route_fail_nothing(values):
    assert judged(SHOP, release("blog", "blog", values)).code == 0


@pytest.mark.parametrize(
    "values",
    [
        {"route": {"parentRefs": [{"name": "edge"}]}},
        {"route": {"a": {"hostnames": ["a.example"]}, "b": {"parentRefs": [{"name": "edge"}]}}},
        {"ingress": {"hosts": [{"paths": [{"path": "/"}]}]}},
        {"ingress": {"hosts": ["a.example", ""]}},
    ],
)
def test_a_route_with_no_host_is_a_catch_all(values):
    assert [rule for rule, _ in judged(release("blog", "blog", values)).errors] == ["catch-all"]


def test_a_redirect_to_https_in_values_is_no_catch_all():
    redirect = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https"}}
    route = {"parentRefs": [{"name": "edge"}], "rules": [{"filters": [redirect]}]}
    assert judged(release("edge", "edge", {"route": {"redirect": route}})).code == 0


def test_a_template_does_not_hide_the_hostname_beside_it():
    values = {"ingress": {"hosts": ["{{ .Values.host }}", HOST]}}
    report = judged(SHOP, release("blog", "blog", values))
    assert (report.errors, report.summary["routesJudged"], reasons(report)) == (CONFLICT, 2, LEFT)


@pytest.mark.parametrize(
    ("spec", "label"),
    [({}, "blog"), ({"targetNamespace": "a"}, "a-blog"), ({"releaseName": "b"}, "b")],
)
def test_the_name_of_the_release_is_filled_in_and_a_variable_equals_itself(spec, label):
    manifest = blog("{{ .Release.Name }}.${DOMAIN}", **spec)
    for rival, errors in ((label, CONFLICT), ("other", [])):
        shop = ingress("shop", "web", rival + ".${DOMAIN}")
        assert judged(shop, manifest).errors == errors


def test_the_target_namespace_and_claims_decide_as_for_any_route():
    assert judged(SHOP, blog(targetNamespace="shop")).code == 0
    assert judged(SHOP, blog("*.example.com")).errors == CONFLICT
    assert judged(claim("shop", "www", HOST), blog()).errors == CONFLICT
    shared = claim("shop", "www", HOST, sharedWith=["blog"])
    assert judged(shared, SHOP, blog()).errors == CONFLICT
    shared = claim(None, "www", HOST, sharedWith=["shop", "blog"])
    assert judged(shared, SHOP, blog()).code == 0


def test_a_template_of_a_release_and_the_deepest_values_are_counted(tmp_path):
    write(tmp_path / "a.yaml", dump(blog()) + "{{- if .a }}\n")
    levels = MAX_DEPTH - 4
    deep = "{a: " * levels + f"{{host: {HOST}}}" + "}" * levels
    text = dump(release("blog", "blog", {"ingress": "DEEP"})).replace("DEEP", deep)
    write(tmp_path / "b.yaml", text)
    report = check(tmp_path)
    assert (report.code, reasons(report)) == (2, [("unreadable", "HelmRelease"), *LEFT])


@pytest.fixture
def overlays(tmp_path, monkeypatch, pytestconfig):
    """A base with a release, and one overlay of it for each hostname."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig), prepend=os.pathsep)

    def make(**hostnames):
        write(Path("a-shop.yaml"), dump(SHOP))
        write(Path("base/release.yaml"), dump(blog("blog.example.com")))
        write(Path("base/kustomization.yaml"), dump({"resources": ["release.yaml"]}))
        for name, hostname in hostnames.items():
            write(Path(name, "values.yaml"), dump(blog(hostname)))
            fields = {"resources": ["../base"], "patches": [{"path": "values.yaml"}]}
            write(Path(name, "kustomization.yaml"), dump(fields))

    return make


def test_values_are_judged_as_each_overlay_patches_them(overlays):
    overlays(prod=HOST, stg="stg.example.com", dev="{{ .Values.host }}")
    report = check(".")
    assert [one["file"] for one in report.findings] == ["prod/values.yaml"]
    assert (report.errors, reasons(report)) == (CONFLICT, LEFT)


def test_a_hostname_that_only_a_patch_brings_is_judged(overlays):
    overlays(prod=HOST)
    write(Path("base/release.yaml"), dump(release("blog", "blog", {"ingress": {"enabled": True}})))
    assert check(".").errors == CONFLICT


def test_a_release_that_cannot_be_rendered_is_counted(overlays):
    overlays()
    nameless = blog() | {"metadata": {}}
    write(Path("base/release.yaml"), dump(nameless))
    report = check(".")
    assert (report.code, report.summary["routesJudged"], reasons(report)) == (
        2,
        1,
        [("not-rendered", "HelmRelease")],
    )
