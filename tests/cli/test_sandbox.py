import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import eventually

SANDBOX = [sys.executable, "-m", "claimkeeper", "sandbox"]


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in lists for child in file.read_text().split()]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def run(*arguments, **options):
    return subprocess.run(
        [*SANDBOX, *arguments], capture_output=True, text=True, timeout=300, **options
    )


@pytest.mark.cluster
def test_it_stays_up_until_a_signal_and_leaves_no_process(tmp_path):
    command = [*SANDBOX, f"--dir={tmp_path}", "--replicas=1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            eventually((tmp_path / "kubeconfig").exists, seconds=240)
            started = children(process.pid)
            assert len(started) == 4
            assert int((tmp_path / "replica-0.pid").read_text()) in started
            assert "a sandbox is running" in run(f"--dir={tmp_path}").stderr
        finally:
            process.terminate()
        assert process.wait(60) == 0
    eventually(lambda: list(filter(alive, started)), [])
    assert not (tmp_path / "kubeconfig").exists()


@pytest.mark.cluster
def test_its_export_line_works_and_it_stops_with_the_cause_if_it_cannot_go_on(tmp_path):
    command = [*SANDBOX, f"--dir={tmp_path / 'my box'}", "--replicas=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            export = next(line for line in process.stderr if "export" in line)

            def kubectl(arguments):
                script = f"{export}kubectl -n claimkeeper {arguments}"
                return subprocess.check_output(["sh", "-c", script], text=True)

            address = kubectl("get service claimkeeper -o jsonpath={.spec.clusterIP}")
            with socket.create_server((address, 0)) as taken:
                port = taken.getsockname()[1]
                change = [{"op": "replace", "path": "/spec/ports/0/port", "value": port}]
                kubectl(f"patch service claimkeeper --type=json -p '{json.dumps(change)}'")
                assert process.wait(60) == 1
            assert f"error: cannot serve the Service at {address}:{port}" in process.stderr.read()
        finally:
            process.terminate()


@pytest.mark.cluster
def test_its_processes_end_with_it_even_if_it_is_killed(tmp_path):
    with subprocess.Popen([*SANDBOX, f"--dir={tmp_path}"], stderr=subprocess.DEVNULL) as process:
        try:
            # The API server starts after etcd, and logs only once it is running.
            log = tmp_path / "logs/kube-apiserver.log"
            eventually(lambda: log.exists() and log.stat().st_size, seconds=240)
            started = children(process.pid)
        finally:
            process.kill()
    assert len(started) >= 2
    eventually(lambda: list(filter(alive, started)), [])


@pytest.mark.cluster
def test_it_runs_a_command_in_the_current_folder_and_exits_with_its_status(tmp_path):
    script = "kubectl get deployments -A -o name > found.txt && helm list -A -q && exit 7"
    elsewhere = os.environ | {"KUBECONFIG": "/none"}
    done = run("--replicas=1", "--", "bash", "-c", script, cwd=tmp_path, env=elsewhere)
    assert (done.returncode, done.stdout) == (7, "claimkeeper\n"), done.stderr
    assert (tmp_path / "found.txt").read_text() == "deployment.apps/claimkeeper\n"


def test_it_does_not_overwrite_a_folder_of_the_users(tmp_path):
    (tmp_path / "kubeconfig").write_text("precious")
    done = run(f"--dir={tmp_path}")
    assert (done.returncode, "choose another --dir" in done.stderr) == (1, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("kubeconfig", "precious")
    ]


def test_a_version_that_is_not_one_is_a_clear_error():
    done = run("--kubernetes=latest")
    assert (done.returncode, done.stderr.strip()) == (
        1,
        "error: 'latest' is not a version; write one such as 1.34 or 4",
    )
