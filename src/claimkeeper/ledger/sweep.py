"""Looks after quiet ledgers, which no admission comes by to settle.

Keeps this replica's copies of the ledgers current while other replicas write them too.

Without it, nearly every write would first lose a compare-and-swap on an old copy. A copy that is
stale all the same is still caught when it is written. But safety rests on this watch in one way:
`policies.membership` trusts it to leave out no version between two that it passes on.
"""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from claimkeeper.admission.admitter import Admitter
from claimkeeper.ledger.entries import Ledger, RouteLedger, Scope
from claimkeeper.ledger.store import Conflict, Store, StoreError
from claimkeeper.ledger.views import Views
from claimkeeper.rules.takoform.kinds import Kind

log = logging.getLogger(__name__)

# Well inside the time for which a view remembers a deletion.
SWEEP_SECONDS = 15.0
_SWEEPS_PER_COLLECTION = 20
# The key of the route ledger in `Janitor.pending`.
_ROUTES = "Route"

_RETRY_SECONDS = 30.0


class Sweeper:
    def __init__(
        self, admitter: Admitter, store: Store, views: Views, *, enforces_routes: bool = False
    ) -> None:
        # Across the cluster, as of the last sweep.
        self.pending: dict[str, int] = dict.fromkeys(views.claims, 0)
        self._admitter, self._store, self._views = admitter, store, views
        self._enforces_routes = enforces_routes

    async def run(self) -> None:
        for sweeps in itertools.count():
            try:
                await self.sweep()
                if self._views.claims and sweeps % _SWEEPS_PER_COLLECTION == 0:
                    await self.collect()
            except StoreError as error:
                log.warning("ledgers not swept", extra={"cause": str(error)})
            await asyncio.sleep(SWEEP_SECONDS)

    async def sweep(self) -> None:
        """Settles what can be settled, and starts this replica's expiry clock on the rest."""
        ledgers = await self._store.ledgers(with_pending=True)
        for kind in self._views.claims:
            own = [ledger for ledger in ledgers if ledger.scope.kind is kind]
            self.pending[kind] = sum(len(ledger.pending) for ledger in own)
            for ledger in own:
                await self._admitter.tidy(ledger.scope)
        self._admitter.forget_idle_batchers()
        if self._views.routes:
            # Its first watermarks take a list of the whole cluster, which no write should wait for.
            self.pending[_ROUTES] = await self._admitter.tidy_routes(create=self._enforces_routes)

    async def collect(self) -> None:
        """Deletes the empty ledgers of scopes that hold no objects."""
        ledgers = await self._store.ledgers(with_pending=False)
        domains, consumers = (self._views.claims[k].index for k in (Kind.DOMAIN, Kind.CONSUMER))
        in_use = {Scope(Kind.CONSUMER, namespace) for namespace in consumers.namespaces()}
        in_use.update(
            Scope(Kind.DOMAIN, self._views.tenant_of(n) or "") for n in domains.namespaces()
        )
        for ledger in ledgers:
            if ledger.scope not in in_use and not ledger.pending:
                with suppress(Conflict):
                    await self._store.delete_ledger(ledger)


async def follow_ledgers(
    admitter: Admitter, watch: Callable[[], AsyncIterator[Ledger | RouteLedger]]
) -> None:
    """One `watch` gives the new versions of each ledger, in order and with none left out."""
    while True:
        # A replica that has the ledgers to itself would hear only its own writes.
        await admitter.lost_race.wait()
        versions: dict[str, str] = {}
        try:
            async for ledger in watch():
                admitter.heard(ledger, versions.get(ledger.uid))
                versions[ledger.uid] = ledger.version
        except StoreError as error:
            log.info("ledgers not followed", extra={"cause": str(error)})
            await asyncio.sleep(_RETRY_SECONDS)
        admitter.lost_race.clear()
