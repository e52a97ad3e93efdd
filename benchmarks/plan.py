"""How much a run stores and sends."""

from typing import NamedTuple


class Plan(NamedTuple):
    quick: bool = False
    # The numbers of stored domains. Parts that need only one cluster use the middle one.
    domains: tuple[int, int, int] = (100, 10_000, 100_000)
    ingresses: tuple[int, int] = (100, 50_000)
    services: int = 20_000
    # The small tenants, which are also the namespaces that Ingresses are spread over.
    tenants: int = 100
    chains: tuple[int, int] = (10, 1000)
    rounds: int = 5
    # What each of the interleaved cases is sent in a round.
    creates_a_round: int = 120
    # What a case is sent in a turn of its own: by one client, and by a crowd.
    short_turn: int = 40
    long_turn: int = 320
    crowd: int = 32
    # How long domains keep arriving while their time to Ready is taken.
    arrival_seconds: int = 15
    # How long a bystander writes beside each scene of `neighbours`. It has less alone.
    scene_seconds: float = 6
    # The longest wait for a quiet machine.
    patience_seconds: float = 2

    @property
    def creates(self) -> int:
        return self.rounds * self.creates_a_round


QUICK = Plan(
    quick=True,
    domains=(10, 40, 80),
    ingresses=(10, 60),
    services=50,
    tenants=5,
    chains=(3, 20),
    rounds=1,
    creates_a_round=12,
    short_turn=4,
    long_turn=32,
    crowd=8,
    arrival_seconds=2,
    scene_seconds=2,
    patience_seconds=0,
)
