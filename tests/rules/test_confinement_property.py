"""Confinement against a matcher that shares no code with it, on seeded routes and requests.

The matcher lets a route have a request if any controller might: by text or by path element, with
the request's path as it was sent or as it is once decoded and cleaned, with a pattern wherever a
kind allows one, and with a wildcard or a missing host over any name.
"""

import posixpath
import random
import re
from collections import Counter
from functools import cache
from itertools import product
from urllib.parse import unquote

import pytest

from claimkeeper.rules.routes.kinds.catalogue import catalogue
from claimkeeper.rules.routes.kinds.paths import confinement
from tests.support.routes import HTTP_ROUTE, INGRESS, INGRESS_ROUTE

SOURCES = {source.key: source for source in catalogue()}
ROUTES = 600
HOST = "api.a.com"
HOSTS = [HOST] * 12 + ["API.a.com.", "own.b.com", "own.b.com", "*.a.com", ""]
PLAIN = ["/pay", "/pay/", "/pay/v1", "/pay/v1/", "/payroll", "/Pay", "/p", "/x"]
ODD = [
    *("/", "", "/pay/..", "/pay/../x", "/pay/./v1", "//pay", "/pay//v1", "/pay/%2e%2e/x"),
    *("/%70ay", "/pay|/x", "/pay?", "/pay*", "/.*", "/{any}", "/pay/{any}"),
]
SEGMENTS = ["pay", "Pay", "payroll", "pa", "v1", "x", "", "..", "%2e%2e", "%70ay"]


def cleaned(path):
    path = re.sub("/+", "/", unquote(path))
    return (
        posixpath.normpath(path).rstrip("/") + "/" if path[-1:] == "/" else posixpath.normpath(path)
    )


SENT = ["/" + "/".join(parts) for n in (1, 2, 3) for parts in product(SEGMENTS, repeat=n)]
# The paths that a controller may come to compare.
REQUESTS = frozenset({*SENT, *map(cleaned, SENT)})
NONE = frozenset()


@cache
def matched(how, path):
    """`how` is prefix, exact or pattern. A controller may clean the route's path as well."""
    found = set()
    for text in {path or "/", cleaned(path or "/")}:
        bare = text.rstrip("/")
        if how == "prefix":
            found |= {one for one in REQUESTS if one.startswith(text) or one == bare}
        elif how == "exact":
            found |= {text, bare} & REQUESTS
        else:
            found |= set(filter(re.compile(text).search, REQUESTS))
    return frozenset(found)


def on_host(name):
    name = name.lower().removesuffix(".")
    return name in ("", HOST) or (name[0] == "*" and HOST.endswith(name[1:]))


