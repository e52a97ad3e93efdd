"""The in-memory cluster behind the real client, for the parts that speak to the API themselves.

Those are the route watcher, the reads of routes with their discovery, and the poll of the webhook
configurations. tests/cluster holds the same parts to a real API server.
"""

import asyncio
from bisect import bisect_right
from collections import Counter
from contextlib import asynccontextmanager, suppress

import orjson

from claimkeeper.cluster.settings import Mode, Settings
from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ApiError, NoAnswer
from claimkeeper.ledger.views import now
from tests.claims.harness.cluster import CLAIMS, CLUSTERS, ROUTE_KINDS, Cluster
from tests.claims.harness.replica import LONGEST_STALL
from tests.support.ownership_writes import manifest

SETTINGS = Settings(routes=Mode.ENFORCE)
WATCHED = (*ROUTE_KINDS, CLAIMS, CLUSTERS)
_KINDS = {SETTINGS.route_rule.sources[key].plural: key for key in WATCHED}
# The path of each.
_WEBHOOKS = {
    **{name: name for name in ("mutate-domain", "validate-domain", "validate-consumer")},
    **dict.fromkeys(("validate-namespace", "validate-new-namespace"), "validate-namespace"),
    **{
        f"validate-{one}": f"validate-{one}/{SETTINGS.route_rule.fingerprint}"
        for one in ("ingress", "route", "other-route", "claim")
    },
}
_EVERYTHING = {key: ["*"] for key in ("apiGroups", "apiVersions", "operations")}


class ConfiguredCluster(Cluster):
    """It also has CRDs and webhook configurations."""

    def __init__(self, single_tenant=False):
        super().__init__(single_tenant)
        # The version that each kind is served in, or "" for none. A kind without a CRD is missing.
        self.served = dict.fromkeys(WATCHED, "v1")
        # Of the configurations. The mode is "enforce", "warn", "ignore" or "deleted".
        self.mode, self.uid, self.generation = "enforce", 1, 1
        # When they last stopped and began enforcing.
        self.bypass_began = self.bypass_ended = float("-inf")

    def can_commit(self, change):
        has_crd = change.kind not in ROUTE_KINDS or change.kind in self.served
        return has_crd and super().can_commit(change)

    def serve(self, kind, version):
        """None deletes the CRD, and with it every object."""
        if version is None:
            for route in list(self.stored[kind].values()):
                self.delete(kind, route)
            self.served.pop(kind, None)
        else:
            self.served[kind] = version
        self.changed[kind].set()
        self.changed[kind].clear()

    def configure(self, mode):
        if self.mode == "enforce" != mode:
            self.bypass_began = now()
        elif self.mode != "enforce" == mode:
            self.bypass_ended = now()
        self.generation += 1
        if self.mode == "deleted":
            self.uid, self.generation = self.uid + 1, 1
        self.mode = mode


class _Response:
    """As much of aiohttp's response and its stream as the client uses, a line at a time."""

    total_bytes = 0

    def __init__(self, documents):
        self.content, self._documents, self._read = self, documents, False

    async def read(self, _=-1):
        document, self._read = await anext(self._documents, None), True
        return b"" if document is None else orjson.dumps(document) + b"\n"

    readany = read

    def at_eof(self):
        return self._read

    async def __aiter__(self):
        while line := await self.read():
            yield line


async def _only(document):
    yield document


def _not_found(message="the server could not find the requested resource"):
    return ApiError(404, {"message": message})


