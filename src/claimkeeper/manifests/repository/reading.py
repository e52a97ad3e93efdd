"""From the paths on the command line to records, as the cluster would get the objects."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from claimkeeper.manifests.read.records import NAMESPACE, Record, Unjudged
from claimkeeper.manifests.read.relevance import Relevance
from claimkeeper.manifests.repository.fixing import rewrite
from claimkeeper.manifests.repository.folders import Folders, file_of
from claimkeeper.manifests.repository.following import Deployment, Follower
from claimkeeper.manifests.repository.helm import Helm
from claimkeeper.manifests.repository.kustomize import Kustomization
from claimkeeper.manifests.repository.omissions import Omissions
from claimkeeper.manifests.repository.outputs import Output, OutputReader, of_file
from claimkeeper.manifests.repository.rendering import Renderer
from claimkeeper.manifests.text.findings import Finding, Place
from claimkeeper.manifests.text.input_files import FileCache


class Batch(NamedTuple):
    """The objects of one file, one kustomization or one release."""

    reader: OutputReader
    top: Kustomization | None
    # None for what no Flux Kustomization or Application deploys.
    deployment: Deployment | None


class Reading:
    def __init__(self, relevance: Relevance, namespace: str | None) -> None:
        self._relevance, self._namespace = relevance, namespace
        self.findings: list[Finding] = []
        self.files = 0
        self.unjudged: list[Unjudged] = []

    def notes(self) -> list[str]:
        return self._omissions.notes()

    def batches(
        self, paths: Sequence[str], exclude: Sequence[str], *, fix: bool, fetch: bool
    ) -> list[Batch]:
        self._cache = cache = FileCache(paths, exclude)
        folders = Folders(cache)
        failures = [one for one in map(cache.load, folders.files) if isinstance(one, Finding)]
        self.findings += [*cache.failures, *failures]
        self.files = len(folders.files) - len(failures)
        has_takoform = any("takoform" in cache.text(file) for file in folders.files)
        self._relevance = replace(self._relevance, has_takoform=has_takoform)
        if fix:
            # A partial patch has faults of its own, but its hostname is where a manifest has it.
            readers = (self._reader(of_file(file, cache)).read() for file in folders.untemplated)
            self.findings += rewrite(readers, cache)
        batches = self._batches(folders, fetch)
        # Only a rendering shows what inline and JSON patches set.
        rendered = (batch.reader for batch in batches if batch.reader.output.parts)
        if fix and (fixed := list(rewrite(rendered, cache))):
            self.findings += fixed
            batches = self._batches(Folders(cache), fetch)
        self._omissions.unused_values(folders.untemplated)
        self.findings += self._omissions.findings()
        unjudged = self._omissions.unjudged.union(*(batch.reader.unjudged for batch in batches))
        self.unjudged = sorted(
            unjudged, key=lambda one: (str(one.place.file), one.place.line or 0, one[:2])
        )
        return batches

    def _batches(self, folders: Folders, fetch: bool) -> list[Batch]:
        cache = self._cache
        self._omissions = omissions = Omissions(self._relevance, cache)
        helm = Helm(cache, omissions, self._namespace)
        renderer = Renderer(helm, cache, omissions, fetches=fetch)
        deployments = Follower(folders, renderer, helm, cache, omissions).deployments()
        # In the order of the input, since the later object of a conflict gets the error.
        order = {file: position for position, file in enumerate(folders.files)}
        pairs = [(one, output) for one in deployments for output in one.outputs or ()]
        pairs.sort(key=lambda pair: order.get(_first_file(*pair), len(order)))
        batches = [self._batch(*pair) for pair in pairs]
        _drop_what_is_deployed(batches, deployments)
        return batches

    def _batch(self, one: Deployment, output: Output) -> Batch:
        deployer = one.deployer
        reader = self._reader(output).read(deployer.change if deployer else None)
        if reader.is_ignored:
            self._omissions.ignored.add(reader.name)
        for record in reader.records:
            record.hidden_sources = one.hidden
            record.kustomization = reader.name if output.parts else None
            if deployer and deployer.creates is not None:
                is_its_own = record.kind == NAMESPACE and output.origin is deployer.origin
                record.brings_namespace |= (
                    is_its_own or record.namespace == deployer.default_namespace
                )
        return Batch(reader, one.top, None if one.cluster is None else one)

    def _reader(self, output: Output) -> OutputReader:
        return OutputReader(output, self._cache, self._namespace, self._relevance)


def _first_file(one: Deployment, output: Output) -> Path:
    """Edits put a kustomization around a deployer's parts, which is not where the objects are."""
    has_edits = one.deployer and one.deployer.edits and one.parts
    return file_of(one.parts[0]) if has_edits else output.origin.file


def _drop_what_is_deployed(batches: list[Batch], deployments: list[Deployment]) -> None:
    """A kustomization may list a part that is deployed too. That is still one object."""
    parts = {part for one in deployments if one.deployer for part in one.parts}
    deployed: dict[Place, list[Record]] = {}
    for record in (one for batch in batches if batch.deployment for one in batch.reader.records):
        deployed.setdefault(record.place(), []).append(record)
    for reader, top, deployment in batches:
        if top and not deployment and not parts.isdisjoint([*top.closure(), *top.files()]):
            reader.records = [
                record
                for record in reader.records
                if not any(
                    record.is_homeless or record.repeats(other)
                    for other in deployed.get(record.place(), ())
                )
            ]
