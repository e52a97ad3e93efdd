"""One replica, from start to drained: when it is ready, and how its parts start and stop."""

import asyncio
import ctypes
import gc
import logging
import signal
import ssl
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import web

from claimkeeper import __version__
from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client
from claimkeeper.webhook.authority import Authority
from claimkeeper.webhook.callers import AddressLookup, Callers
from claimkeeper.webhook.engine import Engine
from claimkeeper.webhook.metrics import Metrics
from claimkeeper.webhook.mounted import MountedCertificate
from claimkeeper.webhook.parts import Parts
from claimkeeper.webhook.server import ReviewServer, monitoring_app
from claimkeeper.webhook.tls import ServingTls
from claimkeeper.webhook.trust import CaBundles

log = logging.getLogger(__name__)

# No decision takes longer than a webhook's longest timeout.
_DRAIN_SECONDS = 30.0
_TRIM_SECONDS = 10.0
_HEALTH_SECONDS = 0.5


class Replica:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._parts = parts = Parts(client, settings)
        self._tls = ServingTls(f"{settings.name}.{settings.namespace}.svc", settings.client_ca_file)
        self._engine = Engine(parts.webhooks)
        self._metrics = Metrics(parts, self._tls, self._not_ready)
        route_ids = [webhook.id for webhook in parts.route_webhooks]
        fingerprint = settings.route_rule.fingerprint
        callers = Callers(AddressLookup(client, settings).refusal)
        self._server = ReviewServer(
            self._engine,
            self._metrics,
            settings.client_names,
            door=parts.door,
            callers=None if settings.client_ca_file else callers,
            not_ready=lambda: self._aside,
            unable=parts.turned_off,
            find_superseded=parts.superseded_webhooks,
            fingerprints=dict.fromkeys(route_ids if settings.routes else (), fingerprint),
        )
        self._stop = asyncio.Event()
        # Why this replica, once started, leaves reviews to the others.
        self._aside: str | None = None

    async def run(self) -> None:
        """Until SIGTERM or SIGINT. If any part fails, so does the replica, for a clean restart."""
        self._take_signals()
        settings, client = self._settings, self._client
        monitoring = monitoring_app(self._metrics, self._not_ready)
        source = (
            MountedCertificate(settings.tls_dir, self._tls)
            if settings.tls_dir
            else Authority(client, settings, self._tls)
        )
        certificates = CaBundles(client, settings, self._tls, source, self._stop.is_set).run()
        async with (
            _running(certificates, *self._parts.watches()),
            self._listening(monitoring, settings.metrics_port),
            self._listening(self._server.app, settings.port, self._tls.listening) as reviews,
        ):
            if not await self._unless_stopped(self._loaded()):
                return
            # Spares the collector from walking the whole view again and again.
            gc.freeze()
            gc.set_threshold(20_000)
            async with self._engine.running(client) as operator:
                self._take_signals()  # kopf has set handlers of its own, which would not drain.
                log.info("ready", extra={"version": __version__})
                async with _running(*self._parts.upkeep(), self._mind_health(reviews), _trim()):
                    if await self._unless_stopped(asyncio.wait([operator])):
                        operator.result()
                        raise RuntimeError("kopf stopped by itself")
                    log.info("draining")
                    self._server.draining = True
                # Endpoints take a moment to drop a pod, and reviews arrive until they have.
                await asyncio.gather(
                    self._leave_to_successors(),
                    self._parts.election.resign(),
                    asyncio.sleep(settings.shutdown_delay),
                )
                await reviews.cleanup()

    async def _leave_to_successors(self) -> None:
        """The API server goes on calling over its open connections, even after a rollout's end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.shutdown_delay):
                self._server.superseded = await self._parts.superseded_webhooks()
        if self._server.superseded:
            log.info("superseded", extra={"webhooks": self._server.superseded})

    def _not_ready(self) -> str | None:
        if self._stop.is_set():
            return "draining"
        if loading := self._parts.loading():
            return f"loading the view of {', '.join(loading)}"
        if not self._tls.loaded.is_set():
            return "waiting for a certificate"
        return self._aside if self._engine.ready else "starting the handlers"

    async def _mind_health(self, reviews: web.AppRunner) -> None:
        while True:
            lost, reason = self._client.out_of_contact(), None
            if lost:
                reason = f"the API server cannot be reached: {lost}"
            elif self._parts.stalled and self._parts.election.other_leads:
                reason = "a view has stalled, and another replica is in service"
            if reason and not self._aside:
                log.warning("not ready", extra={"cause": reason})
            elif self._aside and not reason:
                log.info("ready again")
            self._aside = reason
            # A stalled replica still answers rightly, so its connections can end with an answer.
            for connection in reviews.server.connections if lost and reviews.server else ():
                connection.force_close()
            await asyncio.sleep(_HEALTH_SECONDS)

    async def _loaded(self) -> None:
        while self._parts.loading():
            await asyncio.sleep(0.05)
        await self._tls.loaded.wait()

    async def _unless_stopped(self, job: Coroutine[Any, Any, object]) -> bool:
        """Returns whether the job finished before a signal came."""
        tasks = [asyncio.create_task(job), asyncio.create_task(self._stop.wait())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        return not self._stop.is_set()

    def _take_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    @asynccontextmanager
    async def _listening(
        self, app: web.Application, port: int, tls: ssl.SSLContext | None = None
    ) -> AsyncIterator[web.AppRunner]:
        runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=_DRAIN_SECONDS, auto_decompress=False
        )
        await runner.setup()
        try:
            address = self._settings.bind_address
            await web.TCPSite(runner, address, port, ssl_context=tls, backlog=1024).start()
            yield runner
        finally:
            if runner.server:
                await runner.cleanup()


@asynccontextmanager
async def _running(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job) for job in jobs]
        yield
        for task in tasks:
            task.cancel()


async def _trim() -> None:
    """glibc keeps the gaps that connections' buffers leave in its heap, and those keep growing."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_TRIM_SECONDS)
        trim(0)


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop calls it fatal when a peer hangs up before TLS has said goodbye. Nothing is lost."""
    transport = context.get("transport")
    if not (
        isinstance(context.get("exception"), RuntimeError) and transport and transport.is_closing()
    ):
        loop.default_exception_handler(context)


async def serve(settings: Settings) -> None:
    asyncio.get_running_loop().set_exception_handler(_report)
    async with await Client.from_environment() as client:
        await Replica(client, settings).run()
