"""A replica's picture of one kind: a list, then ordered events. It may lag or stall."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic

from claimkeeper.rules.facts import Fact, Namespace, NamespaceLabels, RouteFact, Target, labels_in
from claimkeeper.rules.index import Index, T

# A deleted uid is remembered so that its pending entry can go early. Expiry covers the rest.
_TOMBSTONE_SECONDS = 60.0
# Two requests that race to create one object reach the webhook well within this of each other.
_NEW_SECONDS = 5.0
# A view that is behind and has not moved for this long counts as stalled.
_STALL_SECONDS = 0.5
# One that is moving gets longer, since a consistent query would only add to the load.
_CATCH_UP_SECONDS = 3.0


def now() -> float:
    """The event loop's monotonic clock, which a simulation can replace."""
    return asyncio.get_running_loop().time()


class View(Generic[T]):
    def __init__(self, *, by_namespace: bool = False) -> None:
        self.index: Index[T] = Index(by_namespace=by_namespace)
        self.version = 0
        # No round may use the view before it has reached this version, whatever a ledger says.
        self.floor = 0
        self.loaded = False
        # False from `distrust` until the next list. What was read in an earlier era is void.
        self.trusted, self.era = True, 0
        # Each is called with the old and the new state of an object, after the change.
        self.listeners: list[Callable[[T | None, T | None], None]] = []
        # Set when the view is known to be behind, for the watch to reconnect.
        self.stalled = asyncio.Event()
        self.heard_at: float | None = None
        self.behind_since: float | None = None
        self._deleted: OrderedDict[str, float] = OrderedDict()
        self._appeared: OrderedDict[str, float] = OrderedDict()
        self._moved = asyncio.Event()

    def put(self, item: T) -> None:
        old = self.index.put(item)
        if old is None or old.uid != item.uid:
            _note(self._appeared, item.uid, _NEW_SECONDS)
        self._tell(old, item)
        self.advance(item.version)

    def remove(self, item: T) -> None:
        self._tell(self.index.pop(item.namespace, item.name), None)
        self.advance(item.version)

    def replace(self, index: Index[T], version: int) -> None:
        """Swaps in a whole list."""
        before: Index[T] = self.index
        self.index = index
        for old in before:
            if index.get(old.namespace, old.name) is None:
                self._tell(old, None)
        for new in index:
            if (earlier := before.get(new.namespace, new.name)) != new:
                self._tell(earlier, new)
        self.loaded, self.trusted, self.version, self.behind_since = True, True, 0, None
        self.advance(version)

    def distrust(self) -> None:
        """For when the store may have gone back in time, so that its versions mean other things.

        The next list must be a consistent one. It then shows all that the floor stood for.
        """
        self.era += 1
        if self.loaded:
            self.trusted, self.version, self.floor = False, 0, 0
            self.stalled.set()

    def advance(self, version: int) -> None:
        self.heard_at = now()
        if version > self.version:
            self.version, self.behind_since = version, None
        self._moved.set()
        self._moved.clear()

    def has_reached(self, watermark: int) -> bool:
        return self.trusted and self.version >= max(watermark, self.floor)

    def shared(self, item: T) -> T:
        """The view's own copy if it is equal, so that a second list costs little."""
        known = self.index.get(item.namespace, item.name)
        return known if known is not None and known == item else item

    def saw_deleted(self, uid: str) -> bool:
        return self.trusted and uid in self._deleted

    def just_appeared(self, uid: str) -> bool:
        return uid in self._appeared and self._appeared[uid] >= now() - _NEW_SECONDS

    async def until(self, condition: Callable[[], bool], seconds: float | None) -> bool:
        """Waits for a change that makes the condition true."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._moved.wait()
        return condition()

    async def catch_up(self, condition: Callable[[], bool]) -> bool:
        """Waits briefly for something known to be stored, and not at all if already stalled."""
        if condition():
            return True
        give_up = now() + _CATCH_UP_SECONDS
        while self.behind_since is None and now() < give_up:
            version = self.version
            if await self.until(condition, _STALL_SECONDS):
                return True
            if self.version == version:
                self.behind_since = now()
                self.stalled.set()
        return False

    def _tell(self, old: T | None, new: T | None) -> None:
        if old is not None and (new is None or new.uid != old.uid):
            _note(self._deleted, old.uid, _TOMBSTONE_SECONDS)
        if new is not None:
            # An object can come back: with its CRD, or from a backup of etcd.
            self._deleted.pop(new.uid, None)
        for listener in self.listeners:
            listener(old, new)


def _note(moments: OrderedDict[str, float], uid: str, seconds: float) -> None:
    """Notes the present moment, and forgets those that are more than `seconds` ago."""
    moments[uid] = moment = now()
    while next(iter(moments.values())) < moment - seconds:
        moments.popitem(last=False)


@dataclass(frozen=True)
class Views:
    """All of a replica's views. Each map is by kind, and is empty while its rule is off."""

    holders: dict[str, View[Fact]] = field(default_factory=dict)
    targets: dict[str, View[Target]] = field(default_factory=dict)
    # For the tenants of `holders`.
    namespaces: View[Namespace] = field(default_factory=View)
    routes: dict[str, View[RouteFact]] = field(default_factory=dict)
    # For the selectors among `routes`.
    labels: View[NamespaceLabels] = field(default_factory=View)

    def by_name(self) -> dict[str, View[Any]]:
        """Those in use, but for `labels`, which no round waits for."""
        namespaces = {"Namespace": self.namespaces} if self.holders else {}
        return {**self.holders, **self.targets, **namespaces, **self.routes}

    def route_indexes(self) -> dict[str, Index[RouteFact]]:
        return {kind: view.index for kind, view in self.routes.items()}

    def labels_of(self, namespace: str) -> Mapping[str, str]:
        return labels_in(self.labels.index.get("", namespace))

    def stalled_seconds(self) -> float:
        """The longest that any view has been known to be behind without moving."""
        moment = now()
        return max(moment - (view.behind_since or moment) for view in self.by_name().values())

    def tenant_of(self, namespace: str) -> str | None:
        """As last seen: a hint, never the ground for a verdict at admission."""
        seen = self.namespaces.index.get("", namespace)
        return seen.tenant if seen else None
