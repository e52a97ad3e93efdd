"""The check of writes that are each legal alone, and not together."""

import asyncio

from claimkeeper.conformance.objects import consumer, domain, key, ring
from claimkeeper.conformance.probe import Failed, Probe, Write, create, update
from claimkeeper.kube.connection import ApiError

# A server that queries and then admits loses nearly every race, so a few rounds expose it.
_ROUNDS = 3


async def revalidated_at_commit(probe: Probe) -> None:
    pair = await probe.workspace.pair()
    here, named = pair[0], probe.workspace.hostname
    for number in range(_ROUNDS):
        race = f"race{number}"

        hostname = named(f"{race}-create")
        writes = [create(domain(pair[n % 2], f"{race}-c{n}", hostname)) for n in range(8)]
        await _race(probe, "creates of one hostname", writes, 1, hostname)

        hostname = named(f"{race}-update")
        writes = []
        for n, where in enumerate(pair):
            name = f"{race}-u{n}"
            await probe.admitted("a domain to update", create(domain(where, name, named(name))))
            writes.append(update(domain(where, name, hostname)))
        await _race(probe, "updates onto one hostname", writes, 1, hostname)

        queues = [f"{race}-{letter}" for letter in "abc"]
        await probe.queues(here, race, *queues)
        writes = [create(consumer(here, race, name=f"{race}-d{n}")) for n in range(4)]
        await _race(probe, "consumers of one queue", writes, 1, race)
        writes = [create(link) for link in ring(here, queues)]
        await _race(probe, "edges of one cycle", writes, 2, *queues)


async def _race(probe: Probe, what: str, writes: list[Write], room: int, *naming: str) -> None:
    """There is room for exactly `room` of the writes: admitting fewer is a fault too."""
    what, read = f"{len(writes)} concurrent {what}", probe.workspace.read
    before = await probe.legal_alone(what, writes)
    answers = await asyncio.gather(*map(probe.send, writes))
    winners = []
    for write, answer, old in zip(writes, answers, before, strict=True):
        if isinstance(answer, ApiError):
            await probe.confirm_refusal(what, write, answer, old, *naming)
        elif (stored := await read(write.body)) and stored["spec"] == write.body["spec"]:
            winners.append(key(write.body))
    if len(winners) != room:
        raise Failed(f"{what}: expected {room} stored, found {len(winners)}: {', '.join(winners)}")
    probe.steps.append(f"{room} stored, the rest refused: {what}")
