"""Checks that a hostname of an Ingress or a Gateway API route belongs to one namespace."""

import asyncio

from claimkeeper.conformance.objects import INGRESS, MESH_PARENT, key, route, route_hostnames
from claimkeeper.conformance.probe import Failed, Probe, Write, create, update
from claimkeeper.kube.client import Json
from claimkeeper.kube.connection import ApiError

# A server that queries and then admits loses nearly every race, so a few rounds expose it.
_ROUNDS = 3
_RACERS = 8


async def one_namespace(probe: Probe) -> None:
    workspace = probe.workspace
    pair, kinds = await workspace.pair(), workspace.route_kinds
    for number, kind in enumerate(kinds):
        here, there = pair[number % 2], pair[1 - number % 2]
        label = kind.name.lower()
        hostname = workspace.hostname(label)
        holder, second = (route(kind, here, name, hostname) for name in (label, f"{label}-second"))
        await probe.admitted(f"the first {kind.name} on {hostname}", create(holder))
        for other in kinds:
            rival = route(other, there, f"{label}-rival", hostname)
            await _refused(
                probe, f"another namespace's {other.name}", create(rival), hostname, here
            )
        await probe.admitted(f"a second {kind.name} in the same namespace", create(second))

        free = workspace.hostname(f"{label}-free")
        await probe.admitted("a free hostname there", create(route(kind, there, label, free)))
        adding = update(route(kind, there, label, free, hostname))
        await probe.delete(holder)
        await _refused(probe, "an update that adds it, while one is left", adding, hostname, here)
        await probe.delete(second)
        await probe.admitted("that update, once the last one is gone", adding)
        await _refused(probe, "the former holder's return", create(holder), hostname, there)


async def only_its_hostnames(probe: Probe) -> None:
    workspace = probe.workspace
    here, there = await workspace.pair()
    wildcard = workspace.hostname("*.wild")
    # Under strict routes a wildcard has what is below it, and another check shows that.
    label, place = ("exact.tame", "beside") if workspace.strict else ("exact.wild", "below")
    exact = workspace.hostname(label)
    await probe.admitted("a wildcard", create(route(INGRESS, here, "wild", wildcard)))
    for kind in workspace.route_kinds:
        same, below = route(kind, there, "wild", wildcard), route(kind, there, "exact", exact)
        what = f"another namespace's {kind.name}"
        await _refused(probe, f"{what} on that wildcard", create(same), wildcard, here)
        await probe.admitted(f"{what} on a name {place} it", create(below))

    secured = route(INGRESS, here, "tls", workspace.hostname("tls"))
    secured["spec"]["tls"] = [{"hosts": [exact]}]
    await probe.admitted("another namespace's hostname in spec.tls alone", create(secured))

    for kind in workspace.route_kinds:
        if kind is not INGRESS:
            meshed = route(kind, here, "mesh", exact)
            meshed["spec"]["parentRefs"] = [MESH_PARENT]
            await probe.admitted(f"a mesh {kind.name}, whose parent is a Service", create(meshed))
            attached = update(route(kind, here, "mesh", exact))
            await _refused(probe, "giving it a Gateway as its parent", attached, exact, there)


async def revalidated_at_commit(probe: Probe) -> None:
    workspace = probe.workspace
    pair, kinds = await workspace.pair(), workspace.route_kinds
    for number in range(_ROUNDS):
        racers = [
            (kinds[(number + n // 2) % len(kinds)], pair[n % 2], f"race{number}-{n}")
            for n in range(_RACERS)
        ]
        hostname = workspace.hostname(f"race{number}-create")
        await _race(probe, "creates", [create(route(*one, hostname)) for one in racers])

        hostname = workspace.hostname(f"race{number}-update")
        writes = []
        for kind, where, name in racers[:2]:
            idle = route(kind, where, f"{name}-update", workspace.hostname(name))
            await probe.admitted(f"{kind.name} {key(idle)}, to update", create(idle))
            writes.append(update(route(kind, where, f"{name}-update", hostname)))
        await _race(probe, "updates", writes)


async def nested_at_commit(probe: Probe) -> None:
    """For strict routes: one namespace asks for a wildcard, and the other for a name beneath it."""
    workspace = probe.workspace
    pair, kinds = await workspace.pair(), workspace.route_kinds
    for number, beneath in enumerate(("www", "a.b", "*.sub")):
        writes = []
        for n in range(_RACERS):
            hostname = workspace.hostname(f"{beneath if n % 2 else '*'}.nest{number}")
            kind, where = kinds[(number + n // 2) % len(kinds)], pair[(number + n) % 2]
            writes.append(create(route(kind, where, f"nest{number}-{n}", hostname)))
        await _race(probe, "creates of nested names", writes)


async def _refused(probe: Probe, what: str, write: Write, hostname: str, holder: str) -> None:
    if holder in await probe.refused(what, write, hostname):
        raise Failed(f"{what}: the refusal names the other namespace, {holder}")


async def _race(probe: Probe, what: str, writes: list[Write]) -> None:
    """Every write of one namespace has to be stored, and none of the other's."""
    what, read = f"{len(writes)} concurrent {what} from two namespaces", probe.workspace.read
    before = await probe.legal_alone(what, writes)
    answers = await asyncio.gather(*map(probe.send, writes))
    stored: list[Json] = []
    for write, answer, old in zip(writes, answers, before, strict=True):
        (hostname,) = route_hostnames(write.body)
        if isinstance(answer, ApiError):
            await probe.confirm_refusal(what, write, answer, old, hostname)
        elif (found := await read(write.body)) and hostname in route_hostnames(found):
            stored.append(found)
    winners = {body["metadata"]["namespace"] for body in stored}
    if len(winners) != 1 or 2 * len(stored) != len(writes):
        raise Failed(
            f"{what}: expected those of one namespace stored, found {len(stored)}: "
            + ", ".join(map(key, stored))
        )
    probe.steps.append(f"one namespace's stored, the other's refused: {what}")
