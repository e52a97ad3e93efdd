"""A bystander beside generated costly neighbours. `scenes.generated(seed)` gives any one again."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest

from benchmarks import bystander, scenes
from benchmarks.bench import Bench
from benchmarks.plan import Plan
from benchmarks.shapes import KINDS, SHAPES
from benchmarks.stage import Setup

SEEDS = range(10 * len(SHAPES))


def test_the_seeds_reach_every_shape_and_manner_and_most_kinds():
    generated = list(map(scenes.generated, SEEDS))
    assert generated == list(map(scenes.generated, SEEDS))
    assert {scene.shape for scene in generated} == set(SHAPES)
    assert {scene.manner for scene in generated} == set(scenes.Manner)
    assert {scene.namespaces for scene in generated} == {1, 3, 12, 100}
    assert len({scene.kind for scene in generated}) > 0.8 * len(KINDS)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with (
        ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool,
        closing(
            Bench(Plan(patience_seconds=0), tmp_path_factory.mktemp("s"), pool, print)
        ) as bench,
    ):
        (stage,) = bench.stages(Setup(10, replicas=2, with_routes=True))
        bystander.prepare(stage)
        yield stage


@pytest.mark.soak
@pytest.mark.parametrize("seed", SEEDS)
def test_no_neighbour_costs_a_bystander_a_write_or_a_replica_its_memory(stage, seed):
    seen = bystander.play(stage, scene := scenes.generated(seed))
    print(f"\nseed {seed}, {scene.title}: {seen}")
    answers = seen["answers to the load"]
    assert answers, "the load was not sent"
    assert answers.keys().isdisjoint({413, 422}), "the API server took the load to be invalid"
    assert (seen["beside"]["lost"], seen["beside"]["stayed_ready"]) == ({}, True)
    assert seen["peak_mebibytes_so_far"] <= bystander.MEBIBYTES
