"""The dead-letter graph of each namespace, and its cycles, in linear time.

`way_back` costs the length of a path, so asking it about each consumer of a long chain would be
quadratic. It is asked once for each group of queues that can all reach one another.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import partial

from claimkeeper.manifests import ranking
from claimkeeper.manifests.entry import Entry
from claimkeeper.rules.takoform.holding import way_back


class Routes:
    """The consumers of one namespace.

    As in status, a stored cycle runs only through the consumers that keep their queues. As in the
    webhook, an edge that a manifest adds must not lead back through any consumer at all.
    """

    def __init__(self, consumers: list[Entry]) -> None:
        # For each queue, the consumer that keeps it comes first.
        self.consumers: dict[str, list[Entry]] = {}
        for consumer in consumers:
            self.consumers.setdefault(consumer.subject, []).append(consumer)
        for rivals in self.consumers.values():
            if len(rivals) > 1:
                rivals.sort(key=ranking.queue_key)
        circling = on_cycles(consumers)
        self._last_added = {group: one for one, group in circling.items() if one.adds.edge}
        self._closed_by_files = {one for one in circling if circling[one] in self._last_added}
        self._stored = on_cycles(
            one for one in circling if self.consumers[one.subject][0] is one and not one.adds.edge
        )

    def on_cycle(self, consumer: Entry) -> bool:
        return consumer in self._closed_by_files or consumer in self._stored

    def cycles(self) -> Iterator[tuple[Entry, list[Entry]]]:
        """For each cycle: the consumer that ranks last, and the way back to its queue."""
        losers = {self._stored[one]: one for one in sorted(self._stored, key=ranking.edge_key)}
        for blamed, among in ((losers, self._stored), (self._last_added, self._closed_by_files)):
            for consumer in blamed.values():
                if (path := way_back(consumer, partial(self._draining, among))) is not None:
                    yield consumer, path

    def _draining(self, among: Container[Entry], queue: str) -> Iterable[Entry]:
        return (one for one in self.consumers.get(queue, ()) if one in among)


def on_cycles(consumers: Iterable[Entry]) -> dict[Entry, str]:
    """Those whose edges are on a cycle, each with a name for the queues that it can reach."""
    edges = [(one, one.dead_letter) for one in consumers if one.dead_letter]
    group = _groups([(one.subject, target) for one, target in edges])
    return {one: group[target] for one, target in edges if group[one.subject] == group[target]}


def by_namespace(consumers: Iterable[Entry]) -> dict[str, Routes]:
    grouped = defaultdict(list)
    for consumer in consumers:
        if consumer.subject:
            grouped[consumer.namespace].append(consumer)
    return {namespace: Routes(own) for namespace, own in grouped.items()}


def _groups(edges: list[tuple[str, str]]) -> dict[str, str]:
    """For each queue, a name for its strongly connected component (Kosaraju's algorithm)."""
    onward, backward = defaultdict(list), defaultdict(list)
    for source, target in edges:
        onward[source].append(target)
        backward[target].append(source)

    finished, seen = [], set()
    stack = [(source, False) for source in onward]
    while stack:
        queue, leaving = stack.pop()
        if leaving:
            finished.append(queue)
        elif queue not in seen:
            seen.add(queue)
            stack.append((queue, True))
            stack += ((target, False) for target in onward[queue])

    group: dict[str, str] = {}
    for root in reversed(finished):
        reached = [root]
        for queue in reached:
            if queue not in group:
                group[queue] = root
                reached += backward[queue]
    return group
