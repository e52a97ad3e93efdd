"""Stands in for the kubelet and kube-proxy, for the chart's pods and its Service.

The real controllers decide which pods exist, so scaling, rolling restarts and `helm --wait` work.
"""

import asyncio
import itertools
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

import aiohttp

from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ClusterError
from claimkeeper.sandbox import SandboxError
from claimkeeper.sandbox.control_plane import ControlPlane
from claimkeeper.sandbox.pods import Pod, write_files

_OURS = "app.kubernetes.io/name=claimkeeper"
_HURRY_SECONDS = 0.2
_POLL_SECONDS = 0.5


class Node:
    def __init__(
        self, client: Client, plane: ControlPlane, directory: Path, namespace: str
    ) -> None:
        self.pods: dict[str, Pod] = {}
        # Environment variables for the replica of that number, from its next start.
        self.overrides: dict[int, dict[str, str]] = {}
        self._client, self._plane, self._directory = client, plane, directory
        self._api = f"/api/v1/namespaces/{namespace}"
        self._addresses = itertools.cycle(f"{plane.network}.{last}" for last in range(130, 254))
        # The pods that are deleted and in their grace period, by the task that stops each.
        self.leaving: dict[asyncio.Task[None], Pod] = {}
        self._proxies: dict[tuple[str, int], ServiceProxy] = {}
        self._pid_files: set[str] = set()

    @property
    def replicas(self) -> list[Pod]:
        """Oldest first, as numbered in the pid files."""
        return [pod for pod in list(self.pods.values()) if pod.is_replica]

    async def run(self) -> None:
        try:
            async with aiohttp.ClientSession() as prober:
                while True:
                    with suppress(ClusterError):  # Pods outlive an API server that is away.
                        await self._follow_pods()
                        await self._follow_services()
                    await asyncio.gather(*(self._tend(pod, prober) for pod in self.pods.values()))
                    self._write_pid_files()
                    settled = self.pods and all(pod.ready for pod in self.replicas)
                    await asyncio.sleep(_POLL_SECONDS if settled else _HURRY_SECONDS)
        finally:
            for proxy in self._proxies.values():
                proxy.close()
            for pod in [*self.pods.values(), *self.leaving.values()]:
                if pod.process:
                    await pod.process.stop(grace=0)
            self.pods = {}
            self._write_pid_files()

    async def _tend(self, pod: Pod, prober: aiohttp.ClientSession) -> None:
        number = self.replicas.index(pod) if pod.is_replica else -1
        with suppress(ClusterError):  # Its Secret may not exist yet.
            await pod.tend(prober, self.overrides.get(number, {}))

    async def _follow_pods(self) -> None:
        listed = await self._client.items(f"{self._api}/pods", _OURS)
        wanted = {body["metadata"]["uid"]: body for body in listed}
        for uid in [uid for uid in self.pods if uid not in wanted]:
            # A pod that has no node is deleted at once, so its grace period starts here.
            pod = self.pods.pop(uid)
            if pod.process:
                grace = pod.body["spec"]["terminationGracePeriodSeconds"]
                self.leaving[task := asyncio.create_task(pod.process.stop(grace))] = pod
                task.add_done_callback(self.leaving.pop)
        for uid, body in wanted.items():
            if uid not in self.pods:
                self.pods[uid] = self._admit(body)

    def _admit(self, body: Json) -> Pod:
        taken = {pod.address for pod in [*self.pods.values(), *self.leaving.values()]}
        address = next(address for address in self._addresses if address not in taken)
        meta = body["metadata"]
        folder = self._directory / "state" / "pods" / meta["uid"]
        log = self._directory / "logs" / f"{meta['name']}.log"
        return Pod(body, address, self._client, self._plane, folder, log)

    async def _follow_services(self) -> None:
        wanted = {
            (service["spec"]["clusterIP"], port["port"]): port["targetPort"]
            for service in await self._client.items(f"{self._api}/services", _OURS)
            for port in service["spec"]["ports"]
        }
        for gone in self._proxies.keys() - wanted.keys():
            self._proxies.pop(gone).close()
        for front in wanted.keys() - self._proxies.keys():

            def backends(target: str | int = wanted[front]) -> list[tuple[str, int]]:
                return [(pod.address, pod.port(target)) for pod in self.replicas if pod.ready]

            self._proxies[front] = proxy = ServiceProxy(backends)
            await proxy.listen(*front)

    def _write_pid_files(self) -> None:
        running = {n: pod.process for n, pod in enumerate(self.replicas) if pod.process}
        files = {f"replica-{n}.pid": b"%d\n" % process.pid for n, process in running.items()}
        write_files(self._directory, files)
        for name in self._pid_files - files.keys():
            (self._directory / name).unlink(missing_ok=True)
        self._pid_files = set(files)


class _End(asyncio.Protocol):
    """One side of a spliced connection."""

    transport: asyncio.Transport

    def __init__(self, proxy: "ServiceProxy", peer: "_End | None" = None) -> None:
        self.proxy, self.peer = proxy, peer
        self._early: list[bytes] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.proxy.open.add(self.transport)
        if self.peer is None:
            self._connecting = asyncio.create_task(self._connect())

    async def _connect(self) -> None:
        try:
            _, peer = await asyncio.get_running_loop().create_connection(
                lambda: _End(self.proxy, self), *self.proxy.next_backend()
            )
        except OSError:
            self.transport.abort()
            return
        self.peer = peer
        peer.transport.writelines(self._early)
        if self.transport.is_closing():
            peer.transport.close()

    def data_received(self, data: bytes) -> None:
        if self.peer is None:
            self._early.append(data)
        elif not self.peer.transport.is_closing():
            self.peer.transport.write(data)

    def connection_lost(self, error: Exception | None) -> None:
        self.proxy.open.discard(self.transport)
        if self.peer:
            self.peer.transport.close()


class ServiceProxy:
    def __init__(self, backends: Callable[[], list[tuple[str, int]]]) -> None:
        self.open: set[asyncio.Transport] = set()
        self._backends = backends
        self._turns = itertools.count()
        self._server: asyncio.Server | None = None

    async def listen(self, address: str, port: int) -> None:
        try:
            listener = socket.create_server((address, port))
        except OSError as error:
            raise SandboxError(f"cannot serve the Service at {address}:{port}: {error}") from error
        await self.serve(listener)

    async def serve(self, listener: socket.socket) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _End(self), sock=listener, backlog=1024
        )

    def next_backend(self) -> tuple[str, int]:
        if not (ready := self._backends()):
            raise ConnectionRefusedError("no pod is ready")
        return ready[next(self._turns) % len(ready)]

    def close(self) -> None:
        if self._server:
            self._server.close()
        for transport in list(self.open):
            transport.abort()
