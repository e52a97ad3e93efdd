"""Queues in a namespace: one consumer each, and no dead-letter path that leads back."""

from collections.abc import Callable, Iterable, Sequence

from claimkeeper.admission.takoform import TakoformAsk, TakoformPolicy
from claimkeeper.ledger.entries import Entry, Ledger
from claimkeeper.ledger.policy import Blocked, Broken, Granted, NoRoom, Ruling, Snapshot
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.precedence import Holders, drainer
from claimkeeper.rules.takoform.holding import cycle_message, rivals, way_back
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.wording import PENDING, quoted

# In one ledger. The longest entry takes under 900 bytes, and a Lease holds 256 KiB of annotations.
MAX_PENDING = 256


class QueuePolicy(TakoformPolicy):
    rule = "consumer"

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace

    async def judge(
        self, asks: Sequence[TakoformAsk], snapshot: Snapshot[Fact], ledger: Ledger
    ) -> Callable[[TakoformAsk, Sequence[Entry]], Ruling[Fact]]:
        stored = snapshot[Kind.CONSUMER].holders(self._namespace)
        return lambda ask, pending: _judge(ask, stored, pending)

    def lacks_room(self, entry: Entry, pending: Sequence[Entry]) -> NoRoom | None:
        """The ledger is one namespace's own, so there is nobody to share it with."""
        return None if len(pending) < MAX_PENDING else NoRoom([pending[0], pending[-1]])


def _judge(ask: TakoformAsk, stored: Holders, pending: Sequence[Entry]) -> Ruling[Fact]:
    """A new edge is judged over all stored ones: a second consumer may yet become the first."""
    entry = ask.entry
    proposed: dict[str, tuple[Entry, ...]] = {}
    for other in pending:
        proposed[other.subject] = (*proposed.get(other.subject, ()), other)

    if ask.added.subject and (holders := rivals(entry, stored.get(entry.subject, ()))):
        holder = drainer(holders)
        message = wording.queue_drained(entry.subject, holder.namespace, holder.name)
        return Broken("consumer", message, [holder])

    def every_edge(queue: str) -> Iterable[Fact | Entry]:
        edges = stored.get(queue, ())
        return (*edges, *proposed[queue]) if queue in proposed else edges

    # The usual write closes no cycle, so one walk over all edges settles it.
    if ask.added.edge and (possible := way_back(entry, every_edge)) is not None:
        if (path := way_back(entry, lambda queue: stored.get(queue, ()))) is not None:
            return Broken("cycle", cycle_message(entry, path), path)
        return _blocked(entry.subject, [step for step in possible if isinstance(step, Entry)])
    if ask.added.subject and (racing := rivals(entry, proposed.get(entry.subject, ()))):
        return _blocked(entry.subject, racing)
    return Granted()


def _blocked(queue: str, by: Sequence[Entry]) -> Blocked:
    last = by[-1]
    theirs = f"a competing write of QueueConsumer {last.namespace}/{last.name}, which {PENDING}"
    if last.subject == queue:
        return Blocked("consumer", f"queue {quoted(queue)} is claimed by {theirs}", by)
    message = f"the dead letters of queue {quoted(queue)} would come back through {theirs}"
    return Blocked("cycle", message, by)
