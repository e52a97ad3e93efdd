"""Valid writes that cost claimkeeper much, by what makes them costly.

Each shape is made for one namespace, which has a second one, `other`, to share or compete with.
Every size is bounded, since the API server can take a hundred times an object's size in memory.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks import manifests
from claimkeeper.kube.client import Json
from claimkeeper.rules.routes.rule import MAX_ADDED
from claimkeeper.rules.routes.verdict import MAX_CHAIN, MAX_CLAIMS_READ
from tests.support import awkward, routes
from tests.support.hostname_claims import claim, naming

DOMAIN, CONSUMER, CLAIM = "WorkerCustomDomain", "QueueConsumer", "HostnameClaim"
KINDS = (*routes.CATALOGUE, DOMAIN, CONSUMER, CLAIM)
# Those of which one object can ask for many names, wildcards among them.
WIDE_KINDS = (*routes.ROUTE_KINDS, routes.LISTENER_SET, routes.VIRTUAL_SERVICE, routes.DNS_ENDPOINT)
_BORROWING_KINDS = (routes.INGRESS, routes.HTTP_ROUTE, routes.INGRESS_ROUTE)
# The most names, loans and listed namespaces of one claim.
_PER_CLAIM = 64


class Site(NamedTuple):
    namespace: str
    kind: str
    # The part of each of the shape's bounds that it uses, up to 1.
    size: float

    @property
    def other(self) -> str:
        return f"{self.namespace}-other"

    @property
    def zone(self) -> str:
        """It has the same parent as the bystander's names."""
        return f"{self.namespace}.{manifests.ZONE}"

    def of(self, most: int) -> int:
        return max(1, round(self.size * most))

    def asking(self, name: str, *hostnames: str) -> Json:
        if self.kind == DOMAIN:
            return manifests.domain(self.namespace, name, hostnames[0])
        if self.kind == CONSUMER:
            return manifests.consumer(self.namespace, name, "nowhere")
        if self.kind == CLAIM:
            return claim(self.namespace, name, *hostnames)
        if self.kind == routes.INGRESS:
            return bare(self.namespace, name, hostnames)
        return routes.route(self.kind, self.namespace, name, *hostnames)

    def small(self, name: str) -> Json:
        return self.asking(name, f"{name}.{self.zone}")

    def probe(self) -> Json:
        """Admitted whatever a shape has stored."""
        return self.asking("probe", f"{self.namespace}.probes.example.com")

    def hosts(self, label: str, most: int) -> list[str]:
        return [f"h{number}.{label}.{self.zone}" for number in range(self.of(most))]


class Writes(NamedTuple):
    # From a name that no other write has.
    new: Callable[[str], Json]
    # Stored beforehand. Each group needs those before it.
    stored: Sequence[Sequence[Json]] = ()


def bare(namespace: str, name: str, hostnames: Sequence[str]) -> Json:
    rules = [{"host": hostname} for hostname in hostnames]
    return routes.ingress(namespace, name) | {"spec": {"rules": rules}}


def _padded(body: Json, characters: int) -> Json:
    meta = body["metadata"]
    annotations = meta.get("annotations", {}) | {"example.com/ballast": "x" * characters}
    return body | {"metadata": meta | {"annotations": annotations}}


def small(site: Site) -> Writes:
    return Writes(site.small)


def many_names(site: Site) -> Writes:
    return Writes(lambda name: site.asking(name, *site.hosts(name, MAX_ADDED)))


def many_parents(site: Site) -> Writes:
    """The largest entry that a ledger takes."""
    return Writes(
        lambda name: site.asking(name, *(f"a.{one}" for one in site.hosts(name, MAX_ADDED)))
    )


def large_metadata(site: Site) -> Writes:
    return Writes(lambda name: _padded(site.small(name), site.of(250_000)))


def deep_metadata(site: Site) -> Writes:
    return Writes(lambda name: awkward.with_deep_fields(site.small(name), site.of(1100)))


def escapes(site: Site) -> Writes:
    def new(name: str) -> Json:
        body = routes.ingress(site.namespace, name, f"{name}.{site.zone}")
        body["spec"]["rules"][0]["http"]["paths"][0]["path"] = "/" + "&" * site.of(760_000)
        return body

    return Writes(new)


def empty_entries(site: Site) -> Writes:
    def new(name: str) -> Json:
        body = site.small(name)
        body["spec"]["tls"] = [{}] * site.of(19_000)
        return body

    return Writes(new)


def existing(site: Site) -> Writes:
    body = _padded(site.small("again"), site.of(250_000))
    return Writes(lambda _: body, [[body]])


def taken(site: Site) -> Writes:
    """Each refusal is confirmed by a read of a large holder."""
    hostname = f"taken.{site.zone}"
    holder = site._replace(namespace=site.other).asking("holder", hostname)
    return Writes(lambda name: site.asking(name, hostname), [[_padded(holder, site.of(250_000))]])


def heavy_claims(site: Site) -> Writes:
    hosts = site.hosts("claimed", MAX_CLAIMS_READ)
    claims = [_padded(claim(site.namespace, f"c{n}", one), 250_000) for n, one in enumerate(hosts)]
    return Writes(lambda name: site.asking(name, *hosts), [claims])


