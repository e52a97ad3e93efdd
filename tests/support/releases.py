"""Running the chart and the replicas of an earlier release on a sandbox.

old = Release("0.2.0", tmp_path)
old.install(box, "routes.mode=enforce")
start_from(box, CURRENT)
box.install("routes.mode=enforce", "image.tag=new")
old.roll_back(box)
"""

import subprocess
from pathlib import Path

import pytest

from tests.support.api import eventually

CURRENT = Path(__file__).parents[2]
_COMMITS = {"0.3.0": "75defd7"}
_PORTS = ("service.port=28443", "ports.webhook=29443", "ports.metrics=28080")


class Release:
    """The files of a release that tests/compatibility has a record of, unpacked in `folder`."""

    def __init__(self, version, folder):
        commit = _COMMITS[version]
        archive = subprocess.run(["git", "-C", CURRENT, "archive", commit], capture_output=True)
        if archive.returncode:
            pytest.fail(
                f"this test needs commit {commit[:7]} in the checkout's history; in a shallow "
                f"clone, run `git fetch --unshallow`. git said: {archive.stderr.decode().strip()}"
            )
        self.checkout = folder / version
        self.checkout.mkdir()
        subprocess.run(["tar", "-x", "-C", self.checkout], input=archive.stdout, check=True)

    def install(self, box, *values):
        """Installs its chart and code, or changes to them, and waits for admission."""
        start_from(box, self.checkout)
        chart, settings = self.checkout / "charts/claimkeeper", ",".join((*_PORTS, *values))
        box.run("helm", "upgrade", "-i", "claimkeeper", chart, "-nclaimkeeper", "--set", settings)
        box.start_controllers()
        box.wait_until_admitting()

    def roll_back(self, box, revision=1):
        """To a revision that `install` made."""
        start_from(box, self.checkout)
        roll_back_chart(box, revision)


def roll_back_chart(box, revision=1):
    box.run("helm", "rollback", "claimkeeper", str(revision), "-nclaimkeeper")
    box.wait_until_admitting()


def start_from(box, checkout):
    """Chooses the code of each replica that starts from now on, as an image tag would."""
    box.node.overrides = {number: {"PYTHONPATH": str(checkout / "src")} for number in range(8)}


def age(pod):
    """Whether a replica runs the working tree, "new", or a release, "old"."""
    variables = Path(f"/proc/{pod.process.pid}/environ").read_text().split("\0")
    source = dict(one.partition("=")[::2] for one in variables).get("PYTHONPATH")
    return "new" if source in (None, str(CURRENT / "src")) else "old"


def ages(box):
    return sorted(map(age, box.node.replicas))


def replace_one_replica(box, of_age):
    """Its successor has the Deployment's arguments, and the code that `start_from` chose."""
    pod = next(pod for pod in box.node.replicas if age(pod) == of_age)
    box.run("kubectl", "delete", "pod", pod.name, "-nclaimkeeper")
    eventually(lambda: pod not in box.node.replicas)
    box.wait_until_admitting()