class Wire(Client):
    def __init__(self, cluster, network, lag):
        self._cluster, self._network, self._lag = cluster, network, lag
        self.cut_until = 0
        # By kind. A stall is the API server's, so a new watch does not end it.
        self.stalled_until = Counter()

    @asynccontextmanager
    async def open(self, method, path, body=None, *, params=None, **_):
        assert method == "GET"
        await asyncio.sleep(self._network.hop())
        if now() < self.cut_until or self._network.strikes("failed read"):
            raise NoAnswer("no answer")
        try:
            documents = self._get(path.split("/")[2:], params or {})
        finally:
            await asyncio.sleep(self._network.hop())
        try:
            yield _Response(documents)
        finally:
            await documents.aclose()

    def _get(self, path, params):
        match path:
            case [_, _, "customresourcedefinitions", name]:
                return _only(self._crd(_KINDS[name.partition(".")[0]]))
            case ["admissionregistration.k8s.io", _, _]:
                return _only({"metadata": {}, "items": []})
            case ["admissionregistration.k8s.io", _, _, _]:
                return _only(self._configuration())
            case [_, version, "namespaces", namespace, plural, name]:
                return self._read(version, plural, namespace, name)
            case [_, version, plural, name]:
                return self._read(version, plural, "", name)
            case [_, version, plural] if "watch" in params:
                since, seconds = int(params["resourceVersion"]), int(params["timeoutSeconds"])
                return self._watch(self._served(plural, version), version, since, now() + seconds)
            case [_, version, plural]:
                kind = self._served(plural, version)
                items = [
                    _body(self._cluster, route)
                    for _, route in sorted(self._cluster.stored[kind].items())
                ]
                listed = {"resourceVersion": str(self._cluster.revision_of(kind))}
                return _only({"metadata": listed, "items": items})
        raise AssertionError(path)

    def _read(self, version, plural, namespace, name):
        route = self._cluster.get(self._served(plural, version), namespace, name)
        if route is None:
            raise _not_found(f'{plural} "{name}" not found')
        return _only(_body(self._cluster, route))

    def _served(self, plural, version):
        if self._cluster.served.get(kind := _KINDS[plural]) != version:
            raise _not_found()
        return kind

    def _crd(self, kind):
        if (served := self._cluster.served.get(kind)) is None:
            raise _not_found()
        versions = [
            {"name": name, "served": name == served, "storage": name == "v1"}
            for name in ("v1", "v1beta1")
        ]
        conditions = [{"type": "Established", "status": "True"}]
        return {"spec": {"versions": versions}, "status": {"conditions": conditions}}

    def _configuration(self):
        cluster = self._cluster
        if cluster.mode == "deleted":
            raise _not_found()
        service = {"namespace": "claimkeeper", "name": "claimkeeper"}
        root = "/warn/" if cluster.mode == "warn" else "/"
        webhooks = [
            {
                "name": f"{name}.claimkeeper.takoform.com",
                "clientConfig": {"service": service | {"path": root + handler}},
                "failurePolicy": "Fail" if cluster.mode == "enforce" else "Ignore",
                "rules": [_EVERYTHING | {"resources": ["*/*"], "scope": "*"}],
            }
            for name, handler in _WEBHOOKS.items()
        ]
        metadata = {"uid": str(cluster.uid), "generation": cluster.generation}
        return {"metadata": metadata, "webhooks": webhooks}

    async def _watch(self, kind, version, since, until):
        cluster, network = self._cluster, self._network
        events = cluster.events[kind]
        position = bisect_right(events, since, key=lambda event: event.item.version)
        while now() < until and cluster.served.get(kind) == version:
            if position == len(events):
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(until):
                        await cluster.changed[kind].wait()
                        continue
                return
            if now() >= self.stalled_until[kind] + LONGEST_STALL and network.strikes("stall"):
                self.stalled_until[kind] = now() + network.random.uniform(0, LONGEST_STALL)
            event = events[position]
            lag = network.up_to(5) if network.strikes("lag") else self._lag(kind)
            due = max(event.at + lag, self.stalled_until[kind], self.cut_until)
            await asyncio.sleep(min(due, until) - now())
            if due >= until:
                return
            if network.strikes("relist"):
                yield {"type": "ERROR", "object": {"code": 410}}
            yield {
                "type": "DELETED" if event.deleted else "MODIFIED",
                "object": _body(cluster, event.item),
            }
            position += 1


def _body(cluster, fact):
    body = manifest(cluster.as_written(fact))
    body["metadata"] |= {
        "uid": fact.uid,
        "resourceVersion": str(fact.version),
        "creationTimestamp": fact.created,
        "generation": getattr(fact, "generation", 1),
    } | ({"deletionTimestamp": "now"} if fact.terminating else {})
    return body
