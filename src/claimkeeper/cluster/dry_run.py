"""Asks the webhook, for a user who may write in a namespace but not read the others.

A server dry run stores and reserves nothing, and tells the user only what a real write would.
"""

import re
from ast import literal_eval
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import orjson

from claimkeeper.cluster.access import Access, Forbidden
from claimkeeper.kube.client import Client, Json, warnings_in
from claimkeeper.kube.connection import ApiError
from claimkeeper.ledger.store import each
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
from claimkeeper.rules.takoform.kinds import API_VERSION, REFERENCE_PATTERN, VERSION, Kind
from claimkeeper.rules.wording import REFUSAL_PREFIX

_WEBHOOKS = '.claimkeeper.takoform.com" denied the request: '
_OWN_NAME = "claimkeeper-dry-run"
_OTHER_HOST = f"{_OWN_NAME}.invalid"
_OLDER_RULE = (
    "the installed claimkeeper seems to judge by the laxer rule of 0.3.0, so it cannot vouch for "
    "wildcards or claims; ask someone who may list every route to run this"
)
_CONSENT = re.compile(rf"{re.escape(CLAIMS_ANNOTATION)}: ([a-z0-9./,-]+)")
_MAY_NOT_WRITE = "you may not create one; name a namespace where you may with -n"
# As `wording.quoted` writes it, which is a Python literal.
_ESCAPE = r'\\(?:["\\nrt]|x[0-9a-f]{2}|(?:u|U000[0-9a-f]|U0010)[0-9a-f]{4})'
_CONTACT = re.compile(rf'; contact: ("(?:[^"\\]|{_ESCAPE})*")\Z')


class Outcome(Enum):
    ADMITTED = auto()
    REFUSED = auto()
    # The verdict depends on a pending write.
    WAITING = auto()
    # Something other than claimkeeper's rules stopped the write, such as RBAC or a quota.
    UNANSWERED = auto()
    # Nothing judges the routes of that namespace.
    RULE_OFF = auto()


_CODES = {400: Outcome.REFUSED, 429: Outcome.WAITING}
# In warn mode every answer but an admission is a warning, which begins so.
_WARNINGS = {
    "would be refused": Outcome.REFUSED,
    "not decided yet": Outcome.WAITING,
    "not judged": Outcome.UNANSWERED,
}


class Reply(NamedTuple):
    outcome: Outcome
    message: str = ""
    # Of a route or a claim that is refused.
    cause: Cause | None = None
    # The namespace and name of a refused domain's rival. Without one, its namespace has no tenant.
    holder: tuple[str, str] | None = None
    stored: Json | None = None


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


async def try_domains(access: Access, asks: Sequence[tuple[str, str]]) -> list[Reply]:
    """For each namespace and hostname: what the webhook says to such a domain."""
    # With strictReferences, a worker that does not exist would be the reason for a refusal.
    workers = {namespace: await worker_in(access, namespace) for namespace in dict(asks)}

    async def try_one(ask: tuple[str, str]) -> Reply:
        namespace, hostname = ask
        name = workers[namespace] or "none"
        worker = {"apiVersion": API_VERSION, "kind": Kind.WORKER, "name": name}
        # claimkeeper removes the root dot, which shows that it has seen the write.
        spec = {"hostname": f"{hostname}.", "worker": worker}
        reply = await _try(access.client, DOMAINS, VERSION, namespace, {"spec": spec})
        if reply.stored and reply.stored["spec"]["hostname"] != hostname:
            return Reply(Outcome.UNANSWERED, "it did not reach claimkeeper; check its webhooks")
        return domain_fault(reply.message) if reply.outcome is Outcome.REFUSED else reply

    return await each(try_one, asks)


async def worker_in(access: Access, namespace: str) -> str | None:
    """The name of a worker that a domain can refer to, if the user can see one."""
    with suppress(Forbidden):
        page = await access.read(Kind.WORKER.path(namespace), limit="100")
        for worker in page["items"] if page else ():
            if re.fullmatch(REFERENCE_PATTERN, name := str(worker["metadata"]["name"])):
                return name
    return None


def domain_fault(message: str) -> Reply:
    """Reads a domain's refusal, or the same words in its status."""
    if named := wording.NAMES_HOLDER.search(message):
        return Reply(Outcome.REFUSED, message, holder=(named[1], named[2]))
    return Reply(Outcome.REFUSED if wording.NO_TENANT in message else Outcome.UNANSWERED, message)


