"""The image that the Dockerfile builds, seen from inside its containers."""

import json
import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from claimkeeper import __version__
from tests.pods import containers, image

pytestmark = [pytest.mark.cluster, pytest.mark.integration]

_REQUIREMENTS = (image.ROOT / "requirements.txt").read_text()
_PINNED = re.findall(r"^([\w.-]+)==(\S+)$", _REQUIREMENTS, re.MULTILINE)
PINS = {canonicalize_name(name): version for name, version in _PINNED}
LIST_PACKAGES = """
import importlib.metadata, json
found = importlib.metadata.distributions()
print(json.dumps({one.name: {"version": one.version, "requires": one.requires} for one in found}))
"""


@pytest.fixture(scope="module")
def idle(api):
    return containers.start_idle(api, api.namespace())


@pytest.fixture(scope="module")
def installed(api, idle):
    found = json.loads(containers.python(api, idle, LIST_PACKAGES))
    return {canonicalize_name(name): package for name, package in found.items()}


def test_neither_the_user_nor_any_group_is_roots(api, idle):
    assert containers.python(api, idle, containers.IDENTITY) == "65532 65532"


def test_the_image_holds_the_pins_and_nothing_else(installed):
    versions = {name: package["version"] for name, package in installed.items()}
    assert versions == PINS | {"claimkeeper": __version__}


def test_the_pins_are_exactly_what_pyproject_needs(installed):
    project = tomllib.loads((image.ROOT / "pyproject.toml").read_text())["project"]
    needed, waiting = set(), [Requirement(text) for text in project["dependencies"]]
    while waiting:
        requirement = waiting.pop()
        needed.add(name := canonicalize_name(requirement.name))
        assert PINS[name] in requirement.specifier
        for child in map(Requirement, installed[name]["requires"] or ()):
            extras = ["", *requirement.extras]
            if not child.marker or any(child.marker.evaluate({"extra": e}) for e in extras):
                waiting.append(child)
    assert needed == PINS.keys(), "renew requirements.txt as its first lines say"


def test_with_no_arguments_the_image_runs_the_server(api):
    pod = containers.start(api, api.namespace(), containers.of_the_image())
    command = containers.read(api, pod, "/proc/1/cmdline").split("\0")
    assert command[1:] == ["/opt/claimkeeper/bin/claimkeeper", "serve", ""]
    api.delete(pod).stored()
