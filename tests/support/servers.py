"""Servers that tests put around a sandbox, on its own loopback address and in its own thread."""

import asyncio
import json
import ssl
import threading
from base64 import b64encode
from contextlib import suppress

import aiohttp
from aiohttp import web

from claimkeeper.sandbox.control_plane import API_PORT
from tests.support.api import eventually
from tests.support.objects import domain, unique


class Server:
    """Serves `handle` with the API server's own certificate."""

    def __init__(self, box):
        self.box = box

    def __enter__(self):
        self.box.call(self.start())
        return self

    def __exit__(self, *_):
        self.box.call(self.stop())

    async def start(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.box.plane.certificate, self.box.plane.key)
        app = web.Application(client_max_size=2**23)
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.box.plane.host, 0, ssl_context=context).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self):
        await self._runner.cleanup()


class Relay(Server):
    """Stands between one replica and the real API server, to record calls and to cause faults."""

    def __init__(self, box, replica):
        super().__init__(box)
        self._replica = replica
        self.calls = []
        self._watches = set()
        self.heal()

    def heal(self):
        self.watch_delay = 0
        # Watches stay open and deliver nothing until this is lifted.
        self.stalled = False
        # Given a method and a path, returns an HTTP code to answer with instead, or None.
        self.fail = lambda method, path: None
        # Given a method and a path, says whether to carry the call out and then lose its reply.
        self.lose_reply = lambda method, path: False
        # The HTTP code for every list that would accept the API server's cache, or None.
        self.cache_error = None
        self._expire = set()

    def silence_open_watches(self):
        """As after a dropped route: these connections never deliver again, but new ones work."""
        self._watches.clear()

    def expire_watches(self, path):
        """The next watch of that path is told that its version has been compacted away."""
        self._expire.add(path)

    async def start(self):
        await super().start()
        trust = ssl.create_default_context(cafile=self.box.plane.certificate)
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust, limit=0))
        self.box.node.overrides[self._replica] = {"KUBERNETES_SERVICE_PORT": str(self.port)}

    async def stop(self):
        await super().stop()
        await self._session.close()

    async def handle(self, request):
        watching = "watch" in request.query
        verb = "WATCH" if watching else "LIST" if "limit" in request.query else request.method
        self.calls.append((verb, request.path))
        cached = "resourceVersionMatch" in request.query
        if code := self.fail(verb, request.path) or (cached and self.cache_error):
            return web.Response(status=code, text="from the relay", headers={"Retry-After": "1"})
        if watching and request.path in self._expire:
            self._expire.remove(request.path)
            gone = {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}
            return web.Response(text=json.dumps(gone) + "\n")
        url = f"https://{self.box.plane.host}:{API_PORT}{request.path_qs}"
        headers = {
            k: v for k, v in request.headers.items() if k in ("Authorization", "Content-Type")
        }
        body = await request.read() or None
        async with self._session.request(request.method, url, data=body, headers=headers) as real:
            if watching and real.ok:
                return await self._stream(request, real)
            answer = await real.read()
        if self.lose_reply(verb, request.path):
            request.transport.abort()
        return web.Response(status=real.status, body=answer, content_type=real.content_type)

    async def _stream(self, request, real):
        response, chunks, loop = web.StreamResponse(), asyncio.Queue(), asyncio.get_running_loop()
        self._watches.add(token := object())

        async def read():
            with suppress(aiohttp.ClientError):
                async for chunk in real.content.iter_any():
                    chunks.put_nowait((loop.time() + self.watch_delay, chunk))
            chunks.put_nowait((0, b""))

        reader = asyncio.create_task(read())
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                while True:
                    due, chunk = await chunks.get()
                    await asyncio.sleep(max(due - loop.time(), 0))
                    while self.stalled or token not in self._watches:
                        await asyncio.sleep(0.1)
                    if not chunk:
                        break
                    await response.write(chunk)
        finally:
            reader.cancel()
        return response


class Gate(Server):
    """A second validating webhook. It holds or refuses writes whose `gate` annotation says so."""

    def __init__(self, box, api):
        super().__init__(box)
        self._api = api
        self._released = threading.Event()
        self.held = []

    def __enter__(self):
        super().__enter__()
        client = {
            "url": f"https://{self.box.plane.host}:{self.port}/",
            "caBundle": b64encode(self.box.plane.certificate.read_bytes()).decode(),
        }
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}
        marked = "has(object.metadata.annotations) && 'gate' in object.metadata.annotations"
        webhook = {
            "name": "gate.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": client,
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "matchConditions": [
                {"name": "marked", "expression": marked},
                {"name": "by-the-test", "expression": "request.userInfo.username == 'admin'"},
            ],
        }
        self._configuration = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": unique("gate")},
            "webhooks": [webhook],
        }
        self._api.store(self._configuration)
        probe = domain(self._api.namespace("gate"), "probe", "a.b", annotations={"gate": "refuse"})
        eventually(lambda: self._api.create(probe, dry_run=True).code, 403)
        return self

    def __exit__(self, *_):
        self.release()
        self._api.delete(self._configuration).stored()
        super().__exit__()

    def release(self):
        self._released.set()

    async def handle(self, request):
        review = (await request.json())["request"]
        meta = review["object"]["metadata"]
        response = {"uid": review["uid"], "allowed": True}
        if meta["annotations"]["gate"] == "refuse":
            response |= {"allowed": False, "status": {"code": 403, "message": "the gate is shut"}}
        else:
            self.held.append(meta["name"])
            while not self._released.is_set():
                await asyncio.sleep(0.02)
        envelope = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(envelope | {"response": response})
