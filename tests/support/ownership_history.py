"""Whether a history of routes, claims and labels is one that the model allows.

No state is wrong in itself, since a claim can be deleted from under the routes that it let in. So
each write is judged: it must have been legal at some moment between its start and its commit, and
each write that was stored after that moment must fit either before it or after it.
"""

from functools import cache
from typing import NamedTuple

from tests.support.ownership_model import Use, model_admits


class Version(NamedTuple):
    """One stored version of a route or a claim, or of a Namespace, whose `terms` are its labels."""

    kind: str
    namespace: str
    name: str
    hostnames: tuple = ()
    terms: dict | None = None
    deleted: bool = False
    # How many versions were known to be stored when its write began. None if it is not judged.
    began: int | None = None
    # The kinds that did not count under the settings of that time.
    ignores: tuple = ()
    # Two namespaces can get claims for one name while no guarantee holds. The older comes first.
    created: str = ""

    @property
    def key(self):
        return self.kind, self.namespace, self.name

    @property
    def is_claim(self):
        return "HostnameClaim" in self.kind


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

    def violations(self):
        return [found for n in range(len(self.versions)) if (found := self._violation(n))]

    def _violation(self, position):
        write = self.versions[position]
        if write.began is None:
            return None
        rival = None
        for moment in range(position, write.began - 1, -1):
            if self._legal(position, moment):
                later = (n for n in range(moment, position) if self._clash(position, moment, n))
                if (clash := next(later, None)) is None:
                    return None
                rival = rival or self.versions[clash]
        return Violation("race" if rival else "never legal", position, write, rival)

    def _clash(self, position, moment, other):
        began = self.versions[other].began
        return not (
            began is None
            or self._legal(position, moment, beside=other)
            or any(self._legal(other, n, beside=position) for n in range(began, other + 1))
        )

    def _is_legal(self, position, moment, beside=None):
        write, state = self.versions[position], self.states[moment]
        if beside is not None:
            other = self.versions[beside]
            if other.namespace == write.namespace and not other.is_claim and other.key in state:
                # Giving up a name is as a delete, which a write that relies on it may overlap.
                other = other._replace(hostnames=(*other.hostnames, *state[other.key].hostnames))
            state = state | {other.key: other}
        return allows(state, self.states[position].get(write.key), write)


def allows(state, old, new):
    """Whether the model admits each name that the write adds."""
    added = [name for name in new.hostnames if not old or name not in old.hostnames]
    if not added or not new.namespace:
        return True
    labels = {one.name: one.terms for one in state.values() if one.kind == "Namespace"}
    uses = []
    for one in sorted(state.values(), key=lambda one: (one.created, one.namespace, one.name)):
        if one.hostnames and one.kind not in new.ignores:
            terms = one.terms if one.is_claim else {}
            audiences = [_audience(terms.get(field), labels) for field in ("sharedWith", "openTo")]
            uses += (Use(one.namespace, name, one.is_claim, *audiences) for name in one.hostnames)
    return all(model_admits(uses, Use(new.namespace, n, new.is_claim, [], [])) for n in added)


def _audience(given, labels):
    named = list((given or {}).get("namespaces", ()))
    if not given or "namespaceSelector" not in given:
        return named
    wanted = given["namespaceSelector"].get("matchLabels", {}).items()
    return named + [namespace for namespace, own in labels.items() if wanted <= own.items()]
