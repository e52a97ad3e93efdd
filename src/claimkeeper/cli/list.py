"""`claimkeeper list`."""

from enum import StrEnum
from typing import Annotated

import typer

from claimkeeper.cli import options
from claimkeeper.cli.who import canonical
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL


class ListFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def list_names(
    invocation: typer.Context,
    paths: options.Paths = None,
    cluster: options.WithCluster = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            callback=options.namespace_name,
            help="Only this namespace's names. Manifests that name none are in it.",
        ),
    ] = None,
    zone: Annotated[
        str | None, typer.Option(metavar="DOMAIN", help="Only this name and those beneath it.")
    ] = None,
    conflicts: Annotated[bool, typer.Option("--conflicts", help="Only disputed names.")] = False,
    unused: Annotated[
        bool, typer.Option("--unused", help="Only claimed names that no route uses.")
    ] = False,
    output: Annotated[
        ListFormat, typer.Option("--output", "--format", "-o", help="The form of the list.")
    ] = ListFormat.TABLE,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    exclude: options.Exclude = None,
    remote_bases: options.RemoteBases = False,
    tenant_label: options.TenantLabel = DEFAULT_TENANT_LABEL,
    single_tenant: options.SingleTenant = False,
    route_exempt_namespace: options.ExemptNamespaces = None,
    route_exempt_ingress_class: options.ExemptClasses = None,
    route_reserved: options.Reservations = None,
    route_allow_catch_all: options.AllowCatchAll = None,
    route_extra_kind: options.ExtraKinds = None,
) -> None:
    """List every hostname, and who has it.

    Without paths, it reads the cluster. Exits with 0, even for a conflict, or with 2 if something
    could not be read or is hidden from you.
    """
    cluster = cluster or not paths
    options.require_input(paths, cluster, context, kubeconfig)
    domain = None if zone is None else canonical(zone).removeprefix("*.")
    tenancy = options.given_tenancy(invocation, tenant_label, single_tenant)
    given = options.given_rule(
        route_exempt_namespace, route_exempt_ingress_class, route_reserved, route_extra_kind
    )

    with options.whole_run(), options.connected(cluster, context, kubeconfig) as live:
        from claimkeeper.cli import report
        from claimkeeper.cli.check_settings import Flags, gather
        from claimkeeper.manifests.judge.inventory import RouteCount
        from claimkeeper.manifests.read.records import NAMESPACE
        from claimkeeper.manifests.text.findings import Rule, Severity, printable
        from claimkeeper.who import register

        flags = Flags(tenancy, None, True, given, route_allow_catch_all)
        inventory, _ = gather(
            flags, live, paths or (), namespace, exclude or (), fetch=remote_bases
        )
        if live:
            live.lay_under(inventory, (NAMESPACE, Kind.DOMAIN))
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
    raise typer.Exit(report.UNCHECKED if faults or left_out else report.CLEAN)
