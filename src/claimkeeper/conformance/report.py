"""Results, as text for people and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from xml.etree import ElementTree

_SUITE = "claimkeeper.conformance"


class Grade(Enum):
    """Each has its mark in the report, its words in the summary, and its JUnit element."""

    PASSED = "PASS", "passed", None
    FAILED = "FAIL", "failed", "failure"
    ERROR = "ERROR", "without a verdict", "error"
    NOT_APPLICABLE = "N/A", "not applicable", "skipped"

    def __init__(self, mark: str, words: str, element: str | None) -> None:
        self.mark, self.words, self.element = mark, words, element


@dataclass(frozen=True, slots=True)
class Result:
    name: str
    grade: Grade
    detail: str = ""
    # The steps that held, in order.
    steps: tuple[str, ...] = ()
    seconds: float = 0.0


def printable(text: str) -> str:
    """A server's words on one line, without what would steer a terminal or break XML."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe(result: Result, *, verbose: bool) -> str:
    notes = [*(result.steps if verbose else ()), result.detail]
    head = f"{result.grade.mark:<6}{result.name} ({result.seconds:.1f} s)"
    return "\n".join([head, *(f"      {printable(note)}" for note in notes if note)])


def summary(results: Sequence[Result]) -> str:
    counts = Counter(result.grade for result in results)
    return ", ".join(f"{counts[one]} {one.words}" for one in Grade if counts[one])


def junit(results: Sequence[Result]) -> bytes:
    counts = Counter(result.grade for result in results)
    totals = {
        "name": _SUITE,
        "tests": str(len(results)),
        "failures": str(counts[Grade.FAILED]),
        "errors": str(counts[Grade.ERROR]),
        "skipped": str(counts[Grade.NOT_APPLICABLE]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname=_SUITE, name=result.name, time=f"{result.seconds:.3f}"
        )
        if result.grade.element:
            detail = printable(result.detail)
            ElementTree.SubElement(case, result.grade.element, message=detail).text = detail
        ElementTree.SubElement(case, "system-out").text = "\n".join(map(printable, result.steps))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
