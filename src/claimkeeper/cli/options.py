"""The options that several commands share, and the frame in which those commands run."""

import gc
import inspect
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, NAMESPACE_PATTERN, Tenancy
from claimkeeper.rules.wording import quoted

COULD_NOT_TELL = 2


def _label_key(value: str) -> str:
    try:
        return Tenancy(value).label
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _namespace_name(value: str | None) -> str | None:
    if value is not None and (len(value) > 63 or not re.fullmatch(NAMESPACE_PATTERN, value)):
        message = f"{quoted(value)} is not a namespace's name; write one such as shop"
        raise typer.BadParameter(message)
    return value


def namespace(meaning: str) -> Any:
    return Option("--namespace", "-n", metavar="NAME", callback=_namespace_name, help=meaning)


def output(of: str) -> Any:
    return Option("--output", "--format", "-o", help=f"The form of the {of}.")


Context = Annotated[str | None, Option(metavar="NAME", help="The kubeconfig context to use.")]
Kubeconfig = Annotated[
    Path | None, Option(metavar="FILE", help="Use this file, not KUBECONFIG or ~/.kube/config.")
]
SingleTenant = Annotated[
    bool, Option("--single-tenant", help="Treat the whole cluster as one tenant.")
]
TenantLabel = Annotated[
    str,
    Option(metavar="KEY", callback=_label_key, help="The Namespace label that names the tenant."),
]


@dataclass
class Inputs:
    """What `check`, `graph` and `list` read."""

    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Files, folders, or - for standard input."),
    ] = None
    cluster: Annotated[
        bool, Option("--cluster", help="Lay the files, if any, over the cluster's objects.")
    ] = False
    context: Context = None
    kubeconfig: Kubeconfig = None
    exclude: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Leave out matching files and folders. Repeatable."),
    ] = None
    remote_bases: Annotated[
        bool, Option("--remote-bases", help="Let kustomize fetch what the input names.")
    ] = False

    def validate(self) -> None:
        if not self.paths and not self.cluster:
            raise typer.BadParameter(
                "name a file, a folder or - for standard input, or use --cluster"
            )
        if "" in (self.paths or ()):
            # An unset shell variable would otherwise mean the current folder.
            raise typer.BadParameter("a path is empty; write . for the current folder")
        for flag, value in (("--context", self.context), ("--kubeconfig", self.kubeconfig)):
            if value and not self.cluster:
                raise typer.BadParameter(f"{flag} has no effect without --cluster; add that")


@dataclass
class Overrides:
    """The settings that `check` and `list` take in place of the installed ones."""

    invocation: typer.Context
    tenant_label: TenantLabel = DEFAULT_TENANT_LABEL
    single_tenant: SingleTenant = False
    route_exempt_namespace: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Its routes are never refused. Replaces kube-system. Repeatable."
        ),
    ] = None
    route_exempt_ingress_class: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An Ingress class whose hosts do not count. Repeatable."),
    ] = None
    route_reserved: Annotated[
        list[str] | None,
        Option(metavar="HOST=NS,NS", help="Only these may use the hostname. Repeatable."),
    ] = None
    route_allow_catch_all: Annotated[
        bool | None, Option(help="Admit routes that can match any host.")
    ] = None
    route_extra_kind: Annotated[
        list[str] | None, Option(metavar="JSON", help="One entry of routes.extraKinds. Repeatable.")
    ] = None

    def tenancy(self) -> Tenancy | None:
        """Naming the default label overrides an installed one too."""
        source = self.invocation.get_parameter_source("tenant_label")
        is_given = self.single_tenant or (source is not None and source.name != "DEFAULT")
        return Tenancy(self.tenant_label, self.single_tenant) if is_given else None

    def route_rule(self) -> RouteRule:
        """Empty where no flag is given."""
        try:
            return RouteRule.parse(
                self.route_exempt_namespace or (),
                self.route_reserved or (),
                allow_catch_all=bool(self.route_allow_catch_all),
                extra_kinds=self.route_extra_kind or (),
                exempt_classes=self.route_exempt_ingress_class or (),
            )
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None


def command(run: Callable[..., int]) -> Callable[..., None]:
    """For typer: each field of a dataclass parameter is an option, and the result the exit code.

    A crash exits with 2. Python's own 1 would mean that a manifest has an error, or a name is free.
    """
    own = inspect.signature(run).parameters
    groups = {
        name: inspect.signature(one.annotation).parameters
        for name, one in own.items()
        if isinstance(one.annotation, type) and is_dataclass(one.annotation)
    }

    @wraps(run)
    def framed(**flags: Any) -> None:
        for name, members in groups.items():
            flags[name] = own[name].annotation(**{one: flags.pop(one) for one in members})
        # Reading makes millions of small values and no cycles, so collecting would be in vain.
        usual, code = gc.get_threshold(), COULD_NOT_TELL
        gc.set_threshold(100_000)
        try:
            code = run(**flags)
        except (typer.BadParameter, BrokenPipeError):
            raise
        except MemoryError:
            typer.echo(
                "error: out of memory; check fewer files at once, or use --exclude", err=True
            )
        except Exception:
            traceback.print_exc()
            typer.echo("error: claimkeeper failed, so nothing was checked; see above", err=True)
        finally:
            gc.set_threshold(*usual)
        raise typer.Exit(code)

    spread = (one for name in own for one in groups.get(name, {name: own[name]}).values())
    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in spread]
    framed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return framed
