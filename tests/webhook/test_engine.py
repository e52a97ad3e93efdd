"""kopf's ways of failing open, provoked with handlers that misbehave."""

import asyncio
import json

import pytest

from claimkeeper.kube.client import Client
from claimkeeper.webhook.engine import Engine
from claimkeeper.webhook.handlers import Webhook
from claimkeeper.webhook.review import parse
from tests.support.objects import domain
from tests.support.reviews import review_of

DOMAINS = ("edge.forms.takoform.com", "v1beta1", "workercustomdomains")


async def admit(*_):
    pass


async def crash(_, patch, __):
    patch.spec["hostname"] = "half.done"
    raise RuntimeError("a secret of another tenant")


async def hang(*_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("handler", "path", "code"),
    [
        (admit, "known", None),
        (admit, "unregistered", 500),
        (crash, "known", 500),
        (hang, "known", 503),
    ],
)
async def test_only_a_handler_that_runs_to_its_end_admits(box, handler, path, code):
    route = Webhook("known", DOMAINS, handler, mutates=True)
    review = await parse(json.dumps(review_of(domain("ns", "a", "a.example.com"))).encode())
    engine = Engine([route])
    async with await Client.from_kubeconfig(box.plane.kubeconfig) as client, engine.running(client):
        deadline = asyncio.get_running_loop().time() + 0.5
        _, response = await engine.decide(route._replace(id=path), review, deadline)
    assert response["allowed"] == (code is None)
    assert response.get("status", {}).get("code") == code
    assert "secret" not in str(response)
    assert "patch" not in response
