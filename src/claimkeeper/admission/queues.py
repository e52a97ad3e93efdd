"""Queues in a namespace: one consumer each, and no dead-letter path that leads back."""

from collections.abc import Callable, Iterable, Sequence

from claimkeeper.admission.takoform import Ask, ScopedPolicy
from claimkeeper.ledger.entries import Entry
from claimkeeper.ledger.policy import AnyLedger, Blocked, Broken, Granted, Holdup, Ruling, Snapshot
from claimkeeper.rules import waiting, wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.precedence import Holders, drainer
from claimkeeper.rules.takoform.holding import cycle_message, rivals, way_back


class QueuePolicy(ScopedPolicy):
    rule = "consumer"

    async def judge(
        self,
        asks: Sequence[Ask],
        snapshot: Snapshot,
        ledger: AnyLedger[Entry],
        pending: Sequence[Entry],
    ) -> Callable[[Ask, Sequence[Entry]], Ruling]:
        stored = snapshot[self.scope.kind].holders(self.scope.key)
        return lambda ask, pending: judge_consumer(ask, stored, pending)

    def holdup(self, ask: Ask, blocker: Entry) -> Holdup:
        queue = ask.entry.subject
        if blocker.subject == queue:
            return Holdup("consumer", waiting.for_queue(queue, blocker.namespace, blocker.name))
        return Holdup("cycle", waiting.for_edge(queue, blocker.namespace, blocker.name))


def judge_consumer(ask: Ask, stored: Holders, pending: Sequence[Entry]) -> Ruling:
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
        return Blocked([step for step in possible if isinstance(step, Entry)])
    if ask.added.subject and (racing := rivals(entry, proposed.get(entry.subject, ()))):
        return Blocked(racing)
    return Granted()
