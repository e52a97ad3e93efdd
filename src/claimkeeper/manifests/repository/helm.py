"""The values that each tool gives a chart, in the order that it does, and what comes of them.

A chart in the repository is rendered by Helm itself. It is given a copy, so it follows no link out
of the repository, and it fetches nothing. Any other chart gives a stand-in.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from claimkeeper.manifests.read.records import Why
from claimkeeper.manifests.read.relevance import STAND_IN
from claimkeeper.manifests.repository import programs
from claimkeeper.manifests.repository.deployers import UNKNOWN, Data, Deployer
from claimkeeper.manifests.repository.kustomize import Kustomization, is_remote
from claimkeeper.manifests.repository.omissions import Omissions
from claimkeeper.manifests.repository.outputs import Origin, Output
from claimkeeper.manifests.repository.programs import (
    Hopeless,
    NotRendered,
    TimedOut,
    as_json,
    write,
)
from claimkeeper.manifests.text.documents import Document, parse, unquoted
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
from claimkeeper.rules.wording import quoted

# Links can make a folder of any size. The largest public charts have a few thousand files.
_MAX_FILES = 20_000
_MAX_NESTED = 20
# The one template of a dependency that is not in the repository, after `$own` is set.
_STUB = """{{- $name := regexReplaceAll "^[^/]*/|charts/|/templates$" .Template.BasePath "" }}
{{- $_ := set $own.metadata "name" (printf "%s (%s)" $own.metadata.name $name) }}
{{- $_ := set $own.spec "values" .Values }}
{{ toYaml $own }}
"""
# A step of a path as `helm --set` takes it: an index, or a key in which a dot may be escaped.
_STEP = re.compile(r"\[(\d{1,3})\]|((?:\\.|[^.\[\\])+)")
_ARGO_VARIABLE = re.compile(r"\$\{?ARGOCD_APP_(NAMESPACE|NAME)\b\}?")


@dataclass
class Release:
    # The kind and name of the object that asks for it, which findings name.
    kind: str
    title: str
    name: str
    namespace: str
    origin: Origin
    # A folder, or None for a remote one.
    chart: Path | None
    values: dict[str, Any] = field(default_factory=dict)
    # The API versions that its chart is told to count on.
    apis: list[object] = field(default_factory=list)
    # False if it has more values, which are encrypted or not in the repository.
    is_complete: bool = True
    # Why a file of its values cannot be used, which would stop its tool too.
    fault: str = ""

    def add(self, text: str | None, *files: Path) -> None:
        """Lays YAML over its values. None for text that is not at hand."""
        values = None if text is None else _values_in(text)
        self.is_complete &= values is not None
        self.values = merged(self.values, values)
        self.origin = self.origin._replace(edits=(*files, *self.origin.edits))

    def add_file(self, file: Path, cache: FileCache) -> None:
        if not cache.is_excluded(file):
            self.fault = self.fault or fault_of(file, cache)
            self.add("" if self.fault else cache.text(file), file)

    def stand_in(self) -> dict[str, Any]:
        metadata = {"name": self.title} | ({"namespace": self.namespace} if self.namespace else {})
        spec = {"kind": self.kind, "release": self.name, "values": self.values}
        return STAND_IN | {"metadata": metadata, "spec": spec}


def of_chart(chart: Path, cache: FileCache) -> Release:
    """For one that nothing deploys."""
    title = text_at(first_value(cache.text(chart / CHART)), "name") or chart.name
    name = re.sub(r"[^a-z0-9]+", "-", title.lower())
    return Release("Chart", title, name, "", Origin(chart / CHART), chart)


def of_kustomize(entry: Any, home: object, one: Kustomization, cache: FileCache) -> Release:
    name, version, here = text_at(entry, "name"), text_at(entry, "version"), one.file.parent
    pulled = f"{name}-{version}" if version and dig(entry, "repo") else ""
    folder = real(here / str(home or "charts") / pulled / name)
    chart = folder if cache.is_file(real(folder / CHART)) else None
    title, inline = text_at(entry, "releaseName"), map_at(entry, "valuesInline")
    namespace = text_at(entry, "namespace") or text_at(one.fields, "namespace")
    origin = Origin(one.file, None, [one.file])
    release = Release("Chart", title or name, title or "release-name", namespace, origin, chart)
    release.apis = items_at(entry, "apiVersions")
    mode = dig(entry, "valuesMerge") if inline else None
    if (file := text_at(entry, "valuesFile")) and mode != "replace":
        release.add_file(real(here / file), cache)
    elif chart and mode == "merge":
        release.add(cache.text(real(chart / "values.yaml")))
    layers = (inline, release.values) if mode == "merge" else (release.values, inline)
    release.values = merged(*layers)
    for file in items_at(entry, "additionalValuesFiles"):
        release.add_file(real(here / str(file)), cache)
    # With no `repo` the chart is meant to be here, so its own values are missing.
    release.is_complete &= bool(chart or dig(entry, "repo"))
    return release


def of_deployer(
    deployer: Deployer,
    chart: Path | None,
    in_repository: Callable[[str], Path],
    find: Callable[[Any], Data | None],
    cache: FileCache,
) -> Release:
    """`in_repository` gives the real path of one that starts at the repository's root."""
    kind, _, title = deployer.identity
    release = Release(kind, title, title, deployer.default_namespace, deployer.origin, chart)
    if deployer.is_argo:
        _as_argo(release, map_at(deployer.spec, "helm"), in_repository, cache)
        return release
    spec = dig(deployer.spec, "chart", "spec")
    for file in map(in_repository, map(str, items_at(spec, "valuesFiles"))) if chart else ():
        if cache.is_file(file) or not dig(spec, "ignoreMissingValuesFiles"):
            release.add_file(file, cache)
    _as_flux(release, deployer.spec, find)
    return release


