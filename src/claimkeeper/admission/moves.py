"""Deciding a change of a namespace's tenant, which changes two scopes without writing a domain."""

from collections.abc import Sequence

from claimkeeper.admission.domains import HOLD_ONLY
from claimkeeper.admission.takoform import TakoformAsk
from claimkeeper.ledger.batching import Batcher, Batchers
from claimkeeper.ledger.entries import EXPIRY_SECONDS, MOVES, Entry, Role, Scope
from claimkeeper.ledger.policy import Granted
from claimkeeper.ledger.request import Refused, Request, Undecided, Write
from claimkeeper.ledger.round import Waiter
from claimkeeper.ledger.store import Live
from claimkeeper.ledger.views import Views, now
from claimkeeper.rules import wording
from claimkeeper.rules.facts import Fact
from claimkeeper.rules.takoform.kinds import Kind

_Batcher = Batcher[TakoformAsk, Fact]

_TENANTS_A_MINUTE = 8


class Moves:
    def __init__(self, live: Live, views: Views, batchers: Batchers) -> None:
        self._store, self._live, self._views, self._batchers = live.store, live, views, batchers
        self._named: dict[tuple[str, str], float] = {}

    async def move(self, request: Request, write: Write, old: str | None, new: str | None) -> None:
        """Decides a change of tenant for the namespace `write.name`.

        Only one without domains may be left with no tenant. Its fence keeps it so meanwhile.
        """
        if old != new:
            await request.run(lambda: self._move(request, write, old, new))

    async def create(self, request: Request, write: Write, tenant: str) -> None:
        """Decides the creation of the namespace `write.name` in a tenant."""
        await request.run(lambda: self._create(request, write, tenant))

    def _batcher_of(self, tenant: str) -> _Batcher:
        return self._batchers.of(Scope(Kind.DOMAIN, tenant))

    async def _move(self, request: Request, write: Write, old: str | None, new: str | None) -> None:
        if (stored := await self._store.read_namespace(write.name)) is None:
            raise Refused("tenant", wording.no_namespace(write.name))
        if not request.dry_run:
            if stored.version > write.base:
                # This write can no longer be stored. An API server finds that out once it is
                # admitted, and asks again about the new version. A refusal would reach the user.
                return
            if (stored.version, stored.uid, stored.tenant) != (write.base, write.uid, old):
                raise Undecided("this is not a change of the stored Namespace", rule="move")
            self._ration_tenants(write.name, old, new)
        if old is None or request.dry_run:
            await self._arrive(request, write, new, from_view=False)
            return
        batcher = self._batcher_of(old)
        fence, holding = await self._fence(request, batcher, write, new)
        try:
            from_view = self._view_is_complete(batcher, write.name, fence)
            await self._arrive(request, write, new, from_view=from_view)
        except BaseException:
            for nonce in filter(None, (fence, holding)):
                batcher.withdraw(nonce)
            raise

    async def _create(self, request: Request, write: Write, tenant: str) -> None:
        """Domains with finalizers can outlive their Namespace, and would come back with it."""
        orphans = await self._listing(request, write.name)
        # If the Namespace exists, the API server is about to refuse this create.
        if orphans and await self._store.read_namespace(write.name) is None:
            if not request.dry_run:
                self._ration_tenants(write.name, tenant)
            await request.obtain(
                self._batcher_of(tenant), TakoformAsk(_entry(Role.ARRIVAL, write), domains=orphans)
            )

    async def _fence(
        self, request: Request, batcher: _Batcher, write: Write, new: str | None
    ) -> tuple[str, str]:
        """The nonce of a fence that went in with no domain of the namespace pending.

        If some are pending, another fence goes in ahead of it and keeps new ones from following.
        That one stays when this request gives up, so that a retry finds them drained. Its
        nonce is the second.
        """
        fence = TakoformAsk(_entry(Role.FENCE, write))
        if isinstance(ruling := await batcher.submit(Waiter(fence)), Granted):
            return ruling.nonce, ""
        # A move that is going to be refused must not stop the namespace's writes for a minute.
        await self._arrive(request.as_dry_run(), write, new, from_view=True)
        holding = _nonce(await request.obtain(batcher, fence._replace(added=HOLD_ONLY)))
        return _nonce(await request.obtain(batcher, fence)), holding

    def _view_is_complete(self, batcher: _Batcher, namespace: str, fence: str) -> bool:
        """Whether the view has every domain of the namespace that this fence is for.

        It then spares a list, which a tenant could make too slow for any request's deadline. The
        watermark covers the namespace's domains only in a ledger that has none of them pending. A
        fence that entered early is granted before such a ledger is written.
        """
        ledger, view = batcher.ledger, self._views.holders[Kind.DOMAIN]
        if ledger is None or all(entry.nonce != fence for entry in ledger.pending):
            return False
        if any(one.role is Role.ASK and one.namespace == namespace for one in ledger.pending):
            return False
        return view.has_reached(ledger.watermarks[Kind.DOMAIN])

    async def _arrive(
        self, request: Request, write: Write, tenant: str | None, *, from_view: bool
    ) -> None:
        seen = self._views.holders[Kind.DOMAIN].index.within(write.name).values()
        if tenant is None:
            # One domain is enough to refuse, so a namespace that has very many is not listed.
            one = next(iter(seen), None)
            stored = one and await self._store.read(Kind.DOMAIN, write.name, one.name)
            if stored or await self._listing(request, write.name):
                raise Refused("move", wording.still_has_domains(write.name))
        else:
            domains = list(seen) if from_view else await self._listing(request, write.name)
            arrival = TakoformAsk(_entry(Role.ARRIVAL, write), domains=domains)
            await request.obtain(self._batcher_of(tenant), arrival)

    async def _listing(self, request: Request, namespace: str) -> Sequence[Fact]:
        message = (
            f"the domains of namespace {wording.quoted(namespace)} were not listed in time; if "
            "they are very many or very large, raise the chart's timeoutSeconds"
        )
        with request.held_up_by(Undecided(message, rule="move")):
            return await self._live.listing(Kind.DOMAIN, namespace)

    def _ration_tenants(self, namespace: str, *tenants: str | None) -> None:
        """A move may name any tenant, and each gets a ledger, so forged moves need a bound."""
        cutoff = now() - EXPIRY_SECONDS
        self._named = {pair: moment for pair, moment in self._named.items() if moment > cutoff}
        named = {(namespace, tenant): now() for tenant in tenants if tenant}
        if sum(pair[0] == namespace for pair in self._named | named) > _TENANTS_A_MINUTE:
            message = "this namespace has been moved between too many tenants in a minute"
            raise Undecided(message, rule="move")
        self._named |= named


def _entry(role: Role, write: Write) -> Entry:
    return Entry(MOVES, write.uid, write.name, "", write.base, role)


def _nonce(ruling: object) -> str:
    return ruling.nonce if isinstance(ruling, Granted) else ""
