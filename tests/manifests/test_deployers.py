"""Folders are judged as Flux Kustomizations and Argo CD Applications deploy them."""

import json
from pathlib import Path

import pytest

from claimkeeper.manifests.repository import following
from tests.manifests.checking import check, dump, folder_with_kubectl, reasons, write
from tests.support.objects import domain, namespace, worker
from tests.support.routes import ingress, release

HOST = "www.example.com"


def flux(name, path, target=None, repository="fleet", **spec):
    spec |= {"path": path, "sourceRef": {"kind": "GitRepository", "name": repository}}
    return {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": name, "namespace": "flux-system"},
        "spec": spec | ({"targetNamespace": target} if target else {}),
    }


def argo(name, path, target=None, repository="fleet", cluster="in-cluster", **source):
    source |= {"repoURL": f"https://git.example.com/{repository}.git", "path": path}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name, "namespace": "argocd"},
        "spec": {"source": source, "destination": {"name": cluster, "namespace": target}},
    }


def save(path, *manifests):
    write(Path(path), dump(*manifests))


def application(folder, hostname=HOST, at=None, kustomized=False):
    save(f"{folder}/web.yaml", ingress(at, "web", hostname))
    if kustomized:
        save(f"{folder}/kustomization.yaml", {"resources": ["web.yaml"]})


def losers(report=None):
    """The namespace of each route in conflict, where nothing else is found."""
    report = report or check(".")
    assert {one["rule"] for one in report.findings} <= {"route-conflict"}
    return [one["object"]["namespace"] for one in report.findings]


either_tool = pytest.mark.parametrize("tool", [flux, argo])


@pytest.fixture(autouse=True)
def repository(pytestconfig, tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig))


@either_tool
@pytest.mark.parametrize("kustomized", [False, True])
@pytest.mark.parametrize("where", ["cluster/{}.yaml", "apps/{}-sync/a.yaml", "apps/{}/sync.yaml"])
def test_routes_get_the_namespace_of_what_points_at_them(tool, kustomized, where):
    for name in ("shop", "blog"):
        application(f"apps/{name}", kustomized=kustomized)
        save(where.format(name), tool(name, f"./apps/{name}", name))
    report = check(".")
    assert (losers(report), report.notes, report.summary["routesJudged"]) == (["shop"], [], 2)
    application("apps/blog", "blog.example.com")
    assert losers() == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_in_its_folder_overrides_what_an_application_says(encoding):
    save("other.yaml", ingress("blog", "other", HOST))
    application("apps/shop", kustomized=True)
    save("argocd/shop.yaml", argo("shop", "apps/shop", kustomize={"namespace": "blog"}))
    assert losers() == []
    text = dump({"kustomize": {"namespace": "shop"}}).replace("\n", "\r\n")
    write(Path("apps/shop/.argocd-source.yaml"), text.encode(encoding))
    assert len(losers()) == 1


@pytest.mark.parametrize("is_link", [False, True])
def test_an_override_that_cannot_be_read_is_reported(is_link, tmp_path_factory):
    application("apps/shop")
    save("argocd/shop.yaml", argo("shop", "apps/shop", "shop"))
    file = Path("apps/shop/.argocd-source-shop.yaml")
    if is_link:
        file.symlink_to(write(tmp_path_factory.mktemp("outside") / "a", "kustomize: {a: secret}"))
    else:
        write(file, "kustomize: [")
    report = check(".")
    (finding,) = report.findings
    assert (report.code, finding["file"]) == (2, "argocd/shop.yaml")
    assert ("leads outside" if is_link else f"in {file}, line 1") in finding["message"]


