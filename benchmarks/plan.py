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
    # A round gives one client this many short turns, and a crowd of clients one long turn.
    short_turns_a_round: int = 3
    # Status is written for the first four creates of a turn. In a turn of this length that is
    # about the share that a client who never stops would meet.
    short_turn: int = 40
    long_turn: int = 400
    crowd: int = 32
    # How long claims keep arriving while their time to Ready is taken.
    arrival_seconds: int = 30
    # How long a bystander writes beside each scene of `neighbours`. It has half of that alone.
    scene_seconds: float = 8
    # The longest wait for a quiet machine.
    patience_seconds: float = 5

    @property
    def short_turns(self) -> int:
        return self.rounds * self.short_turns_a_round


QUICK = Plan(
    quick=True,
    domains=(10, 40, 80),
    ingresses=(10, 60),
    services=50,
    tenants=5,
    chains=(3, 20),
    rounds=1,
    short_turns_a_round=2,
    short_turn=4,
    long_turn=32,
    crowd=8,
    arrival_seconds=2,
    scene_seconds=2,
    patience_seconds=0,
)
