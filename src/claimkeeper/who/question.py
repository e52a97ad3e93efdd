"""From what the user typed to the answer, with the writes that are admitted and not yet stored."""

import re
from contextlib import suppress

from claimkeeper.cluster.access import Forbidden
from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.leases import LABEL, lease_name, to_ledger
from claimkeeper.kube.client import Client, Json, leases_path
from claimkeeper.kube.connection import ClusterError
from claimkeeper.ledger.entries import Entry, Role, Scope, digest
from claimkeeper.ledger.store import UnreadableLedger
from claimkeeper.rules.routes.names import CATCH_ALL, above, is_wildcard
from claimkeeper.rules.routes.rule import ROUTE_SCOPE, RouteRule
from claimkeeper.rules.takoform.hostnames import PATTERN
from claimkeeper.rules.takoform.kinds import API_VERSION, Kind
from claimkeeper.who.answer import Inquiry, Party, Relation, WhoAnswer
from claimkeeper.who.routes import find_routes
from claimkeeper.who.takoform import find_consumers, find_domains, tenant_of

_OF_TENANTS = "ledger-hostnames-"


async def ask(client: Client, name: str, namespace: str | None, *, is_queue: bool) -> WhoAnswer:
    """`name` is canonical. Raises ClusterError."""
    home = namespace or client.namespace or "default"
    answer = WhoAnswer(name, is_queue, home if is_queue else namespace)
    inquiry = Inquiry(client, answer, home)
    await inquiry.read_settings()
    if inquiry.settings_hidden:
        answer.unseen += ["claimkeeper's settings", "pending writes"]
    elif inquiry.settings is None:
        answer.notes.append("claimkeeper is not installed, so nothing keeps a name to one holder")
    if answer.namespace:
        with suppress(Forbidden):
            if await inquiry.read(f"/api/v1/namespaces/{home}") is None:
                raise ClusterError(f"namespace {home} does not exist; name another with -n")
    takoform = await client.find(f"/apis/{API_VERSION}") is not None
    if is_queue and not takoform:
        raise ClusterError(f"the cluster does not serve {API_VERSION}, so it has no queues")
    # Only routes can have a wildcard or a single label.
    domains = takoform and re.fullmatch(PATTERN, name) is not None

    # Ledgers go first: a write that commits in between is then in the list.
    pending = await _pending(inquiry, domains=domains)
    if is_queue:
        found = await find_consumers(inquiry)
    else:
        found = (await find_domains(inquiry) if domains else []) + await find_routes(inquiry)
    # A write may have committed since the ledgers were read, or change only a dead-letter queue.
    stored = {one.identity for one in found}
    if pending := [one for one in pending if one.identity not in stored]:
        # The ledgers name what a dry run only hints at.
        found = [one for one in found if one.standing is not Relation.PENDING]
    answer.parties = found + pending
    return answer


async def _pending(inquiry: Inquiry, *, domains: bool) -> list[Party]:
    if (settings := inquiry.settings) is None:
        return []
    leases, found = leases_path(settings.namespace), list[Party]()
    try:
        if inquiry.answer.is_queue:
            lease = await inquiry.read(f"{leases}/{lease_name(Scope(Kind.CONSUMER, inquiry.home))}")
            found += await _of_takoform(inquiry, lease) if lease else []
        elif settings.routes:
            found += await _of_routes(inquiry, leases, settings.route_rule)
        if domains and not inquiry.answer.is_queue:
            found += await _of_domains(inquiry, leases)
    except Forbidden:
        inquiry.answer.unseen.append("pending writes")
    except UnreadableLedger as error:
        raise ClusterError(str(error)) from error
    return list(dict.fromkeys(found))  # A write that is sent again has several entries.


async def _of_routes(inquiry: Inquiry, leases: str, rule: RouteRule) -> list[Party]:
    lease = await inquiry.read(f"{leases}/{lease_name(Scope(ROUTE_SCOPE, rule.fingerprint))}")
    name = inquiry.answer.name
    names = [name, *(wildcard for wildcard in above(name) if wildcard != CATCH_ALL)]
    if is_wildcard(name) and name != CATCH_ALL:
        # An entry marks each wildcard above its names by that wildcard without its star.
        names.append(name[1:])
    wanted, found = set(map(digest, names)), []
    for entry in to_ledger(lease).pending if lease else ():
        if (source := rule.sources.get(entry.source)) is None or wanted.isdisjoint(entry.digests):
            continue
        # Without a version its CRD has been deleted, so the write will never be stored.
        version = await served_version(inquiry.client, source)
        path = version and source.path(version, entry.namespace, entry.name)
        if path and await _is_open(inquiry, entry, path):
            found.append(Party(Relation.PENDING, source.kind, entry.namespace or None, entry.name))
    return found


async def _of_domains(inquiry: Inquiry, leases: str) -> list[Party]:
    found = []
    for lease in await inquiry.items(leases, f"{LABEL}=pending"):
        if lease["metadata"]["name"].startswith(_OF_TENANTS):
            found += await _of_takoform(inquiry, lease)
    if inquiry.answer.namespace:
        own = await tenant_of(inquiry, inquiry.answer.namespace)
        return [one for one in found if one.tenant == own]
    return found


async def _of_takoform(inquiry: Inquiry, lease: Json) -> list[Party]:
    ledger = to_ledger(lease)
    kind = Kind(ledger.scope.kind)
    tenant = ledger.scope.key if kind is Kind.DOMAIN else None
    return [
        Party(Relation.PENDING, kind, entry.namespace, entry.name, tenant)
        for entry in ledger.pending
        if entry.role is Role.ASK and entry.subject == inquiry.answer.name
        if await _is_open(inquiry, entry, kind.path(entry.namespace, entry.name))
    ]


async def _is_open(inquiry: Inquiry, entry: Entry, path: str) -> bool:
    """An entry outlasts its write. Once the object has changed, it has committed or never will."""
    with suppress(Forbidden):
        if stored := await inquiry.read(path):
            meta = stored["metadata"]
            return bool(meta["uid"] != entry.uid or int(meta["resourceVersion"]) <= entry.base)
    return True
