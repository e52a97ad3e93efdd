"""The webhooks and annotations of the chart's configurations. tests/chart holds the two alike."""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from claimkeeper.cluster.settings import Settings
from claimkeeper.rules.routes.claims import CLAIM_SOURCES, CLUSTER_CLAIMS
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES, STANDARD_KINDS
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.holding import CONSUMERS, DOMAINS
from claimkeeper.rules.takoform.tenancy import Tenancy


class MatchedWrite(NamedTuple):
    group: str
    version: str
    resource: str
    operation: str
    scope: str


class ExpectedWebhook(NamedTuple):
    id: str
    rule: str
    writes: tuple[MatchedWrite, ...]
    configuration: str = "validating"
    # Its path, without the first slash, where that is not its id.
    handler: str | None = None
    fails_open: bool = False
    # Whether it leaves out the route rule's exempt namespaces.
    exempts: bool = False
    # Whether it only warns while its rule does.
    may_warn: bool = True


def takoform_webhooks(tenancy: Tenancy) -> Iterator[ExpectedWebhook]:
    def namespaces(operation: str, *suffixes: str) -> tuple[MatchedWrite, ...]:
        return tuple(
            MatchedWrite("", "v1", f"namespaces{one}", operation, "Cluster") for one in suffixes
        )

    yield ExpectedWebhook("mutate-domain", "takoform", tuple(_writes(DOMAINS)), "mutating")
    yield ExpectedWebhook("validate-domain", "takoform", tuple(_writes(DOMAINS)))
    yield ExpectedWebhook("validate-consumer", "takoform", tuple(_writes(CONSUMERS)))
    if not tenancy.single:
        moves = namespaces("UPDATE", "", "/status", "/finalize")
        yield ExpectedWebhook("validate-namespace", "takoform", moves)
        yield ExpectedWebhook(
            "validate-new-namespace",
            "takoform",
            namespaces("CREATE", ""),
            handler="validate-namespace",
            fails_open=True,
        )


def route_webhooks(rule: RouteRule) -> Iterator[ExpectedWebhook]:
    ids = {source.key: "validate-route" for source in STANDARD_KINDS} | {
        INGRESSES.key: "validate-ingress"
    }
    ids |= {source.key: "validate-claim" for source in CLAIM_SOURCES}
    writes: dict[str, list[MatchedWrite]] = {}
    for key, source in rule.sources.items():
        writes.setdefault(ids.get(key, "validate-other-route"), []).extend(_writes(source))
    for id_, matched in writes.items():
        yield ExpectedWebhook(
            id_,
            "routes",
            tuple(matched),
            handler=f"{id_}/{rule.fingerprint}",
            exempts=id_ != "validate-claim",
            may_warn=id_ != "validate-claim",
        )


def settings_digests(settings: Settings) -> dict[str, str]:
    """By rule: what differs between replicas that would give a review different answers."""
    tenancy, rule = settings.tenancy, settings.route_rule
    switches = f"{tenancy.single} {settings.strict_references}".lower()
    return {
        "takoform": sha256(f"{tenancy.label} {switches}".encode()).hexdigest()[:12],
        "routes": f"{rule.fingerprint}-{rule.max_hostnames}",
    }


def _writes(source: Source) -> Iterator[MatchedWrite]:
    where = source.group, source.version or "*"
    scope = "Cluster" if source is CLUSTER_CLAIMS else "Namespaced"
    for operation in ("CREATE", "UPDATE"):
        yield MatchedWrite(*where, source.plural, operation, scope)
    if isinstance(source, RouteSource) and source.annotations:
        yield MatchedWrite(*where, f"{source.plural}/status", "UPDATE", scope)
