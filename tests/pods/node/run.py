"""A cluster of one node: the sandbox's control plane, a scheduler, containerd and a kubelet.

Usage: run.py PROGRAMS IMAGES FOLDER LISTENER, after prepare.sh. LISTENER is the descriptor of a
socket that listens outside the namespaces, and leads to the API server. Once FOLDER has a
kubeconfig for it, the images are loaded. Closing standard input ends everything.
"""

import asyncio
import json
import os
import select
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

from claimkeeper.kube.client import Client
from claimkeeper.sandbox.control_plane import API_PORT, ControlPlane, Process
from claimkeeper.sandbox.node import ServiceProxy

HERE = Path(__file__).parent
NODE = "127.254.0.1"
CONTROLLERS = (
    "clusterrole-aggregation,deployment,disruption,garbagecollector,namespace,nodelifecycle,"
    "replicaset,root-ca-cert-publisher,serviceaccount"
)


class Services:
    """Stands in for kube-proxy, since an EndpointSlice may not hold a loopback address."""

    def __init__(self, client):
        self._client, self._backends = client, {}

    async def follow(self):
        pods = [pod for pod in await self._client.items("/api/v1/pods") if _is_serving(pod)]
        for service in await self._client.items("/api/v1/services"):
            if "selector" not in service["spec"]:
                continue
            selected = [pod for pod in pods if _selects(service, pod)]
            for port in service["spec"]["ports"]:
                front = service["spec"]["clusterIP"], port["port"]
                is_new = front not in self._backends
                self._backends[front] = [_backend(pod, port["targetPort"]) for pod in selected]
                if is_new:
                    await ServiceProxy(partial(self._backends.get, front)).listen(*front)


def _is_serving(pod):
    conditions = {one["type"]: one["status"] for one in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def _selects(service, pod):
    if pod["metadata"]["namespace"] != service["metadata"]["namespace"]:
        return False
    return service["spec"]["selector"].items() <= pod["metadata"].get("labels", {}).items()


def _backend(pod, port_name):
    ports = {one["name"]: one["containerPort"] for one in pod["spec"]["containers"][0]["ports"]}
    return pod["status"]["podIP"], ports[port_name]


async def main(programs, images, folder, listener):
    state, logs = Path("/var/lib/control-plane"), folder / "logs"
    state.mkdir()
    plane = ControlPlane(programs, state, logs)

    def start(program, *flags, **variables):
        name = Path(program).name
        log = logs / f"{name}.log"
        plane.processes[name] = Process([program, *flags], log, state, os.environ | variables)

    plane.start("etcd")
    plane.start("kube-apiserver")
    start("containerd", f"--config={HERE / 'containerd.toml'}", SERVICES=f"{plane.network}.0/25")
    for archive in images.glob("*.tar"):
        subprocess.run(["ctr", "--namespace=k8s.io", "images", "import", archive], check=True)

    async with await Client.from_kubeconfig(plane.kubeconfig) as client:
        await plane.wait_until_ready(client)
        admin = f"--kubeconfig={plane.kubeconfig}"
        alone = (admin, "--leader-elect=false", "--secure-port=0")
        start(programs / "kube-controller-manager", *alone, f"--controllers={CONTROLLERS}")
        start(programs / "kube-scheduler", *alone)
        # A kubelet takes a loopback address only as its name.
        own = (f"--config={HERE / 'kubelet.yaml'}", f"--hostname-override={NODE}")
        start(programs / "kubelet", admin, *own)

        api_server = ServiceProxy(lambda: [(plane.host, API_PORT)])
        await api_server.listen(f"{plane.network}.1", 443)
        await ServiceProxy(lambda: [(plane.host, API_PORT)]).serve(listener)
        config = json.loads(plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = "https://{}:{}".format(*listener.getsockname())
        (folder / "kubeconfig.new").write_text(json.dumps(config))
        (folder / "kubeconfig.new").rename(folder / "kubeconfig")

        services = Services(client)
        while not select.select([sys.stdin], [], [], 0)[0]:
            for name, process in plane.processes.items():
                if process.status is not None:
                    sys.exit(f"{name} exited:\n{process.tail()}")
            await services.follow()
            await asyncio.sleep(0.5)


if __name__ == "__main__":
    *paths, descriptor = sys.argv[1:]
    asyncio.run(main(*map(Path, paths), socket.socket(fileno=int(descriptor))))
