import json
from datetime import UTC, datetime

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from claimkeeper.webhook.authority import Pair, new_authority, new_leaf
from claimkeeper.webhook.tls import pem_of
from tests.support.api import eventually
from tests.support.certificates import DAY, key_of, tls_secret
from tests.support.objects import domain, unique
from tests.support.races import LIGHT, under_load
from tests.support.replicas import metric
from tests.support.reviews import CA_SECRET, SERVER_NAME, ca_bundle, post, review_of, served


def test_leaves_and_the_ca_are_renewed_without_failing_a_request(start_sandbox):
    with start_sandbox() as (box, api):
        box.install("tls.builtin.caLifetimeSeconds=60", "tls.builtin.leafLifetimeSeconds=15")
        (first,) = x509.load_pem_x509_certificates(ca_bundle(api).encode())
        pids, seen = [pod.process.pid for pod in box.node.replicas], set()

        def first_ca_is_gone():
            bundle = x509.load_pem_x509_certificates(ca_bundle(api).encode())
            leaves = served(box)
            # Open connections would hide a leaf that the API server cannot verify.
            assert {leaf.issuer for leaf in leaves} <= {ca.subject for ca in bundle}
            assert all(leaf.not_valid_after_utc > datetime.now(UTC) for leaf in leaves)
            seen.update(leaves)
            return first not in bundle

        with under_load(api, LIGHT) as load:
            eventually(first_ca_is_gone, seconds=90)
        assert load.failures == []
        assert len({leaf for leaf in seen if leaf.issuer == first.subject}) > 2
        assert first.subject not in {leaf.issuer for leaf in served(box)}
        assert len(api.get(CA_SECRET)["data"]) == 1
        assert [pod.process.pid for pod in box.node.replicas] == pids


def test_an_existing_secret_is_followed_and_a_bad_pair_leaves_the_last_good_one(
    start_sandbox, tmp_path
):
    now = datetime.now(UTC)
    authority = new_authority(now, 30 * DAY)
    first, second = (new_leaf(authority, SERVER_NAME, now, n * DAY) for n in (1, 2))
    expired = new_leaf(authority, SERVER_NAME, now - 2 * DAY, DAY)
    misnamed = new_leaf(authority, "other.example.com", now, DAY)
    stranger = new_leaf(new_authority(now, 30 * DAY), SERVER_NAME, now, DAY)
    with start_sandbox() as (box, api):
        api.apply(tls_secret("own", pem_of(first.certificate), key_of(first))).stored()
        bundle = pem_of(authority.certificate).decode()
        box.install("tls.mode=secret", "tls.secret.name=own", f"tls.secret.caBundle={bundle}")
        pod, ns = box.node.replicas[0], api.namespace(unique("tenant"))
        pid = pod.process.pid

        with under_load(api, LIGHT) as load:
            for certificate, key, complaint in (
                (b"not PEM", key_of(second), "PEM"),
                (pem_of(stranger.certificate), key_of(stranger), "add its CA to tls.secret"),
                (pem_of(second.certificate), key_of(first), "KEY_VALUES_MISMATCH"),
                (pem_of(expired.certificate), key_of(expired), "renew it"),
                (pem_of(misnamed.certificate), key_of(misnamed), f"not for {SERVER_NAME}"),
            ):
                logged = len(pod.log.read_text())
                api.apply(tls_secret("own", certificate, key)).stored()
                eventually(lambda text=complaint, start=logged: text in pod.log.read_text()[start:])
                assert served(box) == [first.certificate] * 2
            api.apply(tls_secret("own", pem_of(second.certificate), key_of(second))).stored()
            eventually(lambda: served(box), [second.certificate] * 2)
        assert load.failures == []
        api.store(domain(ns, "a", "a.example.com"))
        expiry = metric(pod, "claimkeeper_certificate_expiry_timestamp_seconds")
        assert (expiry, pod.process.pid) == (second.expires.timestamp(), pid)


def client_files(folder, authority, common_name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={common_name}")
    builder = x509.CertificateBuilder(
        authority.certificate.subject, name, key.public_key(), x509.random_serial_number()
    )
    builder = builder.not_valid_before(now - DAY).not_valid_after(now + DAY)
    file = folder / f"{unique('client')}.pem"
    file.write_bytes(Pair(builder.sign(authority.key, hashes.SHA256()), key).to_pem())
    return str(file), str(file)


def test_with_client_auth_only_the_api_server_gets_an_answer(start_sandbox, tmp_path):
    authority, other = (new_authority(datetime.now(UTC), DAY) for _ in range(2))
    files = client_files(tmp_path, authority, "kube-apiserver")
    user = {
        "name": SERVER_NAME + ":28443",
        "user": {"client-certificate": files[0], "client-key": files[1]},
    }
    (credentials := tmp_path / "credentials.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "users": [user]})
    )
    version = "apiserver.config.k8s.io/v1"
    configuration = {
        "apiVersion": version,
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": str(credentials),
    }
    plugins = [
        {"name": f"{kind}AdmissionWebhook", "configuration": configuration}
        for kind in ("Mutating", "Validating")
    ]
    (admission := tmp_path / "admission.json").write_text(
        json.dumps({"apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins})
    )
    with start_sandbox(api_server_flags=[f"--admission-control-config-file={admission}"]) as (
        box,
        api,
    ):
        metadata = {"namespace": "claimkeeper", "name": "client-ca"}
        data = {"ca.crt": pem_of(authority.certificate).decode()}
        api.store({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        box.install(
            "replicas=1",
            "tls.clientAuth.caConfigMap=client-ca",
            "tls.clientAuth.names={kube-apiserver}",
        )
        ns = api.namespace(unique("tenant"))
        api.store(domain(ns, "a", "a.example.com"))

        def send(files):
            review = review_of(domain(ns, "b", "a.example.com"))
            return post(
                box.node.replicas[0], ca_bundle(api), "/validate-domain", review, client_files=files
            )

        assert f"{ns}/a" in send(files).json()["response"]["status"]["message"]
        assert send(client_files(tmp_path, authority, "someone-else")).status == 403
        for unwelcome in (None, client_files(tmp_path, other, "kube-apiserver")):
            with pytest.raises(urllib3.exceptions.HTTPError):
                send(unwelcome)
