"""One pod as a local process: its container's arguments, its volumes and its ServiceAccount."""

import asyncio
import os
import sys
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import aiohttp

from claimkeeper.kube.client import SERVICE_ACCOUNT_DIR, Client, Json
from claimkeeper.sandbox.control_plane import API_PORT, ControlPlane, Process

_TOKEN_SECONDS = 3600
_RESTART_SECONDS = 1.0


class Pod:
    def __init__(
        self, body: Json, address: str, client: Client, plane: ControlPlane, folder: Path, log: Path
    ) -> None:
        self.body, self.address, self.log = body, address, log
        self.name: str = body["metadata"]["name"]
        self.process: Process | None = None
        self.ready = False
        self.starts = 0
        self._client, self._plane, self._folder = client, plane, folder
        self._container: Json = body["spec"]["containers"][0]
        self._api = f"/api/v1/namespaces/{body['metadata']['namespace']}"
        self._started_at = self._token_at = -float("inf")
        self._reported: Json | None = None

    @property
    def is_replica(self) -> bool:
        return bool(self.body["spec"]["restartPolicy"] == "Always")

    @property
    def keeps_crashing(self) -> bool:
        """A status below 0 is from a signal, which someone else has sent."""
        status = self.process.status if self.process else None
        return self.starts > 3 and not self.ready and (status or 0) > 0

    def port(self, name_or_number: str | int) -> int:
        named = {port.get("name"): port["containerPort"] for port in self._container["ports"]}
        return int(named.get(name_or_number, name_or_number))

    async def tend(self, prober: aiohttp.ClientSession, overrides: Mapping[str, str]) -> None:
        """Does what the kubelet would do now."""
        moment = asyncio.get_running_loop().time()
        await self._mount()
        if moment > self._token_at + _TOKEN_SECONDS / 2:
            await self.issue_token()
        dead = self.process is None or (self.is_replica and self.process.status is not None)
        if dead and moment > self._started_at + _RESTART_SECONDS:
            self._start(overrides)
            self._started_at = moment
        self.ready = await self._probe(prober)
        await self._report()

    async def issue_token(self, bound_to: Json | None = None) -> None:
        """Writes a new token, which lasts only as long as the object it is bound to, if any."""
        account = f"{self._api}/serviceaccounts/{self.body['spec']['serviceAccountName']}/token"
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS, "boundObjectRef": bound_to}}
        token = (await self._client.call("POST", account, request))["status"]["token"]
        files = {"token": token.encode(), "ca.crt": self._plane.certificate.read_bytes()}
        write_files(self._local(str(SERVICE_ACCOUNT_DIR)), files)
        self._token_at = asyncio.get_running_loop().time()

    def _local(self, path: str) -> Path:
        return self._folder / path.lstrip("/")

    async def _mount(self) -> None:
        volumes = {volume["name"]: volume for volume in self.body["spec"].get("volumes", ())}
        for mount in self._container.get("volumeMounts", ()):
            volume, files = volumes[mount["name"]], {}
            if "secret" in volume:
                path = f"{self._api}/secrets/{volume['secret']['secretName']}"
                data = (await self._client.call("GET", path)).get("data", {})
                files = {name: b64decode(value) for name, value in data.items()}
            elif "configMap" in volume:
                path = f"{self._api}/configmaps/{volume['configMap']['name']}"
                data = (await self._client.call("GET", path)).get("data", {})
                files = {name: value.encode() for name, value in data.items()}
            write_files(self._local(mount["mountPath"]), files)

    def _start(self, overrides: Mapping[str, str]) -> None:
        arguments = list(self._container.get("args", ()))
        for mount in self._container.get("volumeMounts", ()):
            inside, outside = f"={mount['mountPath']}", f"={self._local(mount['mountPath'])}"
            arguments = [argument.replace(inside, outside) for argument in arguments]
        if arguments[:1] == ["serve"]:  # Pods share this machine's network.
            arguments.append(f"--bind-address={self.address}")
        self._local("/tmp").mkdir(exist_ok=True)
        environment = {
            **{name: value for name, value in os.environ.items() if name.startswith("PYTHON")},
            **{one["name"]: one.get("value", "") for one in self._container.get("env", ())},
            "TMPDIR": str(self._local("/tmp")),
            "KUBERNETES_SERVICE_HOST": self._plane.host,
            "KUBERNETES_SERVICE_PORT": str(API_PORT),
            "CLAIMKEEPER_SERVICE_ACCOUNT_DIR": str(self._local(str(SERVICE_ACCOUNT_DIR))),
            **overrides,
        }
        command = [sys.executable, "-m", "claimkeeper", *arguments]
        # Until the next probe has answered, it would otherwise be as ready as the last process.
        self.ready = False
        self.process = Process(command, self.log, self._folder, environment)
        self.starts += 1

    async def _probe(self, prober: aiohttp.ClientSession) -> bool:
        if self.process is None or self.process.status is not None:
            return False
        if (probe := self._container.get("readinessProbe")) is None:
            return True
        target, timeout = probe["httpGet"], aiohttp.ClientTimeout(probe["timeoutSeconds"])
        url = f"http://{self.address}:{self.port(target['port'])}{target['path']}"
        with suppress(aiohttp.ClientError, TimeoutError):
            async with prober.get(url, timeout=timeout) as response:
                return response.ok
        return False

    async def _report(self) -> None:
        exited = self.process.status if self.process and not self.is_replica else None
        phase = "Running" if exited is None else "Failed" if exited else "Succeeded"
        container = {
            "name": self._container["name"],
            "image": self._container["image"],
            "ready": self.ready,
            "restartCount": max(self.starts - 1, 0),
            "state": {"running": {}} if exited is None else {"terminated": {"exitCode": exited}},
        }
        conditions = [{"type": "Ready", "status": str(self.ready)}]
        status = {"phase": phase, "conditions": conditions, "containerStatuses": [container]}
        if status != self._reported:
            path = f"{self._api}/pods/{self.name}/status"
            by_type = "application/strategic-merge-patch+json"
            await self._client.call("PATCH", path, {"status": status}, content_type=by_type)
            self._reported = status


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Each is replaced whole, and only if it differs."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (target := folder / name).exists() or target.read_bytes() != content:
            (staged := folder / f".{name}.new").write_bytes(content)
            staged.replace(target)
