"""The checks of domains and queue consumers: spelling, holders, cycles, imports and races."""

from collections.abc import Sequence

from claimkeeper.conformance.objects import consumer, domain, key, namespace, ring
from claimkeeper.conformance.probe import (
    ROUNDS,
    Failed,
    NotApplicable,
    Probe,
    Update,
    Write,
    update,
)
from claimkeeper.kube.client import Json


async def canonicalized(probe: Probe) -> None:
    here, _ = probe.pair
    hostname = probe.hostname("spelling")
    spellings = (f"{hostname.upper()}.", hostname, hostname.title())
    wanted = domain(here, "spelling", hostname)

    digests = []
    for spelling in spellings:
        body = domain(here, "spelling", spelling)
        stored = await probe.admitted(f"a create as {spelling}", body)
        probe.expect("the stored spec", stored["spec"], wanted["spec"])
        for other in spellings:
            respelled = update(domain(here, "spelling", other))
            stored = await probe.admitted(f"an update to {other}", respelled)
            found = stored["spec"], stored["metadata"]["generation"]
            probe.expect("the spec and generation", found, (wanted["spec"], 1))
        digests.append((await probe.settled(body))["status"].get("specDigest"))
        await probe.delete(body)
    probe.expect("the specDigest of each spelling", digests, digests[:1] * len(spellings))

    # A constant or missing digest would have passed so far.
    different = domain(here, "different", probe.hostname("different"))
    await probe.admitted("a different hostname", different)
    if (digest := (await probe.settled(different))["status"].get("specDigest")) in digests:
        raise Failed(f"two different specs have the same specDigest, {digest!r}")

    await probe.admitted("the canonical spelling", wanted)
    rival = domain(here, "spelling-rival", spellings[0])
    await probe.refused("a held hostname in another spelling", rival, hostname, key(wanted))
    malformed = domain(here, "spelling-dots", probe.hostname("dots") + "..")
    await probe.refused("a hostname with two root dots", malformed)


async def one_holder(probe: Probe) -> None:
    one, two = probe.pair
    for label, here, there in (("forth", one, two), ("back", two, one)):
        hostname, free = probe.hostname(label), probe.hostname(f"{label}-free")
        holder, rival = domain(here, label, hostname), domain(there, label, hostname)
        held = hostname, key(holder)
        await probe.admitted(f"the first holder of {hostname}", holder)
        beside = domain(here, f"{label}-beside", hostname)
        await probe.refused("a second holder in the same namespace", beside, *held)
        await probe.refused("a second holder in another namespace", rival, *held)

        await probe.admitted("a free hostname there", domain(there, label, free))
        await probe.refused("an update onto the held hostname", update(rival), *held)
        await probe.delete(holder)
        await probe.admitted("that update, once the holder is gone", update(rival))
        await probe.refused("the former holder's return", holder, hostname, key(rival))
        await probe.admitted("the hostname that the update left", domain(here, label, free))


async def stops_at_the_tenant(probe: Probe) -> None:
    workspace = probe.workspace
    if workspace.single_tenant:
        raise NotApplicable("the whole cluster is one tenant")
    here, sibling = probe.pair
    abroad = await workspace.namespace("abroad", workspace.other_tenant)
    hostname = probe.hostname("shared")

    ours, theirs = domain(here, "shared", hostname), domain(abroad, "shared", hostname)
    await probe.admitted("the first holder", ours)
    try:
        await probe.admitted("the same hostname in another tenant", theirs)
    except Failed as failure:
        raise Failed(f"{failure}; if one tenant is intended, pass --single-tenant") from None

    sides = (
        (ours, theirs, sibling, workspace.other_tenant),
        (theirs, ours, abroad, workspace.tenant),
    )
    for holder, stranger, where, forged in sides:
        rival = domain(where, "shared-rival", hostname)
        rival["metadata"]["labels"] = {workspace.tenant_label: forged}
        what = "a second holder that labels itself as the other tenant's"
        message = await probe.refused(what, rival, hostname, key(holder))
        told = f"{message} {(await probe.settled(holder))['status']}"
        secrets = stranger["metadata"]["namespace"], forged
        probe.expect("mentions of the other tenant", [s for s in secrets if s in told], [])

    loose = await workspace.namespace("loose", None)
    homeless = domain(loose, "shared", probe.hostname("loose"))
    await probe.refused("a domain in no tenant", homeless, workspace.tenant_label)


async def u_label_refused(probe: Probe) -> None:
    here, _ = probe.pair
    # IDNA 2003 and 2008 convert the second name differently.
    for u_label, a_label in (("bücher", "xn--bcher-kva"), ("straße", "xn--strae-oqa")):
        unicode, ascii_ = (domain(here, a_label, probe.hostname(one)) for one in (u_label, a_label))
        await probe.refused(f"the U-label {u_label}", unicode, "xn--")
        stored = await probe.admitted(f"the A-label {a_label}", ascii_)
        probe.expect("the stored spec", stored["spec"], ascii_["spec"])
        await probe.refused(f"an update to the U-label {u_label}", update(unicode), "xn--")


