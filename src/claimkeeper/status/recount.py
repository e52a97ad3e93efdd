"""Keeps the conflicts up with the views. A watch event only notes names, and timers judge them.

A change to a name can alter the verdict on that name, on the wildcards above it, and, if it is a
wildcard, on all beneath it. Small jobs take turns by namespace. Those that need a long list of
names run beside them, one at a time, so there is only one such list.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

from claimkeeper.rules.facts import NamespaceLabels, RouteFact, labels_in
from claimkeeper.rules.precedence import RouteRank, route_rank
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLAIM_KEYS, HOSTNAME_CLAIMS, ClaimFact
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.names import CATCH_ALL, is_wildcard
from claimkeeper.rules.routes.rivals import Rivals
from claimkeeper.rules.routes.verdict import conflicts_on
from claimkeeper.status.conflicts import GLANCE, Conflicts, Glance, StoredRoutes, Use
from claimkeeper.status.fairness import FairQueue, Slices

# Past the first, a namespace's waiting jobs give way to one pass over every name. While all
# namespaces together are past the second, each may keep only a few.
_MOST_JOBS, _MOST_JOBS_OF_ALL, _FEW_JOBS = 4096, 65_536, 64

# A method that takes a namespace and a name. A job is that and the name.
_Method = Callable[[str, str], Iterator[bool] | None]
_Job = tuple[_Method, str]


class Recount:
    def __init__(self, routes: StoredRoutes, conflicts: Conflicts, slices: Slices) -> None:
        # For a wildcard in conflict, the oldest use beneath it that is in the way of each user.
        self.oldest_beneath: dict[str, list[Use]] = {}
        # Each is called with a name of a route or a claim that a change may bear on.
        self.listeners: list[Callable[[str], None]] = []
        self._routes, self._conflicts = routes, conflicts
        self._short, self._long = slices.queue(_do), slices.queue(_do)
        self._moment: tuple[Glance, Ownership] | None = None
        slices.afterwards.append(self._forget)
        for view in routes.views.values():
            view.listeners.append(self._changed)
        routes.labels.listeners.append(self._relabelled)
        if any(view.index.sizes for view in routes.views.values()):
            self._start_over("")

    def _changed(self, old: RouteFact | None, new: RouteFact | None) -> None:
        if fact := new or old:
            self._add(self._short, fact.namespace, self._spread, _changed_names(old, new))

    def _relabelled(self, old: NamespaceLabels | None, new: NamespaceLabels | None) -> None:
        if (one := new or old) and labels_in(old) != labels_in(new):
            self._add(self._short, one.name, self._reconsider, [""])

    def _add(
        self, queue: FairQueue[_Job], namespace: str, method: _Method, names: Collection[str]
    ) -> None:
        most = _MOST_JOBS if len(queue) <= _MOST_JOBS_OF_ALL else _FEW_JOBS
        if names and queue.count(namespace) + len(names) > most:
            self._start_over(namespace)
            return
        for name in names:
            queue.add(namespace, (method, name))

    def _start_over(self, namespace: str) -> None:
        self._short.drop(namespace)
        self._long.drop(namespace)
        # As the cluster's job, so that one pass serves every namespace that needs it.
        self._long.add("", (self._judge_beneath, CATCH_ALL))

    def _reconsider(self, namespace: str, _name: str) -> None:
        """Labels decide what it may have, and so in whose way its routes and claims are."""
        views = self._routes.views
        if not any(views[key].index.sizes for key in CLAIM_KEYS):
            return
        if self._now()[0].size(namespace) > _MOST_JOBS:
            self._start_over(namespace)
            return
        for view in views.values():
            names = [h for one in view.index.within(namespace).values() for h in one.hostnames]
            self._add(self._short, namespace, self._spread, names)

    def _spread(self, namespace: str, name: str) -> None:
        """Judges a name that has changed, and has those above and beneath it judged."""
        self._glance(namespace, name)
        self._add(self._short, namespace, self._glance, self._now()[1].wildcards_above(name))
        if not is_wildcard(name):
            return
        stored = IndexedHoldings(self._routes.indexes())
        for beneath in (stored.claimed_within, stored.used_within):
            names = [one for one, _ in islice(beneath(name, frozenset()), GLANCE)]
            if len(names) < GLANCE:
                self._add(self._short, namespace, self._glance, names)
            else:
                self._add(self._long, namespace, self._judge_beneath, [name])

    def _glance(self, namespace: str, name: str) -> None:
        if not self._judge(name):
            self._add(self._long, namespace, self._find_oldest_beneath, [name])

    def _judge(self, name: str) -> bool:
        """Returns False for a wildcard with more beneath it than was looked at."""
        stored, known = self._now()
        self._conflicts.record(name, found := conflicts_on(known, name))
        if not found:
            self.oldest_beneath.pop(name, None)
        for listener in self.listeners:
            listener(name)
        return name not in stored.cut_short

    def _judge_beneath(self, _namespace: str, wildcard: str) -> Iterator[bool]:
        names = self._now()[0].hostnames_within(wildcard)
        if wildcard == CATCH_ALL:
            # The jobs that were dropped may have been for names that are gone.
            names += self._conflicts.hostnames
        # The claims' come last, and so are judged first: a sync may be waiting for their status.
        names += self._routes.views[HOSTNAME_CLAIMS.key].index.route_names.within(wildcard)
        while names:
            yield True
            if not self._judge(name := names.pop()):
                # Not by `_add`: were that to start over, no pass might ever be the last.
                user = next(self._now()[0].users(name), "")
                self._long.add(user, (self._find_oldest_beneath, name))

    def _find_oldest_beneath(self, _namespace: str, wildcard: str) -> Iterator[bool]:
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


def _do(namespace: str, job: _Job) -> Iterator[bool] | None:
    method, name = job
    return method(namespace, name)


def _changed_names(old: RouteFact | None, new: RouteFact | None) -> Collection[str]:
    """Those on which the object now has another effect."""
    before, after = (one.hostnames if one else () for one in (old, new))
    if not old or not new:
        return before or after
    reworded = isinstance(old, ClaimFact) and isinstance(new, ClaimFact) and old.terms != new.terms
    if reworded or old.uid != new.uid or old.details != new.details:
        return {*before, *after}
    return () if before == after else set(before).symmetric_difference(after)
