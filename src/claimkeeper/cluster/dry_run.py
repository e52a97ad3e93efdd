"""Asks the webhook, for a user who may write in a namespace but not read the others.

A server dry run stores and reserves nothing, and tells the user only what a real write would.
"""

import re
from ast import literal_eval
from dataclasses import dataclass

import orjson

from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError
from claimkeeper.rules import wording
from claimkeeper.rules.routes.claims import CLAIM_VERSION, HOSTNAME_CLAIMS
from claimkeeper.rules.routes.kinds.catalogue import INGRESSES
from claimkeeper.rules.routes.messages import cause_of, without_cause
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.rules.wording import REFUSAL_PREFIX

_WEBHOOKS = '.claimkeeper.takoform.com" denied the request: '
# In warn mode every answer but an admission is a Warning header, whose text is a quoted string.
_WARNING = re.compile(r'299 \S+ "(.*)"')
_WOULD_REFUSE = "would be refused: "
# As `wording.quoted` writes it, which is a Python literal.
_ESCAPE = r'\\(?:["\\nrt]|x[0-9a-f]{2}|(?:u|U000[0-9a-f]|U0010)[0-9a-f]{4})'
_CONTACT = re.compile(rf'; contact: ("(?:[^"\\]|{_ESCAPE})*")\Z')


@dataclass(frozen=True)
class Admitted:
    stored: Json
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rejected:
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


async def try_hostname(
    client: Client, namespace: str, hostname: str, *, as_claim: bool = False
) -> Admitted | Denied | Waiting | Unanswered:
    """Whether the namespace may add it. The rule spans all kinds, so an Ingress asks for all."""
    spec: Json
    if as_claim:
        source, version, spec = HOSTNAME_CLAIMS, CLAIM_VERSION, {"hostnames": [hostname]}
    else:
        source, version = INGRESSES, "v1"
        spec = {"rules": [{} if hostname == CATCH_ALL else {"host": hostname}]}
    path, api_version = source.path(version, namespace), f"{source.group}/{version}"
    answer = await try_create(client, path, api_version, source.kind, spec)
    if not isinstance(answer, Rejected):
        return answer
    cause = cause_of(answer.message) or _cause_in_0_2(answer.message, hostname)
    # A namespace that is over a limit is refused whoever has the name.
    if cause is None or (cause is Cause.LIMIT and not as_claim):
        return Unanswered(without_cause(answer.message))
    return Denied(cause, without_cause(answer.message))


def contact_in(message: str) -> str:
    """The contact with which a refusal or a warning ends, if it has one."""
    found = _CONTACT.search(message)
    return str(literal_eval(found[1])) if found and found[1].isprintable() else ""


def _cause_in_0_2(message: str, hostname: str) -> Cause | None:
    """Release 0.2.0 names no cause."""
    said = {
        f"hostname {wording.quoted(hostname)} belongs to another namespace": Cause.TAKEN,
        f"hostname {wording.quoted(hostname)} is reserved for other namespaces": Cause.RESERVED,
    }
    return said.get(message.partition(";")[0])


async def try_create(
    client: Client, path: str, api_version: str, kind: str, spec: Json
) -> Admitted | Rejected | Waiting | Unanswered:
    metadata = {"generateName": "claimkeeper-dry-run-"}
    body = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    try:
        async with client.open("POST", path, body, params={"dryRun": "All"}) as response:
            found = map(_WARNING.fullmatch, response.headers.getall("Warning", ()))
            warnings = tuple(re.sub(r"\\(.)", r"\1", one[1]) for one in found if one)
            for text in warnings:
                if text.startswith(_WOULD_REFUSE):
                    return Rejected(text.removeprefix(_WOULD_REFUSE).removeprefix(REFUSAL_PREFIX))
                if text.startswith("not decided yet: "):
                    return Waiting(text)
                if text.startswith("not judged: "):
                    return Unanswered(text)
            return Admitted(orjson.loads(await response.read()), warnings)
    except ApiError as error:
        _, ours, message = error.message.partition(_WEBHOOKS)
        if ours and error.code == 400:
            return Rejected(message.removeprefix(REFUSAL_PREFIX))
        if ours and error.code == 429:
            return Waiting(message)
        if error.code == 403 and "cannot create resource" in error.message:
            return Unanswered("you may not create one; name a namespace where you may with -n")
        return Unanswered(str(error))
