"""A part that cannot be rendered never hides the parts that can."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from claimkeeper.manifests.repository import programs
from tests.manifests.checking import check, dump, folder_with_kubectl, run, write
from tests.support.objects import namespace
from tests.support.routes import ingress

GIT = shutil.which("git")
# Without the settings of whoever runs the tests.
ALONE = {"GIT_CONFIG_NOSYSTEM": "1"}
HOST = "www.example.com"
CONFLICT = [("route-conflict", "web")]
SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
PLUGIN = {"apiVersion": "example.com/v1", "kind": "Plugin", "metadata": {"name": "a"}}
GENERATED = {"generators": [dump(PLUGIN)]}
NO_SUCH_OBJECT = [{"patch": dump(SETTINGS | {"metadata": {"name": "absent"}})}]


def kustomization(folder, **fields):
    write(Path(folder, "kustomization.yaml"), dump(fields))


def application(name, hostname=HOST, *others, **fields):
    write(Path(name, "web.yaml"), dump(ingress(None, "web", hostname)))
    kustomization(name, resources=["web.yaml", *others], namespace=name, **fields)


def said(report, severity):
    return [one["file"] for one in report.of(severity)]


@pytest.fixture(autouse=True)
def repository(pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig))


@pytest.mark.parametrize("shared", [SETTINGS, namespace("any")], ids=lambda one: one["kind"])
def test_a_base_with_no_checked_object_makes_no_overlays(shared):
    write(Path("common/all.yaml"), dump(shared))
    kustomization("common", resources=["all.yaml"])
    for name in ("shop", "blog"):
        application(name, HOST, "../common")
    report = check(".")
    assert (report.errors, report.notes) == (CONFLICT, [])


def test_overlays_that_each_bring_their_version_of_a_route_are_apart():
    write(Path("base/all.yaml"), dump(SETTINGS))
    kustomization("base", resources=["all.yaml"])
    for name in ("prod", "stg"):
        write(Path(name, "web.yaml"), dump(ingress("shop", "web", f"{name}.example.com")))
        kustomization(name, resources=["../base", "web.yaml"])
    report = check(".")
    assert report.findings == []
    assert "judged apart: prod, stg;" in report.notes[0]


@pytest.mark.parametrize(
    "redis",
    [GENERATED, {"generators": ["plugin.yaml"]}, {"resources": ["absent.yaml"]}, {"resources": 1}],
    ids=["inline plugin", "plugin", "missing file", "wrong type"],
)
def test_the_rest_of_a_root_is_judged_with_a_word_on_the_part_that_fails(redis):
    application("shop")
    application("blog")
    write(Path("redis/plugin.yaml"), dump(PLUGIN))
    kustomization("redis", **redis)
    kustomization(".", resources=["shop", "redis", "blog"])
    report = check(".")
    assert (report.code, report.errors) == (1, CONFLICT)
    assert said(report, "warning") == ["redis/kustomization.yaml"]
    (error,) = check(".", "--exclude=redis").findings
    assert (error["file"], error["line"]) == ("shop/web.yaml", 8)


def test_what_is_left_still_gets_the_patches_and_generated_values_from_above():
    application("shop", **GENERATED, patches=NO_SUCH_OBJECT)
    application("blog", "blog.example.com")
    write(Path("host.yaml"), f"- {{op: replace, path: /spec/rules/0/host, value: {HOST}}}\n")
    write(Path("settings.env"), "a=b\n")
    kustomization(
        ".",
        resources=["shop", "blog"],
        patches=[{"path": "host.yaml", "target": {"namespace": "blog", "kind": "Ingress"}}],
        configMapGenerator=[{"name": "a", "envs": ["settings.env"], "files": ["b=settings.env"]}],
    )
    report = check(".")
    (error,) = report.of("error")
    assert (report.code, error["related"][0]["file"]) == (1, "host.yaml")
    assert said(report, "warning") == ["shop/kustomization.yaml"]


def test_a_component_s_plugin_hides_nothing():
    write(Path("secrets/plugin.yaml"), dump(PLUGIN))
    head = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    kustomization("secrets", **head, generators=["plugin.yaml"])
    for name in ("shop", "blog"):
        application(name, components=["../secrets"])
    report = check(".")
    assert (report.code, said(report, "warning")) == (1, ["secrets/kustomization.yaml"])


@pytest.mark.parametrize(
    "fault",
    [{"patches": NO_SUCH_OBJECT}, {"transformers": ["plugin.yaml"]}, {"unknown": 1}],
    ids=["patch", "transformer", "field"],
)
def test_a_root_with_a_fault_of_its_own_fails_the_run_and_shows_the_conflict(fault):
    application("shop")
    application("blog")
    write(Path("plugin.yaml"), dump(PLUGIN))
    kustomization(".", resources=["shop", "blog"], **fault)
    report = check(".")
    assert (report.code, report.errors) == (2, CONFLICT)
    assert said(report, "unchecked") == ["kustomization.yaml"]


def test_a_route_that_is_lost_is_counted_beside_those_that_are_not():
    application("shop", HOST, "broken.yaml")
    write(Path("shop/broken.yaml"), dump(ingress(None, "other", "a.example.com")) + "a: [\n")
    application("blog")
    report = check(".")
    assert (report.code, report.errors, report.summary["routesJudged"]) == (2, CONFLICT, 2)
    (lost,) = report.summary["notJudged"]
    assert [*lost.values()][:4] == ["not-rendered", "Ingress", "shop/broken.yaml", 1]


def test_warnings_of_one_cause_are_one():
    for number in range(14):
        kustomization(f"chart-{number:02}", **GENERATED)
    (warning,) = check(".").findings
    assert len(warning["related"]) == 13
    assert len(run("check", ".").stdout) < 1500


def test_only_a_plugin_gets_the_remedy_for_one():
    application("plugins", patches=[{"path": "plugin-settings.yaml"}])
    (problem,) = check(".").findings
    assert "pipe" not in problem["message"]
    write(Path("plugins/a.yaml"), dump(PLUGIN))
    application("plugins", transformers=["a.yaml"])
    (problem,) = check(".").findings
    assert "pipe its output" in problem["message"]


def test_the_temporary_folder_may_lie_inside_a_kustomization(tmp_path, monkeypatch):
    application("shop")
    application("blog")
    kustomization(".", resources=["shop", "blog"])
    Path("shop/tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "shop/tmp"))
    report = check(".")
    assert (report.code, report.errors) == (1, CONFLICT)


@pytest.mark.slow
def test_remote_bases_make_overlays_and_one_that_is_gone_hides_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(GIT).parent), prepend=os.pathsep)
    unread = PLUGIN | {"apiVersion": "apisix.apache.org/v2", "kind": "ApisixRoute"}
    write(Path(".base.git/all.yaml"), dump(ingress(None, "web", HOST), unread))
    kustomization(".base.git", resources=["all.yaml"])
    author = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")
    for command in (["init"], ["add", "."], ["commit", "--message=Begin"]):
        subprocess.run([GIT, *author, *command], cwd=".base.git", env=ALONE, check=True)
    for name in ("prod", "stg"):
        kustomization(name, resources=[f"file://{tmp_path}/.base.git"], namespace=name)
    report = check(".", "--remote-bases")
    assert (report.findings, report.summary["routesNotJudged"]) == ([], 2)

    for name in ("a", "b"):
        kustomization(name, resources=[f"file://{tmp_path}/gone-{name}.git"])
    kustomization(".", resources=["prod", "a", "stg", "b"])
    report = check(".", "--remote-bases")
    assert (report.code, report.errors) == (2, CONFLICT)
    assert said(report, "unchecked") == ["a/kustomization.yaml", "b/kustomization.yaml"]
    assert "gone-a.git" in report.of("unchecked")[0]["message"]
    assert check(".", "--remote-bases") == report


def test_a_large_root_is_rendered_in_pieces_that_each_get_its_patches():
    names = [f"app-{number}" for number in range(30)]
    for name in names:
        write(Path("apps", name, "web.yaml"), dump(ingress(None, "web", f"{name}.example.com")))
        kustomization(f"apps/{name}", resources=["web.yaml"], namespace=name)
    kustomization("apps", resources=names)
    patches = [{"patch": dump(ingress(name, "web", HOST))} for name in (names[0], names[-1])]
    kustomization(".", resources=["apps"], patches=patches)
    (error,) = (report := check(".")).findings
    assert (error["object"]["namespace"], report.summary["routesJudged"]) == ("app-29", 30)


def test_a_patch_of_a_remote_chart_s_route_is_no_fault_unless_it_may_set_a_host():
    chart = {"helmCharts": [{"name": "redis", "repo": "https://charts.example.com"}]}
    application("shop")
    theirs = ingress("blog", "redis", HOST)
    for spec, code in (({"ingressClassName": "private"}, 1), (theirs["spec"], 2)):
        application("blog", **chart, patches=[{"patch": dump(theirs | {"spec": spec})}])
        report = check(".")
        assert (report.code, report.errors, len(report.findings)) == (code, CONFLICT, 1)


@pytest.mark.parametrize(("field", "code"), [("ingressClassName", 0), ("rules.0.host", 2)])
def test_nor_is_a_component_s_patch_or_a_replacement(field, code):
    chart = {"helmCharts": [{"name": "redis", "repo": "https://charts.example.com"}]}
    patch = dump([{"op": "add", "path": f"/spec/{field.replace('.', '/')}", "value": HOST}])
    head = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    kustomization("part", **head, patches=[{"target": {"kind": "Ingress"}, "patch": patch}])
    kustomization("blog", **chart, components=["../part"])
    assert check(".").code == code
    write(Path("blog/settings.yaml"), dump(SETTINGS))
    to = {"select": {"kind": "Ingress"}, "fieldPaths": [f"spec.{field}"]}
    copy = {"source": {"kind": "ConfigMap"}, "targets": [to]}
    kustomization("blog", **chart, resources=["settings.yaml"], replacements=[copy])
    assert check(".").code == code


@pytest.mark.slow
@pytest.mark.parametrize("root", [None, {"namePrefix": "a-"}])
def test_a_part_that_hangs_is_reported_and_hides_no_other(root, monkeypatch, tmp_path):
    """The stand-in for kustomize waits if it can reach the word, and is otherwise kubectl."""
    script = f"""#!{sys.executable}
