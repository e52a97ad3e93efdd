"""What one replica is made of, given its settings, and the endless jobs of those parts."""

import asyncio
import secrets
import socket
from collections.abc import Coroutine
from typing import Any

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.cluster.configurations import Configurations
from claimkeeper.cluster.leases import LeaseBoard, route_lease_name, watch_ledgers
from claimkeeper.cluster.objects import to_labels
from claimkeeper.cluster.settings import Mode, Settings
from claimkeeper.cluster.stores import ClusterRouteStore, TurnTakingStore
from claimkeeper.cluster.watchers import RouteWatcher, Watcher, watchers
from claimkeeper.cluster.writers import ClaimWriter, RouteEvents, TakoformWriter
from claimkeeper.kube.client import Client
from claimkeeper.kube.election import Election
from claimkeeper.ledger.contention import Turns
from claimkeeper.ledger.floors import Floors
from claimkeeper.ledger.sweep import Sweeper, follow_ledgers
from claimkeeper.ledger.views import View, Views
from claimkeeper.status.claims import ClaimStatuses
from claimkeeper.status.routes import RouteConflicts
from claimkeeper.status.takoform import TakoformStatuses
from claimkeeper.webhook.handlers import Handlers
from claimkeeper.webhook.route_handlers import RouteHandlers

Job = Coroutine[Any, Any, None]

# A watch that has stalled is renewed at once, so one that stays stalled has a lasting cause.
_STALLED_SECONDS = 10.0


class Parts:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        tenancy, namespace = settings.tenancy, settings.namespace
        rule = settings.route_rule
        routes = {key: View[Any]() for key in rule.sources} if settings.routes else {}
        self.views = views = (
            Views(routes=routes) if settings.takoform else Views({}, {}, routes=routes)
        )
        self._turns = turns = Turns(LeaseBoard(client, namespace))
        store = TurnTakingStore(client, namespace, tenancy, turns)
        route_store = ClusterRouteStore(client, namespace, turns, rule)
        self.route_policy = policy = RoutePolicy(rule, route_store, routes)
        self.admitter = admitter = Admitter(
            store, views, tenancy, routes=policy if routes else None
        )
        self.sweeper = Sweeper(
            admitter, store, views, enforces_routes=settings.routes is Mode.ENFORCE
        )
        self.reverifier = TakoformStatuses(
            store, TakoformWriter(client, tenancy), views, tenancy, adopts=not settings.warns
        )
        self.route_conflicts = RouteConflicts(policy, RouteEvents(client, rule.sources))
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.election = Election(client, namespace, identity, fit=lambda: not self.stalled)

        modes = {
            "takoform": settings.mode if settings.takoform else None,
            "routes": settings.routes,
        }
        self.configurations = Configurations(
            client,
            namespace,
            settings.name,
            tenancy,
            takoform=settings.takoform,
            routes=bool(routes),
            exempt=rule.exempt,
            warning=frozenset(name for name, mode in modes.items() if mode is Mode.WARN),
            route_rule=rule,
            strict_references=settings.strict_references,
        )
        seen = self.configurations.enforcing, self.configurations.gaps
        vouchings = (
            Floors("takoform", views.claims, lambda kind: store.scan(kind, None), *seen),
            Floors("routes", routes, route_store.scan_routes, *seen),
        )
        self.vouching = {one.rule: one for one in vouchings if modes[one.rule]}

        handlers = Handlers(admitter, store, views, tenancy, strict=settings.strict_references)
        self.route_webhooks = RouteHandlers(admitter if routes else None, rule).routes()
        self.webhooks = (handlers.routes() if settings.takoform else []) + self.route_webhooks
        self._route_watchers = {
            kind: RouteWatcher(client, rule.sources[kind], view) for kind, view in routes.items()
        }

    @property
    def stalled(self) -> bool:
        return self.views.stalled_seconds() >= _STALLED_SECONDS

    @property
    def strict(self) -> bool:
        return bool(self.views.routes) and self._settings.route_rule.strict

    async def superseded_webhooks(self) -> list[str]:
        """Those of a rule for which the release now has other settings than this replica."""
        rules = await self.configurations.superseded()
        return [
            one.id
            for one in self.webhooks
            if ("routes" if one in self.route_webhooks else "takoform") in rules
        ]

    def loading(self) -> list[str]:
        """A kind of route that cannot be listed must not keep the other rules from being served."""
        failed = [kind for kind, watcher in self._route_watchers.items() if watcher.interrupted]
        views = self.views.by_name()
        if self.strict:
            views["Namespace labels"] = self.route_policy.labels
        return [name for name, view in views.items() if not view.loaded and name not in failed]

    def watches(self) -> list[Job]:
        own = (
            watchers(self._client, self.views, self._settings.tenancy) if self.views.claims else []
        )
        if self.strict:
            labels = self.route_policy.labels
            own.append(Watcher(self._client, "/api/v1/namespaces", to_labels, labels).run())
        return [*own, *(watcher.run() for watcher in self._route_watchers.values())]

    def upkeep(self) -> list[Job]:
        """For when the views are loaded."""
        namespace, lease = self._settings.namespace, route_lease_name(self._settings.route_rule)
        return [
            self.sweeper.run(),
            follow_ledgers(self.admitter, lambda: watch_ledgers(self._client, namespace, lease)),
            self._turns.run(),
            self.election.run(self._lead),
            self.configurations.run(),
            *(self._vouch(vouching) for vouching in self.vouching.values()),
        ]

    async def _lead(self) -> None:
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(self.reverifier.run())
            if self.views.routes:
                jobs.create_task(self.route_conflicts.announce())
            if self.strict:
                writer = ClaimWriter(self._client)
                jobs.create_task(
                    ClaimStatuses(self.route_policy, self.route_conflicts, writer).run()
                )

    async def _vouch(self, vouching: Floors) -> None:
        # Nothing records a bypass, so one may have ended just before this replica started.
        await vouching.run(had_gap=True)
