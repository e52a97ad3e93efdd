"""A kubeconfig means to claimkeeper what it means to kubectl."""

import asyncio
import json
import os
import ssl
from base64 import b64decode, b64encode
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ClusterError
from claimkeeper.kube.kubeconfig import proxy_for, read_context
from claimkeeper.webhook.authority import Pair
from claimkeeper.webhook.tls import pem_of
from tests.support import kubeconfigs

EXEC_VERSION = "client.authentication.k8s.io/v1"
# Reading a kubeconfig connects to nothing.
UNUSED = {"server": "https://127.0.0.1:1"}


@pytest.fixture(autouse=True)
def no_proxy_of_the_machine(monkeypatch):
    for name in ("https_proxy", "http_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture(scope="module")
def admin(api):
    return kubeconfigs.parts(api)


@pytest.fixture
def write(tmp_path):
    return lambda *parts, **context: kubeconfigs.write(tmp_path / "config", *parts, **context)


async def identity(file):
    async with await Client.from_environment(kubeconfig=file) as client:
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        return (await client.call("POST", path, {}))["status"]["userInfo"]


def kubectl_identity(api, file):
    done = api.run("kubectl", f"--kubeconfig={file}", "auth", "whoami", "-o=json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["status"]["userInfo"]


async def test_it_impersonates_as_kubectl_does(api, admin, write):
    cluster, user = admin
    others = {
        "as-uid": "7",
        "as-groups": ["web", "ops"],
        "as-user-extra": {"example.com/scopes": ["a", "b"]},
    }
    file = write(cluster, user | others | {"as": "ada"})
    found = await identity(file)
    assert found == kubectl_identity(api, file)
    assert (found["username"], found["groups"][:2]) == ("ada", ["web", "ops"])
    with pytest.raises(ClusterError, match="without `as`"):
        await identity(write(cluster, user | others))


async def test_files_are_found_beside_the_kubeconfig(api, admin, write, tmp_path):
    cluster, user = admin
    (tmp_path / "ca.crt").write_bytes(b64decode(cluster["certificate-authority-data"]))
    (tmp_path / "token").write_text(user["token"] + "\n")
    beside = {"server": cluster["server"], "certificate-authority": "ca.crt"}
    file = write(beside, {"tokenFile": "token"})
    assert await identity(file) == kubectl_identity(api, file)


@pytest.mark.parametrize("in_file", ["the token", "nothing", "no file"])
async def test_a_token_file_comes_before_a_token(api, admin, write, tmp_path, in_file):
    cluster, user = admin
    if in_file != "no file":
        (tmp_path / "token").write_text(user["token"] if in_file == "the token" else "\n")
    inline = "expired" if in_file == "the token" else user["token"]
    file = write(cluster, {"token": inline, "tokenFile": "token"})
    if in_file == "no file":
        # kubectl refuses such a kubeconfig. Here the token that works is used.
        assert (await identity(file))["username"]
    else:
        assert await identity(file) == kubectl_identity(api, file)


async def test_no_credential_is_sent_without_tls(api, write):
    sent = {}

    async def answer(request):
        sent[request.headers["User-Agent"].partition("/")[0]] = request.headers.get("Authorization")
        return web.json_response({})

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        file = write({"server": f"http://127.0.0.1:{runner.addresses[0][1]}"}, {"token": "secret"})
        await asyncio.to_thread(api.run, "kubectl", f"--kubeconfig={file}", "get", "--raw=/")
        async with await Client.from_kubeconfig(file) as client:
            await client.call("GET", "/")
    finally:
        await runner.cleanup()
    assert sent == {"kubectl": None, "claimkeeper": None}


def test_the_first_of_several_files_chooses_the_context(api, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    for name in ("first", "second"):
        kubeconfigs.write(tmp_path / name, UNUSED, {}, name, namespace=name)
    files = os.pathsep.join(str(tmp_path / name) for name in ("absent", "empty", "first", "second"))
    monkeypatch.setenv("KUBECONFIG", files)
    current = api.run("env", f"KUBECONFIG={files}", "kubectl", "config", "current-context").stdout
    assert read_context().namespace == current.strip() == "first"
    assert read_context(name="second").namespace == "second"
    assert read_context(tmp_path / "second").namespace == "second"
    with pytest.raises(ClusterError, match=r'no context "third"; .* one of: first, second$'):
        read_context(name="third")


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "No such file or directory; give --kubeconfig"),
        ("", "it has no contexts"),
        ("token: secret: x", "it is not YAML at line 1;"),
        ("- a list", "does not have a kubeconfig's fields"),
        ("contexts: [{name: a, context: {cluster: b}}]", "no current context; give --context"),
        ("{current-context: a, contexts: [{name: a, context: {}}]}", "no cluster that has a"),
    ],
)
def test_a_broken_kubeconfig_is_named_with_its_fault(tmp_path, content, says):
    if content is not None:
        (tmp_path / "config").write_text(content)
    with pytest.raises(ClusterError) as failure:
        read_context(tmp_path / "config")
    assert says in str(failure.value)
    assert "secret" not in str(failure.value).replace(str(tmp_path), "")


