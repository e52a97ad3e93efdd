"""Measures claimkeeper against its targets, and writes the figures after each part of the run."""

import argparse
import json
import multiprocessing
import os
import platform
import shutil
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from benchmarks import report
from benchmarks.bench import Bench
from benchmarks.figures import Findings
from benchmarks.parts import PARTS
from benchmarks.plan import QUICK, Plan
from benchmarks.staging import ROOT
from claimkeeper.kube.client import Json


def say(text: str) -> None:
    print(f"[{time.strftime('%X')}] {text}", file=sys.stderr, flush=True)


def run_part(name: str, bench: Bench, out: Path) -> Json:
    """A part that fails keeps what it has found, and the next one starts on new clusters."""
    say(f"Part {name}: {PARTS[name].__doc__}")
    found, error, began = Findings(), None, time.monotonic()
    bench.setup_seconds = 0
    try:
        PARTS[name].measure(bench, found)
        if name == report.PICTURED:
            report.plot(found.cases, out / "results.png")
    except Exception as failure:
        traceback.print_exc()
        error = repr(failure)
        bench.keep_logs(logs := out / "failed-logs" / name)
        say(f"Part {name} failed. The logs of its clusters are in {logs}")
        bench.close()
    seconds, setup = round(time.monotonic() - began), round(bench.setup_seconds)
    tables = [report.cases_table(found.cases)] if found.cases else []
    tables += [f"{key}: {json.dumps(value)}" for key, value in found.detail.items()]
    if found.wrong_answers:
        found.add(f"Wrong answers in the part `{name}`", found.wrong_answers, at_most=0)
    tables.append(report.figures_table(found.figures))
    say("\n\n".join([f"Part {name} took {seconds} s, with {setup} s of set-up", *tables, ""]))
    return {"seconds": seconds, "setup_seconds": setup, "error": error} | asdict(found)


def machine() -> Json:
    models = (
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    )
    return {
        "cpu": next(models, f":{platform.machine()}").partition(":")[2].strip(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30),
        "python": platform.python_version(),
    }


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH=...",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:12}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--only",
        action="extend",
        nargs="+",
        choices=PARTS,
        metavar="PART",
        help="run these parts; default: all",
    )
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument(
        "--quick", action="store_true", help="tiny clusters and samples, to check the set-up"
    )
    purpose.add_argument(
        "--publish", action="store_true", help="write each part's rows into docs/performance.md"
    )
    parser.add_argument(
        "--rounds", type=int, choices=range(1, 21), metavar="N", help="scales samples; default: 5"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("build/bench"), help="default: build/bench"
    )
    return parser.parse_args()


def main() -> None:
    options = arguments()
    plan, out = QUICK if options.quick else Plan(), options.out
    plan = plan._replace(rounds=options.rounds or plan.rounds)
    asked = [name for name in PARTS if name in (options.only or PARTS)]
    run = {"machine": machine(), "plan": plan._asdict(), "asked": asked, "parts": {}}
    out.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(out / "failed-logs", ignore_errors=True)

    with (
        tempfile.TemporaryDirectory(prefix="claimkeeper-bench-") as folder,
        ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool,
        closing(Bench(plan, Path(folder), pool, say, asked)) as bench,
    ):
        for name in asked:
            run["parts"][name] = run_part(name, bench, out)
            report.write(run, out)
            if options.publish:
                report.publish(run, name, out, ROOT / "docs")
    print((out / "results.md").read_text())
    say(f"The results are in {out}")
    if any(part["error"] for part in run["parts"].values()):
        sys.exit(1)


if __name__ == "__main__":
    main()
