"""Running the chart and the replicas of the last release, 0.3.0, on a sandbox.

old = Release(tmp_path)
old.install(box, "routes.mode=enforce", "routes.strict=true")
upgrade(box)
old.roll_back(box)

A rollout passes quickly through its mixed state. To stay there, call `start_from` and then
`replace_one_replica`.
"""

import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest

from claimkeeper.sandbox.pods import Pod
from tests.support.api import eventually

CURRENT = Path(__file__).parents[2]
_COMMIT = "75defd7"
_PORTS = ("service.port=28443", "ports.webhook=29443", "ports.metrics=28080")


class Release:
    """The release's files, unpacked in `folder`."""

    def __init__(self, folder):
        archive = subprocess.run(["git", "-C", CURRENT, "archive", _COMMIT], capture_output=True)
        if archive.returncode:
            pytest.fail(
                f"this test needs commit {_COMMIT} in the checkout's history; in a shallow "
                f"clone, run `git fetch --unshallow`. git said: {archive.stderr.decode().strip()}"
            )
        self.checkout = folder / "release"
        self.chart = self.checkout / "charts/claimkeeper"
        self.checkout.mkdir()
        subprocess.run(["tar", "-x", "-C", self.checkout], input=archive.stdout, check=True)

    def install(self, box, *values, wait=True):
        """Installs its chart and code, or changes to them, and waits for admission."""
        start_from(box, self.checkout)
        _helm(box, "upgrade", "--install", "claimkeeper", self.chart, values=(*_PORTS, *values))
        box.start_controllers()
        if wait:
            box.wait_until_admitting()

    def roll_back(self, box):
        """To the first revision, which `install` made."""
        start_from(box, self.checkout)
        _helm(box, "rollback", "claimkeeper", "1")
        box.wait_until_admitting()


def upgrade(box, *values):
    """To the working tree's chart and code, with `--reuse-values`. Waits for admission."""
    start_from(box, CURRENT)
    chart, values = CURRENT / "charts/claimkeeper", ("image.tag=new", *values)
    _helm(box, "upgrade", "claimkeeper", chart, "--reuse-values", values=values)
    box.wait_until_admitting()


def _helm(box, *arguments, values=()):
    box.run("helm", *arguments, "-n=claimkeeper", *(f"--set={value}" for value in values))


def start_from(box, checkout):
    """Chooses the code of each replica that starts from now on, as an image tag would."""
    box.node.overrides = {number: {"PYTHONPATH": str(checkout / "src")} for number in range(8)}


def age(pod):
    """Whether a replica runs the working tree, "new", or the release, "old"."""
    variables = Path(f"/proc/{pod.process.pid}/environ").read_text().split("\0")
    source = dict(one.partition("=")[::2] for one in variables).get("PYTHONPATH")
    return "new" if source in (None, str(CURRENT / "src")) else "old"


def ages(box):
    return sorted(map(age, box.node.replicas))


def replace_one_replica(box, of_age):
    """With one of the other release, whose code `start_from` must have chosen."""
    start = Pod._start

    def start_as_its_own_chart_would(pod, overrides):
        arguments = [one for one in pod._container["args"] if one != "--route-strict"]
        is_strict = of_age == "new" and "--routes=enforce" in arguments
        pod._container["args"] = arguments + ["--route-strict"] * is_strict
        start(pod, overrides)

    pod = next(pod for pod in box.node.replicas if age(pod) == of_age)
    with patch.object(Pod, "_start", start_as_its_own_chart_would):
        box.run("kubectl", "delete", "pod", pod.name, "-nclaimkeeper")
        eventually(lambda: pod not in box.node.replicas)
        box.wait_until_admitting()