async def try_routes(access: Access, asks: Sequence[Addition | ClaimWrite]) -> list[Reply]:
    """What the webhook says to each. An admission counts only if it is the route rule's."""
    if access.routes_known_off:
        return [Reply(Outcome.RULE_OFF) for _ in asks]
    replies = await each(lambda ask: try_write(access.client, ask), asks)
    admissions: dict[str, Reply] = {}
    for position, namespace in enumerate(ask.namespace for ask in asks):
        if replies[position].outcome is Outcome.ADMITTED:
            if namespace not in admissions:
                admissions[namespace] = await _admission_in(access.client, namespace)
            replies[position] = admissions[namespace]
    return replies


async def try_write(client: Client, write: Addition | ClaimWrite) -> Reply:
    """The route rule spans all kinds of route, so an Ingress asks for all."""
    if isinstance(write, ClaimWrite):
        body = {"metadata": {"name": write.name, **_naming(write.named)}, "spec": write.spec}
        reply = await _try(client, HOSTNAME_CLAIMS, CLAIM_VERSION, write.namespace, body)
    else:
        body = _stand_in(write)
        reply = await _try(client, INGRESSES, "v1", write.namespace, body)
    if reply.outcome is not Outcome.REFUSED:
        return reply
    cause, message = cause_of(reply.message), without_cause(reply.message)
    # A namespace that is over a limit is refused whoever has the name.
    if cause is None or (cause is Cause.LIMIT and isinstance(write, Addition)):
        return Reply(Outcome.UNANSWERED, message)
    if isinstance(write, Addition):
        # A refusal is for the first name at fault.
        if message.startswith(f"hostname {wording.quoted(_OTHER_HOST)}"):
            return Reply(Outcome.ADMITTED)
        if own := read_route(INGRESSES, body).remedies.get(write.hostname):
            message = message.replace(own, write.remedy or own, 1)
    return Reply(Outcome.REFUSED, message, cause)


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


async def _admission_in(client: Client, namespace: str) -> Reply:
    """What an admission in that namespace is worth, since it may not be this route rule's word.

    Only this rule refuses a wildcard on a public suffix, in an exempt namespace only to a claim.
    Every release refuses an Ingress with too many hostnames while it judges routes.
    """
    on_suffix = f"*.{_OWN_NAME}"
    as_claim = ClaimWrite(namespace, _OWN_NAME, frozenset(), {"hostnames": [on_suffix]})
    older = Reply(Outcome.UNANSWERED, _OLDER_RULE)
    for write in Addition(namespace, on_suffix), as_claim:
        if cause := (await try_write(client, write)).cause:
            return Reply(Outcome.ADMITTED) if cause is Cause.PUBLIC_SUFFIX else older
    rules = [{"host": f"h{number}.invalid"} for number in range(MAX_ADDED + 1)]
    # No controller has this class, so none has to validate so many hosts.
    spec = {"ingressClassName": _OWN_NAME, "rules": rules}
    reply = await _try(client, INGRESSES, "v1", namespace, {"spec": spec})
    if reply.outcome is Outcome.ADMITTED:
        return Reply(Outcome.RULE_OFF)
    if reply.outcome is Outcome.REFUSED:
        return older
    return Reply(Outcome.UNANSWERED, f"cannot tell whether the route rule is on: {reply.message}")


def consent_in(message: str) -> str:
    """The value of the annotation that a refusal for `consent` asks for, if it does."""
    found = _CONSENT.search(message)
    return found[1] if found else ""


def contact_in(message: str) -> str:
    """The contact with which a refusal ends, if it has one."""
    found = _CONTACT.search(message)
    return str(literal_eval(found[1])) if found and found[1].isprintable() else ""


async def _try(client: Client, source: Source, version: str, namespace: str, given: Json) -> Reply:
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
                start, _, rest = text.partition(": ")
                if outcome := _WARNINGS.get(start):
                    return Reply(outcome, rest.removeprefix(REFUSAL_PREFIX))
            return Reply(Outcome.ADMITTED, stored=orjson.loads(stored))
    except ApiError as error:
        _, ours, message = error.message.partition(_WEBHOOKS)
        if ours and error.code in _CODES:
            return Reply(_CODES[error.code], message.removeprefix(REFUSAL_PREFIX))
        if error.code == 403 and re.search("cannot (create|patch) resource", error.message):
            return Reply(Outcome.UNANSWERED, _MAY_NOT_WRITE)
        return Reply(Outcome.UNANSWERED, str(error))
