"""From the paths on the command line to text. Nothing outside `Bounds` is ever read."""

import functools
import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from fnmatch import fnmatchcase
from pathlib import Path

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


def _is_excluded(path: Path, patterns: Sequence[str]) -> bool:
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


class FileCache:
    """Finds the input's files, and reads each file once. It is asked about real paths."""

    def __init__(self, paths: Sequence[str], exclude: Sequence[str]) -> None:
        self.bounds, self._exclude = Bounds(paths), exclude
        self._is_absolute = all(Path(one).is_absolute() for one in paths)
        # In the order given, and a folder's by name. Each with the path that led to it.
        self.found: dict[Path, Path] = {}
        # Jsonnet, which is not run, since it can import any file.
        self.programs: set[Path] = set()
        # What was given or found, and cannot be listed.
        self.failures: list[Finding] = []
        self._seen: set[Path] = set()
        self._loaded: dict[Path, bytes | Finding] = {}
        self._texts: dict[Path, str] = {}
        self.name = functools.cache(self._name)
        self.is_excluded = functools.cache(self._is_excluded)
        for given in paths:
            if given == STDIN:
                self.found[real(Path(STDIN_NAME))] = Path(STDIN_NAME)
            else:
                self._find(Path(given))
        if paths and not self.found and not self.failures:
            message = "found no .yaml, .yml or .json file to check; correct the path"
            self.failures.append(
                unreadable(paths[0], message + (" or --exclude" if exclude else ""))
            )

    def _find(self, top: Path) -> None:
        waiting = [top]
        while waiting:
            if _is_excluded(path := waiting.pop(), self._exclude):
                continue
            if path.suffix == ".jsonnet" and path is not top and real(path) in self.bounds:
                self.programs.add(real(path))
            try:
                is_folder = path.is_dir()
                # A file that is named is read, whatever it is. In a folder, a pipe would block.
                wanted = path is top or is_folder or is_manifest(path)
                if not wanted or (target := real(path)) in self._seen:
                    continue
                self._seen.add(target)
                if target not in self.bounds:
                    message = f"this link {OUTSIDE}, or leave it out with --exclude"
                    self.failures.append(unreadable(str(path), message))
                elif is_folder:
                    visible = (one for one in path.iterdir() if not one.name.startswith("."))
                    waiting += sorted(visible, reverse=True)
                else:
                    self.found[target] = path
            except OSError as error:
                self.failures.append(_failure(str(path), error))

    def _name(self, file: Path) -> str:
        return str(self.found.get(file) or (file if self._is_absolute else os.path.relpath(file)))

    def _is_excluded(self, file: Path) -> bool:
        return file not in self.found and _is_excluded(Path(self.name(file)), self._exclude)

    def is_file(self, file: Path) -> bool:
        """Whether it can be read. A pipe would block, unless the command line names it."""
        # Unlike Path's method, this takes any text.
        return file in self.found or (file in self.bounds and os.path.isfile(file))  # noqa: PTH113

    def matching(self, pattern: Path) -> list[Path]:
        """That file if there is one, or else those of the input that it matches as a glob."""
        if self.is_file(pattern) or not re.search(r"[*?[]", str(pattern)):
            return [pattern] if self.is_file(pattern) else []
        from wcmatch import glob

        names = glob.globfilter(list(map(str, self.found)), str(pattern), flags=glob.GLOBSTAR)
        return sorted(map(Path, names))

    def why_not(self, file: Path) -> str:
        """Continues a sentence about a path that is no file to read."""
        return "is no file; correct it" if file in self.bounds else OUTSIDE

    def load(self, file: Path) -> bytes | Finding:
        if file not in self._loaded:
            if not self.is_file(file):
                return unreadable(self.name(file), self.why_not(file))
            self._loaded[file] = _load(self.name(file))
        return self._loaded[file]

    def text(self, file: Path) -> str:
        """As kubectl decodes it, with U+FFFD for a stray byte. Empty if it cannot be read."""
        if file not in self._texts:
            data = data if isinstance(data := self.load(file), bytes) else b""
            self._texts[file] = data.decode(json.detect_encoding(data), errors="replace")
        return self._texts[file]

    def forget(self, file: Path) -> None:
        """After it has changed."""
        del self._loaded[file], self._texts[file]


def _load(name: str) -> bytes | Finding:
    is_piped = name == STDIN_NAME
    try:
        with nullcontext(sys.stdin.buffer) if is_piped else Path(name).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        return _failure(name, error)
    if len(data) > MAX_BYTES:
        return unreadable(
            name, f"larger than {MAX_BYTES // 2**20} MiB; split it, or leave it out with --exclude"
        )
    if is_piped and not data.strip():
        # Otherwise a failed `helm template |` would pass as clean.
        return unreadable(name, "standard input is empty; check the command that feeds it")
    return data


def _failure(name: str, error: OSError) -> Finding:
    return unreadable(name, f"cannot read: {error.strerror}; check the path and its permissions")
