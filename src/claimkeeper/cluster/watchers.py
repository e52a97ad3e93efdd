"""Keeps views fed: one paged list, then one ordered watch, renewed until it fails.

A watch that has failed is never resumed. etcd may have been restored meanwhile, and nothing tells:
the API server takes a version from the lost history as one still to come, or as one of its own.
A restore that breaks no watch shows as an outage, which has the views listed again too.
"""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Generic

from claimkeeper.cluster.discovery import installed_version
from claimkeeper.cluster.objects import (
    to_fact,
    to_labels,
    to_namespace,
    to_route_or_claim,
    to_target,
)
from claimkeeper.cluster.stores import page_size_of
from claimkeeper.kube.client import Client, Json, events
from claimkeeper.kube.connection import ApiError, ClusterError, NoAnswer
from claimkeeper.ledger.views import View, Views, now
from claimkeeper.rules.facts import RouteFact
from claimkeeper.rules.index import Index, T
from claimkeeper.rules.routes.kinds.catalogue import is_plain_service
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

log = logging.getLogger(__name__)

# The server ends each watch after this long, so a connection that has gone silent is noticed.
_WATCH_SECONDS = 30
_FIRST_RETRY_SECONDS = 0.2
_LAST_RETRY_SECONDS = 3.0
# The API server's cache cannot serve the version.
_VERSION_GONE = (410, 504)
# After a fault of claimkeeper's own. It is likely to recur, and each try lists the whole kind.
_FAULT_RETRY_SECONDS = 10.0
_ABSENT_POLL_SECONDS = 5.0
# A restore keeps etcd away for longer than this. A shorter gap is not worth listing everything.
_OUTAGE_SECONDS = 10.0
_PROBE_PAUSE_SECONDS = 2.0
_PROBE_SECONDS = 3.0
_NAMESPACES = "/api/v1/namespaces"


