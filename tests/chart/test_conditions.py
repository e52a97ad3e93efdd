"""Which writes depend on claimkeeper. No replica runs, so exactly those writes fail."""

import json
import random
from itertools import product

import pytest

from claimkeeper.rules.routes.rule import RouteRule
from tests.chart.shapes import (
    ANNOTATED,
    ANNOTATIONS,
    LARGE,
    LONGEST,
    MOST,
    SPECS_AND_ANNOTATIONS,
    bare,
    made,
    many_paths,
    many_values,
    numbered,
    shapes,
)
from tests.support import objects, routes
from tests.support.api import eventually, path_of
from tests.support.routes import (
    ALIAS,
    CLAIMS,
    EXTERNAL_DNS,
    HTTP_ROUTE,
    INGRESS,
    ROUTE_KINDS,
    SERVICE,
    SOLVER,
    TLS_ROUTE,
    VIRTUAL_SERVER,
    route,
)

pytestmark = pytest.mark.core

DOWN = "replicas=0,singleTenant=true,routes.mode=enforce"
SOURCES = RouteRule.parse([], [], extra_kinds=routes.EXTRA_KINDS_JSON).sources
OTHER_KINDS = (*routes.ALL_KINDS[len(ROUTE_KINDS) :], VIRTUAL_SERVER)
assert set(SOURCES[INGRESS].annotations) <= {key for one in ANNOTATIONS for key in one}
CLAIM = {
    "apiVersion": "claimkeeper.takoform.com/v1beta1",
    "kind": "HostnameClaim",
    "metadata": {"namespace": "default", "name": "lent", "annotations": {CLAIMS: "a/b"}},
    "spec": {"hostnames": ["lent.test"]},
}


@pytest.fixture(scope="module")
def down(start_sandbox):
    """The routes are stored before the chart is installed."""
    with start_sandbox() as (box, api):
        routes.install_all_crds(api, VIRTUAL_SERVER)
        api.store(objects.namespace("platform"), *LARGE.values())
        api.store(*(made(kind, "live") for kind in (*OTHER_KINDS, SERVICE)))
        for kind in ROUTE_KINDS:
            api.store(route(kind, "default", "live", "a.test", "b.test"))
            api.store(*(made(kind, f"shape-{n}", spec) for n, spec in enumerate(shapes(kind))))
        api.store(*(made(INGRESS, f"annotated-{n}", *one) for n, one in enumerate(ANNOTATED)))
        for kind in (*ROUTE_KINDS, *OTHER_KINDS, SERVICE):
            api.store(made(kind, "plain"))
            for part, key in (("annotations", CLAIMS), ("labels", SOLVER)):
                api.store(route(kind, "default", f"with-{part}", "a.test", **{part: {key: "true"}}))
        box.install("replicas=0,routes.mode=warn", wait=False)
        # Claims fail closed under warn too.
        box.run("kubectl", "delete", "validatingwebhookconfiguration", "claimkeeper")
        eventually(lambda: api.create(CLAIM).ok, True)
        exempt = "routes.exemptNamespaces={kube-system,platform}"
        box.install(DOWN, exempt, *routes.EXTRA_KINDS_VALUES, wait=False)
        for probe in (made(INGRESS, "new"), domain("A.test")):
            eventually(lambda probe=probe: api.create(probe, dry_run=True).code, 500)
        yield api


def domain(hostname):
    return objects.domain("default", "new", hostname)


def called(reply):
    """The id of the webhook that the API server could not reach, or None if it tried none."""
    if reply.ok:
        return None
    _, failed, rest = reply.message.partition('failed calling webhook "')
    assert failed, reply.message[:500]
    return rest.partition(".claimkeeper.takoform.com")[0]


def update(api, manifest, suffix=""):
    """The webhook that is called when the stored object becomes this one."""
    change = [
        {"op": "add", "path": "/spec", "value": manifest["spec"]},
        {
            "op": "add",
            "path": "/metadata/annotations",
            "value": manifest["metadata"].get("annotations", {}),
        },
    ]
    path = f"{path_of(manifest)}{suffix}?dryRun=All"
    return called(api.request("PATCH", path, change, "application/json-patch+json"))


def gained(kind, old, new):
    return SOURCES[kind].names(new).keys() - SOURCES[kind].names(old).keys()


