"""What one user may learn of a cluster: by listing it, or else by a dry run in their namespace.

`who` and `check` both go through this. A 403 narrows an answer, and any other failure raises
ClusterError.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from claimkeeper.cluster import dry_run
from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.dry_run import Admitted, DomainReply, NoRouteRule, RouteReply, Unanswered
from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client, Json
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.ledger.store import each
from claimkeeper.rules.routes.claims import CLUSTER_CLAIMS
from claimkeeper.rules.sources import Source
from claimkeeper.rules.takoform.kinds import REFERENCE_PATTERN, Kind

NAMESPACES = Source("", "Namespace", "namespaces", "v1")

_SELECTOR = "app.kubernetes.io/name=claimkeeper"


class Forbidden(Exception):
    """The user's rights do not allow the call."""


class Coverage(NamedTuple):
    """How much of one kind was listed."""

    # Whether every object in the cluster was seen, as it is of a kind that is not served.
    complete: bool
    served: bool = True
    # Where it is not complete: the namespaces that were tried one by one.
    listed: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()


@dataclass
class Access:
    client: Client
    # After `read_settings`: None if there is no install, or the user may not read it.
    settings: Settings | None = field(default=None, init=False)
    settings_hidden: bool = field(default=False, init=False)

    async def read_settings(self) -> None:
        try:
            self.settings = await installed(self.client)
        except ApiError as error:
            if error.code != 403:
                raise
            self.settings_hidden = True

    @property
    def routes_known_off(self) -> bool:
        return not self.settings_hidden and not (self.settings and self.settings.routes)

    async def read(self, path: str) -> Json | None:
        """The object, if it exists. Raises Forbidden."""
        try:
            return await self.client.find(path)
        except ApiError as error:
            if error.code != 403:
                raise
            raise Forbidden from error

    async def matching(
        self, path: str, wanted: Callable[[Json], bool], selector: str | None = None
    ) -> list[Json] | None:
        """The wanted items of a list, or None if the user may not list it."""
        try:
            return [body async for body in self.client.stream(path, selector) if wanted(body)]
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    async def list_source(
        self,
        source: Source,
        take: Callable[[Json], None],
        own: Iterable[str],
        *,
        only_own: bool = False,
    ) -> Coverage:
        """Gives `take` every object, or if that is forbidden, those of the `own` namespaces."""
        version = await served_version(self.client, source)
        if version is None:
            return Coverage(complete=True, served=False)
        try:
            if not only_own and await self._list(source, version, "", take):
                return Coverage(complete=True)
            if source is CLUSTER_CLAIMS:
                return Coverage(complete=False, refused=("",))
            allowed = {name: await self._list(source, version, name, take) for name in sorted(own)}
        except ApiError as error:
            # A source that names its version is tried whether or not that is served.
            if error.code != 404 or source is NAMESPACES:
                raise
            return Coverage(complete=True, served=False)
        listed = tuple(name for name in allowed if allowed[name])
        refused = tuple(name for name in allowed if not allowed[name])
        return Coverage(complete=False, listed=listed, refused=refused)

    async def _list(
        self, source: Source, version: str, namespace: str, take: Callable[[Json], None]
    ) -> bool:
        try:
            if source is not NAMESPACES or not namespace:
                async for body in self.client.stream(source.path(version, namespace)):
                    take(body)
            elif own := await self.client.find(source.path(version, name=namespace)):
                take(own)
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        return True

    async def worker_in(self, namespace: str) -> str | None:
        """The name of a worker that a domain can refer to, if the user can see one."""

        def can_be_named(worker: Json) -> bool:
            return re.fullmatch(REFERENCE_PATTERN, worker["metadata"]["name"]) is not None

        try:
            workers = await self.matching(Kind.WORKER.path(namespace), can_be_named)
        except ApiError as error:
            if error.code != 404:
                raise
            return None
        return workers[0]["metadata"]["name"] if workers else None

    async def try_domains(self, asks: Sequence[tuple[str, str]]) -> list[DomainReply]:
        """For each namespace and hostname: what the webhook says to such a domain."""
        # With strictReferences, a worker that does not exist would be the reason for a refusal.
        workers = {namespace: await self.worker_in(namespace) for namespace in dict(asks)}
        return await each(lambda ask: dry_run.try_domain(self.client, *ask, workers[ask[0]]), asks)

    async def try_routes(
        self, asks: Sequence[dry_run.Addition | dry_run.ClaimWrite]
    ) -> list[RouteReply]:
        """What the webhook says to each. An admission counts only if it is the route rule's."""
        if self.routes_known_off:
            return [NoRouteRule() for _ in asks]
        replies = await each(lambda ask: dry_run.try_write(self.client, ask), asks)
        doubts: dict[str, NoRouteRule | Unanswered | None] = {}
        for position, ask in enumerate(asks):
            if isinstance(replies[position], Admitted):
                if ask.namespace not in doubts:
                    doubts[ask.namespace] = await dry_run.doubt_of_rule(self.client, ask.namespace)
                replies[position] = doubts[ask.namespace] or replies[position]
        return replies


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
