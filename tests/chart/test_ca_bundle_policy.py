"""What a replica's ServiceAccount may change in its webhook configurations. All are dry runs."""

import pytest

from tests.support.api import Api, eventually
from tests.support.reviews import VALIDATING

pytestmark = pytest.mark.core

REPLICA = "system:serviceaccount:claimkeeper:claimkeeper"
MUTATING = VALIDATING.replace("validating", "mutating")
DENIED = "may change caBundle alone"
OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "0"}
EXTRA = {
    "name": "more.example.com",
    "admissionReviewVersions": ["v1"],
    "sideEffects": "None",
    "clientConfig": {"service": {"namespace": "claimkeeper", "name": "claimkeeper"}},
}


def put(path, value):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


BUNDLE = put("/webhooks/0/clientConfig/caBundle", "Cg==")
OF_BOTH = [
    put("/webhooks/0/name", "renamed.example.com"),
    put("/webhooks/0/rules/0/resources", ["secrets"]),
    put("/webhooks/0/rules/0/operations/-", "DELETE"),
    remove("/webhooks/0/rules"),
    put("/webhooks/0/failurePolicy", "Ignore"),
    put("/webhooks/0/matchPolicy", "Exact"),
    put("/webhooks/0/timeoutSeconds", 1),
    put("/webhooks/0/admissionReviewVersions/-", "v1beta1"),
    put("/webhooks/0/namespaceSelector", {"matchLabels": {"a": "b"}}),
    put("/webhooks/0/objectSelector", {"matchLabels": {"a": "b"}}),
    put("/webhooks/0/matchConditions/0/expression", "false"),
    remove("/webhooks/0/matchConditions"),
    put("/webhooks/0/clientConfig/service/name", "other"),
    put("/webhooks/0/clientConfig/service/namespace", "other"),
    put("/webhooks/0/clientConfig/service/path", "/other"),
    remove("/webhooks/0/clientConfig/service/path"),
    put("/webhooks/0/clientConfig/service/port", 1),
    put("/webhooks/0/clientConfig", {"url": "https://localhost/"}),
    put("/webhooks/-", EXTRA),
    remove("/webhooks/0"),
    remove("/webhooks"),
    put("/metadata/labels/a", "b"),
    remove("/metadata/labels"),
    put("/metadata/annotations/cert-manager.io~1inject-ca-from", "other/other"),
    remove("/metadata/annotations/admissions.enforcer~1disabled"),
    put("/metadata/finalizers", ["example.com/hold"]),
    put("/metadata/ownerReferences", [OWNER]),
    put("/metadata/generateName", "a"),
]
EDITS = {
    MUTATING: [*OF_BOTH, put("/webhooks/0/reinvocationPolicy", "Never")],
    VALIDATING: [
        *OF_BOTH,
        put("/webhooks/0/sideEffects", "None"),
        put("/webhooks/7/failurePolicy", "Ignore"),
        {"op": "move", "from": "/webhooks/0", "path": "/webhooks/-"},
    ],
}


def patch(api, path, *changes):
    return api.request("PATCH", f"{path}?dryRun=All", changes, "application/json-patch+json")


@pytest.fixture(scope="module")
def replica(box):
    with Api(box.environment(), REPLICA) as replica:
        eventually(lambda: DENIED in patch(replica, VALIDATING, remove("/webhooks")).message)
        yield replica


@pytest.mark.parametrize("path", EDITS, ids=["mutating", "validating"])
def test_a_replica_may_change_ca_bundle_alone_and_an_administrator_anything(api, replica, path):
    patch(replica, path, BUNDLE).stored()
    patch(replica, path, remove(BUNDLE["path"])).stored()
    for edit in EDITS[path]:
        patch(api, path, edit).stored()
        for changes in ([edit], [BUNDLE, edit]):
            reply = patch(replica, path, *changes)
            assert (reply.code, DENIED in reply.message) == (403, True), (changes, reply.message)


def test_a_replica_can_neither_make_a_configuration_nor_touch_the_policy(api, replica):
    body = api.request("GET", MUTATING).stored()
    assert replica.apply(body | {"metadata": {"name": "other"}}, dry_run=True).code == 403
    for kind in ("validatingadmissionpolicies", "validatingadmissionpolicybindings"):
        path = f"/apis/admissionregistration.k8s.io/v1/{kind}/claimkeeper-ca-bundle"
        assert api.request("GET", path).ok
        assert patch(replica, path, put("/metadata/labels/a", "b")).code == 403
        assert replica.request("DELETE", f"{path}?dryRun=All").code == 403
