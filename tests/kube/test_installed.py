import os
from pathlib import Path

import pytest
import yaml

from claimkeeper.cluster.access import installed, to_installed
from claimkeeper.cluster.settings import Settings
from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ClusterError
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.sandbox.cluster import CHART


def rendered(api, *values):
    only = "--show-only=templates/deployment.yaml"
    settings = (f"--set={value}" for value in values)
    done = api.run("helm", "template", "guard", CHART, "-n=platform", only, *settings)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)


def running(*arguments):
    spec = {"containers": [{"args": ["serve", *arguments]}]}
    return {"metadata": {"namespace": "a", "name": "b"}, "spec": {"template": {"spec": spec}}}


async def test_the_default_install_is_found(api):
    async with await Client.from_kubeconfig(Path(api.environment["KUBECONFIG"])) as client:
        found = await installed(client)
    # The sandbox chooses the ports.
    ports = {"port": found.port, "metrics_port": found.metrics_port}
    routes = {"routes": "warn", "route_exempt_namespace": ["kube-system"]}
    assert found == Settings(**routes, **ports)
    assert (found.takoform, found.routes, found.tenancy) == (True, "warn", Tenancy())


def test_the_chart_s_values_are_read_back(api):
    values = "tenantLabel=example.com/team,singleTenant=true,mode=warn,strictReferences=true"
    found = to_installed(rendered(api, values, "routes.mode=disabled"))
    assert (found.namespace, found.name) == ("platform", "guard-claimkeeper")
    assert found.tenancy == Tenancy("example.com/team", single=True)
    assert (found.mode, found.strict_references, found.routes) == ("warn", True, None)
    assert found.route_rule == RouteRule(frozenset({"platform"}))

    reserved = "routes.reserved[0].hostname=*.example.com", "routes.reserved[0].namespaces={a,b}"
    found = to_installed(rendered(api, "takoform.enabled=false,routes.mode=enforce", *reserved))
    assert (found.takoform, found.mode, found.routes) == (False, "enforce", "enforce")
    assert found.route_rule == RouteRule(
        frozenset({"platform", "kube-system"}), {"*.example.com": frozenset("ab")}
    )


def test_another_release_s_flags_are_ignored():
    strange = "--mod=1", "--later", "value", "-x", "--help"
    assert to_installed(running(*strange, "--routes=warn")) == Settings(routes="warn")


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("--mode=audit", "'audit'"), ("--routes", "--routes"), ("--route-reserved=A", '"A"')],
)
def test_a_value_that_cannot_be_read_is_not_guessed(argument, cause):
    with pytest.raises(ClusterError, match=f"Deployment a/b: .*{cause}.*use the same release"):
        to_installed(running(argument))


def test_the_reader_s_own_variables_and_files_play_no_part(monkeypatch, tmp_path):
    for prefix in ("", "SERVE_", "CLAIMKEEPER_"):
        monkeypatch.setenv(f"{prefix}BIND_ADDRESS", "127.0.0.9")
        monkeypatch.setenv(f"{prefix}ROUTES", "warn")
    # A mode would not keep the folder from root.
    monkeypatch.setattr(os, "access", lambda *_: False)
    found = to_installed(running(f"--tls-dir={tmp_path}", f"--client-ca-file={tmp_path}"))
    assert found == Settings(tls_dir=tmp_path, client_ca_file=tmp_path)
