"""A deployer sends a folder or a chart to a cluster.

It is a Kustomization or a HelmRelease of Flux, a source of an Argo CD Application, or a HelmChart
of k3s.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.read.schema import is_namespace_name
from claimkeeper.manifests.repository.outputs import Origin
from claimkeeper.manifests.repository.settings import Variables
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.documents import Map
from claimkeeper.manifests.text.fields import dig, items_at, map_at, text_at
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
    destination, kustomize = dig(spec, "destination"), dig(source, "kustomize")
    cluster = text_at(destination, "name") or text_at(destination, "server").rstrip("/")
    # One that a template has yet to give could be any, so it is not kept apart.
    is_own = cluster.removesuffix(":443") in ITS_OWN_CLUSTER.values() or templates.remedy(cluster)
    creates = "CreateNamespace=true" in items_at(spec, "syncPolicy", "syncOptions")
    labels = map_at(spec, "syncPolicy", "managedNamespaceMetadata", "labels")
    return Deployer(
        origin,
        identity,
        source,
        text_at(source, "repoURL").rstrip("/").removesuffix(".git").rpartition("/")[2].lower(),
        "" if dig(source, "chart") else text_at(source, "path"),
        cluster="" if is_own else cluster,
        namespace=_namespace(kustomize, "namespace"),
        default_namespace=_namespace(destination, "namespace"),
        creates=labels if creates else None,
        edits=_edits(kustomize),
        metadata={key: dig(kustomize, f"common{key.title()}") for key in _METADATA},
    )


def _edits(fields: Any) -> list[dict[str, Any]]:
    edits = {key.lower(): value for key in _EDITS if (value := dig(fields, key))}
    return [edits] if edits else []


def _namespace(value: Any, *path: str) -> str:
    """One that a template or a variable has yet to give is kept, for the reader to report."""
    name = text_at(value, *path)
    return name if is_namespace_name(name) or templates.remedy(name) else ""
