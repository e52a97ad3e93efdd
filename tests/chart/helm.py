"""Rendering the chart without a cluster."""

import asyncio
import json
import subprocess
from pathlib import Path

import yaml

from claimkeeper.cluster.access import to_installed
from claimkeeper.sandbox import binaries

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/claimkeeper"
PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
MONITORING = "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true"
EVERYTHING = f"{MONITORING},networkPolicy.enabled=true,tls.mode=certManager"


class Helm:
    def __init__(self, pytestconfig):
        kubernetes, version = (pytestconfig.getoption(name) for name in ("kubernetes", "helm"))
        tools = asyncio.run(binaries.control_plane(kubernetes, version, print))
        self._program, self._kubernetes = tools / "helm", kubernetes
        self._rendered = {}

    def run(self, *arguments, stdin=""):
        command = [self._program, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True)

    def template(
        self, *settings, values=None, release="claimkeeper", namespace="claimkeeper", chart=CHART
    ):
        """`settings` go through --set and `values` through a file: Helm types them differently."""
        return self.run(
            *("template", release, chart, f"--namespace={namespace}", "--skip-tests"),
            f"--kube-version={self._kubernetes}.0",
            "--values=-",
            *(f"--set={setting}" for setting in settings),
            stdin=json.dumps(values or {}),
        )

    def render(self, *settings, **options):
        """Each set of values is rendered once, so do not change what this returns."""
        key = repr((settings, options))
        if key not in self._rendered:
            done = self.template(*settings, **options)
            assert done.returncode == 0, done.stderr
            documents = yaml.load_all(done.stdout, yaml.CSafeLoader)
            self._rendered[key] = Rendered(filter(None, documents))
        return self._rendered[key]

    def error(self, *settings, **options):
        done = self.template(*settings, **options)
        assert done.returncode != 0, "the chart accepted these values"
        return done.stderr


class Rendered(list):
    def all(self, kind):
        return {one["metadata"]["name"]: one for one in self if one["kind"] == kind}

    def one(self, kind):
        (only,) = self.all(kind).values()
        return only

    @property
    def webhooks(self):
        """Those that are turned on."""
        every = (hook for one in self for hook in one.get("webhooks", ()))
        return {hook["name"].partition(".")[0]: hook for hook in every if "rules" in hook}

    @property
    def paths(self):
        return {id_: hook["clientConfig"]["service"]["path"] for id_, hook in self.webhooks.items()}

    @property
    def settings(self):
        return to_installed(self.one("Deployment"))

    @property
    def pod(self):
        return self.one("Deployment")["spec"]["template"]["spec"]

    @property
    def container(self):
        return self.pod["containers"][0]
