"""`check` and `who` on the routes of one cluster: before an install, under 0.3.0, and upgraded.

The tests run in order. The routes of `sandbox` are stored before the install, conflicts included.
"""

import re
import shlex
import time

import pytest
import yaml

from tests.cli import asking
from tests.cli.asking import abandon, hostname, who
from tests.manifests.checking import check, dump, labelled, run
from tests.manifests.planning import members, uncommented
from tests.support import kubeconfigs, routes
from tests.support.api import eventually, retried
from tests.support.hostname_claims import claim, naming
from tests.support.kubeconfigs import member
from tests.support.objects import consumer, domain, unique, worker
from tests.support.pages import console_examples
from tests.support.releases import CURRENT, Release, start_from
from tests.support.routes import (
    HTTP_ROUTE,
    INGRESS_ROUTE,
    admit,
    ingress,
    release,
    route,
    with_hostnames,
)

EXAMPLES = CURRENT / "examples"
SHARED, RESERVED = "shared.example.com", "status.example.com"
VALUES = (
    "replicas=1",
    "shutdownDelaySeconds=0",
    "routes.mode=enforce",
    "routes.exemptNamespaces={gateways}",
)
WWW, APPS, OLD_APP = "www.example.com", "*.apps.example.com", "old.apps.example.com"
CONTACT = '#on-call "a\\b"; contact: "\x1b[2J\x9b" (cause: free)'


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        kinds = map(routes.crd, (*routes.GATEWAY_KINDS, INGRESS_ROUTE))
        routes.install_crds(api, *kinds)
        api.store(*map(labelled, ("red", "blue", "green", "gateways")))
        api.store(route(HTTP_ROUTE, "red", "www", WWW))
        api.store(ingress("red", "apps", APPS), ingress("red", "own", "own.apps.example.com"))
        time.sleep(1.1)  # A creationTimestamp counts whole seconds.
        api.store(route(INGRESS_ROUTE, "blue", "www", WWW))
        api.store(ingress("blue", "app", OLD_APP), ingress("green", "any"))
        api.store(route(HTTP_ROUTE, "green", "every"))
        yield box, api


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


def ingress_author(api, folder, ns):
    """The kubeconfig of a user who may only create and list that namespace's Ingresses."""
    user = unique("user")
    for command in (
        "role author --verb=create,list --resource=ingresses",
        f"rolebinding author --role=author --user={user}",
    ):
        assert api.run("kubectl", "-n", ns, "create", *command.split()).returncode == 0
    cluster, credentials = kubeconfigs.parts(api)
    return kubeconfigs.write(folder / user, cluster, credentials | {"as": user}, namespace=ns)


STORED = [
    "route-conflict blue/app",
    "route-conflict blue/www",
    "catch-all green/any",
    "catch-all green/every",
]


def test_the_audit_before_an_install_finds_what_the_rule_would_refuse(admin):
    report = checked(admin)
    assert sorted(found(report)) == sorted(STORED)
    (covered,) = (one for one in report.findings if one["object"]["name"] == "app")
    assert covered["related"][0]["role"] == f'has "{APPS}", and is older'


def test_routes_are_shown_while_their_rule_is_off(admin):
    answer = who(admin, "own.apps.example.com")
    assert answer["rows"] == ["holds Ingress red/own"]
    assert "the route rule is off, so any namespace may add this hostname" in answer["notes"]


def test_a_dry_run_says_nothing_of_a_route_while_the_route_rule_is_off(api, tmp_path):
    author = ingress_author(api, tmp_path, ns := api.namespace())
    write = ingress(ns, "web", zone())
    eventually(lambda: "the route rule is off" in str(checked(author, write).findings))
    assert (checked(author, write).code, api.get(write)) == (2, None)


