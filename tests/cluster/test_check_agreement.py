"""`check` without a cluster, against what the sandbox and its kubectl do with the same input."""

import json
import random

from tests.manifests.checking import check, dump, judged, write
from tests.support.objects import API_VERSION, consumer, domain, namespace, unique, worker

CONFLICTS = {"duplicate-hostname", "second-consumer", "dead-letter-cycle"}


def random_manifests(rng):
    tenants = [unique("tenant") for _ in range(2)]
    homes = [unique("ns") for _ in range(3)]
    writes = []
    for n in range(rng.randint(0, 3)):
        spell = rng.choice([str, str.upper, "{}.".format])
        writes.append(domain(rng.choice(homes), f"d{n}", spell(f"{rng.choice('ab')}.example")))
    for home in homes[:2]:
        queues = rng.sample("abcd", rng.randint(0, 4))
        queues += queues[:1] * (rng.random() < 0.1)
        for n, queue in enumerate(queues):
            targets = [*"abcde".replace(queue, "") * 3, None, None, queue]
            writes.append(consumer(home, f"c{n}", queue, rng.choice(targets)))
    rng.shuffle(writes)
    return [namespace(home, rng.choice(tenants)) for home in homes], writes


def test_check_finds_a_conflict_exactly_when_the_cluster_refuses(api):
    outcomes = []
    for seed in range(20):
        homes, writes = random_manifests(random.Random(seed))
        found = {rule for rule, _ in judged(*homes, *writes).errors} & CONFLICTS
        api.store(*homes)
        replies = [api.apply(manifest) for manifest in writes]
        refusals = [reply.refusal() for reply in replies if not reply.ok]
        assert bool(found) == bool(refusals), (seed, found, refusals)
        outcomes.append(found)
    # Each rule is the only cause in some set, and many sets are clean.
    assert all({rule} in outcomes for rule in CONFLICTS)
    assert outcomes.count(set()) >= 5


def queue_text(seconds="64", name="q", metadata="", tail=""):
    return (
        f"apiVersion: {API_VERSION}\nkind: AtLeastOnceQueue\nmetadata:\n  name: {name}\n"
        f"{metadata}spec:\n  messageRetentionSeconds: {seconds}\n{tail}"
    )


# The least retention is 60 seconds, so 073 and 074 tell octal from decimal.
ACCEPTED = [
    *map(queue_text, ["074", "0o74", "0x3C", "0b111100", "6_0", "60.0", "6e1", "089", "+60"]),
    queue_text("!!int '60'"),
    *(queue_text(name=name) for name in ["2001-01-01", "a.b", "'no'", "1e999"]),
    queue_text(metadata="  namespace: ''\n  labels: {1: a, y: b, c: }\n"),
    queue_text(metadata="  annotations: {Example.com/a: 'any text'}\n"),
    queue_text(tail="  deliveryDelaySeconds: ~\n  unknown:\n"),
    queue_text("1", tail="  messageRetentionSeconds: 60\n"),
    queue_text("1", tail="  <<: [{messageRetentionSeconds: 60}, {messageRetentionSeconds: 1}]\n"),
    queue_text("&a 60", tail="  deliveryDelaySeconds: &a 5\n"),
    queue_text() + "---\n" + queue_text("65"),
]
REFUSED = [
    *map(queue_text, ["073", "0x3B", "60.5", "1:40", "'60'", "_60", "!!str 60", "yes", "null"]),
    *(queue_text(name=name) for name in ["y", "off", "123", "1e3", "Q", "a_b", "a" * 254]),
    *(queue_text(tail=tail) for tail in ["  unknown: 1\n", "unknown: 1\n", "status: {a: 1}\n"]),
    *(
        queue_text(metadata=f"  {line}\n")
        for line in ["unknown: 1", "labels: {a: 1}", "labels: {a: b c}", "annotations: {a: on}"]
    ),
    queue_text(metadata="  labels: {a b: c}\n"),
    queue_text(tail="  <<: {messageRetentionSeconds: 1}\n"),
    queue_text().replace("v1beta1", "v1"),
    queue_text().replace("AtLeastOnceQueue", "atleastoncequeue"),
    queue_text().replace("name:", "generateName:"),
    queue_text().partition("\n")[2],
    json.dumps([worker(None)]),
]


def dry_run(api, ns, folder, texts):
    """kubectl carries on after a file that is refused, and names each object that is accepted."""
    for number, text in enumerate(texts):
        write(folder / f"{number:02}.yaml", text)
    return api.run("kubectl", "apply", "--dry-run=server", "-n", ns, "-o=name", "-f", folder)


def test_values_that_kubectl_accepts_are_accepted(api, ns, tmp_path):
    applied = dry_run(api, ns, tmp_path, ACCEPTED)
    assert applied.returncode == 0, applied.stderr
    assert [text for text in ACCEPTED if check("-", stdin=text).code != 0] == []


def test_values_that_kubectl_refuses_are_errors(api, ns, tmp_path):
    applied = dry_run(api, ns, tmp_path, [*REFUSED, queue_text(name="last")])
    assert [line.rpartition("/")[2] for line in applied.stdout.splitlines()] == ["last"]
    assert [text for text in REFUSED if check("-", stdin=text).code != 1] == []


def test_the_output_of_kubectl_helm_and_kustomize_is_read(api, ns, tmp_path):
    api.store(domain(ns, "one", "a.example"), consumer(ns, "c", "q"))
    write(tmp_path / "Chart.yaml", "apiVersion: v2\nname: a\nversion: 0.1.0\n")
    write(tmp_path / "templates/a.yaml", dump(domain(ns, "one", "a.example")))
    write(tmp_path / "kustomization.yaml", "resources: [templates/a.yaml]\n")
    rival = write(tmp_path / "rival.yaml", dump(domain(ns, "two", "a.example")))
    kinds = "workercustomdomains,queueconsumers"
    for command in (
        ["kubectl", "get", kinds, "-n", ns, "-o", "yaml", "--show-managed-fields"],
        ["kubectl", "get", kinds, "-n", ns, "-o", "json"],
        ["kubectl", "kustomize", tmp_path],
        ["helm", "template", tmp_path],
    ):
        output = api.run(*command).stdout
        assert check("-", stdin=output).code == 0
        assert check("-", rival, stdin=output).errors == [("duplicate-hostname", "two")]
