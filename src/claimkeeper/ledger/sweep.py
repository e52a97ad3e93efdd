"""Looks after quiet ledgers, which no admission comes by to settle."""

import asyncio
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress

from claimkeeper.ledger.batching import Batchers
from claimkeeper.ledger.entries import Scope
from claimkeeper.ledger.store import Conflict, LedgerList, StoreError

log = logging.getLogger(__name__)

# Well inside the time for which a view remembers a deletion.
SWEEP_SECONDS = 15.0
_SWEEPS_PER_COLLECTION = 20


class Sweeper:
    def __init__(
        self,
        batchers: Batchers,
        store: LedgerList,
        kinds: Collection[str],
        in_use: Callable[[], Collection[Scope]],
        permanent: Scope | None,
    ) -> None:
        """The ledgers of scopes of these `kinds` come and go, and the store lists them.

        The `permanent` one is not listed, and never deleted. It is made ahead of any write,
        since its first watermarks take a list of the whole cluster.
        """
        # By kind of scope, across the cluster, as of the last sweep.
        self.pending = dict.fromkeys(kinds, 0)
        self._batchers, self._store, self._kinds, self._in_use = batchers, store, kinds, in_use
        self._permanent = permanent

    async def run(self) -> None:
        for sweeps in itertools.count():
            try:
                await self.sweep()
                if self._kinds and sweeps % _SWEEPS_PER_COLLECTION == 0:
                    await self.collect()
            except StoreError as error:
                log.warning("ledgers not swept", extra={"cause": str(error)})
            await asyncio.sleep(SWEEP_SECONDS)

    async def sweep(self) -> None:
        """Settles what can be settled, and starts this replica's expiry clock on the rest."""
        listed = await self._store.ledgers(with_pending=True)
        ledgers = [ledger for ledger in listed if ledger.scope.kind in self._kinds]
        entries = Counter(ledger.scope.kind for ledger in ledgers for _ in ledger.pending)
        self.pending |= {kind: entries[kind] for kind in self._kinds}
        for ledger in ledgers:
            if self._batchers.of(ledger.scope).quiet:
                await self._tidy(ledger.scope, create=False)
        self._batchers.forget_idle()
        if scope := self._permanent:
            await self._tidy(scope, create=True)
            left = self._batchers.of(scope).ledger
            self.pending[scope.kind] = len(left.pending) if left else 0

    async def collect(self) -> None:
        """Deletes the empty ledgers of scopes that hold no objects."""
        ledgers = await self._store.ledgers(with_pending=False)
        in_use = self._in_use()
        for ledger in ledgers:
            if ledger.scope not in in_use and not ledger.pending:
                with suppress(Conflict):
                    await self._store.delete_ledger(ledger)

    async def _tidy(self, scope: Scope, *, create: bool) -> None:
        batcher = self._batchers.of(scope)
        batcher.tidy(create=create)
        # Ledgers are tidied one at a time, but a busy batcher never finishes.
        if batcher.task:
            await asyncio.wait([batcher.task], timeout=1)
