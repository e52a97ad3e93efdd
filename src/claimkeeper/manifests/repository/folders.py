"""The input's parts, and which of them a deployer points at."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from claimkeeper.manifests.repository.deployers import Deployer
from claimkeeper.manifests.repository.kustomize import Kustomization, discover, is_remote
from claimkeeper.manifests.text.fields import dig, items_at, objects_in_text, text_at
from claimkeeper.manifests.text.input_files import (
    CHART,
    FileCache,
    is_manifest,
    real,
    repository_of,
)

# What in a chart's folder is part of it.
_OWN = ("templates", "charts", CHART, "values.yaml")
_DEPENDENCY = re.compile(r"""file://([^\s"',}]+)""")
_LIBRARY = re.compile(r"(?m)^type: *\W?library")
_ALL = ".argocd-source.yaml"
_GENERATOR = re.compile("ArtifactGenerator")
# All that a folder holds, as in `@repository/apps/**`.
_CONTENTS = re.compile(r"@[^/]+/((?:[^*]*/)?)\*\*")

# A file, a Chart.yaml or a kustomization.
Part = Path | Kustomization


def file_of(part: Part) -> Path:
    return part.file if isinstance(part, Kustomization) else part


def is_chart(part: Part) -> bool:
    return isinstance(part, Path) and part.name == CHART


class Folders:
    def __init__(self, cache: FileCache) -> None:
        self._cache, found = cache, list(cache.found)
        kustomizations, tops = discover(found, cache)
        listed = dict.fromkeys(file for one in kustomizations for file in one.files())
        charts = _files_by_chart(found)
        templated = {file for own in charts.values() for file in own}
        # Also those that only a kustomization names. Then the same without the charts' own.
        self.files = [one for one in dict.fromkeys([*found, *listed]) if not cache.is_excluded(one)]
        self.untemplated = [file for file in self.files if file not in templated]
        # Each part that stands by itself, with all that it is made of.
        self.standing: dict[Part, list[Path]] = {
            **{file: [file] for file in self.untemplated if file not in listed},
            **{top: top.files() for top in tops if top.file not in templated},
            **{file: charts[file] for file in _installable(charts, cache)},
        }
        # By the names that other paths have shown to mean this repository. A path of `.` shows
        # nothing, since every repository has one.
        self.roots: dict[str, Path] = {}
        self._found = functools.cache(self._find)
        self._copies = functools.cache(lambda folder: list(self._copies_in(folder)))
        self._kustomizations = {one.file.parent: one for one in kustomizations}
        self._inside: dict[Path, dict[Path, None]] = defaultdict(dict)
        for file in (*found, *cache.programs):
            for inner, folder in zip((file, *file.parents), file.parents, strict=False):
                self._inside[folder][inner] = None

    def target(self, deployer: Deployer) -> Path | None:
        return self.located(deployer)[1]

    def located(self, deployer: Deployer) -> tuple[Path | None, Path | None]:
        """The root of its repository, and its folder."""
        if (path := self._path(deployer)) != ".":
            return self._found(deployer.origin.file.parent, path)
        is_folder = deployer.path or deployer.identity.kind == "Kustomization"
        root = self.roots.get(deployer.repository) if is_folder else None
        return root, root

    def _find(self, home: Path, path: str) -> tuple[Path | None, Path | None]:
        """A path starts at a repository's root, which is above the deployer if it is this one."""
        for root in () if path.startswith("..") else _roots(home):
            folder = real(root / path)
            if folder in self._inside or self._cache.is_file(folder / CHART):
                return root, folder
        return None, None

    def is_unread(self, deployer: Deployer) -> bool:
        """Of one with no target: whether its folder is in the repository, with files to check."""
        cache, path = self._cache, self._path(deployer)
        roots = () if path == "." or path.startswith("..") else _roots(deployer.origin.file.parent)
        there = (folder for root in roots if (folder := real(root / path)) in cache.bounds)
        return any(
            is_manifest(file := Path(folder, name)) and not cache.is_excluded(file)
            for top in there
            for folder, _, names in os.walk(top)
            for name in names
            if "/." not in os.path.join(folder, name).removeprefix(str(top))  # noqa: PTH118
        )

    def file(self, deployer: Deployer, path: str) -> Path:
        """The real path of one that starts at the root of the deployer's repository."""
        files = [real(root / path) for root in _roots(deployer.origin.file.parent)]
        inside = [file for file in files if file in self._cache.bounds] or files
        return next(filter(self._cache.is_file, inside), inside[0])

    def overrides(self, deployer: Deployer) -> list[Path]:
        """The files in an Application's folder that Argo CD lays over its source, in order."""
        if not deployer.is_argo or (folder := self.target(deployer)) is None:
            return []
        _, namespace, name = deployer.identity
        # It is the first of these for an Application outside Argo CD's own namespace.
        own = (f".argocd-source-{one}.yaml" for one in (f"{namespace}_{name}", name))
        there = [[one for one in names if os.path.lexists(folder / one)] for names in ([_ALL], own)]
        return [real(folder / names[0]) for names in there if names]

    def _path(self, deployer: Deployer) -> str:
        path = os.path.normpath(deployer.path.replace("\0", "").lstrip("/"))
        if dig(deployer.spec, "sourceRef", "kind") != "ExternalArtifact":
            return path
        # A generator in the deployer's own folder says what the artifact holds. A later copy wins.
        for artifact, source, target in reversed(self._copies(deployer.origin.file.parent)):
            if artifact == deployer.repository and Path(path).is_relative_to(target):
                return os.path.normpath(source / Path(path).relative_to(target))
        return ".."

    def _copies_in(self, folder: Path) -> Iterator[tuple[str, Path, Path]]:
        """For each folder that Flux copies: the artifact, the folder, and its path in there."""
        texts = map(self._cache.text, self._inside.get(folder, ()))
        bodies = (body for text in texts for body in objects_in_text(text, _GENERATOR))
        for artifact in (one for body in bodies for one in items_at(body, "spec", "artifacts")):
            for copy in items_at(artifact, "copy"):
                if source := _CONTENTS.fullmatch(text_at(copy, "from")):
                    target = Path(text_at(copy, "to").partition("/")[2])
                    yield text_at(artifact, "name"), Path(source[1].lstrip("/")), target

    def matching(self, file: Path, pattern: str, *, are_files: bool) -> dict[str, Path]:
        """What a glob in that file means, by path from the root. In one of files, * matches a /."""
        pattern = os.path.normpath(pattern.lstrip("/"))
        for root in _roots(file.parent):
            start = os.path.join(root, "")  # noqa: PTH118
            every = map(str, self._cache.found if are_files else self._inside)
            names = (one.removeprefix(start) for one in every if one.startswith(start))
            is_deep_enough = (
                one for one in names if are_files or one.count("/") == pattern.count("/")
            )
            found = [name for name in is_deep_enough if name and fnmatchcase(name, pattern)]
            if found and (root in self._cache.bounds or pattern[0] != "*"):
                return {name: root / name for name in found}
        return {}

    def parts(self, deployer: Deployer, *, with_switched_off: bool = False) -> list[Part]:
        if (folder := self.target(deployer)) is None:
            return []
        chart, directory = real(folder / CHART), dig(deployer.spec, "directory")
        wants_chart = deployer.is_release or dig(deployer.spec, "helm") is not None
        if folder in self._kustomizations and not wants_chart:
            return [self._kustomizations[folder]]
        if self._cache.is_file(chart) or deployer.is_release:
            return [chart] if self._cache.is_file(chart) else []
        found = self._beneath(folder, not deployer.is_argo or dig(directory, "recurse") is True)
        directory = None if with_switched_off else directory
        return [part for part in found if _is_chosen(directory, file_of(part).relative_to(folder))]

    def with_edits(
        self, deployer: Deployer, edits: dict[str, object], parts: list[Part]
    ) -> Kustomization:
        """The kustomization that the deployer's tool would put around those parts."""
        folder = self.target(deployer) or deployer.origin.file.parent
        components = [
            text if is_remote(text) else str(real(folder / text))
            for text in map(str, items_at(edits, "components"))
        ]
        if dig(deployer.spec, "ignoreMissingComponents"):
            components = [text for text in components if Path(text) in self._kustomizations]
        listed = [str(part if isinstance(part, Path) else part.file.parent) for part in parts]
        patches = [
            one | {"path": str(folder / path)} if (path := text_at(one, "path")) else one
            for one in items_at(edits, "patches")
        ]
        fields = edits | {"components": components, "patches": patches}
        one = Kustomization(deployer.origin.file, {key: own for key, own in fields.items() if own})
        one.fields["resources"] = listed
        one.resources = [part for part in parts if isinstance(part, Path)]
        for text in (*listed, *components):
            if child := self._kustomizations.get(Path(text)):
                one.children[text] = child
        return one

    def _beneath(self, folder: Path, recurses: bool) -> Iterator[Part]:
        waiting = list(reversed(self._inside.get(folder, {})))
        while waiting:
            path = waiting.pop()
            if path not in self._inside:
                yield path
            elif recurses and (one := self._kustomizations.get(path)):
                if not one.is_component:
                    yield one
            elif recurses and path / CHART not in self._inside[path]:
                waiting += reversed(self._inside[path])


