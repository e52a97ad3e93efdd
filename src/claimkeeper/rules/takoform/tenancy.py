"""Which tenant a namespace belongs to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from claimkeeper.rules.takoform.kinds import GROUP
from claimkeeper.rules.wording import quoted

DEFAULT_TENANT_LABEL = f"{GROUP}/tenant"
# The tenant of a single-tenant cluster. No label can have this value.
WHOLE_CLUSTER = "(cluster)"

_DNS_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
# Kubernetes' own grammar for the names of namespaces and of custom resources.
NAMESPACE_PATTERN = rf"^{_DNS_LABEL}$"
NAME_PATTERN = rf"^{_DNS_LABEL}(\.{_DNS_LABEL})*$"
LABEL_VALUE = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")
LABEL_KEY = re.compile(rf"({_DNS_LABEL}(\.{_DNS_LABEL})*/)?{LABEL_VALUE.pattern}")


@dataclass(frozen=True, slots=True)
class Tenancy:
    label: str = DEFAULT_TENANT_LABEL
    single: bool = False

    def __post_init__(self) -> None:
        if not LABEL_KEY.fullmatch(self.label):
            raise ValueError(
                f"the tenant label {quoted(self.label)} is not a label key; "
                f"write one such as {DEFAULT_TENANT_LABEL}"
            )

    def tenant_of(self, namespace_labels: Mapping[str, str] | None) -> str | None:
        """The tenant of a Namespace with these labels. An empty value names no tenant."""
        if self.single:
            return WHOLE_CLUSTER
        return (namespace_labels or {}).get(self.label) or None
