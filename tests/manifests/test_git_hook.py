"""`check` as a git hook. kustomize runs git for a remote base, in a folder of its own."""

import os
import subprocess
import sys

import pytest

from claimkeeper.children import child_environment
from claimkeeper.kube.connection import ClusterError
from claimkeeper.kube.kubeconfig import ExecPlugin
from tests.manifests.checking import dump, folder_with_kubectl, write
from tests.support.objects import worker

CREDENTIALS = {"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"}


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def repository(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=Begin")
    return folder


@pytest.fixture(autouse=True)
def a_user_of_its_own(pytestconfig, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    settings = write(tmp_path / "gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig), prepend=os.pathsep)


@pytest.mark.parametrize("in_worktree", [False, True], ids=["checkout", "worktree"])
def test_a_remote_base_leaves_the_user_s_repository_alone(in_worktree, tmp_path, monkeypatch):
    base = {"kustomization.yaml": "resources: [app.yaml]\n", "app.yaml": dump(worker("a"))}
    repository(tmp_path / "base.git", base)
    # As with a token in CI, the base can be fetched only with settings from the environment.
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.file://{tmp_path}/base.git.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", f"file://{tmp_path}/private.git")
    own = {"kustomization.yaml": f"resources: ['file://{tmp_path}/private.git?ref=main']\n"}
    home = folder = repository(tmp_path / "home", own | {"notes.txt": "one\n"})
    hook = f"#!/bin/sh\nexec '{sys.executable}' -m claimkeeper check --remote-bases .\n"
    write(home / ".git/hooks/pre-commit", hook).chmod(0o755)
    if in_worktree:
        git(home, "worktree", "add", folder := tmp_path / "branch")
    settings = (home / ".git/config").read_text()

    write(folder / "notes.txt", "two\n")
    said = git(folder, "commit", "--all", "--message=Change the notes")
    assert "Checked 1 object" in said
    assert git(folder, "show", "--name-status", "--format=") == "M\tnotes.txt\n"
    assert git(folder, "status", "--porcelain") == git(home, "status", "--porcelain") == ""
    assert (home / ".git/config").read_text() == settings


def test_only_credentials_are_left_of_what_git_calls_local(tmp_path, monkeypatch):
    local = set(git(tmp_path, "rev-parse", "--local-env-vars").split())
    for name in local:
        monkeypatch.setenv(name, "set")
    assert local & child_environment().keys() == CREDENTIALS


def test_a_credential_plugin_s_git_leaves_the_repository_alone(tmp_path, monkeypatch):
    home = repository(tmp_path / "home", {"notes.txt": "one\n"})
    monkeypatch.setenv("GIT_DIR", str(home / ".git"))
    plugin = ExecPlugin({"command": "git", "args": ["init", tmp_path / "store"]}, {})
    with pytest.raises(ClusterError, match="printed no ExecCredential"):
        plugin.renew(None)
    assert (tmp_path / "store/.git").is_dir()