async def cycle_rejected(probe: Probe) -> None:
    here, _ = probe.pair
    for size in (1, 2, 3):
        queues = [f"ring{size}-{letter}" for letter in "abc"[:size]]
        await probe.queues(here, *queues)
        *chain, closing = ring(here, queues)
        for link in chain:
            await probe.admitted(f"an edge from {link['metadata']['name']}", link)
        cycle = " -> ".join([queues[-1], *queues])
        await probe.refused(f"a create that closes {cycle}", closing, *queues)
        await probe.admitted("that consumer without its edge", consumer(here, queues[-1]))
        await probe.refused(f"an update that closes {cycle}", update(closing), *queues)

    # From the far end, so that each new edge has the whole chain ahead of it.
    queues = [f"chain-{letter}" for letter in "abcde"]
    await probe.queues(here, *queues)
    for link in reversed(ring(here, queues)[:-1]):
        await probe.admitted(f"a chain from {link['metadata']['name']}", link)

    # A queue has one edge, so a diamond is two paths that meet and go on together.
    await probe.queues(here, "left", "right", "meeting", "end")
    for source, target in (("meeting", "end"), ("left", "meeting"), ("right", "meeting")):
        edge = consumer(here, source, target)
        await probe.admitted(f"the diamond's edge {source} -> {target}", edge)
    second = consumer(here, "left", "end", name="left-again")
    await probe.refused("a second consumer of a queue", second, f"{here}/left")


async def decided_on_import(probe: Probe) -> None:
    here, there = probe.pair
    hostname = probe.hostname("restored")
    usurper = domain(there, "usurper", hostname)
    await _restore(probe, domain(here, "restored", hostname), usurper, hostname, key(usurper))

    queues = "restored-a", "restored-b"
    await probe.queues(here, *queues)
    await _restore(probe, consumer(here, *queues), consumer(here, *reversed(queues)), *queues)

    if probe.workspace.single_tenant:
        probe.steps.append("not applicable: moving a namespace, as there is one tenant")
    else:
        await _move(probe, here)


async def _restore(probe: Probe, original: Json, obstacle: Json, *saying: str) -> None:
    kind = original["kind"]
    await probe.admitted(f"a {kind} to export", original)
    # `kubectl create` drops the resourceVersion and sends the rest: uid, owners and Ready status.
    exported = await probe.settled(original)
    del exported["metadata"]["resourceVersion"]
    await probe.delete(original)

    await probe.admitted("a rival, while the original is away", obstacle)
    await probe.refused(f"restoring the {kind} beside its rival", exported, *saying)
    await probe.delete(obstacle)
    stored = await probe.admitted("restoring it once the rival is gone", exported)
    probe.expect("the restored spec", stored["spec"], original["spec"])
    await probe.refused("the rival's return", obstacle, saying[0])


async def _move(probe: Probe, here: str) -> None:
    workspace = probe.workspace
    moving = await workspace.namespace("moving", workspace.other_tenant)

    def move(tenant: str | None) -> Update:
        labels = {workspace.tenant_label: tenant}
        return Update(namespace(moving, {}), {"metadata": {"labels": labels}})

    hostname = probe.hostname("moved")
    resident, arriving = domain(here, "moved", hostname), domain(moving, "moved", hostname)
    await probe.admitted("a holder in the tenant", resident)
    await probe.admitted("a holder in another tenant", arriving)
    await probe.refused("a move that brings a duplicate", move(workspace.tenant), hostname)
    await probe.refused("leaving its domain with no tenant", move(None), moving)

    await probe.delete(resident)
    await probe.admitted("that move, once the resident is gone", move(workspace.tenant))
    await probe.refused("a hostname that moved in", resident, hostname, key(arriving))


async def revalidated_at_commit(probe: Probe) -> None:
    pair, here = probe.pair, probe.pair[0]
    for number in range(ROUNDS):
        race = f"race{number}"

        hostname = probe.hostname(f"{race}-create")
        domains = [domain(pair[n % 2], f"{race}-c{n}", hostname) for n in range(8)]
        await _race(probe, "creates of one hostname", domains, 1)

        updates = []
        for n, where in enumerate(pair):
            name = f"{race}-u{n}"
            await probe.admitted("a domain to update", domain(where, name, probe.hostname(name)))
            updates.append(update(domain(where, name, probe.hostname(f"{race}-update"))))
        await _race(probe, "updates onto one hostname", updates, 1)

        queues = [f"{race}-{letter}" for letter in "abc"]
        await probe.queues(here, race, *queues)
        consumers = [consumer(here, race, name=f"{race}-d{n}") for n in range(4)]
        await _race(probe, "consumers of one queue", consumers, 1, race)
        await _race(probe, "edges of one cycle", ring(here, queues), 2, *queues)


async def _race(probe: Probe, what: str, writes: Sequence[Write], room: int, *saying: str) -> None:
    """There is room for exactly `room` of the writes: admitting fewer is a fault too."""
    what = f"{len(writes)} concurrent {what}"
    if len(winners := await probe.race(what, writes, *saying)) != room:
        raise Failed(f"{what}: expected {room} stored, found {len(winners)}: {', '.join(winners)}")
    probe.steps.append(f"{room} stored, the rest refused: {what}")
