"""Follows deployers from folder to folder, to learn what each cluster would get."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from claimkeeper.manifests.read.records import NAMESPACE, Why
from claimkeeper.manifests.repository import deployers
from claimkeeper.manifests.repository.deployers import Data, Deployer, Settings, Variables
from claimkeeper.manifests.repository.folders import Folders, Part, file_of, is_chart
from claimkeeper.manifests.repository.generators import MAX_FOLLOWED, ApplicationSet
from claimkeeper.manifests.repository.helm import Helm, Release, fault_of, of_chart, of_deployer
from claimkeeper.manifests.repository.kustomize import Kustomization
from claimkeeper.manifests.repository.omissions import Omissions
from claimkeeper.manifests.repository.outputs import Origin, Output, of_file
from claimkeeper.manifests.repository.programs import as_json, side_by_side
from claimkeeper.manifests.repository.rendering import Renderer
from claimkeeper.manifests.text import templates
from claimkeeper.manifests.text.fields import (
    dig,
    first_value,
    items_at,
    objects_in_text,
    patched,
    text_at,
)
from claimkeeper.manifests.text.findings import ObjectKey, Rule
from claimkeeper.manifests.text.input_files import FileCache


@dataclass(eq=False)
class Start:
    """Where deployers lie that nothing else deploys. What they lead to is applied together."""

    path: Path
    # All that they lead to. Two starts that have one in common cannot be for one cluster.
    deployers: set[ObjectKey] = field(default_factory=set)


@dataclass(eq=False)
class Deployment:
    """A deployer with what it points at, or with no deployer, a part as it is written."""

    deployer: Deployer | None
    # The part from which it was reached.
    root: Part
    start: Start
    # Empty for the cluster that the start is applied to. None if only releases lead here.
    cluster: str | None = None
    parts: list[Part] = field(default_factory=list)
    # The kustomization that gives its objects, or that gives its release.
    top: Kustomization | None = None
    outputs: list[Output] | None = None
    # As `Variables.hidden`, of all the deployers on the way.
    hidden: frozenset[str] = frozenset()


class Follower:
    def __init__(
        self,
        folders: Folders,
        renderer: Renderer,
        helm: Helm,
        cache: FileCache,
        omissions: Omissions,
    ) -> None:
        self._folders, self._renderer, self._helm = folders, renderer, helm
        self._cache, self._omissions = cache, omissions
        self._settings = Settings(self._mentioning)
        self._starts: dict[Path, Start] = {}
        self._roots: set[Part] = set()
        self._seen: set[object] = set()
        # For each part that a deployer points at: the roots that lead to it.
        self._deployed: dict[Part, set[Part]] = defaultdict(set)
        # Those that Argo CD is told to leave out.
        self._off: set[Part] = set()
        self._done: list[Deployment] = []

    def deployments(self) -> list[Deployment]:
        standing = self._folders.standing
        parts = [part for part in standing if not is_chart(part)]
        charts = [part for part in standing if is_chart(part)]
        pointing = {part for part, own in standing.items() if self._mentions(own, deployers.POINTS)}
        holders = [part for part in parts if part in pointing]
        # What these reach is known beforehand, so that it need not be rendered as it is written.
        reached = self._survey(holders)
        self._follow([part for part in holders if part not in reached])
        for part in holders:
            self._follow([part])
        self._follow([part for part in parts if isinstance(part, Kustomization) and part.is_open()])
        self._follow([part for part in charts if part in pointing])
        self._drop_deployed_roots()
        # One that holds deployers itself is left out because it is applied by hand.
        off = (self._off & standing.keys()) - pointing - self._deployed.keys()
        self._omissions.switched_off.update(self._cache.name(file_of(one)) for one in off)
        self._follow([part for part in parts if part not in off])
        self._follow([part for part in charts if part not in off])
        done = (one for one in self._done if one.root not in off)
        return [one for one in done if one.deployer or one.root not in self._deployed]

    def _drop_deployed_roots(self) -> None:
        """Only a variable, a patch or a chart may have shown that something deploys them."""

        def is_deployed(root: Part) -> bool:
            """By a root that nothing deploys in turn, since a ring has to start somewhere."""
            others = self._deployed.get(root, set()) - {root}
            return any(self._deployed.get(one, set()) <= {one} for one in others)

        self._done = [one for one in self._done if not is_deployed(one.root)]
        self._deployed.clear()
        for one in self._done:
            for part in one.parts if one.deployer else ():
                self._deployed[part].add(one.root)

    def _survey(self, holders: list[Part]) -> set[Part]:
        self._renderer.render_all(one for one in holders if isinstance(one, Kustomization))
        reached: set[Part] = set()
        every: list[Deployer] = []
        defined: dict[tuple[Path, ObjectKey], set[Part]] = defaultdict(set)
        for part in holders:
            for deployer in self._deployers_in(self._outputs(part), None, report=False):
                if not deployer.is_release:
                    every.append(deployer)
                    defined[file_of(part).parent, deployer.identity].add(part)
                    reached.update(one for one in self._folders.parts(deployer) if one != part)
        # Files of one folder that define one deployer each are for a cluster each.
        self._alone = {part for own in defined.values() if len(own) > 1 for part in own}
        self._foreign = _of_other_repositories(every, self._folders)
        for one in every:
            is_ours = (one.repository, self._folders.target(one)) not in self._foreign
            if is_ours and (root := self._folders.located(one)[0]):
                self._folders.roots[one.repository] = root
        return reached

    def _follow(self, roots: Sequence[Part]) -> None:
        """In waves, so that each is rendered side by side, and brings settings for the next."""
        waiting = []
        for root in roots:
            if not any(root in known for known in (self._roots, self._deployed, self._helm.used)):
                self._roots.add(root)
                file = file_of(root)
                path = file.with_suffix("") if root in self._alone else file.parent
                start = self._starts.setdefault(path, Start(path))
                top = root if isinstance(root, Kustomization) else None
                waiting.append(Deployment(None, root, start, parts=[root], top=top))
        while waiting:
            # A release comes last, since anything may deploy the ConfigMap with its values.
            now = [one for one in waiting if not (one.deployer and one.deployer.is_release)]
            self._render([one for one in now or waiting if one.outputs is None])
            ready = dict.fromkeys(list(filter(self._has_variables, now)) or now or waiting)
            waiting = [one for one in waiting if one not in ready]
            for one in ready:
                waiting += self._finish(one)

    def _render(self, wave: list[Deployment]) -> None:
        tops, charts = [], []
        for one in wave:
            if (deployer := one.deployer) and deployer.is_release:
                self._choose_chart(one, deployer)
            is_remote = deployer and not one.parts and (deployer.is_release or _has_chart(deployer))
            if is_remote or any(map(is_chart, one.parts)):
                charts.append((one, self._release(one)))
                continue
            if deployer and deployer.edits and one.parts:
                one.top = self._folders.with_edits(deployer, deployer.edits[0], one.parts)
            elif len(one.parts) == 1 and isinstance(one.parts[0], Kustomization):
                one.top = one.parts[0]
            tops.append((one, [one.top] if one.top else one.parts))
        every = (part for _, own in tops for part in own if isinstance(part, Kustomization))
        self._renderer.render_all(every)
        for one, own in tops:
            one.outputs = [output for part in own for output in self._outputs(part)]
        side_by_side(lambda pair: self._render_chart(*pair), charts)
        for one in wave:
            self._add_settings(one)

    def _choose_chart(self, one: Deployment, deployer: Deployer) -> None:
        reference = dig(deployer.spec, "chartRef")
        home = dig(reference, "namespace") or deployer.identity.namespace
        if dig(reference, "kind") == "HelmChart" and (
            found := self._settings.find(one.start.path, str(home), reference)
        ):
            deployers.point(deployer, found.body.get("spec"))
        self._aim(one, deployer)

    def _release(self, one: Deployment) -> Release:
        chart = file_of(one.parts[0]).parent if one.parts else None
        if not (deployer := one.deployer):
            return of_chart(file_of(one.root).parent, self._cache)
        in_repository = functools.partial(self._folders.file, deployer)
        return of_deployer(deployer, chart, in_repository, self._finder(one), self._cache)

    def _render_chart(self, one: Deployment, release: Release) -> None:
        one.outputs = self._helm.render(release)
        for edits in one.deployer.edits if one.deployer else ():
            assert one.deployer
            around = self._folders.with_edits(one.deployer, edits, [])
            if not release.chart:
                self._renderer.doubt_patches(around, release.origin, ())
            elif one.outputs:
                one.outputs = self._renderer.after_chart(around, one.outputs)

    def _finish(self, one: Deployment) -> Iterator[Deployment]:
        """Yields what it leads to."""
        assert one.outputs is not None
        self._done.append(one)
        if above := one.deployer:
            above.variables = Variables.of(dig(above.spec, "postBuild"), self._finder(one))
            one.hidden |= above.variables.hidden
            if above.variables.values:
                self._add_settings(one)
            if above.creates and above.default_namespace:
                metadata = {"name": above.default_namespace, "labels": above.creates}
                body = {"apiVersion": "v1", "kind": NAMESPACE, "metadata": metadata}
                one.outputs = [Output(as_json(body), above.origin), *one.outputs]
        found = list(self._deployers_in(one.outputs, above))
        if not above:
            # A root that deploys itself gets the rest that way, with whatever that adds.
            found = [own for own in found if one.root in self._folders.parts(own)] or found
        for deployer in found:
            new = Deployment(deployer, one.root, one.start, one.cluster, hidden=one.hidden)
            if deployer.cluster or not deployer.is_release:
                new.cluster = deployer.cluster or one.cluster or ""
            chart = text_at(deployer.spec, "chart"), text_at(deployer.spec, "helm", "releaseName")
            target = (new.cluster or "", deployer.namespace, deployer.default_namespace)
            key = (one.root, deployer.origin.file, deployer.identity, deployer.path, chart, target)
            if key in self._seen:
                continue
            self._seen.add(key)
            if len(self._seen) > MAX_FOLLOWED:
                message = (
                    f"more than {MAX_FOLLOWED:,} deployers lead on from one another, so the rest "
                    "were not followed; check each cluster's folders in a run of its own"
                )
                origin = Origin(deployer.origin.file)
                self._omissions.fault(Rule.INPUT, origin, message, "", is_unknown=True)
                return
            if deployer.is_release:
                new.top = one.top
            else:
                new.start.deployers.add(deployer.identity)
                self._aim(new, deployer)
            yield new

    def _aim(self, one: Deployment, deployer: Deployer) -> None:
        if (deployer.repository, self._folders.target(deployer)) not in self._foreign:
            self._override(deployer)
            parts, programs = self._folders.parts(deployer), self._cache.programs
            one.parts = [part for part in parts if part not in programs]
            for file in programs.intersection(parts) if deployer.is_argo else ():
                self._omissions.route(Why.UNREADABLE, "Jsonnet", Origin(file))
            if dig(deployer.spec, "directory"):
                self._off.update(self._folders.parts(deployer, with_switched_off=True))
        for part in one.parts:
            self._deployed[part].add(one.root)
        if templates.remedy(deployer.path) and not templates.remedy(deployer.repository):
            self._omissions.route(Why.OPEN_DEPLOYER, deployer.identity.kind, deployer.origin)
        elif not one.parts and not deployer.is_release and not dig(deployer.spec, "chart"):
            if not self._folders.target(deployer) and self._folders.is_unread(deployer):
                self._omissions.route(Why.UNREAD_FOLDER, deployer.identity.kind, deployer.origin)
            else:
                self._omissions.elsewhere.add(deployer.identity.name)

    def _override(self, deployer: Deployer) -> None:
        cache = self._cache
        for file in (
            one for one in self._folders.overrides(deployer) if not cache.is_excluded(one)
        ):
            if fault := fault_of(file, cache):
                self._omissions.fault(Rule.INPUT, deployer.origin, fault, "", is_unknown=True)
            elif patch := first_value(cache.text(file)):
                fixed = {"chart": dig(deployer.spec, "chart")}
                deployer.use_source(patched(deployer.spec, patch) | fixed)
                deployer.origin = deployer.origin._replace(edits=(file, *deployer.origin.edits))

    def _deployers_in(
        self, outputs: list[Output], above: Deployer | None, *, report: bool = True
    ) -> Iterator[Deployer]:
        for output in outputs:
            for body in objects_in_text(output.text, deployers.DEPLOYS):
                if self._cache.is_excluded((origin := output.origin_of(body)).file):
                    continue
                if above:
                    above.change(body)
                is_argo = text_at(body, "apiVersion").startswith(deployers.ARGO)
                if is_argo and body.get("kind") == "ApplicationSet":
                    yield from self._of_set(body, origin, report)
                else:
                    yield from deployers.deployers_of(body, origin)

    def _of_set(self, body: dict[str, Any], origin: Origin, report: bool) -> Iterator[Deployer]:
        own = ApplicationSet(body, origin.file, self._folders, self._settings, self._cache)
        for made in own.applications():
            yield from deployers.deployers_of(made, origin)
        if report and not own.is_complete:
            self._omissions.route(Why.OPEN_DEPLOYER, "ApplicationSet", origin)
        if report and re.search("selector|exclude", as_json(dig(body, "spec", "generators"))):
            for made in own.applications(with_switched_off=True):
                for one in deployers.deployers_of(made, origin):
                    self._switch_off(one)

    def _switch_off(self, deployer: Deployer) -> None:
        """Its parts and its values are then not judged as if nothing deployed them."""
        self._off.update(parts := self._folders.parts(deployer))
        one = Deployment(deployer, deployer.origin.file, Start(Path()), parts=parts)
        self._omissions.values.update(self._release(one).origin.edits)

    def _has_variables(self, one: Deployment) -> bool:
        """Whether all that it takes variables from has been deployed."""
        return not one.deployer or all(
            self._settings.deployed(one.start.path, one.deployer.identity.namespace, reference)
            for reference in items_at(one.deployer.spec, "postBuild", "substituteFrom")
        )

    def _finder(self, one: Deployment) -> Callable[[Any], Data | None]:
        namespace = one.deployer.identity.namespace if one.deployer else ""
        return functools.partial(self._settings.find, one.start.path, namespace)

    def _add_settings(self, one: Deployment) -> None:
        change = one.deployer.change if one.deployer else None
        for output in one.outputs or ():
            self._settings.add(one.start.path, output, change)

    def _outputs(self, part: Part) -> list[Output]:
        if isinstance(part, Path):
            return [of_file(part, self._cache)]
        return self._renderer.render(part)

    def _mentions(self, files: list[Path], pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(self._cache.text(file)) for file in files)

    def _mentioning(self, word: str) -> Iterator[Output]:
        for part, files in self._folders.standing.items():
            is_new = part not in self._deployed and not is_chart(part)
            if is_new and self._mentions(files, re.compile(re.escape(word))):
                yield from self._outputs(part)


def _has_chart(deployer: Deployer) -> bool:
    return bool(dig(deployer.spec, "chart") or dig(deployer.spec, "helm"))


def _of_other_repositories(every: list[Deployer], folders: Folders) -> set[tuple[str, Path]]:
    """Many repositories have a `deploy` folder. Ours is the one that most deployers find here."""
    found = [(one.repository, folder) for one in every if (folder := folders.target(one))]
    uses = Counter(repository for repository, _ in found)
    rivals: dict[Path, dict[str, None]] = defaultdict(dict)
    for repository, folder in found:
        rivals[folder][repository] = None
    return {
        (repository, folder)
        for folder, repositories in rivals.items()
        for repository in sorted(repositories, key=uses.__getitem__, reverse=True)[1:]
    }