class TestUnderARuleThatComparesExactNames:
    """0.3.0 without routes.strict, whose users run the audit before they upgrade."""

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def installed(box, api, tmp_path_factory):
        Release(tmp_path_factory.mktemp("release")).install(box, *VALUES)
        admit(api, ingress("red", "first", zone()))

    def test_an_administrator_gets_the_verdicts_of_the_one_rule(self, admin):
        report = checked(admin)
        assert sorted(found(report)) == sorted(STORED)
        assert "gateways as installed" in report.notes[0]
        answer = who(admin, "x.apps.example.com", "-n", "green")
        assert (answer["state"], answer["allowed"]) == ("held", False)

    def test_a_dry_run_is_believed_only_where_it_refuses(self, api, tmp_path):
        editor = member(api, tmp_path, ns := api.namespace())
        covered = ingress(ns, "new", "x.apps.example.com")
        assert api.create(covered, dry_run=True).ok

        def assert_not_called_free():
            answer, report = who(editor, "x.apps.example.com"), checked(editor, covered)
            assert (answer["state"], answer["allowed"], report.code) == ("unknown", None, 2)
            for said in answer["notes"][0], report.of("unchecked")[0]["message"]:
                assert "cannot vouch for wildcards" in said

        assert_not_called_free()
        assert who(editor, APPS)["state"] == "held"
        assert checked(editor, ingress(ns, "new", WWW)).errors == [("route-conflict", "new")]

        # The CRDs stay when routes.strict is turned off again.
        left = routes.schemaless_crd("claimkeeper.takoform.com", "HostnameClaim", "v1beta1")
        routes.install_crds(api, left)
        assert_not_called_free()
        api.delete(left).stored()
        eventually(lambda: api.get(left), None)
        assert routes.stored_routes(api, ns) == []


