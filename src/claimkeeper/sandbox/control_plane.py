"""etcd, kube-apiserver and kube-controller-manager, on loopback addresses of their own."""

import asyncio
import ctypes
import json
import secrets
import signal
import socket
import subprocess
import tempfile
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ClusterError
from claimkeeper.sandbox import SandboxError

# What runs a Deployment, deletes a namespace and collects garbage. Nothing here has a node.
_CONTROLLERS = (
    "clusterrole-aggregation,deployment,disruption,garbagecollector,namespace,replicaset,"
    "serviceaccount"
)
_START_SECONDS = 90
# Not 6443, which a real cluster on this machine may hold on every address.
API_PORT = 26443
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


class Process:
    """A child that ends with the sandbox, however that ends.

    Start it from the sandbox's own thread: Linux ties the death signal to that thread.
    """

    def __init__(
        self,
        arguments: Sequence[str | Path],
        log: Path,
        cwd: Path,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self._popen = subprocess.Popen(
                arguments,
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Out of the terminal's reach, so that Ctrl-C stops things in order.
                start_new_session=True,
                preexec_fn=lambda: _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self.pid = self._popen.pid

    @property
    def status(self) -> int | None:
        return self._popen.poll()

    async def stop(self, grace: float) -> None:
        """SIGTERM, and SIGKILL after `grace` seconds."""
        give_up = asyncio.get_running_loop().time() + grace
        if grace:
            self._popen.terminate()
        while self.status is None:
            if asyncio.get_running_loop().time() >= give_up:
                self._popen.kill()
            await asyncio.sleep(0.02)

    def tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])


class ControlPlane:
    """Everything listens in 127.x.y.0/24: Services in its lower half, processes in the upper."""

    def __init__(self, tools: Path, state: Path, logs: Path) -> None:
        self._tools, self._state, self._logs = tools, state, logs
        self.network, self._reservation = _reserve_network()
        self.host = f"{self.network}.129"
        self.kubeconfig = state / "admin.kubeconfig"
        self.certificate, self.key = state / "server.crt", state / "server.key"
        self.api_server_flags: list[str] = []
        self.processes: dict[str, Process] = {}
        # etcd asks for no credentials, so it listens on sockets that only this user can reach.
        # A socket's path has at most 107 bytes, which the sandbox's own folder might exceed.
        self._sockets = tempfile.TemporaryDirectory(prefix="claimkeeper-etcd-")
        self._write_credentials()

    def start(self, program: str) -> None:
        command = [str(self._tools / program), *self._flags()[program]]
        log = self._logs / f"{program}.log"
        self.processes[program] = Process(command, log, cwd=Path(self._sockets.name))

    async def stop(self, program: str) -> None:
        await self.processes.pop(program).stop(grace=0)
        if program == "etcd":  # It does not start over the sockets that a killed one left.
            for left in Path(self._sockets.name).iterdir():
                left.unlink()

    async def close(self) -> None:
        for program in reversed(list(self.processes)):
            await self.stop(program)
        self._sockets.cleanup()
        self._reservation.close()

    async def wait_until_ready(self, client: Client) -> None:
        for _ in range(_START_SECONDS * 10):
            for program, process in self.processes.items():
                if process.status is not None:
                    raise SandboxError(f"{program} exited:\n{process.tail()}")
            with suppress(ClusterError):
                async with client.open("GET", "/readyz", timeout=5):
                    return
            await asyncio.sleep(0.1)
        tail = self.processes["kube-apiserver"].tail()
        raise SandboxError(f"the API server was not ready after {_START_SECONDS} s:\n{tail}")

    def _flags(self) -> dict[str, list[str]]:
        etcd = [
            f"--data-dir={self._state / 'etcd'}",
            "--listen-client-urls=unix://client:1",
            "--advertise-client-urls=unix://client:1",
            "--listen-peer-urls=unix://peer:1",
            "--initial-advertise-peer-urls=unix://peer:1",
            "--initial-cluster=default=unix://peer:1",
            f"--quota-backend-bytes={8 * 2**30}",
        ]
        api_server = [
            f"--etcd-servers=unix://{self._sockets.name}/client:1",
            f"--bind-address={self.host}",
            f"--secure-port={API_PORT}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            # With Service addresses on loopback, the chart's own webhook configuration works.
            f"--service-cluster-ip-range={self.network}.0/25",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--token-auth-file={self._state / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            *self.api_server_flags,
        ]
        controllers = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={_CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]
        return {"etcd": etcd, "kube-apiserver": api_server, "kube-controller-manager": controllers}

    def _write_credentials(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=claimkeeper-sandbox")
        moment = datetime.now(UTC)
        # As in any cluster, it is also for the advertised address and the Service `kubernetes`.
        hosts = (self.host, "127.0.0.1", f"{self.network}.1")
        addresses = x509.SubjectAlternativeName([x509.IPAddress(ip_address(one)) for one in hosts])
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(moment - timedelta(hours=1))
            .not_valid_after(moment + timedelta(days=365))
            .add_extension(addresses, critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )
        self.certificate.write_bytes(certificate)
        form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        self.key.write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
        token = secrets.token_hex(16)
        (self._state / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {
            "server": f"https://{self.host}:{API_PORT}",
            "certificate-authority-data": b64encode(certificate).decode(),
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
            "current-context": "sandbox",
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps(kubeconfig, indent=2))


def _reserve_network() -> tuple[str, socket.socket]:
    """A /24 that no other sandbox has: whoever holds its last address's port owns it."""
    for _ in range(20):
        network = f"127.{1 + secrets.randbelow(250)}.{secrets.randbelow(250)}"
        with suppress(OSError):
            return network, socket.create_server((f"{network}.254", API_PORT))
    raise SandboxError(f"cannot listen on loopback port {API_PORT}; stop what holds it on 0.0.0.0")
