"""What is read from Traefik's `match`. In tests/traffic, a real Traefik checks that it is safe."""

import pytest

from claimkeeper.rules.routes.kinds.catalogue import catalogue
from claimkeeper.rules.routes.kinds.traefik import MAX_DEPTH, MAX_MATCH, MAX_MATCHES
from tests.support.routes import INGRESS_ROUTE, INGRESS_ROUTE_TCP, traefik_route

SOURCES = {source.key: source for source in catalogue()}
A = "Host(`a.com`)"


def mentions(*matches, key=INGRESS_ROUTE):
    return SOURCES[key].names(traefik_route(key, "shop", "web", *matches))


def names(*matches, key=INGRESS_ROUTE):
    found = mentions(*matches, key=key)
    return " ".join(sorted(name for name, mention in found.items() if mention.serves))


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        (f"{A} && PathPrefix(`/`)\n", "a.com"),
        (f'({A} ||\n host("B.com.",)) && !Path(`/x`)', "a.com b.com"),
        ("HostHeader(`a.com`, `b.com`)", "a.com b.com"),
        (rf'{A} && Header("x", "\") || Path(\"/")', "a.com"),
        (f"!(!{A} || Path(`/x`))", "a.com"),
        (f"Host(`*.b.com`) && !{A}", "*.b.com"),
        ("Host(`*.a.com`) && Host(`x.a.com`)", "x.a.com"),
        (f"{A} || Path(`/`)", "*"),
        (f"{A} && Path(`/a`) || Path(`/b`)", "*"),
        (f"!{A}", "*"),
        (f"!(!{A} && Path(`/x`))", "*"),
        ("Path(`/) && Host(`)", "*"),
        ("Host(`a.com`, `*`)", "*"),
        ("Host()", "*"),
        (r'Host("\x61.com")', "*"),
        ("HostSNI(`a.com`)", "*"),
        ("", "*"),
    ],
)
def test_an_expression(match, expected):
    assert names(match) == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"^.+\.a\.com$", "*.a.com"),
        (r"(?i)[a-z0-9-]{1,63}\.A\.com\.?$", "*.a.com"),
        (r"^pr-\d+-shop\.a\.com$", "*.a.com"),
        (r"^(www\.)?a\.com$", "a.com www.a.com"),
        (r"^([a-z]+\.)*a\.com$", "*.a.com a.com"),
        (r"^(?:x|y)\.a\.(com|org)$", "x.a.com x.a.org y.a.com y.a.org"),
        (r"^(a|b)(a|b)(a|b)(a|b)(a|b)\.a\.com$", "*.a.com"),
        ("{sub}.a.com", "*.a.com"),
        ("{sub:[a-z]{2}}-shop.a.com", "*.a.com"),
        *((open_, "*") for open_ in (r"^.+\.a\.com", "^.+.a.com$", r"a\.com$", r"^x|\.a\.com$")),
        *((open_, "*") for open_ in ("a.com", "a{1}.a.com", "{s:x|.*|y}.a.com", "a.{tld}")),
    ],
)
def test_a_pattern(pattern, expected):
    assert names(f"HostRegexp(`{pattern}`)") == expected
    assert names(f"HostSNIRegexp(`{pattern}`)", key=INGRESS_ROUTE_TCP) == expected


@pytest.mark.parametrize("match", [f"{A} // x", f"({A}", f"{A})", f"{A} &&", f"{A} {A}", "Host(a)"])
def test_other_syntax_is_a_catch_all(match):
    assert mentions(match)["*"].remedy.startswith("spec.routes[0].match cannot be read; write")


@pytest.mark.parametrize(
    "other", ["Host(`B.com`)", '!host("b.com")', "(Host(`b.com`) || Path(`/`))"]
)
def test_a_host_that_no_request_can_meet_is_still_asked_of_tls(other):
    uses = {
        name: (one.serves, bool(one.whole)) for name, one in mentions(f"{A} && {other}").items()
    }
    assert uses == {"a.com": (True, False), "b.com": (False, True)}


def test_such_a_host_is_a_catch_all_if_it_cannot_be_read():
    assert names(rf'{A} && Host("\x62.com")') == "* a.com"


def test_a_plain_tcp_route_is_told_why_it_is_a_catch_all():
    assert "a plain TCP route" in mentions("HostSNI(`*`)", key=INGRESS_ROUTE_TCP)["*"].remedy


def test_the_other_routes_of_a_catch_all_keep_their_names():
    assert names("Path(`/`)", A) == "* a.com"


@pytest.mark.parametrize(
    ("limit", "matches"),
    [
        (MAX_DEPTH, lambda depth: ["(" * depth + A + ")" * depth]),
        (MAX_MATCH, lambda length: [A.ljust(length)]),
        (MAX_MATCHES, lambda total: [A.ljust(1000)] * 32 + [A.ljust(total - 32_000)]),
    ],
)
def test_past_a_limit_the_remedy_states_it(limit, matches):
    assert names(*matches(limit)) == "a.com"
    assert f" {limit}" in mentions(*matches(limit + 1))["*"].remedy
