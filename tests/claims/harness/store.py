"""The stores, turn board and writer in memory. A call takes effect at one moment in flight."""

import asyncio
from collections import Counter
from contextlib import suppress

from claimkeeper.ledger.store import Conflict, StoreError
from claimkeeper.rules.routes.rule import ROUTE_SCOPE
from claimkeeper.rules.takoform.kinds import Kind
from tests.claims.harness.cluster import LABELS, NAMESPACE, Change

LEDGER_WRITES = ("create_ledger", "swap_ledger", "delete_ledger")


class MemoryStore:
    def __init__(self, cluster, network):
        self.cluster, self.network = cluster, network
        self.calls = Counter()
        self.closed = False
        # How often it has found that a scope has no ledger.
        self.missing_ledgers = 0

    async def read(self, kind, namespace, name):
        return await self._read("read", lambda: self.cluster.get(kind, namespace, name))

    async def scan(self, kind, namespace):
        def listed():
            stored = self.cluster.stored[kind].values()
            return [fact for fact in stored if namespace in (None, fact.namespace)]

        for fact in await self._read("scan", listed):
            yield fact

    async def generations(self, kind, namespace):
        return {fact.uid: fact.generation async for fact in self.scan(kind, namespace)}

    async def exists(self, kind, namespace, name):
        return await self._read("exists", lambda: bool(self.cluster.get(kind, namespace, name)))

    async def read_namespace(self, name):
        return await self._read("read_namespace", lambda: self.cluster.get(NAMESPACE, "", name))

    async def namespaces_of(self, tenant):
        stored = self.cluster.stored[NAMESPACE].values()
        return await self._read(
            "namespaces_of", lambda: [one.name for one in stored if one.tenant == tenant]
        )

    async def read_ledger(self, scope):
        ledger = await self._read("read_ledger", lambda: self.cluster.ledgers.get(scope))
        self.missing_ledgers += ledger is None
        return ledger

    async def ledgers(self, *, with_pending):
        def listed():
            stored = (
                one for scope, one in self.cluster.ledgers.items() if scope.kind != ROUTE_SCOPE
            )
            return [one for one in stored if bool(one.pending) == with_pending]

        return await self._read("ledgers", listed)

    async def read_route(self, kind, namespace, name):
        return await self.read(kind, namespace, name)

    async def revision(self, kind):
        return await self._read("revision", lambda: self.cluster.revision_of(kind))

    def scan_routes(self, kind):
        return self.scan(kind, None)

    async def read_labels(self, namespace):
        return await self._read("read_labels", lambda: self.cluster.get(LABELS, "", namespace))

    async def create_ledger(self, scope):
        return await self._write("create_ledger", lambda: self.cluster.create_ledger(scope))

    async def swap_ledger(self, ledger):
        return await self._write("swap_ledger", lambda: self.cluster.swap_ledger(ledger))

    async def delete_ledger(self, ledger):
        await self._write("delete_ledger", lambda: self.cluster.delete_ledger(ledger))

    async def post(self, ledger):
        await self._write("post", lambda: self._tell(ledger, True))

    async def remove(self, ledger):
        await self._write("remove", lambda: self._tell(ledger, False))

    async def watch(self):
        self.cluster.turn_listeners.append(requests := asyncio.Queue())
        while True:
            request = await requests.get()
            await asyncio.sleep(self.network.hop())
            yield request

    def _tell(self, *request):
        for listener in self.cluster.turn_listeners:
            listener.put_nowait(request)

    async def _read(self, call, look):
        await self._send(call)
        if self.network.strikes("failed read"):
            raise StoreError("the read failed")
        found = look()
        await asyncio.sleep(self.network.hop())
        return found

    async def _write(self, call, apply):
        def land():
            with suppress(Conflict):
                apply()

        await self._send(call)
        if self.network.strikes("dropped write"):
            raise StoreError("the write was dropped")
        if self.network.strikes("late ledger write"):
            asyncio.get_running_loop().call_later(self.network.up_to(60), land)
            raise StoreError("the write timed out")
        if self.network.strikes("lost reply"):
            land()
            raise StoreError("the reply was lost")
        try:
            return apply()
        finally:
            await asyncio.sleep(self.network.hop())

    async def _send(self, call):
        self.calls[call] += 1
        await asyncio.sleep(self.network.hop())
        if self.closed:
            raise StoreError("the replica is gone")


class MemoryWriter(MemoryStore):
    async def adopt(self, fact, tenant):
        generation = fact.generation + (not fact.canonical)
        after = fact._replace(canonical=True, tenant_copy=tenant, generation=generation)
        await self._patch("adopt", Change(Kind.DOMAIN, fact, after))

    async def report(self, kind, fact, report):
        await self._patch("report", Change(kind, fact, fact._replace(report=report)))

    async def _patch(self, call, change):
        def apply():
            if not self.cluster.commit(change):
                raise Conflict("the object has changed")

        await self._write(call, apply)
