"""`check` reads only the repository and the paths given, and fetches nothing unless it may."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.manifests.checking import check, dump, folder_with_kubectl, run, write
from tests.manifests.test_charts import TEMPLATE, by_argo, by_kustomize, chart, site
from tests.manifests.test_deployers import HOST, argo, flux, save
from tests.support.routes import ingress

# It would show as the name of a route in conflict, or as a catch-all's hostname.
SECRET = "hunter2"
ROUTE = ingress("blog", SECRET, HOST)
RENAMING = [{"op": "replace", "path": "/metadata/name", "value": SECRET}]
TARGET = {"kind": "Ingress"}
COPY = {
    "source": {"kind": "ConfigMap", "name": "a", "fieldPath": "data.a"},
    "targets": [{"select": TARGET, "fieldPaths": ["metadata.name"]}],
}
FILES = {
    "word.txt": SECRET,
    "word.env": f"a={SECRET}\n",
    "route.yaml": dump(ROUTE),
    "patch.yaml": dump(RENAMING),
    "base/kustomization.yaml": "resources: [route.yaml]\n",
    "base/route.yaml": dump(ROUTE),
    "part/kustomization.yaml": dump({"kind": "Component", "namePrefix": SECRET}),
}


def plugin(kind, **fields):
    return dump({"apiVersion": "builtin", "kind": kind, "metadata": {"name": "a"}, **fields})


def fields_that_read(at):
    patch = {"path": f"{at}/patch.yaml", "target": TARGET}
    files = [f"a={at}/word.txt"]
    return {
        "file": {"configMapGenerator": [{"name": "a", "files": files}], "replacements": [COPY]},
        "env": {
            "configMapGenerator": [{"name": "a", "envs": [f"{at}/word.env"]}],
            "replacements": [COPY],
        },
        "generator": {
            "generators": [plugin("ConfigMapGenerator", files=files)],
            "replacements": [COPY],
        },
        "resource": {"resources": [f"{at}/route.yaml"]},
        "patch": {"patches": [patch]},
        "other case": {"PATCHES": [{"Path": patch["path"], "target": TARGET}]},
        "transformer": {"transformers": [plugin("PatchTransformer", **patch)]},
        "base": {"resources": [f"{at}/base"]},
        "component": {"components": [f"{at}/part"]},
    }


WAYS = list(fields_that_read(""))


def kustomization(fields):
    save("blog/kustomization.yaml", {"resources": ["web.yaml"]} | fields)


def is_shown(*arguments):
    result = run("check", *(arguments or ["."]))
    assert result.exit_code == (1 if SECRET in result.output else 2), result.output
    return SECRET in result.output


@pytest.fixture(autouse=True)
def repository(pytestconfig, tmp_path, monkeypatch):
    """The same files lie outside it, inside it in a hidden folder, and in `.git`."""
    for folder in ("outside", "repository/.inside", "repository/.git"):
        for name, text in FILES.items():
            write(tmp_path / folder / name, text)
    monkeypatch.chdir(tmp_path / "repository")
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig))
    save("a-shop.yaml", ingress("shop", "web", HOST))
    save("blog/web.yaml", ingress("blog", "web", HOST))


@pytest.fixture
def server():
    """Serves `FILES` on loopback: its URL, and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(FILES.get(self.path[1:], "{}").encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{own.server_port}", asked
        own.shutdown()


@pytest.mark.parametrize("way", WAYS)
def test_a_kustomization_reads_only_inside(way, tmp_path):
    Path(".link").symlink_to("../outside")
    kustomization(fields_that_read("../.inside")[way])
    assert is_shown()
    for at in ("../../outside", tmp_path / "outside", "../.link", "../.git"):
        kustomization(fields_that_read(at)[way])
        assert not is_shown(), at
    assert "outside the repository" in run("check", ".").output


def test_a_path_that_is_given_may_be_read():
    kustomization(fields_that_read("../../outside")["file"])
    assert SECRET in run("check", ".", "../outside/word.txt").output


def test_without_git_only_the_paths_given_are_read():
    Path(".git").rename(".other")
    kustomization(fields_that_read("../.inside")["file"])
    assert (is_shown("."), is_shown("a-shop.yaml", "blog")) == (True, False)


@pytest.mark.parametrize("target", ["route.yaml", "base"])
def test_a_link_is_followed_only_inside_even_if_it_is_named(target):
    for folder, shown in ((".inside", True), ("../outside", False), (".git", False)):
        Path("link.yaml").unlink(missing_ok=True)
        Path("link.yaml").symlink_to(f"{folder}/{target}")
        assert (is_shown("."), is_shown("a-shop.yaml", "link.yaml")) == (shown, shown), folder


def test_a_deployer_s_component_is_read_only_inside():
    for at, shown in (("../.inside", True), ("../../outside", False)):
        save("cluster.yaml", flux("blog", "blog", components=[f"{at}/part"]))
        write(Path(".inside/part/kustomization.yaml"), FILES["part/kustomization.yaml"])
        assert is_shown(".", ".inside/part") == shown


def linked_file(at):
    chart("charts/site", template=TEMPLATE.replace(".Release.Name", '.Files.Get "word.txt"'))
    Path("charts/site/word.txt").symlink_to(at / "word.txt")
    by_argo(valuesObject=site(HOST))


def dependency(at):
    needs = [{"name": "other", "version": "1.0.0", "repository": f"file://{at}/other"}]
    chart("charts/site", template=None, dependencies=needs)


CHART_WAYS = {
    "link": linked_file,
    "dependency": dependency,
    "argo values": lambda at: by_argo(valueFiles=[os.path.relpath(at / "own.yaml", "charts/site")]),
    "argo file": lambda at: by_argo(
        fileParameters=[
            {"name": "site.address", "path": os.path.relpath(at / "word.txt", "charts/site")}
        ]
    ),
    "kustomize values": lambda at: by_kustomize(valuesFile=str(at / "own.yaml")),
    "kustomize home": lambda at: kustomization(
        {"helmGlobals": {"chartHome": str(at)}, "helmCharts": [{"name": "other"}]}
    ),
}


@pytest.mark.parametrize("way", CHART_WAYS)
@pytest.mark.parametrize(("folder", "shown"), [(".inside", True), ("../outside", False)])
def test_a_chart_reads_only_inside(way, folder, shown):
    at = Path(folder).resolve()
    save("blog/web.yaml", ingress("blog", "web", "blog.example.com"))
    save("a-shop.yaml", ingress("shop", "web", HOST, SECRET))
    save(at / "own.yaml", site(SECRET))
    chart(at / "other", template=dump(ROUTE))
    chart("charts/site")
    CHART_WAYS[way](at)
    assert is_shown() == shown


@pytest.mark.parametrize("way", WAYS)
def test_nothing_is_fetched_without_the_flag(way, server):
    url, asked = server
    kustomization(fields_that_read(url)[way])
    assert (is_shown(), asked) == (False, [])
    assert "--remote-bases" in run("check", ".").output
    if way not in ("base", "component"):
        assert is_shown(".", "--remote-bases")


def test_helm_fetches_no_schema_no_values_and_no_dependency(server):
    url, asked = server
    chart("charts/site", dependencies=[{"name": "other", "version": "1.0.0", "repository": url}])
    write(Path("charts/site/values.schema.json"), f'{{"$ref": "{url}/schema.json"}}')
    save("cluster.yaml", argo("wiki", "charts/site", "wiki", helm={"valueFiles": [f"{url}/a"]}))
    assert (check(".").summary["routesJudged"], asked) == (3, [])


def test_a_pipe_in_the_repository_blocks_nothing():
    os.mkfifo("blog/pipe.yaml")
    kustomization({"resources": ["web.yaml", "pipe.yaml"]})
    report = check(".")
    assert (report.code, report.errors) == (2, [("route-conflict", "web")])
