"""The output of `--suggest-claims`: YAML in which all but the safe claims is a comment."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

import typer
import yaml

from claimkeeper.cli import report
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.judging import judge
from claimkeeper.manifests.judge.plan import Decision, Plan, make_plan
from claimkeeper.manifests.judge.sharing import Manifest
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import Rule, Severity, printable, several, some_of
from claimkeeper.rules.routes.claims import CLAIMS_ANNOTATION
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rule import RouteRule


def show(inventory: Inventory, rule: RouteRule) -> int:
    """Only the YAML goes to standard output. Claims made from half a cluster would be wrong."""
    if inventory.unlisted & {NAMESPACE, *rule.sources}:
        report.aside([one for one in inventory.findings if one.rule is Rule.CLUSTER], inventory)
        typer.echo("error: --suggest-claims has to list every route, claim and namespace", err=True)
        return report.UNCHECKED
    plan = make_plan(inventory, rule)
    typer.echo("\n".join(map(printable, _lines(plan, rule))))
    judge(takoform := replace(inventory, route_rule=None))
    if errors := sum(one.severity is Severity.ERROR for one in takoform.findings):
        inventory.notes.append(
            f"the audit also has {several(errors, 'error')} in Takoform's kinds, which no claim "
            "ends; `claimkeeper check --cluster --no-routes` gives each remedy"
        )
    if plan.decisions:
        inventory.notes.append(
            f"the audit is clean only after {several(len(plan.decisions), 'decision')} at the end "
            f"of the plan, {sum(one.is_suspect for one in plan.decisions)} marked HIJACK?"
        )
    report.aside((), inventory)
    return report.CLEAN


def _lines(plan: Plan, rule: RouteRule) -> Iterator[str]:
    if not plan.claims:
        yield "# No claim is suggested." if plan.decisions else "# No hostname needs a claim."
    if plan.claims or plan.annotations:
        yield "# This plan describes today's use. A zone is closed to others. Review it, then run:"
    if plan.claims:
        yield "#   kubectl apply -f claims.yaml"
    if plan.annotations:
        yield "#   grep '^# kubectl annotate' claims.yaml | cut -c3- | sh -e"
    yield from _yaml(plan.claims)
    if plan.annotations:
        yield "# Add each annotation to its route's manifest too, since later writes need it:"
    for record, named in plan.annotations.items():
        annotation = f"{CLAIMS_ANNOTATION}={','.join(named)}"
        yield f"# kubectl annotate --overwrite {_target(record, rule)} {shlex.quote(annotation)}"
    if plan.decisions:
        yield ""
        yield "# The rest is for you to decide: each route below is served today, and can receive"
        yield "# another's requests. Only its owners know whether that is meant."
    for decision in plan.decisions:
        yield ""
        yield from (f"# {line}" for line in _choices(decision, rule))


def _choices(decision: Decision, rule: RouteRule) -> Iterator[str]:
    yield f"{'HIJACK?' if decision.is_suspect else 'FALLBACK?'} {decision.root.what}"
    for record, names in decision.routes.items():
        for name in names:
            reach = record.reaches.get(name)
            extent = f", on {', '.join(reach.paths)}" if reach and reach.paths else ""
            yield f"  {record.identity} has {name}{extent}"
    if decision.others:
        yield f"  The other side is namespace {some_of(decision.others)}."
    yield "If that is not meant:"
    for record, names in decision.routes.items():
        # A Service does more than ask for its name in DNS, so it is not deleted for that.
        served = set(names) - (record.asked.details.unserved if record.asked else set())
        if CATCH_ALL in names:
            yield f"  kubectl edit {_target(record, rule)}  # Name its hosts."
        elif served == record.hostnames.keys():
            yield f"  kubectl delete {_target(record, rule)}"
        else:
            yield f"  kubectl edit {_target(record, rule)}  # Remove {some_of(names)}."
    if decision.claims:
        yield "If it is meant, uncomment and apply this, and plan again for its annotations:"
        yield from _yaml(decision.claims)
    else:
        owner = next(iter(decision.routes)).namespace
        yield "If it is the platform's, move it to an exempt namespace. Or, if only administrators"
        yield f"write there, add {owner} to the chart's routes.exemptNamespaces."


def _target(route: Record, rule: RouteRule) -> str:
    """As kubectl takes it."""
    assert route.asked
    source = rule.sources[route.asked.kind]
    resource = f"{source.plural}.{source.group}".removesuffix(".")
    return shlex.join([f"--namespace={route.namespace}", f"{resource}/{route.name}"])


def _yaml(claims: Sequence[Manifest]) -> list[str]:
    return yaml.safe_dump_all(claims, sort_keys=False, explicit_start=True).splitlines()
