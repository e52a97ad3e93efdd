"""`who` on a cluster of its own: without the webhook, then under warn, then with routes."""

import time
from pathlib import Path

import pytest
import yaml

from tests.cli.asking import abandon, hostname, run, who
from tests.support import kubeconfigs
from tests.support.api import eventually
from tests.support.objects import (
    CONSUMER,
    DOMAIN,
    consumer,
    domain,
    namespace,
    queue,
    unique,
    worker,
)
from tests.support.pages import console_examples
from tests.support.routes import (
    GRPC_ROUTE,
    HTTP_ROUTE,
    MESH_SERVICE,
    TLS_ROUTE,
    ingress,
    install_crds,
    route,
    with_hostnames,
)

EXAMPLES = Path(__file__).parents[2] / "examples"
TEAM = "example.com/team"
RESERVED = "status.example.com"
VALUES = (
    "replicas=1",
    "shutdownDelaySeconds=0",
    f"routes.reserved[0].hostname={RESERVED}",
    "routes.reserved[0].namespaces={default,kube-public}",
)


@pytest.fixture(scope="module")
def plane(start_sandbox):
    """Also gives the answers from before the install."""
    with start_sandbox() as (box, api):
        admin = api.environment["KUBECONFIG"]
        bare = who(admin, "a.example.com"), run(admin, "queue/orders")
        install_crds(api)
        yield box, api, bare


@pytest.fixture(scope="module")
def api(plane):
    return plane[1]


@pytest.fixture(scope="module")
def admin(api):
    return api.environment["KUBECONFIG"]


def test_a_cluster_without_claimkeeper_is_named_as_such(plane):
    of_hostname, of_queue = plane[2]
    assert of_hostname["state"] == "free"
    assert of_hostname["notes"] == ["claimkeeper is not installed, so nothing keeps a claim"]
    assert (of_queue.exit_code, "so it has no queues" in of_queue.stderr) == (2, True)


class TestUnderWarn:
    """Nothing is refused, so conflicts get stored."""

    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def installed(plane):
        plane[0].install(*VALUES, "mode=warn", "routes.mode=warn", f"tenantLabel={TEAM}")

    @staticmethod
    def team(api, tenant, *prefixes):
        names = [unique(prefix) for prefix in prefixes]
        for name in names:
            api.store(namespace(name) | {"metadata": {"name": name, "labels": {TEAM: tenant}}})
            api.store(worker(name))
        return names

    def test_the_serving_domain_holds_and_not_the_oldest(self, api, admin, tenant, tmp_path):
        web, staging = self.team(api, tenant, "a-web", "b-staging")
        name, loose = hostname(), api.namespace()
        older, newer = api.store(domain(web, "api", hostname()), domain(staging, "newer", name))
        api.wait_for_reason(newer, "Accepted")
        api.patch(older, {"spec": {"hostname": name}}).stored()
        api.wait_for_reason(older, "HostnameConflict")
        api.wait_for_reason(*api.store(domain(loose, "stray", name)), "NoTenant")

        expected = [f"holds {DOMAIN} {staging}/newer", f"loses {DOMAIN} {web}/api"]
        answer = who(admin, name)
        assert answer["rows"] == [*expected, f"loses {DOMAIN} {loose}/stray"]
        assert [(one["tenant"], one["reason"]) for one in answer["claimants"]] == [
            (tenant, "Accepted"),
            (tenant, "HostnameConflict"),
            (None, "NoTenant"),
        ]
        for role in ("edit", "view"):
            assert who(kubeconfigs.member(api, tmp_path, web, role), name)["rows"] == expected
        assert who(kubeconfigs.member(api, tmp_path, staging), name)["rows"] == expected[:1]
        (third,) = self.team(api, tenant, "third")
        assert who(kubeconfigs.member(api, tmp_path, third), name)["rows"] == expected[:1]

    def test_the_serving_consumer_holds_and_not_the_oldest(self, api, admin, tenant):
        (ns,) = self.team(api, tenant, "ns")
        api.store(queue(ns, "orders"), queue(ns, "other"))
        older, newer = api.store(consumer(ns, "a", "other"), consumer(ns, "b", "orders"))
        api.wait_for_reason(newer, "Accepted")
        api.patch(older, {"spec": {"queue": {"name": "orders"}}}).stored()
        api.wait_for_reason(older, "ConsumerConflict")
        rows = who(admin, "queue/orders", "-n", ns)["rows"]
        assert rows == [f"holds {CONSUMER} {ns}/b", f"loses {CONSUMER} {ns}/a"]

    def test_only_a_question_about_domains_needs_a_tenant(self, api, admin, tmp_path):
        editor = kubeconfigs.member(api, tmp_path, loose := api.namespace())
        assert who(editor, hostname())["notes"] == []
        assert who(admin, hostname(), "-n", loose)["notes"] == []
        api.store(worker(loose))
        assert "belongs to no tenant" in who(editor, hostname())["notes"][0]

    def test_the_oldest_route_s_namespace_holds(self, api, admin, tenant, tmp_path):
        first, second, third = self.team(api, tenant, "z-first", "a-second", "third")
        name = hostname()
        api.store(ingress("kube-system", unique("own"), name))
        assert who(admin, name)["state"] == "free"
        api.store(route(TLS_ROUTE, first, "a", name))
        time.sleep(1.1)  # A creationTimestamp counts whole seconds.
        api.store(ingress(second, "b", name))
        time.sleep(1.1)
        api.store(route(GRPC_ROUTE, first, "c", name))
        api.store(route(HTTP_ROUTE, third, "mesh", name, parents=[MESH_SERVICE]))
        *rows, exempt = who(admin, name)["rows"]
        assert rows == [
            f"holds TLSRoute {first}/a",
            f"holds GRPCRoute {first}/c",
            f"loses Ingress {second}/b",
        ]
        assert "only age decides" in who(admin, name)["notes"][0]
        assert exempt.startswith("exempt Ingress kube-system/")
        editor = kubeconfigs.member(api, tmp_path, third)
        eventually(lambda: who(editor, name)["rows"], ["holds None None/None"])


