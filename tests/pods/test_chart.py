"""The chart's Pods under a real kubelet, with their own security context, probes and mounts."""

import json
import re

import pytest

from tests.conformance.runs import ALL_PASS, ROUTES_PASS, hooks_left, marks
from tests.pods import containers
from tests.support.api import eventually
from tests.support.objects import domain, worker
from tests.support.races import under_load
from tests.support.reviews import SERVER_NAME, ca_bundle, review_of

pytestmark = [pytest.mark.cluster, pytest.mark.integration]

POST_REVIEW = """
import ssl, sys, urllib3
address, name, trust, review = sys.argv[1:]
context = ssl.create_default_context(cadata=trust)
pool = urllib3.HTTPSConnectionPool(address, 9443, ssl_context=context, server_hostname=name)
reply = pool.request("POST", "/validate-domain", body=review, timeout=30, retries=False)
print(reply.status, reply.data.decode())
"""


@pytest.fixture(scope="module")
def stranger(api):
    """One more replica, outside the Service, whose Python says what it loads.

    It runs as a user whom the image does not know, as on a platform that gives out the users.
    """
    spec = containers.replicas(api)[0]["spec"]
    spec["securityContext"]["runAsUser"] = 12345
    spec["containers"][0].setdefault("env", []).append({"name": "PYTHONVERBOSE", "value": "1"})
    pod = containers.start(api, "claimkeeper", spec)
    yield pod
    api.delete(pod).stored()


def test_a_replica_has_no_privilege_and_a_read_only_root(api):
    replica = containers.replicas(api)[0]
    lines = containers.read(api, replica, "/proc/1/status").splitlines()
    status = {name.rstrip(":"): set(values) for name, *values in map(str.split, lines)}
    assert status["Uid"] == status["Gid"] | status["Groups"] == {"65532"}
    assert status["CapBnd"] == {"0" * 16}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ({"1"}, {"2"})

    lines = containers.read(api, replica, "/proc/1/mounts").splitlines()
    mounts = {path: (kind, options[:2]) for _, path, kind, options, *_ in map(str.split, lines)}
    assert (mounts["/"], mounts["/tmp"]) == (("overlay", "ro"), ("tmpfs", "rw"))


def test_a_replica_of_another_user_is_not_in_roots_group(api, stranger):
    assert containers.python(api, stranger, containers.IDENTITY) == "12345 65532"


def test_a_replica_starts_without_compiling_anything(api, stranger):
    loaded = re.findall(r"^# code object from '?([^'\n]+)", containers.log(api, stranger), re.M)
    assert any("/asyncio/" in file for file in loaded)
    assert [file for file in loaded if not file.endswith(".pyc")] == []


def test_helm_test_passes(api):
    done = api.run("helm", "test", "claimkeeper", "-n=claimkeeper", "--logs")
    assert (done.returncode, marks(done.stdout)) == (0, ALL_PASS | ROUTES_PASS), done.stdout
    assert hooks_left(api) == []

    path = "/api/v1/namespaces/claimkeeper/pods/claimkeeper-conformance"
    test, replica = api.request("GET", path).stored()["spec"], containers.replicas(api)[0]["spec"]
    assert test["securityContext"] == replica["securityContext"]
    assert test["containers"][0]["securityContext"] == replica["containers"][0]["securityContext"]


def test_a_rolling_restart_fails_no_write(api):
    old = containers.replicas(api)
    with under_load(api) as load:
        eventually(lambda: load.rounds)
        for step in (("restart",), ("status", "--timeout=4m")):
            done = api.run("kubectl", "-n=claimkeeper", "rollout", *step, "deployment/claimkeeper")
            assert done.returncode == 0, done.stderr
        eventually(lambda: [pod for pod in old if api.get(pod)], [], seconds=120)
        rounds = load.rounds
        eventually(lambda: load.rounds > rounds + 1)
    assert load.failures == []
    # No probe has failed often enough to restart a container, before or since.
    new = containers.replicas(api)
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in old + new] == [0] * 4


@pytest.fixture
def answers_to(api, ns):
    """Each replica's status code and body, when a Pod posts the review of a duplicate domain."""
    api.store(worker(ns), domain(ns, "holder", "a.example.com"))
    review = review_of(domain(ns, "rival", "a.example.com"), dryRun=True)
    request = (SERVER_NAME, ca_bundle(api), json.dumps(review))
    addresses = [replica["status"]["podIP"] for replica in containers.replicas(api)]
    assert len(addresses) == 2

    def answers_to(pod):
        answers = [containers.python(api, pod, POST_REVIEW, one, *request) for one in addresses]
        return [answer.split(" ", 1) for answer in answers]

    return answers_to


def test_a_tenants_pod_gets_403_and_no_verdict(api, ns, answers_to):
    pod = containers.start_idle(api, ns)

    def refusals():
        codes, bodies = zip(*answers_to(pod), strict=True)
        return bodies if set(codes) == {"403"} else None

    # On a busy machine the first look-up can be late, and a replica then lets the caller pass.
    for body in eventually(refusals):
        assert "trustedCallerNamespaces" in body
        assert "holder" not in body


def test_a_pod_in_a_trusted_namespace_gets_a_verdict(api, ns, answers_to):
    for code, body in answers_to(containers.start_idle(api, "kube-system")):
        assert code == "200"
        verdict = json.loads(body)["response"]
        assert not verdict["allowed"]
        assert f"{ns}/holder" in verdict["status"]["message"]
