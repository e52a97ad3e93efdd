"""The index of route hostnames, against a search through every route."""

import sys
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from claimkeeper.rules.index import Index
from tests.support.ownership import claim, route, selecting

LABELS = ["a", "ab", "b", "b-a"]


def some_name(random):
    return random.choice(["", "", "*."]) + ".".join(random.choices(LABELS, k=random.randint(1, 3)))


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_what_a_search_through_every_route_does(seed, monkeypatch):
    monkeypatch.setattr("claimkeeper.rules.index._MAX_BLOCK", 4)
    random, index, stored = Random(seed), Index(), {}
    for _ in range(400):
        place = random.choice("xyz"), str(random.randrange(6))
        if random.random() < 0.3:
            assert index.pop(*place) == stored.pop(place, None)
        else:
            names = dict.fromkeys(some_name(random) for _ in range(random.randrange(6)))
            new = replace(route(place[0], *names), name=place[1])
            assert index.put(new) == stored.get(place)
            stored[place] = new

        name, but = some_name(random), set(random.sample("xyz", random.randrange(3)))
        having = [one for one in stored.values() if name in one.hostnames]
        assert Counter(index.routes_with(name)) == Counter(having)
        wildcard = random.choice(["*", "*." + name.removeprefix("*.")])
        pairs = {(host, one.namespace) for one in stored.values() for host in one.hostnames}
        within = {pair for pair in pairs if pair[0].endswith(wildcard[1:])}
        assert sorted(index.route_names.within(wildcard)) == sorted({host for host, _ in within})
        found = index.route_names.used_within(wildcard, but)
        assert sorted(found) == sorted(pair for pair in within if pair[1] not in but)
        size = sum(len(one.hostnames) for one in stored.values() if one.namespace == "x")
        assert index.sizes.get("x", 0) == size


def steps(job):
    """How many lines of Python it runs."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        job()
    finally:
        sys.settrace(None)
    return count


def test_a_change_costs_the_same_however_many_routes_have_its_hostnames():
    def cost(routes):
        hostnames = [f"{n}.example" for n in range(100)]
        index = Index(route("shop", *hostnames) for _ in range(routes))
        new = route("shop", *hostnames)
        again = replace(new, version=2)
        return steps(lambda: index.put(new)), steps(lambda: index.put(again))

    assert cost(200) == cost(2)
    assert cost(2)[1] < 50


def test_a_search_beneath_a_wildcard_does_not_visit_the_askers_own_names():
    index = Index([route("shop", *(f"{n}.a.com" for n in range(20_000)))])
    assert steps(lambda: list(index.route_names.used_within("*.a.com", {"shop"}))) < 2_000


def test_a_claims_lists_count_toward_its_namespaces_hostnames():
    stored = claim("shop", "*.a.com", sharedWith=["blog", "wiki"], openTo=selecting(team="shop"))
    assert Index([stored]).sizes == {"shop": 5}
