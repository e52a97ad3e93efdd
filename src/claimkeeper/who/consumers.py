"""The QueueConsumers of a queue. It has one."""

from contextlib import suppress

from claimkeeper.cluster.objects import to_fact
from claimkeeper.kube.client import Json
from claimkeeper.rules.precedence import queue_rank
from claimkeeper.rules.takoform.holding import asked_by
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.who.answer import Claimant, claimant_of
from claimkeeper.who.inquiry import Forbidden, Inquiry


async def find_consumers(inquiry: Inquiry) -> list[Claimant]:
    answer, home = inquiry.answer, inquiry.home

    def drains_it(body: Json) -> bool:
        return (
            asked := asked_by(Kind.CONSUMER, body["spec"])
        ) is not None and asked.subject == answer.name

    if (bodies := await inquiry.matching(Kind.CONSUMER.path(home), drains_it)) is None:
        answer.doubts.append(f"you may not list {Kind.CONSUMER.plural} in {home}")
        return []
    with suppress(Forbidden):
        if await inquiry.read(Kind.QUEUE.path(home, answer.name)) is None:
            answer.notes.append(f"namespace {home} has no {Kind.QUEUE} of that name")
    consumers = sorted((to_fact(Kind.CONSUMER, Tenancy(), body) for body in bodies), key=queue_rank)
    return [claimant_of(Kind.CONSUMER, one, holds=one is consumers[0]) for one in consumers]
