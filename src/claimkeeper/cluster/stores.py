"""Live reads of the objects that are judged, from a real API server.

A tenant can put a megabyte into an object's metadata. So of an object that a view has, only the
version is read, and the whole only if that is not the view's.
"""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any

from claimkeeper.cluster.discovery import installed_version
from claimkeeper.cluster.objects import to_fact, to_labels, to_namespace, to_route_or_claim
from claimkeeper.kube.client import METADATA_LIST, TABLE, Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.ledger.store import Conflict, StoreError
from claimkeeper.ledger.views import View
from claimkeeper.rules.facts import Fact, Namespace, NamespaceLabels, RouteFact
from claimkeeper.rules.index import T
from claimkeeper.rules.routes.kinds.catalogue import SERVICES, is_plain_service
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

# One small call. Short enough to try again on another connection within a webhook's deadline.
CALL_SECONDS = 4.0
# Few Services are kept, so the pages of their list are most of the memory that they cost.
_SERVICES_A_PAGE = 100
# The table of one object has that object's resourceVersion, and none of its metadata.
_VERSION_ONLY: dict[str, Any] = {"accept": TABLE, "params": {"includeObject": "None"}}


def page_size_of(source: RouteSource) -> int | None:
    return _SERVICES_A_PAGE if source.key == SERVICES.key else None


@contextmanager
def store_errors(*conflicts: int) -> Iterator[None]:
    """Turns the given HTTP codes into Conflict, and any other failure into StoreError."""
    try:
        yield
    except ClusterError as error:
        if isinstance(error, ApiError) and error.code in conflicts:
            raise Conflict(str(error)) from error
        raise StoreError(str(error)) from error


class ClusterStore:
    def __init__(self, client: Client, tenancy: Tenancy, views: Mapping[str, View[Fact]]) -> None:
        self._client, self._tenancy, self._views = client, tenancy, views

    async def read(self, kind: str, namespace: str, name: str) -> Fact | None:
        path = Kind(kind).path(namespace, name)
        if seen := await _as_seen(self._client, path, self._views.get(kind), namespace, name):
            return seen
        body = await _find(self._client, path)
        return to_fact(Kind(kind), self._tenancy, body) if body else None

    async def scan(self, kind: str, namespace: str | None) -> AsyncIterator[Fact]:
        kind = Kind(kind)
        with store_errors():
            async with aclosing(self._client.stream(kind.path(namespace))) as bodies:
                async for body in bodies:
                    yield to_fact(kind, self._tenancy, body)

    async def generations(self, kind: str, namespace: str) -> dict[str, int]:
        bodies = self._client.stream(Kind(kind).path(namespace), accept=METADATA_LIST)
        with store_errors():
            return {one["metadata"]["uid"]: one["metadata"]["generation"] async for one in bodies}

    async def exists(self, kind: str, namespace: str, name: str) -> bool:
        path = Kind(kind).path(namespace, name)
        return await _find(self._client, path, **_VERSION_ONLY) is not None

    async def read_namespace(self, name: str) -> Namespace | None:
        body = await _find(self._client, f"/api/v1/namespaces/{name}")
        return to_namespace(self._tenancy, body) if body else None

    async def namespaces_of(self, tenant: str) -> list[str]:
        bodies = self._client.stream("/api/v1/namespaces", f"{self._tenancy.label}={tenant}")
        with store_errors():
            return [body["metadata"]["name"] async for body in bodies]


class ClusterRouteStore:
    """Routes and claims, whose CRDs can come, change and go. `sources` are by key.

    A Service without a name counts as absent. No list or new view has it, so none could settle an
    entry from when it had one. That entry expires instead, as that of a write that was not stored.
    """

    def __init__(
        self,
        client: Client,
        sources: Mapping[str, RouteSource],
        views: Mapping[str, View[RouteFact]],
    ) -> None:
        self._client, self._sources, self._views = client, sources, views
        self._versions: dict[str, str | None] = {}

    async def read_route(self, kind: str, namespace: str, name: str) -> RouteFact | None:
        source = self._sources[kind]
        with store_errors():
            if (version := self._versions.get(kind) or await self._discover(source)) is None:
                return None
            path = source.path(version, namespace, name)
            if seen := await _as_seen(self._client, path, self._views.get(kind), namespace, name):
                return seen
            try:
                body = await self._client.call("GET", path, timeout=CALL_SECONDS)
                return None if is_plain_service(source, body) else to_route_or_claim(source, body)
            except ApiError as error:
                if error.code != 404:
                    raise
                # A version that is no longer served gives a 404 too, but one that names no object.
                if f'"{name}" not found' in error.message or await self._discover(source) is None:
                    return None
                raise StoreError(f"{source.plural} are not served in {version}") from error

    async def scan_routes(self, kind: str) -> AsyncIterator[RouteFact]:
        source = self._sources[kind]
        with store_errors():
            if version := await self._discover(source):
                bodies = self._client.stream(source.path(version), page_size=page_size_of(source))
                async with aclosing(bodies):
                    async for body in bodies:
                        if not is_plain_service(source, body):
                            yield to_route_or_claim(source, body)

    async def revision(self, kind: str) -> int:
        source = self._sources[kind]
        with store_errors():
            if (version := await self._discover(source)) is None:
                return 0
            listed = await self._client.call("GET", source.path(version), params={"limit": "1"})
        return int(listed["metadata"]["resourceVersion"])

    async def read_labels(self, namespace: str) -> NamespaceLabels | None:
        body = await _find(self._client, f"/api/v1/namespaces/{namespace}")
        return to_labels(body) if body else None

    async def _discover(self, source: RouteSource) -> str | None:
        self._versions[source.key] = version = await installed_version(self._client, source)
        return version


async def _as_seen(
    client: Client, path: str, view: View[T] | None, namespace: str, name: str
) -> T | None:
    """The view's copy of an object, if a live read shows that to be the stored version."""
    if view is None or view.index.get(namespace, name) is None:
        return None
    era, table = view.era, await _find(client, path, **_VERSION_ONLY)
    seen = view.index.get(namespace, name)
    # After a restore, a version may stand for something else.
    if not (table and seen and view.trusted and view.era == era):
        return None
    return seen if table["metadata"].get("resourceVersion") == str(seen.version) else None


async def _find(client: Client, path: str, **options: Any) -> Json | None:
    with store_errors():
        return await client.find(path, timeout=CALL_SECONDS, **options)
