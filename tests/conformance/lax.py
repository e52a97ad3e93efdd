"""A second webhook, which keeps the rules except for one chosen fault.

It remembers what it admits, under a lock. That is exact here, where every admitted write commits.
"""

import json
import ssl
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from claimkeeper.webhook.authority import Pair
from claimkeeper.webhook.tls import pem_of
from tests.support import objects
from tests.support.api import eventually
from tests.support.objects import CONSUMER, DOMAIN, TENANT_LABEL
from tests.support.replicas import bypassed
from tests.support.routes import INGRESS, stored_routes


class Fault(Enum):
    COMPARES_BYTES = auto()
    UNIQUE_PER_NAMESPACE = auto()
    UNIQUE_CLUSTER_WIDE = auto()
    LOOKS_ONE_HOP = auto()
    CONVERTS_U_LABELS = auto()
    QUERIES_THEN_ADMITS = auto()
    REFUSES_EVERYTHING = auto()
    IGNORES_MOVES = auto()
    REFUSES_MEETING_CHAINS = auto()
    REFUSES_WITH_409 = auto()
    REFUSES_YET_STORES = auto()
    THROTTLES = auto()
    CRASHES = auto()


class Denied(Exception):
    def __init__(self, message, code=400, reason="BadRequest", **rest):
        self.status = {"code": code, "reason": reason, "message": f"invalid_argument: {message}"}
        self.status |= rest


class Webhook:
    def __init__(self, api):
        self._api, self._lock = api, threading.Lock()
        self.become(Fault.REFUSES_EVERYTHING)

    def become(self, fault):
        self.fault, self.throttled, self._admitted = fault, 0, {}

    def mutate(self, request):
        """A JSON patch."""
        hostname = request["object"]["spec"]["hostname"]
        if self.fault is Fault.CONVERTS_U_LABELS and not hostname.isascii():
            hostname = hostname.encode("idna").decode()
        if not hostname.isascii() or ".." in hostname:
            raise Denied("not a hostname; write an international name as xn--...")
        if self.fault is not Fault.COMPARES_BYTES:
            hostname = hostname.lower().removesuffix(".")
        return [{"op": "replace", "path": "/spec/hostname", "value": hostname}]

    def validate(self, request):
        new, old, kind = request["object"], request["oldObject"], request["kind"]["kind"]
        if kind == "Namespace":
            return self._move(new, old)
        key = kind, request["namespace"], (new or old)["metadata"]["name"]
        if new is None:
            self._admitted.pop(key, None)
        elif (old is None or old["spec"] != new["spec"]) and not _smuggled(new):
            self._misbehave()
            with self._lock:
                broken = self._judge(key, spec := self._remembered(new))
                if not broken and not request["dryRun"]:
                    self._admitted[key] = spec
            if broken:
                self._refuse(new, broken)
            if self.fault is Fault.QUERIES_THEN_ADMITS and not request["dryRun"]:
                # Otherwise, on a busy machine, each write can be stored before the next is judged.
                time.sleep(0.5)
        return None

    def _remembered(self, body):
        return body["spec"]

    def _misbehave(self):
        if self.fault is Fault.REFUSES_EVERYTHING:
            raise Denied("no")
        if self.fault is Fault.CRASHES:
            raise Denied("<oops> & \x1b[2J\x00\nPASS  forged (0.0 s)", 500, "InternalError")
        if self.fault is Fault.THROTTLES and self.throttled < 2:
            self.throttled += 1
            raise Denied("later", 429, "TooManyRequests", details={"retryAfterSeconds": 1})

    def _refuse(self, body, message):
        if self.fault is Fault.REFUSES_WITH_409:
            raise Denied(message, 409, "Conflict")
        if self.fault is Fault.REFUSES_YET_STORES:
            where, name = body["metadata"]["namespace"], body["metadata"]["name"]
            labels = {"smuggled": "yes"}
            self._api.store(
                objects.resource(body["kind"], where, name, body["spec"], labels=labels)
            )
        raise Denied(message)

    def _others(self, key):
        known = dict(self._admitted)
        if self.fault is Fault.QUERIES_THEN_ADMITS:
            api, kind = self._api, key[0]
            stored = stored_routes(api, kinds=[kind]) if kind == INGRESS else api.list(kind)
            known = {
                (kind, item["metadata"]["namespace"], item["metadata"]["name"]): item["spec"]
                for item in stored
            }
        return [(*k[1:], spec) for k, spec in known.items() if k[0] == key[0] and k != key]

    def _judge(self, key, spec):
        kind, where, _ = key
        if kind == CONSUMER:
            return self._walk(spec, [other for other in self._others(key) if other[0] == where])
        if (tenant := self._tenant(where)) is None:
            return f"label the namespace with {TENANT_LABEL}"
        return self._holder(key, spec["hostname"], tenant)

    def _holder(self, key, hostname, tenant):
        for where, name, spec in self._others(key):
            if spec["hostname"] == hostname and (
                where == key[1]
                or self.fault is Fault.UNIQUE_CLUSTER_WIDE
                or (self.fault is not Fault.UNIQUE_PER_NAMESPACE and self._tenant(where) == tenant)
            ):
                return f"{hostname} is held by {where}/{name}"
        return None

    def _walk(self, spec, others):
        start, node = _edge(spec)
        edges = dict(_edge(other) for _, _, other in others)
        for where, name, other in others:
            if _edge(other)[0] == start:
                return f"{start} is drained by {where}/{name}"
        if self.fault is Fault.REFUSES_MEETING_CHAINS and node and node in edges.values():
            return f"{node} is reached twice"
        trail = [start]
        while (
            node and node not in trail and (self.fault is not Fault.LOOKS_ONE_HOP or not trail[1:])
        ):
            trail.append(node)
            node = edges.get(node)
        return f"cycle over {trail}" if node == start else None

    def _move(self, new, old):
        before, tenant = (body["metadata"]["labels"].get(TENANT_LABEL) for body in (old, new))
        if tenant == before or self.fault is Fault.IGNORES_MOVES:
            return
        for key, spec in dict(self._admitted).items():
            moving = key[:2] == (DOMAIN, new["metadata"]["name"])
            if moving and tenant is None:
                raise Denied(f"{key[1]} still has domains")
            if moving and (held := self._holder(key, spec["hostname"], tenant)):
                raise Denied(held)

    def _tenant(self, where):
        return self._api.get(objects.namespace(where))["metadata"]["labels"].get(TENANT_LABEL)


