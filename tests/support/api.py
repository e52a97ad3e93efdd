"""A blocking client for tests. It never retries, so a test sees each of the server's answers."""

import json
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import urllib3
from kubernetes.client import Configuration
from kubernetes.config import load_kube_config

from tests.support import objects

MERGE = "application/merge-patch+json"


@dataclass
class Reply:
    code: int
    body: dict
    warnings: list[str]

    @property
    def ok(self):
        return self.code < 300

    @property
    def message(self):
        return self.body.get("message", "")

    def stored(self):
        assert self.ok, f"{self.code}: {self.message}"
        return self.body

    def refusal(self):
        """The message, given that this is a refusal by claimkeeper."""
        assert (self.code, self.body.get("reason")) == (400, "BadRequest"), (self.code, self.body)
        _, prefix, rest = self.message.partition("denied the request: invalid_argument: ")
        assert prefix, self.message
        return rest


def plural_of(kind):
    name = kind.lower()
    return re.sub("(?<=[cx])y$", "ie", name) + ("es" if name.endswith("s") else "s")


def path_of(manifest, named=True):
    version, meta = manifest["apiVersion"], manifest["metadata"]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    within = f"/namespaces/{meta['namespace']}" if meta.get("namespace") else ""
    return f"{root}{within}/{plural_of(manifest['kind'])}" + (f"/{meta['name']}" if named else "")


class _ClosingSocket(ssl.SSLSocket):
    """Python 3.11.7 and earlier leak a socket that is reset before its handshake begins.

    That happens to a connection in the backlog of an API server that is killed. `ssl` finds it out
    by this call, and raises before anyone else has the socket to close.
    """

    def recv(self, *arguments):
        try:
            return super().recv(*arguments)
        except ConnectionError:
            self.close()
            raise


class Api:
    def __init__(self, environment, user=None):
        """`environment` has KUBECONFIG, and kubectl and helm on its PATH. It acts as `user`."""
        self.environment = environment
        config = Configuration()
        load_kube_config(environment["KUBECONFIG"], client_configuration=config)
        self._headers = {one["key"]: one["value"] for one in config.auth_settings().values()}
        self._headers |= {"Impersonate-User": user} if user else {}
        context = ssl.create_default_context(cafile=config.ssl_ca_cert)
        context.sslsocket_class = _ClosingSocket
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file)
        self._prefix = (urllib3.util.parse_url(config.host).path or "").rstrip("/")
        self._pool = urllib3.connection_from_url(
            config.host, maxsize=128, retries=False, timeout=70, ssl_context=context
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pool.close()

    def request(self, method, path, body=None, content_type="application/json"):
        response = self._pool.request(
            method,
            self._prefix + path,
            body=None if body is None else json.dumps(body),
            headers={**self._headers, "Content-Type": content_type},
        )
        is_json = "json" in response.headers.get("Content-Type", "")
        answer = response.json() if is_json else {"message": response.data.decode()}
        warnings = [
            json.loads(w.removeprefix("299 - ")) for w in response.headers.getlist("Warning")
        ]
        return Reply(response.status, answer, warnings)

    def create(self, manifest, dry_run=False):
        query = "?dryRun=All" if dry_run else ""
        return self.request("POST", path_of(manifest, named=False) + query, manifest)

    def store(self, *manifests):
        """Creates each in turn, which must succeed."""
        return [self.create(manifest).stored() for manifest in manifests]

    def apply(self, manifest, manager="tests", dry_run=False, force=False):
        """Server-side apply."""
        query = f"?fieldManager={manager}" + "&dryRun=All" * dry_run + "&force=true" * force
        path = path_of(manifest) + query
        return self.request("PATCH", path, manifest, "application/apply-patch+yaml")

    def patch(self, manifest, changes, subresource=""):
        return self.request("PATCH", path_of(manifest) + subresource, changes, MERGE)

    def delete(self, manifest, propagation="Background"):
        return self.request("DELETE", path_of(manifest), {"propagationPolicy": propagation})

    def get(self, manifest):
        """The stored object, or None."""
        reply = self.request("GET", path_of(manifest))
        return None if reply.code == 404 else reply.stored()

    def list(self, kind, namespace=None):
        path = path_of(objects.resource(kind, namespace, "", {}), named=False)
        return self.request("GET", path).stored()["items"]

    def namespace(self, tenant=None):
        """The name of a new namespace in that tenant."""
        name = objects.unique("ns")
        self.store(objects.namespace(name, tenant))
        return name

    def label(self, namespace, **labels):
        self.patch(objects.namespace(namespace), {"metadata": {"labels": labels}}).stored()

    def move(self, namespace, tenant, suffix=""):
        labels = {"metadata": {"labels": {objects.TENANT_LABEL: tenant}}}
        return self.patch(objects.namespace(namespace), labels, suffix)

    def condition(self, manifest, type_="Ready"):
        """That condition of the object's current generation, or {}."""
        stored = self.get(manifest)
        if stored["status"]["observedGeneration"] != stored["metadata"]["generation"]:
            return {}
        return next((c for c in stored["status"]["conditions"] if c["type"] == type_), {})

    def wait_for_reason(self, manifest, reason, seconds=60):
        eventually(lambda: self.condition(manifest).get("reason"), reason, seconds=seconds)
        return self.get(manifest)

    def run(self, *command, stdin="", timeout=300):
        """kubectl, helm or claimkeeper on this cluster. `stdin` is text or a manifest."""
        return subprocess.run(
            list(map(str, command)),
            input=stdin if isinstance(stdin, str) else json.dumps(stdin),
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=timeout,
        )


_ANYTHING_TRUE = object()


def eventually(read, expected=_ANYTHING_TRUE, seconds=60):
    """Waits for `read()` to give the expected value, or else anything true, and returns it."""
    began = time.monotonic()
    while True:
        value = read()
        if value if expected is _ANYTHING_TRUE else value == expected:
            return value
        waited = time.monotonic() - began
        assert waited < seconds, f"still {value!r} after {seconds} s"
        time.sleep(min(0.1 + waited / 20, 1))


def retried(write, codes=(429,), seconds=180):
    """The first reply that does not ask for a retry. Real clients retry a 429 by themselves."""
    give_up = time.monotonic() + seconds
    while (reply := write()).code in codes:
        assert time.monotonic() < give_up, f"still {reply.code} after {seconds} s: {reply.message}"
        time.sleep(0.3)
    return reply


def at_once(call, arguments):
    """`call` on each argument, all released at the same moment."""
    barrier = threading.Barrier(len(arguments))

    def released(argument):
        barrier.wait()
        return call(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(released, arguments))


def in_parallel(call, arguments, clients=16):
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(call, arguments))