def nested_wildcards(site: Site) -> Writes:
    """Routes at every level, and claims at as many as a chain may have."""
    levels = ["a." * depth + site.zone for depth in range(site.of((240 - len(site.zone)) // 2))]
    wildcards = [f"*.{level}" for level in levels]
    claims = [
        [claim(site.namespace, f"c{n}", wildcard)]
        for n, wildcard in enumerate(wildcards[::12][:MAX_CHAIN])
    ]
    return Writes(
        lambda name: site.asking(name, *(f"{n}{name}.{levels[-1]}" for n in range(site.of(1000)))),
        [*claims, [bare(site.namespace, "levels", wildcards)]],
    )


def names_beneath(site: Site) -> Writes:
    """A wildcard claim has to look at each claim beneath it, and none is in its way."""
    zones = [f"*.{one}" for one in site.hosts("inner", _PER_CLAIM - 1)]
    inner = [
        claim(site.namespace, f"c{n}", *(f"h{m}{zone[1:]}" for m in range(_PER_CLAIM)))
        for n, zone in enumerate(zones)
    ]
    return Writes(lambda name: claim(site.namespace, name, *zones), [inner])


def shared_names(site: Site) -> Writes:
    """Routes that only ask DNS for a name hold nothing, so each is looked at."""
    hosts = site.hosts("same", MAX_ADDED)
    records = site._replace(kind=routes.DNS_ENDPOINT)
    stored = [records.asking(f"record{n}", *hosts) for n in range(site.of(32))]
    return Writes(lambda name: site.asking(name, *hosts), [stored])


def _loans(site: Site) -> list[Json]:
    """Every namespace meets each term, so all are evaluated."""
    values = [f"v{number}" for number in range(8)]
    terms = [{"key": f"k{n}", "operator": "NotIn", "values": values} for n in range(16)]
    audience = {"namespaceSelector": {"matchExpressions": terms}}
    return [{"prefix": f"/p{n}/", "sharedWith": audience} for n in range(site.of(_PER_CLAIM))]


def large_selectors(site: Site) -> Writes:
    loans = _loans(site)
    return Writes(lambda name: claim(site.namespace, name, f"{name}.{site.zone}", paths=loans))


def unknown_keys(site: Site) -> Writes:
    audience = {"namespaceSelector": {f"k{number}": 1 for number in range(site.of(20_000))}}
    return Writes(
        lambda name: claim(site.namespace, name, f"{name}.{site.zone}", sharedWith=audience)
    )


def borrowed_paths(site: Site) -> Writes:
    hosts, loans = site.hosts("lent", _PER_CLAIM), _loans(site)
    lender = claim(site.other, "lender", *hosts, paths=loans)
    paths = [f"{loan['prefix']}x" for loan in loans[-16:]]

    def new(name: str) -> Json:
        body = routes.route(site.kind, site.namespace, name, *hosts)
        if site.kind == routes.INGRESS:
            for http in (rule["http"] for rule in body["spec"]["rules"]):
                http["paths"] = [http["paths"][0] | {"path": path} for path in paths]
        elif site.kind == routes.HTTP_ROUTE:
            matches = [{"path": {"type": "PathPrefix", "value": path}} for path in paths]
            body["spec"]["rules"][0]["matches"] = matches
        else:
            either = " || ".join(f"PathPrefix(`{path}`)" for path in paths)
            for rule in body["spec"]["routes"]:
                rule["match"] += f" && ({either})"
        return naming(body, lender)

    return Writes(new, [[lender]])


def overlapping(site: Site) -> Writes:
    """A lender and a member of its zone write the same names, and wildcards over them."""
    zone = claim(site.other, "zone", f"*.{site.zone}", sharedWith=[site.namespace])
    names = [f"*.wanted.{site.zone}", *site.hosts("wanted", 256)]

    def new(name: str) -> Json:
        writer = site._replace(namespace=site.other) if name[-1] in "02468" else site
        return naming(writer.asking(name, *names), zone)

    return Writes(new, [[zone]])


def cycle(site: Site) -> Writes:
    """Each write would close a long dead-letter cycle, and its refusal confirms every step."""
    length = site.of(200)
    steps = (manifests.consumer(site.namespace, f"q{n}", f"q{n + 1}") for n in range(length))
    closing = manifests.consumer(site.namespace, f"q{length}", "q0")
    return Writes(lambda _: closing, [[_padded(step, 20_000) for step in steps]])


Shape = Callable[[Site], Writes]

# With the kinds that can take each.
SHAPES: dict[Shape, Sequence[str]] = {
    small: KINDS,
    many_names: (*WIDE_KINDS, routes.INGRESS_ROUTE, routes.SERVICE),
    many_parents: WIDE_KINDS,
    large_metadata: KINDS,
    deep_metadata: KINDS,
    escapes: (routes.INGRESS,),
    empty_entries: (routes.INGRESS,),
    existing: KINDS,
    taken: tuple(kind for kind in KINDS if kind != CONSUMER),
    heavy_claims: WIDE_KINDS,
    nested_wildcards: WIDE_KINDS,
    names_beneath: (CLAIM,),
    shared_names: WIDE_KINDS,
    large_selectors: (CLAIM,),
    unknown_keys: (CLAIM,),
    borrowed_paths: _BORROWING_KINDS,
    overlapping: WIDE_KINDS,
    cycle: (CONSUMER,),
}
