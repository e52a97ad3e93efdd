"""`claimkeeper check` and `claimkeeper graph`. Each imports its work late, to keep help quick."""

from enum import StrEnum
from typing import Annotated

import typer

from claimkeeper.cli import options
from claimkeeper.cli.options import Inputs, Overrides
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.kinds import Kind

_Namespace = Annotated[
    str | None,
    options.namespace(
        "The namespace of manifests that name none, in place of default or the context's. "
        "Without files, the one to show."
    ),
]


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


class GraphFormat(StrEnum):
    TREE = "tree"
    MERMAID = "mermaid"
    DOT = "dot"


@options.command
def check(
    *,
    inputs: Inputs,
    namespace: _Namespace = None,
    output: Annotated[CheckFormat, options.output("report")] = CheckFormat.TEXT,
    fix: Annotated[
        bool, typer.Option("--fix", help="Rewrite hostnames in place, in canonical form.")
    ] = False,
    allow_unjudged: Annotated[
        bool,
        typer.Option("--allow-unjudged", help="Do not exit with 2 for a route that is not judged."),
    ] = False,
    suggest_claims: Annotated[
        bool,
        typer.Option("--suggest-claims", help="With --cluster, print a plan to end conflicts."),
    ] = False,
    strict_references: Annotated[
        bool | None,
        typer.Option(help="Make it an error to add a reference to a missing worker or queue."),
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
    no_strict_routes: Annotated[bool, typer.Option("--no-strict-routes", hidden=True)] = False,
    flags: Overrides,
) -> int:
    """Judge manifests by the webhook's rules.

    With --cluster, the installed settings apply unless a flag overrides them. Exits with 0 if there
    is no error, 1 if there is one, and 2 if something, such as a route, could not be judged.
    """
    if fix and (not inputs.paths or "-" in inputs.paths):
        raise typer.BadParameter("--fix rewrites files; name files or folders, and not -")
    if no_strict_routes:
        raise typer.BadParameter(
            "--no-strict-routes is gone, since the one route rule always judges wildcards and "
            "catch-alls; remove the flag, and add --route-allow-catch-all to admit catch-alls"
        )
    if suggest_claims and (inputs.paths or namespace or output is not CheckFormat.TEXT):
        raise typer.BadParameter(
            "--suggest-claims prints YAML for the whole cluster; use it with --cluster, and "
            "without paths, -n or -o"
        )
    routes = routes or suggest_claims
    if flags.route_rule() != RouteRule(exempt=frozenset()) and not routes:
        raise typer.BadParameter("the --route- options have no effect with --no-routes; remove it")

    from claimkeeper.cli import gather, plan, report
    from claimkeeper.manifests.judge.judging import judge

    inventory = gather.for_judging(
        inputs,
        namespace,
        flags,
        tuple(Kind),
        strict_references=strict_references,
        routes=routes,
        fix=fix,
        for_plan=suggest_claims,
    )
    if suggest_claims and inventory.route_rule:
        return plan.show(inventory, inventory.route_rule)
    judge(inventory)
    write = {"text": report.text, "json": report.as_json, "github": report.github}[output]
    typer.echo("\n".join(write(inventory)))
    return report.exit_code(inventory, allow_unjudged=allow_unjudged)


@options.command
def graph(
    inputs: Inputs,
    namespace: _Namespace = None,
    output: Annotated[GraphFormat, options.output("drawing")] = GraphFormat.TREE,
) -> int:
    """Draw where failed messages go.

    With --cluster, --namespace also narrows the drawing to that namespace and those of the files.
    Exits with 0, even for a cycle, or with 2 if something could not be read.
    """
    from claimkeeper.cli import gather, report
    from claimkeeper.manifests.judge import drawing
    from claimkeeper.manifests.text.findings import Severity

    kinds = Kind.QUEUE, Kind.CONSUMER
    inventory = gather.for_drawing(inputs, namespace, kinds)
    found = drawing.graph_of(inventory)
    incomplete = report.exit_code(inventory) == report.UNCHECKED
    if found or not incomplete:
        draw = {"tree": drawing.tree, "mermaid": drawing.mermaid, "dot": drawing.dot}[output]
        typer.echo("\n".join(draw(found)))
    # A faulty queue or consumer may be drawn otherwise than its author means.
    findings = (one for each in (inventory, *inventory.each_environment()) for one in each.findings)
    shown = (
        one
        for one in dict.fromkeys(findings)
        if one.severity is Severity.UNCHECKED or one.about is None or one.about.kind in kinds
    )
    report.aside(shown, inventory)
    return report.UNCHECKED if incomplete else report.CLEAN
