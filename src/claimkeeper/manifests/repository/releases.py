"""The values that Flux, Argo CD and kustomize each give a chart, in the order that they do."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from claimkeeper.manifests.repository.deployers import Deployer
from claimkeeper.manifests.repository.helm import Release
from claimkeeper.manifests.repository.kustomize import Kustomization, is_remote
from claimkeeper.manifests.repository.outputs import Origin
from claimkeeper.manifests.repository.settings import UNKNOWN, Data
from claimkeeper.manifests.text.documents import unquoted
from claimkeeper.manifests.text.fields import dig, first_value, items_at, map_at, merged, text_at
from claimkeeper.manifests.text.input_files import CHART, FileCache, real

# A step of a path as `helm --set` takes it: an index, or a key in which a dot may be escaped.
_STEP = re.compile(r"\[(\d{1,3})\]|((?:\\.|[^.\[\\])+)")
_ARGO_VARIABLE = re.compile(r"\$\{?ARGOCD_APP_(NAMESPACE|NAME)\b\}?")


def of_chart(file: Path, cache: FileCache) -> Release:
    """For a chart that nothing deploys."""
    name = text_at(first_value(cache.text(file)), "name") or file.parent.name
    return Release("Chart", name, re.sub(r"[^a-z0-9]+", "-", name.lower()), "", Origin(file))


def of_kustomize(
    chart: Any, home: object, one: Kustomization, cache: FileCache
) -> tuple[Path | None, Release]:
    """With the chart's folder, if that is in the repository."""
    name, version, here = text_at(chart, "name"), text_at(chart, "version"), one.file.parent
    pulled = f"{name}-{version}" if version and dig(chart, "repo") else ""
    folder = real(here / str(home or "charts") / pulled / name)
    title = text_at(chart, "releaseName")
    namespace = text_at(chart, "namespace") or text_at(one.fields, "namespace")
    origin = Origin(one.file, None, [one.file])
    release = Release("Chart", title or name, title or "release-name", namespace, origin)
    is_local, inline = cache.is_file(real(folder / CHART)), map_at(chart, "valuesInline")
    mode = dig(chart, "valuesMerge") if inline else None
    if (file := text_at(chart, "valuesFile")) and mode != "replace":
        release.add_file(real(here / file), cache)
    elif is_local and mode == "merge":
        release.add(cache.text(real(folder / "values.yaml")))
    layers = (inline, release.values) if mode == "merge" else (release.values, inline)
    release.values = merged(*layers)
    for file in items_at(chart, "additionalValuesFiles"):
        release.add_file(real(here / str(file)), cache)
    # With no `repo` the chart is meant to be here, so its own values are missing.
    release.is_complete &= is_local or bool(dig(chart, "repo"))
    return folder if is_local else None, release


def of_flux(
    deployer: Deployer, root: Path | None, find: Callable[[Any], Data | None], cache: FileCache
) -> Release:
    """Of a HelmRelease, or a HelmChart of k3s. `root` is the repository of a local chart."""
    spec, (kind, _, title) = deployer.spec, deployer.identity
    target = text_at(spec, "targetNamespace") if kind == "HelmRelease" else ""
    name = text_at(spec, "releaseName") or "-".join(filter(None, (target, title)))[:53].strip("-")
    release = Release(kind, title, name, deployer.default_namespace, deployer.origin)
    for file in items_at(spec, "chart", "spec", "valuesFiles"):
        if root and cache.is_file(path := real(root / str(file))):
            release.add_file(path, cache)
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
    return release


def of_argo(
    deployer: Deployer, chart: Path | None, in_repository: Callable[[str], Path], cache: FileCache
) -> Release:
    """`in_repository` gives the real path of one that starts at the repository's root."""
    helm, (kind, _, title) = map_at(deployer.spec, "helm"), deployer.identity
    namespace = text_at(helm, "namespace") or deployer.default_namespace
    release = Release(
        kind, title, text_at(helm, "releaseName") or title, namespace, deployer.origin
    )

    def filled(text: object) -> str:
        names = {"NAME": title, "NAMESPACE": namespace}
        return _ARGO_VARIABLE.sub(lambda found: names[found[1]], str(text))

    def located(text: str) -> Path | None:
        """None for a file in a remote chart, or at a URL."""
        if text.startswith(("$", "/")):
            return in_repository(text.partition("/")[2])
        return real(chart / text) if chart and not is_remote(text) else None

    for text in map(filled, items_at(helm, "valueFiles")):
        file = located(text)
        is_absent = file and file in cache.bounds and not cache.is_file(file) and "{{" not in text
        if file and not (is_absent and helm.get("ignoreMissingValueFiles")):
            release.add_file(file, cache)
        elif not file and text != "values.yaml":
            release.add(None)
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
    return release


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
