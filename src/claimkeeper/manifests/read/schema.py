"""What the API server would refuse in one object, in words that give the remedy."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from claimkeeper.manifests.text.fields import dig
from claimkeeper.manifests.text.templates import Masks
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.sources import Field
from claimkeeper.rules.specs import CLAIM_SPECS, SPECS
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import LABEL_KEY, NAME_PATTERN, NAMESPACE_PATTERN
from claimkeeper.rules.wording import quoted

Path = tuple[str, ...]

# In one part of an object. More than anyone reads, and each costs a search for what was meant.
MAX_FAULTS = 100

_METADATA = (
    *("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"),
    *("generateName", "uid", "resourceVersion", "generation", "managedFields", "selfLink"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
_TOP = ("apiVersion", "kind", "metadata", "spec")
_WITHOUT_STATUS = (Kind.WORKER, Kind.QUEUE)
_NAME = (re.compile(NAME_PATTERN), 253, "lower-case letters, digits, inner hyphens and dots")
_NAMESPACE = (re.compile(NAMESPACE_PATTERN), 63, "lower-case letters, digits and inner hyphens")
_LABEL_VALUE = (
    re.compile(r"([A-Za-z0-9]([\w.-]*[A-Za-z0-9])?)?", re.ASCII),
    63,
    "letters, digits and inner hyphens, underscores and dots",
)
# By pydantic's name for a fault.
_TYPES = {
    "int_type": "a whole number",
    "string_type": "a string",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a map",
}
_REMEDIES = {
    "string_too_long": "write at most {max_length} characters",
    "greater_than_equal": "write at least {ge}",
    "less_than_equal": "write at most {le}",
    "string_pattern_mismatch": "write a name that matches {pattern}",
}


class FieldFault(NamedTuple):
    path: Field
    message: str


def is_namespace_name(name: str) -> bool:
    return not any(_text((), name, _NAMESPACE))


def is_object_name(name: str) -> bool:
    return not any(_text((), name, _NAME))


def envelope_faults(kind: str | None, body: dict[str, Any]) -> Iterator[FieldFault]:
    """Everything outside the spec. Without a kind, the object is a Namespace."""
    top = _TOP if kind in _WITHOUT_STATUS else (*_TOP, "status")
    # SOPS adds its key to every file that it encrypts, and decrypting removes it.
    yield from (_unknown((key,), top) for key in body if key not in top and key != "sops")
    metadata = body.get("metadata", {})
    if not isinstance(metadata, dict):
        yield _mistyped(("metadata",), metadata, "a map")
        return
    yield from (_unknown(("metadata", key), _METADATA) for key in metadata if key not in _METADATA)
    if "name" in metadata:
        yield from _text(("metadata", "name"), metadata["name"], _NAME if kind else _NAMESPACE)
    else:
        yield _missing(("metadata", "name"))
    if metadata.get("namespace", "") != "":
        yield from _text(("metadata", "namespace"), metadata["namespace"], _NAMESPACE)
    for field in ("labels", "annotations"):
        if field in metadata:
            yield from _pairs(("metadata", field), metadata[field])


def spec_faults(kind: Kind, body: dict[str, Any], *, stored: bool) -> list[FieldFault]:
    """The hostname's grammar is left to the caller. A stored object may have newer fields."""
    spec = body.get("spec", {} if kind is Kind.WORKER else None)
    return model_faults(SPECS[kind], spec, stored=stored)


def model_faults(model: type[BaseModel], spec: object, *, stored: bool = False) -> list[FieldFault]:
    if spec is None:
        return [_missing(("spec",))]
    try:
        model.model_validate(spec, extra="ignore" if stored else None)
    except ValidationError as error:
        errors = error.errors(include_url=False)[:MAX_FAULTS]
        return [FieldFault(("spec", *one["loc"]), _reworded(model, one)) for one in errors]
    return []


