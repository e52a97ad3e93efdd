"""`--fix`: rewrites hostnames, and no other byte, in plain files and in bases and patches."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from claimkeeper.manifests.read.reader import RecordReader, Respelling
from claimkeeper.manifests.text.documents import unquoted
from claimkeeper.manifests.text.findings import Finding, Place, Rule, Severity
from claimkeeper.manifests.text.input_files import FileCache, InputFile, real
from claimkeeper.rules.wording import quoted


class Fixer:
    def __init__(self, findings: list[Finding]) -> None:
        """It adds to `findings` what it rewrites, and what it cannot."""
        self._findings = findings

    def sources(
        self, files: list[Path], cache: FileCache, read: Callable[[Path], RecordReader]
    ) -> None:
        """A partial patch has faults of its own, but its hostname is where a manifest has it."""
        for file in files:
            if isinstance(source := cache.load(file), InputFile):
                reader = read(file)
                if fixed := self.file(source, reader.respellings, reader):
                    cache.rewritten(file, fixed)

    def patches(self, readers: Iterable[RecordReader], cache: FileCache) -> bool:
        """Whether any of the hostnames that inline and JSON patches set was not canonical."""
        by_file: dict[Path, list[Respelling]] = defaultdict(list)
        for one in (one for reader in readers for one in reader.respellings):
            by_file[real(Path(one.finding.place.file or ""))].append(one)
        for file, respellings in by_file.items():
            source = cache.load(file)
            if isinstance(source, Finding) or cache.is_excluded(file):
                continue
            if fixed := self.file(source, respellings):
                cache.rewritten(file, fixed)
        return bool(by_file)

    def file(
        self, source: InputFile, respellings: list[Respelling], reader: RecordReader | None = None
    ) -> InputFile | None:
        if not respellings:
            return None
        unread = (one for one in reader.findings if one.about is None) if reader else ()
        try:
            if any(one.severity is Severity.UNCHECKED for one in unread):
                raise NotFixed("part of it cannot be parsed; correct that first")
            fixed = rewrite(source, respellings)
        except NotFixed as error:
            message = f"--fix left this file as it was: {error}"
            self._findings.append(
                Finding(Severity.UNCHECKED, Rule.FIX, Place(source.name), message)
            )
            return None
        for _, _, old, new, finding in respellings:
            message = f"hostname {quoted(old)} is now {quoted(new)}"
            self._findings.append(finding._replace(severity=Severity.FIXED, message=message))
        return fixed


class NotFixed(Exception):
    """The file is as it was. The message names the cause and the remedy."""


def rewrite(source: InputFile, respellings: Iterable[Respelling]) -> InputFile:
    if source.path is None or not source.path.is_file():
        raise NotFixed("it is not a regular file; run --fix on the file that it comes from")
    text = source.text()
    if text.encode(source.encoding) != source.data:
        raise NotFixed("writing it back would change other bytes; save it as UTF-8 first")
    pieces, done = [], 0
    # Aliases of one anchor share its place.
    for start, end, old, new in sorted({one[:4] for one in respellings}):
        pieces += [text[done:start], _respelled(text[start:end], old, new)]
        done = end
    data = "".join([*pieces, text[done:]]).encode(source.encoding)
    try:
        _replace(source.path.resolve(), source.data, data)
    except OSError as error:
        raise NotFixed(
            f"{error.strerror}; check the permissions and free space of the file and its folder"
        ) from None
    return source._replace(data=data)


def _respelled(scalar: str, old: str, new: str) -> str:
    """`scalar` is as written, with any anchor, tag, quotes or block header."""
    before, found, after = scalar.rpartition(old)
    if not found:
        # Only double quotes, with their escapes, can hide the value.
        if not scalar.endswith('"'):
            raise NotFixed("a hostname is folded over several lines; write it on one")
        return f'{scalar[: scalar.rindex(chr(34), 0, -1)]}"{new}"'
    is_plain = not after and "\n" not in before
    if is_plain and not isinstance(unquoted(new), str):
        new = f'"{new}"'  # Without its root dot, 1.2. would be a number.
    return before + new + after


def _replace(path: Path, old: bytes, new: bytes) -> None:
    """Renames a complete copy over the file, so that it is never half written."""
    status = path.stat()
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise NotFixed("it is read-only; make it writable")
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".claimkeeper-")
    copy = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(new)
            file.flush()
            os.fsync(descriptor)
        if (copy.stat().st_uid, copy.stat().st_gid) != (status.st_uid, status.st_gid):
            os.chown(copy, status.st_uid, status.st_gid)
        shutil.copymode(path, copy)
        if path.read_bytes() != old:
            raise NotFixed("it changed while it was being checked; run --fix again")
        copy.replace(path)
    finally:
        copy.unlink(missing_ok=True)
