"""Which writes depend on claimkeeper. No replica runs, so exactly those writes fail."""

import json
import random
from collections import Counter
from itertools import product

import pytest

from claimkeeper.rules.routes.kinds.readers import is_mesh_route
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
    GRPC_ROUTE,
    HTTP_ROUTE,
    INGRESS,
    ROUTE_KINDS,
    SERVICE,
    SOLVER,
    TLS_ROUTE,
    route,
)

pytestmark = pytest.mark.core

DOWN = "replicas=0,singleTenant=true,routes.mode=enforce"
# Adds to a kind whose specs the conditions would otherwise compare.
WIDER = {"group": routes.GATEWAY_GROUP, "version": "v1", "kind": GRPC_ROUTE, "plural": "grpcroutes"}
WIDER |= {"fields": "{spec.alias}", "annotations": "{a.test/aliases}"}
SOURCES = RouteRule.parse(
    [], [], extra_kinds=routes.EXTRA_KINDS_JSON, exempt_classes=[routes.EXEMPT_CLASS]
).sources
OTHER_KINDS = (*routes.CATALOGUE[len(ROUTE_KINDS) : -1], routes.SITE)
ALIASED = {
    "aliased": {"konghq.com/host-aliases": "*.B.test., c.test"},
    "patterned": {"konghq.com/host-aliases": "b.*"},
}
HARMLESS = {INGRESS: {"ingressClassName": "other"}, HTTP_ROUTE: {"rules": []}}
CLAIM = {
    "apiVersion": "claimkeeper.takoform.com/v1beta1",
    "kind": "HostnameClaim",
    "metadata": {"namespace": "default", "name": "lent", "annotations": {CLAIMS: "a/b"}},
    "spec": {"hostnames": ["lent.test"]},
}


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    """The routes are stored before the chart is installed."""
    with start_sandbox() as (box, api):
        routes.install_all_crds(api)
        api.store(objects.namespace("platform"), *LARGE.values())
        api.store(*(made(kind, "live") for kind in (*OTHER_KINDS, SERVICE)))
        for kind in ROUTE_KINDS:
            api.store(route(kind, "default", "live", "a.test", "b.test"))
            api.store(*(made(kind, f"shape-{n}", spec) for n, spec in enumerate(shapes(kind))))
        api.store(*(made(INGRESS, f"annotated-{n}", *one) for n, one in enumerate(ANNOTATED)))
        for kind in (*ROUTE_KINDS, *OTHER_KINDS, SERVICE):
            api.store(made(kind, "plain"))
            for part, key in (("annotations", CLAIMS), ("labels", SOLVER)):
                api.store(made(kind, f"with-{part}", **{part: {key: "true"}}))
        for kind, (name, annotations) in product(HARMLESS, ALIASED.items()):
            api.store(made(kind, name, annotations=annotations))
        box.install("replicas=0,routes.mode=warn", wait=False)
        # Claims fail closed under warn too.
        box.run("kubectl", "delete", "validatingwebhookconfiguration", "claimkeeper")
        eventually(lambda: api.create(CLAIM).ok, True)
        exempt = "routes.exemptNamespaces={kube-system,platform}"
        classes = f"routes.exemptIngressClasses={{{routes.EXEMPT_CLASS}}}"
        box.install(DOWN, exempt, classes, *routes.EXTRA_KINDS_VALUES, wait=False)
        for probe in (made(INGRESS, "new"), domain("A.test")):
            eventually(lambda probe=probe: api.create(probe, dry_run=True).code, 500)
        yield box, api


@pytest.fixture(scope="module")
def down(api):
    return api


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


def patched(api, manifest, change, suffix=""):
    """The same for a merge patch."""
    path = f"{path_of(manifest)}{suffix}?dryRun=All"
    return called(api.request("PATCH", path, change, "application/merge-patch+json"))


def gained(kind, old, new):
    return SOURCES[kind].names(new).keys() - SOURCES[kind].names(old).keys()


def served(kind, manifest):
    return {name for name, mention in SOURCES[kind].names(manifest).items() if mention.serves}


def is_odd(kind, manifest):
    """Whether it asks for no name or for every name."""
    names = SOURCES[kind].names(manifest)
    return not names or "*" in names


def webhook_of(kind):
    if kind in ROUTE_KINDS:
        return "validate-ingress" if kind == INGRESS else "validate-route"
    return "validate-other-route"


@pytest.mark.parametrize("kind", ROUTE_KINDS)
def test_a_spec_calls_claimkeeper_exactly_when_it_gains_a_name_or_is_odd(down, kind):
    for spec in shapes(kind):
        expected = None if is_mesh_route(spec) else webhook_of(kind)
        assert called(down.create(made(kind, "new", spec), dry_run=True)) == expected, spec
    for (number, before), spec in product(enumerate(shapes(kind)), shapes(kind)):
        old, new = (made(kind, f"shape-{number}", one) for one in (before, spec))
        gains = gained(kind, old, new) or served(kind, new) - served(kind, old)
        is_reviewed = before != spec and (is_odd(kind, old) or is_odd(kind, new))
        calls = gains or (is_reviewed and not is_mesh_route(spec))
        assert update(down, new) == (webhook_of(kind) if calls else None), (before, spec)


