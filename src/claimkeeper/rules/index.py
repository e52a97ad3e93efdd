"""Stored objects of one kind at one moment, by name and by the names that they hold."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, TypeVar, cast

from claimkeeper.rules.facts import Fact, RouteFact, Stored

# Names are ordered by this key, so that all beneath one wildcard are neighbours. It is computed at
# each comparison and not kept, and a name costs the same however many labels it has.
_backwards = itemgetter(slice(None, None, -1))
_AFTER_ALL = "\U0010ffff"
_MAX_BLOCK = 256

# The namespace and the name of the one object that has a hostname, which is the usual case. Or by
# namespace, the names of several objects.
_Users = tuple[str, str] | dict[str, dict[str, None]]

T = TypeVar("T", bound=Stored)


class RouteNames:
    """Which objects have which hostnames, and which hostnames lie beneath a wildcard.

    A change costs the names that it adds or removes, however many other objects have them.
    """

    def __init__(self) -> None:
        self._users: dict[str, _Users] = {}
        # The ordered names in blocks. Each has the lowest key that it may hold, and a count of its
        # names by namespace, so that a search passes over one namespace's names a block at a time.
        self._blocks: list[list[str]] = [[]]
        self._lowest = [""]
        self._counts: list[Counter[str]] = [Counter()]

    def __len__(self) -> int:
        return len(self._users)

    def namespaces(self, hostname: str) -> Collection[str]:
        users = self._users.get(hostname, ())
        return users[:1] if isinstance(users, tuple) else users.keys()

    def objects(self, hostname: str, namespace: str) -> Collection[str]:
        """The names of that namespace's objects that have the hostname."""
        users = self._users.get(hostname, ("", ""))
        if isinstance(users, dict):
            return users.get(namespace, ())
        return users[1:] if users[0] == namespace and users[1] else ()

    def within(self, wildcard: str) -> list[str]:
        """Every hostname at or beneath the wildcard."""
        return list(chain.from_iterable(self._blocks[n][at] for n, at in self._ranges(wildcard)))

    def used_within(self, wildcard: str, but: Set[str]) -> Iterator[tuple[str, str]]:
        """The same with each namespace that has it, but for those. Change nothing meanwhile."""
        for position, part in self._ranges(wildcard):
            if not self._counts[position].keys() <= but:
                for name in self._blocks[position][part]:
                    yield from ((name, one) for one in self.namespaces(name) if one not in but)

    def add(self, namespace: str, name: str, hostnames: Iterable[str]) -> None:
        alone = namespace, name
        for hostname in hostnames:
            if (users := self._users.get(hostname)) is None:
                self._users[hostname] = alone
                self._insert(hostname, namespace)
                continue
            if isinstance(users, tuple):
                users = self._users[hostname] = {users[0]: {users[1]: None}}
            if namespace not in users:
                self._counts[self._block_of(hostname)][namespace] += 1
            users.setdefault(namespace, {})[name] = None

    def remove(self, namespace: str, name: str, hostnames: Iterable[str]) -> None:
        for hostname in hostnames:
            users = self._users[hostname]
            if isinstance(users, dict):
                del users[namespace][name]
                if users[namespace]:
                    continue
                del users[namespace]
            position = self._block_of(hostname)
            counts = self._counts[position]
            counts[namespace] -= 1
            if not counts[namespace]:
                del counts[namespace]
            if isinstance(users, tuple) or not users:
                del self._users[hostname]
                self._delete(hostname, position)

    def _block_of(self, hostname: str) -> int:
        return bisect_right(self._lowest, hostname[::-1]) - 1

    def _insert(self, hostname: str, namespace: str) -> None:
        position = self._block_of(hostname)
        block = self._blocks[position]
        block.insert(bisect_left(block, hostname[::-1], key=_backwards), hostname)
        self._counts[position][namespace] += 1
        if len(block) > _MAX_BLOCK:
            halves = [block[: _MAX_BLOCK // 2], block[_MAX_BLOCK // 2 :]]
            self._blocks[position : position + 1] = halves
            self._lowest.insert(position + 1, halves[1][0][::-1])
            self._counts[position : position + 1] = [
                Counter(one for name in half for one in self.namespaces(name)) for half in halves
            ]

    def _delete(self, hostname: str, position: int) -> None:
        block = self._blocks[position]
        del block[bisect_left(block, hostname[::-1], key=_backwards)]
        if position and not block:
            del self._blocks[position], self._lowest[position], self._counts[position]

    def _ranges(self, wildcard: str) -> Iterator[tuple[int, slice]]:
        start = wildcard[:0:-1]
        end = start + _AFTER_ALL
        first, last = (bisect_right(self._lowest, key) - 1 for key in (start, end))
        for position in range(first, last + 1):
            block = self._blocks[position]
            low = bisect_left(block, start, key=_backwards) if position == first else None
            high = bisect_left(block, end, key=_backwards) if position == last else None
            yield position, slice(low, high)


class Index(Generic[T]):
    def __init__(self, items: Iterable[T] = (), *, by_namespace: bool = False) -> None:
        """`by_namespace`: a subject means something only within its namespace, as a queue does."""
        self.by_namespace = by_namespace
        self._named: dict[str, dict[str, T]] = {}
        self._holders: dict[str, dict[str, tuple[Fact, ...]]] = {}
        # These two are filled for routes and HostnameClaims.
        self.route_names = RouteNames()
        # By namespace, what counts toward its limit of hostnames.
        self.sizes: dict[str, int] = {}
        for item in items:
            self.put(item)

    def __len__(self) -> int:
        return sum(map(len, self._named.values()))

    def __iter__(self) -> Iterator[T]:
        for named in self._named.values():
            yield from named.values()

    def get(self, namespace: str, name: str) -> T | None:
        named = self._named.get(namespace)
        return named.get(name) if named else None

    def namespaces(self) -> Iterable[str]:
        return self._named.keys()

    def within(self, namespace: str) -> Mapping[str, T]:
        return self._named.get(namespace, {})

    def holders(self, namespace: str) -> Mapping[str, tuple[Fact, ...]]:
        """By subject: the namespace's consumers, or the domains of every tenant."""
        return self._holders.get(self._group(namespace), {})

    def routes_with(self, hostname: str) -> tuple[T, ...]:
        namespaces = self.route_names.namespaces(hostname)
        return tuple(one for namespace in namespaces for one in self.routes_in(namespace, hostname))

    def routes_in(self, namespace: str, hostname: str) -> Iterator[T]:
        named = self.within(namespace)
        return (named[name] for name in self.route_names.objects(hostname, namespace))

    def highest_version(self) -> int:
        return max((item.version for item in self), default=0)

    def put(self, item: T) -> T | None:
        """Returns what the item replaces."""
        if isinstance(item, RouteFact):
            return self._put_route(item)
        old = self.pop(item.namespace, item.name)
        self._named.setdefault(item.namespace, {})[item.name] = item
        if isinstance(item, Fact):
            holders: dict[str, tuple[Fact, ...]]
            holders = self._holders.setdefault(self._group(item.namespace), {})
            holders[item.subject] = (*holders.get(item.subject, ()), item)
        return old

    def pop(self, namespace: str, name: str) -> T | None:
        named = self._named.get(namespace)
        if not named or (old := named.pop(name, None)) is None:
            return None
        if not named:
            del self._named[namespace]
        if isinstance(old, Fact):
            group = self._group(namespace)
            holders = self._holders[group]
            if rest := tuple(fact for fact in holders.pop(old.subject) if fact is not old):
                holders[old.subject] = rest
            elif not holders:
                del self._holders[group]
        elif isinstance(old, RouteFact):
            self.route_names.remove(namespace, name, old.hostnames)
            self._resize(namespace, -old.size())
        return old

    def _put_route(self, item: Any) -> T | None:
        namespace, name = item.namespace, item.name
        named: dict[str, Any] = self._named.setdefault(namespace, {})
        if (old := named.get(name)) is None:
            self.route_names.add(namespace, name, item.hostnames)
        elif old.hostnames == item.hostnames:
            _share(item, old.hostnames)
        else:
            gone = dict(zip(old.hostnames, old.hostnames, strict=True))
            self.route_names.add(namespace, name, [h for h in item.hostnames if h not in gone])
            _share(item, tuple(gone.pop(h, h) for h in item.hostnames))
            self.route_names.remove(namespace, name, gone)
        named[name] = item
        self._resize(namespace, item.size() - (old.size() if old else 0))
        return cast("T | None", old)

    def _resize(self, namespace: str, change: int) -> None:
        if size := self.sizes.pop(namespace, 0) + change:
            self.sizes[namespace] = size

    def _group(self, namespace: str) -> str:
        return namespace if self.by_namespace else ""


def _share(route: RouteFact, hostnames: tuple[str, ...]) -> None:
    """Swaps in equal names, so that the fact and `RouteNames` keep one copy of each string."""
    object.__setattr__(route, "hostnames", hostnames)
