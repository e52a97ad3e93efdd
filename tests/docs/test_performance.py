"""The benchmark writes its own rows into docs/performance.md."""

import shutil
from pathlib import Path

import pytest

from benchmarks import report
from benchmarks.figures import figure
from benchmarks.parts import PARTS

PAGE = Path(__file__).parents[2] / "docs/performance.md"
MACHINE = {"cores": 3, "cpu": "Abacus", "memory_gib": 1, "python": "3.11"}


def publish(folder, name, *figures, error=None):
    run = {"machine": MACHINE, "parts": {name: {"figures": figures, "error": error}}}
    (folder / "results.png").write_bytes(b"new")
    report.publish(run, name, folder, folder)
    return (folder / PAGE.name).read_text().splitlines()


@pytest.mark.parametrize("name", PARTS)
def test_a_part_replaces_its_own_rows_and_no_others(tmp_path, name):
    def others(lines):
        return [one for one in lines if f"<!--{name}-->" not in one and "<!--machine-->" not in one]

    shutil.copy(PAGE, tmp_path)
    publish(tmp_path, name, figure("Old", 1), figure("Older", 2))
    lines = publish(tmp_path, name, figure("New", 1.5, at_most=2))
    assert [one for one in lines if f"<!--{name}-->" in one] == [
        f"| New<!--{name}--> | 1.50 | at most 2 |"
    ]
    assert others(lines) == others(PAGE.read_text().splitlines())
    assert (tmp_path / "performance.png").exists() == (name == report.PICTURED)


def test_a_missed_target_and_a_failed_part_are_marked(tmp_path):
    shutil.copy(PAGE, tmp_path)
    misses = figure("Near", 1.601, at_most=1.6), figure("Far", 2.0, at_most=1.6, floor=1.7)
    lines = publish(tmp_path, "sizes", *misses, error="TimeoutError()")
    assert [one.replace("<!--sizes-->", "") for one in lines if "<!--sizes-->" in one] == [
        "| Near | 1.601 | at most 1.6: **missed** |",
        "| Far | 2.00 | at most 1.6, which is below the floor: **missed** |",
        "| **The part `sizes` failed** |  |  |",
    ]
