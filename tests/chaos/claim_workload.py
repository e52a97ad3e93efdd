"""Random writes that race for nested names: routes of several kinds, claims, and relabelling."""

import itertools
from bisect import bisect_right
from collections import Counter
from dataclasses import replace

from tests.chaos.history import current_version, replayed
from tests.chaos.workload import FAILED, ROUTE, STORED, Racing
from tests.support import objects, routes
from tests.support.api import path_of
from tests.support.hostname_claims import claim
from tests.support.objects import unique
from tests.support.ownership_history import History, Version
from tests.support.ownership_model import causes
from tests.support.ownership_writes import CLAIM, CLUSTER_CLAIM, Author, manifest

KINDS = ("Ingress", "HTTPRoute", routes.LISTENER_SET, routes.INGRESS_ROUTE, routes.VIRTUAL_SERVICE)
# Those that can borrow a path come twice as often.
_ANY_KIND = (*KINDS, *KINDS[:2] * 2, *[CLAIM] * 4, CLUSTER_CLAIM)
_NAMES = ("*", "a", "a", "b", "*.a", "x.a", "x.a", "*.x.a", "z.x.a")
_KEPT = 30
# The zone in play changes this often, in writes, since a fault can leave names pending.
_DRIFT = 30


class ClaimWorkload(Racing):
    def __init__(self, box, api, seed=0):
        super().__init__(box, api, seed)
        self._since = current_version(api)
        self._id = unique("zone")
        self.namespaces = [api.namespace() for _ in range(4)]
        self._author = Author(self._random, self.namespaces, selectors=[{"team": t} for t in "ab"])
        self._live = []
        # The version of each write that has returned. For a delete, the object's name instead.
        self._returned = []
        # By the label that each write sets: how many had returned when it was sent, and the object.
        self._began, self._written = {}, {}
        # Ranges of versions within which the guarantee was not in force.
        self.gaps = []
        self.judged = self.stored_in_gaps = 0
        # Of the judged versions, by the model's cause for each name that they added.
        self.causes = Counter()

    @property
    def progress(self):
        """The creates and updates of routes and claims that were stored under the guarantee."""
        stored = sum(
            n
            for (family, method, outcome), n in list(self.tally.items())
            if outcome == STORED and method != "DELETE" and family != "Namespace"
        )
        return stored - self.stored_in_gaps

    def judge(self):
        """The number of versions stored and the violations in them, given a complete history."""
        end = unique("end")
        marks = [objects.namespace(end), *(claim(ns, end, f"{end}.invalid") for ns in (end, ""))]
        marks[1]["spec"]["hostnames"] = [f"own.{end}.invalid"]
        marks += [routes.route(kind, end, end, f"route.{end}.invalid") for kind in KINDS]
        changes = [
            change
            for change in replayed(self._box, self._api, self._since, marks)
            if change.name in self.namespaces or change.name.startswith(self._id)
        ]
        versions = [change.version for change in changes]
        assert self._acknowledged <= set(versions)
        assert self._refused.isdisjoint(change.name for change in changes)
        deleted = {change.name: change.version for change in changes if change.deleted}
        known = [0, *itertools.accumulate((deleted.get(one, one) for one in self._returned), max)]

        history = History()
        for change in changes:
            if change.kind == "Namespace":
                history.add(Version("Namespace", "", change.name, terms=change.labels))
                continue
            thing, began = self._written[change.labels["write"]], None
            since = known[self._began[change.labels["write"]]]
            in_gap = any(since <= last and change.version >= first for first, last in self.gaps)
            if not (change.deleted or in_gap):
                began = bisect_right(versions, since)
            thing = replace(thing, created=change.created)
            history.add(Version(**vars(thing), deleted=change.deleted, began=began))
            if began is not None:
                stored = list(history.states[-2].values())
                self.causes.update(causes(stored, history.versions[-1]).values())
        self.judged = sum(one.began is not None for one in history.versions)
        return len(changes), history.violations()

    def _race(self):
        pick, live = self._random, self._live
        zone = f"z{self.answered // _DRIFT + pick.randrange(2)}.{self._id}.example"
        writes = [self._delete(live.pop(0)) for _ in range(min(3, len(live) - _KEPT))]
        if live and pick.random() < 0.4:
            writes.append(self._delete(live.pop(pick.randrange(-min(len(live), 8), 0))))
        if pick.random() < 0.2:
            writes.append(self._relabel(pick.choice(self.namespaces)))
        for _ in range(pick.randint(2, 3)):
            if live and pick.random() < 0.25:
                writes.append(self._update(pick.choice(live[-12:]), zone))
            else:
                writes.append(self._create(zone))
        pick.shuffle(writes)
        return writes

    def _hostnames(self, zone):
        pick = self._random
        names = [*_NAMES, pick.choice(self.namespaces)]  # The last is for `ownNameOnly`.
        return sorted({f"{one}.{zone}" for one in pick.sample(names, pick.choice([1, 1, 1, 2]))})

    def _manifest(self, thing):
        self._began[write := f"w{next(self._serial)}"] = len(self._returned)
        self._written[write], written = thing, manifest(thing)
        written["metadata"]["labels"]["write"] = write
        return written

    async def _create(self, zone):
        pick, kind = self._random, self._random.choice(_ANY_KIND)
        namespace = "" if kind == CLUSTER_CLAIM else pick.choice(self.namespaces)
        name, hostnames = f"{self._id}-{next(self._serial)}", self._hostnames(zone)
        thing = self._author.write(kind, namespace, name, hostnames, self._live)
        written = self._manifest(thing)
        outcome = await self._send(_family(kind), "POST", path_of(written, named=False), written)
        if outcome in (STORED, FAILED):  # One that failed may have been stored all the same.
            self._live.append(thing)
        else:
            self._refused.add(name)
        return outcome

    async def _update(self, old, zone):
        """The patch sets all that any write sets, so what is stored is the last write alone."""
        hostnames = old.hostnames if self._random.random() < 0.5 else self._hostnames(zone)
        new = self._manifest(self._author.write(*old.key, hostnames, self._live))
        unset = {"labels": [routes.SOLVER], "annotations": [routes.CLAIMS, routes.EXTERNAL_DNS]}
        metadata = {part: dict.fromkeys(unset[part]) | new["metadata"][part] for part in unset}
        spec = new["spec"]
        if old.is_claim:
            spec = {"paths": None} | spec
            for field in ("sharedWith", "openTo"):
                spec[field] = _replacing(spec.get(field))
        patch = {"metadata": metadata, "spec": spec}
        return await self._send(_family(old.kind), "PATCH", path_of(new), patch)

    async def _delete(self, thing):
        outcome = await self._send(_family(thing.kind), "DELETE", path_of(manifest(thing)))
        if outcome == FAILED:
            self._live.insert(0, thing)
        elif outcome == STORED:
            self._returned.append(thing.name)
        return outcome

    async def _relabel(self, namespace):
        patch = {"metadata": {"labels": {"team": self._random.choice(["a", "b", None])}}}
        return await self._send("Namespace", "PATCH", path_of(objects.namespace(namespace)), patch)

    def _acknowledge(self, version):
        super()._acknowledge(version)
        self._returned.append(version)


def _family(kind):
    return ROUTE if kind in KINDS else kind


def _replacing(audience):
    """For a merge patch. Every selector here has the same one key."""
    return audience and dict.fromkeys(("namespaces", "namespaceSelector", "ownNameOnly")) | audience
