"""etcd, Kubernetes and Helm from conda-forge: fetched once, then cached."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import rattler

from claimkeeper.sandbox import SandboxError

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm")


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "claimkeeper"


async def control_plane(kubernetes: str, helm: str, say: Callable[[str], None]) -> Path:
    """The folder that holds `PROGRAMS`."""
    for version in (kubernetes, helm):
        if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", version):
            raise SandboxError(f"{version!r} is not a version; write one such as 1.34 or 4")
    specs = [
        "etcd 3.*",
        f"kubernetes-server {kubernetes}.*",
        f"kubernetes-client {kubernetes}.*",
        f"kubernetes-helm {helm}.*",
    ]
    return await fetch(f"kubernetes-{kubernetes}-helm-{helm}", specs, PROGRAMS, say)


async def fetch(
    name: str, specs: list[str], programs: tuple[str, ...], say: Callable[[str], None]
) -> Path:
    """Installs conda packages under `name` in the cache, and returns their `bin`."""
    prefix = cache() / name
    complete = prefix / ".complete"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            say(f"Fetching {', '.join(specs)} from conda-forge into {prefix} (once)")
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                virtual = rattler.VirtualPackage.detect()
                records = await rattler.solve(["conda-forge"], specs, virtual_packages=virtual)
                megabytes = sum(record.size or 0 for record in records) // 2**20
                say(f"Installing {len(records)} packages ({megabytes} MiB)")
                await rattler.install(records, prefix, show_progress=True)
            except Exception as error:  # rattler's errors share no base class.
                raise SandboxError(
                    f"cannot fetch from conda-forge: {error}; check the versions and the network"
                ) from error
            complete.touch()
    if missing := [program for program in programs if not (prefix / "bin" / program).exists()]:
        raise SandboxError(f"{prefix} lacks {', '.join(missing)}; delete it to fetch it again")
    return prefix / "bin"
