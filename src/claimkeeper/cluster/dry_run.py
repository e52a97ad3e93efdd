"""Asks the webhook, for a user who may write in a namespace but not read the others.

A server dry run stores and reserves nothing, and tells the user only what a real write would.
"""

import re
from ast import literal_eval
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from claimkeeper.kube.client import Client, Json, warnings_in
from claimkeeper.kube.connection import ApiError
from claimkeeper.rules import wording
from claimkeeper.rules.facts import NO_DETAILS, Details
from claimkeeper.rules.routes.asking import read_route
from claimkeeper.rules.routes.claims import CLAIM_VERSION, CLAIMS_ANNOTATION, HOSTNAME_CLAIMS
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES
from claimkeeper.rules.routes.kinds.harmless import SOLVER_LABEL
from claimkeeper.rules.routes.messages import cause_of, without_cause
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rule import MAX_ADDED
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.holding import DOMAINS
from claimkeeper.rules.takoform.kinds import API_VERSION, VERSION, Kind
from claimkeeper.rules.wording import REFUSAL_PREFIX

_WEBHOOKS = '.claimkeeper.takoform.com" denied the request: '
_OWN_NAME = "claimkeeper-dry-run"
_OTHER_HOST = f"{_OWN_NAME}.invalid"
_OLDER_RULE = (
    "the installed claimkeeper seems to judge by the laxer rule of 0.3.0, so it cannot vouch for "
    "wildcards or claims; ask someone who may list every route to run this"
)
_CONSENT = re.compile(rf"{re.escape(CLAIMS_ANNOTATION)}: ([a-z0-9./,-]+)")
# In warn mode every answer but an admission is a warning.
_WOULD_REFUSE = "would be refused: "
# As `wording.quoted` writes it, which is a Python literal.
_ESCAPE = r'\\(?:["\\nrt]|x[0-9a-f]{2}|(?:u|U000[0-9a-f]|U0010)[0-9a-f]{4})'
_CONTACT = re.compile(rf'; contact: ("(?:[^"\\]|{_ESCAPE})*")\Z')


@dataclass(frozen=True)
class Admitted:
    stored: Json


@dataclass(frozen=True)
class _Rejected:
    """A refusal by claimkeeper whose cause has not been read yet."""

    message: str


@dataclass(frozen=True)
class Waiting:
    """The verdict depends on a pending write."""

    message: str


@dataclass(frozen=True)
class Unanswered:
    """Something other than claimkeeper's rules stopped the write, such as RBAC or a quota."""

    cause: str


@dataclass(frozen=True)
class Denied:
    """The route rule refuses the hostname."""

    cause: Cause
    message: str


@dataclass(frozen=True)
class NoRouteRule:
    """Nothing judges the routes of that namespace."""


@dataclass(frozen=True)
class HeldBy:
    """Another domain of the tenant holds the hostname."""

    namespace: str
    name: str


@dataclass(frozen=True)
class NoTenant:
    message: str


RouteReply = Admitted | Denied | NoRouteRule | Waiting | Unanswered
DomainReply = Admitted | HeldBy | NoTenant | Waiting | Unanswered


class Addition(NamedTuple):
    """A namespace adds a hostname to a route."""

    namespace: str
    hostname: str
    details: Details = NO_DETAILS
    # Whether the route has other hostnames too.
    among_others: bool = False
    # What a refusal should say to write instead, in terms of the real route.
    remedy: str = ""


class ClaimWrite(NamedTuple):
    """A HostnameClaim is tried whole and by its own name, since its borrowers trust just that."""

    namespace: str
    name: str
    named: frozenset[str]
    spec: object


async def try_domain(
    client: Client, namespace: str, hostname: str, worker: str | None
) -> DomainReply:
    reference = {"apiVersion": API_VERSION, "kind": Kind.WORKER, "name": worker or "none"}
    # claimkeeper removes the root dot, which shows that it has seen the write.
    spec = {"hostname": f"{hostname}.", "worker": reference}
    reply = await _try(client, DOMAINS, VERSION, namespace, {"spec": spec})
    if isinstance(reply, _Rejected):
        return domain_fault(reply.message)
    if isinstance(reply, Admitted) and reply.stored["spec"]["hostname"] != hostname:
        return Unanswered("it did not reach claimkeeper; check its webhooks")
    return reply


def domain_fault(message: str) -> HeldBy | NoTenant | Unanswered:
    """Reads a domain's refusal, or the same words in its status."""
    if named := wording.NAMES_HOLDER.search(message):
        return HeldBy(named[1], named[2])
    return NoTenant(message) if wording.NO_TENANT in message else Unanswered(message)


async def try_write(client: Client, write: Addition | ClaimWrite) -> RouteReply:
    """The route rule spans all kinds of route, so an Ingress asks for all."""
    if isinstance(write, ClaimWrite):
        metadata = {"name": write.name, **_naming(write.named)}
        body = {"metadata": metadata, "spec": write.spec}
        reply = await _try(client, HOSTNAME_CLAIMS, CLAIM_VERSION, write.namespace, body)
    else:
        body = _stand_in(write)
        reply = await _try(client, INGRESSES, "v1", write.namespace, body)
    if not isinstance(reply, _Rejected):
        return reply
    cause, message = cause_of(reply.message), without_cause(reply.message)
    # A namespace that is over a limit is refused whoever has the name.
    if cause is None or (cause is Cause.LIMIT and isinstance(write, Addition)):
        return Unanswered(message)
    if isinstance(write, Addition):
        # A refusal is for the first name at fault.
        if message.startswith(f"hostname {wording.quoted(_OTHER_HOST)}"):
            return Admitted({})
        if own := read_route(INGRESSES, body).remedies.get(write.hostname):
            message = message.replace(own, write.remedy or own, 1)
    return Denied(cause, message)


