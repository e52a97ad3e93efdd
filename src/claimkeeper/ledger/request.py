"""A write as the admitter gets it, and the ways in which it is not admitted.

One request's way to an answer: ask a batcher, wait out unknown writes, confirm a refusal.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from claimkeeper.ledger.batching import Batcher
from claimkeeper.ledger.entries import EXPIRY_SECONDS, AnyEntry, AnyFact, overtaken
from claimkeeper.ledger.policy import (
    Blocked,
    Broken,
    Granted,
    NameInUse,
    Outdated,
    Policy,
    WrongTenant,
)
from claimkeeper.ledger.round import Waiter, stored_versions
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import now
from claimkeeper.rules import waiting

log = logging.getLogger(__name__)

# A foreground prune needs the garbage collector to come by once, which takes well under this.
_TERMINATING_SECONDS = 3.0
# A burst drains from a full ledger within this; a flood of writes that never commit does not.
_FULL_LEDGER_SECONDS = 1.0
# An admitted write commits within milliseconds. One this old was most likely refused elsewhere.
_LIKELY_REFUSED_SECONDS = 4.0
# client-go retries ten times. They must outlast an entry's 60 s, and the 15 s for which another
# replica may not have seen it.
_RETRY_AFTER_SECONDS = 8
_FIRST_POLL_SECONDS = 0.1
_LAST_POLL_SECONDS = 1.0

_Policy = Policy[Any, Any]


class Write(NamedTuple):
    """An object that is being written. `base` is its stored version, or 0 if it is new."""

    namespace: str
    name: str
    uid: str
    base: int


class Refused(Exception):
    """The write breaks a rule. `holder` is for the log, and not for the writer."""

    def __init__(self, rule: str, message: str, holder: str = "") -> None:
        super().__init__(message)
        self.rule = rule
        self.holder = holder


class AlreadyExists(Refused):
    """A create names an object that exists. Admitting it would reserve claims for nothing."""

    def __init__(self, name: str) -> None:
        super().__init__("exists", f'"{name}" already exists')


class Undecided(Exception):
    """No answer in time, through no fault of the write. Trying again may settle it."""

    def __init__(self, *args: object, rule: str = "none", retry_after: int = 1) -> None:
        super().__init__(*args)
        self.rule, self.retry_after = rule, retry_after


class Request:
    def __init__(self, *, dry_run: bool, deadline: float) -> None:
        self.dry_run = dry_run
        self._deadline, self._began = deadline, now()
        # What to say if the deadline passes now.
        self._holdup = Undecided("other writes in the same scope are still being judged")

    def as_dry_run(self) -> "Request":
        return Request(dry_run=True, deadline=self._deadline)

    @contextmanager
    def held_up_by(self, holdup: Undecided) -> Iterator[None]:
        """Makes this the answer if the deadline passes inside the block."""
        before, self._holdup = self._holdup, holdup
        yield
        self._holdup = before

    async def run(self, attempt: Callable[[], Awaitable[None]]) -> None:
        """Outlasts a store that fails or throttles, for as long as the deadline allows."""
        pause = _FIRST_POLL_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout_at(self._deadline):
                while True:
                    try:
                        return await attempt()
                    except StoreError:
                        if now() + 2 * pause >= self._deadline:
                            raise
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, _LAST_POLL_SECONDS)
        raise self._holdup

    async def obtain(self, batcher: Batcher, ask: Any) -> Granted | WrongTenant:
        """Gets the write's entry into the batcher's ledger, or raises."""
        policy, poll = batcher.policy, _FIRST_POLL_SECONDS
        waiter, name_taken = Waiter(ask, self.dry_run, check_name=True), False
        while True:
            floors: dict[str, int] = {}
            outdated: Sequence[AnyFact] = ()
            match ruling := await batcher.submit(waiter):
                case WrongTenant():
                    return ruling
                case Granted():
                    if (doubted := await _unconfirmed(batcher, ask, ruling)) is None:
                        return ruling
                    outdated = doubted
                case NameInUse() if name_taken:
                    raise AlreadyExists(ask.entry.name)
                case NameInUse():
                    name_taken = await self._check_name(policy, ask)
                case Outdated():
                    outdated = ruling.facts
                # Only the latest ledger says how far a view must be to lack nothing.
                case Broken() if policy.refuses_by_absence and not (waiter.fresh or self.dry_run):
                    pass
                case Broken():
                    outdated = await self._confirm(policy, ruling, poll)
                    ask = await policy.renewed(ask)
                case Blocked(ledger_full=True):
                    floors = await self._wait_for_room(policy, ask.entry, ruling.by)
                # A cached ledger can name a write in a namespace that has since left the tenant.
                case Blocked() if not waiter.fresh:
                    doubtful = self._likely_refused([batcher.age(entry) for entry in ruling.by])
                    floors = {} if doubtful else await _outwait(policy, ruling.by, poll)
                case Blocked():
                    floors = await self._wait_for_outcome(batcher, ask, ruling.by, poll)
            poll = min(2 * poll, _LAST_POLL_SECONDS)
            waiter = Waiter(
                ask,
                self.dry_run,
                fresh=True,
                floors=floors,
                outdated=outdated,
                check_name=waiter.check_name and not isinstance(ruling, NameInUse),
                only_spare_room=name_taken,
            )

    async def _check_name(self, policy: _Policy, ask: Any) -> bool:
        """Whether another object has this create's name. Raises unless the create may go on.

        The API server would refuse it, and its entry would stay for a minute. But of two racing
        server-side applies the second arrives as a create too, and once it is admitted the API
        server makes it an update. So a create goes on if it repeats an object that is brand new.
        """
        view = policy.views[policy.source_of(ask.entry) or ""]
        seen = view.index.get(ask.entry.namespace, ask.entry.name)
        old = seen.uid if seen and not view.just_appeared(seen.uid) else None
        (stored,) = await policy.stored([ask.entry])
        if stored is None or stored.uid == ask.entry.uid:
            return False
        if policy.claims_more(ask, stored) or (stored.uid == old and not self.dry_run):
            raise AlreadyExists(ask.entry.name)
        return True

    async def _confirm(self, policy: _Policy, broken: Broken, poll: float) -> Sequence[AnyFact]:
        """Refuses if live reads bear the ruling out. Otherwise returns the outdated facts."""
        if outdated := await policy.outdated(broken.rests_on):
            return outdated
        leaving = [fact for fact in broken.rests_on if fact.terminating]
        patience = self._began + _TERMINATING_SECONDS - now()
        if not leaving or patience <= 0:
            raise Refused(broken.rule, broken.message, broken.holder)
        self._holdup = Undecided("the holder is being deleted", rule=broken.rule)
        view = policy.views[policy.source_of(leaving[0]) or ""]
        await view.until(lambda: any(view.saw_deleted(f.uid) for f in leaving), min(poll, patience))
        return ()

    async def _wait_for_room(
        self, policy: _Policy, own: AnyEntry, ahead: Sequence[AnyEntry]
    ) -> dict[str, int]:
        at_fault = own.namespace if all(e.namespace == own.namespace for e in ahead) else None
        self._holdup = Undecided(waiting.for_room(at_fault), rule=policy.rule)
        if now() < self._began + _FULL_LEDGER_SECONDS:
            return await _outwait(policy, ahead, _FULL_LEDGER_SECONDS)
        about = {"rule": policy.rule, "namespace": ahead[0].namespace}
        log.warning("a namespace has used up its share of a ledger", extra=about)
        raise self._holdup

    async def _wait_for_outcome(
        self, batcher: Batcher, ask: Any, blockers: Sequence[AnyEntry], poll: float
    ) -> dict[str, int]:
        ages = [batcher.age(entry) for entry in blockers]
        left = max(1, math.ceil(EXPIRY_SECONDS - min(ages)))
        rule, message = batcher.policy.holdup(ask, blockers[-1])
        self._holdup = Undecided(
            waiting.with_time_left(message, left),
            rule=rule,
            retry_after=min(left, _RETRY_AFTER_SECONDS),
        )
        hopeless = self._likely_refused(ages) and left > _LAST_POLL_SECONDS
        if not hopeless:
            return await _outwait(batcher.policy, blockers, poll)
        # The view may be the one that is late.
        if floors := (await stored_versions(batcher.policy, blockers))[0]:
            return floors
        raise self._holdup

    def _likely_refused(self, ages: Sequence[float]) -> bool:
        """A young entry gets its few seconds, but a stream of them cannot hold a request longer."""
        waited = now() - self._began
        return min(max(ages), max(min(ages), waited)) >= _LIKELY_REFUSED_SECONDS


async def _unconfirmed(batcher: Batcher, ask: Any, granted: Granted) -> Sequence[AnyFact] | None:
    """As the policy says. The entry is withdrawn unless the admission stands."""
    doubted: Sequence[AnyFact] | None = ()
    try:
        doubted = await batcher.policy.unconfirmed(ask)
    finally:
        if doubted is not None and granted.nonce:
            batcher.withdraw(granted.nonce)
    return doubted


async def _outwait(policy: _Policy, entries: Sequence[AnyEntry], seconds: float) -> dict[str, int]:
    """Waits for one of the writes to show. Returns versions that the snapshot must reach."""
    sources = [source for entry in entries if (source := policy.source_of(entry))]
    if not sources:
        await asyncio.sleep(seconds)
        return {}
    # Writes of other kinds are noticed by the live reads below.
    view = policy.views[sources[0]]

    def shown(entry: AnyEntry) -> bool:
        stored = view.index.get(entry.namespace, entry.name)
        return overtaken(entry, stored) or view.saw_deleted(entry.uid)

    if await view.until(lambda: any(map(shown, entries)), seconds):
        return {}
    return (await stored_versions(policy, entries))[0]