class Watcher(Generic[T]):
    def __init__(
        self, client: Client, path: str, parse: Callable[[Json], T], view: View[T]
    ) -> None:
        # Whether a list or a watch has ever failed.
        self.interrupted = False
        # Runs the work on each event, given its namespace.
        self.take_in: Callable[[str, Callable[[], None]], None] = lambda _, event: event()
        self._client, self._path = client, path
        self._parse: Callable[[Json], T] = parse
        self._view: View[T] = view
        self._page: int | None = None
        # The namespace and name of the object that is being taken in, for the log.
        self._at: tuple[object, object] = (None, None)

    async def run(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            try:
                era = self._view.era
                await self._list()
                if era != self._view.era:
                    self._view.distrust()  # The list may be from before the outage.
                while self._view.trusted:
                    await self._watch_until_stalled()
                    pause = _FIRST_RETRY_SECONDS
            except ClusterError as error:
                log.warning("watch interrupted", extra={"path": self._path, "cause": str(error)})
                self.interrupted = True
                if _may_be_a_restore(error):
                    self._view.distrust()
                asked = error.retry_after if isinstance(error, ApiError) else None
                await asyncio.sleep(asked or pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LAST_RETRY_SECONDS)
            except Exception:
                # Passing over the object would free its names. The view stays behind instead, which
                # is safe, and a new list mends whatever was left half done.
                about = dict(zip(("namespace", "object"), self._at, strict=True))
                kind = self._path.rpartition("/")[2]
                log.exception("internal error in a watch", extra={"kind": kind, **about})
                self.interrupted, self._at = True, (None, None)
                await asyncio.sleep(_FAULT_RETRY_SECONDS)

    async def _list(self) -> None:
        """A new view may lag, so the API server's cache will do, which is quicker than etcd."""
        try:
            # Not from 0, for which the server would send everything in one page.
            await self._load(since=None if self._view.loaded else 1)
        except ApiError as error:
            if error.code not in _VERSION_GONE:
                raise
            await self._load(since=None)

    async def _load(self, since: int | None) -> None:
        index: Index[T] = Index(by_namespace=self._view.index.by_namespace)
        listed = Json()
        items = self._client.stream(self._path, since=since, metadata=listed, page_size=self._page)
        async with aclosing(items):
            async for body in items:
                self._at = _identity(body)
                if self._keeps(body):
                    index.put(self._view.shared(self._parse(body)))
                self._at = (None, None)
        self._view.replace(index, int(listed["resourceVersion"]))

    async def _watch_until_stalled(self) -> None:
        self._view.stalled.clear()
        tasks = [asyncio.create_task(job) for job in (self._watch(), self._view.stalled.wait())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()

    async def _watch(self) -> None:
        watch = events(self._client, self._path, self._view.version, _WATCH_SECONDS)
        async with aclosing(watch):
            async for type_, body in watch:
                self._at = namespace, _ = _identity(body)
                self.take_in(str(namespace or ""), partial(self._apply, type_, body))
                self._at = (None, None)
                del body  # It may be large, and the next event may be long in coming.

    def _apply(self, type_: str, body: Json) -> None:
        if type_ == "BOOKMARK" or not self._keeps(body):
            self._view.advance(int(body["metadata"]["resourceVersion"]))
        elif type_ == "DELETED":
            self._view.remove(self._parse(body))
        else:
            self._view.put(self._parse(body))

    def _keeps(self, body: Json) -> bool:
        return True


def _may_be_a_restore(error: ClusterError) -> bool:
    """Any other failure is about one kind, and must not fail the writes that need none of it."""
    if isinstance(error, ApiError):
        return error.code in (410, 429) or error.code >= 500
    return isinstance(error, NoAnswer)


def _identity(body: Json) -> tuple[object, object]:
    meta = body.get("metadata", {})
    return meta.get("namespace"), meta.get("name")


def new_views(*, takoform: bool, routes: Iterable[str]) -> Views:
    """`routes` are the keys of the route rule's sources, if that is on."""
    of_routes = {key: View[RouteFact]() for key in routes}
    if not takoform:
        return Views(routes=of_routes)
    return Views(
        holders={Kind.DOMAIN: View(), Kind.CONSUMER: View(by_namespace=True)},
        targets={Kind.WORKER: View(), Kind.QUEUE: View()},
        routes=of_routes,
    )


def watchers(client: Client, views: Views, tenancy: Tenancy) -> Iterator[Watcher[Any]]:
    """For each view in use, but for those of `Views.routes`."""
    if views.holders:
        yield Watcher(client, _NAMESPACES, partial(to_namespace, tenancy), views.namespaces)
    if views.routes:
        yield Watcher(client, _NAMESPACES, to_labels, views.labels)
    for kind in map(Kind, views.holders):
        yield Watcher(client, kind.path(), partial(to_fact, kind, tenancy), views.holders[kind])
    for kind in map(Kind, views.targets):
        yield Watcher(client, kind.path(), to_target, views.targets[kind])


async def notice_outages(client: Client, own_namespace: str, views: Views) -> None:
    """An API server keeps its watches open while etcd is away, but a read goes through to etcd."""
    answered_at = now()
    while True:
        await asyncio.sleep(_PROBE_PAUSE_SECONDS)
        silent_since = answered_at
        with suppress(ClusterError):
            await client.find(f"{_NAMESPACES}/{own_namespace}", timeout=_PROBE_SECONDS)
            answered_at = now()
        if now() - silent_since >= _OUTAGE_SECONDS:
            log.warning("views distrusted", extra={"cause": "no read was answered for 10 s"})
            for view in (*views.by_name().values(), views.labels):
                view.distrust()


class RouteWatcher(Watcher[RouteFact]):
    """Finds the served version before each list. Without a CRD, the view is empty."""

    def __init__(self, client: Client, source: RouteSource, view: View[RouteFact]) -> None:
        super().__init__(client, source.plural, partial(to_route_or_claim, source), view)
        self._source, self._page = source, page_size_of(source)

    def _keeps(self, body: Json) -> bool:
        """A Service that loses its name stays, since leaving the view would mark it as deleted."""
        meta = body["metadata"]
        is_known = self._view.index.get(meta.get("namespace", ""), meta["name"]) is not None
        return is_known or not is_plain_service(self._source, body)

    async def _list(self) -> None:
        view = self._view
        while (version := await installed_version(self._client, self._source)) is None:
            view.floor = 0
            view.replace(Index(), 0)
            view.stalled.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_ABSENT_POLL_SECONDS):
                    await view.stalled.wait()
        self._path = self._source.path(version)
        await super()._list()
