"""What a part of the run finds: lines of the table of figures, and the detail behind them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from benchmarks.turns import CLAIMKEEPER, Case
from claimkeeper.kube.client import Json


def figure(
    what: str,
    value: float,
    unit: str = "",
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    floor: float = 0,
) -> Json:
    """The verdict is on the value before it is rounded. `floor` is the least it could be."""
    target, met, limit = None, None, at_least if at_most is None else at_most
    if limit is not None:
        target = f"at {'least' if at_most is None else 'most'} {limit:g} {unit}".strip()
        met = value >= limit if at_most is None else value <= limit
    digits = 0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2
    # A miss must not read as the limit itself.
    while met is False and round(value, digits) == limit:
        digits += 1
    text = f"{value:,.{digits}f} {unit}".strip()
    if met is False:
        below_floor = at_most is not None and at_most < floor
        target = f"{target}{', which is below the floor' if below_floor else ''}: **missed**"
    return {"what": what, "value": value, "figure": text, "target": target, "met": met}


@dataclass
class Findings:
    """A part adds to this as it goes, so what it has found survives a later failure."""

    figures: list[Json] = field(default_factory=list)
    cases: list[Json] = field(default_factory=list)
    detail: Json = field(default_factory=dict)
    # Requests to claimkeeper that did not get the answer they should have. None if none was sent.
    wrong_answers: int | None = None

    def add(self, what: str, value: float, unit: str = "", **limit: float) -> None:
        self.figures.append(figure(what, value, unit, **limit))

    def record(self, cases: Iterable[Case]) -> None:
        for case in cases:
            self.cases.append(case.summary())
            if case.server == CLAIMKEEPER:
                self.wrong_answers = (self.wrong_answers or 0) + case.unexpected.total()
