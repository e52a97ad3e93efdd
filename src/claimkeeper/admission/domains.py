"""Which namespaces belong to one tenant, with fewer live reads during a burst of writes.

A namespace leaves a tenant only after a fence, the entry that announces its move, has been in that
tenant's ledger. So a live read stays true for as long as every version of the ledger since then is
known to have had no move in it, because this replica has written or watched each of them.

Hostnames in a tenant: one holder across all of its namespaces, also when one of them moves.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from claimkeeper.admission.takoform import Ask, ScopedPolicy
from claimkeeper.ledger.entries import MAX_PENDING, Entry, Ledger, Role, Scope
from claimkeeper.ledger.policy import (
    AnyLedger,
    Blocked,
    Broken,
    Granted,
    Holdup,
    Ruling,
    Snapshot,
    WrongTenant,
    within_share,
)
from claimkeeper.ledger.store import Live, Store, each
from claimkeeper.ledger.views import View, now
from claimkeeper.rules import waiting, wording
from claimkeeper.rules.facts import Fact, Namespace
from claimkeeper.rules.precedence import Holders, ranked
from claimkeeper.rules.takoform.holding import Added, rivals

# Deleting a namespace needs no fence. This is well inside the minute for which a namespace is
# assumed not to be re-created.
_REMEMBERED_SECONDS = 10.0

# Marks a fence on which no move is admitted. It only holds back the namespace's new claims, so it
# need not wait for the earlier ones.
HOLD_ONLY = Added(subject=False, edge=False)


@dataclass
class _Stretch:
    """Consecutive versions of one ledger with no move in them, and the reads made meanwhile."""

    uid: str
    first: int
    last: int
    # When each member was last read live.
    read_at: dict[str, float] = field(default_factory=dict)


class Membership:
    def __init__(self, tenant: str, live: Live) -> None:
        self._tenant, self._live = tenant, live
        self._stretch: _Stretch | None = None

    async def members(
        self, proposers: Set[str], holders: Set[str], ledger: AnyLedger[Entry]
    ) -> set[str]:
        """Those of the writers' and the holders' namespaces that are this tenant's.

        `ledger` may be a stale copy, which only a compare-and-swap would reveal. A refusal makes
        none, so where a hostname has any holder, every namespace is read live.
        """
        stretch, began = self._stretch_of(ledger), now()
        read_at = stretch.read_at if stretch else {}
        known = {name: at for name, at in read_at.items() if at > began - _REMEMBERED_SECONDS}
        remembered = set() if holders else proposers & known.keys()
        unread = (proposers | holders) - remembered
        members = await self._live.members(self._tenant, unread)
        if stretch:
            kept = {name: at for name, at in known.items() if name not in unread}
            stretch.read_at = kept | dict.fromkeys(members, began)
        return members.union(remembered)

    def followed(self, previous: str, ledger: AnyLedger[Entry]) -> None:
        stretch = self._stretch
        if stretch and stretch.last == int(previous) and _has_no_move(ledger):
            stretch.last = int(ledger.version)

    def _stretch_of(self, ledger: AnyLedger[Entry]) -> _Stretch | None:
        if not (ledger.uid and _has_no_move(ledger)):
            return None
        stretch, version = self._stretch, int(ledger.version)
        if not (stretch and stretch.uid == ledger.uid and stretch.first <= version <= stretch.last):
            self._stretch = _Stretch(ledger.uid, version, version)
        return self._stretch


def _has_no_move(ledger: AnyLedger[Entry]) -> bool:
    return all(entry.role is Role.CLAIM for entry in ledger.pending)


class DomainPolicy(ScopedPolicy):
    rule = "hostname"

    def __init__(self, scope: Scope, store: Store, live: Live, view: View[Fact]) -> None:
        super().__init__(scope, store, live, view)
        self._membership = Membership(scope.key, live)

    async def swap(self, ledger: Ledger) -> Ledger:
        stored = await super().swap(ledger)
        self.followed(ledger.version, stored)
        return stored

    def followed(self, previous: str, ledger: AnyLedger[Entry]) -> None:
        self._membership.followed(previous, ledger)

    def lacks_room(self, entry: Entry, pending: Sequence[Entry]) -> Blocked | None:
        # A namespace's moves have a share apart, so that its own writes cannot keep it in place.
        own = [
            other
            for other in pending
            if other.namespace == entry.namespace and other.role is entry.role
        ]
        if within_share(1, len(own), len(pending), MAX_PENDING):
            return None
        ahead = own or pending
        return Blocked([ahead[0], ahead[-1]], ledger_full=True)

    def source_of(self, item: Any) -> str | None:
        return None if isinstance(item, Entry) and item.role is not Role.CLAIM else self.scope.kind

    async def ended(self, entries: Sequence[Entry]) -> list[Entry]:
        namespaces = await each(self._store.read_namespace, [one.namespace for one in entries])
        return [move for move, read in zip(entries, namespaces, strict=True) if _over(move, read)]

    async def judge(
        self,
        asks: Sequence[Ask],
        snapshot: Snapshot,
        ledger: AnyLedger[Entry],
        pending: Sequence[Entry],
    ) -> Callable[[Ask, Sequence[Entry]], Ruling]:
        tenant = self.scope.key
        everywhere = snapshot[self.scope.kind].holders(tenant)
        # Copied, because the view moves on while the tenants are read.
        stored = {
            hostname: ranked(everywhere.get(hostname, ()), tenant)
            for ask in asks
            for hostname in ask.hostnames()
        }
        proposers = {ask.entry.namespace for ask in asks if ask.entry.role is Role.CLAIM}
        holders = {fact.namespace for facts in stored.values() for fact in facts}
        members = await self._membership.members(proposers, holders, ledger)
        return lambda ask, pending: judge_hostnames(ask, stored, pending, members)

    def holdup(self, ask: Ask, blocker: Entry) -> Holdup:
        own = ask.entry
        if own.role is Role.FENCE:
            return Holdup("move", waiting.to_leave(blocker.subject, own.namespace, blocker.name))
        if own.role is Role.ARRIVAL:
            return Holdup("move", waiting.to_join(own.namespace))
        if blocker.role is not Role.CLAIM:
            return Holdup("move", waiting.for_move(own.subject))
        return Holdup(
            "hostname", waiting.for_hostname(own.subject, blocker.namespace, blocker.name)
        )

    def brings(self, ask: Ask) -> Mapping[str, int]:
        if ask.entry.role is not Role.ARRIVAL:
            return {}
        return {self.scope.kind: max((domain.version for domain in ask.domains), default=0)}

    async def renewed(self, ask: Ask) -> Ask:
        if ask.entry.role is not Role.ARRIVAL:
            return ask
        return ask._replace(domains=await self._live.listing(self.scope.kind, ask.entry.namespace))


def judge_hostnames(
    ask: Ask, stored: Holders, pending: Sequence[Entry], members: Set[str]
) -> Ruling:
    """`stored` has the holders of all tenants; `members` are the namespaces of this one."""
    entry = ask.entry
    here = [other for other in pending if other.namespace == entry.namespace]
    if entry.role is Role.FENCE:
        unsettled = [other for other in here if other.role is Role.CLAIM]
        return Blocked(unsettled) if unsettled and ask.added != HOLD_ONLY else Granted()
    if entry.role is Role.CLAIM:
        if entry.namespace not in members:
            return WrongTenant()
        if fences := [other for other in here if other.role is Role.FENCE]:
            return Blocked(fences)
        if holders := [
            fact for fact in rivals(entry, stored[entry.subject]) if fact.namespace in members
        ]:
            message = wording.hostname_held(entry.subject, holders[0].namespace, holders[0].name)
            return Broken("hostname", message, holders[:1])
    elif collision := _collision(ask.domains, stored, members):
        own = collision[0]
        return Broken(
            "move", wording.move_collides(own.subject, own.namespace, own.name), collision
        )

    hostnames = set(ask.hostnames())
    elsewhere = {fact.namespace for hostname in hostnames for fact in stored[hostname]}
    elsewhere.discard(entry.namespace)
    racing = [other for other in pending if other.role is Role.CLAIM and other.subject in hostnames]
    arriving = [
        other for other in pending if other.role is Role.ARRIVAL and other.namespace in elsewhere
    ]
    unknown = rivals(entry, racing) + arriving
    return Blocked(unknown) if unknown else Granted()


def _collision(
    domains: Sequence[Fact], stored: Holders, members: Set[str]
) -> tuple[Fact, Fact] | None:
    """An arriving domain, and another holder of its hostname beside it or in the tenant."""
    seen: dict[str, Fact] = {}
    for domain in domains:
        if (twin := seen.setdefault(domain.subject, domain)) is not domain:
            return domain, twin
        for holder in stored[domain.subject]:
            if holder.namespace != domain.namespace and holder.namespace in members:
                return domain, holder
    return None


def _over(move: Entry, namespace: Namespace | None) -> bool:
    """Whether a move, or with base 0 a namespace's creation, has committed or never will."""
    if move.base == 0:
        return namespace is not None and namespace.uid == move.uid
    return namespace is None or namespace.version > move.base
