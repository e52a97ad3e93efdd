"""A deployer sends a folder or a chart to a cluster.

It is a Kustomization or a HelmRelease of Flux, a source of an Argo CD Application, or a HelmChart
of k3s. It may take variables, values or clusters from the input's ConfigMaps and Secrets.
"""

import base64
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.read.schema import is_namespace_name
from claimkeeper.manifests.repository.outputs import Origin, Output
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import (
    dig,
    first_value,
    items_at,
    map_at,
    objects_in_text,
    text_at,
)
from claimkeeper.manifests.text.findings import ObjectKey

FLUX, ARGO = "kustomize.toolkit.fluxcd.io/", "argoproj.io/"
_RELEASES = {"HelmRelease": "helm.toolkit.fluxcd.io/", "HelmChart": "helm.cattle.io/"}
# Those that point at folders, and then all. Either group also begins some annotations.
POINTS = re.compile(r"(kustomize\.toolkit\.fluxcd|argoproj)\.io/v\d")
DEPLOYS = re.compile(rf"{POINTS.pattern}|helm\.(toolkit\.fluxcd|cattle)\.io/v\d")
ITS_OWN_CLUSTER = {"name": "in-cluster", "server": "https://kubernetes.default.svc"}
# Both tools give these fields the meaning that they have in a kustomization.
_EDITS = ("patches", "components", "namePrefix", "nameSuffix")
_METADATA = ("labels", "annotations")
# As SOPS begins a value, so that whatever reads one knows that it stands for another.
UNKNOWN = "ENC[unknown]"
_KIND = re.compile(r"""kind["']?\s*:\s*["']?(ConfigMap|Secret|HelmChart)\b""")
# The innermost variable: `$$` escapes one, and the rest is a default or an operation of bash.
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)((?:[^${}\n]|\$\{\w+\})*)\}")
_DEFAULT = re.compile(r":?[-=](.*)")
_SLICE = re.compile(r":(\d{1,4})(?::(\d{1,4}))?")
_REPLACEMENT = re.compile(r"/(/?)([^/#%][^/]*)/(.*)")
_TRIM = re.compile(r"(##?|%%?)([^*]*\*?[^*]*)")
_CASES: dict[str, Callable[[str], str]] = {"": str, ",,": str.lower, "^^": str.upper}


class Data(NamedTuple):
    body: Map
    # Decoded. One that is encrypted starts as `UNKNOWN` does.
    values: dict[str, str]
    # Where they may be written, with the object's own file first.
    files: tuple[Path, ...]


class Settings:
    """Each cluster may have its own version of one, so they are kept by the folder it starts in."""

    def __init__(self, mentioning: Callable[[str], Iterable[Output]]) -> None:
        """`mentioning` renders the parts that have a word in one of their files."""
        self._mentioning = mentioning
        self._searched: set[str] = set()
        self._known: dict[tuple[str, str], dict[tuple[Path | None, Path, str], Data]]
        self._known = defaultdict(dict)

    def add(self, start: Path | None, output: Output, change: Callable[[Map], None] | None) -> None:
        for body in objects_in_text(output.text, _KIND):
            file, _, edits = output.origin_of(body)
            if change:
                change(body)
            name, namespace = (text_at(body, "metadata", key) for key in ("name", "namespace"))
            data = Data(body, dict(_values(body)), (file, *edits))
            self._known[text_at(body, "kind"), name][start, file, namespace] = data

    def deployed(self, start: Path, namespace: str, reference: Any) -> Data | None:
        """Among what that start has been found to deploy."""
        own = (data for at, data in self._named(namespace, reference) if at == start)
        return next(reversed(list(own)), None)

    def find(self, start: Path, namespace: str, reference: Any) -> Data | None:
        """Otherwise the nearest in the input. None if several are as near, and differ."""
        if own := self.deployed(start, namespace, reference):
            return own
        self._search(text_at(reference, "name"))
        by_nearness: dict[int, list[Data]] = defaultdict(list)
        for _, data in self._named(namespace, reference):
            by_nearness[len(os.path.commonpath([start, data.files[0]]))].append(data)
        if not by_nearness:
            return None
        first, *others = by_nearness[max(by_nearness)]
        return first if all(other.values == first.values for other in others) else None

    def labelled(self, key: str, value: str) -> list[Data]:
        self._search(key)
        every = (data for own in self._known.values() for data in own.values())
        return [one for one in every if dig(one.body, "metadata", "labels", key) == value]

    def _named(self, namespace: str, reference: Any) -> Iterator[tuple[Path | None, Data]]:
        """One with no namespace may yet be given this one."""
        known = self._known.get((text_at(reference, "kind"), text_at(reference, "name")), {})
        own = {key: data for key, data in known.items() if key[2] == namespace}
        others = {key: data for key, data in known.items() if not key[2] or not namespace}
        return ((key[0], data) for key, data in (own or others).items())

    def _search(self, word: str) -> None:
        if word and word not in self._searched:
            self._searched.add(word)
            for output in self._mentioning(word):
                self.add(None, output, None)


