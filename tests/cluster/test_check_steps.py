"""The warning about an apply that is refused on the way. Its steps are run on the real webhook."""

import re
from itertools import groupby

import pytest

from tests.manifests.checking import check, dump
from tests.support.objects import consumer, domain, namespace, queue, unique, worker


def findings(api, files, *options):
    """Other tests leave objects in this cluster, so only what concerns the files counts."""
    report = check("--cluster", "-", *options, stdin=dump(*files), env=api.environment)
    assert report.of("unchecked") == []
    return [one for one in report.findings if one["file"] and one["rule"] != "dangling-reference"]


def follow(api, warning, files):
    """As Flux does it: every write of a step passes a dry run before any is made."""
    by_name = {(one["kind"], one["metadata"]["name"]): one for one in files}
    steps = [
        (*re.fullmatch(r"(.*) in step (\d+)", side["role"]).groups(), side["object"])
        for side in warning["related"]
    ]
    for _, step in groupby(steps, key=lambda one: one[1]):
        writes = []
        for action, _, about in step:
            manifest = by_name[about["kind"], about["name"]]
            match action:
                case "is applied":
                    writes.append(manifest)
                case "moves to a spare hostname":
                    writes.append(manifest | {"spec": manifest["spec"] | {"hostname": "a.spare"}})
                case "moves to a spare tenant":
                    writes.append(namespace(about["name"], unique("spare")))
                case _:
                    assert action == "is deleted"
                    api.delete(manifest).stored()
        for dry_run in (True, False):
            for manifest in writes:
                api.apply(manifest, dry_run=dry_run).stored()
    return [action for action, _, _ in steps]


def domains(ns, **hostnames):
    return [domain(ns, name, f"{label}.example") for name, label in hostnames.items()]


def consumers(ns, **edges):
    return [consumer(ns, name, *queues) for name, queues in edges.items()]


APPLIED = "is applied"
CASES = {
    "a hostname passed on": (domains, {"old": "a"}, {"new": "a", "old": "b"}, [APPLIED] * 2),
    "a chain": (domains, {"p": "a", "q": "b"}, {"o": "a", "p": "b", "q": "c"}, [APPLIED] * 3),
    "a swap": (
        domains,
        {"p": "a", "q": "b"},
        {"p": "b", "q": "a"},
        ["moves to a spare hostname", APPLIED, APPLIED],
    ),
    "a reversed edge": (consumers, {"p": "ab", "q": "b"}, {"q": "ba", "p": "a"}, [APPLIED] * 2),
    "a reversed chain": (
        consumers,
        {"p": "ab", "q": "bc", "r": "c"},
        {"r": "cb", "q": "ba", "p": "a"},
        [APPLIED] * 3,
    ),
    "swapped queues": (
        consumers,
        {"p": "a", "q": "b"},
        {"p": "b", "q": "a"},
        ["is deleted", APPLIED, APPLIED],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_steps_lead_where_one_apply_is_refused(api, ns, case):
    make, before, after, actions = CASES[case]
    for manifest in make(ns, **before):
        api.apply(manifest).stored()
    files = make(ns, **after)
    (warning,) = findings(api, files)
    assert (warning["severity"], warning["rule"]) == ("warning", "apply-order")
    assert warning["object"]["name"] == files[0]["metadata"]["name"]
    assert api.apply(files[0], dry_run=True).refusal()

    assert follow(api, warning, files) == actions
    assert [api.get(one)["spec"] for one in files] == [one["spec"] for one in files]
    assert findings(api, files) == []


def test_a_namespace_moves_once_its_domain_has_changed(api, ns, tenant):
    mover = unique("ns")
    for manifest in namespace(mover, unique("tenant")), *domains(ns, p="a"), *domains(mover, q="a"):
        api.apply(manifest).stored()
    files = [namespace(mover, tenant), *domains(mover, q="b")]
    (warning,) = findings(api, files)
    assert api.apply(files[0], dry_run=True).refusal()
    assert follow(api, warning, files) == [APPLIED] * 2


def test_two_namespaces_swap_tenants(api):
    (one, other), (red, blue) = ((unique(word), unique(word)) for word in ("ns", "tenant"))
    for manifest in namespace(one, red), namespace(other, blue):
        api.apply(manifest).stored()
    api.store(*domains(one, p="a"), *domains(other, q="a"))
    files = [namespace(one, blue), namespace(other, red)]
    (warning,) = findings(api, files)
    assert follow(api, warning, files) == ["moves to a spare tenant", APPLIED, APPLIED]


def test_a_namespace_that_has_a_domain_keeps_its_label(api, tenant):
    api.apply(namespace(ns := unique("ns"), tenant)).stored()
    api.store(*domains(ns, p="a"))
    assert api.apply(namespace(ns), dry_run=True).refusal()
    report = check("--cluster", "-", stdin=dump(namespace(ns)), env=api.environment)
    own = [one for one in report.of("error") if one["object"]["namespace"] == ns]
    assert [one["rule"] for one in own] == ["no-tenant"]


def test_writes_that_pass_in_any_order_get_no_warning(api, ns, tenant):
    new = unique("ns")
    api.store(*domains(ns, p="a"), *consumers(ns, p="ab"))
    files = [*domains(ns, p="b"), *domains(new, q="c"), *consumers(ns, p="ac", q="cb")]
    assert findings(api, [*files, namespace(new, tenant)]) == []


def test_an_error_is_not_also_a_warning(api, ns):
    api.store(*domains(ns, p="a"))
    assert [one["rule"] for one in findings(api, domains(ns, q="a"))] == ["duplicate-hostname"]


def test_with_strict_references_the_targets_go_first(api, ns):
    files = [consumer(ns, "c", "q"), worker(ns), queue(ns, "q")]
    assert findings(api, files) == []
    (warning,) = findings(api, files, "--strict-references")
    steps = {side["object"]["name"]: side["role"] for side in warning["related"]}
    first, second = (f"{APPLIED} in step {n}" for n in (1, 2))
    assert steps == {"app": first, "q": first, "c": second}
