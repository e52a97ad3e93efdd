"""Argo CD's controller and repo server for a sandbox, in a network namespace of their own."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path

from claimkeeper.sandbox import binaries
from claimkeeper.sandbox.control_plane import API_PORT
from claimkeeper.sandbox.node import ServiceProxy
from tests.gitops.commits import EXAMPLES
from tests.support import namespaces
from tests.support.objects import namespace

# Helm and kustomize are of the major versions in Argo CD's own image.
PACKAGES = ["argocd-cli 3.4.*", "redis-server", "kubernetes-helm 3.*", "kustomize 5.*"]
PROGRAMS = ("argocd", "redis-server", "helm", "kustomize")
KINDS = ("Application", "AppProject")


def resource(kind, name, spec):
    metadata = {"namespace": "argocd", "name": name}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def _crd(kind):
    """With no status subresource, like the real ones."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.argoproj.io"},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }


def _configure(box, api):
    def setting(kind, name):
        labels = {"app.kubernetes.io/part-of": "argocd"}
        metadata = {"namespace": "argocd", "name": name, "labels": labels}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata}

    api.store(
        *map(_crd, KINDS),
        namespace("argocd"),
        setting("ConfigMap", "argocd-cm"),
        setting("Secret", "argocd-secret") | {"stringData": {"server.secretkey": "unused"}},
    )
    patch = f"--patch-file={EXAMPLES / 'argocd/health.yaml'}"
    box.run("kubectl", "-n=argocd", "patch", "configmap", "argocd-cm", patch)
    box.run("kubectl", "wait", "--for=condition=Established", "--timeout=2m", "crd", "--all")
    anything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    api.store(resource("AppProject", "default", anything))


@asynccontextmanager
async def _relay(listener, address):
    """Joins each connection to `listener` with one to `address`."""
    with closing(ServiceProxy(lambda: [address])) as proxy:
        await proxy.serve(listener)
        yield


@contextmanager
def running(box, api):
    """Yields a function that fails if Argo CD has exited. Its log is with the sandbox's."""
    tools = asyncio.run(binaries.fetch("argocd-3.4", PACKAGES, PROGRAMS, print))
    _configure(box, api)
    log, address = box.directory / "logs/argocd.log", (box.plane.host, API_PORT)
    with ExitStack() as stack:
        # Not below the sandbox's folder, which can be too long for the path of a socket.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="claimkeeper-argocd-"))
        environment = {
            "PATH": os.pathsep.join([str(tools), os.environ["PATH"]]),
            "HOME": home,
            "TMPDIR": home,
            "KUBECONFIG": str(box.plane.kubeconfig),
            "GOGC": os.environ["GOGC"],
            "ARGOCD_ASK_PASS_SOCK": f"{home}/ask-pass",
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_SYNC_WAVE_DELAY": "0",
        }
        relaying = stack.enter_context(ExitStack())
        ours, theirs = socket.socketpair()
        with theirs, log.open("w") as output:
            script = Path(__file__).with_name("isolated.py")
            inside = stack.enter_context(namespaces.unshare("--net"))
            command = [*inside, sys.executable, script, *map(str, address)]
            process = subprocess.Popen(
                command, cwd=home, env=environment, stdin=theirs, stdout=output, stderr=output
            )
        stack.enter_context(process)
        stack.enter_context(ours)
        _, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
        assert descriptors, log.read_text()
        relay = _relay(socket.socket(fileno=descriptors[0]), address)
        box.call(relay.__aenter__())
        relaying.callback(lambda: box.call(relay.__aexit__(None, None, None)))

        def check():
            assert process.poll() is None, f"Argo CD exited:\n{log.read_text()[-3000:]}"

        yield check
