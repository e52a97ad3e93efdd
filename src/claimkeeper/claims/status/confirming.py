"""Views of different kinds lag apart, so what they show is read live before it raises an alarm."""

from collections.abc import Iterable, Mapping
from typing import Any

from claimkeeper.claims.facts import labels_in
from claimkeeper.claims.policies.routes import RoutePolicy


class Grounds:
    """What one judgement rests on. Judge with its `labels`, which notes what was asked for."""

    def __init__(self, policy: RoutePolicy) -> None:
        self._policy, self._seen = policy, policy.holdings().labels
        self._asked: dict[str, Mapping[str, str]] = {}

    def labels(self, namespace: str) -> Mapping[str, str]:
        return self._asked.setdefault(namespace, self._seen(namespace))

    async def hold(self, facts: Iterable[Any]) -> bool:
        """Whether those routes and claims, and the labels, are stored as they were seen."""
        if await self._policy.outdated(list(facts)):
            return False
        live = await self._policy.live_labels(list(self._asked)) if self._asked else {}
        return all(labels_in(live[name]) == seen for name, seen in self._asked.items())
