"""The first promise: what 0.3.0's user docs show still works. Its own files say what that is."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from claimkeeper.conformance.runner import ROUTE_CHECKS, TAKOFORM_CHECKS
from tests.chart.helm import CHART, EVERYTHING, ROOT, Helm
from tests.chart.test_rules import ROUTES
from tests.compatibility import flags
from tests.support.api import eventually
from tests.support.objects import domain
from tests.support.releases import Release
from tests.support.replicas import samples
from tests.support.reviews import ca_bundle, post
from tests.support.routes import EXTRA_KINDS

FOR_CONTRIBUTORS = {"development.md", "releasing.md"}


@pytest.fixture(scope="module")
def helm(pytestconfig):
    return Helm(pytestconfig)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def docs(old):
    pages = [old.checkout / "README.md", *sorted(old.checkout.glob("docs/*.md"))]
    return "\n".join(page.read_text() for page in pages if page.name not in FOR_CONTRIBUTORS)


def test_every_command_and_flag_is_there_and_takes_what_it_took(old, docs):
    environment = os.environ | {"PYTHONPATH": str(old.checkout / "src")}
    source, released = json.loads(
        subprocess.check_output([sys.executable, "-P", flags.__file__], env=environment)
    )
    assert source.startswith(str(old.checkout))
    shown, current = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", docs)), flags.flags()
    assert {"--strict-routes", "--routes"} <= shown & released["conformance"].keys()
    for command, options in released.items():
        for flag in shown & options.keys():
            assert flag in current[command], (command, flag)
            then, now = options[flag], current[command][flag]
            assert set(then["choices"]) <= set(now["choices"]), (command, flag)
            assert then["switch"] == now["switch"], (command, flag)
            assert then["repeatable"] <= now["repeatable"], (command, flag)
        assert not [flag for flag, facts in current[command].items() if facts["required"]]


def test_every_check_of_conformance_keeps_its_name(old):
    page = (old.checkout / "docs/conformance.md").read_text().partition("## The checks")[2]
    shown = set(re.findall(r"(?m)^\| `([a-z-]+)` \|", page))
    assert len(shown) == 15
    assert shown <= TAKOFORM_CHECKS.keys() | ROUTE_CHECKS.keys()


def test_every_module_can_be_imported(docs):
    shown = set(re.findall(r"`(claimkeeper(?:\.[a-z]+)+)` \(", docs))
    assert len(shown) == 3
    assert {importlib.import_module(name).__name__ for name in shown} == shown


def fields(schema, definitions, path=""):
    """By path: the types or choices that a field takes, and the fields that it requires."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    types = schema.get("type", [])
    takes = schema.get("enum") or ([types] if isinstance(types, str) else types)
    found = {path: (set(takes), set(schema.get("required", ())))}
    children = schema.get("properties", {}) | ({"[]": schema["items"]} if "items" in schema else {})
    for name, child in children.items():
        found |= fields(child, definitions, f"{path}.{name}")
    return found


def test_every_chart_value_takes_what_it_took(old, helm):
    then, now = (
        fields(
            schema := json.loads((chart / "values.schema.json").read_text()), schema["definitions"]
        )
        for chart in (old.chart, CHART)
    )
    assert ".routes.strict" in then
    assert [path for path in then if path not in now or not then[path][0] <= now[path][0]] == []
    defaults = yaml.safe_load((old.chart / "values.yaml").read_text())
    assert helm.render(EVERYTHING, values=defaults) == helm.render(
        EVERYTHING, "routes.mode=disabled"
    )


@pytest.mark.core
@pytest.mark.parametrize("strict", ["true", "false"])
@pytest.mark.parametrize("mode", ["disabled", "warn", "enforce"])
def test_reused_values_stop_only_enforce_without_strict(old, helm, tmp_path, mode, strict):
    """`--reuse-values` puts the old release's values in the place of values.yaml.

    tests/cluster/test_upgrade.py does it with real releases.
    """
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(old.chart / "values.yaml", chart)
    values = f"routes.mode={mode}", *(["routes.strict=true"] if strict == "true" else [])
    if (mode, strict) == ("enforce", "false"):
        assert "1. Audit" in helm.error(*values, chart=chart)
    else:
        assert helm.render(*values, chart=chart) == helm.render(f"routes.mode={mode}")


@pytest.mark.parametrize(
    "routes",
    [
        {"mode": "enforce"},
        {
            "mode": "warn",
            "exemptNamespaces": ["b", "a"],
            "reserved": [{"hostname": "*.a.test", "namespaces": ["z", "y"]}],
            "allowCatchAll": True,
            "extraKinds": EXTRA_KINDS,
            "maxHostnamesPerNamespace": 2_000_000,
        },
    ],
    ids=["default", "every value"],
)
def test_the_same_values_give_the_same_settings_but_routes_a_path_of_their_own(old, helm, routes):
    """The route rule has changed, so a replica of 0.3.0 must not be asked to judge by it."""
    values = {"routes": routes | {"strict": True}}
    then, now = helm.render(values=values, chart=old.chart), helm.render(values=values)
    assert now.paths.keys() == then.paths.keys()
    assert {id_ for id_, path in now.paths.items() if path != then.paths[id_]} == ROUTES
    assert now.settings == then.settings
    assert not any(now.settings.route_rule.fingerprint in path for path in then.paths.values())


def test_every_crd_keeps_its_names_columns_and_fields(old):
    released = sorted(old.checkout.glob("crds/*.yaml"))
    assert len(released) == 6
    for file in released:
        then, now = (
            yaml.safe_load(f.read_text())["spec"] for f in (file, ROOT / "crds" / file.name)
        )
        assert [now[key] for key in ("group", "scope", "names")] == [
            then[key] for key in ("group", "scope", "names")
        ]
        (before,) = then["versions"]
        (after,) = (
            one for one in now["versions"] if one["name"] == before["name"] and one["served"]
        )
        for part in ("additionalPrinterColumns", "selectableFields", "subresources"):
            assert all(one in after.get(part, ()) for one in before.get(part, ())), file.name
        kept = fields(after["schema"]["openAPIV3Schema"], {})
        for path, (takes, requires) in fields(before["schema"]["openAPIV3Schema"], {}).items():
            assert path in kept, (file.name, path)
            assert takes <= kept[path][0], (file.name, path)
            assert requires >= kept[path][1], (file.name, path)


def test_every_metric_is_exposed_with_its_labels(box, api, docs):
    rows = re.findall(r"(?m)^\| `(claimkeeper_\w+)` \|([^|]*)\|", docs)
    shown = {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in rows}
    assert len(shown) == 22
    # Some series appear with their first event.
    api.create(domain("default", "bad", "*"), dry_run=True).refusal()
    assert post(box.node.replicas[0], ca_bundle(api), "/no-such-webhook", b"").status == 404

    def missing():
        found = [sample for pod in box.node.replicas for sample in samples(pod)]
        return [
            name
            for name, labels in shown.items()
            if not any(
                s.name in (name, f"{name}_count") and labels <= s.labels.keys() for s in found
            )
        ]

    eventually(missing, [])