@either_tool
@pytest.mark.parametrize(("folder", "given"), [(".deploy/blog", "."), ("apps/blog", "cluster")])
def test_a_deployed_folder_that_the_input_lacks_is_not_judged_until_it_is_added(
    tool, folder, given
):
    application("cluster/shop", at="shop")
    application(f"{folder}/routes")
    save("cluster/blog.yaml", tool("blog", f"{folder}/routes", "blog"))
    report = check(given)
    assert (report.code, [why for why, _ in reasons(report)]) == (2, ["unread-folder"])
    assert len(losers(check(given, folder))) == 1
    assert check(given, "--exclude", folder).code == 0
    Path(folder, "routes/web.yaml").rename(Path(folder, "routes/.sops.yaml"))
    assert check(given).code == 0


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        (ingress("blog", "web", HOST), [("embedded", "ResourceSet")]),
        (release("blog", "blog", {}), [("embedded", "ResourceSet")]),
        ({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "name": "web"}, []),
    ],
)
@pytest.mark.parametrize("name", ["set.yaml", "set.json"])
def test_a_whole_route_inside_another_kind_is_not_judged(inner, expected, name):
    outer = {"apiVersion": "fluxcd.controlplane.io/v1", "kind": "ResourceSet"}
    outer |= {"metadata": {"name": "a"}, "spec": {"resources": [inner]}}
    write(Path(name), json.dumps(outer) if name.endswith("json") else dump(outer))
    report = check(".")
    assert (report.code, reasons(report)) == (2 if expected else 0, expected)
    assert check(".", "--no-routes").code == 0


def test_routes_that_share_a_hostname_and_get_no_namespace_are_not_judged():
    for name in ("shop", "blog"):
        save(f"{name}/web.yaml", ingress(None, name, HOST))
    report = check(".")
    assert (report.code, reasons(report)) == (2, [("no-namespace", "Ingress")] * 2)
    assert check(".", "-n", "default").code == 0
    save("blog/web.yaml", ingress(None, "blog", "blog.example.com"))
    assert check(".").code == 0


@pytest.mark.parametrize(("tool", "expected"), [(flux, ["shop"]), (argo, [])])
def test_only_flux_overrides_the_namespace_that_a_route_names(tool, expected):
    for name in ("shop", "blog"):
        save(f"{name}/web.yaml", ingress("web", name, HOST))
    save("cluster.yaml", tool("shop", "shop", "shop"), tool("blog", "blog", "blog"))
    assert losers() == expected


@either_tool
def test_one_folder_collides_with_itself_only_within_a_cluster(tool):
    application("app")
    save("clusters/prod/a.yaml", tool("one", "app", "one"))
    save("clusters/stg/a.yaml", tool("two", "app", "two"))
    report = check(".")
    assert losers(report) == []
    assert "judged apart: prod, stg;" in report.notes[0]
    save("clusters/prod/b.yaml", tool("three", "app", "three"))
    assert losers() == ["three"]


def of_artifact(name, path, target, copies):
    """A Kustomization of an artifact, and its generator."""
    deployer = flux(name, path, target)
    deployer["spec"]["sourceRef"] = {"kind": "ExternalArtifact", "name": name}
    copy = [{"from": f"@fleet/{a}", "to": f"@artifact/{b}"} for a, b in copies.items()]
    head = {"apiVersion": "source.extensions.fluxcd.io/v1beta1", "kind": "ArtifactGenerator"}
    return deployer, head | {"spec": {"artifacts": [{"name": name, "copy": copy}]}}


@pytest.mark.parametrize(
    ("path", "copies"),
    [
        ("./blog", {"apps/blog/**": "blog/", "apps/shop/**": "shop/"}),
        ("./", {"apps/blog/**": ""}),
        ("all/apps/blog", {"**": "all/"}),
    ],
)
def test_an_artifact_is_followed_to_the_folder_that_is_copied(path, copies):
    for name in ("shop", "blog"):
        application(f"apps/{name}")
    save("cluster/shop.yaml", flux("shop", "apps/shop", "shop"))
    deployer, generator = of_artifact("blog", path, "blog", copies)
    save("cluster/blog.yaml", deployer)
    assert "routes may be missing: blog" in check(".").notes[0]
    save("cluster/artifacts.yaml", generator)
    report = check(".")
    assert (losers(report), report.notes) == (["shop"], [])
    assert report.findings[0]["related"][0]["object"]["namespace"] == "blog"


