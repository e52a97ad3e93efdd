"""From the paths on the command line to text. Nothing outside `Bounds` is ever read."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from claimkeeper.manifests.text.findings import Finding, unreadable

STDIN, STDIN_NAME = "-", "(stdin)"
# About 100,000 objects as people write them.
MAX_BYTES = 64 * 2**20
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART = "Chart.yaml"
_SUFFIXES = (".yaml", ".yml", ".json")
OUTSIDE = (
    "leads outside the repository and the paths given, so it is not read; move it inside, or add "
    "its real path to the command"
)


class InputFile(NamedTuple):
    name: str
    # None for standard input.
    path: Path | None
    data: bytes

    @property
    def encoding(self) -> str:
        return json.detect_encoding(self.data)

    def text(self) -> str:
        """As kubectl decodes it: a byte that is not valid becomes U+FFFD."""
        return self.data.decode(self.encoding, errors="replace")


class Bounds:
    """The paths given, and the Git repositories that they lie in.

    A pull request can name any file, and a finding would print a part of it. `.git` is out of
    bounds too, since CI keeps its token there.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._roots: set[Path] = set()
        for given in set(paths) - {STDIN}:
            target, around = real(Path(given)), repository_of(Path(os.path.abspath(given)).parent)  # noqa: PTH100
            # A pull request may have turned a path that CI names into a link.
            if around is None or _is_within(target, {real(around)}):
                own = target.parent if target.name in (*KUSTOMIZATIONS, CHART) else target
                self._roots |= {own, repository_of(target) or own}

    def __contains__(self, target: Path) -> bool:
        """Of a real path."""
        return _is_within(target, self._roots)


def _is_within(target: Path, roots: set[Path]) -> bool:
    for path in (target, *target.parents):
        if path in roots or path.name.lower() == ".git":
            return path in roots
    return False


def repository_of(path: Path) -> Path | None:
    return next((one for one in (path, *path.parents) if os.path.lexists(one / ".git")), None)


def find(
    paths: Sequence[str], exclude: Sequence[str], bounds: Bounds
) -> Iterator[Path | Finding | None]:
    """Each file once, in the order given, and a folder's files by name. None is standard input."""
    seen: set[Path] = set()
    nothing = True
    for given in dict.fromkeys(paths):
        for found in [None] if given == STDIN else _files(Path(given), exclude, bounds, seen):
            nothing = False
            yield found
    if paths and nothing:
        yield unreadable(
            paths[0],
            "found no .yaml, .yml or .json file to check; correct the path"
            + (" or --exclude" if exclude else ""),
        )


def _files(
    top: Path, exclude: Sequence[str], bounds: Bounds, seen: set[Path]
) -> Iterator[Path | Finding]:
    waiting = [top]
    while waiting:
        path = waiting.pop()
        if is_excluded(path, exclude):
            continue
        try:
            is_folder = path.is_dir()
            # A file that is named is read, whatever it is called. In a folder, a pipe would block.
            wanted = path is top or is_folder or is_manifest(path)
            if not wanted or (target := real(path)) in seen:
                continue
            seen.add(target)
            if target not in bounds:
                yield unreadable(str(path), f"this link {OUTSIDE}, or leave it out with --exclude")
            elif is_folder:
                visible = (one for one in path.iterdir() if not one.name.startswith("."))
                waiting += sorted(visible, reverse=True)
            else:
                yield path
        except OSError as error:
            yield _failure(str(path), error)


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this raises for no text, and not for links that form a loop."""
    text = str(path).replace("\0", "")
    try:
        return Path(os.path.realpath(text))
    except UnicodeEncodeError:  # The locale lacks a letter, and Git keeps names in UTF-8.
        return Path(os.fsdecode(os.path.realpath(text.encode(errors="replace"))))


def is_manifest(path: Path) -> bool:
    named_so = path.suffix.lower() in _SUFFIXES or path.name in KUSTOMIZATIONS
    return named_so and (path.is_file() or not path.exists())


def is_excluded(path: Path, patterns: Sequence[str]) -> bool:
    """A pattern matches whole parts, anywhere in the path."""
    if not patterns:
        return False
    from wcmatch import glob

    written = [Path(pattern).as_posix().strip("/") for pattern in patterns]
    # No glob matches a root or `..`.
    inside = "/".join(part for part in path.parts if part not in (path.anchor, ".."))
    anywhere = [f"**/{pattern}{below}" for pattern in written for below in ("", "/**")]
    if glob.globmatch(inside, anywhere, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE):
        return True
    # Here a single * may also stand for several folders.
    return any(fnmatchcase(f"/{path.as_posix()}/", f"*/{pattern}/*") for pattern in written)


def load(path: Path | None) -> InputFile | Finding:
    name = str(path) if path else STDIN_NAME
    try:
        if path is None:
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        return _failure(name, error)
    if len(data) > MAX_BYTES:
        return unreadable(
            name, f"larger than {MAX_BYTES // 2**20} MiB; split it, or leave it out with --exclude"
        )
    if path is None and not data.strip():
        # Otherwise a failed `helm template |` would pass as clean.
        return unreadable(name, "standard input is empty; check the command that feeds it")
    return InputFile(name, path, data)


def _failure(name: str, error: OSError) -> Finding:
    return unreadable(name, f"cannot read: {error.strerror}; check the path and its permissions")


class FileCache:
    """Reads each file once, by its real path."""

    def __init__(self, found: Mapping[Path, Path], exclude: Sequence[str], bounds: Bounds) -> None:
        """`found` gives, for a real path, the path by which the command line led to it."""
        self._found, self._shown, self._exclude, self.bounds = found, dict(found), exclude, bounds
        self._is_absolute = all(path.is_absolute() for path in found.values())
        self._loaded: dict[Path, InputFile | Finding] = {}
        self._texts: dict[Path, str] = {}
        self._excluded: dict[Path, bool] = dict.fromkeys(found, False)

    def name(self, real: Path) -> str:
        return str(self._path(real))

    def is_excluded(self, real: Path) -> bool:
        if real not in self._excluded:
            self._excluded[real] = is_excluded(self._path(real), self._exclude)
        return self._excluded[real]

    def is_file(self, real: Path) -> bool:
        """Whether it can be read. A pipe would block, unless the command line names it."""
        # Unlike Path's method, this takes any text.
        return real in self._found or (real in self.bounds and os.path.isfile(real))  # noqa: PTH113

    def load(self, real: Path) -> InputFile | Finding:
        if real not in self._loaded:
            if self.is_file(real):
                self._loaded[real] = load(self._path(real))
            else:
                return unreadable(self.name(real), self.why_not(real))
        return self._loaded[real]

    def text(self, real: Path) -> str:
        """Empty for a file that cannot be read."""
        if real not in self._texts:
            source = self.load(real)
            self._texts[real] = "" if isinstance(source, Finding) else source.text()
        return self._texts[real]

    def why_not(self, real: Path) -> str:
        """Continues a sentence about a path that is no file to read."""
        return "is no file; correct it" if real in self.bounds else OUTSIDE

    def rewritten(self, real: Path, source: InputFile) -> None:
        self._loaded[real], self._texts[real] = source, source.text()

    def _path(self, real: Path) -> Path:
        if real not in self._shown:
            self._shown[real] = real if self._is_absolute else Path(os.path.relpath(real))
        return self._shown[real]
