"""Talking to one replica directly, as the API server does."""

import json
import ssl
import uuid
from base64 import b64decode

import urllib3
from cryptography import x509

SERVER_NAME = "claimkeeper.claimkeeper.svc"
CA_SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"namespace": "claimkeeper", "name": "claimkeeper-ca"},
}
VALIDATING = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/claimkeeper"


def ca_bundle(api):
    webhook = api.request("GET", VALIDATING).stored()["webhooks"][0]
    return b64decode(webhook["clientConfig"].get("caBundle", "")).decode()


def review_of(manifest, old=None, **overrides):
    group, _, version = manifest["apiVersion"].rpartition("/")
    request = {
        "uid": str(uuid.uuid4()),
        "resource": {
            "group": group,
            "version": version,
            "resource": f"{manifest['kind'].lower()}s",
        },
        "operation": "UPDATE" if old else "CREATE",
        "namespace": manifest["metadata"].get("namespace", manifest["metadata"]["name"]),
        "userInfo": {"username": "tests"},
        "object": manifest | {"metadata": {"uid": str(uuid.uuid4())} | manifest["metadata"]},
        "oldObject": old,
    }
    return {
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": request | overrides,
    }


def post(pod, trust, path, body, method="POST", client_files=None, source=None, **options):
    """`body` is a review, or bytes. `source` is the loopback address to connect from."""
    context = ssl.create_default_context(cadata=trust)
    if client_files:
        context.load_cert_chain(*client_files)
    with urllib3.HTTPSConnectionPool(
        pod.address,
        pod.port("webhook"),
        ssl_context=context,
        server_hostname=SERVER_NAME,
        retries=False,
        source_address=source and (source, 0),
    ) as pool:
        data = json.dumps(body) if isinstance(body, dict) else body
        return pool.request(method, path, body=data, timeout=40, **options)


def served_certificate(pod):
    return ssl.get_server_certificate((pod.address, pod.port("webhook")), timeout=10)


def served(box):
    pems = (served_certificate(pod).encode() for pod in box.node.replicas)
    return [x509.load_pem_x509_certificate(pem) for pem in pems]
