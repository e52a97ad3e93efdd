"""How `claimkeeper check` scales: `python -m benchmarks.check [--quick]`.

Each figure is one whole run of the command, start-up included.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from claimkeeper.rules.takoform.kinds import API_VERSION, Kind
from claimkeeper.rules.takoform.tenancy import DEFAULT_TENANT_LABEL

_PER_FILE = 1_000
# What `_manifests` plants at the very end, so that a run which stops early cannot pass.
_PLANTED = ["dead-letter-cycle", "duplicate-hostname"]


def _object(kind: Kind, name: str, spec: str) -> str:
    head = f"---\napiVersion: {API_VERSION}\nkind: {kind}\n"
    return f"{head}metadata:\n  name: {name}\n  namespace: shop\nspec:\n{spec}"


def _reference(field: str, kind: Kind, name: str) -> str:
    return f"  {field}:\n    apiVersion: {API_VERSION}\n    kind: {kind}\n    name: {name}\n"


def _manifests(count: int) -> Iterator[str]:
    """Domains, queues and consumers in equal parts, with all the queues on one chain."""
    yield (
        "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n"
        f"  labels:\n    {DEFAULT_TENANT_LABEL}: acme\n"
    )
    yield _object(Kind.WORKER, "app", "  {}\n")
    worker = _reference("worker", Kind.WORKER, "app")
    queues = (count - 2) // 3
    domains = count - 2 - 2 * queues
    for n in range(queues):
        yield _object(Kind.QUEUE, f"q{n}", "  messageRetentionSeconds: 345600\n")
        yield _object(
            Kind.CONSUMER,
            f"c{n}",
            worker
            + _reference("queue", Kind.QUEUE, f"q{n}")
            + _reference("deadLetterQueue", Kind.QUEUE, f"q{min(n + 1, queues - 1)}")
            + "  maxBatchSize: 10\n  maxBatchTimeoutSeconds: 5\n  maxConcurrency: 4\n"
            + "  maxRetries: 3\n  retryDelaySeconds: 30\n",
        )
    for n in range(domains):
        hostname = f"h{n % (domains - 1)}.example.com"
        yield _object(Kind.DOMAIN, f"d{n}", f"  hostname: {hostname}\n{worker}")


def _run(folder: Path, count: int) -> tuple[float, float]:
    """Seconds on the clock, and of processor time."""
    command = [sys.executable, "-m", "claimkeeper", "check", "--output=json", str(folder)]
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, os.times()
    if done.returncode != 1 or done.stderr:
        raise RuntimeError(f"check exited with {done.returncode}: {done.stderr or done.stdout}")
    report = json.loads(done.stdout)
    found = sorted(finding["rule"] for finding in report["findings"])
    if found != _PLANTED or report["summary"]["objects"] != count:
        raise RuntimeError(f"check missed what was planted: {report['summary']}")
    return seconds, sum(after[2:4]) - sum(before[2:4])


def _measure(count: int, runs: int) -> dict:
    manifests = list(_manifests(count))
    with tempfile.TemporaryDirectory(prefix="claimkeeper-") as name:
        for first in range(0, count, _PER_FILE):
            Path(name, f"{first:07}.yaml").write_text("".join(manifests[first : first + _PER_FILE]))
        clock, processor = zip(*(_run(Path(name), count) for _ in range(runs)), strict=True)
    return {
        "objects": count,
        "runs": runs,
        "seconds": round(statistics.median(clock), 3),
        "cpu_seconds": round(statistics.median(processor), 3),
    }


def measure(quick: bool) -> dict:
    """Medians for a handful of objects, which is the start-up, and for two sizes tenfold apart."""
    size, runs = (100, 1) if quick else (10_000, 3)
    startup, small, large = (_measure(count, runs) for count in (10, size, 10 * size))
    return {
        "startup_seconds": startup["seconds"],
        "sizes": [small, large],
        "tenfold_ratio": round(large["seconds"] / small["seconds"], 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="a hundredth of the sizes, one run each"
    )
    print(json.dumps(measure(parser.parse_args().quick), indent=2))
