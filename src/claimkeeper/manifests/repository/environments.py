"""Keeps apart what may be meant for different clusters.

An Application or a Flux Kustomization may name its cluster. Otherwise the paths tell: overlays of
one base form a family, and so do the folders from which one base is deployed. What sets a member
apart in its path, such as `prod`, names its environment. An environment has the members of that
name from every family, and everything that is in no family.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from claimkeeper.manifests.read.records import NAMESPACE
from claimkeeper.manifests.repository.kustomize import Kustomization
from claimkeeper.manifests.repository.reading import Batch
from claimkeeper.manifests.text.findings import ObjectKey, some_of

_UNNAMED_CLUSTER = "in-cluster"


def environments(batches: Sequence[Batch]) -> dict[str, list[Batch]]:
    """Empty if all of the batches can be taken for one cluster."""
    clusters = {
        batch.deployment.cluster or ""
        for batch in batches
        if batch.deployment and batch.reader.records
    }
    if len(clusters) < 2:
        return _by_path(batches)
    found = {}
    for cluster in sorted(clusters):
        own = [
            batch
            for batch in batches
            if not batch.deployment or batch.deployment.cluster == cluster
        ]
        for name, part in (_by_path(own) or {"": own}).items():
            found[" ".join(filter(None, (cluster or _UNNAMED_CLUSTER, name)))] = part
    return found


def judged_apart(names: Iterable[str]) -> str:
    return (
        "overlays of one base, and what is deployed from or to different places, may be meant for "
        f"different clusters, so these were judged apart: {some_of(names)}; to judge some "
        "together, list them in one kustomization"
    )


def _by_path(batches: Sequence[Batch]) -> dict[str, list[Batch]]:
    names: dict[Path | None, str] = {}
    for family in _families(batches):
        if len(family) > 1:
            names.update(zip(family, _names(family), strict=True))
    every = set(names.values())
    # What only clusters/prod/blog deploys is in no family, and yet not for `stg`.
    for path in {batch.deployment.start.path for batch in batches if batch.deployment}:
        if named := [part for part in path.parts if part in every]:
            names.setdefault(path, named[-1])
    homes = list(map(_home, batches))
    return {
        name: [one for one, at in zip(batches, homes, strict=True) if names.get(at, name) == name]
        for name in sorted(every)
    }


def _home(batch: Batch) -> Path | None:
    if batch.deployment:
        return batch.deployment.start.path
    return batch.top.file.parent if batch.top else None


def _families(batches: Sequence[Batch]) -> Iterator[list[Path]]:
    bases = _bases(batches)
    users: dict[object, list[Path]] = defaultdict(list)
    for home, own in bases.items():
        for base in own:
            users[base].append(home)
    seen: set[Path] = set()
    for home in bases:
        if home in seen:
            continue
        family = [home]
        seen.add(home)
        for member in family:
            for base in bases[member]:
                family += (new := [one for one in users.pop(base, ()) if one not in seen])
                seen.update(new)
        yield family


def _bases(batches: Sequence[Batch]) -> dict[Path, set[object]]:
    """What makes relatives of those who share it. Strangers may share a ConfigMap or Namespace."""
    bases: dict[Path, set[object]] = {}
    makers: dict[ObjectKey, list[tuple[Path, Kustomization]]] = defaultdict(list)
    for batch in batches:
        reader, top, home = batch.reader, batch.top, _home(batch)
        if home is None or not reader.records:
            continue
        if home not in bases:
            bases[home] = set()
        checked = [record for record in reader.records if record.kind != NAMESPACE]
        bases[home].update(reader.bases.get(record, record.file) for record in checked)
        if batch.deployment:
            bases[home].update(batch.deployment.start.deployers)
        if top:
            for record in checked:
                makers[record.identity].append((home, top))
    # Overlays may each bring their own version of one object, beside a base that has none.
    for rivals in {tuple(own) for own in makers.values() if len(own) > 1}:
        for home, top in rivals:
            bases[home].update((rivals, one) for one in top.closure() if not one.is_component)
    return bases


def _names(folders: list[Path]) -> list[str]:
    """Each path without the beginning and the end that all of them share."""
    parts = [folder.parts for folder in folders]
    start = _shared(parts)
    parts = [one[start:] for one in parts]
    shared = _shared([one[::-1] for one in parts])
    return ["/".join(one[: len(one) - shared]) or "." for one in parts]


def _shared(paths: list[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))
