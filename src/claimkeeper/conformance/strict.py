"""Checks that a route is judged by every request that it could receive."""

from claimkeeper.conformance import objects
from claimkeeper.conformance.objects import INGRESS, route
from claimkeeper.conformance.preflight import preflight_claims, preflight_zone
from claimkeeper.conformance.probe import Failed, NotApplicable, Probe, Write, create, update
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.client import Json
from claimkeeper.kube.connection import ApiError

# A catch-all is refused as claimed where an administrator has claimed `*`.
_OF_CATCH_ALLS = ("catch-all", "claimed")


async def prepare(workspace: Workspace) -> None:
    """Finds out whether strict routes are on, unless that is given.

    Where an administrator's claim covers the run's hostnames, it opens them with one of its own.
    """
    if workspace.strict is None:
        workspace.strict = await _refuses_strictly(Probe(workspace))
        if workspace.strict:
            await preflight_claims(workspace)
    if workspace.serves_claims:
        here, _ = await workspace.pair()
        plain = create(route(INGRESS, here, "plain", workspace.hostname("plain")))
        if _has_cause(await Probe(workspace).send(plain, dry_run=True), "claimed", "reserved"):
            await preflight_zone(workspace)
            await workspace.claim_zone()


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
            await refused(probe, what, below, hostname, "covered", here)
        own = route(other, here, f"{zone}-own", named(f"own.{zone}"))
        await probe.admitted("a name beneath it in its own namespace", create(own))
        apex = route(other, there, f"{zone}-apex", named(zone))
        await probe.admitted("another namespace's route on the bare domain", create(apex))

        zone = f"under-{kind.name.lower()}"
        deep, wildcard = route(other, here, zone, named(f"a.b.{zone}")), named(f"*.{zone}")
        await probe.admitted(f"{other.name} on a name two labels down", create(deep))
        what, over = f"another namespace's wildcard {kind.name}", route(kind, there, zone, wildcard)
        await refused(probe, f"{what} above it", create(over), wildcard, "covers", here)
        await probe.admitted("a free name there", create(route(kind, there, zone, named(zone))))
        await refused(probe, "an update that widens it", update(over), wildcard, "covers", here)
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


async def refused(
    probe: Probe, what: str, write: Write, hostname: str, cause: str, holder: str
) -> str:
    message = await probe.refused(what, write, hostname, f" (cause: {cause})")
    if holder in message:
        raise Failed(f"{what}: the refusal names the other namespace, {holder}")
    return message


async def _refuses_strictly(probe: Probe) -> bool:
    """Only a strict install gives any of these causes."""
    workspace = probe.workspace
    here, there = await workspace.pair()
    hostless = next(iter(objects.catch_alls([], here).values()))
    if _has_cause(await probe.send(create(hostless), dry_run=True), *_OF_CATCH_ALLS):
        return True
    wild = route(INGRESS, here, "strict", workspace.hostname("*.strict"))
    below = route(INGRESS, there, "strict", workspace.hostname("www.strict"))
    answers = await probe.send(create(wild)), await probe.send(create(below), dry_run=True)
    return any(_has_cause(answer, "claimed", "reserved", "covered") for answer in answers)


def _has_cause(answer: Json | ApiError, *causes: str) -> bool:
    endings = tuple(f" (cause: {cause})" for cause in causes)
    return isinstance(answer, ApiError) and answer.message.endswith(endings)
