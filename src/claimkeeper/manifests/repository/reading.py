"""From the paths on the command line to records, as the cluster would get the objects."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from claimkeeper.manifests.read.chart_values import routes_in
from claimkeeper.manifests.read.reader import RecordReader
from claimkeeper.manifests.read.records import NAMESPACE, Record, Unjudged, Why
from claimkeeper.manifests.read.relevance import OTHER_KINDS, Relevance
from claimkeeper.manifests.repository.fixing import Fixer
from claimkeeper.manifests.repository.folders import Folders, Part, file_of
from claimkeeper.manifests.repository.following import Deployment, Follower
from claimkeeper.manifests.repository.helm import STAND_IN, Helm
from claimkeeper.manifests.repository.kustomize import Kustomization, discover
from claimkeeper.manifests.repository.omissions import Omissions
from claimkeeper.manifests.repository.outputs import Output, noted_origin, of_file
from claimkeeper.manifests.repository.rendering import Renderer
from claimkeeper.manifests.repository.staging import Stage
from claimkeeper.manifests.text import input_files, templates
from claimkeeper.manifests.text.documents import Map, Unparsable, parse
from claimkeeper.manifests.text.fields import dig, first_value, objects_in, text_at, value_at
from claimkeeper.manifests.text.findings import Finding, Place, some_of, unreadable
from claimkeeper.manifests.text.input_files import CHART, Bounds, FileCache, real
from claimkeeper.rules.routes.kinds.catalogue import route_source
from claimkeeper.rules.sources import Field
from claimkeeper.rules.takoform.tenancy import Tenancy

_LOCAL_DEPENDENCY = re.compile(r"""file://([^\s"',}]+)""")


