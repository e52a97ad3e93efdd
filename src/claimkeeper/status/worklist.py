"""Which objects need judging again after a change: those that it can affect, and no others."""

import math
from collections import OrderedDict, deque
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

from claimkeeper.ledger.views import Views, now
from claimkeeper.rules.facts import Fact, Namespace, Reason, Target
from claimkeeper.rules.takoform.holding import HOLDING_KINDS
from claimkeeper.rules.takoform.kinds import REFERENCES, Kind
from claimkeeper.status.fairness import FairQueue, listening

# The rate of new names is taken over this many.
_RATE_SAMPLE = 60


class Key(NamedTuple):
    kind: Kind
    namespace: str
    name: str


def references(kind: Kind, fact: Fact) -> list[tuple[str, str]]:
    """The spec's references, as field and name."""
    named = [("worker", fact.worker)]
    if kind is Kind.CONSUMER:
        named.append(("queue", fact.subject))
    if fact.dead_letter is not None:
        named.append(("deadLetterQueue", fact.dead_letter))
    return named


class Worklist:
    def __init__(self, views: Views) -> None:
        self.last_new_name = -math.inf
        self._views = views
        self.queue = FairQueue[Key]()
        # When each change in the queue was marked.
        self._marked: OrderedDict[Key, float] = OrderedDict()
        self._new_names: deque[float] = deque(maxlen=_RATE_SAMPLE)
        # The first pass over everything can be long, so it joins the queue an object at a time.
        self._first_pass: list[tuple[Kind, list[Fact]]] = []
        # From a target and a kind to the names of that kind's objects that refer to it.
        self._referrers: dict[tuple[Key, Kind], set[str]] = {}
        self._cycle_losers: dict[str, set[str]] = {}

    def __len__(self) -> int:
        return len(self.queue) + sum(len(facts) for _, facts in self._first_pass)

    def longest_wait(self) -> float:
        """Of the changes that are still to be judged."""
        return now() - next(iter(self._marked.values()), now())

    def names_a_second(self) -> float:
        if len(self._new_names) < _RATE_SAMPLE:
            return 0
        return _RATE_SAMPLE / max(now() - self._new_names[0], 1e-3)

    def following(self) -> AbstractContextManager[None]:
        """Lists everything stored, and then follows the views."""
        holders, targets = self._views.holders.items(), self._views.targets.items()
        self._first_pass = [(Kind(kind), list(view.index)) for kind, view in holders]
        self._go_on()
        return listening(
            *((one.listeners, partial(self._holder_changed, Kind(kind))) for kind, one in holders),
            *((one.listeners, partial(self._target_changed, Kind(kind))) for kind, one in targets),
            (self._views.namespaces.listeners, self._namespace_changed),
        )

    def mark(self, key: Key) -> None:
        self._marked.setdefault(key, now())
        self.queue.add(key.namespace, key)

    def begin(self, key: Key) -> Fact | None:
        """For a key from the queue. From here on, a change to what it depends on marks it."""
        self._marked.pop(key, None)
        self._go_on()
        if fact := self._views.holders[key.kind].index.get(key.namespace, key.name):
            self._remember(key.kind, fact)
        return fact

    def _go_on(self) -> None:
        while self._first_pass and not self.queue:
            kind, facts = self._first_pass[-1]
            if facts:
                fact = facts.pop()
                self.queue.add(fact.namespace, Key(kind, fact.namespace, fact.name))
            else:
                self._first_pass.pop()

    def _remember(self, kind: Kind, fact: Fact) -> None:
        for field, name in references(kind, fact):
            target = Key(REFERENCES[field], fact.namespace, name)
            self._referrers.setdefault((target, kind), set()).add(fact.name)
        if fact.report and fact.report.reason is Reason.DEAD_LETTER_CYCLE:
            self._cycle_losers.setdefault(fact.namespace, set()).add(fact.name)

    def _forget(self, kind: Kind, fact: Fact) -> None:
        for field, name in references(kind, fact):
            target = Key(REFERENCES[field], fact.namespace, name)
            _discard(self._referrers, (target, kind), fact.name)
        if kind is Kind.CONSUMER:
            _discard(self._cycle_losers, fact.namespace, fact.name)

    def _holder_changed(self, kind: Kind, old: Fact | None, new: Fact | None) -> None:
        if old:
            self._forget(kind, old)
            self._marked.pop(key := Key(kind, old.namespace, old.name), None)
            self.queue.discard(old.namespace, key)
            self._go_on()
        if new and (old is None or old.subject != new.subject):
            self.last_new_name = now()
            self._new_names.append(self.last_new_name)
        for fact in filter(None, (old, new)):
            self._mark_holders(kind, fact, {self._views.tenant_of(fact.namespace)})
            if kind is Kind.CONSUMER:
                for name in self._cycle_losers.get(fact.namespace, ()):
                    self.mark(Key(kind, fact.namespace, name))

    def _target_changed(self, kind: Kind, old: Target | None, new: Target | None) -> None:
        target = new or old
        if target is None or (old and new and old.uid == new.uid):
            return
        key = Key(kind, target.namespace, target.name)
        for referrer in HOLDING_KINDS:
            for name in self._referrers.get((key, referrer), ()):
                self.mark(Key(referrer, target.namespace, name))

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        namespace = new or old
        if namespace is None or (old and new and old.tenant == new.tenant):
            return
        tenants = {one.tenant if one else None for one in (old, new)}
        for domain in self._views.holders[Kind.DOMAIN].index.within(namespace.name).values():
            self._mark_holders(Kind.DOMAIN, domain, tenants)

    def _mark_holders(self, kind: Kind, fact: Fact, tenants: set[str | None]) -> None:
        for holder in self._views.holders[kind].index.holders(fact.namespace).get(fact.subject, ()):
            if self._views.tenant_of(holder.namespace) in tenants:
                self.mark(Key(kind, holder.namespace, holder.name))


def _discard(sets: dict[Any, set[str]], key: object, member: str) -> None:
    if (members := sets.get(key)) is not None:
        members.discard(member)
        if not members:
            del sets[key]
