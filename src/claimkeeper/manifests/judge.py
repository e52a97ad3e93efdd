"""The rules between objects, over a whole inventory."""

from collections.abc import Iterator
from pathlib import Path

from claimkeeper.manifests import hostnames, routes, steps
from claimkeeper.manifests.entries import NAMESPACE, Entry
from claimkeeper.manifests.findings import (
    Finding,
    Identity,
    Place,
    Rule,
    Severity,
    Side,
    namespace_of,
)
from claimkeeper.manifests.inventory import Inventory
from claimkeeper.manifests.repository.chart_values import RELEASE
from claimkeeper.rules import wording
from claimkeeper.rules.takoform.holding import cycle_message, rivals
from claimkeeper.rules.takoform.kinds import REFERENCES, Kind


def judge(inventory: Inventory) -> None:
    """Adds the findings, and orders them: by file and line, and the cluster's by namespace."""
    # An alias, or a base that several overlays use, can bring one fault up many times.
    found: dict[Finding, dict[Side, None]] = {finding: {} for finding in inventory.findings}
    for environment in inventory.each_environment():
        for finding in _findings(environment):
            found.setdefault(finding, {}).update(dict.fromkeys(_overlay(environment, finding)))
        inventory.notes = list(dict.fromkeys(inventory.notes + environment.notes))
    inventory.findings = sorted(
        (
            finding._replace(related=(*finding.related, *overlays)) if overlays else finding
            for finding, overlays in found.items()
            if inventory.covers(finding.about)
            # As with references, the warnings about stored objects are for an audit.
            and (inventory.is_audit or finding.rule is not Rule.LABELLING)
        ),
        key=_position,
    )


def _findings(inventory: Inventory) -> list[Finding]:
    namespaces = {entry.name: entry for entry in inventory.of_kind(NAMESPACE)}
    findings = [
        *inventory.findings,
        *hostnames.domain_findings(inventory, namespaces),
        *_queues(inventory),
        *_missing_namespaces(inventory, namespaces),
        *_dangling(inventory),
    ]
    if inventory.route_rule:
        findings += hostnames.route_findings(inventory, inventory.route_rule)
    if inventory.with_cluster and inventory.files:
        # A spelling is the one error that the webhook mends instead of refusing.
        errors = (one for one in findings if one.severity is Severity.ERROR)
        refused = {one.about for one in errors if one.rule is not Rule.CANONICAL}
        findings += steps.warnings(inventory, refused)
    return findings


def _position(finding: Finding) -> tuple[bool, str, int, bool, str]:
    if finding.place.file is not None:
        return False, finding.place.file, finding.place.line or 0, False, ""
    is_minor = finding.severity is not Severity.ERROR
    return True, namespace_of(finding), 0, is_minor, str(finding.about or "")


def _overlay(inventory: Inventory, finding: Finding) -> Iterator[Side]:
    """A line of a base says too little, since each overlay makes another object of it."""
    entry = inventory.entries.get(finding.about) if finding.about else None
    top, file = entry.kustomization if entry else None, finding.place.file
    if entry and top and file and Path(top).parent != Path(file).parent:
        yield Side(Place(top), entry.identity, "is rendered from here")


def _queues(inventory: Inventory) -> Iterator[Finding]:
    for namespace, graph in routes.by_namespace(inventory.of_kind(Kind.CONSUMER)).items():
        for queue, consumers in graph.consumers.items():
            for consumer in consumers:
                for holder in rivals(consumer, consumers[:1]):
                    message = wording.queue_drained(queue, namespace, holder.name)
                    side = Side(holder.place("queue"), holder.identity, "drains the queue")
                    yield consumer.error(Rule.CONSUMER, "queue", message, side)
        for consumer, path in graph.cycles():
            sides = (
                Side(
                    step.place("deadLetterQueue"),
                    step.identity,
                    f"leads from {step.subject} to {step.dead_letter}",
                )
                for step in path
            )
            message = cycle_message(consumer, path)
            yield consumer.error(Rule.CYCLE, "deadLetterQueue", message, *sides)


def _missing_namespaces(inventory: Inventory, namespaces: dict[str, Entry]) -> Iterator[Finding]:
    if inventory.with_cluster:
        for entry in inventory.entries.values():
            absent = entry.file and entry.namespace and entry.namespace not in namespaces
            # A release may create its namespace.
            if absent and entry.kind != RELEASE and inventory.sees(NAMESPACE, entry.namespace):
                yield entry.error(Rule.NO_NAMESPACE, "", wording.no_namespace(entry.namespace))


def _dangling(inventory: Inventory) -> Iterator[Finding]:
    for entry in inventory.entries.values():
        if entry.file is None and inventory.files:
            continue  # The author of these files has no use for the whole cluster's warnings.
        for field, name in entry.references.items():
            kind = REFERENCES[field]
            target = Identity(kind, entry.namespace, name)
            if target not in inventory.entries and inventory.sees(kind, entry.namespace):
                is_added = not entry.stored or entry.stored.references.get(field) != name
                refused = inventory.strict_references and is_added
                yield Finding(
                    Severity.ERROR if refused else Severity.WARNING,
                    Rule.DANGLING,
                    entry.place(field),
                    wording.missing_reference(field, kind, name),
                    entry.identity,
                )
