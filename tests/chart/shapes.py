"""Routes in every shape that a match condition tells apart, and the largest ones."""

import random
from itertools import product

from tests.support.routes import (
    ALIAS,
    GATEWAY,
    GRPC_ROUTE,
    HTTP_ROUTE,
    INGRESS,
    MESH_SERVICE,
    PATH_MATCHER,
    TLS_ROUTE,
    route,
)

# The longest list of rules or hostnames that a match condition compares one by one.
LONGEST = 2048
# Nearly as many rules as etcd can store in one Ingress.
MOST = 160_000

HOSTNAMES = [(), ("a.test",), ("a.test", "b.test"), ("b.test", "a.test", "a.test"), ("*.test",)]
PARENTS = [
    (),
    (GATEWAY,),
    (MESH_SERVICE,),
    (MESH_SERVICE | {"group": "core"},),
    (MESH_SERVICE, GATEWAY),
    ({"kind": "Service", "name": "of-the-gateway-group"},),
    tuple(
        {"group": group, "kind": kind, "name": "outside"}
        for group, kind in (
            ("policy.linkerd.io", "EgressNetwork"),
            ("policy.linkerd.io", "Server"),
            ("networking.istio.io", "ServiceEntry"),
        )
    ),
]
ANNOTATIONS = [
    {},
    {"unread": "b.test"},
    {ALIAS: "b.test"},
    {ALIAS: "b.test, ~^.*$"},
    {PATH_MATCHER: "Path"},
    *(
        {key: "Host(`b.test`) || Path"}
        for key in (PATH_MATCHER, PATH_MATCHER.upper(), PATH_MATCHER.replace("k", "\u212a"))
    ),
    {"nginx.ingress.kubernetes.io/from-to-www-redirect": "true"},
]


def paths(*texts):
    backend = {"service": {"name": "w", "port": {"number": 1}}}
    return [{"path": text, "pathType": "Prefix", "backend": backend} for text in texts]


def matching(*matches):
    return {"hostnames": ["a.test"], "rules": [{}, {"matches": list(matches)}]}


def shapes(kind):
    texts = ("/a", "/`")
    if kind == INGRESS:
        more = [{"rules": [{"host": "a.test", "http": {"paths": paths(one)}}]} for one in texts]
    elif kind == GRPC_ROUTE:
        more = [matching({"method": {k: v}}) for k, v in product(("service", "method"), texts)]
    elif kind == HTTP_ROUTE:
        more = [matching({"method": "GET", "path": {"value": one}}) for one in texts]
        for part, text in product(("headers", "queryParams"), texts):
            more.append(matching({}, {part: [{"name": "a", "value": text}]}))
    else:
        more = []
    return [*_of_names(kind), *more]


def _of_names(kind):
    if kind == INGRESS:
        specs = [route(kind, "", "", *hostnames)["spec"] for hostnames in HOSTNAMES]
        tls = {"tls": [{"hosts": ["tls.test"]}]}
        return [*specs, {"rules": [{}]} | tls, {"rules": [{}, {"host": "a.test"}]}]
    both = [(names, (GATEWAY,)) for names in HOSTNAMES]
    if kind == HTTP_ROUTE:
        both += product(HOSTNAMES[:3], [one for one in PARENTS if one != (GATEWAY,)])
    specs = [route(kind, "", "", *names, parents=parents)["spec"] for names, parents in both]
    mesh = {"hostnames": ["a.test"], "parentRefs": [MESH_SERVICE]}
    specs += [mesh | {"useDefaultGateways": scope} for scope in ("All", "None")]
    return [*specs, {"hostnames": []}, {"hostnames": ["a.test"]}]


def bare(kind, name, hostnames):
    spec = {"hostnames": hostnames}
    if kind == INGRESS:
        spec = {"rules": [{"host": host} if host else {} for host in hostnames]}
    return route(kind, "default", name) | {"spec": spec}


def numbered(count):
    return [f"h{number}.example.com" for number in range(count)]


def made(kind, name, spec=None, annotations=None):
    manifest = route(kind, "default", name, "a.test")
    if annotations is not None:
        manifest["metadata"]["annotations"] = annotations
    return manifest | ({"spec": spec} if spec else {})


def many_paths(rules, each, text="/"):
    hosts = numbered(rules)
    return {"rules": [{"host": host, "http": {"paths": paths(*[text] * each)}} for host in hosts]}


def many_values(matches, each, text="a"):
    values = [{"name": "a", "value": text}] * each
    return matching(*[{"headers": values, "queryParams": values}] * matches) | {
        "hostnames": numbered(LONGEST)
    }


# The costliest objects that are compared name by name, and some that are not.
LARGE = {
    "paths": made(
        INGRESS,
        "paths",
        many_paths(LONGEST, 4, "/" + "a" * 110),
        dict.fromkeys((f"{'a' * 55}/{name:b<63}" for name in map(str, range(LONGEST))), ""),
    ),
    "values": made(HTTP_ROUTE, "values", many_values(256, 32, "a" * 51)),
    "rules": bare(INGRESS, "longest", numbered(LONGEST)),
    "hostnames": bare(TLS_ROUTE, "longest", numbered(LONGEST)),
    "most": bare(INGRESS, "most", ["a", "b"] * (MOST // 2)),
    "aliases": made(INGRESS, "aliases", many_paths(1, 1), {ALIAS: "," * 19_997}),
}
SPECS_AND_ANNOTATIONS = list(product(shapes(INGRESS), ANNOTATIONS))
ANNOTATED = random.Random(16).sample(SPECS_AND_ANNOTATIONS, 30)
