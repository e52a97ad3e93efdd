"""The dead-letter graph as a terminal tree, Mermaid or DOT."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from claimkeeper.manifests.judge import takoform
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.text.findings import printable
from claimkeeper.rules.takoform.kinds import Kind

# A longer chain starts again at the margin, which keeps the tree narrow and its size linear.
_TREE_DEPTH = 10
_RED = "#d1242f"


class Edge(NamedTuple):
    consumer: str
    # None if the consumer drops what fails.
    target: str | None
    on_cycle: bool


@dataclass
class DrawnQueue:
    missing: bool
    # False if the queue may have a consumer that could not be listed.
    complete: bool
    edges: list[Edge] = field(default_factory=list)

    @property
    def on_cycle(self) -> bool:
        return any(edge.on_cycle for edge in self.edges)

    @property
    def marks(self) -> list[str]:
        marks = {
            "missing": self.missing,
            "cycle": self.on_cycle,
            f"{len(self.edges)} consumers": len(self.edges) > 1,
            "messages rest here": self.complete and not self.edges and not self.missing,
        }
        return [mark for mark, applies in marks.items() if applies]


# The queues of each namespace, both by name.
Graph = dict[str, dict[str, DrawnQueue]]


def graph_of(inventory: Inventory) -> Graph:
    """A namespace that differs between environments is drawn for each, under both names."""
    graphs = {name: _graph(one) for name, one in inventory.environments.items()}
    if not graphs:
        return _graph(inventory)
    merged: Graph = {}
    for namespace in sorted({namespace for graph in graphs.values() for namespace in graph}):
        own = {name: graph[namespace] for name, graph in graphs.items() if namespace in graph}
        first, *others = own.values()
        if all(other == first for other in others):
            merged[namespace] = first
        else:
            merged |= {f"{namespace} in {name}": queues for name, queues in own.items()}
    return merged


def _graph(inventory: Inventory) -> Graph:
    graph: Graph = defaultdict(dict)
    for record in inventory.of_kind(Kind.QUEUE):
        complete = inventory.sees(Kind.CONSUMER, record.namespace)
        graph[record.namespace][record.name] = DrawnQueue(False, complete)
    for namespace, found in takoform.by_namespace(inventory.of_kind(Kind.CONSUMER)).items():
        queues = graph[namespace]
        complete = inventory.sees(Kind.CONSUMER, namespace)
        absent_is_missing = inventory.sees(Kind.QUEUE, namespace)
        for name, consumers in found.consumers.items():
            for one in consumers:
                for end in filter(None, (name, one.dead_letter)):
                    queues.setdefault(end, DrawnQueue(absent_is_missing, complete))
                queues[name].edges.append(Edge(one.name, one.dead_letter, found.on_cycle(one)))
    return {namespace: dict(sorted(graph[namespace].items())) for namespace in sorted(graph)}


def tree(graph: Graph) -> Iterator[str]:
    if not graph:
        yield "No queues."
    for number, (namespace, queues) in enumerate(graph.items()):
        if number:
            yield ""
        yield printable(f"namespace {namespace}")
        yield from map(printable, _Tree(queues).lines())


class _Tree:
    """Follows messages from each queue that nothing feeds, and draws a queue's edges once."""

    def __init__(self, queues: dict[str, DrawnQueue]) -> None:
        self._queues = queues
        self._drawn: set[str] = set()
        self._roots: list[str] = []

    def lines(self) -> Iterator[str]:
        fed = {edge.target for queue in self._queues.values() for edge in queue.edges}
        # Where nothing leads into a cycle, its queues are the only start there is.
        starts = [name for name in self._queues if name not in fed]
        starts += [name for name, queue in self._queues.items() if queue.on_cycle]
        self._roots = starts[::-1]
        while self._roots:
            if (name := self._roots.pop()) not in self._drawn:
                yield f"  {self._label(name)}"
                yield from self._below(name, "  ", 1)

    def _label(self, name: str) -> str:
        marks = self._queues[name].marks
        return f"{name} [{', '.join(marks)}]" if marks else name

    def _below(self, name: str, indent: str, depth: int) -> Iterator[str]:
        self._drawn.add(name)
        edges = self._queues[name].edges
        for number, (consumer, target, _) in enumerate(edges, 1):
            branch, rail = ("└─", "   ") if number == len(edges) else ("├─", "│  ")
            start = f"{indent}{branch} ({consumer}) →"
            if target is None:
                yield f"{start} [dropped]"
            elif target in self._drawn and self._queues[target].edges:
                yield f"{start} {self._label(target)}, see above"
            elif depth == _TREE_DEPTH and self._queues[target].edges:
                yield f"{start} {self._label(target)}, see below"
                self._roots.append(target)
            else:
                yield f"{start} {self._label(target)}"
                yield from self._below(target, indent + rail, depth + 1)


def mermaid(graph: Graph) -> Iterator[str]:
    yield "flowchart LR"
    for number, (namespace, queues) in enumerate(graph.items()):
        ids = _ids(number, queues)
        yield f'  subgraph n{number} ["{_mermaid_text(namespace)}"]'
        for name, queue in queues.items():
            label = "<br>".join(map(_mermaid_text, (name, *queue.marks)))
            style = ":::cycle" if queue.on_cycle else ":::missing" if queue.missing else ""
            yield f'    {ids[name]}["{label}"]{style}'
        if _drops(queues):
            yield f'    {ids[None]}(["dropped"])'
        for name, queue in queues.items():
            for consumer, target, on_cycle in queue.edges:
                arrow = "==>" if on_cycle else "-->"
                yield f'    {ids[name]} {arrow}|"{_mermaid_text(consumer)}"| {ids[target]}'
        yield "  end"
    yield f"  classDef cycle stroke:{_RED},stroke-width:3px"
    yield "  classDef missing stroke-dasharray:4 4"


def dot(graph: Graph) -> Iterator[str]:
    red = f', color="{_RED}", penwidth=2'
    yield "digraph dead_letters {"
    yield "  rankdir=LR;"
    yield "  node [shape=box];"
    for number, (namespace, queues) in enumerate(graph.items()):
        ids = _ids(number, queues)
        yield f"  subgraph cluster_{number} {{"
        yield f'    label="{_dot_text(namespace)}";'
        for name, queue in queues.items():
            label = r"\n".join(map(_dot_text, (name, *queue.marks)))
            style = red if queue.on_cycle else ""
            if queue.missing:
                style += ", style=dashed"
            yield f'    {ids[name]} [label="{label}"{style}];'
        if _drops(queues):
            yield f'    {ids[None]} [label="dropped", shape=ellipse];'
        for name, queue in queues.items():
            for consumer, target, on_cycle in queue.edges:
                attributes = f'label="{_dot_text(consumer)}"{red if on_cycle else ""}'
                yield f"    {ids[name]} -> {ids[target]} [{attributes}];"
        yield "  }"
    yield "}"


def _ids(number: int, queues: dict[str, DrawnQueue]) -> dict[str | None, str]:
    """Names appear only in labels: a queue may be called `end` or `node`."""
    ids: dict[str | None, str] = {name: f"n{number}q{at}" for at, name in enumerate(queues)}
    ids[None] = f"n{number}dropped"
    return ids


def _drops(queues: dict[str, DrawnQueue]) -> bool:
    return any(edge.target is None for queue in queues.values() for edge in queue.edges)


def _mermaid_text(text: str) -> str:
    return "".join(c if c.isalnum() or c in " .-" else f"#{ord(c)};" for c in printable(text))


def _dot_text(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
