"""The step before an upgrade: this tree's audit and suggestions, on a cluster that runs 0.3.0."""

import time

import yaml

from tests.cli.asking import who
from tests.manifests.checking import check, dump, labelled, run
from tests.manifests.planning import members, uncommented
from tests.manifests.test_lending import on_path, with_tls
from tests.support.api import retried
from tests.support.hostname_claims import claim, refused_for
from tests.support.kubeconfigs import member
from tests.support.releases import Release, upgrade
from tests.support.routes import SERVICE, admit, ingress, route

VALUES = "replicas=1,shutdownDelaySeconds=0"
WWW, KEPT, APP = (f"{label}.example.com" for label in ("www", "kept", "app"))
DNS, TLS, SYSTEM = "dns.example.org", "tls.example.org", "system.example.org"
ZONE, EVERYONE = "*.example.com", {"namespaceSelector": {"matchLabels": {}}}


def test_the_suggested_claims_keep_what_is_shared_today(start_sandbox, tmp_path):
    with start_sandbox() as (box, api):
        Release(tmp_path).install(box, VALUES, "routes.mode=enforce,routes.strict=true")
        admin = api.environment["KUBECONFIG"]
        options = "--cluster", "--routes", f"--kubeconfig={admin}"
        api.store(*map(labelled, ("prod", "preview", "other")))
        loose = claim("prod", "loose", "loose.example.org", sharedWith=EVERYONE)
        admit(api, claim(None, "zone", ZONE, sharedWith=["prod", "preview"]), loose)
        admit(api, claim("prod", "kept", KEPT))
        older = [ingress("prod", name, name) for name in (WWW, KEPT, APP, DNS, TLS)]
        older.append(ingress("kube-system", "system", SYSTEM))
        older.append(ingress("other", "loose", "loose.example.org"))
        admit(api, *older)
        time.sleep(1.1)  # A creationTimestamp counts whole seconds.
        newer = [
            *(ingress("preview", name, name) for name in (WWW, KEPT)),
            ingress("preview", "wild", ZONE),
            ingress("other", "system", SYSTEM),
            with_tls(ingress("other", "tls", "other.example.org"), TLS),
            route(SERVICE, "other", "dns", DNS),
        ]
        admit(api, *newer)
        before = [api.get(one) for one in (*older, *newer)]

        def audit(severity):
            return sorted(f["object"]["name"] for f in check(*options).of(severity))

        assert audit("error") == sorted(one["metadata"]["name"] for one in newer)
        (warning,) = check(*options).of("warning")
        assert (warning["object"]["name"], "matchLabels" in warning["message"]) == ("loose", True)

        # The old webhook admits what the new one will refuse, so its word is not taken.
        editor, rival = member(api, tmp_path, "preview"), ingress("preview", "rival", APP)
        assert api.create(rival, dry_run=True).ok
        assert check(*options[:2], f"--kubeconfig={editor}", "-", stdin=dump(rival)).code == 2
        assert (who(editor, APP)["allowed"], who(admin, APP, "-n", "preview")["allowed"]) == (
            None,
            False,
        )

        suggested = run("check", *options, "--suggest-claims")
        assert suggested.exit_code == 0, suggested.stderr
        # Nothing shows that any of this was meant, so it all has to be accepted by hand.
        assert list(yaml.safe_load_all(suggested.stdout)) == []
        accepted = uncommented(suggested.stdout)
        assert members(accepted) == {
            **{name: {"prod", "preview"} for name in (WWW, KEPT, APP)},
            **{name: {"prod", "other"} for name in (DNS, TLS)},
            SYSTEM: {"other"},
        }
        done = api.run("kubectl", "apply", "-f", "-", stdin=accepted)
        assert done.returncode == 0, done.stderr
        assert (audit("error"), audit("warning")) == ([], ["loose"])
        # So that the edits below are also those of routes that are in conflict.
        api.run("kubectl", "delete", "-f", "-", stdin=accepted).check_returncode()

        upgrade(box)
        assert [api.get(one) for one in (*older, *newer)] == before
        assert refused_for(api, rival) == "taken"
        for stored in (*older, *newer):
            spec = {"ports": [{"port": 81}]}
            if stored["kind"] != SERVICE:
                spec = on_path(stored, "/new")["spec"]
            retried(lambda one=stored, spec=spec: api.patch(one, {"spec": spec})).stored()
        api.run("kubectl", "apply", "-f", "-", stdin=accepted).check_returncode()
        assert audit("error") == []
        admit(api, ingress("preview", "second", WWW))
