"""The output of `--suggest-claims`: YAML in which all but the safe claims is a comment."""

import shlex
from collections.abc import Iterator

import typer
import yaml

from claimkeeper.cli import report
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.plan import Change, Plan, make_plan
from claimkeeper.manifests.judge.sharing import Manifest
from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.text.findings import Rule, printable, several
from claimkeeper.rules.routes.claims import CLAIMS_ANNOTATION
from claimkeeper.rules.routes.rule import RouteRule


def show(inventory: Inventory, rule: RouteRule) -> int:
    """Only the YAML goes to standard output. Claims made from half a cluster would be wrong."""
    if inventory.unlisted & {NAMESPACE, *rule.sources}:
        report.aside([one for one in inventory.findings if one.rule is Rule.CLUSTER], inventory)
        typer.echo("error: --suggest-claims has to list every route, claim and namespace", err=True)
        return report.UNCHECKED
    plan = make_plan(inventory, rule)
    typer.echo("\n".join(map(printable, _lines(plan, rule))))
    report.aside((), inventory)
    if plan.annotations or plan.changes:
        suspects = sum(one.is_suspect for one in plan.changes)
        typer.echo(
            f"note: the comments list {several(len(plan.annotations), 'route')} to annotate and "
            f"{several(len(plan.changes), 'change')} to make by hand, {suspects} marked HIJACK?",
            err=True,
        )
    return report.CLEAN


def _lines(plan: Plan, rule: RouteRule) -> Iterator[str]:
    if plan.claims:
        yield "# Review, then apply. These claims describe today's use. A zone is closed to others."
    else:
        yield "# No claim is suggested." if plan.changes else "# No hostname needs a claim."
    yield from _yaml(plan.claims)
    if plan.annotations:
        yield ""
        yield "# Then run these, and add each annotation to its route's manifest, for later writes:"
    for record, named in plan.annotations.items():
        assert record.asked
        source = rule.sources[record.asked.kind]
        resource = f"{source.plural}.{source.group}".removesuffix(".")
        annotation = f"{CLAIMS_ANNOTATION}={','.join(named)}"
        words = f"--namespace={record.namespace}", f"{resource}/{record.name}", annotation
        yield f"# kubectl annotate --overwrite {shlex.join(words)}"
    for change in plan.changes:
        yield ""
        yield from (f"# {line}" for line in _change(change))


def _change(change: Change) -> Iterator[str]:
    what, remedy = change.root
    yield f"{'HIJACK?' if change.is_suspect else 'BY HAND:'} {what}"
    for record, name in change.entries:
        reach = record.reaches.get(name)
        extent = f", on {', '.join(reach.paths)}" if reach and reach.paths else ""
        yield f"  {record.identity} has {name}{extent}"
    if change.claims:
        yield "Remove it there. Or, if that use is meant, uncomment and apply this, and plan again:"
    else:
        yield f"Remedy: {remedy}."
    yield from _yaml(change.claims)


def _yaml(claims: list[Manifest]) -> list[str]:
    return yaml.safe_dump_all(claims, sort_keys=False, explicit_start=True).splitlines()
