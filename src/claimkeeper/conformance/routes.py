"""The checks of the route rule: one holder, wildcards, catch-alls and races."""

from collections.abc import Sequence

from claimkeeper.conformance import objects
from claimkeeper.conformance.objects import INGRESS, MESH_PARENT, cause, claim, key, route
from claimkeeper.conformance.probe import ROUNDS, Failed, NotApplicable, Probe, Write, update
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.connection import ApiError

_RACERS = 8


async def prepare(workspace: Workspace) -> None:
    """Where an administrator's claim covers the run's hostnames, opens them with one of its own."""
    if workspace.serves_claims:
        probe = Probe(workspace, await workspace.pair(), [])
        plain = route(INGRESS, probe.pair[0], "plain", probe.hostname("plain"))
        answer = await probe.send(plain, dry_run=True)
        covered = cause("claimed"), cause("reserved")
        if isinstance(answer, ApiError) and answer.message.endswith(covered):
            await workspace.claim_zone()


async def one_namespace(probe: Probe) -> None:
    pair, kinds = probe.pair, probe.kinds
    for number, kind in enumerate(kinds):
        here, there = pair[number % 2], pair[1 - number % 2]
        label = kind.name.lower()
        hostname = probe.hostname(label)
        holder, second = (route(kind, here, name, hostname) for name in (label, f"{label}-second"))
        await probe.admitted(f"the first {kind.name} on {hostname}", holder)
        for other in kinds:
            rival = route(other, there, f"{label}-rival", hostname)
            await probe.refused(f"another namespace's {other.name}", rival, hostname, hiding=here)
        await probe.admitted(f"a second {kind.name} in the same namespace", second)

        free = probe.hostname(f"{label}-free")
        await probe.admitted("a free hostname there", route(kind, there, label, free))
        adding = update(route(kind, there, label, free, hostname))
        await probe.delete(holder)
        what = "an update that adds it, while one is left"
        await probe.refused(what, adding, hostname, hiding=here)
        await probe.delete(second)
        await probe.admitted("that update, once the last one is gone", adding)
        await probe.refused("the former holder's return", holder, hostname, hiding=there)


async def only_its_hostnames(probe: Probe) -> None:
    here, there = probe.pair
    wildcard, exact = probe.hostname("*.wild"), probe.hostname("exact.tame")
    await probe.admitted("a wildcard", route(INGRESS, here, "wild", wildcard))
    for kind in probe.kinds:
        same, beside = route(kind, there, "wild", wildcard), route(kind, there, "exact", exact)
        what = f"another namespace's {kind.name}"
        await probe.refused(f"{what} on that wildcard", same, wildcard, hiding=here)
        await probe.admitted(f"{what} on a name beside it", beside)

    secured = route(INGRESS, here, "tls", probe.hostname("tls"))
    secured["spec"]["tls"] = [{"hosts": [exact]}]
    what = "another namespace's hostname in spec.tls alone"
    await probe.refused(what, secured, exact, hiding=there)
    secured["spec"]["tls"] = [{"hosts": [probe.hostname("*.tame")]}]
    await probe.admitted("a wildcard above it in spec.tls alone", secured)

    for kind in probe.kinds:
        if kind is not INGRESS:
            meshed = route(kind, here, "mesh", exact)
            meshed["spec"]["parentRefs"] = [MESH_PARENT]
            await probe.admitted(f"a mesh {kind.name}, whose parent is a Service", meshed)
            attached = update(route(kind, here, "mesh", exact))
            await probe.refused("giving it a Gateway as its parent", attached, exact, hiding=there)


