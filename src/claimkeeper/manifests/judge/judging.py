"""The rules between objects, over a whole inventory."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from claimkeeper.manifests.judge import apply_order, takoform
from claimkeeper.manifests.judge.held import HeldNames
from claimkeeper.manifests.judge.inventory import Inventory
from claimkeeper.manifests.judge.routes import route_findings
from claimkeeper.manifests.read.records import NAMESPACE, Record
from claimkeeper.manifests.text.findings import (
    Finding,
    ObjectKey,
    Place,
    Rule,
    Severity,
    Side,
    namespace_of,
    several,
)
from claimkeeper.rules import wording
from claimkeeper.rules.takoform.kinds import REFERENCES


def judge(inventory: Inventory) -> None:
    """Adds the findings, and orders them: by file and line, and the cluster's by namespace."""
    # An alias, or a base that several overlays use, can bring one fault up many times.
    found: dict[Finding, dict[Side, None]] = {finding: {} for finding in inventory.findings}
    for environment in inventory.each_environment():
        for finding in _of_the_files(environment, _findings(environment)):
            found.setdefault(finding, {}).update(dict.fromkeys(_overlay(environment, finding)))
    inventory.findings = sorted(
        (
            finding._replace(related=(*finding.related, *overlays)) if overlays else finding
            for finding, overlays in found.items()
            if inventory.covers(finding.about)
            # As with references, the warnings about stored objects are for an audit.
            and (inventory.is_audit or not _is_for_audits(finding))
        ),
        key=_position,
    )


def _of_the_files(inventory: Inventory, findings: list[Finding]) -> list[Finding]:
    """What the cluster has without the files too is for an audit, and not for their author."""
    if not inventory.files or all(one.place.file or not one.about for one in findings):
        return findings
    stored = {record.identity: record for record in inventory.stored}
    without = replace(inventory, records=stored, files=0, notes=[], findings=[])
    before = {(one.rule, one.about, one.message) for one in _findings(without)}
    # The faults of a stored object's own fields were found when it was listed.
    before.update((one.rule, one.about, one.message) for one in inventory.findings if one.about)
    # A namespace cannot take its old conflicts along to another tenant.
    moved = {record.name for record in inventory.of_kind(NAMESPACE) if record.moves}
    own = [
        one
        for one in findings
        if one.place.file
        or (one.rule, one.about, one.message) not in before
        or (one.rule is Rule.HOSTNAME and namespace_of(one) in moved)
    ]
    if old := _errors(findings) - _errors(own):
        inventory.notes.append(
            f"the cluster has {several(old, 'error')} that these files do not cause; "
            "`claimkeeper check --cluster` lists each"
        )
    return own


def _errors(findings: list[Finding]) -> int:
    return sum(one.severity is Severity.ERROR for one in findings)


def _is_for_audits(finding: Finding) -> bool:
    is_stored_spec = finding.rule is Rule.SCHEMA and finding.severity is Severity.WARNING
    return is_stored_spec or finding.rule is Rule.LABELLING


def _findings(inventory: Inventory) -> list[Finding]:
    namespaces = {record.name: record for record in inventory.of_kind(NAMESPACE)}
    findings = [
        *inventory.findings,
        *takoform.domain_findings(inventory, namespaces),
        *takoform.queue_findings(inventory),
        *_missing_namespaces(inventory, namespaces),
        *_dangling(inventory),
    ]
    if inventory.route_rule:
        findings += route_findings(inventory, HeldNames(inventory.route_rule))
    if inventory.with_cluster and inventory.files:
        # A spelling is the one error that the webhook mends instead of refusing.
        errors = (one for one in findings if one.severity is Severity.ERROR)
        refused = {one.about for one in errors if one.rule is not Rule.CANONICAL}
        findings += apply_order.warnings(inventory, refused)
    return findings


def _position(finding: Finding) -> tuple[bool, str, int, bool, str]:
    if finding.place.file is not None:
        return False, finding.place.file, finding.place.line or 0, False, ""
    is_minor = finding.severity is not Severity.ERROR
    return True, namespace_of(finding), 0, is_minor, str(finding.about or "")


def _overlay(inventory: Inventory, finding: Finding) -> Iterator[Side]:
    """A line of a base says too little, since each overlay makes another object of it."""
    record = inventory.records.get(finding.about) if finding.about else None
    top, file = record.kustomization if record else None, finding.place.file
    if record and top and file and Path(top).parent != Path(file).parent:
        yield Side(Place(top), record.identity, "is rendered from here")


def _missing_namespaces(inventory: Inventory, namespaces: dict[str, Record]) -> Iterator[Finding]:
    for record in inventory.records.values() if inventory.with_cluster else ():
        absent = record.file and record.namespace and record.namespace not in namespaces
        if absent and not record.brings_namespace and inventory.sees(NAMESPACE, record.namespace):
            yield record.error(Rule.NO_NAMESPACE, "", wording.no_namespace(record.namespace))


def _dangling(inventory: Inventory) -> Iterator[Finding]:
    for record in inventory.records.values():
        if record.file is None and inventory.files:
            continue  # The author of these files has no use for the whole cluster's warnings.
        for field, name in record.references.items():
            kind = REFERENCES[field]
            target = ObjectKey(kind, record.namespace, name)
            if target not in inventory.records and inventory.sees(kind, record.namespace):
                is_added = not record.stored or record.stored.references.get(field) != name
                refused = inventory.strict_references and is_added
                message = wording.missing_reference(field, kind, name)
                finding = record.error(Rule.DANGLING, field, message)
                yield finding if refused else finding._replace(severity=Severity.WARNING)
