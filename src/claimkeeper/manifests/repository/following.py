"""Follows deployers from folder to folder, to learn what each cluster would get.

A deployer points at parts of the input. A part is a plain file or a kustomization.
"""

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from claimkeeper.manifests.repository.deployers import (
    MAX_FOLLOWED,
    Deployer,
    deployers_in,
    mentions_deployer,
)
from claimkeeper.manifests.repository.kustomize import Kustomization, Rendering, located
from claimkeeper.manifests.repository.rendering import Renderer
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import dig, items_at, objects_in_text
from claimkeeper.manifests.text.findings import ObjectKey
from claimkeeper.manifests.text.input_files import FileCache, real

_GENERATOR = "ArtifactGenerator"
# All that a folder holds, as in `@repository/apps/**`.
_CONTENTS = re.compile(r"@[^/]+/((?:[^*]*/)?)\*\*")

Part = Path | Kustomization


class ArtifactCopy(NamedTuple):
    """A Flux ArtifactGenerator copies a folder into an artifact, which may then be deployed."""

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


def copies_in(text: str) -> Iterator[ArtifactCopy]:
    for body, _, kind in objects_in_text(text, lambda part: _GENERATOR not in part):
        for artifact in items_at(body.get("spec"), "artifacts") if kind == _GENERATOR else ():
            for copy in items_at(artifact, "copy"):
                if source := _CONTENTS.fullmatch(str(dig(copy, "from"))):
                    name = str(dig(artifact, "name"))
                    target = str(dig(copy, "to")).partition("/")[2]
                    yield ArtifactCopy(name, PurePosixPath(source[1]), PurePosixPath(target))


def file_of(part: Part) -> Path:
    return part.file if isinstance(part, Kustomization) else part


class Folders:
    def __init__(
        self,
        files: Iterable[Path],
        kustomizations: Iterable[Kustomization],
        text_of: Callable[[Path], str],
    ) -> None:
        """Of the input alone, by real path."""
        self._text_of = text_of
        self._copies: dict[Path, list[ArtifactCopy]] = {}
        self._kustomizations = {one.file.parent: one for one in kustomizations}
        self._inside: dict[Path, dict[Path, None]] = defaultdict(dict)
        for file in files:
            for inner, folder in zip((file, *file.parents), file.parents, strict=False):
                self._inside[folder][inner] = None

    def target(self, deployer: Deployer) -> Path | None:
        """Its path starts at a repository's root, which is above the deployer if it is this one.

        The root itself is no evidence of that, since every repository has one.
        """
        path = os.path.normpath(deployer.path.replace("\0", "").lstrip("/"))
        if deployer.is_of_artifact:
            path = os.path.normpath(self._origin(deployer, path).replace("\0", "").lstrip("/"))
        if path == "." or path.startswith(".."):
            return None
        folders = (real(root / path) for root in _roots(deployer.file))
        return next((folder for folder in folders if folder in self._inside), None)

    def _origin(self, deployer: Deployer, path: str) -> str:
        """Empty unless a generator in the deployer's own folder says. A later copy wins."""
        if (folder := deployer.file.parent) not in self._copies:
            files = (one for one in self._inside.get(folder, ()) if one not in self._inside)
            self._copies[folder] = [one for file in files for one in copies_in(self._text_of(file))]
        copies = (one for one in self._copies[folder][::-1] if one.artifact == deployer.repository)
        return next(filter(None, (one.origin(path) for one in copies)), "")

    def matching(self, file: Path, pattern: str) -> list[str]:
        """The folders that a glob in that file means, from the repository's root."""
        for root in _roots(file):
            found = [root]
            for name in PurePosixPath(pattern.lstrip("/")).parts:
                inner = (one for folder in found for one in self._inside.get(folder, ()))
                found = [
                    one for one in inner if one in self._inside and fnmatchcase(one.name, name)
                ]
            if found and found != [root]:
                return [one.relative_to(root).as_posix() for one in found]
        return []

    def parts(self, deployer: Deployer) -> list[Part]:
        folder = self.target(deployer)
        if folder is None:
            return []
        if folder in self._kustomizations:
            return [self._kustomizations[folder]]
        if folder / "Chart.yaml" in self._inside[folder]:
            return []
        found = self._beneath(folder, deployer.recurses)
        return [part for part in found if _is_chosen(deployer, file_of(part).relative_to(folder))]

    def with_edits(self, deployer: Deployer, parts: list[Part]) -> Kustomization:
        """The kustomization that the deployer's tool would put around those parts."""
        one = Kustomization(deployer.file, is_written=False)
        one.resources = [part for part in parts if isinstance(part, Path)]
        one.children = {
            str(part.file.parent): part for part in parts if isinstance(part, Kustomization)
        }
        one.fields = deployer.edits | {"resources": [*one.children, *map(str, one.resources)]}
        if isinstance(named := one.fields.get("components"), list):
            folder = self.target(deployer) or deployer.file.parent
            components = [located(folder, str(text)) for text in named]
            one.fields["components"] = list(map(str, components))
            for path in components:
                if isinstance(path, Path) and path in self._kustomizations:
                    one.children[str(path)] = self._kustomizations[path]
        one.uses = list(one.children.values())
        return one

    def _beneath(self, folder: Path, recurses: bool) -> Iterator[Part]:
        waiting = list(reversed(self._inside[folder]))
        while waiting:
            path = waiting.pop()
            if path not in self._inside:
                yield path
            elif recurses and (one := self._kustomizations.get(path)):
                if not one.is_component:
                    yield one
            elif recurses:
                waiting += reversed(self._inside[path])


