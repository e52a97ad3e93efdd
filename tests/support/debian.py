"""Debian's packages, from the sources that this machine's apt has. Nothing is installed."""

import fcntl
import shutil
import subprocess
import tempfile
from pathlib import Path

from claimkeeper.sandbox import binaries


def unpacked(name, *packages):
    """A folder of claimkeeper's cache with these packages, whose programs are in `usr/bin`."""
    return cached(name, lambda root: unpack(root, *packages))


def cached(name, fill):
    """A folder of claimkeeper's cache. It gets its name only once `fill` has returned."""
    folder = binaries.cache() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (staged := Path(scratch, name)).mkdir()
                fill(staged)
                staged.rename(folder)
    return folder


def unpack(root, *packages, alone=False):
    """Adds the dependencies that this machine lacks, or all of them if `root` is to stand alone."""
    assert shutil.which("apt-get"), f"this test gets {packages[0]} with apt; use Debian or Ubuntu"
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    with tempfile.TemporaryDirectory() as state:
        for name in ("lists", "archives"):
            Path(state, name, "partial").mkdir(parents=True)
        options = [f"Dir::State::Lists={state}/lists", f"Dir::Cache={state}", "Debug::NoLocking=1"]
        if alone:
            options.append("Dir::State::status=/dev/null")
        apt = ["apt-get", "--quiet", "--yes", *(f"--option={one}" for one in options)]
        subprocess.run([*apt, "update"], check=True)
        download = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, *download, *packages], check=True)
        for package in Path(state, "archives").glob("*.deb"):
            files = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
            extract = ["tar", "--extract", "--keep-directory-symlink", f"--directory={root}"]
            subprocess.run(extract, input=files, check=True)
