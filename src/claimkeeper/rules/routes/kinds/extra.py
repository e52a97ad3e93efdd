"""A kind of route that an administrator describes, in `routes.extraKinds`."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from claimkeeper.rules.routes.claims import CLAIM_GROUP
from claimkeeper.rules.routes.kinds import dns
from claimkeeper.rules.routes.kinds.reading import FoundNames
from claimkeeper.rules.takoform.kinds import GROUP
from claimkeeper.rules.takoform.tenancy import NAME_PATTERN
from claimkeeper.rules.wording import quoted

# Of fields, and of annotations.
_MAX_LISTED = 16
_MAX_TEXT = 253
_SUBDOMAIN = NAME_PATTERN.strip("^$")
_LABEL = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
# For each key: its pattern, or that of its entries, and what to write.
_SCALARS = {
    "group": (f"({_SUBDOMAIN})?", 'an API group such as k8s.nginx.org, or "" for the core group'),
    "version": (_LABEL, "a version such as v1, without the group"),
    "kind": (r"[A-Z][A-Za-z0-9]{0,62}", "a kind such as VirtualServer"),
    "plural": (_LABEL, "the resource's name in lower case, such as virtualservers"),
}
_LISTS = {
    "fields": (
        r"spec(\.[A-Za-z0-9_-]+(\[\])?)+",
        "a path that starts with spec, such as spec.host or spec.rules[].hosts[]",
    ),
    "annotations": (
        rf"({_SUBDOMAIN}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?",
        "an annotation's key, such as external-dns.alpha.kubernetes.io/hostname",
    ),
}
_KEYS = (*_SCALARS, *_LISTS)


@dataclass(frozen=True)
class ExtraKind:
    group: str
    version: str
    kind: str
    plural: str
    fields: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """From a JSON object with these keys. Raises ValueError."""
        try:
            given = json.loads(text)
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            raise ValueError(
                f"the extra kind {quoted(text)} is not a JSON object; "
                f"write one with the keys {', '.join(_KEYS)}"
            )
        if fault := _fault(given):
            kind = given.get("kind")
            name = quoted(kind if isinstance(kind, str) else text)
            raise ValueError(f"the extra kind {name} {fault}")
        given.update({key: tuple(given.get(key, ())) for key in _LISTS})
        return cls(**given)

    @property
    def line(self) -> str:
        """What it adds to a rule's fingerprint."""
        lists = (",".join(self.fields), ",".join(self.annotations))
        return " ".join((self.group, self.version, self.kind, self.plural, *lists))

    def read(self, found: FoundNames) -> None:
        """Without external-dns's annotations, which the catalogue reads on every kind."""
        found.add_at(*self.fields)
        found.add_annotated(*(key for key in self.annotations if key not in dns.HOSTNAMES))


def _fault(given: dict[str, Any]) -> str | None:
    if unknown := [key for key in given if key not in _KEYS]:
        return f"has the unknown key {quoted(unknown[0])}; the keys are {', '.join(_KEYS)}"
    for key, (pattern, advice) in _SCALARS.items():
        if key not in given:
            return f"has no {key}; write {advice}"
        if not _fits(given[key], pattern):
            return f"has the {key} {_as_text(given[key])}; write {advice}"
    for key, (pattern, advice) in _LISTS.items():
        listed = given.get(key, [])
        if not isinstance(listed, list) or len(listed) > _MAX_LISTED:
            return f"needs a list of at most {_MAX_LISTED} {key}; for each, write {advice}"
        if bad := [one for one in listed if not _fits(one, pattern)]:
            return f"has {_as_text(bad[0])} in its {key}; write {advice}"
    if not any(given.get(key) for key in _LISTS):
        return "has no fields and no annotations; list at least one that holds hostnames"
    if given["group"] in (GROUP, CLAIM_GROUP):
        return f"is in {given['group']}, whose kinds have rules of their own; remove this entry"
    return None


def _fits(value: Any, pattern: str) -> bool:
    return isinstance(value, str) and len(value) <= _MAX_TEXT and bool(re.fullmatch(pattern, value))


def _as_text(value: Any) -> str:
    return quoted(value if isinstance(value, str) else json.dumps(value))
