"""A run's findings as JSON, as Markdown and as a picture, and their place in the docs."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.baselines import SERVERS
from benchmarks.stage import INGRESS
from benchmarks.turns import CLAIMKEEPER, CREATE
from claimkeeper.kube.client import Json
from claimkeeper.rules.takoform.kinds import Kind

# The part whose cases the picture shows.
PICTURED = "latency"


def write(run: Json, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(run, indent=1) + "\n")
    (folder / "results.md").write_text("\n\n".join(_markdown(run)) + "\n")


def publish(run: Json, name: str, results: Path, docs: Path) -> None:
    """Replaces the lines of the page that carry the part's name in a comment."""
    part, page = run["parts"][name], docs / "performance.md"
    rows = [(f"{one['what']}<!--{name}-->", *_cells(one)[1:]) for one in part["figures"]]
    if part["error"]:
        rows.append((f"**The part `{name}` failed**<!--{name}-->", "", ""))
    lines = _replaced(page.read_text().splitlines(), name, list(map(_line, rows)))
    lines = _replaced(lines, "machine", [f"{_machine(run)}<!--machine-->"])
    page.write_text("\n".join(lines) + "\n")
    if name == PICTURED and not part["error"]:
        shutil.copy(results / "results.png", docs / "performance.png")


def _replaced(lines: Sequence[str], mark: str, new: Sequence[str]) -> list[str]:
    kept = [line for line in lines if f"<!--{mark}-->" not in line]
    first = next((n for n, line in enumerate(lines) if f"<!--{mark}-->" in line), None)
    if first is None:
        raise ValueError(f"docs/performance.md has no place for `{mark}`; add a <!--{mark}--> row")
    return [*kept[:first], *new, *kept[first:]]


def figures_table(figures: Iterable[Json]) -> str:
    return _table(("What is measured", "Figure", "Target"), map(_cells, figures))


def _cells(figure: Json) -> tuple[str, str, str]:
    return figure["what"], figure["figure"], figure["target"] or ""


def _machine(run: Json) -> str:
    return "Measured on {cores} cores of {cpu} with {memory_gib} GiB, on Python {python}.".format(
        **run["machine"]
    )


def _markdown(run: Json) -> Iterator[str]:
    parts = run["parts"]
    yield figures_table(figure for part in parts.values() for figure in part["figures"])
    yield f"{_machine(run)} `results.json` has every case."
    if run["plan"]["quick"]:
        yield "**This was a quick run. Its samples are too small to judge a target by.**"
    if missing := [name for name in run["asked"] if name not in parts]:
        yield f"**The run has not finished these parts: {', '.join(missing)}.**"
    for name, part in parts.items():
        if part["error"]:
            yield f"**The part `{name}` failed, and figures are missing:** {part['error']}"
    if busy := sum(case["busy_starts"] for part in parts.values() for case in part["cases"]):
        yield f"Turns that began on a busy machine, after waiting for a quiet one: {busy}."
    durations = [f"{name} {part['seconds']} s" for name, part in parts.items()]
    minutes = sum(part["seconds"] for part in parts.values()) / 60
    yield f"The run took {minutes:.1f} minutes: {', '.join(durations)}."


def cases_table(cases: Iterable[Json]) -> str:
    """For the terminal, where someone who tunes the code wants more than the verdicts."""
    head = ("Case", "p50 ms", "p99 ms", "A second", "CPU ms", "Wrong")
    return _table(head, map(_case_row, cases))


def _case_row(case: Json) -> Sequence[object]:
    traits = [case["server"], case["request"], f"{case['stored']:,} {case['kind']}"]
    traits += [
        f"{case[key]} {key}" for key in ("replicas", "namespaces", "clients") if case[key] > 1
    ]
    return (
        ", ".join(traits),
        *(case[key] or "" for key in ("p50_ms", "p99_ms", "per_second")),
        ", ".join(f"{program} {used}" for program, used in case["cpu_ms"].items() if used),
        case["unexpected"] or "",
    )


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(map(_line, [head, ["---"] * len(head), *rows]))


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def plot(cases: Sequence[Json], path: Path) -> None:
    from matplotlib.figure import Figure

    picture = Figure(figsize=(9, 2.4), layout="constrained")
    panels = {INGRESS: "An Ingress create", Kind.DOMAIN: "A domain create"}
    servers = (*SERVERS, CLAIMKEEPER)
    for axes, (kind, title) in zip(
        picture.subplots(1, 2, sharex=True), panels.items(), strict=True
    ):
        p50 = {
            case["server"]: case["p50_ms"]
            for case in cases
            if (case["kind"], case["request"], case["clients"]) == (kind, CREATE, 1)
        }
        colours = ["tab:blue" if server == CLAIMKEEPER else "darkgray" for server in servers]
        bars = axes.barh(servers, [p50[server] for server in servers], color=colours)
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set(title=title, xlabel="p50 (ms)", xmargin=0.12)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    picture.savefig(path, dpi=110)
