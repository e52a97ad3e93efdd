"""From what the user typed to the answer."""

import re
from contextlib import suppress

from claimkeeper.cluster.access import Forbidden
from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ClusterError
from claimkeeper.ledger.store import UnreadableLedger
from claimkeeper.rules.takoform.hostnames import PATTERN
from claimkeeper.rules.takoform.kinds import API_VERSION
from claimkeeper.who.answer import Inquiry, Relation, WhoAnswer
from claimkeeper.who.pending import find_pending
from claimkeeper.who.routes import find_routes
from claimkeeper.who.takoform import find_consumers, find_domains


async def ask(
    client: Client, name: str, *, is_queue: bool, namespace: str | None, home: str
) -> WhoAnswer:
    """`name` is canonical. `home` is the user's own namespace. Raises ClusterError."""
    home = namespace or home
    answer = WhoAnswer(name, is_queue, home if is_queue else namespace)
    inquiry = Inquiry(client, answer, home)
    await inquiry.read_settings()
    if inquiry.settings_hidden:
        answer.unseen.append("claimkeeper's settings")
    elif inquiry.settings is None:
        answer.notes.append("claimkeeper is not installed, so nothing keeps a name to one holder")
    if answer.namespace:
        with suppress(Forbidden):
            if await inquiry.read(f"/api/v1/namespaces/{home}") is None:
                raise ClusterError(f"namespace {home} does not exist; name another with -n")
    takoform = await client.find(f"/apis/{API_VERSION}") is not None
    # Only routes can have a wildcard or a single label.
    domains = takoform and re.fullmatch(PATTERN, name) is not None

    try:
        pending = await find_pending(inquiry, domains=domains)
    except UnreadableLedger as error:
        raise ClusterError(str(error)) from error
    if not is_queue:
        found = (await find_domains(inquiry) if domains else []) + await find_routes(inquiry)
    elif takoform:
        found = await find_consumers(inquiry)
    else:
        raise ClusterError(f"the cluster does not serve {API_VERSION}, so it has no queues")

    # A write may have committed since the ledgers were read, or change only a dead-letter queue.
    stored = {(one.kind, one.namespace, one.name) for one in found}
    pending = [one for one in pending if (one.kind, one.namespace, one.name) not in stored]
    if pending:  # The ledgers name what a dry run only hints at.
        found = [one for one in found if one.standing is not Relation.PENDING]
    answer.parties = found + pending
    return answer