def _roots(folder: Path) -> list[Path]:
    """Where its repository may begin, the outermost first."""
    top, around = repository_of(folder), [folder, *folder.parents]
    return around[around.index(top) if top else -1 :: -1]


def _files_by_chart(found: list[Path]) -> dict[Path, list[Path]]:
    """By Chart.yaml. The outermost chart has its subcharts' files too."""
    charts: dict[Path, list[Path]] = defaultdict(list)
    folders = {file.parent for file in found if file.name == CHART}
    for file in found if folders else ():
        steps = reversed(list(zip((file, *file.parents), file.parents, strict=False)))
        if at := next((at for inner, at in steps if at in folders and inner.name in _OWN), None):
            charts[at / CHART].append(file)
    return charts


def _installable(charts: Collection[Path], cache: FileCache) -> list[Path]:
    """Neither a library nor another's dependency."""
    needs = ((file, path) for file in charts for path in _DEPENDENCY.findall(cache.text(file)))
    inner = {real(file.parent / path / CHART) for file, path in needs}
    return [file for file in charts if file not in inner and not _LIBRARY.search(cache.text(file))]


def _is_chosen(directory: object, path: Path) -> bool:
    include, exclude = text_at(directory, "include"), text_at(directory, "exclude")
    if not include and not exclude:
        return True
    from wcmatch import fnmatch

    def matches(pattern: str) -> bool:
        return fnmatch.fnmatch(path.as_posix(), pattern, flags=fnmatch.BRACE)

    return matches(include or "*") and not matches(exclude)
