"""Keeps account of what a reading leaves out, so that "0 errors" is not taken for "all checked"."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from claimkeeper.manifests.documents import Document
from claimkeeper.manifests.entries import Entry, Reader
from claimkeeper.manifests.fields import dig, objects_in
from claimkeeper.manifests.findings import Finding, Identity, Place, Severity, Side, some_of
from claimkeeper.manifests.kustomizations import Kustomization
from claimkeeper.manifests.kustomize import Rendering
from claimkeeper.manifests.repository import survey
from claimkeeper.manifests.repository.chart_values import RELEASE
from claimkeeper.manifests.repository.following import Deployment
from claimkeeper.manifests.repository.unjudged import Unjudged, Why
from claimkeeper.manifests.shelf import Shelf


class Account:
    def __init__(self, *, routes: bool, strict: bool = False) -> None:
        self._routes, self._strict = routes, strict
        # By file, so that one which is read again, or for several clusters, counts once.
        self._seen: dict[str, list[Unjudged]] = {}
        self._unreadable: dict[str, dict[int, Unjudged]] = defaultdict(dict)
        self._homeless: dict[Reader, set[str]] = defaultdict(set)
        self._elsewhere: set[str] = set()

    def file(self, name: str, text: str, *, is_lost: bool = False) -> None:
        """`is_lost` says that no kustomization that lists it gave any of its objects."""
        found = survey.survey(text, name, with_read_kinds=is_lost or not self._routes)
        self._seen[name] = [
            one._replace(why=Why.NOT_RENDERED)
            if self._routes and is_lost and one.why is not Why.HELM_VALUES
            else one
            for one in found
            if is_lost or not self._is_read(one)
        ]

    def _is_read(self, route: Unjudged) -> bool:
        """Then its reader says whether it is judged, which a patch may change."""
        return self._strict and route.kind == RELEASE

    def unparsable(self, document: str, name: str, line: int) -> None:
        if self._routes and (kind := survey.route_kind(document)):
            self._unreadable[name][line] = Unjudged(Why.UNREADABLE, kind, Place(name, line))

    def homeless(self, reader: Reader, entries: list[Entry], document: Document) -> None:
        """Notes a document's routes if they are in `default` only for want of a namespace."""
        if any(entry.hostnames and entry.namespace == "default" for entry in entries):
            bodies = (body for body, _, _ in objects_in(document.value))
            if not any(dig(body, "metadata", "namespace") == "default" for body in bodies):
                self._homeless[reader].update(filter(None, (entry.file for entry in entries)))

    def deployment(self, deployment: Deployment) -> None:
        if self._routes and not deployment.parts:
            self._elsewhere.add(deployment.deployer.identity.name)

    def remote_bases(self, name: str, rendering: Rendering) -> None:
        def is_remote(body: object) -> bool:
            return isinstance(rendering.origin_of(body), str)

        found = survey.in_remote_bases(rendering.text, name, is_remote)
        self._seen[f"{name} {rendering.folder}"] = [one for one in found if not self._is_read(one)]

    def close(
        self,
        tops: Iterable[Kustomization],
        incomplete: Iterable[Kustomization],
        readers: Sequence[Reader],
        shelf: Shelf,
    ) -> list[Unjudged]:
        """Adds the files of kustomizations. `readers` are those whose entries are judged."""
        entries = [entry for reader in readers for entry in reader.entries]
        given, kinds = {entry.file for entry in entries}, {entry.kind for entry in entries}
        at_risk = {file for top in incomplete for one in top.closure() for file in one.resources}
        every = dict.fromkeys(one for top in tops for one in top.closure())
        for file in dict.fromkeys([*(file for one in every for file in one.resources), *at_risk]):
            if not shelf.is_excluded(file):
                name = shelf.name(file)
                self.file(name, shelf.text(file), is_lost=file in at_risk and name not in given)
        for file in dict.fromkeys(file for one in every for file in one.patches):
            if not shelf.is_excluded(file) and (name := shelf.name(file)) not in self._seen:
                self.file(name, shelf.text(file))
                # A patch may bring values, but any other route in it is some resource's.
                self._seen[name] = [one for one in self._seen[name] if one.why is Why.HELM_VALUES]
        for one in every:
            charts, name = one.fields.get("helmCharts"), shelf.name(one.file)
            if isinstance(charts, list) and not shelf.is_excluded(one.file):
                values = [dig(chart, "valuesInline") for chart in charts]
                self._seen[name] = list(survey.in_values(values, "helmCharts", name))
        self._homeless = {one: self._homeless[one] for one in readers if one in self._homeless}

        found = [one for own in self._unreadable.values() for one in own.values()]
        # Which other kinds are read depends on the settings, and shows in what was read.
        kinds.update(one.kind for one in found)
        seen = (one for own in self._seen.values() for one in own)
        found += (one for one in seen if one.why is not Why.OTHER_KIND or one.kind not in kinds)
        counted = set(found)
        left = (one for reader in readers for one in reader.unjudged if one not in counted)
        found += dict.fromkeys(left)
        return sorted(found, key=lambda one: (one.place.file, one.place.line or 0))

    def notes(self) -> Iterator[str]:
        if self._elsewhere:
            yield (
                "these Kustomizations and Applications deploy a chart, or a folder that is not "
                f"known to be in the input, so their routes may be missing: "
                f"{some_of(self._elsewhere)}"
            )
        if len(self._homeless) > 1:
            yield (
                "routes that nothing gives a namespace count as in `default`, so they cannot "
                f"conflict with one another: {some_of(chain(*self._homeless.values()))}; "
                "add the Flux Kustomizations or Applications that deploy them to the input"
            )


def folded(findings: Iterable[Finding]) -> list[Finding]:
    """Kustomizations' warnings become one, unless they differ before the words of kustomize."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for one in findings:
        is_warning = one.severity is Severity.WARNING
        groups[one.message.partition(": ")[0] if is_warning else one].append(one)
    return [
        first._replace(related=tuple(dict.fromkeys(_side(first, one) for one in rest)))
        for first, *rest in groups.values()
    ]


def _side(first: Finding, other: Finding) -> Side:
    about = Identity("Kustomization", "", str(Path(other.place.file or "").parent))
    is_same = other.message == first.message
    role = "has this warning too" if is_same else "fails too; check it alone for why"
    return Side(other.place, about, role)
