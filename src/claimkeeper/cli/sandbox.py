"""`claimkeeper sandbox`."""

import importlib.util
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer


def sandbox(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="Run this against the sandbox, then stop."),
    ] = None,
    directory: Annotated[
        Path | None,
        typer.Option(
            "--dir", metavar="FOLDER", help="Keep the kubeconfig, pid files and logs here."
        ),
    ] = None,
    replicas: Annotated[
        int, typer.Option(min=1, max=9, metavar="N", help="How many replicas to run.")
    ] = 2,
    kubernetes: Annotated[
        str, typer.Option(metavar="VERSION", help="The Kubernetes release.")
    ] = "1.34",
    helm: Annotated[str, typer.Option(metavar="VERSION", help="The Helm release.")] = "4",
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A chart value, as for Helm. Repeatable."),
    ] = None,
) -> None:
    """Run a local control plane with the chart installed."""
    if sys.platform != "linux":
        _fail("the sandbox runs on Linux only; elsewhere, use `make kind`")
    if importlib.util.find_spec("rattler") is None:
        _fail("the sandbox needs its extra; in a clone, run: pip install '.[sandbox]'")

    import tempfile

    from claimkeeper.sandbox import SandboxError
    from claimkeeper.sandbox.cluster import Sandbox

    # SIGTERM takes the same way out as Ctrl-C. A shell's background job starts with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    status = 0
    try:
        with (
            tempfile.TemporaryDirectory(prefix="claimkeeper-") as scratch,
            Sandbox(directory or Path(scratch), kubernetes=kubernetes, helm=helm, say=_say) as box,
        ):
            box.install(f"replicas={replicas}", *values or ())
            box.announce()
            if command:
                status = 130
                status = _run(command, box.environment())
            else:
                _say("Ready. Ctrl-C stops it. In another terminal:")
                kubeconfig, tools = (shlex.quote(str(one)) for one in (box.kubeconfig, box.tools))
                _say(f'  export KUBECONFIG={kubeconfig} PATH={tools}:"$PATH"')
                box.wait()
    except KeyboardInterrupt:
        pass
    except SandboxError as error:
        _fail(str(error))
    raise typer.Exit(status)


def _run(command: list[str], environment: dict[str, str]) -> int:
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        _say(f"error: cannot run {command[0]}: {error.strerror}")
        return 127
    try:
        status = process.wait()
    except KeyboardInterrupt:
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
        raise
    return status if status >= 0 else 128 - status


def _interrupt(*_: object) -> NoReturn:
    # Only once, so that a second signal does not cut the clean-up short.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _say(text: str) -> None:
    typer.echo(text, err=True)


def _fail(text: str) -> NoReturn:
    _say(f"error: {text}")
    raise typer.Exit(1)
