"""Builds the Dockerfile, unchanged, with buildah and no registry of images."""

import asyncio
import re
import shutil
import ssl
import subprocess
from pathlib import Path

from claimkeeper.sandbox import binaries
from tests.support import debian, namespaces

ROOT = Path(__file__).parents[2]
REPOSITORY, TAG = "localhost/claimkeeper", "built"


def tools():
    """A folder to lay over /usr in a mount namespace, where these packages then look installed."""
    packages = ("buildah", "containerd", "runc", "iproute2", "catatonit")
    return debian.unpacked("containers", *packages) / "usr"


def build(out):
    """Writes the image and a pause image into that folder, as archives."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    (version,) = set(re.findall(r"^FROM python:([\d.]+)-slim", dockerfile, re.MULTILINE))
    base = debian.cached(f"base-python-{version}", lambda root: _fill_base(root, version))
    # pip in the build has to trust whatever this machine reaches its packages through.
    ca_bundle = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    script = ["bash", Path(__file__).with_name("build.sh")]
    arguments = [tools(), f"python:{version}-slim", base, ca_bundle, out]
    with namespaces.unshare(all_users=True) as inside:
        subprocess.run([*inside, *script, *arguments], cwd=ROOT, check=True, timeout=1200)


def _fill_base(root, version):
    """Stands in for `python:VERSION-slim`: Debian, and a CPython with pip and no bytecode."""
    debian.unpack(root, "dash", alone=True)
    specs = [f"python {version}.*", "pip"]
    python = asyncio.run(binaries.fetch(f"python-{version}", specs, ("python",), print)).parent
    left_out = shutil.ignore_patterns("__pycache__", "test", "tests", "idle_test", "*.a")
    for part in ("bin", "lib"):
        shutil.copytree(python / part, root / "usr/local" / part, symlinks=True, ignore=left_out)
    (root / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
