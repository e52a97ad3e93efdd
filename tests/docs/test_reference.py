"""The pages' tables keep up with the route rule."""

import re

from claimkeeper.rules.routes.kinds.catalogue import catalogue
from claimkeeper.rules.routes.verdict import Cause
from tests.support.pages import DOCS


def section(page, heading):
    return (DOCS / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def first_cells(text):
    return " ".join(re.findall(r"(?m)^\| (.*?) \|", text))


def test_every_kind_that_is_judged_is_listed():
    listed = set(re.findall(r"\w+", first_cells(section("routes.md", "What is read"))))
    assert {source.kind for source in catalogue()} - listed == set()


def test_exactly_the_causes_of_a_refusal_are_explained():
    table = section("claims.md", "Why a route is refused")
    explained = re.findall(r"`([a-z-]+)`", first_cells(table))
    explained += re.findall(r"the cause `(.*?)`", section("claims.md", "Limits"))
    assert set(explained) == {cause for cause in Cause if not cause.admits}
