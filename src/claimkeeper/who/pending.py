"""The writes that claimkeeper has admitted and that are not stored yet, from its ledgers."""

from contextlib import suppress
from typing import NamedTuple

from claimkeeper.cluster.access import Forbidden
from claimkeeper.cluster.discovery import served_version
from claimkeeper.cluster.leases import (
    LABEL,
    lease_name,
    to_ledger,
)
from claimkeeper.kube.client import Json, leases_path
from claimkeeper.ledger.entries import Role, Scope, digest
from claimkeeper.rules.routes.names import CATCH_ALL, above, is_wildcard
from claimkeeper.rules.routes.rule import ROUTE_SCOPE, RouteRule
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.who.answer import Inquiry, Party, Relation
from claimkeeper.who.takoform import tenant_of

_OF_TENANTS = "ledger-hostnames-"


class _Pending(NamedTuple):
    party: Party
    # Of the object that is written, and the uid and version that the write builds on.
    path: str
    uid: str
    base: int


async def find_pending(inquiry: Inquiry, *, domains: bool) -> list[Party]:
    """Call this before listing: a write that commits in between is then in the list."""
    if inquiry.settings is None:
        if inquiry.settings_hidden:
            inquiry.answer.unseen.append("pending writes")
        return []
    leases = leases_path(inquiry.settings.namespace)
    writes: list[_Pending] = []
    try:
        if inquiry.answer.is_queue:
            writes += await _on_queue(inquiry, leases)
        else:
            if inquiry.settings.routes:
                writes += await _of_routes(inquiry, leases, inquiry.settings.route_rule)
            if domains:
                writes += await _of_domains(inquiry, leases)
    except Forbidden:
        inquiry.answer.unseen.append("pending writes")
    open_writes = [write.party for write in writes if not await _is_over(inquiry, write)]
    return list(dict.fromkeys(open_writes))  # A write that is sent again has several entries.


async def _on_queue(inquiry: Inquiry, leases: str) -> list[_Pending]:
    lease = await inquiry.read(f"{leases}/{lease_name(Scope(Kind.CONSUMER, inquiry.home))}")
    return _asking_for(lease, inquiry.answer.name) if lease else []


async def _of_routes(inquiry: Inquiry, leases: str, rule: RouteRule) -> list[_Pending]:
    lease = await inquiry.read(f"{leases}/{lease_name(Scope(ROUTE_SCOPE, rule.fingerprint))}")
    name = inquiry.answer.name
    names = [name, *(wildcard for wildcard in above(name) if wildcard != CATCH_ALL)]
    if is_wildcard(name) and name != CATCH_ALL:
        # An entry marks each wildcard above its names by that wildcard without its star.
        names.append(name[1:])
    wanted, writes = set(map(digest, names)), []
    for entry in to_ledger(lease).pending if lease else ():
        if (source := rule.sources.get(entry.source)) is None or wanted.isdisjoint(entry.digests):
            continue
        # Without a version its CRD has been deleted, so the write will never be stored.
        if version := await served_version(inquiry.client, source):
            party = Party(Relation.PENDING, source.kind, entry.namespace or None, entry.name)
            path = source.path(version, entry.namespace, entry.name)
            writes.append(_Pending(party, path, entry.uid, entry.base))
    return writes


async def _of_domains(inquiry: Inquiry, leases: str) -> list[_Pending]:
    answer = inquiry.answer
    found = await inquiry.matching(
        leases, lambda lease: lease["metadata"]["name"].startswith(_OF_TENANTS), f"{LABEL}=pending"
    )
    if found is None:
        raise Forbidden
    writes = [write for lease in found for write in _asking_for(lease, answer.name)]
    if answer.namespace:
        own = await tenant_of(inquiry, answer.namespace)
        return [write for write in writes if write.party.tenant == own]
    return writes


def _asking_for(lease: Json, subject: str) -> list[_Pending]:
    ledger = to_ledger(lease)
    kind = Kind(ledger.scope.kind)
    tenant = ledger.scope.key if kind is Kind.DOMAIN else None
    return [
        _Pending(
            Party(Relation.PENDING, kind, entry.namespace, entry.name, tenant),
            kind.path(entry.namespace, entry.name),
            entry.uid,
            entry.base,
        )
        for entry in ledger.pending
        if entry.role is Role.ASK and entry.subject == subject
    ]


async def _is_over(inquiry: Inquiry, write: _Pending) -> bool:
    """An entry outlasts its write. Once the object has changed, it has committed or never will."""
    with suppress(Forbidden):
        if stored := await inquiry.read(write.path):
            meta = stored["metadata"]
            return bool(meta["uid"] == write.uid and int(meta["resourceVersion"]) > write.base)
    return False
