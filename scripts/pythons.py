"""Runs the tests that need no cluster on other Pythons, fetched from conda-forge."""

import argparse
import asyncio
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from claimkeeper.sandbox import SandboxError, binaries

ROOT = Path(__file__).resolve().parents[1]


def claimed() -> list[str]:
    """The versions in the package's classifiers, oldest first."""
    classifiers = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["classifiers"]
    minors = re.findall(r"Python :: 3\.(\d+)$", "\n".join(classifiers), re.MULTILINE)
    return [f"3.{minor}" for minor in sorted(minors, key=int)]


def passes(version: str, workers: str) -> bool:
    specs = [f"python {version}.*", "pip"]
    tools = asyncio.run(binaries.fetch(f"python-{version}", specs, ("python",), print))
    venv = ROOT / "build" / f"python-{version}"
    steps: list[list[str | Path]] = [
        [tools / "python", "-m", "venv", venv],
        [venv / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "-e", ".[dev]"],
        [venv / "bin/pytest", "--numprocesses", workers, "-m", "not cluster and not soak"],
    ]
    return all(subprocess.run(step, cwd=ROOT).returncode == 0 for step in steps)


def main() -> None:
    oldest, *_, newest = claimed()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*", default=[oldest, newest], metavar="VERSION")
    parser.add_argument("--workers", default="0", help="test files to run at once")
    options = parser.parse_args()
    for version in options.versions:
        if not re.fullmatch(r"3\.\d+", version):
            parser.error(f"{version!r} is not a Python version; write one such as {newest}")
    try:
        results = {version: passes(version, options.workers) for version in options.versions}
    except SandboxError as error:
        sys.exit(f"error: {error}")
    for version, passed in results.items():
        print(f"Python {version}: {'passed' if passed else 'FAILED'}")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
