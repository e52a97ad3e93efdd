"""One shared cluster, whose kubelet runs the image that the Dockerfile builds."""

import shutil

import pytest

from claimkeeper.sandbox.cluster import CHART
from tests.pods import cluster, image
from tests.support import namespaces
from tests.support.api import eventually
from tests.support.objects import domain, namespace


@pytest.fixture(scope="session")
def real_node(pytestconfig, tmp_path_factory):
    """An administrator's client. The chart is installed, and enforces every rule."""
    namespaces.require(*cluster.NAMESPACES, all_users=True)
    folder, images = map(tmp_path_factory.mktemp, ("node", "images"))
    image.build(images)
    versions = map(pytestconfig.getoption, ("kubernetes", "helm"))
    with cluster.running(folder, images, *versions) as api:
        shutil.rmtree(images)
        _install(api)
        yield api


@pytest.fixture(scope="module")
def api(real_node):
    return real_node


def _install(api):
    api.store(namespace("claimkeeper"))
    api.label("claimkeeper", **{"pod-security.kubernetes.io/enforce": "restricted"})
    values = f"image.repository={image.REPOSITORY},image.tag={image.TAG},image.pullPolicy=Never"
    done = api.run(
        *("helm", "install", "claimkeeper", CHART, "-n=claimkeeper", "--wait", "--timeout=4m"),
        f"--set={values},routes.mode=enforce",
    )
    assert done.returncode == 0, done.stderr + api.run("kubectl", "describe", "pods", "-A").stdout
    # The stand-in for kube-proxy hears of a ready Pod a little later than Helm does.
    bad = domain("default", "probe", "*")
    eventually(lambda: "invalid_argument" in api.create(bad, dry_run=True).message)
