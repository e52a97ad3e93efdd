"""Large reviews take turns by namespace, and small ones pass them."""

import asyncio
import json
from unittest.mock import Mock

from aiohttp import StreamReader

from claimkeeper.ledger.door import Door
from claimkeeper.ledger.views import now
from claimkeeper.webhook.bodies import Body
from claimkeeper.webhook.review import Outcome, parse
from tests.support.objects import domain
from tests.support.reviews import review_of

LARGE = 300_000


def body(namespace, size=0):
    manifest = domain(namespace, "a", "a.example.com", annotations={"a": "x" * size})
    return json.dumps(review_of(manifest)).encode()


def arriving(door, data, *, ends=True, seconds=60):
    content = StreamReader(Mock(), 2**20, loop=asyncio.get_running_loop())
    content.feed_data(data)
    if ends:
        content.feed_eof()

    async def read():
        begun = await Body.begin(content)
        return await door.ticket(begun.namespace).run(lambda: begun.read(now() + seconds))

    return content, asyncio.create_task(read())


async def test_one_namespace_holds_up_only_its_own_large_reviews():
    door = Door()
    own = [arriving(door, body("big", LARGE), ends=False) for _ in range(5)]
    for data in body("big"), body("other", LARGE):
        assert await arriving(door, data)[1] == await parse(data)
    late = await arriving(door, body("big", LARGE), seconds=0.05)[1]
    assert (late.namespace, late.answer.outcome, len(late.uid)) == ("big", Outcome.RETRY, 36)
    for content, _ in own:
        content.feed_eof()
    assert [(await task).namespace for _, task in own] == ["big"] * 5


async def test_only_so_many_large_reviews_wait_and_each_namespace_may_have_one():
    door = Door()
    lines = [
        [arriving(door, body(f"n{number}", LARGE), ends=False)[1] for _ in range(count)]
        for number, count in enumerate([50, 30, 20, 10, 10, 3, 3, 3, 3])
    ]
    await asyncio.sleep(0)
    assert [sum(not task.done() for task in line) for line in lines] == [
        48,
        24,
        12,
        6,
        3,
        2,
        1,
        1,
        1,
    ]
    assert lines[0][-1].result().answer.outcome is Outcome.RETRY
    for line in lines:
        for task in line:
            task.cancel()


async def test_two_large_reviews_are_read_at_once_and_small_ones_pass_them():
    door = Door()
    slow = [arriving(door, body(name, LARGE), ends=False) for name in "ab"]
    late = await arriving(door, body("c", LARGE), seconds=0.05)[1]
    assert late.answer.outcome is Outcome.RETRY
    assert (await arriving(door, body("c"))[1]).object.metadata.annotations == {"a": ""}
    for content, task in slow:
        content.feed_eof()
        await task
    assert (await arriving(door, body("c", LARGE))[1]).uid


async def test_a_released_review_keeps_its_identity_and_the_label_asked_for():
    labels = {"a": "1", "b": "2", "c": "3"}
    manifest = domain("ns", "a", "a.com", labels=labels, annotations=labels, resourceVersion="7")
    review = await parse(json.dumps(review_of(manifest, manifest)).encode())
    write = review.write()
    review.release(keep_label="c")
    assert review.write() == write
    for one in review.object, review.old_object:
        kept = one.spec, one.metadata.annotations, one.metadata.labels
        assert kept == (None, None, {"a": "1", "c": "3"})