def _reworded(model: type[BaseModel], error: ErrorDetails) -> str:
    path, value = ("spec", *(str(key) for key in error["loc"] if key != "[key]")), error["input"]
    name, context = ".".join(path), error.get("ctx", {})
    match kind := error["type"]:
        case "missing":
            return _missing(path).message
        case "extra_forbidden":
            return _unknown(path, _fields(model, path[1:-1])).message
        case "model_type":
            keys = ", ".join(_fields(model, path[1:]))
            return _mistyped(path, value, f"a map of {keys}" if keys else "an empty map").message
        case "too_short":
            return f"{name} is empty; write at least one item"
        case "too_long":
            return f"{name} has {len(value)} items; write at most {context['max_length']}"
        case "literal_error":
            return f"{name} is {_shown(value)}; write " + str(context["expected"]).replace("'", "")
    if kind in _TYPES:
        return _mistyped(path, value, _TYPES[kind]).message
    remedy = _REMEDIES[kind].format(**context) if kind in _REMEDIES else error["msg"]
    return f"{name} is {_shown(value)}; {remedy}"


def _fields(model: type[BaseModel], path: Path) -> Path:
    """The keys of the map at that path."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if not path:
        return tuple(fields)
    annotation: Any = fields[path[0]].annotation
    while inner := get_args(annotation):  # Of an optional value, or of a list.
        annotation = inner[0]
    return _fields(annotation, path[2:] if path[1:] and path[1].isdigit() else path[1:])


def _pairs(path: Path, pairs: object) -> Iterator[FieldFault]:
    if not isinstance(pairs, dict):
        yield _mistyped(path, pairs, "a map")
        return
    is_label = path[-1] == "labels"
    for key, value in pairs.items():
        # An annotation's key follows the grammar of a label's, but in either case.
        if not LABEL_KEY.fullmatch(key if is_label else key.lower()):
            remedy = (
                "write a name of up to 63 letters, digits and inner -_. after an optional prefix/"
            )
            yield FieldFault((*path, key), f"{'.'.join(path)} has the key {quoted(key)}; {remedy}")
        elif is_label or not isinstance(value, str):
            yield from _text((*path, key), value, _LABEL_VALUE)


def _text(
    path: Path, value: object, grammar: tuple[re.Pattern[str], int, str]
) -> Iterator[FieldFault]:
    pattern, longest, allowed = grammar
    if not isinstance(value, str):
        yield _mistyped(path, value, "a string")
    elif len(value) > longest or not pattern.fullmatch(value):
        yield FieldFault(
            path, f"{'.'.join(path)} is {quoted(value)}; write up to {longest} {allowed}"
        )


def _missing(path: Path) -> FieldFault:
    return FieldFault(path, f"{'.'.join(path)} is required; add it")


def _unknown(path: Path, known: Path) -> FieldFault:
    near = get_close_matches(path[-1][:100], known, n=1, cutoff=0.75)
    remedy = f"did you mean {near[0]}?" if near else "remove it, or check its indentation"
    return FieldFault(path, f"unknown field {quoted('.'.join(path))}; {remedy}")


def _mistyped(path: Path, value: object, expected: str) -> FieldFault:
    remedy = f"write {expected}"
    if expected == "a string" and isinstance(value, int | float):
        remedy = "put it in quotes to make it a string"
    elif expected == "a whole number" and isinstance(value, str):
        remedy += ", without quotes or a unit"
    return FieldFault(path, f"{'.'.join(path)} is read as {_shown(value)}; {remedy}")


def _shown(value: object) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    return "null" if value is None else str(value).lower()


def kind_faults(given: tuple[object, object], served: tuple[str, str]) -> Iterator[FieldFault]:
    """Each is an apiVersion and a kind."""
    for key, written, right in zip(("apiVersion", "kind"), given, served, strict=True):
        if written != right:
            yield FieldFault((key,), f"the cluster serves no such {key}; write {key}: {right}")


def claim_faults(source: RouteSource, spec: Any) -> list[FieldFault]:
    if isinstance(hostnames := dig(spec, "hostnames"), list):
        spec = {**spec, "hostnames": Masks().masked(hostnames)}
    return model_faults(CLAIM_SPECS[source.kind], spec)


def stored_claim_faults(source: RouteSource, spec: object) -> Iterator[str]:
    """An unknown key directly in the spec is a later release's field."""
    model = CLAIM_SPECS[source.kind]
    if isinstance(spec, dict):
        spec = {key: value for key, value in spec.items() if key in _fields(model, ())}
    for fault in model_faults(model, spec):
        yield f"{fault.message}; as it is, the next change of this spec would be refused"
