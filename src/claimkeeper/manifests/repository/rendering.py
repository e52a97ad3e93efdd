"""Renders as much of a kustomization as can be.

kustomize gives all or nothing. Where it gives nothing, it is run again on only the parts which do
render, so that they still get the kustomization's namespace and patches.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from claimkeeper.manifests.read.records import Why
from claimkeeper.manifests.read.relevance import ROUTE_KINDS
from claimkeeper.manifests.repository import kustomize, programs
from claimkeeper.manifests.repository.helm import Helm, of_kustomize
from claimkeeper.manifests.repository.kustomize import Copy, Item, Kustomization, Stage, is_remote
from claimkeeper.manifests.repository.omissions import Omissions
from claimkeeper.manifests.repository.outputs import Origin, Output, of_file
from claimkeeper.manifests.repository.programs import Hopeless, NotRendered, TimedOut
from claimkeeper.manifests.text.fields import dig, fault_in, items_at, objects_in_text, text_at
from claimkeeper.manifests.text.findings import Rule
from claimkeeper.manifests.text.input_files import FileCache, real
from claimkeeper.rules.wording import quoted

_NAMING = (*kustomize.HEAD, "namespace", "nameprefix", "namesuffix")
_MERGING = ("patchesstrategicmerge", "patches")
_INFLATOR = "HelmChartInflationGenerator"
_HOST = re.compile(r"(?i)host|spec[/.](rules|routes)\b(?![/.]\d+[/.]http)")

_Listed = Kustomization | Output | str


class Renderer:
    def __init__(
        self, helm: Helm, cache: FileCache, omissions: Omissions, *, fetches: bool
    ) -> None:
        self._helm, self._cache, self._omissions, self._fetches = helm, cache, omissions, fetches
        # Each is worked out once for a kustomization.
        self.render, self._pieces = functools.cache(self._render), functools.cache(self._split)
        self._whole, self._listed = functools.cache(self._copy_all), functools.cache(self._list)
        self._copies: dict[Output, Copy] = {}
        # Those that may lack a patch's object: a piece, one with a fault, or one with a chart.
        self._partial: set[Kustomization] = set()
        self._with_remote_chart: set[Kustomization] = set()

    def render_all(self, tops: Iterable[Kustomization]) -> None:
        """Side by side, so that `render` then has them at hand."""
        every = dict.fromkeys(one for top in tops for one in self._pieces(top))
        programs.side_by_side(self.render, every)

    def after_chart(self, one: Kustomization, outputs: Sequence[Output]) -> list[Output]:
        """Of a kustomization that is to have these as its resources."""
        self._partial.add(one)
        try:
            return [self._build(self._copy(one, outputs))]
        except NotRendered as error:
            files = [file for output in outputs for file in output.origin.edits]
            self._omissions.chart(outputs[0].origin, str(error), files, {})
            return []

    def doubt_patches(self, one: Kustomization, origin: Origin, beside: Iterable[Path]) -> None:
        """They may give any host to a remote chart's route. `beside` are the other objects."""
        bodies = [body for file in beside for body in objects_in_text(self._cache.text(file))]
        local = {(text_at(body, "kind"), text_at(body, "metadata", "name")) for body in bodies}
        patches = one.aimed(self._cache, *_MERGING, "patchesjson6902")
        aims = [(dig(patch, "target"), text_at(patch, "patch")) for patch in patches]
        for replacement in items_at(one.fields, "replacements"):
            aims += ((dig(to, "select"), str(to)) for to in items_at(replacement, "targets"))
        for target, text in aims:
            kind, name = text_at(target, "kind"), text_at(target, "name").replace("\\", "")
            if kind in ROUTE_KINDS and _HOST.search(text) and (kind, name) not in local:
                self._omissions.route(Why.HELM_VALUES, kind, origin)

    def _split(self, one: Kustomization) -> list[Kustomization]:
        pieces = one.pieces()
        self._partial.update(piece for piece in pieces if piece is not one)
        return pieces

    def _render(self, one: Kustomization) -> list[Output]:
        if not one.fields or one.is_in_ring():
            ring = "it builds on itself; correct it"
            self._fault(one, ring if one.fields else fault_in(self._cache.text(one.file)))
        elif (pieces := self._pieces(one)) != [one]:
            return [output for piece in pieces for output in self.render(piece)]
        else:
            try:
                return [self._build(self._whole(one))]
            except NotRendered as error:
                is_single = not one.children and not one.is_open()
                if isinstance(error, Hopeless) or (isinstance(error, TimedOut) and is_single):
                    text = self._omissions.text(one.files())
                    if one.is_open() or self._omissions.relevance.is_at_stake(text):
                        self._fault(one, str(error))
                else:
                    return self._salvage(one, error)
        self._lose(one)
        return []

    def _salvage(self, one: Kustomization, error: NotRendered) -> list[Output]:
        alone = [(item, own) for item in self._listed(one) for own in self._alone(one, item)]
        if not self._partial.isdisjoint(one.closure()):
            try:
                return [self._build(self._copy(one, [copy for _, copy in alone]))]
            except NotRendered as later:
                error = later
        self._fault(one, str(error))
        components = (other for other in one.children.values() if other.is_component)
        edits = [one.file, *one.patches, *(file for own in components for file in own.files())]
        # Without its patches, an object would be judged by values that the cluster never gets.
        is_edited = self._omissions.relevance.may_be_judged(self._omissions.text(edits))
        if is_edited and isinstance(error, TimedOut):
            self._lose(one)
            return []
        naming, outputs = {key: one.fields[key] for key in _NAMING if key in one.fields}, []
        for item, own in alone:
            try:
                named = Copy(one, naming, {"resources": [own]})
                outputs.append(self._build(self._copy(one, [own]) if is_edited else named))
            except NotRendered:
                self._lose(item)
        return outputs

    def _alone(self, one: Kustomization, item: _Listed) -> list[Copy]:
        """What of the item renders by itself. The rest is reported."""
        if isinstance(item, Kustomization):
            return [self._copies[output] for output in self.render(item)]
        try:
            self._build(copy := Copy(one, {}, {"resources": [item]}))
        except NotRendered as error:
            self._partial.add(one)
            self._lose(item)
            if isinstance(item, str):
                self._remote(one, str(error))
            elif not self._cache.is_excluded(item.origin.file):
                self._fault(one, str(error), [item.origin.file, *item.origin.edits])
            return []
        return [copy]

    def _build(self, copy: Copy) -> Output:
        self._copies[output := Stage(self._cache, fetches=self._fetches).build(copy)] = copy
        return output

    def _copy_all(self, one: Kustomization) -> Copy:
        if not one.fields or one.is_in_ring():
            raise NotRendered(f"{self._cache.name(one.file)} cannot be used; correct it")
        items = (
            self._whole(it) if isinstance(it, Kustomization) else it for it in self._listed(one)
        )
        return self._copy(one, list(items))

    def _copy(self, one: Kustomization, items: Sequence[Item]) -> Copy:
        entries = {"resources": items, "components": list(self._components(one))}
        for key in kustomize.PLUGINS:
            entries[key] = [it for it in self._plugins(one, key) if it["kind"] != _INFLATOR]
        closure, fields = one.closure(), one.fields
        if not self._with_remote_chart.isdisjoint(closure):
            for own in (one, *(other for other in closure if other.is_component)):
                beside = (file for other in closure for file in other.resources)
                self.doubt_patches(own, Origin(own.file), beside)
        if one.is_component or not self._partial.isdisjoint(closure):
            patches = list(one.aimed(self._cache, *_MERGING))
            fields = fields | {"patchesstrategicmerge": [], "patches": patches}
        return Copy(one, fields, entries)

    def _list(self, one: Kustomization) -> list[_Listed]:
        """Its resources and charts. What cannot be had is reported, and left out."""
        return [*self._resources(one), *self._charts(one)]

    def _resources(self, one: Kustomization) -> Iterator[_Listed]:
        if not all(isinstance(one.fields.get(key, []), list) for key in kustomize.LISTS):
            self._fault(one, "its resources are no list; correct it", ())
        for text in one.listed():
            path = real(one.file.parent / text)
            if child := one.children.get(text):
                yield child
            elif self._cache.is_file(path):
                yield of_file(path, self._cache)
            elif is_remote(text):
                yield from self._fetched(one, text)
            elif self._cache.is_excluded(path):
                self._partial.add(one)
            else:
                message = f"it lists {quoted(text)}, which {self._cache.why_not(path)}"
                self._fault(one, message, is_unknown=path not in self._cache.bounds)

    def _charts(self, one: Kustomization) -> Iterator[Output]:
        home = dig(one.fields, "helmglobals", "chartHome")
        charts = [(chart, home) for chart in items_at(one.fields, "helmcharts")]
        inflators = (it for it in self._plugins(one, "generators") if it["kind"] == _INFLATOR)
        for chart, at in (*charts, *((it, it.get("chartHome")) for it in inflators)):
            self._partial.add(one)
            release = of_kustomize(chart, at, one, self._cache)
            yield from self._helm.render(release)
            if release.chart is None:
                self._with_remote_chart.add(one)

    def _components(self, one: Kustomization) -> Iterator[Item]:
        for text in map(str, items_at(one.fields, "components")):
            if child := one.children.get(text):
                yield self._whole(child)
            elif is_remote(text):
                yield from self._fetched(one, text)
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
            found = list(objects_in_text(text))
            own = [body for body in found if body.get("apiVersion") == "builtin" and "kind" in body]
            yield from own
            if len(own) < len(found) or not found:
                message = f"one of its {key} is a plugin or cannot be read, and is not run"
                at_stake = () if key == "generators" else None
                self._fault(one, f"{message}; {programs.PIPE_IT}", at_stake)

    def _fetched(self, one: Kustomization, url: str) -> list[str]:
        if not self._fetches:
            self._remote(one, f"it lists {quoted(url)}, {kustomize.FETCH_IT}")
        return [url] if self._fetches else []

    def _remote(self, one: Kustomization, message: str) -> None:
        self._fault(one, message, (), is_unknown=True)
        self._omissions.route(Why.REMOTE_BASE, "Kustomization", Origin(one.file))

    def _fault(
        self,
        one: Kustomization,
        message: str,
        at_stake: Iterable[Path] | None = None,
        *,
        is_unknown: bool = False,
    ) -> None:
        """By default, all of its files are at stake."""
        self._partial.add(one)
        text = self._omissions.text(one.files() if at_stake is None else at_stake)
        self._omissions.fault(
            Rule.KUSTOMIZE, Origin(one.file), message, text, is_unknown=is_unknown
        )

    def _lose(self, item: _Listed) -> None:
        """Counts its routes as not judged."""
        if isinstance(item, Kustomization):
            self._partial.add(item)
            self._omissions.not_rendered(file for one in item.closure() for file in one.resources)
        elif isinstance(item, Output) and item.is_file:
            self._omissions.not_rendered([item.origin.file])
        elif isinstance(item, Output):
            self._omissions.route(Why.NOT_RENDERED, "Chart", item.origin)
