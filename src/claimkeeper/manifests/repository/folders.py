"""Which parts of the input a deployer points at. A part is a plain file or a kustomization."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from claimkeeper.manifests.kustomizations import Kustomization, located
from claimkeeper.manifests.repository.artifacts import Copy, copies_in
from claimkeeper.manifests.repository.deployers import Deployer
from claimkeeper.manifests.sources import real

Part = Path | Kustomization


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
        self._copies: dict[Path, list[Copy]] = {}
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
                yield from [one] * (not one.is_component)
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
