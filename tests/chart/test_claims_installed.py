"""The two kinds of claim as the route rule brings them. No replica runs."""

import pytest
import yaml
from pydantic import ValidationError

from claimkeeper.rules.routes.claims import CLAIM_GROUP
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.specs import CLAIM_SPECS
from tests.chart.test_access import READ, REPLICA, WRITE, verbs
from tests.support.api import eventually

pytestmark = pytest.mark.core

OWN, CLUSTER = "HostnameClaim", "ClusterHostnameClaim"
both_kinds = pytest.mark.parametrize("kind", [OWN, CLUSTER])
DOWN = ("replicas=0", "takoform.enabled=false", "routes.mode=enforce")
CONFIGURATION = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/claimkeeper"
ROOT = f"/apis/{CLAIM_GROUP}/v1beta1"
PATHS = {
    OWN: f"{ROOT}/namespaces/kube-system/hostnameclaims",
    CLUSTER: f"{ROOT}/clusterhostnameclaims",
}


def create(api, kind, spec, name="new", query="?dryRun=All&fieldValidation=Strict"):
    body = {"apiVersion": f"{CLAIM_GROUP}/v1beta1", "kind": kind, "metadata": {"name": name}}
    return api.request("POST", PATHS[kind] + query, body | {"spec": spec})


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    """A claim of each kind is stored while the webhooks are away."""
    with start_sandbox() as (box, api):
        box.install(*DOWN, wait=False)
        configuration = api.request("GET", CONFIGURATION).stored()
        api.delete(configuration).stored()
        for kind in PATHS:
            spec = {"hostnames": ["a.test"], "contact": "#oncall"}
            eventually(lambda kind=kind, spec=spec: create(api, kind, spec, "stored", "").ok)
        del configuration["metadata"]["resourceVersion"]
        api.store(configuration)
        eventually(lambda: create(api, OWN, {"hostnames": ["a.test"]}).code, 500)
        yield box, api


def selecting(**selector):
    return {"sharedWith": {"namespaceSelector": selector}}


def term(operator="In", key="team", **more):
    return {"key": key, "operator": operator, **more}


def many(count, longest=8):
    return [f"n{number}".ljust(longest, "x") for number in range(count)]


LONGEST_KEY = f"{'a' * 253}/{'b' * 63}"
FULLEST = {
    "namespaces": many(64, 63),
    "namespaceSelector": {
        "matchLabels": {f"{'a' * 253}/{name}": name for name in many(16, 63)},
        "matchExpressions": [term(key=LONGEST_KEY, values=many(32, 63))] * 16,
    },
}
LEGAL = [
    {},
    {"hostnames": ["localhost", "xn--bcher-kva.example", "a." * 126 + "a"]},
    {"sharedWith": {}, "openTo": {"namespaceSelector": {}}},
    {"sharedWith": None, "openTo": {"namespaces": None, "namespaceSelector": None}},
    selecting(matchLabels={"a.io/B_c": ""}, matchExpressions=[term("Exists", values=[])]),
    {
        "hostnames": [f"*.{name}" for name in many(64, 251)],
        "sharedWith": FULLEST,
        "openTo": FULLEST,
        "contact": "é" * 256,
    },
]
# With what both the model and the API server say.
ILLEGAL = [
    *(
        ({"hostnames": [name]}, "in lower-case ASCII and without a root dot")
        for name in ("A.test", "a.test.", "a.*.test", "*a.test", "*.", "é.test", "a.test\n", "")
    ),
    ({"hostnames": ["a" * 254]}, "253"),
    ({"hostnames": []}, "at least 1"),
    ({"hostnames": many(65)}, "at most 64"),
    ({"hostnames": ["a.test"], "openTo": {}}, "add one to hostnames, or use sharedWith"),
    ({"contact": "a" * 257}, "256"),
    ({"sharedWith": {"namespaces": ["a.b"]}}, "write a namespace's name"),
    ({"openTo": {"namespaces": many(65)}}, "at most 64"),
    (selecting(matchLabels={"a b": "c"}), "write a label key"),
    (selecting(matchLabels={f"a{LONGEST_KEY}": "c"}), "matchLabels"),
    (selecting(matchLabels={"a": "b c"}), "write letters, digits"),
    (selecting(matchLabels=dict.fromkeys(many(17), "a")), "at most 16"),
    (selecting(matchExpressions=[term("Exists")] * 17), "at most 16"),
    (selecting(matchExpressions=[term(values=many(33))]), "at most 32"),
    (selecting(matchExpressions=[term(values=["-"])]), "should match"),
    (selecting(matchExpressions=[term("Exists", key="")]), "write a label key"),
    (selecting(matchExpressions=[term("Equals", values=["a"])]), "DoesNotExist"),
    (selecting(matchExpressions=[term("NotIn")]), "give values with the operators In"),
    (selecting(matchExpressions=[term("Exists", values=["a"])]), "and none with Exists"),
]


def assert_legal(api, kind, spec):
    """What passes the schema goes on to the webhook, from an exempt namespace too."""
    CLAIM_SPECS[kind].model_validate(spec)
    assert 'failed calling webhook "validate-claim.' in create(api, kind, spec).message, spec


def assert_illegal(api, kind, spec, cause):
    with pytest.raises(ValidationError, match=cause):
        CLAIM_SPECS[kind].model_validate(spec)
    reply = create(api, kind, spec)
    assert reply.code in (400, 422), spec
    assert cause in reply.message


