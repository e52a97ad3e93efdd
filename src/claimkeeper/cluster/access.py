"""What one user may read of a cluster. `dry_run` asks about the rest.

`who` and `check` both go through this. A 403 narrows an answer, and any other failure raises
ClusterError.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS
from claimkeeper.rules.sources import Source

NAMESPACES = Source("", "Namespace", "namespaces", "v1")

_SELECTOR = "app.kubernetes.io/name=claimkeeper"


class Forbidden(Exception):
    """The user's rights do not allow the call."""


@contextmanager
def _raising_forbidden() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            raise
        raise Forbidden from error


@dataclass
class Coverage:
    """How much of one kind was listed."""

    source: Source
    # Whether every object in the cluster was seen, as it is of a kind that is not served.
    complete: bool = False
    served: bool = True
    # Where it is not complete: the namespaces that were tried one by one.
    listed: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


@dataclass
class Access:
    client: Client
    # After `read_settings`: None if there is no install, or the user may not read it.
    settings: Settings | None = field(default=None, init=False)
    settings_hidden: bool = field(default=False, init=False)

    async def read_settings(self) -> None:
        try:
            with _raising_forbidden():
                self.settings = await installed(self.client)
        except Forbidden:
            self.settings_hidden = True

    @property
    def routes_known_off(self) -> bool:
        return not self.settings_hidden and not (self.settings and self.settings.routes)

    async def read(self, path: str, **params: str) -> Json | None:
        """The object or the page of a list, if it exists. Raises Forbidden."""
        with _raising_forbidden():
            return await self.client.find(path, params=params)

    async def items(self, path: str, selector: str | None = None) -> list[Json]:
        """Raises Forbidden."""
        with _raising_forbidden():
            return await self.client.items(path, selector)

    async def list_source(
        self,
        source: Source,
        take: Callable[[Json], None],
        own: Iterable[str],
        *,
        only_own: bool = False,
    ) -> Coverage:
        """Gives `take` every object, or if that is forbidden, those of the `own` namespaces."""
        coverage, absent = Coverage(source), Coverage(source, complete=True, served=False)
        if (version := await served_version(self.client, source)) is None:
            return absent
        try:
            coverage.complete = not only_own and await self._list(source, version, "", take)
            for name in () if coverage.complete or source is CLUSTER_CLAIMS else sorted(own):
                is_listed = await self._list(source, version, name, take)
                (coverage.listed if is_listed else coverage.refused).append(name)
        except ApiError as error:
            # A source that names its version is tried whether or not that is served.
            if error.code != 404 or source is NAMESPACES:
                raise
            return absent
        return coverage

    async def _list(
        self, source: Source, version: str, namespace: str, take: Callable[[Json], None]
    ) -> bool:
        try:
            with _raising_forbidden():
                if source is not NAMESPACES or not namespace:
                    async for body in self.client.stream(source.path(version, namespace)):
                        take(body)
                elif own := await self.client.find(source.path(version, name=namespace)):
                    take(own)
        except Forbidden:
            return False
        return True


async def installed(client: Client) -> Settings | None:
    """The settings in the Deployment's arguments. None if there is none; of several, the oldest's.

    Raises ApiError 403 for a user who may not list Deployments in all namespaces.
    """
    deployments = await client.items("/apis/apps/v1/deployments", _SELECTOR)
    deployments.sort(key=lambda one: one["metadata"]["creationTimestamp"])
    return next(filter(None, map(to_installed, deployments)), None)


def to_installed(deployment: Json) -> Settings | None:
    """None unless one of the Deployment's containers runs `claimkeeper serve`."""
    meta = deployment["metadata"]
    containers = deployment["spec"]["template"]["spec"]["containers"]
    arguments = next((c["args"] for c in containers if c.get("args", [])[:1] == ["serve"]), None)
    if arguments is None:
        return None
    try:
        return Settings.parse(arguments[1:])
    except ValueError as error:
        raise ClusterError(
            f"cannot read the settings of the Deployment {meta['namespace']}/{meta['name']}: "
            f"{str(error).rstrip('.')}; use the same release of claimkeeper as the cluster"
        ) from error