def _as_flux(release: Release, spec: Any, find: Callable[[Any], Data | None]) -> None:
    """Of a HelmRelease, or a HelmChart of k3s."""
    if release.kind == "HelmRelease" and (target := text_at(spec, "targetNamespace")):
        release.name = f"{target}-{release.name}"
    release.name = text_at(spec, "releaseName") or release.name[:53].strip("-")
    release.add(text_at(spec, "valuesContent"))
    inline, single = map_at(spec, "values"), list(map_at(spec, "set").items())
    for reference in items_at(spec, "valuesFrom"):
        data = find(reference)
        text = data.values.get(text_at(reference, "valuesKey") or "values.yaml") if data else None
        if text is None and dig(reference, "optional") is True:
            continue
        if at := text_at(reference, "targetPath"):
            single.append((at, UNKNOWN if text is None else text.strip().strip("'\"")))
        release.add("" if at else text, *(data.files if data else ()))
    release.values = merged(release.values, inline)
    for at, value in single:
        _set(release.values, at, _typed(value))


def _as_argo(
    release: Release, helm: dict[str, Any], in_repository: Callable[[str], Path], cache: FileCache
) -> None:
    names = {"NAME": release.title, "NAMESPACE": release.namespace}
    release.name = text_at(helm, "releaseName") or release.name
    release.namespace = text_at(helm, "namespace") or release.namespace
    release.apis = items_at(helm, "apiVersions")

    def filled(text: object) -> str:
        return _ARGO_VARIABLE.sub(lambda found: names[found[1]], str(text))

    def located(text: str) -> Path | None:
        """None for a file in a remote chart, or at a URL."""
        if text.startswith(("$", "/")):
            return in_repository(text.partition("/")[2])
        return real(release.chart / text) if release.chart and not is_remote(text) else None

    for text in map(filled, items_at(helm, "valueFiles")):
        if not (file := located(text)):
            release.is_complete &= text == "values.yaml"
            continue
        may_lack = helm.get("ignoreMissingValueFiles") and file in cache.bounds and "{{" not in text
        for one in cache.matching(file) or ([] if may_lack else [file]):
            release.add_file(one, cache)
    if "valuesObject" not in helm:
        release.add(text_at(helm, "values"))
    release.values = merged(release.values, helm.get("valuesObject"))
    for one in items_at(helm, "parameters"):
        text = filled(text_at(one, "value"))
        _set(
            release.values, text_at(one, "name"), text if dig(one, "forceString") else _typed(text)
        )
    for one in items_at(helm, "fileParameters"):
        file = located(text_at(one, "path"))
        _set(release.values, text_at(one, "name"), (file and cache.text(file)) or UNKNOWN)


