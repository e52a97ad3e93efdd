"""No write fails while an upgrade changes the source of certificates or turns a webhook on."""

import pytest
import yaml
from cryptography import x509

from claimkeeper.sandbox.cluster import CHART
from tests.chart.test_install import stand_in
from tests.support.api import eventually
from tests.support.certificates import issue, no_write_fails, own_secret
from tests.support.objects import domain, unique
from tests.support.releases import CURRENT, Release, start_from, upgrade
from tests.support.replicas import uninstall
from tests.support.reviews import VALIDATING, ca_bundle, served
from tests.support.routes import ingress, refuse

ENFORCE = "routes.mode=enforce,shutdownDelaySeconds=1"
ONE = "replicas=1"
HELMS_OWN = dict.fromkeys(
    ("meta.helm.sh/release-name", "meta.helm.sh/release-namespace"), "claimkeeper"
)
PORTS = "service.port=28443,ports.webhook=29443,ports.metrics=28080"


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    """cert-manager does not run: the tests write the Secret that it would."""
    with start_sandbox() as (box, api):
        api.store(*(stand_in(kind, "cert-manager.io") for kind in ("Certificate", "Issuer")))
        yield box, api


@pytest.fixture
def writes(api, ns):
    """They call the mutating webhook, and a validating one of each rule."""
    return lambda: no_write_fails(
        api,
        lambda name: domain(ns, name, f"{name}.Example.com"),
        lambda name: ingress(ns, name, f"{name}.example.com"),
    )


def issuers(box):
    return {leaf.issuer for leaf in served(box)}


def trusted(api):
    return x509.load_pem_x509_certificates(ca_bundle(api).encode())


def values_for(api, mode):
    """The CA of that mode, unless it is the built-in one, and the values."""
    if mode == "secret":
        return own_secret(api, unique("own"))
    authority = issue(api, "claimkeeper-tls", with_ca=True) if mode == "certManager" else None
    return authority, (f"tls.mode={mode}",)


def assert_served_under(box, authority):
    (issuer,) = issuers(box)
    assert issuer == authority.subject if authority else "claimkeeper-ca-" in str(issuer)


@pytest.mark.parametrize(
    "modes",
    [
        pytest.param(("secret", "certManager", "builtin"), marks=pytest.mark.core),
        pytest.param(("certManager", "secret", "secret", "builtin"), marks=pytest.mark.soak),
    ],
    ids="-".join,
)
def test_a_change_of_tls_mode_and_its_rollback_fail_no_write(box, api, writes, modes):
    box.install(ENFORCE)
    with writes():
        for mode in modes:
            before = issuers(box)
            authority, values = values_for(api, mode)
            box.install(ENFORCE, *values)
            assert_served_under(box, authority)
            assert issuers(box).isdisjoint(before)
        box.run("helm", "rollback", "claimkeeper", "-n=claimkeeper")
        box.wait_until_admitting()
        assert issuers(box) == before


@pytest.mark.parametrize("first", ["Deployment", "WebhookConfiguration"])
def test_neither_the_pods_nor_the_webhooks_have_to_change_first(box, api, writes, first):
    """A GitOps tool may apply the objects in any order, and stop half-way."""
    box.install(ENFORCE, ONE)
    authority, values = own_secret(api, unique("own"))
    settings = (f"--set={one}" for one in (PORTS, ENFORCE, ONE, *values))
    text = box.run(
        "helm", "template", "claimkeeper", CHART, "-n=claimkeeper", *settings, "--validate"
    )
    part = [one for one in yaml.safe_load_all(text) if one["kind"].endswith(first)]
    with writes() as more_rounds:
        for one in part:
            one["metadata"].setdefault("annotations", {}).update(HELMS_OWN)
            api.apply(one, manager="helm", force=True).stored()
        if first == "Deployment":
            eventually(lambda: len(box.node.replicas), 2)
        for _ in range(8):
            more_rounds()
        box.install(ENFORCE, ONE, *values)
        assert_served_under(box, authority)


def test_a_secret_under_a_new_ca_is_served_once_that_ca_is_trusted(box, api, writes):
    box.install(ENFORCE, *values_for(api, "certManager")[1])
    with writes():
        authority = issue(api, "claimkeeper-tls", with_ca=True)

        def renewed():
            serving = issuers(box)
            # Open connections would hide a certificate that the API server cannot verify.
            assert serving <= {one.subject for one in trusted(api)}
            return serving == {authority.subject}

        eventually(renewed)


