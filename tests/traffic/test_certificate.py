"""Pebble issues a certificate through Traefik, with the rule enforced and no namespace exempt.

cert-manager is not packaged. lego speaks ACME in its place, and the test writes the solver's route
as cert-manager's source does: in the Gateway's namespace, where its Certificate would be.
"""

import asyncio
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import pytest
from aiohttp import web
from cryptography import x509

from claimkeeper.sandbox.cluster import CHART, NAMESPACE, RELEASE
from tests.support import debian, routes
from tests.support.api import retried
from tests.support.hostname_claims import cause_in
from tests.support.routes import admit
from tests.support.servers import Server
from tests.support.traefik import listening
from tests.traffic.edge import edge, service
from tests.traffic.harmless import CHALLENGES, SOLVER_PORT, redirect, solver
from tests.traffic.ways import gateway_route

pytestmark = pytest.mark.integration

HOST, GATEWAYS = "www.shop.test", routes.GATEWAY["namespace"]
# On the sandbox's own loopback address.
_ACME_PORT, _DNS_PORT, _DNS_ADMIN_PORT = 14000, 8053, 8055


class BeforeValidation(Server):
    """Passes lego's calls to Pebble, but first hands each token that lego has written to `present`.

    cert-manager too asks for validation only once its solver answers. lego would not wait.
    """

    def __init__(self, box, webroot, present):
        super().__init__(box)
        self._folder, self._present, self._seen = webroot / CHALLENGES[1:], present, set()

    async def handle(self, request):
        for file in set(self._folder.glob("*")) - self._seen:
            self._seen.add(file)
            await asyncio.to_thread(self._present, file.name, file.read_text())
        url = f"https://{self.box.plane.host}:{_ACME_PORT}{request.path_qs}"
        trust = ssl.create_default_context(cafile=self.box.plane.certificate)
        sent = {"data": await request.read(), "headers": request.headers}
        async with (
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust)) as session,
            session.request(request.method, url, allow_redirects=False, **sent) as real,
        ):
            headers = [one for one in real.headers.items() if one[0] != "Transfer-Encoding"]
            return web.Response(status=real.status, headers=headers, body=await real.read())


@contextmanager
def pebble(box, programs, folder, address):
    """Its only DNS server gives `address` for every name, so it calls nothing else."""
    here = box.plane.host
    dns = [programs / "pebble-challtestsrv", f"-dns01={here}:{_DNS_PORT}"]
    dns += [f"-management={here}:{_DNS_ADMIN_PORT}", "-http01=", "-https01=", "-tlsalpn01="]
    dns += [f"-defaultIPv4={address[0]}", "-defaultIPv6="]
    settings = {
        "listenAddress": f"{here}:{_ACME_PORT}",
        "certificate": str(box.plane.certificate),
        "privateKey": str(box.plane.key),
        "httpPort": address[1],
    }
    (file := folder / "pebble.json").write_text(json.dumps({"pebble": settings}))
    acme = [programs / "pebble", f"-config={file}", f"-dnsserver={here}:{_DNS_PORT}"]
    environment = {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
    with (
        listening(dns, [(here, _DNS_PORT)], folder / "dns.log"),
        listening(acme, [(here, _ACME_PORT)], folder / "pebble.log", environment),
    ):
        yield


@contextmanager
def file_server(folder):
    """Does the work of the solver's Pod. Yields its port."""
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def order(start_sandbox, tmp_path_factory):
    """Orders a certificate for shop's host, with the solver in a namespace.

    Gives the API server's answer to the solver's route, lego's output, and the names certified.
    """
    programs = debian.unpacked("pebble", "pebble", "lego") / "usr/bin"
    folder = tmp_path_factory.mktemp("certificate")
    with (
        start_sandbox() as (box, api),
        edge(api, folder) as front,
        pebble(box, programs, folder, front.addresses["web"]),
    ):
        box.install("routes.mode=enforce", "replicas=1", wait=False)
        # `--set` cannot write an empty list.
        none_exempt = "--reuse-values", "--set-json=routes.exemptNamespaces=[]"
        box.run("helm", "upgrade", RELEASE, CHART, f"-n={NAMESPACE}", *none_exempt)
        box.wait_until_admitting()
        shops = gateway_route(routes.HTTP_ROUTE, "shop", "web", HOST)
        admit(api, shops, redirect(GATEWAYS, routes.GATEWAY["name"]))
        front.wait_for("shop", HOST)
        front.wait_for(301, "unrouted.test")

        def run(namespace):
            (home := folder / namespace).mkdir()
            replies = []

            def present(token, proof):
                route = solver(namespace, HOST, token, "solver", SOLVER_PORT)
                replies.append(retried(lambda: api.create(route)))
                if replies[-1].ok:
                    front.wait_for(proof, HOST, CHALLENGES + token)

            with file_server(home) as port, BeforeValidation(box, home, present) as acme:
                api.store(*service(namespace, "solver", SOLVER_PORT, port))
                command = [programs / "lego", f"--server=https://{box.plane.host}:{acme.port}/dir"]
                command += ["--accept-tos", f"--email={namespace}@shop.test", f"--domains={HOST}"]
                command += [f"--path={home}/lego", "--http", f"--http.webroot={home}", "run"]
                trust = {"LEGO_CA_CERTIFICATES": str(box.plane.certificate)}
                lego = subprocess.run(
                    command, env=trust, capture_output=True, text=True, timeout=180
                )
            assert len(replies) == 1, lego.stderr
            assert front.answer(HOST) == "shop"
            return replies[0], lego.stderr, certified(home / f"lego/certificates/{HOST}.crt")

        yield run


def certified(file):
    if not file.exists():
        return []
    extensions = x509.load_pem_x509_certificates(file.read_bytes())[0].extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return names.get_values_for_type(x509.DNSName)


def test_the_shared_gateways_solver_is_admitted_and_the_certificate_is_issued(order):
    reply, output, names = order(GATEWAYS)
    assert (reply.code, reply.warnings) == (201, []), reply.message
    assert names == [HOST], output


def test_a_rivals_solver_is_refused_and_it_gets_no_certificate(order):
    reply, output, names = order("rival")
    assert cause_in(reply.refusal()) == "taken"
    # Pebble reached the holder's backend, which answers with its own name.
    assert "urn:ietf:params:acme:error:unauthorized" in output
    assert ('"shop"' in output, names) == (True, [])
