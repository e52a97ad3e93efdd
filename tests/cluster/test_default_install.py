"""What an install with no values enforces of the route rule."""

from claimkeeper.webhook.bodies import MAX_BODY_BYTES, TOO_LARGE
from tests.support.api import at_once, retried
from tests.support.hostname_claims import cause_in, claim, refused_for
from tests.support.reviews import VALIDATING, ca_bundle, post, review_of
from tests.support.routes import admit, ingress, new_hostname, taken


def test_a_rivals_route_is_stored_with_a_warning_and_a_rivals_claim_is_refused(api):
    shop, rival, host = api.namespace(), api.namespace(), new_hostname()
    admit(api, ingress(shop, "web", host))
    assert refused_for(api, claim(rival, "seize", host)) == "taken"
    reply = api.create(stored := ingress(rival, "web", host))
    assert taken(host) in "".join(reply.warnings)
    api.delete(stored).stored()


def test_of_racing_claims_one_is_stored(api):
    namespaces = [api.namespace() for _ in range(6)]
    for race in range(10):
        host = new_hostname()
        writes = [claim(ns, f"r{race}", host) for ns in namespaces]
        replies = at_once(lambda write: retried(lambda: api.create(write)), writes)
        assert [cause_in(one.refusal()) for one in replies if not one.ok] == ["claimed"] * 5
        assert [api.get(write) is not None for write in writes] == [one.ok for one in replies]


def test_a_route_that_is_too_large_to_read_is_not_admitted(box, api, ns):
    configuration = api.request("GET", VALIDATING).stored()
    (webhook,) = (w for w in configuration["webhooks"] if w["name"].startswith("validate-ingress."))
    path = webhook["clientConfig"]["service"]["path"]
    large = ingress(ns, "large", new_hostname())
    large["spec"]["padding"] = "x" * MAX_BODY_BYTES
    reply = post(box.node.replicas[0], ca_bundle(api), path, review_of(large))
    assert path.startswith("/warn/")
    assert reply.json()["response"]["status"]["message"].endswith(TOO_LARGE)
