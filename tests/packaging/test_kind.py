"""What can be checked of `make kind` without a container engine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts/kind.sh"


def run_script(folder, programs, **environment):
    """Runs it with a PATH that has only the basics, and `programs` as shell snippets."""
    for name in ("dirname", "mktemp", "rm"):
        (folder / name).symlink_to(shutil.which(name))
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    variables = os.environ | {"PATH": str(folder)} | environment
    command = [shutil.which("bash"), SCRIPT]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("programs", "complaint"),
    [
        ({"kind": "true"}, "needs docker on PATH; install it"),
        ({"docker": "true"}, "needs kind on PATH; install it"),
        ({"docker": "false", "kind": "true"}, "docker cannot reach its engine; start it"),
    ],
)
def test_a_missing_prerequisite_is_named(tmp_path, programs, complaint):
    done = run_script(tmp_path, programs)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_a_failed_run_deletes_its_own_cluster_and_keeps_its_status(tmp_path):
    kind = 'echo "$1 $4 $KUBECONFIG"; [ "$1" != create ] || exit 7'
    theirs = str(tmp_path / "their-kubeconfig")
    done = run_script(tmp_path, {"docker": "true", "kind": kind}, KUBECONFIG=theirs)
    assert done.returncode == 7, done.stderr
    (create, cluster, kubeconfig), delete = map(str.split, done.stdout.splitlines())
    assert (create, delete) == ("create", ["delete", cluster, kubeconfig])
    assert kubeconfig != theirs
    assert not Path(kubeconfig).parent.exists()


@pytest.mark.slow
def test_the_scripts_pytest_command_finds_the_portable_tests(tmp_path):
    command = SCRIPT.read_text().splitlines()[-1]
    (kubeconfig := tmp_path / "kubeconfig").touch()
    done = subprocess.run(
        # One folder that has some is enough, and far quicker to collect than all.
        f"{command} --collect-only -q tests/conformance",
        shell=True,
        cwd=ROOT,
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
