"""The webhooks that claimkeeper is compared with, as one stock kopf operator.

Each baseline has a twin of the WorkerCustomDomain CRD in a group of its own, so that all of them
and claimkeeper can stay installed on one control plane. Ingresses can have no twin, so their
baselines run on a control plane without claimkeeper, and a label says which one is called.
"""

import asyncio
import logging
import secrets
import sys
from typing import Any, NamedTuple

import kopf
import uvloop

from claimkeeper.kube.client import Client, Json, leases_path
from claimkeeper.rules.takoform.kinds import VERSION, Kind

# The floor does what any webhook must do to admit only one of two racing writes, and no more.
NO_WEBHOOK, DO_NOTHING, FLOOR = "no webhook", "do-nothing", "floor"
SERVERS = (NO_WEBHOOK, DO_NOTHING, FLOOR)
GROUPS = {server: f"{server.replace(' ', '-')}.bench.example.com" for server in SERVERS}
# On an Ingress. Its value is one of `GROUPS`.
LABEL = "bench.example.com/server"
_INGRESSES = ("networking.k8s.io", "v1", "ingresses")
_LEASES = leases_path("default")


class Hook(NamedTuple):
    path: str
    type: str
    server: str
    resource: tuple[str, str, str]


def _twin(server: str) -> tuple[str, str, str]:
    return GROUPS[server], VERSION, Kind.DOMAIN.plural


DOMAIN_HOOKS = (
    Hook("mutate", "Mutating", DO_NOTHING, _twin(DO_NOTHING)),
    Hook("validate", "Validating", DO_NOTHING, _twin(DO_NOTHING)),
    Hook("mutate-floor", "Mutating", FLOOR, _twin(FLOOR)),
    Hook("validate-floor", "Validating", FLOOR, _twin(FLOOR)),
)
INGRESS_HOOKS = (
    Hook("ingress", "Validating", DO_NOTHING, _INGRESSES),
    Hook("ingress-floor", "Validating", FLOOR, _INGRESSES),
)


class _Lease:
    """Each write is one compare-and-swap, as small as one can be."""

    def __init__(self, client: Client, stored: Json) -> None:
        self._client, self._stored, self._lock = client, stored, asyncio.Lock()

    async def write(self) -> None:
        async with self._lock:
            # A write that changed nothing would not reach etcd.
            changes = {"annotations": {"nonce": secrets.token_hex(8)}, "managedFields": [{}]}
            lease = self._stored | {"metadata": self._stored["metadata"] | changes}
            self._stored = await self._client.call("PUT", f"{_LEASES}/floor", lease)


async def serve(host: str, port: int, certificate: str, key: str) -> None:
    async with await Client.from_kubeconfig() as client:
        lease = _Lease(client, await client.call("POST", _LEASES, {"metadata": {"name": "floor"}}))

        @kopf.on.mutate(*_twin(DO_NOTHING), id="mutate")
        @kopf.on.validate(*_twin(DO_NOTHING), id="validate")
        @kopf.on.mutate(*_twin(FLOOR), id="mutate-floor")
        @kopf.on.validate(*_INGRESSES, id="ingress")
        async def do_nothing(**_: Any) -> None:
            pass

        @kopf.on.validate(*_INGRESSES, id="ingress-floor")
        async def write(**_: Any) -> None:
            await lease.write()

        @kopf.on.validate(*_twin(FLOOR), id="validate-floor")
        async def write_and_read_the_tenant(namespace: str | None, **_: Any) -> None:
            await asyncio.gather(lease.write(), client.find(f"/api/v1/namespaces/{namespace}"))

        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.admission.server = kopf.WebhookServer(
            addr=host, port=port, certfile=certificate, pkeyfile=key
        )
        await kopf.operator(settings=settings, standalone=True, clusterwide=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    uvloop.run(serve(sys.argv[1], int(sys.argv[2]), *sys.argv[3:5]))
