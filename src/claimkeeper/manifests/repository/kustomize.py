"""Which files a kustomization uses, and what the user's own kustomize or kubectl makes of it.

Only kustomize knows what one renders. This module reads just the paths in it. Plugins stay off.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from claimkeeper.children import child_environment
from claimkeeper.manifests.text import input_files
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import dig, first_value
from claimkeeper.manifests.text.input_files import KUSTOMIZATIONS, MAX_BYTES, real

_GROUP = "kustomize.config.k8s.io/"
_OBJECT_FIELDS = ("resources", "bases", "components")
# With one of these it renders objects that are in no local file.
GENERATING_FIELDS = ("helmCharts", "helmChartInflationGenerator", "generators")
_WORD = re.compile(r"[\w./-]+")
_REMOTE = re.compile(r"(?:[a-z:]+://|git@|github\.com[/:])[^?]*")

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


@dataclass(eq=False)
class Kustomization:
    """All paths are real: absolute, and without links."""

    file: Path
    is_component: bool = False
    # Other kustomizations, files of whole objects, and the rest, such as patches.
    uses: list["Kustomization"] = field(default_factory=list)
    resources: list[Path] = field(default_factory=list)
    patches: list[Path] = field(default_factory=list)
    remotes: list[str] = field(default_factory=list)
    generates: bool = False
    # Its content, which is empty if it cannot be parsed, and which of `uses` each path in it means.
    fields: dict[str, Any] = field(default_factory=dict)
    children: dict[str, "Kustomization"] = field(default_factory=dict)
    # False for one that Flux or Argo CD would make from an object in `file`.
    is_written: bool = True

    def is_open(self) -> bool:
        """Whether it renders objects that no local file shows."""
        return any(one.remotes or one.generates for one in self.closure())

    def is_in_ring(self) -> bool:
        return any(self in other.closure() for other in self.uses)

    def closure(self) -> list["Kustomization"]:
        """Itself, and then all that it builds on, the nearest first."""
        found, seen = [self], {self}
        for one in found:
            found += (new := [other for other in one.uses if other not in seen])
            seen.update(new)
        return found

    def files(self) -> list[Path]:
        every = ((one.file, *one.patches, *one.resources) for one in self.closure())
        return list(dict.fromkeys(path for own in every for path in own))


def discover(
    files: Iterable[Path], text_of: Callable[[Path], str]
) -> tuple[list[Kustomization], list[Kustomization]]:
    """The kustomizations among these real paths, and those of them that are to be rendered."""
    known: dict[Path, Kustomization] = {}
    waiting: list[tuple[Kustomization, dict[str, Any]]] = []

    def visit(file: Path) -> Kustomization | None:
        if file not in known:
            body = first_value(text_of(file))
            # Flux has a Kustomization too, which is often saved under the same name.
            if isinstance(body, Map) and not str(body.get("apiVersion", _GROUP)).startswith(_GROUP):
                return None
            known[file] = Kustomization(file)
            if isinstance(body, Map):
                known[file].fields = body
            else:
                # It will not render. Any word in it may be a path, which shows what goes unchecked.
                body = {"resources": _WORD.findall(text_of(file))}
            waiting.append((known[file], body))
        return known[file]

    named = (visit(file) for file in files if file.name in input_files.KUSTOMIZATIONS)
    found = list(filter(None, named))
    for one, body in waiting:
        _read(one, body, visit)

    used = {other for one in known.values() for other in one.uses}
    tops = [one for one in found if one not in used]
    reached = {other for top in tops for other in top.closure()}
    # Kustomizations that use one another in a ring have no top. kustomize says what is wrong.
    tops += (one for one in found if one not in reached)
    return found, [top for top in tops if not top.is_component]


def is_remote(text: str) -> bool:
    return _REMOTE.match(text) is not None


def located(folder: Path, text: str) -> Path | str:
    """What a kustomization in that folder means by an entry: a real path, or a remote's URL."""
    return text if is_remote(text) else input_files.real(folder / text.replace("\0", ""))


def _read(
    one: Kustomization, body: dict[str, Any], visit: Callable[[Path], Kustomization | None]
) -> None:
    folder = one.file.parent
    one.is_component = body.get("kind") == "Component"
    one.generates = any(body.get(key) for key in GENERATING_FIELDS)
    for key, value in body.items():
        for text in _strings(value):
            # A generator's file may be written KEY=PATH.
            path = folder / (text if key in _OBJECT_FIELDS else text.rpartition("=")[2])
            if os.path.isfile(path):  # noqa: PTH113  # Unlike Path's, it takes any text.
                if key in _OBJECT_FIELDS:
                    one.resources.append(input_files.real(path))
                elif input_files.is_manifest(path):
                    one.patches.append(input_files.real(path))
            elif key not in (*_OBJECT_FIELDS, "transformers", "generators"):
                continue
            elif remote := _REMOTE.match(text):
                one.remotes.append(remote[0])
            else:
                names = (path / name for name in input_files.KUSTOMIZATIONS)
                file = next(filter(os.path.isfile, names), None)
                if file and (child := visit(input_files.real(file))):
                    one.uses.append(child)
                    one.children[text] = child


def _strings(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str) and value and "\n" not in value:
            yield value
        elif isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)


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
            said = first_value(origin)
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
