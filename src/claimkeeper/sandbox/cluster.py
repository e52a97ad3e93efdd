"""The sandbox as a whole, with a blocking interface. Its processes belong to its own thread."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import uvloop

from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES
from claimkeeper.rules.routes.rule import MAX_ADDED
from claimkeeper.rules.takoform.kinds import API_VERSION, Kind
from claimkeeper.rules.wording import REFUSAL_PREFIX
from claimkeeper.sandbox import SandboxError, binaries
from claimkeeper.sandbox.control_plane import ControlPlane
from claimkeeper.sandbox.node import Node

R = TypeVar("R")

NAMESPACE = RELEASE = "claimkeeper"
_HERE = Path(__file__).resolve().parent
# A wheel carries the chart; an editable install finds it in the checkout.
CHART = _HERE / "chart" if (_HERE / "chart").is_dir() else _HERE.parents[2] / "charts/claimkeeper"
# Unprivileged, and unlikely to be held on every address by something else on this machine.
_PORTS = ("service.port=28443", "ports.webhook=29443", "ports.metrics=28080")
_READY_SECONDS = 180
_VALIDATING = f"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{RELEASE}"
_STOCK_NAMESPACES = ("default", "kube-public", "kube-node-lease", "kube-system")


class Sandbox:
    """A context manager. Entering starts the control plane, and `install` the chart."""

    tools: Path
    plane: ControlPlane
    node: Node

    def __init__(
        self,
        directory: Path,
        *,
        kubernetes: str = "1.34",
        helm: str = "4",
        api_server_flags: Sequence[str] = (),
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.directory = directory.resolve()
        self.kubeconfig = self.directory / "kubeconfig"
        self._versions, self._flags, self._say = (kubernetes, helm), api_server_flags, say
        self._kubectl_cache = self.directory / "state" / "kubectl"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._claim_directory(stack)
            self.tools = asyncio.run(binaries.control_plane(*self._versions, self._say))
            self._loop = uvloop.new_event_loop()
            stack.callback(self._loop.close)
            thread = threading.Thread(target=self._loop.run_forever, name="sandbox", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)

            self._say(f"Starting etcd and Kubernetes {self._versions[0]}")
            self.plane = ControlPlane(self.tools, self.directory / "state", self.directory / "logs")
            self.plane.api_server_flags += self._flags
            stack.callback(lambda: self.call(self.plane.close()))
            self._client = self.call(Client.from_kubeconfig(self.plane.kubeconfig))
            stack.callback(lambda: self.call(self._client.__aexit__()))
            self.call(self._start("etcd", "kube-apiserver"))
            self.call(self._start_node())
            stack.callback(lambda: self.call(self._stop_node()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def call(self, job: Coroutine[Any, Any, R]) -> R:
        """Runs a coroutine in the sandbox's thread."""
        future = asyncio.run_coroutine_threadsafe(job, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def environment(self) -> dict[str, str]:
        """For a command that works on this sandbox, with kubectl, helm and claimkeeper at hand."""
        path = [str(self.tools), str(Path(sys.executable).parent), os.environ.get("PATH", "")]
        kubeconfig = self.kubeconfig if self.kubeconfig.exists() else self.plane.kubeconfig
        own = {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(self._kubectl_cache),
            "PATH": os.pathsep.join(path),
        }
        # HELM_KUBE* variables would point Helm at another cluster.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HELM_KUBE")}
        return inherited | own

    def run(self, *command: str | Path, stdin: str | None = None) -> str:
        """Standard output of a command that has to succeed."""
        done = subprocess.run(
            command, env=self.environment(), input=stdin or "", capture_output=True, text=True
        )
        if done.returncode:
            raise SandboxError(f"{' '.join(map(str, command[:2]))} failed: {done.stderr.strip()}")
        return done.stdout

    def install(self, *values: str, wait: bool = True) -> None:
        """Installs or upgrades the chart with these `KEY=VALUE`s, and waits for admission."""
        self._say("Installing the chart")
        settings = [f"--set={value}" for value in (*_PORTS, *values)]
        self.run("helm", "upgrade", "--install", RELEASE, CHART, f"-n={NAMESPACE}", *settings)
        self.start_controllers()
        if wait:
            self.wait_until_admitting()
        # It may date from before the CRDs, and kubectl does not refresh it for a short name.
        shutil.rmtree(self._kubectl_cache, ignore_errors=True)

    def start_controllers(self) -> None:
        """Best done once the CRDs exist: the garbage collector is slow to notice new kinds."""
        if "kube-controller-manager" not in self.plane.processes:
            if self.run("kubectl", "get", "crd", "-o=name"):
                self.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
            self.call(self._start("kube-controller-manager"))

    def wait_until_admitting(self) -> None:
        """Until the rollout is complete and the API server gets an answer from the webhook."""
        give_up = time.monotonic() + _READY_SECONDS
        while not self.call(self._admitting()):
            if time.monotonic() > give_up or any(pod.keeps_crashing for pod in self.node.replicas):
                tails = (pod.process.tail() for pod in self.node.replicas if pod.process)
                raise SandboxError("claimkeeper did not become ready:\n" + "\n".join(tails))
            time.sleep(0.2)

    def announce(self) -> None:
        """Writes `kubeconfig`, whose appearance tells others that the sandbox is ready."""
        staged = shutil.copy(self.plane.kubeconfig, self.kubeconfig.with_suffix(".new"))
        Path(staged).replace(self.kubeconfig)

    def wait(self) -> None:
        """Blocks for as long as the pods can be run. Leaving the sandbox then raises the cause."""
        self.call(asyncio.wait([self._node_task]))

    def restart(self, program: str) -> None:
        """Kills etcd or kube-apiserver, starts it again, and waits for the API server."""
        self.call(self.plane.stop(program))
        self.call(self._start(program))

    def _claim_directory(self, stack: ExitStack) -> None:
        """Clears what an earlier sandbox left in the folder, and nothing of anyone else's."""
        folder, lock_file = self.directory, self.directory / ".sandbox.lock"
        remedy = "choose another --dir"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in ("state", "logs", "kubeconfig"):
                if (folder / name).exists() and not lock_file.exists():
                    raise SandboxError(f"{folder / name} is not a sandbox's; {remedy}")
            fcntl.flock(stack.enter_context(lock_file.open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(f"a sandbox is running in {folder}; {remedy}") from None
        except OSError as error:
            raise SandboxError(f"cannot use {folder}: {error.strerror}; {remedy}") from None
        for stale in (self.kubeconfig, *folder.glob("replica-[0-9].pid")):
            stale.unlink(missing_ok=True)
        for name in ("state", "logs"):
            shutil.rmtree(self.directory / name, ignore_errors=True)
            (self.directory / name).mkdir(mode=0o700)
        stack.callback(shutil.rmtree, self.directory / "state", ignore_errors=True)
        stack.callback(self.kubeconfig.unlink, missing_ok=True)

    async def _start(self, *programs: str) -> None:
        for program in programs:
            self.plane.start(program)
        await self.plane.wait_until_ready(self._client)

    async def _start_node(self) -> None:
        # The chart's pods have to pass the strictest Pod Security profile here.
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace = {"metadata": {"name": NAMESPACE, "labels": labels}}
        await self._client.call("POST", "/api/v1/namespaces", namespace)
        self.node = Node(self._client, self.plane, self.directory, NAMESPACE)
        self._node_task = asyncio.create_task(self.node.run())

    async def _stop_node(self) -> None:
        self._node_task.cancel()
        with suppress(asyncio.CancelledError):
            await self._node_task
        await asyncio.sleep(0.05)  # Lets aborted connections and stopped pods finish closing.

    async def _admitting(self) -> bool:
        if self._node_task.done():
            self._node_task.result()
        path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{RELEASE}"
        deployment = await self._client.call("GET", path)
        status, wanted = deployment["status"], deployment["spec"]["replicas"]
        if (
            status.get("observedGeneration") != deployment["metadata"]["generation"]
            or {status.get(count, 0) for count in ("replicas", "updatedReplicas")} != {wanted}
            or [pod.ready for pod in self.node.replicas] != [True] * wanted
            or self.node.leaving
        ):
            return False
        if (configuration := await self._client.find(_VALIDATING)) is None:
            return False
        for webhook in configuration["webhooks"]:
            if "rules" in webhook and not await self._is_answered(webhook):
                return False
        return True

    async def _is_answered(self, webhook: Json) -> bool:
        """Whether a dry run of a bad write is refused, or gets a warning in warn mode."""
        warns = webhook["clientConfig"].get("service", {}).get("path", "").startswith("/warn/")
        if (write := _bad_write(webhook, warns)) is None:
            return True
        path, body = write[0], write[1] | {"metadata": {"name": "probe"}}
        try:
            async with self._client.open("POST", path, body, params={"dryRun": "All"}) as response:
                return warns and "Warning" in response.headers
        except ApiError as error:
            # A limit is enforced in both modes.
            return REFUSAL_PREFIX in error.message and (not warns or "limit)" in error.message)


def _bad_write(webhook: Json, warns: bool) -> tuple[str, Json] | None:
    """A path and a body that need nothing stored. None for a webhook that needs no probe."""
    worker = {"apiVersion": API_VERSION, "kind": Kind.WORKER, "name": "probe"}
    queue = worker | {"kind": Kind.QUEUE}
    spec: Json
    match webhook["name"].partition(".")[0]:
        case "validate-domain":
            # The mutating webhook refuses "*". Where it only warns, the schema would refuse it.
            kind, spec = Kind.DOMAIN, {"hostname": "probe.invalid" if warns else "*"}
        case "validate-consumer":
            kind, spec = Kind.CONSUMER, {"queue": queue, "deadLetterQueue": queue}
            spec |= {"maxBatchSize": 1, "maxBatchTimeoutSeconds": 1, "maxConcurrency": 1}
            spec |= {"maxRetries": 1, "retryDelaySeconds": 1}
        case "validate-ingress":
            exempt = webhook["namespaceSelector"]["matchExpressions"][0]["values"]
            judged = [one for one in _STOCK_NAMESPACES if one not in exempt]
            rules = [{"host": f"probe-{number}.invalid"} for number in range(MAX_ADDED + 1)]
            return (INGRESSES.path("v1", judged[0]), {"spec": {"rules": rules}}) if judged else None
        case _:
            return None
    body = {"apiVersion": API_VERSION, "kind": kind, "spec": spec | {"worker": worker}}
    return kind.path(NAMESPACE), body
