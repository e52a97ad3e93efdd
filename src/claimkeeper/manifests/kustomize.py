"""Renders a kustomization with the user's own kustomize or kubectl. Plugins stay off."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from claimkeeper.children import child_environment
from claimkeeper.manifests.documents import Document, parse
from claimkeeper.manifests.fields import dig
from claimkeeper.manifests.kustomizations import is_remote
from claimkeeper.manifests.sources import KUSTOMIZATIONS, MAX_BYTES, real

# Enough to clone a remote base.
MAX_SECONDS = 120

# In one run, since the other side of a conflict may be in the rest of the input.
PIPE_IT = "pipe its output to this command with the path `-` added, and leave it out with --exclude"

_PROGRAMS = {"kustomize": "build", "kubectl": "kustomize"}
_ORIGIN = "config.kubernetes.io/origin"
# The attempt to read a remote base as a file, and temporary folders, which differ in each run.
_NOISE = re.compile(
    r"^.*(?=failed to run ')"
    r"|'/[^' ]*/claimkeeper-\w{8}': |/[^' ]*/(claimkeeper-\w{8}|kustomize-\d+)\b/?"
)
_ELSE = "or leave it out with --exclude"


class NotRendered(Exception):
    """The message names the cause and the remedy."""


class Hopeless(NotRendered):
    """Rendering its parts one by one would not help."""


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Not inside a kustomization, since kustomize takes a base that surrounds it for a cycle."""

    def is_outside(folder: str) -> bool:
        around = (here := real(Path(folder)), *here.parents)
        return not any(os.path.lexists(one / name) for one in around for name in KUSTOMIZATIONS)

    parent = next(filter(is_outside, (tempfile.gettempdir(), "/tmp", "/var/tmp")), None)
    return tempfile.TemporaryDirectory(prefix="claimkeeper-", dir=parent)


class Rendering:
    """The output for one folder, given as a real path. Raises NotRendered."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._origins: dict[str, Path | str | None] = {}
        program = next(filter(shutil.which, _PROGRAMS), None)
        if program is None:
            raise Hopeless(
                "rendering it takes kustomize or kubectl, and neither is on PATH; "
                f"install one, {_ELSE}"
            )
        # A kustomization around the user's makes kustomize note each object's source file.
        with scratch_folder() as name:
            self._around = Path(name).resolve()
            around = {
                "resources": [os.path.relpath(folder, self._around)],
                "buildMetadata": ["originAnnotations"],
            }
            text = json.dumps(around, ensure_ascii=False)
            (self._around / "kustomization.yaml").write_bytes(os.fsencode(text))
            self.text = self._run(program)

    def source_of(self, body: object) -> Path | None:
        """The real path of the file that a rendered object comes from, if that is local."""
        origin = self.origin_of(body)
        return origin if isinstance(origin, Path) else None

    def origin_of(self, body: object) -> Path | str | None:
        """That path, or the repository and path of a file in a remote base."""
        origin = dig(body, "metadata", "annotations", _ORIGIN)
        if not isinstance(origin, str):
            return None
        if origin not in self._origins:
            first = next(parse(origin), None)
            said = first.value if isinstance(first, Document) else None
            path, repository = dig(said, "path"), dig(said, "repo")
            if repository or is_remote(str(path)):
                self._origins[origin] = f"{repository or ''}//{path}"
            else:
                self._origins[origin] = None if path is None else real(self._around / str(path))
        return self._origins[origin]

    def _run(self, program: str) -> str:
        # As in Flux, a kustomization may use a file outside its own folder.
        command = [program, _PROGRAMS[program], "--load-restrictor=LoadRestrictionsNone"]
        with (self._around / "output").open("w+b") as output:
            try:
                done = subprocess.run(
                    [*command, self._around],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.PIPE,
                    env=child_environment() | {"GIT_TERMINAL_PROMPT": "0"},
                    timeout=MAX_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise NotRendered(
                    f"{program} did not render it within {MAX_SECONDS} s; "
                    f"check its remote bases, {_ELSE}"
                ) from None
            except OSError as error:
                raise Hopeless(f"cannot run {program}: {error.strerror}; reinstall it") from None
            if done.returncode:
                raise NotRendered(_failure(program, done.stderr.decode(errors="replace")))
            output.seek(0)
            data = output.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Hopeless(f"it renders to more than {MAX_BYTES // 2**20} MiB; split it, {_ELSE}")
        return data.decode(errors="replace")


def _failure(program: str, said: str) -> str:
    lines = (line for line in said.splitlines() if not line.startswith("# Warning"))
    # Each level of bases puts its own words before the cause.
    cause = " ".join(" ".join(lines).split()).rpartition("recursed accumulation of path ")[2]
    cause = _NOISE.sub("", cause)
    remedy = f"correct it, {_ELSE}"
    if "must specify --enable-helm" in said or "external plugins disabled" in said:
        remedy = PIPE_IT
    return f"{program} cannot render it: {cause[-600:] or 'it gave no reason'}; {remedy}"
