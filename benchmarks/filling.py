"""Puts custom resources straight into a sandbox's etcd, far quicker than its API server would.

They are stored as that would store them: as JSON, with the fields that it adds.
"""

import time
import uuid
from base64 import b64encode
from collections.abc import Iterable
from itertools import islice

import aiohttp
import orjson
import uvloop

from benchmarks.stage import Stage
from claimkeeper.kube.client import Json
from tests.support.api import plural_of

MANAGER = "benchmark"
# etcd's limit.
_PUTS_A_TRANSACTION = 128


def fill(stage: Stage, bodies: Iterable[Json]) -> None:
    """Quickest before anything has asked the API server for their kind, so that it has no watch."""
    etcd = stage.box.plane.processes["etcd"]
    uvloop.run(_put(f"/proc/{etcd.pid}/cwd/client:1", bodies))


async def _put(socket: str, bodies: Iterable[Json]) -> None:
    puts = map(_operation, bodies)
    async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(socket)) as session:
        while batch := list(islice(puts, _PUTS_A_TRANSACTION)):
            text = orjson.dumps({"success": batch})
            async with session.post("http://localhost/v3/kv/txn", data=text) as reply:
                if not reply.ok:
                    raise RuntimeError(f"etcd answered {reply.status}: {await reply.text()}")


def _operation(body: Json) -> Json:
    meta, group = body["metadata"], body["apiVersion"].partition("/")[0]
    key = f"/registry/{group}/{plural_of(body['kind'])}/{meta['namespace']}/{meta['name']}"
    value = orjson.dumps(_as_stored(body), option=orjson.OPT_SORT_KEYS)
    encoded = {"key": b64encode(key.encode()).decode(), "value": b64encode(value).decode()}
    return {"requestPut": encoded}


def _as_stored(body: Json) -> Json:
    moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    entry = {
        "manager": MANAGER,
        "operation": "Update",
        "apiVersion": body["apiVersion"],
        "time": moment,
        "fieldsType": "FieldsV1",
    }
    managed = [entry | {"fieldsV1": {"f:spec": _fields(body["spec"])}}]
    if "status" in body:
        status = {"f:status": _fields(body["status"])}
        managed.append(entry | {"subresource": "status", "fieldsV1": status})
    added = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": moment}
    return body | {"metadata": body["metadata"] | added | {"managedFields": managed}}


def _fields(value: object) -> Json:
    """Conditions are a map by type, and other lists are atomic."""
    if isinstance(value, dict):
        return {".": {}} | {f"f:{key}": _fields(inner) for key, inner in value.items()}
    if isinstance(value, list) and all(isinstance(one, dict) and "reason" in one for one in value):
        return {".": {}} | {f'k:{{"type":"{one["type"]}"}}': _fields(one) for one in value}
    return {}
