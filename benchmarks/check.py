"""How `claimkeeper check` scales: `python -m benchmarks.check [--quick] [--repository]`.

Each figure is one whole run of the command, start-up included.
"""

import argparse
import asyncio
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
from claimkeeper.sandbox import binaries

_PER_FILE = 1_000
# What `_manifests` plants at the very end, so that a run which stops early cannot pass.
_PLANTED = ["dead-letter-cycle", "duplicate-hostname"]

_APPLICATION = """apiVersion: apps/v1
kind: Deployment
metadata: {name: "NAME"}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, envFrom: [{configMapRef: {name: web}}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: "NAME"}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: "NAME"}
spec:
  rules:
    - host: HOST
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: "NAME", port: {number: 80}}}}]}
"""  # noqa: E501
_KUSTOMIZATION = """resources: [all.yaml]
configMapGenerator: [{name: web, literals: [name=NAME]}]
images: [{name: web, newTag: v2}]
patches:
  - target: {kind: Ingress}
    patch: '[{"op": "replace", "path": "/spec/rules/0/host", "value": "NAME.${zone}"}]'
"""
_SYNC = """apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: NAME, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./apps/NAME
  targetNamespace: NAME
  postBuild: {substitute: {zone: example.com}}
"""
_RELEASE = """apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: NAME, namespace: NAME}
spec:
  chart: {spec: {chart: ./charts/NAME, sourceRef: {kind: GitRepository, name: flux-system}}}
  values: {label: LABEL}
"""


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


def _run(folder: Path, count: int, planted: list[str], path: str = "") -> tuple[float, float]:
    """Seconds on the clock, and of processor time."""
    command = [sys.executable, "-m", "claimkeeper", "check", "--output=json", str(folder)]
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    seconds, after = time.perf_counter() - start, os.times()
    if done.returncode != 1 or done.stderr:
        raise RuntimeError(f"check exited with {done.returncode}: {done.stderr or done.stdout}")
    report = json.loads(done.stdout)
    found = sorted(finding["rule"] for finding in report["findings"])
    if found != planted or report["summary"]["objects"] != count:
        raise RuntimeError(f"check missed what was planted: {report['summary']}")
    return seconds, sum(after[2:4]) - sum(before[2:4])


def _application(name: str, host: str) -> str:
    return _APPLICATION.replace("NAME", name).replace("HOST", host)


def _repository(kustomizations: int, charts: int) -> Iterator[tuple[str, str]]:
    """Flux deploys each folder, and each chart. The last chart has the first folder's host."""
    for n in range(kustomizations):
        yield f"apps/app-{n}/all.yaml", _application("web", "www.example.com")
        yield f"apps/app-{n}/kustomization.yaml", _KUSTOMIZATION.replace("NAME", f"app-{n}")
        yield f"cluster/app-{n}.yaml", _SYNC.replace("NAME", f"app-{n}")
    for n in range(charts):
        name, label = f"chart-{n}", "app-0" if n == charts - 1 else f"chart-{n}"
        template = _application("{{ .Release.Name }}", "{{ .Values.label }}.{{ .Values.zone }}")
        yield f"charts/{name}/Chart.yaml", f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n"
        yield f"charts/{name}/values.yaml", "zone: example.com\n"
        yield f"charts/{name}/templates/all.yaml", template
        yield f"cluster/{name}.yaml", _RELEASE.replace("NAME", name).replace("LABEL", label)


def measure_repository(quick: bool) -> dict:
    """One run, with kubectl, which starts more slowly than kustomize."""
    kustomizations, charts = (10, 2) if quick else (500, 50)
    programs = asyncio.run(binaries.control_plane("1.34", "4", lambda _: None))
    with tempfile.TemporaryDirectory(prefix="claimkeeper-") as name:
        for path, text in _repository(kustomizations, charts):
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(name, path).write_text(text)
        times = _run(Path(name), kustomizations + charts, ["route-conflict"], str(programs))
    return {
        "kustomizations": kustomizations,
        "charts": charts,
        "seconds": round(times[0], 1),
        "cpu_seconds": round(times[1], 1),
    }


def _measure(count: int, runs: int) -> dict:
    manifests = list(_manifests(count))
    with tempfile.TemporaryDirectory(prefix="claimkeeper-") as name:
        for first in range(0, count, _PER_FILE):
            Path(name, f"{first:07}.yaml").write_text("".join(manifests[first : first + _PER_FILE]))
        clock, processor = zip(
            *(_run(Path(name), count, _PLANTED) for _ in range(runs)), strict=True
        )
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
    parser.add_argument(
        "--repository", action="store_true", help="kustomizations and charts, not plain files"
    )
    given = parser.parse_args()
    print(json.dumps((measure_repository if given.repository else measure)(given.quick), indent=2))