def _stand_in(addition: Addition) -> Json:
    """An Ingress of which the route rule reads the same for that hostname."""
    hostname, details = addition.hostname, addition.details
    metadata = {"namespace": addition.namespace, "name": "", **_naming(details.claims)}
    rule: Json = {} if hostname == CATCH_ALL else {"host": hostname}
    paths = details.confined.get(hostname, ())
    if details.solver:
        metadata["labels"] = {SOLVER_LABEL: "true"}
        paths = paths or ("/.well-known/acme-challenge/",)
    if paths:
        backend = {"service": {"name": _OWN_NAME, "port": {"number": 80}}}
        # An Ingress's path that ends in a slash counts as the one without it.
        texts = (path + _OWN_NAME if path.endswith("/") else path for path in paths)
        exact = [{"path": text, "pathType": "Exact", "backend": backend} for text in texts]
        rule["http"] = {"paths": exact}
    rules = [rule, {"host": _OTHER_HOST}] if details.claims and addition.among_others else [rule]
    return {"metadata": metadata, "spec": {"rules": rules}}


def _naming(claims: frozenset[str]) -> Json:
    return {"annotations": {CLAIMS_ANNOTATION: ",".join(sorted(claims))}} if claims else {}


async def doubt_of_rule(client: Client, namespace: str) -> NoRouteRule | Unanswered | None:
    """Why an admission in that namespace is not the word of this route rule, or None if it is.

    Only this rule refuses a wildcard on a public suffix, in an exempt namespace only to a claim.
    Every release refuses an Ingress with too many hostnames while it judges routes.
    """
    on_suffix = f"*.{_OWN_NAME}"
    as_claim = ClaimWrite(namespace, _OWN_NAME, frozenset(), {"hostnames": [on_suffix]})
    for write in Addition(namespace, on_suffix), as_claim:
        if isinstance(reply := await try_write(client, write), Denied):
            return None if reply.cause is Cause.PUBLIC_SUFFIX else Unanswered(_OLDER_RULE)
    rules = [{"host": f"h{number}.invalid"} for number in range(MAX_ADDED + 1)]
    # No controller has this class, so none has to validate so many hosts.
    spec = {"ingressClassName": _OWN_NAME, "rules": rules}
    match await _try(client, INGRESSES, "v1", namespace, {"spec": spec}):
        case Admitted():
            return NoRouteRule()
        case Waiting(cause) | Unanswered(cause):
            return Unanswered(f"cannot tell whether the route rule is on: {cause}")
    return Unanswered(_OLDER_RULE)


def consent_in(message: str) -> str:
    """The value of the annotation that a refusal for `consent` asks for, if it does."""
    found = _CONSENT.search(message)
    return found[1] if found else ""


def contact_in(message: str) -> str:
    """The contact with which a refusal ends, if it has one."""
    found = _CONTACT.search(message)
    return str(literal_eval(found[1])) if found and found[1].isprintable() else ""


async def _try(
    client: Client, source: Source, version: str, namespace: str, given: Json
) -> Admitted | _Rejected | Waiting | Unanswered:
    """An object with a name is applied, and any other is created."""
    metadata = given.get("metadata", {})
    name, params = metadata.get("name", ""), {"dryRun": "All"}
    if name:
        method, content_type = "PATCH", "application/apply-patch+yaml"
        params |= {"fieldManager": _OWN_NAME, "force": "true"}
    else:
        method, content_type = "POST", "application/json"
        metadata = metadata | {"generateName": f"{_OWN_NAME}-"}
    head = {"apiVersion": f"{source.group}/{version}", "kind": source.kind, "metadata": metadata}
    path, body = source.path(version, namespace, name), given | head
    try:
        async with client.open(
            method, path, body, params=params, content_type=content_type
        ) as response:
            # Read in any case, since a response that is left halfway costs its connection.
            stored = await response.read()
            for text in warnings_in(response):
                if text.startswith(_WOULD_REFUSE):
                    return _Rejected(text.removeprefix(_WOULD_REFUSE).removeprefix(REFUSAL_PREFIX))
                if text.startswith("not decided yet: "):
                    return Waiting(text)
                if text.startswith("not judged: "):
                    return Unanswered(text)
            return Admitted(orjson.loads(stored))
    except ApiError as error:
        _, ours, message = error.message.partition(_WEBHOOKS)
        if ours and error.code == 400:
            return _Rejected(message.removeprefix(REFUSAL_PREFIX))
        if ours and error.code == 429:
            return Waiting(message)
        if error.code == 403 and re.search("cannot (create|patch) resource", error.message):
            return Unanswered("you may not create one; name a namespace where you may with -n")
        return Unanswered(str(error))
