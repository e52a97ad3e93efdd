"""Renders a release: a chart in the repository with Helm itself, and any other as a stand-in.

Helm is given a copy of the chart, so it follows no link out of the repository. It fetches nothing.
A stand-in is an object that only carries a release's values, to be searched for routes.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from claimkeeper.manifests.read.relevance import STAND_IN_KIND
from claimkeeper.manifests.repository.omissions import Omissions
from claimkeeper.manifests.repository.outputs import Origin, Output
from claimkeeper.manifests.repository.programs import NotRendered, as_json, first_installed, run
from claimkeeper.manifests.text.documents import Document, parse
from claimkeeper.manifests.text.fields import (
    dig,
    fault_in,
    first_value,
    items_at,
    map_at,
    merged,
    text_at,
)
from claimkeeper.manifests.text.findings import Finding
from claimkeeper.manifests.text.input_files import CHART, OUTSIDE, FileCache, real
from claimkeeper.rules.routes.kinds.catalogue import catalogue
from claimkeeper.rules.takoform.kinds import API_VERSION
from claimkeeper.rules.wording import quoted

STAND_IN = "claimkeeper.invalid/v1"
# Links can make a folder of any size. The largest public charts have a few thousand files.
_MAX_FILES = 20_000
_MAX_NESTED = 20
_KUBERNETES = "1.34.0"
# Many charts render a route only if the cluster serves its kind.
_SERVED = [API_VERSION] + [
    f"{one.group}/{version}{kind}"
    for one in catalogue()
    for version in ([one.version] if one.version else ["v1", "v1beta1", "v1alpha1"])
    for kind in ("", f"/{one.kind}")
    if one.group
]
# Argo CD's templates have Helm's functions, and this one.
_FILLER = """{{- define "normalize" }}
{{- regexReplaceAll "[^a-z0-9.-]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}
{{- $filled := list }}
{{- range .Values.items }}{{ $filled = append $filled (tpl .text .parameters) }}{{ end }}
filled: {{ toJson $filled }}
"""
_NORMALIZE = re.compile(r"(\{\{(?:[^{}]*?[ |(])?)(?:normalize|slugify)\b")


@dataclass
class Release:
    # The kind and name of the object that asks for it, which findings name.
    kind: str
    title: str
    name: str
    namespace: str
    origin: Origin
    values: dict[str, Any] = field(default_factory=dict)
    # False if it has more values, which are encrypted or not in the repository.
    is_complete: bool = True
    # Why a file of its values cannot be used, which would stop its tool too.
    fault: str = ""

    def add(self, text: str | None, *files: Path) -> None:
        """Lays YAML over its values. None for text that is not at hand."""
        self.is_complete &= text is not None and _is_values(text)
        self.values = merged(self.values, first_value(text or ""))
        self.origin = self.origin._replace(edits=(*files, *self.origin.edits))

    def add_file(self, file: Path, cache: FileCache) -> None:
        if cache.is_excluded(file):
            return
        if isinstance(failure := cache.load(file), Finding):
            self.fault = f"its values file {cache.name(file)} {failure.message}"
        elif not _is_values(text := cache.text(file)):
            self.fault = f"in {cache.name(file)}, {fault_in(text)}"
        self.add("" if self.fault else text, file)


class Helm:
    def __init__(self, cache: FileCache, omissions: Omissions) -> None:
        self._cache, self._omissions = cache, omissions
        # The Chart.yaml of each chart that has been rendered.
        self.used: set[Path] = set()

    def render(self, chart: Path | None, release: Release) -> list[Output]:
        """`chart` is a folder, or None for a remote one."""
        self._omissions.values.update(release.origin.edits)
        if chart is None and release.fault:
            self._omissions.chart(release.origin, release.fault, (), release.values)
        if chart is None:
            return [_stand_in(release, release.title, release.values, release.origin)]
        outputs: list[Output] = []
        files: list[Path] = []
        with tempfile.TemporaryDirectory(prefix="claimkeeper-") as name:
            copy, own = Path(name, "chart"), real(chart / "values.yaml")
            origin = release.origin._replace(edits=(*release.origin.edits, own))
            try:
                missing = list(self._copy(chart, copy, release.values, files))
                if release.fault:
                    raise NotRendered(release.fault)
                for title, values in missing:
                    outputs.append(_stand_in(release, f"{release.title} ({title})", values, origin))
                if any(copy.glob("**/templates/*")) or any(copy.glob("**/*.tgz")):
                    text = _template(copy, release, ", ".join(title for title, _ in missing))
                    outputs.append(Output(text, origin._replace(edits=(*origin.edits, *files))))
            except NotRendered as error:
                self._omissions.chart(release.origin, str(error), files, release.values)
        if not release.is_complete and self._omissions.may_be_judged(files):
            outputs.append(_stand_in(release, release.title, {}, origin))
        return outputs

    def _copy(
        self, chart: Path, copy: Path, given: dict[str, Any], files: list[Path]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields each dependency that is on and not in the repository, with its values."""
        self.used.add(real(chart / CHART))
        if copy.parts.count("charts") > _MAX_NESTED:
            raise NotRendered("its dependencies lead back to itself; correct them")
        self._copy_files(chart, copy, files)
        if not (about := merged(first_value(text := self._cache.text(real(chart / CHART))))):
            raise NotRendered(f"in {self._cache.name(chart / CHART)}, {fault_in(text)}")
        defaults = Release("", "", "", "", Origin(chart))
        if self._cache.is_file(file := real(chart / "values.yaml")):
            defaults.add_file(file, self._cache)
        if defaults.fault:
            raise NotRendered(defaults.fault)
        values, kept = merged(defaults.values, given), []
        old = first_value(self._cache.text(real(chart / "requirements.yaml")))
        for one in items_at(about, "dependencies") or items_at(old, "dependencies"):
            name, source = text_at(one, "name"), text_at(one, "repository")
            title = text_at(one, "alias") or name
            own = merged(values.get(title), {"global": map_at(values, "global")})
            is_local = source.startswith("file://")
            folder = real(chart / (source[7:] if is_local else f"charts/{name}"))
            inner = copy / "charts" / re.sub(r"[^\w-]", "-", name or "-")
            packed = re.compile(rf"{re.escape(name)}-v?\d.*\.tgz")
            if self._cache.is_file(real(folder / CHART)):
                for deeper, its in self._copy(folder, inner, own, files):
                    if _is_on(one, values):
                        yield f"{title}/{deeper}", its
            elif is_local and folder not in self._cache.bounds:
                raise NotRendered(f"its dependency {quoted(source)} {OUTSIDE}")
            elif not any(packed.fullmatch(file.name) for file in inner.parent.glob("*.tgz")):
                if _is_on(one, values):
                    yield title, own
                continue
            kept.append(one)
        (copy / "requirements.yaml").unlink(missing_ok=True)
        _write(copy / CHART, as_json(about | {"dependencies": kept, "kubeVersion": ""}))

    def _copy_files(self, chart: Path, copy: Path, files: list[Path]) -> None:
        waiting = [(chart, copy)]
        for source, target in waiting:
            if len(waiting) + len(files) > _MAX_FILES:
                raise NotRendered(
                    f"it has more than {_MAX_FILES:,} files; look for a loop of links"
                )
            if (path := real(source)) not in self._cache.bounds:
                files += (real(one) for one, _ in waiting)
                raise NotRendered(f"the link {self._cache.name(source)} {OUTSIDE}")
            if self._cache.is_excluded(path):
                continue
            if path.is_dir():
                target.mkdir(parents=True, exist_ok=True)
                inner = (one for one in sorted(path.iterdir()) if one.name != ".git")
                waiting += ((one, target / one.name) for one in inner)
            elif not isinstance(file := self._cache.load(path), Finding):
                files.append(path)
                is_text = path.suffix in (".yaml", ".yml", ".tpl", ".json")
                target.write_bytes(file.text().encode() if is_text else file.data)


def filled(items: Sequence[tuple[str, dict[str, Any]]]) -> list[str]:
    """Go templates, each with its parameters. Raises NotRendered."""
    texts = ((_NORMALIZE.sub(r'\1include "normalize"', text), own) for text, own in items)
    values = {"items": [{"text": text, "parameters": own} for text, own in texts]}
    with tempfile.TemporaryDirectory(prefix="claimkeeper-") as name:
        chart = Path(name, "chart")
        _write(chart / CHART, as_json({"apiVersion": "v2", "name": "set", "version": "1.0.0"}))
        _write(chart / "templates/all.yaml", _FILLER)
        text = _template(chart, Release("", "", "set", "", Origin(chart), values), "")
    return items_at(first_value(text), "filled")


def _template(chart: Path, release: Release, missing: str) -> str:
    def cause(said: str) -> str:
        said = said.partition("Use --debug flag")[0].replace(f"{chart.parent}/", "")
        return f"{said} (it lacks {missing}: run `helm dependency build`)" if missing else said

    _write(values := chart.with_name("values.json"), as_json(release.values))
    command = [
        *(first_installed("helm"), "template", f"--values={values}", "--skip-tests"),
        # A schema can refer to any file or URL.
        "--skip-schema-validation",
        f"--namespace={release.namespace or 'default'}",
        f"--kube-version={_KUBERNETES}",
        f"--api-versions={','.join(_SERVED)}",
        *("--", release.name, str(chart)),
    ]
    nothing = str(chart.with_name("none"))
    return run(command, cause, settings={"KUBECONFIG": nothing, "HELM_PLUGINS": nothing})


def _stand_in(release: Release, title: str, values: dict[str, Any], origin: Origin) -> Output:
    metadata = {"name": title} | ({"namespace": release.namespace} if release.namespace else {})
    spec = {"kind": release.kind, "release": release.name, "isComplete": release.is_complete}
    head = {"apiVersion": STAND_IN, "kind": STAND_IN_KIND, "metadata": metadata}
    return Output(as_json(head | {"spec": spec | {"values": values}}), origin)


def _is_values(text: str) -> bool:
    first = next(parse(text), Document({}, []))
    return isinstance(first, Document) and isinstance(first.value, dict | None)


def _is_on(dependency: Any, values: dict[str, Any]) -> bool:
    """The first condition that is set decides, and otherwise any tag that is on."""
    paths = text_at(dependency, "condition").split(",")
    conditions = [dig(values, *path.strip().split(".")) for path in paths]
    tags = [dig(values, "tags", str(tag)) for tag in items_at(dependency, "tags")]
    by_tags = True in tags or False not in tags
    return next((one for one in conditions if isinstance(one, bool)), by_tags)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="replace"))
