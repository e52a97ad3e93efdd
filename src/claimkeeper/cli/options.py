"""The options that several commands share, and the frame of a run that reads manifests."""

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy

if TYPE_CHECKING:
    from claimkeeper.manifests.live.cluster import LiveCluster

_COULD_NOT_CHECK = 2

SingleTenant = Annotated[
    bool, typer.Option("--single-tenant", help="Treat the whole cluster as one tenant.")
]
Context = Annotated[
    str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig", metavar="FILE", help="Use this file, not KUBECONFIG or ~/.kube/config."
    ),
]

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", help="Files, folders, or - for standard input."),
]
WithCluster = Annotated[
    bool, typer.Option("--cluster", help="Lay the files, if any, over the cluster's objects.")
]
RemoteBases = Annotated[
    bool, typer.Option("--remote-bases", help="Let kustomize fetch what the input names.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        "--exclude", metavar="GLOB", help="Leave out matching files and folders. Repeatable."
    ),
]
ExemptNamespaces = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A namespace whose routes do not count, in place of kube-system. Repeatable.",
    ),
]
ExemptClasses = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="An Ingress class whose hosts do not count. Repeatable."),
]
Reservations = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOST=NS,NS", help="A hostname that only these namespaces may use. Repeatable."
    ),
]
AllowCatchAll = Annotated[
    bool | None,
    typer.Option(
        "--route-allow-catch-all/--no-route-allow-catch-all",
        help="Admit routes that can match any host.",
        show_default=False,
    ),
]
ExtraKinds = Annotated[
    list[str] | None,
    typer.Option(metavar="JSON", help="One entry of routes.extraKinds. Repeatable."),
]


def _label_key(value: str) -> str:
    try:
        return Tenancy(value).label
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


TenantLabel = Annotated[
    str,
    typer.Option(
        "--tenant-label",
        metavar="KEY",
        callback=_label_key,
        help="The Namespace label that names the tenant.",
    ),
]


def namespace_name(value: str | None) -> str | None:
    if value is not None:
        from claimkeeper.manifests.read.schema import is_namespace_name

        if not is_namespace_name(value):
            raise typer.BadParameter("write up to 63 lower-case letters, digits and inner hyphens")
    return value


DefaultNamespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        callback=namespace_name,
        help="The namespace of manifests that name none. Without files, the one to show.",
        show_default="default, or with --cluster the context's",
    ),
]


def given_tenancy(invocation: typer.Context, label: str, single: bool) -> Tenancy | None:
    """Naming the default label overrides an installed one too."""
    source = invocation.get_parameter_source("tenant_label")
    is_given = single or (source is not None and source.name != "DEFAULT")
    return Tenancy(label, single) if is_given else None


def given_rule(*lists: list[str] | None) -> RouteRule:
    exempt, classes, reserved, extra = (one or () for one in lists)
    try:
        return RouteRule.parse(exempt, reserved, extra_kinds=extra, exempt_classes=classes)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def require_input(
    paths: list[str] | None, cluster: bool, context: str | None, kubeconfig: Path | None
) -> None:
    if not paths and not cluster:
        raise typer.BadParameter("name a file, a folder or - for standard input, or use --cluster")
    if "" in (paths or ()):
        # An unset shell variable would otherwise mean the current folder.
        raise typer.BadParameter("a path is empty; write . for the current folder")
    for flag, value in (("--context", context), ("--kubeconfig", kubeconfig)):
        if value and not cluster:
            raise typer.BadParameter(f"{flag} has no effect without --cluster; add that")


def connected(
    cluster: bool, context: str | None, kubeconfig: Path | None
) -> AbstractContextManager["LiveCluster | None"]:
    if not cluster:
        return nullcontext()
    from claimkeeper.manifests.live.cluster import LiveCluster

    return LiveCluster(context, kubeconfig)


@contextmanager
def whole_run() -> Iterator[None]:
    """A crash exits with 2. Python's own 1 would mean that the manifests have an error."""
    # Reading makes millions of small values and no cycles, so the collector would search in vain.
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    except MemoryError:
        typer.echo("error: out of memory; check fewer files at once, or use --exclude", err=True)
        raise typer.Exit(_COULD_NOT_CHECK) from None
    except Exception:
        import traceback

        traceback.print_exc()
        typer.echo("error: claimkeeper failed, so nothing was checked; see above", err=True)
        raise typer.Exit(_COULD_NOT_CHECK) from None
    finally:
        gc.set_threshold(*usual)
