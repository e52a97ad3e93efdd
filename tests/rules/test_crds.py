import re

import pytest
from pydantic import ValidationError

from claimkeeper.rules.specs import SPECS
from claimkeeper.rules.takoform.kinds import Kind
from scripts import generate_crds
from tests.support.objects import QUEUE, WORKER, consumer, queue, reference, worker

RANGES = {
    "messageRetentionSeconds": (60, 1_209_600),
    "deliveryDelaySeconds": (0, 43_200),
    "maxBatchSize": (1, 100),
    "maxBatchTimeoutSeconds": (0, 60),
    "maxConcurrency": (1, 250),
    "maxRetries": (0, 100),
    "retryDelaySeconds": (0, 43_200),
}


def test_the_crds_are_those_of_the_models():
    stored = {
        path: path.read_text() for folder in generate_crds.FOLDERS for path in folder.iterdir()
    }
    assert stored == generate_crds.files(), "run `make generate`"


def test_the_charts_kinds_of_route_are_those_of_the_catalogue():
    stored = generate_crds.ROUTE_KINDS.read_text()
    assert stored == generate_crds.route_kinds(), "run `make generate`"


def test_kubectl_explain_gives_each_range(api):
    explained = {}
    for resource in ("atleastoncequeues", "queueconsumers"):
        text = " ".join(api.run("kubectl", "explain", f"{resource}.spec").stdout.split())
        for field, low, high in re.findall(r"(\w+) <integer>[^<]* From (\d+) to (\d+)", text):
            explained[field] = int(low), int(high)
    assert explained == RANGES


def verdicts(api, manifest):
    """The model's and the API server's."""
    try:
        by_model = bool(SPECS[Kind(manifest["kind"])].model_validate(manifest["spec"]))
    except ValidationError:
        by_model = False
    return by_model, api.create(manifest, dry_run=True).ok


@pytest.mark.parametrize("field", RANGES)
def test_model_and_server_keep_each_number_in_its_range(api, ns, field):
    low, high = RANGES[field]
    manifest = (
        queue(ns, "a") if field.startswith(("message", "delivery")) else consumer(ns, "a", "a")
    )
    for value in (low - 1, low, high, high + 1, str(low), low + 0.5, True):
        manifest["spec"][field] = value
        legal = type(value) is int and low <= value <= high
        assert verdicts(api, manifest) == (legal, legal), value
    del manifest["spec"][field]
    assert verdicts(api, manifest) == (field == "deliveryDelaySeconds",) * 2


@pytest.mark.parametrize(
    ("target", "legal"),
    [
        (reference(QUEUE, "a" * 63), True),
        (reference(QUEUE, "a" * 64), False),
        (reference(QUEUE, "1a"), False),
        (reference(QUEUE, "a\n"), False),
        (reference(WORKER, "a"), False),
        (reference(QUEUE, "a") | {"apiVersion": "v1"}, False),
        ({"name": "a"}, False),
    ],
)
def test_model_and_server_agree_on_references(api, ns, target, legal):
    manifest = consumer(ns, "a", "z")
    manifest["spec"]["deadLetterQueue"] = target
    assert verdicts(api, manifest) == (legal, legal)


def test_a_worker_needs_no_spec_and_a_queue_gets_its_default(api, ns):
    bare = worker(ns)
    del bare["spec"]
    _, stored = api.store(bare, queue(ns, "a"))
    assert stored["spec"]["deliveryDelaySeconds"] == 0
