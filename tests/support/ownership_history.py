"""Whether a history of routes, claims and labels is one that the model allows.

No state is wrong in itself, since a claim can be deleted from under the routes that it let in. So
each write is judged: it must have been legal at some moment between its start and its commit, and
each write that was stored after that moment must fit either before it or after it.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tests.support.ownership_model import Thing, admits


@dataclass(frozen=True, eq=False, repr=False)
class Version(Thing):
    """One stored version."""

    deleted: bool = False
    # How many versions were known to be stored when its write began. None if it is not judged.
    began: int | None = None
    # The kinds that did not count under the settings of that time.
    ignores: tuple = ()


class Violation(NamedTuple):
    # "never legal", or "race" for two writes that fit in neither order.
    fault: str
    position: int
    write: Version
    rival: Version | None = None


class History:
    def __init__(self):
        # `states[n]` is what was stored before `versions[n]`.
        self.versions, self.states = [], [{}]
        self._legal = cache(self._is_legal)

    def add(self, version):
        state = self.states[-1] | {version.key: version}
        if version.deleted:
            del state[version.key]
        self.versions.append(version)
        self.states.append(state)

    def amend(self, **fields):
        """Of the latest version."""
        self.states.pop()
        self.add(replace(self.versions.pop(), **fields))

    def violations(self):
        return [found for n in range(len(self.versions)) if (found := self._violation(n))]

    def _violation(self, position):
        write = self.versions[position]
        if write.began is None:
            return None
        rival = None
        for moment in self._moments(position):
            if self._legal(position, moment):
                later = (n for n in range(moment, position) if self._clash(position, moment, n))
                if (clash := next(later, None)) is None:
                    return None
                rival = rival or self.versions[clash]
        return Violation("race" if rival else "never legal", position, write, rival)

    def _clash(self, position, moment, other):
        return not (
            self.versions[other].began is None
            or self._legal(position, moment, beside=other)
            or any(self._legal(other, n, beside=position) for n in self._moments(other))
        )

    def _moments(self, position):
        """When the write can have been judged, latest first: never before what it replaces."""
        write = self.versions[position]
        old = self.states[position].get(write.key)
        moments = range(position, write.began - 1, -1)
        return [n for n in moments if old is None or self.states[n].get(write.key) is old]

    def _is_legal(self, position, moment, beside=None):
        write, state = self.versions[position], self.states[moment]
        # A create can have been judged while an earlier object of its name was still there.
        if write.key not in self.states[position]:
            state = {key: one for key, one in state.items() if key != write.key}
        if beside is not None:
            other = self.versions[beside]
            if other.namespace == write.namespace and not other.is_claim and other.key in state:
                # Giving up a name is as a delete, which a write that relies on it may overlap.
                state = state | {"given up": state[other.key]}
            state = state | {other.key: other}
        return allows(state, write)


def allows(state, new):
    """Whether the model admits each name that the write adds."""
    return admits([one for one in state.values() if one.kind not in new.ignores], new)
