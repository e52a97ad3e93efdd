"""Real Argo CD, which installs the chart for the first test and deletes it in the last."""

import pytest

from claimkeeper.webhook.tls import pem_of
from tests.gitops import argocd
from tests.gitops.applications import Application
from tests.gitops.commits import example, hostnames, named, shop, versions
from tests.support import namespaces
from tests.support.api import at_once, eventually, retried
from tests.support.certificates import issue, no_write_fails
from tests.support.hostname_claims import cause_in, claim, naming
from tests.support.objects import CONSUMER, DOMAIN, QUEUE, domain, queue, unique, worker
from tests.support.reviews import ca_bundle, served
from tests.support.routes import INGRESS, admit, ingress, new_hostname, refuse, stored_routes, taken

pytestmark = pytest.mark.integration

PRUNE_LAST = {"argocd.argoproj.io/sync-options": "PruneLast=true"}
REFUSED = "denied the request: invalid_argument"
# The sandbox's ports, and a rollout that does not linger.
VALUES = {
    "service": {"port": 28443},
    "ports": {"webhook": 29443, "metrics": 28080},
    "shutdownDelaySeconds": 1,
}


@pytest.fixture(scope="module")
def cluster(start_sandbox, tmp_path_factory):
    namespaces.require("--net")
    repositories = tmp_path_factory.mktemp("repositories")
    with start_sandbox() as (box, api), argocd.running(box, api) as check:

        def application(file="application.yaml"):
            return Application(api, check, repositories / unique("app"), file)

        chart = application("claimkeeper.yaml")
        values = chart.source["helm"]["valuesObject"]
        values |= VALUES
        values["routes"]["mode"] = "enforce"
        chart.commit_as_shipped().until(lambda: chart.operation().get("phase"), "Succeeded")
        box.start_controllers()
        chart.synced()
        box.wait_until_admitting()
        yield box, api, chart, application


@pytest.fixture
def api(cluster):
    return cluster[1]


@pytest.fixture
def application(cluster, api):
    """Makes Applications from the example. None goes on retrying after its test."""
    made = []

    def make():
        made.append(cluster[3]())
        return made[-1]

    yield make
    for one in made:
        api.delete(one.manifest)


def routes(api, *namespaces):
    stored = [one for ns in namespaces for one in stored_routes(api, ns, [INGRESS])]
    return [(one["metadata"]["namespace"], one["metadata"]["name"]) for one in stored]


