"""What can be checked of the GitHub workflows and the shell scripts without running them."""

import asyncio
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from claimkeeper.sandbox import binaries
from scripts.pythons import claimed

ROOT = Path(__file__).parents[2]
WORKFLOWS = sorted(ROOT.glob(".github/workflows/*.yaml"))
SCRIPTS = [
    ROOT / ".ci/run",
    *(
        script
        for name in ("scripts", "examples", "tests")
        for script in (ROOT / name).rglob("*.sh")
    ),
]


@pytest.fixture(scope="module")
def linters():
    specs, programs = ["actionlint 1.*", "shellcheck"], ("actionlint", "shellcheck")
    return asyncio.run(binaries.fetch("actionlint", specs, programs, print))


@pytest.mark.parametrize(("linter", "files"), [("actionlint", WORKFLOWS), ("shellcheck", SCRIPTS)])
def test_the_linter_has_no_complaint(linters, linter, files):
    done = subprocess.run(
        [linters / linter, *files], env={"PATH": str(linters)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflows_run_the_makefiles_checks():
    used = re.findall(r"run: make (\w+)", "".join(path.read_text() for path in WORKFLOWS))
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"lint", "test", "pythons", "kind", "dist"} <= set(used) <= set(targets)


def test_only_the_job_that_waits_for_the_checks_can_publish():
    jobs = yaml.safe_load((ROOT / ".github/workflows/release.yaml").read_text())["jobs"]
    publish = jobs.pop("publish")
    assert set(publish["needs"]) == set(jobs)
    assert jobs["checks"]["uses"] == "./.github/workflows/ci.yaml"
    assert not re.search("secrets|permissions", yaml.safe_dump(jobs))


def test_a_private_repository_is_attested_only_if_it_asks():
    publish = yaml.safe_load((ROOT / ".github/workflows/release.yaml").read_text())["jobs"][
        "publish"
    ]
    attesting = [step for step in publish["steps"] if "actions/attest" in step.get("uses", "")]
    assert [step.get("if") for step in attesting] == ["env.ATTEST == 'true'"] * 2
    assert "visibility == 'public' || vars.ATTEST == 'true'" in publish["env"]["ATTEST"]


def test_the_oldest_python_that_is_tested_is_the_oldest_that_installs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={claimed()[0]}"
