"""A source is a kind of resource whose objects ask for names. This says where it is served."""

from dataclasses import dataclass
from functools import cached_property

from claimkeeper.rules.takoform.kinds import GROUP

# Keys and list positions, from an object's root down to one value.
Field = tuple[str | int, ...]

# Ledger format 2 names these without their group.
_BARE_KEYS = {
    ("networking.k8s.io", "Ingress"),
    *(("gateway.networking.k8s.io", kind) for kind in ("HTTPRoute", "GRPCRoute", "TLSRoute")),
}


@dataclass(frozen=True, eq=False)
class Source:
    group: str
    kind: str
    plural: str
    # None where a CRD of someone else's decides it, so that it has to be discovered.
    version: str | None

    @cached_property
    def key(self) -> str:
        """Its name in views, ledgers and facts. Two groups can have a kind of one name."""
        bare = self.group in ("", GROUP) or (self.group, self.kind) in _BARE_KEYS
        return self.kind if bare else f"{self.kind}.{self.group}"

    def path(self, version: str, namespace: str | None = None, name: str | None = None) -> str:
        """The URL path of one object, of a namespace's objects, or of them all."""
        root = f"/apis/{self.group}" if self.group else "/api"
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{version}{within}/{self.plural}" + (f"/{name}" if name else "")
