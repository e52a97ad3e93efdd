"""A watch survives a fault of its own, and shares the event loop."""

import asyncio
import time
from contextlib import aclosing, asynccontextmanager

import pytest

from claimkeeper.cluster import watchers
from claimkeeper.cluster.objects import to_target
from claimkeeper.kube.client import events
from claimkeeper.ledger.views import View
from claimkeeper.rules.takoform.kinds import Kind
from tests.support.clients import client_of
from tests.support.objects import worker


@pytest.fixture
async def client(api):
    async with client_of(api) as client:
        yield client


@asynccontextmanager
async def running(watcher):
    task = asyncio.create_task(watcher.run())
    yield
    task.cancel()
    await asyncio.wait([task])


async def test_an_internal_error_names_its_object_and_frees_no_name(
    api, ns, client, caplog, monkeypatch
):
    monkeypatch.setattr("claimkeeper.cluster.watchers._FAULT_RETRY_SECONDS", 0.01)
    view, faults = View(), [KeyError("in the list"), KeyError("in the watch")]

    def parse(body):
        if faults:
            assert view.index.get(ns, "odd") is None
            raise faults.pop()
        return to_target(body)

    async with running(watchers.Watcher(client, Kind.WORKER.path(ns), parse, view)):
        assert await view.until(lambda: view.loaded, 60)
        api.store(worker(ns, "odd"))
        assert await view.until(lambda: view.index.get(ns, "odd") is not None, 60)
    said = [(one.message, one.kind, one.namespace, one.object) for one in caplog.records]
    assert said == [("internal error in a watch", "moduleworkers", ns, "odd")] * 2


async def test_other_tasks_run_between_events_that_have_already_arrived(api, ns, client):
    first, *rest = api.store(*(worker(ns, f"w{number}") for number in range(20)))
    since, turns = int(first["metadata"]["resourceVersion"]), []
    async with aclosing(events(client, Kind.WORKER.path(ns), since, 60)) as watch:
        for seen in range(len(rest)):
            await anext(watch)
            assert len(turns) == seen
            asyncio.get_running_loop().call_soon(turns.append, None)
            time.sleep(0.002)  # The work of taking the event in.


async def test_a_watch_that_is_given_up_keeps_no_socket_on_a_silent_link(client):
    params = {"watch": "true", "resourceVersion": "0"}
    async with client.open("GET", "/api/v1/namespaces", params=params) as watch:
        socket = watch.connection.transport.get_extra_info("socket")
        assert socket.fileno() >= 0
        # From now on nothing arrives, not even the server's side of TLS's goodbye.
        asyncio.get_running_loop()._transports[socket.fileno()].pause_reading()
    await asyncio.sleep(0.1)
    assert socket.fileno() == -1
