"""The specs. The CRDs are generated from these models: run `make generate` after a change."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError
from pydantic_core.core_schema import no_info_after_validator_function, str_schema

from claimkeeper.rules.takoform import hostnames
from claimkeeper.rules.takoform.kinds import REFERENCE_PATTERN, Kind
from claimkeeper.rules.takoform.tenancy import (
    LABEL_KEY,
    LABEL_VALUE,
    NAME_PATTERN,
    NAMESPACE_PATTERN,
)

_ApiVersion = Annotated[
    Literal["edge.forms.takoform.com/v1beta1"],
    Field(description="The API group and version of the target."),
]
_TargetName = Annotated[
    str,
    Field(
        pattern=REFERENCE_PATTERN,
        description="The name of the target, in this object's own namespace.",
    ),
]


_NAME = rf"(\*\.)?{NAME_PATTERN.strip('^$')}"
_CANONICAL = (
    "write a name such as shop.example.com or *.example.com, in lower-case ASCII and without a "
    "root dot"
)
_KEY = "write a label key, such as team or example.com/team"
_VALUES = "give values with the operators In and NotIn, and none with Exists and DoesNotExist"
_OPEN = "openTo offers the names beneath a wildcard; add one to hostnames, or use sharedWith"


class Spec(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, strict=True)


class WorkerReference(Spec):
    api_version: _ApiVersion
    kind: Literal["ModuleWorker"] = Field(description="The kind of the target.")
    name: _TargetName


class QueueReference(Spec):
    api_version: _ApiVersion
    kind: Literal["AtLeastOnceQueue"] = Field(description="The kind of the target.")
    name: _TargetName


class WorkerSpec(Spec):
    """A worker has no settings here; the spec may be left out."""


class QueueSpec(Spec):
    """How long the queue keeps and delays its messages."""

    message_retention_seconds: int = Field(
        ge=60, le=1_209_600, description="How long an undelivered message is kept."
    )
    delivery_delay_seconds: int = Field(
        default=0, ge=0, le=43_200, description="How long a new message waits before delivery."
    )


class DomainSpec(Spec):
    """The hostname, and the worker that serves it."""

    # The model leaves the grammar to `hostnames.canonical`, which says what is wrong.
    hostname: str = Field(
        description=(
            "Two or more labels of ASCII letters, digits and inner hyphens, at most 253 "
            "characters. Stored in lower case and without a root dot. Write an internationalized "
            "name as its A-label (xn--...). It has one holder in each tenant."
        ),
        json_schema_extra={
            "pattern": hostnames.PATTERN,
            "maxLength": hostnames.MAX_LENGTH + 1,
            "anyOf": [{"maxLength": hostnames.MAX_LENGTH}, {"pattern": r"\.$"}],
        },
    )
    worker: WorkerReference = Field(description="The worker that serves the hostname.")


class ConsumerSpec(Spec):
    """The queue, the worker that drains it, and what happens to messages that fail."""

    worker: WorkerReference = Field(description="The worker that receives the messages.")
    queue: QueueReference = Field(description="The queue to drain. A queue has one consumer.")
    dead_letter_queue: QueueReference | None = Field(
        default=None,
        description=(
            "Where a message goes after its last retry; without it, the message is dropped. "
            "It must not lead back to spec.queue, directly or through other consumers."
        ),
    )
    max_batch_size: int = Field(ge=1, le=100, description="The most messages in one batch.")
    max_batch_timeout_seconds: int = Field(
        ge=0, le=60, description="How long to wait for a batch to fill."
    )
    max_concurrency: int = Field(ge=1, le=250, description="The most batches handled at once.")
    max_retries: int = Field(ge=0, le=100, description="How often a failed message is retried.")
    retry_delay_seconds: int = Field(
        ge=0, le=43_200, description="How long a failed message waits before a retry."
    )


SPECS: dict[Kind, type[Spec]] = {
    Kind.WORKER: WorkerSpec,
    Kind.QUEUE: QueueSpec,
    Kind.DOMAIN: DomainSpec,
    Kind.CONSUMER: ConsumerSpec,
}


def _rule(cel: str, remedy: str) -> dict[str, Any]:
    """The API server's side of a validator below. Unlike a pattern, it can give a remedy."""
    return {"x-kubernetes-validations": [{"rule": cel, "message": remedy}]}


