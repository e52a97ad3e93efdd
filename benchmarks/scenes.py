"""Costly neighbours: a shape of write, a kind, a manner of sending it, and how many do so."""

import itertools
from collections.abc import Iterator
from enum import StrEnum
from random import Random
from typing import NamedTuple

import orjson

from benchmarks import manifests, shapes
from benchmarks.shapes import CLAIM, CONSUMER, DOMAIN, SHAPES, Shape, Site
from benchmarks.traffic import Request
from tests.support import awkward
from tests.support.api import path_of
from tests.support.routes import HTTP_ROUTE, INGRESS, SERVICE

# Bounds on a load, beyond which a small machine measures only its API server.
_BYTES_A_SECOND = 1_500_000
_WRITES_A_SECOND = 60
_BYTES_IN_FLIGHT = 4_000_000
# Shapes that store nothing first, and are small enough to come from a hundred namespaces.
_FOR_A_CROWD = (shapes.small, shapes.many_names, shapes.many_parents)


class Manner(StrEnum):
    CHURN = "created and deleted"
    EDITS = "created and annotated"
    DRY_RUN = "as dry runs"
    ABORTED = "aborted by a quota"


class Scene(NamedTuple):
    name: str
    shape: Shape
    kind: str
    manner: Manner
    namespaces: int = 1
    size: float = 1
    clients: int = 32

    @property
    def title(self) -> str:
        where = "one namespace" if self.namespaces == 1 else f"{self.namespaces} namespaces"
        shape, kind = self.shape.__name__.replace("_", " "), self.kind.partition(".")[0]
        return f"{shape} ({kind}), {self.manner}, from {where}"

    def sites(self) -> list[Site]:
        return [Site(f"{self.name}-{n}", self.kind, self.size) for n in range(self.namespaces)]

    def pace(self) -> tuple[int, float]:
        """How many clients send, and the seconds between one's writes. They begin together."""
        size = len(orjson.dumps(self.shape(self.sites()[0]).new("w0")))
        clients = min(self.clients, _BYTES_IN_FLIGHT // size)
        return clients, clients / min(_WRITES_A_SECOND, _BYTES_A_SECOND / size)

    def load(self) -> Iterator[Request]:
        """Endless. Only a few objects for each client are stored at any time."""
        makers, kept = [self.shape(site).new for site in self.sites()], self.pace()[0]

        def body(number: int) -> dict:
            return makers[number % len(makers)](f"w{number // len(makers)}")

        paths = []
        for number in itertools.count():
            if self.manner is Manner.EDITS and number >= kept:
                annotated = {"metadata": {"annotations": {"turn": str(number)}}}
                yield Request("PATCH", paths[number % kept], annotated)
                continue
            create = manifests.create(new := body(number), self.manner is Manner.DRY_RUN)
            yield create._replace(body=awkward.spelled(new).encode())
            paths.append(path_of(new))
            if self.manner is Manner.CHURN and number >= kept:
                yield Request("DELETE", paths.pop(0))


def generated(seed: int) -> Scene:
    """The shapes take turns, so any run of as many seeds has each."""
    random, shape = Random(seed), list(SHAPES)[seed % len(SHAPES)]
    namespaces = random.choice([1, 3, 12, 100] if shape in _FOR_A_CROWD else [1, 1, 3])
    return Scene(
        f"seed{seed}",
        shape,
        random.choice(SHAPES[shape]),
        random.choice(list(Manner)),
        namespaces,
        size=random.choice([1, 1, random.random()]),
        clients=random.choice([1, 8, 32, 64]),
    )


# The benchmark's, which are the same in every run.
SCENES = (
    Scene("claims", shapes.heavy_claims, INGRESS, Manner.CHURN, clients=64),
    Scene("nested", shapes.nested_wildcards, HTTP_ROUTE, Manner.DRY_RUN),
    Scene("large", shapes.many_parents, INGRESS, Manner.ABORTED, namespaces=3),
    Scene("crowd", shapes.small, INGRESS, Manner.ABORTED, namespaces=100),
    Scene("tenant", shapes.small, DOMAIN, Manner.ABORTED, namespaces=100),
    Scene("beneath", shapes.names_beneath, CLAIM, Manner.DRY_RUN),
    Scene("loans", shapes.borrowed_paths, INGRESS, Manner.CHURN),
    Scene("escapes", shapes.escapes, INGRESS, Manner.CHURN, clients=1),
    Scene("deep", shapes.deep_metadata, INGRESS, Manner.CHURN, clients=1),
    Scene("watched", shapes.many_names, SERVICE, Manner.CHURN),
    Scene("overlap", shapes.overlapping, HTTP_ROUTE, Manner.CHURN, namespaces=3),
    Scene("cycle", shapes.cycle, CONSUMER, Manner.CHURN),
)
