"""Makes the views safe again after a time in which writes were admitted without a ledger.

That is so under `warn`, before the route rule is turned on, and during a bypass. No watermark
covers those writes, so a view could reach every watermark and still lack one. They have all
committed a minute after enforcing begins. One consistent list then gives each view a floor: a
version that covers them, and that the view must reach before it is used.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from claimkeeper.ledger.entries import EXPIRY_SECONDS, AnyFact
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import View, now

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
        views: Mapping[Any, View[Any]],
        scan: Callable[[Any], AsyncIterator[AnyFact]],
        enforcing: Mapping[str, bool | None],
        gaps: Mapping[str, int] | None = None,
    ) -> None:
        # Whether this replica's verdicts take in every write that was stored without a ledger.
        self.active = False
        self.rule, self._views, self._scan, self._enforcing = rule, views, scan, enforcing
        self._gaps = {} if gaps is None else gaps

    async def run(self, *, had_gap: bool) -> None:
        """`had_gap`: writes may have gone without a ledger shortly before this replica started."""
        covered, last_gap, gaps = not had_gap, now(), self._gaps.get(self.rule)
        while True:
            enforcing, before, gaps = self._enforcing[self.rule], gaps, self._gaps.get(self.rule)
            if enforcing is False or gaps != before or (enforcing is None and not covered):
                covered, last_gap = False, now()
            elif not covered and now() >= last_gap + SETTLING_SECONDS:
                covered = await self._raise_floors()
                continue  # A gap may have opened during the lists.
            was_active, self.active = self.active, covered and bool(enforcing)
            if self.active and not was_active:
                log.info("guarantee begins", extra={"rule": self.rule})
            await asyncio.sleep(_POLL_SECONDS)

    async def _raise_floors(self) -> bool:
        try:
            for source, view in self._views.items():
                floor = 0
                async for fact in self._scan(source):
                    floor = max(floor, fact.version)
                view.floor = floor
        except StoreError as error:
            log.warning("guarantee not begun", extra={"rule": self.rule, "cause": str(error)})
            await asyncio.sleep(_RETRY_SECONDS)
            return False
        return True
