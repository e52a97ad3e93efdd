"""One run: the preflight, each check in turn, and the clean-up, however the run ends."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, NamedTuple

from claimkeeper.conformance import claims, routes, takoform
from claimkeeper.conformance.probe import Failed, NotApplicable, Probe
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.connection import ClusterError

_REMOVAL_SECONDS = 60
_POLL_SECONDS = 0.5

TAKOFORM_CHECKS: dict[str, Callable[[Probe], Awaitable[None]]] = {
    "custom-domain-hostname-canonicalized": takoform.canonicalized,
    "custom-domain-hostname-claim-unique": takoform.one_holder,
    "dead-letter-cycle-rejected": takoform.cycle_rejected,
    "custom-domain-hostname-claim-stops-at-the-tenant": takoform.stops_at_the_tenant,
    "custom-domain-u-label-refused": takoform.u_label_refused,
    "attachment-claim-decided-on-import": takoform.decided_on_import,
    "attachment-claim-revalidated-at-commit": takoform.revalidated_at_commit,
}
ROUTE_CHECKS: dict[str, Callable[[Probe], Awaitable[None]]] = {
    "route-hostname-belongs-to-one-namespace": routes.one_namespace,
    "route-claims-only-its-hostnames": routes.only_its_hostnames,
    "route-claim-revalidated-at-commit": routes.revalidated_at_commit,
    "route-wildcard-covers-names-beneath": routes.wildcards,
    "route-catch-all-refused": routes.catch_alls,
    "route-nested-names-revalidated-at-commit": routes.nested_at_commit,
    "route-public-suffix-refused": routes.public_suffixes,
    "hostname-claim-kept-shared-and-revoked": claims.shared_and_revoked,
    "hostname-claim-ready-while-in-force": claims.ready_while_in_force,
    "hostname-claim-zone-is-first-come": claims.first_come_in_a_zone,
    "hostname-claim-shared-only-by-consent": claims.by_consent,
    "hostname-claim-lends-only-its-paths": claims.lent_paths,
    "hostname-claim-offers-own-name-only": claims.own_name_only,
}


Grade = Literal["PASS", "FAIL", "ERROR", "N/A"]


class Result(NamedTuple):
    name: str
    grade: Grade
    detail: str = ""
    # The steps that held, in order.
    steps: Sequence[str] = ()
    seconds: float = 0.0


class Interrupted(Exception):
    """A signal ended the run, and its namespaces are deleted."""

    def __init__(self, number: signal.Signals) -> None:
        super().__init__(f"interrupted by {number.name}")
        self.number = number


async def run(
    workspace: Workspace,
    names: Sequence[str],
    record: Callable[[Result], None],
    say: Callable[[str], None],
    stage: Callable[[str], None],
) -> None:
    """Calls `stage` as each check begins, and `record` as it ends.

    Raises ClusterError if it cannot start or clean up.
    """

    async def check_all() -> None:
        first_of_routes = next((name for name in names if name in ROUTE_CHECKS), None)
        await workspace.preflight(routes=bool(first_of_routes))
        say(f"Checking {workspace.client.configuration.host} (run {workspace.id})")
        if first_of_routes:
            say(f"Kinds of route: {', '.join(kind.name for kind in workspace.route_kinds)}")
        for number, name in enumerate(names, 1):
            if name == first_of_routes:
                await routes.prepare(workspace)
            stage(f"[{number}/{len(names)}] {name}")
            record(await check(name, workspace))
        stage("Deleting the run's namespaces")

    checking = asyncio.create_task(check_all())
    received: list[signal.Signals] = []

    def interrupt(number: signal.Signals) -> None:
        # Only the checks are cancelled, so no signal keeps a namespace from being deleted.
        received.append(number)
        checking.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
    try:
        await checking
    except asyncio.CancelledError:
        if not received:
            raise
        say("Interrupted; deleting the run's namespaces")
        raise Interrupted(received[0]) from None
    finally:
        signals, give_up = len(received), time.monotonic() + _REMOVAL_SECONDS
        await workspace.delete()
        while left := await workspace.remaining():
            if len(received) > signals or time.monotonic() > give_up:
                say(f"warning: deleted, but still terminating: {', '.join(left)}")
                break
            await asyncio.sleep(_POLL_SECONDS)


async def check(name: str, workspace: Workspace) -> Result:
    began, steps = time.monotonic(), list[str]()

    def result(grade: Grade, detail: object = "") -> Result:
        return Result(name, grade, str(detail), steps, time.monotonic() - began)

    try:
        await (TAKOFORM_CHECKS | ROUTE_CHECKS)[name](
            Probe(workspace, await workspace.pair(), steps)
        )
    except Failed as failure:
        return result("FAIL", failure)
    except NotApplicable as reason:
        return result("N/A", reason)
    except ClusterError as error:
        remedy = "check the API server and claimkeeper's pods, and run again"
        return result("ERROR", f"no verdict: {error}; {remedy}")
    return result("PASS")
