"""One round at a ledger: take it, snapshot, settle, judge, compare-and-swap.

The order of the steps in `play` is what docs/architecture.md argues safe. This module knows no
kind and no rule: it asks the policy.
"""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from claimkeeper.claims.admission.ageing import Ageing
from claimkeeper.claims.admission.snapshots import Settled, Snapshots
from claimkeeper.claims.admission.tickets import Counts, Ticket
from claimkeeper.claims.ledger import AnyEntry
from claimkeeper.claims.policies.policy import AnyLedger, Policy
from claimkeeper.claims.policies.rulings import Granted, NameInUse, Ruling
from claimkeeper.claims.store import Conflict
from claimkeeper.claims.view import now

_Ledger = AnyLedger[Any]


class _Judged(NamedTuple):
    rulings: dict[Ticket, Ruling]
    # The nonce of each ticket that has an entry in `ledger`.
    entered: dict[Ticket, str]
    ledger: _Ledger


class Rounds:
    """One replica's rounds at one ledger. Only one may be in play at a time."""

    def __init__(self, policy: Policy[Any, Any], counts: Counts, random: Random) -> None:
        self.ledger: _Ledger | None = None
        self.written_at = -math.inf
        self.ageing = Ageing(policy, counts)
        self._policy, self._counts, self._random = policy, counts, random
        # Entries of this replica's that may be stored, and on which nothing was admitted.
        self._withdrawn: set[str] = set()

    @property
    def has_withdrawals(self) -> bool:
        return bool(self._withdrawn)

    def withdraw(self, nonce: str) -> None:
        self._withdrawn.add(nonce)

    def offer(self, ledger: _Ledger) -> None:
        """Keeps a stored ledger for the next round, unless a later one is at hand."""
        if self.ledger is None or int(ledger.version) > int(self.ledger.version):
            self.ledger = ledger

    async def play(
        self, batch: Sequence[Ticket], *, reread: bool, tidy: bool, create: bool
    ) -> None:
        """Answers the tickets, or raises and leaves some unanswered. Conflict means try again."""
        writing = create or not all(ticket.dry_run for ticket in batch)
        withdrawn = set(self._withdrawn)
        # A stale copy shows itself only when it is written, and a dry run never writes.
        ledger = await self._take(reread or any(t.fresh or t.dry_run for t in batch), writing)
        pending, floors = await self.ageing.remaining(
            [entry for entry in ledger.pending if entry.nonce not in withdrawn]
        )
        snapshots = Snapshots(self._policy, self._counts, batch, floors)

        # While this replica waited for its view, another would change the ledger, again and again.
        # So it takes its place in the ledger first, and gives the verdict when the view is there.
        early: dict[Ticket, str] = {}
        if (writing or tidy) and ledger.uid and snapshots.behind(ledger):
            guess = await self._judge(batch, ledger, snapshots.provisional(ledger, pending), None)
            if guess.entered or any(entry.nonce in withdrawn for entry in ledger.pending):
                ledger, early = await self._write(guess, withdrawn), guess.entered
                pending = [one for one in ledger.pending if one.nonce not in early.values()]

        settled = await snapshots.complete(ledger, pending)
        judged = await self._judge(batch, ledger, settled, early)
        if early and await self._may_have_been_passed(ledger):
            for ticket in early:
                ticket.passed = True
            raise Conflict("another write may have passed an early entry")
        late = [ticket for ticket in judged.entered if ticket not in early]
        for ticket, ruling in judged.rulings.items():
            if ticket not in late:
                self._answer(ticket, ruling)

        unused = {nonce for ticket, nonce in early.items() if ticket not in judged.entered}
        learned = writing and (judged.ledger.watermarks.keys() > ledger.watermarks.keys())
        to_tidy = (tidy or (early and settled.queried)) and ledger.uid and judged.ledger != ledger
        if late or unused or learned or to_tidy:
            entered = {ticket: judged.entered[ticket] for ticket in late}
            for ticket in late:
                ticket.outraced = True  # Only a ticket whose write fails is played again.
            await self._write(judged._replace(entered=entered), withdrawn | unused)
            for ticket in late:
                self._answer(ticket, judged.rulings[ticket])

    async def _may_have_been_passed(self, entered: _Ledger) -> bool:
        """Whether a write has gained the right to pass the early entries in that ledger.

        The round that admits such a write has settled the object that entitles it, and so has
        raised that source's watermark.
        """
        if not self._policy.entitling:
            return False
        self.ledger = latest = await self._policy.read()
        return latest is None or any(
            latest.watermarks.get(source) != entered.watermarks[source]
            for source in self._policy.entitling
        )

    async def _take(self, reread: bool, create: bool) -> _Ledger:
        policy = self._policy
        if self.ledger is None or reread:
            self.ledger = await policy.read()
        if self.ledger is None and create:
            self.ledger = await policy.create()
        # With no ledger nothing is pending, and a dry run goes by the views alone.
        ledger = self.ledger or policy.blank().amended(dict.fromkeys(policy.views, 0), ())
        self.ageing.saw(ledger.pending)
        return ledger

    async def _judge(
        self,
        batch: Sequence[Ticket],
        ledger: _Ledger,
        on: Settled,
        early: Mapping[Ticket, str] | None,
    ) -> _Judged:
        """Each ticket is judged with the entries of those before it. Nobody is answered yet.

        `early` has the entries that went in ahead. None asks for a guess at which should.
        """
        guessing, early = early is None, early or {}
        policy, watermarks, pending = self._policy, dict(on.watermarks), list(on.pending)
        rulings: dict[Ticket, Ruling] = {}
        entered = {}
        rule = await policy.judge([ticket.ask for ticket in batch], on.snapshot, ledger, on.pending)
        for ticket in batch:
            if ticket.ruling.done():
                continue
            if guessing and (
                ticket.passed or not policy.may_enter_early(ticket.ask, ledger, pending)
            ):
                continue
            entry = ticket.ask.entry
            ruling: Ruling
            if guessing and ticket.outraced:
                ruling = Granted()  # An earlier verdict is a better guess than a late view's.
            elif ticket.check_name and self._name_in_use(entry, on):
                ruling = NameInUse()
            else:
                ruling = rule(ticket.ask, pending)
            if not isinstance(ruling, Granted) or ticket.dry_run:
                rulings[ticket] = ruling
            elif ticket not in early and (full := self._lacks_room(ticket, pending)):
                rulings[ticket] = full
            else:
                entered[ticket] = nonce = early.get(ticket) or self._nonce()
                rulings[ticket] = Granted(nonce)
                pending.append(entry._replace(nonce=nonce))
                for source, version in policy.brings(ticket.ask).items():
                    watermarks[source] = max(watermarks[source], version)
        return _Judged(rulings, entered, ledger.amended(watermarks, pending))

    def _lacks_room(self, ticket: Ticket, pending: list[AnyEntry]) -> Ruling | None:
        if not ticket.only_spare_room:
            return self._policy.lacks_room(ticket.ask.entry, pending)
        # With every entry counted twice, half of the namespace's share stays free.
        return NameInUse() if self._policy.lacks_room(ticket.ask.entry, 2 * pending) else None

    def _name_in_use(self, entry: AnyEntry, on: Settled) -> bool:
        source = self._policy.source_of(entry)
        if entry.base or source is None:
            return False
        return on.snapshot[source].get(entry.namespace, entry.name) is not None or any(
            other.name == entry.name and other.namespace == entry.namespace for other in on.pending
        )

    async def _write(self, judged: _Judged, left_out: set[str]) -> _Ledger:
        """The new entries count as withdrawn until `_answer` admits a write on them."""
        nonces = set(judged.entered.values())
        self._withdrawn |= nonces
        try:
            stored = await self._policy.swap(judged.ledger)
        except Conflict:
            self._withdrawn -= nonces
            if self.ledger and self.ledger.version == judged.ledger.version:
                self.ledger = None
            raise
        self._withdrawn -= left_out
        self.offer(stored)
        self.written_at = now()
        self.ageing.saw(stored.pending)
        return stored

    def _answer(self, ticket: Ticket, ruling: Ruling) -> None:
        if not ticket.ruling.done():
            ticket.ruling.set_result(ruling)
            if isinstance(ruling, Granted):
                self._withdrawn.discard(ruling.nonce)

    def _nonce(self) -> str:
        return f"{self._random.getrandbits(64):016x}"
