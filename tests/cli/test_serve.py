import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from claimkeeper.cli.main import app


def test_without_a_cluster_it_says_so_in_one_log_line():
    done = subprocess.run(
        [sys.executable, "-m", "claimkeeper", "serve"],
        env=os.environ | {"KUBECONFIG": "/no/such/kubeconfig"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    assert "set KUBECONFIG" in json.loads(done.stderr.splitlines()[-1])["message"]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("argument", "said"),
    [
        ("--tenant-label=a=b,c", "is not a label key"),
        ("--client-name=api", "needs --client-ca-file"),
        ("--ca-lifetime=60", "must not exceed"),
        ("--no-takoform", "add --routes"),
        ("--route-allow-catch-all", "needs --routes"),
        ("--route-extra-kind={}", "needs --routes"),
        ("--routes=warn --route-extra-kind=[]", "is not a JSON object"),
        ("--routs=warn", "No such option"),
    ],
)
def test_settings_that_cannot_work_are_refused(argument, said):
    environment = {"KUBECONFIG": "/no/such/kubeconfig"}
    result = CliRunner().invoke(app, ["serve", *argument.split()], env=environment)
    assert (result.exit_code, said in result.stderr) == (2, True), result.output