class Helm:
    def __init__(self, cache: FileCache, omissions: Omissions, namespace: str | None) -> None:
        """`namespace` is for a release that has none."""
        self._cache, self._omissions, self._namespace = cache, omissions, namespace or "default"
        # The Chart.yaml of each chart that has been rendered.
        self.used: set[Path] = set()

    def render(self, release: Release) -> list[Output]:
        self._omissions.values.update(release.origin.edits)
        files: list[Path] = []
        outputs = [] if release.chart else [Output(as_json(release.stand_in()), release.origin)]
        try:
            if release.chart:
                outputs += self._local(release, release.chart, files)
            elif release.fault:
                raise NotRendered(release.fault)
        except NotRendered as error:
            self._omissions.chart(release.origin, str(error), files, release.values)
        if not release.is_complete and self._omissions.may_have_routes(files, release.values):
            self._omissions.route(Why.HELM_VALUES, release.kind, release.origin)
        return outputs

    def _local(self, release: Release, chart: Path, files: list[Path]) -> list[Output]:
        with TemporaryDirectory(prefix="claimkeeper-") as name:
            missing = list(self._copy(chart, copy := Path(name, "chart"), files))
            if release.fault:
                raise NotRendered(release.fault)
            # Helm then works out whether each is on, and with which values.
            own = json.dumps(json.dumps(replace(release, values={}).stand_in()))
            for stub in missing:
                write(stub / "templates/all.yaml", f"{{{{- $own := fromJson {own} }}}}{_STUB}")
            settings = copy, release.name, release.namespace or self._namespace, release.values
            try:
                text = programs.helm_template(*settings, apis=release.apis)
            except NotRendered as error:
                if not missing or isinstance(error, Hopeless | TimedOut):
                    raise
                lacks = ", ".join(stub.name for stub in missing)
                message = f"{error}; if it needs {lacks}, run `helm dependency build`"
                self._omissions.chart(release.origin, message, files, release.values)
                # Its dependencies' values can still be judged.
                shutil.rmtree(copy / "templates", ignore_errors=True)
                text = programs.helm_template(*settings, apis=release.apis)
        edits = (*release.origin.edits, real(chart / "values.yaml"), *files)
        origin = release.origin._replace(edits=edits)
        return [Output(text, origin, is_homeless=not release.namespace)]

    def _copy(self, chart: Path, copy: Path, files: list[Path]) -> Iterator[Path]:
        """Yields the folder of an empty chart for each dependency that is not in the repository."""
        self.used.add(real(chart / CHART))
        if copy.parts.count("charts") > _MAX_NESTED:
            raise NotRendered("its dependencies lead back to itself; correct them")
        self._copy_files(chart, copy, files)
        if not (about := merged(first_value(text := self._cache.text(real(chart / CHART))))):
            raise NotRendered(f"in {self._cache.name(chart / CHART)}, {fault_in(text)}")
        if (file := real(chart / "values.yaml")) in files and (
            fault := fault_of(file, self._cache)
        ):
            raise NotRendered(fault)
        old = first_value(self._cache.text(real(chart / "requirements.yaml")))
        needs = list(map(merged, items_at(about, "dependencies") or items_at(old, "dependencies")))
        for one in needs:
            name, source = text_at(one, "name"), text_at(one, "repository")
            is_local = source.startswith("file://")
            folder = real(chart / (source[7:] if is_local else f"charts/{name}"))
            inner = copy / "charts" / re.sub(r"[^\w-]", "-", name or "-")
            packed = re.compile(rf"{re.escape(name)}-v?\d.*\.tgz")
            if self._cache.is_file(real(folder / CHART)):
                yield from self._copy(folder, inner, files)
            elif is_local and folder not in self._cache.bounds:
                raise NotRendered(f"its dependency {quoted(source)} {OUTSIDE}")
            elif not any(packed.fullmatch(file.name) for file in inner.parent.glob("*.tgz")):
                programs.write_empty_chart(inner, name)
                one["version"] = "*"
                yield inner
        (copy / "requirements.yaml").unlink(missing_ok=True)
        write(copy / CHART, as_json(about | {"dependencies": needs, "kubeVersion": ""}))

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
            elif not isinstance(data := self._cache.load(path), Finding):
                files.append(path)
                is_text = path.suffix in (".yaml", ".yml", ".tpl", ".json")
                target.write_bytes(self._cache.text(path).encode() if is_text else data)


def _values_in(text: str) -> dict[str, Any] | None:
    """As Helm merges a file's documents. None unless each is a map."""
    values = [one.value if isinstance(one, Document) else one for one in parse(text)]
    return merged(*values) if all(isinstance(one, dict | None) for one in values) else None


def fault_of(file: Path, cache: FileCache) -> str:
    """Empty for a file that can give values."""
    if isinstance(failure := cache.load(file), Finding):
        return f"its values file {cache.name(file)} {failure.message}"
    is_valid = _values_in(text := cache.text(file)) is not None
    return "" if is_valid else f"in {cache.name(file)}, {fault_in(text)}"


def _typed(text: Any) -> Any:
    """As `helm --set` reads it."""
    if not isinstance(text, str):
        return text
    if text.startswith("{") and text.endswith("}") and "{{" not in text:
        return [_typed(one) for one in text[1:-1].split(",")]
    return unquoted(text) if re.fullmatch(r"true|false|null|0|-?[1-9]\d{0,17}", text) else text


def _set(values: dict[str, Any], path: str, value: Any) -> None:
    def changed(old: Any, steps: list[tuple[str, str]]) -> Any:
        if not steps:
            return value
        (index, key), *rest = steps
        if not index:
            key = key.replace("\\", "")
            return map_at(old) | {key: changed(dig(old, key), rest)}
        items = items_at(old) + [None] * (int(index) + 1 - len(items_at(old)))
        items[int(index)] = changed(items[int(index)], rest)
        return items

    values |= map_at(changed(values, _STEP.findall(path)[:100]))
