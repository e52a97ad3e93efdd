"""Gives each write to the policy and the ledger that it belongs to."""

from random import Random
from typing import Any

from claimkeeper.admission.domains import DomainPolicy
from claimkeeper.admission.moves import Moves
from claimkeeper.admission.queues import QueuePolicy
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.routes import RouteWrites
from claimkeeper.admission.takoform import TakoformAsk, TakoformReader
from claimkeeper.ledger.batching import Batchers
from claimkeeper.ledger.entries import Entry, Scope
from claimkeeper.ledger.policy import Policy, Reader, WrongScope
from claimkeeper.ledger.request import Refused, Request, Write
from claimkeeper.ledger.store import LedgerStore, Live, Store
from claimkeeper.ledger.views import Views
from claimkeeper.rules import wording
from claimkeeper.rules.takoform.holding import Asked, added
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER, Tenancy


class Admitter:
    """Each decision returns to admit, and otherwise raises Refused, Undecided or StoreError."""

    def __init__(
        self,
        ledgers: LedgerStore,
        store: Store,
        views: Views,
        tenancy: Tenancy,
        routes: RoutePolicy,
        random: Random,
    ) -> None:
        self._store, self._views, self._tenancy, self._routes = store, views, tenancy, routes
        self._live = Live(store, views)
        self.batchers = Batchers(ledgers, random, self._parts_of)
        self.moves = Moves(self._live, views, self.batchers)
        self.routes = RouteWrites(routes, views, self.batchers)

    async def domain_or_consumer(
        self, request: Request, kind: Kind, write: Write, old: Asked | None, new: Asked
    ) -> None:
        if not any(adds := added(old, new)):
            return
        entry = Entry(kind, write.uid, write.namespace, write.name, write.base)
        ask = TakoformAsk(entry._replace(subject=new.subject, dead_letter=new.dead_letter), adds)

        async def attempt() -> None:
            batcher = self.batchers.of(await self._scope(kind, write.namespace, live=False))
            # The writes that queue at a busy ledger share one read of their tenant instead.
            ruling = await request.obtain(batcher, ask._replace(presumes_tenant=not batcher.task))
            while isinstance(ruling, WrongScope):
                batcher = self.batchers.of(await self._scope(kind, write.namespace, live=True))
                ruling = await request.obtain(batcher, ask)

        await request.run(attempt)

    async def require_namespace(self, name: str) -> None:
        """Refuses a review that no API server would send, so that it reserves nothing."""
        seen = any(
            view.index.get("", name) for view in (self._views.namespaces, self._views.labels)
        )
        if name and not seen and await self._store.read_namespace(name) is None:
            raise Refused("tenant", wording.no_namespace(name))

    def scopes_in_use(self) -> set[Scope]:
        """Those in which the views show a domain or a consumer."""
        views = self._views
        queues = views.holders[Kind.CONSUMER].index.namespaces()
        tenants = map(views.tenant_of, views.holders[Kind.DOMAIN].index.namespaces())
        return {
            *(Scope(Kind.CONSUMER, namespace) for namespace in queues),
            *(Scope(Kind.DOMAIN, tenant) for tenant in tenants if tenant),
        }

    def _parts_of(self, scope: Scope) -> tuple[Reader[Any], Policy[Any, Any]]:
        if scope == self._routes.scope:
            return self._routes.reader, self._routes
        reader = TakoformReader(scope, self._live, self._views.holders[scope.kind])
        if scope.kind == Kind.DOMAIN:
            return reader, DomainPolicy(scope.key, self._live)
        return reader, QueuePolicy(scope.key)

    async def _scope(self, kind: Kind, namespace: str, *, live: bool) -> Scope:
        """A write makes a ledger only for a real namespace or tenant, whoever sends the review."""
        if kind is Kind.DOMAIN and self._tenancy.single:
            await self.require_namespace(namespace)
            return Scope(kind, WHOLE_CLUSTER)
        known = self._views.namespaces.index.get("", namespace)
        if live or known is None or (kind is Kind.DOMAIN and known.tenant is None):
            known = await self._store.read_namespace(namespace)
        if known is None:
            raise Refused("tenant", wording.no_namespace(namespace))
        if kind is Kind.CONSUMER:
            return Scope(kind, namespace)
        if known.tenant is None:
            raise Refused("tenant", wording.no_tenant(namespace, self._tenancy.label))
        return Scope(kind, known.tenant)
