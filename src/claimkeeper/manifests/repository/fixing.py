"""`--fix`: rewrites hostnames, and no other byte, in plain files and in bases and patches."""

import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from claimkeeper.manifests.read.reader import RecordReader, Respelling
from claimkeeper.manifests.text.documents import Unparsable, parse, unquoted
from claimkeeper.manifests.text.findings import Finding, Place, Rule, Severity
from claimkeeper.manifests.text.input_files import FileCache, real
from claimkeeper.rules.wording import quoted


class NotFixed(Exception):
    """The file is as it was. The message names the cause and the remedy."""


def rewrite(readers: Iterable[RecordReader], cache: FileCache) -> Iterator[Finding]:
    """Yields each hostname that it has rewritten, and each file that it could not."""
    by_file: dict[Path, list[Respelling]] = defaultdict(list)
    for one in (one for reader in readers for one in reader.respellings):
        if not cache.is_excluded(file := real(Path(one.finding.place.file or ""))):
            by_file[file].append(one)
    for file, respellings in by_file.items():
        try:
            _rewrite(file, respellings, cache)
        except NotFixed as error:
            message = f"--fix left this file as it was: {error}"
            yield Finding(Severity.UNCHECKED, Rule.FIX, Place(cache.name(file)), message)
            continue
        for _, _, old, new, finding in respellings:
            message = f"hostname {quoted(old)} is now {quoted(new)}"
            yield finding._replace(severity=Severity.FIXED, message=message)


def _rewrite(file: Path, respellings: Iterable[Respelling], cache: FileCache) -> None:
    data, text = cache.load(file), cache.text(file)
    if isinstance(data, Finding) or not file.is_file():
        raise NotFixed("it is not a regular file; run --fix on the file that it comes from")
    if any(isinstance(one, Unparsable) for one in parse(text)):
        raise NotFixed("part of it cannot be parsed; correct that first")
    if text.encode(encoding := json.detect_encoding(data)) != data:
        raise NotFixed("writing it back would change other bytes; save it as UTF-8 first")
    pieces, done = [], 0
    # Aliases of one anchor share its place.
    for start, end, old, new in sorted({one[:4] for one in respellings}):
        pieces += [text[done:start], _respelled(text[start:end], old, new)]
        done = end
    try:
        _replace(file, data, "".join([*pieces, text[done:]]).encode(encoding))
    except OSError as error:
        raise NotFixed(
            f"{error.strerror}; check the permissions and free space of the file and its folder"
        ) from None
    cache.forget(file)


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
