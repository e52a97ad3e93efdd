from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from claimkeeper.cluster.settings import Installed, installed, to_installed
from claimkeeper.kube.client import Client
from claimkeeper.kube.connection import ClusterError
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.takoform.tenancy import Tenancy
from claimkeeper.sandbox.cluster import CHART

DEFAULT = Installed(
    namespace="claimkeeper",
    name="claimkeeper",
    tenancy=Tenancy(),
    mode="enforce",
    strict_references=False,
    takoform=True,
    routes_mode="disabled",
    route_rule=RouteRule(frozenset({"claimkeeper"})),
)


def rendered(api, *values):
    only = "--show-only=templates/deployment.yaml"
    settings = (f"--set={value}" for value in values)
    done = api.run("helm", "template", "guard", CHART, "-n=platform", only, *settings)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)


async def test_the_default_install_is_found(api):
    async with await Client.from_kubeconfig(Path(api.environment["KUBECONFIG"])) as client:
        assert await installed(client) == DEFAULT


def test_the_chart_s_values_are_read_back(api):
    release = replace(DEFAULT, namespace="platform", name="guard-claimkeeper")
    values = (
        "tenantLabel=example.com/team",
        "singleTenant=true",
        "mode=warn",
        "strictReferences=true",
    )
    assert to_installed(rendered(api, *values)) == replace(
        release,
        tenancy=Tenancy("example.com/team", single=True),
        mode="warn",
        strict_references=True,
        route_rule=RouteRule(frozenset({"platform"})),
    )
    reserved = "routes.reserved[0].hostname=*.example.com", "routes.reserved[0].namespaces={a,b}"
    deployment = rendered(api, "takoform.enabled=false", "routes.mode=enforce", *reserved)
    rule = RouteRule(frozenset({"platform", "kube-system"}), {"*.example.com": frozenset("ab")})
    assert to_installed(deployment) == replace(
        release, takoform=False, routes_mode="enforce", route_rule=rule
    )


def test_a_later_release_s_flag_is_ignored_and_its_mode_is_not_guessed(api):
    deployment = rendered(api)
    expected = to_installed(deployment)
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    arguments.append("--mod=1")
    assert to_installed(deployment) == expected
    arguments.append("--mode=audit")
    with pytest.raises(ClusterError, match=r"platform/guard-claimkeeper: .*'audit'"):
        to_installed(deployment)