@pytest.mark.parametrize("kind", ROUTE_KINDS)
def test_a_spec_calls_claimkeeper_exactly_when_it_gains_a_name(down, kind):
    webhook = "validate-ingress" if kind == INGRESS else "validate-route"
    for spec in shapes(kind):
        new = made(kind, "new", spec)
        expected = webhook if SOURCES[kind].names(new) else None
        assert called(down.create(new, dry_run=True)) == expected, spec
    for (number, before), spec in product(enumerate(shapes(kind)), shapes(kind)):
        old, new = (made(kind, f"shape-{number}", one) for one in (before, spec))
        assert update(down, new) == (webhook if gained(kind, old, new) else None), (before, spec)


def test_no_change_of_spec_and_annotations_gains_a_name_unseen(down):
    choose, gains = random.Random(17), 0
    for number, before in enumerate(ANNOTATED):
        for after in choose.sample(SPECS_AND_ANNOTATIONS, 15):
            old, new = (made(INGRESS, f"annotated-{number}", *one) for one in (before, after))
            if gained(INGRESS, old, new):
                gains += 1
                assert update(down, new) == "validate-ingress", (before, after)
    assert gains > 100


@pytest.mark.parametrize("suffix", ["", "/status"])
def test_an_annotation_calls_claimkeeper_only_if_it_is_read_and_new_or_changed(down, suffix):
    for (number, (spec, before)), after in product(enumerate(ANNOTATED[:15]), ANNOTATIONS):
        expected = "validate-ingress" if dict(after.items() - before.items()) else None
        new = made(INGRESS, f"annotated-{number}", spec, after)
        assert update(down, new, suffix) == (None if "unread" in after else expected), after


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_kind_calls_claimkeeper_when_its_spec_changes(down, kind):
    assert called(down.create(made(kind, "new"), dry_run=True)) == "validate-other-route"
    assert update(down, route(kind, "default", "live", "b.test")) == "validate-other-route"
    assert update(down, made(kind, "live", annotations={EXTERNAL_DNS: "b.test"})) is None
    assert called(down.patch(made(kind, "live"), {"spec": None})) == "validate-other-route"
    down.patch(made(kind, "live"), {"status": {"a": "b"}}, "/status").stored()
    down.create(route(kind, "kube-system", "new", "a.test"), dry_run=True).stored()


@pytest.mark.parametrize("suffix", ["", "/status"])
def test_a_service_calls_claimkeeper_only_for_its_annotation(down, suffix):
    def becomes(annotations):
        path = f"{path_of(made(SERVICE, 'live'))}{suffix}?dryRun=All"
        change = {"metadata": {"annotations": annotations}, "spec": {"ports": [{"port": 81}]}}
        return called(down.request("PATCH", path, change, "application/merge-patch+json"))

    assert becomes({EXTERNAL_DNS: "b.test"}) == "validate-other-route"
    for harmless in ({EXTERNAL_DNS: "a.test"}, {ALIAS: "b.test"}, None):
        assert becomes(harmless) is None
    assert called(down.create(made(SERVICE, "new"), dry_run=True)) == "validate-other-route"
    down.create(route(SERVICE, "default", "new"), dry_run=True).stored()


def test_every_served_version_is_matched(down):
    older = route(HTTP_ROUTE, "default", "new", "a.test", version="v1beta1")
    assert called(down.create(older)) == "validate-route"
    assert down.get(older) is None


@pytest.mark.parametrize("kind", ROUTE_KINDS)
def test_with_every_replica_down_a_route_can_do_all_but_add_a_hostname(down, kind):
    stored = route(kind, "default", "live")
    assert called(down.patch(stored, routes.with_hostnames(stored, "a.test", "c.test")))
    assert routes.hostnames_of(down.get(stored)) == ["a.test", "b.test"]
    down.patch(stored, routes.with_hostnames(stored, "b.test")).stored()
    status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
    assert down.patch(stored, status, "/status").stored()["status"] == status["status"]
    down.patch(stored, {"metadata": {"annotations": {"a": "b"}, "labels": {"a": "b"}}}).stored()
    down.delete(stored).stored()
    assert down.get(stored) is None
    for namespace in ("kube-system", "platform", "claimkeeper"):
        down.store(route(kind, namespace, "exempt", "a.test"))


@pytest.mark.parametrize("kind", [INGRESS, TLS_ROUTE])
def test_a_long_list_is_compared_one_by_one_within_the_cost_limit(down, kind):
    def becomes(hostnames):
        return update(down, bare(kind, "longest", hostnames))

    stored = numbered(LONGEST)
    for same_or_fewer in (stored, stored[1:], stored[::-1], stored[-1:] * LONGEST):
        assert becomes(same_or_fewer) is None
    assert becomes([*stored[:-1], "new.example.com"])


