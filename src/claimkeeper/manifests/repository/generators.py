"""The Applications that an ApplicationSet makes.

The generators `list`, `git`, `clusters`, `matrix` and `merge` are expanded from the input. Any
other asks a server, so it counts as one item whose parameters stay as they are written.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from claimkeeper.manifests.repository import programs
from claimkeeper.manifests.repository.deployers import ARGO, ITS_OWN_CLUSTER, Settings
from claimkeeper.manifests.repository.folders import Folders
from claimkeeper.manifests.text.documents import as_key
from claimkeeper.manifests.text.fields import dig, first_value, items_at, map_at, merged, text_at
from claimkeeper.manifests.text.input_files import FileCache

# Deployers that each point at a folder of several more multiply. Large fleets have a few thousand.
MAX_FOLLOWED = 20_000
# `{{path[1]}}`, and in a Go template `{{ .path.basename }}` or `{{ index .path.segments 1 }}`.
_PARAMETER = re.compile(r"\{\{ *(?:\.?([\w./\[\]-]+?)|index +\.([\w.]+) +(\d+)) *\}\}")
# Argo CD's templates have Helm's functions, and this one.
_FILLER = """{{- define "normalize" }}
{{- regexReplaceAll "[^a-z0-9.-]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}
{{- $filled := list }}
{{- range .Values.items }}{{ $filled = append $filled (tpl .text .parameters) }}{{ end }}
filled: {{ toJson $filled }}
"""
_NORMALIZE = re.compile(r"(\{\{(?:[^{}]*?[ |(])?)(?:normalize|slugify)\b")
# Marks an item that has further parameters, which are not in the input.
_OPEN = "(open)"

_Item = dict[str, Any]


class ApplicationSet:
    def __init__(
        self, body: _Item, file: Path, folders: Folders, settings: Settings, cache: FileCache
    ) -> None:
        self._body, self._spec, self._file = body, map_at(body, "spec"), file
        self._folders, self._settings, self._cache = folders, settings, cache
        # False once a `templatePatch` could not be filled in.
        self.is_complete = True
        self._is_choosy = True

    def applications(self, *, with_switched_off: bool = False) -> Iterator[_Item]:
        """`with_switched_off` adds those that a `selector` or an `exclude` leaves out."""
        self._is_choosy = not with_switched_off
        head = {"apiVersion": f"{ARGO}v1alpha1", "kind": "Application"}
        home = {"metadata": {"namespace": dig(self._body, "metadata", "namespace")}}
        for generator in items_at(self._spec, "generators"):
            own = (_without_blanks(dig(one, "template")) for one in map_at(generator).values())
            pair = [merged(self._spec.get("template"), *own), text_at(self._spec, "templatePatch")]
            for made, text in self._filled(pair, self._items(generator)):
                patch = first_value(text)
                self.is_complete &= "{{" not in text or patch is not None
                yield merged(made, patch, head, home)

    def _items(self, generator: Any) -> list[_Item]:
        items = list(islice(self._generated(generator), MAX_FOLLOWED + 1))
        for one in map_at(generator).values():
            if values := map_at(one, "values"):
                filled = self._filled(values, items)
                items = [merged(it, {"values": own}) for it, own in zip(items, filled, strict=True)]
        selector = dig(generator, "selector") if self._is_choosy else None
        return [one for one in items if _selects(selector, _flat(one))]

    def _generated(self, generator: Any) -> Iterator[_Item]:
        if len(pair := items_at(generator, "matrix", "generators")) == 2:
            firsts = self._items(pair[0])
            # The second's `values` are filled in later, from its own parameters.
            values = {key: {"values": dig(one, "values")} for key, one in map_at(pair[1]).items()}
            bare = merged(pair[1], {key: {"values": None} for key in values})
            for first, second in zip(firsts, self._filled(bare, firsts), strict=True):
                yield from (merged(one, first) for one in self._items(merged(second, values)))
        elif inner := items_at(generator, "merge", "generators"):
            keys = list(map(str, items_at(generator, "merge", "mergeKeys")))
            base, *rest = (
                [(tuple(map(_flat(one).get, keys)), one) for one in self._items(own)]
                for own in inner
            )
            overrides = list(map(dict, rest))
            yield from (merged(one, *(own.get(key) for own in overrides)) for key, one in base)
        elif isinstance(listed := dig(generator, "list"), dict):
            more = first_value(text := text_at(listed, "elementsYaml"))
            yield from map(merged, items_at(listed, "elements") + items_at(more))
            if "{{" in text:
                yield {_OPEN: True}
        elif isinstance(git := dig(generator, "git"), dict):
            yield from self._of_git(git)
        elif isinstance(clusters := dig(generator, "clusters"), dict):
            yield from self._of_clusters(clusters.get("selector"))
        else:
            yield {_OPEN: True}

    def _of_git(self, git: _Item) -> Iterator[_Item]:
        are_files = not git.get("directories")
        found: dict[bool, dict[str, Path]] = {True: {}, False: {}}
        for one in items_at(git, "files" if are_files else "directories"):
            if "{{" in (pattern := text_at(one, "path")):
                yield {_OPEN: True}
            own = self._folders.matching(self._file, pattern, are_files=are_files)
            found[dig(one, "exclude") is True and self._is_choosy] |= own
        for name in sorted(found[False].keys() - found[True].keys()):
            folder = PurePosixPath(name).parent if are_files else PurePosixPath(name)
            path = {"path": str(folder), "segments": list(folder.parts)}
            for key, text in (("basename", folder.name), ("filename", PurePosixPath(name).name)):
                path |= {key: text, f"{key}Normalized": _normalized(text)}
            prefix = text_at(git, "pathParamPrefix")
            content = first_value(self._cache.text(found[False][name])) if are_files else None
            for one in content if isinstance(content, list) else [content]:
                yield merged(one, {prefix: {"path": path}} if prefix else {"path": path})

    def _of_clusters(self, selector: Any) -> Iterator[_Item]:
        secrets = self._settings.labelled("argocd.argoproj.io/secret-type", "cluster")
        known = {one.values.get("name", ""): one for one in secrets}
        if not known:
            yield {_OPEN: True}
        elif not selector and all(
            one.values.get("server") != ITS_OWN_CLUSTER["server"] for one in secrets
        ):
            yield ITS_OWN_CLUSTER | {"nameNormalized": ITS_OWN_CLUSTER["name"]}
        for name, (body, values, _) in known.items():
            if not self._is_choosy or _selects(selector, _flat(map_at(body, "metadata", "labels"))):
                own = {key: values.get(key, "") for key in ("name", "server", "project")}
                yield own | {"nameNormalized": _normalized(name), "metadata": body["metadata"]}

    def _filled(self, template: Any, items: list[_Item]) -> list[Any]:
        """For each item. Helm runs the Go templates that do more than name a parameter."""
        texts: dict[str, None] = {}
        _replaced(template, texts.setdefault)
        filled = [{text: _with(flat, text) for text in texts} for flat in map(_flat, items)]
        hard = [
            (own, text, item)
            for item, own in zip(items, filled, strict=True)
            for text in texts
            if "{{" in own[text] and _OPEN not in item
        ]
        if hard and self._spec.get("goTemplate") is True:
            with suppress(programs.NotRendered):
                results = _run([(text, item) for _, text, item in hard])
                for (own, text, _), result in zip(hard, results, strict=False):
                    own[text] = result
        return [_replaced(template, own.get) for own in filled]


def _run(items: list[tuple[str, _Item]]) -> list[str]:
    """Go templates, each with its parameters."""
    texts = ((_NORMALIZE.sub(r'\1include "normalize"', text), own) for text, own in items)
    values = {"items": [{"text": text, "parameters": own} for text, own in texts]}
    with TemporaryDirectory(prefix="claimkeeper-") as name:
        programs.write_empty_chart(chart := Path(name, "chart"), "set")
        programs.write(chart / "templates/all.yaml", _FILLER)
        text = programs.helm_template(chart, "set", "default", values)
    return items_at(first_value(text), "filled")


def _with(flat: dict[str, str], text: str) -> str:
    return _PARAMETER.sub(lambda one: flat.get(one[1] or f"{one[2]}.{one[3]}", one[0]), text)


def _replaced(value: Any, change: Any) -> Any:
    """With each text that has a template in it changed, keys too."""
    if isinstance(value, dict):
        return {_replaced(key, change): _replaced(one, change) for key, one in value.items()}
    if isinstance(value, list):
        return [_replaced(one, change) for one in value]
    return change(value) if isinstance(value, str) and "{{" in value else value


def _flat(value: Any, name: str = "") -> dict[str, str]:
    """By dotted name, and by the names that a path has outside Go templates."""
    if not isinstance(value, dict | list):
        old = re.sub(
            r"\bpath\.segments\.(\d+)$", r"path[\1]", re.sub(r"\bpath\.path$", "path", name)
        )
        return dict.fromkeys((name, old), as_key(value)) if value is not None else {}
    flat: dict[str, str] = {}
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        flat |= _flat(inner, f"{name}.{key}" if name else str(key))
    return flat


def _selects(selector: Any, flat: dict[str, str]) -> bool:
    """A parameter that is not known may match."""
    terms = [(key, "In", [one]) for key, one in map_at(selector, "matchLabels").items()]
    for one in items_at(selector, "matchExpressions"):
        terms.append((text_at(one, "key"), text_at(one, "operator"), items_at(one, "values")))
    return all(
        (key in flat if "Exist" in operator else flat.get(key) in list(map(as_key, values)))
        == (operator in ("In", "Exists"))
        for key, operator, values in terms
        if key in flat or _OPEN not in flat
    )


def _without_blanks(value: Any) -> Any:
    """A generator's template has to have every required field, and an empty one is unset."""
    if not isinstance(value, dict):
        return value
    return {key: _without_blanks(one) for key, one in value.items() if one not in ("", [])}


def _normalized(name: str) -> str:
    return re.sub(r"[^a-z0-9.-]", "-", name.lower()).strip("-.")
