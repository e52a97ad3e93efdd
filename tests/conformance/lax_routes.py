"""The lax webhook with the route rule too: Ingresses and HostnameClaims, with one chosen fault."""

from enum import Enum, auto

from tests.conformance import lax
from tests.conformance.lax import Denied
from tests.support.routes import INGRESS

CLAIM = "HostnameClaim"


class RouteFault(Enum):
    REFUSES_OWN_SECOND_ROUTE = auto()
    NAMES_THE_HOLDER = auto()
    COVERS_NEIGHBOURS = auto()
    ADMITS_BENEATH_A_WILDCARD = auto()
    ADMITS_ABOVE_A_NAME = auto()
    COVERS_ONE_LABEL = auto()
    ADMITS_HOSTLESS_RULES = auto()
    ADMITS_DEFAULT_BACKENDS = auto()
    IGNORES_CLAIMS = auto()
    OMITS_THE_CONTACT = auto()
    IGNORES_SHARING = auto()
    REMEMBERS_A_SHARE = auto()
    NEVER_READY = auto()
    STAYS_READY = auto()


class RouteWebhook(lax.Webhook):
    def validate(self, request):
        if request.get("subResource") != "status":
            return super().validate(request)
        ready = request["object"]["status"]["conditions"][0]["status"] == "True"
        if self.fault is (RouteFault.NEVER_READY if ready else RouteFault.STAYS_READY):
            raise Denied("no status")
        return None

    def _judge(self, key, spec):
        kind, where, _ = key
        if kind == CLAIM:
            if self.fault is RouteFault.REMEMBERS_A_SHARE:
                spec |= self._admitted.get(key, {})
            return self._claimed(where, spec["hostnames"][0])
        if kind != INGRESS:
            return super()._judge(key, spec)
        hosts = [rule.get("host") for rule in spec.get("rules", ())]
        if not hosts or not all(hosts):
            blind = (
                RouteFault.ADMITS_HOSTLESS_RULES if hosts else RouteFault.ADMITS_DEFAULT_BACKENDS
            )
            return None if self.fault is blind else "a catch-all (cause: catch-all)"
        return next(filter(None, (self._fault_of(key, host) for host in hosts)), None)

    def _fault_of(self, key, host):
        if self._claims_on(host):
            return self._claimed(key[1], host)
        for where, _, other in self._others(key):
            if where == key[1] and self.fault is not RouteFault.REFUSES_OWN_SECOND_ROUTE:
                continue
            for theirs in (rule.get("host", "") for rule in other.get("rules", ())):
                if cause := self._overlap(host, theirs):
                    told = where if self.fault is RouteFault.NAMES_THE_HOLDER else "another"
                    return f"{host} belongs to {told} (cause: {cause})"
        return None

    def _overlap(self, ours, theirs):
        if ours == theirs:
            return "taken"
        if self._covers(theirs, ours) and self.fault is not RouteFault.ADMITS_BENEATH_A_WILDCARD:
            return "covered"
        if self._covers(ours, theirs) and self.fault is not RouteFault.ADMITS_ABOVE_A_NAME:
            return "covers"
        return None

    def _covers(self, wildcard, name):
        if self.fault is RouteFault.COVERS_ONE_LABEL and name.count(".") != wildcard.count("."):
            return False
        if self.fault is RouteFault.COVERS_NEIGHBOURS and wildcard.startswith("*"):
            return name.endswith(wildcard.split(".", 2)[2])
        return wildcard.startswith("*") and name.endswith(wildcard[1:])

    def _claims_on(self, host):
        return [
            (where, spec)
            for (kind, where, _), spec in self._admitted.items()
            if kind == CLAIM and self.fault is not RouteFault.IGNORES_CLAIMS
            if self._overlap(host, spec["hostnames"][0]) in ("taken", "covered")
        ]

    def _claimed(self, writer, host):
        for where, spec in self._claims_on(host)[:1]:
            shared = spec.get("sharedWith", {}).get("namespaces", ())
            if writer == where or (
                writer in shared and self.fault is not RouteFault.IGNORES_SHARING
            ):
                return None
            contact = "" if self.fault is RouteFault.OMITS_THE_CONTACT else spec.get("contact")
            return f"{host} is claimed; {contact} (cause: claimed)"
        return None
