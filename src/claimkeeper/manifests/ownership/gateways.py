"""Points out a Gateway that other namespaces attach to, if its own namespace is not exempt.

cert-manager makes its HTTP-01 solver route beside the Certificate, which for a shared Gateway is in
the Gateway's namespace. So the route rule refuses it, but only when a certificate is next due.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from claimkeeper.cluster.discovery import served_version
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.manifests.fields import dig
from claimkeeper.manifests.findings import CLUSTER, Finding, Identity, Rule, Severity, some_of
from claimkeeper.rules.routes.kinds.catalogue import GATEWAY_GROUP
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.sources import Source
from claimkeeper.rules.wording import quoted

_GATEWAYS = Source(GATEWAY_GROUP, "Gateway", "gateways", None)


class Attachments:
    def __init__(self) -> None:
        # By a Gateway's namespace and name, the other namespaces whose routes name it.
        self._guests: dict[tuple[str, str], set[str]] = defaultdict(set)

    def read(self, route: Json) -> None:
        home = route["metadata"]["namespace"]
        for parent in _maps(dig(route, "spec", "parentRefs")):
            kind = parent.get("group", GATEWAY_GROUP), parent.get("kind", _GATEWAYS.kind)
            namespace, name = str(parent.get("namespace") or home), str(parent.get("name"))
            if kind == (GATEWAY_GROUP, _GATEWAYS.kind) and namespace != home:
                self._guests[namespace, name].add(home)

    async def findings(self, client: Client, rule: RouteRule) -> list[Finding]:
        shared = {
            gateway: guests
            for gateway, named in self._guests.items()
            if gateway[0] not in rule.exempt and (guests := named - rule.exempt)
        }
        if not shared or not (version := await served_version(client, _GATEWAYS)):
            return []
        try:
            admitting = [
                (body["metadata"]["namespace"], body["metadata"]["name"])
                async for body in client.stream(_GATEWAYS.path(version))
                if _admits_guests(body)
            ]
        except ApiError as error:
            if error.code != 403:
                raise
            admitting = list(shared)  # The routes' word is all there is.
        return [_finding(*one, shared[one]) for one in admitting if one in shared]


def _admits_guests(gateway: Json) -> bool:
    listeners = _maps(dig(gateway, "spec", "listeners"))
    allowed = (dig(one, "allowedRoutes", "namespaces", "from") for one in listeners)
    return any(one in ("All", "Selector") for one in allowed)


def _maps(items: Any) -> Iterator[Json]:
    return (one for one in (items if isinstance(items, list) else ()) if isinstance(one, dict))


def _finding(namespace: str, name: str, guests: set[str]) -> Finding:
    message = (
        f"routes of other namespaces attach to it ({some_of(guests)}), and its namespace is not "
        "exempt, so cert-manager's HTTP-01 solver for their hostnames would be refused here and "
        f"certificates would not renew; add {quoted(namespace)} to routes.exemptNamespaces if only "
        "administrators write there"
    )
    about = Identity(_GATEWAYS.kind, namespace, name)
    return Finding(Severity.WARNING, Rule.GATEWAY, CLUSTER, message, about)
