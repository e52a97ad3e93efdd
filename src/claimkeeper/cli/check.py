"""`claimkeeper check`."""

from enum import StrEnum
from typing import Annotated

import typer

from claimkeeper.cli import options
from claimkeeper.cli.options import Context, Kubeconfig, SingleTenant, TenantLabel
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


def check(
    invocation: typer.Context,
    paths: options.Paths = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Rewrite hostnames in place, in canonical form.")
    ] = False,
    cluster: options.WithCluster = False,
    context: Context = None,
    namespace: options.DefaultNamespace = None,
    exclude: options.Exclude = None,
    output: Annotated[
        CheckFormat, typer.Option("--output", "--format", "-o", help="The form of the report.")
    ] = CheckFormat.TEXT,
    tenant_label: TenantLabel = DEFAULT_TENANT_LABEL,
    single_tenant: SingleTenant = False,
    kubeconfig: Kubeconfig = None,
    strict_references: Annotated[
        bool | None,
        typer.Option(
            "--strict-references/--no-strict-references",
            help="Make it an error to add a reference to a missing worker or queue.",
            show_default=False,
        ),
    ] = None,
    routes: Annotated[
        bool,
        typer.Option(
            "--routes/--no-routes",
            "--strict-routes",
            help="Judge routes and claims, as is the default.",
            show_default=False,
        ),
    ] = True,
    allow_unjudged: Annotated[
        bool,
        typer.Option("--allow-unjudged", help="Do not exit with 2 for a route that is not judged."),
    ] = False,
    remote_bases: options.RemoteBases = False,
    route_exempt_namespace: options.ExemptNamespaces = None,
    route_exempt_ingress_class: options.ExemptClasses = None,
    route_reserved: options.Reservations = None,
    no_strict_routes: Annotated[bool, typer.Option("--no-strict-routes", hidden=True)] = False,
    route_allow_catch_all: options.AllowCatchAll = None,
    route_extra_kind: options.ExtraKinds = None,
    suggest_claims: Annotated[
        bool,
        typer.Option(
            "--suggest-claims",
            help="Print a plan: the claims and annotations that describe the cluster's routes.",
        ),
    ] = False,
) -> None:
    """Judge manifests by the webhook's rules.

    With --cluster, the installed settings apply unless a flag overrides them. Exits with 0 if there
    is no error, 1 if there is one, and 2 if something, such as a route, could not be judged.
    """
    options.require_input(paths, cluster, context, kubeconfig)
    if fix and (not paths or "-" in paths):
        raise typer.BadParameter("--fix rewrites files; name files or folders, and not -")
    if no_strict_routes:
        raise typer.BadParameter(
            "--no-strict-routes is gone, since the one route rule always judges wildcards and "
            "catch-alls; remove the flag, and add --route-allow-catch-all to admit catch-alls"
        )
    if suggest_claims and (paths or namespace or output is not CheckFormat.TEXT):
        raise typer.BadParameter(
            "--suggest-claims prints YAML for the whole cluster; use it with --cluster, and "
            "without paths, -n or -o"
        )
    routes = routes or suggest_claims
    route_options = route_exempt_namespace, route_reserved, route_allow_catch_all, route_extra_kind
    if (any(route_options) or route_exempt_ingress_class) and not routes:
        raise typer.BadParameter("the --route- options have no effect with --no-routes; remove it")
    given = options.given_rule(
        route_exempt_namespace, route_exempt_ingress_class, route_reserved, route_extra_kind
    )
    tenancy = options.given_tenancy(invocation, tenant_label, single_tenant)

    with options.whole_run(), options.connected(cluster, context, kubeconfig) as live:
        from claimkeeper.cli import plan, report
        from claimkeeper.cli.check_settings import Flags, gather
        from claimkeeper.manifests.judge.judging import judge

        flags = Flags(tenancy, strict_references, routes, given, route_allow_catch_all)
        inventory, used = gather(
            flags, live, paths or (), namespace, exclude or (), fix=fix, fetch=remote_bases
        )
        inventory.for_plan = suggest_claims
        if live:
            if live.reached:
                inventory.notes.append(used)
            live.lay_under(inventory)
        if suggest_claims and inventory.route_rule:
            code = plan.show(inventory, inventory.route_rule)
        else:
            judge(inventory)
            write = {
                CheckFormat.TEXT: report.text,
                CheckFormat.JSON: report.as_json,
                CheckFormat.GITHUB: report.github,
            }
            typer.echo("\n".join(write[output](inventory)))
            code = report.exit_code(inventory, allow_unjudged=allow_unjudged)
    raise typer.Exit(code)
