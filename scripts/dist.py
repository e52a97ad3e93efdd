"""Builds a release's files: the sdist, the wheel, the packaged chart and their checksums."""

import argparse
import asyncio
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from claimkeeper import __version__
from claimkeeper.sandbox import SandboxError, binaries

ROOT = Path(__file__).resolve().parents[1]
CHART = ROOT / "charts/claimkeeper"


def version_fault(version: str, chart: dict[str, str], tag: str | None) -> str | None:
    # Python and Helm spell a pre-release differently, so it could not be one version.
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        return f"__version__ is {version}; write three numbers, such as 1.2.0"
    for key in ("version", "appVersion"):
        if chart[key] != version:
            return f"Chart.yaml has {key} {chart[key]}, but __version__ is {version}; change one"
    if tag not in (None, f"v{version}"):
        return f"the tag is {tag}, but __version__ is {version}; tag this commit v{version}"
    return None


def image_fault(image: str) -> str | None:
    schema = json.loads((CHART / "values.schema.json").read_text())
    if re.fullmatch(schema["properties"]["image"]["properties"]["repository"]["pattern"], image):
        return None
    return f"{image!r} is not an image repository; write one without a tag"


def package_chart(image: str | None, scratch: Path, out: Path) -> None:
    tools = asyncio.run(binaries.fetch("helm-4", ["kubernetes-helm 4.*"], ("helm",), print))
    chart = shutil.copytree(CHART, scratch / "chart")
    if image:
        # Edited as text, to keep the other comments for `helm show values`.
        values, count = re.subn(
            r"^image:\n(?:  #.*\n)*  repository: .*$",
            lambda _: f"image:\n  repository: {json.dumps(image)}",
            (chart / "values.yaml").read_text(),
            flags=re.MULTILINE,
        )
        if count != 1:
            sys.exit("error: values.yaml must have repository as the first key under image")
        (chart / "values.yaml").write_text(values)
    subprocess.run([tools / "helm", "package", chart, "--destination", out], check=True)


def build(image: str | None, out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder) / "built"
        # The wheel is built from the sdist, which proves that the sdist is complete.
        subprocess.run([sys.executable, "-m", "build", "--outdir", built, ROOT], check=True)
        package_chart(image, Path(folder), built)
        sums = [
            f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"
            for file in sorted(built.iterdir())
        ]
        (built / "SHA256SUMS").write_text("".join(sums))
        out.mkdir(parents=True, exist_ok=True)
        for file in sorted(built.iterdir()):
            print(shutil.copy(file, out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", help="the packaged chart's default image.repository")
    parser.add_argument("--tag", help="stop unless this git tag names the version")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist/")
    options = parser.parse_args()
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    fault = version_fault(__version__, chart, options.tag)
    if fault := fault or (options.image and image_fault(options.image)):
        sys.exit(f"error: {fault}")
    try:
        build(options.image, options.out)
    except (SandboxError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
