"""A run's findings as JSON, as Markdown and as a plot."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.baselines import DO_NOTHING, LISTING, NO_WEBHOOK
from benchmarks.figures import figure
from benchmarks.stage import MIXED
from benchmarks.turns import CLAIMKEEPER, CREATE
from claimkeeper.kube.client import Json

_VERDICTS = {True: "met", False: "**missed**", None: ""}


def write(run: Json, folder: Path) -> None:
    figures = _figures(run["parts"].values())
    (folder / "results.json").write_text(json.dumps({"figures": figures} | run, indent=1) + "\n")
    (folder / "results.md").write_text("\n\n".join(_markdown(run, figures)) + "\n")


def figures_table(figures: Iterable[Json]) -> str:
    rows = ((f["what"], f["figure"], f["target"] or "", _VERDICTS[f["met"]]) for f in figures)
    return _table(("What is measured", "Figure", "Target", "Verdict"), rows)


def _figures(parts: Iterable[Json]) -> list[Json]:
    figures, wrong = [], []
    for part in parts:
        figures += part["figures"]
        wrong += [] if part["wrong_answers"] is None else [part["wrong_answers"]]
    if wrong:
        what = "Legal writes not admitted, and other wrong answers"
        figures.append(figure(what, sum(wrong), at_most=0))
    return figures


def _markdown(run: Json, figures: Sequence[Json]) -> Iterator[str]:
    parts, machine = run["parts"], run["machine"]
    yield figures_table(figures)
    yield (
        f"Measured on {machine['cores']} cores of {machine['cpu']} with {machine['memory_gib']} "
        f"GiB, on Python {machine['python']}. `results.json` has every case."
    )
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
    head = ("Case", "p50 ms", "p99 ms", "A second", "API calls", "CPU ms", "Wrong")
    return _table(head, map(_case_row, cases))


def _case_row(case: Json) -> Sequence[object]:
    traits = [case["server"], case["request"], f"{case['stored']:,} stored"]
    traits += [
        f"{case[key]} {key}" for key in ("replicas", "namespaces", "clients") if case[key] > 1
    ]
    traits += ["singleTenant"] * case["single_tenant"]
    traits += ["mixed kinds"] * (case["kind"] == MIXED)
    return (
        ", ".join(traits),
        *(case[key] for key in ("p50_ms", "p99_ms", "per_second")),
        "" if case["api_calls"] is None else case["api_calls"],
        ", ".join(f"{program} {used}" for program, used in case["cpu_ms"].items() if used),
        case["unexpected"] or "",
    )


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def plot(cases: Sequence[Json], crowd: int, path: Path) -> None:
    from matplotlib.figure import Figure

    picture = Figure(figsize=(10, 4), layout="constrained")
    panels = (
        (1, "p50_ms", "p50 of a create, one client (ms)"),
        (crowd, "per_second", f"Creates a second, {crowd} clients"),
    )
    for axes, (clients, value, title) in zip(picture.subplots(1, 2), panels, strict=True):
        for server in (CLAIMKEEPER, DO_NOTHING, NO_WEBHOOK, LISTING):
            points = {
                case["stored"]: case[value]
                for case in cases
                if (case["server"], case["request"], case["clients"]) == (server, CREATE, clients)
            }
            axes.plot(list(points), list(points.values()), marker="o", label=server)
        axes.set(title=title, xlabel="Stored domains", xscale="log")
        axes.set(**({"yscale": "log"} if clients == 1 else {"ylim": (0, None)}))
        axes.grid(alpha=0.3)
    picture.axes[0].legend()
    picture.savefig(path, dpi=110)