def test_a_path_in_an_artifact_is_not_taken_for_the_cluster_s_own_folder():
    for name in ("prod", "stg"):
        application(f"apps/{name}", at=name)
        copies = {f"apps/{name}/**": f"{name}/"}
        save(f"clusters/{name}/apps.yaml", *of_artifact("apps", f"./{name}", None, copies))
    report = check(".")
    assert (losers(report), "judged apart: prod, stg;" in report.notes[0]) == ([], True)


def test_files_that_each_define_one_deployer_are_for_a_cluster_each():
    for name in ("prod", "stg"):
        application(f"apps/{name}")
        save(f"clusters/{name}.yaml", flux("apps", f"apps/{name}", name))
    assert losers() == []


def test_applications_for_different_clusters_do_not_collide():
    application("shop")
    application("blog")
    for cluster, expected in (("east", ["shop"]), ("west", []), ("in-cluster", [])):
        shop = argo("shop", "shop", "shop", cluster="east")
        save("all.yaml", shop, argo("blog", "blog", "blog", cluster=cluster))
        assert losers() == expected


def test_deployers_are_followed_through_one_another_from_each_cluster_s_root():
    for name in ("shop", "blog"):
        application(f"apps/{name}", kustomized=True)
        save(f"teams/{name}/sync.yaml", flux(name, f"./apps/{name}", name))
    for cluster, team in (("prod", "shop"), ("stg", "blog")):
        save(f"clusters/{cluster}/flux-system/sync.yaml", flux("root", f"./clusters/{cluster}"))
        save(f"clusters/{cluster}/teams.yaml", flux("teams", f"./teams/{team}"))
    assert losers() == []
    save("clusters/stg/teams.yaml", flux("teams", "./teams"))
    assert losers() == ["shop"]


def test_flux_s_variables_are_filled_in():
    application("app", "${HOST:=${APP}}.${domain}")

    def with_variables(**each):
        values = each.items()
        save("all.yaml", *(flux(n, "app", n, postBuild={"substitute": v}) for n, v in values))
        return losers()

    assert with_variables(shop={"APP": "shop"}, blog={"APP": "blog"}) == []
    assert with_variables(shop={"APP": "shop"}, blog={"APP": "blog", "HOST": "shop"}) == ["blog"]


@either_tool
@pytest.mark.parametrize("kustomized", [False, True])
def test_a_deployer_s_patch_is_applied_and_blamed(tool, kustomized):
    application("blog", at="blog")
    application("shop", "shop.example.com", "shop", kustomized)
    patch = f"- op: replace\n  path: /spec/rules/0/host\n  value: {HOST}\n"
    edits = {"patches": [{"target": {"kind": "Ingress"}, "patch": patch}]}
    save("all.yaml", tool("shop", "shop", **(edits if tool is flux else {"kustomize": edits})))
    assert losers() == ["shop"]


def test_argo_cd_reads_subfolders_only_if_told_to():
    application("blog", at="blog")
    save("shop/inner/web.yaml", ingress(None, "web", HOST))
    for directory, home in (
        ({}, ["default"]),
        ({"recurse": True}, ["shop"]),
        ({"recurse": True, "exclude": "{inner/*,other}"}, []),
    ):
        save("all.yaml", argo("shop", "shop", "shop", directory=directory))
        assert losers() == home


@either_tool
def test_a_folder_of_another_repository_is_not_taken_for_ours(tool):
    application("deploy")
    others = [tool(name, path, name, name) for name, path in (("a", "./"), ("b", "deploy"))]
    save("cluster/all.yaml", *others, tool("own", "deploy", "own"), tool("root", "cluster"))
    report = check(".")
    assert (losers(report), report.summary["routesJudged"]) == ([], 1)


@either_tool
def test_the_root_is_followed_if_other_paths_show_the_repository_to_be_ours(tool):
    application(".", kustomized=True)
    application("blog")
    save("cluster/all.yaml", tool("shop", ".", "shop"), tool("blog", "blog", "blog"))
    report = check(".")
    assert (losers(report), report.notes) == (["shop"], [])


