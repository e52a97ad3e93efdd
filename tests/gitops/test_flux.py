"""The real `flux diff`, which makes the dry runs that Flux's controller makes before it applies."""

import asyncio

import pytest
import yaml

from claimkeeper.sandbox import binaries
from tests.gitops.commits import EXAMPLES, ROOT, example, hostnames, named, shop, versions
from tests.support.api import retried
from tests.support.objects import namespace
from tests.support.routes import ingress, install_crds, new_hostname, taken

EXAMPLE = EXAMPLES / "flux/storefront.yaml"
SAME, CHANGED, FAILED = 0, 1, 2


@pytest.fixture(scope="module")
def flux():
    return asyncio.run(binaries.fetch("flux-2.8", ["flux 2.8.*"], ("flux",), print)) / "flux"


@pytest.fixture(scope="module")
def sandbox(route_sandbox, flux):
    """With Flux's own CRDs, whose schemas have accepted the example."""
    box, api = route_sandbox
    components = "--components=source-controller,kustomize-controller"
    exported = yaml.load_all(box.run(flux, "install", "--export", components), yaml.CSafeLoader)
    kinds = [one["kind"] for one in example(EXAMPLE)]
    crds = [one for one in exported if one.get("spec", {}).get("names", {}).get("kind") in kinds]
    install_crds(api, *crds)
    api.store(namespace("flux-system"))
    box.run("kubectl", "create", "--validate=strict", f"-f={EXAMPLE}")
    return route_sandbox


@pytest.fixture
def diff(api, flux, tmp_path):
    """The exit status and the output for a commit of these manifests, or for a folder."""

    def run(*manifests, folder=tmp_path / "commit"):
        if manifests:
            folder.mkdir(exist_ok=True)
            (folder / "resources.yaml").write_text(yaml.safe_dump_all(manifests))
        options = f"--path={folder}", f"--cache-dir={tmp_path / 'cache'}", "--progress-bar=false"
        done = api.run(flux, "diff", "kustomization", "storefront", *options)
        return done.returncode, done.stdout + done.stderr

    return run


def deployed(api, *manifests):
    """Stores them as the example's Kustomization would have."""
    owner = {"name": "storefront", "namespace": "flux-system"}
    labels = {f"kustomize.toolkit.fluxcd.io/{key}": value for key, value in owner.items()}
    for manifest in manifests:
        meta = manifest["metadata"]
        owned = manifest | {"metadata": meta | {"labels": meta.get("labels", {}) | labels}}
        retried(lambda owned=owned: api.apply(owned, "kustomize-controller")).stored()


def test_the_example_names_a_folder_that_the_cluster_accepts(api, diff):
    _, kustomization = example(EXAMPLE)
    folder = ROOT / kustomization["spec"]["path"]
    own_namespace, *others = example(folder / "resources.yaml")
    deployed(api, own_namespace)
    status, output = diff(folder=folder)
    assert (status, output.count(" created")) == (CHANGED, 5), output
    deployed(api, *others)
    versions(api, own_namespace["metadata"]["name"])
    assert diff(folder=folder) == (SAME, "")


def test_another_spelling_is_no_difference_and_another_name_is(api, ns, diff):
    deployed(api, *shop(ns))
    settled = versions(api, ns)
    assert diff(*shop(ns, hostname="SHOP.example.com")) == (SAME, "")
    status, output = diff(*shop(ns, hostname="Store.example.com"))
    assert (status, "+ store.example.com" in output) == (CHANGED, True), output
    assert versions(api, ns) == settled


def test_a_domain_cannot_be_renamed_until_the_old_one_is_gone(api, ns, diff):
    deployed(api, *shop(ns))
    status, output = diff(*shop(ns, "store"))
    assert (status, f"{ns}/shop" in output) == (FAILED, True), output
    api.delete(shop(ns)[0]).stored()
    assert diff(*shop(ns, "store"))[0] == CHANGED
    assert hostnames(api, ns) == {}


def test_a_hand_over_takes_two_commits(api, ns, diff):
    deployed(api, *named(ns, "a", "b"))
    status, output = diff(*named(ns, "b", "c"))
    assert (status, f"{ns}/d1" in output) == (FAILED, True), output
    deployed(api, *named(ns, "a", "c"))
    assert diff(*named(ns, "b", "c"))[0] == CHANGED


def test_a_commit_that_conflicts_with_itself_passes_the_dry_run(ns, diff):
    status, output = diff(*named(ns, "a", "a"))
    assert (status, output.count(" created")) == (CHANGED, 2), output


def test_an_ingress_is_renamed_in_one_commit_and_moved_in_two(api, ns, diff):
    hostname, other = new_hostname(), api.namespace()
    deployed(api, old := ingress(ns, "web", hostname))
    assert diff(ingress(ns, "renamed", hostname))[0] == CHANGED
    status, output = diff(moved := ingress(other, "web", hostname))
    assert (status, taken(hostname) in output) == (FAILED, True), output
    api.delete(old).stored()
    assert diff(moved)[0] == CHANGED
