"""What an administrator does to the built-in CA's Secret."""

from base64 import b64encode

from tests.support.api import eventually
from tests.support.objects import domain
from tests.support.races import LIGHT, under_load
from tests.support.replicas import metric
from tests.support.reviews import CA_SECRET, ca_bundle, post, served


def test_emptying_the_ca_secret_replaces_the_ca_without_failing_a_request(box, api):
    old = served(box)[0].issuer
    with under_load(api, LIGHT) as load:
        api.patch(CA_SECRET, {"data": None}).stored()
        eventually(lambda: old not in {leaf.issuer for leaf in served(box)})
    assert load.failures == []
    for pod in box.node.replicas:
        assert post(pod, ca_bundle(api), "/", b"").status == 404


def test_a_damaged_ca_secret_is_left_alone_and_serving_goes_on(box, api, ns):
    pod, damage = box.node.replicas[0], {"ca-damaged.pem": b64encode(b"not PEM").decode()}
    failures = metric(pod, "claimkeeper_certificate_failures_total")
    api.patch(CA_SECRET, {"data": damage}).stored()
    try:
        eventually(lambda: metric(pod, "claimkeeper_certificate_failures_total") > failures)
        api.store(domain(ns, "a", "a.example.com"))
        assert damage.items() <= api.get(CA_SECRET)["data"].items()
    finally:
        api.patch(CA_SECRET, {"data": dict.fromkeys(damage)}).stored()
