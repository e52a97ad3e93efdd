"""The result of a check: for people, as JSON, and as GitHub annotations."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

import typer

from claimkeeper.manifests.judge.inventory import Inventory, RouteCount, explained
from claimkeeper.manifests.text.findings import (
    Finding,
    ObjectKey,
    Place,
    Rule,
    Severity,
    printable,
    several,
    some_of,
)

CLEAN, FINDINGS, UNCHECKED = 0, 1, 2

# A cycle can have thousands of other sides. JSON has them all.
_SIDES_SHOWN = 10
_COLOURS = {
    Severity.ERROR: "red",
    Severity.WARNING: "yellow",
    Severity.UNCHECKED: "magenta",
    Severity.FIXED: "green",
}
_LEVELS = {
    Severity.ERROR: "error",
    Severity.WARNING: "warning",
    Severity.UNCHECKED: "error",
    Severity.FIXED: "notice",
}


def exit_code(inventory: Inventory, *, allow_unjudged: bool = False) -> int:
    counts, routes = _counts(inventory), RouteCount(inventory)
    is_open = counts[Severity.UNCHECKED] or routes.unjudged
    if routes.other_unchecked or (is_open and not allow_unjudged):
        return UNCHECKED
    return FINDINGS if counts[Severity.ERROR] else CLEAN


def text(inventory: Inventory) -> Iterator[str]:
    for first, *same in _groups(inventory):
        if same and inventory.is_audit:
            yield from _together([first, *same])
            continue
        yield from described(first)
        if same:
            places = (str(one.place if one.place.file else one.about) for one in same)
            yield printable(f"  and {len(same):,} more like it: {some_of(places)}")
    yield from (f"note: {printable(note)}" for note in _notes(inventory))
    yield from map(printable, RouteCount(inventory).lines())
    yield _summary(inventory)


def described(finding: Finding) -> Iterator[str]:
    severity = typer.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
    place, message = printable(str(finding.place)), printable(_message(finding))
    yield f"{place}: {severity}: {message} [{finding.rule}]"
    yield from (f"  {line}" for line in _sides(finding))


def aside(findings: Iterable[Finding], inventory: Inventory) -> None:
    """Those findings and the notes on standard error, beside an output of another form."""
    notes = (f"note: {printable(note)}" for note in _notes(inventory))
    for line in chain(*map(described, findings), notes):
        typer.echo(line, err=True)


def _together(group: list[Finding]) -> Iterator[str]:
    first = group[0]
    count = typer.style(several(len(group), first.severity), fg=_COLOURS[first.severity], bold=True)
    cause = first.root.what if first.root else first.message
    yield f"{first.place}: {count} with one cause: {printable(cause)} [{first.rule}]"
    if first.root:
        yield f"  remedy: {first.root.remedy}"
    yield from (printable(f"  {one.about} {one.hostname}".rstrip()) for one in group[:_SIDES_SHOWN])
    if (more := len(group) - _SIDES_SHOWN) > 0:
        yield f"  and {more:,} more, which --output json lists"
    others = {side: None for one in group for side in one.related}
    if len(others) == 1:
        yield from (f"  {line}" for line in _sides(first))


def as_json(inventory: Inventory) -> Iterator[str]:
    def located(place: Place, about: ObjectKey | None) -> dict[str, object]:
        return {"file": place.file, "line": place.line, "object": about and about._asdict()}

    counts, routes = _counts(inventory), RouteCount(inventory)
    findings = [
        {
            "severity": one.severity,
            "rule": one.rule,
            **located(one.place, one.about),
            "message": one.message,
            "related": [
                {**located(side.place, side.about), "role": side.role} for side in one.related
            ],
        }
        for one in inventory.findings
    ]
    summary = {
        "files": inventory.files,
        "objects": inventory.count(),
        "passedOver": inventory.passed_over,
        "errors": counts[Severity.ERROR],
        "warnings": counts[Severity.WARNING],
        "unchecked": counts[Severity.UNCHECKED],
        "fixed": counts[Severity.FIXED],
        "routesJudged": routes.judged,
        "routesWithVariables": routes.with_variables,
        "routesNotJudged": len(routes.unjudged),
        "notJudged": [
            {
                "reason": one.why,
                "kind": one.kind,
                **one.place._asdict(),
                "message": explained([one]),
            }
            for one in routes.unjudged
        ],
    }
    if inventory.is_audit:
        position = {finding: at for at, finding in enumerate(inventory.findings)}
        summary["causes"] = [
            {
                "cause": group[0].root.what if group[0].root else group[0].message,
                "remedy": group[0].root and group[0].root.remedy,
                "findings": [position[one] for one in group],
            }
            for group in _groups(inventory)
        ]
    document = {"findings": findings, "notes": _notes(inventory), "summary": summary}
    yield json.dumps(document, indent=2)


def github(inventory: Inventory) -> Iterator[str]:
    for finding in inventory.findings:
        lines = [printable(_message(finding)), *_sides(finding)]
        yield _command(_LEVELS[finding.severity], finding.place, finding.rule, lines)
        # A pull request shows annotations on the lines it changes, which may be the other side.
        for side in finding.related[:_SIDES_SHOWN]:
            if side.place.file:
                lines = [f"{side.about} {side.role}", f"{finding.place}: {_message(finding)}"]
                yield _command("notice", side.place, finding.rule, list(map(printable, lines)))
    routes = RouteCount(inventory)
    for one in routes.unjudged:
        yield _command("warning", one.place, one.why, [printable(explained([one]))])
    for note in (*_notes(inventory), *routes.lines()):
        yield f"::notice title=claimkeeper::{_escaped(printable(note))}"
    yield _summary(inventory)


def _groups(inventory: Inventory) -> list[list[Finding]]:
    """Findings with one root or one message. With files, each error keeps its line to itself."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for one in inventory.findings:
        sides_matter = one.rule in (Rule.LABELLING, Rule.ORDER)
        folds = not sides_matter and (inventory.is_audit or one.severity is Severity.WARNING)
        cause = (inventory.is_audit and one.root) or (one.rule, one.message)
        groups[(one.severity, cause) if folds else one].append(one)
    if not inventory.is_audit:
        return list(groups.values())
    return sorted(groups.values(), key=lambda g: (g[0].severity is not Severity.ERROR, -len(g)))


