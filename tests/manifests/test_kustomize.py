"""Kustomizations, rendered by the real kubectl and kustomize."""

import asyncio
import shutil
from pathlib import Path

import pytest

from claimkeeper.sandbox import binaries
from tests.manifests.checking import check, domain_text, dump, folder_with_kubectl, run, write
from tests.support.objects import API_VERSION, consumer, domain, namespace, queue, worker
from tests.support.routes import ingress

HOST = "www.example.com"
EXAMPLE = Path(__file__).parents[2] / "examples/kustomize"


def kustomization(folder, **fields):
    return write(Path(folder, "kustomization.yaml"), dump(fields))


def application(folder, hostname=HOST, **fields):
    """The hostname is on line 7 of site.yaml."""
    write(Path(folder, "site.yaml"), domain_text(hostname, "site"))
    write(Path(folder, "app.yaml"), dump(worker(None)))
    kustomization(folder, resources=["site.yaml", "app.yaml"], **fields)


def patch_text(hostname):
    """The hostname is on line 5."""
    head = f"apiVersion: {API_VERSION}\nkind: WorkerCustomDomain\nmetadata: {{name: site}}\n"
    return f"{head}spec:\n  hostname: {hostname}\n"


def json_patch(hostname):
    patch = f"- op: replace\n  path: /spec/hostname\n  value: {hostname}\n"
    return (
        "resources: [../base]\npatches:\n- target: {kind: WorkerCustomDomain}\n  patch: |\n"
        + "".join(f"    {line}\n" for line in patch.splitlines())
    )


def places(finding):
    return [(one["file"], one["line"]) for one in (finding, *finding["related"])]


