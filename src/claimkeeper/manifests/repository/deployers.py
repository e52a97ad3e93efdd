"""A deployer is a Flux Kustomization or an Argo CD Application: it sends a folder to a cluster.

Of an ApplicationSet, this knows the generators `list`, `git` with directories and `matrix`, and
templates that only name a parameter. Any other generator counts as one item with no parameters.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.read.schema import is_namespace_name
from claimkeeper.manifests.text.documents import Document, Map, parse
from claimkeeper.manifests.text.fields import dig, items_at, objects_in
from claimkeeper.manifests.text.findings import ObjectKey

# Deployers that each point at a folder of several more multiply. Large fleets have a few thousand.
MAX_FOLLOWED = 20_000

_FLUX, _ARGO = "kustomize.toolkit.fluxcd.io/", "argoproj.io/"
_ITS_OWN_CLUSTER = ("https://kubernetes.default.svc", "in-cluster")
# Both tools give these fields the meaning that they have in a kustomization.
_EDITS = ("patches", "components", "namePrefix", "nameSuffix")
_VARIABLE = re.compile(r"(?<!\$)\$\{(\w+)(?::?[-=]([^${}\n]*))?\}")
# All that a name or a hostname can be made of. Any other value stays a variable.
_NAME_PART = re.compile(r"[\w./-]{0,253}")

# `{{path[1]}}`, and in a Go template `{{ .path.basename }}` or `{{ index .path.segments 1 }}`.
_PARAMETER = re.compile(r"\{\{-? *(?:\.?([\w.\[\]-]+?)|index +\.path\.segments +(\d+)) *-?\}\}")
# A parameter that is part of a name, a path or a URL is no longer than this.
_LONGEST = 1024

_Parameters = dict[str, str]
# From a glob to the repository's folders that match it.
Matching = Callable[[str], list[str]]


@dataclass(frozen=True, eq=False)
class Deployer:
    file: Path
    identity: ObjectKey
    # The repository as the deployer names it, and the folder in it.
    repository: str
    path: str
    # Empty for the cluster that the deployer itself is in.
    cluster: str = ""
    # For every object, and for those that name none.
    namespace: str = ""
    default_namespace: str = ""
    edits: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    has_other_variables: bool = True
    # Of a folder with no kustomization: whether subfolders count, and globs of which files do.
    recurses: bool = True
    include: str = ""
    exclude: str = ""
    # Then `repository` names an artifact, and `path` is a folder of that.
    is_of_artifact: bool = False

    def filled_in(self, text: str) -> str:
        """With Flux's `postBuild.substitute` applied. No line moves."""

        def value(found: re.Match[str]) -> str:
            default = None if self.has_other_variables else found[2]
            given = self.variables.get(found[1], default)
            return given if given is not None and _NAME_PART.fullmatch(given) else found[0]

        # Twice, for a default that is a variable itself.
        return _VARIABLE.sub(value, _VARIABLE.sub(value, text)) if self.variables else text

    def move(self, document: Document) -> None:
        """Puts its objects into the target namespace, as kustomize does."""
        for body, _, kind in objects_in(document.value) if self.namespace else ():
            if isinstance(metadata := body.get("metadata"), dict):
                metadata["name" if kind == NAMESPACE else "namespace"] = self.namespace


def mentions_deployer(text: str) -> bool:
    return _FLUX in text or _ARGO in text


def deployers_in(
    text: str,
    file_of: Callable[[Map], Path],
    matching: Callable[[Path, str], list[str]],
    parent: Deployer | None,
) -> Iterator[Deployer]:
    """`parent` brings this text. `matching` finds folders by a glob in a file's repository."""
    if not mentions_deployer(text):
        return
    text = parent.filled_in(text) if parent else text
    for document in parse(text, lambda part: not mentions_deployer(part)):
        if not isinstance(document, Document):
            continue
        if parent:
            parent.move(document)
        for body, version, kind in objects_in(document.value):
            names = (_text(body, "metadata", key) for key in ("namespace", "name"))
            identity, spec = ObjectKey(str(kind), *names), body.get("spec")
            if kind == "Kustomization" and str(version).startswith(_FLUX):
                yield _flux(file_of(body), identity, spec)
            elif kind == "Application" and str(version).startswith(_ARGO):
                yield from _argo(file_of(body), identity, spec)
            elif kind == "ApplicationSet" and str(version).startswith(_ARGO):
                file = file_of(body)
                for one in islice(applications(spec, partial(matching, file)), MAX_FOLLOWED + 1):
                    name = _text(one, "metadata", "name")
                    made = ObjectKey("Application", identity.namespace, name)
                    yield from _argo(file, made, dig(one, "spec"))