def _roots(file: Path) -> list[Path]:
    """Where its repository may begin, the outermost first."""
    roots = []
    for root in file.parents:
        roots.append(root)
        if os.path.lexists(root / ".git"):
            break
    return roots[::-1]


def _is_chosen(deployer: Deployer, path: Path) -> bool:
    if not deployer.include and not deployer.exclude:
        return True
    from wcmatch import fnmatch

    def matches(pattern: str) -> bool:
        return fnmatch.fnmatch(path.as_posix(), pattern, flags=fnmatch.BRACE)

    return matches(deployer.include or "*") and not matches(deployer.exclude)


class TooManyDeployers(Exception):
    def __init__(self, deployer: Deployer) -> None:
        super().__init__(
            f"more than {MAX_FOLLOWED:,} Kustomizations and Applications lead on from one another, "
            "so the rest were not followed; check each cluster's folders in a run of its own"
        )
        self.file = deployer.file


@dataclass(eq=False)
class Start:
    """Where deployers lie that nothing else deploys. What they lead to is applied together."""

    path: Path
    # All that they lead to. Two starts that have one in common cannot be for one cluster.
    deployers: set[ObjectKey] = field(default_factory=set)


class DeployedFolder(NamedTuple):
    deployer: Deployer
    start: Start
    # Empty for the cluster that the start is applied to.
    cluster: str
    # What the deployer points at, and what to read for it: the same, or one part with its edits.
    parts: list[Part]
    to_read: list[Part]


def deployments(
    holders: Sequence[Part], folders: Folders, cache: FileCache, renderer: Renderer
) -> Iterator[DeployedFolder]:
    """`holders` are the parts that may have deployers. Raises TooMany."""
    renderer.render_all([one for one in holders if isinstance(one, Kustomization)])
    deployers_of = functools.partial(_deployers_of, folders, cache, renderer)
    as_written = functools.cache(lambda part: deployers_of(part, None))
    parts_of = functools.cache(folders.parts)
    reached, every, waiting = set(), [], list(holders)
    for part in waiting:
        for deployer in as_written(part):
            every.append(deployer)
            new = [one for one in parts_of(deployer) if one != part and one not in reached]
            reached.update(new)
            waiting += new
    foreign = _of_other_repositories(every, folders)

    # Files of one folder that define one deployer each are for a cluster each.
    defined = Counter(
        (file_of(part).parent, identity)
        for part in holders
        for identity in {one.identity for one in as_written(part)}
    )
    starts: dict[Path, Start] = {}
    deployed: set[Part] = set()
    count = 0
    for holder in sorted(holders, key=reached.__contains__):
        if holder in deployed:
            continue
        file, own = file_of(holder), as_written(holder)
        is_alone = any(defined[file.parent, one.identity] > 1 for one in own)
        path = file.with_suffix("") if is_alone else file.parent
        start = starts.setdefault(path, Start(path))
        queue = [(deployer, "") for deployer in own]
        # A deployer often lies in the folder that it points at.
        seen = set()
        for deployer, above in queue:
            cluster = deployer.cluster or above
            target = (deployer.path, cluster, deployer.namespace, deployer.default_namespace)
            key = (deployer.file, deployer.identity.name, target)
            if key in seen:
                continue
            seen.add(key)
            if (count := count + 1) > MAX_FOLLOWED:
                raise TooManyDeployers(deployer)
            start.deployers.add(deployer.identity)
            is_ours = (deployer.repository, folders.target(deployer)) not in foreign
            to_read = parts = parts_of(deployer) if is_ours else []
            if parts and deployer.edits:
                to_read = [folders.with_edits(deployer, parts)]
            deployed.update(parts)
            yield DeployedFolder(deployer, start, cluster, parts, to_read)
            queue += ((one, cluster) for part in to_read for one in deployers_of(part, deployer))


def _deployers_of(
    folders: Folders, cache: FileCache, renderer: Renderer, part: Part, parent: Deployer | None
) -> list[Deployer]:
    if isinstance(part, Path):
        return list(deployers_in(cache.text(part), lambda _: part, folders.matching, parent))
    found: list[Deployer] = []
    if any(mentions_deployer(cache.text(file)) for file in part.files()):
        for one in renderer.render(part):

            def file(body: Map, rendering: Rendering = one) -> Path:
                return rendering.source_of(body) or part.file

            found += deployers_in(one.text, file, folders.matching, parent)
    return [one for one in found if not cache.is_excluded(one.file)]


def _of_other_repositories(every: list[Deployer], folders: Folders) -> set[tuple[str, Path]]:
    """Many repositories have a `deploy` folder. Ours is the one that most deployers find here."""
    found = [(one.repository, folder) for one in every if (folder := folders.target(one))]
    uses = Counter(repository for repository, _ in found)
    rivals: dict[Path, dict[str, None]] = defaultdict(dict)
    for repository, folder in found:
        rivals[folder][repository] = None
    return {
        (repository, folder)
        for folder, repositories in rivals.items()
        for repository in sorted(repositories, key=uses.__getitem__, reverse=True)[1:]
    }
