"""A real Traefik on loopback, backends that answer with their own name, and clients for both."""

import asyncio
import socket
import subprocess
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from claimkeeper.sandbox import binaries
from tests.support.api import eventually

_TLS_HANDSHAKE = b"\x16"
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_SECONDS = 60


@contextmanager
def own_addresses(count):
    """Loopback addresses that nothing else can take meanwhile, since their port is held."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        yield [(f"127.1.{n // 250}.{n % 250 + 1}", port) for n in range(count)]


@contextmanager
def traefik(folder, entry_points, providers, environment=None):
    """`entry_points` maps names to addresses. Its log is in the folder."""
    tools = asyncio.run(binaries.fetch("traefik-3.7", ["traefik 3.7.*"], ("traefik",), print))
    settings = {
        "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
        "log": {"level": "WARN", "noColor": True},
        "entryPoints": {
            name: {"address": "{}:{}".format(*at)} for name, at in entry_points.items()
        },
        "providers": {"providersThrottleDuration": "100ms", **providers},
    }
    file, log = folder / "traefik.yaml", folder / "traefik.log"
    file.write_text(yaml.safe_dump(settings))
    command = [tools / "traefik", f"--configfile={file}"]
    with listening(command, entry_points.values(), log, environment):
        yield


@contextmanager
def listening(command, addresses, log, environment=None):
    """Runs a program, from when it listens on all those addresses."""
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environment or {}, stdout=output, stderr=output) as process,
    ):

        def listens(address):
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(address) == 0

        try:
            for address in addresses:
                eventually(lambda address=address: listens(address))
            yield
        finally:
            process.kill()


@contextmanager
def backend(name):
    """Yields its port. It answers with the name: in HTTP/1.1, in HTTP/2, and to a TLS greeting.

    In HTTP/1.1, the header `Received` has the path as it arrived.
    """

    class Handler(BaseHTTPRequestHandler):
        timeout = _SECONDS

        def handle(self):
            first = self.rfile.peek(1)[:1]
            if first == _HTTP2_PREFACE[:1]:
                _answer_in_http2(self.rfile, self.wfile, name)
            elif first == _TLS_HANDSHAKE:
                self.rfile.read(int.from_bytes(self.rfile.read(5)[3:]))
                self.wfile.write(name.encode())
            else:
                super().handle()

        def do_GET(self):
            self.wfile.write(
                f"HTTP/1.1 200 OK\r\nContent-Length: {len(name)}\r\nConnection: close\r\n"
                f"Received: {self.requestline.split()[1]}\r\n\r\n{name}".encode()
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _answer_in_http2(reader, writer, name):
    """As much of the protocol as a GRPCRoute's backend needs, for requests without a body."""
    data, headers, settings = 0, 1, 4
    end_stream, acknowledged, end_headers, status_200 = 1, 1, 4, b"\x88"

    def send(kind, flags, stream, payload=b""):
        writer.write(len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload)

    reader.read(len(_HTTP2_PREFACE))
    send(settings, 0, bytes(4))
    while frame := reader.read(9):
        reader.read(int.from_bytes(frame[:3]))
        kind, flags, stream = frame[3], frame[4], frame[5:]
        if kind == settings and not flags:
            send(settings, acknowledged, stream)
        elif kind == headers:
            send(headers, end_headers, stream, status_200)
            send(data, end_stream, stream, name.encode())


def connection(address):
    return closing(HTTPConnection(*address, timeout=_SECONDS))


def get(link, host, path="/"):
    """The name of the backend that answers on that connection, or else the status."""
    link.request("GET", path, headers={"Host": host})
    response = link.getresponse()
    body = response.read()
    return body.decode() if response.status == 200 else response.status


def over_http(address, host, path="/"):
    with connection(address) as link:
        return get(link, host, path)


def header(address, host, path, name):
    """That header of the answer, and the answer's body."""
    with connection(address) as link:
        link.request("GET", path, headers={"Host": host})
        response = link.getresponse()
        return response.getheader(name), response.read().decode()


def over_tls(address, host):
    """The name of the backend to which a TLS greeting for the host is passed through, or None.

    The greeting offers no cipher, so that Traefik's own answer is a quick alert.
    """

    def sized(width, data):
        return len(data).to_bytes(width) + data

    extensions = sized(2, bytes(2) + sized(2, sized(2, b"\0" + sized(2, host.encode()))))
    hello = b"\3\3" + bytes(32) + sized(1, b"") + sized(2, bytes(2)) + sized(1, b"\0") + extensions
    with socket.create_connection(address, timeout=_SECONDS) as link:
        link.sendall(_TLS_HANDSHAKE + b"\3\1" + sized(2, b"\1" + sized(3, hello)))
        try:
            answer = link.recv(256)
        except ConnectionResetError:
            return None
    return answer.decode() if answer.isalpha() else None
