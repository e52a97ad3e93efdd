"""An AdmissionReview as a value, and the answer to it. This module knows nothing of HTTP."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from claimkeeper.kube.decoding import decode
from claimkeeper.ledger.request import Write
from claimkeeper.rules.routes.claims import CLAIM_GROUP
from claimkeeper.rules.takoform.tenancy import NAME_PATTERN, NAMESPACE_PATTERN
from claimkeeper.rules.wording import REFUSAL_PREFIX, quoted

_RETRY_AFTER_SECONDS = 1


class MalformedReview(Exception):
    """No API server would send this. It gets an HTTP error, and no verdict."""


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, strict=True)


class _Metadata(_Model, frozen=False):
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = Field(default=None, max_length=40)
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Object(_Model, frozen=False):
    metadata: _Metadata
    # Mutation comes before schema validation, so this can be anything.
    spec: Any = None


class _Resource(_Model):
    group: str
    version: str
    resource: str


class _User(_Model):
    username: str = ""


class Review(_Model):
    uid: str = Field(min_length=1, max_length=128)
    resource: _Resource
    sub_resource: str | None = None
    operation: Literal["CREATE", "UPDATE"]
    namespace: str = Field(default="", max_length=63, pattern=NAMESPACE_PATTERN)
    user_info: _User
    dry_run: bool = False
    object: _Object
    old_object: _Object | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.operation == "UPDATE") != (self.old_object is not None):
            raise ValueError("oldObject must be present exactly on UPDATE")
        if self.resource.group not in ("", CLAIM_GROUP) and not self.namespace:
            raise ValueError("namespace is missing")
        return self

    def release(self, keep_label: str | None = None) -> None:
        """Lets go of both objects' specs, annotations and labels, which can take 100 MiB.

        A handler calls this before it first waits, and keeps none of them in a variable.
        """
        for one in filter(None, (self.object, self.old_object)):
            meta = one.metadata
            one.spec = meta.annotations = None
            if labels := meta.labels:
                # One other stays too, so that a patch of the kept label never removes the map.
                other = next((key for key in labels if key != keep_label), None)
                meta.labels = {key: labels[key] for key in (keep_label, other) if key in labels}

    def write(self) -> Write:
        """Only at validation does an object have its uid and its final, checked name."""
        meta = self.object.metadata
        base = self.old_object.metadata.resource_version if self.old_object else "0"
        try:
            _Identity(name=meta.name, uid=meta.uid, base=base)
        except ValidationError as error:
            raise MalformedReview(first_fault(error)) from None
        return Write(self.namespace, meta.name, meta.uid, int(base))


class _Identity(_Model):
    """Bounded, because these go into a ledger and into URLs."""

    name: Annotated[str, Field(max_length=253, pattern=NAME_PATTERN)]
    uid: Annotated[str, Field(pattern=r"^[0-9A-Za-z-]{1,64}$")]
    base: Annotated[str, Field(pattern=r"^[0-9]{1,18}$")]


class _Envelope(_Model):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Review


async def parse(body: bytes) -> Review:
    """Raises MalformedReview. Other tasks get turns while a very deep object is read."""
    try:
        return _Envelope.model_validate(await decode(body)).request
    except orjson.JSONDecodeError as error:
        raise MalformedReview(f"not JSON: {error.msg}") from None
    except ValidationError as error:
        raise MalformedReview(first_fault(error)) from None


def first_fault(error: ValidationError, remedies: Mapping[str, str] = {}) -> str:
    """`remedies` take the place of pydantic's words, by its type of error."""
    fault = error.errors(include_url=False, include_input=False, include_context=False)[0]
    return (
        f"{quoted('.'.join(map(str, fault['loc'])))}: {remedies.get(fault['type'], fault['msg'])}"
    )


class Outcome(StrEnum):
    ADMITTED = "admitted"
    REFUSED = "refused"
    RETRY = "retry"
    ERROR = "error"
    # Admitted under warn, and refused under enforce.
    WARNED = "warned"


@dataclass(frozen=True)
class Answer:
    outcome: Outcome
    rule: str = "none"
    message: str = ""
    # The Status of anything but an admission.
    status: dict[str, Any] = field(default_factory=dict)
    # For the log alone.
    holder: str = ""

    @classmethod
    def refused(cls, rule: str, message: str, holder: str = "") -> Self:
        # Never 409 or 422: on those, `kubectl apply --force` and Flux delete the live object.
        status = {"code": 400, "reason": "BadRequest"}
        return cls(Outcome.REFUSED, rule, REFUSAL_PREFIX + message, status, holder)

    @classmethod
    def exists(cls, review: Review) -> Self:
        """As the API server would answer. It is safe as a 409, since only a create gets it."""
        group, plural, name = review.resource.group, review.resource.resource, review.write().name
        details = {"name": name, "group": group, "kind": plural}
        status = {"code": 409, "reason": "AlreadyExists", "details": details}
        return cls(Outcome.REFUSED, "exists", f'{plural}.{group} "{name}" already exists', status)

    @classmethod
    def retry(cls, holdup: str, rule: str = "none", after: int = _RETRY_AFTER_SECONDS) -> Self:
        status = {"code": 429, "reason": "TooManyRequests", "details": {"retryAfterSeconds": after}}
        return cls(Outcome.RETRY, rule, f"not decided yet: {holdup}; try again", status)

    @classmethod
    def unavailable(cls, cause: str) -> Self:
        status = {"code": 503, "reason": "ServiceUnavailable"}
        return cls(Outcome.ERROR, message=f"not judged: {cause}; try again", status=status)

    @classmethod
    def failed(cls, cause: str = "claimkeeper had an internal error; see its log") -> Self:
        status = {"code": 500, "reason": "InternalError"}
        return cls(Outcome.ERROR, message=f"not judged: {cause}", status=status)

    def unadmitted(self, uid: str, *, warn: bool) -> tuple[Self, dict[str, Any]]:
        """For anything but an admission: the answer as given, and the `response` that has it."""
        if warn:
            answer = self.as_warning()
            return answer, {"uid": uid, "allowed": True, "warnings": [answer.message]}
        status = {"status": "Failure", "message": self.message, **self.status}
        return self, {"uid": uid, "allowed": False, "status": status}

    def as_warning(self) -> Self:
        """The same under warn, where `message` comes back as a warning on an admitted write."""
        if self.outcome is Outcome.REFUSED:
            message = f"would be refused: {self.message.removeprefix(REFUSAL_PREFIX)}"
            return replace(self, outcome=Outcome.WARNED, message=message)
        return replace(self, message=self.message.removesuffix("; try again"))


HELD_BACK = Answer.retry(
    "this namespace's writes have used its share of claimkeeper, so send fewer or smaller ones",
    "share",
)
