"""The decision on one write: finds the policy and the batcher that it belongs to."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from random import Random, SystemRandom

from claimkeeper.admission.domains import DomainPolicy
from claimkeeper.admission.moves import Moves
from claimkeeper.admission.queues import QueuePolicy
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.admission.routes import RouteWrites, added_to
from claimkeeper.admission.takoform import Ask
from claimkeeper.ledger.batching import Batcher
from claimkeeper.ledger.entries import EXPIRY_SECONDS, Entry, Ledger, Role, RouteLedger, Scope
from claimkeeper.ledger.policy import WrongTenant
from claimkeeper.ledger.request import Refused, Request, Write
from claimkeeper.ledger.round import Counts
from claimkeeper.ledger.store import Live, Store
from claimkeeper.ledger.views import View, Views, now
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.routes.claims import ClaimFact
from claimkeeper.rules.takoform.holding import Asked, added
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER, Tenancy

_POLICIES = {Kind.DOMAIN: DomainPolicy, Kind.CONSUMER: QueuePolicy}
# A batcher must outlast its entries, since it knows when each was first seen.
_IDLE_DESK_SECONDS = 5 * EXPIRY_SECONDS


class ScopeBatcher(Batcher):
    """The batcher of a tenant's hostnames, or of a namespace's queues."""

    def __init__(
        self,
        scope: Scope,
        store: Store,
        live: Live,
        view: View[Fact],
        counts: Counts,
        random: Random,
        lost_race: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(_POLICIES[scope.kind](scope, store, live, view), counts, random, lost_race)
        self.scope = scope


class Admitter:
    """Each decision returns to admit, and otherwise raises Refused, Undecided or StoreError."""

    def __init__(
        self,
        store: Store,
        views: Views,
        tenancy: Tenancy,
        random: Random | None = None,
        routes: RoutePolicy | None = None,
    ) -> None:
        self.counts = Counts()
        # Set whenever another replica has written a ledger first.
        self.lost_race = asyncio.Event()
        self.batchers: dict[Scope, ScopeBatcher] = {}
        self._store, self._views, self._tenancy = store, views, tenancy
        self._live = Live(store, views)
        self._random = random or SystemRandom()
        self._moves = Moves(
            store, self._live, views, lambda tenant: self.batcher(Scope(Kind.DOMAIN, tenant))
        )
        self._route_batcher = self._route_writes = None
        if routes:
            self._route_batcher = Batcher(routes, self.counts, self._random, self.lost_race.set)
            self._route_writes = RouteWrites(routes, self._route_batcher)

    def batcher(self, scope: Scope) -> ScopeBatcher:
        if scope not in self.batchers:
            view = self._views.claims[scope.kind]
            self.batchers[scope] = ScopeBatcher(
                scope, self._store, self._live, view, self.counts, self._random, self.lost_race.set
            )
        return self.batchers[scope]

    async def claim(
        self,
        kind: Kind,
        write: Write,
        old: Asked | None,
        new: Asked,
        *,
        dry_run: bool,
        deadline: float,
    ) -> None:
        """Decides the creation or update of a domain or a consumer."""
        if not any(adds := added(old, new)):
            return
        ask = Ask(Entry(Role.CLAIM, write.uid, write.namespace, write.name, write.base, *new), adds)
        request = Request(dry_run=dry_run, deadline=deadline)

        async def attempt() -> None:
            scope = await self._scope(kind, write.namespace, live=False)
            while isinstance(await request.obtain(self.batcher(scope), ask), WrongTenant):
                scope = await self._scope(kind, write.namespace, live=True)

        await request.run(attempt)

    async def move(
        self, write: Write, old: str | None, new: str | None, *, dry_run: bool, deadline: float
    ) -> None:
        """Decides a change of tenant for the namespace `write.name`."""
        if old != new:
            request = Request(dry_run=dry_run, deadline=deadline)
            await request.run(lambda: self._moves.move(request, write, old, new))

    async def new_namespace(
        self, write: Write, tenant: str, *, dry_run: bool, deadline: float
    ) -> None:
        """Decides the creation of the namespace `write.name` in a tenant."""
        request = Request(dry_run=dry_run, deadline=deadline)
        await request.run(lambda: self._moves.create(request, write, tenant))

    async def route(
        self,
        kind: str,
        write: Write,
        old: Collection[str],
        new: Sequence[str],
        *,
        dry_run: bool,
        deadline: float,
        growth: int | None = None,
        remedy: str = "",
    ) -> Sequence[str]:
        """Decides the creation or update of a route, given its hostnames before and after.

        Returns the warnings. A caller that leaves some hostnames out of both gives `growth`: how
        many more the route has afterwards. `remedy` is what a catch-all should write instead.
        """
        request = Request(dry_run=dry_run, deadline=deadline)
        growth = len(new) - len(old) if growth is None else growth
        return await self._routes().route(request, kind, write, added_to(old, new), growth, remedy)

    async def hostname_claim(
        self, write: Write, old: ClaimFact | None, new: ClaimFact, *, dry_run: bool, deadline: float
    ) -> Sequence[str]:
        """The same for a HostnameClaim or a ClusterHostnameClaim."""
        request = Request(dry_run=dry_run, deadline=deadline)
        return await self._routes().claim(request, write, old, new)

    def _routes(self) -> RouteWrites:
        if self._route_writes is None:
            raise ValueError("this admitter was made without a route policy")
        return self._route_writes

    def heard(self, ledger: Ledger | RouteLedger, previous: str | None) -> None:
        """Takes a stored ledger from a watch. `previous` is the version that it replaced."""
        batcher = (
            self.batchers.get(ledger.scope) if isinstance(ledger, Ledger) else self._route_batcher
        )
        if batcher:
            batcher.heard(ledger, previous)

    async def tidy(self, scope: Scope) -> None:
        """Settles what can be settled, and starts this replica's expiry clock on the rest."""
        batcher = self.batcher(scope)
        if batcher.quiet:
            batcher.tidy()
            await _briefly(batcher)

    async def tidy_routes(self, *, create: bool) -> int:
        """The same for the route ledger. Returns how many entries it has left."""
        if (batcher := self._route_batcher) is None:
            return 0
        if create:
            batcher.prepare()
        else:
            batcher.tidy()
        await _briefly(batcher)
        return len(batcher.ledger.pending) if batcher.ledger else 0

    def forget_idle_batchers(self) -> None:
        for scope, batcher in list(self.batchers.items()):
            if batcher.task is None and batcher.used_at < now() - _IDLE_DESK_SECONDS:
                del self.batchers[scope]

    async def _scope(self, kind: Kind, namespace: str, *, live: bool) -> Scope:
        """A claim makes a ledger only for a real namespace or tenant, whoever sends the review."""
        if kind is Kind.DOMAIN and self._tenancy.single:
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


async def _briefly(batcher: Batcher) -> None:
    """Ledgers are tidied one at a time, but a busy batcher never finishes."""
    if batcher.task:
        await asyncio.wait([batcher.task], timeout=1)
