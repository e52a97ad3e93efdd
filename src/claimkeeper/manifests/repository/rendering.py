"""Renders as much of a kustomization as can be.

kustomize gives all or nothing. Where it gives nothing, it is run again on only the parts which do
render, so that they still get the kustomization's namespace and patches.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from claimkeeper.manifests.repository import releases
from claimkeeper.manifests.repository.helm import Helm
from claimkeeper.manifests.repository.kustomize import (
    HEAD,
    LISTS,
    PLUGINS,
    Kustomization,
    is_remote,
)
from claimkeeper.manifests.repository.omissions import Omissions
from claimkeeper.manifests.repository.outputs import Output, of_file
from claimkeeper.manifests.repository.programs import (
    PIPE_IT,
    Hopeless,
    NotRendered,
    TimedOut,
    side_by_side,
)
from claimkeeper.manifests.repository.staging import FETCH_IT, Item, Stage
from claimkeeper.manifests.text.fields import dig, fault_in, items_at, objects_in_text
from claimkeeper.manifests.text.input_files import FileCache, real
from claimkeeper.rules.wording import quoted

_NAMING = (*HEAD, "namespace", "nameprefix", "namesuffix")
_INFLATOR = "HelmChartInflationGenerator"

_Listed = Kustomization | Output | str


class Renderer:
    """Renders each kustomization once."""

    def __init__(self, stage: Stage, helm: Helm, cache: FileCache, omissions: Omissions) -> None:
        self._stage, self._helm, self._cache, self._omissions = stage, helm, cache, omissions
        self._rendered: dict[Kustomization, list[Output]] = {}
        self._listed: dict[Kustomization, list[_Listed]] = {}
        self._split: dict[Kustomization, list[Kustomization]] = {}
        self._staged: dict[Kustomization, Path] = {}
        # Those that lack objects: a part is left out, or a chart has only its stand-in.
        self._partial: set[Kustomization] = set()

    def forget(self) -> None:
        """After a file has changed."""
        self._rendered, self._listed, self._split, self._staged = {}, {}, {}, {}

    def around(self, one: Kustomization, outputs: Sequence[Output]) -> list[Output]:
        """Of a kustomization that is to have these as its resources."""
        self._listed[one] = list(outputs)
        self._partial.add(one)
        return self.render(one)

    def render_all(self, tops: Iterable[Kustomization]) -> None:
        """Side by side, so that `render` then has them at hand."""
        every = dict.fromkeys(one for top in tops for one in self._pieces(top))
        side_by_side(self.render, [one for one in every if one not in self._rendered])

    def render(self, one: Kustomization) -> list[Output]:
        if one not in self._rendered:
            try:
                self._rendered[one] = self._render(one)
            except Hopeless as error:
                self._rendered[one] = []
                if one.is_open() or self._omissions.may_be_judged(one.files()):
                    self._omissions.kustomization(one, str(error), one.files())
        return self._rendered[one]

    def _pieces(self, one: Kustomization) -> list[Kustomization]:
        if one not in self._split:
            self._split[one] = one.pieces()
            # A patch's object may be in another piece.
            self._partial.update(piece for piece in self._split[one] if piece is not one)
        return self._split[one]

    def _render(self, one: Kustomization) -> list[Output]:
        if not one.fields or one.is_in_ring():
            ring = "it builds on itself; correct it"
            message = ring if one.fields else fault_in(self._cache.text(one.file))
            self._omissions.kustomization(one, message, one.files())
            return []
        if (pieces := self._pieces(one)) != [one]:
            return [output for piece in pieces for output in self.render(piece)]
        try:
            return [self._stage.build(one, self._whole(one))]
        except Hopeless:
            raise
        except NotRendered as error:
            if isinstance(error, TimedOut) and not one.children and not one.is_open():
                raise Hopeless(str(error)) from None
            return self._salvage(one, error)

    def _salvage(self, one: Kustomization, error: NotRendered) -> list[Output]:
        self._partial.add(one)
        alone = [output for item in self._list(one) for output in self._alone(one, item)]
        is_explained = not self._omissions.incomplete.isdisjoint(one.closure())
        items = [output.folder for output in alone if output.folder]
        if is_explained:
            together = self._attempt(one, None, items) if items else []
            if not isinstance(together, NotRendered):
                return together
            error = together
        self._omissions.kustomization(one, str(error), one.files())
        components = (other for other in one.children.values() if other.is_component)
        edits = [one.file, *one.patches, *(file for own in components for file in own.files())]
        # Without its patches, an object would be judged by values that the cluster never gets.
        fields = {key: one.fields[key] for key in _NAMING if key in one.fields}
        is_edited = self._omissions.names_judged_kind(edits)
        if is_edited and isinstance(error, TimedOut):
            return []
        tried = (self._attempt(one, None if is_edited else fields, [item]) for item in items)
        return [output for own in tried if isinstance(own, list) for output in own]

    def _alone(self, one: Kustomization, item: _Listed) -> list[Output]:
        if isinstance(item, Kustomization):
            return self.render(item)
        if isinstance(outputs := self._attempt(one, {}, [item]), list):
            return outputs
        if isinstance(item, str):
            self._omissions.remote(one, str(outputs))
        elif self._cache.is_excluded(item.origin.file):
            self._omissions.incomplete.add(one)
        else:
            self._omissions.kustomization(one, str(outputs), [item.origin.file])
        return []

    def _attempt(
        self, one: Kustomization, fields: dict[str, Any] | None, items: Sequence[Item]
    ) -> list[Output] | NotRendered:
        """With these fields, or else all of its own."""
        try:
            if fields is None:
                return [self._stage.build(one, self._copy(one, items))]
            return [self._stage.build(one, self._stage.folder(one, fields, {"resources": items}))]
        except Hopeless:
            raise
        except NotRendered as error:
            return error

    def _whole(self, one: Kustomization) -> Path:
        if one not in self._staged:
            if not one.fields or one.is_in_ring():
                raise NotRendered(f"{self._cache.name(one.file)} cannot be used; correct it")
            listed = self._list(one)
            items = [self._whole(it) if isinstance(it, Kustomization) else it for it in listed]
            self._staged[one] = self._copy(one, items)
        return self._staged[one]

    def _copy(self, one: Kustomization, items: Sequence[Item]) -> Path:
        entries = {"resources": items, "components": list(self._components(one))}
        for key in PLUGINS:
            entries[key] = [it for it in self._plugins(one, key) if it["kind"] != _INFLATOR]
        if one.is_component or not self._partial.isdisjoint(one.closure()):
            return self._stage.folder(one, self._stage.aimed(one), entries)
        return self._stage.folder(one, one.fields, entries)

    def _list(self, one: Kustomization) -> list[_Listed]:
        """Its resources and charts. What cannot be had is reported, and left out."""
        if one not in self._listed:
            self._listed[one] = [*self._resources(one), *self._charts(one)]
        return self._listed[one]

    def _resources(self, one: Kustomization) -> Iterator[_Listed]:
        if not all(isinstance(one.fields.get(key, []), list) for key in LISTS):
            self._omissions.kustomization(one, "its resources are no list; correct it", ())
        for text in one.listed():
            path = real(one.file.parent / text)
            if child := one.children.get(text):
                yield child
            elif self._cache.is_file(path):
                yield of_file(path, self._cache)
            elif is_remote(text) and self._stage.fetches:
                yield text
            else:
                self._partial.add(one)
                if is_remote(text):
                    self._omissions.remote(one, f"it lists {quoted(text)}, {FETCH_IT}")
                elif not self._cache.is_excluded(path):
                    message = f"it lists {quoted(text)}, which {self._cache.why_not(path)}"
                    is_outside = path not in self._cache.bounds
                    self._omissions.kustomization(one, message, one.files(), is_unknown=is_outside)

    def _charts(self, one: Kustomization) -> Iterator[Output]:
        home = dig(one.fields, "helmglobals", "chartHome")
        charts = [(chart, home) for chart in items_at(one.fields, "helmcharts")]
        inflators = (it for it in self._plugins(one, "generators") if it["kind"] == _INFLATOR)
        for chart, at in (*charts, *((it, it.get("chartHome")) for it in inflators)):
            self._partial.add(one)
            folder, release = releases.of_kustomize(chart, at, one, self._cache)
            yield from self._helm.render(folder, release)
            if folder is None:
                self._omissions.with_remote_chart.add(one)

    def _components(self, one: Kustomization) -> Iterator[Item]:
        for text in map(str, items_at(one.fields, "components")):
            if child := one.children.get(text):
                yield self._whole(child)
            elif is_remote(text) and self._stage.fetches:
                yield text
            elif is_remote(text):
                self._omissions.remote(one, f"it lists {quoted(text)}, {FETCH_IT}")
            else:
                why = self._cache.why_not(real(one.file.parent / text))
                raise NotRendered(f"it lists the component {quoted(text)}, which {why}")

    def _plugins(self, one: Kustomization, key: str) -> Iterator[dict[str, Any]]:
        """The settings of those that are built in. Any other would be a program to run."""
        for text in map(str, items_at(one.fields, key)):
            if child := one.children.get(text):
                text = "\n---\n".join(output.text for output in self.render(child))
            elif "\n" not in text and not text.startswith("{"):
                text = self._cache.text(real(one.file.parent / text))
            found = list(objects_in_text(text, lambda _: False))
            own = [body for body, version, _ in found if version == "builtin" and "kind" in body]
            yield from own
            if len(own) < len(found) or not found:
                message = f"one of its {key} is a plugin or cannot be read, and is not run"
                self._partial.add(one)
                at_stake = () if key == "generators" else one.files()
                self._omissions.kustomization(one, f"{message}; {PIPE_IT}", at_stake)
