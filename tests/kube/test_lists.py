import asyncio
import io
import tracemalloc
from contextlib import aclosing

import orjson
import pytest

from claimkeeper.kube import client as client_module
from claimkeeper.kube import decoding
from claimkeeper.kube.client import METADATA_LIST
from claimkeeper.kube.connection import ApiError, ClusterError
from claimkeeper.rules.takoform.kinds import Kind
from tests.support.api import in_parallel
from tests.support.clients import client_of
from tests.support.objects import worker


@pytest.fixture
async def client(api):
    async with client_of(api) as client:
        yield client


@pytest.fixture(params=["whole", "as it arrives"])
def either_parser(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr("claimkeeper.kube.decoding.WHOLE_BYTES", 0)


def config_map(namespace, name, text=""):
    metadata = {"namespace": namespace, "name": name, "labels": {"ours": "yes"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text}}


async def test_a_stream_of_pages_has_what_one_list_has(api, ns, client, either_parser, monkeypatch):
    """A built-in list has its metadata before its items, and a custom resource's after them."""
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    api.store(*(worker(ns, name) for name in "abcde"))
    *_, last = api.store(*(config_map(ns, name, 'ü"],"metadata":{\n') for name in "abcde"))
    for path, selector in (
        (Kind.WORKER.path(ns), None),
        (f"/api/v1/namespaces/{ns}/configmaps", "ours=yes"),
    ):
        whole = await client.call("GET", path, params={"labelSelector": selector or ""})
        assert len(whole["items"]) == 5
        metadata = {}
        items = [item async for item in client.stream(path, selector, metadata=metadata)]
        assert items == whole["items"]
        assert int(metadata["resourceVersion"]) >= int(items[-1]["metadata"]["resourceVersion"])

    since = int(last["metadata"]["resourceVersion"])
    heads = client.stream(path, selector, since=since, accept=METADATA_LIST)
    assert [(one["metadata"]["name"], "data" in one) async for one in heads] == [
        (name, False) for name in "abcde"
    ]
    assert [one async for one in client.stream(path, "ours=no", accept=METADATA_LIST)] == []


@pytest.mark.slow
async def test_large_objects_take_little_memory_and_a_stream_can_be_left(api, ns, client):
    path, text = f"/api/v1/namespaces/{ns}/configmaps", "x" * 2**19
    in_parallel(api.store, [config_map(ns, f"c{number}", text) for number in range(64)], 2)
    tracemalloc.start()
    try:
        count = sum([item["data"]["text"] == text async for item in client.stream(path, "ours")])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert count == 64
        assert peak < 16 * 2**20, "the response has 32 MiB"

        async with aclosing(client.stream(path)) as items:
            await anext(items)
        assert asyncio.all_tasks() == {asyncio.current_task()}
    finally:
        tracemalloc.stop()
        api.request("DELETE", path).stored()


async def test_other_tasks_run_between_the_items_of_one_page(client, monkeypatch):
    monkeypatch.setattr(client_module, "_ITEMS_PER_TURN", 10)
    turns, seen = [], 0
    async for _ in client.stream("/apis/rbac.authorization.k8s.io/v1/clusterroles"):
        asyncio.get_running_loop().call_soon(lambda: turns.append(None))
        seen += 1
        assert seen - len(turns) <= 10
    assert seen > 30


async def test_a_failure_reaches_the_reader(client):
    with pytest.raises(ApiError) as failure:
        await client.items("/apis/nothing.invalid/v1/things")
    assert failure.value.code == 404


class Content:
    def __init__(self, data, step):
        self._data, self._step = io.BytesIO(data), step

    async def read(self, _):
        return self._data.read(self._step)


async def parsed(data, step=7):
    return [item async for batch in decoding.batches(Content(data, step), {}) for item in batch]


async def test_a_response_that_is_cut_short_is_never_taken_for_the_list(either_parser):
    whole = b'{"metadata":{},"items":[{"a":1},{"a":2}]}'
    assert await parsed(whole) == [{"a": 1}, {"a": 2}]
    for length in range(len(whole)):
        with pytest.raises((ClusterError, orjson.JSONDecodeError)):
            await parsed(whole[:length])


async def test_a_deep_item_takes_little_memory_and_keeps_its_other_fields(either_parser):
    deep = b'{"%s":' % (b"k" * 100) * 9_990 + b"{}" + b"}" * 9_990
    page = b'{"items":[{"a":%s,"b":1},{"c":2}],"metadata":{"shard":{}}}' % deep
    tracemalloc.start()
    try:
        first, second = await parsed(page, 2**16)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (first["b"], second) == (1, {"c": 2})
    assert peak < 32 * 2**20


async def test_a_number_beyond_64_bits_does_not_fail_the_list(either_parser):
    assert await parsed(b'{"metadata":{},"items":[{"a":100000000000000000000}]}') == [{"a": 1e20}]
