"""A client in a pod, whose token and CA change under it."""

import asyncio
from base64 import b64decode
from urllib.parse import urlsplit

import certifi
import pytest

from claimkeeper.kube import connection
from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ApiError, ClusterError
from tests.support import kubeconfigs

PATH = "/api/v1/namespaces/default"
PATIENCE = 0.2


@pytest.fixture
def mounted(api, tmp_path, monkeypatch):
    cluster, user = kubeconfigs.parts(api)
    (tmp_path / "ca.crt").write_bytes(b64decode(cluster["certificate-authority-data"]))
    (tmp_path / "token").write_text(user["token"])
    (tmp_path / "namespace").write_text("own")
    server = urlsplit(cluster["server"])
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("CLAIMKEEPER_SERVICE_ACCOUNT_DIR", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", server.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    monkeypatch.setattr(connection, "OUT_OF_CONTACT_SECONDS", PATIENCE)
    monkeypatch.setattr("claimkeeper.kube.connection._FRESH_SECONDS", 0)
    return tmp_path


async def fail(client):
    with pytest.raises(ClusterError):
        await client.call("GET", PATH)


def other_cas():
    return certifi.contents().encode()


@pytest.mark.parametrize(
    ("file", "wrong", "cause"),
    [("token", lambda: b"stale", "HTTP 401"), ("ca.crt", other_cas, "CERTIFICATE_VERIFY_FAILED")],
)
async def test_contact_is_lost_after_a_while_and_returns_with_the_file(mounted, file, wrong, cause):
    right = (mounted / file).read_bytes()
    (mounted / file).write_bytes(wrong())
    async with await Client.from_environment() as client:
        await fail(client)
        await asyncio.sleep(PATIENCE)
        assert client.out_of_contact() is None, "one failure proves nothing"
        await fail(client)
        assert cause in client.out_of_contact()

        (mounted / file).write_bytes(right)
        if file == "token":
            await fail(client)  # This 401 has the token read again.
        with pytest.raises(ApiError, match="404"):
            await client.call("GET", "/api/v1/namespaces/absent")
        assert client.out_of_contact() is None


async def test_a_ca_that_is_taken_out_is_no_longer_trusted(mounted):
    async with await Client.from_environment() as client:
        assert client.namespace == "own"
        await client.call("GET", PATH)
        (mounted / "ca.crt").write_bytes(other_cas())
        await fail(client)


async def test_a_half_written_or_missing_file_leaves_the_last_good_one_in_use(mounted):
    async with await Client.from_environment() as client:
        (mounted / "ca.crt").write_text("-----BEGIN CERT")
        assert await client.find(PATH)
        (mounted / "ca.crt").unlink()
        assert await client.find(PATH)


async def test_another_library_s_session_follows_a_rotated_token(mounted):
    right = (mounted / "token").read_text()
    (mounted / "token").write_text("stale")
    async with await Client.from_environment() as client, client.new_session() as session:
        (mounted / "token").write_text(right)
        for expected in (401, 200):
            async with session.get(client.configuration.host + PATH) as response:
                assert response.status == expected