async def revalidated_at_commit(probe: Probe) -> None:
    pair, kinds = probe.pair, probe.kinds
    for number in range(ROUNDS):
        racers = [
            (kinds[(number + n // 2) % len(kinds)], pair[n % 2], f"race{number}-{n}")
            for n in range(_RACERS)
        ]
        hostname = probe.hostname(f"race{number}-create")
        await _race(probe, "creates", [route(*one, hostname) for one in racers])

        hostname = probe.hostname(f"race{number}-update")
        writes = []
        for kind, where, name in racers[:2]:
            idle = route(kind, where, f"{name}-update", probe.hostname(name))
            await probe.admitted(f"{kind.name} {key(idle)}, to update", idle)
            writes.append(update(route(kind, where, f"{name}-update", hostname)))
        await _race(probe, "updates", writes)


async def nested_at_commit(probe: Probe) -> None:
    """One namespace asks for a wildcard, and the other for a name beneath it."""
    pair, kinds = probe.pair, probe.kinds
    for number, beneath in enumerate(("www", "a.b", "*.sub")):
        writes = []
        for n in range(_RACERS):
            hostname = probe.hostname(f"{beneath if n % 2 else '*'}.nest{number}")
            kind, where = kinds[(number + n // 2) % len(kinds)], pair[(number + n) % 2]
            writes.append(route(kind, where, f"nest{number}-{n}", hostname))
        await _race(probe, "creates of nested names", writes)


async def wildcards(probe: Probe) -> None:
    pair, kinds, named = probe.pair, probe.kinds, probe.hostname
    for number, kind in enumerate(kinds):
        here, there = pair[number % 2], pair[1 - number % 2]
        other, zone = kinds[number - 1], f"over-{kind.name.lower()}"
        wild = route(kind, here, zone, named(f"*.{zone}"))
        await probe.admitted(f"a wildcard {kind.name}", wild)
        for label in ("www", "a.b", "*.sub"):
            hostname = named(f"{label}.{zone}")
            below = route(other, there, f"{zone}-below", hostname)
            what = f"another namespace's {other.name} on {hostname}, beneath it"
            await probe.refused(what, below, hostname, cause("covered"), hiding=here)
        own = route(other, here, f"{zone}-own", named(f"own.{zone}"))
        await probe.admitted("a name beneath it in its own namespace", own)
        apex = route(other, there, f"{zone}-apex", named(zone))
        await probe.admitted("another namespace's route on the bare domain", apex)

        zone = f"under-{kind.name.lower()}"
        deep, wildcard = route(other, here, zone, named(f"a.b.{zone}")), named(f"*.{zone}")
        await probe.admitted(f"{other.name} on a name two labels down", deep)
        what, over = f"another namespace's wildcard {kind.name}", route(kind, there, zone, wildcard)
        await probe.refused(f"{what} above it", over, wildcard, cause("covers"), hiding=here)
        await probe.admitted("a free name there", route(kind, there, zone, named(zone)))
        what = "an update that widens it"
        await probe.refused(what, update(over), wildcard, cause("covers"), hiding=here)
        await probe.delete(deep)
        await probe.admitted("that update, once the name beneath is gone", update(over))


async def catch_alls(probe: Probe) -> None:
    """In dry runs, since a catch-all that was admitted would reach beyond the run's hostnames."""
    if probe.workspace.allow_catch_all:
        raise NotApplicable("routes.allowCatchAll admits catch-alls")
    here, _ = probe.pair
    named = route(INGRESS, here, "narrow", probe.hostname("narrow"))
    await probe.admitted("an Ingress with a host", named)
    bodies = objects.catch_alls(probe.kinds, here)
    hostless = update(named | {"spec": next(iter(bodies.values()))["spec"]})
    writes: dict[str, Write] = {**bodies, "an update that takes its host away": hostless}
    for what, write in writes.items():
        try:
            message = await probe.refused(what, write, "catch-all", dry_run=True)
        except Failed as failure:
            raise Failed(f"{failure}; if catch-alls are intended, pass --allow-catch-all") from None
        # It is refused as claimed where an administrator has claimed `*`.
        if not message.endswith((cause("catch-all"), cause("claimed"))):
            raise Failed(f"{what}: expected the cause catch-all, found: {message}")


async def public_suffixes(probe: Probe) -> None:
    """In dry runs, for the same reason."""
    here, _ = probe.pair
    own = route(INGRESS, here, "suffix", probe.hostname("*.suffix"))
    await probe.admitted("a wildcard on a domain of one's own", own)
    # No administrator lists these: a label that nobody knows, and a suffix of two labels.
    for wildcard in f"*.run-{probe.workspace.id}", "*.gov.ac":
        bodies = [route(INGRESS, here, "public", wildcard)]
        if probe.workspace.serves_claims:
            bodies.append(claim(here, "public", wildcard))
        for body in bodies:
            what = f"{body['kind']} on {wildcard}"
            await probe.refused(what, body, cause("public-suffix"), dry_run=True)


async def _race(probe: Probe, what: str, writes: Sequence[Write]) -> None:
    """Every write of one namespace has to be stored, and none of the other's."""
    what = f"{len(writes)} concurrent {what} from two namespaces"
    winners = await probe.race(what, writes)
    if len({one.partition("/")[0] for one in winners}) != 1 or 2 * len(winners) != len(writes):
        found = f"found {len(winners)}: {', '.join(winners)}"
        raise Failed(f"{what}: expected those of one namespace stored, {found}")
    probe.steps.append(f"one namespace's stored, the other's refused: {what}")
