"""Whatever the API server stores, both replicas read it, its names count, and others carry on."""

import random

import pytest

from tests.support import awkward
from tests.support.api import at_once, eventually, path_of
from tests.support.awkward import DEEPEST, with_deep_fields
from tests.support.hostname_claims import claim, refused_for
from tests.support.objects import TENANT_LABEL, consumer, domain, namespace, queue, unique, worker
from tests.support.replicas import bypassed, kill_replicas, log_records, peak_mebibytes
from tests.support.routes import (
    ALL_KINDS,
    EXTRA_KINDS_VALUES,
    HTTP_PROXY,
    ROUTE_KINDS,
    SERVICE,
    VIRTUAL_SERVER,
    admit,
    ingress,
    install_all_crds,
    new_hostname,
    refuse,
    route,
    taken,
    with_hostnames,
)

ODD_TEXT = ["&", "<", '"', "\\", '\\"', "\\u0026", "\x01", "\x7f", "\u2028", "😀", "[{", "}]", "\n"]
ODD_NUMBERS = [2**53 + 1, 2**63 - 1, -(2**63), 2**64, 10**300, 1.7e308, 5e-324, -0.0]


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        install_all_crds(api)
        box.install("routes.mode=enforce", *EXTRA_KINDS_VALUES)
        yield box, api


@pytest.fixture(autouse=True)
def _nobody_else_is_harmed(box, api):
    starts = [pod.starts for pod in box.node.replicas]
    box.restarts = 0
    yield
    bystander = api.namespace(unique("tenant"))
    for number in range(4):
        admit(api, *(build(bystander, f"n{number}", new_hostname()) for build in (ingress, domain)))
    eventually(lambda: [pod.ready for pod in box.node.replicas], [True, True])
    assert [pod.starts for pod in box.node.replicas] == [count + box.restarts for count in starts]
    faults = [
        line
        for line in log_records(box)
        if "exc_info" in line or "JSON" in line.get("cause", "").replace("JSON escapes", "")
        if line.get("rule") != "canonical"
    ]
    assert faults == []


def restart(box):
    """Both replicas then have to list what they have so far only watched."""
    kill_replicas(box)
    box.restarts += 1
    box.wait_until_admitting()


def with_path(manifest, length):
    rule = manifest["spec"]["rules"][-1]
    rule["http"] = {"paths": [rule["http"]["paths"][0] | {"path": "/" + "&" * length}]}
    return manifest


def accepted(api, manifest):
    eventually(lambda: '"reason":"Accepted"' in awkward.text_of(api, manifest))


def test_an_ingress_of_escapes_is_read_updated_and_holds_its_hostname(api, ns):
    other, host, later = api.namespace(), new_hostname(), new_hostname()
    # A catch-all, which only an exempt namespace may store.
    hostless = with_path(ingress("kube-system", "hostless", None), 760_000)
    assert len(awkward.create(api, hostless).stored()) > 4_500_000
    # The review has this twice, in 17 MB.
    large = with_path(ingress(ns, "large", host), 1_400_000)
    awkward.create(api, large).stored()
    changes = with_path(with_hostnames(large, host, later), 1_400_000)
    awkward.patch(api, large, changes).stored()
    for hostname in host, later:
        assert refuse(api, ingress(other, "rival", hostname)).startswith(taken(hostname))
    assert f"{ns}/large" in api.run("claimkeeper", "who", later).stdout
    for manifest in hostless, large:
        awkward.send(api, "DELETE", path_of(manifest)).stored()


def test_a_review_beyond_the_limit_is_refused_with_the_limit(api, ns):
    stored = with_path(ingress(ns, "large", new_hostname()), 1_000_000)
    awkward.create(api, stored).stored()
    changes = with_path(with_hostnames(stored, host := new_hostname()), 2_900_000)
    assert "20 MiB with its JSON escapes" in awkward.patch(api, stored, changes).refusal()
    assert host not in awkward.text_of(api, stored)
    awkward.send(api, "DELETE", f"/apis/networking.k8s.io/v1/namespaces/{ns}/ingresses").stored()