def test_no_write_fails_while_webhooks_are_turned_on_and_off(box, api, ns):
    box.install(ENFORCE, ONE)
    api.store(ingress(ns, "held", host := f"{ns}.example.com"), domain(ns, "held", host))
    rival = ingress(api.namespace(), "rival", host)
    with no_write_fails(
        api,
        lambda name: domain(ns, name, f"{name}.example.com"),
        lambda name: ingress(ns, name, f"{name}.example.com"),
    ):
        box.install(ENFORCE, ONE, "routes.mode=disabled,singleTenant=true")
        api.create(rival, dry_run=True).stored()
        box.install(ENFORCE, ONE, "takoform.enabled=false")
        refuse(api, rival)
        api.create(domain(ns, "twin", host), dry_run=True).stored()
        box.install(ENFORCE, ONE)
        refuse(api, domain(ns, "twin", host))


def test_a_replica_that_has_lost_its_rights_asks_for_a_retry_once_its_rule_is_off(box, api, ns):
    """Helm changes the role before the webhooks, and a review can be under way in between."""
    box.install(ENFORCE, ONE, "timeoutSeconds=4")
    role_path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/claimkeeper"
    role, configuration = (api.request("GET", one).stored() for one in (role_path, VALIDATING))
    settings, write = "settings.claimkeeper.takoform.com/takoform", domain(ns, "a", "a.example.com")
    try:
        fewer = [rule for rule in role["rules"] if "namespaces" not in rule["resources"]]
        api.patch(role, {"rules": fewer}).stored()
        eventually(lambda: api.create(write, dry_run=True).code, 503)
        api.patch(configuration, {"metadata": {"annotations": {settings: "disabled"}}}).stored()
        eventually(lambda: api.create(write, dry_run=True).code, 429)
    finally:
        uninstall(box)


@pytest.mark.soak
def test_the_ca_of_an_earlier_mode_is_dropped_after_the_rollout(box, api):
    box.install(ENFORCE, ONE, *own_secret(api, unique("own"))[1])
    box.install(ENFORCE, ONE)
    eventually(lambda: {one.subject for one in trusted(api)}, issuers(box), seconds=180)


@pytest.fixture
def old(box, tmp_path):
    uninstall(box)
    yield Release(tmp_path)
    start_from(box, CURRENT)
    uninstall(box)


def test_an_upgrade_from_0_3_0_keeps_the_ca_bundle_that_its_chart_wrote(box, api, old, writes):
    _, values = own_secret(api, unique("own"))
    old.install(box, ENFORCE, ONE, "routes.strict=true", *values)
    with writes():
        upgrade(box)
        box.install(ENFORCE, ONE)
        assert_served_under(box, None)
        box.install(ENFORCE, ONE, "timeoutSeconds=11")


@pytest.mark.parametrize("mode", ["builtin", pytest.param("secret", marks=pytest.mark.soak)])
def test_an_upgrade_from_0_3_0_can_enforce_routes_at_once(box, api, old, writes, mode):
    old.install(box, ONE, "shutdownDelaySeconds=1")
    with writes():
        authority, values = values_for(api, mode)
        upgrade(box, ENFORCE, "routes.strict=true", *values)
        assert_served_under(box, authority)
        upgrade(box, "timeoutSeconds=11")


@pytest.mark.soak
def test_an_upgrade_from_0_3_0_by_helm_template_keeps_a_ca_bundle_that_has_a_second_owner(
    box, api, old, writes
):
    """Argo CD renders without the cluster and applies on the server side."""
    _, values = own_secret(api, unique("own"))

    def sync(chart, *more):
        settings = (f"--set={one}" for one in (PORTS, ENFORCE, ONE, *values, *more))
        template = ("helm", "template", "claimkeeper", chart, "-n=claimkeeper", "--skip-tests")
        text = box.run(*template, "--kube-version=1.30.0", "--set=crds.install=false", *settings)
        box.run("kubectl", "apply", "--server-side", "--field-manager=gitops", "-f=-", stdin=text)
        box.wait_until_admitting()
        return text

    # For the CRDs.
    old.install(box, ENFORCE, ONE, "routes.strict=true")
    uninstall(box)
    sync(old.chart, "routes.strict=true")
    with writes():
        for path in (VALIDATING, VALIDATING.replace("validating", "mutating")):
            stored = api.request("GET", path).stored()
            webhooks = [
                {"name": one["name"], "clientConfig": {"caBundle": one["clientConfig"]["caBundle"]}}
                for one in stored["webhooks"]
            ]
            api.apply(stored | {"metadata": {"name": "claimkeeper"}, "webhooks": webhooks}).stored()
        start_from(box, CURRENT)
        text = sync(CHART)
    box.run("kubectl", "delete", "-f=-", stdin=text)
