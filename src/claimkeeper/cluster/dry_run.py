"""Asks the webhook, for a user who may write in a namespace but not read the others.

A server dry run stores and reserves nothing, and tells the user only what a real write would.
"""

import re
from ast import literal_eval
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.rules import wording
from claimkeeper.rules.routes.claims import CLAIM_VERSION, HOSTNAME_CLAIMS
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES
from claimkeeper.rules.routes.messages import cause_of, without_cause
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rule import MAX_ADDED
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.holding import DOMAINS
from claimkeeper.rules.takoform.kinds import API_VERSION, VERSION, Kind
from claimkeeper.rules.wording import REFUSAL_PREFIX

_WEBHOOKS = '.claimkeeper.takoform.com" denied the request: '
# In warn mode every answer but an admission is a Warning header, whose text is a quoted string.
_WARNING = re.compile(r'299 \S+ "(.*)"')
_OWN_NAME = "claimkeeper-dry-run"
_EXACT_NAMES_ONLY = (
    "the installed claimkeeper may compare only exact names, as 0.3.0 does without routes.strict, "
    "so it cannot vouch for wildcards or claims; ask someone who may list every route to run this"
)
_WOULD_REFUSE = "would be refused: "
# As `wording.quoted` writes it, which is a Python literal.
_ESCAPE = r'\\(?:["\\nrt]|x[0-9a-f]{2}|(?:u|U000[0-9a-f]|U0010)[0-9a-f]{4})'
_CONTACT = re.compile(rf'; contact: ("(?:[^"\\]|{_ESCAPE})*")\Z')


@dataclass(frozen=True)
class Admitted:
    stored: Json
    warnings: tuple[str, ...] = ()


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
    """A namespace adds a hostname to a route, or to a HostnameClaim."""

    namespace: str
    hostname: str
    as_claim: bool = False


async def try_domain(
    client: Client, namespace: str, hostname: str, worker: str | None
) -> DomainReply:
    reference = {"apiVersion": API_VERSION, "kind": Kind.WORKER, "name": worker or "none"}
    # claimkeeper removes the root dot, which shows that it has seen the write.
    spec = {"hostname": f"{hostname}.", "worker": reference}
    reply = await _try_create(client, DOMAINS, VERSION, namespace, spec)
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


async def try_hostname(client: Client, addition: Addition) -> RouteReply:
    """The route rule spans all kinds of route, so an Ingress asks for all."""
    namespace, hostname, as_claim = addition
    if as_claim:
        spec = {"hostnames": [hostname]}
        reply = await _try_create(client, HOSTNAME_CLAIMS, CLAIM_VERSION, namespace, spec)
    else:
        rules = [{} if hostname == CATCH_ALL else {"host": hostname}]
        reply = await _try_create(client, INGRESSES, "v1", namespace, {"rules": rules})
    if not isinstance(reply, _Rejected):
        return reply
    cause, message = cause_of(reply.message), without_cause(reply.message)
    # A namespace that is over a limit is refused whoever has the name.
    if cause is None or (cause is Cause.LIMIT and not as_claim):
        return Unanswered(message)
    return Denied(cause, message)


async def doubt_of_rule(client: Client, namespace: str) -> NoRouteRule | Unanswered | None:
    """Why an admission in that namespace is not the route rule's word, or None if it is.

    Every release refuses an Ingress with too many hostnames while it judges routes. Only one that
    knows wildcards refuses a catch-all.
    """
    if isinstance(await try_hostname(client, Addition(namespace, CATCH_ALL)), Denied):
        return None
    rules = [{"host": f"h{number}.invalid"} for number in range(MAX_ADDED + 1)]
    # No controller has this class, so none has to validate so many hosts.
    spec = {"ingressClassName": _OWN_NAME, "rules": rules}
    match await _try_create(client, INGRESSES, "v1", namespace, spec):
        case Admitted():
            return NoRouteRule()
        case Waiting(cause) | Unanswered(cause):
            return Unanswered(f"cannot tell whether the route rule is on: {cause}")
    return Unanswered(_EXACT_NAMES_ONLY)


def contact_in(message: str) -> str:
    """The contact with which a refusal or a warning ends, if it has one."""
    found = _CONTACT.search(message)
    return str(literal_eval(found[1])) if found and found[1].isprintable() else ""


async def _try_create(
    client: Client, source: Source, version: str, namespace: str, spec: Json
) -> Admitted | _Rejected | Waiting | Unanswered:
    metadata = {"generateName": f"{_OWN_NAME}-"}
    path, api_version = source.path(version, namespace), f"{source.group}/{version}"
    body = {"apiVersion": api_version, "kind": source.kind, "metadata": metadata, "spec": spec}
    try:
        async with client.open("POST", path, body, params={"dryRun": "All"}) as response:
            # Read in any case, since a response that is left halfway costs its connection.
            stored = await response.read()
            found = map(_WARNING.fullmatch, response.headers.getall("Warning", ()))
            warnings = tuple(re.sub(r"\\(.)", r"\1", one[1]) for one in found if one)
            for text in warnings:
                if text.startswith(_WOULD_REFUSE):
                    return _Rejected(text.removeprefix(_WOULD_REFUSE).removeprefix(REFUSAL_PREFIX))
                if text.startswith("not decided yet: "):
                    return Waiting(text)
                if text.startswith("not judged: "):
                    return Unanswered(text)
            return Admitted(orjson.loads(stored), warnings)
    except ApiError as error:
        _, ours, message = error.message.partition(_WEBHOOKS)
        if ours and error.code == 400:
            return _Rejected(message.removeprefix(REFUSAL_PREFIX))
        if ours and error.code == 429:
            return Waiting(message)
        if error.code == 403 and "cannot create resource" in error.message:
            return Unanswered("you may not create one; name a namespace where you may with -n")
        return Unanswered(str(error))
