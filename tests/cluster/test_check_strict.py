"""`check` and `who` on one cluster: as the audit before strict is turned on, and then under it.

The tests run in order. The routes of `api` are stored before the install, conflicts included.
"""

import time

import pytest
import yaml

from tests.cli import asking
from tests.cli.asking import abandon, who
from tests.manifests.checking import check, dump, labelled, run
from tests.support import strict
from tests.support.api import retried
from tests.support.hostname_claims import claim
from tests.support.kubeconfigs import member
from tests.support.objects import unique
from tests.support.routes import GATEWAY_GROUP, HTTP_ROUTE, admit, ingress, release, route

WWW, APPS, OLD_APP = "www.example.com", "*.apps.example.com", "old.apps.example.com"
CONTACT = '#on-call "a\\b"; contact: "\x1b[2J" (cause: free)'


def gateway(namespace, allowed):
    listener = {"name": "http", "allowedRoutes": {"namespaces": {"from": allowed}}}
    spec = {"listeners": [listener]}
    return strict.manifest(f"Gateway.{GATEWAY_GROUP}", namespace, "shared", spec)


@pytest.fixture(scope="module")
def plane(start_sandbox):
    with start_sandbox() as (box, api):
        kinds = map(strict.crd, (HTTP_ROUTE, strict.INGRESS_ROUTE))
        strict.install_crds(api, *kinds, strict.schemaless_crd(GATEWAY_GROUP, "Gateway", "v1"))
        api.store(*map(labelled, ("red", "blue", "green", "gateways", "private")))
        api.store(gateway("gateways", "All"), gateway("private", "Same"))
        parents = [{"name": "shared", "namespace": one} for one in ("gateways", "private")]
        api.store(route(HTTP_ROUTE, "red", "www", WWW, parents=parents))
        api.store(ingress("red", "apps", APPS), ingress("red", "own", "own.apps.example.com"))
        time.sleep(1.1)  # A creationTimestamp counts whole seconds.
        api.store(strict.route(strict.INGRESS_ROUTE, "blue", "www", WWW))
        api.store(ingress("blue", "app", OLD_APP), ingress("green", "any"))
        yield box, api


@pytest.fixture(scope="module")
def api(plane):
    return plane[1]


@pytest.fixture(scope="module")
def admin(api):
    return api.environment["KUBECONFIG"]


def checked(kubeconfig, *manifests, options=("--routes",)):
    files = ["-"] if manifests else []
    arguments = ("--cluster", f"--kubeconfig={kubeconfig}", *files, *options)
    return check(*arguments, stdin=dump(*manifests))


def found(report, severity="error"):
    return ["{rule} {object[namespace]}/{object[name]}".format(**f) for f in report.of(severity)]


def zone():
    return f"{unique('zone')}.test"


STORED = ["route-conflict blue/app", "route-conflict blue/www", "catch-all green/any"]


def test_the_audit_before_the_switch_finds_what_only_strict_refuses(admin):
    assert found(checked(admin)) == []
    report = checked(admin, options=["--strict-routes"])
    assert sorted(found(report)) == sorted(STORED)
    (covered,) = (one for one in report.findings if one["object"]["name"] == "app")
    assert covered["related"][0]["role"] == f'has "{APPS}", and is older'


def test_a_shared_gateway_s_namespace_should_be_exempt(admin):
    report = checked(admin)
    assert found(report, "warning") == ["shared-gateway gateways/shared"]
    assert 'add "gateways" to routes.exemptNamespaces' in report.findings[0]["message"]
    exempt = ["--routes", "--route-exempt-namespace=gateways"]
    assert checked(admin, options=exempt).findings == []


