"""Cluster fixtures. A sandbox that cannot start fails the tests that need it; nothing skips.

`box` and `api` belong to a file's `sandbox`. That is `default_sandbox`, unless the file defines a
`sandbox` fixture that returns `route_sandbox`, or that starts one with `start_sandbox`.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from claimkeeper.sandbox.cluster import Sandbox
from tests.support import routes
from tests.support.api import Api, eventually
from tests.support.hostname_claims import claim
from tests.support.objects import namespace, unique
from tests.support.servers import Gate

_SHARED = ("default_sandbox", "route_sandbox", "real_node")
# These wait for minutes on the product's own timers, so a late start would delay the end of a run.
_LONGEST = ("test_certificates.py", "test_faulty_links.py", "test_route_modes.py")

# Go's programs then collect garbage less often, which trades memory for processor time.
os.environ.setdefault("GOGC", "200")
# With huge objects that trade could take all of the machine's memory.
os.environ.setdefault("GOMEMLIMIT", "6GiB")
# A killed etcd loses nothing by this, and no test cuts the power.
os.environ.setdefault("ETCD_UNSAFE_NO_FSYNC", "true")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kubernetes", default="1.34", help="the sandbox's Kubernetes release")
    parser.addoption("--helm", default="4", help="the sandbox's Helm release")
    parser.addoption(
        "--cluster-kubeconfig",
        type=Path,
        help="run the tests marked `portable` on this throwaway cluster, not on a sandbox",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that need a cluster, and deals the tests to the workers.

    The files that use a shared sandbox go to one worker, so that it starts once. Any other file
    goes to a worker whole. Files with a sandbox come first: they wait most, and the rest fill the
    processors meanwhile.
    """
    groups, with_cluster = {}, set()
    for item in items:
        if "start_sandbox" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
        if item.get_closest_marker("cluster"):
            with_cluster.add(item.path)
        for shared in _SHARED:
            if shared in item.fixturenames:
                groups[item.path] = shared
    for item in items:
        item.add_marker(pytest.mark.xdist_group(groups.get(item.path, str(item.path))))
    first = {*groups, *(path for path in with_cluster if path.name in _LONGEST)}
    items.sort(key=lambda item: (item.path not in first, item.path not in with_cluster))


@pytest.fixture(scope="session")
def start_sandbox(pytestconfig, tmp_path_factory):
    """A context manager for a control plane of one's own, with nothing installed: (box, api)."""

    @contextmanager
    def start(**options):
        versions = {name: pytestconfig.getoption(name) for name in ("kubernetes", "helm")}
        directory = tmp_path_factory.mktemp("sandbox")
        with Sandbox(directory, **versions, **options) as box, Api(box.environment()) as api:
            yield box, api

    return start


@pytest.fixture(scope="session")
def default_sandbox(start_sandbox, pytestconfig):
    """Two replicas of the default chart, or the cluster given on the command line.

    It is shared: leave it as you found it, but for objects in namespaces of your own.
    """
    if kubeconfig := pytestconfig.getoption("cluster_kubeconfig"):
        with Api({**os.environ, "KUBECONFIG": str(kubeconfig)}) as external:
            yield None, external
    else:
        with start_sandbox() as (box, api):
            box.install()
            yield box, api


@pytest.fixture(scope="session")
def route_sandbox(start_sandbox):
    """Two replicas that enforce the route rule, with the CRD of every kind of route.

    It is shared, and routes compete across namespaces: use `new_hostname()`, and leave no conflict
    and no claim above the names of others.
    """
    with start_sandbox() as (box, api):
        routes.install_all_crds(api)
        api.store(*map(namespace, (routes.EXEMPT, *routes.SHARERS)))
        box.install(
            f"routes.mode=enforce,routes.exemptNamespaces={{kube-system,{routes.EXEMPT}}}",
            f"routes.reserved[0].hostname={routes.RESERVED}",
            f"routes.reserved[0].namespaces={{{','.join(routes.SHARERS)}}}",
            f"routes.maxHostnamesPerNamespace={routes.MAX_HOSTNAMES}",
            f"routes.exemptIngressClasses={{{routes.EXEMPT_CLASS}}}",
            *routes.EXTRA_KINDS_VALUES,
        )
        yield box, api


@pytest.fixture(scope="module")
def sandbox(default_sandbox):
    return default_sandbox


@pytest.fixture(scope="module")
def box(sandbox):
    return sandbox[0]


@pytest.fixture(scope="module")
def api(sandbox):
    """The administrator's client."""
    return sandbox[1]


@pytest.fixture
def tenant():
    return unique("tenant")


@pytest.fixture
def ns(api, tenant):
    """A new namespace in `tenant`."""
    return api.namespace(tenant)


@pytest.fixture
def team(box, api):
    """Makes a namespace, and the client of a user who has only the `edit` role there."""
    with ExitStack() as clients:

        def make():
            namespace, user = api.namespace(), unique("user")
            bind = ("kubectl", "create", "rolebinding", "edit", "--clusterrole=edit")
            box.run(*bind, f"--user={user}", f"-n={namespace}")
            client = clients.enter_context(Api(api.environment, user))
            eventually(lambda: client.create(claim(namespace, "probe", "probe.invalid"), True).ok)
            return namespace, client

        yield make


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as pool:
        yield pool


@pytest.fixture
def gate(box, api, pool):
    """It asks for `pool` so as to close first: the pool waits for the writes that it holds."""
    with Gate(box, api) as gate:
        yield gate
