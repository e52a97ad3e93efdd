"""`claimkeeper check`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from claimkeeper.cli import options
from claimkeeper.cli.options import Context, Kubeconfig, SingleTenant, TenantLabel
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL, Tenancy

if TYPE_CHECKING:
    from claimkeeper.manifests.judge.inventory import Inventory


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
        typer.Option("--routes/--no-routes", "--strict-routes", help="Judge routes and claims."),
    ] = True,
    allow_unjudged: Annotated[
        bool,
        typer.Option("--allow-unjudged", help="Do not exit with 2 for a route that is not judged."),
    ] = False,
    remote_bases: options.RemoteBases = False,
    route_exempt_namespace: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A namespace whose routes do not count, in place of kube-system. Repeatable.",
        ),
    ] = None,
    route_exempt_ingress_class: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="An Ingress class whose hosts do not count. Repeatable."),
    ] = None,
    route_reserved: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST=NS,NS", help="A hostname that only these namespaces may use. Repeatable."
        ),
    ] = None,
    no_strict_routes: Annotated[bool, typer.Option("--no-strict-routes", hidden=True)] = False,
    route_allow_catch_all: Annotated[
        bool | None,
        typer.Option(
            "--route-allow-catch-all/--no-route-allow-catch-all",
            help="Admit routes that can match any host.",
            show_default=False,
        ),
    ] = None,
    route_extra_kind: Annotated[
        list[str] | None,
        typer.Option(metavar="JSON", help="One entry of routes.extraKinds. Repeatable."),
    ] = None,
    suggest_claims: Annotated[
        bool,
        typer.Option(
            "--suggest-claims",
            help="Print the ClusterHostnameClaims that would make the cluster's routes legal.",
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
    try:
        given = RouteRule.parse(
            route_exempt_namespace or (),
            route_reserved or (),
            extra_kinds=route_extra_kind or (),
            exempt_classes=route_exempt_ingress_class or (),
        )
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    tenancy = Tenancy(tenant_label, single_tenant)
    # Naming the default label overrides an installed one too.
    source = invocation.get_parameter_source("tenant_label")
    tenancy_given = tenancy != Tenancy() or (source is not None and source.name != "DEFAULT")

    with options.whole_run(), options.connected(cluster, context, kubeconfig) as live:
        from claimkeeper.cli import report
        from claimkeeper.cli.check_settings import Flags, configured
        from claimkeeper.manifests.judge.judging import judge

        flags = Flags(
            tenancy if tenancy_given else None,
            strict_references,
            routes,
            given,
            route_allow_catch_all,
        )
        home = namespace
        if live:
            live.read_settings(home := namespace or live.namespace)
            inventory, used = configured(flags, live.install, live.evident)
        else:
            inventory, used = configured(flags, None, None)
        inventory.read(paths or (), home, exclude or (), fix=fix, fetch=remote_bases)
        if live:
            inventory.only = None if paths else namespace
            if live.reached:
                inventory.notes.append(used)
            live.lay_under(inventory)
        if suggest_claims:
            code = _suggest(inventory)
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


def _suggest(inventory: "Inventory") -> int:
    """Only the YAML goes to standard output. Claims made from half a cluster would be wrong."""
    from claimkeeper.cli import report
    from claimkeeper.manifests.judge.suggestions import as_yaml, suggest
    from claimkeeper.manifests.read.records import NAMESPACE
    from claimkeeper.manifests.text.findings import Rule, printable, some_of

    rule = inventory.route_rule
    assert rule
    for note in inventory.notes:
        typer.echo(f"note: {printable(note)}", err=True)
    if inventory.unlisted & {NAMESPACE, *rule.sources}:
        for finding in (one for one in inventory.findings if one.rule is Rule.CLUSTER):
            typer.echo("\n".join(report.described(finding)), err=True)
        typer.echo("error: --suggest-claims has to list every route, claim and namespace", err=True)
        return report.UNCHECKED
    shared, unfit = suggest(inventory, rule)
    typer.echo(as_yaml(shared), nl=False)
    if unfit:
        names = printable(some_of(unfit))
        typer.echo(f"error: no claim is suggested for {names}; change those routes", err=True)
    return report.FINDINGS if unfit else report.CLEAN
