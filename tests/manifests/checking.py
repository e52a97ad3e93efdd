"""Runs the commands in this process, and writes their input."""

import asyncio
import json
from pathlib import Path
from typing import NamedTuple

import yaml
from typer.testing import CliRunner

from claimkeeper.cli.main import app
from claimkeeper.sandbox import binaries
from tests.support import objects


class Report(NamedTuple):
    code: int
    findings: list[dict]
    notes: list[str]
    summary: dict

    def of(self, severity):
        return [one for one in self.findings if one["severity"] == severity]

    @property
    def errors(self):
        """Each error's rule and the name of its object."""
        return [(one["rule"], (one["object"] or {}).get("name")) for one in self.of("error")]


def run(*arguments, stdin=None, env=None):
    arguments = list(map(str, arguments))
    return CliRunner().invoke(app, arguments, input=stdin, env=env, catch_exceptions=False)


def check(*arguments, stdin=None, env=None):
    result = run("check", "--output=json", *arguments, stdin=stdin, env=env)
    return Report(result.exit_code, **json.loads(result.stdout))


def folder_with_kubectl(pytestconfig):
    versions = map(pytestconfig.getoption, ("kubernetes", "helm"))
    return str(asyncio.run(binaries.control_plane(*versions, lambda _: None)))


def dump(*manifests):
    return yaml.dump_all(manifests, Dumper=yaml.CSafeDumper, sort_keys=False)


def judged(*manifests, options=()):
    return check("-", *options, stdin=dump(*manifests))


def reasons(report):
    """Why each route was not judged, and its kind."""
    assert report.summary["routesNotJudged"] == len(report.summary["notJudged"])
    return [(one["reason"], one["kind"]) for one in report.summary["notJudged"]]


def write(path: Path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def domain_text(hostname, name="shop"):
    """A domain whose hostname, on line 7, is written exactly so."""
    return (
        f"apiVersion: {objects.API_VERSION}\nkind: WorkerCustomDomain\n"
        f"metadata:\n  name: {name}\nspec:\n"
        f"  worker: {json.dumps(objects.reference(objects.WORKER, 'app'))}\n"
        f"  hostname: {hostname}\n"
    )


def labelled(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
