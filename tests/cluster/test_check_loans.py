"""`check` and `who` against the real webhook on consent, loans and solvers, with any rights."""

from typing import NamedTuple

import pytest

from tests.cli import asking
from tests.cli.asking import who
from tests.manifests.checking import check, dump
from tests.manifests.test_lending import on_path, solver, with_tls
from tests.support.api import retried
from tests.support.hostname_claims import CLAIMS, claim, naming
from tests.support.kubeconfigs import member
from tests.support.objects import unique, worker
from tests.support.routes import HTTP_ROUTE, SERVICE, admit, ingress, new_hostname, route


@pytest.fixture(scope="module")
def sandbox(route_sandbox):
    return route_sandbox


@pytest.fixture(scope="module")
def admin(api):
    return api.environment["KUBECONFIG"]


class Scene(NamedTuple):
    owner: str
    guest: str
    editor: object
    host: str


@pytest.fixture
def scene(api, tmp_path):
    owner, guest = api.namespace(), api.namespace()
    api.store(worker(guest))
    return Scene(owner, guest, member(api, tmp_path, guest), new_hostname())


def lending(scene, prefix):
    loan = {"prefix": prefix, "sharedWith": {"namespaces": [scene.guest]}}
    return claim(scene.owner, "lender", scene.host, paths=[loan])


def findings(user, *manifests):
    """Those about the files, or about what could not be seen."""
    report = check("--cluster", "--routes", f"--kubeconfig={user}", "-", stdin=dump(*manifests))
    return [one for one in report.findings if one["file"] or one["severity"] == "unchecked"]


def assert_agree(api, users, write, says):
    """`says` is None for a write that is admitted."""
    reply = retried(lambda: api.apply(write, dry_run=True, force=True))
    assert reply.ok if says is None else says in reply.refusal(), reply.message
    for user in users:
        found = [one for one in findings(user, write) if one["severity"] != "warning"]
        said = [(one["severity"], says and says in one["message"]) for one in found]
        assert said == ([] if says is None else [("error", True)]), (write, found)


def test_a_loan_and_its_edits(api, admin, scene):
    owner, guest, editor, host = scene
    lender, plain = lending(scene, "/orders"), ingress(guest, "orders", host)
    admit(api, lender, ingress(owner, "api", host))
    inside = naming(on_path(plain, "/orders/v1"), lender)
    two_hosts = naming(on_path(ingress(guest, "two", host, new_hostname()), "/orders"), lender)
    for _ in "created", "edited":
        for write, says in (
            (inside, None),
            (naming(on_path(plain, "/orders/v2"), lender), None),
            (naming(on_path(plain, "/admin"), lender), "may reach further"),
            (with_tls(inside, host), 'spec has "tls"'),
            (on_path(plain, "/orders/v1"), f"{CLAIMS}: {owner}/lender"),
            (two_hosts, "is not borrowed"),
        ):
            assert_agree(api, (admin, editor), write, says)
        retried(lambda: api.apply(inside)).stored()

    for user in admin, editor:
        answer = who(user, host, "-n", guest)
        assert (answer["allowed"], answer["consent"]) == (False, f"{owner}/lender")
        (borrower,) = (one for one in answer["claimants"] if one["namespace"] == guest)
        assert (borrower["standing"], borrower["paths"]) == ("borrows", ["/orders/v1"])
    (deciding,) = who(admin, host)["chain"]
    loans = [{"prefix": "/orders", "namespaces": [guest], "selector": None}]
    assert (deciding["decides"], deciding["paths"]) == (True, loans)
    assert ["/orders", f"{owner}/lender", guest] in map(
        str.split, asking.run(admin, host).stdout.splitlines()
    )

    try:
        api.patch(lender, {"spec": lending(scene, "/other")["spec"]}).stored()
        for user in admin, editor:
            losers = [one for one in who(user, host)["claimants"] if one["standing"] == "loses"]
            assert [(one["name"], one["cause"]) for one in losers] == [("orders", "path")]
        narrowed = naming(on_path(plain, "/orders/v1/a"), lender)
        assert_agree(api, (admin, editor), narrowed, None)
        api.patch(lender, {"spec": {"paths": None}}).stored()
        assert owner not in asking.run(editor, host).output
        assert owner not in str(findings(editor, naming(on_path(plain, "/orders"), lender)))
    finally:
        api.delete(inside).stored()


def test_consent_in_a_zone_and_a_lender_that_comes_back(api, admin, scene, tmp_path):
    owner, guest, editor, host = scene
    zone = claim(owner, "zone", f"*.{host}", openTo={"namespaces": [guest], "ownNameOnly": True})
    admit(api, zone)
    own, users = f"{guest}.{host}", (admin, editor)
    willing, inner = naming(ingress(guest, "web", own), zone), claim(guest, "inner", f"*.{own}")
    for write, says in (
        (ingress(guest, "web", own), f"{CLAIMS}: {owner}/zone"),
        (inner, f"{CLAIMS}: {owner}/zone"),
        (naming(inner, zone), None),
        (naming(ingress(guest, "web", own, f"www.{own}"), zone), None),
        (naming(ingress(guest, "web", f"www.{host}"), zone), f'choose "{own}"'),
        (ingress(guest, "web", f"*.{unique('suffix')}"), "public suffix"),
    ):
        assert_agree(api, users, write, says)
    assert "(own name only)" in asking.run(admin, own).stdout

    second = ingress(guest, "a-second", own)
    for user in users:
        (steps,) = findings(user, second, willing) or [None]
        assert steps["rule"] == "apply-order" if user == admin else steps is None
    admit(api, willing, second)

    api.delete(second).stored()
    api.delete(zone).stored()
    users = admin, member(api, tmp_path, owner)
    assert_agree(api, users, zone, None)
    renamed = zone | {"metadata": {"namespace": owner, "name": "other"}}
    assert_agree(api, users, renamed, "covers a name")


def test_solvers_and_names_of_dns_and_tls(api, admin, scene):
    owner, guest, editor, host = scene
    elsewhere, parents = new_hostname(), [{"name": "shared", "namespace": guest}]
    admit(
        api, route(HTTP_ROUTE, owner, "web", host, parents=parents), ingress(owner, "b", elsewhere)
    )
    for write, says in (
        (solver(guest, "solver", host), None),
        (solver(guest, "solver", elsewhere), "HTTP-01 solver"),
        (route(SERVICE, guest, "dns", host), "another namespace"),
        (with_tls(ingress(guest, "tls", new_hostname()), host), "another namespace"),
    ):
        assert_agree(api, (admin, editor), write, says)
    (stored,) = admit(api, solver(guest, "solver", host))
    for user in admin, editor:
        assert f"solves Ingress {guest}/solver" in who(user, host)["rows"]
    api.delete(stored).stored()
