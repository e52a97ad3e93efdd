"""`claimkeeper who`."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from claimkeeper.cli.options import Context, Kubeconfig
from claimkeeper.rules.takoform.hostnames import MAX_LENGTH, InvalidHostname
from claimkeeper.rules.takoform.tenancy import NAME_PATTERN, NAMESPACE_PATTERN
from claimkeeper.rules.wording import quoted

_QUEUE = "queue/"
_COULD_NOT_TELL = 2


class WhoFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def who(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A hostname in any spelling, or queue/NAME.")
    ],
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="The queue's namespace, or the namespace that wants the hostname.",
        ),
    ] = None,
    output: Annotated[
        WhoFormat, typer.Option("--output", "-o", help="The form of the answer.")
    ] = WhoFormat.TEXT,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show who holds a hostname or a queue.

    Exits with 0 if it is held, reserved or being asked for, 1 if it is free, and 2 if it could not
    tell.
    """
    is_queue = name.startswith(_QUEUE)
    subject = _queue(name.removeprefix(_QUEUE)) if is_queue else canonical(name)
    if namespace is not None and not _is_name(NAMESPACE_PATTERN, namespace, 63):
        raise typer.BadParameter(
            f"{quoted(namespace)} is not a namespace's name; write one such as shop"
        )

    import asyncio
    import traceback

    from claimkeeper.kube.client import Client
    from claimkeeper.kube.connection import ClusterError
    from claimkeeper.who.answer import WhoAnswer, as_json, exit_code, text
    from claimkeeper.who.question import ask

    async def run() -> WhoAnswer:
        async with await Client.from_environment(context, kubeconfig) as client:
            home = client.namespace or "default"
            return await ask(client, subject, is_queue=is_queue, namespace=namespace, home=home)

    try:
        answer = asyncio.run(run())
    except ClusterError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(_COULD_NOT_TELL) from None
    except Exception:  # Python would exit with 1, which here means that the name is free.
        traceback.print_exc()
        raise typer.Exit(_COULD_NOT_TELL) from None
    typer.echo(as_json(answer) if output is WhoFormat.JSON else text(answer))
    raise typer.Exit(exit_code(answer))


def canonical(spelling: str) -> str:
    """The canonical form. Unlike a domain, a route may have a wildcard or a single label."""
    from claimkeeper.manifests.read.spelling import intended

    if spelling == "*":
        return spelling
    wildcard = "*." if spelling.startswith("*.") else ""
    rest = spelling.removeprefix(wildcard)
    plain = rest.lower().removesuffix(".")
    if rest.isascii() and _is_name(NAME_PATTERN, plain, MAX_LENGTH - len(wildcard)):
        return wildcard + plain
    try:
        return wildcard + intended(rest)
    except InvalidHostname as error:
        hint = f" (for a queue, write {_QUEUE}NAME)" if "/" in rest and "." not in rest else ""
        raise typer.BadParameter(f"{error}{hint}") from None


def _queue(name: str) -> str:
    if not _is_name(NAME_PATTERN, name, MAX_LENGTH):
        raise typer.BadParameter(
            f"{quoted(name)} is not a queue's name; write {_QUEUE}orders, with -n NAMESPACE"
        )
    return name


def _is_name(pattern: str, text: str, limit: int) -> bool:
    return len(text) <= limit and re.fullmatch(pattern, text) is not None
