"""One request's way to an answer: ask for rounds, wait out pending writes, and confirm.

Confirming is step 6 of `round`. A refusal is given only once live reads show that what it rests on
is still stored, and an admission stands only once its policy has confirmed it.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from claimkeeper.ledger.batching import Batcher
from claimkeeper.ledger.entries import EXPIRY_SECONDS, Entry
from claimkeeper.ledger.policy import (
    A,
    Blocked,
    Broken,
    F,
    Granted,
    NameInUse,
    NoRoom,
    Reader,
    WrongScope,
)
from claimkeeper.ledger.round import Waiter, highest_by_source, stored_writes
from claimkeeper.ledger.store import StoreError
from claimkeeper.ledger.views import now

log = logging.getLogger(__name__)

# A foreground prune needs the garbage collector to come by once, which takes well under this.
_TERMINATING_SECONDS = 3.0
# A burst drains from a full ledger within this; a flood of writes that are never stored does not.
_FULL_LEDGER_SECONDS = 1.0
# An admitted write is stored within milliseconds. One this old was most likely refused elsewhere.
_LIKELY_REFUSED_SECONDS = 4.0
# client-go retries ten times. They must outlast an entry's 60 s, and the 15 s for which another
# replica may not have seen it.
_RETRY_AFTER_SECONDS = 8
_FIRST_POLL_SECONDS = 0.1
_LAST_POLL_SECONDS = 1.0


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
    """A create names an object that exists. Admitting it would reserve names for nothing."""

    def __init__(self, name: str) -> None:
        super().__init__("exists", f'"{name}" already exists')


class Undecided(Exception):
    """No answer in time, through no fault of the write. Trying again may settle it."""

    def __init__(self, message: str, rule: str = "none", retry_after: int = 1) -> None:
        super().__init__(message)
        self.rule, self.retry_after = rule, retry_after


class Request:
    """Its methods return to admit, and otherwise raise Refused, Undecided or StoreError."""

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

    async def obtain(self, batcher: Batcher[A, F], ask: A) -> Granted | WrongScope:
        """Gets the write's entry into the batcher's ledger."""
        policy, reader, poll = batcher.policy, batcher.reader, _FIRST_POLL_SECONDS
        waiter, name_taken = Waiter[A, F](ask, self.dry_run, check_name=True), False
        while True:
            versions: dict[str, int] = {}
            outdated: Sequence[F] = ()
            match ruling := await batcher.submit(waiter):
                case WrongScope():
                    return ruling
                case Granted():
                    if (doubted := await _unconfirmed(batcher, ask, ruling)) is None:
                        return ruling
                    outdated, ask = doubted, await policy.renewed(ask)
                case NameInUse() if name_taken:
                    raise AlreadyExists(ask.entry.name)
                case NameInUse():
                    name_taken = await self._check_name(batcher, ask)
                # Only the latest ledger says how far a view must be to lack nothing.
                case Broken() if policy.refuses_by_absence and not (waiter.fresh or self.dry_run):
                    pass
                case Broken():
                    outdated = await self._confirm(reader, ruling, poll)
                    ask = await policy.renewed(ask)
                case NoRoom():
                    versions = await self._wait_for_room(batcher, ask.entry, ruling.ahead)
                # A cached ledger can name a write in a namespace that has since left the scope.
                case Blocked() if not waiter.fresh:
                    doubtful = self._likely_refused([batcher.age(entry) for entry in ruling.by])
                    versions = {} if doubtful else await _outwait(reader, ruling.by, poll)
                case Blocked():
                    versions = await self._wait_for_outcome(batcher, ruling, poll)
            poll = min(2 * poll, _LAST_POLL_SECONDS)
            waiter = Waiter(
                ask,
                self.dry_run,
                fresh=True,
                stored_versions=versions,
                outdated=outdated,
                check_name=waiter.check_name and not isinstance(ruling, NameInUse),
                only_spare_room=name_taken,
            )

    async def _check_name(self, batcher: Batcher[A, F], ask: A) -> bool:
        """Whether another object has this create's name. Raises unless the create may go on.

        The API server would refuse it, and its entry would stay for a minute. But of two racing
        server-side applies the second arrives as a create too, and once it is admitted the API
        server makes it an update. So a create goes on if it repeats an object that is brand new.
        """
        entry = ask.entry
        view = batcher.reader.views[entry.source]
        seen = view.index.get(entry.namespace, entry.name)
        old = seen.uid if seen and not view.just_appeared(seen.uid) else None
        (stored,) = await batcher.reader.stored([entry])
        if stored is None or stored.uid == entry.uid:
            return False
        if batcher.policy.asks_for_more(ask, stored) or (stored.uid == old and not self.dry_run):
            raise AlreadyExists(entry.name)
        return True

    async def _confirm(self, reader: Reader[F], broken: Broken[F], poll: float) -> Sequence[F]:
        """Refuses if live reads bear the ruling out. Otherwise returns the outdated facts."""
        if outdated := await reader.outdated(broken.rests_on):
            return outdated
        leaving = [fact for fact in broken.rests_on if fact.terminating]
        patience = self._began + _TERMINATING_SECONDS - now()
        if not leaving or patience <= 0:
            raise Refused(broken.rule, broken.message, broken.holder)
        self._holdup = Undecided("the holder is being deleted", broken.rule)
        await _until_deleted(reader, leaving[0], min(poll, patience))
        return ()

    async def _wait_for_room(
        self, batcher: Batcher[A, F], own: Entry, ahead: Sequence[Entry]
    ) -> dict[str, int]:
        at_fault = all(entry.namespace == own.namespace for entry in ahead)
        where = f'namespace "{own.namespace}"' if at_fault and own.namespace else "the same scope"
        message = f"too many writes in {where} were admitted and are not stored yet"
        self._holdup = Undecided(message, batcher.policy.rule)
        if now() < self._began + _FULL_LEDGER_SECONDS:
            return await _outwait(batcher.reader, ahead, _FULL_LEDGER_SECONDS)
        about = {"rule": batcher.policy.rule, "namespace": ahead[0].namespace}
        log.warning("a namespace has used up its share of a ledger", extra=about)
        raise self._holdup

    async def _wait_for_outcome(
        self, batcher: Batcher[A, F], blocked: Blocked, poll: float
    ) -> dict[str, int]:
        ages = [batcher.age(entry) for entry in blocked.by]
        left = max(1, math.ceil(EXPIRY_SECONDS - min(ages)))
        message = (
            f"{blocked.message}; if something else has refused that write, such as a quota, "
            f"it stops counting in {left} s"
        )
        self._holdup = Undecided(message, blocked.rule, min(left, _RETRY_AFTER_SECONDS))
        hopeless = self._likely_refused(ages) and left > _LAST_POLL_SECONDS
        if not hopeless:
            return await _outwait(batcher.reader, blocked.by, poll)
        # The view may be the one that is late.
        if stored := await stored_writes(batcher.reader, blocked.by):
            return highest_by_source(stored)
        raise self._holdup

    def _likely_refused(self, ages: Sequence[float]) -> bool:
        """A young entry gets its few seconds, but a stream of them cannot hold a request longer."""
        waited = now() - self._began
        return min(max(ages), max(min(ages), waited)) >= _LIKELY_REFUSED_SECONDS


async def _unconfirmed(batcher: Batcher[A, F], ask: A, granted: Granted) -> Sequence[F] | None:
    """As the policy says. The entry is withdrawn unless the admission stands."""
    doubted: Sequence[F] | None = ()
    try:
        doubted = await (granted.confirming or batcher.policy.unconfirmed(ask))
    finally:
        if doubted is not None and granted.nonce:
            batcher.withdraw(granted.nonce)
    return doubted


async def _until_deleted(reader: Reader[F], fact: F, seconds: float) -> None:
    for view in reader.views.values():
        seen = view.index.get(fact.namespace, fact.name)
        if view.saw_deleted(fact.uid) or (seen and seen.uid == fact.uid):
            await view.until(partial(view.saw_deleted, fact.uid), seconds)
            return
    await asyncio.sleep(seconds)  # Only a query has shown it.


async def _outwait(reader: Reader[F], entries: Sequence[Entry], seconds: float) -> dict[str, int]:
    """Waits for one of the writes to show. Returns versions that the snapshot must reach."""
    views = [reader.views[entry.source] for entry in entries if entry.source in reader.views]
    if not views:
        await asyncio.sleep(seconds)
        return {}
    # Writes of other sources are noticed by the live reads below.
    view = views[0]

    def shown(entry: Entry) -> bool:
        stored = view.index.get(entry.namespace, entry.name)
        return bool(stored and entry.overtaken_by(stored)) or view.saw_deleted(entry.uid)

    if await view.until(lambda: any(map(shown, entries)), seconds):
        return {}
    return highest_by_source(await stored_writes(reader, entries))