def _require(holds: object, remedy: str) -> None:
    if not holds:
        raise PydanticCustomError("claim_rule", "{remedy}", {"remedy": remedy})


def _grammar(longest: int, pattern: str, remedy: str) -> GetPydanticSchema:
    """For a string that the model and the API server refuse alike, and in the same words."""

    def check(text: str) -> str:
        _require(re.fullmatch(pattern, text), remedy)
        return text

    schema = no_info_after_validator_function(check, str_schema(max_length=longest, strict=True))
    rule = _rule(f"self.matches(r'^({pattern})$')", remedy)
    return GetPydanticSchema(lambda *_: dict(schema), lambda core, json: json(core) | rule)


_Hostname = Annotated[
    str, _grammar(253, _NAME, f'{_CANONICAL}; only a ClusterHostnameClaim can have "*"')
]
_AnyHostname = Annotated[str, _grammar(253, rf"\*|{_NAME}", f'{_CANONICAL}, or "*" for all')]
_Namespace = Annotated[
    str, _grammar(63, NAMESPACE_PATTERN.strip("^$"), "write a namespace's name, such as shop")
]
_LabelKey = Annotated[str, _grammar(317, LABEL_KEY.pattern, _KEY)]
_LabelValue = Annotated[
    str, _grammar(63, f"({LABEL_VALUE.pattern})?", "write letters, digits and inner -_.")
]


class _Expression(Spec):
    model_config = ConfigDict(
        json_schema_extra=_rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            _VALUES,
        )
    )

    key: _LabelKey = Field(description="The label's key.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(
        description="How the label relates to the values."
    )
    values: list[_LabelValue] | None = Field(
        default=None, max_length=32, description="For In and NotIn."
    )

    @model_validator(mode="after")
    def _values_fit_the_operator(self) -> Self:
        _require((self.operator in ("In", "NotIn")) == bool(self.values), _VALUES)
        return self


class _Selector(Spec):
    match_labels: dict[_LabelKey, _LabelValue] | None = Field(
        default=None,
        max_length=16,
        description="Labels that the namespace must all have.",
        json_schema_extra=_rule(
            f"self.all(key, size(key) <= 317 && key.matches(r'^{LABEL_KEY.pattern}$'))", _KEY
        ),
    )
    match_expressions: list[_Expression] | None = Field(
        default=None, max_length=16, description="Requirements that its labels must all meet."
    )


class _Audience(Spec):
    namespaces: list[_Namespace] | None = Field(
        default=None, max_length=64, description="Namespaces by name."
    )
    namespace_selector: _Selector | None = Field(
        default=None, description="More namespaces, by their labels. {} selects every namespace."
    )


class HostnameClaimSpec(Spec):
    """The hostnames, and which other namespaces may use them."""

    model_config = ConfigDict(
        json_schema_extra=_rule(
            "!has(self.openTo) || self.hostnames.exists(name, name.startsWith('*'))", _OPEN
        )
    )

    hostnames: list[_Hostname] = Field(
        min_length=1,
        max_length=64,
        description=(
            "In lower case and without a root dot. *.example.com covers every name beneath "
            "example.com, at any depth, and not example.com itself."
        ),
    )
    shared_with: _Audience | None = Field(
        default=None,
        description="Who may use these names, and all beneath their wildcards, as the holder may.",
    )
    open_to: _Audience | None = Field(
        default=None,
        description="Who may take unused names beneath the wildcards, first come, first served.",
    )
    contact: str | None = Field(
        default=None, max_length=256, description="Whom to ask. Shown to whoever is refused."
    )

    @model_validator(mode="after")
    def _only_a_wildcard_is_opened(self) -> Self:
        _require(not self.open_to or any(name[0] == "*" for name in self.hostnames), _OPEN)
        return self


class ClusterHostnameClaimSpec(HostnameClaimSpec):
    """The hostnames, and which namespaces may use them."""

    hostnames: list[_AnyHostname] = Field(
        min_length=1,
        max_length=64,
        description=f"{HostnameClaimSpec.model_fields['hostnames'].description} * covers all.",
    )


# By kind.
CLAIM_SPECS: dict[str, type[HostnameClaimSpec]] = {
    "HostnameClaim": HostnameClaimSpec,
    "ClusterHostnameClaim": ClusterHostnameClaimSpec,
}
