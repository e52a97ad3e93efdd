"""The Dockerfile's own steps and entry point, replayed in a clean environment without Docker."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
import rattler
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from claimkeeper import __version__
from claimkeeper.sandbox import binaries
from tests.conformance.runs import ALL_PASS, ROUTES_PASS, marks

# The environment takes a minute to build, and its last test starts a sandbox.
pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[2]
PREFIX = "/opt/claimkeeper"
_TEXT = re.sub(r"^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE)
BUILD, FINAL = (
    [tuple(line.split(" ", 1)) for line in stage.splitlines()]
    for stage in _TEXT.strip().split("\n\n")
)
_PINNED = re.findall(r"^([\w.-]+)==(\S+)$", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
PINS = {canonicalize_name(name): version for name, version in _PINNED}
VARIABLES = dict(text.split("=", 1) for word, text in FINAL if word == "ENV")

# Takes the place of an /etc/passwd that lacks the image's uid, which only root could arrange.
# It also sets the image's HOME, which the sandbox does not pass on to a replica.
AS_THE_IMAGES_USER = f"""
import os, pwd
os.environ.setdefault("HOME", {VARIABLES["HOME"]!r})
def missing(uid):
    raise KeyError(f"getpwuid(): uid not found: {{uid}}")
pwd.getpwuid = missing
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """What the last stage copies out of the first."""
    root = tmp_path_factory.mktemp("image")
    workdir, prefix = root / "build", root / PREFIX.lstrip("/")
    (version,) = {re.match(r"python:([\d.]+)-slim", s[0][1])[1] for s in (BUILD, FINAL)}
    specs = [f"python {version}.*", "pip"]
    python = asyncio.run(binaries.fetch(f"python-{version}", specs, ("python",), print))
    environment = os.environ | {"PATH": f"{python}{os.pathsep}{os.environ['PATH']}"}
    context = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for instruction, argument in BUILD[1:]:
        if instruction == "WORKDIR":
            workdir.mkdir()
        elif instruction == "COPY":
            *sources, target = argument.split()
            for source in sources:
                assert source in context, f".dockerignore leaves out {source}"
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, workdir / target)
        else:
            assert instruction == "RUN"
            command = argument.replace(PREFIX, str(prefix))
            subprocess.run(command, shell=True, cwd=workdir, env=environment, check=True)
    shutil.rmtree(workdir)
    assert ("COPY", f"--from=build {PREFIX} {PREFIX}") in FINAL
    return prefix


@pytest.fixture(scope="module")
def installed(prefix):
    found = distributions(path=[str(path) for path in prefix.glob("lib/*/site-packages")])
    return {canonicalize_name(one.name): one for one in found}


def launch(prefix, *arguments, environment=None, **options):
    """Starts the entry point with the image's variables and none of this process's."""
    path = VARIABLES["PATH"].replace(PREFIX, str(prefix)).replace(":$PATH", "")
    variables = VARIABLES | {"PATH": path}
    command = [*json.loads(dict(FINAL)["ENTRYPOINT"]), *arguments]
    return subprocess.Popen(command, env=variables | (environment or {}), cwd=prefix, **options)


def test_the_user_is_numeric_and_not_root():
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", dict(FINAL)["USER"])


def test_the_image_holds_the_pins_and_nothing_else(installed):
    versions = {name: one.version for name, one in installed.items()}
    assert versions == PINS | {"claimkeeper": __version__}


def test_the_pins_are_exactly_what_pyproject_needs(installed):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed, waiting = set(), [Requirement(text) for text in project["dependencies"]]
    while waiting:
        requirement = waiting.pop()
        needed.add(name := canonicalize_name(requirement.name))
        assert PINS[name] in requirement.specifier
        for child in map(Requirement, installed[name].requires or ()):
            extras = ["", *requirement.extras]
            if not child.marker or any(child.marker.evaluate({"extra": e}) for e in extras):
                waiting.append(child)
    assert needed == PINS.keys(), "renew requirements.txt as its first lines say"


def test_the_entry_point_is_the_command_line(prefix):
    with launch(prefix, "--version", stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.read() == f"claimkeeper {__version__}\n"


def test_the_default_command_is_the_server(prefix):
    command = json.loads(dict(FINAL)["CMD"])
    with launch(prefix, *command, "--help", stdout=subprocess.PIPE, text=True) as process:
        assert "--metrics-port" in process.stdout.read()


def test_a_replica_from_the_image_passes_the_conformance_checks(prefix, tmp_path):
    """The image's own `claimkeeper sandbox` installs the wheel's chart, and runs its replica."""

    def files():
        return {path: path.stat().st_mtime_ns for path in prefix.rglob("*") if path.is_file()}

    (extra := tmp_path / "extra").mkdir()
    (extra / "sitecustomize.py").write_text(AS_THE_IMAGES_USER)
    # The one package that the sandbox needs and the image lacks.
    (extra / "rattler").symlink_to(Path(rattler.__file__).parent)
    environment = {
        "PYTHONPATH": str(extra),
        # Python does without its cache where it cannot write.
        "PYTHONDONTWRITEBYTECODE": "1",
        "XDG_CACHE_HOME": str(binaries.cache().parent),
        "HOME": str(tmp_path),
    }
    # The image's variables name no proxy or mirror, so the programs must be in the cache.
    asyncio.run(binaries.control_plane("1.34", "4", print))
    box, before = tmp_path / "box", files()
    script = 'read -r pid <"$0/replica-0.pid"; read -rd "" python <"/proc/$pid/cmdline"; '
    script += 'echo "$python"; claimkeeper conformance --routes'
    sandbox = ("sandbox", f"--dir={box}", "--replicas=1", "--set=routes.mode=enforce")
    arguments = (*sandbox, "--", shutil.which("bash"), "-c", script, box)
    with launch(prefix, *arguments, environment=environment, stdout=subprocess.PIPE) as process:
        python, _, report = process.stdout.read().decode().partition("\n")
    assert (process.returncode, marks(report)) == (0, ALL_PASS | ROUTES_PASS), report
    assert Path(python).parent == prefix / "bin"
    assert files() == before, "the root file system is read-only"
