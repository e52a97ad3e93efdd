"""A deployer is a Flux Kustomization or an Argo CD Application: it sends a folder to a cluster."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from claimkeeper.manifests.documents import Document, Map, parse
from claimkeeper.manifests.entries import NAMESPACE
from claimkeeper.manifests.fields import dig, items_at, objects_in
from claimkeeper.manifests.findings import Identity
from claimkeeper.manifests.repository.application_sets import applications
from claimkeeper.manifests.schema import is_namespace_name

# Deployers that each point at a folder of several more multiply. Large fleets have a few thousand.
MAX_FOLLOWED = 20_000

_FLUX, _ARGO = "kustomize.toolkit.fluxcd.io/", "argoproj.io/"
_ITS_OWN_CLUSTER = ("https://kubernetes.default.svc", "in-cluster")
# Both tools give these fields the meaning that they have in a kustomization.
_EDITS = ("patches", "components", "namePrefix", "nameSuffix")
_VARIABLE = re.compile(r"(?<!\$)\$\{(\w+)(?::?[-=]([^${}\n]*))?\}")
# All that a name or a hostname can be made of. Any other value stays a variable.
_NAME_PART = re.compile(r"[\w./-]{0,253}")


@dataclass(frozen=True, eq=False)
class Deployer:
    file: Path
    identity: Identity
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
            identity, spec = Identity(str(kind), *names), body.get("spec")
            if kind == "Kustomization" and str(version).startswith(_FLUX):
                yield _flux(file_of(body), identity, spec)
            elif kind == "Application" and str(version).startswith(_ARGO):
                yield from _argo(file_of(body), identity, spec)
            elif kind == "ApplicationSet" and str(version).startswith(_ARGO):
                file = file_of(body)
                for one in islice(applications(spec, partial(matching, file)), MAX_FOLLOWED + 1):
                    name = _text(one, "metadata", "name")
                    made = Identity("Application", identity.namespace, name)
                    yield from _argo(file, made, dig(one, "spec"))


def sources_of(spec: Any) -> list[Any]:
    """Of an Application, which ignores `source` if it has `sources`."""
    return items_at(spec, "sources") or [dig(spec, "source")]


def _flux(file: Path, identity: Identity, spec: Any) -> Deployer:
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


def _argo(file: Path, identity: Identity, spec: Any) -> Iterator[Deployer]:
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
