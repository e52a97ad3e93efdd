"""Every version that a cluster has stored, in the order of commit.

The API server's watch cache starts afresh at each restart, so a watch held during a run would miss
versions. Instead etcd keeps them all, and an API server without that cache replays them afterwards.
In one etcd, the resourceVersions of all kinds are in one order.
"""

import asyncio
import json
from typing import NamedTuple

from claimkeeper.kube.client import Client
from tests.support.api import eventually, path_of
from tests.support.objects import consumer, domain, namespace, unique
from tests.support.routes import route

# For the sandbox's API server, from its first start.
KEEP_HISTORY = ("--etcd-compaction-interval=0",)
_NO_CACHE = "--watch-cache=false"


class Change(NamedTuple):
    version: int
    kind: str
    namespace: str | None
    name: str
    deleted: bool
    labels: dict
    spec: dict
    created: str


def current_version(api):
    return int(api.store(namespace(unique("mark")))[0]["metadata"]["resourceVersion"])


def use_watch_cache(box, wanted):
    flags = box.plane.api_server_flags
    if wanted == (_NO_CACHE in flags):
        (flags.remove if wanted else flags.append)(_NO_CACHE)
        box.restart("kube-apiserver")


def changes_since(box, api, version, namespaces, route_kinds=()):
    """The changes to those namespaces and in them. Call it once the writers have their answers."""
    end = unique("end")
    marks = [namespace(end, end), domain(end, end, "a.b"), consumer(end, end, "a")]
    marks += [route(kind, end, end, f"{end}.invalid") for kind in route_kinds]
    changes = replayed(box, api, version, marks)
    return [change for change in changes if (change.namespace or change.name) in namespaces]


def replayed(box, api, version, marks):
    """All changes to the kinds of `marks`, new objects of one name that end the replay."""
    end = marks[0]["metadata"]["name"]
    for mark in marks:
        eventually(lambda mark=mark: api.create(mark).code in (201, 409), seconds=120)
    use_watch_cache(box, False)

    async def watch(client, mark):
        path = path_of(mark | {"metadata": {}}, named=False)
        found, last = [], version
        while True:  # The API server may end a watch at any time.
            params = {"watch": "true", "resourceVersion": str(last)}
            async with client.open("GET", path, params=params, timeout=900) as response:
                async for line in response.content:
                    event = json.loads(line)
                    assert event["type"] != "ERROR", event
                    change = _change(mark["kind"], event)
                    if change.name == end:
                        return found
                    found.append(change)
                    last = change.version

    async def watch_all():
        async with await Client.from_kubeconfig(box.plane.kubeconfig) as client:
            return await asyncio.gather(*(watch(client, mark) for mark in marks))

    return sorted(change for changes in box.call(watch_all()) for change in changes)


def _change(kind, event):
    stored, meta = event["object"], event["object"]["metadata"]
    return Change(
        int(meta["resourceVersion"]),
        kind,
        meta.get("namespace"),
        meta["name"],
        event["type"] == "DELETED",
        meta.get("labels", {}),
        stored["spec"],
        meta["creationTimestamp"],
    )
