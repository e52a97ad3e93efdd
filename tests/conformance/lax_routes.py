"""The lax webhook with the route rule too: Ingresses and HostnameClaims, with one chosen fault."""

from enum import Enum, auto

from tests.conformance import lax
from tests.conformance.lax import Denied
from tests.support.hostname_claims import CLAIMS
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
    IGNORES_TLS = auto()
    ADMITS_SINGLE_LABELS = auto()
    KNOWS_NO_SUFFIX_LIST = auto()
    MEMBERS_SHARE_A_ZONE = auto()
    NEEDS_NO_CONSENT = auto()
    OMITS_THE_LINE = auto()
    BORROWER_BLOCKS_LENDER = auto()
    LENDS_THE_WHOLE_HOST = auto()
    BORROWER_HOLDS_THE_HOST = auto()
    LENDS_NOTHING = auto()
    OFFERS_ANY_NAME = auto()
    OWN_NAME_BY_SUFFIX = auto()


class RouteWebhook(lax.Webhook):
    def validate(self, request):
        if request.get("subResource") != "status":
            return super().validate(request)
        ready = request["object"]["status"]["conditions"][0]["status"] == "True"
        if self.fault is (RouteFault.NEVER_READY if ready else RouteFault.STAYS_READY):
            raise Denied("no status")
        return None

    def _remembered(self, body):
        named = body["metadata"].get("annotations", {}).get(CLAIMS)
        return body["spec"] | ({"named": named} if named else {})

    def _judge(self, key, spec):
        kind = key[0]
        if kind == CLAIM:
            if self.fault is RouteFault.REMEMBERS_A_SHARE:
                spec |= self._admitted.get(key, {})
            host = spec["hostnames"][0]
            routed = self.fault is RouteFault.BORROWER_BLOCKS_LENDER and self._first(key, host)
            return routed or self._on_suffix(host) or self._claimed(key, spec, host)
        if kind != INGRESS:
            return super()._judge(key, spec)
        hosts = [rule.get("host") for rule in spec.get("rules", ())]
        if not hosts or not all(hosts):
            blind = (
                RouteFault.ADMITS_HOSTLESS_RULES if hosts else RouteFault.ADMITS_DEFAULT_BACKENDS
            )
            return None if self.fault is blind else "a catch-all (cause: catch-all)"
        for tls in () if self.fault is RouteFault.IGNORES_TLS else spec.get("tls", ()):
            hosts += [host for host in tls["hosts"] if "*" not in host]
        return next(filter(None, (self._fault_of(key, spec, host) for host in hosts)), None)

    def _fault_of(self, key, spec, host):
        if refusal := self._on_suffix(host) or self._claimed(key, spec, host):
            return refusal
        for _, _, claim in self._claims_on(host)[:1]:
            if claim["hostnames"] == [host] or self.fault is RouteFault.MEMBERS_SHARE_A_ZONE:
                return None
        return self._first(key, host)

    def _on_suffix(self, host):
        single = host.count(".") == 1 and self.fault is not RouteFault.ADMITS_SINGLE_LABELS
        listed = host == "*.gov.ac" and self.fault is not RouteFault.KNOWS_NO_SUFFIX_LIST
        is_public = host.startswith("*.") and (single or listed)
        return f"{host} is too wide (cause: public-suffix)" if is_public else None

    def _first(self, key, host):
        for where, _, other in self._others((INGRESS, *key[1:])):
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
            (where, name, spec)
            for (kind, where, name), spec in self._admitted.items()
            if kind == CLAIM and self.fault is not RouteFault.IGNORES_CLAIMS
            if self._overlap(host, spec["hostnames"][0]) in ("taken", "covered")
        ]

    def _claimed(self, key, spec, host):
        writer = key[1]
        for where, name, claim in self._claims_on(host)[:1]:
            if writer == where:
                return None
            lent = [one["prefix"] for one in claim.get("paths", ()) if _has(one, writer)]
            if self.fault is RouteFault.LENDS_NOTHING:
                lent = []
            if not lent and not self._admits(claim, writer, host):
                contact = "" if self.fault is RouteFault.OMITS_THE_CONTACT else claim.get("contact")
                return f"{host} is claimed; {contact} (cause: claimed)"
            lender = f"{where}/{name}"
            if spec.get("named") != lender and self.fault is not RouteFault.NEEDS_NO_CONSENT:
                line = "" if self.fault is RouteFault.OMITS_THE_LINE else f"{CLAIMS}: {lender}"
                return f"{host} is offered; {line} (cause: consent)"
            if lent and not self._is_within(key, spec, tuple(lent)):
                return f"{host} is lent in part (cause: path)"
        return None

    def _admits(self, claim, writer, host):
        if _has(claim, writer):
            return self.fault is not RouteFault.IGNORES_SHARING
        if not _has(claim, writer, "openTo"):
            return False
        dot = "" if self.fault is RouteFault.OWN_NAME_BY_SUFFIX else "."
        is_own = f".{host}".endswith(dot + writer + claim["hostnames"][0][1:])
        return is_own or self.fault is RouteFault.OFFERS_ANY_NAME

    def _is_within(self, key, spec, prefixes):
        if self.fault is RouteFault.BORROWER_HOLDS_THE_HOST and key in self._admitted:
            return True
        path = spec["rules"][0]["http"]["paths"][0]["path"]
        return path.startswith(prefixes) or self.fault is RouteFault.LENDS_THE_WHOLE_HOST


def _has(terms, namespace, audience="sharedWith"):
    return namespace in terms.get(audience, {}).get("namespaces", ())