class OutputReader(RecordReader):
    def __init__(
        self, output: Output, cache: FileCache, namespace: str | None, relevance: Relevance
    ) -> None:
        """`namespace` is for the objects that have none. None if the user has not named one."""
        name = cache.name(output.origin.file)
        super().__init__(name, namespace or "default", relevance.tenancy, relevance.rule)
        self._output, self._cache, self._is_assumed = output, cache, namespace is None
        # While a route in a chart's values is read: the release's stand-in, and where the route is.
        self._within: tuple[Map, Field] | None = None
        self.unjudged: list[Unjudged] = []
        # For each record: the file, local or remote, that brings it.
        self.bases: dict[Record, object] = {}

    def _object(self, body: Map, version: object, named: object) -> None:
        if self._cache.is_excluded(self._output.source(body).origin.file):
            return
        before = len(self.records)
        if version != STAND_IN:
            super()._object(body, version, named)
        elif self._route_kinds:
            self._release(body)
        group = OTHER_KINDS.get(str(named))
        if self._route_kinds and group and group in str(version) and len(self.records) == before:
            self.unjudged.append(Unjudged(Why.OTHER_KIND, str(named), self._place(body, ())))

    def _release(self, body: Map) -> None:
        """Each route in its values is judged under the release's kind and name."""
        kind, name = text_at(body, "spec", "kind"), text_at(body, "metadata", "name")
        namespace, before = text_at(body, "metadata", "namespace"), len(self.records)
        found = list(routes_in(dig(body, "spec", "values"), text_at(body, "spec", "release")))
        for path, route in found if dig(body, "spec", "isComplete") else [*found, ((), None)]:
            head = text_at(route, "apiVersion"), text_at(route, "kind")
            source = route_source(*head, self._route_kinds)
            self._within = body, path
            if route is None or source is None or templates.remedy(namespace):
                self.unjudged.append(Unjudged(Why.HELM_VALUES, kind, self._place(body, ())))
                continue
            title = f"{name} ({'.'.join(map(str, path))})" if self.records[before:] else name
            metadata = {"annotations": dig(route, "metadata", "annotations")}
            metadata |= {"name": title, "namespace": namespace}
            record = self.add_route(source, route | {"metadata": metadata}, kind)
            record.is_in_values = record.brings_namespace = True
        self._within = None

    def _record(self, kind: str, body: dict[str, Any]) -> Record:
        record, output = super()._record(kind, body), self._output
        source = output.source(self._within[0] if self._within else body)
        is_named = dig(body, "metadata", "namespace") and (source.is_file or source is output)
        record.is_homeless = self._is_assumed and record.namespace == "default" and not is_named
        if not output.is_file and kind != NAMESPACE:
            is_remote = source is output and output.folder
            file = self._cache.name(source.origin.file)
            self.bases[record] = noted_origin(body) if is_remote else file
        return record

    def _place(self, body: dict[str, Any], path: Field) -> Place:
        if self._output.is_file:
            return super()._place(body, path)
        if not self._within:
            return self._output.place(body, path, self._cache)
        release, at = self._within
        if not path and body is not release:
            return self._output.place(release, (), self._cache)
        return self._output.place_in_values(release, at, value_at(body, path), self._cache)

    def _hostname_span(self, body: dict[str, Any]) -> tuple[int, int] | None:
        """In a rendering: only for a patch that is no manifest, and where there is no doubt."""
        if self._output.is_file:
            return super()._hostname_span(body)
        path, written = ("spec", "hostname"), self._output.source(body).as_written(body)
        if written and value_at(body, path) != value_at(written, path):
            for _, found in self._output.matches(body, path, self._cache):
                return found[0].span(1) if len(found) == 1 else None
        return None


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
        # Files that cannot be parsed, and cannot concern claimkeeper either.
        self._ignored: list[str] = []

    def notes(self) -> Iterator[str]:
        if self._ignored:
            yield (
                "files that cannot be parsed were passed over, since they name no kind that is "
                f"checked: {some_of(self._ignored)}"
            )
        if off := self._omissions.switched_off:
            yield f"these were passed over, since Argo CD is told to leave them out: {some_of(off)}"
        if self._omissions.elsewhere and self._relevance.rule:
            yield (
                "these Kustomizations and Applications deploy a folder that is not known to be in "
                f"the input, so their routes may be missing: {some_of(self._omissions.elsewhere)}"
            )

    def batches(
        self, paths: Sequence[str], exclude: Sequence[str], *, fix: bool, fetch: bool
    ) -> list[Batch]:
        found = self._find(paths, exclude)
        cache = self._cache
        self._omissions = omissions = Omissions(self._relevance, cache)
        kustomizations, tops = discover(found, cache)
        parts, templated = _parts(found, kustomizations, tops, cache)
        every = dict.fromkeys([*found, *(file for one in kustomizations for file in one.files())])
        every = dict.fromkeys(file for file in every if not cache.is_excluded(file))
        failures = [one for one in map(cache.load, every) if isinstance(one, Finding)]
        self.findings += failures
        self.files += len(every) - len(failures)
        self._has_takoform = any("takoform" in cache.text(file) for file in every)

        with ExitStack() as stack:
            helm, stage = Helm(cache, omissions), Stage(stack, cache, fetches=fetch)
            renderer = Renderer(stage, helm, cache, omissions)
            if fix:
                self._fix([file for file in every if file not in templated], tops, renderer)
            folders = Folders(found, kustomizations, cache)
            deployments = Follower(folders, renderer, helm, cache, omissions).deployments(parts)

        # In the order of the input, since the later object of a conflict gets the error.
        order = {file: position for position, file in enumerate(every)}
        pairs = [(one, output) for one in deployments for output in one.outputs or ()]
        pairs.sort(key=lambda pair: order.get(_first_file(*pair), len(order)))
        batches = [self._batch(*pair) for pair in pairs]
        _drop_what_is_deployed(batches, deployments)
        findings, unjudged = omissions.close(kustomizations, every.keys() - templated)
        self.findings += findings
        unjudged += (one for batch in batches for one in batch.reader.unjudged)
        self.unjudged = sorted(
            {*unjudged}, key=lambda one: (str(one.place.file), one.place.line or 0, one)
        )
        return batches

    def _find(self, paths: Sequence[str], exclude: Sequence[str]) -> list[Path]:
        """The real paths of the input's files."""
        bounds, shown, piped = Bounds(paths), {}, None
        stdin = real(Path(input_files.STDIN_NAME))
        for path in input_files.find(paths, exclude, bounds):
            if isinstance(path, Path):
                shown[real(path)] = path
            elif isinstance(piped := path or input_files.load(None), Finding):
                self.findings.append(piped)
            else:
                shown[stdin], source = Path(piped.name), piped
        self._cache = FileCache(shown, exclude, bounds)
        if stdin in shown:
            self._cache.rewritten(stdin, source)
        return list(shown)

    def _fix(self, files: list[Path], tops: list[Kustomization], renderer: Renderer) -> None:
        def read(file: Path) -> RecordReader:
            output = of_file(file, self._cache)
            reader = OutputReader(output, self._cache, self._namespace, self._relevance)
            reader.findings = [unreadable("", str(one)) for one, _ in self._parse(output, reader)]
            return reader

        fixer = Fixer(self.findings)
        fixer.sources(files, self._cache, read)
        # One at a time: each has to see what was rewritten for the one before.
        for top in tops if self._has_takoform else ():
            readers = [self._read(output, None) for output in renderer.render(top)]
            if fixer.patches(readers, self._cache):
                for one in top.closure():
                    one.take(first_value(self._cache.text(one.file)))
                renderer.forget()

    def _batch(self, one: Deployment, output: Output) -> Batch:
        reader, deployer = self._read(output, one), one.deployer
        is_rendered = one.top and not output.is_file and not (deployer and deployer.is_release)
        for record in reader.records:
            self._omissions.given.add(record.file)
            record.hidden_sources = one.hidden
            if is_rendered or output.folder:
                record.kustomization = self._cache.name(output.origin.file)
            if deployer and deployer.creates is not None:
                is_its_own = record.kind == NAMESPACE and output.origin is deployer.origin
                record.brings_namespace |= (
                    is_its_own or record.namespace == deployer.default_namespace
                )
        return Batch(reader, one.top, None if one.cluster is None else one)

    def _read(self, output: Output, deployment: Deployment | None) -> OutputReader:
        file, relevance, text = output.origin.file, self._relevance, output.text
        reader = OutputReader(output, self._cache, self._namespace, relevance)
        name, findings = self._cache.name(file), []
        for fault, document in self._parse(output, reader, deployment):
            line = fault.line if output.is_file else None
            self._omissions.unparsable(document, file, line or 1)
            findings.append(unreadable(name, f"{'' if line else 'in its output: '}{fault}", line))
        if findings:
            # Standard input was sent here on purpose, and may be a failed command's message.
            is_piped = name == input_files.STDIN_NAME
            # A tenant matters only beside Takoform's kinds.
            if not self._has_takoform and relevance.tenancy.label not in text:
                relevance = replace(relevance, tenancy=Tenancy(single=True))
            if is_piped or not output.is_file or relevance.may_be_judged(text):
                only_routes = not is_piped and self._omissions.has_only_routes(text)
                reader.findings += (one._replace(hides_only_routes=only_routes) for one in findings)
            else:
                self._ignored.append(name)
        return reader

    def _parse(
        self, output: Output, reader: RecordReader, deployment: Deployment | None = None
    ) -> Iterator[tuple[Unparsable, str]]:
        """Reads the objects, and yields each fault with the text of its document."""
        last, deployer = "", deployment and deployment.deployer

        def skip(document: str) -> bool:
            nonlocal last
            is_foreign = self._relevance.is_foreign(last := document)
            if is_foreign:
                reader.passed_over += 1
            return is_foreign

        for document in parse(output.text, skip):
            if isinstance(document, Unparsable):
                yield document, last
                continue
            for body, _, _ in objects_in(document.value) if deployer else ():
                assert deployer
                deployer.change(body)
            reader.document(document)


