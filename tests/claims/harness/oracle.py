"""What must hold of a run, judged from the cluster's history with none of the product's rules."""

import re
from collections import defaultdict
from dataclasses import dataclass

from claimkeeper.ledger.request import AlreadyExists, Refused
from claimkeeper.ledger.views import now
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.cluster import NAMESPACE, Change, key
from tests.support.audit import broken_rules

# Nothing commits later than this after its request began.
COMMIT_LIMIT = 60


@dataclass
class Request:
    change: Change
    dry_run: bool
    began: float
    deadline: float
    first_state: int


class Oracle:
    """For claimkeeper's own kinds. The methods from `broken` on are those that know the rules."""

    KINDS = (NAMESPACE, Kind.DOMAIN, Kind.CONSUMER)

    def __init__(self, cluster):
        # From the name of a check to what it has found.
        self.findings = defaultdict(list)
        self._cluster = cluster
        self._states = []
        self._admitted = []
        self._asked = set()
        cluster.after_commit, cluster.after_swap = self._committed, self._swapped
        self._committed()

    def require(self, holds, check, *evidence):
        if not holds:
            self.findings[check].append((round(now(), 3), *evidence))

    def begin(self, change, dry_run, began, seconds):
        if not dry_run:
            self._asked.add((change.new.uid, change.old.version if change.old else 0))
        return Request(change, dry_run, began, now() + seconds, len(self._states) - 1)

    def states_during(self, request):
        return self._states[request.first_state :]

    def admitted(self, request):
        """Looks ahead as well, so that a bad admission shows whichever write happens to commit."""
        self._on_time(request)
        if request.dry_run or not self._cluster.can_commit(request.change):
            return
        self._admitted = [
            other
            for other in (*self._admitted, request)
            if now() < other.began + COMMIT_LIMIT and self._cluster.can_commit(other.change)
        ]
        for other in self._admitted:
            found = self.broken(self._states[-1], other.change, request.change)
            self.require(not found, "admitted writes cannot clash", found, other, request)

    def turned_away(self, request, error):
        self._on_time(request)
        change, states = request.change, self.states_during(request)
        if isinstance(error, AlreadyExists):
            taken = change.old is None and any(key(change.new) in s[change.kind] for s in states)
            self.require(taken, "a refusal is justified", str(error), request)
        self.check_answer(request, error, states)

    def answered_exactly(self, request, error):
        """For a write that races with nothing, on a sound network."""
        expected = Refused if self.illegal(self._states[-1], request.change) else type(None)
        self.require(type(error) is expected, "answers are exact again", repr(error), request)

    def _on_time(self, request):
        self.require(now() <= request.deadline + 1e-6, "a decision ends by its deadline", request)

    def _committed(self):
        self._states.append({kind: dict(self._cluster.stored[kind]) for kind in self.KINDS})
        found = self.broken(self._states[-1])
        self.require(not found, "the rules hold", found)

    def _swapped(self, ledger):
        for entry in ledger.pending:
            self.require((entry.uid, entry.base) in self._asked, "a dry run writes nothing", entry)

    @staticmethod
    def with_changes(state, changes):
        state = dict(state)
        for kind, _, new in changes:
            state[kind] = state[kind] | {key(new): new}
        return state

    def broken(self, state, *changes):
        """The rules that a state would break with these changes stored in it."""
        state = self.with_changes(state, changes)
        return _without_tenant(state) + broken_rules(
            [(_tenant(state, one.namespace), one.subject) for one in state[Kind.DOMAIN].values()],
            [(c.namespace, c.subject, c.dead_letter) for c in state[Kind.CONSUMER].values()],
        )

    def illegal(self, state, change):
        kind, old, new = change
        if (kind != NAMESPACE or old) and ("", new.namespace or new.name) not in state[NAMESPACE]:
            return True
        new_hostname = kind is Kind.DOMAIN and (old is None or old.subject != new.subject)
        homeless = new_hostname and _tenant(state, new.namespace) is None
        return homeless or bool(self.broken(state, change))

    def breaks_the_guarantee(self, state, change):
        return self.illegal(state, change)

    def check_answer(self, request, error, states):
        change = request.change
        if isinstance(error, Refused) and not isinstance(error, AlreadyExists):
            justified = any(self.illegal(state, change) for state in states)
            self.require(justified, "a refusal is justified", str(error), request)
        own = change.new.namespace or change.new.name
        for named in re.findall(r"\b(ns\d+)/", str(error)):
            fellow = change.kind is Kind.DOMAIN and any(
                _tenant(state, named) == _tenant(state, own) is not None for state in states
            )
            # A deleted namespace leaves its pending writes in the ledger of its last tenant.
            gone = self._cluster.deleted_namespaces & {named, own}
            check = "no other tenant is named"
            self.require(named == own or fellow or gone, check, str(error), request)


def _without_tenant(state):
    """The domains of Namespaces that have no tenant. One can outlive its Namespace, though."""
    unlabelled = {one.name for one in state[NAMESPACE].values() if one.tenant is None}
    domains = state[Kind.DOMAIN].values()
    return [f"{one.namespace} has no tenant" for one in domains if one.namespace in unlabelled]


def _tenant(state, namespace):
    return getattr(state[NAMESPACE].get(("", namespace)), "tenant", None)
