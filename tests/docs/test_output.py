"""The picture and the `console` examples show what the commands really print."""

import re
from xml.etree import ElementTree

import pytest

from scripts.picture import PICTURE, ROOT, draw
from tests.support.pages import console_examples

# tests/cli and tests/conformance check these pages, whose examples need a set-up of their own.
ELSEWHERE = {"check.md", "operating.md", "troubleshooting.md"}
PAGES = ["../README.md", *sorted(page.name for page in ROOT.glob("docs/*.md"))]


def either_team(text):
    """The demo's first race has no fixed winner."""
    return re.sub(r"team-[ab]", "team-?", text)


def words(svg):
    texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
    return either_team(" ".join(text.text for text in texts)).split()


@pytest.fixture(scope="module")
def demo(start_sandbox):
    """What `make demo` prints, and a client of the cluster that it leaves."""
    (value,) = re.findall(r"^DEMO := .* --set (\S+) --$", (ROOT / "Makefile").read_text(), re.M)
    with start_sandbox() as (box, api):
        box.install(value)
        done = api.run("bash", ROOT / "examples/demo.sh")
        assert done.returncode == 0, done.stdout + done.stderr
        yield done.stdout, api


def test_the_picture_shows_the_demo(demo):
    output, _ = demo
    assert words(PICTURE.read_text()) == words(draw(output)), "run: make picture"


def test_the_demo_refuses_for_each_rule(demo):
    output, _ = demo
    refusers = re.findall(r'webhook "validate-(\w+)\S+ denied the request: invalid_arg', output)
    assert refusers == ["ingress"] * 4 + ["domain", "consumer"]
    assert 'contact: "#web-oncall"' in output
    assert re.findall(r"\(cause: (\S+)\)", output) == ["taken", "covers", "claimed", "path"]


def test_the_console_examples_show_real_output(demo):
    """An example is a step of the demo, or else it is run in the clone after the demo."""
    output, api = demo
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).+\n)*)", either_team(output), re.M)
    examples = [one for page in PAGES if page not in ELSEWHERE for one in console_examples(page)]
    assert examples
    for command, shown in examples:
        real = [printed for step, printed in steps if step == either_team(command)]
        if not real:
            done = api.run("bash", "-c", f'exec 2>&1; cd "$0"; {command}', ROOT)
            real = [either_team(done.stdout)]
        assert either_team(shown) in real, command