class TestWithRoutesEnforced:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def installed(plane):
        plane[0].install(*VALUES, "routes.mode=enforce", "strictReferences=true")

    def test_a_route_s_holder_is_not_named_to_another_namespace(self, api, admin, ns, tmp_path):
        other, name = api.namespace(), hostname()
        api.store(worker(ns), route(HTTP_ROUTE, other, "secret", name))
        editor = kubeconfigs.member(api, tmp_path, ns)
        result = run(editor, name)
        assert (result.exit_code, result.stdout.splitlines()[2].split(None, 1)) == (
            0,
            ["holds", "a route  (not visible)"],
        )
        assert other not in result.output
        assert who(editor, hostname())["state"] == "free"
        assert who(admin, name, "-n", ns)["rows"] == [f"holds HTTPRoute {other}/secret"]

    def test_a_reserved_hostname_is_free_only_for_its_namespaces(self, api, admin, ns, tmp_path):
        answer = who(admin, RESERVED)
        assert (answer["state"], answer["reservedFor"]) == ("reserved", ["default", "kube-public"])
        assert who(admin, RESERVED, "-n", "default")["state"] == "free"
        answer = who(kubeconfigs.member(api, tmp_path, ns), RESERVED)
        assert (answer["state"], answer["reservedFor"]) == ("reserved", [])

    def test_a_route_s_write_is_pending_until_its_object_changes(self, api, admin, ns):
        abandon(api, route(HTTP_ROUTE, ns, "late", hostname(), name := hostname()))
        assert who(admin, name)["rows"] == [f"pending HTTPRoute {ns}/late"]
        (quick,) = api.store(ingress(ns, "quick", left := hostname()))
        api.patch(quick, with_hostnames(quick)).stored()
        assert who(admin, left)["state"] == "free"

    def test_the_manual_shows_real_output(self, api, tmp_path):
        for file in ("1-tenants", "2-domain", "4-other-tenant", "5-queues"):
            done = api.run("kubectl", "apply", "-f", EXAMPLES / f"{file}.yaml")
            assert done.returncode == 0, done.stderr
        for held in (
            domain("acme-web", "shop", ""),
            domain("globex-web", "shop", ""),
            consumer("acme-web", "orders", ""),
        ):
            api.wait_for_reason(held, "Accepted")
        cluster, user = kubeconfigs.parts(api)
        ada = yaml.safe_load(kubeconfigs.member(api, tmp_path, "acme-staging").read_text())
        config = yaml.safe_load(
            kubeconfigs.write(tmp_path / "team.yaml", cluster, user, "sandbox").read_text()
        )
        ada["contexts"][0]["name"] = "ada"
        for part in ("contexts", "clusters", "users"):
            config[part] += ada[part]
        (tmp_path / "team.yaml").write_text(yaml.safe_dump(config))

        examples = console_examples("troubleshooting.md")
        assert len(examples) > 5
        for command, shown in examples:
            script = f"cd {tmp_path} && KUBECONFIG=team.yaml {command} 2>&1"
            assert api.run("sh", "-c", script).stdout == shown, command