import json, os, pathlib, sys, time
def hangs(folder):
    own = json.loads((folder / "kustomization.yaml").read_text())
    inner = (folder / one for one in own["resources"] if one.startswith(".."))
    return own.get("namespace") == "stuck" or any(map(hangs, inner))
if hangs(pathlib.Path(sys.argv[2])):
    time.sleep(600)
os.execvp("kubectl", ["kubectl", "kustomize", *sys.argv[2:]])
"""
    write(tmp_path / ".bin/kustomize", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / ".bin"), prepend=os.pathsep)
    monkeypatch.setattr(programs, "MAX_SECONDS", 4)
    for name in ("blog", "shop", "stuck"):
        application(name)
    if root is not None:
        kustomization(".", resources=["blog", "stuck", "shop"], **root)
    report = check(".")
    assert (report.code, [rule for rule, _ in report.errors]) == (2, ["route-conflict"])
    assert said(report, "unchecked") == ["stuck/kustomization.yaml"]
    assert "did not render it within 4 s" in report.of("unchecked")[0]["message"]
    assert [one["file"] for one in report.summary["notJudged"]] == ["stuck/web.yaml"]


def test_progress_is_shown_on_a_terminal_and_only_there():
    application("shop")
    command = [sys.executable, "-m", "claimkeeper", "check", "."]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = os.openpty()
    settings = os.environ | {"TERM": "xterm"}
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=settings)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Rendering" in shown.read(2**16)
    assert done.stdout.startswith(b"Checked 1 object")