FOLDERS = {"git": {"directories": [{"path": "apps/*"}, {"path": "apps/old", "exclude": True}]}}
LISTED = {"list": {"elements": [{"app": {"name": "shop"}}, {"app": {"name": "blog"}}]}}


@pytest.mark.parametrize(
    ("generator", "path", "name"),
    [
        (FOLDERS, "{{path}}", "{{path.basename}}"),
        (FOLDERS, "{{ .path.path }}", "{{ index .path.segments 1 }}"),
        (LISTED, "apps/{{.app.name}}", "{{.app.name}}"),
        ({"matrix": {"generators": [{"clusters": {}}, FOLDERS]}}, "{{path}}", "{{path[1]}}"),
    ],
)
def test_an_application_set_s_applications_are_followed(generator, path, name):
    for folder in ("shop", "blog"):
        application(f"apps/{folder}")
    application("apps/old", "old.example.com", "old")
    template = argo(name, path, name, cluster="{{name}}")
    spec = {"generators": [generator], "template": template}
    save("argocd/set.yaml", template | {"kind": "ApplicationSet", "spec": spec})
    report = check(".")
    assert (losers(report), len(report.notes)) == (["shop"], generator is not LISTED)


def test_what_is_deployed_from_another_repository_is_pointed_out():
    save("cluster/all.yaml", flux("shop", "apps/shop", "shop"))
    (note,) = check("cluster").notes
    assert note.endswith("their routes may be missing: shop")


@pytest.mark.parametrize(("tool", "left"), [(flux, []), (argo, [("unreadable", "Jsonnet")])])
def test_jsonnet_that_argo_cd_would_run_is_not_judged(tool, left):
    write(Path("app/main.jsonnet"), "import 'site.libsonnet'")
    save("all.yaml", tool("shop", "app", "shop"))
    assert reasons(check(".")) == left
    assert check(".", "--exclude=*.jsonnet").code == 0


@either_tool
def test_a_deployer_that_cannot_be_parsed_is_not_clean(tool):
    application("app")
    write(Path("all.yaml"), dump(own := tool("shop", "app", "shop")).replace("  name:", "\tname:"))
    report = check(".")
    assert (report.code, reasons(report)) == (2, [("unreadable", own["kind"])])
    assert "not tabs" in report.of("unchecked")[0]["message"]
    assert check(".", "--allow-unjudged").code == check(".", "--no-routes").code == 0


def test_domains_get_their_tenant_from_the_target_namespace():
    for name in ("shop", "blog"):
        save(f"{name}/all.yaml", worker(None), domain(None, name, HOST))
    save("cluster/all.yaml", *(flux(name, name, name) for name in ("shop", "blog")))
    save("cluster/kustomization.yaml", {"resources": ["all.yaml"]})
    for tenant, errors in (("acme", [("duplicate-hostname", "shop")]), ("globex", [])):
        save("all.yaml", namespace("shop", "acme"), namespace("blog", tenant))
        assert check(".").errors == check(".", "--no-routes").errors == errors


@pytest.mark.parametrize("odd", [1, [1], {"a": [{}]}, "\0", "../..", "a" * 5000])
def test_a_deployer_with_fields_of_any_shape_is_no_crash(odd):
    application("app")
    source = dict.fromkeys(("kustomize", "directory"), odd)
    save(
        "all.yaml",
        flux("a", odd, None, "other", postBuild={"substitute": odd}, kubeConfig=odd),
        flux("b", "app", "b", postBuild={"substitute": {"a": odd}}, components=[odd], patches=odd),
        argo("c", "app", "c", **source),
        argo("d", "app") | {"spec": odd},
    )
    assert check(".").errors == [("route-conflict", "web")]


def test_there_is_a_limit_on_what_is_followed(monkeypatch):
    monkeypatch.setattr(following, "MAX_FOLLOWED", 2)
    application("app")
    save("all.yaml", *(flux(name, "app", name) for name in "abc"))
    report = check(".")
    assert (report.code, len(report.errors)) == (2, 1)
    assert "the rest were not followed" in report.of("unchecked")[0]["message"]