def _values(body: Map) -> Iterator[tuple[str, str]]:
    for key, value in map_at(body, "data").items():
        text = str(value)
        if body.get("kind") == "Secret" and not text.startswith("ENC["):
            encoded, text = text, UNKNOWN
            with suppress(ValueError):
                text = base64.b64decode(encoded).decode()
        yield key, text
    yield from ((key, str(value)) for key, value in map_at(body, "stringData").items())


@dataclass
class Variables:
    """What a Flux Kustomization's `postBuild` fills in. One that is not known stays as written."""

    values: dict[str, str] = field(default_factory=dict)
    # The names of the sources that are encrypted or not in the input.
    hidden: frozenset[str] = frozenset()
    # Whether a source is missing, and whether Flux would go on without it.
    lacks_any: bool = False
    lacks_required: bool = False

    @classmethod
    def of(cls, post_build: Any, find: Callable[[Any], Data | None]) -> "Variables":
        own = cls()
        for reference in items_at(post_build, "substituteFrom"):
            if data := find(reference):
                own.values |= data.values
            else:
                own.lacks_any = True
                own.lacks_required |= dig(reference, "optional") is not True
            if not data or any(one.startswith("ENC[") for one in data.values.values()):
                own.hidden |= {text_at(reference, "name")}
        own.values |= {key: str(one) for key, one in map_at(post_build, "substitute").items()}
        return own

    def fill(self, value: Any) -> None:
        """In place, so that every value keeps its line. Flux does nothing without a variable."""
        if self.values and isinstance(value, dict | list):
            for key, one in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if not isinstance(one, str):
                    self.fill(one)
                elif "${" in one and (text := _VARIABLE.sub(self._value, one)) != one:
                    # Flux parses the object again, so a whole value may be of any type.
                    parsed = first_value(text) if _VARIABLE.fullmatch(one) else None
                    value[key] = text if parsed is None or "${" in text else parsed

    def _value(self, found: re.Match[str]) -> str:
        if not found[1]:
            return "$"
        value, operation = self.values.get(found[1]), _VARIABLE.sub(self._value, found[2])
        default = _DEFAULT.fullmatch(operation)
        if value is None and (self.lacks_required if default else self.lacks_any):
            return found[0]
        if (value := (value or "").replace("\n", "")).startswith("ENC["):
            return found[0]
        if default:
            return value or default[1]
        if part := _SLICE.fullmatch(operation):
            return value[int(part[1]) :][: int(part[2] or len(value))]
        if swap := _REPLACEMENT.fullmatch(operation):
            return value.replace(swap[2], swap[3], -1 if swap[1] else 1)
        if trim := _TRIM.fullmatch(operation):
            cut = re.escape(trim[2]).replace(r"\*", ".*" if trim[1][1:] else ".*?")
            kept = "(.*?)" if trim[1] == "%%" else "(.*)"
            rest = re.fullmatch(cut + kept if "#" in trim[1] else kept + cut, value)
            return rest[1] if rest else value
        return _CASES[operation](value) if operation in _CASES else found[0]


