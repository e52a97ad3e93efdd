"""A Flux ArtifactGenerator copies folders into artifacts, which a Kustomization may deploy."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from claimkeeper.manifests.documents import Document, parse
from claimkeeper.manifests.fields import dig, items_at, objects_in

_GENERATOR = "ArtifactGenerator"
# All that a folder holds, as in `@repository/apps/**`.
_CONTENTS = re.compile(r"@[^/]+/((?:[^*]*/)?)\*\*")


class Copy(NamedTuple):
    artifact: str
    # In the repository, and in the artifact.
    source: PurePosixPath
    target: PurePosixPath

    def origin(self, path: str) -> str | None:
        """Where a folder of the artifact is in the repository, if this copy brings it."""
        folder = PurePosixPath(path)
        if not folder.is_relative_to(self.target):
            return None
        return str(self.source / folder.relative_to(self.target))


def copies_in(text: str) -> Iterator[Copy]:
    for document in parse(text, lambda part: _GENERATOR not in part):
        for body, _, kind in objects_in(document.value) if type(document) is Document else ():
            for artifact in items_at(body.get("spec"), "artifacts") if kind == _GENERATOR else ():
                for copy in items_at(artifact, "copy"):
                    if source := _CONTENTS.fullmatch(str(dig(copy, "from"))):
                        target = str(dig(copy, "to")).partition("/")[2]
                        name = str(dig(artifact, "name"))
                        yield Copy(name, PurePosixPath(source[1]), PurePosixPath(target))