def _parts(
    found: list[Path],
    kustomizations: list[Kustomization],
    tops: list[Kustomization],
    cache: FileCache,
) -> tuple[dict[Part, list[Path]], set[Path]]:
    """What stands by itself, each with its files. Also all the files that are a chart's own."""
    charts: dict[Path, list[Path]] = {file.parent: [] for file in found if file.name == CHART}
    own = ("templates", "charts", CHART, "values.yaml")
    for file in found if charts else ():
        steps = reversed(list(zip((file, *file.parents), file.parents, strict=False)))
        if chart := next((at for inner, at in steps if at in charts and inner.name in own), None):
            charts[chart].append(file)
    templated = {file for files in charts.values() for file in files}
    used = templated | {file for one in kustomizations for file in one.files()}
    parts: dict[Part, list[Path]] = {file: [file] for file in found if file not in used}
    parts |= {top: top.files() for top in tops if top.file not in templated}
    texts = {folder: cache.text(folder / CHART) for folder in charts}
    inner = {real(at / path) for at in charts for path in _LOCAL_DEPENDENCY.findall(texts[at])}
    for folder, files in charts.items():
        if (
            files
            and folder not in inner
            and not re.search(r"(?m)^type: *\W?library", texts[folder])
        ):
            parts[folder / CHART] = files
    return parts, templated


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