@dataclass(eq=False)
class Deployer:
    origin: Origin
    identity: ObjectKey
    # The object's spec, or an Application's source.
    spec: Any
    # The repository as the deployer names it, and the folder in it. No path for a remote chart.
    repository: str = ""
    path: str = ""
    # Empty for the cluster that the deployer itself is in.
    cluster: str = ""
    # For every object, and for those that name none.
    namespace: str = ""
    default_namespace: str = ""
    # The labels with which it creates that last namespace. None if it does not.
    creates: dict[str, Any] | None = None
    # The fields of each kustomization that is put around what it deploys.
    edits: list[dict[str, Any]] = field(default_factory=list)
    # The labels and annotations of every object.
    metadata: dict[str, Any] = field(default_factory=dict)
    variables: Variables = field(default_factory=Variables)

    @property
    def is_release(self) -> bool:
        return self.identity.kind in _RELEASES

    @property
    def is_argo(self) -> bool:
        return self.identity.kind == "Application"

    def use_source(self, source: Any) -> None:
        """Of an Application."""
        kustomize = dig(source, "kustomize")
        self.spec, self.edits = source, _edits(kustomize)
        self.namespace = _namespace(kustomize, "namespace")
        self.metadata = {key: dig(kustomize, f"common{key.title()}") for key in _METADATA}

    def change(self, body: Map) -> None:
        """Makes an object what the cluster gets."""
        if not isinstance(metadata := body.get("metadata"), dict):
            return
        if "disabled" not in (dig(metadata, key, f"{FLUX}substitute") for key in _METADATA):
            self.variables.fill(body)
        for key in _METADATA:
            if common := map_at(self.metadata, key):
                metadata[key] = map_at(metadata, key) | common
        if body.get("kind") == NAMESPACE:
            metadata["name"] = self.namespace or metadata.get("name")
        elif namespace := self.namespace or metadata.get("namespace") or self.default_namespace:
            metadata["namespace"] = namespace


def deployers_of(body: dict[str, Any], origin: Origin) -> Iterator[Deployer]:
    version, kind, spec = text_at(body, "apiVersion"), text_at(body, "kind"), body.get("spec")
    identity = ObjectKey(kind, *(text_at(body, "metadata", key) for key in ("namespace", "name")))
    if kind == "Kustomization" and version.startswith(FLUX):
        one = _flux(origin, identity, spec)
        one.repository, one.path = text_at(spec, "sourceRef", "name"), text_at(spec, "path")
        one.namespace, one.edits = _namespace(spec, "targetNamespace"), _edits(spec)
        yield one
    elif kind in _RELEASES and version.startswith(_RELEASES[kind]):
        one = _flux(origin, identity, spec)
        one.default_namespace = _namespace(spec, "targetNamespace") or identity.namespace
        renderers = (dig(own, "kustomize") for own in items_at(spec, "postRenderers"))
        one.edits, one.creates = [own for edits in renderers for own in _edits(edits)], {}
        point(one, dig(spec, "chart", "spec"))
        yield one
    elif kind == "Application" and version.startswith(ARGO):
        # It ignores `source` if it has `sources`. One with only a `ref` lends its files.
        for source in items_at(spec, "sources") or [dig(spec, "source")]:
            if dig(source, "path") or dig(source, "chart") or not dig(source, "ref"):
                yield _argo(origin, identity, spec, source)


def point(release: Deployer, chart: Any) -> None:
    """At the folder that the spec of a Flux HelmChart names, unless the chart is packaged."""
    if text_at(chart, "sourceRef", "kind") in ("GitRepository", "Bucket"):
        release.repository = text_at(chart, "sourceRef", "name")
        release.path = text_at(chart, "chart")


def _flux(origin: Origin, identity: ObjectKey, spec: Any) -> Deployer:
    remote = dig(spec, "kubeConfig")
    cluster = text_at(remote, "secretRef", "name") or text_at(remote, "configMapRef", "name")
    metadata = map_at(spec, "commonMetadata")
    return Deployer(origin, identity, spec, cluster=cluster, metadata=metadata)


def _argo(origin: Origin, identity: ObjectKey, spec: Any, source: Any) -> Deployer:
    destination = dig(spec, "destination")
    cluster = text_at(destination, "name") or text_at(destination, "server").rstrip("/")
    # One that a template has yet to give could be any, so it is not kept apart.
    is_own = cluster.removesuffix(":443") in ITS_OWN_CLUSTER.values() or templates.remedy(cluster)
    creates = "CreateNamespace=true" in items_at(spec, "syncPolicy", "syncOptions")
    labels = map_at(spec, "syncPolicy", "managedNamespaceMetadata", "labels")
    one = Deployer(
        origin,
        identity,
        source,
        text_at(source, "repoURL").rstrip("/").removesuffix(".git").rpartition("/")[2].lower(),
        "" if dig(source, "chart") else text_at(source, "path"),
        cluster="" if is_own else cluster,
        default_namespace=_namespace(destination, "namespace"),
        creates=labels if creates else None,
    )
    one.use_source(source)
    return one


def _edits(fields: Any) -> list[dict[str, Any]]:
    edits = {key.lower(): value for key in _EDITS if (value := dig(fields, key))}
    return [edits] if edits else []


def _namespace(value: Any, *path: str) -> str:
    """One that a template or a variable has yet to give is kept, for the reader to report."""
    name = text_at(value, *path)
    return name if is_namespace_name(name) or templates.remedy(name) else ""
