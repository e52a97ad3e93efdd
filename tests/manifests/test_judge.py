import pytest
from hypothesis import given
from hypothesis import strategies as st

from claimkeeper.manifests.judge import takoform
from claimkeeper.manifests.read.records import Record
from claimkeeper.rules.takoform.holding import way_back
from tests.manifests.checking import judged
from tests.support.objects import consumer, domain, namespace, queue, ring, worker

HOST = "shop.example.com"
TWO = (domain("a", "first", HOST), domain("b", "second", HOST))
DUPLICATE = [("duplicate-hostname", "second")]


def test_a_complete_application_has_no_finding():
    report = judged(
        namespace("a", "acme"),
        worker("a"),
        domain("a", "shop", HOST),
        queue("a", "orders"),
        queue("a", "parked"),
        consumer("a", "orders", "orders", "parked"),
    )
    assert (report.code, report.findings, report.notes) == (0, [], [])
    assert report.summary["objects"] == 6


@pytest.mark.parametrize(
    ("tenant", "options", "errors"),
    [("acme", [], DUPLICATE), ("globex", [], []), ("globex", ["--single-tenant"], DUPLICATE)],
)
def test_a_hostname_has_one_holder_in_each_tenant(tenant, options, errors):
    report = judged(*TWO, namespace("a", "acme"), namespace("b", tenant), options=options)
    assert (report.code, report.errors) == (len(errors), errors)


def test_another_label_can_name_the_tenant():
    homes = [namespace("a", "acme"), namespace("b", "globex")]
    for home in homes:
        home["metadata"]["labels"]["team"] = "red"
    assert judged(*TWO, *homes, options=["--tenant-label=team"]).errors == DUPLICATE


def test_namespaces_without_a_manifest_are_one_tenant_and_the_report_says_so():
    report = judged(*TWO, domain("c", "third", HOST), namespace("c", "acme"))
    assert report.errors == DUPLICATE
    assert "count as a single tenant: a, b;" in report.notes[0]


def test_a_domain_in_an_unlabelled_namespace_is_an_error_but_a_consumer_is_not():
    manifests = namespace("a"), TWO[0], consumer("a", "c", "q")
    report = judged(*manifests)
    assert report.errors == [("no-tenant", "first")]
    assert "kubectl label" in report.of("error")[0]["message"]
    assert judged(*manifests, options=["--single-tenant"]).errors == []


def test_the_default_namespace_decides_who_collides():
    both = consumer("jobs", "first", "q"), consumer(None, "second", "q")
    assert judged(*both).errors == []
    assert judged(*both, options=["-n", "jobs"]).errors == [("second-consumer", "second")]


def test_every_finding_comes_at_once_even_from_a_faulty_object():
    faulty = consumer("a", "second", "q", "q")
    faulty["spec"]["maxRetries"] = 101
    report = judged(
        domain("a", "one", "xn--bcher-kva.example"),
        domain("a", "two", "Bücher.example."),
        consumer("a", "first", "q"),
        faulty,
    )
    assert sorted(report.errors) == [
        ("dead-letter-cycle", "second"),
        ("duplicate-hostname", "two"),
        ("non-canonical-hostname", "two"),
        ("schema", "second"),
        ("second-consumer", "second"),
    ]


def test_a_dangling_reference_is_a_warning_even_if_another_namespace_has_the_target():
    report = judged(worker("b"), queue("a", "q"), consumer("a", "c", "q"))
    (warning,) = report.findings
    assert (report.code, warning["rule"]) == (0, "dangling-reference")
    assert 'ModuleWorker "app"' in warning["message"]


def test_the_later_of_two_definitions_counts_with_a_warning():
    report = judged(worker("a"), TWO[0], domain("a", "first", "b.example"), domain("a", "x", HOST))
    assert (report.code, [one["rule"] for one in report.findings]) == (0, ["repeated-object"])


def test_chains_may_be_long_and_may_meet():
    assert judged(*ring("a", 1200)[:-1], consumer("a", "side", "side", "q600")).errors == []


def test_each_cycle_is_reported_once_with_all_its_sides():
    report = judged(*ring("a", 1200), *ring("a", 2, "r"), consumer("a", "into", "into", "r0"))
    assert report.errors == [("dead-letter-cycle", "q1199"), ("dead-letter-cycle", "r1")]
    long, short = report.of("error")
    assert len(long["related"]) == 1199
    assert "r1 -> r0 -> r1" in short["message"]


def test_edges_of_two_namespaces_make_no_cycle():
    assert judged(consumer("a", "c", "x", "z"), consumer("b", "c", "z", "x")).errors == []


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from([*"abcdef", None]))))
def test_the_linear_search_agrees_with_the_webhooks_walk(edges):
    consumers = [
        Record("QueueConsumer", "ns", f"c{n}", "a.yaml", None, subject, target)
        for n, (subject, target) in enumerate(edges)
    ]
    graph = takoform.ConsumerGraph(consumers)
    walked = [
        way_back(one, lambda name: graph.consumers.get(name, ())) is not None for one in consumers
    ]
    assert [graph.on_cycle(one) for one in consumers] == walked
    assert bool(list(graph.cycles())) == any(walked)


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("spec.maxRetries", None, "spec.maxRetries is required; add it"),
        ("spec.maxRetries", "3", "write a whole number, without quotes"),
        ("spec.maxBatchSize", 0, "spec.maxBatchSize is 0; write at least 1"),
        ("spec.deadletterQueue", "x", "did you mean deadLetterQueue?"),
        ("spec.deadLetterQueue", "x", "write a map of apiVersion, kind, name"),
        ("spec.queue.kind", "Queue", "write AtLeastOnceQueue"),
        ("spec.queue.name", True, "is read as true; put it in quotes"),
        ("spec.queue.name", "Q", "write a name that matches"),
        ("spec", [], "spec is read as a list"),
        ("metadata", "c", "write a map"),
        ("metadata.namespace", "a.b", "write up to 63 lower-case letters"),
        ("apiVersion", "edge.forms.takoform.com/v1", "apiVersion: edge.forms.takoform.com/v1beta1"),
        ("kind", None, "kind is required"),
    ],
)
def test_a_schema_error_gives_the_remedy(path, value, said):
    manifest = holder = consumer("a", "c", "q")
    *parents, key = path.split(".")
    for parent in parents:
        holder = holder[parent]
    holder[key] = value
    (error,) = judged(manifest).of("error")
    assert error["rule"] == "schema"
    assert said in error["message"]


@pytest.mark.parametrize(
    "slip",
    [{"kind": "namespace"}, {"kind": "Ｎamespace."}, {"apiVersion": "V1"}, {"apiVersion": None}],
)
def test_a_slip_in_a_namespace_manifest_is_an_error_and_its_tenant_still_counts(slip):
    assert judged(*TWO, namespace("a", "acme") | slip).errors == [("schema", "a")]


def test_other_kinds_are_passed_over_and_a_near_miss_is_a_warning():
    report = judged(
        {**worker("a"), "kind": "WorkerVersion"},
        {**worker("a"), "kind": "QueueConsumer", "apiVersion": "example.com/v1"},
        {**worker("a"), "kind": "QueueConsumers"},
        {"kind": "namespace", "replicas": 2},
        ["a", {"b": 1}],
        "text",
    )
    assert (report.code, report.summary["passedOver"]) == (0, 4)
    assert [one["rule"] for one in report.findings] == ["unknown-kind"]
