"""Keeps the conflicts up with the views. A watch event only notes names, and timers judge them.

A change to a name can alter the verdict on that name, on the wildcards above it, and, if it is a
wildcard, on all beneath it. Small jobs take turns by namespace. Those that need a long list of
names run beside them, one at a time, so there is only one such list.
"""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from itertools import islice

from claimkeeper.rules.facts import NamespaceLabels, RouteFact
from claimkeeper.rules.precedence import RouteRank, route_rank
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS, ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings, conflicts_on
from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard
from claimkeeper.rules.routes.rivals import Rivals
from claimkeeper.status.conflicts import GLANCE, Conflicts, Glance, StoredRoutes, Use
from claimkeeper.status.fairness import FairQueue, Slices

# Past the first, a namespace's waiting jobs give way to one pass over every name. While all
# namespaces together are past the second, each may keep only a few.
_MOST_JOBS, _MOST_JOBS_OF_ALL, _FEW_JOBS = 4096, 65_536, 64


class _Job(Enum):
    CHANGED = auto()
    JUDGE = auto()
    RELABELLED = auto()
    # The two long ones.
    JUDGE_BENEATH = auto()
    FIND_OLDEST_BENEATH = auto()


class Recount:
    def __init__(self, routes: StoredRoutes, conflicts: Conflicts, slices: Slices) -> None:
        # For a wildcard in conflict, the oldest use beneath it that is in the way of each user.
        self.oldest_beneath: dict[str, list[Use]] = {}
        self._routes, self._conflicts, self._slices = routes, conflicts, slices
        self._short, self._long = FairQueue[tuple[_Job, str]](), FairQueue[tuple[_Job, str]]()
        self._running: Iterator[bool] = iter(())
        self._moment: tuple[Glance, Ownership] | None = None
        slices.steps += [self._short_step, self._long_step]
        slices.afterwards.append(self._forget)
        for view in routes.views.values():
            view.listeners.append(self._changed)
        routes.labels.listeners.append(self._relabelled)
        if any(view.index.sizes for view in routes.views.values()):
            self._start_over("")

    def _changed(self, old: RouteFact | None, new: RouteFact | None) -> None:
        if fact := new or old:
            self._add(self._short, fact.namespace, _Job.CHANGED, changed_names(old, new))

    def _relabelled(self, old: NamespaceLabels | None, new: NamespaceLabels | None) -> None:
        if namespace := relabelled(old, new):
            self._add(self._short, namespace, _Job.RELABELLED, [""])

    def _add(
        self, queue: FairQueue[tuple[_Job, str]], namespace: str, job: _Job, names: Collection[str]
    ) -> None:
        if not names:
            return
        most = _MOST_JOBS if len(queue) <= _MOST_JOBS_OF_ALL else _FEW_JOBS
        if queue.count(namespace) + len(names) > most:
            self._start_over(namespace)
            return
        for name in names:
            queue.add(namespace, (job, name))
        self._slices.wake()

    def _start_over(self, namespace: str) -> None:
        self._short.drop(namespace)
        self._long.drop(namespace)
        # As the cluster's job, so that one pass serves every namespace that needs it.
        self._long.add("", (_Job.JUDGE_BENEATH, CATCH_ALL))
        self._slices.wake()

    def _short_step(self) -> bool:
        if not self._short:
            return False
        namespace, (job, name) = self._short.pop()
        if job is _Job.RELABELLED:
            self._reconsider(namespace)
            return True
        if not self._judge(name):
            self._add(self._long, namespace, _Job.FIND_OLDEST_BENEATH, [name])
        if job is _Job.CHANGED:
            self._spread(namespace, name)
        return True

    def _reconsider(self, namespace: str) -> None:
        """Labels decide what it may have, and so in whose way its routes and claims are."""
        views = self._routes.views
        if not any(views[key].index.sizes for key in CLAIM_KEYS):
            return
        if self._now()[0].size(namespace) > _MOST_JOBS:
            self._start_over(namespace)
            return
        for view in views.values():
            names = [h for one in view.index.within(namespace).values() for h in one.hostnames]
            self._add(self._short, namespace, _Job.CHANGED, names)

    def _spread(self, namespace: str, name: str) -> None:
        self._add(self._short, namespace, _Job.JUDGE, self._now()[1].wildcards_above(name))
        if is_wildcard(name):
            stored = IndexedHoldings(self._routes.indexes())
            used = list(islice(stored.used_within(name, frozenset()), GLANCE))
            if len(used) < GLANCE:
                self._add(self._short, namespace, _Job.JUDGE, [one for one, _ in used])
            else:
                self._add(self._long, namespace, _Job.JUDGE_BENEATH, [name])

    def _judge(self, name: str) -> bool:
        """Returns False for a wildcard with more beneath it than was looked at."""
        stored, known = self._now()
        self._conflicts.record(name, found := conflicts_on(known, name))
        if not found:
            self.oldest_beneath.pop(name, None)
        return name not in stored.cut_short

    def _long_step(self) -> bool:
        if next(self._running, False):
            return True
        if not self._long:
            return False
        _, (job, wildcard) = self._long.pop()
        if job is _Job.JUDGE_BENEATH:
            self._running = self._judge_beneath(wildcard)
        else:
            self._running = self._find_oldest_beneath(wildcard)
        return True

    def _judge_beneath(self, wildcard: str) -> Iterator[bool]:
        names = self._now()[0].hostnames_within(wildcard)
        if wildcard == CATCH_ALL:
            # The jobs that were dropped may have been for names that are gone.
            names += self._conflicts.hostnames
        while names:
            yield True
            if not self._judge(name := names.pop()):
                # Not by `_add`: were that to start over, no pass might ever be the last.
                user = next(self._now()[0].users(name), "")
                self._long.add(user, (_Job.FIND_OLDEST_BENEATH, name))

    def _find_oldest_beneath(self, wildcard: str) -> Iterator[bool]:
        # By the namespace that has the wildcard.
        oldest: dict[str, tuple[RouteRank, Use]] = {}
        for name in self._now()[0].hostnames_within(wildcard):
            for user in set(self._now()[0].users(wildcard)):
                yield True
                stored, known = self._now()
                if not stored.uses(user, wildcard):
                    continue
                rivals = Rivals(known, stored.oldest(user, wildcard))
                for namespace in set(stored.users(name)):
                    if rivals.lies_under(wildcard, name, namespace):
                        use = route_rank(stored.oldest(namespace, name)), (name, namespace)
                        oldest[user] = min(use, oldest.get(user, use))
        self.oldest_beneath[wildcard] = [use for _, use in oldest.values()]
        self._judge(wildcard)

    def _now(self) -> tuple[Glance, Ownership]:
        if self._moment is None:
            stored = Glance(self._routes, self.oldest_beneath)
            self._moment = stored, Ownership(self._routes.rule, stored)
        return self._moment

    def _forget(self) -> None:
        self._moment = None


def changed_names(old: RouteFact | None, new: RouteFact | None) -> Collection[str]:
    """Those on which the object now has another effect."""
    before, after = (one.hostnames if one else () for one in (old, new))
    if not old or not new:
        return before or after
    reworded = isinstance(old, ClaimFact) and isinstance(new, ClaimFact) and old.terms != new.terms
    if reworded or old.uid != new.uid or old.details != new.details:
        return {*before, *after}
    return () if before == after else set(before).symmetric_difference(after)


def relabelled(old: NamespaceLabels | None, new: NamespaceLabels | None) -> str | None:
    """The namespace's name, if its labels have changed."""
    one = new or old
    return None if one is None or (old and new and old.labels == new.labels) else one.name