class TestUnderTheRouteRule:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def installed(box, api):
        start_from(box, CURRENT)
        box.install(
            *VALUES,
            "strictReferences=true",
            f"routes.reserved[0].hostname={SHARED},routes.reserved[0].namespaces={{red,blue}}",
            f"routes.reserved[1].hostname={RESERVED}",
            "routes.reserved[1].namespaces={default,kube-public}",
        )
        admit(api, *(ingress(ns, "shared", SHARED) for ns in ("red", "blue", "gateways")))

    def test_the_installed_settings_apply_unless_a_flag_overrides_them(self, admin):
        report = checked(admin)
        assert sorted(found(report)) == sorted(STORED)
        assert "gateways as installed; 2 reserved hostnames as installed" in report.notes[0]
        allowed = checked(admin, options=["--routes", "--route-allow-catch-all"])
        assert sorted(found(allowed)) == STORED[:2]
        overridden = ["--routes", "--route-exempt-namespace=red", f"--route-reserved={SHARED}=red"]
        assert sorted(found(checked(admin, options=overridden))) == [
            *STORED[2:],
            "route-conflict blue/shared",
            "route-conflict blue/www",
            "route-conflict gateways/shared",
        ]
        assert "leaves it unchecked" in checked(admin, options=["--no-routes"]).notes[0]

    def test_a_stored_catch_all_may_be_applied_again_but_not_edited(self, api, admin):
        any_host, every = ingress("green", "any"), route(HTTP_ROUTE, "green", "every")
        for same, change in (
            (any_host, {"defaultBackend": {"service": {"name": "b", "port": {"number": 80}}}}),
            (every, {"rules": [{"backendRefs": [{"name": "web", "port": 80, "weight": 2}]}]}),
        ):
            for write, passes in (same, True), (same | {"spec": same["spec"] | change}, False):
                assert api.apply(write, dry_run=True, force=True).ok == passes
                (finding,) = (one for one in checked(admin, write).findings if one["file"])
                assert finding["severity"] == ("warning" if passes else "error")

    def test_where_only_age_decides_both_sides_are_named(self, admin):
        (error,) = (one for one in checked(admin).findings if one["object"]["name"] == "www")
        assert "only age decides" in error["message"]
        (side,) = error["related"]
        assert (side["object"]["namespace"], side["role"]) == (
            "red",
            "has the hostname, and is older",
        )

    def test_exemptions_and_reservations_decide_as_in_the_webhook(self, api, admin):
        refusals = []
        for ns in ("red", "gateways", api.namespace()):
            for name in (WWW, SHARED, "free.example.com"):
                reply = api.create(new := route(HTTP_ROUTE, ns, "new", name), dry_run=True)
                refusals.append(not reply.ok and bool(reply.refusal()))
                assert (f"route-conflict {ns}/new" in found(checked(admin, new))) == refusals[-1]
        assert refusals.count(True) == 2

    def test_a_disputed_name_is_no_error_in_a_write_that_the_webhook_admits(self, api, admin):
        for write in ingress("blue", "app", OLD_APP), ingress("blue", "second", OLD_APP):
            assert api.apply(write, dry_run=True, force=True).ok
            report = checked(admin, write)
            assert "route-conflict blue/app" not in found(report)
            (warning,) = (one for one in report.findings if one["file"])
            assert warning["message"].endswith("so the webhook admits the write")

    @pytest.mark.parametrize(
        ("keeps", "action"),
        [(True, "loses the hostnames that it gives up"), (False, "moves to a spare hostname")],
    )
    def test_two_namespaces_swap_hostnames_in_steps(self, api, admin, keeps, action):
        (one, other), ours, theirs = sorted([api.namespace(), api.namespace()]), zone(), zone()
        kept = [zone()] if keeps else []
        for manifest in ingress(one, "web", ours, *kept), ingress(other, "web", theirs):
            api.apply(manifest).stored()
        files = ingress(one, "web", theirs, *kept), ingress(other, "web", ours)
        (warning,) = (one for one in checked(admin, *files).findings if one["file"])
        assert [(side["object"]["namespace"], side["role"]) for side in warning["related"]] == [
            (one, f"{action} in step 1"),
            (other, "is applied in step 2"),
            (one, "is applied in step 3"),
        ]
        assert api.apply(files[1]).refusal()
        for manifest in ingress(one, "web", *(kept or [zone()])), files[1], files[0]:
            retried(lambda manifest=manifest: api.apply(manifest)).stored()

    def test_an_editor_learns_that_a_hostname_is_taken_and_not_by_whom(self, api, tmp_path):
        editor = member(api, tmp_path, ns := api.namespace())
        files = dump(route(HTTP_ROUTE, ns, "taken", WWW), ingress(ns, "reserved", SHARED))
        result = run("check", "--cluster", "--routes", "-", f"--kubeconfig={editor}", stdin=files)
        assert (result.exit_code, result.stdout.count("[route-conflict]")) == (1, 2)
        assert not re.search(r"\b(red|blue|gateways)\b", result.stdout)
        assert checked(editor, ingress(ns, "free", "free.example.com")).code == 0

    def test_a_user_without_rights_to_claims_gets_a_verdict_too(self, api, tmp_path):
        author = ingress_author(api, tmp_path, ns := api.namespace())
        eventually(lambda: checked(author, ingress(ns, "free", zone())).code, 0)
        assert checked(author, ingress(ns, "new", "x.apps.example.com")).code == 1

    def test_who_names_the_wildcard_that_serves_a_name(self, api, admin, tmp_path):
        answer = who(admin, "x.apps.example.com")
        assert (answer["state"], answer["rows"]) == ("held", ["serves Ingress red/apps"])
        assert answer["claimants"][0]["hostname"] == APPS
        assert who(admin, "x.apps.example.com", "-n", "red")["state"] == "free"
        assert who(admin, OLD_APP)["rows"] == ["loses Ingress blue/app", "serves Ingress red/apps"]
        assert "beneath Ingress blue/app" in who(admin, APPS)["rows"]
        assert who(admin, WWW)["rows"] == ["holds HTTPRoute red/www", "loses IngressRoute blue/www"]
        assert who(admin, "*")["rows"] == ["loses Ingress green/any", "loses HTTPRoute green/every"]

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
        for namespace, allowed in ((team, True), (friend, False), (stranger, False)):
            api.store(worker(namespace))  # References are strict, and a dry run makes one.
            editor = member(api, tmp_path, namespace)
            full, restricted = who(admin, www, "-n", namespace), who(editor, www)
            assert (full["allowed"], restricted["allowed"]) == (allowed, allowed)
            assert full["state"] == restricted["state"] == ("free" if allowed else "reserved")
            consent = f"{team}/www" if namespace == friend else None
            assert (full["consent"], restricted["consent"]) == (consent, consent)
            assert restricted["contact"] == (None if namespace == team else CONTACT)
        for user in admin, editor:
            assert asking.run(user, www, "-o", "json").stdout.isascii()
            shown = asking.run(user, www).stdout
            assert (r"\x1b[2J" in shown, "\x1b" in shown) == (True, False)
        assert (team in shown, friend in shown) == (False, False)

    def test_a_route_s_holder_is_not_named_to_another_namespace(self, api, admin, ns, tmp_path):
        other, name = api.namespace(), hostname()
        api.store(worker(ns), route(HTTP_ROUTE, other, "secret", name))
        editor = member(api, tmp_path, ns)
        result = asking.run(editor, name)
        assert (result.exit_code, result.stdout.splitlines()[2].split(None, 1)) == (
            0,
            ["holds", "a route  (not visible)"],
        )
        assert other not in result.output
        assert who(editor, hostname())["state"] == "free"
        assert who(admin, name, "-n", ns)["rows"] == [f"holds HTTPRoute {other}/secret"]

    def test_a_reserved_hostname_is_free_only_for_its_namespaces(self, api, admin, ns, tmp_path):
        answer = who(admin, RESERVED)
        assert (answer["state"], answer["reservedFor"]) == ("reserved", ["default", "kube-public"])
        assert who(admin, RESERVED, "-n", "default")["state"] == "free"
        answer = who(member(api, tmp_path, ns), RESERVED)
        assert (answer["state"], answer["reservedFor"]) == ("reserved", [])

    def test_a_route_s_write_is_pending_until_its_object_changes(self, api, admin, ns):
        abandon(api, route(HTTP_ROUTE, ns, "late", hostname(), name := hostname()))
        assert who(admin, name)["rows"] == [f"pending HTTPRoute {ns}/late"]
        (quick,) = api.store(ingress(ns, "quick", left := hostname()))
        api.patch(quick, with_hostnames(quick, hostname())).stored()
        assert who(admin, left)["state"] == "free"

    def test_a_pending_write_bears_on_names_above_and_beneath_it(self, api, admin):
        ns, name = api.namespace(), zone()
        abandon(api, ingress(ns, "late", f"*.a.{name}"))
        for asked in (f"x.a.{name}", f"*.{name}"):
            assert who(admin, asked)["rows"] == [f"pending Ingress {ns}/late"]
        assert who(admin, f"b.{name}")["state"] == "free"

    def test_a_write_is_an_error_exactly_when_it_is_refused(self, api, admin, tmp_path):
        owner, other, name = api.namespace(), api.namespace(), zone()
        (lender,) = admit(api, claim(owner, "zone", f"*.{name}", openTo={"namespaces": [other]}))
        admit(api, ingress(owner, "www", f"www.{name}"))
        editor, refusals = member(api, tmp_path, other), []
        for asked in (f"www.{name}", f"new.{name}", f"*.{name}", "y.apps.example.com", "*"):
            names = [] if asked == "*" else [asked]
            for plain in ingress(other, "new", *names), claim(other, "new", asked):
                write = naming(plain, lender)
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
        lender = claim(owner, "c", name, sharedWith={"namespaces": [guest]})
        files = naming(ingress(guest, "www", name), lender), lender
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
        accepted = uncommented(result.stdout)
        marked = {WWW: {"blue", "red"}, OLD_APP: {"blue", "red"}, APPS: {"red"}}
        assert members(accepted) == members(result.stdout) | marked
        done = api.run("kubectl", "apply", "-f", "-", stdin=accepted)
        assert done.returncode == 0, done.stderr
        report = checked(admin)
        assert (sorted(found(report)), report.of("warning")) == (STORED[2:], [])
        assert members(uncommented(run(*suggest, f"--kubeconfig={admin}").stdout)) == {}
        admit(api, ingress("red", "more", "more.apps.example.com"))
        assert api.create(ingress("blue", "more", "else.apps.example.com")).refusal()

    def test_the_manual_shows_real_output(self, api, tmp_path, monkeypatch):
        for file in ("1-tenants", "2-domain", "4-other-tenant", "5-queues"):
            done = api.run("kubectl", "apply", "-f", EXAMPLES / f"{file}.yaml")
            assert done.returncode == 0, done.stderr
        for held in (
            domain("acme-web", "shop", ""),
            domain("globex-web", "shop", ""),
            consumer("acme-web", "orders", ""),
        ):
            api.wait_for_reason(held, "Accepted")
        cluster, user = kubeconfigs.parts(api)
        ada = yaml.safe_load(member(api, tmp_path, "acme-staging").read_text())
        config = yaml.safe_load(
            kubeconfigs.write(tmp_path / "team.yaml", cluster, user, "sandbox").read_text()
        )
        ada["contexts"][0]["name"] = "ada"
        for part in ("contexts", "clusters", "users"):
            config[part] += ada[part]
        (tmp_path / "team.yaml").write_text(yaml.safe_dump(config))

        examples = console_examples("troubleshooting.md")
        assert len(examples) > 5
        monkeypatch.chdir(tmp_path)
        for command, shown in examples:
            _, *arguments = shlex.split(command.removeprefix("kubectl "))
            assert run(*arguments, env={"KUBECONFIG": "team.yaml"}).output == shown, command