def plugin(folder, script, **settings):
    """A user whose credential plugin is this shell script, beside the kubeconfig."""
    (folder / "plugin").write_text(f"#!/bin/sh\ncd {folder}\n{script}\n")
    (folder / "plugin").chmod(0o700)
    fixed = {"apiVersion": EXEC_VERSION, "command": "./plugin", "interactiveMode": "Never"}
    return {"exec": fixed | settings}


def printing(**status):
    credential = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
    return f"printf %s '{json.dumps(credential)}'"


async def test_a_plugin_gets_what_kubectl_gives_it(api, admin, write, tmp_path):
    cluster, user = admin
    script = f"echo $1 $TEAM $KUBERNETES_EXEC_INFO >> calls; {printing(token=user['token'])}"
    given = {"args": ["x"], "env": [{"name": "TEAM", "value": "web"}], "provideClusterInfo": True}
    file = write(cluster, plugin(tmp_path, script, **given))
    assert await identity(file) == kubectl_identity(api, file)
    ours, theirs = (line.split(" ", 2) for line in (tmp_path / "calls").read_text().splitlines())
    assert ours[:2] == theirs[:2] == ["x", "web"]
    expected = json.loads(theirs[2])
    assert expected["spec"]["cluster"].pop("config") is None
    assert json.loads(ours[2]) == expected


@pytest.mark.parametrize(("hours", "again"), [(1, False), (-1, True)])
async def test_a_plugin_runs_again_once_its_token_expires(
    write, tmp_path, monkeypatch, hours, again
):
    monkeypatch.setattr("claimkeeper.kube.connection._FRESH_SECONDS", 0)
    expiry = f"{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"
    file = write(UNUSED, plugin(tmp_path, printing(token="old", expirationTimestamp=expiry)))
    async with await Client.from_kubeconfig(file) as client:
        plugin(tmp_path, printing(token="new"))
        assert await client.authorization() == ("Bearer new" if again else "Bearer old")


@pytest.mark.parametrize(
    ("script", "settings", "says"),
    [
        ("echo session expired >&2; exit 3", {}, "failed with exit code 3; log in again"),
        ("echo welcome", {}, "printed no ExecCredential"),
        (printing(), {}, "printed no ExecCredential"),
        (printing(token=""), {}, "printed no ExecCredential"),
        ("", {"command": "./absent", "installHint": "brew install\nit"}, "; brew install it"),
    ],
)
async def test_a_failing_plugin_is_an_error(write, tmp_path, capfd, script, settings, says):
    with pytest.raises(ClusterError, match="the kubeconfig's credential plugin") as failure:
        await Client.from_kubeconfig(write(UNUSED, plugin(tmp_path, script, **settings)))
    assert says in str(failure.value)
    assert ("session expired" in capfd.readouterr().err) == ("session expired" in script)


