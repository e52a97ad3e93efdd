"""What the decision needs from the cluster. Every read is live: consistent as of the call."""

from collections.abc import AsyncIterator
from typing import Protocol

from claimkeeper.claims.facts import Fact, Namespace, NamespaceLabels, RouteFact
from claimkeeper.claims.ledger import Ledger, RouteLedger, Scope
from claimkeeper.rules.kinds import Kind
from claimkeeper.rules.ownership.claim import ClaimFact


class StoreError(Exception):
    """A call failed. If it was a write, its outcome is unknown."""


class Conflict(StoreError):
    """A write was turned down, because its object has changed, appeared or gone."""


class UnreadableLedger(Exception):
    """A ledger is damaged or of a later format. Retrying does not help."""


class Store(Protocol):
    async def read(self, kind: Kind, namespace: str, name: str) -> Fact | None: ...

    def scan(self, kind: Kind, namespace: str | None) -> AsyncIterator[Fact]:
        """One consistent list of a namespace, or of the cluster."""

    async def generations(self, kind: Kind, namespace: str) -> dict[str, int]:
        """The generation of each object by its uid, from one consistent list of a namespace."""

    async def exists(self, kind: Kind, namespace: str, name: str) -> bool: ...

    async def read_namespace(self, name: str) -> Namespace | None: ...

    async def namespaces_of(self, tenant: str) -> list[str]: ...

    async def read_ledger(self, scope: Scope) -> Ledger | None: ...

    async def create_ledger(self, scope: Scope) -> Ledger:
        """An empty ledger with an unknown watermark. Raises Conflict if there is one."""

    async def swap_ledger(self, ledger: Ledger) -> Ledger:
        """Raises Conflict unless the stored one has this one's uid and version."""

    async def delete_ledger(self, ledger: Ledger) -> None:
        """Raises Conflict unless the stored one has this one's uid and version."""

    async def ledgers(self, *, with_pending: bool) -> list[Ledger]:
        """The readable ledgers that have pending entries, or those that have none."""


class RouteStore(Protocol):
    """A kind whose CRD is not installed has no objects. Any other failure raises StoreError."""

    async def read_route(
        self, kind: str, namespace: str, name: str
    ) -> RouteFact | ClaimFact | None:
        """`kind` is a source's key."""

    async def read_labels(self, namespace: str) -> NamespaceLabels | None: ...

    async def revision(self, kind: str) -> int:
        """The version that a consistent list of that kind would have now. 0 without its CRD."""

    def scan_routes(self, kind: str) -> AsyncIterator[RouteFact | ClaimFact]:
        """One consistent list of the cluster."""

    async def read_route_ledger(self) -> RouteLedger | None: ...

    async def create_route_ledger(self) -> RouteLedger:
        """An empty ledger with no watermark. Raises Conflict if there is one."""

    async def swap_route_ledger(self, ledger: RouteLedger) -> RouteLedger:
        """Raises Conflict unless the stored one has this one's uid and version."""
