"""The checks of the route rule: one holder, wildcards, catch-alls and races."""

import asyncio

from claimkeeper.conformance import objects
from claimkeeper.conformance.objects import INGRESS, MESH_PARENT, claim, key, route, route_hostnames
from claimkeeper.conformance.preflight import preflight_zone
from claimkeeper.conformance.probe import Attempt, Failed, NotApplicable, Probe, create, update
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.client import Json
from claimkeeper.kube.connection import ApiError

# A server that queries and then admits loses nearly every race, so a few rounds expose it.
_ROUNDS = 3
_RACERS = 8
# A catch-all is refused as claimed where an administrator has claimed `*`.
_OF_CATCH_ALLS = ("catch-all", "claimed")


async def prepare(workspace: Workspace) -> None:
    """Where an administrator's claim covers the run's hostnames, opens them with one of its own."""
    if workspace.serves_claims:
        here, _ = await workspace.pair()
        plain = create(route(INGRESS, here, "plain", workspace.hostname("plain")))
        if _has_cause(await Probe(workspace).send(plain, dry_run=True), "claimed", "reserved"):
            await preflight_zone(workspace)
            await workspace.claim_zone()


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
    wildcard, exact = workspace.hostname("*.wild"), workspace.hostname("exact.tame")
    await probe.admitted("a wildcard", create(route(INGRESS, here, "wild", wildcard)))
    for kind in workspace.route_kinds:
        same, beside = route(kind, there, "wild", wildcard), route(kind, there, "exact", exact)
        what = f"another namespace's {kind.name}"
        await _refused(probe, f"{what} on that wildcard", create(same), wildcard, here)
        await probe.admitted(f"{what} on a name beside it", create(beside))

    secured = route(INGRESS, here, "tls", workspace.hostname("tls"))
    secured["spec"]["tls"] = [{"hosts": [exact]}]
    what = "another namespace's hostname in spec.tls alone"
    await _refused(probe, what, create(secured), exact, there)
    secured["spec"]["tls"] = [{"hosts": [workspace.hostname("*.tame")]}]
    await probe.admitted("a wildcard above it in spec.tls alone", create(secured))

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
    """One namespace asks for a wildcard, and the other for a name beneath it."""
    workspace = probe.workspace
    pair, kinds = await workspace.pair(), workspace.route_kinds
    for number, beneath in enumerate(("www", "a.b", "*.sub")):
        writes = []
        for n in range(_RACERS):
            hostname = workspace.hostname(f"{beneath if n % 2 else '*'}.nest{number}")
            kind, where = kinds[(number + n // 2) % len(kinds)], pair[(number + n) % 2]
            writes.append(create(route(kind, where, f"nest{number}-{n}", hostname)))
        await _race(probe, "creates of nested names", writes)


async def wildcards(probe: Probe) -> None:
    workspace = probe.workspace
    pair, kinds, named = await workspace.pair(), workspace.route_kinds, workspace.hostname
    for number, kind in enumerate(kinds):
        here, there = pair[number % 2], pair[1 - number % 2]
        other, zone = kinds[number - 1], f"over-{kind.name.lower()}"
        wild = route(kind, here, zone, named(f"*.{zone}"))
        await probe.admitted(f"a wildcard {kind.name}", create(wild))
        for label in ("www", "a.b", "*.sub"):
            hostname = named(f"{label}.{zone}")
            below = create(route(other, there, f"{zone}-below", hostname))
            what = f"another namespace's {other.name} on {hostname}, beneath it"
            await refused_as(probe, what, below, hostname, "covered", here)
        own = route(other, here, f"{zone}-own", named(f"own.{zone}"))
        await probe.admitted("a name beneath it in its own namespace", create(own))
        apex = route(other, there, f"{zone}-apex", named(zone))
        await probe.admitted("another namespace's route on the bare domain", create(apex))

        zone = f"under-{kind.name.lower()}"
        deep, wildcard = route(other, here, zone, named(f"a.b.{zone}")), named(f"*.{zone}")
        await probe.admitted(f"{other.name} on a name two labels down", create(deep))
        what, over = f"another namespace's wildcard {kind.name}", route(kind, there, zone, wildcard)
        await refused_as(probe, f"{what} above it", create(over), wildcard, "covers", here)
        await probe.admitted("a free name there", create(route(kind, there, zone, named(zone))))
        await refused_as(probe, "an update that widens it", update(over), wildcard, "covers", here)
        await probe.delete(deep)
        await probe.admitted("that update, once the name beneath is gone", update(over))


async def catch_alls(probe: Probe) -> None:
    """In dry runs, since a catch-all that was admitted would reach beyond the run's hostnames."""
    workspace = probe.workspace
    if workspace.allow_catch_all:
        raise NotApplicable("routes.allowCatchAll admits catch-alls")
    here, _ = await workspace.pair()
    named = route(INGRESS, here, "narrow", workspace.hostname("narrow"))
    await probe.admitted("an Ingress with a host", create(named))
    bodies = objects.catch_alls(workspace.route_kinds, here)
    writes = {what: create(body) for what, body in bodies.items()}
    hostless = next(iter(bodies.values()))["spec"]
    writes["an update that takes its host away"] = update(named | {"spec": hostless})
    for what, write in writes.items():
        before = await workspace.read(write.body)
        answer = await probe.send(write, dry_run=True)
        if not isinstance(answer, ApiError):
            raise Failed(
                f"{what}: expected a refusal, but it was admitted; "
                "pass --allow-catch-all if that is intended"
            )
        await probe.confirm_refusal(what, write, answer, before, "catch-all")
        if not _has_cause(answer, *_OF_CATCH_ALLS):
            raise Failed(f"{what}: expected the cause catch-all, found: {answer}")
        probe.steps.append(f"refused in a dry run: {what}")


async def public_suffixes(probe: Probe) -> None:
    """In dry runs, for the same reason."""
    workspace = probe.workspace
    here, _ = await workspace.pair()
    own = route(INGRESS, here, "suffix", workspace.hostname("*.suffix"))
    await probe.admitted("a wildcard on a domain of one's own", create(own))
    # No administrator lists these: a label that nobody knows, and a suffix of two labels.
    for wildcard in f"*.run-{workspace.id}", "*.gov.ac":
        bodies = [route(INGRESS, here, "public", wildcard)]
        if workspace.serves_claims:
            bodies.append(claim(here, "public", wildcard))
        for body in bodies:
            what = f"{body['kind']} on {wildcard}"
            answer = await probe.send(create(body), dry_run=True)
            if not isinstance(answer, ApiError):
                raise Failed(f"{what}: expected a refusal, but it was admitted")
            await probe.confirm_refusal(what, create(body), answer, None, "(cause: public-suffix)")
            probe.steps.append(f"refused in a dry run: {what}")


async def _refused(probe: Probe, what: str, write: Attempt, hostname: str, holder: str) -> None:
    if holder in await probe.refused(what, write, hostname):
        raise Failed(f"{what}: the refusal names the other namespace, {holder}")


async def _race(probe: Probe, what: str, writes: list[Attempt]) -> None:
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


async def refused_as(
    probe: Probe, what: str, write: Attempt, hostname: str, cause: str, holder: str
) -> str:
    message = await probe.refused(what, write, hostname, f" (cause: {cause})")
    if holder in message:
        raise Failed(f"{what}: the refusal names the other namespace, {holder}")
    return message


def _has_cause(answer: Json | ApiError, *causes: str) -> bool:
    endings = tuple(f" (cause: {cause})" for cause in causes)
    return isinstance(answer, ApiError) and answer.message.endswith(endings)
