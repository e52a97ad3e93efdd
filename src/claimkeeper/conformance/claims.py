"""The checks of HostnameClaims: keeping, consent, zones, loans and status."""

from claimkeeper.conformance import objects
from claimkeeper.conformance.objects import INGRESS, cause, claim, confined, key, naming, route
from claimkeeper.conformance.probe import Failed, NotApplicable, Probe, update

_CONTACT = "#conformance-oncall"


async def shared_and_revoked(probe: Probe) -> None:
    here, there = _claiming_pair(probe)
    hostname = probe.hostname("claimed")
    own = claim(here, "kept", hostname, contact=_CONTACT)
    await probe.admitted("a claim on a free name", own)

    async def kept_from_the_other(when: str) -> None:
        rivals = [route(kind, there, "kept", hostname) for kind in probe.kinds]
        for rival in (*rivals, claim(there, "kept", hostname)):
            what = f"another namespace's {rival['kind']}, {when}"
            await probe.refused(what, rival, hostname, cause("claimed"), _CONTACT, hiding=here)

    await kept_from_the_other("while no route has the name")
    await probe.admitted("the holder's route", route(INGRESS, here, "kept", hostname))

    sharing = claim(here, "kept", hostname, sharedWith={"namespaces": [there]})
    await probe.admitted("sharing the claim", update(sharing))
    guest = naming(route(INGRESS, there, "guest", hostname), own)
    await probe.admitted("the other's route, as soon as it is shared", guest)
    await probe.delete(guest)
    await probe.admitted("revoking that", update(claim(here, "kept", hostname, sharedWith=None)))
    await kept_from_the_other("as soon as the share is revoked")


async def ready_while_in_force(probe: Probe) -> None:
    here, there = _claiming_pair(probe)
    zone, hostname = (probe.hostname(label) for label in ("*.lent", "www.lent"))
    lending = claim(here, "lent", zone, sharedWith={"namespaces": [there]})
    within = naming(claim(there, "lent", hostname), lending)
    for what, body in (("a shared claim on a wildcard", lending), ("a claim within it", within)):
        await probe.admitted(what, body)
        status = (await probe.settled(body))["status"]
        probe.expect(f"the conflicting routes of {what}", status.get("conflictingRoutes"), 0)

    await probe.admitted("revoking the share", update(claim(here, "lent", zone, sharedWith=None)))
    if here in str((await probe.settled(within, "Stalled"))["status"]):
        raise Failed(f"the status of a claim that is not in force names another namespace, {here}")
    probe.steps.append("as expected: the claim within is no longer Ready")
    await probe.admitted("sharing again", update(lending))
    await probe.settled(within)
    probe.steps.append("as expected: the claim within is Ready again")


async def first_come_in_a_zone(probe: Probe) -> None:
    here, there = _claiming_pair(probe)
    named = probe.hostname
    zone = claim(here, "zone", named("*.zone"), sharedWith={"namespaces": [there]})
    await probe.admitted("a shared zone", zone)
    ours, theirs = named("ours.zone"), named("theirs.zone")
    await probe.admitted("its owner's route", route(INGRESS, here, "zone", ours))
    for kind in probe.kinds:
        rival = naming(route(kind, there, "zone-rival", ours), zone)
        what = f"a member's {kind.name} on that name"
        await probe.refused(what, rival, ours, cause("taken"), hiding=here)
    member = naming(route(INGRESS, there, "zone", theirs), zone)
    await probe.admitted("the member's route on a free name", member)
    rival = route(INGRESS, here, "zone-rival", theirs)
    what = "the owner's route on that name"
    await probe.refused(what, rival, theirs, cause("taken"), hiding=there)


async def by_consent(probe: Probe) -> None:
    here, there = _claiming_pair(probe)
    hostname = probe.hostname("offered")
    offer = claim(here, "offered", hostname, sharedWith={"namespaces": [there]})
    await probe.admitted("a claim that is shared", offer)
    line = f"{objects.CLAIMS_ANNOTATION}: {key(offer)}"
    for kind in probe.kinds:
        unaware = route(kind, there, "offered", hostname)
        what = f"the other's {kind.name} that does not name the claim"
        await probe.refused(what, unaware, hostname, line, cause("consent"))
    willing = naming(route(INGRESS, there, "offered", hostname), offer)
    await probe.admitted("the other's route that names it", willing)
    await probe.delete(offer)
    await probe.admitted("the claim again, after its borrower", offer)


async def lent_paths(probe: Probe) -> None:
    here, there = _claiming_pair(probe)
    hostname = probe.hostname("api")
    loan = {"prefix": "/orders", "sharedWith": {"namespaces": [there]}}
    lender = claim(here, "api", hostname, paths=[loan])
    await probe.admitted("a claim that lends a path", lender)
    await probe.admitted("the lender's route", route(INGRESS, here, "api", hostname))
    kinds = [one for one in probe.kinds if one.name in ("Ingress", "HTTPRoute")]
    for kind in kinds:
        inside, outside, second = (
            naming(confined(kind, there, name, hostname, path), lender)
            for name, path in (("api", "/orders/v1"), ("api", "/admin"), ("api-second", "/admin"))
        )
        what, breach = f"the borrower's {kind.name}", (hostname, cause("path"))
        await probe.refused(f"{what} outside the prefix", outside, *breach)
        await probe.admitted(f"{what} within it", inside)
        await probe.refused(f"an update that takes {what} outside it", update(outside), *breach)
        await probe.refused(f"a second {kind.name} outside it", second, *breach)

    await probe.admitted("ending the loan", update(claim(here, "api", hostname, paths=None)))
    late = naming(confined(INGRESS, there, "api-late", hostname, "/orders/v2"), lender)
    what = "a further route once it has ended"
    await probe.refused(what, late, hostname, cause("claimed"), hiding=here)


async def own_name_only(probe: Probe) -> None:
    here, there = _claiming_pair(probe)
    named, open_to = probe.hostname, {"namespaces": [there], "ownNameOnly": True}
    zone = claim(here, "teams", named("*.teams"), openTo=open_to)
    await probe.admitted("a zone that offers a namespace its own name", zone)
    for name, label in ("teams", there), ("teams-www", f"www.{there}"):
        own = naming(route(INGRESS, there, name, named(f"{label}.teams")), zone)
        await probe.admitted(f"its route on {label} in that zone", own)
    for label in "www", f"x{there}", f"{there}.www":
        hostname = named(f"{label}.teams")
        other = naming(route(INGRESS, there, "teams-other", hostname), zone)
        await probe.refused(f"its route on {label}", other, hostname, cause("claimed"), hiding=here)


def _claiming_pair(probe: Probe) -> tuple[str, str]:
    if not probe.workspace.serves_claims:
        raise NotApplicable("the cluster does not serve HostnameClaims; install their CRDs")
    return probe.pair
