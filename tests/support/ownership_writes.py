"""Random routes and claims as the model knows them, and their manifests."""

from dataclasses import replace

from tests.support import routes
from tests.support.hostname_claims import claim
from tests.support.ownership_model import Thing, reaches

CLAIM = "HostnameClaim.claimkeeper.takoform.com"
CLUSTER_CLAIM = f"Cluster{CLAIM}"
PREFIXES = ("/orders", "/pay/")
# Some of these are in no loan, although they come close.
PATHS = ("/orders", "/orders", "/orders/v1", "/orders/v1", "/pay/v1", "/pay", "/order")
_CHALLENGE = "/.well-known/acme-challenge/token"
# Any other kind is written with hostnames alone.
_WITH_PATHS = (routes.INGRESS, routes.HTTP_ROUTE)


class Author:
    """Mostly writes what a refusal would have asked for, and sometimes anything at all.

    `others` are the namespaces to which it gives rights. Without any it names no claim either.
    """

    def __init__(self, random, others, *, selectors=(), oddities=0.1):
        self._random, self._others, self._selectors = random, others, selectors
        # How often a route is a solver, has a Gateway among `others`, or asks DNS for a name.
        self._oddities = oddities if others else 0

    def write(self, kind, namespace, name, hostnames, stored, created=""):
        thing = Thing(kind, namespace, name, tuple(hostnames), created=created)
        loans = [one for one in stored if "paths" in one.terms and one.namespace != namespace]
        if loans and self._others and kind in _WITH_PATHS and self._random.random() < 0.25:
            loan = self._random.choice(loans)
            thing = replace(thing, hostnames=loan.hostnames[:1], named=(loan.reference,))
        elif namespace and self._others:
            thing = replace(thing, named=self._named(thing, stored))
        return self._claim(thing) if thing.is_claim else self._route(thing)

    def _named(self, thing, stored):
        random = self._random
        near = [
            one.reference
            for one in stored
            if one.is_claim
            and one.key != thing.key
            and any(reaches(a, b) for a in one.hostnames for b in thing.hostnames)
        ]
        if random.random() < 0.08:
            near.append(f"{random.choice(self._others)}/{random.choice('ab')}")
        count = min(len(near), random.choice([0, 1, 1, 1, 2]))
        return tuple(sorted(set(random.sample(near, count))))

    def _claim(self, thing):
        random, wildcards = self._random, ["*" in name for name in thing.hostnames]
        terms = {"sharedWith": self._audience()} if random.random() < 0.6 else {}
        if any(wildcards) and random.random() < 0.6:
            terms["openTo"] = self._audience()
            terms["openTo"] |= {"ownNameOnly": True} if random.random() < 0.25 else {}
        if not any(wildcards) and random.random() < 0.6:
            prefixes = random.sample(PREFIXES, random.randint(1, 2))
            terms["paths"] = [{"prefix": one, "sharedWith": self._audience()} for one in prefixes]
        return replace(thing, terms=terms if self._others else {})

    def _audience(self):
        random, others = self._random, self._others
        if self._selectors and random.random() < 0.4:
            labels = random.choice(self._selectors)
            return {"namespaceSelector": {"matchLabels": labels} if labels else {}}
        return {"namespaces": random.sample(others, min(len(others), random.randint(1, 3)))}

    def _route(self, thing):
        random, (first, *more) = self._random, thing.hostnames
        if thing.kind not in _WITH_PATHS or first == "*":
            return thing
        if thing.kind == routes.HTTP_ROUTE and random.random() < 3 * self._oddities:
            thing = replace(thing, gateways=(random.choice(self._others),))
        if not more and "*" not in first and random.random() < self._oddities:
            return replace(thing, solver=True, named=())
        if more and random.random() < 3 * self._oddities:
            thing = replace(thing, unserved=tuple(more))
        if random.random() < 0.6:
            paths = random.sample(PATHS, random.choice([1, 1, 1, 2]))
            thing = replace(thing, paths=tuple(sorted(set(paths))))
        return thing


def manifest(thing):
    annotations = {routes.CLAIMS: ",".join(thing.named)} if thing.named else {}
    if thing.is_claim:
        written = claim(thing.namespace, thing.name, *thing.hostnames)
        written["spec"] |= thing.terms
    else:
        written = _route(thing)
    if thing.unserved:
        annotations[routes.EXTERNAL_DNS] = ",".join(thing.unserved)
    labels = {routes.SOLVER: "true"} if thing.solver else {}
    written["metadata"] |= {"annotations": annotations, "labels": labels}
    return written


def _route(thing):
    served = [name for name in thing.hostnames if name not in (*thing.unserved, "*")]
    parents = [{"name": "shared", "namespace": one} for one in thing.gateways or ["gateways"]]
    written = routes.route(thing.kind, thing.namespace, thing.name, *served, parents=parents)
    paths = [_CHALLENGE] if thing.solver else thing.paths
    for rule in written["spec"]["rules"] if paths else ():
        if thing.kind == routes.INGRESS:
            whole, how = rule["http"]["paths"][0], "Exact" if thing.solver else "Prefix"
            rule["http"] = {"paths": [whole | {"path": one, "pathType": how} for one in paths]}
        else:
            how = "Exact" if thing.solver else "PathPrefix"
            rule["matches"] = [{"path": {"type": how, "value": one}} for one in paths]
    return written