def serve(api, app, route):
    """Gives an Ingress an address, as its controller would. Argo CD then calls it healthy."""
    app.until(lambda: api.get(route))
    status = {"status": {"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}}}
    api.patch(route, status, "/status").stored()


def test_the_example_becomes_healthy_and_a_second_sync_changes_nothing(api, application):
    app = application().commit_as_shipped()
    app.synced()
    ns = app.manifest["spec"]["destination"]["namespace"]
    settled = versions(api, ns)
    assert (len(settled), hostnames(api, ns)) == (5, {"store": "store.example.com"})
    assert app.health(DOMAIN, "store") == ("Healthy", "Accepted")

    app.sync().synced()
    assert versions(api, ns) == settled


def test_health_waits_for_a_missing_worker(api, ns, application):
    app = application().commit(shop_domain := domain(ns, "shop", "shop.example.com"))
    app.until(lambda: app.health(DOMAIN, "shop"), ("Progressing", "DependencyMissing"))
    app.commit(shop_domain, worker(ns)).synced()
    assert app.health(DOMAIN, "shop") == ("Healthy", "Accepted")


def test_another_spelling_stays_out_of_sync_until_git_has_the_canonical_form(api, ns, application):
    app = application().commit(*shop(ns))
    app.until(app.state, ("OutOfSync", "Healthy", "Succeeded"))

    def differing():
        return [key for key, now in app.resources().items() if now != "Synced"]

    # The comparison from before the sync says OutOfSync as well.
    app.until(differing, [(DOMAIN, "shop")])
    app.commit(*shop(ns, hostname="shop.example.com")).synced()
    assert api.get(shop(ns)[0])["metadata"]["generation"] == 1


def test_a_refused_edit_fails_alone_and_its_fix_is_picked_up(api, ns, application):
    api.store(domain(ns, "holder", "held.example.com"), worker(ns))
    app = application().commit(*named(ns, "a"))
    app.synced()
    app.commit(*named(ns, "held"), queue(ns, "new")).reports(f"{ns}/holder")
    assert (len(api.list(QUEUE, ns)), hostnames(api, ns)["d0"]) == (1, "a.example.com")
    app.commit(*named(ns, "b"), queue(ns, "new")).synced()
    assert hostnames(api, ns)["d0"] == "b.example.com"


def test_without_refresh_retries_stay_on_the_commit_that_failed(api, ns, application):
    api.store(domain(ns, "holder", "held.example.com"), worker(ns))
    app = application()
    app.retry["refresh"] = False
    app.commit(*named(ns, "held")).reports(f"{ns}/holder")
    failed = app.revision
    app.commit(*named(ns, "b")).until(app.state)
    retries = app.operation().get("retryCount", 0)
    app.until(lambda: app.operation().get("retryCount", 0) > retries + 1)
    assert app.operation()["operation"]["sync"]["revision"] == failed
    assert hostnames(api, ns) == {"holder": "held.example.com"}


def test_a_server_side_diff_takes_any_spelling_but_stops_at_a_refused_edit(api, ns, application):
    api.store(domain(ns, "holder", "held.example.com"), worker(ns))
    app, option = application(), "argocd.argoproj.io/compare-options"
    annotations = app.manifest["metadata"]["annotations"]
    annotations[option] = "ServerSideDiff=true,IncludeMutationWebhook=true"
    app.commit(*named(ns, "A")).synced()

    def errors():
        conditions = app.status().get("conditions", ())
        return [one["type"] for one in conditions if f"{ns}/holder" in one["message"]]

    app.commit(*named(ns, "held"), queue(ns, "new")).until(errors, ["ComparisonError"])
    assert (app.state()[0], api.list(QUEUE, ns)) == ("Unknown", [])
    app.commit(*named(ns, "B"), queue(ns, "new")).synced()
    assert (len(api.list(QUEUE, ns)), hostnames(api, ns)["d0"]) == (1, "b.example.com")


def test_one_commit_renames_a_domain_and_a_consumer(api, ns, application):
    app = application().commit(*shop(ns, hostname="shop.example.com"))
    app.synced()
    renamed = shop(ns, "store", "shop.example.com")
    renamed[1]["metadata"]["name"] = "purchases"
    app.commit(*renamed).synced()
    assert hostnames(api, ns) == {"store": "shop.example.com"}
    assert [name for kind, name in versions(api, ns) if kind == CONSUMER] == ["purchases"]


def test_prune_last_blocks_the_rename_of_a_domain(api, ns, application):
    app = application()
    app.manifest["spec"]["syncPolicy"]["syncOptions"].append("PruneLast=true")
    app.commit(worker(ns), domain(ns, "old", "shop.example.com")).synced()
    app.commit(worker(ns), domain(ns, "new", "shop.example.com")).reports(f"{ns}/old")
    assert hostnames(api, ns) == {"old": "shop.example.com"}


def test_retries_complete_a_hand_over_but_never_a_swap(api, ns, application):
    api.store(worker(ns))
    app, handed_over = application(), {"d0": "b.example.com", "d1": "c.example.com"}
    app.commit(*named(ns, "a", "b")).synced()
    app.commit(*named(ns, "b", "c")).synced()
    assert hostnames(api, ns) == handed_over
    app.commit(*named(ns, "c", "b")).reports("already held")
    app.until(lambda: app.operation().get("retryCount", 0) > 1)
    assert hostnames(api, ns) == handed_over


def test_prune_last_renames_an_ingress_without_freeing_its_name(api, ns, application):
    hostname, other = new_hostname(), api.namespace()
    old, new = (ingress(ns, name, hostname, annotations=PRUNE_LAST) for name in ("old", "new"))
    app = application().commit(old)
    serve(api, app, old)
    app.synced()
    rival = application().commit(ingress(other, "rival", hostname))
    rival.reports(taken(hostname))

    app.commit(new).reports("waiting for healthy state")
    assert routes(api, ns, other) == [(ns, "new"), (ns, "old")]
    serve(api, app, new)
    app.synced()
    assert routes(api, ns, other) == [(ns, "new")]


def test_a_rename_that_prunes_first_frees_the_name_unless_it_is_claimed(api, ns, application):
    """The new Ingress is refused for a third hostname, which holds the gap open."""
    free, claimed, third, other = new_hostname(), new_hostname(), new_hostname(), api.namespace()
    admit(api, ingress(other, "third", third), claim(ns, "name", claimed))
    app = application().commit(ingress(ns, "old", free, claimed))
    app.synced("Progressing")
    app.commit(ingress(ns, "new", free, claimed, third)).reports(taken(third))
    assert routes(api, ns) == []
    eventually(lambda: api.create(ingress(other, "rival", free)).ok)
    assert cause_in(refuse(api, ingress(other, "late", claimed))) == "claimed"


def test_one_commit_moves_an_ingress_unless_it_is_pruned_last(api, ns, application):
    hostname, other = new_hostname(), api.namespace()
    app = application().commit(ingress(ns, "web", hostname))
    app.synced("Progressing")
    app.commit(ingress(other, "web", hostname, annotations=PRUNE_LAST)).synced("Progressing")
    assert routes(api, ns, other) == [(other, "web")]
    app.commit(ingress(ns, "web", hostname)).reports(taken(hostname))
    assert routes(api, ns, other) == [(other, "web")]


def test_of_two_racing_applications_one_wins_and_the_loser_recovers(api, application):
    hostname = new_hostname()
    apps = {api.namespace(): application() for _ in range(2)}
    at_once(lambda ns: apps[ns].commit(ingress(ns, "web", hostname)), list(apps))
    ((won, _),) = next(iter(apps.values())).until(lambda: routes(api, *apps))
    (lost,) = apps.keys() - {won}
    apps[won].synced("Progressing")
    apps[lost].reports(taken(hostname))
    assert routes(api, *apps) == [(won, "web")]

    apps[won].commit(ingress(won, "web", new_hostname()))
    apps[lost].synced("Progressing")
    assert routes(api, lost) == [(lost, "web")]


def test_after_its_last_retry_a_loser_looks_healthy_and_needs_a_sync(api, ns, application):
    (holder,) = api.store(domain(ns, "holder", "a.example.com"))
    app, failed = application(), ("OutOfSync", "Healthy", "Failed")
    app.retry["limit"] = 1
    app.commit(worker(ns), *named(ns, "a")).until(app.state, failed)
    api.delete(holder).stored()
    app.until(lambda: "SyncError" in [one["type"] for one in app.status().get("conditions", ())])
    app.refresh()
    assert (app.state(), hostnames(api, ns)) == (failed, {})
    app.sync().synced()


def test_the_example_claim_keeps_its_name_while_no_route_has_it(api, ns, application):
    own_namespace, own_claim, route = example("website/resources.yaml")
    app = application()
    app.source["path"] = "examples/gitops/website"
    app.commit_as_shipped()
    serve(api, app, route)
    app.synced()
    assert app.health("HostnameClaim", "website") == ("Healthy", "InForce")

    app.commit(own_namespace, own_claim).synced()
    assert api.get(route) is None
    rival = application().commit(ingress(ns, "rival", *own_claim["spec"]["hostnames"]))
    rival.reports(own_claim["spec"]["contact"])
    assert routes(api, ns) == []


def test_a_shared_claim_moves_a_route_between_applications_with_no_gap(api, ns, application):
    hostname, other = new_hostname(), api.namespace()
    old, kept = ingress(ns, "web", hostname), claim(ns, "name", hostname)
    new = naming(ingress(other, "web", hostname), kept)
    giver = application().commit(kept, old)
    giver.synced("Progressing")
    taker = application().commit(new)
    taker.reports(REFUSED)

    giver.commit(claim(ns, "name", hostname, sharedWith=[other]), old)
    taker.synced("Progressing")
    assert routes(api, ns, other) == [(ns, "web"), (other, "web")]
    giver.commit(worker(ns)).synced()
    taker.commit(claim(other, "name", hostname), new).synced("Progressing")
    taker.until(lambda: taker.health("HostnameClaim", "name"), ("Healthy", "InForce"))
    assert routes(api, ns, other) == [(other, "web")]


def test_a_claim_is_degraded_while_an_administrators_claim_overrides_it(api, ns, application):
    hostname = new_hostname()
    team = application().commit(claim(ns, "name", hostname))
    team.synced()
    platform = application().commit(claim(None, "name", hostname))
    platform.synced()
    assert platform.health("ClusterHostnameClaim", "name") == ("Healthy", "InForce")
    team.synced("Degraded")
    assert team.health("HostnameClaim", "name") == ("Degraded", "NotInForce")
    platform.commit(claim(None, "name", hostname, sharedWith=[ns]))
    team.synced()


def test_replacing_the_chart_loses_the_ca_and_the_replicas_make_another(cluster, api, ns):
    box, _, chart, _ = cluster
    old = {leaf.issuer for leaf in served(box)}
    chart.sync("Replace=true").synced()
    eventually(lambda: old.isdisjoint(leaf.issuer for leaf in served(box)))
    retried(lambda: api.create(domain(ns, "first", "replaced.example.com")), (429, 500)).stored()
    assert f"{ns}/first" in refuse(api, domain(ns, "second", "replaced.example.com"))


def test_no_write_fails_while_a_sync_changes_tls_mode_and_turns_a_rule_on(cluster, api, ns):
    box, _, chart, _ = cluster
    authority = issue(api, "own")
    secret = {"mode": "secret", "secret": {"name": "own", "caBundle": pem_of(authority).decode()}}

    def sync(**values):
        chart.edit({"spec": {"source": {"helm": {"valuesObject": values}}}})
        source = api.get(chart.manifest)["spec"]["source"]
        chart.until(lambda: chart.status()["sync"]["comparedTo"]["source"], source)
        chart.synced()
        box.wait_until_admitting()
        return {leaf.issuer for leaf in served(box)}

    with no_write_fails(
        api,
        lambda name: domain(ns, name, f"{name}.example.com"),
        lambda name: ingress(ns, name, f"{name}.example.com"),
    ):
        assert sync(tls=secret, routes={"mode": "disabled"}) == {authority.subject}
        assert authority.subject not in sync(tls=None, routes={"mode": "enforce"})
    admit(api, ingress(ns, "held", host := new_hostname()))
    assert taken(host) in refuse(api, ingress(api.namespace(), "rival", host))


def test_the_chart_is_upgraded_and_deleted_as_an_application(cluster, api, ns):
    box, _, chart, _ = cluster

    def kubectl_get(*arguments):
        return box.run("kubectl", "-n=claimkeeper", "get", *arguments)

    def authority():
        # The replica's own CA comes first. That of an earlier mode may go at any moment.
        own, _, _ = ca_bundle(api).partition("-----END")
        return kubectl_get("secret/claimkeeper-ca", "-o=jsonpath={.data}"), own

    (kept,) = api.store(domain(ns, "kept", "kept.example.com"))
    before, crds = authority(), kubectl_get("crd", "-o=name")
    assert all(before)
    assert set(chart.resources().values()) == {"Synced"}

    chart.edit({"spec": {"source": {"helm": {"valuesObject": {"strictReferences": True}}}}})
    chart.until(lambda: "strictReferences" in str(chart.status()["sync"]["comparedTo"]))
    chart.synced()
    box.wait_until_admitting()
    assert "spec.worker" in refuse(api, domain(ns, "new", "new.example.com"))
    assert authority() == before

    api.delete(chart.manifest).stored()
    chart.until(lambda: api.get(chart.manifest), None)
    kinds = "deployment,service,secret,clusterrole,flowschema"
    kinds += (
        ",validatingwebhookconfiguration,mutatingwebhookconfiguration,validatingadmissionpolicy"
    )
    assert kubectl_get(kinds, "-l=app.kubernetes.io/name=claimkeeper", "-o=name") == ""
    assert kubectl_get("crd", "-o=name") == crds
    assert api.get(kept)["metadata"]["uid"] == kept["metadata"]["uid"]
    eventually(lambda: api.create(domain(ns, "twin", "kept.example.com")).ok)
