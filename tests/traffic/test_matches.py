"""A real Traefik judges what is read from a `match`: no other host may reach the route.

Each expression gets an entry point of its own in each syntax, so it is served exactly as written.
"""

import random
import socket
import ssl
from collections import Counter
from contextlib import contextmanager

import pytest
import yaml

from claimkeeper.rules.routes.kinds.catalogue import catalogue
from tests.support import routes
from tests.support.api import eventually
from tests.support.traefik import (
    backend,
    connection,
    get,
    over_http,
    over_tls,
    own_addresses,
    traefik,
)

SOURCES = {source.key: source for source in catalogue()}
EXPRESSIONS = 200
# The status of Traefik's service `noop@internal`.
REACHED = 418

HOSTS = [
    *("a.com", "www.a.com", "x.a.com", "y.x.a.com", "A.Com", "xa.com", "x-a.com", "x.axcom"),
    *("b.org", "www.b.org", "x.b.org", "a.com.b.org", "x.a.com.b.org", "a.a.com.b.org"),
    *("com", "c.net", "www", "x.a.community"),
]
NAMES = ["a.com", "www.a.com", "X.A.com", "a.com.", "b.org", "*.a.com", "*.b.org.", "*", "*a.com"]
STARTS = ["^", "^", "^", "", "(?i)^"]
ENDS = ["$"] * 8 + ["", r"\.?$", "$|b", "|.*$", "?$"]
FRONTS = [
    *("", r".+\.", r"[a-z]+\.", r"[^.]+\.", r"(www\.)?", r"(www|x)\.", r"(?:.+\.)?", r"\w{1,3}\."),
    *(r"([a-z]+\.)*", r"(x\.|y\.)+", r"x\.?", ".*", "x.", r".+\.*", r"(x|.*)", r"www|x\.", r"\."),
    *(r"(x\.){0,2}", r"x?\.?", r"(|x-)"),
]
ZONES = [r"a\.com", r"a\.com", r"b\.org", "a.com", r"(a\.com|b\.org)", r"a\.(com|.+)", r"a\.com.*"]
TEMPLATES = [
    *("{s}.a.com", "{s:.+}.a.com", "{s:[a-z]+}.b.org", "{s:.*}a.com", r"{s:(?:www\.)?}a.com"),
    *("{s}.{t}.a.com", "x.a.{s}", "{s:.+}", "{s:x|.*|y}.a.com", "{s:.*)|(?:x}.a.com", "a.com"),
    *("a{1}.a.com", "{s:(?:www|x)}.a.com", "{s:[a-z]{1,3}}.a.com", "x{s:.*}.b.org"),
]


class Writer:
    """Seeded expressions, of which many are nearly confined."""

    def __init__(self, exact, pattern, others):
        self.random, self.exact, self.pattern = random.Random(16), exact, pattern
        self.others = others

    def expression(self, depth):
        pick, roll = self.random.choice, self.random.random()
        if depth == 0 or roll < 0.3:
            return self.call()
        if roll < 0.45:
            return f"!{pick(['', '', '!'])}({self.expression(depth - 1)})"
        operator = pick([" && ", " || ", "&&", " ||\n", " && !", " || !"])
        joined = operator.join(self.expression(depth - 1) for _ in range(2))
        return pick(["{}", "({})"]).format(joined)

    def call(self):
        pick, roll = self.random.choice, self.random.random()
        if roll < 0.2:
            return pick(self.others)
        matcher, argument = (self.exact, self.name) if roll < 0.55 else (self.pattern, self.regexp)
        spelt = pick([str, str, str.lower, str.upper])(matcher)
        arguments = [self.quoted(argument()) for _ in range(pick([1] * 7 + [2]))]
        return f"{spelt}({', '.join(arguments)}{pick(['', '', ',', ' '])})"

    def name(self):
        return self.random.choice(NAMES)

    def regexp(self):
        pick = self.random.choice
        return pick([pick(TEMPLATES), *2 * ["".join(map(pick, (STARTS, FRONTS, ZONES, ENDS)))]])

    def quoted(self, text):
        escaped = text.replace("\\", "\\\\")
        hidden = escaped.replace("|", r"\x7c")
        return self.random.choice([f"`{text}`", f"`{text}`", f'"{escaped}"', f'"{hidden}"'])


def confined(key, writer):
    """Expressions that are read as confined, with their names. Every pattern is tried alone too."""

    def names(match):
        found = SOURCES[key].names(routes.traefik_route(key, "shop", "web", match))
        return [name for name, mention in found.items() if mention.serves]

    patterns = [*TEMPLATES, *(rf"^{front}a\.com$" for front in FRONTS)]
    patterns += [rf"^x\.{zone}$" for zone in ZONES] + [rf".+\.a\.com{end}" for end in ENDS]
    alone = (f"{writer.pattern}(`{pattern}`)" for pattern in patterns)
    found = {match: names(match) for match in alone if "*" not in names(match)}
    while len(found) < EXPRESSIONS:
        if "*" not in (read := names(match := writer.expression(3))):
            found[match] = read
    return found


def covered(host, names):
    host = host.lower().removesuffix(".")
    return any(host == name or (name[0] == "*" and host.endswith(name[1:])) for name in names)