def sources_of(spec: Any) -> list[Any]:
    """Of an Application, which ignores `source` if it has `sources`."""
    return items_at(spec, "sources") or [dig(spec, "source")]


def _flux(file: Path, identity: ObjectKey, spec: Any) -> Deployer:
    variables, remote = dig(spec, "postBuild", "substitute"), dig(spec, "kubeConfig")
    return Deployer(
        file,
        identity,
        _text(spec, "sourceRef", "name"),
        _text(spec, "path"),
        cluster=_text(remote, "secretRef", "name") or _text(remote, "configMapRef", "name"),
        namespace=_namespace(spec, "targetNamespace"),
        edits=_edits(spec),
        variables={key: str(variables[key]) for key in variables if variables[key] != ""}
        if isinstance(variables, dict)
        else {},
        has_other_variables=bool(dig(spec, "postBuild", "substituteFrom")),
        is_of_artifact=_text(spec, "sourceRef", "kind") == "ExternalArtifact",
    )


def _argo(file: Path, identity: ObjectKey, spec: Any) -> Iterator[Deployer]:
    destination = dig(spec, "destination")
    cluster = _text(destination, "name") or _text(destination, "server").rstrip("/")
    for source in sources_of(spec):
        yield Deployer(
            file,
            identity,
            _text(source, "repoURL").rstrip("/").removesuffix(".git").rpartition("/")[2].lower(),
            _text(source, "path"),
            cluster="" if cluster.removesuffix(":443") in _ITS_OWN_CLUSTER else cluster,
            namespace=_namespace(source, "kustomize", "namespace"),
            default_namespace=_namespace(destination, "namespace"),
            edits=_edits(dig(source, "kustomize")),
            recurses=dig(source, "directory", "recurse") is True,
            include=_text(source, "directory", "include"),
            exclude=_text(source, "directory", "exclude"),
        )


def _edits(fields: Any) -> dict[str, Any]:
    return {key: value for key in _EDITS if (value := dig(fields, key))}


def _namespace(value: Any, *path: str) -> str:
    """One that a template or a variable has yet to give counts as none."""
    return name if is_namespace_name(name := _text(value, *path)) else ""


def _text(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def applications(spec: Any, matching: Matching) -> Iterator[Any]:
    for generator in items_at(spec, "generators"):
        for parameters in _generated(generator, matching):
            yield _filled(dig(spec, "template"), parameters)


def _generated(generator: Any, matching: Matching) -> Iterator[_Parameters]:
    if len(pair := items_at(generator, "matrix", "generators")) == 2:
        for first in _generated(pair[0], matching):
            yield from (one | first for one in _generated(_filled(pair[1], first), matching))
    elif elements := items_at(generator, "list", "elements"):
        yield from (dict(_flat(element, "")) for element in elements)
    elif directories := items_at(generator, "git", "directories"):
        found: dict[bool, list[str]] = {True: [], False: []}
        for one in directories:
            found[dig(one, "exclude") is True] += matching(str(dig(one, "path")))
        yield from map(_of_folder, sorted(set(found[False]) - set(found[True])))
    else:
        yield {}


def _of_folder(path: str) -> _Parameters:
    parts = PurePosixPath(path).parts
    return {f"path[{position}]": part for position, part in enumerate(parts)} | {
        "path": path,
        "path.path": path,
        "path.basename": parts[-1],
        "path.basenameNormalized": re.sub(r"[^a-z0-9.-]", "-", parts[-1].lower()).strip("-."),
    }


def _flat(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, str) and len(value) <= _LONGEST:
        yield name, value


def _filled(value: Any, parameters: _Parameters) -> Any:
    if isinstance(value, dict):
        return {key: _filled(inner, parameters) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, parameters) for inner in value]
    if not isinstance(value, str):
        return value
    return _PARAMETER.sub(lambda one: parameters.get(one[1] or f"path[{one[2]}]", one[0]), value)