def _command(level: str, place: Place, rule: str, lines: list[str]) -> str:
    properties = {"file": place.file, "line": place.line, "title": f"claimkeeper {rule}"}
    written = ",".join(
        f"{key}={_escaped(printable(str(value))).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
        if value
    )
    # The job's log shows the message alone, so it repeats the place.
    first = f"{printable(str(place))}: {lines[0]}"
    return f"::{level} {written}::" + "%0A".join(map(_escaped, [first, *lines[1:]]))


def _escaped(line: str) -> str:
    return line.replace("%", "%25")


def _message(finding: Finding) -> str:
    return f"{finding.about}: {finding.message}" if finding.about else finding.message


def _sides(finding: Finding) -> Iterator[str]:
    for side in finding.related[:_SIDES_SHOWN]:
        yield printable(f"{side.place}: {side.about} {side.role}")
    if (more := len(finding.related) - _SIDES_SHOWN) > 0:
        yield f"and {more} more, which --output json lists"


def _notes(inventory: Inventory) -> list[str]:
    """Each environment may have added the same."""
    return list(dict.fromkeys(inventory.notes))


def _counts(inventory: Inventory) -> Counter[Severity]:
    return Counter(finding.severity for finding in inventory.findings)


def _summary(inventory: Inventory) -> str:
    counts = _counts(inventory)
    places = [several(inventory.files, "file")] if inventory.files else []
    if inventory.with_cluster:
        places.append(f"namespace {inventory.only}" if inventory.only else "the cluster")
    read = f"{several(inventory.count(), 'object')} in {' and '.join(places) or '0 files'}"
    if inventory.passed_over:
        read += f" ({inventory.passed_over:,} of other kinds passed over)"
    routes = RouteCount(inventory)
    is_open = counts[Severity.UNCHECKED] or routes.unjudged
    summary = f"{'Incomplete: checked' if is_open else 'Checked'} {read}: "
    tally = [several(counts[one], one) for one in (Severity.ERROR, Severity.WARNING)]
    tally += (f"{n:,} {one}" for one in (Severity.FIXED, Severity.UNCHECKED) if (n := counts[one]))
    summary += ", ".join(tally) + "."
    if routes.judged or routes.unjudged:
        summary += f" Routes: {routes.judged:,} judged, {len(routes.unjudged):,} not judged."
    if not counts[Severity.UNCHECKED] and any(
        one.rule is Rule.CANONICAL and one.severity is Severity.ERROR and one.place.file
        for one in inventory.findings
    ):
        summary += " --fix rewrites hostnames in canonical form."
    return summary
