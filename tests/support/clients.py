"""claimkeeper's own client, as a test's administrator."""

from contextlib import asynccontextmanager
from pathlib import Path

from claimkeeper.kube.client import Client


@asynccontextmanager
async def client_of(api):
    async with await Client.from_kubeconfig(Path(api.environment["KUBECONFIG"])) as client:
        yield client
