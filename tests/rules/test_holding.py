from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claimkeeper.rules.takoform.holding import Asked, added, cycle_queues, rivals, way_back


class Edge(NamedTuple):
    name: str
    subject: str
    dead_letter: str | None
    namespace: str = "ns"


def walk(proposed, edges):
    by_queue = {}
    for edge in edges:
        by_queue.setdefault(edge.subject, []).append(edge)
    return way_back(proposed, lambda queue: by_queue.get(queue, ()))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (None, Asked("a"), (True, False)),
        (None, Asked("a", "b"), (True, True)),
        (Asked("a", "b"), Asked("a", "b"), (False, False)),
        (Asked("a", "b"), Asked("a"), (False, False)),
        (Asked("a", "b"), Asked("a", "c"), (False, True)),
        (Asked("a", "b"), Asked("c", "b"), (True, True)),
    ],
)
def test_only_a_new_subject_or_a_new_edge_is_a_new_claim(old, new, expected):
    assert added(old, new) == expected


def test_an_object_is_no_rival_of_its_own_but_its_namesake_elsewhere_is():
    own, namesake = Edge("x", "a", None), Edge("x", "a", None, "elsewhere")
    assert rivals(own, [own._replace(dead_letter="b"), namesake]) == [namesake]


QUEUES = st.sampled_from("abcdef")


@given(QUEUES, QUEUES, st.lists(st.tuples(QUEUES, QUEUES), max_size=10))
def test_a_way_back_is_found_exactly_when_the_queue_is_reachable(queue, target, pairs):
    reachable = {target}
    for _ in pairs:
        reachable |= {end for start, end in pairs if start in reachable}
    proposed = Edge("new", queue, target)
    path = walk(proposed, [Edge(f"e{n}", *pair) for n, pair in enumerate(pairs)])
    assert (path is not None) == (queue in reachable)
    if path is not None:
        steps = [proposed, *path]
        assert [step.dead_letter for step in steps] == cycle_queues(proposed, path)[1:]


def test_the_walk_needs_no_recursion():
    chain = [Edge(f"c{n}", f"q{n}", f"q{n + 1}") for n in range(50_000)]
    assert walk(Edge("new", "q50000", "q0"), chain) == chain
    assert walk(Edge("new", "aside", "q0"), chain) is None
