"""Random writes that race for a few names: creates, updates, deletes and namespace moves."""

import asyncio
import itertools
import random
from collections import Counter

import uvloop

from claimkeeper.kube.client import MERGE_PATCH, Client
from claimkeeper.kube.connection import ApiError, ClusterError
from tests.chaos.history import changes_since, current_version
from tests.chaos.oracle import Oracle
from tests.support import objects
from tests.support.api import path_of
from tests.support.objects import CONSUMER, DOMAIN, TENANT_LABEL, unique
from tests.support.routes import GATEWAY, INGRESS, MESH_SERVICE, route

STORED, REFUSED, RETRY = "stored", "refused", "told to retry"
OVERTAKEN, FAILED = "object gone or changed", "failed"
ROUTE = "route"
_RACES_AT_ONCE = 16
# Objects of each family that stay stored. With many more, every move would collide.
_KEPT = 24
# The names in play change this often, in writes. A fault can leave a name pending for a minute,
# and with fixed names the run would soon do nothing but wait.
_DRIFT = 40


class Racing:
    """Each client sends the writes of a `_race` at the same moment, and never retries."""

    def __init__(self, box, api, seed):
        self._box, self._api = box, api
        self._random, self._serial = random.Random(seed), itertools.count()
        self._acknowledged, self._refused = set(), set()
        # By family and method, and then by outcome.
        self.tally = Counter()
        self.failures = Counter()
        # Writes that got a verdict. Those that failed during a fault do not count.
        self.answered = 0

    @property
    def progress(self):
        """What a run's length is measured in."""
        return self.answered

    def count(self, outcome, family=None):
        return sum(
            n for (of, _, got), n in self.tally.items() if got == outcome and family in (None, of)
        )

    def run(self, until):
        async def one_client():
            while not until():
                if FAILED in await asyncio.gather(*self._race()):
                    await asyncio.sleep(0.3)

        async def all_clients():
            async with await Client.from_kubeconfig(self._box.plane.kubeconfig) as self._client:
                await asyncio.gather(*(one_client() for _ in range(_RACES_AT_ONCE)))

        uvloop.run(all_clients())

    async def _send(self, family, method, path, body=None):
        options = {"content_type": MERGE_PATCH} if method == "PATCH" else {}
        try:
            answer = await self._client.call(method, path, body, timeout=70, **options)
        except ClusterError as error:
            outcome = _outcome(error)
            if outcome == FAILED:
                self.failures[str(error)] += 1
        else:
            outcome = STORED
            if method != "DELETE":
                self._acknowledge(int(answer["metadata"]["resourceVersion"]))
        self.tally[family, method, outcome] += 1
        self.answered += outcome != FAILED
        return outcome

    def _acknowledge(self, version):
        self._acknowledged.add(version)


class Workload(Racing):
    def __init__(self, box, api, route_kinds=(), seed=0):
        super().__init__(box, api, seed)
        self._route_kinds = route_kinds
        self._since = current_version(api)
        self._zone = f"{unique('zone')}.example.com"
        self._tenants = [unique("tenant") for _ in range(3)]
        self.namespaces = [api.namespace(tenant) for tenant in self._tenants * 3]
        api.store(*map(objects.worker, self.namespaces))
        self._live = {DOMAIN: [], CONSUMER: []} | ({ROUTE: []} if route_kinds else {})

    def judge(self):
        """The number of versions stored and the violations in them, given a complete history."""
        changes = changes_since(
            self._box, self._api, self._since, set(self.namespaces), self._route_kinds
        )
        assert self._acknowledged <= {change.version for change in changes}
        assert self._refused.isdisjoint(change.name for change in changes)
        return len(changes), Oracle().replay(changes).violations

    def _race(self):
        pick = self._random
        family = pick.choice(list(self._live))
        live, names = self._live[family], [self._name()]
        writes = []
        if len(live) > _KEPT:
            writes.append(self._delete(family, live.pop(0)))
        if live and pick.random() < 0.2:
            # A holder goes while others, and perhaps its own namespace, ask for its name.
            leaving = live.pop(pick.randrange(-min(len(live), 4), 0))
            names = [leaving["metadata"]["annotations"]["first-claim"]]
            writes.append(self._delete(family, leaving))
            writes.append(self._create(family, leaving["metadata"]["namespace"], names[0]))
        if family == DOMAIN and pick.random() < 0.15:
            moving = pick.choice(self.namespaces)
            writes += [self._move(moving), self._create(family, moving, names[0])]
        # Queues compete only within a namespace.
        places = [pick.choice(self.namespaces[:3])] if family == CONSUMER else self.namespaces
        for _ in range(pick.randint(2, 3)):
            name = pick.choice([*names, *names, self._name()])
            if live and pick.random() < 0.3:
                writes.append(self._update(family, pick.choice(live), name))
            else:
                writes.append(self._create(family, pick.choice(places), name))
        pick.shuffle(writes)
        return writes

    def _name(self):
        return f"n{self.answered // _DRIFT + self._random.randrange(4)}"

    def _manifest(self, kind, namespace, name, claim):
        pick, hostname = self._random, f"{claim}.{self._zone}"
        note = {"annotations": {"first-claim": claim}}
        if kind == DOMAIN:
            spelling = pick.choice([hostname, hostname, hostname.upper(), f"{hostname}."])
            return objects.domain(namespace, name, spelling, **note)
        if kind == CONSUMER:
            target = self._name()
            return objects.consumer(namespace, name, claim, target != claim and target, **note)
        more = {f"{self._name()}.{self._zone}" for _ in range(pick.choice([0, 0, 0, 1, 2]))}
        parents = [MESH_SERVICE if kind != INGRESS and pick.random() < 0.15 else GATEWAY]
        return route(kind, namespace, name, *sorted({hostname, *more}), parents=parents, **note)

    async def _create(self, family, namespace, claim):
        kind = self._random.choice(self._route_kinds) if family == ROUTE else family
        manifest = self._manifest(kind, namespace, f"o{next(self._serial)}", claim)
        outcome = await self._send(family, "POST", path_of(manifest, named=False), manifest)
        if outcome in (STORED, FAILED):  # One that failed may have been stored all the same.
            self._live[family].append(manifest)
        else:
            self._refused.add(manifest["metadata"]["name"])
        return outcome

    async def _update(self, family, manifest, claim):
        spec = self._manifest(manifest["kind"], "", "", claim)["spec"]
        cleared = {"deadLetterQueue": None} if family == CONSUMER else {}
        return await self._send(family, "PATCH", path_of(manifest), {"spec": cleared | spec})

    async def _delete(self, family, manifest):
        outcome = await self._send(family, "DELETE", path_of(manifest))
        if outcome == FAILED:
            self._live[family].insert(0, manifest)
        return outcome

    async def _move(self, namespace):
        tenant = self._random.choice([*self._tenants * 5, None])
        patch = {"metadata": {"labels": {TENANT_LABEL: tenant}}}
        return await self._send("Namespace", "PATCH", path_of(objects.namespace(namespace)), patch)


def _outcome(error):
    if not isinstance(error, ApiError):
        return FAILED
    if error.code == 400 and "invalid_argument:" in error.message:
        return REFUSED
    return {429: RETRY, 404: OVERTAKEN, 409: OVERTAKEN}.get(error.code, FAILED)
