"""What a replica does with requests that no API server would send."""

import json

import pytest

from tests.support.api import eventually, in_parallel, plural_of
from tests.support.hostname_claims import claim
from tests.support.objects import TENANT_LABEL, consumer, domain, namespace, unique
from tests.support.replicas import LEDGER, ledger, log_records, metric, samples
from tests.support.reviews import VALIDATING, ca_bundle, post, review_of
from tests.support.routes import ingress, new_hostname, pending_routes


@pytest.fixture
def send(box, api):
    trust = ca_bundle(api)
    return lambda *args, **options: post(box.node.replicas[0], trust, *args, **options)


def with_metadata(ns, **metadata):
    manifest = domain(ns, "a", "a.example.com")
    return review_of(manifest | {"metadata": manifest["metadata"] | metadata})


def valid(ns, **overrides):
    return review_of(domain(ns, "a", "a.example.com"), **overrides)


MALFORMED = {
    "empty": lambda ns: b"",
    "not JSON": lambda ns: b"{",
    "not UTF-8": lambda ns: b'{"a": "\xff"}',
    "a list": lambda ns: b"[]",
    "deeply nested": lambda ns: b"[" * 200_000 + b"]" * 200_000,
    "no request": lambda ns: {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"},
    "another version": lambda ns: valid(ns) | {"apiVersion": "admission.k8s.io/v1beta1"},
    "no object": lambda ns: valid(ns, object=None),
    "a delete": lambda ns: valid(ns, operation="DELETE"),
    "an update of nothing": lambda ns: valid(ns, operation="UPDATE"),
    "another resource": lambda ns: review_of(consumer(ns, "a", "a")),
    "a path as namespace": lambda ns: valid(ns, namespace="../secrets"),
    "a path as name": lambda ns: with_metadata(ns, name="a/../b"),
    "a long uid": lambda ns: with_metadata(ns, uid="u" * 65),
    "labels of the wrong type": lambda ns: with_metadata(ns, labels={"a": 1}),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_review_gets_a_400_and_the_server_carries_on(api, ns, tenant, send, case):
    reply = send("/validate-domain", MALFORMED[case](ns))
    assert reply.status == 400
    assert reply.data.startswith(b"not a valid AdmissionReview: ")
    assert ledger(api, tenant) is None
    assert send("/validate-domain", valid(ns, dryRun=True)).json()["response"]["allowed"]


def test_a_review_may_have_eight_mebibytes_and_no_more(ns, send):
    def padded(size):
        return json.dumps(valid(ns, dryRun=True)).encode().ljust(size)

    assert send("/validate-domain", padded(8 * 2**20)).json()["response"]["allowed"]
    for body, options in (padded(8 * 2**20 + 1), {}), (iter([padded(2**25)]), {"chunked": True}):
        status = send("/validate-domain", body, **options).json()["response"]["status"]
        assert (status["code"], "at most 8 MiB" in status["message"]) == (400, True)
    warned = send("/warn/validate-domain", padded(8 * 2**20 + 1)).json()["response"]
    assert (warned["allowed"], "at most 8 MiB" in warned["warnings"][0]) == (True, True)
    assert send("/validate-domain", b" " * (8 * 2**20 + 1)).status == 413
    assert send("/validate-domain", b"", headers={"Content-Length": str(2**30)}).status == 413


def test_a_review_may_have_a_million_maps_and_lists_and_any_brackets_in_its_strings(ns, send):
    def response(extra):
        return send("/validate-domain", valid(ns, dryRun=True, extra=extra)).json()["response"]

    assert response([[]] * 999_000)["allowed"]
    assert response(['\\"[{' * 600_000])["allowed"]
    assert "1,000,000 maps and lists" in response([[]] * 1_000_000)["status"]["message"]


def test_a_very_deep_object_is_judged_under_warn_too(api, ns, send):
    api.store(domain(ns, "holder", "a.example.com"))
    deep = '{"f:a":' * 9_990 + "{}" + "}" * 9_990
    text = json.dumps(with_metadata(ns, managedFields=[{"fieldsV1": "deep"}]))
    response = send("/warn/validate-domain", text.replace('"deep"', deep)).json()["response"]
    assert (response["allowed"], f"{ns}/holder" in response["warnings"][0]) == (True, True)


def test_the_tenant_label_is_patched_without_harm_to_the_others(api, ns, tenant):
    others = {"a": "1", "b": "2", "c": "3"}
    for number, labels in enumerate(({}, others, {TENANT_LABEL: "wrong"} | others)):
        manifest = domain(ns, f"d{number}", f"D{number}.example.com", labels=labels)
        assert api.create(manifest).stored()["metadata"]["labels"] == labels | {
            TENANT_LABEL: tenant
        }


@pytest.mark.parametrize("path", ["/", "/unknown", "/validate-domain/more", "/no-handler"])
def test_an_unknown_path_admits_nothing(ns, send, path):
    assert send(path, valid(ns)).status == 404


@pytest.mark.parametrize(
    ("spec", "said"),
    [({"hostname": "A.example.com."}, 'write "a.example.com"'), ({"worker": 5}, '"worker"')],
)
def test_validation_does_not_rely_on_mutation_or_on_the_schema(ns, send, spec, said):
    manifest = domain(ns, "a", "a.example.com")
    manifest["spec"] |= spec
    status = send("/validate-domain", review_of(manifest)).json()["response"]["status"]
    assert (status["code"], status["reason"]) == (400, "BadRequest")
    assert said in status["message"]


def test_a_review_for_a_namespace_that_does_not_exist_makes_no_ledger(api, send):
    nowhere, tenant = unique("nowhere"), unique("tenant")
    response = send("/validate-consumer", review_of(consumer(nowhere, "a", "a"))).json()["response"]
    assert "does not exist" in response["status"]["message"]
    old = namespace(nowhere, unique("tenant"))
    old["metadata"]["resourceVersion"] = "1"
    response = send("/validate-namespace", review_of(namespace(nowhere, tenant), old)).json()[
        "response"
    ]
    assert not response["allowed"]
    assert (ledger(api, nowhere), ledger(api, tenant)) == (None, None)


def move_of(old, tenant):
    return review_of(old | {"metadata": old["metadata"] | {"labels": {TENANT_LABEL: tenant}}}, old)


@pytest.mark.parametrize(
    ("untrue", "allowed"),
    [
        ({"resourceVersion": "1"}, True),
        ({"resourceVersion": "9" * 15}, False),
        ({"uid": "another"}, False),
        ({"labels": {TENANT_LABEL: "invented"}}, False),
    ],
)
def test_a_move_of_anything_but_the_stored_namespace_reserves_nothing(
    api, ns, tenant, send, untrue, allowed
):
    old, joined = api.get(namespace(ns)), unique("tenant")
    old["metadata"] |= untrue
    response = send("/validate-namespace", move_of(old, joined)).json()["response"]
    assert response["allowed"] == allowed
    assert [ledger(api, scope) for scope in (tenant, joined, "invented")] == [None] * 3


@pytest.mark.parametrize("kind", ["Ingress", "HostnameClaim"])
def test_a_route_or_a_claim_in_a_namespace_that_does_not_exist_reserves_nothing(
    api, ns, send, kind
):
    webhook = "validate-ingress" if kind == "Ingress" else "validate-claim"
    webhooks = api.request("GET", VALIDATING).stored()["webhooks"]
    (path,) = [w["clientConfig"]["service"]["path"] for w in webhooks if webhook in w["name"]]

    def response(where):
        make = ingress if kind == "Ingress" else claim
        review = review_of(make(where, "a", new_hostname()))
        review["request"]["resource"]["resource"] = plural_of(kind)
        return send(path.removeprefix("/warn"), review).json()["response"]

    assert "does not exist" in response(nowhere := unique("nowhere"))["status"]["message"]
    assert response(ns)["allowed"]
    assert (len(pending_routes(api, nowhere)), len(pending_routes(api, ns))) == (0, 1)


def test_forged_moves_of_a_real_namespace_make_few_ledgers(api, send):
    old = api.get(namespace(api.namespace()))
    assert send("/validate-namespace", move_of(old, "a,b!=c")).status == 400
    tenants = [unique("tenant") for _ in range(10)]
    replies = [send("/validate-namespace", move_of(old, one)) for one in tenants]
    assert [reply.json()["response"]["allowed"] for reply in replies] == [True] * 8 + [False] * 2
    assert ledger(api, tenants[-1]) is None


def test_only_the_references_of_the_kind_are_looked_up(ns, send):
    manifest = domain(ns, "a", "a.example.com")
    manifest["spec"]["queue"] = {"name": "../elsewhere"}
    review = review_of(manifest, dryRun=True)
    # A replica that is short of time leaves its warnings out.
    warnings = eventually(
        lambda: send("/validate-domain", review).json()["response"].get("warnings")
    )
    assert [warning.split()[0] for warning in warnings] == ["spec.worker"]


def test_reviews_that_never_commit_use_up_their_namespaces_share_and_no_other(
    box, api, ns, tenant, send
):
    def reserve(number):
        longest = domain(ns, f"{number:03}".ljust(253, "n"), ".".join([f"{number:061}"] * 4))
        return send("/validate-domain", review_of(longest)).json()["response"]

    responses = in_parallel(reserve, range(140))
    codes = [response.get("status", {}).get("code") for response in responses]
    assert (codes.count(None), codes.count(429)) == (96, 44)
    assert len(ledger(api, tenant)[1]["pending"]) == 96
    blamed = [line["namespace"] for line in log_records(box) if "its share" in line["message"]]
    assert ns in blamed
    sibling = api.namespace(tenant)
    siblings = [domain(sibling, f"d{n}", f"d{n}.example.com") for n in range(40)]
    assert {reply.code for reply in in_parallel(api.create, siblings)} == {201}


@pytest.mark.parametrize(
    ("content", "said"), [("{", "not a readable ledger"), ('{"format": 2}', "ledger format 2")]
)
def test_an_unreadable_ledger_refuses_until_it_is_deleted(api, ns, tenant, content, said):
    api.store(domain(ns, "a", "a.example.com"))
    lease = ledger(api, tenant)[0] | {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    api.patch(lease, {"metadata": {"annotations": {LEDGER: content}}}).stored()
    reply = api.create(domain(ns, "b", "b.example.com"))
    assert (reply.code, said in reply.message) == (500, True)
    assert api.get(lease)["metadata"]["annotations"][LEDGER] == content

    api.delete(lease).stored()
    assert f"{ns}/a" in api.create(domain(ns, "b", "a.example.com")).refusal()
    api.store(domain(ns, "b", "b.example.com"))


def test_a_deleted_ledger_is_made_anew_and_not_brought_back_from_a_cache(api, ns, tenant):
    api.store(domain(ns, "a", "a.example.com"))
    lease = ledger(api, tenant)[0] | {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    api.delete(lease).stored()
    api.store(domain(ns, "b", "b.example.com"))
    assert "a" not in [entry["name"] for entry in ledger(api, tenant)[1]["pending"]]
    assert f"{ns}/a" in api.create(domain(ns, "c", "a.example.com")).refusal()


def test_a_quiet_ledger_is_settled_in_the_background(api, ns, tenant):
    (stored,) = api.store(domain(ns, "a", "a.example.com"))
    eventually(lambda: ledger(api, tenant)[1]["pending"], [])
    assert ledger(api, tenant)[1]["watermark"] >= int(stored["metadata"]["resourceVersion"])


def test_a_refusal_is_one_log_line_and_one_count_that_names_nothing_of_the_users(box, api, ns):
    def refusals():
        labels = {"rule": "canonical", "outcome": "refused", "webhook": "mutate-domain"}
        return sum(metric(p, "claimkeeper_decisions_total", **labels) for p in box.node.replicas)

    before = refusals()
    api.create(domain(ns, "odd", 'a\n{"level":"forged"}')).refusal()
    (line,) = [record for record in log_records(box) if record.get("namespace") == ns]
    assert (line["message"], line["object"], line["user"]) == ("refused", "odd", "admin")
    assert refusals() == before + 1
    assert not [s for pod in box.node.replicas for s in samples(pod) if ns in s.labels.values()]
