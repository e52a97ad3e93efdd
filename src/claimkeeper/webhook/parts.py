"""What one replica is made of, given its settings, and the endless jobs of those parts."""

import asyncio
import secrets
import socket
from collections.abc import Coroutine
from typing import Any

from claimkeeper.claims.admission.following import follow_ledgers
from claimkeeper.claims.admission.janitor import Janitor
from claimkeeper.claims.admission.keeper import Keeper
from claimkeeper.claims.admission.turns import Turns
from claimkeeper.claims.admission.vouching import Vouching
from claimkeeper.claims.policies.routes import RoutePolicy
from claimkeeper.claims.status.claim_statuses import ClaimStatuses
from claimkeeper.claims.status.reverify import Reverifier
from claimkeeper.claims.status.route_conflicts import RouteConflicts
from claimkeeper.claims.view import View, Views
from claimkeeper.kube.claim_status.scribe import ClaimScribe
from claimkeeper.kube.client import Client
from claimkeeper.kube.configurations import Configurations
from claimkeeper.kube.election import Election
from claimkeeper.kube.leases import route_lease_name
from claimkeeper.kube.ledger_watch import watch_ledgers
from claimkeeper.kube.objects import to_labels
from claimkeeper.kube.routes import ClusterRouteStore, RouteWatcher
from claimkeeper.kube.scribe import ClusterScribe, RouteEvents
from claimkeeper.kube.turns.board import LeaseBoard, TurnTakingStore
from claimkeeper.kube.watch import Watcher, watchers
from claimkeeper.webhook.handlers import Handlers
from claimkeeper.webhook.route_handlers import RouteHandlers
from claimkeeper.webhook.settings import Mode, Settings

Job = Coroutine[Any, Any, None]

# A watch that has stalled is renewed at once, so one that stays stalled has a lasting cause.
_STALLED_SECONDS = 10.0


class Parts:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        tenancy, namespace = settings.tenancy, settings.namespace
        rule = settings.route_rule
        routes = {key: View[Any](None) for key in rule.sources} if settings.routes else {}
        self.views = views = (
            Views(routes=routes) if settings.takoform else Views({}, {}, routes=routes)
        )
        self._turns = turns = Turns(LeaseBoard(client, namespace))
        store = TurnTakingStore(client, namespace, tenancy, turns)
        route_store = ClusterRouteStore(client, namespace, turns, rule)
        self.route_policy = policy = RoutePolicy(rule, route_store, routes)
        self.keeper = keeper = Keeper(store, views, tenancy, routes=policy if routes else None)
        self.janitor = Janitor(
            keeper, store, views, enforces_routes=settings.routes is Mode.ENFORCE
        )
        self.reverifier = Reverifier(
            store, ClusterScribe(client, tenancy), views, tenancy, adopts=not settings.warns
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
            Vouching("takoform", views.claims, lambda kind: store.scan(kind, None), *seen),
            Vouching("routes", routes, route_store.scan_routes, *seen),
        )
        self.vouching = {one.rule: one for one in vouchings if modes[one.rule]}

        handlers = Handlers(keeper, store, views, tenancy, strict=settings.strict_references)
        self.route_webhooks = RouteHandlers(keeper if routes else None, rule).routes()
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
            self.janitor.run(),
            follow_ledgers(self.keeper, lambda: watch_ledgers(self._client, namespace, lease)),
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
                scribe = ClaimScribe(self._client)
                jobs.create_task(
                    ClaimStatuses(self.route_policy, self.route_conflicts, scribe).run()
                )

    async def _vouch(self, vouching: Vouching) -> None:
        # Nothing records a bypass, so one may have ended just before this replica started.
        await vouching.run(had_gap=True)
