"""Which writes depend on claimkeeper under routes.strict. No replica runs, so those fail."""

import json
import random
from itertools import product

import pytest

from claimkeeper.rules.routes.rule import RouteRule
from tests.chart.test_conditions import DOWN, LONGEST, MOST, bare, called, numbered, shapes
from tests.support import strict
from tests.support.api import eventually, path_of
from tests.support.routes import GRPC_ROUTE, HTTP_ROUTE, INGRESS, ROUTE_KINDS
from tests.support.strict import ALIAS, EXTERNAL_DNS, PATH_MATCHER, SERVICE, VIRTUAL_SERVER, route

pytestmark = pytest.mark.core

SOURCES = RouteRule.parse([], [], strict=True, extra_kinds=strict.EXTRA_KINDS_JSON).sources
OTHER_KINDS = (*strict.STRICT_KINDS[len(ROUTE_KINDS) :], VIRTUAL_SERVER)
ANNOTATIONS = [
    {},
    {"unread": "b.test"},
    {ALIAS: "b.test"},
    {ALIAS: "b.test, ~^.*$"},
    {PATH_MATCHER: "Path"},
    *(
        {key: "Host(`b.test`) || Path"}
        for key in (PATH_MATCHER, PATH_MATCHER.upper(), PATH_MATCHER.replace("k", "\u212a"))
    ),
    {"nginx.ingress.kubernetes.io/from-to-www-redirect": "true"},
]
assert set(SOURCES[INGRESS].annotations) <= {key for one in ANNOTATIONS for key in one}


def paths(*texts):
    backend = {"service": {"name": "w", "port": {"number": 1}}}
    return [{"path": text, "pathType": "Prefix", "backend": backend} for text in texts]


def matching(*matches):
    return {"hostnames": ["a.test"], "rules": [{}, {"matches": list(matches)}]}


def strict_shapes(kind):
    texts = ("/a", "/`")
    if kind == INGRESS:
        more = [{"rules": [{"host": "a.test", "http": {"paths": paths(one)}}]} for one in texts]
    elif kind == GRPC_ROUTE:
        more = [matching({"method": {k: v}}) for k, v in product(("service", "method"), texts)]
    elif kind == HTTP_ROUTE:
        more = [matching({"method": "GET", "path": {"value": one}}) for one in texts]
        for part, text in product(("headers", "queryParams"), texts):
            more.append(matching({}, {part: [{"name": "a", "value": text}]}))
    else:
        more = []
    return [*shapes(kind), *more]


def made(kind, name, spec=None, annotations=None):
    manifest = route(kind, "default", name, "a.test")
    if annotations is not None:
        manifest["metadata"]["annotations"] = annotations
    return manifest | ({"spec": spec} if spec else {})


def many_paths(rules, each, text="/"):
    hosts = numbered(rules)
    return {"rules": [{"host": host, "http": {"paths": paths(*[text] * each)}} for host in hosts]}


def many_values(matches, each, text="a"):
    values = [{"name": "a", "value": text}] * each
    return matching(*[{"headers": values, "queryParams": values}] * matches) | {
        "hostnames": numbered(LONGEST)
    }


# The costliest objects that are compared name by name, and some that are not.
LARGE = {
    "paths": made(
        INGRESS,
        "paths",
        many_paths(LONGEST, 4, "/" + "a" * 110),
        dict.fromkeys((f"{'a' * 55}/{name:b<63}" for name in map(str, range(LONGEST))), ""),
    ),
    "values": made(HTTP_ROUTE, "values", many_values(256, 32, "a" * 51)),
    "most": bare(INGRESS, "most", ["a", "b"] * (MOST // 2)),
    "aliases": made(INGRESS, "aliases", many_paths(1, 1), {ALIAS: "," * 19_997}),
}
SPECS_AND_ANNOTATIONS = list(product(strict_shapes(INGRESS), ANNOTATIONS))
ANNOTATED = random.Random(16).sample(SPECS_AND_ANNOTATIONS, 30)


@pytest.fixture(scope="module")
def down(start_sandbox):
    """The routes are stored before the chart is installed."""
    with start_sandbox() as (box, api):
        strict.install_crds(api, *map(strict.crd, (*strict.STRICT_KINDS[1:], VIRTUAL_SERVER)))
        api.store(*LARGE.values(), *(made(kind, "live") for kind in (*OTHER_KINDS, SERVICE)))
        for kind in ROUTE_KINDS:
            api.store(*(made(kind, f"shape-{n}", s) for n, s in enumerate(strict_shapes(kind))))
        api.store(*(made(INGRESS, f"annotated-{n}", *one) for n, one in enumerate(ANNOTATED)))
        extra = [
            f"routes.extraKinds[{n}].{key}="
            + (value if isinstance(value, str) else f"{{{','.join(value)}}}")
            for n, kind in enumerate(strict.EXTRA_KINDS)
            # Helm drops an empty value that is the first of its entry.
            for key, value in reversed(kind.items())
        ]
        box.install(*DOWN, "takoform.enabled=false", "routes.strict=true", *extra, wait=False)
        eventually(lambda: api.create(made(INGRESS, "new"), dry_run=True).code, 500)
        yield api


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
    for spec in strict_shapes(kind):
        new = made(kind, "new", spec)
        expected = webhook if SOURCES[kind].names(new) else None
        assert called(down.create(new, dry_run=True)) == expected, spec
    for (number, before), spec in product(enumerate(strict_shapes(kind)), strict_shapes(kind)):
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
    most = LARGE["most"]
    assert update(down, most) is None
    assert update(down, most | {"spec": {"rules": most["spec"]["rules"][1:]}})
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
