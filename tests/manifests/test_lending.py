"""`--routes` on files: consent, loans, zones, solvers and exempt namespaces, in any order."""

from itertools import permutations

import pytest

from tests.manifests.checking import judged
from tests.support.hostname_claims import CLAIMS, claim, naming
from tests.support.routes import HTTP_ROUTE, SERVICE, ingress, release, route

API, ZONE = "api.example.com", "*.example.com"
SHARED = claim("shop", "api", API, sharedWith=["blog"])
LENT = claim(
    "shop", "api", API, paths=[{"prefix": "/blog", "sharedWith": {"namespaces": ["blog"]}}]
)
OPEN = claim("shop", "zone", ZONE, openTo={"namespaces": ["blog"], "ownNameOnly": True})
INNER = naming(claim("blog", "inner", "*.blog.example.com", sharedWith=["news"]), OPEN)
HOLDER, GUEST = ingress("shop", "holder", API), ingress("blog", "guest", API)


def on_path(manifest, path, path_type="Prefix"):
    """The same Ingress with that one path."""
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    http = {"paths": [{"path": path, "pathType": path_type, "backend": backend}]}
    return manifest | {"spec": {"rules": [r | {"http": http} for r in manifest["spec"]["rules"]]}}


def solver(namespace, name, hostname):
    labelled = ingress(
        namespace, name, hostname, labels={"acme.cert-manager.io/http01-solver": "true"}
    )
    return on_path(labelled, "/.well-known/acme-challenge/token", "Exact")


def with_tls(manifest, hostname):
    return manifest | {"spec": manifest["spec"] | {"tls": [{"hosts": [hostname]}]}}


def routed(*manifests):
    return judged(*manifests, options=["--routes"])


@pytest.mark.parametrize(
    ("manifests", "says"),
    [
        ([SHARED, HOLDER, naming(GUEST, SHARED)], None),
        ([SHARED, HOLDER, GUEST], f"metadata.annotations: {CLAIMS}: shop/api"),
        ([SHARED, GUEST, naming(ingress("blog", "willing", API), SHARED)], None),
        ([SHARED, naming(ingress("blog", "guest", API, "b.test"), SHARED)], "is not borrowed"),
        ([LENT, HOLDER, naming(on_path(GUEST, "/blog/a"), LENT)], None),
        ([LENT, HOLDER, on_path(GUEST, "/blog/a")], 'the paths that begin with "/blog"'),
        ([LENT, HOLDER, naming(on_path(GUEST, "/admin"), LENT)], "may reach further"),
        ([LENT, naming(with_tls(on_path(GUEST, "/blog"), API), LENT)], 'spec has "tls"'),
        ([OPEN, INNER, naming(ingress("news", "guest", "a.blog.example.com"), INNER)], None),
        ([OPEN, naming(GUEST, OPEN)], 'choose "blog.example.com" or a name beneath it'),
        ([ingress("blog", "guest", "*.co.uk")], "on a public suffix"),
        (
            [
                ingress("blog", "guest", "*.co.uk"),
                claim(None, "uk", "*.co.uk", sharedWith=["blog"]),
            ],
            None,
        ),
        ([route(HTTP_ROUTE, "shop", "holder", API), solver("gateways", "guest", API)], None),
        (
            [route(HTTP_ROUTE, "shop", "holder", API), solver("blog", "guest", API)],
            "HTTP-01 solver",
        ),
        ([ingress("kube-system", "holder", API), GUEST], "also used by another namespace"),
        ([ingress("kube-system", "holder", ZONE), GUEST], None),
        ([claim("shop", "api", API), route(SERVICE, "blog", "guest", API)], "is claimed"),
        (
            [claim("shop", "api", API), with_tls(ingress("blog", "guest", "b.test"), API)],
            "is claimed",
        ),
        ([SHARED, naming(claim("blog", "guest", API), SHARED)], "is claimed"),
    ],
)
def test_the_result_is_the_same_in_any_order(manifests, says):
    for order in permutations(manifests):
        found = [(one["object"]["name"], one["message"]) for one in routed(*order).findings]
        if says is None:
            assert found == []
        else:
            ((name, message),) = found
            assert (name, says in message) == ("guest", True), message


def test_a_chain_and_a_name_have_a_limited_number_of_claims():
    chain = [claim("a", f"c{n}", "*." + "x." * n + "example.com") for n in range(9)]
    assert routed(*chain[:8]).findings == []
    assert routed(*reversed(chain)).errors == [("claim-conflict", "c8")]
    twins = [claim("a", f"c{n}", API) for n in range(5)]
    assert routed(*twins).errors == [("claim-conflict", "c4")]


@pytest.mark.parametrize(("count", "errors"), [(128, []), (129, [("schema", "many")])])
def test_one_write_rests_on_a_limited_number_of_claims(count, errors):
    names = [f"h{n}.example.com" for n in range(count)]
    claims = (claim("a", name, name) for name in names)
    assert routed(ingress("a", "many", *names), *claims).errors == errors


@pytest.mark.parametrize(
    "open_to",
    [
        {"namespaces": ["b"], "ownNameOnly": None},
        {"namespaceSelector": {"matchLabels": {"a": "b", "c": None}}},
        {"namespaceSelector": {"matchLabels": {}}},
    ],
)
def test_an_audience_that_may_mean_less_than_it_says_is_an_error(open_to):
    assert routed(claim("a", "zone", ZONE, openTo=open_to)).errors == [("schema", "zone")]


def test_a_lender_or_a_path_that_is_a_variable_is_unchecked():
    for guest in (
        ingress("blog", "guest", API, annotations={CLAIMS: "${lender}"}),
        naming(on_path(GUEST, "${path}"), LENT),
    ):
        report = routed(LENT, guest)
        assert (report.code, report.errors) == (2, [])


def test_a_loan_holds_for_a_hostname_with_a_variable():
    lender = LENT | {"spec": LENT["spec"] | {"hostnames": ["api.${zone}"]}}
    guest = naming(ingress("blog", "guest", "api.${zone}"), LENT)
    assert routed(lender, on_path(guest, "/blog")).findings == []
    assert routed(lender, on_path(guest, "/a")).errors == [("route-conflict", "guest")]


def test_a_release_consents_in_its_values_and_its_paths_are_unchecked():
    guest = release(
        "blog", "guest", {"ingress": {"host": API, "annotations": {CLAIMS: "shop/api"}}}
    )
    assert (routed(SHARED, guest).code, routed(LENT, guest).code) == (0, 2)
