"""From the paths on the command line to objects, as the cluster would get them.

Each plain file and each kustomization is read by itself. Then those that a Flux Kustomization or an
Argo CD Application points at are read again, with what that adds.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from claimkeeper.manifests.read.reader import RecordReader
from claimkeeper.manifests.read.records import Unjudged
from claimkeeper.manifests.read.relevance import Relevance
from claimkeeper.manifests.repository.deployers import Deployer, mentions_deployer
from claimkeeper.manifests.repository.fixing import Fixer
from claimkeeper.manifests.repository.following import (
    DeployedFolder,
    Folders,
    Part,
    TooManyDeployers,
    deployments,
    file_of,
)
from claimkeeper.manifests.repository.kustomize import Kustomization, Rendering, discover
from claimkeeper.manifests.repository.omissions import Omissions, folded
from claimkeeper.manifests.repository.rendering import RenderedReader, Renderer
from claimkeeper.manifests.text import input_files, templates
from claimkeeper.manifests.text.documents import Unparsable, parse
from claimkeeper.manifests.text.findings import Finding, some_of, unreadable
from claimkeeper.manifests.text.input_files import FileCache
from claimkeeper.rules.takoform.tenancy import Tenancy


class Batch(NamedTuple):
    """The objects of one file, or of one kustomization."""

    reader: RecordReader
    top: Kustomization | None = None
    deployment: DeployedFolder | None = None


class Reading:
    def __init__(self, relevance: Relevance, default_namespace: str, *, fix: bool) -> None:
        self._relevance, self._default = relevance, default_namespace
        self.findings: list[Finding] = []
        self.files = 0
        # Files that cannot be parsed, and cannot concern claimkeeper either.
        self.ignored: list[str] = []
        self.unjudged: list[Unjudged] = []
        self._fixer = Fixer(self.findings) if fix else None
        self._omissions = Omissions(routes=relevance.rule is not None)
        # Templates that can only hide a tenant, which matters only beside Takoform's kinds.
        self._hiding_tenants: dict[str, list[Finding]] = {}
        self._mentions_takoform = False

    def notes(self) -> Iterator[str]:
        if self.ignored:
            yield (
                "files that cannot be parsed were passed over, since they name no kind that is "
                f"checked: {some_of(self.ignored)}"
            )
        yield from self._omissions.notes()

    def batches(self, paths: Sequence[str], exclude: Sequence[str]) -> Iterator[Batch]:
        found = list(input_files.find(paths, exclude))
        real = {path: input_files.real(path) for path in found if isinstance(path, Path)}
        self._cache = cache = FileCache({to: path for path, to in real.items()}, exclude)
        kustomizations, tops = discover(real.values(), cache.text)
        used = {file: None for one in kustomizations for file in one.files()}
        self.files += len(used)
        self._mentions_takoform = any("takoform" in cache.text(file) for file in used)
        if self._fixer:
            included = [file for file in used if not cache.is_excluded(file)]
            self._fixer.sources(included, cache, self._read_to_fix)

        with ExitStack() as stack:
            self._renderer = Renderer(cache, self._relevance, stack)
            rendered = self._render_all(tops)
            # In the order of the input, since the later object of a conflict gets the error.
            read: dict[Path | None, list[Batch]] = {}
            holders: list[Part] = [top for top in tops if self._any_file(top, mentions_deployer)]
            for path in found:
                file = real[path] if isinstance(path, Path) else None
                if file and file in used:
                    read[file] = rendered.get(file, [])
                    continue
                source = path if isinstance(path, Finding) else input_files.load(path)
                if isinstance(source, Finding):
                    self.findings.append(source)
                    continue
                self.files += 1
                self._omissions.file(source.name, text := source.text())
                if file and mentions_deployer(text):
                    holders.append(file)
                reader = self._read(source, text)
                if self._fixer and (fixed := self._fixer.file(source, reader.respellings, reader)):
                    reader = self._read(fixed, fixed.text())
                read[file] = [Batch(reader)]
            if holders and (self._relevance.rule or self._mentions_takoform):
                self._follow(holders, Folders(real.values(), kustomizations, cache.text), read)

        batches = [batch for own in read.values() for batch in own]
        self.findings += folded(self._renderer.findings())
        for name, findings in self._hiding_tenants.items():
            if self._mentions_takoform:
                self.findings += findings
            else:
                self.ignored.append(name)
        readers = [batch.reader for batch in batches]
        self.unjudged += self._omissions.close(tops, self._renderer.incomplete, readers, cache)
        yield from batches

    def _follow(
        self, holders: list[Part], folders: Folders, read: dict[Path | None, list[Batch]]
    ) -> None:
        """Replaces the batches of each part that is deployed."""
        deployed: dict[Path | None, list[Batch]] = {}
        try:
            for deployment in deployments(holders, folders, self._cache, self._renderer):
                self._omissions.deployment(deployment)
                own = [deployed.setdefault(file_of(part), []) for part in deployment.parts]
                for batches, part in zip(own, deployment.to_read, strict=False):
                    for batch in self._read_part(part, deployment.deployer):
                        batches.append(batch._replace(deployment=deployment))
        except TooManyDeployers as error:
            self.findings.append(unreadable(self._cache.name(error.file), str(error)))
        read.update(deployed)

    def _read_part(self, part: Part, deployer: Deployer | None) -> list[Batch]:
        if isinstance(part, Kustomization):
            renderings = self._renderer.render(part) if self._may_matter(part) else []
            return [Batch(self._read_rendered(part, one, deployer), part) for one in renderings]
        if isinstance(source := self._cache.load(part), Finding):
            return []
        return [Batch(self._read(source, self._cache.text(part), deployer))]

    def _read(
        self, source: input_files.InputFile, text: str, deployer: Deployer | None = None
    ) -> RecordReader:
        tenancy, rule = self._relevance.tenancy, self._relevance.rule
        reader = RecordReader(source.name, self._home(deployer), tenancy, rule)
        faults = self._parse(text, source.name, reader, deployer)
        findings = [unreadable(source.name, str(one), one.line) for one in faults]
        # Standard input was sent here on purpose, and may be a failed command's message.
        if not faults or not source.path:
            reader.findings += findings
        elif not _may_be_judged(self._relevance, source.path, text):
            self.ignored.append(source.name)
        elif tenancy.label in text or _may_be_judged(
            replace(self._relevance, tenancy=Tenancy(single=True)), source.path, text
        ):
            reader.findings += findings
        else:
            self._hiding_tenants[source.name] = findings
        return reader

    def _read_to_fix(self, source: input_files.InputFile) -> RecordReader:
        reader = RecordReader(source.name, self._default, self._relevance.tenancy, None)
        faults = self._parse(source.text(), None, reader, None)
        reader.findings = [unreadable(source.name, str(one)) for one in faults]
        return reader

    def _read_rendered(
        self, top: Kustomization, rendering: Rendering, deployer: Deployer | None
    ) -> RecordReader:
        cache, name = self._cache, self._cache.name(top.file)
        reader = RenderedReader(top, rendering, cache, self._home(deployer), self._relevance)
        for fault in self._parse(rendering.text, name, reader, deployer):
            reader.findings.append(unreadable(name, f"in its output: {fault}"))
        if top.is_written and top.is_open():
            self._omissions.remote_bases(name, rendering)
        return reader

    def _parse(
        self, text: str, name: str | None, reader: RecordReader, deployer: Deployer | None
    ) -> list[Unparsable]:
        """Without a name, nothing is counted."""
        last = ""

        def skip(document: str) -> bool:
            nonlocal last
            is_foreign = self._relevance.is_foreign(last := document)
            if is_foreign:
                reader.passed_over += 1
            return is_foreign

        self._mentions_takoform = self._mentions_takoform or "takoform" in text
        faults = []
        for document in parse(deployer.filled_in(text) if deployer else text, skip):
            if isinstance(document, Unparsable):
                faults.append(document)
                if name:
                    self._omissions.unparsable(last, name, document.line)
                continue
            if deployer:
                deployer.move(document)
            before = len(reader.records)
            reader.document(document)
            if self._relevance.rule and self._home(deployer) == "default":
                self._omissions.homeless(reader, reader.records[before:], document)
        return faults

    def _render_all(self, tops: list[Kustomization]) -> dict[Path, list[Batch]]:
        cache, batches = self._cache, {}
        for file in dict.fromkeys(file for top in tops for file in top.files()):
            if isinstance(failure := cache.load(file), Finding) and not cache.is_excluded(file):
                self.findings.append(failure)
        tops = list(filter(self._may_matter, tops))
        # With --fix, one at a time: each has to see what was rewritten for the one before.
        if not self._fixer:
            self._renderer.render_all(tops)
        for top in tops:
            batches[top.file] = own = self._read_part(top, None)
            if self._fixer and self._fixer.patches([batch.reader for batch in own], cache):
                self._renderer.forget()
                batches[top.file] = self._read_part(top, None)
        return batches

    def _may_matter(self, top: Kustomization) -> bool:
        return top.is_open() or self._any_file(top, self._relevance.may_matter)

    def _any_file(self, top: Kustomization, test: Callable[[str], bool]) -> bool:
        return any(test(self._cache.text(file)) for file in top.files())

    def _home(self, deployer: Deployer | None) -> str:
        return (deployer and deployer.default_namespace) or self._default


def _may_be_judged(relevance: Relevance, path: Path, text: str) -> bool:
    """A template that names no kind gets its objects from its chart's helpers or values."""
    if relevance.may_be_judged(text):
        return True
    if "{{" not in text or "kind:" in text:
        return False
    others = map(input_files.load, templates.helpers_and_values(path))
    return any(
        relevance.may_be_judged(one.text())
        for one in others
        if isinstance(one, input_files.InputFile)
    )