def test_no_change_of_spec_and_annotations_gains_a_name_or_alters_a_catch_all_unseen(down):
    choose, seen = random.Random(17), Counter()
    for number, before in enumerate(ANNOTATED):
        same_spec = [(before[0], annotations) for annotations in ANNOTATIONS]
        same_annotations = [(spec, before[1]) for spec in choose.sample(shapes(INGRESS), 5)]
        for after in (*choose.sample(SPECS_AND_ANNOTATIONS, 10), *same_spec, *same_annotations):
            old, new = (made(INGRESS, f"annotated-{number}", *one) for one in (before, after))
            if gained(INGRESS, old, new):
                seen["gains"] += 1
            elif before[0] != after[0] and is_odd(INGRESS, old):
                seen["odd"] += 1
            else:
                continue
            assert update(down, new) == "validate-ingress", (before, after)
    assert min(seen["gains"], seen["odd"]) > 50


@pytest.mark.parametrize("suffix", ["", "/status"])
@pytest.mark.parametrize("kind", [*ROUTE_KINDS, *OTHER_KINDS, SERVICE])
def test_each_annotation_that_is_read_calls_claimkeeper(down, kind, suffix):
    def becomes(key):
        return patched(down, made(kind, "plain"), {"metadata": {"annotations": {key: "b"}}}, suffix)

    # A write to a custom resource's status changes nothing else.
    expected = webhook_of(kind) if not suffix or kind in (INGRESS, SERVICE) else None
    for key in SOURCES[kind].annotations:
        assert becomes(f"{key}web" if key.endswith(".") else key) == expected, key
    assert becomes("unread") is None


@pytest.mark.parametrize("kind", [INGRESS, HTTP_ROUTE])
def test_a_route_may_drop_a_plain_alias_but_a_catch_all_may_not(down, kind):
    assert update(down, made(kind, "aliased", annotations={})) is None
    assert update(down, made(kind, "aliased", shapes(kind)[3], ALIASED["aliased"]))
    smaller = route(kind, "default", "aliased", "a.test", annotations=ALIASED["aliased"])
    assert update(down, smaller | {"spec": smaller["spec"] | HARMLESS[kind]}) is None
    assert update(down, made(kind, "patterned", annotations={})) == webhook_of(kind)
    patterned = made(kind, "patterned", smaller["spec"] | HARMLESS[kind], ALIASED["patterned"])
    assert update(down, patterned) == webhook_of(kind)


def test_a_mesh_route_calls_claimkeeper_for_its_dns_name(down):
    mesh = route(HTTP_ROUTE, "default", "new", parents=[routes.MESH_SERVICE])
    down.create(mesh, dry_run=True).stored()
    mesh["metadata"]["annotations"] = {EXTERNAL_DNS: "b.test"}
    assert called(down.create(mesh, dry_run=True)) == "validate-route"


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_kind_calls_claimkeeper_when_its_spec_changes(down, kind):
    live = made(kind, "live")
    assert called(down.create(made(kind, "new"), dry_run=True)) == "validate-other-route"
    assert called(down.patch(live, {"spec": {"host": "b.test"}})) == "validate-other-route"
    assert called(down.patch(live, {"spec": None})) == "validate-other-route"
    down.patch(live, {"status": {"a": "b"}}, "/status").stored()
    down.create(route(kind, "kube-system", "new", "a.test"), dry_run=True).stored()


@pytest.mark.parametrize("suffix", ["", "/status"])
def test_a_service_calls_claimkeeper_only_for_its_annotation(down, suffix):
    def becomes(annotations):
        change = {"metadata": {"annotations": annotations}, "spec": {"ports": [{"port": 81}]}}
        return patched(down, made(SERVICE, "live"), change, suffix)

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


def test_the_largest_ingress_calls_claimkeeper_only_if_its_spec_changes(down):
    largest = LARGE["most"]
    rules = largest["spec"]["rules"]
    assert patched(down, largest, {"metadata": {"labels": {"a": "b"}}}) is None
    # `called` fails on any other error, such as a condition that ran out of budget.
    for changed in (rules[::-1], rules[:1]):
        assert update(down, largest | {"spec": {"rules": changed}})
    assert called(down.create(bare(INGRESS, "new", [""] * MOST + ["a"]), dry_run=True))


def test_the_costliest_comparisons_stay_within_the_cost_limit(down):
    """`called` fails on any other error, such as a condition that ran out of budget."""
    ingress, http = (json.loads(json.dumps(LARGE[name])) for name in ("paths", "values"))
    ingress["spec"]["rules"].reverse()
    ingress["spec"]["tls"].reverse()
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
        return bool(patched(down, made(kind, name), change, suffix))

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
        return patched(down, CLAIM, {"metadata": {"annotations": annotations}})

    assert becomes({CLAIMS: "c/d"}) == becomes(None) == "validate-claim"
    assert becomes({"unread": "a"}) is None


def test_an_entry_for_a_built_in_kind_calls_claimkeeper_for_what_it_adds(box, down):
    """It is last, since it changes the install."""
    plain = made(GRPC_ROUTE, "plain")
    aliased = plain | {"spec": plain["spec"] | {"alias": "b.test"}}
    annotated = made(GRPC_ROUTE, "plain", annotations={"a.test/aliases": "b.test"})
    assert (update(down, aliased), update(down, annotated)) == (None, None)
    settings = (f"routes.extraKinds[0].{key}={value}" for key, value in WIDER.items())
    box.install(DOWN, *settings, wait=False)
    eventually(lambda: update(down, aliased), "validate-route")
    assert update(down, annotated) == "validate-route"
