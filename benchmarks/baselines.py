"""The webhooks that claimkeeper is compared with, as one stock kopf operator.

Each baseline has a twin of the WorkerCustomDomain CRD in a group of its own, so that all of them
and claimkeeper can stay installed on one control plane and take turns. Ingresses can have no twin,
so their baseline runs on a control plane without claimkeeper.
"""

import logging
import sys
from typing import Any

import kopf
import uvloop

from claimkeeper.kube.client import Client
from claimkeeper.rules.takoform.kinds import VERSION, Kind
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL

NO_WEBHOOK, DO_NOTHING, LISTING = "no webhook", "do-nothing pair", "list on each request"
ONE_WEBHOOK = "do-nothing webhook"
GROUPS = {
    NO_WEBHOOK: "none.bench.example.com",
    DO_NOTHING: "nothing.bench.example.com",
    LISTING: "listing.bench.example.com",
}
_INGRESSES = ("networking.k8s.io", "v1", "ingresses")
# Path, type and resource of each webhook.
DOMAIN_WEBHOOKS = (
    ("mutate", "Mutating", (GROUPS[DO_NOTHING], VERSION, Kind.DOMAIN.plural)),
    ("validate", "Validating", (GROUPS[DO_NOTHING], VERSION, Kind.DOMAIN.plural)),
    ("list", "Validating", (GROUPS[LISTING], VERSION, Kind.DOMAIN.plural)),
)
INGRESS_WEBHOOKS = (("ingress", "Validating", _INGRESSES),)


async def serve(host: str, port: int, certificate: str, key: str) -> None:
    async with await Client.from_kubeconfig() as client:

        @kopf.on.mutate(GROUPS[DO_NOTHING], VERSION, Kind.DOMAIN.plural, id="mutate")
        @kopf.on.validate(GROUPS[DO_NOTHING], VERSION, Kind.DOMAIN.plural, id="validate")
        @kopf.on.validate(*_INGRESSES, id="ingress")
        async def do_nothing(**_: Any) -> None:
            pass

        @kopf.on.validate(GROUPS[LISTING], VERSION, Kind.DOMAIN.plural, id="list")
        async def list_the_tenant(spec: kopf.Spec, labels: Any, **_: Any) -> None:
            selector = f"{DEFAULT_TENANT_LABEL}={labels[DEFAULT_TENANT_LABEL]}"
            listed = await client.call(
                "GET", Kind.DOMAIN.path(), params={"labelSelector": selector}
            )
            if any(item["spec"]["hostname"] == spec["hostname"] for item in listed["items"]):
                raise kopf.AdmissionError("taken", code=400)

        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.admission.server = kopf.WebhookServer(
            addr=host, port=port, certfile=certificate, pkeyfile=key
        )
        await kopf.operator(settings=settings, standalone=True, clusterwide=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    uvloop.run(serve(sys.argv[1], int(sys.argv[2]), *sys.argv[3:5]))