@pytest.fixture(autouse=True)
def repository(pytestconfig, tmp_path, monkeypatch):
    """An empty repository as the current folder, with kubectl on PATH."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig))


@pytest.fixture(params=["kubectl", "kustomize"])
def either_program(request, repository, monkeypatch):
    if request.param == "kustomize":
        fetching = binaries.fetch("kustomize-5", ["kustomize 5.*"], ("kustomize",), lambda _: None)
        monkeypatch.setenv("PATH", str(asyncio.run(fetching)))


@pytest.mark.usefixtures("either_program")
def test_the_namespace_that_a_kustomization_sets_decides_who_collides():
    application("web", namespace="web")
    application("blog", namespace="blog")
    write(Path("tenants.yaml"), dump(namespace("web", "acme"), namespace("blog", "acme")))
    report = check(".")
    (error,) = report.findings
    assert (report.code, error["rule"]) == (1, "duplicate-hostname")
    assert places(error) == [("web/site.yaml", 7), ("blog/site.yaml", 7)]
    assert (report.summary["files"], report.summary["objects"]) == (7, 6)

    write(Path("tenants.yaml"), dump(namespace("web", "acme"), namespace("blog", "globex")))
    assert check(".").findings == []


def test_a_base_is_judged_through_its_overlay_and_a_patch_is_blamed_for_its_value():
    application("base", "base.example.com")
    write(Path("live/host.yaml"), patch_text(HOST))
    kustomization("live", resources=["../base"], namespace="web", patches=[{"path": "host.yaml"}])
    write(Path("a.yaml"), dump(worker("a"), domain("a", "one", "base.example.com")))
    assert check(".").findings == []

    write(Path("a.yaml"), dump(worker("a"), domain("a", "one", HOST)))
    for given in (["."], ["a.yaml", "live"], ["a.yaml", "live/kustomization.yaml"]):
        (error,) = check(*given).findings
        assert places(error)[0] == ("live/host.yaml", 5)


def test_a_fault_of_a_base_names_its_line_and_the_overlay_even_under_a_prefix():
    faulty = consumer(None, "orders-retry", "b")
    faulty["spec"]["maxRetries"] = 101
    base = write(Path("base/all.yaml"), dump(consumer(None, "orders", "a"), faulty))
    kustomization("base", resources=["all.yaml"])
    kustomization("live", resources=["../base"], namePrefix="live-", nameSuffix="-v2")
    line = base.read_text().splitlines().index("  maxRetries: 101") + 1
    (error,) = check(".").of("error")
    assert error["object"]["name"] == "live-orders-retry-v2"
    assert places(error) == [("base/all.yaml", line), ("live/kustomization.yaml", None)]


def test_overlays_of_one_base_do_not_collide_unless_one_kustomization_lists_both():
    application("base")
    for name in ("prod", "stg"):
        kustomization(f"overlays/{name}", resources=["../../base"], namespace=name)
    report = check(".")
    assert (report.findings, report.summary["objects"]) == ([], 4)
    assert "judged apart: prod, stg;" in report.notes[0]

    kustomization("overlays", resources=["prod", "stg"])
    assert check(".").errors == [("duplicate-hostname", "site")]


def test_overlays_of_the_same_name_share_a_cluster_with_everything_else():
    for app, hosts in {"web": ("one", "two"), "blog": ("one", "three")}.items():
        application(f"{app}/base")
        for name, host in zip(("prod", "stg"), hosts, strict=True):
            text = json_patch(f"{host}.example") + f"namespace: {app}\n"
            write(Path(app, name, "kustomization.yaml"), text)
    write(Path("a.yaml"), dump(worker("a"), domain("a", "plain", "three.example")))
    assert [places(one)[:2] for one in check(".").findings] == [
        [("blog/stg/kustomization.yaml", 7), ("a.yaml", 14)],
        [("web/prod/kustomization.yaml", 7), ("blog/prod/kustomization.yaml", 7)],
    ]


def test_applications_that_share_only_a_component_are_compared():
    head = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    kustomization("common", **head, commonAnnotations={"team": "red"})
    for name in ("web", "blog"):
        application(name, namespace=name, components=["../common"])
    assert check(".").errors == [("duplicate-hostname", "site")]


def test_routes_are_judged_as_rendered():
    for name in ("web", "blog"):
        write(Path(name, "ingress.yaml"), dump(ingress(None, "site", HOST)))
        kustomization(name, resources=["ingress.yaml"], namespace=name)
    (error,) = check(".").findings
    assert places(error) == [("web/ingress.yaml", 8), ("blog/ingress.yaml", 8)]


def test_the_graph_shows_each_overlay_that_differs():
    write(Path("base/all.yaml"), dump(queue("a", "q"), queue("same", "q")))
    kustomization("base", resources=["all.yaml"])
    kustomization("stg", resources=["../base"])
    write(Path("prod/c.yaml"), dump(consumer("a", "c", "q")))
    kustomization("prod", resources=["../base", "c.yaml"])
    titles = [line for line in run("graph", ".").stdout.splitlines() if "namespace" in line]
    assert titles == ["namespace a in prod", "namespace a in stg", "namespace same"]


def test_an_excluded_overlay_or_source_is_left_out():
    application("base", "Not.Canonical")
    kustomization("broken", resources=["../base", "missing.yaml"])
    kustomization("live", resources=["../base"])
    report = check(".")
    (problem,) = report.of("unchecked")
    assert (report.code, problem["file"]) == (2, "broken/kustomization.yaml")
    assert "missing.yaml" in problem["message"]
    assert check(".", "--exclude=broken").errors == [("non-canonical-hostname", "site")]
    assert check(".", "--exclude=broken", "--exclude=site.yaml").findings == []


@pytest.mark.parametrize("text", ["resources: [site.yaml\n", "resources: [site.yaml, ../web]\n"])
def test_a_kustomization_that_is_unparsable_or_uses_itself_is_not_clean(text):
    application("web")
    write(Path("web/kustomization.yaml"), text)
    report = check(".")
    assert (report.code, [one["rule"] for one in report.findings]) == (2, ["kustomize"])


def test_an_unparsable_overlay_leaves_its_base_unchecked():
    application("base")
    write(Path("live/kustomization.yaml"), "resources:\n\t- ../base\n")
    report = check(".")
    assert (report.code, report.summary["objects"]) == (2, 0)


def test_without_a_program_only_a_kustomization_that_matters_fails_the_run(monkeypatch):
    monkeypatch.setenv("PATH", "")
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
    write(Path("other/all.yaml"), dump(settings, namespace("other")))
    kustomization("other", resources=["all.yaml"])
    assert check(".").findings == []

    application("web", "WWW.example.com")
    report = check(".", "--fix")
    (problem,) = report.of("unchecked")
    assert (report.code, problem["file"]) == (2, "web/kustomization.yaml")
    assert "kustomize or kubectl, and neither is on PATH" in problem["message"]
    assert Path("web/site.yaml").read_text() == domain_text(HOST, "site")


def test_fix_rewrites_bases_and_patches_of_every_form():
    application("base", "Base.Example.")
    kustomization("plain", resources=["../base"])
    write(Path("merge/host.yaml"), patch_text("Merge.Example"))
    kustomization("merge", resources=["../base"], patches=[{"path": "host.yaml"}])
    write(Path("json/kustomization.yaml"), json_patch("Bücher.Example"))
    assert len(check(".").errors) == 3
    report = check(".", "--fix")
    assert (report.code, report.summary["fixed"], len(report.findings)) == (0, 3, 3)
    assert Path("base/site.yaml").read_text() == domain_text("base.example", "site")
    assert Path("merge/host.yaml").read_text() == patch_text("merge.example")
    assert Path("json/kustomization.yaml").read_text() == json_patch("xn--bcher-kva.example")


def test_a_kustomization_of_flux_is_a_file_like_any_other():
    flux = {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "spec": {}}
    write(Path("kustomization.yaml"), dump(flux, worker("a")))
    report = check(".")
    assert (report.findings, report.summary["objects"]) == ([], 1)


@pytest.mark.usefixtures("either_program")
def test_the_example_s_configuration_makes_references_follow_a_prefix():
    shutil.copytree(EXAMPLE, "example")
    report = check("example", "--strict-references")
    assert (report.findings, report.summary["objects"]) == ([], 5)
    assert "(preview-orders) → preview-parked" in run("graph", "example").stdout

    kustomization("example/base", resources=["resources.yaml"])
    assert [rule for rule, _ in check("example", "--strict-references").errors] == [
        "dangling-reference"
    ] * 4
