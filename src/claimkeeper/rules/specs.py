"""The specs. The CRDs are generated from these models: run `make generate` after a change."""

import re
from itertools import pairwise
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
_NO_TERM = "has no term, and would select every namespace; give it one, or write {} to mean that"
_PREFIX = (
    "write a path such as /orders, of letters, digits and - . _ ~ /, with no // and no segment "
    "that begins with a dot"
)
_EXACT = "paths are lent on exact hostnames; move the wildcards to a claim of their own"
_APART = "one prefix begins another, in some letter case; remove the longer, or end both with /"

# The API server drops an unknown key or a null, and what is left of a selector selects more. With
# these it keeps them, for the webhook to refuse.
_KEEP_UNKNOWN: dict[str, Any] = {"x-kubernetes-preserve-unknown-fields": True}
_KEEP_NULL: dict[str, Any] = {"nullable": True}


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
    return _rules((cel, remedy))


def _rules(*rules: tuple[str, str]) -> dict[str, Any]:
    return {"x-kubernetes-validations": [{"rule": cel, "message": text} for cel, text in rules]}


def _require(holds: object, remedy: str) -> None:
    if not holds:
        raise PydanticCustomError("claim_rule", "{remedy}", {"remedy": remedy})


def _grammar(longest: int, pattern: str, remedy: str, **more: Any) -> GetPydanticSchema:
    """For a string that the model and the API server refuse alike, and in the same words."""

    def check(text: str) -> str:
        _require(re.fullmatch(pattern, text), remedy)
        return text

    schema = no_info_after_validator_function(check, str_schema(max_length=longest, strict=True))
    rule = _rule(f"self.matches(r'^({pattern})$')", remedy) | more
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
    str,
    _grammar(63, f"({LABEL_VALUE.pattern})?", "write letters, digits and inner -_.", **_KEEP_NULL),
]
# A claim can have so many of these that a rule for each would pass the API server's cost limit.
_ListedValue = Annotated[str, Field(max_length=63, pattern=f"^({LABEL_VALUE.pattern})?$")]
_Prefix = Annotated[str, _grammar(128, r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)+/?", _PREFIX)]


class _Expression(Spec):
    model_config = ConfigDict(
        json_schema_extra=_rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            _VALUES,
        )
        | _KEEP_UNKNOWN
    )

    key: _LabelKey = Field(description="The label's key.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(
        description="How the label relates to the values."
    )
    values: list[_ListedValue] | None = Field(
        default=None, max_length=32, description="For In and NotIn."
    )

    @model_validator(mode="after")
    def _values_fit_the_operator(self) -> Self:
        _require((self.operator in ("In", "NotIn")) == bool(self.values), _VALUES)
        return self


class _Selector(Spec):
    model_config = ConfigDict(json_schema_extra=_KEEP_UNKNOWN)

    match_labels: dict[_LabelKey, _LabelValue] | None = Field(
        default=None,
        max_length=16,
        description="Labels that the namespace must all have.",
        json_schema_extra=_rule(
            f"self.all(key, size(key) <= 317 && key.matches(r'^{LABEL_KEY.pattern}$'))", _KEY
        )
        | _KEEP_NULL,
    )
    match_expressions: list[_Expression] | None = Field(
        default=None,
        max_length=16,
        description="Requirements that its labels must all meet.",
        json_schema_extra=_KEEP_NULL,
    )

    @model_validator(mode="after")
    def _only_an_empty_one_selects_all(self) -> Self:
        for key in sorted(self.model_fields_set):
            _require(self.match_labels or self.match_expressions, f"{to_camel(key)} {_NO_TERM}")
        return self


class _Audience(Spec):
    model_config = ConfigDict(json_schema_extra=_KEEP_UNKNOWN)

    namespaces: list[_Namespace] | None = Field(
        default=None, max_length=64, description="Namespaces by name."
    )
    namespace_selector: _Selector | None = Field(
        default=None, description="More namespaces, by their labels. {} selects every namespace."
    )


class _Offer(_Audience):
    own_name_only: bool = Field(
        default=False,
        description="Offer each namespace only NAMESPACE.zone, and the names beneath that.",
        json_schema_extra=_KEEP_NULL,
    )


class _Loan(Spec):
    prefix: _Prefix = Field(
        description="Lends every path that begins with this text: /pay lends /payroll too."
    )
    shared_with: _Audience = Field(description="Who may route those paths.")


class HostnameClaimSpec(Spec):
    """The hostnames, and which other namespaces may use them."""

    model_config = ConfigDict(
        json_schema_extra=_rules(
            ("!has(self.openTo) || self.hostnames.exists(name, name.startsWith('*'))", _OPEN),
            (
                "!has(self.paths) || size(self.paths) == 0"
                " || !self.hostnames.exists(name, name.startsWith('*'))",
                _EXACT,
            ),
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
        description=(
            "Who may use these very names beside the holder, and take unused names beneath the "
            "wildcards, first come, first served."
        ),
    )
    open_to: _Offer | None = Field(
        default=None,
        description="Who may take unused names beneath the wildcards, first come, first served.",
    )
    paths: list[_Loan] | None = Field(
        default=None,
        max_length=64,
        description="Paths of these hostnames to lend. A borrower's route gets no other request.",
        json_schema_extra=_rule(
            "self.all(a, self.exists_one(b, "
            "b.prefix.lowerAscii().startsWith(a.prefix.lowerAscii())))",
            _APART,
        ),
    )
    contact: str | None = Field(
        default=None, max_length=256, description="Whom to ask. Shown to whoever is refused."
    )

    @model_validator(mode="after")
    def _terms_fit_the_hostnames(self) -> Self:
        has_wildcard = any(name[0] == "*" for name in self.hostnames)
        _require(not self.open_to or has_wildcard, _OPEN)
        _require(not self.paths or not has_wildcard, _EXACT)
        prefixes = sorted(loan.prefix.lower() for loan in self.paths or ())
        _require(not any(b.startswith(a) for a, b in pairwise(prefixes)), _APART)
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