@both_kinds
def test_model_and_server_take_and_refuse_the_same_claims(cluster, kind):
    _, api = cluster
    for change in LEGAL:
        assert_legal(api, kind, {"hostnames": ["*.a.test"]} | change)
    for change, cause in ILLEGAL:
        assert_illegal(api, kind, {"hostnames": ["*.a.test"]} | change, cause)


@both_kinds
def test_an_unknown_key_of_a_selector_is_left_for_the_webhook_to_refuse(cluster, kind):
    """The API server would drop it for a lax client, and the selector would select everyone."""
    spec = {"hostnames": ["*.a.test"]} | selecting(team="shop")
    with pytest.raises(ValidationError, match=r"namespaceSelector\.team"):
        CLAIM_SPECS[kind].model_validate(spec)
    assert 'failed calling webhook "validate-claim.' in create(cluster[1], kind, spec).message


def test_only_an_administrator_claims_every_name(cluster):
    _, api = cluster
    spec = {"hostnames": ["*"], "openTo": {"namespaces": ["shop"]}}
    assert_legal(api, CLUSTER, spec)
    assert_illegal(api, OWN, spec, "only a ClusterHostnameClaim can have")


@both_kinds
def test_only_a_change_of_the_spec_depends_on_claimkeeper(cluster, kind):
    _, api = cluster

    def patch(change, suffix=""):
        path = f"{PATHS[kind]}/stored{suffix}?dryRun=All"
        return api.request("PATCH", path, change, "application/merge-patch+json")

    assert "validate-claim" in patch({"spec": {"contact": "other"}}).message
    labelled = patch({"metadata": {"labels": {"a": "b"}}}).stored()
    assert labelled["status"] == {"observedGeneration": -1}
    status = {"observedGeneration": 1, "conflictingRoutes": 0}
    assert patch({"status": status}, "/status").stored()["status"] == status
    api.request("DELETE", f"{PATHS[kind]}/stored?dryRun=All").stored()


@pytest.mark.parametrize("short", ["hclaim", "chclaim"])
def test_kubectl_shows_and_explains_a_claim(cluster, short):
    box, api = cluster
    table = box.run("kubectl", "get", short, "-n=kube-system", "-o=wide").split()
    assert table[:7] == ["NAME", "HOSTNAMES", "READY", "REASON", "CONFLICTS", "CONTACT", "AGE"]
    assert table[7:10] == ["stored", '["a.test"]', "#oncall"]

    def explained():
        return " ".join(api.run("kubectl", "explain", f"{short}.spec").stdout.split())

    eventually(lambda: "At most 64. openTo <Object> Who may take unused names" in explained())


@pytest.mark.parametrize(
    ("role", "expected"), [("view", READ), ("edit", READ | WRITE), ("admin", READ | WRITE)]
)
def test_a_stock_role_covers_hostname_claims_and_no_more(cluster, role, expected):
    box, api = cluster
    bind = ("kubectl", "create", "clusterrolebinding", f"test-{role}", f"--clusterrole={role}")
    box.run(*bind, f"--user={role}")
    eventually(lambda: verbs(api, role, CLAIM_GROUP, "hostnameclaims", "default"), expected)
    for other in ("hostnameclaims/status", "clusterhostnameclaims", "clusterhostnameclaims/status"):
        assert verbs(api, role, CLAIM_GROUP, other) == set()


def test_a_replica_reads_all_that_a_verdict_needs_and_writes_only_status(cluster):
    _, api = cluster
    assert verbs(api, REPLICA, "", "namespaces") == READ
    for source in RouteRule().sources.values():
        assert verbs(api, REPLICA, source.group, source.plural) == READ
        patches = {"patch"} if source.group == CLAIM_GROUP else set()
        assert verbs(api, REPLICA, source.group, f"{source.plural}/status") == patches
        crd = ("apiextensions.k8s.io", "customresourcedefinitions")
        rights = verbs(api, REPLICA, *crd, name=f"{source.plural}.{source.group}")
        assert rights == (set() if source.kind in ("Ingress", "Service") else {"get"})


def test_the_rights_of_helm_test_reach_no_real_name(cluster):
    box, api = cluster
    hooks = yaml.safe_load_all(box.run("helm", "get", "hooks", "claimkeeper", "-n=claimkeeper"))
    rights = [one for one in hooks if one and one["kind"] != "Pod"]

    def attempt(*command, **options):
        return api.run("kubectl", f"--as={REPLICA}-conformance", *command, **options).stderr

    def claim(name, *hostnames):
        body = {"apiVersion": f"{CLAIM_GROUP}/v1beta1", "kind": CLUSTER, "metadata": {"name": name}}
        return attempt("create", "-f=-", stdin=body | {"spec": {"hostnames": hostnames}})

    api.store(*rights)
    try:
        eventually(lambda: "writes only to" in claim("other", "a.invalid"))
        assert "under .invalid" in claim("claimkeeper-conformance-1", "a.invalid", "*")
        assert "failed calling webhook" in claim("claimkeeper-conformance-1", "*.a.invalid")
        for short in ("hclaim", "chclaim"):
            assert "writes only to" in attempt("delete", short, "stored", "-n=kube-system")
    finally:
        for one in rights:
            api.delete(one).stored()


def test_claims_outlast_the_release(cluster):
    """Last in this file, since it takes the release away."""
    box, api = cluster
    box.run("helm", "uninstall", "claimkeeper", "-n=claimkeeper")
    for path in PATHS.values():
        assert api.request("GET", f"{path}/stored").ok