@contextmanager
def serving(folder, protocol, matches, router, services=None):
    """Yields the address of each match in each syntax."""
    cases = [(match, syntax) for match in matches for syntax in ("v2", "v3")]
    routers = {
        f"e{n}": {"entryPoints": [f"e{n}"], "rule": match, "ruleSyntax": syntax, **router}
        for n, (match, syntax) in enumerate(cases)
    }
    dynamic = {"http": {"routers": {}}}
    dynamic[protocol] = {"routers": routers} | ({"services": services} if services else {})
    dynamic["http"]["routers"]["up"] = {"rule": "Path(`/up`)", "service": "noop@internal"}
    dynamic["http"]["routers"]["up"]["priority"] = 10**6
    file = folder / "routers.yaml"
    file.write_text(yaml.safe_dump(dynamic))
    with own_addresses(len(cases)) as addresses:
        entry_points = dict(zip((f"e{n}" for n in range(len(cases))), addresses, strict=True))
        with traefik(folder, entry_points, {"file": {"filename": str(file), "watch": False}}):
            for address in addresses:
                eventually(lambda at=address: over_http(at, "up.test", "/up"), REACHED)
            yield dict(zip(cases, addresses, strict=True))


def assert_confined(names_of, reached):
    """`reached` has the hosts that got through to each match, in each syntax."""
    strays = {
        case: (names_of[case[0]], outside)
        for case, hosts in reached.items()
        if (outside := [host for host in hosts if not covered(host, names_of[case[0]])])
    }
    assert not strays
    # Traefik serves nothing for an expression that it rejects, which would prove nothing.
    served = Counter(syntax for (_, syntax), hosts in reached.items() if hosts)
    assert min(served["v2"], served["v3"]) >= EXPRESSIONS // 4, served


@pytest.mark.cluster
def test_no_request_for_another_host_reaches_an_ingress_route(tmp_path):
    others = ["PathPrefix(`/`)", "Path(`/no`)", "Method(`GET`)", "Path(`/) && Host(`)"]
    names_of = confined(routes.INGRESS_ROUTE, Writer("Host", "HostRegexp", others))
    hosts = [*HOSTS, "a.com.", "x.a.com.", "b.org."]
    reached = {}
    with serving(tmp_path, "http", names_of, {"service": "noop@internal"}) as addresses:
        for case, address in addresses.items():
            with connection(address) as link:
                reached[case] = [host for host in hosts if get(link, host) == REACHED]
    assert_confined(names_of, reached)


@pytest.mark.cluster
def test_no_connection_for_another_host_reaches_a_tcp_route(tmp_path):
    others = ["ClientIP(`127.0.0.0/8`)", "ALPN(`h2`)", "HostSNI(`*`)"]
    names_of = confined(routes.INGRESS_ROUTE_TCP, Writer("HostSNI", "HostSNIRegexp", others))
    router = {"service": "web", "tls": {"passthrough": True}}
    with backend("web") as port:
        services = {"web": {"loadBalancer": {"servers": [{"address": f"127.0.0.1:{port}"}]}}}
        with serving(tmp_path, "tcp", names_of, router, services) as addresses:
            reached = {
                case: [host for host in HOSTS if over_tls(address, host)]
                for case, address in addresses.items()
            }
    assert_confined(names_of, reached)


@pytest.mark.cluster
def test_a_host_loses_its_tls_options_to_any_match_that_spells_it_out(tmp_path):
    """So each such host is read as a name. A borrower of a path does this too, unavoidably."""
    others = {
        "unmet.test": "Host(`own.test`) && Host(`unmet.test`)",
        "negated.test": "Host(`own.test`) && !Host(`negated.test`)",
        "lent.test": "Host(`lent.test`) && PathPrefix(`/orders`)",
        "quoted.test": 'Host(`own.test`) && Header("x", "Host(`quoted.test`)")',
        "pattern.test": r"Host(`own.test`) && HostRegexp(`^pattern\.test$`)",
    }
    routers = {"up": {"rule": "Path(`/up`)", "service": "noop@internal"}}
    for n, (host, match) in enumerate(others.items()):
        routers[f"holder{n}"] = routers["up"] | {
            "rule": f"Host(`{host}`)",
            "tls": {"options": "new"},
        }
        routers[f"other{n}"] = routers["up"] | {"rule": match, "tls": {}}
    options = {"new": {"minVersion": "VersionTLS13"}}
    file = tmp_path / "routers.yaml"
    file.write_text(yaml.safe_dump({"http": {"routers": routers}, "tls": {"options": options}}))
    old = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    old.check_hostname, old.verify_mode = False, ssl.CERT_NONE
    old.maximum_version = ssl.TLSVersion.TLSv1_2

    def takes_old_tls(address, host):
        try:
            with socket.create_connection(address, 60) as link:
                old.wrap_socket(link, server_hostname=host).close()
        except ssl.SSLError:
            return False
        return True

    with (
        own_addresses(1) as (address,),
        traefik(tmp_path, {"web": address}, {"file": {"filename": str(file), "watch": False}}),
    ):
        eventually(lambda: over_http(address, "up.test", "/up"), REACHED)
        weakened = {host for host in others if takes_old_tls(address, host)}
    route = routes.traefik_route(routes.INGRESS_ROUTE, "rival", "web", *others.values())
    assert weakened == SOURCES[routes.INGRESS_ROUTE].names(route).keys() - {"own.test"}
    assert weakened == {"unmet.test", "negated.test", "lent.test"}
