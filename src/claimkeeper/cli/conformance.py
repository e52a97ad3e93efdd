"""`claimkeeper conformance`, and its results as text and as JUnit XML."""

import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from claimkeeper.cli.options import Context, Kubeconfig, SingleTenant, TenantLabel
from claimkeeper.manifests.text.findings import printable
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL

if TYPE_CHECKING:
    from claimkeeper.conformance.runner import Result

_FAILED, _COULD_NOT_CHECK = 1, 2
_SUITE = "claimkeeper.conformance"
_WORDS = {"PASS": "passed", "FAIL": "failed", "ERROR": "without a verdict", "N/A": "not applicable"}
_ELEMENTS = {"FAIL": "failure", "ERROR": "error", "N/A": "skipped"}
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
        typer.Option(
            "--routes", "--strict-routes", help="Also check routes and claims: routes.mode=enforce."
        ),
    ] = False,
    no_takoform: Annotated[
        bool,
        typer.Option(
            "--no-takoform", help="Check no domains or queues: takoform.enabled=false or mode=warn."
        ),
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

    from claimkeeper.conformance import runner
    from claimkeeper.conformance.runner import Result
    from claimkeeper.conformance.workspace import Workspace
    from claimkeeper.kube.client import Client
    from claimkeeper.kube.connection import ClusterError

    names = _chosen(only or (), routes=routes, takoform=not no_takoform)
    takoform = any(name in runner.TAKOFORM_CHECKS for name in names)
    results: list[Result] = []

    def record(result: Result) -> None:
        results.append(result)
        _say(f"{result.grade:<6}{result.name} ({result.seconds:.1f} s)", err=False)
        for note in filter(None, (*(result.steps if verbose else ()), result.detail)):
            _say(f"      {note}", err=False)

    def save(why: str) -> None:
        """A check that did not run is an error, so that CI takes no partial run for a pass."""
        if junit:
            rest = [Result(name, "ERROR", f"not run: {why}") for name in names[len(results) :]]
            try:
                junit.write_bytes(_as_junit(results + rest))
            except OSError as error:
                _fail(f"cannot write {junit}: {error.strerror}; choose another --junit")

    async def run() -> None:
        async with await Client.from_environment(context, kubeconfig) as client:
            expected = {"takoform": takoform, "allow_catch_all": allow_catch_all}
            workspace = Workspace(client, tenant_label, single_tenant, **expected)
            await runner.run(workspace, names, record, _say, _show_stage)

    # This finds a bad path before any work, and replaces an earlier run's results.
    save("the run did not finish")
    status, problem = 0, ""
    try:
        asyncio.run(run())
    except runner.Interrupted as interrupt:
        status, problem = 128 + interrupt.number, str(interrupt)
    except ClusterError as error:
        status, problem = _COULD_NOT_CHECK, str(error)

    counts = Counter[str](result.grade for result in results)
    if results:
        _say(", ".join(f"{counts[one]} {_WORDS[one]}" for one in _WORDS if counts[one]), err=False)
    if problem:
        _say(f"error: {problem}")
    save(problem)
    if not status and counts["FAIL"]:
        status = _FAILED
    elif not status and counts["ERROR"]:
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


def _as_junit(results: Sequence["Result"]) -> bytes:
    from xml.etree.ElementTree import Element, SubElement, indent, tostring

    counts = Counter(result.grade for result in results)
    totals = {
        "name": _SUITE,
        "tests": str(len(results)),
        "failures": str(counts["FAIL"]),
        "errors": str(counts["ERROR"]),
        "skipped": str(counts["N/A"]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    suite = SubElement(root := Element("testsuites"), "testsuite", totals)
    for one in results:
        case = SubElement(suite, "testcase", classname=_SUITE, name=one.name)
        case.set("time", f"{one.seconds:.3f}")
        if element := _ELEMENTS.get(one.grade):
            SubElement(case, element, message=printable(one.detail)).text = printable(one.detail)
        SubElement(case, "system-out").text = "\n".join(map(printable, one.steps))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _show_stage(text: str) -> None:
    """A terminal gets one line that changes, and a log gets a line for each stage."""
    if sys.stderr.isatty():
        # A line that wraps could not be erased.
        fitted = text[: shutil.get_terminal_size().columns - 1]
        typer.echo(_ERASE_LINE + fitted, err=True, nl=False)
    else:
        _say(text)


def _say(text: str, *, err: bool = True) -> None:
    """Writes a line that stays. A server's words in it can neither add one nor steer a terminal."""
    if sys.stderr.isatty():
        typer.echo(_ERASE_LINE, err=True, nl=False)
    typer.echo(printable(text), err=err)


def _fail(text: str) -> NoReturn:
    _say(f"error: {text}")
    raise typer.Exit(_COULD_NOT_CHECK)