def test_the_largest_ingress_calls_claimkeeper_only_if_its_rules_change(down):
    largest = LARGE["most"]
    rules = largest["spec"]["rules"]
    assert update(down, largest | {"spec": {"rules": rules, "ingressClassName": "other"}}) is None
    # `called` fails on any other error, such as a condition that ran out of budget.
    for changed in (rules[::-1], rules[:1]):
        assert update(down, largest | {"spec": {"rules": changed}})
    assert called(down.create(bare(INGRESS, "new", [""] * MOST + ["a"]), dry_run=True))


def test_the_costliest_comparisons_stay_within_the_cost_limit(down):
    """`called` fails on any other error, such as a condition that ran out of budget."""
    ingress, http = (json.loads(json.dumps(LARGE[name])) for name in ("paths", "values"))
    ingress["spec"]["rules"].reverse()
    ingress["metadata"]["annotations"].popitem()
    http["spec"]["hostnames"].reverse()
    assert (update(down, ingress), update(down, http)) == (None, None)
    ingress["spec"]["rules"][-1]["http"]["paths"][-1]["path"] = "/`"
    http["spec"]["rules"][-1]["matches"][-1]["queryParams"][-1]["value"] = "`"
    assert (update(down, ingress), update(down, http)) == ("validate-ingress", "validate-route")
    crowded = dict.fromkeys(map(str, range(50_000)), "")
    assert update(down, made(INGRESS, "shape-0", shapes(INGRESS)[0], crowded))


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("aliases", many_paths(1, 2)),
        ("paths", many_paths(1, 20_000)),
        ("values", many_values(1, 10_000)),
        ("values", many_values(20_000, 0)),
    ],
    ids=range(4),
)
def test_growing_into_a_catch_all_calls_claimkeeper(down, name, spec):
    old = LARGE[name]
    assert gained(old["kind"], old, old | {"spec": spec}) == {"*"}
    assert update(down, old | {"spec": spec})


@pytest.mark.parametrize("hostname", ["a.test", "xn--bcher-kva.a-1.test", "a." * 126 + "a"])
def test_with_one_tenant_a_canonical_hostname_is_not_mutated(down, hostname):
    assert called(down.create(domain(hostname))) == "validate-domain"


@pytest.mark.parametrize(
    "hostname",
    [
        "A.test",
        "a.test.",
        "a.test\n",
        "*.test",
        "test",
        "é.test",
        "a" * 64 + ".test",
        1,
        [],
        "a." * 127 + "a",
    ],
)
def test_any_other_hostname_is_left_to_claimkeeper_to_spell_or_explain(down, hostname):
    assert called(down.create(domain(hostname))) == "mutate-domain"


@pytest.mark.parametrize("spec", [None, "text", [], {}])
def test_a_domain_without_a_hostname_is_left_to_the_schema(down, spec):
    assert down.create(domain("") | {"spec": spec}).code == 422


@pytest.mark.parametrize("kind", [*ROUTE_KINDS, *OTHER_KINDS, SERVICE])
@pytest.mark.parametrize(("part", "key"), [("annotations", CLAIMS), ("labels", SOLVER)])
def test_a_marked_route_calls_claimkeeper_at_every_change_that_could_matter(down, kind, part, key):
    def calls(name, change, suffix=""):
        path = f"{path_of(made(kind, name))}{suffix}?dryRun=All"
        return bool(called(down.request("PATCH", path, change, "application/merge-patch+json")))

    marked, other = f"with-{part}", {"metadata": {"annotations": {"unread": "a"}}}
    spec = {"spec": {"ingressClassName": "a"} if kind == INGRESS else {"ports": [{"port": 81}]}}
    assert calls("plain", {"metadata": {part: {key: "true"}}})
    for value in (None, "other"):
        assert calls(marked, {"metadata": {part: {key: value}}})
    assert calls(marked, spec)
    assert calls(marked, other)
    assert not calls("plain", other)
    assert calls(marked, other, "/status") == (kind in (INGRESS, SERVICE))
    assert not calls(marked, {"metadata": {"labels": {"a": "b"}, "finalizers": ["a.test/b"]}})


def test_a_claim_calls_claimkeeper_when_it_names_another_lender(down):
    def becomes(annotations):
        path = f"{path_of(CLAIM)}?dryRun=All"
        change = {"metadata": {"annotations": annotations}}
        return called(down.request("PATCH", path, change, "application/merge-patch+json"))

    assert becomes({CLAIMS: "c/d"}) == becomes(None) == "validate-claim"
    assert becomes({"unread": "a"}) is None