class Writer:
    """Each kind's method returns a spec, and the requests to `HOST` that it may receive."""

    def __init__(self):
        self.random = random.Random(24)
        self.pick = self.random.choice

    def rarely(self):
        return self.random.random() < 0.06

    def some(self, make):
        return [make() for _ in range(0 if self.rarely() else self.pick([1, 1, 2]))]

    def path(self):
        return self.pick(ODD if self.random.random() < 0.15 else PLAIN)

    def ingress(self):
        types = {"Prefix": "prefix", "Exact": "exact", "ImplementationSpecific": "pattern"}

        def path():
            kind = "ImplementationSpecific" if self.rarely() else self.pick(["Prefix", "Exact"])
            return {"path": self.path(), "pathType": kind}

        rules = self.some(lambda: {"host": self.pick(HOSTS), "http": {"paths": self.some(path)}})
        spec = {"rules": rules} | ({"defaultBackend": {"service": {}}} if self.rarely() else {})
        received = set()
        for rule in (rule for rule in rules if on_host(rule["host"])):
            paths = rule["http"]["paths"]
            if "defaultBackend" in spec or not paths:
                return spec, REQUESTS
            received.update(*(matched(types[one["pathType"]], one["path"]) for one in paths))
        return spec, received

    def http_route(self):
        types = {"PathPrefix": "prefix", "Exact": "exact", "RegularExpression": "pattern"}

        def match():
            kind = "RegularExpression" if self.rarely() else self.pick(["PathPrefix", "Exact"])
            path = {"type": kind, "value": self.path()}
            if self.rarely():
                del path[self.pick(["type", "value"])]
            return {"method": "GET"} if self.rarely() else {"path": path}

        hostnames = self.some(lambda: self.pick(HOSTS))
        rules = self.some(lambda: {"matches": self.some(match)})
        received = set()
        for rule in rules or [{"matches": []}]:
            for one in rule["matches"] or [{}]:
                path = {"type": "PathPrefix", "value": "/"} | one.get("path", {})
                received |= matched(types[path["type"]], path["value"])
        attached = not hostnames or any(map(on_host, hostnames))
        return {"hostnames": hostnames, "rules": rules}, received if attached else NONE

    def ingress_route(self):
        def route():
            host, (rest, received) = self.pick(HOSTS), self.expression(2)
            return f"Host(`{host}`) && ({rest})", received if on_host(host) else NONE

        written = self.some(lambda: self.expression(3) if self.rarely() else route())
        spec = {"routes": [{"match": text} for text, _ in written]}
        return spec, NONE.union(*(received for _, received in written))

    def expression(self, depth):
        roll = self.random.random()
        if depth == 0 or roll < 0.3:
            return self.call()
        left, first = self.expression(depth - 1)
        if roll < 0.45:
            return f"!({left})", REQUESTS - first
        right, second = self.expression(depth - 1)
        if roll < 0.75:
            return f"({left}) && ({right})", first & second
        return f"{left} || {right}", first | second

    def call(self):
        """Only Traefik serves these, and it compares text. Its older syntax has templates."""
        matcher = self.pick(["PathPrefix"] * 4 + ["Path"] * 2 + ["PathRegexp", "Method", "Host"])
        if matcher == "Method":
            return "Method(`GET`)", REQUESTS
        if matcher == "Host":
            host = self.pick(HOSTS)
            return f"Host(`{host}`)", REQUESTS if on_host(host) else NONE
        paths = [self.path() for _ in range(2 if self.rarely() else 1)]
        patterns = paths
        if matcher != "PathRegexp":
            end = "$" if matcher == "Path" else ""
            patterns = ["^" + re.escape(one).replace(r"\{any\}", "[^/]+") + end for one in paths]
        received = frozenset(filter(re.compile("|".join(patterns)).search, REQUESTS))
        return f"{matcher}({', '.join(f'`{one}`' for one in paths)})", received


WRITE = {
    INGRESS: Writer.ingress,
    HTTP_ROUTE: Writer.http_route,
    INGRESS_ROUTE: Writer.ingress_route,
}


@pytest.mark.parametrize("key", WRITE)
def test_a_confined_route_receives_nothing_outside_its_paths(key):
    writer, verdicts = Writer(), Counter()
    for _ in range(ROUTES):
        spec, received = WRITE[key](writer)
        reach = confinement(SOURCES[key], {"spec": spec}).get(HOST)
        if reach and not reach.fault:
            assert not {one for one in received if not one.startswith(reach.paths)}, (spec, reach)
            verdicts["confined, and served"] += bool(received)
        else:
            verdicts["not confined"] += 1
    # A proof that refused every route would pass too.
    assert min(verdicts["confined, and served"], verdicts["not confined"]) > ROUTES // 10, verdicts


@pytest.mark.parametrize("key", WRITE)
def test_a_value_of_the_wrong_type_anywhere_gives_paths_or_a_fault(key):
    """`check` reads files that no API server has validated."""
    writer = Writer()

    def damaged(value):
        if writer.rarely():
            return writer.pick([None, 7, True, "text", [], [[]], {}, {7: {}}, ["/pay"]])
        if isinstance(value, dict):
            return {name: damaged(one) for name, one in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    for _ in range(ROUTES // 3):
        body = damaged({"metadata": {"annotations": {"note": ""}}, "spec": WRITE[key](writer)[0]})
        for paths, fault in confinement(SOURCES[key], body).values():
            assert bool(paths) != bool(fault), body
