"""Reading JSON that orjson refuses, with the standard library as the judge."""

import json
import math

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from claimkeeper.cluster.objects import spec_digest, to_fact
from claimkeeper.kube.decoding import MAX_DEPTH, Cutter, decode, has_more_containers
from claimkeeper.rules.takoform.kinds import Kind
from claimkeeper.rules.takoform.tenancy import Tenancy
from tests.support.objects import consumer

texts = st.text('\\"[]{},:u\n&é😀', max_size=6)
values = st.recursive(
    texts | st.integers(-9, 9) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=12,
)


def nested(value, depth):
    for _ in range(depth):
        value = {"]": value}
    return value


def cut(value, depth):
    if not isinstance(value, list | dict):
        return value
    if depth == MAX_DEPTH:
        return type(value)()
    if isinstance(value, list):
        return [cut(one, depth + 1) for one in value]
    return {key: cut(one, depth + 1) for key, one in value.items()}


@given(st.lists(st.tuples(values, st.sampled_from([1, 95, 96, 97, 98]))), st.integers(1, 40))
def test_a_list_is_cut_into_its_items_wherever_the_chunks_end(parts, step):
    items = [nested(value, depth) for value, depth in parts]
    text, cutter = json.dumps({"items": items, "metadata": {"a": {}}}).encode(), Cutter(items=True)
    found = [one for at in range(0, len(text), step) for one in cutter.feed(text[at : at + step])]
    assert [json.loads(one) for one in found] == [cut(item, 3) for item in items]
    assert json.loads(cutter.text) == {"items": [0] * len(items), "metadata": {"a": {}}}


def containers(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + sum(map(containers, value.values() if isinstance(value, dict) else value))


@given(values, st.sampled_from([1, 3000]))
def test_only_brackets_outside_strings_count(value, copies):
    text, count = json.dumps([value] * copies).encode(), 1 + copies * containers(value)
    assert (has_more_containers(text, count - 1), has_more_containers(text, count)) == (True, False)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (rb'"\ud800"', "\ufffd"),
        (rb'"\uDC00\ud83d\ude00\ud83d \\ud800"', "\ufffd😀\ufffd \\ud800"),
        (b'"\xff"', "\ufffd"),
        (b"[1e999,9223372036854775807]", [math.inf, 2**63 - 1]),
        (b"-1" + b"0" * 5000, -math.inf),
        (b'{"]":' * 10_000 + b"0" + b"}" * 10_000, nested({}, MAX_DEPTH - 2)),
    ],
    ids=["lone", "mixed", "not UTF-8", "exponent", "digits", "deep"],
)
async def test_what_orjson_refuses_is_read_and_what_follows_it_is_kept(text, value):
    whole = b'{"a":%s,"host":"a.com"}' % text
    assert await decode(whole) == {"a": value, "host": "a.com"}


@pytest.mark.parametrize("text", [b"", b'{"a":', b"[" * 5000, b"]" * 5000 + b"[" * 9000, b'"\\'])
async def test_what_is_not_json_is_still_refused(text):
    with pytest.raises(orjson.JSONDecodeError):
        await decode(text)


def stored_consumer(spec=(), **status):
    body = consumer("ns", "a", "q", uid="u", resourceVersion="1", generation=1)
    body["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    body["spec"].update(spec)
    return body | {"status": status}


def test_a_spec_with_an_integer_beyond_a_double_has_the_digest_of_that_double():
    body = stored_consumer({"newer": 2**63 - 1})
    fact = to_fact(Kind.CONSUMER, Tenancy(), body)
    assert (fact.subject, fact.digest) == ("q", spec_digest(body["spec"] | {"newer": 2.0**63}))


@pytest.mark.parametrize(("length", "kept"), [(10, True), (9000, False)])
def test_a_view_keeps_no_long_text_from_status(length, kept):
    ready = {"type": "Ready", "status": "True", "reason": "Accepted"}
    ready["lastTransitionTime"] = f"2026-01-01T00:00:00.{'0' * length}Z"
    body = stored_consumer(conditions=[ready], queue={"name": "q" * length})
    fact = to_fact(Kind.CONSUMER, Tenancy(), body)
    assert (bool(fact.report), bool(fact.ready_since)) == (kept, kept)
