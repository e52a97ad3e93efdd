"""Hostnames in a tenant: one holder across all of its namespaces, also when one of them moves."""

from collections.abc import Callable, Sequence, Set

from claimkeeper.admission.takoform import TakoformAsk, TakoformPolicy
from claimkeeper.ledger.entries import Entry, Ledger, Role
from claimkeeper.ledger.policy import (
    Blocked,
    Broken,
    Granted,
    NoRoom,
    Room,
    Ruling,
    Snapshot,
    WrongScope,
)
from claimkeeper.ledger.store import Live
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.precedence import Holders, ranked
from claimkeeper.rules.takoform.holding import Added, rivals
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import WHOLE_CLUSTER
from claimkeeper.rules.wording import PENDING, quoted

# Marks a fence on which no move is admitted. It only holds back the namespace's new hostnames, so
# it need not wait for the earlier ones.
HOLD_ONLY = Added(subject=False, edge=False)
# In entries. The longest takes under 800 bytes, and a Lease holds 256 KiB of annotations. It takes
# 128 namespaces to use up what is assured.
DOMAIN_ROOM = Room(lambda _: 1, shared=192, assured=1, most=320)


class DomainPolicy(TakoformPolicy):
    rule = "hostname"

    def __init__(self, tenant: str, live: Live) -> None:
        self._tenant, self._live = tenant, live

    async def judge(
        self, asks: Sequence[TakoformAsk], snapshot: Snapshot[Fact], ledger: Ledger
    ) -> Callable[[TakoformAsk, Sequence[Entry]], Ruling[Fact]]:
        """Tenants are read after step 3, and so cannot miss a move that has just lost its entry."""
        tenant = self._tenant
        everywhere = snapshot[Kind.DOMAIN].holders(tenant)
        # Copied, because the view moves on while the tenants are read.
        stored = {
            hostname: ranked(everywhere.get(hostname, ()), tenant)
            for ask in asks
            for hostname in ask.hostnames()
        }
        members = {ask.entry.namespace for ask in asks if ask.entry.role is Role.ASK}
        members.update(fact.namespace for facts in stored.values() for fact in facts)
        members.update(other.namespace for other in ledger.pending if other.subject in stored)
        if tenant != WHOLE_CLUSTER and not self._may_presume(asks, stored, ledger.pending):
            members = await self._live.members(tenant, members)
        return lambda ask, pending: _judge(ask, stored, pending, members)

    def _may_presume(
        self, asks: Sequence[TakoformAsk], stored: Holders, pending: Sequence[Entry]
    ) -> bool:
        """Only where an admission must follow, so that a wrong tenant tells the writer nothing."""
        if len(asks) != 1 or not (ask := asks[0]).presumes_tenant or any(stored.values()):
            return False
        granted = isinstance(_judge(ask, stored, pending, {ask.entry.namespace}), Granted)
        return granted and not self.lacks_room(ask.entry, pending)

    def lacks_room(self, entry: Entry, pending: Sequence[Entry]) -> NoRoom | None:
        return DOMAIN_ROOM.lacking(entry, pending)

    def needs_reads(self, ask: TakoformAsk) -> bool:
        return ask.presumes_tenant and self._tenant != WHOLE_CLUSTER

    async def unconfirmed(self, ask: TakoformAsk) -> Sequence[Fact] | None:
        """This read begins after step 3 too. A later move, out or in, waits for the entry."""
        if not self.needs_reads(ask):
            return None
        return None if await self._live.members(self._tenant, {ask.entry.namespace}) else ()

    async def renewed(self, ask: TakoformAsk) -> TakoformAsk:
        if ask.entry.role is not Role.ARRIVAL:
            return ask._replace(presumes_tenant=False)
        return ask._replace(domains=await self._live.listing(Kind.DOMAIN, ask.entry.namespace))


def _judge(
    ask: TakoformAsk, stored: Holders, pending: Sequence[Entry], members: Set[str]
) -> Ruling[Fact]:
    """`stored` has the holders of all tenants; `members` are the namespaces of this one."""
    entry = ask.entry
    here = [other for other in pending if other.namespace == entry.namespace]
    if entry.role is Role.FENCE:
        unsettled = [other for other in here if other.role is Role.ASK]
        waits = unsettled and ask.added != HOLD_ONLY
        return _blocked(entry, unsettled, members) if waits else Granted()
    if entry.role is Role.ASK:
        if entry.namespace not in members:
            return WrongScope()
        if fences := [other for other in here if other.role is Role.FENCE]:
            return _blocked(entry, fences, members)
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
    racing = [other for other in pending if other.role is Role.ASK and other.subject in hostnames]
    arriving = [
        other for other in pending if other.role is Role.ARRIVAL and other.namespace in elsewhere
    ]
    unknown = rivals(entry, racing) + arriving
    return _blocked(entry, unknown, members) if unknown else Granted()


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


def _blocked(own: Entry, by: Sequence[Entry], members: Set[str]) -> Blocked:
    last, namespace, hostname = by[-1], quoted(own.namespace), quoted(own.subject)
    theirs = f"WorkerCustomDomain {last.namespace}/{last.name}"
    if own.role is Role.FENCE:
        message = (
            f"namespace {namespace} cannot move until it is known whether {theirs} gets hostname "
            f"{quoted(last.subject)}: that write {PENDING}"
        )
    elif own.role is Role.ARRIVAL:
        # The mover may have no access to the tenant being joined, so this names nothing of it.
        message = f"a write that bears on the hostnames of namespace {namespace} {PENDING}"
    elif last.role is not Role.ASK:
        message = f"hostname {hostname} depends on a namespace that is moving between tenants"
    else:
        # An entry that presumed its tenant may be from a namespace that has left it.
        whose = f" of {theirs}" if last.namespace in members else ""
        message = f"hostname {hostname} is claimed by a competing write{whose}"
        return Blocked("hostname", f"{message}, which {PENDING}", by)
    return Blocked("move", message, by)
