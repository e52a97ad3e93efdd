"""What one replica is made of, given its settings, and the endless jobs of those parts."""

import asyncio
import secrets
import socket
from collections.abc import Coroutine
from random import SystemRandom
from typing import Any

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.route_policy import RoutePolicy
from claimkeeper.cluster.configurations import Configurations
from claimkeeper.cluster.leases import LedgerLeases, TurnLeases
from claimkeeper.cluster.settings import Settings
from claimkeeper.cluster.stores import ClusterRouteStore, ClusterStore
from claimkeeper.cluster.watchers import RouteWatcher, new_views, notice_outages, watchers
from claimkeeper.cluster.writers import ClaimWriter, RouteEvents, TakoformWriter
from claimkeeper.kube.client import Client
from claimkeeper.kube.election import Election
from claimkeeper.ledger.contention import Turns
from claimkeeper.ledger.door import Door, current_ticket
from claimkeeper.ledger.floors import Floors
from claimkeeper.ledger.sweep import Sweeper
from claimkeeper.rules.facts import Named
from claimkeeper.status.claims import ClaimStatuses
from claimkeeper.status.conflicts import StoredRoutes
from claimkeeper.status.routes import RouteConflicts
from claimkeeper.status.takoform import TakoformStatuses
from claimkeeper.webhook.handlers import TakoformHandlers
from claimkeeper.webhook.route_handlers import RouteHandlers

Job = Coroutine[Any, Any, None]

# A watch that has stalled is renewed at once, so one that stays stalled has a lasting cause.
_STALLED_SECONDS = 10.0


class Parts:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        tenancy, namespace, rule = settings.tenancy, settings.namespace, settings.route_rule
        self.views = views = new_views(
            takoform=settings.takoform, routes=rule.sources if settings.routes else ()
        )
        self._route_watchers = {
            kind: RouteWatcher(client, rule.sources[kind], view)
            for kind, view in views.routes.items()
        }
        store = ClusterStore(client, tenancy, views.holders)
        route_store = ClusterRouteStore(client, rule.sources, views.routes)
        self.door = Door()
        for kind in (*views.holders, *views.routes):
            views.by_name()[kind].listeners.append(self._note_writer)
        client.count_bytes = lambda size: current_ticket().pay_for_bytes(size)

        self._ledgers = LedgerLeases(client, namespace)
        self._turns = Turns(self._ledgers, TurnLeases(client, namespace))
        policy = RoutePolicy(rule, route_store, views)
        self.admitter = Admitter(self._turns, store, views, tenancy, policy, SystemRandom())
        self.sweeper = Sweeper(
            self.admitter.batchers,
            self._ledgers,
            views.holders.keys(),
            self.admitter.scopes_in_use,
            policy.scope if settings.routes else None,
        )

        self.configurations = Configurations(client, settings)
        seen = self.configurations.enforcing, self.configurations.gaps
        self.floors = {
            name: Floors(name, of_rule, scan, *seen)
            for name, of_rule, scan in (
                ("takoform", views.holders, lambda kind: store.scan(kind, None)),
                ("routes", views.routes, route_store.scan_routes),
            )
            if of_rule
        }

        self.statuses = TakoformStatuses(
            store, TakoformWriter(client, tenancy), views, tenancy, adopts=not settings.warns
        )
        self.stored_routes = StoredRoutes(rule, views, route_store)
        self.route_conflicts = RouteConflicts(self.stored_routes, RouteEvents(client, rule.sources))
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.election = Election(client, namespace, identity, fit=lambda: not self.stalled)

        self.route_webhooks = RouteHandlers(self.admitter, rule).webhooks()
        own = TakoformHandlers(self.admitter, store, views, settings).webhooks()
        self.webhooks = (own if settings.takoform else []) + self.route_webhooks
        # The API server calls these while a rollout turns their rule on.
        self.turned_off = [
            *(() if settings.takoform else (one.id for one in own)),
            *(() if settings.routes else (one.id for one in self.route_webhooks)),
        ]

    def _note_writer(self, old: Named | None, new: Named | None) -> None:
        """Only creates count, since controllers keep updating status."""
        if new and not old:
            self.door.saw(new.namespace)

    @property
    def stalled(self) -> bool:
        return self.views.stalled_seconds() >= _STALLED_SECONDS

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
        if self.views.routes:
            views["Namespace labels"] = self.views.labels
        return [name for name, view in views.items() if not view.loaded and name not in failed]

    def watches(self) -> list[Job]:
        others = watchers(self._client, self.views, self._settings.tenancy)
        for watcher in (every := [*others, *self._route_watchers.values()]):
            watcher.take_in = self.door.take_in
        return [watcher.run() for watcher in every]

    def upkeep(self) -> list[Job]:
        """For when the views are loaded."""
        return [
            notice_outages(self._client, self._settings.namespace, self.views),
            self.sweeper.run(),
            self.admitter.batchers.follow(self._ledgers.watch),
            self._turns.run(),
            self.election.run(self._lead),
            self.configurations.run(),
            *(floors.run() for floors in self.floors.values()),
        ]

    async def _lead(self) -> None:
        async with asyncio.TaskGroup() as jobs:
            jobs.create_task(self.statuses.run())
            if self.views.routes:
                writer, conflicts = ClaimWriter(self._client), self.route_conflicts
                jobs.create_task(conflicts.announce())
                jobs.create_task(ClaimStatuses(self.stored_routes, conflicts, writer).run())
