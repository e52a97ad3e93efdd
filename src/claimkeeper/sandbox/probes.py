"""Dry runs that show whether the API server reaches the installed webhooks, in their modes."""

from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES
from claimkeeper.rules.routes.rule import MAX_ADDED
from claimkeeper.rules.takoform.kinds import API_VERSION, Kind
from claimkeeper.rules.wording import REFUSAL_PREFIX

_VALIDATING = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
_STOCK_NAMESPACES = ("default", "kube-public", "kube-node-lease", "kube-system")
_LIMITS = (
    "maxBatchSize",
    "maxBatchTimeoutSeconds",
    "maxConcurrency",
    "maxRetries",
    "retryDelaySeconds",
)


async def answered(client: Client, namespace: str, name: str) -> bool:
    """Whether claimkeeper refuses a bad write for each rule, or warns of it in warn mode."""
    if (configuration := await client.find(f"{_VALIDATING}/{name}")) is None:
        return False
    for webhook in configuration["webhooks"]:
        warns = webhook["clientConfig"].get("service", {}).get("path", "").startswith("/warn/")
        if "rules" not in webhook or (write := _bad_write(webhook, namespace, warns)) is None:
            continue
        path, body = write
        body["metadata"] = {"name": "probe"}
        try:
            async with client.open("POST", path, body, params={"dryRun": "All"}) as response:
                if not (warns and "Warning" in response.headers):
                    return False
        except ApiError as error:
            # A limit is enforced in both modes.
            if REFUSAL_PREFIX not in error.message or (warns and "limit)" not in error.message):
                return False
    return True


def _bad_write(webhook: Json, namespace: str, warns: bool) -> tuple[str, Json] | None:
    """A path and a body that need nothing stored. None for a webhook that needs no probe."""
    worker = {"apiVersion": API_VERSION, "kind": Kind.WORKER, "name": "probe"}
    queue = worker | {"kind": Kind.QUEUE}
    spec: Json
    match webhook["name"].partition(".")[0]:
        case "validate-domain":
            # The mutating webhook refuses "*". Where it only warns, the schema would refuse it.
            kind, spec = Kind.DOMAIN, {"hostname": "probe.invalid" if warns else "*"}
        case "validate-consumer":
            kind, spec = Kind.CONSUMER, {"queue": queue, "deadLetterQueue": queue}
            spec |= dict.fromkeys(_LIMITS, 1)
        case "validate-ingress":
            return _too_many_hostnames(webhook)
        case _:
            return None
    body = {"apiVersion": API_VERSION, "kind": kind, "spec": spec | {"worker": worker}}
    return kind.path(namespace), body


def _too_many_hostnames(webhook: Json) -> tuple[str, Json] | None:
    exempt = webhook["namespaceSelector"]["matchExpressions"][0]["values"]
    judged = [one for one in _STOCK_NAMESPACES if one not in exempt]
    rules = [{"host": f"probe-{number}.invalid"} for number in range(MAX_ADDED + 1)]
    return (INGRESSES.path("v1", judged[0]), {"spec": {"rules": rules}}) if judged else None
