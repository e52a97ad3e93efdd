"""Makes the views safe again after a time in which writes were admitted without a ledger.

That is so under `warn`, before the route rule is turned on, and during a bypass. No watermark
covers those writes, so a view could reach every watermark and still lack one. They are all
stored a minute after enforcing begins. One consistent list then gives each view a floor: a
version that covers them, and that the view must reach before it is used.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from claimkeeper.ledger.entries import EXPIRY_SECONDS
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import View, now
from claimkeeper.rules.facts import Stored

log = logging.getLogger(__name__)

# Every API server has to hear of the change, too.
SETTLING_SECONDS = EXPIRY_SECONDS + 5
_POLL_SECONDS = 1.0
_RETRY_SECONDS = 10.0


class Floors:
    """For one rule on one replica. `enforcing` and `gaps` are by rule, and kept current.

    `enforcing` is None while unknown. `gaps` counts the times that it may have been false unseen.
    """

    def __init__(
        self,
        rule: str,
        views: Mapping[str, View[Any]],
        scan: Callable[[str], AsyncIterator[Stored]],
        enforcing: Mapping[str, bool | None],
        gaps: Mapping[str, int],
    ) -> None:
        # Whether this replica's verdicts take in every write that was stored without a ledger.
        self.active = False
        self._rule, self._views, self._scan = rule, views, scan
        self._enforcing, self._gaps = enforcing, gaps
        # Nothing records a bypass, so one may have ended just before this replica started.
        self._covered = False

    async def run(self) -> None:
        last_gap, gaps = now(), self._gaps[self._rule]
        while True:
            enforcing, before, gaps = self._enforcing[self._rule], gaps, self._gaps[self._rule]
            if enforcing is False or gaps != before or (enforcing is None and not self._covered):
                self._covered, last_gap = False, now()
            elif not self._covered and now() >= last_gap + SETTLING_SECONDS:
                self._covered = await self._raise_floors()
                continue  # A gap may have opened during the lists.
            was_active, self.active = self.active, self._covered and bool(enforcing)
            if self.active and not was_active:
                log.info("guarantee begins", extra={"rule": self._rule})
            await asyncio.sleep(_POLL_SECONDS)

    async def _raise_floors(self) -> bool:
        try:
            for source, view in self._views.items():
                floor = 0
                async for fact in self._scan(source):
                    floor = max(floor, fact.version)
                view.floor = floor
        except StoreError as error:
            log.warning("guarantee not begun", extra={"rule": self._rule, "cause": str(error)})
            await asyncio.sleep(_RETRY_SECONDS)
            return False
        return True
