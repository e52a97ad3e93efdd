"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from claimkeeper.rules.takoform.tenancy import Tenancy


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
