"""`claimkeeper who` and `claimkeeper list`. Each imports its work late, to keep help quick."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from claimkeeper.cli import options
from claimkeeper.cli.options import Inputs, Overrides
from claimkeeper.rules.takoform.hostnames import MAX_LENGTH, InvalidHostname
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import NAME_PATTERN
from claimkeeper.rules.wording import quoted

_QUEUE = "queue/"


class WhoFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class ListFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


@options.command
def who(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A hostname in any spelling, or queue/NAME.")
    ],
    namespace: Annotated[
        str | None, options.namespace("The queue's namespace, or the one that wants the hostname.")
    ] = None,
    output: Annotated[WhoFormat, options.output("answer")] = WhoFormat.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> int:
    """Show who holds a hostname or a queue.

    Exits with 0 if it is held, reserved or being asked for, 1 if it is free, and 2 if it could not
    tell.
    """
    is_queue = name.startswith(_QUEUE)
    subject = name.removeprefix(_QUEUE) if is_queue else _canonical(name)
    if is_queue and not _is_name(subject):
        raise typer.BadParameter(
            f"{quoted(subject)} is not a queue's name; write {_QUEUE}orders, with -n NAMESPACE"
        )

    import asyncio

    from claimkeeper.kube.client import Client
    from claimkeeper.kube.connection import ClusterError
    from claimkeeper.who.answer import EXIT_CODES, WhoAnswer, as_json, text
    from claimkeeper.who.question import ask

    async def run() -> WhoAnswer:
        async with await Client.from_environment(context, kubeconfig) as client:
            return await ask(client, subject, namespace, is_queue=is_queue)

    try:
        answer = asyncio.run(run())
    except ClusterError as error:
        typer.echo(f"error: {error}", err=True)
        return options.COULD_NOT_TELL
    typer.echo(as_json(answer) if output is WhoFormat.JSON else text(answer))
    return EXIT_CODES.get(answer.state, 0)


@options.command
def list_names(
    *,
    inputs: Inputs,
    namespace: Annotated[
        str | None,
        options.namespace("Only this namespace's names. Manifests that name none are in it."),
    ] = None,
    zone: Annotated[
        str | None, typer.Option(metavar="DOMAIN", help="Only this name and those beneath it.")
    ] = None,
    conflicts: Annotated[bool, typer.Option("--conflicts", help="Only disputed names.")] = False,
    unused: Annotated[
        bool, typer.Option("--unused", help="Only claimed names that no route uses.")
    ] = False,
    output: Annotated[ListFormat, options.output("list")] = ListFormat.TABLE,
    flags: Overrides,
) -> int:
    """List every hostname, and who has it.

    Without paths, it reads the cluster. Exits with 0, even for a conflict, or with 2 if something
    could not be read or is hidden from you.
    """
    from claimkeeper.cli import gather, report
    from claimkeeper.manifests.judge.inventory import RouteCount
    from claimkeeper.manifests.text.findings import Rule, Severity, printable
    from claimkeeper.who import register

    domain = None if zone is None else _canonical(zone).removeprefix("*.")
    inputs.cluster |= not inputs.paths
    inventory = gather.for_judging(inputs, namespace, flags, [Kind.DOMAIN], notes_settings=False)
    assert inventory.route_rule
    rows = [
        row
        for row in register.rows_of(inventory, inventory.route_rule)
        if (row.conflicts or not conflicts) and (row.is_unused or not unused)
        if (not namespace or row.concerns(namespace)) and (not domain or row.is_in(domain))
    ]
    # An object with a faulty field may be missing from the list.
    faults = [
        one
        for one in inventory.findings
        if one.severity is Severity.UNCHECKED or (one.rule is Rule.SCHEMA and one.place.file)
    ]
    routes = RouteCount(inventory)
    left_out = list(routes.lines()) if routes.unjudged else []
    if output is ListFormat.JSON:
        unseen = [f"{one.place}: {one.message}" for one in faults]
        typer.echo(register.as_json(rows, unseen + left_out))
    elif rows or not faults:
        typer.echo((register.as_csv if output is ListFormat.CSV else register.as_table)(rows))
    report.aside(faults, inventory)
    for line in left_out:
        typer.echo(printable(line), err=True)
    return report.UNCHECKED if faults or left_out else report.CLEAN


def _canonical(spelling: str) -> str:
    """The canonical form. Unlike a domain, a route may have a wildcard or a single label."""
    from claimkeeper.manifests.read.asking import intended

    if spelling == "*":
        return spelling
    wildcard = "*." if spelling.startswith("*.") else ""
    rest = spelling.removeprefix(wildcard)
    plain = rest.lower().removesuffix(".")
    if rest.isascii() and _is_name(plain, MAX_LENGTH - len(wildcard)):
        return wildcard + plain
    try:
        return wildcard + intended(rest)
    except InvalidHostname as error:
        hint = f" (for a queue, write {_QUEUE}NAME)" if "/" in rest and "." not in rest else ""
        raise typer.BadParameter(f"{error}{hint}") from None


def _is_name(text: str, limit: int = MAX_LENGTH) -> bool:
    return len(text) <= limit and re.fullmatch(NAME_PATTERN, text) is not None
