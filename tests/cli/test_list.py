"""`claimkeeper list` on files."""

import csv
import json
import subprocess
import sys

import pytest

from tests.manifests.checking import dump, judged, labelled, run
from tests.manifests.test_lending import on_path
from tests.support.hostname_claims import claim, naming
from tests.support.objects import domain
from tests.support.routes import ingress

API, WWW, ZONE, IDLE = "api.example.com", "www.example.com", "*.blog.example.com", "idle.test"
LOAN = {"prefix": "/pay", "sharedWith": {"namespaces": ["pay"]}}
LENDER = claim("shop", "api", API, paths=[LOAN], contact="#shop")
FILES = (
    LENDER,
    claim(None, "blog", ZONE, sharedWith=["blog"]),
    claim("shop", "idle", IDLE),
    ingress("shop", "web", API, WWW),
    naming(on_path(ingress("pay", "api", API), "/pay"), LENDER),
    ingress("blog", "web", "a.blog.example.com"),
    ingress("evil", "web", WWW),
)


def listed(*options, files=FILES):
    return run("list", "-", *options, stdin=dump(*files))


def names(*options, files=FILES):
    result = listed("-o", "json", *options, files=files)
    assert result.exit_code == 0, result.output
    return {one["hostname"]: one for one in json.loads(result.stdout)["names"]}


def test_a_name_has_its_holder_claim_contact_borrowers_and_routes():
    assert names()[API] == {
        "hostname": API,
        "environment": None,
        "holders": ["shop"],
        "claims": ["shop/api"],
        "contact": "#shop",
        "borrowers": [{"prefix": "/pay", "namespaces": ["pay"], "selector": None}],
        "routes": [
            {"kind": "Ingress", "namespace": "shop", "name": "web", "standing": "holds"},
            {"kind": "Ingress", "namespace": "pay", "name": "api", "standing": "borrows"},
        ],
        "conflicts": [],
        "unused": False,
    }
    header, first, *_ = listed().stdout.splitlines()
    assert header.split() == [
        "HOSTNAME",
        "HOLDERS",
        "CLAIMS",
        "BORROWERS",
        "ROUTES",
        "CONFLICTS",
        "CONTACT",
    ]
    assert first.split()[:5] == [API, "shop", "shop/api", "pay", "(/pay)"]


def test_a_namespace_s_names_include_those_that_are_shared_with_it_and_not_yet_routed():
    team = {"namespaceSelector": {"matchLabels": {"team": "a"}}}
    files = (
        labelled("blog", team="a"),
        claim("shop", "www", WWW, sharedWith=["blog"]),
        claim("shop", "api", API, paths=[{"prefix": "/blog", "sharedWith": team}]),
        claim(None, "blog", ZONE, sharedWith=team),
        claim("shop", "idle", IDLE),
    )
    rows = names("-n", "blog", files=files)
    assert list(rows) == [API, ZONE, WWW]
    assert rows[WWW]["borrowers"] == [{"prefix": "/", "namespaces": ["blog"], "selector": None}]
    table = csv.DictReader(listed("-o", "csv", files=files).stdout.splitlines())
    assert [one["holders"] for one in table] == ["shop", "labels team=a", "shop", "shop"]


def test_a_reader_that_stops_early_gets_no_traceback():
    files = dump(*(ingress("a", f"r{n}", f"h{n}.example.com") for n in range(1000)))
    command = f"{sys.executable} -m claimkeeper list -o json - | head -1"
    done = subprocess.run(command, shell=True, input=files, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("{\n", "")


def test_the_conflicts_are_those_of_check():
    files = (*FILES, domain("shop", "a", "d.test"), domain("blog", "b", "d.test"))
    rows = names("--conflicts", files=files)
    assert {name: row["holders"] for name, row in rows.items()} == {
        WWW: ["shop"],
        "d.test": ["shop"],
    }
    said = {one["message"] for row in rows.values() for one in row["conflicts"]}
    assert said == {one["message"] for one in judged(*files).of("error")}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), [API, ZONE, "a.blog.example.com", WWW, IDLE]),
        (("-n", "pay"), [API]),
        (("-n", "blog"), [ZONE, "a.blog.example.com"]),
        (("--zone", "Blog.Example.com."), [ZONE, "a.blog.example.com"]),
        (("--zone", "log.example.com"), []),
        (("--zone", "*.example.com", "-n", "shop", "--conflicts"), [WWW]),
        (("--unused",), [IDLE]),
        (("--unused", "--route-reserved", "kept.test=shop"), [IDLE, "kept.test"]),
        (("--conflicts", "--route-exempt-namespace", "shop"), [WWW]),
    ],
)
def test_filters(options, expected):
    assert list(names(*options)) == expected


@pytest.mark.parametrize(
    ("contact", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(1)", "' @SUM(1)"),
        ("+1 555;-2", "'+1 555;'-2"),
        ('a,"b"\n=c', 'a,"b"\\n=c'),
        ("\t=1\x1b[2J\u202e\x9b", "\\t=1\\x1b[2J\\u202e\\x9b"),
    ],
)
def test_a_contact_stays_text(contact, cell):
    files = [claim("shop", "idle", IDLE, contact=contact)]
    (row,) = csv.DictReader(listed("-o", "csv", files=files).stdout.splitlines())
    assert row["contact"] == cell
    assert names(files=files)[IDLE]["contact"] == contact
    for form in ("table", "json", "csv"):
        assert listed("-o", form, files=files).stdout.replace("\n", "").isprintable()


def test_what_cannot_be_read_is_told_beside_the_rest():
    result = listed("-o", "json", files=(*FILES, claim("shop", "bad", "Not a name")))
    document = json.loads(result.stdout)
    assert (result.exit_code, len(document["names"]), len(document["unseen"])) == (2, 5, 1)
    assert "shop/bad" in result.stderr
    assert (run("list", "missing.yaml").exit_code, listed("--zone", "a b").exit_code) == (2, 2)
