"""The second promise: everything that a release has stored opens whole, in a running replica.

The formats are spelled out here, apart from the code that reads them.
"""

import json
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support import objects
from tests.support.api import at_once, eventually
from tests.support.hostname_claims import claim, refused_for
from tests.support.releases import Release, upgrade
from tests.support.replicas import LEASES, LEDGER
from tests.support.routes import admit, ingress, route_ledgers

SECRET = {"apiVersion": "v1", "kind": "Secret"} | {
    "metadata": {"namespace": "claimkeeper", "name": "claimkeeper-ca"}
}
AUDIENCE = {
    "namespaces": ["web"],
    "namespaceSelector": {
        "matchLabels": {"team": "shop"},
        "matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}],
    },
}
TERMS = {"sharedWith": AUDIENCE, "openTo": AUDIENCE, "contact": "#oncall"}
JUDGED = [
    objects.domain("web", "site", "site.example.com"),
    objects.consumer("web", "orders", "orders", "parked"),
    claim("", "zone", "*.zone.example", **TERMS),
    claim("web", "team", "*.team.zone.example", **TERMS),
    # A selector that can no longer be written, and that selects every namespace.
    claim("", "open", "*.open.example", openTo={"namespaceSelector": {"matchLabels": {}}}),
]
OBJECTS = [
    objects.worker("web"),
    objects.queue("web", "orders"),
    objects.queue("web", "parked"),
    *JUDGED,
]

# Each has one write pending, for a name that no stored object has.
FORMAT_1 = {
    "name": "ledger-hostnames-822b33ad87c148a0a20a5ba7cd5ebcaa",
    "labels": {LEDGER: "pending"},
    "annotations": {
        LEDGER: '{"format":1,"kind":"WorkerCustomDomain","scope":"acme","watermark":77,"pending":['
        '{"nonce":"00ff","role":"claim","uid":"u1","namespace":"web","name":"shop","base":0,'
        '"claim":"shop.example.com","deadLetter":null}]}'
    },
}
# Its name ends in the fingerprint of the default values, and it adds www.example.com.
FORMAT_2 = {
    "name": "ledger-routes-047719a64a6b",
    "annotations": {
        LEDGER: '{"format":2,"watermarks":{"Ingress":77,"TLSRoute":0},"pending":['
        '{"nonce":"00ff","kind":"Ingress","uid":"u1","namespace":"web","name":"shop","base":0,'
        '"adds":"gPwPuSZt"}]}'
    },
}


def new_ca():
    """The PEM of its certificate and of its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=stored")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + 364 * day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM), private


def read_ledger(api, lease):
    stored = api.request("GET", f"{LEASES}/{lease['name']}").stored()
    return stored, json.loads(stored["metadata"]["annotations"][LEDGER])


def test_a_replica_opens_stored_objects_both_ledgers_and_the_ca(start_sandbox, tmp_path):
    with start_sandbox() as (box, api):
        # The released CRDs, with webhooks that fail open and no replica to write anything.
        down = "replicas=0,mode=warn,routes.mode=warn,routes.strict=true"
        Release(tmp_path).install(box, down, wait=False)
        api.store(*(objects.namespace(name, "acme") for name in ("web", "rival")))
        stored = api.store(*OBJECTS)
        certificate, key = new_ca()
        data = {"ca-20250101T000000Z.pem": b64encode(certificate + key).decode()}
        api.patch(SECRET, {"data": data}).stored()
        # Short, since a write that meets a pending one waits for as long as it may.
        upgrade(box, "replicas=1,mode=enforce,routes.mode=enforce,timeoutSeconds=3")

        # The API server has had answers, under a certificate that this CA signed.
        assert api.get(SECRET)["data"] == data
        path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/claimkeeper"
        webhooks = api.request("GET", path).stored()["webhooks"]
        assert {b64decode(one["clientConfig"]["caBundle"]) for one in webhooks} == {certificate}

        for body in JUDGED:
            eventually(lambda body=body: api.condition(body).get("status"), "True")
        for before in stored:
            after = api.get(before)
            assert (after["spec"], after["metadata"]["generation"]) == (before["spec"], 1)
        assert "web/site" in api.create(objects.domain("rival", "a", "site.example.com")).refusal()
        assert refused_for(api, ingress("rival", "a", "a.team.zone.example")) == "claimed"
        admit(api, ingress("web", "own", "a.team.zone.example"))
        admit(api, ingress("rival", "open", "a.open.example"))

        # A pending entry expires after a minute, so the ledgers come last. This release has a route
        # ledger of its own, which it makes from 0.3.0's.
        (successor,) = route_ledgers(api)
        for lease in (FORMAT_1, FORMAT_2):
            metadata = lease | {"namespace": "claimkeeper"}
            body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}
            api.request("DELETE", f"{LEASES}/{lease['name']}")
            api.store(body)
        api.request("DELETE", f"{LEASES}/{successor}").stored()
        rivals = [
            objects.domain("rival", "b", "shop.example.com"),
            ingress("rival", "b", "www.example.com"),
        ]
        assert [reply.code for reply in at_once(api.create, rivals)] == [429, 429]
        assert [api.get(one) for one in rivals] == [None, None]

        # A free name goes through the same ledger, which keeps its format and the other entry.
        free = objects.domain("rival", "c", "c.example.com"), ingress("rival", "c", "c.example.com")
        leases = FORMAT_1, FORMAT_2 | {"name": successor}
        for lease, write in zip(leases, free, strict=True):
            given = json.loads(lease["annotations"][LEDGER])
            before, _ = read_ledger(api, lease)
            admit(api, write)
            after, content = read_ledger(api, lease)
            assert after["metadata"]["resourceVersion"] != before["metadata"]["resourceVersion"]
            assert (content["format"], content.keys()) == (given["format"], given.keys())
            assert given["pending"][0] in content["pending"]