def test_a_deep_namespace_does_not_escape_the_webhooks(api, ns, tenant):
    admit(api, domain(ns, "holder", host := new_hostname()))
    mover = with_deep_fields(namespace(name := unique("ns"), unique("tenant")), 1_100, "f:&&&")
    assert awkward.create(api, mover).stored().count('{"f:') >= 1_100
    admit(api, domain(name, "rival", host))
    move = {"metadata": {"labels": {TENANT_LABEL: tenant}}}
    assert host in awkward.patch(api, mover, move).refusal()


def test_a_deep_domain_is_adopted_with_or_without_the_webhook(box, api, ns, tenant):
    api.store(worker(ns))

    def adopted(manifest):
        def done():
            text = awkward.text_of(api, manifest)
            spec = text.partition('"spec":{"hostname":"')[2]
            # While it is rewritten by hand, claimkeeper owns the hostname for a moment.
            return spec.startswith("www") and text.count('"manager":"claimkeeper"') == 1 and text

        text = eventually(done)
        assert f'"{TENANT_LABEL}":"{tenant}"' in text
        assert text.count('{"f:a":') == 2_000

    first, second = (
        with_deep_fields(domain(ns, name, new_hostname().upper()), 2_000) for name in "ab"
    )
    awkward.create(api, first).stored()
    adopted(first)
    with bypassed(box, api):
        awkward.create(api, second).stored()
        adopted(second)


def made_awkward(rng, manifest):
    def text():
        return "".join(rng.choices(ODD_TEXT, k=rng.choice([1, 30])))

    if "parentRefs" in manifest.get("spec", ()):
        manifest["spec"]["extra"] = [
            rng.sample(ODD_NUMBERS, 4),
            text() + "\ud800",
            "<nest 1500 61>",
        ]
    manifest["metadata"]["annotations"] = {
        "odd": "\udc00" + text() * rng.choice([1, 1_000]),
        "kubectl.kubernetes.io/last-applied-configuration": rng.choice(
            ["[]", '{"spec":1e999}', '{"spec":' * 1_020 + "0" + "}" * 1_020, "[" * 5_000]
        ),
    }
    depth = rng.choice([300, 1_015, 1_100, rng.randrange(1_100, 5_000)])
    return with_deep_fields(manifest, depth, "f:" + text()[:4]), depth


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 10))]
)
def test_awkward_objects_of_every_kind_count_when_watched_and_when_listed(box, api, tenant, seed):
    rng, ns, other = random.Random(seed), unique("ns"), api.namespace(tenant)
    hosts = {kind: new_hostname() for kind in ROUTE_KINDS}
    own = [domain(ns, "odd", host := new_hostname()), consumer(ns, "odd", "jobs")]
    routes = [route(kind, ns, "odd", hosts[kind]) for kind in ROUTE_KINDS]
    for manifest in namespace(ns, tenant), worker(ns), queue(ns, "jobs"), *own, *routes:
        odd, depth = made_awkward(rng, manifest)
        assert awkward.create(api, odd).stored().count('{"f:') >= depth
    hosts["deepest"] = new_hostname()
    for manifest in worker(ns, "deepest"), ingress(ns, "deepest", hosts["deepest"]):
        stored = awkward.create(api, with_deep_fields(manifest, DEEPEST)).stored()
        assert stored.count('{"f:a":') == DEEPEST
    for manifest in own:
        accepted(api, manifest)
        ready = {"type": "Ready", "status": "True", "reason": "Accepted", "message": "&" * 200_000}
        status = {"observedGeneration": 2**63 - 1, "conditions": [ready], "worker": {"name": None}}
        awkward.patch(api, manifest, {"status": status}, "/status").stored()
        eventually(lambda one=manifest: "every claim is held" in awkward.text_of(api, one))
    for manifest in routes:
        changes = with_hostnames(manifest, hosts[manifest["kind"]], new_hostname())
        awkward.patch(api, manifest, changes).stored()

    def names_count():
        assert f"{ns}/odd" in refuse(api, domain(other, "rival", host))
        assert f"{ns}/odd" in refuse(api, consumer(ns, "rival", "jobs"))
        for hostname in hosts.values():
            assert refuse(api, ingress(other, "rival", hostname)).startswith(taken(hostname))

    names_count()
    restart(box)
    names_count()

    for hostname in host, hosts[rng.choice(ROUTE_KINDS)]:
        assert f"{ns}/odd" in api.run("claimkeeper", "who", hostname).stdout
    for rival in domain(other, "rival", host), ingress(other, "rival", hosts["HTTPRoute"]):
        checked = api.run("claimkeeper", "check", "--cluster", "--routes", "-", stdin=rival)
        assert (checked.returncode, f"{ns}/odd" in checked.stdout) == (1, True), checked.stdout


