"""Random writes that race for nested names: routes of several kinds, claims, and relabelling."""

import itertools
import re
from bisect import bisect_right

from tests.chaos.history import current_version, replayed
from tests.chaos.workload import FAILED, ROUTE, STORED, Racing
from tests.support import objects, routes
from tests.support.api import path_of
from tests.support.hostname_claims import claim
from tests.support.objects import unique
from tests.support.ownership_history import History, Version

CLAIM, CLUSTER_CLAIM = "HostnameClaim", "ClusterHostnameClaim"
KINDS = ("Ingress", "HTTPRoute", routes.LISTENER_SET, routes.INGRESS_ROUTE, routes.VIRTUAL_SERVICE)
_NAMES = ("*", "a", "b", "*.a", "x.a", "y.a", "*.x.a", "z.x.a")
_KEPT = 30
# The zone in play changes this often, in writes, since a fault can leave names pending.
_DRIFT = 30


class ClaimWorkload(Racing):
    def __init__(self, box, api, seed=0):
        super().__init__(box, api, seed)
        self._since = current_version(api)
        self._id = unique("zone")
        self.namespaces = [api.namespace() for _ in range(4)]
        self._live = []
        # The version of each write that has returned. For a delete, the object's name instead.
        self._returned = []
        # By the label that each write sets: how many had returned when it was sent.
        self._began = {}
        # Ranges of versions within which the guarantee was not in force.
        self.gaps = []
        self.judged = self.stored_in_gaps = 0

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
            names, terms, began = _hostnames(change.spec), change.spec, None
            if change.kind == "Namespace":
                terms = change.labels
            elif not change.deleted:
                since = known[self._began[change.labels["write"]]]
                if not any(since <= last and change.version >= first for first, last in self.gaps):
                    began = bisect_right(versions, since)
            place = change.kind, change.namespace or "", change.name
            history.add(
                Version(*place, names, terms, change.deleted, began, created=change.created)
            )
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

    def _manifest(self, kind, namespace, name, zone):
        pick = self._random
        names = [f"{one}.{zone}" for one in pick.sample(_NAMES, pick.choice([1, 1, 1, 2]))]
        if kind in KINDS:
            manifest = routes.route(kind, namespace, name, *names)
        else:
            opened = self._audience() if any("*" in one for one in names) else None
            manifest = claim(namespace, name, *names, sharedWith=self._audience(), openTo=opened)
        self._began[write := f"w{next(self._serial)}"] = len(self._returned)
        manifest["metadata"]["labels"] = {"write": write}
        return manifest

    def _audience(self):
        pick = self._random
        selector = pick.choice([None, {"matchLabels": {"team": pick.choice("ab")}}])
        named = pick.sample(self.namespaces, pick.randrange(3))
        return {"namespaces": named, "namespaceSelector": selector}

    async def _create(self, zone):
        kind = self._random.choice([*KINDS, *KINDS, CLAIM, CLAIM, CLAIM, CLUSTER_CLAIM])
        namespace = "" if kind == CLUSTER_CLAIM else self._random.choice(self.namespaces)
        manifest = self._manifest(kind, namespace, f"{self._id}-{next(self._serial)}", zone)
        outcome = await self._send(_family(kind), "POST", path_of(manifest, named=False), manifest)
        if outcome in (STORED, FAILED):  # One that failed may have been stored all the same.
            self._live.append((kind, manifest))
        else:
            self._refused.add(manifest["metadata"]["name"])
        return outcome

    async def _update(self, live, zone):
        kind, old = live
        new = self._manifest(kind, old["metadata"].get("namespace", ""), "", zone)
        patch = {"metadata": {"labels": new["metadata"]["labels"]}, "spec": new["spec"]}
        if kind not in KINDS and self._random.random() < 0.6:
            patch["spec"] = {"sharedWith": self._audience(), "openTo": None}
        return await self._send(_family(kind), "PATCH", path_of(old), patch)

    async def _delete(self, live):
        kind, manifest = live
        outcome = await self._send(_family(kind), "DELETE", path_of(manifest))
        if outcome == FAILED:
            self._live.insert(0, live)
        elif outcome == STORED:
            self._returned.append(manifest["metadata"]["name"])
        return outcome

    async def _relabel(self, namespace):
        patch = {"metadata": {"labels": {"team": self._random.choice(["a", "b", None])}}}
        return await self._send("Namespace", "PATCH", path_of(objects.namespace(namespace)), patch)

    def _acknowledge(self, version):
        super()._acknowledge(version)
        self._returned.append(version)


def _family(kind):
    return ROUTE if kind in KINDS else kind


def _hostnames(spec):
    """Of each kind, as this workload writes them."""
    names = [*spec.get("hostnames", ()), *spec.get("hosts", ())]
    names += [rule["host"] for rule in spec.get("rules", ()) if "host" in rule]
    names += [listener["hostname"] for listener in spec.get("listeners", ())]
    for route in spec.get("routes", ()):
        text = re.fullmatch(r"\w+\(`(.+?)\$?`\)", route["match"])[1]
        names.append(text.replace("^.+", "*").replace("\\", ""))
    return tuple(names)
