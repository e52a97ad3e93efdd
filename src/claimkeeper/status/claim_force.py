"""Which names of each claim are in force, judged again after whatever can change that."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from claimkeeper.rules.facts import NamespaceLabels, RouteFact
from claimkeeper.rules.index import Index
from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS, HOSTNAME_CLAIMS, ClaimFact
from claimkeeper.rules.routes.names import is_wildcard
from claimkeeper.status.conflicts import GLANCE, ClaimKey, Glance, StoredRoutes
from claimkeeper.status.fairness import FairQueue, Slices
from claimkeeper.status.recount import changed_names, relabelled

# Past this many changed names of one namespace, one pass over every claim takes their place.
_MOST_NAMES = 1024


class ClaimForce:
    """Begins with every claim. Its owner has `changed` and `relabelled` listen to the views."""

    kinds = CLUSTER_CLAIMS.key, HOSTNAME_CLAIMS.key

    def __init__(
        self,
        routes: StoredRoutes,
        slices: Slices,
        judged: Callable[[ClaimFact, list[str], str], None],
    ) -> None:
        """`judged` gets a claim, its names that are not in force, and whom to ask for the first."""
        self._routes, self._slices, self._judged = routes, slices, judged
        self._marked = FairQueue[ClaimKey]()
        # Changed names. The claims at and beneath them are yet to be marked.
        self._names = FairQueue[str]()
        # A claim can have many names, so judging one takes a step for each.
        self._judging: Iterator[bool] = iter(())
        self._pass: Iterator[bool] = iter(())
        self._needs_pass = True
        self._known: Ownership | None = None
        slices.steps += [self._judge_step, self._name_step, self._pass_step]
        slices.afterwards.append(self._forget)
        slices.wake()

    def mark(self, key: ClaimKey) -> None:
        self._marked.add(key[1], key)
        self._slices.wake()

    def changed(self, old: RouteFact | None, new: RouteFact | None) -> None:
        if claim := new or old:
            key = claim.kind, claim.namespace, claim.name
            if new:
                self.mark(key)
            else:
                self._marked.discard(claim.namespace, key)
            self._note(claim.namespace, changed_names(old, new))

    def relabelled(self, old: NamespaceLabels | None, new: NamespaceLabels | None) -> None:
        if namespace := relabelled(old, new):
            claims = self._index(HOSTNAME_CLAIMS.key).within(namespace).values()
            names = (name for claim in claims for name in claim.hostnames)
            self._note(namespace, list(islice(names, _MOST_NAMES + 1)))

    def _note(self, namespace: str, names: Collection[str]) -> None:
        if self._names.count(namespace) + len(names) > _MOST_NAMES:
            self._names.drop(namespace)
            self._needs_pass = True
        else:
            for name in names:
                self._names.add(namespace, name)
        self._slices.wake()

    def _name_step(self) -> bool:
        """A ClusterHostnameClaim is always in force, so only the other kind is marked."""
        if not self._names:
            return False
        _, name = self._names.pop()
        names = self._index(HOSTNAME_CLAIMS.key).route_names
        if is_wildcard(name):
            uses = list(islice(names.used_within(name, frozenset()), GLANCE))
        else:
            uses = [(name, namespace) for namespace in names.namespaces(name)]
        if len(uses) >= GLANCE:
            self._needs_pass = True
            return True
        for hostname, namespace in uses:
            for claim in names.objects(hostname, namespace):
                self.mark((HOSTNAME_CLAIMS.key, namespace, claim))
        return True

    def _judge_step(self) -> bool:
        if next(self._judging, False):
            return True
        if not self._marked:
            return False
        self._judging = self._judge(self._marked.pop()[1])
        return True

    def _pass_step(self) -> bool:
        if next(self._pass, False):
            return True
        needed, self._needs_pass = self._needs_pass, False
        if needed:
            self._pass = self._judge_all()
        return needed

    def _judge_all(self) -> Iterator[bool]:
        for kind in self.kinds:
            for namespace in list(self._index(kind).namespaces()):
                for name in list(self._index(kind).within(namespace)):
                    yield from self._judge((kind, namespace, name))

    def _judge(self, key: ClaimKey) -> Iterator[bool]:
        kind, namespace, name = key
        if (claim := self._index(kind).get(namespace, name)) is None:
            return
        lost: list[str] = []
        contact = ""
        for hostname in claim.hostnames if namespace else ():
            known = self._now()
            if not known.in_force(claim, hostname):
                if not lost and (last := known.last_link(hostname)):
                    contact = last.contact
                lost.append(hostname)
            yield True
        # If it has changed meanwhile, it is marked.
        if self._index(kind).get(namespace, name) == claim:
            self._judged(claim, lost, contact)
        yield True

    def _index(self, kind: str) -> Index[Any]:
        return self._routes.views[kind].index

    def _now(self) -> Ownership:
        if self._known is None:
            self._known = Ownership(self._routes.rule, Glance(self._routes, {}))
        return self._known

    def _forget(self) -> None:
        self._known = None
