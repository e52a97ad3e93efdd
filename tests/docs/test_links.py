"""Links, and the other things that the docs name, lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.docs.links import broken, fault, targets

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = sorted(
    [
        *ROOT.glob("*.md"),
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("benchmarks/*.md"),
        *ROOT.glob("examples/**/*.md"),
    ]
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert broken(page) == []


@each_page
def test_every_make_target_that_is_named_exists(page):
    defined = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.M)
    named = re.findall(r"(?:`|^|^\$ )make ([a-z]+)(?=`|$| +#| [A-Z]+=)", page.read_text(), re.M)
    assert set(named) <= set(defined)


def test_the_readme_links_to_every_page():
    linked = {ROOT / target.partition("#")[0] for target in targets(README)}
    assert [page.name for page in ROOT.glob("docs/*.md") if page not in linked] == []


def test_code_and_charts_point_to_pages_that_exist():
    folders = ("src", "charts", "examples", "scripts", ".github")
    files = [p for one in folders for p in (ROOT / one).rglob("*") if p.is_file()]
    pointers = {
        (file.name, target)
        for file in files
        if file.suffix != ".pyc"
        for target in re.findall(r"(?<![/\w])docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())
    }
    assert pointers
    assert [(name, target) for name, target in pointers if fault(README, target)] == []


def test_a_broken_link_is_found_and_a_good_one_is_not(tmp_path):
    (tmp_path / "b c.md").write_text("# 1. Use `--fix`, now!\n# Logs\n# Logs\n```\n# Code\n```\n")
    (page := tmp_path / "a.md").write_text(
        "# Top\n[a](#top) [a](b%20c.md#1-use---fix-now) [a](<b c.md#logs-1>) `[a](code.md)`\n"
        "[a](https://example.com/#x) [a](#Top) [a](b%20c.md#code) [a][r] [a](/etc)\n\n"
        '| a |\n|---|\n| ![a](gone.svg) <img src="gone.png"> [a](htps://example.com) |\n\n'
        "[r]: gone.md\n"
    )
    assert broken(page) == [
        "#Top: no such heading",
        "b%20c.md#code: no such heading",
        "gone.md: no such file",
        "/etc: no such file",
        "gone.svg: no such file",
        "gone.png: no such file",
        "htps://example.com: not an https address",
    ]
