"""`claimkeeper conformance`."""

import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from claimkeeper.cli.options import Context, Kubeconfig, SingleTenant, TenantLabel
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL

_FAILED, _COULD_NOT_CHECK = 1, 2
_ERASE_LINE = "\r\x1b[K"


def conformance(
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option("--check", metavar="NAME", help="Run only this check. Repeatable."),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every step.")] = False,
    context: Context = None,
    tenant_label: TenantLabel = DEFAULT_TENANT_LABEL,
    single_tenant: SingleTenant = False,
    routes: Annotated[
        bool,
        typer.Option("--routes", "--strict-routes", help="Also check the route rule and claims."),
    ] = False,
    no_takoform: Annotated[
        bool, typer.Option("--no-takoform", help="Leave out the checks of domains and queues.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    allow_catch_all: Annotated[
        bool, typer.Option("--allow-catch-all", help="The install has routes.allowCatchAll.")
    ] = False,
) -> None:
    """Check from outside that a cluster enforces the rules.

    Works in namespaces of its own, and deletes them.

    Exits with 0 if all checks pass, 1 if one fails, and 2 if it could not check.
    """
    import asyncio

    from claimkeeper.conformance import report, runner
    from claimkeeper.conformance.report import Grade, Result
    from claimkeeper.conformance.workspace import Workspace
    from claimkeeper.kube.client import Client
    from claimkeeper.kube.connection import ClusterError

    names = _chosen(only or (), routes=routes, takoform=not no_takoform)
    results: list[Result] = []
    progress = _Progress()
    say = partial(progress.echo, err=True)

    def record(result: Result) -> None:
        results.append(result)
        progress.echo(report.describe(result, verbose=verbose))

    def save(why: str) -> None:
        """A check that did not run is an error, so that CI takes no partial run for a pass."""
        if junit:
            rest = [Result(name, Grade.ERROR, f"not run: {why}") for name in names[len(results) :]]
            try:
                junit.write_bytes(report.junit(results + rest))
            except OSError as error:
                _fail(f"cannot write {junit}: {error.strerror}; choose another --junit")

    async def run() -> None:
        async with await Client.from_environment(context, kubeconfig) as client:
            takoform = any(name in runner.TAKOFORM_CHECKS for name in names)
            workspace = Workspace(
                client,
                tenant_label,
                single_tenant,
                takoform=takoform,
                allow_catch_all=allow_catch_all,
            )
            await runner.run(workspace, names, record, say, progress.stage)

    # This finds a bad path before any work, and replaces an earlier run's results.
    save("the run did not finish")
    status, problem = 0, ""
    try:
        asyncio.run(run())
    except runner.Interrupted as interrupt:
        status, problem = 128 + interrupt.number, str(interrupt)
    except ClusterError as error:
        status, problem = _COULD_NOT_CHECK, str(error)

    if results:
        progress.echo(report.summary(results))
    if problem:
        say(f"error: {report.printable(problem)}")
    save(problem)
    grades = {result.grade for result in results}
    if not status and Grade.FAILED in grades:
        status = _FAILED
    elif not status and Grade.ERROR in grades:
        status = _COULD_NOT_CHECK
    raise typer.Exit(status)


def _chosen(only: Sequence[str], *, routes: bool, takoform: bool) -> list[str]:
    from claimkeeper.conformance.runner import ROUTE_CHECKS, TAKOFORM_CHECKS

    offered = [*(TAKOFORM_CHECKS if takoform else ()), *(ROUTE_CHECKS if routes else ())]
    if not offered:
        _fail("--no-takoform leaves nothing to check; add --routes")
    for name in only:
        if name in offered:
            continue
        if name in ROUTE_CHECKS:
            _fail(f"{name} checks the route rule; add --routes")
        if name in TAKOFORM_CHECKS:
            _fail(f"{name} checks domains or queues; leave out --no-takoform")
        _fail(f"no check is named {name!r}; choose from: {', '.join(offered)}")
    return [name for name in offered if not only or name in only]


def _fail(text: str) -> NoReturn:
    typer.echo(f"error: {text}", err=True)
    raise typer.Exit(_COULD_NOT_CHECK)


class _Progress:
    """A terminal gets one line that changes, and a log gets a line for each stage."""

    def __init__(self) -> None:
        self._showing = False

    def stage(self, text: str) -> None:
        if sys.stderr.isatty():
            # A line that wraps could not be erased.
            fitted = text[: shutil.get_terminal_size().columns - 1]
            typer.echo(_ERASE_LINE + fitted, err=True, nl=False)
            self._showing = True
        else:
            typer.echo(text, err=True)

    def echo(self, text: str, *, err: bool = False) -> None:
        """Writes a line that stays."""
        if self._showing:
            typer.echo(_ERASE_LINE, err=True, nl=False)
            self._showing = False
        typer.echo(text, err=err)
