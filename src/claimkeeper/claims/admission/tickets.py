"""What requests hand to a round, and what rounds count."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from claimkeeper.claims.ledger import AnyFact
from claimkeeper.claims.policies.rulings import Ruling


@dataclass
class Counts:
    conflicts: int = 0
    queries: int = 0
    expired: int = 0


@dataclass(eq=False)
class Ticket:
    """One request's place in the next round."""

    # The write, as its policy describes it.
    ask: Any
    dry_run: bool = False
    # Read the ledger again rather than trust the cached copy.
    fresh: bool = False
    # What live reads have shown: a version that is stored, and facts that no longer are.
    floor: int = 0
    outdated: Sequence[AnyFact] = ()
    ruling: asyncio.Future[Ruling] = field(default_factory=asyncio.Future)
    # As `floor`, by source, for a policy that has several.
    floors: Mapping[str, int] = field(default_factory=dict)
    # Answer NameInUse, and write no entry, if this is a create and its name seems to be taken.
    check_name: bool = False
    # A create of a name that is taken: answer NameInUse unless the ledger has room to spare.
    only_spare_room: bool = False
    # A round has granted it, and then lost its compare-and-swap.
    outraced: bool = False
    # Its early entry may have been passed, so it waits for the view from now on.
    passed: bool = False
