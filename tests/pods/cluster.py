"""The cluster of node/run.py, as a test sees it from outside its namespaces."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from claimkeeper.sandbox import binaries
from tests.pods import image
from tests.support import namespaces
from tests.support.api import Api, eventually

NAMESPACES = ("--net", "--uts", "--ipc")
_NODE = Path(__file__).with_name("node")


@contextmanager
def prepared():
    """Yields the words that run a command in new namespaces, made fit for a node."""
    with namespaces.unshare(*NAMESPACES, all_users=True) as inside:
        yield [*inside, "bash", _NODE / "prepare.sh", image.tools()]


@contextmanager
def running(folder, images, kubernetes, helm):
    """Yields an administrator's client. Every program's log is in `folder`."""
    programs = asyncio.run(binaries.control_plane(kubernetes, helm, print))
    (folder / "logs").mkdir()
    kubeconfig, log = folder / "kubeconfig", folder / "logs/node.log"
    with (
        prepared() as inside,
        socket.create_server(("127.0.0.1", 0)) as listener,
        log.open("w") as output,
    ):
        run = [sys.executable, _NODE / "run.py", programs, images, folder, str(listener.fileno())]
        node = subprocess.Popen(
            [*inside, *run],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
        )
        eventually(lambda: kubeconfig.exists() or node.poll() is not None, seconds=300)
    with node:
        assert node.poll() is None, log.read_text()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HELM_KUBE")}
        own = {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(folder / "kubectl"),
            "PATH": os.pathsep.join([str(programs), os.environ["PATH"]]),
        }
        with Api(inherited | own) as api:
            yield api
        assert node.poll() is None, log.read_text()
