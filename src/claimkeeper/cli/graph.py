"""`claimkeeper graph`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from claimkeeper.cli import options
from claimkeeper.cli.options import Context, Kubeconfig
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy

if TYPE_CHECKING:
    from claimkeeper.manifests.judge.inventory import Inventory

_KINDS = (Kind.QUEUE, Kind.CONSUMER)


class GraphFormat(StrEnum):
    TREE = "tree"
    MERMAID = "mermaid"
    DOT = "dot"


def graph(
    paths: options.Paths = None,
    cluster: options.WithCluster = False,
    context: Context = None,
    namespace: options.DefaultNamespace = None,
    exclude: options.Exclude = None,
    output: Annotated[
        GraphFormat, typer.Option("--output", "--format", "-o", help="The form of the drawing.")
    ] = GraphFormat.TREE,
    kubeconfig: Kubeconfig = None,
    remote_bases: options.RemoteBases = False,
) -> None:
    """Draw where failed messages go.

    With --cluster, --namespace also narrows the drawing to that namespace and those of the files.
    Exits with 0, even for a cycle, or with 2 if something could not be read.
    """
    options.require_input(paths, cluster, context, kubeconfig)

    with options.whole_run(), options.connected(cluster, context, kubeconfig) as live:
        from claimkeeper.manifests.judge.inventory import Inventory
        from claimkeeper.manifests.read.schema import is_namespace_name

        inventory = Inventory(Tenancy())
        home = namespace or (live.namespace if live else "default")
        inventory.read(paths or (), home, exclude or (), fetch=remote_bases)
        if live:
            used = {one.namespace for each in inventory.each_environment() for one in each.records}
            only = {namespace, *filter(is_namespace_name, used)} if namespace else set()
            live.lay_under(inventory, _KINDS, only)
        code = _show(inventory, output)
    raise typer.Exit(code)


def _show(inventory: "Inventory", output: GraphFormat) -> int:
    from claimkeeper.cli import report
    from claimkeeper.manifests.judge import drawing
    from claimkeeper.manifests.text.findings import Severity

    found = drawing.graph_of(inventory)
    incomplete = report.exit_code(inventory) == report.UNCHECKED
    draw = {
        GraphFormat.TREE: drawing.tree,
        GraphFormat.MERMAID: drawing.mermaid,
        GraphFormat.DOT: drawing.dot,
    }
    if found or not incomplete:
        typer.echo("\n".join(draw[output](found)))
    # A faulty queue or consumer may be drawn otherwise than its author means.
    findings = (one for each in (inventory, *inventory.each_environment()) for one in each.findings)
    shown = (
        one
        for one in dict.fromkeys(findings)
        if one.severity is Severity.UNCHECKED or one.about is None or one.about.kind in _KINDS
    )
    report.aside(shown, inventory)
    return report.UNCHECKED if incomplete else 0