def issue(name, issuer=None):
    """Without the key identifiers that Python 3.13 insists on, like an older EKS cluster's."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(name)
    signer = (issuer.certificate.subject, issuer.key) if issuer else (subject, key)
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = (
        x509.CertificateBuilder(signer[0], subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
    )
    return Pair(builder.sign(signer[1], hashes.SHA256()), key)


async def test_an_old_ca_is_accepted_and_a_plugin_s_certificate_is_used(
    write, tmp_path, monkeypatch
):
    lenient = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    authority = issue("CN=ca")
    (tmp_path / "server.pem").write_bytes(issue("CN=server", authority).to_pem())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    tls.load_verify_locations(cadata=pem_of(authority.certificate).decode())
    tls.verify_mode = ssl.CERT_REQUIRED
    pem = issue("CN=ada", authority).to_pem().decode()
    user = plugin(tmp_path, printing(clientCertificateData=pem, clientKeyData=pem))

    async def answer(request):
        return web.json_response(dict(request.get_extra_info("peercert")["subject"][0]))

    async def call(trusted):
        cluster = {
            "server": f"https://127.0.0.1:{runner.addresses[0][1]}",
            "certificate-authority-data": b64encode(pem_of(trusted.certificate)).decode(),
        }
        async with await Client.from_kubeconfig(write(cluster, user)) as client:
            return await client.call("GET", "/")

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        assert await call(authority) == {"commonName": "ada"}
        with pytest.raises(ClusterError, match="CERTIFICATE_VERIFY_FAILED"):
            await call(issue("CN=ca"))
    finally:
        await runner.cleanup()


@asynccontextmanager
async def proxy_to(server, requests):
    """The address of a proxy that leads to this server whatever it is asked for."""
    tunnels = []

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append(asyncio.current_task())
        requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection(server.hostname, server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as listener:
        yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        await asyncio.gather(*tunnels)


async def test_it_goes_through_the_proxy_of_the_environment(admin, write, monkeypatch):
    cluster, user = admin
    server, requests = urlsplit(cluster["server"]), []
    named = cluster | {"server": "https://api.invalid", "tls-server-name": server.hostname}
    async with proxy_to(server, requests) as address:
        monkeypatch.setenv("HTTPS_PROXY", f"http://ada:pass@{address}")
        assert await identity(write(named, user)) == await identity(write(cluster, user))
    (request,) = requests  # As with kubectl, a server on loopback is reached directly.
    assert request.startswith("CONNECT api.invalid:443 ")
    assert b64encode(b"ada:pass").decode() in request
    assert user["token"] not in request


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("api.example.com", "", False),
        ("api.example.com", "a.invalid, *", True),
        ("api.example.com", "example.com", True),
        ("api.example.com", "a.invalid, .Example.com", True),
        ("api.example.com", "*.example.com", True),
        ("api.example.com", "ample.com", False),
        ("api.example.com:6443", "api.example.com:6443", True),
        ("api.example.com", "api.example.com:6443", False),
        ("api.example.com/clusters/a", "api.example.com:443", True),
        ("192.0.2.7:6443", "192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.7", True),
        ("192.0.2.7", "192.0.2.128/25,2001:db8::/32", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("localhost:6443", "", True),
        ("[::1]:6443", "", True),
    ],
)
def test_no_proxy_is_honoured_unless_the_cluster_names_a_proxy(
    monkeypatch, server, no_proxy, direct
):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(f"https://{server}") == (None if direct else "http://proxy.invalid:3128")
    assert proxy_for(f"https://{server}", "http://own.invalid") == "http://own.invalid"


def test_a_socks_proxy_is_an_error_and_is_not_bypassed():
    with pytest.raises(ClusterError, match="a socks5 proxy is not supported"):
        proxy_for("https://api.example.com", "socks5://proxy.invalid")
