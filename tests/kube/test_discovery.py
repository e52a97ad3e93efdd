"""Whether an extra kind is served. Its version is given, and it may or may not have a CRD."""

import pytest

from claimkeeper.cluster.discovery import installed_version, served_version
from claimkeeper.kube.connection import ClusterError
from claimkeeper.rules.sources import Source
from tests.support import routes
from tests.support.api import eventually
from tests.support.clients import client_of
from tests.support.objects import unique

BOTH = pytest.mark.parametrize("discover", [installed_version, served_version])


@pytest.fixture
async def client(api):
    async with client_of(api) as client:
        yield client


@pytest.fixture
def group(api):
    """A group without a CRD, now and after the test."""
    group = f"{unique('group')}.example.com"
    yield group
    crd = routes.schemaless_crd(group, "Site", "v1")
    api.delete(crd)
    eventually(lambda: api.get(crd), None)


def source(group, version="v1", plural="sites"):
    return Source(group, "Site", plural, version)


@BOTH
@pytest.mark.parametrize(
    ("group", "plural"),
    [("", "services"), ("apps", "deployments"), ("networking.k8s.io", "networkpolicies")],
)
async def test_a_built_in_kind_needs_no_crd(client, discover, group, plural):
    assert await discover(client, source(group, plural=plural)) == "v1"


@BOTH
async def test_a_kind_is_absent_until_its_crd_comes(api, client, discover, group):
    assert await discover(client, source(group)) is None
    routes.install_crds(api, routes.schemaless_crd(group, "Site", "v1"))
    eventually(lambda: api.request("GET", f"/apis/{group}").ok)
    assert await discover(client, source(group)) == "v1"
    with pytest.raises(ClusterError, match="are not served in v2; name a version"):
        await discover(client, source(group, "v2"))


@BOTH
async def test_a_built_in_kind_in_another_version_is_not_taken_for_absent(client, discover):
    with pytest.raises(ClusterError, match="are not served in v2"):
        await discover(client, source("apps", "v2", "deployments"))


async def test_a_kind_outside_namespaces_is_an_error(api, client, group):
    routes.install_crds(api, routes.schemaless_crd(group, "Site", "v1", "Cluster"))
    with pytest.raises(ClusterError, match="belong to no namespace"):
        await installed_version(client, source(group))
