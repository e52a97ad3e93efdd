"""Writes that are each legal alone, sent at the same moment."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import urllib3

from tests.support.api import Reply, at_once
from tests.support.audit import violations
from tests.support.objects import CONSUMER, DOMAIN, domain, ring, unique, worker

# Whatever happens to a test, its background load ends by itself.
_MAX_ROUNDS = 3000
# A pause between rounds that suits a fault of a second or more, such as a wrong certificate.
LIGHT = 0.7


def contenders(namespaces, label, count=8):
    spellings = itertools.cycle([f"{label}.example.com", f"{label}.EXAMPLE.com."])
    places = itertools.cycle(namespaces)
    return [domain(next(places), f"{label}-{n}", next(spellings)) for n in range(count)]


def run_races(api, races, together):
    """The replies of each race. That many races at a time share the ledger as well."""
    for start in range(0, len(races), together):
        heat = races[start : start + together]
        replies = iter(at_once(api.create, [manifest for race in heat for manifest in race]))
        yield from ([next(replies) for _ in race] for race in heat)


def assert_one_winner_each(api, races):
    tenant = unique("tenant")
    namespaces = [api.namespace(tenant) for _ in range(4)]
    api.store(*map(worker, namespaces))
    for replies in run_races(api, [contenders(namespaces, f"r{n}") for n in range(races)], 4):
        (winner,) = [reply.body["metadata"] for reply in replies if reply.ok]
        for loser in (reply for reply in replies if not reply.ok):
            assert f"{winner['namespace']}/{winner['name']}" in loser.refusal()
    assert sum(len(api.list(DOMAIN, name)) for name in namespaces) == races
    assert violations(api, namespaces) == []


def assert_one_lost_edge_each(api, rings):
    ns = api.namespace()
    for replies in run_races(api, [ring(ns, 3, f"r{n}-") for n in range(rings)], 10):
        (loser,) = [reply for reply in replies if not reply.ok]
        assert loser.refusal().startswith("dead-letter cycle")
    assert len(api.list(CONSUMER, ns)) == 2 * rings
    assert violations(api, [ns]) == []


class Load:
    def __init__(self, api, pause):
        self.rounds = 0
        # Anything but an admission or one of claimkeeper's refusals.
        self.failures = []
        self.refusals = 0
        self.stop = threading.Event()
        self._api, self._pause = api, pause
        tenant = unique("tenant")
        self.namespaces = [api.namespace(tenant) for _ in range(2)]

    def run(self):
        while self.rounds < _MAX_ROUNDS and not self.stop.wait(self._pause):
            label = f"r{self.rounds}"
            writes = contenders(self.namespaces, label, 4) + ring(
                self.namespaces[0], 3, f"{label}-"
            )
            for reply in at_once(self._create, writes):
                if reply.code == 400 and "invalid_argument:" in reply.message:
                    self.refusals += 1
                elif not reply.ok:
                    self.failures.append((reply.code, reply.message))
            self.rounds += 1

    def _create(self, manifest):
        try:
            return self._api.create(manifest)
        except urllib3.exceptions.HTTPError as error:
            return Reply(599, {"message": str(error)}, [])


@contextmanager
def under_load(api, pause=0.1):
    """Hostname races and rings in the background. Afterwards, what is stored obeys the rules.

    `pause` is the time between rounds, in seconds. A shorter outage can go unnoticed.
    """
    load = Load(api, pause)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load.run)
        try:
            yield load
        finally:
            load.stop.set()
        running.result()
    assert load.refusals > 0
    assert violations(api, load.namespaces) == []
