"""The changelog gives the chart's own steps, which tests/cluster/test_upgrade.py follows."""

import re

from tests.chart.helm import ROOT, Helm


def test_the_upgrade_steps_are_those_of_the_charts_message(pytestconfig):
    message = Helm(pytestconfig).error("routes.mode=enforce,routes.strict=false")
    steps = re.findall(r"(?m)^ {5}(\S.*)$", message)
    assert len(steps) == 3
    assert re.findall(r"```sh\n +(.*)\n", (ROOT / "CHANGELOG.md").read_text()) == steps
