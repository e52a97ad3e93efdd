"""The `claimkeeper` command, `serve`, and help: plain text, in the words of the command line."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from claimkeeper import __version__
from claimkeeper.cli.check import check, graph
from claimkeeper.cli.conformance import conformance
from claimkeeper.cli.sandbox import sandbox
from claimkeeper.cli.who import list_names, who
from claimkeeper.cluster.settings import Settings, as_flags

# What typer shows for a value that has no metavar, such as <int range> or <list[str]>.
_PYTHON_TYPE = re.compile(r" <(?:list\[)?(str|int|float|path)\]?(?: range)?>$")
_PLACEHOLDERS = {"str": " TEXT", "int": " N", "float": " N", "path": " PATH"}


@as_flags
def serve(settings: Settings) -> None:
    """Run the webhooks and the status controller."""
    import gc
    import logging

    # Imports make little garbage, and looking for it would add a tenth to their time.
    gc.disable()

    import uvloop

    from claimkeeper.kube.connection import ClusterError
    from claimkeeper.webhook import logs, replica

    gc.enable()
    logs.configure(settings.log_level)
    try:
        uvloop.run(replica.serve(settings))
    except Exception as error:
        expected = isinstance(error, ClusterError)
        logging.getLogger(__name__).error("stopped: %s", error, exc_info=not expected)
        raise typer.Exit(1) from None


class Group(TyperGroup):
    def make_context(self, info_name: str | None, *arguments: Any, **options: Any) -> Any:
        """kubectl runs its plugin as `kubectl-claimkeeper`, but help shows what the user types."""
        typed = info_name and info_name.replace("kubectl-", "kubectl ", 1)
        return super().make_context(typed, *arguments, **options)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usage, text = record
                if parameter.param_type_name == "argument":
                    title, usage = "Arguments", _PYTHON_TYPE.sub("", usage)
                else:
                    title, usage = "Options", _PYTHON_TYPE.sub(lambda m: _PLACEHOLDERS[m[1]], usage)
                sections.setdefault(title, []).append((usage, text))
        for title in sorted(sections):
            with formatter.section(title):
                formatter.write_dl(sections[title])


app = typer.Typer(
    cls=Group,
    help="Keeps each hostname and queue to one holder in a Kubernetes cluster.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Plain text, since the boxed layout cuts long defaults and gives every switch a type.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (check, graph, who, list_names, serve, sandbox, conformance):
    app.command("list" if command is list_names else None, cls=Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"claimkeeper {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Holds the options that come before a command."""
