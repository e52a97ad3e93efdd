"""The valid writes by which one namespace could cost the others most."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks import manifests
from benchmarks.flood import Flood
from benchmarks.stage import Stage
from benchmarks.traffic import Request
from claimkeeper.kube.client import Json
from claimkeeper.rules.routes.rule import DEFAULT_MAX_HOSTNAMES, MAX_ADDED
from tests.support import awkward, routes
from tests.support.api import Api, path_of
from tests.support.replicas import bypassed

# The namespace whose Event has to pass the stored conflicts.
WAITING = "waiting"
# This many Ingresses of `_long_names` fit in a namespace.
_FITTING = DEFAULT_MAX_HOSTNAMES // MAX_ADDED
# Of those, the scene's load stores the last few.
_LAST = 8
_DEPTH = 1100
# With many more list entries a route is a catch-all, which is refused and does not wait.
_ENTRIES = 19_000


class Scene(NamedTuple):
    """It has two namespaces: one of its name, and `other(name)`."""

    name: str
    title: str
    store: Callable[[Stage, str], None]
    # From the namespace and whether the run is quick. It runs in another process.
    load: Callable[[str, bool], Iterable[Request]] | None = None
    # An answer that the load must get with the rule on, or it is not the scene that it claims.
    code: int = 0
    clients: int = 1
    per_second: float = float("inf")
    # Whether its objects stay, for the restart to read.
    kept: bool = False


def other(namespace: str) -> str:
    return f"{namespace}-other"


def _bare(namespace: str, name: str, hostnames: Iterable[str]) -> Json:
    rules = [{"host": hostname} for hostname in hostnames]
    return routes.ingress(namespace, name) | {"spec": {"rules": rules}}


def _hosts(zone: str) -> list[str]:
    return [f"h{number}.{zone}.example.com" for number in range(MAX_ADDED)]


@contextmanager
def _unjudged(stage: Stage) -> Iterator[None]:
    if not stage.setup.with_routes:
        yield
        return
    with Api(stage.box.environment()) as api, bypassed(stage.box, api):
        yield


def _repeats(quick: bool) -> int:
    return 10 if quick else 500


def _store_repeated(stage: Stage, namespace: str) -> None:
    """Twice what the limit of hostnames now lets a namespace store."""
    hosts, numbers = _hosts(namespace), range(_repeats(stage.plan.quick))
    with _unjudged(stage):
        stage.admit([_bare(namespace, f"same-{number}", hosts) for number in numbers], 4)


def _annotate(namespace: str, quick: bool) -> Iterator[Request]:
    for number in itertools.count():
        path = path_of(routes.ingress(namespace, f"same-{number % _repeats(quick)}"))
        yield Request("PATCH", path, {"metadata": {"annotations": {"turn": str(number)}}})


def _escapes(namespace: str, name: str) -> Json:
    body = routes.ingress(namespace, name, f"{name}.{namespace}.example.com")
    body["spec"]["rules"][0]["http"]["paths"][0]["path"] = "/" + "&" * 760_000
    return body


def _store_escapes(stage: Stage, namespace: str) -> None:
    stage.admit([_escapes(namespace, "kept")], 1)


def _write_escapes(namespace: str, _quick: bool) -> Iterator[Request]:
    body = _escapes(namespace, "passing")
    return itertools.cycle([manifests.create(body), manifests.delete(body)])


def _deep(namespace: str, name: str) -> list[Json]:
    worker = manifests.worker(namespace) | {"metadata": {"namespace": namespace, "name": name}}
    bodies = worker, routes.ingress(namespace, name, f"{name}.{namespace}.example.com")
    return [awkward.with_deep_fields(body, _DEPTH) for body in bodies]


def _store_deep(stage: Stage, namespace: str) -> None:
    with Api(stage.box.environment()) as api:
        for body in _deep(namespace, "kept"):
            if awkward.create(api, body).stored().count('"f:a"') < _DEPTH:
                raise RuntimeError("the API server did not keep the nested fields")


def _write_deep(namespace: str, _quick: bool) -> Iterator[Request]:
    bodies, creates = _deep(namespace, "passing"), []
    nested = '{"f:a":' * _DEPTH + "{}" + "}" * _DEPTH
    for body in bodies:
        mark = json.dumps(body["metadata"]["managedFields"][0]["fieldsV1"])
        text = json.dumps(body).replace(mark, nested)
        creates.append(manifests.create(body)._replace(body=text.encode()))
    return itertools.cycle([*creates, *map(manifests.delete, bodies)])


def _wanted(namespace: str, name: str) -> Json:
    """Both namespaces of a scene ask for the same hostname."""
    return routes.ingress(namespace, name, f"{namespace.partition('-')[0]}.example.com")


def _store_own(stage: Stage, namespace: str) -> None:
    stage.admit([_wanted(namespace, "wanted")], 1)


def _store_rivals(stage: Stage, namespace: str) -> None:
    _store_own(stage, other(namespace))


def _create_again(namespace: str, _quick: bool) -> Iterator[Request]:
    return itertools.repeat(manifests.create(_wanted(namespace, "wanted")))


def _leave_pending(stage: Stage, namespace: str) -> None:
    Flood(stage, other(namespace), manifests.ingress)
    aborted = manifests.create(_wanted(other(namespace), "aborted"))
    if (codes := stage.send([aborted], 1).codes) != [403]:
        raise RuntimeError(f"the write that the quota should abort got {codes}")


def _many_entries(namespace: str, quick: bool) -> Iterator[Request]:
    body = _wanted(namespace, "NAME")
    body["spec"]["tls"] = [{"secretName": "s" * 40}] * (2000 if quick else _ENTRIES)
    text = json.dumps(body, separators=(",", ":")).encode()
    for number in itertools.count():
        yield manifests.create(body)._replace(body=text.replace(b"NAME", b"empty-%d" % number))


def _store_conflicts(stage: Stage, namespace: str) -> None:
    """The last write is the one conflict of `WAITING`."""
    numbers = range(2 if stage.plan.quick else 50)
    with _unjudged(stage):
        for owner in (other(namespace), namespace):
            stage.admit([_bare(owner, f"many-{n}", _hosts(f"many-{n}")) for n in numbers], 4)
        for owner in (other(namespace), WAITING):
            stage.admit([routes.ingress(owner, "one", "one.example.com")], 1)


def _long_names(namespace: str, number: int) -> Json:
    """Each of 251 characters."""
    rest = ".".join(["a" * 63] * 3)
    hostnames = (f"{f'h{number}-{n}':x<59}.{rest}" for n in range(MAX_ADDED))
    return _bare(namespace, f"long-{number}", hostnames)


def _nearly_fill(stage: Stage, namespace: str) -> None:
    count = 2 if stage.plan.quick else _FITTING - _LAST
    stage.admit([_long_names(namespace, number) for number in range(count)], 2)


def _overfill(namespace: str, _quick: bool) -> Iterator[Request]:
    return (manifests.create(_long_names(namespace, n)) for n in itertools.count(_FITTING))


def top_up(stage: Stage, namespace: str) -> None:
    """Until the namespace is refused for its number of hostnames."""
    for number in range(1 if stage.plan.quick else 10 * _LAST):
        request = manifests.create(_long_names(namespace, 10_000 + number))
        if stage.send([request], 1).codes == [400] or stage.plan.quick:
            return
    raise RuntimeError(f"{namespace} did not reach its limit of hostnames")


REFUSED = Scene(
    "refused", "a refused write, 200 times a second", _store_rivals, _create_again, 400, 4, 200
)
CONFLICTS = Scene("conflicts", "51,200 stored conflicts", _store_conflicts)
FULL = Scene(
    "full", "a namespace that fills its limit of hostnames", _nearly_fill, _overfill, 201, kept=True
)
# A bypass is followed by a list, as a start is. So the first scene's bypass shares the wait for the
# start's list, and filling the last scene uses the wait that the conflicts cause.
SCENES = (
    Scene(
        "repeats",
        "500 Ingresses with the same 1,024 hosts, annotated 40 times a second",
        _store_repeated,
        _annotate,
        200,
        clients=4,
        per_second=40,
    ),
    Scene("escapes", "a path of 760,000 `&`", _store_escapes, _write_escapes, 201, 1, 2, kept=True),
    Scene("deep", "fields nested 1,100 deep", _store_deep, _write_deep, 201, 1, 4, kept=True),
    Scene("exists", "a loop that creates what exists", _store_own, _create_again, 409),
    REFUSED,
    Scene(
        "entries",
        f"36 waiting creates of {_ENTRIES:,} TLS entries",
        _leave_pending,
        _many_entries,
        429,
        36,
    ),
    CONFLICTS,
    FULL,
)