def _edge(spec):
    return spec["queue"]["name"], spec.get("deadLetterQueue", {}).get("name")


def _smuggled(body):
    return "smuggled" in body["metadata"].get("labels", {})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request, webhook = review.pop("request"), self.server.webhook
        response = {"uid": request["uid"], "allowed": True}
        try:
            if self.path.startswith("/mutate"):
                patch = b64encode(json.dumps(webhook.mutate(request)).encode()).decode()
                response |= {"patchType": "JSONPatch", "patch": patch}
            else:
                webhook.validate(request)
        except Denied as denied:
            response |= {"allowed": False, "status": denied.status}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body := json.dumps(review | {"response": response})))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


def _self_signed():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=lax")
    now, day = datetime.now(UTC), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    return Pair(builder.add_extension(address, critical=False).sign(key, hashes.SHA256()), key)


def _configuration(kind, url, certificate, *rules):
    hook = {
        "name": "lax.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": 30,
        "clientConfig": {"url": url, "caBundle": b64encode(pem_of(certificate)).decode()},
        "rules": [
            {"apiGroups": ["*"], "apiVersions": ["*"], "resources": on, "operations": operations}
            for on, operations in rules
        ],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": "lax"},
        "webhooks": [hook],
    }


@contextmanager
def in_place_of_claimkeeper(box, api, directory, webhook):
    """claimkeeper's replicas go on writing status, but admission is up to the lax webhook."""
    pair, tls = _self_signed(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (pem := directory / "lax.pem").write_bytes(pair.to_pem())
    tls.load_cert_chain(pem)
    with _Server(("127.0.0.1", 0), _Handler) as server, bypassed(box, api):
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        server.webhook = webhook(api)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, domains = f"https://127.0.0.1:{server.server_port}", ["workercustomdomains"]
        writes = ["CREATE", "UPDATE"]
        judged = [
            *domains,
            "queueconsumers",
            "ingresses",
            "hostnameclaims",
            "hostnameclaims/status",
        ]
        rules = (judged, [*writes, "DELETE"]), (["namespaces"], ["UPDATE"])
        configurations = api.store(
            _configuration("Mutating", f"{url}/mutate", pair.certificate, (domains, writes)),
            _configuration("Validating", f"{url}/validate", pair.certificate, *rules),
        )
        try:
            for hostname in ("ü.invalid", "a.invalid"):
                body = objects.domain("default", "probe", hostname)
                eventually(lambda b=body: "lax.example.com" in api.create(b, dry_run=True).message)
            yield server.webhook
        finally:
            for configuration in configurations:
                api.delete(configuration).stored()
            # The API server may go on calling for a moment.
            eventually(lambda: api.create(body, dry_run=True).code != 400)
            server.shutdown()