class TestUnderStrict:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def installed(plane):
        values = ("routes.mode=enforce", "routes.strict=true", "routes.exemptNamespaces={gateways}")
        plane[0].install("replicas=1", "shutdownDelaySeconds=0", *values)
        admit(plane[1], ingress("red", "first", zone()))

    def test_the_installed_settings_apply(self, admin):
        report = checked(admin)
        assert sorted(found(report)) == sorted(STORED)
        assert "strict routes as installed" in report.notes[0]
        assert found(checked(admin, options=["--routes", "--no-strict-routes"])) == []
        allowed = checked(admin, options=["--routes", "--route-allow-catch-all"])
        assert sorted(found(allowed)) == STORED[:2]

    def test_who_names_the_wildcard_that_serves_a_name(self, api, admin, tmp_path):
        answer = who(admin, "x.apps.example.com")
        assert (answer["state"], answer["rows"]) == ("held", ["serves Ingress red/apps"])
        assert answer["claimants"][0]["hostname"] == APPS
        assert who(admin, "x.apps.example.com", "-n", "red")["state"] == "free"
        assert who(admin, OLD_APP)["rows"] == ["loses Ingress blue/app", "serves Ingress red/apps"]
        assert "beneath Ingress blue/app" in who(admin, APPS)["rows"]
        assert who(admin, WWW)["rows"] == ["holds HTTPRoute red/www", "loses IngressRoute blue/www"]
        assert who(admin, "*")["rows"] == ["loses Ingress green/any"]

        editor = member(api, tmp_path, "green")
        answer = who(editor, "x.apps.example.com")
        assert (answer["state"], answer["allowed"], answer["rows"]) == ("held", False, [])
        assert "red" not in asking.run(editor, "x.apps.example.com").output.split()

    def test_who_shows_the_chain_and_a_restricted_user_the_contact(self, api, admin, tmp_path):
        team, friend, stranger, name = api.namespace(), api.namespace(), api.namespace(), zone()
        api.patch(labelled(team), {"metadata": {"labels": {"team": team}}}).stored()
        by_label = {"namespaceSelector": {"matchLabels": {"team": team}}}
        admit(api, claim(None, team, f"*.{name}", sharedWith=by_label))
        www = f"www.{name}"
        admit(api, claim(team, "www", www, sharedWith={"namespaces": [friend]}, contact=CONTACT))

        answer = who(admin, www)
        assert (answer["state"], answer["contact"]) == ("reserved", CONTACT)
        assert [(one["hostname"], one["members"]) for one in answer["chain"]] == [
            (f"*.{name}", {"namespaces": [], "selector": f"team={team}"}),
            (www, {"namespaces": sorted([team, friend]), "selector": None}),
        ]
        for namespace, allowed in ((team, True), (friend, True), (stranger, False)):
            editor = member(api, tmp_path, namespace)
            full, restricted = who(admin, www, "-n", namespace), who(editor, www)
            assert (full["allowed"], restricted["allowed"]) == (allowed, allowed)
            assert full["state"] == restricted["state"] == ("free" if allowed else "reserved")
            assert restricted["contact"] == (None if namespace == team else CONTACT)
        for user in admin, editor:
            shown = asking.run(user, www).stdout
            assert (r"\x1b[2J" in shown, "\x1b" in shown) == (True, False)
        assert (team in shown, friend in shown) == (False, False)

    def test_a_pending_write_bears_on_names_above_and_beneath_it(self, api, admin):
        ns, name = api.namespace(), zone()
        abandon(api, ingress(ns, "late", f"*.a.{name}"))
        for asked in (f"x.a.{name}", f"*.{name}"):
            assert who(admin, asked)["rows"] == [f"pending Ingress {ns}/late"]
        assert who(admin, f"b.{name}")["state"] == "free"

    def test_a_write_is_an_error_exactly_when_it_is_refused(self, api, admin, tmp_path):
        owner, other, name = api.namespace(), api.namespace(), zone()
        admit(api, claim(owner, "zone", f"*.{name}", openTo={"namespaces": [other]}))
        admit(api, ingress(owner, "www", f"www.{name}"))
        editor, refusals = member(api, tmp_path, other), []
        for hostname in (f"www.{name}", f"new.{name}", f"*.{name}", "y.apps.example.com", "*"):
            names = [hostname] * (hostname != "*")
            for write in ingress(other, "new", *names), claim(other, "new", hostname):
                reply = retried(lambda write=write: api.create(write, dry_run=True))
                refusals.append(not reply.ok)
                for user in admin, editor:
                    report = checked(user, write)
                    errors = [one for one in report.of("error") if one["file"]]
                    assert (bool(errors), report.of("unchecked")) == (refusals[-1], []), write
        assert refusals.count(False) == 2

    def test_a_release_may_have_the_names_of_its_own_stored_routes(self, api, admin, tmp_path):
        owner, other, name = api.namespace(), api.namespace(), zone()
        admit(api, ingress(owner, "www", name))
        for ns, expected in ((owner, []), (other, ["route-conflict"])):
            for user in admin, member(api, tmp_path, ns):
                report = checked(user, release(ns, "www", {"ingress": {"host": name}}))
                assert [one["rule"] for one in report.findings if one["file"]] == expected
        report = checked(admin, release(unique("new"), "www", {"ingress": {"host": zone()}}))
        assert [one for one in report.findings if one["file"]] == []

    def test_a_claim_has_to_be_applied_before_the_route_that_it_lets_in(self, api, admin):
        owner, guest, name = api.namespace(), api.namespace(), zone()
        admit(api, ingress(owner, "www", name))
        files = (
            ingress(guest, "www", name),
            claim(owner, "c", name, sharedWith={"namespaces": [guest]}),
        )
        (warning,) = (one for one in checked(admin, *files).findings if one["file"])
        assert [(side["object"]["kind"], side["role"]) for side in warning["related"]] == [
            ("HostnameClaim", "is applied in step 1"),
            ("Ingress", "is applied in step 2"),
        ]
        assert api.create(files[0]).refusal()
        admit(api, *reversed(files))
        assert [one for one in checked(admin, *files).findings if one["file"]] == []

    def test_a_manifest_that_drops_a_label_puts_stored_routes_in_conflict(self, api, admin):
        ns, name = unique("team"), zone()
        api.apply(labelled(ns, applied="yes")).stored()
        api.patch(labelled(ns), {"metadata": {"labels": {"by-hand": "yes"}}}).stored()
        selector = {"matchLabels": {"applied": "yes", "by-hand": "yes"}}
        admit(api, claim(None, ns, name, sharedWith={"namespaceSelector": selector}))
        admit(api, ingress(ns, "www", name))
        conflict = f"route-conflict {ns}/www"
        assert conflict not in found(checked(admin, labelled(ns, applied="yes")))
        assert conflict in found(checked(admin, labelled(ns)))

    def test_applying_the_suggested_claims_leaves_only_catch_alls(self, api, admin, tmp_path):
        admit(api, claim("red", "kept", "kept.apps.example.com"))
        suggest = ("check", "--cluster", "--routes", "--suggest-claims")
        partial = run(*suggest, f"--kubeconfig={member(api, tmp_path, 'green')}")
        assert (partial.exit_code, partial.stdout) == (2, "")

        result = run(*suggest, f"--kubeconfig={admin}")
        assert result.exit_code == 0, result.stderr
        specs = (one["spec"] for one in yaml.safe_load_all(result.stdout))
        assert {one["hostnames"][0]: one["sharedWith"]["namespaces"] for one in specs} == {
            WWW: ["blue", "red"],
            OLD_APP: ["blue"],
            APPS: ["red"],
        }
        done = api.run("kubectl", "apply", "-f", "-", stdin=result.stdout)
        assert done.returncode == 0, done.stderr
        report = checked(admin)
        assert (found(report), report.of("warning")) == (["catch-all green/any"], [])
        assert run(*suggest, f"--kubeconfig={admin}").stdout == "# No hostname needs a claim.\n"
        admit(api, ingress("red", "more", "more.apps.example.com"))
        assert api.create(ingress("blue", "more", "else.apps.example.com")).refusal()