def test_awkward_claims_and_objects_of_the_other_kinds_hold_their_names(api):
    rng, ns, other = random.Random(0), api.namespace(), api.namespace()
    hosts = {
        kind: new_hostname() for kind in (*ALL_KINDS[4:], VIRTUAL_SERVER, SERVICE, "own", "cluster")
    }
    manifests = [claim(ns, "odd", hosts.pop("own")), claim("", ns, hosts.pop("cluster"))]
    names = [one["spec"]["hostnames"][0] for one in manifests] + list(hosts.values())
    for one in manifests:
        one["spec"]["contact"] = "&\x01\u2028😀" * 20
    manifests += (route(kind, ns, "odd", host) for kind, host in hosts.items())
    for manifest in manifests:
        annotations = manifest["metadata"].setdefault("annotations", {})
        annotations["odd"] = "\udc00" + "&" * rng.choice([1, 200_000])
        deep = awkward.with_deep_fields(manifest, depth := rng.randrange(1_100, 2_000))
        assert awkward.create(api, deep).stored().count('{"f:a":') == depth
    for name in names:
        assert refused_for(api, ingress(other, "rival", name)) in ("taken", "claimed")


@pytest.mark.soak
def test_a_replica_starts_in_bounded_memory_among_objects_full_of_maps(box, api, ns):
    """Each object takes 40 MiB when it is parsed."""
    chain = "<nest 900 663a>"
    for number in range(4):
        name = f"n{number}"
        routes = [route(kind, ns, name, new_hostname()) for kind in ROUTE_KINDS]
        own = worker(ns, name), queue(ns, name), consumer(ns, name, name)
        for manifest in namespace(unique("ns")), domain(ns, name, new_hostname()), *own, *routes:
            heavy = with_deep_fields(manifest, 0)
            heavy["metadata"]["managedFields"][0]["fieldsV1"] = {
                f"f:{n}": chain for n in range(220)
            }
            assert len(awkward.create(api, heavy).stored()) > 1_300_000
    watching = [peak_mebibytes(pod) for pod in box.node.replicas]
    restart(box)
    starting = [peak_mebibytes(pod) for pod in box.node.replicas]
    print(f"peak MiB: {watching} watching, {starting} starting")
    assert max(*watching, *starting) < 320


def test_reviews_that_wait_keep_none_of_their_objects(box, api, ns):
    other, host = api.namespace(), new_hostname()
    # The webhook admits this, and the API server then finds it too large for etcd.
    pending = with_path(ingress(other, "pending", host), 1_700_000)
    assert not awkward.create(api, pending).ok

    def write(number):
        manifest = route(HTTP_PROXY, ns, f"n{number}", host)
        manifest["spec"]["includes"] = [{}] * 100_000
        return api.create(manifest, dry_run=True).code

    before = [peak_mebibytes(pod) for pod in box.node.replicas]
    # On a busy machine, some time out instead.
    assert min(at_once(write, range(28))) == 429
    grown = [peak_mebibytes(pod) - was for pod, was in zip(box.node.replicas, before, strict=True)]
    # Each review's includes take 7 MiB.
    assert max(grown) < 60
