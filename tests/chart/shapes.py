"""Routes in every shape that a match condition tells apart, and the largest ones."""

import random
from itertools import product

from claimkeeper.rules.routes.kinds.catalogue import INGRESSES
from tests.support.routes import (
    ALIAS,
    EXEMPT_CLASS,
    EXTERNAL_DNS,
    GATEWAY,
    GRPC_ROUTE,
    HTTP_ROUTE,
    INGRESS,
    MESH_SERVICE,
    PATH_MATCHER,
    TLS_ROUTE,
    near_redirects,
    redirect,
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
CONDITIONS = '[{"field": "host-header", "hostHeaderConfig": {"values": ["b.test"]}}]'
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
    {"nginx.ingress.kubernetes.io/from-to-www-redirect": "tRue"},
    {"alb.ingress.kubernetes.io/conditions.web": CONDITIONS},
    {"haproxy-ingress.github.io/server-alias-regex": "b.test"},
    {EXTERNAL_DNS: "b.test", "konghq.com/host-aliases": "c.test"},
    {"kubernetes.io/ingress.class": "nginx"},
    {"projectcontour.io/ingress.class": "contour"},
    {"external-dns.kubernetes.io/target": "192.0.2.1"},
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
        near = near_redirects("default", "")
        more += [one["spec"] for one in (redirect("default", ""), near["backend"])]
    else:
        more = []
    return [*_of_names(kind), *more]


def _of_names(kind):
    if kind == INGRESS:
        specs = [route(kind, "", "", *hostnames)["spec"] for hostnames in HOSTNAMES]
        tls = {"tls": [{"hosts": ["tls.test"]}]}
        specs += [{"rules": [{}]} | tls, {"rules": [{}, {"host": "a.test"}]}]
        for hosts in (["a.test"], ["*.test"], ["b.test"], ["b.test", "c.test"]):
            specs.append(specs[1] | {"tls": [{}, {"hosts": hosts}]})
        return [*specs, *(one | {"ingressClassName": EXEMPT_CLASS} for one in specs[:3])]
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


def made(kind, name, spec=None, annotations=None, **metadata):
    manifest = route(kind, "default", name, "a.test", **metadata)
    manifest["metadata"]["name"] = name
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


# The annotations that are comma lists, and the longest value that is compared name by name.
LISTS = [
    key
    for key in INGRESSES.annotations
    if key.endswith(("alias", "aliases", "from", "extension", "hostname"))
]
LONG_LIST = ",".join(f"{number:a>26}.test" for number in range(128))
LONG_ZONE = ".".join(["a" * 60] * 4)
# The costliest objects that are compared name by name, and some that are not.
LARGE = {
    "paths": made(
        INGRESS,
        "paths",
        many_paths(LONGEST, 4, "/" + "a" * 80)
        | {"tls": [{"hosts": [f"{one}{n}.{LONG_ZONE}" for one in "ab"]} for n in range(512)]},
        dict.fromkeys(LISTS, LONG_LIST)
        | {f"{LONG_ZONE}/{n:0>63}": "" for n in range(512 - len(LISTS))},
    ),
    "values": made(
        HTTP_ROUTE,
        "values",
        many_values(256, 32, "a" * 51),
        dict.fromkeys((key for key in LISTS if "external-dns" in key or "kong" in key), LONG_LIST),
    ),
    "rules": bare(INGRESS, "longest", numbered(LONGEST)),
    "hostnames": bare(TLS_ROUTE, "longest", numbered(LONGEST)),
    "most": bare(INGRESS, "most", ["a", "b"] * (MOST // 2)),
    "aliases": made(INGRESS, "aliases", many_paths(1, 1), {ALIAS: "," * 19_997}),
}
SPECS_AND_ANNOTATIONS = list(product(shapes(INGRESS), ANNOTATIONS))
# With each that asks for nothing, since an annotation alone can end that.
ANNOTATED = random.Random(16).sample(SPECS_AND_ANNOTATIONS, 40)
ANNOTATED += [(spec, {}) for spec in shapes(INGRESS) if "ingressClassName" in spec]
